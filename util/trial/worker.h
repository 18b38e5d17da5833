/*
 * worker.h: a child process in which a provider runs. It has settings of its own, and whatever it
 * meets with there, a hang or a crash, its parent can go on and say so.
 */
#ifndef RS_UTIL_TRIAL_WORKER_H
#define RS_UTIL_TRIAL_WORKER_H

#include <sys/types.h>

#include "base/clock.h"
#include "meet/stream.h"

/* What a busy host may take to load a provider and open an endpoint. */
#define RS_WORKER_PATIENCE (60 * RS_SECOND)

struct rs_worker {
	pid_t pid; /* 0 once it has ended */
	struct rs_stream stream;
	int log; /* what it wrote on stderr */
};

/* The child calls @work, which may end it with rs_fail(). */
void rs_worker_start(struct rs_worker *worker,
		     void (*work)(struct rs_stream *parent, void *context), void *context);

/*
 * Returns its next message. If there is none within @patience, the worker is ended, and the message
 * is {"error": its last words}.
 */
json_t *rs_worker_hear(struct rs_worker *worker, uint64_t patience);

/* Ends its input, and kills it if it has not ended within @patience. */
void rs_worker_stop(struct rs_worker *worker, uint64_t patience);

/* Starts a worker, returns its first message as rs_worker_hear() does, and ends it. */
json_t *rs_worker_fetch(void (*work)(struct rs_stream *parent, void *context), void *context);

#endif
