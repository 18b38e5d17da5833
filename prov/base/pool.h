/* pool.h: freed blocks of one size, kept for reuse, so that steady traffic allocates nothing. */
#ifndef RS_BASE_POOL_H
#define RS_BASE_POOL_H

#include <stdlib.h>

#include "base/compiler.h"

struct rs_pool {
	void *spare;
	size_t room; /* how many more blocks it would keep */
	size_t size;
};

/* Keeps at most @limit bytes in spare blocks. */
static inline void rs_pool_init(struct rs_pool *pool, size_t size, size_t limit)
{
#ifdef __SANITIZE_ADDRESS__
	/* A kept block would hide a use after free. */
	limit = 0;
#endif
	*pool = (struct rs_pool){ .room = limit / size, .size = size };
}

/* Returns a block that it has kept, or NULL. */
static inline void *rs_pool_get_spare(struct rs_pool *pool)
{
	void *block = pool->spare;

	if (rs_unlikely(!block))
		return NULL;
	pool->spare = *(void **)block;
	pool->room++;
	return block;
}

/* A block of a page or more starts on a cache line: see RS_SLOW_DISTANCE. */
static inline void *rs_pool_allocate(const struct rs_pool *pool)
{
	return pool->size < 4096
		       ? malloc(pool->size)
		       : aligned_alloc(RS_CACHE_LINE, rs_round_up(pool->size, RS_CACHE_LINE));
}

/* Returns a block that is not cleared, or NULL. */
static inline void *rs_pool_get(struct rs_pool *pool)
{
	return rs_likely(pool->spare) ? rs_pool_get_spare(pool) : rs_pool_allocate(pool);
}

static inline void rs_pool_put(struct rs_pool *pool, void *block)
{
	if (rs_unlikely(!pool->room)) {
		free(block);
		return;
	}
	*(void **)block = pool->spare;
	pool->spare = block;
	pool->room--;
}

static inline void rs_pool_destroy(struct rs_pool *pool)
{
	while (pool->spare)
		free(rs_pool_get(pool));
}

#endif
