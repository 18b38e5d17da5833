/* mr_pool.c: registering batches of buffers, lending them out, and releasing them. */
#include "mem/mr_pool.h"

#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* After a refusal. Trying is costly, and a buffer that is put back ends a wait sooner. */
#define GROWTH_PAUSE (100 * RS_MILLISECOND)

struct rs_mr_batch {
	struct rs_list node;
	struct rs_registration registration;
	uint8_t *bytes;
	uint32_t count;
	uint32_t in_use;
	bool spoilt;
	struct rs_mr_buffer buffers[];
};

static int add_batch(struct rs_mr_pool *pool, uint32_t count)
{
	struct rs_mr_batch *batch = calloc(1, sizeof(*batch) + count * sizeof(batch->buffers[0]));
	size_t size = pool->shape.size;
	int error = -FI_ENOMEM;

	if (!batch)
		return error;
	batch->bytes = mmap(NULL, count * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			    -1, 0);
	if (batch->bytes == MAP_FAILED)
		goto free_batch;
	/* Before Linux 5.12 a fork could leave the device with the child's copy of a page. */
	madvise(batch->bytes, count * size, MADV_DONTFORK);
	error = rs_registrar_add(pool->registrar, batch->bytes, count * size, pool->shape.rights,
				 &batch->registration);
	if (error)
		goto unmap;
	for (uint32_t i = 0; i < count; i++) {
		batch->buffers[i] = (struct rs_mr_buffer){
			.bytes = batch->bytes + i * size,
			.size = size,
			.local_key = batch->registration.local_key,
			.batch = batch,
		};
		rs_list_append(&pool->spare, &batch->buffers[i].node);
	}
	batch->count = count;
	pool->total += count;
	rs_list_prepend(&pool->batches, &batch->node);
	return 0;
unmap:
	munmap(batch->bytes, count * size);
free_batch:
	free(batch);
	return error;
}

static void free_batch(struct rs_mr_pool *pool, struct rs_mr_batch *batch)
{
	size_t length = batch->count * pool->shape.size;

	rs_registrar_remove(pool->registrar, batch->bytes, length, &batch->registration);
	munmap(batch->bytes, length);
	pool->total -= batch->count;
	rs_list_unlink(&batch->node);
	free(batch);
}

/* None of its buffers is in use. */
static void release(struct rs_mr_pool *pool, struct rs_mr_batch *batch)
{
	for (uint32_t i = 0; i < batch->count; i++)
		rs_list_unlink(&batch->buffers[i].node);
	free_batch(pool, batch);
}

/* Adds one batch: the largest that is granted. */
static int grow(struct rs_mr_pool *pool)
{
	uint32_t count = rs_min(pool->shape.batch, pool->shape.limit - pool->total);
	int error = add_batch(pool, count);

	while (error == -FI_ENOMEM && count > 1) {
		count /= 2;
		error = add_batch(pool, count);
	}
	return error;
}

static size_t least_size(void)
{
	return rs_max(RS_MR_SMALL, getpagesize());
}

static void fit_to_limit(struct rs_mr_pool_shape *shape, const struct rs_registrar *registrar)
{
	uint64_t share = registrar->limit == UINT64_MAX
				 ? UINT64_MAX
				 : registrar->limit / 4 * shape->percent / 25;
	size_t size = shape->size;
	uint32_t floor = shape->floor;

	while (shape->size > share && shape->size > least_size())
		shape->size /= 2;
	shape->limit = rs_max(1, rs_min(shape->limit, share / shape->size));
	shape->floor = rs_max(1, rs_min(shape->floor, shape->limit));
	shape->batch = rs_max(1, rs_min(shape->batch, shape->limit));
	if (shape->size < size || shape->floor < floor)
		rs_registrar_warn(registrar);
}

int rs_mr_pool_open(struct rs_mr_pool *pool, struct rs_registrar *registrar,
		    const struct rs_mr_pool_shape *shape)
{
	int error;

	*pool = (struct rs_mr_pool){ .shape = *shape, .registrar = registrar, .trim_at = RS_NEVER };
	rs_list_init(&pool->spare);
	rs_list_init(&pool->batches);
	rs_list_init(&pool->last_resort);
	rs_list_init(&pool->waiters);
	fit_to_limit(&pool->shape, registrar);
	/* Others in the process may have taken most of the limit. */
	while ((error = grow(pool)) == -FI_ENOMEM && pool->shape.size > least_size())
		pool->shape.size /= 2;
	if (error)
		return error;
	while (pool->total < pool->shape.floor && !grow(pool))
		;
	return 0;
}

void rs_mr_pool_close(struct rs_mr_pool *pool)
{
	rs_list_for_each_safe(waiter, &pool->waiters, struct rs_mr_waiter, node)
		rs_list_remove(&waiter->node);
	rs_list_for_each_safe(batch, &pool->batches, struct rs_mr_batch, node)
		free_batch(pool, batch);
}

static bool has_buffer(const struct rs_mr_pool *pool)
{
	return !rs_list_empty(&pool->spare) || !rs_list_empty(&pool->last_resort);
}

/* A pool of batches grows before it is empty. Single buffers are too large to hold in reserve. */
static bool is_low(const struct rs_mr_pool *pool)
{
	return pool->total - pool->in_use < pool->shape.batch / 4;
}

static bool may_grow(const struct rs_mr_pool *pool)
{
	return pool->total < pool->shape.limit && !pool->grow_at;
}

