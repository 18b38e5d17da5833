/*
 * reach.c: making sure that a call reaches the peer, and no other process.
 *
 * A process id can be reused. Each call starts in the page that the peer mapped at a random
 * address, so a call that finds another process fails there. But that page has to be found and
 * pinned too, so a read does without it if the peer's sign of life is up both before and after.
 */
#include "link/shm/reach.h"

/* Where in that page a write goes, so that it spares the cookie. */
#define WRITTEN_OFFSET 64

static struct iovec far_stretch(uint64_t address, size_t length)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): another process's */
	return (struct iovec){ (void *)(uintptr_t)address, length };
}

RS_WARM void rs_reach_add(struct rs_reach_batch *batch, unsigned int slot, void *here,
			  uint64_t there, size_t length)
{
	batch->count++;
	batch->slots |= 1U << slot;
	batch->bytes += length;
	batch->here[batch->count] = (struct iovec){ here, length };
	batch->there[batch->count] = far_stretch(there, length);
}

static bool copy(const struct rs_shm_pair *pair, bool writes, struct rs_reach_batch *batch)
{
	unsigned long count = 1 + batch->count;
	ssize_t copied;

	batch->word = 0;
	batch->here[0] = (struct iovec){ &batch->word, sizeof(batch->word) };
	batch->there[0] =
		far_stretch(pair->peer.guard + (writes ? WRITTEN_OFFSET : 0), sizeof(batch->word));
	copied = writes ? process_vm_writev(pair->pid, batch->here, count, batch->there, count, 0)
			: process_vm_readv(pair->pid, batch->here, count, batch->there, count, 0);
	return copied == (ssize_t)(sizeof(batch->word) + batch->bytes);
}

static bool read_with_guard(const struct rs_shm_pair *pair, struct rs_reach_batch *batch)
{
	return copy(pair, false, batch) && batch->word == pair->peer.cookie;
}

RS_WARM bool rs_reach_read(const struct rs_shm_pair *pair, struct rs_reach_batch *batch)
{
	const struct rs_life_sign *sign = &pair->peer_bell->life;
	ssize_t copied;

	if (!rs_life_sign_is_up(sign))
		return read_with_guard(pair, batch);
	copied = process_vm_readv(pair->pid, batch->here + 1, batch->count, batch->there + 1,
				  batch->count, 0);
	/* The kernel's loads come before this look. */
	atomic_thread_fence(memory_order_acquire);
	return copied == (ssize_t)batch->bytes && rs_life_sign_is_up(sign);
}

bool rs_reach_write(const struct rs_shm_pair *pair, struct rs_reach_batch *batch)
{
	return copy(pair, true, batch);
}

RS_WARM bool rs_reach_is_allowed(struct rs_shm_pair *pair)
{
	if (!pair->reach_tried && pair->peer_bell) {
		pair->reach_tried = true;
		pair->reaches = pair->pid && pair->shm->direct &&
				read_with_guard(pair, &(struct rs_reach_batch){ 0 });
	}
	return pair->reaches;
}
