/* av_table.c: an array of names, and an open-addressed hash of the keys that they are found by. */
#include "ofi/av_table.h"

#include <rdma/fi_errno.h>
#include <stdlib.h>

#include "base/table.h"

#define WORD_BITS 64

/* An identity with port 0, or one address of a service with its port. */
struct key {
	uint8_t bytes[16];
	uint16_t port;
	uint16_t is_service;
};

static struct key identity_key(const struct rs_identity *identity)
{
	struct key key = { .is_service = false };

	memcpy(key.bytes, identity, sizeof(key.bytes));
	return key;
}

static struct key service_key(const struct rs_ip *ip, uint16_t port)
{
	struct key key = { .port = port, .is_service = true };

	memcpy(key.bytes, ip, sizeof(key.bytes));
	return key;
}

static size_t keys_of(const struct rs_name *name, struct key keys[RS_NAME_ADDRESS_LIMIT])
{
	struct rs_ip ips[RS_NAME_ADDRESS_LIMIT];
	struct rs_identity identity;
	size_t count;

	if (rs_name_identity(name, &identity)) {
		keys[0] = identity_key(&identity);
		return 1;
	}
	count = rs_name_addresses(name, ips);
	for (size_t i = 0; i < count; i++)
		keys[i] = service_key(&ips[i], name->port);
	return count;
}

static uint32_t hash_of(const struct key *key)
{
	return (uint32_t)rs_hash_bytes(key, sizeof(*key));
}

static size_t wrap(const struct rs_av_table *table, size_t position)
{
	return position & (table->slot_count - 1);
}

static void put_slot(struct rs_av_table *table, struct rs_av_slot slot)
{
	size_t at = wrap(table, slot.hash);

	while (table->slots[at].entry)
		at = wrap(table, at + 1);
	table->slots[at] = slot;
}

static void drop_slot(struct rs_av_table *table, struct rs_av_slot slot)
{
	struct rs_av_slot *slots = table->slots;
	size_t gap = wrap(table, slot.hash);

	for (; slots[gap].hash != slot.hash || slots[gap].entry != slot.entry;
	     gap = wrap(table, gap + 1)) {
		if (!slots[gap].entry)
			return;
	}
	/* A search stops at an empty slot, so whatever had to pass over this one moves into it. */
	for (size_t at = wrap(table, gap + 1); slots[at].entry; at = wrap(table, at + 1)) {
		if (wrap(table, at - slots[at].hash) >= wrap(table, at - gap)) {
			slots[gap] = slots[at];
			gap = at;
		}
	}
	slots[gap].entry = 0;
	table->slots_used--;
}

/* Makes room for the keys of one more name. */
static int reserve_slots(struct rs_av_table *table)
{
	struct rs_av_slot *old = table->slots;
	size_t old_count = table->slot_count;
	size_t count = rs_max(64, 2 * old_count);
	struct rs_av_slot *slots;

	if (table->slots_used + RS_NAME_ADDRESS_LIMIT <= old_count / 8 * 5)
		return 0;
	slots = calloc(count, sizeof(*slots));
	if (!slots)
		return -FI_ENOMEM;
	table->slots = slots;
	table->slot_count = count;
	for (size_t i = 0; i < old_count; i++) {
		if (old[i].entry)
			put_slot(table, old[i]);
	}
	free(old);
	return 0;
}

static bool is_shared(const struct rs_av_table *table)
{
	return table->storage.header != &table->own_header;
}

static bool is_joined(const struct rs_av_table *table)
{
	return atomic_load_explicit(&table->storage.header->joined, memory_order_relaxed);
}

/* Makes room for the entry after the last that is known. */
static int reserve_entry(struct rs_av_table *table)
{
	/* Doubling would leave half of the largest thing here unused. */
	size_t room = rs_round_up(table->room + table->room / 8 + 1, WORD_BITS);
	void *grown;

	if (table->known < table->room)
		return 0;
	grown = realloc(table->holes, room / 8);
	if (!grown)
		return -FI_ENOMEM;
	table->holes = grown;
	memset(table->holes + table->room / WORD_BITS, 0, (room - table->room) / 8);
	if (table->user_ids) {
		grown = realloc(table->user_ids, room * sizeof(fi_addr_t));
		if (!grown)
			return -FI_ENOMEM;
		table->user_ids = grown;
	}
	if (!is_shared(table)) {
		grown = realloc(table->storage.entries, room * sizeof(struct rs_av_entry));
		if (!grown)
			return -FI_ENOMEM;
		table->storage.entries = grown;
	}
	table->room = room;
	return 0;
}

