/* resources.c: making a device's queues and pools to fit its limits, and giving them up. */
#include <fcntl.h>
#include <rdma/fi_errno.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/log.h"
#include "link/verbs/connection.h"

/* Providers add one entry to a queue and round up to a power of two. */
#define SLOT_LIMIT 16383
#define SEND_DEPTH 4095
#define SHORTEST_QUEUE 15
/* With less memory to lock than this, smaller receive buffers leave room for more peers. */
#define SCARCE_MEMORY (UINT64_C(1) << 20)
#define SOFT_ROCE_VENDOR 0xffffff

static struct rs_verbs_adapter *adapter_of(struct rs_registrar *registrar)
{
	return rs_container_of(registrar, struct rs_verbs_adapter, registrar);
}

static int add_region(struct rs_registrar *registrar, void *address, size_t length,
		      unsigned int rights, struct rs_registration *registration)
{
	struct ibv_mr *region =
		rs_ibv.reg_mr(adapter_of(registrar)->device->pd, address, length, (int)rights);

	if (!region)
		return rs_library_error();
	*registration = (struct rs_registration){ region, region->lkey, region->rkey };
	return 0;
}

static void remove_region(struct rs_registrar *registrar,
			  const struct rs_registration *registration)
{
	rs_ibv.dereg_mr(registration->handle);
}

/* No pool is open to peers: their bytes get there by a receive, or by a read of this end's. */
static int open_pools(struct rs_verbs_adapter *adapter)
{
	static const struct rs_registrar_ops ops = { add_region, remove_region };
	struct rs_registrar *registrar = &adapter->registrar;
	struct rs_mr_pool_shape receive = { RS_MR_SMALL, IBV_ACCESS_LOCAL_WRITE, 32, 32, SLOT_LIMIT,
					    40 };
	struct rs_mr_pool_shape send = { RS_MR_SMALL, IBV_ACCESS_LOCAL_WRITE, 32, 32, 2048, 15 };
	struct rs_mr_pool_shape large = { RS_MR_LARGE, IBV_ACCESS_LOCAL_WRITE, 1, 1, 16, 15 };
	int error;

	rs_registrar_init(registrar, &ops);
	if (registrar->limit < SCARCE_MEMORY)
		receive.size = RS_VERBS_SMALLEST_MESSAGE;
	error = rs_mr_pool_open(&adapter->receive_pool, registrar, &receive);
	if (error)
		return error;
	error = rs_mr_pool_open(&adapter->send_pool, registrar, &send);
	if (error) {
		rs_mr_pool_close(&adapter->receive_pool);
		return error;
	}
	/* Small buffers can stand in for large ones. */
	adapter->has_large_pool = !rs_mr_pool_open(&adapter->large_pool, registrar, &large);
	if (!adapter->has_large_pool)
		adapter->large_pool.due = false;
	rs_mr_cache_open(&adapter->cache, registrar, RS_MR_CACHE_COUNT,
			 adapter->shared->cache_bytes);
	return 0;
}

static void close_pools(struct rs_verbs_adapter *adapter)
{
	rs_mr_cache_close(&adapter->cache);
	if (adapter->has_large_pool)
		rs_mr_pool_close(&adapter->large_pool);
	rs_mr_pool_close(&adapter->send_pool);
	rs_mr_pool_close(&adapter->receive_pool);
}

/* A queue counts as locked memory on most devices, so a shorter one may still be had. */
static bool shorten(struct rs_verbs_adapter *adapter, uint32_t *depth)
{
	int error = errno;

	if (error != ENOMEM)
		return false;
	rs_registrar_warn(&adapter->registrar);
	errno = error;
	if (*depth <= SHORTEST_QUEUE)
		return false;
	*depth = rs_max(*depth / 4, SHORTEST_QUEUE);
	return true;
}

/* The ranks of a host, and the engines of each, take turns at the interrupt vectors. */
static int next_vector(const struct ibv_context *context)
{
	static atomic_uint turn;

	return (int)((getpid() + atomic_fetch_add(&turn, 1)) %
		     rs_max(context->num_comp_vectors, 1));
}

