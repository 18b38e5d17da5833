/* crowd.c: yielding rarely while nobody takes it up, and soon while somebody does. */
#include "engine/crowd.h"

#include <sched.h>

#include "base/clock.h"

#define POLLS_ALONE 1024
#define POLLS_IN_A_CROWD 2
/* A caller who takes longer over so few has work between its polls, or yields by itself. */
#define SPIN_TIME RS_MICROSECOND
/* A yield that lasts so long has let another thread run. */
#define TAKEN_TIME (4 * RS_MICROSECOND)

static void set_crowded(struct rs_crowd *crowd, bool crowded)
{
	atomic_store_explicit(crowd->crowded, crowded, memory_order_relaxed);
	atomic_store_explicit(&crowd->step, (crowded ? POLLS_IN_A_CROWD : POLLS_ALONE) - 1,
			      memory_order_relaxed);
}

void rs_crowd_init(struct rs_crowd *crowd, atomic_bool *crowded)
{
	*crowd = (struct rs_crowd){ .crowded = crowded };
	set_crowded(crowd, false);
}

void rs_crowd_consider_yielding(struct rs_crowd *crowd, unsigned int idle_polls)
{
	uint64_t now = rs_clock_now();

	if (!(idle_polls % POLLS_ALONE) ||
	    now - atomic_load_explicit(&crowd->looked_at, memory_order_relaxed) < SPIN_TIME) {
		uint64_t before = now;

		sched_yield();
		now = rs_clock_now();
		set_crowded(crowd, now - before >= TAKEN_TIME);
	}
	atomic_store_explicit(&crowd->looked_at, now, memory_order_relaxed);
}
