/* pep.c: passive endpoints, and the requests to connect that they take. */
#include "ofi/pep.h"

#include <stdlib.h>

#include "base/log.h"
#include "ofi/cm.h"
#include "ofi/eq.h"
#include "ofi/fid_ops.h"
#include "ofi/formats.h"
#include "ofi/info.h"
#include "ofi/options.h"
#include "ofi/source.h"

#define DEFAULT_BACKLOG 4096

/* The fabric's engine's lock guards it. */
struct rs_pep {
	struct fid_pep fid;
	struct rs_fabric *fabric;
	struct fi_info *info;
	struct rs_eq *eq;
	struct rs_source source;
	struct rs_hub hub;
	struct rs_list connreqs; /* those that are unanswered */
	size_t connreq_count, backlog;
	struct rs_list handle_node;
};

struct rs_connreq {
	struct fid fid;
	struct rs_fabric *fabric;
	struct rs_origin origin;

	/* The fabric's engine's lock guards these. Both pointers are NULL once it is answered. */
	struct rs_pep *pep;
	struct rs_knock *knock;
	struct rs_list node;

	struct rs_list handle_node;
	bool claimed;
};

/*
 * The handle in an fi_info outlives what it points at, and may be brought to any fabric, so it is
 * looked for here before it is followed. The mutex is taken after an engine's lock, and guards
 * every handle_node and claimed.
 */
static struct {
	pthread_mutex_t mutex;
	struct rs_list peps, connreqs;
} handles = {
	PTHREAD_MUTEX_INITIALIZER,
	{ &handles.peps, &handles.peps },
	{ &handles.connreqs, &handles.connreqs },
};

static pthread_once_t fork_handler_installed = PTHREAD_ONCE_INIT;

/* Another thread may have held the mutex, and none of the handles is the child's to use. */
static void forget_handles_in_child(void)
{
	pthread_mutex_init(&handles.mutex, NULL);
	rs_list_init(&handles.peps);
	rs_list_init(&handles.connreqs);
}

static void install_fork_handler(void)
{
	pthread_atfork(NULL, NULL, forget_handles_in_child);
}

static void list_handle(struct rs_list *list, struct rs_list *node)
{
	pthread_mutex_lock(&handles.mutex);
	rs_list_append(list, node);
	pthread_mutex_unlock(&handles.mutex);
}

/* Under the engine's lock, once its knock is answered or is about to be. */
static void retire(struct rs_connreq *connreq)
{
	bool claimed;

	rs_list_remove(&connreq->node);
	connreq->pep->connreq_count--;
	connreq->pep = NULL;
	connreq->knock = NULL;

	pthread_mutex_lock(&handles.mutex);
	rs_list_remove(&connreq->handle_node);
	claimed = connreq->claimed;
	pthread_mutex_unlock(&handles.mutex);
	if (!claimed)
		free(connreq);
}

static void turn_away(struct rs_connreq *connreq, const void *data, size_t length)
{
	rs_knock_reject(connreq->knock, data, rs_min(length, RS_CONNECT_DATA_SIZE));
	retire(connreq);
}

void rs_connreq_reject(struct rs_connreq *connreq)
{
	struct rs_engine *engine = connreq->fabric->engine;

	rs_engine_lock(engine);
	if (connreq->knock)
		turn_away(connreq, NULL, 0);
	rs_engine_unlock(engine);
}

/* A call within the host comes by no address, so the best that the caller has stands in. */
static void name_caller(struct rs_name *name, const struct rs_invitation *invitation)
{
	const struct rs_introduction *caller = &invitation->caller;
	struct rs_ip ip = invitation->remote;

	if (rs_ip_is_unspecified(&ip) && caller->contact_count)
		ip = caller->contacts[0].ip;
	rs_address_service(name, &ip, caller->port);
}

int rs_connreq_read(struct rs_connreq *connreq, struct rs_invitation *invitation,
		    struct rs_name *caller)
{
	int error = -FI_ECONNABORTED;

	rs_engine_lock(connreq->fabric->engine);
	if (connreq->knock) {
		*invitation = connreq->knock->invitation;
		name_caller(caller, invitation);
		error = 0;
	}
	rs_engine_unlock(connreq->fabric->engine);
	return error;
}

int rs_connreq_accept(struct rs_connreq *connreq, const struct rs_introduction *acceptor)
{
	struct rs_engine *engine = connreq->fabric->engine;
	int error = -FI_ECONNABORTED;

	rs_engine_lock(engine);
	if (connreq->knock) {
		rs_knock_accept(connreq->knock, acceptor);
		retire(connreq);
		error = 0;
	}
	rs_engine_unlock(engine);
	return error;
}

