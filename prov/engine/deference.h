/*
 * deference.h: whether the keeper takes a busy core as soon as it wakes, or waits for its turn.
 *
 * The rank that is still computing is the one that the job waits for, and each message that woke
 * its keeper would cost it tens of microseconds. A keeper that defers takes many in one turn.
 */
#ifndef RS_ENGINE_DEFERENCE_H
#define RS_ENGINE_DEFERENCE_H

#include <sched.h>
#include <stdbool.h>

/* Of the calling thread. It starts all zero. */
struct rs_deference {
	bool defers;
	bool refused; /* the job has a scheduling policy of its own, or may not change it */
};

static inline void rs_deference_set(struct rs_deference *deference, bool defers)
{
	if (defers == deference->defers || deference->refused)
		return;
	deference->defers = defers;
	deference->refused = sched_getscheduler(0) != (defers ? SCHED_OTHER : SCHED_BATCH) ||
			     sched_setscheduler(0, defers ? SCHED_BATCH : SCHED_OTHER,
						&(struct sched_param){ 0 });
}

#endif
