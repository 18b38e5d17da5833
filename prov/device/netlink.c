/* netlink.c: asking for links and addresses, and reading the kernel's messages about them. */
#include "device/netlink.h"

#include <endian.h>
#include <errno.h>
#include <libmnl/libmnl.h>
#include <linux/if.h>
#include <linux/if_infiniband.h>
#include <linux/rtnetlink.h>
#include <rdma/fi_errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define SCAN_ATTEMPTS 4

static int open_socket(int flags, unsigned int groups, struct mnl_socket **opened)
{
	int error;

	*opened = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC | flags);
	if (!*opened)
		return -errno;
	if (!mnl_socket_bind(*opened, groups, MNL_SOCKET_AUTOPID))
		return 0;
	error = -errno;
	mnl_socket_close(*opened);
	return error;
}

int rs_netlink_open(struct rs_netlink *netlink)
{
	int error =
		open_socket(SOCK_NONBLOCK, RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR,
			    &netlink->events);

	if (error)
		return error;
	error = open_socket(0, 0, &netlink->queries);
	if (error)
		mnl_socket_close(netlink->events);
	return error;
}

void rs_netlink_close(struct rs_netlink *netlink)
{
	mnl_socket_close(netlink->queries);
	mnl_socket_close(netlink->events);
}

static const char *text_of(const struct nlattr *attribute)
{
	return mnl_attr_validate(attribute, MNL_TYPE_NUL_STRING) ? "" : mnl_attr_get_str(attribute);
}

static const char *driver_in(const struct nlattr *link_info)
{
	const struct nlattr *attribute;

	mnl_attr_for_each_nested(attribute, link_info) {
		if (mnl_attr_get_type(attribute) == IFLA_INFO_KIND)
			return text_of(attribute);
	}
	return "";
}

static enum rs_device_kind kind_of(const char *driver, unsigned int flags)
{
	/* A dummy is no tunnel, but its addresses are as unlikely to reach this host. */
	static const char *const tunnels[] = {
		"bareudp",   "dummy",  "erspan",    "geneve", "gre",	   "gretap",
		"ip6erspan", "ip6gre", "ip6gretap", "ip6tnl", "ipip",	   "sit",
		"tun",	     "vti",    "vti6",	    "vxlan",  "wireguard", "xfrm",
	};

	if (flags & IFF_LOOPBACK)
		return RS_DEVICE_LOOPBACK;
	if (!strcmp(driver, "bridge") || !strcmp(driver, "openvswitch"))
		return RS_DEVICE_BRIDGE;
	for (size_t i = 0; i < rs_count_of(tunnels); i++)
		if (!strcmp(driver, tunnels[i]))
			return RS_DEVICE_TUNNEL;
	return flags & IFF_POINTOPOINT ? RS_DEVICE_TUNNEL : RS_DEVICE_PHYSICAL;
}

/* An IPoIB address is a queue pair's number and a GID, which ends in the port's GUID. */
static uint64_t port_guid_in(const struct nlattr *address)
{
	uint64_t guid;

	if (mnl_attr_get_payload_len(address) != INFINIBAND_ALEN)
		return 0;
	memcpy(&guid, (char *)mnl_attr_get_payload(address) + INFINIBAND_ALEN - sizeof(guid),
	       sizeof(guid));
	return be64toh(guid);
}

/* The structure grows from kernel to kernel. */
static uint64_t bytes_received_in(const struct nlattr *statistics)
{
	struct rtnl_link_stats64 counts = { 0 };

	memcpy(&counts, mnl_attr_get_payload(statistics),
	       rs_min(sizeof(counts), mnl_attr_get_payload_len(statistics)));
	return counts.rx_bytes;
}

