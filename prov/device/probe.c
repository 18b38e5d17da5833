/* probe.c: the ioctls for an interface's speed and its IPv4 addresses. */
#include "device/probe.h"

#include <errno.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <rdma/fi_errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

#include "device/inventory.h"

#define MEGABIT UINT64_C(1000000)

uint64_t rs_probe_speed(int fd, const char *name)
{
	/* Its successor adds only link modes, and takes two calls. */
	struct ethtool_cmd command = { .cmd = ETHTOOL_GSET };
	struct ifreq request = { .ifr_data = (void *)&command };
	uint32_t megabits;

	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", name);
	if (ioctl(fd, SIOCETHTOOL, &request))
		return 0;
	megabits = (uint32_t)command.speed_hi << 16 | command.speed;
	/* Some drivers say "unknown" in the low half alone. */
	return megabits == (uint32_t)SPEED_UNKNOWN || megabits == UINT16_MAX ? 0
									     : megabits * MEGABIT;
}

static struct rs_ip ip_of(const struct sockaddr *address)
{
	return rs_ip_from_v4((const char *)address + offsetof(struct sockaddr_in, sin_addr));
}

static enum rs_device_kind kind_of(unsigned int flags)
{
	if (flags & IFF_LOOPBACK)
		return RS_DEVICE_LOOPBACK;
	return flags & IFF_POINTOPOINT ? RS_DEVICE_TUNNEL : RS_DEVICE_PHYSICAL;
}

static int put_listed(int fd, const struct ifreq *listed, struct rs_inventory *inventory)
{
	struct ifreq index = *listed, flags = *listed, mtu = *listed, mask = *listed;
	struct rs_address_facts address = { .subnet.ip = ip_of(&listed->ifr_addr) };
	struct rs_device device = { 0 };
	struct rs_ip mask_ip;
	int error;

	/* It was removed after it was listed. */
	if (ioctl(fd, SIOCGIFINDEX, &index) || ioctl(fd, SIOCGIFFLAGS, &flags) ||
	    ioctl(fd, SIOCGIFMTU, &mtu) || ioctl(fd, SIOCGIFNETMASK, &mask))
		return 0;
	/* An address may be listed under a label, such as eth0:1. */
	memcpy(device.name, listed->ifr_name, strcspn(listed->ifr_name, ":"));
	device.index = index.ifr_ifindex;
	device.mtu = mtu.ifr_mtu;
	device.enabled = flags.ifr_flags & IFF_UP;
	device.up = device.enabled && (flags.ifr_flags & IFF_RUNNING);
	device.kind = kind_of(flags.ifr_flags);
	address.index = device.index;
	address.subnet.prefix = 96;
	mask_ip = ip_of(&mask.ifr_netmask);
	for (size_t i = 96 / 8; i < sizeof(mask_ip.bytes); i++)
		address.subnet.prefix += __builtin_popcount(mask_ip.bytes[i]);
	error = rs_inventory_put_device(inventory, &device);
	return error ? error : rs_inventory_put_address(inventory, &address);
}

int rs_probe_scan(int fd, struct rs_inventory *inventory)
{
	struct ifconf list = { 0 };
	int error;

	/* With no buffer, the kernel says how large one must be. */
	if (ioctl(fd, SIOCGIFCONF, &list))
		return -errno;
	if (!list.ifc_len)
		return 0;
	list.ifc_req = calloc(1, list.ifc_len);
	if (!list.ifc_req)
		return -FI_ENOMEM;
	error = ioctl(fd, SIOCGIFCONF, &list) ? -errno : 0;
	for (size_t i = 0; !error && i < list.ifc_len / sizeof(struct ifreq); i++)
		error = put_listed(fd, &list.ifc_req[i], inventory);
	free(list.ifc_req);
	return error;
}
