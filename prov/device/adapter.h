/* adapter.h: opening one RDMA device, and reading its ports. */
#ifndef RS_DEVICE_ADAPTER_H
#define RS_DEVICE_ADAPTER_H

#include "device/rdma.h"

/* What is known of a port beyond what everybody may read. */
struct rs_port_notes {
	bool told_active;
	bool went_down; /* since the last telling, though it may be back */
	bool left_out;	/* the settings forbid an address that it would carry */
	char problem[RS_RDMA_REASON_SIZE / 2];
};

struct rs_adapter {
	struct rs_rdma_device device;
	struct ibv_device *identity; /* libibverbs has one for each life of a device */
	size_t holds;
	struct rs_port_notes *notes; /* one for each port */
	bool left_out;		     /* by the settings */
	bool starved;		     /* its ports could not be read for lack of memory */
	bool hopeless;		     /* its problem will not pass */
	bool stale;		     /* its ports are to be read again */
	bool failed;
	bool announced;
	bool addresses_changed;
};

static inline struct rs_adapter *rs_adapter_of(struct rs_rdma_device *device)
{
	return rs_container_of(device, struct rs_adapter, device);
}

static inline struct rs_port_notes *rs_port_notes(const struct rs_rdma_port *port)
{
	return &rs_adapter_of(port->device)->notes[port->number - 1];
}

/* Named, held once, and not yet open. NULL for lack of memory. */
struct rs_adapter *rs_adapter_create(struct ibv_device *identity);

/* Returns false, with the device's problem set, if it cannot be used. */
bool rs_adapter_open(struct rs_adapter *adapter);

/* Returns 0 or a negative errno. After an error, what could not be read stays as it was. */
int rs_adapter_read_ports(struct rs_adapter *adapter);

/* The best entry that stands for @ip of @interface, or NULL. */
const struct ibv_gid_entry *rs_port_gid_for(const struct rs_rdma_port *port,
					    const struct rs_device *interface,
					    const struct rs_ip *ip);

bool rs_port_has_gid(const struct rs_rdma_port *port, const void *gid);

#endif
