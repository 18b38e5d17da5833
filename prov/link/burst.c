/* burst.c: timing how long gathered frames wait. */
#include "link/burst.h"

/* The calls' worth of waiting that any burst is allowed. */
#define ALLOWED_CALLS 4
#define TERM_GROWTH 8
#define LONGEST_TERM 1024
/* A program may wait for so many bursts at once, and still leave after the next. */
#define MEMORY 32

static bool is_gathered(const struct rs_burst *burst)
{
	return !burst->spared || burst->length > burst->longest;
}

static void judge(struct rs_burst *burst, uint64_t link_at, uint64_t gap)
{
	if (!burst->length)
		return;
	if (is_gathered(burst) &&
	    rs_clock_now() - link_at > (burst->length + ALLOWED_CALLS) * gap / 2) {
		burst->longest = rs_max(burst->length, burst->memory ? burst->longest : 0);
		burst->term = burst->memory ? rs_min(burst->term * TERM_GROWTH, LONGEST_TERM) : 1;
		burst->spared = burst->term;
		burst->memory = MEMORY;
	} else if (burst->spared) {
		burst->spared--;
	} else if (burst->memory) {
		burst->memory--;
	}
	burst->length = 0;
}

void rs_burst_end(struct rs_burst *burst, uint64_t link_at, uint64_t gap)
{
	burst->streak = 0;
	judge(burst, link_at, gap);
}

bool rs_burst_gathers(struct rs_burst *burst, uint64_t *link_at, uint64_t gap)
{
	uint64_t now = rs_clock_now();

	if (now - burst->last_at >= gap) {
		judge(burst, *link_at, gap);
		return false;
	}
	burst->last_at = *link_at = now;
	burst->length += burst->length < UINT16_MAX;
	return is_gathered(burst);
}
