/* adapter.c: finding out what an RDMA device can do, and keeping its ports current. */
#include "device/adapter.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "base/kernel_text.h"
#include "base/log.h"

static int numa_node_of(const struct ibv_device *identity)
{
	char path[IBV_SYSFS_PATH_MAX + 32], text[16];

	snprintf(path, sizeof(path), "%s/device/numa_node", identity->ibdev_path);
	return *rs_kernel_text(path, text, sizeof(text)) ? (int)strtol(text, NULL, 10) : -1;
}

struct rs_adapter *rs_adapter_create(struct ibv_device *identity)
{
	struct rs_adapter *adapter = calloc(1, sizeof(*adapter));

	if (!adapter)
		return NULL;
	adapter->identity = identity;
	adapter->holds = 1;
	snprintf(adapter->device.name, sizeof(adapter->device.name), "%s", identity->name);
	adapter->device.guid = be64toh(rs_ibv.get_device_guid(identity));
	adapter->device.numa_node = numa_node_of(identity);
	return adapter;
}

static void close_adapter(struct rs_adapter *adapter)
{
	struct rs_rdma_device *device = &adapter->device;

	for (size_t i = 0; i < device->port_count; i++)
		free(device->ports[i].gids);
	free(device->ports);
	free(adapter->notes);
	adapter->notes = NULL;
	if (device->pd)
		rs_ibv.dealloc_pd(device->pd);
	if (device->context)
		rs_ibv.close_device(device->context);
	memset(&device->context, 0, sizeof(*device) - offsetof(struct rs_rdma_device, context));
}

void rs_rdma_device_hold(struct rs_rdma_device *device)
{
	rs_adapter_of(device)->holds++;
}

void rs_rdma_device_release(struct rs_rdma_device *device)
{
	struct rs_adapter *adapter = rs_adapter_of(device);

	if (--adapter->holds)
		return;
	close_adapter(adapter);
	free(adapter);
}

/* Each of the two fields has one bit set. */
static uint64_t rate_of(const struct ibv_port_attr *attr)
{
	static const uint8_t lanes[] = { 1, 4, 8, 12, 2 };
	static const uint32_t megabits[] = {
		2500, 5000, 10000, 10000, 14000, 25000, 50000, 100000
	};

	if (!attr->active_speed || !attr->active_width || attr->active_width >> rs_count_of(lanes))
		return 0;
	return UINT64_C(1000000) * megabits[__builtin_ctz(attr->active_speed)] *
	       lanes[__builtin_ctz(attr->active_width)];
}

static int take_gids(struct rs_rdma_port *port, const struct ibv_gid_entry *table, size_t count)
{
	struct ibv_gid_entry *gids = calloc(count + 1, sizeof(*gids));

	if (!gids)
		return -ENOMEM;
	free(port->gids);
	port->gids = gids;
	port->gid_count = 0;
	for (size_t i = 0; i < count; i++)
		if (table[i].port_num == port->number)
			gids[port->gid_count++] = table[i];
	return 0;
}

static int read_gids(struct rs_rdma_device *device)
{
	struct ibv_gid_entry *table;
	size_t room = 1;
	ssize_t count;
	int error;

	for (size_t i = 0; i < device->port_count; i++)
		room += device->ports[i].attr.gid_tbl_len;
	/* The kernel's interface takes the length of a buffer in 16 bits. */
	room = rs_min(room, UINT16_MAX / sizeof(*table));
	table = calloc(room, sizeof(*table));
	if (!table)
		return -ENOMEM;
	count = rs_ibv.query_gid_table(device->context, table, room, 0, sizeof(*table));
	error = count < 0 ? (int)count : 0;
	for (size_t i = 0; !error && i < device->port_count; i++)
		error = take_gids(&device->ports[i], table, count);
	free(table);
	return error;
}

