/* carriers.c: which RDMA port carries which of the host's addresses. */
#include <endian.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "device/roster.h"

struct survey {
	struct rs_rdma *rdma;
	struct rs_rdma_address *found;
	size_t count;
	bool settled;
};

const struct rs_rdma_address *rs_rdma_addresses(const struct rs_rdma *rdma, size_t *count)
{
	*count = rdma->address_count;
	return rdma->addresses;
}

const struct rs_rdma_address *rs_rdma_find_address(const struct rs_rdma *rdma,
						   const struct rs_ip *ip, unsigned int interface)
{
	for (size_t i = 0; i < rdma->address_count; i++) {
		const struct rs_rdma_address *address = &rdma->addresses[i];

		if (rs_ip_equal(&address->ip, ip) &&
		    (!interface || address->interface == interface))
			return address;
	}
	return NULL;
}

/* Before Linux 5.8, librdmacm knows a device only by its GUID, and may name its twin. */
static struct rs_rdma_port *port_behind(const struct rs_rdma *rdma, const struct rdma_cm_id *id)
{
	struct rs_rdma_port *twin = NULL;
	uint64_t guid;

	if (!id->verbs || !id->port_num)
		return NULL;
	guid = be64toh(rs_ibv.get_device_guid(id->verbs->device));
	rs_list_for_each(adapter, &rdma->devices, struct rs_adapter, device.node) {
		struct rs_rdma_port *port;

		if (adapter->device.guid != guid || id->port_num > adapter->device.port_count)
			continue;
		port = &adapter->device.ports[id->port_num - 1];
		if (!rs_port_has_gid(port, &id->route.addr.addr.ibaddr.sgid))
			continue;
		if (adapter->identity == id->verbs->device)
			return port;
		twin = port;
	}
	return twin;
}

struct rs_rdma_port *rs_rdma_port_of(const struct rs_rdma *rdma, struct rdma_cm_id *id)
{
	struct rs_rdma_port *port = port_behind(rdma, id);
	struct rs_ip ip;
	uint16_t number;

	if (!port || !port->active ||
	    !rs_ip_from_sockaddr(rdma_get_local_addr(id), sizeof(union rs_sockaddr), &ip, &number))
		return NULL;
	return rs_rdma_find_address(rdma, &ip, 0) ? port : NULL;
}

void rs_rdma_check_gid(const struct rs_rdma_port *port, const struct ibv_ah_attr *route)
{
	static atomic_flag warned = ATOMIC_FLAG_INIT;
	const struct ibv_gid_entry *taken = NULL;
	struct rs_device interface = { 0 };
	struct rs_ip ip;

	for (size_t i = 0; route->is_global && i < port->gid_count; i++)
		if (port->gids[i].gid_index == route->grh.sgid_index)
			taken = &port->gids[i];
	if (!taken || taken->gid_type != IBV_GID_TYPE_ROCE_V1)
		return;
	interface.index = taken->ndev_ifindex;
	memcpy(&ip, &taken->gid, sizeof(ip));
	taken = rs_port_gid_for(port, &interface, &ip);
	if (taken && taken->gid_type == IBV_GID_TYPE_ROCE_V2 && !atomic_flag_test_and_set(&warned))
		rs_log_user(
			"%s: a connection uses RoCE v1, which cannot be routed, though the port "
			"has v2: on the calling host, write \"RoCE v2\" to "
			"/sys/kernel/config/rdma_cm/DEVICE/ports/PORT/default_roce_mode",
			port->device->name);
}

/*
 * Whether the kernel can use @port for @address is asked of the kernel: it may prefer another
 * device on the same interface, want a type of GID that the port lacks, or have no connection
 * manager.
 */
static bool confirm(struct survey *survey, const struct rs_rdma_address *address)
{
	struct rs_rdma *rdma = survey->rdma;
	const struct rs_rdma_address *known =
		rs_rdma_find_address(rdma, &address->ip, address->interface);
	struct rs_port_notes *notes = rs_port_notes(address->port);
	char text[RS_IP_TEXT_SIZE];
	struct rdma_cm_id *id;
	int error;

	if (known && known->port == address->port &&
	    !memcmp(&known->gid, &address->gid, sizeof(known->gid)))
		return true;
	error = rs_sentinels_bind(&rdma->sentinels, &address->ip, &id);
	if (!error && port_behind(rdma, id) == address->port)
		return true;
	rs_ip_format(&address->ip, text);
	if (!error)
		snprintf(notes->problem, sizeof(notes->problem), "the kernel gives %s to %.32s",
			 text, id->verbs->device->name);
	else if (rdma->sentinels.channel)
		snprintf(notes->problem, sizeof(notes->problem),
			 "the connection manager cannot bind %s: %s", text, strerror(-error));
	else
		snprintf(notes->problem, sizeof(notes->problem),
			 "cannot open /dev/infiniband/rdma_cm: %s (is the module rdma_ucm loaded?)",
			 strerror(-error));
	survey->settled &= !error;
	rdma->starved |= error == -ENOMEM;
	return false;
}

static void try_port(struct survey *survey, struct rs_rdma_port *port,
		     const struct rs_device *interface, const struct rs_ip *ip,
		     struct rs_carrier *carrier)
{
	const struct ibv_gid_entry *gid = rs_port_gid_for(port, interface, ip);
	struct rs_rdma_address address = { .ip = *ip, .interface = interface->index, .port = port };

