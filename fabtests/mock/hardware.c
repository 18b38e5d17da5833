/* hardware.c: the mock's devices, their contexts and events, and what stands in for the loader. */
#include <endian.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "device/inventory.h"
#include "model.h"

#define LISTENER_LIMIT 256

int __real_rs_inventory_put_device(struct rs_inventory *inventory, const struct rs_device *facts);

static int listeners[LISTENER_LIMIT];
static size_t listener_count;
static unsigned int unacknowledged;

/* Forgets the listeners that have closed their ends. */
static void send_uevent(const char *text)
{
	for (size_t i = listener_count; i--;) {
		if (send(listeners[i], text, strlen(text) + 1, MSG_NOSIGNAL) >= 0 ||
		    errno == EAGAIN)
			continue;
		close(listeners[i]);
		listeners[i] = listeners[--listener_count];
	}
}

int __wrap_rs_hotplug_open(void)
{
	LOCKED;
	int ends[2];

	send_uevent("add@/devices/virtual/net/other");
	mock_require(listener_count < LISTENER_LIMIT, "too many registries");
	if (socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends))
		return -1;
	listeners[listener_count++] = ends[1];
	return ends[0];
}

bool __wrap_rs_library_is_needed(void)
{
	LOCKED;

	rs_list_for_each(device, &mock.devices, struct mock_device, node) {
		if (!device->removed)
			return true;
	}
	return false;
}

const char *__wrap_rs_library_load(void)
{
	LOCKED;

	mock.counts.loads++;
	if (!rs_ibv.open_device) {
		mock_offer_devices();
		mock_offer_resources();
		mock_offer_manager();
	}
	return NULL;
}

/* Makes the interface of an InfiniBand device look like IPoIB. */
int __wrap_rs_inventory_put_device(struct rs_inventory *inventory, const struct rs_device *facts)
{
	LOCKED;
	struct rs_device copy = *facts;

	rs_list_for_each(device, &mock.devices, struct mock_device, node) {
		if (device->traits.infiniband && !strcmp(device->traits.interface, facts->name))
			copy.port_guid = be64toh(device->gid.global.interface_id);
	}
	return __real_rs_inventory_put_device(inventory, &copy);
}

struct mock_device *mock_add(const struct mock_traits *traits)
{
	LOCKED;
	struct mock_device *device = mock_allocate(sizeof(*device));
	struct mock_traits *own = &device->traits;
	struct rs_subnet subnet;

	*own = *traits;
	own->max_wr = own->max_wr ?: 16384;
	own->max_cqe = own->max_cqe ?: 1 << 20;
	own->max_sge = own->max_sge ?: MOCK_SGE_LIMIT;
	if (!own->clamps_inline)
		own->max_inline = own->max_inline ?: MOCK_INLINE_LIMIT;
	own->max_reads = own->max_reads ?: 16;
	own->mtu = own->mtu ?: IBV_MTU_4096;
	mock_require(rs_subnet_parse(own->address, &subnet), "a device's address is malformed");
	device->ip = subnet.ip;
	memcpy(&device->gid, &device->ip, sizeof(device->gid));
	if (own->infiniband) {
		device->gid.global.subnet_prefix = htobe64(UINT64_C(0xfe80) << 48);
		device->gid.global.interface_id = htobe64(own->guid + 1);
	}
	snprintf(device->ibv.name, sizeof(device->ibv.name), "%s", own->name);
	device->ibv.transport_type = own->iwarp ? IBV_TRANSPORT_IWARP : IBV_TRANSPORT_IB;
	rs_list_append(&mock.devices, &device->node);
	if (!own->unannounced)
		send_uevent("add@/devices/virtual/infiniband/mock");
	return device;
}

void mock_remove(struct mock_device *device)
{
	LOCKED;

	device->removed = true;
	mock_tell_ids(device, RDMA_CM_EVENT_DEVICE_REMOVAL);
	if (!device->traits.unannounced)
		send_uevent("remove@/devices/virtual/infiniband_verbs/mock");
}

/* A descriptor that was replaced no longer holds the device. */
static bool holds(int fd)
{
	struct stat status;

	return !fstat(fd, &status) && !S_ISCHR(status.st_mode);
}

