/* queue_pair.c: making a queue pair, agreeing on its limits with the peer, and destroying it. */
#include "base/log.h"
#include "link/verbs/connection.h"

#define PEER_RIGHTS (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ)
#define SHORT_DEPTH 16
#define READ_DEPTH 16
/* Of 4.096 us * 2^n. The connection manager's own choice on Ethernet is up to two seconds. */
#define ACK_TIMEOUT 14
#define SOFTWARE_ACK_TIMEOUT 15
#define RETRIES 6 /* Soft-RoCE takes 7 to mean for ever */
#define RNR_RETRY_FOR_EVER 7
#define RNR_PAUSE 12 /* 0.64 ms */
#define SHED_BYTES (UINT64_C(1) << 20)

static int attach(struct rs_verbs_connection *connection)
{
	struct rs_rdma_port *port = rs_rdma_port_of(connection->shared->rdma, connection->id);
	const struct rs_rdma_address *address =
		rs_rdma_find_address(connection->shared->rdma, &connection->path.local, 0);
	struct rs_verbs_adapter *adapter;
	const struct ibv_device_attr *limits;
	int error;

	if (!port || !address)
		return ENODEV;
	error = rs_verbs_adapter_get(connection->shared, port->device, &adapter);
	if (error)
		return error == -ENOMEM ? ENOBUFS : -error;
	limits = &port->device->limits;
	connection->adapter = adapter;
	connection->port = port;
	connection->interface = address->interface;
	/* A region's key works on every queue pair, so a stranger could guess it. */
	connection->guarded = !adapter->has_windows && port->device->can_guard;
	rs_list_append(&adapter->connections, &connection->adapter_node);
	connection->mtu = rs_min(connection->mtu, port->attr.active_mtu);
	connection->depth = rs_min(RS_VERBS_DEPTH, limits->max_qp_wr);
	connection->inline_size = rs_min(RS_VERBS_INLINE_LIMIT, port->device->inline_size);
	connection->reads_out = rs_min(READ_DEPTH, limits->max_qp_init_rd_atom);
	connection->reads_in = rs_min(READ_DEPTH, limits->max_qp_rd_atom);
	connection->own.depth = rs_min(2 * RS_VERBS_CREDIT_LIMIT - 1, limits->max_qp_wr);
	return 0;
}

static bool agree(struct rs_verbs_connection *connection, const struct rs_verbs_greeting *peer)
{
	if (peer->magic != RS_VERBS_MAGIC || !peer->version || peer->mtu < IBV_MTU_256 ||
	    peer->slot_size < RS_VERBS_SMALLEST_MESSAGE || !peer->depth)
		return false;
	connection->mtu = rs_min(connection->mtu, peer->mtu);
	connection->depth = rs_min(connection->depth, peer->depth);
	connection->inline_size = rs_min(connection->inline_size, peer->inline_size);
	connection->reads_out = rs_min(connection->reads_out, peer->reads_in);
	connection->reads_in = rs_min(connection->reads_in, peer->reads_out);
	connection->message_size =
		rs_min(connection->adapter->send_pool.shape.size, peer->slot_size);
	connection->credits = RS_VERBS_CREDIT_FLOOR;
	return true;
}

static int move_to(struct rs_verbs_connection *connection, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr = { .qp_state = state };
	int mask;

	if (rs_rdmacm.init_qp_attr(connection->id, &attr, &mask))
		return errno;
	if (state == IBV_QPS_INIT) {
		attr.qp_access_flags = connection->guarded ? 0 : PEER_RIGHTS;
	} else if (state == IBV_QPS_RTR) {
		rs_rdma_check_gid(connection->port, &attr.ah_attr);
		attr.path_mtu = connection->mtu = rs_min(attr.path_mtu, connection->mtu);
		attr.max_dest_rd_atomic = connection->reads_in;
		attr.min_rnr_timer = RNR_PAUSE;
	} else {
		attr.max_rd_atomic = connection->reads_out;
		/* On InfiniBand the subnet manager knows how long a packet may take. */
		if (connection->port->attr.link_layer == IBV_LINK_LAYER_ETHERNET)
			attr.timeout =
				connection->adapter->software ? SOFTWARE_ACK_TIMEOUT : ACK_TIMEOUT;
	}
	return rs_ibv.modify_qp(connection->qp, &attr, mask);
}

static struct ibv_qp *try_to_make(struct rs_verbs_connection *connection)
{
	struct rs_verbs_adapter *adapter = connection->adapter;
	struct ibv_qp_init_attr attr = {
		.qp_context = connection,
		.send_cq = adapter->send_queue,
		.recv_cq = adapter->receive_queue,
		.srq = adapter->srq,
		.cap = { .max_send_wr = connection->depth,
			 .max_recv_wr = adapter->srq ? 0 : connection->own.depth,
			 .max_send_sge = 1,
			 .max_recv_sge = !adapter->srq,
			 .max_inline_data = connection->inline_size },
		.qp_type = IBV_QPT_RC,
	};

	return rs_ibv.create_qp(adapter->device->pd, &attr);
}

