/* choice.h: which is faster on this machine for a given size, the direct way or copied pieces? */
#ifndef RS_CHANNEL_CHOICE_H
#define RS_CHANNEL_CHOICE_H

#include "base/settings.h"

#define RS_CHOICE_CLASSES 14
#define RS_CHOICE_SAMPLES 9

/*
 * The method in use is timed on real transfers, and then the other, until it is clear which is
 * faster. That one is then used for a long stretch.
 */
struct rs_choice_class {
	enum {
		RS_TIMING_HOLDER,
		RS_TIMING_CHALLENGER,
		RS_USING_HOLDER
	} phase;
	bool upset;	      /* the holder is not the method that was used first */
	unsigned int count;   /* transfers in this phase */
	unsigned int stretch; /* how many the winner gets */
	uint32_t cold;	      /* bytes that a challenger may yet move before it is timed */
	uint64_t holder_cost;
	uint64_t costs[RS_CHOICE_SAMPLES];
};

struct rs_choice {
	enum rs_directness setting;
	bool direct_first;
	uint32_t warm_up; /* bytes that pieces move untimed at each challenge; 0 at first */
	struct rs_choice_class classes[RS_CHOICE_CLASSES]; /* by power of two */
};

void rs_choice_init(struct rs_choice *choice, enum rs_directness setting, bool direct_first);
bool rs_choice_direct(const struct rs_choice *choice, uint64_t length);

/* @part bytes of a transfer of @length took so long. */
void rs_choice_record(struct rs_choice *choice, uint64_t length, bool direct, uint64_t part,
		      uint64_t nanoseconds);

/* How many further transfers of that size, up to @most, may move in pieces and not be timed. */
unsigned int rs_choice_spare_pieces(const struct rs_choice *choice, uint64_t length,
				    unsigned int most);
/* In place of rs_choice_record(), for one of those. */
void rs_choice_count(struct rs_choice *choice, uint64_t length);

#endif