static int apply_link(const struct nlmsghdr *message, struct rs_inventory *inventory)
{
	const struct ifinfomsg *link = mnl_nlmsg_get_payload(message);
	struct rs_device device = { 0 };
	const struct nlattr *attribute;
	const char *driver = "";

	/* A bridge speaks of its ports in the same messages, and "deletes" one that leaves it. */
	if (mnl_nlmsg_get_payload_len(message) < sizeof(*link) || link->ifi_family != AF_UNSPEC)
		return 0;
	if (message->nlmsg_type == RTM_DELLINK) {
		rs_inventory_drop_device(inventory, link->ifi_index);
		return 0;
	}
	mnl_attr_for_each(attribute, message, sizeof(*link)) {
		uint16_t type = mnl_attr_get_type(attribute);

		if (type == IFLA_IFNAME)
			snprintf(device.name, sizeof(device.name), "%s", text_of(attribute));
		else if (type == IFLA_MTU && !mnl_attr_validate(attribute, MNL_TYPE_U32))
			device.mtu = mnl_attr_get_u32(attribute);
		else if (type == IFLA_LINKINFO)
			driver = driver_in(attribute);
		else if (type == IFLA_ADDRESS)
			device.port_guid = port_guid_in(attribute);
		else if (type == IFLA_STATS64)
			device.received = bytes_received_in(attribute);
	}
	/* A wireless driver's events come as link messages too, but do not describe the link. */
	if (!device.mtu)
		return 0;
	device.index = link->ifi_index;
	device.enabled = link->ifi_flags & IFF_UP;
	/* IFF_RUNNING says the same, but up to a second later. */
	device.up =
		device.enabled && (link->ifi_flags & (IFF_LOWER_UP | IFF_DORMANT)) == IFF_LOWER_UP;
	device.kind = kind_of(driver, link->ifi_flags);
	return rs_inventory_put_device(inventory, &device);
}

static struct rs_ip ip_in(const struct nlattr *attribute)
{
	struct rs_ip ip = { 0 };

	if (mnl_attr_get_payload_len(attribute) == sizeof(struct in_addr))
		return rs_ip_from_v4(mnl_attr_get_payload(attribute));
	if (mnl_attr_get_payload_len(attribute) == sizeof(ip.bytes))
		memcpy(ip.bytes, mnl_attr_get_payload(attribute), sizeof(ip.bytes));
	return ip;
}

static int apply_address(const struct nlmsghdr *message, struct rs_inventory *inventory)
{
	const struct ifaddrmsg *address = mnl_nlmsg_get_payload(message);
	struct rs_address_facts facts = { 0 };
	const struct nlattr *attribute;

	if (mnl_nlmsg_get_payload_len(message) < sizeof(*address) ||
	    (address->ifa_family != AF_INET && address->ifa_family != AF_INET6))
		return 0;
	mnl_attr_for_each(attribute, message, sizeof(*address)) {
		if (mnl_attr_get_type(attribute) == IFA_LOCAL)
			facts.subnet.ip = ip_in(attribute);
		else if (mnl_attr_get_type(attribute) == IFA_ADDRESS)
			facts.peer = ip_in(attribute);
	}
	/* IFA_ADDRESS is the far end only where IFA_LOCAL comes with it. */
	if (rs_ip_is_unspecified(&facts.subnet.ip))
		facts.subnet.ip = facts.peer;
	facts.index = address->ifa_index;
	facts.subnet.prefix = address->ifa_prefixlen + (address->ifa_family == AF_INET ? 96 : 0);
	facts.secondary = address->ifa_flags & (IFA_F_SECONDARY | IFA_F_DEPRECATED);
	if (message->nlmsg_type == RTM_NEWADDR &&
	    !(address->ifa_flags & (IFA_F_TENTATIVE | IFA_F_DADFAILED)))
		return rs_inventory_put_address(inventory, &facts);
	rs_inventory_drop_address(inventory, &facts);
	return 0;
}

static void apply_route(const struct nlmsghdr *message, struct rs_inventory *inventory)
{
	const struct nlattr *attribute;

	mnl_attr_for_each(attribute, message, sizeof(struct rtmsg)) {
		struct rs_ip source = ip_in(attribute);

		if (mnl_attr_get_type(attribute) == RTA_PREFSRC)
			rs_inventory_put_route(inventory, &source);
	}
}

/* Both kinds of last message begin with an error number, which may be 0. */
static int error_in(const struct nlmsghdr *message)
{
	int error = 0;

	if (mnl_nlmsg_get_payload_len(message) >= sizeof(error))
		memcpy(&error, mnl_nlmsg_get_payload(message), sizeof(error));
	return error;
}

/*
 * Applies the messages in the buffer, and sets *@ended at the last of an answer. Returns the first
 * error. mnl_cb_run() would stop there, and leave the rest of an answer for the next query to find.
 */
static int apply_buffer(const struct rs_netlink *netlink, int length,
			struct rs_inventory *inventory, bool *ended)
{
	int first_error = 0;

