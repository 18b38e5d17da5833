/* memory.h: a domain's registered memory, as one-sided operations use it. */
#ifndef RS_XFER_MEMORY_H
#define RS_XFER_MEMORY_H

#include "mem/keys.h"
#include "xfer/counter.h"

struct rs_memory {
	struct rs_keys keys;
	struct rs_list unflushed; /* persistent areas with writes that are not yet durable */
	bool flush_failed; /* such writes may be lost, so no later fence can vouch for them */
};

/*
 * A region or a window: every region in the key table is one of these. The region's observer is
 * the struct rs_counter that counts remote writes to it, or NULL; a window counts on its parent's.
 */
struct rs_area {
	struct rs_region region;
	struct rs_list unflushed;
};

/* Among a region's users: a transfer that ends when the region is revoked. */
struct rs_area_use {
	struct rs_list node;
	struct rs_transfer *transfer;
};

void rs_memory_init(struct rs_memory *memory);
void rs_memory_destroy(struct rs_memory *memory);

/* After rs_region_init() or rs_window_init(). */
static inline void rs_area_init(struct rs_area *area)
{
	rs_list_init(&area->unflushed);
}

/* Revokes its key and ends the transfers that use it: no peer touches it once this returns. */
void rs_area_revoke(struct rs_memory *memory, struct rs_area *area);

/* At a peer's request. Returns false if @key is no window that is open to @endpoint. */
bool rs_memory_invalidate_window(struct rs_memory *memory, uint64_t key, const void *endpoint,
				 const struct rs_auth_key *auth_key);

/* A persistent region was written to and not flushed; and flushing all such. */
void rs_memory_note_write(struct rs_memory *memory, struct rs_region *region);
bool rs_memory_flush_all(struct rs_memory *memory);

#endif
