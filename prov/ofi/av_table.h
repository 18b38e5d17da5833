/*
 * av_table.h: the names in an address vector, by index, by identity and by service address.
 *
 * The entries may lie in memory that other processes write, so each is copied and checked before
 * use. The hash that leads back to them is always this process's own, and catches up on demand.
 * The caller does the locking: writers exclude each other, across processes too.
 */
#ifndef RS_OFI_AV_TABLE_H
#define RS_OFI_AV_TABLE_H

#include <rdma/fabric.h>
#include <stdatomic.h>

#include "channel/name.h"

#define RS_AV_LIMIT (UINT32_C(1) << 30)

struct rs_av_entry {
	struct rs_name name;
	atomic_uint uses; /* inserts less removals: 0 if there is no name here */
};

struct rs_av_header {
	atomic_uint count;    /* of the entries that were ever filled */
	atomic_uint removals; /* changes when an entry is emptied */
	/*
	 * A second holder has had it. From then on a name never changes and an index is never
	 * reused, since an endpoint elsewhere could go on sending to the peer that had it before.
	 */
	atomic_uint joined;
};

/* Where the entries of a shared table lie. */
struct rs_av_storage {
	struct rs_av_header *header;
	struct rs_av_entry *entries;
	fi_addr_t *addresses; /* that of each entry, for programs that read them at map_addr */
	size_t capacity;
};

struct rs_av_slot {
	uint32_t hash;
	uint32_t entry; /* its index + 1; 0 if the slot is empty */
};

/* It cannot be moved. */
struct rs_av_table {
	struct rs_av_storage storage;
	struct rs_av_header own_header;
	size_t known; /* entries that the hash has taken in */
	size_t room;  /* of @holes and @user_ids, and of the entries if they are its own */
	unsigned int removals;

	uint64_t *holes; /* a bit for each known entry that is empty */
	size_t hole_count;
	size_t first_hole_word; /* none lies below it */
	fi_addr_t *user_ids;	/* NULL until one is set */

	struct rs_av_slot *slots;
	size_t slot_count, slots_used;
};

/* With no @shared storage it has its own, which grows. */
void rs_av_table_init(struct rs_av_table *table, const struct rs_av_storage *shared);
void rs_av_table_destroy(struct rs_av_table *table);

/*
 * Stores in *@index that of @name, which is valid and, if a service, has an address. Returns 1 if
 * the name at that index is new, 0 if it was only counted again, -FI_ENOMEM or -FI_ENOSPC.
 * @user_id may be NULL.
 */
int rs_av_table_insert(struct rs_av_table *table, const struct rs_name *name,
		       const fi_addr_t *user_id, uint64_t *index);

/* Undoes one insert. Returns 1 if that emptied the entry, 0 if not, or an error. */
int rs_av_table_remove(struct rs_av_table *table, uint64_t index);

/* These four are those of struct rs_directory. */
bool rs_av_table_name(const struct rs_av_table *table, uint64_t index, struct rs_name *name);
uint64_t rs_av_table_find_identity(struct rs_av_table *table, const struct rs_identity *identity);
uint64_t rs_av_table_find_service(struct rs_av_table *table, const struct rs_ip *ip, uint16_t port);
fi_addr_t rs_av_table_shown_as(const struct rs_av_table *table, uint64_t index);

/* Takes in what other holders have inserted, which raises @known. Returns -FI_ENOMEM if not all. */
int rs_av_table_catch_up(struct rs_av_table *table);

/* Takes in what other holders have removed, and calls @removed for each index. */
void rs_av_table_sweep(struct rs_av_table *table,
		       void (*removed)(struct rs_av_table *table, uint64_t index));

#endif
