/*
 * shelf.h: memory of a writer's in which long payloads wait, whichever peers they are for.
 *
 * Where ranks take turns on a core, a payload lies unread for the turns of many others. In a ring
 * for each peer, a wide exchange would pass through main memory. One small shelf stays in a cache.
 */
#ifndef RS_LINK_SHM_SHELF_H
#define RS_LINK_SHM_SHELF_H

#include "base/agenda.h"
#include "base/poller.h"
#include "link/link.h"
#include "link/shm/layout.h"
#include "link/shm/route.h"

struct rs_shm_pair;

struct rs_shelf_lease {
	struct rs_shm_pair *pair;
	uint64_t end;		   /* it is over when the reader has come this far in its ring */
	struct rs_cost *read_cost; /* or NULL */
	uint32_t slots;
};

/* The sets of slots have a bit for each. */
struct rs_shelf {
	char *bytes; /* NULL until it is first wanted */
	int fd;
	bool refused; /* it could not be made */
	bool charged; /* to the allowance */
	bool used;    /* since the last review */
	bool invites; /* the next poll is to tell the peers that this end is there to feed them */
	uint8_t lease_count;
	uint32_t taken;
	uint32_t overdue; /* those that were waited for in vain. It is not used while there are any
			   */
	uint32_t found;	  /* the slots for the next piece */
	struct rs_list waiting;	    /* the pairs, in the order of their turns */
	struct rs_shm_pair *served; /* the one whose room event is running */
	uint64_t patient_until;	    /* or 0 */
	struct rs_share_mark mark;
	struct rs_probe probe;
	struct rs_timer review;
	struct rs_shelf_lease leases[RS_SHELF_SLOTS];
};

enum rs_shelf_room {
	RS_SHELF_NONE, /* this pair has to do without, for now */
	RS_SHELF_FULL,
	RS_SHELF_FREE,
};

void rs_shelf_init(struct rs_shelf *shelf);
/* It holds no pair afterwards. */
void rs_shelf_destroy(struct rs_shelf *shelf);

/* Looks for room for @length bytes. A pair's first look only tells its reader of the shelf. */
enum rs_shelf_room rs_shelf_look(struct rs_shm_pair *pair, size_t length);

/* After RS_SHELF_FULL: the room event follows, within milliseconds. */
void rs_shelf_await(struct rs_shm_pair *pair, size_t length);

/*
 * After RS_SHELF_FREE: that room; and its record, for which the ring has room too. What the reader
 * reports of its copy is later noted in @read_cost, unless that is NULL.
 */
void *rs_shelf_found(const struct rs_shelf *shelf);
void rs_shelf_commit(struct rs_shm_pair *pair, const struct rs_piece *piece,
		     struct rs_cost *read_cost);

/* A buffer is going on offer. If this end @invites and then polls, peers pull what it offers. */
void rs_shelf_note_offer(struct rs_shm_pair *pair, bool invites);

/*
 * Whether the reader of a closed pair may yet read slots. Its segment has to stay until it cannot,
 * and the link's sweep is then scheduled.
 */
bool rs_shelf_holds(const struct rs_shm_pair *pair);

#endif
