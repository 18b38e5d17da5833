/* device.h: a local network interface, which may come and go, and an address that it has. */
#ifndef RS_DEVICE_DEVICE_H
#define RS_DEVICE_DEVICE_H

#include <net/if.h>

#include "base/address.h"

/* Best first. */
enum rs_device_kind {
	RS_DEVICE_PHYSICAL, /* a veth, a VLAN and a bond count as such */
	RS_DEVICE_BRIDGE,
	RS_DEVICE_TUNNEL,
	RS_DEVICE_LOOPBACK
};

/* Its registry keeps it current; everybody else only reads it. */
struct rs_device {
	char name[IF_NAMESIZE];
	unsigned int index;
	unsigned int mtu;
	uint64_t speed; /* in bit/s; 0 if unknown */
	bool enabled;	/* administratively up */
	bool up;	/* enabled, and with carrier */
	bool gone;	/* removed, or its registry was closed; it never returns */
	bool rdma;	/* an active RDMA port that may be used carries its addresses */
	enum rs_device_kind kind;
	uint64_t received;  /* bytes, when it last changed */
	uint64_t port_guid; /* of the InfiniBand port under an IPoIB interface; else 0 */
};

struct rs_local {
	struct rs_subnet subnet; /* the address, with its prefix */
	struct rs_device *device;
	bool secondary; /* or temporary, or deprecated: less likely to last */
	/*
	 * The source of its family's default route, when an interface or address last changed. Or
	 * the best address of the device that has received the most: beside a route, only a
	 * physical one with IPv4.
	 */
	bool likeliest;
};

/* What one change brings is told in this order. */
enum rs_device_event {
	RS_DEVICE_DOWN,	     /* it is no longer up */
	RS_DEVICE_ADDRESSES, /* it gained or lost locals */
	RS_DEVICE_UP,	     /* it is up again, or is new and up */
	RS_DEVICE_RDMA,	     /* it gained or lost RDMA */
	RS_DEVICE_GONE	     /* its last event; unless held, it is freed after this */
};

typedef void rs_device_changed(void *context, struct rs_device *device, enum rs_device_event event);

/*
 * A device that is held stays allocated after it has gone, and after its registry is closed. The
 * count is not atomic: it is under the same lock as the registry.
 */
void rs_device_hold(struct rs_device *device);
void rs_device_release(struct rs_device *device);

#endif
