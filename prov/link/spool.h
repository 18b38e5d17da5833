/* spool.h: a path's bytes on their way in or out, in a block that is borrowed only for them. */
#ifndef RS_LINK_SPOOL_H
#define RS_LINK_SPOOL_H

#include "base/buffer.h"
#include "base/pool.h"

/* It starts all zero. Its owner passes one pool to all the calls below. */
struct rs_spool {
	char *block;
	uint32_t start, end;
};

static inline size_t rs_spool_length(const struct rs_spool *spool)
{
	return spool->end - spool->start;
}

/* Returns whether it has a block now. */
static inline bool rs_spool_borrow(struct rs_spool *spool, struct rs_pool *pool)
{
	return spool->block || (spool->block = rs_pool_get(pool));
}

/* It has a block, with room. */
static inline void rs_spool_append(struct rs_spool *spool, const void *bytes, size_t length)
{
	rs_copy(spool->block + spool->end, bytes, length);
	spool->end += length;
}

/* Throws its bytes away, and gives the block back. */
static inline void rs_spool_drop(struct rs_spool *spool, struct rs_pool *pool)
{
	if (spool->block)
		rs_pool_put(pool, spool->block);
	*spool = (struct rs_spool){ 0 };
}

/* Moves its bytes to the start of the block, or gives the block back if there are none. */
static inline void rs_spool_tidy(struct rs_spool *spool, struct rs_pool *pool)
{
	if (spool->start == spool->end) {
		rs_spool_drop(spool, pool);
		return;
	}
	spool->end -= spool->start;
	memmove(spool->block, spool->block + spool->start, spool->end);
	spool->start = 0;
}

#endif
