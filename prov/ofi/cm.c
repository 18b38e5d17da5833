/* cm.c: the calls of fi_cm(3), and the events of connections and peers. */
#include "ofi/cm.h"

#include "base/log.h"
#include "ofi/ep.h"
#include "ofi/eq.h"
#include "ofi/formats.h"
#include "ofi/pending.h"
#include "ofi/pep.h"

static void check_posted(int error)
{
	if (error)
		rs_log_user("an endpoint's event was lost: %s; raise the job's memory limit",
			    fi_strerror(-error));
}

static void post_change(struct rs_ep *ep, uint32_t type, const void *data, size_t length)
{
	check_posted(rs_eq_post_connection(rs_ep_eq(ep), type, &ep->context.handle.fid.fid, NULL,
					   data, length));
}

static void on_connected(struct rs_endpoint *endpoint, const void *data, size_t length)
{
	struct rs_ep *ep = rs_container_of(endpoint, struct rs_ep, endpoint);

	if (ep->connection != RS_CONNECTION_PENDING)
		return;
	ep->connection = RS_CONNECTION_OPEN;
	post_change(ep, FI_CONNECTED, data, length);
}

static void on_lost(struct rs_endpoint *endpoint, fi_addr_t address,
		    const struct rs_failure *failure, const void *data, size_t length)
{
	struct rs_ep *ep = rs_container_of(endpoint, struct rs_ep, endpoint);
	bool orderly = failure->cause == FI_RIPSTOP_CAUSE_PEER_CLOSED;

	if (!rs_ep_eq(ep) || ep->connection == RS_CONNECTION_ENDED)
		return;
	if (!orderly || ep->connection == RS_CONNECTION_PENDING)
		check_posted(rs_eq_post_failure(rs_ep_eq(ep), &ep->context.handle.fid.fid, address,
						failure, data, length));
	if (ep->connection == RS_CONNECTION_OPEN)
		post_change(ep, FI_SHUTDOWN, NULL, 0);
	if (ep->connection != RS_CONNECTION_NONE)
		ep->connection = RS_CONNECTION_ENDED;
}

const struct rs_endpoint_events rs_cm_events = { .connected = on_connected, .lost = on_lost };

/* NULL unless @fid is an FI_EP_MSG endpoint. */
static struct rs_ep *connectable(struct fid_ep *fid)
{
	struct rs_ep *ep = rs_ep_find(&fid->fid);

	return ep && ep->endpoint.hub.kind == RS_HUB_CONNECTED ? ep : NULL;
}

static struct rs_source *source_of(struct fid *fid)
{
	struct rs_ep *ep = rs_ep_find(fid);

	return ep ? &ep->source : rs_pep_source(fid);
}

static int set_name(struct fid *fid, void *address, size_t length)
{
	struct rs_source *source = source_of(fid);

	return source ? rs_source_set(source, address, length) : -FI_ENOSYS;
}

static int get_name(struct fid *fid, void *address, size_t *length)
{
	struct rs_source *source = source_of(fid);

	return source ? rs_source_get(source, address, length) : -FI_ENOSYS;
}

static int get_peer(struct fid_ep *fid, void *address, size_t *length)
{
	struct rs_ep *ep = connectable(fid);
	struct rs_name peer;
	bool known;

	if (!ep)
		return -FI_ENOSYS;
	if (!length || (!address && *length))
		return -FI_EINVAL;
	rs_engine_lock(ep->source.engine);
	known = ep->connection != RS_CONNECTION_IDLE;
	peer = ep->peer;
	rs_engine_unlock(ep->source.engine);
	if (!known)
		return -FI_ENOTCONN;
	return rs_address_from_name(ep->source.format, &peer, address, length);
}

/* Under the lock: what a connect and an accept both begin with. */
static int prepare(struct rs_ep *ep)
{
	if (ep->connection == RS_CONNECTION_OPEN)
		return -FI_EISCONN;
	if (ep->connection != RS_CONNECTION_IDLE)
		return -FI_EOPBADSTATE;
	return rs_context_enable(&ep->context);
}

