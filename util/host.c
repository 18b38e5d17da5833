/* host.c: describing the host. The registry knows what may be used, and the kernel all the rest. */
#include "host.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <limits.h>
#include <rdma/fi_errno.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "channel/role.h"
#include "command.h"
#include "device/probe.h"
#include "device/rdma.h"
#include "device/registry.h"
#include "screen.h"

#define IPV4_PREFIX 96
#define NO_VERBS "FI_RIPSTOP_LINKS leaves out verbs"

struct view {
	struct rs_site site;
	struct rs_registry *allowed;
	struct rs_registry *all; /* with no filter, and no RDMA */
	const struct rs_rdma *rdma;
	struct ifaddrs *entries;
	int fd;
};

const char *rs_host_name(void)
{
	static char name[HOST_NAME_MAX + 1];

	gethostname(name, sizeof(name) - 1);
	return name;
}

unsigned int rs_host_prefix(const struct rs_subnet *subnet)
{
	return subnet->prefix - (rs_ip_is_v4(&subnet->ip) ? IPV4_PREFIX : 0);
}

static bool allows(const struct view *view, enum rs_link_id link)
{
	return view->site.settings.links & (1U << link);
}

static const struct rs_local *best_local(const struct rs_registry *registry, const char *name)
{
	size_t count;
	const struct rs_local *locals = rs_registry_locals(registry, &count);

	for (size_t i = 0; i < count; i++)
		if (!strcmp(locals[i].device->name, name))
			return &locals[i];
	return NULL;
}

/* FI_RIPSTOP_IFACE may name the RDMA device behind an address, which only verbs can tell. */
static bool is_allowed(const struct view *view, const char *name, const struct rs_ip *ip)
{
	size_t count;
	const struct rs_local *locals = rs_registry_locals(view->allowed, &count);

	for (size_t i = 0; i < count && allows(view, RS_LINK_VERBS); i++)
		if (!strcmp(locals[i].device->name, name) && rs_ip_equal(&locals[i].subnet.ip, ip))
			return true;
	return (rs_ip_is_v4(ip) || !rs_ip_is_link_local(ip)) &&
	       rs_interface_filter_allows(&view->site.settings.iface, name, ip);
}

/* An IPv4 address may bear a label, "eth0:1". */
static bool belongs_to(const struct ifaddrs *entry, const char *name)
{
	return strcspn(entry->ifa_name, ":") == strlen(name) &&
	       !strncmp(entry->ifa_name, name, strlen(name));
}

static json_t *describe_address(const struct view *view, const struct ifaddrs *entry,
				const char *name)
{
	const struct rs_rdma_address *carried = NULL;
	char text[RS_IP_TEXT_SIZE];
	struct rs_subnet subnet = { 0 };
	struct rs_ip mask;
	uint16_t port;

	if (!entry->ifa_addr || !entry->ifa_netmask ||
	    !rs_ip_from_sockaddr(entry->ifa_addr, sizeof(union rs_sockaddr), &subnet.ip, &port) ||
	    !rs_ip_from_sockaddr(entry->ifa_netmask, sizeof(union rs_sockaddr), &mask, &port))
		return NULL;
	subnet.prefix = rs_ip_is_v4(&subnet.ip) ? IPV4_PREFIX : 0;
	for (size_t i = subnet.prefix / 8; i < sizeof(mask.bytes); i++)
		subnet.prefix += __builtin_popcount(mask.bytes[i]);

	if (allows(view, RS_LINK_VERBS))
		carried = rs_rdma_find_address(view->rdma, &subnet.ip, if_nametoindex(name));
	return json_pack("{ss si sb so}", "address", rs_ip_format(&subnet.ip, text), "prefix",
			 rs_host_prefix(&subnet), "allowed", is_allowed(view, name, &subnet.ip),
			 "rdma_port",
			 carried ? rs_json_format("%s/%u", carried->port->device->name,
						  carried->port->number)
				 : json_null());
}

static bool any_has(const json_t *addresses, const char *key)
{
	const json_t *address;
	size_t i;

	json_array_foreach(addresses, i, address)
		if (rs_json_get_flag(address, key) || *rs_json_get_text(address, key))
			return true;
	return false;
}

static const char *why_unused(const struct view *view, const char *name, const char *state,
			      const json_t *addresses)
{
	if (!json_array_size(addresses))
		return "it has no address";
	if (!any_has(addresses, "allowed") && view->site.settings.iface.count)
		return "FI_RIPSTOP_IFACE allows none of its addresses";
	if (!strcmp(state, RS_STATE_DOWN))
		return "it is set down";
	if (!strcmp(state, RS_STATE_NO_CARRIER))
		return "it has no carrier";
	if (!best_local(view->allowed, name))
		return "its addresses are link-local or tentative";
	if (!allows(view, RS_LINK_TCP) && !any_has(addresses, "rdma_port"))
		return "FI_RIPSTOP_LINKS leaves out tcp";
	return NULL;
}

static bool has_rdma(const struct view *view, const struct rs_local *local)
{
	return allows(view, RS_LINK_VERBS) && local->device->rdma;
}

