/* streams.h: a tcp link with paths on socket pairs, whose far ends the test reads and writes. */
#ifndef RS_UNIT_STREAMS_H
#define RS_UNIT_STREAMS_H

#include "unit.h"

#include <unistd.h>

#include "base/socket.h"
#include "link/tcp/stream.h"

static struct rs_poller poller;
static struct rs_agenda agenda;
static struct rs_link *tcp;
static struct rs_path *path;
static int far_end;

static struct rs_path *open_path(const struct rs_path_events *events, int *other_end)
{
	int fd = rs_socket_open(AF_UNIX, SOCK_STREAM), pair[2];
	struct rs_path *made;

	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair), 0);
	assert_int_equal(dup2(pair[0], fd), fd);
	close(pair[0]);
	*other_end = pair[1];
	made = &rs_tcp_stream_make(rs_container_of(tcp, struct rs_tcp, link), fd)->path;
	made->events = events;
	tcp->ops->admit(made);
	return made;
}

static int open_link(const struct rs_path_events *events)
{
	uint16_t port;

	assert_int_equal(rs_poller_open(&poller), 0);
	rs_agenda_init(&agenda, RS_SECOND);
	assert_int_equal(rs_tcp_open(&poller, &agenda, &(struct rs_link_attr){ 0 }, &tcp, &port),
			 0);
	path = open_path(events, &far_end);
	poller.spinning = true;
	return 0;
}

static int tear_down(void **state)
{
	path->ops->close(path, false);
	tcp->ops->destroy(tcp);
	rs_poller_close(&poller);
	return close(far_end);
}

#endif
