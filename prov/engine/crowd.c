/* crowd.c: yielding rarely while nobody takes it up, and soon while somebody does. */
#include "engine/crowd.h"

#include <sched.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/thread.h"

#define POLLS_ALONE 1024
#define POLLS_IN_A_CROWD 2
/* A caller who takes longer over so few has work between its polls, or yields by itself. */
#define SPIN_TIME RS_MICROSECOND
/* A process that loses its processor more often than this shares it with other ranks. */
#define LONGEST_TURN (500 * RS_MICROSECOND)
#define LOOKS_PER_JUDGEMENT 64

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

static long count_switches(void)
{
	struct rusage usage;

	return getrusage(RUSAGE_THREAD, &usage) ? 0 : usage.ru_nivcsw;
}

/* Its time would not tell: on some machines every system call is slow. */
static bool yield_is_taken_up(void)
{
	long switches = count_switches();

	sched_yield();
	return count_switches() != switches;
}

/* A thread that only passes through, such as the keeper, is gone by the second yield. */
static RS_NOINLINE void yield_and_judge(struct rs_crowd *crowd)
{
	set_crowded(crowd, yield_is_taken_up() &&
				   (atomic_load_explicit(crowd->crowded, memory_order_relaxed) ||
				    yield_is_taken_up()));
}

bool rs_crowd_note_share(struct rs_crowd *crowd, uint64_t used, uint64_t switches, uint64_t elapsed)
{
	bool takes_turns = switches * LONGEST_TURN > elapsed;

	if (used > elapsed - elapsed / 4)
		set_crowded(crowd, false);
	else if (takes_turns)
		set_crowded(crowd, true);
	return takes_turns ||
	       (atomic_load_explicit(crowd->crowded, memory_order_relaxed) && used < elapsed / 3);
}

RS_HOT void rs_crowd_consider_yielding(struct rs_crowd *crowd, unsigned int idle_polls)
{
	unsigned int looks = atomic_load_explicit(&crowd->looks, memory_order_relaxed) + 1;

	atomic_store_explicit(&crowd->looks, looks, memory_order_relaxed);
	if (!(idle_polls % POLLS_ALONE) || !(looks % LOOKS_PER_JUDGEMENT))
		yield_and_judge(crowd);
	else if (rs_clock_roughly() -
			 atomic_load_explicit(&crowd->looked_at, memory_order_relaxed) <
		 SPIN_TIME)
		rs_thread_yield();
	atomic_store_explicit(&crowd->looked_at, rs_clock_roughly(), memory_order_relaxed);
}