int rs_adapter_read_ports(struct rs_adapter *adapter)
{
	struct rs_rdma_device *device = &adapter->device;

	for (size_t i = 0; i < device->port_count; i++) {
		struct rs_rdma_port *port = &device->ports[i];
		struct ibv_port_attr attr = { 0 };
		/* The exported function fills only the fields that every release has. */
		int error = (rs_ibv.query_port)(device->context, port->number, (void *)&attr);

		if (error)
			return -abs(error);
		if (attr.link_layer == IBV_LINK_LAYER_UNSPECIFIED)
			attr.link_layer = IBV_LINK_LAYER_INFINIBAND;
		port->attr = attr;
		port->active = attr.state == IBV_PORT_ACTIVE || attr.state == IBV_PORT_ACTIVE_DEFER;
		port->rate = rate_of(&attr);
	}
	return read_gids(device);
}

static int make_ports(struct rs_adapter *adapter)
{
	struct rs_rdma_device *device = &adapter->device;
	uint8_t count = device->limits.phys_port_cnt;

	device->ports = calloc(count + 1, sizeof(*device->ports));
	adapter->notes = calloc(count + 1, sizeof(*adapter->notes));
	if (!device->ports || !adapter->notes)
		return -ENOMEM;
	device->port_count = count;
	for (size_t i = 0; i < count; i++)
		device->ports[i] = (struct rs_rdma_port){ .device = device, .number = i + 1 };
	return rs_adapter_read_ports(adapter);
}

static bool is_refusal(int error)
{
	return error == -EINVAL || error == -EOPNOTSUPP || error == -ENOSYS;
}

/* Some drivers grant remote rights unasked. One that will not tell counts among them. */
static int try_guard(struct rs_rdma_device *device, struct ibv_qp *qp)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = 1 };
	struct ibv_qp_init_attr made;
	int error = rs_ibv.modify_qp(
		qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);

	if (!error)
		error = rs_ibv.query_qp(qp, &attr, IBV_QP_ACCESS_FLAGS, &made);
	device->can_guard = !error && !(attr.qp_access_flags &
					(IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE));
	return abs(error) == ENOMEM ? -ENOMEM : 0;
}

/* No attribute tells of RC or of inline data, and drivers refuse too much or grant less. */
static int try_queue_pair(struct rs_rdma_device *device, struct ibv_cq *cq)
{
	static const uint32_t inline_sizes[] = { 256, 216, 128, 96, 64, 48, 32, 0 };
	int error = 0;

	for (size_t i = 0; i < rs_count_of(inline_sizes); i++) {
		struct ibv_qp_init_attr attr = { .send_cq = cq,
						 .recv_cq = cq,
						 .cap = { 1, 1, 1, 1, inline_sizes[i] },
						 .qp_type = IBV_QPT_RC };
		struct ibv_qp *qp;

		/* Some drivers fail without setting it. */
		errno = EINVAL;
		qp = rs_ibv.create_qp(device->pd, &attr);
		if (qp) {
			device->inline_size = rs_min(inline_sizes[i], attr.cap.max_inline_data);
			error = try_guard(device, qp);
			rs_ibv.destroy_qp(qp);
			return error;
		}
		error = rs_library_error();
		if (!is_refusal(error))
			break;
	}
	return error;
}

static bool give_up(struct rs_adapter *adapter, const char *what, int error)
{
	char *problem = adapter->device.problem;
	struct rlimit limit;
	int length = snprintf(problem, RS_RDMA_REASON_SIZE, "%s: %s", what, strerror(-error));

	if (error == -ENOMEM && !getrlimit(RLIMIT_MEMLOCK, &limit) &&
	    limit.rlim_cur != RLIM_INFINITY)
		snprintf(problem + length, RS_RDMA_REASON_SIZE - length, " (ulimit -l is %llu KiB)",
			 (unsigned long long)limit.rlim_cur / 1024);
	close_adapter(adapter);
	return false;
}

static bool check_transport(struct rs_adapter *adapter)
{
	enum ibv_transport_type transport = adapter->identity->transport_type;

	adapter->hopeless = transport != IBV_TRANSPORT_IB;
	if (adapter->hopeless)
		snprintf(adapter->device.problem, RS_RDMA_REASON_SIZE, "%s",
			 transport == IBV_TRANSPORT_IWARP
				 ? "it speaks iWARP, not RoCE or InfiniBand"
				 : "it has no reliable connections (RC)");
	return !adapter->hopeless;
}

