/* roster.h: the state behind rdma.h, and how the registry keeps it current. */
#ifndef RS_DEVICE_ROSTER_H
#define RS_DEVICE_ROSTER_H

#include "device/adapter.h"
#include "device/inventory.h"
#include "device/sentinel.h"

/* It cannot be moved. */
struct rs_rdma {
	bool starved; /* a look has missed something for lack of memory */
	struct rs_inventory *inventory;
	struct rs_list devices;
	struct rs_list departed; /* gone, and yet to be told */
	struct rs_list listeners;
	struct ibv_device **listed; /* it keeps the adapters' identities allocated */
	struct rs_sentinels sentinels;
	struct rs_rdma_address *addresses;
	size_t address_count;
	char problem[RS_RDMA_REASON_SIZE]; /* why the host's devices could not be listed */
	int epoll;			   /* -1 until it is started */
	int hotplug;
	int timer; /* made when first needed */
	unsigned int retries;
	bool ever_found;
};

void rs_roster_init(struct rs_rdma *rdma, struct rs_inventory *inventory);
void rs_roster_destroy(struct rs_rdma *rdma);

/* Finds the devices. @epoll is readable from then on when a refresh is due, or when @fd is. */
int rs_roster_start(struct rs_rdma *rdma, int fd);

/* Takes in what has changed, and marks it in the inventory. It tells only of objects' events. */
void rs_roster_refresh(struct rs_rdma *rdma, bool interfaces_changed);

/* Tells the listeners the rest. */
void rs_roster_publish(struct rs_rdma *rdma);

/* Finds the port behind each address of the inventory. False: it is worth trying again. */
bool rs_carriers_survey(struct rs_rdma *rdma);

#endif