/* Whether @local can carry a job's traffic, in @role. */
static bool serves_as(const struct view *view, const struct rs_local *local, enum rs_rail_role role)
{
	return local->device->up && local->device->kind != RS_DEVICE_LOOPBACK &&
	       (allows(view, RS_LINK_TCP) || has_rdma(view, local)) &&
	       rs_role_of_local(&view->site, local) == role;
}

static bool is_far_slower(const struct view *view, const struct rs_local *local)
{
	size_t count;
	const struct rs_local *locals = rs_registry_locals(view->allowed, &count);
	uint64_t speed = local->device->speed;

	for (size_t i = 0; i < count && speed && serves_as(view, local, RS_RAIL_NORMAL); i++)
		if (serves_as(view, &locals[i], RS_RAIL_NORMAL) &&
		    speed * RS_FAR_SLOWER < locals[i].device->speed)
			return true;
	return false;
}

/* As a channel ranks its rails: by role, which far too little speed lowers, and then by link. */
static const char *why_outranked(const struct view *view, const struct rs_local *local,
				 enum rs_rail_role role)
{
	size_t count;
	const struct rs_local *locals = rs_registry_locals(view->allowed, &count);
	bool rdma = false;

	for (const struct rs_local *other = locals; other < locals + count; other++) {
		if (other->device == local->device)
			continue;
		if (role == RS_RAIL_NORMAL && serves_as(view, other, RS_RAIL_PREFERRED))
			return "FI_RIPSTOP_PREFER names another";
		rdma |= has_rdma(view, other) && serves_as(view, other, role) &&
			!is_far_slower(view, other);
	}
	if (is_far_slower(view, local))
		return "another is far faster";
	return rdma && !has_rdma(view, local) ? "another has RDMA" : NULL;
}

static const char *use_of(const struct view *view, const struct rs_local *local,
			  const char **reason)
{
	enum rs_rail_role role = rs_role_of_local(&view->site, local);

	if (rs_ip_is_loopback(&local->subnet.ip)) {
		*reason = "it reaches only this host";
		return "local";
	}
	if (local->device->kind == RS_DEVICE_LOOPBACK) {
		*reason = "an address on loopback serves when all else fails";
		return "standby";
	}
	if (role == RS_RAIL_STANDBY) {
		*reason = local->device->kind == RS_DEVICE_PHYSICAL
				  ? "FI_RIPSTOP_STANDBY names it"
				  : "bridges and tunnels serve when all else fails";
		return "standby";
	}
	*reason = why_outranked(view, local, role);
	if (*reason)
		return "standby";
	return role == RS_RAIL_PREFERRED ? "preferred" : "active";
}

static json_t *describe_interface(const struct view *view, const char *name)
{
	static const char *const kinds[] = {
		[RS_DEVICE_PHYSICAL] = "physical",
		[RS_DEVICE_BRIDGE] = "bridge",
		[RS_DEVICE_TUNNEL] = "tunnel",
		[RS_DEVICE_LOOPBACK] = "loopback",
	};
	const struct rs_local *known = best_local(view->all, name);
	const char *state = RS_STATE_DOWN, *use = "unused", *reason;
	json_t *addresses = json_array();
	struct ifreq request = { 0 };
	uint64_t speed = 0;

	for (const struct ifaddrs *entry = view->entries; entry; entry = entry->ifa_next)
		if (belongs_to(entry, name))
			json_array_append_new(addresses, describe_address(view, entry, name));

	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", name);
	if (!ioctl(view->fd, SIOCGIFFLAGS, &request) && (request.ifr_flags & IFF_UP)) {
		bool up = known ? known->device->up : request.ifr_flags & IFF_RUNNING;

		state = up ? RS_STATE_UP : RS_STATE_NO_CARRIER;
		speed = up ? rs_probe_speed(view->fd, name) : 0;
	}
	if (ioctl(view->fd, SIOCGIFMTU, &request))
		request.ifr_mtu = 0;
	reason = why_unused(view, name, state, addresses);
	if (!reason)
		use = use_of(view, best_local(view->allowed, name), &reason);
	return json_pack("{so ss? ss so so so ss ss?}", "name", rs_json_text(name), "kind",
			 known ? kinds[known->device->kind] : NULL, "state", state,
			 "bits_per_second", rs_json_known(speed), "mtu",
			 rs_json_known(request.ifr_mtu), "addresses", addresses, "use", use,
			 "reason", reason);
}

static json_t *describe_interfaces(const struct view *view)
{
	struct if_nameindex *names = if_nameindex();
	json_t *interfaces = json_array();

	if (!names)
		rs_fail(RS_EXIT_FAILED, "cannot list the interfaces: %s", strerror(errno));
	for (const struct if_nameindex *name = names; name->if_name; name++)
		json_array_append_new(interfaces, describe_interface(view, name->if_name));
	if_freenameindex(names);
	return interfaces;
}