static int reserve_user_ids(struct rs_av_table *table)
{
	if (table->user_ids)
		return 0;
	table->user_ids = malloc(table->room * sizeof(fi_addr_t));
	if (!table->user_ids)
		return -FI_ENOMEM;
	for (size_t i = 0; i < table->known; i++)
		table->user_ids[i] = i;
	return 0;
}

static bool is_hole(const struct rs_av_table *table, size_t index)
{
	return table->holes[index / WORD_BITS] >> index % WORD_BITS & 1;
}

static void add_hole(struct rs_av_table *table, size_t index)
{
	table->holes[index / WORD_BITS] |= UINT64_C(1) << index % WORD_BITS;
	table->first_hole_word = rs_min(table->first_hole_word, index / WORD_BITS);
	table->hole_count++;
}

static size_t take_lowest_hole(struct rs_av_table *table)
{
	uint64_t *word;
	size_t bit;

	while (!table->holes[table->first_hole_word])
		table->first_hole_word++;
	word = &table->holes[table->first_hole_word];
	bit = (size_t)__builtin_ctzll(*word);
	*word &= *word - 1;
	table->hole_count--;
	return table->first_hole_word * WORD_BITS + bit;
}

static size_t filled_count(const struct rs_av_table *table)
{
	return rs_min(atomic_load_explicit(&table->storage.header->count, memory_order_acquire),
		      table->storage.capacity);
}

static unsigned int uses_of(const struct rs_av_table *table, size_t index)
{
	return atomic_load_explicit(&table->storage.entries[index].uses, memory_order_relaxed);
}

/* Of an entry that was once filled, even if it is now empty. */
static bool copy_name(const struct rs_av_table *table, size_t index, struct rs_name *name)
{
	*name = table->storage.entries[index].name;
	/* Only the copy may be checked and used. */
	atomic_signal_fence(memory_order_seq_cst);
	return rs_name_valid(name);
}

bool rs_av_table_name(const struct rs_av_table *table, uint64_t index, struct rs_name *name)
{
	return index < filled_count(table) && uses_of(table, index) &&
	       copy_name(table, index, name);
}

static void list_entry(struct rs_av_table *table, size_t index, const struct key *keys,
		       size_t count)
{
	for (size_t i = 0; i < count; i++)
		put_slot(table, (struct rs_av_slot){ hash_of(&keys[i]), (uint32_t)index + 1 });
	table->slots_used += count;
	if (table->user_ids)
		table->user_ids[index] = index;
}

static void unlist_entry(struct rs_av_table *table, size_t index)
{
	struct key keys[RS_NAME_ADDRESS_LIMIT];
	struct rs_name name;
	size_t count = copy_name(table, index, &name) ? keys_of(&name, keys) : 0;

	for (size_t i = 0; i < count; i++)
		drop_slot(table, (struct rs_av_slot){ hash_of(&keys[i]), (uint32_t)index + 1 });
	add_hole(table, index);
}

int rs_av_table_catch_up(struct rs_av_table *table)
{
	for (size_t filled = filled_count(table); table->known < filled; table->known++) {
		struct key keys[RS_NAME_ADDRESS_LIMIT];
		struct rs_name name;
		size_t count;

		if (reserve_entry(table) || reserve_slots(table))
			return -FI_ENOMEM;
		/* One that is now empty is listed too: an endpoint may have used it meanwhile. */
		count = copy_name(table, table->known, &name) ? keys_of(&name, keys) : 0;
		list_entry(table, table->known, keys, count);
	}
	return 0;
}

void rs_av_table_sweep(struct rs_av_table *table,
		       void (*removed)(struct rs_av_table *table, uint64_t index))
{
	unsigned int removals =
		atomic_load_explicit(&table->storage.header->removals, memory_order_acquire);

	if (removals == table->removals || rs_av_table_catch_up(table))
		return;
	table->removals = removals;
	for (size_t index = 0; index < table->known; index++) {
		if (!is_hole(table, index) && !uses_of(table, index)) {
			unlist_entry(table, index);
			removed(table, index);
		}
	}
}

static bool has_key(const struct rs_name *name, const struct key *key)
{
	struct key keys[RS_NAME_ADDRESS_LIMIT];
	size_t count = keys_of(name, keys);

	for (size_t i = 0; i < count; i++) {
		if (!memcmp(&keys[i], key, sizeof(*key)))
			return true;
	}
	return false;
}