struct rs_mr_buffer *rs_mr_pool_get(struct rs_mr_pool *pool)
{
	struct rs_mr_buffer *buffer = rs_list_first(&pool->spare, struct rs_mr_buffer, node);

	if (rs_unlikely(!buffer)) {
		pool->starved = true;
		pool->due |= may_grow(pool);
		buffer = rs_list_first(&pool->last_resort, struct rs_mr_buffer, node);
		if (!buffer) {
			pool->counts.exhaustions++;
			return NULL;
		}
	}
	rs_list_remove(&buffer->node);
	buffer->batch->in_use++;
	pool->in_use++;
	pool->peak = rs_max(pool->peak, pool->in_use);
	pool->counts.uses++;
	pool->counts.reuses += buffer->used;
	buffer->used = true;
	if (rs_unlikely(is_low(pool)))
		pool->due |= may_grow(pool);
	return buffer;
}

void rs_mr_pool_put(struct rs_mr_pool *pool, struct rs_mr_buffer *buffer)
{
	struct rs_mr_batch *batch = buffer->batch;

	batch->in_use--;
	pool->in_use--;
	/* The next to be used is the one that is still in the processor's cache. */
	rs_list_prepend(rs_unlikely(batch->spoilt) ? &pool->last_resort : &pool->spare,
			&buffer->node);
	if (rs_unlikely(!rs_list_empty(&pool->waiters) || (batch->spoilt && !batch->in_use)))
		pool->due = true;
}

static void replace(struct rs_mr_pool *pool, struct rs_mr_batch *batch)
{
	release(pool, batch);
	pool->counts.flushes++;
	pool->grow_at = 0;
	pool->due = true;
}

static void set_aside(struct rs_mr_pool *pool, struct rs_mr_batch *batch)
{
	batch->spoilt = true;
	rs_list_for_each_safe(buffer, &pool->spare, struct rs_mr_buffer, node) {
		if (buffer->batch != batch)
			continue;
		rs_list_unlink(&buffer->node);
		rs_list_append(&pool->last_resort, &buffer->node);
	}
}

void rs_mr_pool_spoil(struct rs_mr_pool *pool, struct rs_mr_buffer *buffer)
{
	struct rs_mr_batch *batch = buffer->batch;

	rs_list_init(&buffer->node);
	pool->in_use--;
	pool->counts.spoilt++;
	if (!--batch->in_use)
		replace(pool, batch);
	else if (!batch->spoilt)
		set_aside(pool, batch);
}

void rs_mr_pool_wait(struct rs_mr_pool *pool, struct rs_mr_waiter *waiter)
{
	if (!rs_list_linked(&waiter->node))
		rs_list_append(&pool->waiters, &waiter->node);
	pool->due |= has_buffer(pool) || may_grow(pool);
}

static void replace_spoilt(struct rs_mr_pool *pool)
{
	if (rs_list_empty(&pool->last_resort))
		return;
	rs_list_for_each_safe(batch, &pool->batches, struct rs_mr_batch, node)
		if (batch->spoilt && !batch->in_use)
			replace(pool, batch);
}

/* Keeps as many buffers as were in use at once since the last time, and a reserve. */
static void trim(struct rs_mr_pool *pool)
{
	uint32_t needed = rs_max(pool->shape.floor, pool->peak + pool->shape.batch / 4);
	uint32_t before = pool->total;

	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): what was freed has left the list */
	rs_list_for_each_safe(batch, &pool->batches, struct rs_mr_batch, node)
		if (!batch->in_use && pool->total - batch->count >= needed)
			release(pool, batch);
	pool->counts.flushes += pool->total < before;
}

static bool wants_more(const struct rs_mr_pool *pool)
{
	return pool->total < pool->shape.floor || is_low(pool) ||
	       (rs_list_empty(&pool->spare) && (pool->starved || !rs_list_empty(&pool->waiters)));
}

/* Those who wait again go behind the others, and are not called twice. */
static void call_waiters(struct rs_mr_pool *pool)
{
	struct rs_mr_waiter *waiter;
	struct rs_list turn;

	rs_list_init(&turn);
	rs_list_move_all(&turn, &pool->waiters);
	while (has_buffer(pool) && (waiter = rs_list_first(&turn, struct rs_mr_waiter, node))) {
		rs_list_remove(&waiter->node);
		waiter->room(waiter);
	}
	rs_list_move_all(&turn, &pool->waiters);
	rs_list_move_all(&pool->waiters, &turn);
}

uint64_t rs_mr_pool_tend(struct rs_mr_pool *pool, uint64_t now)
{
	replace_spoilt(pool);
	if (now >= pool->trim_at) {
		trim(pool);
		pool->trim_at = RS_NEVER;
	}
	if (now >= pool->grow_at)
		pool->grow_at = 0;
	while (may_grow(pool) && wants_more(pool))
		if (grow(pool))
			pool->grow_at = now + GROWTH_PAUSE;
	pool->starved = false;
	pool->due = false;
	call_waiters(pool);
	if (!rs_list_empty(&pool->waiters))
		pool->due |= has_buffer(pool) || may_grow(pool);
	if (pool->trim_at == RS_NEVER && pool->total > pool->shape.floor) {
		pool->trim_at = now + RS_MR_POOL_IDLE_TIME;
		pool->peak = pool->in_use;
	}
	return pool->due ? now : rs_min(pool->trim_at, pool->grow_at ?: RS_NEVER);
}
