/* inventory.c: keeping devices and addresses, ranking them, and finding their events. */
#include "device/inventory.h"

#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>

#include "device/probe.h"

struct address {
	struct rs_list node;
	struct rs_address_facts facts;
	struct rs_carrier carrier;
	unsigned int scan; /* the last that saw it */
	bool offered;	   /* it is among the locals */
};

struct entry {
	struct rs_device device;
	size_t holds; /* the inventory has one until it has told that the device is gone */
	struct rs_list node;
	struct rs_table_node by_index;
	struct rs_list touched;
	struct rs_list addresses;
	unsigned int scan;
	bool ever_offered;
	bool told_up;
	bool told_rdma;
	bool locals_changed;
};

void rs_device_hold(struct rs_device *device)
{
	rs_container_of(device, struct entry, device)->holds++;
}

void rs_device_release(struct rs_device *device)
{
	struct entry *entry = rs_container_of(device, struct entry, device);

	if (!--entry->holds)
		free(entry);
}

void rs_inventory_init(struct rs_inventory *inventory, const struct rs_interface_filter *filter)
{
	*inventory = (struct rs_inventory){ .ioctl_fd = -1 };
	for (size_t i = 0; i < filter->count; i++) {
		struct rs_interface_filter *kind =
			filter->rules[i].excludes ? &inventory->excludes : &inventory->includes;

		kind->rules[kind->count++] = filter->rules[i];
	}
	rs_list_init(&inventory->devices);
	rs_table_init(&inventory->by_index);
	rs_list_init(&inventory->touched);
}

void rs_inventory_destroy(struct rs_inventory *inventory)
{
	rs_inventory_begin_scan(inventory);
	rs_inventory_end_scan(inventory);
	rs_inventory_publish(inventory, NULL, NULL);
	rs_table_destroy(&inventory->by_index);
	free(inventory->locals);
}

static struct entry *find_entry(struct rs_inventory *inventory, unsigned int index)
{
	uint64_t hash = rs_hash_word(index);

	rs_table_for_each(entry, &inventory->by_index, hash, struct entry, by_index) {
		if (entry->device.index == index)
			return entry;
	}
	return NULL;
}

static struct address *find_address(struct entry *entry, const struct rs_address_facts *facts)
{
	rs_list_for_each(address, &entry->addresses, struct address, node) {
		if (rs_ip_equal(&address->facts.subnet.ip, &facts->subnet.ip) &&
		    address->facts.subnet.prefix == facts->subnet.prefix &&
		    rs_ip_equal(&address->facts.peer, &facts->peer))
			return address;
	}
	return NULL;
}

static void touch(struct rs_inventory *inventory, struct entry *entry)
{
	if (!rs_list_linked(&entry->touched))
		rs_list_append(&inventory->touched, &entry->touched);
}

int rs_inventory_put_device(struct rs_inventory *inventory, const struct rs_device *facts)
{
	struct entry *entry = find_entry(inventory, facts->index);

	if (!entry) {
		entry = calloc(1, sizeof(*entry));
		if (!entry)
			return -FI_ENOMEM;
		entry->holds = 1;
		rs_list_init(&entry->touched);
		rs_list_init(&entry->addresses);
		rs_list_append(&inventory->devices, &entry->node);
		rs_table_insert(&inventory->by_index, &entry->by_index, rs_hash_word(facts->index));
	}
	entry->device = *facts;
	entry->device.speed = 0;
	entry->device.gone = false;
	entry->scan = inventory->scan;
	touch(inventory, entry);
	return 0;
}

static struct address *add_address(struct rs_inventory *inventory, struct entry *entry)
{
	struct address *address;

	if (inventory->address_count == inventory->local_room) {
		size_t room = 2 * inventory->local_room + 4;
		struct rs_local *locals = realloc(inventory->locals, room * sizeof(*locals));

		if (!locals)
			return NULL;
		inventory->locals = locals;
		inventory->local_room = room;
	}
	address = calloc(1, sizeof(*address));
	if (!address)
		return NULL;
	rs_list_append(&entry->addresses, &address->node);
	inventory->address_count++;
	return address;
}

int rs_inventory_put_address(struct rs_inventory *inventory, const struct rs_address_facts *facts)
{
	struct entry *entry = find_entry(inventory, facts->index);
	struct address *address;

	if (!entry)
		return 0;
	address = find_address(entry, facts);
	if (!address)
		address = add_address(inventory, entry);
	if (!address)
		return -FI_ENOMEM;
	address->facts = *facts;
	address->scan = inventory->scan;
	touch(inventory, entry);
	return 0;
}

