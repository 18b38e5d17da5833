/* sentinel.c: hearing of a removal from librdmacm, and getting it to release the device. */
#include "device/sentinel.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

struct sentinel {
	struct rs_list node;
	struct rdma_cm_id *id;
};

void rs_sentinels_init(struct rs_sentinels *sentinels, int epoll)
{
	*sentinels = (struct rs_sentinels){ .epoll = epoll };
	rs_list_init(&sentinels->all);
}

static void destroy_sentinel(struct sentinel *sentinel)
{
	rs_rdmacm.destroy_id(sentinel->id);
	rs_list_unlink(&sentinel->node);
	free(sentinel);
}

static void close_channel(struct rs_sentinels *sentinels)
{
	epoll_ctl(sentinels->epoll, EPOLL_CTL_DEL, sentinels->channel->fd, NULL);
	rs_rdmacm.destroy_event_channel(sentinels->channel);
	sentinels->channel = NULL;
}

void rs_sentinels_destroy(struct rs_sentinels *sentinels)
{
	rs_list_for_each_safe(sentinel, &sentinels->all, struct sentinel, node)
		destroy_sentinel(sentinel);
	if (sentinels->channel)
		close_channel(sentinels);
}

static int open_channel(struct rs_sentinels *sentinels)
{
	struct epoll_event event = { .events = EPOLLIN };
	int error;

	sentinels->channel = rs_rdmacm.create_event_channel();
	if (!sentinels->channel)
		return errno ? -errno : -ENODEV;
	if (!fcntl(sentinels->channel->fd, F_SETFL, O_NONBLOCK) &&
	    !epoll_ctl(sentinels->epoll, EPOLL_CTL_ADD, sentinels->channel->fd, &event))
		return 0;
	error = -errno;
	close_channel(sentinels);
	return error;
}

static struct sentinel *find(struct rs_sentinels *sentinels, const struct ibv_device *device)
{
	rs_list_for_each(sentinel, &sentinels->all, struct sentinel, node) {
		if (sentinel->id->verbs->device == device)
			return sentinel;
	}
	return NULL;
}

static int bind_id(struct rs_sentinels *sentinels, const struct rs_ip *ip, struct rdma_cm_id **id)
{
	union rs_sockaddr address;
	int error = 0;

	/* In this space it takes no port that a connection may want. */
	if (rs_rdmacm.create_id(sentinels->channel, id, NULL, RDMA_PS_UDP))
		return -errno;
	rs_ip_to_sockaddr(ip, 0, &address);
	if (rs_rdmacm.bind_addr(*id, &address.any))
		error = -errno;
	else if (!(*id)->verbs)
		error = -ENODEV;
	if (error)
		rs_rdmacm.destroy_id(*id);
	return error;
}

int rs_sentinels_bind(struct rs_sentinels *sentinels, const struct rs_ip *ip,
		      struct rdma_cm_id **id)
{
	int error = sentinels->channel ? 0 : open_channel(sentinels);
	struct sentinel *sentinel, *former;

	if (error)
		return error;
	sentinel = calloc(1, sizeof(*sentinel));
	if (!sentinel)
		return -ENOMEM;
	error = bind_id(sentinels, ip, &sentinel->id);
	if (error) {
		free(sentinel);
		return error;
	}
	/* An id keeps its slot of the GID table taken, and the older one's address may be gone. */
	former = find(sentinels, sentinel->id->verbs->device);
	if (former)
		destroy_sentinel(former);
	rs_list_append(&sentinels->all, &sentinel->node);
	*id = sentinel->id;
	return 0;
}

bool rs_sentinels_drain(struct rs_sentinels *sentinels)
{
	struct rdma_cm_event *event;
	bool news = false;

	while (sentinels->channel && !rs_rdmacm.get_cm_event(sentinels->channel, &event)) {
		rs_rdmacm.ack_cm_event(event);
		news = true;
	}
	return news;
}

/*
 * librdmacm notices that a device is gone when it lists the devices, and then closes it with the
 * last id. But listing opens every device, whose own removal would wait for that in turn; and with
 * no device left it fails before it compares.
 */
static bool make_it_notice(struct rs_sentinels *sentinels, struct ibv_device *const *present)
{
	struct ibv_context **contexts;

	for (size_t i = 0; present[i]; i++)
		if (!find(sentinels, present[i]))
			return false;
	contexts = rs_rdmacm.get_devices(NULL);
	if (contexts)
		rs_rdmacm.free_devices(contexts);
	return contexts;
}

/* The numbers stay taken for librdmacm to close some day. Commands fail, as after any removal. */
static void revoke_context(const struct ibv_context *context)
{
	int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);

	if (nothing < 0)
		return;
	dup3(nothing, context->async_fd, O_CLOEXEC);
	dup3(nothing, context->cmd_fd, O_CLOEXEC);
	close(nothing);
}

void rs_sentinels_dismiss(struct rs_sentinels *sentinels, struct ibv_device *const *present)
{
	rs_list_for_each_safe(sentinel, &sentinels->all, struct sentinel, node) {
		if (rs_library_lists(present, sentinel->id->verbs->device))
			continue;
		/* The id keeps the context allocated meanwhile. */
		if (!make_it_notice(sentinels, present))
			revoke_context(sentinel->id->verbs);
		destroy_sentinel(sentinel);
	}
}
