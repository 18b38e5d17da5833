/* memory.c: revoking access under transfers in flight, and keeping track of unflushed writes. */
#include "xfer/memory.h"

#include "channel/transfer.h"

static struct rs_area *area_of(struct rs_region *region)
{
	return rs_container_of(region, struct rs_area, region);
}

void rs_memory_init(struct rs_memory *memory)
{
	rs_keys_init(&memory->keys);
	rs_list_init(&memory->unflushed);
	memory->flush_failed = false;
}

void rs_memory_destroy(struct rs_memory *memory)
{
	rs_keys_destroy(&memory->keys);
}

void rs_memory_note_write(struct rs_memory *memory, struct rs_region *region)
{
	if (!rs_list_linked(&area_of(region)->unflushed))
		rs_list_append(&memory->unflushed, &area_of(region)->unflushed);
}

static void flush(struct rs_memory *memory, struct rs_area *area)
{
	rs_list_remove(&area->unflushed);
	if (rs_durable_flush(area->region.durability, area->region.iov, area->region.iov_count))
		memory->flush_failed = true;
}

bool rs_memory_flush_all(struct rs_memory *memory)
{
	rs_list_for_each_safe(area, &memory->unflushed, struct rs_area, unflushed)
		flush(memory, area);
	return !memory->flush_failed;
}

void rs_area_revoke(struct rs_memory *memory, struct rs_area *area)
{
	struct rs_area_use *use;

	rs_keys_revoke(&memory->keys, &area->region);
	while ((use = rs_list_first(&area->region.users, struct rs_area_use, node))) {
		struct rs_transfer *transfer = use->transfer;

		rs_transfer_withdraw(transfer, FI_RIPSTOP_CAUSE_BAD_KEY);
		transfer->finished(transfer, FI_RIPSTOP_CAUSE_BAD_KEY);
	}
	/* A later fence could not reach it, and still covers its writes. */
	if (rs_list_linked(&area->unflushed))
		flush(memory, area);
}

bool rs_memory_invalidate_window(struct rs_memory *memory, uint64_t key, const void *endpoint,
				 const struct rs_auth_key *auth_key)
{
	struct rs_region *window = rs_keys_find(&memory->keys, key);

	if (!window || !window->parent || !rs_region_is_open_to(window, endpoint, auth_key))
		return false;
	rs_area_revoke(memory, area_of(window));
	return true;
}
