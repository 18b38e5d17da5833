/* gid_pins.c: finding the local behind a GID that is not itself an IP address. */
#include "device/gid_pins.h"

#include <string.h>

#define WHOLE 128

static bool names_it(const struct rs_rdma_address *address, const struct rs_ip *gid)
{
	const struct rs_rdma_port *port = address->port;

	if (port->attr.link_layer == IBV_LINK_LAYER_INFINIBAND)
		return !memcmp(&address->gid.gid, gid, sizeof(*gid));
	for (size_t i = 0; i < port->gid_count; i++)
		if (port->gids[i].ndev_ifindex == address->interface &&
		    !memcmp(&port->gids[i].gid, gid, sizeof(*gid)))
			return true;
	return false;
}

/* Whether @end is a GID that no interface, here or elsewhere, offers as an address. */
static bool is_bare_gid(const struct rs_rdma *rdma, const struct rs_subnet *end)
{
	if (end->prefix != WHOLE || rs_ip_is_v4(&end->ip))
		return false;
	for (size_t i = 0; i < rdma->address_count; i++) {
		const struct ibv_gid_entry *entry = &rdma->addresses[i].gid;

		if (rdma->addresses[i].port->attr.link_layer == IBV_LINK_LAYER_INFINIBAND &&
		    !memcmp(&entry->gid, &end->ip, sizeof(entry->gid.global.subnet_prefix)))
			return true;
	}
	return rs_ip_is_link_local(&end->ip);
}

static const struct rs_local *local_behind(const struct rs_rdma *rdma, const struct rs_subnet *end)
{
	bool bare = is_bare_gid(rdma, end);

	for (size_t i = 0; i < rdma->inventory->local_count; i++) {
		const struct rs_local *local = &rdma->inventory->locals[i];
		const struct rs_rdma_address *address =
			rs_rdma_find_address(rdma, &local->subnet.ip, local->device->index);

		if (bare ? address && names_it(address, &end->ip)
			 : rs_subnet_contains(end, &local->subnet.ip))
			return local;
	}
	return NULL;
}

void rs_gid_pin_resolve(const struct rs_rdma *rdma, struct rs_pin *pin)
{
	struct rs_subnet *ends[] = { &pin->destination, &pin->source };
	const struct rs_local *locals[] = {
		local_behind(rdma, ends[0]),
		pin->has_source ? local_behind(rdma, ends[1]) : NULL,
	};

	for (size_t i = 0; i < (pin->has_source ? 2 : 1); i++) {
		if (!is_bare_gid(rdma, ends[i]))
			continue;
		if (locals[i])
			*ends[i] = (struct rs_subnet){ locals[i]->subnet.ip, WHOLE };
		else if (locals[!i])
			*ends[i] = locals[!i]->subnet;
	}
}