static struct ibv_cq *make_completion_queue(struct rs_verbs_adapter *adapter, uint32_t *depth,
					    int vector)
{
	struct ibv_cq *queue;

	*depth = rs_min(*depth, adapter->device->limits.max_cqe);
	do {
		queue = rs_ibv.create_cq(adapter->device->context, (int)*depth, adapter,
					 adapter->channel, vector);
	} while (!queue && shorten(adapter, depth));
	return queue;
}

/* Without one, each queue pair gets a receive queue of its own. */
static void make_shared_receive_queue(struct rs_verbs_adapter *adapter)
{
	uint32_t depth = rs_min(adapter->slot_limit, adapter->device->limits.max_srq_wr);

	do {
		struct ibv_srq_init_attr attr = { adapter, { .max_wr = depth, .max_sge = 1 } };

		adapter->srq = rs_ibv.create_srq(adapter->device->pd, &attr);
	} while (!adapter->srq && shorten(adapter, &depth));
	if (adapter->srq)
		adapter->slot_limit = adapter->intake.depth = depth;
}

static void on_completion_event(struct rs_watch *watch, uint32_t events)
{
	struct rs_verbs_adapter *adapter = rs_container_of(watch, struct rs_verbs_adapter, watch);
	struct ibv_cq *queue;
	void *context;

	if (rs_ibv.get_cq_event(adapter->channel, &queue, &context)) {
		if (errno != EAGAIN && errno != EINTR)
			adapter->error = ENODEV;
		return;
	}
	rs_ibv.ack_cq_events(queue, 1);
	if (queue == adapter->receive_queue) {
		adapter->receive_armed = false;
		return;
	}
	adapter->send_armed = false;
	rs_verbs_reap(adapter);
}

static int open_queues(struct rs_verbs_adapter *adapter)
{
	struct rs_rdma_device *device = adapter->device;
	int vector = next_vector(device->context);

	adapter->channel = rs_ibv.create_comp_channel(device->context);
	if (!adapter->channel || fcntl(adapter->channel->fd, F_SETFL, O_NONBLOCK))
		return rs_library_error();
	adapter->slot_limit = adapter->receive_pool.shape.limit;
	adapter->send_depth = rs_min(SEND_DEPTH, 4 * adapter->slot_limit);
	adapter->send_queue = make_completion_queue(adapter, &adapter->send_depth, vector);
	if (!adapter->send_queue)
		return rs_library_error();
	adapter->send_room = adapter->send_depth;
	adapter->receive_queue = make_completion_queue(adapter, &adapter->slot_limit, vector);
	if (!adapter->receive_queue)
		return rs_library_error();
	if (device->has_srq)
		make_shared_receive_queue(adapter);
	adapter->arrivals = malloc(adapter->slot_limit * sizeof(*adapter->arrivals));
	if (!adapter->arrivals)
		return -FI_ENOMEM;
	adapter->watch =
		(struct rs_watch){ .fd = adapter->channel->fd, .ready = on_completion_event };
	return rs_poller_watch(adapter->shared->poller, &adapter->watch, EPOLLIN);
}

static void close_queues(struct rs_verbs_adapter *adapter)
{
	rs_poller_watch(adapter->shared->poller, &adapter->watch, 0);
	free(adapter->arrivals);
	if (adapter->srq)
		rs_ibv.destroy_srq(adapter->srq);
	if (adapter->receive_queue)
		rs_ibv.destroy_cq(adapter->receive_queue);
	if (adapter->send_queue)
		rs_ibv.destroy_cq(adapter->send_queue);
	if (adapter->channel)
		rs_ibv.destroy_comp_channel(adapter->channel);
}

void rs_verbs_adapter_tend(struct rs_verbs_adapter *adapter)
{
	struct rs_agenda *agenda = adapter->shared->agenda;
	uint64_t next = rs_min(rs_mr_pool_tend(&adapter->receive_pool, agenda->now),
			       rs_mr_pool_tend(&adapter->send_pool, agenda->now));

	if (adapter->has_large_pool)
		next = rs_min(next, rs_mr_pool_tend(&adapter->large_pool, agenda->now));
	if (next < adapter->timer.deadline)
		rs_timer_set(agenda, &adapter->timer, rs_max(next, agenda->now + 1));
}