static int make(struct rs_verbs_connection *connection)
{
	struct rs_verbs_adapter *adapter = connection->adapter;
	int error;

	connection->qp = try_to_make(connection);
	if (!connection->qp) {
		/* Its queues are locked memory, and a device's limit counts small entries. */
		if (errno == ENOMEM) {
			rs_registrar_warn(&adapter->registrar);
			rs_mr_cache_shed(&adapter->cache, SHED_BYTES);
		}
		connection->depth = rs_min(connection->depth, SHORT_DEPTH);
		connection->own.depth = rs_min(connection->own.depth, SHORT_DEPTH);
		connection->qp = try_to_make(connection);
	}
	if (!connection->qp) {
		rs_log_info("%s: no queue pair: %s", adapter->device->name, strerror(errno));
		return ENOBUFS;
	}
	rs_table_insert(&adapter->by_number, &connection->by_number, connection->qp->qp_num);
	error = move_to(connection, IBV_QPS_INIT);
	if (error)
		return error;
	return rs_verbs_intake_join(connection) ? 0 : ENOBUFS;
}

static int make_ready(struct rs_verbs_connection *connection)
{
	int error = move_to(connection, IBV_QPS_RTR);

	connection->could_receive = !error;
	return error ? error : move_to(connection, IBV_QPS_RTS);
}

static int greet(struct rs_verbs_connection *connection,
		 int (*send)(struct rdma_cm_id *id, struct rdma_conn_param *parameters))
{
	struct rs_verbs_greeting greeting = {
		.magic = RS_VERBS_MAGIC,
		.version = RS_VERBS_VERSION,
		.mtu = connection->mtu,
		.reads_out = connection->reads_out,
		.reads_in = connection->reads_in,
		.slot_size = connection->adapter->receive_pool.shape.size,
		.depth = connection->depth,
		.inline_size = connection->inline_size,
	};
	struct rdma_conn_param parameters = {
		.private_data = &greeting,
		.private_data_len = sizeof(greeting),
		.responder_resources = connection->reads_in,
		.initiator_depth = connection->reads_out,
		.retry_count = RETRIES,
		.rnr_retry_count = RNR_RETRY_FOR_EVER,
		.srq = !!connection->adapter->srq,
		.qp_num = connection->qp->qp_num,
	};

	return send(connection->id, &parameters) ? errno : 0;
}

int rs_verbs_request(struct rs_verbs_connection *connection)
{
	int error = attach(connection);

	if (!error)
		error = make(connection);
	return error ? error : greet(connection, rs_rdmacm.connect);
}

int rs_verbs_accept(struct rs_verbs_connection *connection, const struct rs_verbs_greeting *peer)
{
	/* A stranger's call must not make this end set a device up. */
	int error = peer->magic == RS_VERBS_MAGIC ? attach(connection) : EPROTO;

	if (!error)
		error = agree(connection, peer) ? make(connection) : EPROTO;
	if (!error)
		error = make_ready(connection);
	return error ? error : greet(connection, rs_rdmacm.accept);
}

int rs_verbs_establish(struct rs_verbs_connection *connection, const struct rs_verbs_greeting *peer)
{
	int error;

	/* Some other program has the port, so the peer has not. */
	if (!agree(connection, peer))
		return ECONNREFUSED;
	/* Only the reply settles the partition. */
	error = move_to(connection, IBV_QPS_INIT);
	if (!error)
		error = make_ready(connection);
	if (error)
		return error;
	if (rs_rdmacm.establish(connection->id))
		return errno;
	connection->connected = true;
	rs_verbs_attend_soon(connection);
	return 0;
}

void rs_verbs_admit(struct rs_path *path)
{
	struct rs_verbs_connection *connection = rs_verbs_connection_of(path);
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTS, .qp_access_flags = PEER_RIGHTS };

	connection->admitted = true;
	if (connection->guarded && !connection->error &&
	    rs_ibv.modify_qp(connection->qp, &attr, IBV_QP_STATE | IBV_QP_ACCESS_FLAGS))
		rs_verbs_fail(connection, EIO);
	connection->head.flags |= RS_VERBS_ADMITTED;
	connection->head_due = true;
	rs_verbs_flush_soon(connection);
}

static void empty_completion_queues(struct rs_verbs_adapter *adapter)
{
	while (rs_verbs_harvest(adapter))
		;
	rs_verbs_reap(adapter);
}

/*
 * Only its destruction stops all DMA on every device. Some providers then drop its completions,
 * which name the receive buffers that it took, so those are read first. Others leave them, and its
 * number may be used again, so they are read afterwards too.
 */
void rs_verbs_destroy_queue_pair(struct rs_verbs_connection *connection)
{
	struct rs_verbs_adapter *adapter = connection->adapter;
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };
	struct rs_verbs_bulk *bulk = connection->bulk;

	rs_ibv.modify_qp(connection->qp, &attr, IBV_QP_STATE);
	empty_completion_queues(adapter);
	/* A window that is bound may keep its queue pair from being destroyed. */
	if (bulk) {
		rs_verbs_free_windows(&bulk->windows);
		rs_verbs_free_windows(&bulk->stale_windows);
	}
	if (rs_ibv.destroy_qp(connection->qp) && !adapter->error)
		adapter->error = EIO;
	connection->qp = NULL;
	empty_completion_queues(adapter);
	rs_table_remove(&adapter->by_number, &connection->by_number);
	rs_verbs_intake_leave(connection);
	rs_verbs_abandon_work(connection);
	if (bulk)
		rs_verbs_free_pins(connection);
}
