/* shared.c: transmit and receive contexts that several endpoints share. */
#include "ofi/shared.h"

#include <stdlib.h>

#include "base/log.h"
#include "ofi/ep.h"
#include "ofi/fid_ops.h"
#include "ofi/info.h"
#include "ofi/options.h"

/* Operations wait for their peer, not in a queue of the context, so there is nothing to hold. */
struct rs_stx {
	struct fid_stx fid;
	struct rs_domain *domain;
	atomic_size_t users;
};

struct rs_srx {
	struct rs_context context;
	struct rs_receiver receiver;
	size_t users;
};

static int close_stx(struct fid *fid)
{
	struct rs_stx *stx = rs_container_of(fid, struct rs_stx, fid.fid);

	if (stx->users)
		return -FI_EBUSY;
	stx->domain->users--;
	free(stx);
	return 0;
}

static struct fi_ops stx_ops = RS_FID_OPS(close_stx, rs_no_bind, rs_no_control, rs_no_ops_open);

int rs_stx_open(struct fid_domain *domain, struct fi_tx_attr *attr, struct fid_stx **fid,
		void *context)
{
	struct rs_stx *stx;

	if (!fid || !rs_info_acceptable(&(struct fi_info){ .tx_attr = attr }))
		return -FI_EINVAL;
	stx = calloc(1, sizeof(*stx));
	if (!stx)
		return -FI_ENOMEM;

	stx->fid = (struct fid_stx){ { FI_CLASS_STX_CTX, context, &stx_ops }, &rs_ep_ops };
	stx->domain = rs_domain_of(domain);
	stx->domain->users++;
	*fid = &stx->fid;
	return 0;
}

static struct rs_srx *srx_of(struct rs_context *context)
{
	return rs_container_of(context, struct rs_srx, context);
}

static int close_srx(struct fid *fid)
{
	struct rs_srx *srx = srx_of(rs_context_of(fid));
	struct rs_domain *domain = srx->context.domain;

	rs_engine_lock(&domain->engine);
	if (srx->users || !rs_list_empty(&srx->context.aliases)) {
		rs_engine_unlock(&domain->engine);
		return -FI_EBUSY;
	}
	rs_receiver_discard(&srx->receiver);
	rs_context_release(&srx->context);
	rs_receiver_destroy(&srx->receiver);
	rs_engine_unlock(&domain->engine);

	free(srx);
	domain->users--;
	return 0;
}

static struct fi_ops srx_ops =
	RS_FID_OPS(close_srx, rs_context_bind, rs_context_control, rs_no_ops_open);

int rs_srx_open(struct fid_domain *domain_fid, struct fi_rx_attr *attr, struct fid_ep **rx_ep,
		void *context)
{
	const struct fid head = { FI_CLASS_SRX_CTX, context, &srx_ops };
	struct rs_domain *domain = rs_domain_of(domain_fid);
	uint64_t caps = attr && attr->caps ? attr->caps : domain->info->caps;
	struct rs_srx *srx;

	if (!rx_ep || !rs_info_acceptable(&(struct fi_info){ .rx_attr = attr }))
		return -FI_EINVAL;
	srx = calloc(1, sizeof(*srx));
	if (!srx)
		return -FI_ENOMEM;
	rs_context_init(&srx->context, &head, domain, NULL, rs_caps_complete(caps));

	rs_engine_lock(&domain->engine);
	rs_receiver_init(&srx->receiver, NULL, &domain->engine.site);
	rs_context_add_receiver(&srx->context, &srx->receiver, attr ? attr->op_flags : 0);
	/* With no endpoint to start, it cannot fail. */
	rs_context_enable(&srx->context);
	rs_engine_unlock(&domain->engine);

	domain->users++;
	*rx_ep = &srx->context.handle.fid;
	return 0;
}

static int bind_stx(struct rs_ep *ep, struct rs_stx *stx)
{
	if (ep->stx)
		return -FI_EINVAL;
	if (stx->domain != ep->context.domain)
		return -FI_EDOMAIN;
	ep->stx = stx;
	stx->users++;
	return 0;
}

static int bind_srx(struct rs_ep *ep, struct rs_srx *srx)
{
	if (ep->srx)
		return -FI_EINVAL;
	if (srx->context.domain != ep->context.domain)
		return -FI_EDOMAIN;

	/* A connection has no address that a receive could name. */
	if (ep->connection != RS_CONNECTION_NONE)
		srx->receiver.directed = false;
	for (size_t i = 0; i < ep->endpoint.receiver_count; i++)
		rs_receiver_share(&ep->endpoint.receivers[i], &srx->receiver);
	ep->srx = srx;
	srx->users++;
	return 0;
}

int rs_shared_bind(struct rs_ep *ep, struct fid *shared)
{
	const struct rs_handle *handle = rs_handle_find(shared);

	if (shared->ops == &stx_ops)
		return bind_stx(ep, rs_container_of(shared, struct rs_stx, fid.fid));
	return handle ? bind_srx(ep, srx_of(handle->context)) : -FI_EINVAL;
}

int rs_shared_check(const struct rs_ep *ep)
{
	if (!ep->srx || !ep->av)
		return 0;
	rs_list_for_each(sharer, &ep->srx->receiver.sharers, struct rs_receiver, sharers) {
		const struct rs_ep *other =
			rs_container_of(sharer->endpoint, struct rs_ep, endpoint);

		if (other->av && other->av != ep->av) {
			rs_log_info("endpoints that share a receive context must share their AV");
			return -FI_EINVAL;
		}
	}
	return 0;
}

void rs_shared_unbind(struct rs_ep *ep)
{
	if (ep->stx)
		ep->stx->users--;
	if (ep->srx)
		ep->srx->users--;
}
