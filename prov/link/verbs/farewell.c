/*
 * farewell.c: destroying a connection's id, which tells the peer.
 *
 * On Soft-RoCE, one such message through an interface that is set down breaks the kernel's
 * management queue pair for good, and no program can connect on that device again. So there the id
 * is held until the interface is back.
 */
#include <net/if.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "link/verbs/connection.h"

#define LOOK_PERIOD (250 * RS_MILLISECOND)

struct held {
	struct rs_list node;
	struct rdma_cm_id *id;
	unsigned int interface;
};

/* The registry hears of it later than a queue pair fails. */
static bool is_set_down(unsigned int interface)
{
	struct ifreq request = { .ifr_ifindex = (int)interface };
	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	bool down;

	if (fd < 0)
		return false;
	down = !ioctl(fd, SIOCGIFNAME, &request) && !ioctl(fd, SIOCGIFFLAGS, &request) &&
	       !(request.ifr_flags & IFF_UP);
	close(fd);
	return down;
}

static bool hold(struct rs_verbs_connection *connection)
{
	struct rs_verbs_link *link = rs_verbs_link_of(connection->path.link);
	const struct rs_verbs_adapter *adapter = connection->adapter;
	struct held *held;

	if (!adapter || !adapter->software || adapter->device->gone ||
	    !is_set_down(connection->interface) || !(held = malloc(sizeof(*held))))
		return false;
	*held = (struct held){ .id = connection->id, .interface = connection->interface };
	held->id->context = NULL;
	rs_list_append(&link->held, &held->node);
	rs_timer_hasten(link->shared->agenda, &link->held_timer, LOOK_PERIOD);
	return true;
}

void rs_verbs_say_farewell(struct rs_verbs_connection *connection)
{
	if (!hold(connection))
		rs_rdmacm.destroy_id(connection->id);
	connection->id = NULL;
}

static void let_go(struct held *held)
{
	rs_rdmacm.destroy_id(held->id);
	rs_list_unlink(&held->node);
	free(held);
}

void rs_verbs_review_held(struct rs_timer *timer)
{
	struct rs_verbs_link *link = rs_container_of(timer, struct rs_verbs_link, held_timer);

	rs_list_for_each_safe(held, &link->held, struct held, node) {
		if (is_set_down(held->interface))
			rs_timer_hasten(link->shared->agenda, timer, LOOK_PERIOD);
		else
			let_go(held);
	}
}

void rs_verbs_let_held_go(struct rs_verbs_link *link, const struct rdma_cm_id *id)
{
	rs_list_for_each_safe(held, &link->held, struct held, node) {
		if (!id || held->id == id)
			let_go(held);
	}
}
