/* wait.h: sleeping until a queue or a counter changes, in a call of ours or on a descriptor. */
#ifndef RS_ENGINE_WAIT_H
#define RS_ENGINE_WAIT_H

#include "engine/engine.h"
#include "xfer/completions.h"

/* Its owner's lock guards it: the engine's for a queue or counter, or else a mutex. */
struct rs_wait {
	struct rs_listener listener;
	struct rs_listener **slot; /* holds @listener while there is a sleeper or a descriptor */
	atomic_uint epoch;	   /* a futex that moves at the first change after a sleeper came */
	unsigned int sleepers;
	bool wake_wanted;
	bool yields; /* its waiters yield the processor, and never sleep */
	int fd;	     /* an eventfd, or -1 until someone asks for one */
	bool readable;
	bool muted; /* a reader is at work, and will call rs_wait_show() when it is done */
};

/* @slot may be NULL if the owner calls rs_wait_wake() and rs_wait_show() itself. */
void rs_wait_init(struct rs_wait *wait, struct rs_listener **slot);
void rs_wait_destroy(struct rs_wait *wait);

/* Returns the descriptor, made now if need be, or a negative errno. */
int rs_wait_descriptor(struct rs_wait *wait);

/* Makes the descriptor, if there is one, readable or not. It unmutes. */
void rs_wait_show(struct rs_wait *wait, bool readable);

/* Wakes every sleeper. */
void rs_wait_wake(struct rs_wait *wait);

/* The time at which a wait of libfabric's @milliseconds ends: RS_NEVER if they are negative. */
uint64_t rs_wait_deadline(int milliseconds);

/*
 * One sleep: begin under the lock, sleep without it, end under it. rs_wait_sleep() takes what
 * rs_wait_begin() returned, and gives 0 (maybe for no reason), -FI_ETIMEDOUT or -FI_EINTR.
 */
unsigned int rs_wait_begin(struct rs_wait *wait);
int rs_wait_sleep(struct rs_wait *wait, unsigned int epoch, uint64_t deadline);
void rs_wait_end(struct rs_wait *wait);

/*
 * Between rs_engine_enter() and rs_engine_leave(), and it leaves while it waits: polls for a short
 * while, then sleeps, until @ready. Returns 0, -FI_ETIMEDOUT, or -FI_EINTR after a signal handler.
 */
int rs_wait_until(struct rs_wait *wait, struct rs_engine *engine, uint64_t deadline,
		  bool (*ready)(void *argument), void *argument);

#endif