void rs_connreq_release(struct rs_connreq *connreq)
{
	struct rs_fabric *fabric = connreq->fabric;
	bool answered;

	rs_engine_lock(fabric->engine);
	answered = !connreq->knock;
	pthread_mutex_lock(&handles.mutex);
	connreq->claimed = false;
	pthread_mutex_unlock(&handles.mutex);
	rs_engine_unlock(fabric->engine);

	if (answered)
		free(connreq);
	fabric->users--;
}

/* Under the engine's lock. */
static void describe(const struct rs_pep *pep, struct rs_origin *origin)
{
	rs_source_name(&pep->source, &origin->name);
	origin->ip = pep->source.listen.ip;
	origin->connreq = NULL;
}

static bool claim_connreq(const struct fid *handle, struct rs_origin *origin)
{
	rs_list_for_each(connreq, &handles.connreqs, struct rs_connreq, handle_node) {
		if (handle == &connreq->fid && !connreq->claimed) {
			connreq->claimed = true;
			connreq->fabric->users++;
			*origin = connreq->origin;
			return true;
		}
	}
	return false;
}

static struct rs_pep *find_pep(const struct fid *handle)
{
	rs_list_for_each(pep, &handles.peps, struct rs_pep, handle_node)
		if (handle == &pep->fid.fid)
			return pep;
	return NULL;
}

int rs_pep_claim(struct fid *handle, struct rs_origin *origin)
{
	const struct rs_pep *pep;
	bool claimed;

	pthread_mutex_lock(&handles.mutex);
	claimed = claim_connreq(handle, origin);
	pep = claimed ? NULL : find_pep(handle);
	pthread_mutex_unlock(&handles.mutex);
	if (claimed)
		return 0;
	if (!pep) {
		rs_log_info("the handle is no open passive endpoint, and no request that waits");
		return -FI_EINVAL;
	}

	rs_engine_lock(pep->source.engine);
	describe(pep, origin);
	rs_engine_unlock(pep->source.engine);
	return 0;
}

static int close_connreq(struct fid *fid)
{
	rs_connreq_reject(rs_container_of(fid, struct rs_connreq, fid));
	return 0;
}

static struct fi_ops connreq_ops =
	RS_FID_OPS(close_connreq, rs_no_bind, rs_no_control, rs_no_ops_open);

/* Posts FI_CONNREQ. */
static int announce(struct rs_pep *pep, struct rs_connreq *connreq)
{
	const struct rs_invitation *invitation = &connreq->knock->invitation;
	struct fi_info *info = fi_dupinfo(pep->info);
	uint32_t format = pep->source.format;
	struct rs_name local, remote;
	int error;

	if (!info)
		return -FI_ENOMEM;
	info->handle = &connreq->fid;
	rs_address_service(&local, &invitation->local, connreq->origin.name.port);
	name_caller(&remote, invitation);

	error = rs_address_store(format, &local, &info->src_addr, &info->src_addrlen);
	if (!error)
		error = rs_address_store(format, &remote, &info->dest_addr, &info->dest_addrlen);
	if (!error)
		error = rs_eq_post_connection(pep->eq, FI_CONNREQ, &pep->fid.fid, info,
					      invitation->caller.data,
					      invitation->caller.data_length);
	if (error)
		fi_freeinfo(info);
	return error;
}

static void on_knocked(struct rs_hub *hub, struct rs_knock *knock)
{
	struct rs_pep *pep = rs_container_of(hub, struct rs_pep, hub);
	bool has_room = pep->connreq_count < pep->backlog;
	struct rs_connreq *connreq = has_room ? calloc(1, sizeof(*connreq)) : NULL;

	if (!connreq) {
		rs_log_info("a request to connect is rejected: %s",
			    has_room ? "out of memory" : "the backlog is full");
		rs_knock_reject(knock, NULL, 0);
		return;
	}
	connreq->fid = (struct fid){ FI_CLASS_CONNREQ, NULL, &connreq_ops };
	connreq->fabric = pep->fabric;
	describe(pep, &connreq->origin);
	connreq->origin.connreq = connreq;
	connreq->pep = pep;
	connreq->knock = knock;
	rs_list_append(&pep->connreqs, &connreq->node);
	pep->connreq_count++;
	list_handle(&handles.connreqs, &connreq->handle_node);

	if (announce(pep, connreq))
		turn_away(connreq, NULL, 0);
}

static const struct rs_hub_events hub_events = { .knocked = on_knocked };

static struct rs_pep *pep_of(struct fid *fid)
{
	return fid->fclass == FI_CLASS_PEP ? rs_container_of(fid, struct rs_pep, fid.fid) : NULL;
}

struct rs_source *rs_pep_source(struct fid *fid)
{
	struct rs_pep *pep = pep_of(fid);

	return pep ? &pep->source : NULL;
}

