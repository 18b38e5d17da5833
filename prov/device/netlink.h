/* netlink.h: filling an inventory from the kernel's routing sockets. */
#ifndef RS_DEVICE_NETLINK_H
#define RS_DEVICE_NETLINK_H

#include "device/inventory.h"

struct rs_netlink {
	struct mnl_socket *events;
	struct mnl_socket *queries; /* apart, so that no overrun can cost a part of an answer */
	_Alignas(uint32_t) char buffer[32768]; /* the most that the kernel sends at once */
};

int rs_netlink_open(struct rs_netlink *netlink);
void rs_netlink_close(struct rs_netlink *netlink);

/*
 * Makes @inventory hold what the kernel has now. After an error it is partly up to date. That is
 * -FI_EINTR if the kernel's lists kept changing meanwhile, and a notification is then waiting.
 */
int rs_netlink_scan(struct rs_netlink *netlink, struct rs_inventory *inventory);

/* Looks the default routes up in the kernel's tables. */
void rs_netlink_read_routes(struct rs_netlink *netlink, struct rs_inventory *inventory);

/*
 * Takes one notification, and applies it to @inventory unless that is NULL. Returns -FI_EAGAIN if
 * none waits, -FI_EOVERRUN if any was lost and the socket still works, or another error.
 */
int rs_netlink_receive(struct rs_netlink *netlink, struct rs_inventory *inventory);

#endif
