/* roster.c: following RDMA devices as they come, change, fail and go. */
#include "device/roster.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "device/hotplug.h"

/*
 * A new device is told of before udev has opened it to users, and a container may hear nothing of
 * one that returns. So a change is followed by a few more looks, each twice as late: 80 s in all.
 */
#define FIRST_RETRY (20 * RS_MILLISECOND)
#define RETRY_LIMIT 12

#define for_each_adapter(adapter, list) \
	rs_list_for_each_safe(adapter, list, struct rs_adapter, device.node)

void rs_roster_init(struct rs_rdma *rdma, struct rs_inventory *inventory)
{
	*rdma = (struct rs_rdma){ .inventory = inventory, .epoll = -1, .hotplug = -1, .timer = -1 };
	rs_list_init(&rdma->devices);
	rs_list_init(&rdma->departed);
	rs_list_init(&rdma->listeners);
	rs_sentinels_init(&rdma->sentinels, -1);
}

void rs_rdma_subscribe(struct rs_rdma *rdma, struct rs_rdma_listener *listener)
{
	rs_list_append(&rdma->listeners, &listener->node);
}

void rs_rdma_unsubscribe(struct rs_rdma_listener *listener)
{
	rs_list_remove(&listener->node);
}

const struct rs_list *rs_rdma_devices(const struct rs_rdma *rdma)
{
	return &rdma->devices;
}

static void notify(struct rs_rdma *rdma, const struct rs_rdma_notice *notice)
{
	rs_list_for_each_safe(listener, &rdma->listeners, struct rs_rdma_listener, node)
		listener->notify(listener, notice);
}

static int watch(struct rs_rdma *rdma, int fd)
{
	struct epoll_event event = { .events = EPOLLIN };

	return epoll_ctl(rdma->epoll, EPOLL_CTL_ADD, fd, &event) ? -errno : 0;
}

static void drop(struct rs_rdma *rdma, struct rs_adapter *adapter)
{
	struct rs_rdma_device *device = &adapter->device;

	if (device->context)
		epoll_ctl(rdma->epoll, EPOLL_CTL_DEL, device->context->async_fd, NULL);
	device->gone = true;
	for (size_t i = 0; i < device->port_count; i++)
		device->ports[i].active = false;
	rs_list_unlink(&device->node);
	rs_list_append(&rdma->departed, &device->node);
}

void rs_roster_destroy(struct rs_rdma *rdma)
{
	const int fds[] = { rdma->timer, rdma->hotplug, rdma->epoll };

	for_each_adapter(adapter, &rdma->devices) drop(rdma, adapter);
	for_each_adapter(adapter, &rdma->departed) rs_rdma_device_release(&adapter->device);
	rs_sentinels_destroy(&rdma->sentinels);
	if (rdma->listed)
		rs_ibv.free_device_list(rdma->listed);
	free(rdma->addresses);
	for (size_t i = 0; i < rs_count_of(fds); i++)
		if (fds[i] >= 0)
			close(fds[i]);
}

static struct rs_adapter *find_adapter(struct rs_rdma *rdma, const struct ibv_device *identity)
{
	for_each_adapter(adapter, &rdma->devices)
	{
		if (adapter->identity == identity)
			return adapter;
	}
	return NULL;
}

static struct rs_adapter *add_adapter(struct rs_rdma *rdma, struct ibv_device *identity)
{
	struct rs_adapter *adapter = rs_adapter_create(identity);

	if (!adapter)
		return NULL;
	rs_list_append(&rdma->devices, &adapter->device.node);
	if (rs_inventory_excludes_carrier(rdma->inventory, identity->name)) {
		adapter->left_out = true;
		adapter->hopeless = true;
		strcpy(adapter->device.problem, "FI_RIPSTOP_IFACE leaves it out");
	}
	return adapter;
}

/* Returns false if it is worth trying again. */
static bool take_in(struct rs_rdma *rdma, struct ibv_device *identity)
{
	struct rs_adapter *adapter = find_adapter(rdma, identity);

	if (!adapter)
		adapter = add_adapter(rdma, identity);
	rdma->starved |= !adapter;
	if (!adapter)
		return false;
	if (adapter->device.context || adapter->hopeless)
		return true;
	if (!rs_adapter_open(adapter)) {
		rs_log_info("%s is skipped: %s", adapter->device.name, adapter->device.problem);
		rdma->starved |= adapter->starved;
		return adapter->hopeless;
	}
	if (!watch(rdma, adapter->device.context->async_fd))
		return true;
	drop(rdma, adapter);
	return false;
}

