/* ep.h: active endpoints, plain and scalable. */
#ifndef RS_OFI_EP_H
#define RS_OFI_EP_H

#include "ofi/context.h"
#include "ofi/shared.h"
#include "ofi/source.h"

struct rs_av;
struct rs_connreq;
struct rs_eq;
struct rs_scale;

enum rs_connection {
	RS_CONNECTION_NONE, /* for an RDM or DGRAM endpoint, always */
	RS_CONNECTION_IDLE,
	RS_CONNECTION_PENDING,
	RS_CONNECTION_OPEN,
	RS_CONNECTION_ENDED,
};

/* The domain's lock guards it. */
struct rs_ep {
	struct rs_context context;
	struct rs_endpoint endpoint;
	struct rs_source source;
	struct rs_av *av;
	struct rs_eq *eq;
	struct rs_stx *stx;
	struct rs_srx *srx;
	struct rs_scale *scale; /* of a scalable one */
	struct rs_list regions; /* those that are open through it alone */

	enum rs_connection connection;
	struct rs_connreq *connreq; /* the request that it was opened for, until it accepts */
	struct rs_name peer;
};

int rs_ep_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep, void *context);
int rs_scalable_ep_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **sep,
			void *context);

/* What lies under an endpoint, its alias or one of its contexts. NULL for any other object. */
struct rs_ep *rs_ep_find(struct fid *fid);

/* Under the lock, as are the next two: binds what belongs to the whole endpoint. */
int rs_ep_bind(struct rs_ep *ep, struct fid *other, uint64_t flags);

/* Starts to take calls, unless it has. */
int rs_ep_start(struct rs_ep *ep);

/* Its own event queue, or its domain's, or NULL. */
static inline struct rs_eq *rs_ep_eq(const struct rs_ep *ep)
{
	return ep->eq ? ep->eq : ep->context.domain->eq;
}

/* The FI_ORDER_* bits that a sender keeps. @rx_attr may be NULL. */
static inline uint64_t rs_ep_order(const struct fi_tx_attr *tx_attr,
				   const struct fi_rx_attr *rx_attr)
{
	/* A receiver asks for FI_ORDER_DATA, but only its peers, its like, can keep it. */
	uint64_t completion_order = tx_attr->comp_order | (rx_attr ? rx_attr->comp_order : 0);

	return tx_attr->msg_order | (completion_order & FI_ORDER_DATA);
}

#endif
