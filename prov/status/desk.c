/* desk.c: admitting clients, and keeping what they cost the job within bounds. */
#include "status/desk.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/kernel_text.h"
#include "base/share.h"
#include "base/socket.h"

#define BACKLOG 64
#define CLIENT_LIFETIME (30 * RS_SECOND)
/* However many ask, the desk takes one part in so many of the engine's time, after a burst. */
#define SHARE 20
#define BURST (SHARE * 25 * RS_MILLISECOND)
#define LONGEST_REST (500 * RS_MILLISECOND)

static bool maps_every_user(void)
{
	char map[64];

	return strstr(rs_kernel_text("/proc/self/uid_map", map, sizeof(map)), " 4294967295");
}

static bool is_owner_or_root(int fd)
{
	struct ucred caller;
	socklen_t length = sizeof(caller);

	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &caller, &length))
		return false;
	return !caller.uid ||
	       (caller.uid == geteuid() && (caller.uid != RS_OVERFLOW_USER || maps_every_user()));
}

static void end_rest(struct rs_timer *timer)
{
	struct rs_desk *desk = rs_container_of(timer, struct rs_desk, rest);

	if (rs_acceptor_start(&desk->acceptor))
		rs_timer_hasten(desk->acceptor.agenda, timer, LONGEST_REST);
}

/* The time may include some in which the thread did not run, so the debt has a limit. */
static void charge(struct rs_desk *desk, uint64_t began)
{
	uint64_t now = rs_clock_now();

	desk->paid_until = rs_min(rs_max(desk->paid_until, now) + (now - began) * SHARE,
				  now + BURST + LONGEST_REST);
	if (desk->paid_until <= now + BURST)
		return;
	rs_poller_watch(desk->acceptor.poller, &desk->acceptor.watch, 0);
	rs_timer_set(desk->acceptor.agenda, &desk->rest, desk->paid_until - BURST);
}

static void dismiss(struct rs_desk_client *client)
{
	struct rs_acceptor *acceptor = &client->desk->acceptor;

	if (client->watch.fd < 0)
		return;
	rs_timer_set(acceptor->agenda, &client->expiry, RS_NEVER);
	rs_poller_watch(acceptor->poller, &client->watch, 0);
	rs_socket_close(client->watch.fd);
	free(client->answer.bytes);
	client->watch.fd = -1;
}

static void expire(struct rs_timer *timer)
{
	dismiss(rs_container_of(timer, struct rs_desk_client, expiry));
}

/* Each of these two returns the events to wait for, or 0 if the client is done with. */
static uint32_t send_answer(struct rs_desk_client *client)
{
	ssize_t sent = send(client->watch.fd, client->answer.bytes + client->sent,
			    client->answer.length - client->sent, MSG_NOSIGNAL);

	if (sent < 0)
		return errno == EAGAIN ? EPOLLOUT : 0;
	client->sent += sent;
	return client->sent < client->answer.length ? EPOLLOUT : 0;
}

static uint32_t take_request(struct rs_desk_client *client)
{
	ssize_t got = recv(client->watch.fd, client->request + client->request_length,
			   sizeof(client->request) - client->request_length, 0);
	char *end, next;

	if (got <= 0)
		return got && errno == EAGAIN ? EPOLLIN : 0;
	client->request_length += got;
	end = memchr(client->request, '\n', client->request_length);
	if (!end)
		return client->request_length < sizeof(client->request) ? EPOLLIN : 0;
	/* One who has given up has told the user that nothing was done. */
	if (!recv(client->watch.fd, &next, 1, MSG_PEEK))
		return 0;
	*end = '\0';
	client->desk->answer(client->desk, client->request, &client->answer);
	rs_records_finish(&client->answer);
	return client->answer.bytes ? send_answer(client) : 0;
}

static void attend(struct rs_watch *watch, uint32_t events)
{
	struct rs_desk_client *client = rs_container_of(watch, struct rs_desk_client, watch);
	uint64_t began = rs_clock_now();

	events = client->answer.bytes ? send_answer(client) : take_request(client);
	if (!events || rs_poller_watch(client->desk->acceptor.poller, watch, events))
		dismiss(client);
	charge(client->desk, began);
}

/* A free place, or else the one that was taken longest ago: a silent client keeps nobody out. */
static struct rs_desk_client *find_place(struct rs_desk *desk)
{
	struct rs_desk_client *oldest = desk->clients;

	for (size_t i = 0; i < rs_count_of(desk->clients); i++) {
		if (desk->clients[i].watch.fd < 0)
			return &desk->clients[i];
		if (desk->clients[i].came_at < oldest->came_at)
			oldest = &desk->clients[i];
	}
	dismiss(oldest);
	return oldest;
}

static void admit(struct rs_acceptor *acceptor, int fd)
{
	struct rs_desk *desk = rs_container_of(acceptor, struct rs_desk, acceptor);
	uint64_t began = rs_clock_now();
	struct rs_desk_client *client;

	if (!is_owner_or_root(fd)) {
		rs_socket_close(fd);
		charge(desk, began);
		return;
	}
	client = find_place(desk);
	*client = (struct rs_desk_client){
		.watch = { .fd = fd, .ready = attend },
		.desk = desk,
		.came_at = began,
	};
	rs_timer_init(&client->expiry, expire);
	rs_timer_hasten(acceptor->agenda, &client->expiry, CLIENT_LIFETIME);
	attend(&client->watch, EPOLLIN);
}

static int listen_by_name(int fd)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int length = snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1,
			      RS_STATUS_PREFIX "%d/%08x%08x", getpid(), randombytes_random(),
			      randombytes_random());

	if (bind(fd, (struct sockaddr *)&address,
		 offsetof(struct sockaddr_un, sun_path) + 1 + length) ||
	    listen(fd, BACKLOG))
		return -errno;
	return 0;
}

int rs_desk_open(struct rs_desk *desk, struct rs_poller *poller, struct rs_agenda *agenda,
		 void (*answer)(struct rs_desk *desk, char *request, struct rs_records *records))
{
	int fd = rs_socket_open(AF_UNIX, SOCK_STREAM);
	int error;

	*desk = (struct rs_desk){ .open = fd >= 0, .answer = answer };
	if (fd < 0)
		return fd;
	for (size_t i = 0; i < rs_count_of(desk->clients); i++)
		desk->clients[i] = (struct rs_desk_client){ .watch.fd = -1, .desk = desk };
	rs_timer_init(&desk->rest, end_rest);
	rs_acceptor_init(&desk->acceptor, fd, poller, agenda, admit);
	error = listen_by_name(fd) ?: rs_acceptor_start(&desk->acceptor);
	if (error)
		rs_desk_close(desk);
	return error;
}

void rs_desk_close(struct rs_desk *desk)
{
	if (!desk->open)
		return;
	for (size_t i = 0; i < rs_count_of(desk->clients); i++)
		dismiss(&desk->clients[i]);
	rs_timer_set(desk->acceptor.agenda, &desk->rest, RS_NEVER);
	rs_acceptor_close(&desk->acceptor);
	desk->open = false;
}
