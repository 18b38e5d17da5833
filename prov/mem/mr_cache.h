/*
 * mr_cache.h: registrations of the program's own buffers, kept for their next use.
 *
 * Only private anonymous memory is kept, and only while mem/vigil.h watches it. Any other buffer
 * is registered by each get and deregistered by its put, so callers need not tell the two apart.
 */
#ifndef RS_MEM_MR_CACHE_H
#define RS_MEM_MR_CACHE_H

#include "base/list.h"
#include "mem/registrar.h"

#define RS_MR_CACHE_COUNT 1024

/* Covers exactly the bytes that it was first asked for. */
struct rs_mr_entry {
	struct rs_registration registration;
	uint8_t *address;
	size_t length;
	unsigned int rights;
	unsigned int holders;
	bool kept;
	size_t checked_length; /* how much of it a hit asks the kernel about */
	struct rs_list node;
};

struct rs_mr_cache_counts {
	uint64_t hits;
	uint64_t misses;
	uint64_t evictions;	/* for want of room */
	uint64_t invalidations; /* because the memory went away */
};

struct rs_mr_cache {
	struct rs_registrar *registrar;
	struct rs_mr_slot *slots; /* the kept entries, by address */
	size_t count, count_limit;
	uint64_t bytes, byte_limit;
	struct rs_list idle; /* the least recently used first */
	struct rs_list held;
	struct rs_vigil *vigil; /* NULL until something is worth keeping */
	uint64_t cursor;
	struct rs_mr_cache_counts counts;
};

/*
 * Keeps at most @count entries and @bytes, or half of `ulimit -l` if that is less. With 0 it keeps
 * nothing and starts no thread. A registrar has at most one cache.
 */
void rs_mr_cache_open(struct rs_mr_cache *cache, struct rs_registrar *registrar, size_t count,
		      uint64_t bytes);

/* Deregisters and frees every entry, also those that were not put back. */
void rs_mr_cache_close(struct rs_mr_cache *cache);

/*
 * Gives a registration that covers the range, which is not empty, and has exactly @rights. A hit
 * allocates nothing, and makes one short system call. Fails as rs_registrar_add() does: the bytes
 * must then go through a pool.
 */
int rs_mr_cache_get(struct rs_mr_cache *cache, const void *address, size_t length,
		    unsigned int rights, struct rs_mr_entry **result);
void rs_mr_cache_put(struct rs_mr_cache *cache, struct rs_mr_entry *entry);

/* A put after which the keys are not given out again. They die with the last holder's put. */
void rs_mr_cache_spoil(struct rs_mr_cache *cache, struct rs_mr_entry *entry);

/* Lets go of memory that the program has freed. Cheap: call it about once a second. */
void rs_mr_cache_tend(struct rs_mr_cache *cache);

/* Gives up idle entries of about @bytes, as when a queue cannot be locked. False if it has none. */
bool rs_mr_cache_shed(struct rs_mr_cache *cache, uint64_t bytes);

#endif