	if (!gid)
		return;
	if (!rs_inventory_allows(survey->rdma->inventory, interface, ip, port->device->name)) {
		rs_port_notes(port)->left_out = true;
		return;
	}
	address.gid = *gid;
	snprintf(carrier->name, sizeof(carrier->name), "%s", port->device->name);
	carrier->works = port->active && confirm(survey, &address);
	if (!carrier->works)
		return;
	carrier->rate = port->rate;
	survey->found[survey->count++] = address;
}

static void find_carrier(void *context, const struct rs_device *interface, const struct rs_ip *ip,
			 struct rs_carrier *carrier)
{
	struct survey *survey = context;

	rs_list_for_each(device, &survey->rdma->devices, struct rs_rdma_device, node) {
		for (size_t i = 0; survey->found && !carrier->works && i < device->port_count; i++)
			try_port(survey, &device->ports[i], interface, ip, carrier);
	}
}

static bool is_same(const struct rs_rdma_address *a, const struct rs_rdma_address *b)
{
	return rs_ip_equal(&a->ip, &b->ip) && a->interface == b->interface && a->port == b->port &&
	       !memcmp(&a->gid, &b->gid, sizeof(a->gid));
}

static void mark_missing(const struct rs_rdma_address *these, size_t count,
			 const struct rs_rdma_address *among, size_t among_count)
{
	for (size_t i = 0; i < count; i++) {
		size_t j = 0;

		while (j < among_count && !is_same(&these[i], &among[j]))
			j++;
		if (j == among_count)
			rs_adapter_of(these[i].port->device)->addresses_changed = true;
	}
}

bool rs_carriers_survey(struct rs_rdma *rdma)
{
	/* With no memory it finds none: the old ones may point at devices that are gone. */
	struct survey survey = {
		.rdma = rdma,
		.found = calloc(rdma->inventory->address_count + 1, sizeof(*survey.found)),
	};

	survey.settled = survey.found;
	rdma->starved |= !survey.found;
	rs_list_for_each(adapter, &rdma->devices, struct rs_adapter, device.node) {
		for (size_t i = 0; i < adapter->device.port_count; i++) {
			adapter->notes[i].left_out = false;
			adapter->notes[i].problem[0] = '\0';
		}
	}
	rs_inventory_find_carriers(rdma->inventory, find_carrier, &survey);
	mark_missing(survey.found, survey.count, rdma->addresses, rdma->address_count);
	mark_missing(rdma->addresses, rdma->address_count, survey.found, survey.count);
	free(rdma->addresses);
	rdma->addresses = survey.found;
	rdma->address_count = survey.count;
	return survey.settled;
}

const char *rs_rdma_port_problem(const struct rs_rdma *rdma, const struct rs_rdma_port *port)
{
	const struct rs_port_notes *notes = rs_port_notes(port);

	for (size_t i = 0; i < rdma->address_count; i++)
		if (rdma->addresses[i].port == port)
			return NULL;
	if (port->attr.state == IBV_PORT_INIT || port->attr.state == IBV_PORT_ARMED)
		return "it waits for a subnet manager";
	if (!port->active)
		return "it is down";
	if (notes->problem[0])
		return notes->problem;
	if (notes->left_out)
		return "FI_RIPSTOP_IFACE allows none of its addresses";
	return port->attr.link_layer == IBV_LINK_LAYER_INFINIBAND
		       ? "no IPoIB interface on it is up with an IP address"
		       : "no interface on it is up with an IP address";
}

static void add_reason(char reason[RS_RDMA_REASON_SIZE], const char *device, unsigned int port,
		       const char *problem)
{
	size_t length = strlen(reason);
	char number[24] = "";

	if (port)
		snprintf(number, sizeof(number), " port %u", port);
	if (snprintf(reason + length, RS_RDMA_REASON_SIZE - length, "%s%s%s: %s",
		     length ? "; " : "", device, number,
		     problem) >= (int)(RS_RDMA_REASON_SIZE - length))
		memcpy(reason + RS_RDMA_REASON_SIZE - sizeof("..."), "...", sizeof("..."));
}

bool rs_rdma_explain(const struct rs_rdma *rdma, char reason[RS_RDMA_REASON_SIZE])
{
	bool forbidden = false;

	reason[0] = '\0';
	if (rdma->address_count)
		return true;
	memcpy(reason, rdma->problem, RS_RDMA_REASON_SIZE);
	rs_list_for_each(adapter, &rdma->devices, struct rs_adapter, device.node) {
		const struct rs_rdma_device *device = &adapter->device;

		if (device->problem[0] && !adapter->left_out)
			add_reason(reason, device->name, 0, device->problem);
		for (size_t i = 0; i < device->port_count; i++) {
			if (adapter->notes[i].left_out && !adapter->notes[i].problem[0])
				forbidden = true;
			else
				add_reason(reason, device->name, i + 1,
					   rs_rdma_port_problem(rdma, &device->ports[i]));
		}
	}
	/* A port that would work is then unused by choice, whatever ails the others. */
	if (forbidden)
		reason[0] = '\0';
	return reason[0];
}
