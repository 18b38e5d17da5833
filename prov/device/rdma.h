/*
 * rdma.h: a registry's RDMA devices, the addresses that they carry, and their events.
 *
 * All of it is under the registry's lock, and changes only in rs_registry_update().
 *
 * Each registry opens a context of its own on each device, so that its events reach nobody else.
 * librdmacm's context (id->verbs, id->pd) is shared by the whole process, and is never used. A
 * queue pair is made on the device's @pd, and moved through its states with rdma_init_qp_attr();
 * the caller gets RDMA_CM_EVENT_CONNECT_RESPONSE, and answers with rdma_establish().
 */
#ifndef RS_DEVICE_RDMA_H
#define RS_DEVICE_RDMA_H

#include "base/list.h"
#include "device/device.h"
#include "device/library.h"

#define RS_RDMA_REASON_SIZE 320

struct rs_rdma;

struct rs_rdma_port {
	struct rs_rdma_device *device;
	uint8_t number;		    /* from 1 */
	bool active;		    /* false once the device is gone */
	uint64_t rate;		    /* in bit/s; 0 if unknown */
	struct ibv_port_attr attr;  /* state, link_layer, active_mtu, max_msg_sz, lid... */
	struct ibv_gid_entry *gids; /* those in use; valid until the next update */
	size_t gid_count;
};

struct rs_rdma_device {
	struct rs_list node;
	char name[IBV_SYSFS_NAME_MAX];
	uint64_t guid; /* in host order. It may be 0, or another's: only the pointer tells apart */
	int numa_node; /* -1 if unknown */
	/* Why it is skipped, or empty. If it is, all below is zero. */
	char problem[RS_RDMA_REASON_SIZE];
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_device_attr limits;
	uint32_t inline_size; /* a small queue pair could be made with so much; at most 256 */
	bool has_srq;
	bool has_windows; /* of type 2 */
	bool can_guard;	  /* a queue pair that is given no remote rights has none */
	bool gone;	  /* removed or failed. One that returns is another rs_rdma_device */
	uint8_t port_count;
	struct rs_rdma_port *ports;
};

/* A local address, and the port that the connection manager takes for it. */
struct rs_rdma_address {
	struct rs_ip ip;
	unsigned int interface; /* its index */
	struct rs_rdma_port *port;
	struct ibv_gid_entry gid; /* the best that stands for it: RoCE v2 before v1 */
};

enum rs_rdma_event {
	RS_RDMA_ADDED,	   /* a new device can be used */
	RS_RDMA_PORT_DOWN, /* @port is no longer active */
	RS_RDMA_PORT_UP,
	RS_RDMA_ADDRESSES, /* the device gained or lost addresses, or their GIDs changed */
	RS_RDMA_OBJECT,	   /* an event of a queue pair, a completion queue or an SRQ */
	RS_RDMA_GONE	   /* its last event: destroy what was made on it, and release it */
};

struct rs_rdma_notice {
	enum rs_rdma_event event;
	struct rs_rdma_device *device;
	struct rs_rdma_port *port; /* for the two events of a port */
	/*
	 * For RS_RDMA_OBJECT. It is already acknowledged, so a listener may destroy the object, and
	 * one that is told later may only compare the pointers.
	 */
	struct ibv_async_event async;
	void *owner; /* the object's qp_context, cq_context or srq_context */
};

/* Every listener hears of everything. It may unsubscribe itself, and no other, when it is told. */
struct rs_rdma_listener {
	struct rs_list node;
	void (*notify)(struct rs_rdma_listener *listener, const struct rs_rdma_notice *notice);
};

void rs_rdma_subscribe(struct rs_rdma *rdma, struct rs_rdma_listener *listener);
void rs_rdma_unsubscribe(struct rs_rdma_listener *listener);

/* Of struct rs_rdma_device, by @node: the skipped ones too, but none that is gone. */
const struct rs_list *rs_rdma_devices(const struct rs_rdma *rdma);

/*
 * Whoever makes anything on a device holds it. The last release of one that is gone closes its
 * domain and context, and the kernel's removal may wait for that. Connection ids count too. Once
 * the kernel has taken a device away, calls that destroy fail with EIO: go on as if they had not.
 */
void rs_rdma_device_hold(struct rs_rdma_device *device);
void rs_rdma_device_release(struct rs_rdma_device *device);

/* Those that may be used, on ports that are active. Valid until the next update. */
const struct rs_rdma_address *rs_rdma_addresses(const struct rs_rdma *rdma, size_t *count);

/* One of them, or NULL. An @interface of 0 stands for any. */
const struct rs_rdma_address *rs_rdma_find_address(const struct rs_rdma *rdma,
						   const struct rs_ip *ip, unsigned int interface);

/* The port of an @id that is bound, resolved or requested. NULL if it may not be used. */
struct rs_rdma_port *rs_rdma_port_of(const struct rs_rdma *rdma, struct rdma_cm_id *id);

/*
 * The kernel picks a connection's type of GID, and a program cannot. Given the ah_attr that
 * rdma_init_qp_attr() filled for RTR, this warns once if it took RoCE v1 where there is v2.
 */
void rs_rdma_check_gid(const struct rs_rdma_port *port, const struct ibv_ah_attr *route);

/*
 * Returns false if the host has no RDMA device, or if the user's settings leave them all out.
 * Otherwise @reason says why none carries an address, or is empty if one does.
 */
bool rs_rdma_explain(const struct rs_rdma *rdma, char reason[RS_RDMA_REASON_SIZE]);

/* Why @port carries no address, such as "it is down"; NULL if it carries one. */
const char *rs_rdma_port_problem(const struct rs_rdma *rdma, const struct rs_rdma_port *port);

#endif
