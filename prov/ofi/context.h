/* context.h: a transmit context, a receive context or both, and the handles on it. */
#ifndef RS_OFI_CONTEXT_H
#define RS_OFI_CONTEXT_H

#include <rdma/fi_endpoint.h>

#include "ofi/domain.h"
#include "xfer/endpoint.h"

#define RS_COUNTER_SLOTS 6

#define RS_COMPLETION_LEVELS                                                                    \
	(FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE | \
	 FI_COMMIT_COMPLETE)

/* What rs_sender_try_send() can do for a send that is no inject. */
#define RS_QUICK_SEND_FLAGS (FI_COMPLETION | FI_INJECT_COMPLETE | FI_MORE)

struct rs_cntr;
struct rs_cq;
struct rs_ep;

/*
 * What data calls are made on: a context under one set of default flags. They read it without the
 * lock, since a program may not change an endpoint while it posts to it.
 */
struct rs_handle {
	struct fid_ep fid;
	struct rs_engine *engine;
	struct rs_context *context;
	struct rs_receiver *receiver;

	/* Of FI_MSG and FI_TAGGED: what may be posted now, and what may take the short way. */
	uint64_t sends, quick_sends, short_injects;
	uint64_t receives, quick_receives;
	uint64_t completion;	 /* FI_COMPLETION, unless transmit completions are selective */
	uint64_t transmit_flags; /* the defaults, and @completion */

	uint64_t transmit_defaults, receive_defaults;
	struct rs_list node; /* of an alias */
};

/*
 * An endpoint is one that transmits and receives, and a scalable endpoint one that does neither.
 * The lock guards it.
 */
struct rs_context {
	struct rs_handle handle;
	struct rs_sender sender;      /* with no endpoint, if it does not transmit */
	struct rs_receiver *receiver; /* or NULL */
	struct rs_domain *domain;
	struct rs_ep *ep; /* NULL for a shared receive context */
	uint64_t caps;
	bool enabled;
	bool selective; /* for what it transmits */
	struct rs_cq *transmit_cq, *receive_cq;
	struct rs_cntr *counters[RS_COUNTER_SLOTS];
	struct rs_list aliases;
};

static inline struct rs_handle *rs_handle_of(struct fid_ep *fid)
{
	return rs_container_of(fid, struct rs_handle, fid);
}

/* For the slots of an object that is known to be a handle. */
static inline struct rs_context *rs_context_of(struct fid *fid)
{
	return rs_container_of(fid, struct rs_handle, fid.fid)->context;
}

/* Returns NULL if @fid is no handle of this provider. */
struct rs_handle *rs_handle_find(struct fid *fid);

/* Makes a context that neither transmits nor receives yet. @fid gives its class and its slots. */
void rs_context_init(struct rs_context *context, const struct fid *fid, struct rs_domain *domain,
		     struct rs_ep *ep, uint64_t caps);

/* Under the lock, as are the next three. */
void rs_context_add_sender(struct rs_context *context, struct rs_endpoint *endpoint,
			   uint64_t op_flags, uint64_t order);
void rs_context_add_receiver(struct rs_context *context, struct rs_receiver *receiver,
			     uint64_t op_flags);

/* Starts its endpoint too, if that has not started. */
int rs_context_enable(struct rs_context *context);

/* Drops its triggered operations and lets go of its queues and counters. It has no alias. */
void rs_context_release(struct rs_context *context);

/* Slots of struct fi_ops, for every handle. */
int rs_context_bind(struct fid *fid, struct fid *other, uint64_t flags);
int rs_context_control(struct fid *fid, int command, void *argument);

#endif
