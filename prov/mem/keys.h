/* keys.h: memory regions, their keys, and the check of each access. The caller does the locking. */
#ifndef RS_MEM_KEYS_H
#define RS_MEM_KEYS_H

#include <rdma/fi_ext_ripstop.h>

#include "base/auth_key.h"
#include "base/list.h"
#include "base/table.h"
#include "mem/durable.h"

#define RS_REGION_IOV_LIMIT 8

/* It cannot be moved. */
struct rs_keys {
	struct rs_table table;
	uint64_t drawn; /* how many fresh keys were made */
	uint8_t secret[16];
};

/* A region, or a window on one. It cannot be moved. */
struct rs_region {
	struct rs_table_node node;
	uint64_t key;
	bool valid; /* it is in a table under @key */
	uint64_t access;
	uint64_t base; /* the address by which peers name its first byte */
	uint64_t length;
	size_t iov_count;
	struct iovec iov[RS_REGION_IOV_LIMIT];
	struct rs_region *parent; /* of a window */
	size_t windows;
	struct rs_list users; /* the caller's: transfers in flight */

	/* The caller may set these, which start as zero. A window starts with its parent's. */
	enum rs_durability durability;
	struct rs_auth_key auth_key;
	const void *owner; /* NULL, or the only endpoint through which it is open */

	void *observer; /* the caller's; a window has none of its own */
};

/* What a peer asks for. */
struct rs_access {
	uint64_t key;
	uint64_t address;
	uint64_t length;
	uint64_t rights; /* FI_REMOTE_READ, FI_REMOTE_WRITE or both */
	const void *endpoint;
	const struct rs_auth_key *auth_key; /* the endpoint's, or NULL; see rs_keys_check() */
};

/*
 * Makes a region that has no key yet. NULL with length UINTPTR_MAX is the whole address space.
 * Returns -FI_EINVAL for too many iovecs, or if local or remote addresses would wrap around.
 */
int rs_region_init(struct rs_region *region, const struct iovec *iov, size_t count, uint64_t base,
		   uint64_t access);

/*
 * Makes a window, with no key yet, on @length bytes of @parent from its byte @offset. Peers address
 * it from 0 or, with @virtual_addresses, as they address those bytes in @parent.
 *
 * Returns -FI_EINVAL if @parent is a window, the range is outside it, or @access is not
 * FI_REMOTE_READ, FI_REMOTE_WRITE or both; and -FI_EACCES for a right that @parent lacks.
 */
int rs_window_init(struct rs_region *window, struct rs_region *parent, uint64_t offset,
		   uint64_t length, uint64_t access, bool virtual_addresses);

/* Ends a region or window. It must have no valid key and no windows. */
void rs_region_fini(struct rs_region *region);

void rs_keys_init(struct rs_keys *keys);

/* The regions stay their owner's. */
void rs_keys_destroy(struct rs_keys *keys);

/*
 * Opens @region under @key, which is any 64 bits, in place of the key that it may have. Returns
 * -FI_ENOKEY, and changes nothing, if @key is in use.
 */
int rs_keys_insert(struct rs_keys *keys, struct rs_region *region, uint64_t key);

/* The same, under a key that is hard to guess, is never drawn again and is not FI_KEY_NOTAVAIL. */
void rs_keys_insert_fresh(struct rs_keys *keys, struct rs_region *region);

/* Does nothing if @region has no valid key. Its windows keep theirs. */
void rs_keys_revoke(struct rs_keys *keys, struct rs_region *region);

/* Returns NULL if @key is not valid. */
struct rs_region *rs_keys_find(struct rs_keys *keys, uint64_t key);

/* Whether the region names no other endpoint, and no other auth key. */
bool rs_region_is_open_to(const struct rs_region *region, const void *endpoint,
			  const struct rs_auth_key *auth_key);

/*
 * Checks the key; the endpoint and the auth key, where the region names them; the rights; and the
 * range. Returns the first that fails, with *@region NULL and no iovec. Otherwise @iov is the local
 * memory that the access covers, with no empty iovec. A length of 0 passes under any key, with
 * *@region NULL.
 */
enum fi_ripstop_cause rs_keys_check(struct rs_keys *keys, const struct rs_access *access,
				    struct rs_region **region,
				    struct iovec iov[RS_REGION_IOV_LIMIT], size_t *iov_count);

#endif
