/* poller.c: the epoll side of a poller. */
#include "base/poller.h"

#include <errno.h>
#include <unistd.h>

#include "base/clock.h"

#define EVENTS_PER_CHECK 64

int rs_poller_open(struct rs_poller *poller)
{
	*poller = (struct rs_poller){ .fd = epoll_create1(EPOLL_CLOEXEC) };
	rs_list_init(&poller->probes);
	return poller->fd < 0 ? -errno : 0;
}

void rs_poller_close(struct rs_poller *poller)
{
	close(poller->fd);
}

int rs_poller_watch(struct rs_poller *poller, struct rs_watch *watch, uint32_t events)
{
	struct epoll_event event = { .events = events, .data.ptr = watch };
	int operation = !events ? EPOLL_CTL_DEL : watch->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;

	if (events == watch->events)
		return 0;
	if (epoll_ctl(poller->fd, operation, watch->fd, &event) && events)
		return -errno;
	watch->events = events;
	return 0;
}

static int check_batch(struct rs_poller *poller)
{
	struct epoll_event events[EVENTS_PER_CHECK];
	int count = epoll_wait(poller->fd, events, EVENTS_PER_CHECK, 0);

	for (int i = 0; i < count; i++) {
		struct rs_watch *watch = events[i].data.ptr;

		if (watch->events)
			watch->ready(watch, events[i].events);
	}
	return count;
}

/*
 * Each descriptor gets a turn before the timers do. Otherwise the ticks of thousands of channels
 * would starve the very events that they wait for.
 */
bool rs_poller_check(struct rs_poller *poller)
{
	int first = check_batch(poller), count = first;

	for (unsigned int left = poller->data_watches / EVENTS_PER_CHECK;
	     left && count == EVENTS_PER_CHECK; left--)
		count = check_batch(poller);
	return first > 0;
}

uint64_t rs_poller_arm(struct rs_poller *poller)
{
	uint64_t limit = RS_NEVER;

	rs_list_for_each_safe(probe, &poller->probes, struct rs_probe, node)
		limit = rs_min(limit, probe->arm(probe));
	return limit;
}