static void on_timer(struct rs_timer *timer)
{
	struct rs_verbs_adapter *adapter = rs_container_of(timer, struct rs_verbs_adapter, timer);

	rs_verbs_adapter_tend(adapter);
	rs_mr_cache_tend(&adapter->cache);
	if (adapter->cache.count)
		rs_timer_hasten(adapter->shared->agenda, timer, RS_SECOND);
}

/* The queue pair's own retries break a path on which a probe gets no answer. */
static void probe_the_idle(struct rs_timer *timer)
{
	struct rs_verbs_adapter *adapter =
		rs_container_of(timer, struct rs_verbs_adapter, keep_alive_timer);

	rs_list_for_each(connection, &adapter->connections, struct rs_verbs_connection,
			 adapter_node) {
		if (!connection->kept_alive)
			continue;
		if (!rs_verbs_awaits_completion(connection))
			rs_verbs_probe(connection);
		rs_timer_hasten(adapter->shared->agenda, timer, adapter->keep_alive_period);
	}
}

struct rs_mr_buffer *rs_verbs_adapter_take(struct rs_verbs_adapter *adapter,
					   struct rs_mr_pool *pool)
{
	struct rs_mr_buffer *buffer = rs_mr_pool_get(pool);

	if (rs_likely(buffer) || !pool->due)
		return buffer;
	rs_verbs_adapter_tend(adapter);
	return rs_list_empty(&pool->spare) ? NULL : rs_mr_pool_get(pool);
}

static int open_adapter(struct rs_verbs_shared *shared, struct rs_rdma_device *device,
			struct rs_verbs_adapter **made)
{
	struct rs_verbs_adapter *adapter = malloc(sizeof(*adapter));
	int error;

	if (!adapter)
		return -FI_ENOMEM;
	*adapter = (struct rs_verbs_adapter){
		.shared = shared,
		.device = device,
		.software = device->limits.vendor_id == SOFT_ROCE_VENDOR,
		.has_windows = device->has_windows,
	};
	rs_list_init(&adapter->connections);
	rs_list_init(&adapter->intake.posted);
	rs_list_init(&adapter->strays);
	rs_list_init(&adapter->spare_windows);
	rs_table_init(&adapter->by_number);
	rs_timer_init(&adapter->timer, on_timer);
	rs_timer_init(&adapter->keep_alive_timer, probe_the_idle);
	error = open_pools(adapter);
	if (error)
		goto free_adapter;
	error = open_queues(adapter);
	if (error)
		goto close_queues;
	rs_rdma_device_hold(device);
	rs_list_append(&shared->adapters, &adapter->node);
	rs_poller_add_probe(shared->poller, &shared->probe);
	*made = adapter;
	return 0;

close_queues:
	close_queues(adapter);
	close_pools(adapter);
free_adapter:
	free(adapter);
	rs_log_info("cannot use %s: %s", device->name, strerror(-error));
	return error;
}

int rs_verbs_adapter_get(struct rs_verbs_shared *shared, struct rs_rdma_device *device,
			 struct rs_verbs_adapter **adapter)
{
	rs_list_for_each(known, &shared->adapters, struct rs_verbs_adapter, node) {
		if (known->device == device) {
			*adapter = known;
			return -known->error;
		}
	}
	return open_adapter(shared, device, adapter);
}

void rs_verbs_adapter_close(struct rs_verbs_adapter *adapter, int error)
{
	struct rs_verbs_shared *shared = adapter->shared;

	adapter->error = error;
	rs_list_for_each_safe(connection, &adapter->connections, struct rs_verbs_connection,
			      adapter_node) {
		rs_verbs_sever(connection, error);
		rs_list_remove(&connection->adapter_node);
		connection->adapter = NULL;
		connection->arrivals = 0;
	}
	rs_verbs_free_windows(&adapter->spare_windows);
	close_queues(adapter);
	close_pools(adapter);
	rs_table_destroy(&adapter->by_number);
	rs_timer_set(shared->agenda, &adapter->timer, RS_NEVER);
	rs_timer_set(shared->agenda, &adapter->keep_alive_timer, RS_NEVER);
	rs_rdma_device_release(adapter->device);
	rs_list_unlink(&adapter->node);
	rs_list_append(&shared->closed_adapters, &adapter->node);
	rs_task_schedule(shared->agenda, &shared->sweep);
}