static bool check_connections(struct rs_adapter *adapter)
{
	struct rs_rdma_device *device = &adapter->device;
	struct ibv_cq *cq = rs_ibv.create_cq(device->context, 2, NULL, NULL, 0);
	int error;

	if (!cq)
		return give_up(adapter, "cannot make a completion queue", rs_library_error());
	error = try_queue_pair(device, cq);
	rs_ibv.destroy_cq(cq);
	adapter->hopeless = is_refusal(error);
	if (adapter->hopeless)
		return give_up(adapter, "it has no reliable connections (RC)", error);
	return !error || give_up(adapter, "cannot make a queue pair", error);
}

/* A device may report windows that its driver cannot make. */
static bool check_windows(struct rs_adapter *adapter)
{
	struct rs_rdma_device *device = &adapter->device;
	struct ibv_mw *window;

	if (device->limits.max_mw <= 0 ||
	    !(device->limits.device_cap_flags &
	      (IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B)))
		return true;
	errno = EINVAL;
	window = ibv_alloc_mw(device->pd, IBV_MW_TYPE_2);
	if (!window)
		return errno != ENOMEM || give_up(adapter, "cannot make a memory window", -ENOMEM);
	ibv_dealloc_mw(window);
	device->has_windows = true;
	return true;
}

bool rs_adapter_open(struct rs_adapter *adapter)
{
	struct rs_rdma_device *device = &adapter->device;
	int error;

	if (!check_transport(adapter))
		return false;
	device->context = rs_ibv.open_device(adapter->identity);
	if (!device->context || fcntl(device->context->async_fd, F_SETFL, O_NONBLOCK))
		return give_up(adapter, "cannot open it in /dev/infiniband", rs_library_error());
	error = -abs(rs_ibv.query_device(device->context, &device->limits));
	if (error)
		return give_up(adapter, "cannot read its limits", error);
	device->pd = rs_ibv.alloc_pd(device->context);
	if (!device->pd)
		return give_up(adapter, "cannot make a protection domain", rs_library_error());
	if (!check_connections(adapter) || !check_windows(adapter))
		return false;
	error = make_ports(adapter);
	adapter->starved = error == -ENOMEM;
	if (error)
		return give_up(adapter, "cannot read its ports", error);
	device->has_srq = device->limits.max_srq > 0 && device->limits.max_srq_wr > 0;
	if (!device->has_windows && !device->can_guard)
		rs_log_info("%s has no memory windows and cannot withhold remote access, so no "
			    "memory is opened to peers",
			    device->name);
	device->problem[0] = '\0';
	return true;
}

static bool stands_for(const struct ibv_gid_entry *entry, const struct rs_rdma_port *port,
		       const struct rs_device *interface, const struct rs_ip *ip)
{
	/* The prefix is the subnet manager's, and an interface's copy of it may lag. */
	if (port->attr.link_layer == IBV_LINK_LAYER_INFINIBAND)
		return interface->port_guid &&
		       be64toh(entry->gid.global.interface_id) == interface->port_guid;
	return entry->ndev_ifindex == interface->index && !memcmp(&entry->gid, ip, sizeof(*ip));
}

const struct ibv_gid_entry *rs_port_gid_for(const struct rs_rdma_port *port,
					    const struct rs_device *interface,
					    const struct rs_ip *ip)
{
	const struct ibv_gid_entry *best = NULL;

	for (size_t i = 0; i < port->gid_count; i++) {
		const struct ibv_gid_entry *entry = &port->gids[i];

		if (!stands_for(entry, port, interface, ip))
			continue;
		if (entry->gid_type == IBV_GID_TYPE_ROCE_V2)
			return entry;
		if (!best)
			best = entry;
	}
	return best;
}

bool rs_port_has_gid(const struct rs_rdma_port *port, const void *gid)
{
	for (size_t i = 0; i < port->gid_count; i++)
		if (!memcmp(&port->gids[i].gid, gid, sizeof(union ibv_gid)))
			return true;
	return false;
}