int rs_pep_listen(struct fid_pep *fid)
{
	struct rs_pep *pep = pep_of(&fid->fid);
	int error;

	if (!pep)
		return -FI_ENOSYS;
	rs_engine_lock(pep->source.engine);
	if (!pep->eq)
		error = -FI_ENOEQ;
	else if (pep->source.started)
		error = -FI_EOPBADSTATE;
	else
		error = rs_source_start(&pep->source);
	/* No data call ever runs this engine. */
	rs_engine_hand_over(pep->source.engine);
	rs_engine_unlock(pep->source.engine);
	return error;
}

int rs_pep_reject(struct fid_pep *fid, fid_t handle, const void *data, size_t length)
{
	struct rs_pep *pep = pep_of(&fid->fid);
	int error = -FI_EINVAL;

	if (!pep)
		return -FI_ENOSYS;
	if (!data && length)
		return -FI_EINVAL;

	rs_engine_lock(pep->source.engine);
	rs_list_for_each(connreq, &pep->connreqs, struct rs_connreq, node) {
		if (handle == &connreq->fid) {
			turn_away(connreq, data, length);
			error = 0;
			break;
		}
	}
	rs_engine_unlock(pep->source.engine);
	return error;
}

static int bind_pep(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct rs_pep *pep = rs_container_of(fid, struct rs_pep, fid.fid);
	struct rs_eq *eq = rs_eq_of(other);
	int error = -FI_EINVAL;

	rs_engine_lock(pep->source.engine);
	if (eq && !pep->eq) {
		pep->eq = eq;
		eq->users++;
		error = 0;
	}
	rs_engine_unlock(pep->source.engine);
	return error;
}

static int control_pep(struct fid *fid, int command, void *argument)
{
	struct rs_pep *pep = rs_container_of(fid, struct rs_pep, fid.fid);
	const int *backlog = argument;

	if (command != FI_BACKLOG)
		return -FI_ENOSYS;
	if (!backlog || *backlog < 0)
		return -FI_EINVAL;
	rs_engine_lock(pep->source.engine);
	pep->backlog = rs_max(*backlog, 1);
	rs_engine_unlock(pep->source.engine);
	return 0;
}

static int close_pep(struct fid *fid)
{
	struct rs_pep *pep = rs_container_of(fid, struct rs_pep, fid.fid);
	struct rs_engine *engine = pep->source.engine;

	pthread_mutex_lock(&handles.mutex);
	rs_list_remove(&pep->handle_node);
	pthread_mutex_unlock(&handles.mutex);

	rs_engine_lock(engine);
	rs_list_for_each_safe(connreq, &pep->connreqs, struct rs_connreq, node)
		retire(connreq);
	rs_hub_close(&pep->hub);
	rs_engine_linger(engine, &pep->hub);
	rs_hub_destroy(&pep->hub);
	rs_engine_unlock(engine);

	if (pep->eq) {
		rs_eq_forget(pep->eq, fid);
		pep->eq->users--;
	}
	pep->fabric->users--;
	fi_freeinfo(pep->info);
	free(pep);
	return 0;
}

static struct fi_ops pep_ops = RS_FID_OPS(close_pep, bind_pep, control_pep, rs_no_ops_open);

static int open_hub(struct rs_pep *pep)
{
	struct rs_engine *engine = pep->fabric->engine;
	const struct fi_info *info = pep->info;
	struct rs_auth_key auth_key;
	struct rs_hub_attr attr;
	int error;

	rs_source_auth_key(info, &auth_key);
	rs_engine_lock(engine);
	rs_engine_hub_attr(engine, RS_HUB_PASSIVE, &auth_key, &attr);
	rs_hub_init(&pep->hub, &engine->site, &attr, &hub_events);
	rs_source_init(&pep->source, engine, &pep->hub, info, NULL);
	error = rs_source_bind(&pep->source, info->src_addr, info->src_addrlen);
	if (error)
		rs_hub_destroy(&pep->hub);
	rs_engine_unlock(engine);
	return error;
}

int rs_pep_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_pep **fid,
		void *context)
{
	struct rs_pep *pep;
	int error;

	if (!info || !fid || !rs_info_acceptable(info))
		return -FI_EINVAL;
	error = rs_fabric_start_engine(rs_fabric_of(fabric));
	if (error)
		return error;
	pep = calloc(1, sizeof(*pep));
	if (!pep)
		return -FI_ENOMEM;

	pep->fid = (struct fid_pep){ { FI_CLASS_PEP, context, &pep_ops }, &rs_ep_ops, &rs_cm_ops };
	pep->fabric = rs_fabric_of(fabric);
	pep->backlog = DEFAULT_BACKLOG;
	rs_list_init(&pep->connreqs);
	pep->info = fi_dupinfo(info);
	error = pep->info ? open_hub(pep) : -FI_ENOMEM;
	if (error) {
		fi_freeinfo(pep->info);
		free(pep);
		return error;
	}

	pthread_once(&fork_handler_installed, install_fork_handler);
	list_handle(&handles.peps, &pep->handle_node);
	pep->fabric->users++;
	*fid = &pep->fid;
	return 0;
}