/* Returns false if it is worth trying again. */
static bool scan(struct rs_rdma *rdma)
{
	const char *failure;
	struct ibv_device **list;
	bool settled = true;

	rdma->problem[0] = '\0';
	if (!rdma->listed && !rs_library_is_needed())
		return true;
	failure = rs_library_load();
	if (failure) {
		snprintf(rdma->problem, sizeof(rdma->problem), "%s", failure);
		return true;
	}
	list = (rs_ibv.get_device_list)(NULL);
	if (!list) {
		snprintf(rdma->problem, sizeof(rdma->problem),
			 "cannot list the devices: %s (is the module ib_uverbs loaded?)",
			 strerror(errno));
		return false;
	}
	/* One that is being removed stays in sysfs for a while. */
	rdma->ever_found |= list[0] != NULL;
	if (!rdma->ever_found && rs_library_is_needed())
		strcpy(rdma->problem, "libibverbs finds no device: it needs the module ib_uverbs, "
				      "/dev/infiniband and a driver (ibverbs-providers)");
	for_each_adapter(adapter, &rdma->devices)
	{
		if (!rs_library_lists(list, adapter->identity))
			drop(rdma, adapter);
	}
	rs_sentinels_dismiss(&rdma->sentinels, list);
	for (size_t i = 0; list[i]; i++)
		settled &= take_in(rdma, list[i]);
	if (rdma->listed)
		rs_ibv.free_device_list(rdma->listed);
	rdma->listed = list;
	return settled;
}

/* Returns false for an event that is not of an object. */
static bool find_owner(const struct ibv_async_event *event, void **owner)
{
	switch (event->event_type) {
	case IBV_EVENT_CQ_ERR:
		*owner = event->element.cq->cq_context;
		return true;
	case IBV_EVENT_SRQ_ERR:
	case IBV_EVENT_SRQ_LIMIT_REACHED:
		*owner = event->element.srq->srq_context;
		return true;
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
	case IBV_EVENT_QP_LAST_WQE_REACHED:
	case IBV_EVENT_COMM_EST:
	case IBV_EVENT_SQ_DRAINED:
	case IBV_EVENT_PATH_MIG:
	case IBV_EVENT_PATH_MIG_ERR:
		*owner = event->element.qp->qp_context;
		return true;
	default:
		return false;
	}
}

static void take_events(struct rs_rdma *rdma, struct rs_adapter *adapter)
{
	struct rs_rdma_device *device = &adapter->device;
	struct rs_rdma_notice notice = { .event = RS_RDMA_OBJECT, .device = device };
	struct ibv_async_event *event = &notice.async;

	for (errno = 0; !rs_ibv.get_async_event(device->context, event); errno = 0) {
		bool of_object = find_owner(event, &notice.owner);

		rs_ibv.ack_async_event(event);
		if (of_object) {
			notify(rdma, &notice);
			continue;
		}
		rs_log_info("%s: %s", device->name, rs_ibv.event_type_str(event->event_type));
		adapter->stale = true;
		adapter->failed |= event->event_type == IBV_EVENT_DEVICE_FATAL;
		if (event->event_type == IBV_EVENT_PORT_ERR && event->element.port_num >= 1 &&
		    event->element.port_num <= device->port_count)
			adapter->notes[event->element.port_num - 1].went_down = true;
	}
	/* The kernel has taken the device away. */
	adapter->failed |= errno == EIO;
}

/* Another takes its place, to be opened once the driver has had time to recover. */
static void replace(struct rs_rdma *rdma, struct rs_adapter *adapter)
{
	struct rs_adapter *successor = add_adapter(rdma, adapter->identity);

	if (successor)
		strcpy(successor->device.problem, "it has reported a fatal error");
	drop(rdma, adapter);
}

static void look_again_later(struct rs_rdma *rdma)
{
	struct itimerspec time = { .it_value = rs_clock_timespec(FIRST_RETRY << rdma->retries) };

	if (rdma->retries == RETRY_LIMIT)
		return;
	if (rdma->timer < 0) {
		rdma->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
		if (rdma->timer < 0)
			return;
		if (watch(rdma, rdma->timer)) {
			close(rdma->timer);
			rdma->timer = -1;
			return;
		}
	}
	timerfd_settime(rdma->timer, 0, &time, NULL);
	rdma->retries++;
}

