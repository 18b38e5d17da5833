/* choice.c: trials of the two methods, by their medians. */
#include "channel/choice.h"

#define SMALLEST_CLASS_BITS 13
#define SHORTEST_STRETCH 32
#define LONGEST_STRETCH 4096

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
	if (class->phase == RS_USING_WINNER)
		return class->direct_won;
	return (class->phase == RS_TRYING_FIRST) == choice->direct_first;
}

unsigned int rs_choice_spare_pieces(const struct rs_choice *choice, uint64_t length,
				    unsigned int most)
{
	const struct rs_choice_class *class = &choice->classes[class_of(length)];

	if (choice->setting != RS_DIRECT_IF_FASTER)
		return choice->setting == RS_DIRECT_ALWAYS ? 0 : most;
	if (class->phase != RS_USING_WINNER || class->direct_won)
		return 0;
	return rs_min(most, class->stretch - class->count);
}

RS_WARM void rs_choice_count(struct rs_choice *choice, uint64_t length)
{
	struct rs_choice_class *class = &choice->classes[class_of(length)];

	if (class->phase == RS_USING_WINNER && ++class->count >= class->stretch) {
		class->phase = RS_TRYING_FIRST;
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
static void crown(struct rs_choice_class *class, bool direct)
{
	bool again = class->stretch && direct == class->direct_won;

	class->stretch = again ? rs_min(class->stretch * 4ULL, LONGEST_STRETCH) : SHORTEST_STRETCH;
	class->direct_won = direct;
	class->phase = RS_USING_WINNER;
}

void rs_choice_record(struct rs_choice *choice, uint64_t length, bool direct, uint64_t part,
		      uint64_t nanoseconds)
{
	struct rs_choice_class *class = &choice->classes[class_of(length)];
	uint64_t median;

	if (choice->setting != RS_DIRECT_IF_FASTER || direct != rs_choice_direct(choice, length))
		return;
	if (class->phase == RS_USING_WINNER) {
		rs_choice_count(choice, length);
		return;
	}
	insert_sorted(class->costs, class->count, (nanoseconds << 16) / part);
	if (++class->count < RS_CHOICE_SAMPLES)
		return;
	class->count = 0;
	median = class->costs[RS_CHOICE_SAMPLES / 2];
	if (class->phase == RS_TRYING_FIRST) {
		class->first_cost = median;
		class->phase = RS_TRYING_SECOND;
	} else {
		crown(class, (class->first_cost < median) == choice->direct_first);
	}
}
