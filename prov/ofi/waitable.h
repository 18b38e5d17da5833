/* waitable.h: the wait object of an event queue, a completion queue or a counter. */
#ifndef RS_OFI_WAITABLE_H
#define RS_OFI_WAITABLE_H

#include <rdma/fi_eq.h>

#include "engine/wait.h"

struct rs_wait_set;

struct rs_waitable {
	struct rs_wait wait;
	enum fi_wait_obj kind;
	/*
	 * Takes the owner's lock. Returns whether there is something for the program to read; if
	 * not, the descriptor will show whatever comes, with no further call.
	 */
	bool (*has_news)(struct rs_waitable *waitable);
	struct rs_wait_set *set; /* or NULL */
	struct rs_list node;	 /* in the set */
};

/*
 * The last step in opening its owner, since a wait set may call @has_news at once. @slot is that
 * of rs_wait_init(). Returns -FI_ENOSYS for a kind that is not offered.
 */
int rs_waitable_open(struct rs_waitable *waitable, enum fi_wait_obj kind, struct fid_wait *set,
		     struct rs_listener **slot, bool (*has_news)(struct rs_waitable *waitable));

/* The first step in closing its owner, without the owner's lock. */
void rs_waitable_close(struct rs_waitable *waitable);

/* FI_GETWAIT and FI_GETWAITOBJ, under the owner's lock. @readable: the owner has news now. */
int rs_waitable_control(struct rs_waitable *waitable, int command, void *argument, bool readable);

/* As fi_trywait(), without the owner's lock. */
int rs_waitable_try(struct rs_waitable *waitable);

#endif
