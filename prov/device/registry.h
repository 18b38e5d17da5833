/* registry.h: the host's interfaces and addresses, kept current. The caller does the locking. */
#ifndef RS_DEVICE_REGISTRY_H
#define RS_DEVICE_REGISTRY_H

#include "base/settings.h"
#include "device/device.h"

struct rs_rdma;
struct rs_registry;

/*
 * Reads the calling thread's network namespace. It keeps no pointer to @settings. Where netlink
 * is denied, the registry holds the IPv4 addresses of this moment and never changes.
 */
int rs_registry_open(const struct rs_settings *settings, struct rs_registry **registry);
void rs_registry_close(struct rs_registry *registry);

/*
 * The addresses that FI_RIPSTOP_IFACE allows on enabled devices, with or without carrier; there
 * may be none. Tentative addresses are left out, and so are IPv6 link-local ones, which need a
 * scope. The array is valid until the next update.
 *
 * The best is first. Loopback comes last, and before that the order is by: carrier, not
 * link-local, the device's kind, its speed, IPv4 before IPv6, and primary before secondary.
 */
const struct rs_local *rs_registry_locals(const struct rs_registry *registry, size_t *count);

/* For rdma.h; never NULL. It has devices only if the settings allow the verbs link. */
struct rs_rdma *rs_registry_rdma(struct rs_registry *registry);

/*
 * Copies @pins to @resolved, with the GID of a local port turned into the best local that the port
 * carries. No host knows the address behind another's InfiniBand or link-local GID, so such a GID
 * stands for the subnet of the pin's local end. It is to be done again after each update.
 */
void rs_registry_resolve_pins(const struct rs_registry *registry, const struct rs_pins *pins,
			      struct rs_pins *resolved);

/* Nonblocking, and readable when an update is due. */
int rs_registry_fd(const struct rs_registry *registry);

/*
 * Takes in what has changed, and calls @changed for each event of a device that has, or once had,
 * a local: other devices come and go in silence. The device and the locals are current by then.
 * @changed may read the locals, and hold or release devices, but not update or close.
 *
 * If the kernel dropped notifications, the events are the differences that a rescan finds. What
 * could not be stored for lack of memory is made good by a later update.
 */
void rs_registry_update(struct rs_registry *registry, rs_device_changed *changed, void *context);

#endif
