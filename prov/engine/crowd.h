/*
 * crowd.h: giving the processor away, where ranks outnumber cores.
 *
 * Some loops in the MPIs never yield, and the peer that they wait for may be waiting for this very
 * processor. All of it runs without the lock: these are hints, which threads may miscount.
 */
#ifndef RS_ENGINE_CROWD_H
#define RS_ENGINE_CROWD_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/compiler.h"

struct rs_crowd {
	atomic_uint idle_polls; /* in a row */
	atomic_uint step;	/* a power of two, less one: how many pass between two looks */
	atomic_uint looks;
	_Atomic uint64_t looked_at;
	atomic_bool *crowded; /* set while yields are taken up */
};

void rs_crowd_init(struct rs_crowd *crowd, atomic_bool *crowded);
void rs_crowd_consider_yielding(struct rs_crowd *crowd, unsigned int idle_polls);

/*
 * The process has @used so much processor time, and lost a processor in so many @switches. A caller
 * whose waits are all short never judges by itself. Returns whether it lost one often.
 */
bool rs_crowd_note_share(struct rs_crowd *crowd, uint64_t used, uint64_t switches,
			 uint64_t elapsed);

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