static json_t *describe_gid(const struct ibv_gid_entry *entry)
{
	const char *type = entry->gid_type == IBV_GID_TYPE_ROCE_V2   ? "RoCE v2"
			   : entry->gid_type == IBV_GID_TYPE_ROCE_V1 ? "RoCE v1"
								     : "InfiniBand";
	char text[INET6_ADDRSTRLEN], name[IF_NAMESIZE];

	return json_pack("{si ss ss so}", "index", entry->gid_index, "gid",
			 inet_ntop(AF_INET6, entry->gid.raw, text, sizeof(text)), "type", type,
			 "interface", rs_json_text(if_indextoname(entry->ndev_ifindex, name)));
}

static bool is_chosen(const struct view *view, const struct rs_rdma_port *port, uint32_t index)
{
	size_t count;
	const struct rs_rdma_address *addresses = rs_rdma_addresses(view->rdma, &count);

	for (size_t i = 0; i < count && allows(view, RS_LINK_VERBS); i++)
		if (addresses[i].port == port && addresses[i].gid.gid_index == index)
			return true;
	return false;
}

static json_t *describe_port(const struct view *view, const struct rs_rdma_port *port)
{
	static const char *const states[] = {
		[IBV_PORT_NOP] = "unknown",	  [IBV_PORT_DOWN] = "down",
		[IBV_PORT_INIT] = "initializing", [IBV_PORT_ARMED] = "armed",
		[IBV_PORT_ACTIVE] = "active",
	};
	const char *reason =
		allows(view, RS_LINK_VERBS) ? rs_rdma_port_problem(view->rdma, port) : NO_VERBS;
	bool ethernet = port->attr.link_layer == IBV_LINK_LAYER_ETHERNET;
	json_t *gids = json_array();

	for (size_t i = 0; i < port->gid_count; i++) {
		json_t *gid = describe_gid(&port->gids[i]);

		json_object_set_new(gid, "used",
				    json_boolean(is_chosen(view, port, port->gids[i].gid_index)));
		json_array_append_new(gids, gid);
	}
	return json_pack(
		"{si ss ss so so so ss so}", "number", port->number, "state",
		states[port->attr.state < rs_count_of(states) ? port->attr.state : 0], "link_layer",
		ethernet ? "Ethernet" : "InfiniBand", "bits_per_second", rs_json_known(port->rate),
		"mtu", rs_json_known(port->attr.active_mtu ? 128U << port->attr.active_mtu : 0),
		"gids", gids, "use", reason ? "unused" : "active", "reason", rs_json_text(reason));
}

static json_t *describe_rdma_device(const struct view *view, const struct rs_rdma_device *device)
{
	json_t *ports = json_array();
	uint64_t guid = device->guid;

	for (size_t i = 0; i < device->port_count; i++)
		json_array_append_new(ports, describe_port(view, &device->ports[i]));
	return json_pack(
		"{so so so so so}", "name", rs_json_text(device->name), "guid",
		rs_json_format("%04x:%04x:%04x:%04x", (uint16_t)(guid >> 48),
			       (uint16_t)(guid >> 32), (uint16_t)(guid >> 16), (uint16_t)guid),
		"numa_node", device->numa_node < 0 ? json_null() : json_integer(device->numa_node),
		"reason", rs_json_text(*device->problem ? device->problem : NULL), "ports", ports);
}

static struct rs_registry *open_registry(const struct rs_settings *settings)
{
	struct rs_registry *registry;
	int error = rs_registry_open(settings, &registry);

	if (error)
		rs_fail(RS_EXIT_FAILED, "cannot list the interfaces: %s", fi_strerror(-error));
	return registry;
}

static void open_view(struct view *view, const struct rs_settings *settings)
{
	struct rs_settings other = *settings;

	/* RDMA devices are listed even where the settings leave their link out. */
	other.links |= 1U << RS_LINK_VERBS;
	view->allowed = open_registry(&other);
	view->rdma = rs_registry_rdma(view->allowed);
	other.links = 0;
	other.iface.count = 0;
	view->all = open_registry(&other);
	view->fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (view->fd < 0 || getifaddrs(&view->entries))
		rs_fail(RS_EXIT_FAILED, "cannot list the interfaces: %s", strerror(errno));
}

json_t *rs_host_describe(const struct rs_settings *settings, struct rs_pins *pins)
{
	struct view view = { .site.settings = *settings };
	char problem[RS_RDMA_REASON_SIZE] = "";
	json_t *devices = json_array(), *report;

	open_view(&view, settings);
	rs_list_for_each(device, rs_rdma_devices(view.rdma), struct rs_rdma_device, node)
		json_array_append_new(devices, describe_rdma_device(&view, device));
	if (!allows(&view, RS_LINK_VERBS) || !rs_rdma_explain(view.rdma, problem))
		problem[0] = '\0';
	if (pins)
		rs_registry_resolve_pins(view.allowed, &settings->paths, pins);
	report = json_pack("{so so so so}", "host", rs_json_text(rs_host_name()), "interfaces",
			   describe_interfaces(&view), "rdma_devices", devices, "rdma_problem",
			   rs_json_text(*problem ? problem : NULL));
	freeifaddrs(view.entries);
	close(view.fd);
	rs_registry_close(view.all);
	rs_registry_close(view.allowed);
	return report;
}