static uint64_t find(const struct rs_av_table *table, const struct key *key, bool with_secret)
{
	uint32_t hash = hash_of(key);
	struct rs_name name;

	if (!table->slots)
		return FI_ADDR_NOTAVAIL;
	for (size_t at = wrap(table, hash); table->slots[at].entry; at = wrap(table, at + 1)) {
		size_t index = table->slots[at].entry - 1;

		if (table->slots[at].hash == hash && rs_av_table_name(table, index, &name) &&
		    has_key(&name, key) && (!with_secret || name.kind == RS_NAME_SECRET))
			return index;
	}
	return FI_ADDR_NOTAVAIL;
}

uint64_t rs_av_table_find_identity(struct rs_av_table *table, const struct rs_identity *identity)
{
	struct key key = identity_key(identity);

	rs_av_table_catch_up(table);
	return find(table, &key, false);
}

uint64_t rs_av_table_find_service(struct rs_av_table *table, const struct rs_ip *ip, uint16_t port)
{
	struct key key = service_key(ip, port);

	rs_av_table_catch_up(table);
	return find(table, &key, false);
}

fi_addr_t rs_av_table_shown_as(const struct rs_av_table *table, uint64_t index)
{
	return table->user_ids && index < table->known ? table->user_ids[index] : index;
}

static int count_again(struct rs_av_table *table, size_t index, const struct rs_name *name)
{
	struct rs_av_entry *entry = &table->storage.entries[index];

	if (uses_of(table, index) == UINT32_MAX)
		return -FI_ENOSPC;
	atomic_fetch_add_explicit(&entry->uses, 1, memory_order_relaxed);
	if (name->kind != RS_NAME_SECRET || entry->name.kind == RS_NAME_SECRET)
		return 0;
	/* It was known only as a caller, and can now be called. */
	entry->name = *name;
	return 1;
}

static int fill_entry(struct rs_av_table *table, const struct rs_name *name, uint64_t *index)
{
	struct rs_av_storage *storage = &table->storage;

	if (table->hole_count && !is_joined(table))
		*index = take_lowest_hole(table);
	else if (table->known < storage->capacity)
		*index = table->known++;
	else
		return -FI_ENOSPC;
	storage->entries[*index].name = *name;
	atomic_store_explicit(&storage->entries[*index].uses, 1, memory_order_relaxed);
	if (storage->addresses)
		storage->addresses[*index] = *index;
	/* Other holders trust an entry once the count covers it, so the count goes last. */
	atomic_store_explicit(&storage->header->count, (unsigned int)table->known,
			      memory_order_release);
	return 1;
}

int rs_av_table_insert(struct rs_av_table *table, const struct rs_name *name,
		       const fi_addr_t *user_id, uint64_t *index)
{
	struct key keys[RS_NAME_ADDRESS_LIMIT];
	size_t count = keys_of(name, keys);
	int result;

	if (rs_av_table_catch_up(table) || reserve_entry(table) || reserve_slots(table) ||
	    (user_id && reserve_user_ids(table)))
		return -FI_ENOMEM;
	*index = find(table, &keys[0], name->kind == RS_NAME_SECRET && is_joined(table));
	if (*index != FI_ADDR_NOTAVAIL) {
		result = count_again(table, *index, name);
	} else {
		result = fill_entry(table, name, index);
		if (result > 0)
			list_entry(table, *index, keys, count);
	}
	if (result >= 0 && user_id)
		table->user_ids[*index] = *user_id;
	return result;
}

int rs_av_table_remove(struct rs_av_table *table, uint64_t index)
{
	struct rs_av_storage *storage = &table->storage;

	if (rs_av_table_catch_up(table))
		return -FI_ENOMEM;
	if (index >= table->known || is_hole(table, index) || !uses_of(table, index))
		return -FI_EINVAL;
	if (atomic_fetch_sub_explicit(&storage->entries[index].uses, 1, memory_order_relaxed) > 1)
		return 0;
	unlist_entry(table, index);
	/* A table that was up to date stays so: its own removal needs no sweep. */
	if (atomic_fetch_add_explicit(&storage->header->removals, 1, memory_order_release) ==
	    table->removals)
		table->removals++;
	return 1;
}

void rs_av_table_init(struct rs_av_table *table, const struct rs_av_storage *shared)
{
	*table = (struct rs_av_table){
		.storage = { .header = &table->own_header, .capacity = RS_AV_LIMIT },
	};
	if (shared)
		table->storage = *shared;
}

void rs_av_table_destroy(struct rs_av_table *table)
{
	if (!is_shared(table))
		free(table->storage.entries);
	free(table->holes);
	free(table->user_ids);
	free(table->slots);
}
