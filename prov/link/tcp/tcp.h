/* tcp.h: the link over TCP sockets. */
#ifndef RS_LINK_TCP_TCP_H
#define RS_LINK_TCP_TCP_H

#include "base/agenda.h"
#include "base/poller.h"
#include "link/link.h"

/* *@port is where it listens, or 0. */
int rs_tcp_open(struct rs_poller *poller, struct rs_agenda *agenda, const struct rs_link_attr *attr,
		struct rs_link **link, uint16_t *port);

/*
 * Answers the calls that come in through an interface through that same one, whatever the routes
 * say. That takes one more socket, so it is for interfaces that share a subnet.
 */
void rs_tcp_answer_through(struct rs_link *link, unsigned int device);

#endif