void rs_inventory_put_route(struct rs_inventory *inventory, const struct rs_ip *source)
{
	inventory->routed[rs_ip_is_v4(source)] = *source;
}

static void remove_address(struct rs_inventory *inventory, struct entry *entry,
			   struct address *address)
{
	entry->locals_changed |= address->offered;
	touch(inventory, entry);
	inventory->address_count--;
	rs_list_unlink(&address->node);
	free(address);
}

static void remove_entry(struct rs_inventory *inventory, struct entry *entry)
{
	rs_list_for_each_safe(address, &entry->addresses, struct address, node)
		remove_address(inventory, entry, address);
	entry->device.enabled = false;
	entry->device.up = false;
	entry->device.gone = true;
	touch(inventory, entry);
	rs_list_unlink(&entry->node);
	rs_table_remove(&inventory->by_index, &entry->by_index);
}

void rs_inventory_drop_device(struct rs_inventory *inventory, unsigned int index)
{
	struct entry *entry = find_entry(inventory, index);

	if (entry)
		remove_entry(inventory, entry);
}

void rs_inventory_drop_address(struct rs_inventory *inventory, const struct rs_address_facts *facts)
{
	struct entry *entry = find_entry(inventory, facts->index);
	struct address *address = entry ? find_address(entry, facts) : NULL;

	if (address)
		remove_address(inventory, entry, address);
}

void rs_inventory_begin_scan(struct rs_inventory *inventory)
{
	inventory->scan++;
}

void rs_inventory_end_scan(struct rs_inventory *inventory)
{
	rs_list_for_each_safe(entry, &inventory->devices, struct entry, node) {
		rs_list_for_each_safe(address, &entry->addresses, struct address, node) {
			if (address->scan != inventory->scan)
				remove_address(inventory, entry, address);
		}
		if (entry->scan != inventory->scan)
			remove_entry(inventory, entry);
	}
}

bool rs_inventory_allows(const struct rs_inventory *inventory, const struct rs_device *device,
			 const struct rs_ip *ip, const char *carrier)
{
	return rs_interface_filter_allows(&inventory->excludes, device->name, ip) &&
	       (rs_interface_filter_allows(&inventory->includes, device->name, ip) ||
		(carrier[0] && rs_interface_filter_allows(&inventory->includes, carrier, ip)));
}

bool rs_inventory_excludes_carrier(const struct rs_inventory *inventory, const char *carrier)
{
	for (size_t i = 0; i < inventory->excludes.count; i++) {
		const struct rs_interface_filter one = { 1, { inventory->excludes.rules[i] } };

		if (one.rules[0].name[0] &&
		    !rs_interface_filter_allows(&one, carrier, &one.rules[0].subnet.ip))
			return true;
	}
	return false;
}

static bool could_be_local(const struct rs_device *device, const struct rs_ip *ip)
{
	bool needs_scope = !rs_ip_is_v4(ip) && rs_ip_is_link_local(ip);

	return device->enabled && !needs_scope;
}

void rs_inventory_find_carriers(struct rs_inventory *inventory, rs_carrier_finder *find,
				void *context)
{
	rs_list_for_each(entry, &inventory->devices, struct entry, node) {
		rs_list_for_each(address, &entry->addresses, struct address, node) {
			const struct rs_ip *ip = &address->facts.subnet.ip;
			struct rs_carrier found = { 0 }, *known = &address->carrier;

			if (could_be_local(&entry->device, ip))
				find(context, &entry->device, ip, &found);
			if (!found.name[0])
				memcpy(found.name, known->name, sizeof(found.name));
			if (found.works != known->works || found.rate != known->rate ||
			    strcmp(found.name, known->name) != 0)
				touch(inventory, entry);
			*known = found;
		}
	}
}

/* Decides which addresses of a device are locals. */
static void review(struct rs_inventory *inventory, struct entry *entry)
{
	struct rs_device *device = &entry->device;
	uint64_t rate = 0;

	device->rdma = false;
	rs_list_for_each(address, &entry->addresses, struct address, node) {
		const struct rs_ip *ip = &address->facts.subnet.ip;
		bool offered = could_be_local(device, ip) &&
			       rs_inventory_allows(inventory, device, ip, address->carrier.name);

		entry->locals_changed |= offered != address->offered;
		entry->ever_offered |= offered;
		address->offered = offered;
		device->rdma |= offered && address->carrier.works;
		rate = rs_max(rate, address->carrier.rate);
	}
	/* A driver may have to ask its firmware, so the devices that are of no use are spared. */
	if (entry->ever_offered && device->up && !device->speed)
		device->speed = rs_probe_speed(inventory->ioctl_fd, device->name);
	if (!device->speed)
		device->speed = rate;
}