static bool read_stale_ports(struct rs_rdma *rdma, bool all)
{
	bool settled = true;

	for_each_adapter(adapter, &rdma->devices)
	{
		if (!adapter->device.context || !(all || adapter->stale))
			continue;
		adapter->stale = rs_adapter_read_ports(adapter) != 0;
		settled &= !adapter->stale;
	}
	return settled;
}

void rs_roster_refresh(struct rs_rdma *rdma, bool interfaces_changed)
{
	bool news, due, stale = false, settled = true;
	uint64_t expiries;

	if (rdma->epoll < 0)
		return;
	due = rdma->timer >= 0 && read(rdma->timer, &expiries, sizeof(expiries)) > 0;
	news = rdma->hotplug >= 0 && rs_hotplug_drain(rdma->hotplug);
	news |= rs_sentinels_drain(&rdma->sentinels);
	for_each_adapter(adapter, &rdma->devices)
	{
		if (adapter->device.context)
			take_events(rdma, adapter);
		news |= adapter->failed;
		stale |= adapter->stale;
	}
	if (news || due || interfaces_changed)
		settled = scan(rdma);
	else if (!stale)
		return;
	for_each_adapter(adapter, &rdma->devices)
	{
		if (adapter->failed)
			replace(rdma, adapter);
	}
	/* A driver may raise no event when only the carrier or the MTU has changed. */
	settled &= read_stale_ports(rdma, interfaces_changed);
	if (rdma->listed)
		settled &= rs_carriers_survey(rdma);
	if (news || (!settled && !due))
		rdma->retries = 0;
	if (news || due || !settled)
		look_again_later(rdma);
}

static void publish_ports(struct rs_rdma *rdma, struct rs_adapter *adapter)
{
	for (size_t i = 0; i < adapter->device.port_count; i++) {
		struct rs_rdma_port *port = &adapter->device.ports[i];
		struct rs_rdma_notice notice = { .device = port->device, .port = port };
		struct rs_port_notes *notes = &adapter->notes[i];
		bool fell = notes->told_active && (notes->went_down || !port->active);
		bool rose = port->active && (fell || !notes->told_active);

		notes->told_active = port->active;
		notes->went_down = false;
		notice.event = RS_RDMA_PORT_DOWN;
		if (fell)
			notify(rdma, &notice);
		notice.event = RS_RDMA_PORT_UP;
		if (rose && adapter->announced)
			notify(rdma, &notice);
	}
}

static void tell(struct rs_rdma *rdma, struct rs_adapter *adapter, enum rs_rdma_event event)
{
	notify(rdma, &(struct rs_rdma_notice){ .event = event, .device = &adapter->device });
}

void rs_roster_publish(struct rs_rdma *rdma)
{
	for_each_adapter(adapter, &rdma->departed)
	{
		rs_list_remove(&adapter->device.node);
		if (adapter->announced) {
			rs_log_info("%s is gone", adapter->device.name);
			tell(rdma, adapter, RS_RDMA_GONE);
		}
		rs_rdma_device_release(&adapter->device);
	}
	for_each_adapter(adapter, &rdma->devices)
	{
		if (!adapter->device.context)
			continue;
		publish_ports(rdma, adapter);
		if (!adapter->announced)
			tell(rdma, adapter, RS_RDMA_ADDED);
		adapter->announced = true;
		if (adapter->addresses_changed)
			tell(rdma, adapter, RS_RDMA_ADDRESSES);
		adapter->addresses_changed = false;
	}
}

int rs_roster_start(struct rs_rdma *rdma, int fd)
{
	int error;

	rdma->epoll = epoll_create1(EPOLL_CLOEXEC);
	if (rdma->epoll < 0)
		return -errno;
	rdma->sentinels.epoll = rdma->epoll;
	/* It listens before it scans, so that no device falls between the two. */
	rdma->hotplug = rs_hotplug_open();
	error = watch(rdma, fd);
	if (!error && rdma->hotplug >= 0)
		error = watch(rdma, rdma->hotplug);
	if (error)
		return error;
	rs_roster_refresh(rdma, true);
	rs_roster_publish(rdma);
	/* A later look would come too late for the names that endpoints give out meanwhile. */
	return rdma->starved ? -ENOMEM : 0;
}
