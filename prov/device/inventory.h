/* inventory.h: the devices and addresses that are known, and what is yet to be told of them. */
#ifndef RS_DEVICE_INVENTORY_H
#define RS_DEVICE_INVENTORY_H

#include "base/filter.h"
#include "base/list.h"
#include "base/table.h"
#include "device/device.h"

/* It cannot be moved. */
struct rs_inventory {
	struct rs_interface_filter includes, excludes; /* the user's rules of each kind */
	int ioctl_fd; /* any socket of the namespace; it stays its opener's */
	struct rs_list devices;
	struct rs_table by_index;
	struct rs_list touched; /* the devices that may have news */
	unsigned int scan;	/* counts the scans begun */
	struct rs_ip routed[2]; /* the sources of the default routes of IPv6 and IPv4 */
	size_t address_count;
	struct rs_local *locals; /* has room for every address, so that publishing cannot fail */
	size_t local_count;
	size_t local_room;
};

/* An address, as the kernel describes it. */
struct rs_address_facts {
	unsigned int index; /* of its device */
	struct rs_subnet subnet;
	struct rs_ip peer; /* a device can have one address twice, with two peers */
	bool secondary;
};

/* The RDMA device behind an address. */
struct rs_carrier {
	char name[RS_FILTER_NAME_SIZE]; /* empty if there is none */
	bool works;
	uint64_t rate; /* of its port */
};

/* Fills @carrier, which starts as zero. */
typedef void rs_carrier_finder(void *context, const struct rs_device *device,
			       const struct rs_ip *ip, struct rs_carrier *carrier);

void rs_inventory_init(struct rs_inventory *inventory, const struct rs_interface_filter *filter);

/* Marks every device gone, tells nobody, and frees those that are not held. */
void rs_inventory_destroy(struct rs_inventory *inventory);

/*
 * Each adds or updates, and returns 0 or -FI_ENOMEM. The speed, gone and rdma fields of a
 * device's @facts are not read. An address of an unknown device is ignored.
 */
int rs_inventory_put_device(struct rs_inventory *inventory, const struct rs_device *facts);
int rs_inventory_put_address(struct rs_inventory *inventory, const struct rs_address_facts *facts);

/* @source is what the default route of its family sends from. */
void rs_inventory_put_route(struct rs_inventory *inventory, const struct rs_ip *source);

/* Each does nothing if there is no such thing. */
void rs_inventory_drop_device(struct rs_inventory *inventory, unsigned int index);
void rs_inventory_drop_address(struct rs_inventory *inventory,
			       const struct rs_address_facts *facts);

/* The end of a scan drops all that was not put since its beginning. It may be left unended. */
void rs_inventory_begin_scan(struct rs_inventory *inventory);
void rs_inventory_end_scan(struct rs_inventory *inventory);

/*
 * Whether the rules allow @ip of @device, by its own name or by that of its RDMA device, @carrier.
 * To exclude an RDMA device leaves its interfaces to TCP.
 */
bool rs_inventory_allows(const struct rs_inventory *inventory, const struct rs_device *device,
			 const struct rs_ip *ip, const char *carrier);
bool rs_inventory_excludes_carrier(const struct rs_inventory *inventory, const char *carrier);

/*
 * Asks @find about each address that could be a local. An address keeps the name of a carrier that
 * it has lost, so that what the rules allowed by that name is still there to fall back on.
 */
void rs_inventory_find_carriers(struct rs_inventory *inventory, rs_carrier_finder *find,
				void *context);

/* Brings the locals up to date, then tells @changed, unless NULL, what is new since last time. */
void rs_inventory_publish(struct rs_inventory *inventory, rs_device_changed *changed,
			  void *context);

#endif