/* Compared field by field; the lower is the better. */
struct rank {
	uint64_t fields[9];
};

static struct rank rank_of(const struct rs_local *local)
{
	const struct rs_device *device = local->device;
	const struct rs_ip *ip = &local->subnet.ip;

	return (struct rank){ {
		rs_ip_is_loopback(ip),
		device->kind == RS_DEVICE_LOOPBACK,
		!device->up,
		rs_ip_is_link_local(ip),
		device->kind,
		UINT64_MAX - device->speed,
		!rs_ip_is_v4(ip),
		local->secondary,
		device->index,
	} };
}

static int compare_locals(const void *first, const void *second)
{
	const struct rs_local *a = first, *b = second;
	struct rank rank_a = rank_of(a), rank_b = rank_of(b);

	for (size_t i = 0; i < rs_count_of(rank_a.fields); i++)
		if (rank_a.fields[i] != rank_b.fields[i])
			return rank_a.fields[i] < rank_b.fields[i] ? -1 : 1;
	return memcmp(&a->subnet, &b->subnet, sizeof(a->subnet));
}

static void gather_locals(struct rs_inventory *inventory)
{
	size_t count = 0;

	rs_list_for_each(entry, &inventory->devices, struct entry, node) {
		rs_list_for_each(address, &entry->addresses, struct address, node) {
			if (address->offered)
				inventory->locals[count++] = (struct rs_local){
					.subnet = address->facts.subnet,
					.device = &entry->device,
					.secondary = address->facts.secondary,
				};
		}
	}
	if (count)
		qsort(inventory->locals, count, sizeof(*inventory->locals), compare_locals);
	inventory->local_count = count;
}

/* A job's launcher, logins and files have come over an interface that leads somewhere. */
static void mark_likeliest(struct rs_inventory *inventory)
{
	struct rs_local *locals = inventory->locals, *busiest = NULL;
	size_t count = inventory->local_count;
	bool has_route = false;

	if (!count)
		return;
	for (struct rs_local *local = locals; local < locals + count; local++) {
		const struct rs_ip *ip = &local->subnet.ip;

		local->likeliest = rs_ip_equal(ip, &inventory->routed[rs_ip_is_v4(ip)]);
		has_route |= local->likeliest;
	}
	/* A VPN may hold the default route, but a container's bridge may be the busiest. */
	for (struct rs_local *local = locals; local < locals + count; local++) {
		const struct rs_device *device = local->device;

		if ((has_route ? device->kind == RS_DEVICE_PHYSICAL
			       : device->kind != RS_DEVICE_LOOPBACK) &&
		    device->up && device->received > (busiest ? busiest->device->received : 0))
			busiest = local;
	}
	for (struct rs_local *local = locals; busiest && local < locals + count; local++) {
		if (local->likeliest && local->device == busiest->device)
			return;
	}
	/* Beside a route's source, one of IPv6 would leave a name no room for the best address. */
	if (busiest && (!has_route || rs_ip_is_v4(&busiest->subnet.ip)))
		busiest->likeliest = true;
}

static void tell(struct entry *entry, rs_device_changed *changed, void *context)
{
	struct rs_device *device = &entry->device;
	const bool due[] = {
		[RS_DEVICE_DOWN] = entry->told_up && !device->up,
		[RS_DEVICE_ADDRESSES] = entry->locals_changed,
		[RS_DEVICE_UP] = !entry->told_up && device->up,
		[RS_DEVICE_RDMA] = entry->told_rdma != device->rdma,
		[RS_DEVICE_GONE] = device->gone,
	};

	entry->told_up = device->up;
	entry->told_rdma = device->rdma;
	entry->locals_changed = false;
	for (enum rs_device_event event = 0; changed && event < rs_count_of(due); event++)
		if (due[event])
			changed(context, device, event);
}

void rs_inventory_publish(struct rs_inventory *inventory, rs_device_changed *changed, void *context)
{
	rs_list_for_each(entry, &inventory->touched, struct entry, touched)
		review(inventory, entry);
	if (!rs_list_empty(&inventory->touched))
		gather_locals(inventory);
	mark_likeliest(inventory);
	rs_list_for_each_safe(entry, &inventory->touched, struct entry, touched) {
		rs_list_remove(&entry->touched);
		if (entry->ever_offered)
			tell(entry, changed, context);
		if (entry->device.gone)
			rs_device_release(&entry->device);
	}
}