	for (const struct nlmsghdr *message = (const void *)netlink->buffer;
	     mnl_nlmsg_ok(message, length); message = mnl_nlmsg_next(message, &length)) {
		int error = 0;

		switch (message->nlmsg_type) {
		case RTM_NEWLINK:
		case RTM_DELLINK:
			error = apply_link(message, inventory);
			break;
		case RTM_NEWADDR:
		case RTM_DELADDR:
			error = apply_address(message, inventory);
			break;
		case RTM_NEWROUTE:
			apply_route(message, inventory);
			break;
		case NLMSG_DONE:
		case NLMSG_ERROR:
			error = error_in(message);
			*ended = true;
			break;
		}
		if (!error && (message->nlmsg_flags & NLM_F_DUMP_INTR))
			error = -FI_EINTR;
		if (!first_error)
			first_error = error;
	}
	return first_error;
}

static int fill_buffer(struct rs_netlink *netlink, struct mnl_socket *from)
{
	ssize_t length = TEMP_FAILURE_RETRY(
		mnl_socket_recvfrom(from, netlink->buffer, sizeof(netlink->buffer)));

	return length < 0 ? -errno : (int)length;
}

static int ask(struct rs_netlink *netlink, const struct nlmsghdr *request,
	       struct rs_inventory *inventory)
{
	bool ended = false;
	int first_error = 0;

	if (mnl_socket_sendto(netlink->queries, request, request->nlmsg_len) < 0)
		return -errno;
	while (!ended) {
		int length = fill_buffer(netlink, netlink->queries);
		int error;

		if (length < 0)
			return length;
		error = apply_buffer(netlink, length, inventory, &ended);
		if (!first_error)
			first_error = error;
	}
	return first_error;
}

static int query(struct rs_netlink *netlink, uint16_t type, size_t header_size,
		 struct rs_inventory *inventory)
{
	struct nlmsghdr *request = mnl_nlmsg_put_header(netlink->buffer);

	request->nlmsg_type = type;
	request->nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP;
	mnl_nlmsg_put_extra_header(request, header_size);
	return ask(netlink, request, inventory);
}

void rs_netlink_read_routes(struct rs_netlink *netlink, struct rs_inventory *inventory)
{
	/* Only a default route leads to these, which are reserved for documentation. */
	static const struct {
		uint8_t family, size, bytes[16];
	} nowhere[] = { { AF_INET, 4, { 203, 0, 113, 1 } },
			{ AF_INET6, 16, { 0x20, 0x01, 0x0d, 0xb8, [15] = 1 } } };

	memset(inventory->routed, 0, sizeof(inventory->routed));
	for (size_t i = 0; i < rs_count_of(nowhere); i++) {
		struct nlmsghdr *request = mnl_nlmsg_put_header(netlink->buffer);
		struct rtmsg *route = mnl_nlmsg_put_extra_header(request, sizeof(*route));

		request->nlmsg_type = RTM_GETROUTE;
		request->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK;
		route->rtm_family = nowhere[i].family;
		route->rtm_dst_len = nowhere[i].size * 8;
		mnl_attr_put(request, RTA_DST, nowhere[i].size, nowhere[i].bytes);
		ask(netlink, request, inventory);
	}
}

int rs_netlink_scan(struct rs_netlink *netlink, struct rs_inventory *inventory)
{
	int error = -FI_EINTR;

	for (int attempt = 0; attempt < SCAN_ATTEMPTS && error == -FI_EINTR; attempt++) {
		rs_inventory_begin_scan(inventory);
		error = query(netlink, RTM_GETLINK, sizeof(struct ifinfomsg), inventory);
		/* Even after an interrupted list of links, so that the last attempt is of use. */
		if (!error || error == -FI_EINTR) {
			int second =
				query(netlink, RTM_GETADDR, sizeof(struct ifaddrmsg), inventory);

			error = second ? second : error;
		}
	}
	/* What a faulty scan missed may well be there. */
	if (!error)
		rs_inventory_end_scan(inventory);
	return error;
}

int rs_netlink_receive(struct rs_netlink *netlink, struct rs_inventory *inventory)
{
	int length = fill_buffer(netlink, netlink->events);
	bool ended;

	/* ENOSPC is libmnl's word for a message that was cut short. */
	if (length == -ENOBUFS || length == -ENOSPC)
		return -FI_EOVERRUN;
	if (length < 0)
		return length;
	return inventory && apply_buffer(netlink, length, inventory, &ended) ? -FI_EOVERRUN : 0;
}