/* Under the lock. A program that waits on the event queue alone makes no progress itself. */
static void await_peer(struct rs_ep *ep, const struct rs_name *peer)
{
	ep->connection = RS_CONNECTION_PENDING;
	ep->peer = *peer;
	rs_engine_hand_over(ep->source.engine);
}

static int connect_to(struct fid_ep *fid, const void *address, const void *data, size_t length)
{
	struct rs_ep *ep = connectable(fid);
	struct rs_name passive;
	uint32_t format;
	int error;

	if (!ep)
		return -FI_ENOSYS;
	if (ep->connreq)
		return -FI_EOPBADSTATE;
	format = ep->source.format;
	if (!address || (!data && length) ||
	    rs_address_to_name(format, address, rs_address_size(format, address), &passive))
		return -FI_EINVAL;

	rs_engine_lock(ep->source.engine);
	error = prepare(ep);
	if (!error)
		error = rs_endpoint_connect(&ep->endpoint, &passive, data, length);
	if (!error)
		await_peer(ep, &passive);
	rs_engine_unlock(ep->source.engine);
	return error;
}

static int accept_caller(struct fid_ep *fid, const void *data, size_t length)
{
	struct rs_ep *ep = connectable(fid);
	struct rs_introduction acceptor;
	struct rs_invitation invitation;
	struct rs_name caller;
	int error;

	if (!ep)
		return -FI_ENOSYS;
	if (!data && length)
		return -FI_EINVAL;
	if (!ep->connreq)
		return -FI_EOPBADSTATE;
	error = rs_connreq_read(ep->connreq, &invitation, &caller);
	if (error)
		return error;

	rs_engine_lock(ep->source.engine);
	error = prepare(ep);
	if (!error)
		error = rs_endpoint_accept(&ep->endpoint, &invitation, data, length, &acceptor);
	if (!error)
		await_peer(ep, &caller);
	rs_engine_unlock(ep->source.engine);
	if (error)
		return error;

	error = rs_connreq_accept(ep->connreq, &acceptor);
	rs_connreq_release(ep->connreq);
	ep->connreq = NULL;
	/* Another thread turned the caller away meanwhile, so nobody will join the channel. */
	if (error)
		fi_shutdown(fid, 0);
	return error;
}

static int shut_down(struct fid_ep *fid, uint64_t flags)
{
	struct rs_ep *ep = connectable(fid);
	int error = -FI_ENOTCONN;

	if (!ep)
		return -FI_ENOSYS;
	if (flags)
		return -FI_EBADFLAGS;

	rs_engine_lock(ep->source.engine);
	if (ep->connection != RS_CONNECTION_IDLE) {
		/* As with verbs and tcp, both ends hear of it, and programs wait for that. */
		if (ep->connection == RS_CONNECTION_OPEN)
			post_change(ep, FI_SHUTDOWN, NULL, 0);
		ep->connection = RS_CONNECTION_ENDED;
		rs_pending_fail_all(&ep->context, FI_RIPSTOP_CAUSE_PEER_REMOVED);
		error = rs_endpoint_shutdown(&ep->endpoint);
		/* That the peer ended the connection first is no fault of the caller's. */
		if (error == -FI_ENOTCONN)
			error = 0;
	}
	rs_engine_unlock(ep->source.engine);
	return error;
}

static int no_join(struct fid_ep *ep, const void *address, uint64_t flags, struct fid_mc **group,
		   void *context)
{
	return -FI_ENOSYS;
}

struct fi_ops_cm rs_cm_ops = {
	.size = sizeof(struct fi_ops_cm),
	.setname = set_name,
	.getname = get_name,
	.getpeer = get_peer,
	.connect = connect_to,
	.listen = rs_pep_listen,
	.accept = accept_caller,
	.reject = rs_pep_reject,
	.shutdown = shut_down,
	.join = no_join,
};
