/* registry.c: feeding an inventory from netlink or, where that is denied, once by ioctl. */
#include "device/registry.h"

#include <errno.h>
#include <libmnl/libmnl.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/log.h"
#include "device/gid_pins.h"
#include "device/netlink.h"
#include "device/probe.h"
#include "device/roster.h"

struct rs_registry {
	struct rs_inventory inventory;
	struct rs_rdma rdma;
	int fd;
	bool live;  /* netlink is open */
	bool stale; /* a change was missed, and a scan is due */
	struct rs_netlink netlink;
};

static int open_live(struct rs_registry *registry)
{
	/* It listens before it scans, so that no change falls between the two. */
	int error = rs_netlink_open(&registry->netlink);

	if (error)
		return error;
	error = rs_netlink_scan(&registry->netlink, &registry->inventory);
	if (error && error != -FI_EINTR) {
		rs_netlink_close(&registry->netlink);
		return error;
	}
	rs_netlink_read_routes(&registry->netlink, &registry->inventory);
	registry->live = true;
	registry->stale = error != 0;
	registry->fd = mnl_socket_get_fd(registry->netlink.events);
	registry->inventory.ioctl_fd = mnl_socket_get_fd(registry->netlink.queries);
	rs_inventory_publish(&registry->inventory, NULL, NULL);
	return 0;
}

static int open_frozen(struct rs_registry *registry)
{
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	int error;

	if (fd < 0)
		return -errno;
	error = rs_probe_scan(fd, &registry->inventory);
	registry->inventory.ioctl_fd = fd;
	rs_inventory_publish(&registry->inventory, NULL, NULL);
	registry->inventory.ioctl_fd = -1;
	close(fd);
	if (error)
		return error;
	/* One that is never readable spares the caller a special case. */
	registry->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	return registry->fd < 0 ? -errno : 0;
}

static bool is_shortage(int error)
{
	return error == -ENOMEM || error == -ENOBUFS || error == -EMFILE || error == -ENFILE;
}

int rs_registry_open(const struct rs_settings *settings, struct rs_registry **registry)
{
	struct rs_registry *opened = calloc(1, sizeof(*opened));
	int error;

	if (!opened)
		return -FI_ENOMEM;
	rs_inventory_init(&opened->inventory, &settings->iface);
	error = open_live(opened);
	/* Sandboxes deny it with all sorts of errors. */
	if (error && !is_shortage(error)) {
		rs_log_info("no netlink (%s): only IPv4 is used, and interfaces are not watched",
			    fi_strerror(-error));
		error = open_frozen(opened);
	}
	if (error) {
		rs_log_info("cannot list the network interfaces: %s", fi_strerror(-error));
		rs_inventory_destroy(&opened->inventory);
		free(opened);
		return error;
	}
	rs_roster_init(&opened->rdma, &opened->inventory);
	if (settings->links & (1U << RS_LINK_VERBS))
		error = rs_roster_start(&opened->rdma, opened->fd);
	if (error) {
		rs_registry_close(opened);
		return error;
	}
	rs_inventory_publish(&opened->inventory, NULL, NULL);
	*registry = opened;
	return 0;
}

void rs_registry_close(struct rs_registry *registry)
{
	rs_roster_destroy(&registry->rdma);
	rs_inventory_destroy(&registry->inventory);
	if (registry->live)
		rs_netlink_close(&registry->netlink);
	else
		close(registry->fd);
	free(registry);
}

const struct rs_local *rs_registry_locals(const struct rs_registry *registry, size_t *count)
{
	*count = registry->inventory.local_count;
	return registry->inventory.locals;
}

struct rs_rdma *rs_registry_rdma(struct rs_registry *registry)
{
	return &registry->rdma;
}

void rs_registry_resolve_pins(const struct rs_registry *registry, const struct rs_pins *pins,
			      struct rs_pins *resolved)
{
	*resolved = *pins;
	for (size_t i = 0; i < resolved->count; i++)
		rs_gid_pin_resolve(&registry->rdma, &resolved->items[i]);
}

int rs_registry_fd(const struct rs_registry *registry)
{
	return registry->rdma.epoll < 0 ? registry->fd : registry->rdma.epoll;
}

/* Returns whether there was any news. */
static bool update_interfaces(struct rs_registry *registry, rs_device_changed *changed,
			      void *context)
{
	struct rs_inventory *inventory = &registry->inventory;
	bool news = false;
	int error;

	/*
	 * Each notification is told by itself, so that a link that went down and came back is seen
	 * to have done so. Those that are older than a coming scan are only thrown away.
	 */
	do {
		error = rs_netlink_receive(&registry->netlink, registry->stale ? NULL : inventory);
		registry->stale |= error == -FI_EOVERRUN;
		news |= !error;
		rs_inventory_publish(inventory, changed, context);
	} while (!error || error == -FI_EOVERRUN);
	if (!registry->stale)
		return news;
	error = rs_netlink_scan(&registry->netlink, inventory);
	rs_log_info("changes of interfaces were missed; rescan: %s", fi_strerror(-error));
	registry->stale = error != 0;
	rs_inventory_publish(inventory, changed, context);
	return true;
}

void rs_registry_update(struct rs_registry *registry, rs_device_changed *changed, void *context)
{
	bool news = registry->live && update_interfaces(registry, changed, context);

	if (news)
		rs_netlink_read_routes(&registry->netlink, &registry->inventory);
	rs_roster_refresh(&registry->rdma, news);
	/* Whoever hears that a path broke must already know which interfaces have RDMA. */
	rs_inventory_publish(&registry->inventory, changed, context);
	rs_roster_publish(&registry->rdma);
}
