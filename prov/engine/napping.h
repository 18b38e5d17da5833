/*
 * napping.h: how long a keeper that nobody waits for puts off arming the links.
 *
 * Arming shm interrupts every core that runs a rank, and the kernel does that for one process at a
 * time. On a large host all keepers would queue for it under their locks, in each step of a job.
 */
#ifndef RS_ENGINE_NAPPING_H
#define RS_ENGINE_NAPPING_H

#include "base/clock.h"

/* Arming may take one part in so many of the time for which the caller is away. */
#define RS_ARMING_SHARE 200
#define RS_LONGEST_NAPPING (64 * RS_MILLISECOND)

/* It starts all zero. */
struct rs_napping {
	uint64_t cost; /* of the first arming of a takeover, lately */
	uint64_t until;
	bool armed;
};

/* The cost fades, so that it is measured again now and then. */
static inline void rs_napping_begin(struct rs_napping *napping, uint64_t now)
{
	napping->until = now + rs_min(napping->cost * RS_ARMING_SHARE, RS_LONGEST_NAPPING);
	napping->cost -= napping->cost / 8;
	napping->armed = false;
}

/* Whether to sleep for a @period with the links as they are, and then to poll them. */
static inline bool rs_napping_goes_on(const struct rs_napping *napping, uint64_t now,
				      uint64_t period)
{
	return !napping->armed && now + period <= napping->until;
}

/* A keeper that lost its processor meanwhile must not count for long. */
static inline void rs_napping_note_arming(struct rs_napping *napping, uint64_t time)
{
	if (!napping->armed)
		napping->cost = rs_min(time, 4 * rs_max(napping->cost, 2 * RS_MICROSECOND));
	napping->armed = true;
}

#endif
