/* ep.c: opens, binds, starts and closes active endpoints. */
#include "ofi/ep.h"

#include <stdlib.h>

#include "ofi/av.h"
#include "ofi/cm.h"
#include "ofi/eq.h"
#include "ofi/fid_ops.h"
#include "ofi/info.h"
#include "ofi/mr.h"
#include "ofi/paths.h"
#include "ofi/pep.h"
#include "ofi/scalable.h"
#include "xfer/directed.h"

struct rs_ep *rs_ep_find(struct fid *fid)
{
	const struct rs_handle *handle = rs_handle_find(fid);

	return handle ? handle->context->ep : NULL;
}

static int bind_av(struct rs_ep *ep, struct rs_av *av)
{
	int error;

	if (!av)
		return -FI_EINVAL;
	if (av == ep->av)
		return 0;
	if (ep->av || ep->connection != RS_CONNECTION_NONE)
		return -FI_EINVAL;
	if (av->domain != ep->context.domain)
		return -FI_EDOMAIN;
	error = rs_av_attach(av, &ep->endpoint);
	if (error)
		return error;
	rs_endpoint_set_directory(&ep->endpoint, &av->directory);
	ep->av = av;
	return 0;
}

static int bind_eq(struct rs_ep *ep, struct rs_eq *eq)
{
	if (!eq || ep->eq)
		return -FI_EINVAL;
	ep->eq = eq;
	eq->users++;
	return 0;
}

int rs_ep_bind(struct rs_ep *ep, struct fid *other, uint64_t flags)
{
	switch (other->fclass) {
	case FI_CLASS_AV:
		return bind_av(ep, rs_av_find(other));
	case FI_CLASS_EQ:
		return bind_eq(ep, rs_eq_of(other));
	case FI_CLASS_STX_CTX:
	case FI_CLASS_SRX_CTX:
		return ep->source.started ? -FI_EOPBADSTATE : rs_shared_bind(ep, other);
	default:
		return -FI_EINVAL;
	}
}

int rs_ep_start(struct rs_ep *ep)
{
	int error;

	if (ep->source.started)
		return 0;
	if (ep->connection == RS_CONNECTION_NONE && !ep->av)
		return -FI_ENOAV;
	if (ep->connection != RS_CONNECTION_NONE && !rs_ep_eq(ep))
		return -FI_ENOEQ;
	error = rs_shared_check(ep);
	if (!error)
		error = rs_source_start(&ep->source);
	/* A shared context may have receives already. */
	if (!error)
		rs_directed_await(&ep->endpoint, RS_ANY_SOURCE);
	return error;
}

/* Under the lock, which it lets go of for a while. */
static void dismantle(struct rs_ep *ep)
{
	struct rs_domain *domain = ep->context.domain;
	const struct fid *fid = &ep->context.handle.fid.fid;

	rs_endpoint_close(&ep->endpoint);
	rs_context_release(&ep->context);
	rs_shared_unbind(ep);
	rs_mr_disown_all(&ep->regions);
	if (ep->av)
		rs_av_detach(ep->av, &ep->endpoint);
	if (domain->eq)
		rs_eq_forget(domain->eq, fid);
	if (ep->eq) {
		rs_eq_forget(ep->eq, fid);
		ep->eq->users--;
	}
	rs_engine_linger(&domain->engine, &ep->endpoint.hub);
	rs_endpoint_destroy(&ep->endpoint);
}

static int close_ep(struct fid *fid)
{
	struct rs_ep *ep = rs_context_of(fid)->ep;
	struct rs_domain *domain = ep->context.domain;
	bool busy;

	rs_engine_lock(&domain->engine);
	busy = !rs_list_empty(&ep->context.aliases) || (ep->scale && ep->scale->open_count);
	if (!busy)
		dismantle(ep);
	rs_engine_unlock(&domain->engine);
	if (busy)
		return -FI_EBUSY;

	if (ep->connreq) {
		rs_connreq_reject(ep->connreq);
		rs_connreq_release(ep->connreq);
	}
	free(ep->scale);
	free(ep);
	domain->users--;
	return 0;
}

static struct fi_ops ep_ops =
	RS_FID_OPS(close_ep, rs_context_bind, rs_context_control, rs_paths_ops_open);

