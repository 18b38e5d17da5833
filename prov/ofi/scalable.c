/* scalable.c: the transmit and receive contexts of a scalable endpoint. */
#include "ofi/scalable.h"

#include <stdlib.h>

#include "ofi/ep.h"
#include "ofi/fid_ops.h"
#include "ofi/info.h"
#include "ofi/paths.h"

struct member {
	struct rs_context context;
	bool *open; /* its place in the endpoint's scale */
};

static size_t context_count(size_t asked)
{
	return !asked || asked == FI_SHARED_CONTEXT ? 1 : asked;
}

int rs_scale_make(const struct fi_info *info, struct rs_scale **scale)
{
	*scale = calloc(1, sizeof(**scale));
	if (!*scale)
		return -FI_ENOMEM;

	(*scale)->transmit_count = context_count(info->ep_attr ? info->ep_attr->tx_ctx_cnt : 0);
	(*scale)->receive_count = context_count(info->ep_attr ? info->ep_attr->rx_ctx_cnt : 0);
	if (info->tx_attr)
		(*scale)->tx_attr = *info->tx_attr;
	if (info->rx_attr)
		(*scale)->rx_attr = *info->rx_attr;
	return 0;
}

static void dismiss(struct member *member)
{
	struct rs_context *context = &member->context;

	if (context->receiver)
		rs_receiver_discard(context->receiver);
	else
		rs_sender_discard(&context->sender);
	rs_context_release(context);
	*member->open = false;
	context->ep->scale->open_count--;
}

static int close_member(struct fid *fid)
{
	struct member *member = rs_container_of(rs_context_of(fid), struct member, context);
	struct rs_engine *engine = &member->context.domain->engine;
	bool busy;

	rs_engine_lock(engine);
	busy = !rs_list_empty(&member->context.aliases);
	if (!busy)
		dismiss(member);
	rs_engine_unlock(engine);
	if (busy)
		return -FI_EBUSY;
	free(member);
	return 0;
}

static struct fi_ops member_ops =
	RS_FID_OPS(close_member, rs_context_bind, rs_context_control, rs_paths_ops_open);

/* What a context is opened with, whichever its direction. */
struct member_attr {
	size_t fclass;
	size_t index;
	uint64_t caps; /* 0: the endpoint's */
	uint64_t op_flags;
	uint64_t order;
};

static int open_member(struct rs_ep *ep, const struct member_attr *attr, struct fid_ep **fid,
		       void *context)
{
	const struct fid head = { attr->fclass, context, &member_ops };
	bool transmits = attr->fclass == FI_CLASS_TX_CTX;
	struct rs_domain *domain = ep->context.domain;
	struct rs_scale *scale = ep->scale;
	uint64_t caps = ep->context.caps;
	struct member *member;

	if (!fid || attr->index >= (transmits ? scale->transmit_count : scale->receive_count))
		return -FI_EINVAL;
	member = malloc(sizeof(*member));
	if (!member)
		return -FI_ENOMEM;
	if (attr->caps)
		caps &= rs_caps_complete(attr->caps);
	rs_context_init(&member->context, &head, domain, ep, caps);
	member->open = (transmits ? scale->transmit_open : scale->receive_open) + attr->index;

	rs_engine_lock(&domain->engine);
	if (*member->open) {
		rs_engine_unlock(&domain->engine);
		free(member);
		return -FI_EBUSY;
	}
	*member->open = true;
	scale->open_count++;
	if (transmits)
		rs_context_add_sender(&member->context, &ep->endpoint, attr->op_flags, attr->order);
	else
		rs_context_add_receiver(&member->context, &ep->endpoint.receivers[attr->index],
					attr->op_flags);
	rs_engine_unlock(&domain->engine);
	*fid = &member->context.handle.fid;
	return 0;
}

int rs_transmit_context_open(struct fid_ep *sep, int index, struct fi_tx_attr *attr,
			     struct fid_ep **tx_ep, void *context)
{
	struct member_attr member = { .fclass = FI_CLASS_TX_CTX, .index = index };
	struct rs_ep *ep;
	int error;

	if (sep->fid.fclass != FI_CLASS_SEP)
		return -FI_ENOSYS;
	if (!rs_info_acceptable(&(struct fi_info){ .tx_attr = attr }))
		return -FI_EINVAL;
	ep = rs_context_of(&sep->fid)->ep;

	member.op_flags = ep->scale->tx_attr.op_flags;
	member.order = rs_ep_order(&ep->scale->tx_attr, &ep->scale->rx_attr);
	if (attr) {
		member.caps = attr->caps;
		member.op_flags = attr->op_flags;
		member.order |= rs_ep_order(attr, NULL);
	}
	error = open_member(ep, &member, tx_ep, context);
	if (error || !attr)
		return error;

	attr->msg_order = member.order & ~FI_ORDER_DATA;
	attr->inject_size = RS_INJECT_SIZE;
	attr->size = rs_max(attr->size, ep->scale->tx_attr.size);
	attr->iov_limit = RS_IOV_LIMIT;
	attr->rma_iov_limit = RS_REMOTE_IOV_LIMIT;
	return 0;
}

int rs_receive_context_open(struct fid_ep *sep, int index, struct fi_rx_attr *attr,
			    struct fid_ep **rx_ep, void *context)
{
	struct member_attr member = { .fclass = FI_CLASS_RX_CTX, .index = index };
	struct rs_ep *ep;
	int error;

	if (sep->fid.fclass != FI_CLASS_SEP)
		return -FI_ENOSYS;
	if (!rs_info_acceptable(&(struct fi_info){ .rx_attr = attr }))
		return -FI_EINVAL;
	ep = rs_context_of(&sep->fid)->ep;

	member.caps = attr ? attr->caps : 0;
	member.op_flags = attr ? attr->op_flags : ep->scale->rx_attr.op_flags;
	error = open_member(ep, &member, rx_ep, context);
	if (error || !attr)
		return error;

	attr->msg_order |= ep->scale->rx_attr.msg_order;
	attr->size = rs_max(attr->size, ep->scale->rx_attr.size);
	attr->iov_limit = RS_IOV_LIMIT;
	return 0;
}
