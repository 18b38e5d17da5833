/* polling.c: an engine's one probe of all its devices, and what it does about their events. */
#include <rdma/fi_errno.h>

#include "base/log.h"
#include "link/verbs/connection.h"

#define SPARE_BLOCK_BYTES ((size_t)2 << 20)
#define SPARE_PIN_BYTES ((size_t)64 << 10)

static bool poll_adapter(struct rs_verbs_adapter *adapter)
{
	bool active = false;

	if (rs_unlikely(adapter->error)) {
		rs_verbs_adapter_close(adapter, adapter->error);
		return true;
	}
	rs_verbs_harvest(adapter);
	if (adapter->arrival_count) {
		rs_verbs_deliver(adapter);
		active = true;
	} else if (rs_unlikely(adapter->runs_low)) {
		rs_verbs_top_up(adapter);
	}
	if (adapter->signalled)
		active |= rs_verbs_reap(adapter);
	if (rs_unlikely(rs_verbs_adapter_is_due(adapter)))
		rs_verbs_adapter_tend(adapter);
	return active;
}

static void attend_to_pending(struct rs_verbs_shared *shared)
{
	struct rs_verbs_connection *connection;
	struct rs_list pending;

	/* Before the posts below take time. */
	rs_list_for_each(ending, &shared->pending, struct rs_verbs_connection, pending_node)
		rs_verbs_end_burst(ending);
	/* An event may make a connection pending again. */
	rs_list_init(&pending);
	rs_list_move_all(&pending, &shared->pending);
	while ((connection = rs_list_first(&pending, struct rs_verbs_connection, pending_node))) {
		rs_list_remove(&connection->pending_node);
		rs_verbs_attend(connection);
	}
}

static void flush_pending(struct rs_probe *probe)
{
	struct rs_verbs_shared *shared = rs_container_of(probe, struct rs_verbs_shared, probe);

	shared->polls++;
	attend_to_pending(shared);
}

static bool poll_adapters(struct rs_probe *probe)
{
	struct rs_verbs_shared *shared = rs_container_of(probe, struct rs_verbs_shared, probe);
	bool active = false;

	shared->polls++;
	rs_list_for_each_safe(adapter, &shared->adapters, struct rs_verbs_adapter, node)
		active |= poll_adapter(adapter);
	if (!rs_list_empty(&shared->pending)) {
		attend_to_pending(shared);
		return true;
	}
	if (rs_list_empty(&shared->adapters))
		rs_list_remove(&probe->node);
	return active;
}

static void arm_queue(struct rs_verbs_adapter *adapter, struct ibv_cq *queue, bool *armed)
{
	if (!*armed && ibv_req_notify_cq(queue, 0))
		adapter->error = EIO;
	*armed = true;
}

static uint64_t arm(struct rs_probe *probe)
{
	struct rs_verbs_shared *shared = rs_container_of(probe, struct rs_verbs_shared, probe);
	bool busy = false;

	rs_list_for_each(adapter, &shared->adapters, struct rs_verbs_adapter, node) {
		arm_queue(adapter, adapter->send_queue, &adapter->send_armed);
		arm_queue(adapter, adapter->receive_queue, &adapter->receive_armed);
		/* What completed before a queue was armed brings no event. */
		rs_verbs_harvest(adapter);
		rs_verbs_reap(adapter);
		busy |= adapter->arrival_count || adapter->error ||
			rs_verbs_adapter_is_due(adapter);
	}
	return busy || !rs_list_empty(&shared->pending) ? 0 : RS_NEVER;
}

static void flush_urgent(struct rs_list *node)
{
	rs_verbs_flush(rs_container_of(node, struct rs_verbs_connection, urgent_node));
}

static void sweep(struct rs_task *task)
{
	struct rs_verbs_shared *shared = rs_container_of(task, struct rs_verbs_shared, sweep);

	rs_list_for_each_safe(connection, &shared->closed_connections, struct rs_verbs_connection,
			      closing.node)
		rs_verbs_connection_free(connection);
	rs_list_init(&shared->closed_connections);
	rs_list_for_each_safe(adapter, &shared->closed_adapters, struct rs_verbs_adapter, node)
		free(adapter);
	rs_list_init(&shared->closed_adapters);
}