static int init_endpoint(struct rs_ep *ep, const struct fi_info *info)
{
	struct rs_domain *domain = ep->context.domain;
	bool connected = ep->connection != RS_CONNECTION_NONE;
	struct rs_endpoint_attr attr = {
		.memory = &domain->memory,
		.events = &rs_cm_events,
		.receiver_count = ep->scale ? ep->scale->receive_count : 1,
		.caps = ep->context.caps & (FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE),
	};
	struct rs_auth_key auth_key;

	rs_source_auth_key(info, &auth_key);
	rs_engine_hub_attr(&domain->engine, connected ? RS_HUB_CONNECTED : RS_HUB_PRIVATE,
			   auth_key.set ? &auth_key : &domain->auth_key, &attr.hub);
	return rs_endpoint_init(&ep->endpoint, &domain->engine.site, &attr);
}

static void add_contexts(struct rs_ep *ep, const struct fi_info *info)
{
	const struct fi_tx_attr none = { 0 };
	const struct fi_tx_attr *tx_attr = info->tx_attr ? info->tx_attr : &none;

	rs_context_add_sender(&ep->context, &ep->endpoint, tx_attr->op_flags,
			      rs_ep_order(tx_attr, info->rx_attr));
	rs_context_add_receiver(&ep->context, ep->endpoint.receivers,
				info->rx_attr ? info->rx_attr->op_flags : 0);
}

/* Under the lock. @origin is the passive endpoint that it comes from, or NULL. */
static int assemble(struct rs_ep *ep, const struct fi_info *info, const struct rs_origin *origin)
{
	struct rs_domain *domain = ep->context.domain;
	int error = init_endpoint(ep, info);

	if (error)
		return error;
	if (!ep->scale)
		add_contexts(ep, info);

	rs_source_init(&ep->source, &domain->engine, &ep->endpoint.hub, info, domain->info);
	if (origin)
		error = rs_source_borrow(&ep->source, &origin->ip, &origin->name);
	else
		error = rs_source_bind(&ep->source, info->src_addr, info->src_addrlen);
	if (error)
		dismantle(ep);
	return error;
}

static bool is_connected_type(const struct fi_info *info)
{
	return info->ep_attr && info->ep_attr->type == FI_EP_MSG;
}

/* On success the endpoint owns @scale, which is NULL for a plain one. */
static int open_ep(struct rs_domain *domain, const struct fi_info *info, struct rs_scale *scale,
		   struct fid_ep **fid, void *context)
{
	const struct fid head = { scale ? FI_CLASS_SEP : FI_CLASS_EP, context, &ep_ops };
	bool has_origin = is_connected_type(info) && info->handle;
	uint64_t caps = rs_caps_complete(info->caps);
	struct rs_origin origin = { .connreq = NULL };
	struct rs_ep *ep = calloc(1, sizeof(*ep));
	int error;

	if (!ep)
		return -FI_ENOMEM;
	if (is_connected_type(info)) {
		ep->connection = RS_CONNECTION_IDLE;
		caps &= ~(FI_DIRECTED_RECV | FI_SOURCE_ERR);
	}
	rs_context_init(&ep->context, &head, domain, ep, caps);
	ep->scale = scale;
	rs_list_init(&ep->regions);

	error = has_origin ? rs_pep_claim(info->handle, &origin) : 0;
	if (error)
		goto free_ep;
	ep->connreq = origin.connreq;

	rs_engine_lock(&domain->engine);
	error = assemble(ep, info, has_origin ? &origin : NULL);
	rs_engine_unlock(&domain->engine);
	if (error)
		goto release_connreq;

	domain->users++;
	*fid = &ep->context.handle.fid;
	return 0;

release_connreq:
	if (ep->connreq)
		rs_connreq_release(ep->connreq);
free_ep:
	free(ep);
	return error;
}

int rs_ep_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep, void *context)
{
	if (!info || !ep || !rs_info_acceptable(info))
		return -FI_EINVAL;
	return open_ep(rs_domain_of(domain), info, NULL, ep, context);
}

int rs_scalable_ep_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **sep,
			void *context)
{
	struct rs_scale *scale;
	int error;

	if (!info || !sep || !rs_info_acceptable(info))
		return -FI_EINVAL;
	/* A receive context is named through an address vector, which a connection has not. */
	if (is_connected_type(info))
		return -FI_EOPNOTSUPP;

	error = rs_scale_make(info, &scale);
	if (error)
		return error;
	error = open_ep(rs_domain_of(domain), info, scale, sep, context);
	if (error)
		free(scale);
	return error;
}
