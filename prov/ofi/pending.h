/* pending.h: actions that wait for a counter. Every call is made under the lock. */
#ifndef RS_OFI_PENDING_H
#define RS_OFI_PENDING_H

#include <rdma/fi_trigger.h>

#include "ofi/context.h"

enum rs_action_kind {
	RS_ACTION_TRANSMIT,
	RS_ACTION_RECEIVE,
	RS_ACTION_SET,
	RS_ACTION_ADD,
};

/* A plain value. Its request has been admitted. */
struct rs_action {
	enum rs_action_kind kind;
	struct rs_context *context; /* NULL for a change to a counter */
	union {
		struct rs_request transmit;
		struct rs_receive_request receive;
		struct {
			struct rs_counter *counter;
			uint64_t value;
		} change;
	};
};

/* Returns NULL unless @fid is a counter of @domain. */
struct rs_counter *rs_pending_counter(const struct rs_domain *domain, struct fid_cntr *fid);

/* For an operation with FI_TRIGGER, whose context says what it waits for. */
int rs_pending_trigger(const struct rs_action *action);

/* For deferred work. Of @work it keeps only the address, to know it by. */
int rs_pending_queue(struct rs_domain *domain, const struct fi_deferred_work *work,
		     const struct rs_action *action);

/* Ends the triggered operation @operation as canceled. Returns whether there was one. */
bool rs_pending_cancel(struct rs_context *context, const void *operation);

/* Ends each triggered or deferred operation of @context in an error. */
void rs_pending_fail_all(struct rs_context *context, enum fi_ripstop_cause cause);

/* The same for those that would transmit to @index of @directory, which another peer may get. */
void rs_pending_peer_removed(struct rs_domain *domain, const struct rs_directory *directory,
			     uint64_t index);

/* The rest drop what they find, with no completion. This one returns whether it found @work. */
bool rs_pending_withdraw(struct rs_domain *domain, const struct fi_deferred_work *work);

/* The deferred work that waits for @counter, or all of it if that is NULL. */
void rs_pending_flush(struct rs_domain *domain, const struct rs_counter *counter);

void rs_pending_discard(struct rs_context *context);

#endif