bool mock_is_released(struct mock_device *device)
{
	LOCKED;

	rs_list_for_each(context, &mock.contexts, struct mock_context, node) {
		if (context->ibv.device == &device->ibv &&
		    (holds(context->ibv.cmd_fd) || holds(context->ibv.async_fd)))
			return false;
	}
	return true;
}

void mock_raise(struct ibv_context *context, const struct ibv_async_event *event)
{
	LOCKED;

	mock_queue_add(&((struct mock_context *)context)->events, event->element.qp)->async =
		*event;
}

void mock_forget_events(struct ibv_context *context, const void *object)
{
	mock_queue_purge(&((struct mock_context *)context)->events, object);
}

static void broadcast(struct mock_device *device, enum ibv_event_type type)
{
	struct ibv_async_event event = { .event_type = type };

	event.element.port_num = 1;
	rs_list_for_each(context, &mock.contexts, struct mock_context, node) {
		if (context->ibv.device == &device->ibv)
			mock_raise(&context->ibv, &event);
	}
}

void mock_break_queue_pairs(struct mock_device *device)
{
	LOCKED;

	rs_list_for_each(qp, &mock.qps, struct mock_qp, node) {
		struct ibv_async_event event = { { .qp = &qp->ibv }, IBV_EVENT_QP_FATAL };

		if (mock_device_of(qp->ibv.context) != device)
			continue;
		mock_raise(qp->ibv.context, &event);
		mock_fail_qp(qp);
	}
	mock_run();
}

void mock_set_broken(struct mock_device *device, bool broken)
{
	LOCKED;

	device->broken = broken;
	if (!broken)
		return;
	broadcast(device, IBV_EVENT_DEVICE_FATAL);
	mock_break_queue_pairs(device);
}

void mock_set_port(struct mock_device *device, bool active)
{
	LOCKED;

	device->down = !active;
	broadcast(device, active ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR);
	mock_run();
}

void mock_set_silent(struct mock_device *device, bool silent)
{
	LOCKED;

	device->silent = silent;
	mock_run();
}

static struct ibv_device **get_device_list(int *count)
{
	FALLIBLE(NULL);
	struct ibv_device **list;
	int found = 0;

	rs_list_for_each(device, &mock.devices, struct mock_device, node)
		found++;
	list = mock_create((found + 1) * sizeof(void *));
	found = 0;
	rs_list_for_each(device, &mock.devices, struct mock_device, node) {
		if (!device->removed)
			list[found++] = &device->ibv;
	}
	if (count)
		*count = found;
	return list;
}

static void free_device_list(struct ibv_device **list)
{
	LOCKED;

	mock_destroy(list);
}

static __be64 get_device_guid(struct ibv_device *device)
{
	return htobe64(((struct mock_device *)device)->traits.guid);
}

struct ibv_context *mock_open_context(struct mock_device *device)
{
	struct mock_context *context = mock_allocate(sizeof(*context));

	mock_queue_open(&context->events);
	context->ibv = (struct ibv_context){ .device = &device->ibv,
					     .cmd_fd = eventfd(0, EFD_CLOEXEC),
					     .async_fd = context->events.fd,
					     .num_comp_vectors = 2 };
	mock_offer_queues(&context->ibv.ops);
	mock_offer_posting(&context->ibv.ops);
	rs_list_append(&mock.contexts, &context->node);
	return &context->ibv;
}

void mock_close_context(struct ibv_context *ibv)
{
	struct mock_context *context = (struct mock_context *)ibv;

	mock_require(!context->users, "a context was closed before its objects");
	mock_queue_close(&context->events);
	close(ibv->cmd_fd);
	rs_list_unlink(&context->node);
	free(context);
}

static struct ibv_context *open_device(struct ibv_device *ibv)
{
	FALLIBLE(NULL);
	struct mock_device *device = (struct mock_device *)ibv;

	if (device->broken || device->removed)
		return mock_null(EIO);
	mock.counts.live++;
	return mock_open_context(device);
}

static int close_device(struct ibv_context *context)
{
	LOCKED;

	mock.counts.live--;
	mock_close_context(context);
	return 0;
}

