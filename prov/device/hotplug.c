/*
 * hotplug.c: reading uevents.
 *
 * RDMA's own netlink has notifications only since Linux 6.12, tells of a removal only after it has
 * finished, and loads a kernel module on a host that has none.
 */
#include "device/hotplug.h"

#include <errno.h>
#include <linux/netlink.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define KERNEL_GROUP 1

int rs_hotplug_open(void)
{
	struct sockaddr_nl address = { .nl_family = AF_NETLINK, .nl_groups = KERNEL_GROUP };
	int fd =
		socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_KOBJECT_UEVENT);

	if (fd < 0 || !bind(fd, (struct sockaddr *)&address, sizeof(address)))
		return fd;
	close(fd);
	return -1;
}

bool rs_hotplug_drain(int fd)
{
	bool news = false;

	for (;;) {
		/* It begins with the string "ACTION@PATH", and the rest is not needed. */
		char text[1024];
		ssize_t length = recv(fd, text, sizeof(text) - 1, MSG_DONTWAIT);

		if (length <= 0 && (!length || errno != ENOBUFS))
			return news;
		text[length < 0 ? 0 : length] = '\0';
		news |= length < 0 || strstr(text, "/infiniband") || strstr(text, "/rdma_cm");
	}
}
