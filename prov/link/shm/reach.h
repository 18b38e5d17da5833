/* reach.h: the system calls that copy between this process and a peer's. */
#ifndef RS_LINK_SHM_REACH_H
#define RS_LINK_SHM_REACH_H

#include <sys/uio.h>

#include "link/shm/pair.h"

/* A call costs about as much as copying 16 KiB, so short pieces share one, up to this. */
#define RS_REACH_BATCH_BYTES (UINT64_C(256) << 10)

/* The pieces of one call, each of another job. */
struct rs_reach_batch {
	unsigned int count;
	unsigned int slots; /* a bit for each job */
	uint64_t bytes;
	uint64_t word; /* this end of the copy in the guard page */
	struct iovec here[1 + RS_SHM_JOBS], there[1 + RS_SHM_JOBS]; /* the guard comes first */
};

static inline void rs_reach_start(struct rs_reach_batch *batch)
{
	batch->count = batch->slots = 0;
	batch->bytes = 0;
}

static inline bool rs_reach_has_room(const struct rs_reach_batch *batch)
{
	return batch->bytes < RS_REACH_BATCH_BYTES;
}

/* The batch has no piece of the job in @slot yet. */
void rs_reach_add(struct rs_reach_batch *batch, unsigned int slot, void *here, uint64_t there,
		  size_t length);

/* Ptrace rules, seccomp or a PID namespace may forbid the two calls below. */
bool rs_reach_is_allowed(struct rs_shm_pair *pair);

/* They return whether every piece was copied whole. */
bool rs_reach_read(const struct rs_shm_pair *pair, struct rs_reach_batch *batch);
bool rs_reach_write(const struct rs_shm_pair *pair, struct rs_reach_batch *batch);

#endif
