/*
 * mr_pool.h: buffers of one size that are registered with a device ahead of their use.
 *
 * Getting and putting only move a buffer between lists. All that is slow (growing, replacing,
 * releasing) and every call of a waiter happens in rs_mr_pool_tend().
 */
#ifndef RS_MEM_MR_POOL_H
#define RS_MEM_MR_POOL_H

#include "base/clock.h"
#include "base/list.h"
#include "mem/registrar.h"

#define RS_MR_SMALL ((size_t)8 << 10)
#define RS_MR_LARGE ((size_t)1 << 20)

/* Batches that nobody needed for this long are released together. */
#define RS_MR_POOL_IDLE_TIME RS_SECOND

struct rs_mr_pool_shape {
	size_t size; /* a power of two, such as RS_MR_SMALL or RS_MR_LARGE */
	unsigned int rights;
	uint32_t batch; /* buffers under one registration */
	uint32_t floor; /* so many are registered at the start, and never released; at least 1 */
	uint32_t limit;
	uint32_t percent; /* the most of `ulimit -l` that the pool takes, one buffer aside */
};

struct rs_mr_buffer {
	struct rs_list node; /* the holder's, between get and put */
	void *owner;	     /* likewise */
	uint8_t *bytes;	     /* aligned to a page or to its size, whichever is less */
	uint32_t size;	     /* the pool's shape.size */
	uint32_t local_key;
	bool used;
	struct rs_mr_batch *batch;
};

struct rs_mr_waiter {
	struct rs_list node; /* rs_list_init() it first; rs_list_remove() ends the wait */
	void (*room)(struct rs_mr_waiter *waiter);
};

struct rs_mr_pool_counts {
	uint64_t uses;
	uint64_t reuses;      /* uses of a buffer that had been used before */
	uint64_t exhaustions; /* gets that found nothing */
	uint64_t flushes;     /* times that idle or spoilt batches were released */
	uint64_t spoilt;
};

struct rs_mr_pool {
	struct rs_list spare;
	uint32_t in_use;
	uint32_t total; /* buffers that are registered */
	uint32_t peak;	/* of in_use, since the last look for idle batches */
	bool due;	/* rs_mr_pool_tend() has work now */
	struct rs_mr_pool_counts counts;
	/* As asked for, but cut down to `ulimit -l`. A large size may shrink to RS_MR_SMALL. */
	struct rs_mr_pool_shape shape;
	struct rs_registrar *registrar;
	struct rs_list batches;
	struct rs_list last_resort; /* sound buffers of batches that wait to be replaced */
	struct rs_list waiters;
	bool starved;	  /* a get has found no spare buffer since it was last tended */
	uint64_t grow_at; /* 0, or the end of the pause after a refusal */
	uint64_t trim_at;
};

/*
 * Registers the floor, or as much of it as may be locked: see @pool->total. Fails only if not
 * even one buffer can be had, and then needs no closing.
 */
int rs_mr_pool_open(struct rs_mr_pool *pool, struct rs_registrar *registrar,
		    const struct rs_mr_pool_shape *shape);

/* Releases every buffer, also those that were not put back. Waiters are dropped, uncalled. */
void rs_mr_pool_close(struct rs_mr_pool *pool);

/* NULL means "wait": there will be a buffer once the pool has grown or one is put back. */
struct rs_mr_buffer *rs_mr_pool_get(struct rs_mr_pool *pool);
void rs_mr_pool_put(struct rs_mr_pool *pool, struct rs_mr_buffer *buffer);

/*
 * Puts back a buffer that a failed path may still touch, or whose key it holds. It is never
 * handed out again. Its batch is deregistered as soon as none of it is in use, which for a batch
 * of one is within this call, and is replaced by other memory under other keys.
 */
void rs_mr_pool_spoil(struct rs_mr_pool *pool, struct rs_mr_buffer *buffer);

/* Has @waiter called once, in its turn, when there is a buffer. It may be waiting already. */
void rs_mr_pool_wait(struct rs_mr_pool *pool, struct rs_mr_waiter *waiter);

/*
 * To be called when @pool->due is set, which any call above may do, and at the time that it last
 * returned, which may be RS_NEVER. Waiters may get, put, spoil and wait.
 */
uint64_t rs_mr_pool_tend(struct rs_mr_pool *pool, uint64_t now);

#endif
