/* keeper.h: the thread that runs an engine while its caller is away. */
#ifndef RS_ENGINE_KEEPER_H
#define RS_ENGINE_KEEPER_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/witness.h"
#include "engine/napping.h"

struct rs_engine;

struct rs_keeper {
	atomic_bool serving; /* changes under the engine's lock */
	atomic_bool summoned;
	atomic_bool stopping;
	uint64_t serving_since;	 /* under the lock */
	unsigned int polls_seen; /* likewise: only later ones show that a thread polls */
	int bell;		 /* an eventfd that wakes it */
	int alarm;		 /* a timerfd: see absence.h */
	uint64_t period; /* its own: the caller is away once so long has passed with no poll */
	struct rs_napping napping; /* its own */
	pthread_t thread;
	struct rs_witness witness;
};

int rs_keeper_start(struct rs_engine *engine);

/* Without the lock. */
void rs_keeper_stop(struct rs_keeper *keeper);

/* Under the lock: the caller is back, so the keeper only watches for it to leave again. */
void rs_keeper_relieve(struct rs_keeper *keeper);

/* The keeper runs the engine now. */
void rs_keeper_summon(struct rs_keeper *keeper);

/* It considers that after @delay, which is less than a second. 0 takes that back. */
void rs_keeper_set_alarm(struct rs_keeper *keeper, uint64_t delay);

#endif
