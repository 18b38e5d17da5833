/* choice.c: trials of the two methods, by their medians. */
#include "channel/choice.h"

#define SMALLEST_CLASS_BITS 13
#define SHORTEST_STRETCH 32
#define LONGEST_STRETCH 4096
/* So many samples on one side of a cost put their median there, whatever the others are. */
#define MAJORITY (RS_CHOICE_SAMPLES / 2 + 1)

static unsigned int class_of(uint64_t length)
{
	unsigned int bits = 63 - __builtin_clzll(length | 1U << SMALLEST_CLASS_BITS);

	return rs_min(bits - SMALLEST_CLASS_BITS, RS_CHOICE_CLASSES - 1);
}

void rs_choice_init(struct rs_choice *choice, enum rs_directness setting, bool direct_first)
{
	*choice = (struct rs_choice){ .setting = setting, .direct_first = direct_first };
}

bool rs_choice_direct(const struct rs_choice *choice, uint64_t length)
{
	const struct rs_choice_class *class = &choice->classes[class_of(length)];

	if (choice->setting != RS_DIRECT_IF_FASTER)
		return choice->setting == RS_DIRECT_ALWAYS;
	return (choice->direct_first != class->upset) != (class->phase == RS_TIMING_CHALLENGER);
}

unsigned int rs_choice_spare_pieces(const struct rs_choice *choice, uint64_t length,
				    unsigned int most)
{
	const struct rs_choice_class *class = &choice->classes[class_of(length)];

	if (choice->setting != RS_DIRECT_IF_FASTER)
		return choice->setting == RS_DIRECT_ALWAYS ? 0 : most;
	if (class->phase != RS_USING_HOLDER || rs_choice_direct(choice, length))
		return 0;
	return rs_min(most, class->stretch - class->count);
}

RS_WARM void rs_choice_count(struct rs_choice *choice, uint64_t length)
{
	struct rs_choice_class *class = &choice->classes[class_of(length)];

	if (class->phase == RS_USING_HOLDER && ++class->count >= class->stretch) {
		class->phase = RS_TIMING_HOLDER;
		class->count = 0;
	}
}

static void insert_sorted(uint64_t *costs, unsigned int count, uint64_t cost)
{
	for (; count && costs[count - 1] > cost; count--)
		costs[count] = costs[count - 1];
	costs[count] = cost;
}

/* A winner that keeps winning is challenged ever less often. */
static void crown(struct rs_choice_class *class, bool challenger)
{
	bool again = class->stretch && !challenger;

	class->stretch = again ? rs_min(class->stretch * 4ULL, LONGEST_STRETCH) : SHORTEST_STRETCH;
	class->upset ^= challenger;
	class->phase = RS_USING_HOLDER;
	class->count = 0;
}

void rs_choice_record(struct rs_choice *choice, uint64_t length, bool direct, uint64_t part,
		      uint64_t nanoseconds)
{
	struct rs_choice_class *class = &choice->classes[class_of(length)];

	if (choice->setting != RS_DIRECT_IF_FASTER || direct != rs_choice_direct(choice, length))
		return;
	if (class->phase == RS_USING_HOLDER) {
		rs_choice_count(choice, length);
		return;
	}
	if (class->phase == RS_TIMING_CHALLENGER && length <= class->cold) {
		class->cold -= length;
		return;
	}
	insert_sorted(class->costs, class->count, (nanoseconds << 16) / part);
	class->count++;
	if (class->phase == RS_TIMING_HOLDER && class->count == RS_CHOICE_SAMPLES) {
		class->holder_cost = class->costs[MAJORITY - 1];
		class->phase = RS_TIMING_CHALLENGER;
		/* A trial of long transfers moves that much by itself. */
		class->cold = direct && length < choice->warm_up / RS_CHOICE_SAMPLES
				      ? choice->warm_up
				      : 0;
		class->count = 0;
	} else if (class->phase == RS_TIMING_CHALLENGER && class->count >= MAJORITY) {
		if (class->costs[MAJORITY - 1] < class->holder_cost)
			crown(class, true);
		else if (class->costs[class->count - MAJORITY] >= class->holder_cost)
			crown(class, false);
	}
}