static void take_object_event(struct rs_verbs_adapter *adapter, const struct rs_rdma_notice *notice)
{
	enum ibv_event_type type = notice->async.event_type;

	if ((type == IBV_EVENT_CQ_ERR || type == IBV_EVENT_SRQ_ERR) && notice->owner == adapter) {
		rs_log_info("%s: %s", adapter->device->name, rs_ibv.event_type_str(type));
		rs_verbs_adapter_close(adapter, EIO);
		return;
	}
	/* On an SRQ, the last of these is all that tells of an idle queue pair in error. */
	if (type != IBV_EVENT_QP_FATAL && type != IBV_EVENT_QP_REQ_ERR &&
	    type != IBV_EVENT_QP_ACCESS_ERR && type != IBV_EVENT_QP_LAST_WQE_REACHED)
		return;
	rs_list_for_each(connection, &adapter->connections, struct rs_verbs_connection,
			 adapter_node) {
		if (connection->qp && connection->qp == notice->async.element.qp) {
			rs_log_info("%s: %s", adapter->device->name, rs_ibv.event_type_str(type));
			rs_verbs_fail(connection, EIO);
		}
	}
}

static void take_port_event(struct rs_verbs_adapter *adapter, const struct rs_rdma_notice *notice)
{
	rs_list_for_each(connection, &adapter->connections, struct rs_verbs_connection,
			 adapter_node) {
		if (!connection->port->active ||
		    (notice->event == RS_RDMA_PORT_DOWN && connection->port == notice->port))
			rs_verbs_fail(connection, ENETDOWN);
		else if (!rs_rdma_find_address(adapter->shared->rdma, &connection->path.local, 0))
			rs_verbs_fail(connection, EADDRNOTAVAIL);
	}
}

static void on_notice(struct rs_rdma_listener *listener, const struct rs_rdma_notice *notice)
{
	struct rs_verbs_shared *shared =
		rs_container_of(listener, struct rs_verbs_shared, listener);

	rs_list_for_each_safe(adapter, &shared->adapters, struct rs_verbs_adapter, node) {
		if (adapter->device != notice->device)
			continue;
		if (notice->event == RS_RDMA_GONE)
			rs_verbs_adapter_close(adapter, ENODEV);
		else if (notice->event == RS_RDMA_OBJECT)
			take_object_event(adapter, notice);
		else
			take_port_event(adapter, notice);
	}
}

int rs_verbs_shared_open(struct rs_poller *poller, struct rs_agenda *agenda, struct rs_rdma *rdma,
			 uint64_t cache_bytes, struct rs_verbs_shared **made)
{
	struct rs_verbs_shared *shared = malloc(sizeof(*shared));

	if (!shared)
		return -FI_ENOMEM;
	*shared = (struct rs_verbs_shared){
		.poller = poller,
		.agenda = agenda,
		.rdma = rdma,
		.cache_bytes = cache_bytes,
		.probe = { .poll = poll_adapters, .flush = flush_pending, .arm = arm },
		.listener.notify = on_notice,
	};
	rs_list_init(&shared->probe.node);
	rs_list_init(&shared->adapters);
	rs_list_init(&shared->pending);
	rs_list_init(&shared->closed_connections);
	rs_list_init(&shared->closed_adapters);
	rs_urgent_init(&shared->urgent, flush_urgent);
	rs_task_init(&shared->sweep, sweep);
	rs_pool_init(&shared->blocks, RS_VERBS_BLOCK_SIZE, SPARE_BLOCK_BYTES);
	rs_pool_init(&shared->pins, sizeof(struct rs_verbs_pin), SPARE_PIN_BYTES);
	rs_rdma_subscribe(rdma, &shared->listener);
	*made = shared;
	return 0;
}

void rs_verbs_shared_close(struct rs_verbs_shared *shared)
{
	rs_rdma_unsubscribe(&shared->listener);
	rs_list_for_each_safe(adapter, &shared->adapters, struct rs_verbs_adapter, node)
		rs_verbs_adapter_close(adapter, ESHUTDOWN);
	sweep(&shared->sweep);
	rs_task_cancel(&shared->sweep);
	rs_task_cancel(&shared->urgent.task);
	rs_list_remove(&shared->probe.node);
	rs_pool_destroy(&shared->blocks);
	rs_pool_destroy(&shared->pins);
	free(shared);
}

bool rs_verbs_get_usage(const struct rs_verbs_shared *shared, size_t index,
			struct rs_verbs_usage *usage)
{
	rs_list_for_each(adapter, &shared->adapters, struct rs_verbs_adapter, node) {
		if (index--)
			continue;
		*usage = (struct rs_verbs_usage){
			.device = adapter->device,
			.registered = adapter->registrar.bytes,
			.receive_pool = &adapter->receive_pool,
			.send_pool = &adapter->send_pool,
			.large_pool = adapter->has_large_pool ? &adapter->large_pool : NULL,
			.cache = &adapter->cache,
		};
		return true;
	}
	return false;
}
