/* keys.c: the key table, and the check of a remote access against it. */
#include "mem/keys.h"

#include <assert.h>
#include <rdma/fi_errno.h>
#include <sodium.h>

#include "base/buffer.h"

#define REMOTE_RIGHTS (FI_REMOTE_READ | FI_REMOTE_WRITE)
#define FEISTEL_ROUNDS 8

static_assert(sizeof(((struct rs_keys *)NULL)->secret) == crypto_shorthash_KEYBYTES,
	      "the secret is a key for crypto_shorthash()");

static bool contains(const struct rs_region *region, uint64_t offset, uint64_t length)
{
	return offset <= region->length && length <= region->length - offset;
}

/* Gives the memory of a range that @region contains. Returns the number of iovecs. */
static size_t slice(const struct rs_region *region, uint64_t offset, uint64_t length,
		    struct iovec iov[RS_REGION_IOV_LIMIT])
{
	const struct rs_buffer whole = { .iov = region->iov, .count = region->iov_count };

	return rs_buffer_slice(&whole, offset, length, iov);
}

int rs_region_init(struct rs_region *region, const struct iovec *iov, size_t count, uint64_t base,
		   uint64_t access)
{
	if (count > RS_REGION_IOV_LIMIT || (count && !iov))
		return -FI_EINVAL;
	*region = (struct rs_region){ .access = access, .base = base, .iov_count = count };
	rs_list_init(&region->users);
	for (size_t i = 0; i < count; i++) {
		if (iov[i].iov_len > UINTPTR_MAX - (uintptr_t)iov[i].iov_base ||
		    iov[i].iov_len > UINT64_MAX - base - region->length)
			return -FI_EINVAL;
		region->iov[i] = iov[i];
		region->length += iov[i].iov_len;
	}
	return 0;
}

int rs_window_init(struct rs_region *window, struct rs_region *parent, uint64_t offset,
		   uint64_t length, uint64_t access, bool virtual_addresses)
{
	if (parent->parent || !contains(parent, offset, length))
		return -FI_EINVAL;
	if (!access || (access & ~REMOTE_RIGHTS))
		return -FI_EINVAL;
	if (access & ~parent->access)
		return -FI_EACCES;
	*window = (struct rs_region){
		.access = access,
		.base = virtual_addresses ? parent->base + offset : 0,
		.length = length,
		.parent = parent,
		.durability = parent->durability,
		.auth_key = parent->auth_key,
		.owner = parent->owner,
	};
	window->iov_count = slice(parent, offset, length, window->iov);
	rs_list_init(&window->users);
	parent->windows++;
	return 0;
}

void rs_region_fini(struct rs_region *region)
{
	if (region->parent)
		region->parent->windows--;
	region->parent = NULL;
}

void rs_keys_init(struct rs_keys *keys)
{
	rs_table_init(&keys->table);
	keys->drawn = 0;
	randombytes_buf(keys->secret, sizeof(keys->secret));
}

void rs_keys_destroy(struct rs_keys *keys)
{
	rs_table_destroy(&keys->table);
	sodium_memzero(keys->secret, sizeof(keys->secret));
}

struct rs_region *rs_keys_find(struct rs_keys *keys, uint64_t key)
{
	uint64_t hash = rs_hash_word(key);

	rs_table_for_each(region, &keys->table, hash, struct rs_region, node) {
		if (region->key == key)
			return region;
	}
	return NULL;
}

void rs_keys_revoke(struct rs_keys *keys, struct rs_region *region)
{
	if (region->valid)
		rs_table_remove(&keys->table, &region->node);
	region->valid = false;
}

int rs_keys_insert(struct rs_keys *keys, struct rs_region *region, uint64_t key)
{
	if (rs_keys_find(keys, key))
		return -FI_ENOKEY;
	rs_keys_revoke(keys, region);
	region->key = key;
	region->valid = true;
	rs_table_insert(&keys->table, &region->node, rs_hash_word(key));
	return 0;
}

/*
 * A Feistel network is one-to-one whatever its round function, so a counter passed through it
 * never repeats, and no record of old keys is needed. The keyed hash makes it hard to guess.
 */
static uint64_t permute(const struct rs_keys *keys, uint64_t number)
{
	uint32_t left = number >> 32;
	uint32_t right = (uint32_t)number;

	for (uint64_t round = 0; round < FEISTEL_ROUNDS; round++) {
		uint64_t input = round << 32 | right;
		uint64_t hash;
		uint32_t mixed;

		crypto_shorthash((unsigned char *)&hash, (const unsigned char *)&input,
				 sizeof(input), keys->secret);
		mixed = left ^ (uint32_t)hash;
		left = right;
		right = mixed;
	}
	return (uint64_t)left << 32 | right;
}

void rs_keys_insert_fresh(struct rs_keys *keys, struct rs_region *region)
{
	uint64_t key;

	/* The application may have chosen the very key that comes up. */
	do {
		key = permute(keys, keys->drawn++);
	} while (key == FI_KEY_NOTAVAIL || rs_keys_insert(keys, region, key));
}

bool rs_region_is_open_to(const struct rs_region *region, const void *endpoint,
			  const struct rs_auth_key *auth_key)
{
	if (region->owner && region->owner != endpoint)
		return false;
	return !region->auth_key.set ||
	       (auth_key && rs_auth_key_equal(&region->auth_key, auth_key));
}

enum fi_ripstop_cause rs_keys_check(struct rs_keys *keys, const struct rs_access *access,
				    struct rs_region **region,
				    struct iovec iov[RS_REGION_IOV_LIMIT], size_t *iov_count)
{
	struct rs_region *found;
	uint64_t offset;

	*region = NULL;
	*iov_count = 0;
	if (rs_unlikely(!access->length))
		return FI_RIPSTOP_CAUSE_NONE;
	found = rs_keys_find(keys, access->key);
	if (rs_unlikely(!found))
		return FI_RIPSTOP_CAUSE_BAD_KEY;
	if (rs_unlikely(!rs_region_is_open_to(found, access->endpoint, access->auth_key)))
		return FI_RIPSTOP_CAUSE_WRONG_ENDPOINT;
	if (rs_unlikely(access->rights & ~found->access))
		return FI_RIPSTOP_CAUSE_NO_RIGHT;
	/* No region wraps around, so an address below its base gives an offset past its end. */
	offset = access->address - found->base;
	if (rs_unlikely(!contains(found, offset, access->length)))
		return FI_RIPSTOP_CAUSE_OUT_OF_RANGE;
	*region = found;
	*iov_count = slice(found, offset, access->length, iov);
	return FI_RIPSTOP_CAUSE_NONE;
}