static int query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
	FALLIBLE(ENOMEM);
	const struct mock_traits *traits = &mock_device_of(context)->traits;

	*attr = (struct ibv_device_attr){
		.node_guid = htobe64(traits->guid),
		.vendor_id = traits->software ? 0xffffff : 0,
		.max_mr_size = UINT64_MAX,
		.max_qp = 1 << 16,
		.max_cq = 1 << 16,
		.max_mr = 1 << 16,
		.max_qp_wr = traits->max_wr,
		.max_sge = traits->max_sge,
		.max_sge_rd = traits->max_sge,
		.max_cqe = traits->max_cqe,
		.max_qp_rd_atom = traits->max_reads,
		.max_qp_init_rd_atom = traits->max_reads,
		.max_mw = 1 << 16,
		.device_cap_flags = IBV_DEVICE_MEM_WINDOW_TYPE_2B,
		.max_srq = traits->no_srq ? 0 : 64,
		.max_srq_wr = traits->no_srq ? 0 : traits->max_wr,
		.max_srq_sge = traits->no_srq ? 0 : traits->max_sge,
		.phys_port_cnt = 1,
	};
	return 0;
}

static int query_port(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *attr)
{
	FALLIBLE(ENOMEM);
	const struct mock_device *device = mock_device_of(context);
	const struct ibv_port_attr facts = {
		.state = device->down ? IBV_PORT_DOWN : IBV_PORT_ACTIVE,
		.max_mtu = IBV_MTU_4096,
		.active_mtu = device->traits.mtu,
		.gid_tbl_len = 16,
		.max_msg_sz = 1 << 30,
		.lid = device->traits.infiniband,
		.active_width = 2, /* four lanes of EDR */
		.active_speed = 32,
		.link_layer = device->traits.infiniband ? IBV_LINK_LAYER_INFINIBAND
							: IBV_LINK_LAYER_ETHERNET,
	};

	memcpy(attr, &facts, offsetof(struct ibv_port_attr, port_cap_flags2));
	return port == 1 ? 0 : EINVAL;
}

static ssize_t query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries,
			       size_t room, uint32_t flags, size_t size)
{
	FALLIBLE(-ENOMEM);
	const struct mock_device *device = mock_device_of(context);

	if (room < 2)
		return -EINVAL;
	entries[0] = (struct ibv_gid_entry){ device->gid, 0, 1, IBV_GID_TYPE_IB, 0 };
	if (device->traits.infiniband)
		return 1;
	entries[0].gid_type = IBV_GID_TYPE_ROCE_V1;
	entries[0].ndev_ifindex = if_nametoindex(device->traits.interface);
	entries[1] = (struct ibv_gid_entry){ device->gid, 1, 1, IBV_GID_TYPE_ROCE_V2,
					     entries[0].ndev_ifindex };
	return device->traits.only_roce_v1 ? 1 : 2;
}

static int get_async_event(struct ibv_context *context, struct ibv_async_event *async)
{
	LOCKED;
	struct mock_event *event = mock_queue_take(&((struct mock_context *)context)->events);

	if (!event)
		return -1;
	*async = event->async;
	free(event);
	unacknowledged++;
	mock.counts.live++;
	return 0;
}

static void ack_async_event(struct ibv_async_event *event)
{
	LOCKED;

	mock_require(unacknowledged--, "an event was acknowledged twice");
	mock.counts.live--;
}

static const char *event_type_str(enum ibv_event_type type)
{
	return "a mock's event";
}

void mock_offer_devices(void)
{
	rs_ibv.get_device_list = get_device_list;
	rs_ibv.free_device_list = free_device_list;
	rs_ibv.get_device_guid = get_device_guid;
	rs_ibv.open_device = open_device;
	rs_ibv.close_device = close_device;
	rs_ibv.query_device = query_device;
	rs_ibv.query_port = query_port;
	rs_ibv.query_gid_table = query_gid_table;
	rs_ibv.get_async_event = get_async_event;
	rs_ibv.ack_async_event = ack_async_event;
	rs_ibv.event_type_str = event_type_str;
}
