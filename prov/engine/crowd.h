/*
 * crowd.h: giving the processor away, where ranks outnumber cores.
 *
 * Some loops in the MPIs never yield, and the peer that they wait for may be waiting for this very
 * processor. All but a stay runs without the lock: these are hints, which threads may miscount.
 */
#ifndef RS_ENGINE_CROWD_H
#define RS_ENGINE_CROWD_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/backoff.h"

#define RS_TURNS_PER_STAY 4

struct rs_crowd {
	atomic_uint idle_polls; /* in a row */
	atomic_uint step;	/* a power of two, less one: how many pass between two looks */
	atomic_uint looks;
	_Atomic uint64_t looked_at;
	atomic_bool *crowded;	 /* set while yields are taken up */
	struct rs_backoff stays; /* under the lock */
};

void rs_crowd_init(struct rs_crowd *crowd, atomic_bool *crowded);
void rs_crowd_consider_yielding(struct rs_crowd *crowd, unsigned int idle_polls);

/*
 * The process has @used so much processor time, and lost a processor in so many @switches. A caller
 * whose waits are all short never judges by itself. Returns whether it lost one often, or has had
 * only a small part of one that it shares.
 */
bool rs_crowd_note_share(struct rs_crowd *crowd, uint64_t used, uint64_t switches,
			 uint64_t elapsed);

/*
 * Whether a caller who has just begun to wait may yield so many times within one poll. But it may
 * have work to do between its polls, so each stay is a bet.
 */
RS_INLINE bool rs_crowd_begin_stay(struct rs_crowd *crowd)
{
	/* Some MPIs read until the queue is empty, before they post the next receive. */
	if (atomic_load_explicit(&crowd->idle_polls, memory_order_relaxed) > 1 ||
	    !rs_backoff_bet(&crowd->stays))
		return false;
	/* The read that ends it does not begin another. */
	rs_backoff_forgo(&crowd->stays, 1);
	return true;
}

/* After a poll that @found something to do or to report, or did not. */
RS_INLINE void rs_crowd_note_poll(struct rs_crowd *crowd, bool found)
{
	unsigned int idle =
		found ? 0 : atomic_load_explicit(&crowd->idle_polls, memory_order_relaxed) + 1;

	atomic_store_explicit(&crowd->idle_polls, idle, memory_order_relaxed);
	if (!found &&
	    rs_unlikely(!(idle & atomic_load_explicit(&crowd->step, memory_order_relaxed))))
		rs_crowd_consider_yielding(crowd, idle);
}

#endif
