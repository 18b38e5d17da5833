/*
 * desk.h: the socket on which an engine answers the `ripstop` command. See protocol.h.
 *
 * It is one more watch of the engine's poller, so whoever runs the engine answers, and it never
 * waits for a client. With no client it has no timer and no memory on the heap.
 */
#ifndef RS_STATUS_DESK_H
#define RS_STATUS_DESK_H

#include "link/acceptor.h"
#include "status/protocol.h"
#include "status/record.h"

#define RS_DESK_CLIENTS 8

struct rs_desk_client {
	struct rs_watch watch; /* its descriptor is -1 while the place is free */
	struct rs_desk *desk;
	uint64_t came_at;
	struct rs_timer expiry;
	size_t request_length;
	char request[RS_STATUS_REQUEST_LIMIT];
	struct rs_records answer;
	size_t sent;
};

struct rs_desk {
	bool open;
	struct rs_acceptor acceptor;
	/* Writes all lines but the last. @request has no line end, and may be changed. */
	void (*answer)(struct rs_desk *desk, char *request, struct rs_records *records);
	uint64_t paid_until; /* the time by which its work so far is within its share */
	struct rs_timer rest;
	struct rs_desk_client clients[RS_DESK_CLIENTS];
};

/* Returns a negative errno if there is no socket. Either way it is to be closed. */
int rs_desk_open(struct rs_desk *desk, struct rs_poller *poller, struct rs_agenda *agenda,
		 void (*answer)(struct rs_desk *desk, char *request, struct rs_records *records));
void rs_desk_close(struct rs_desk *desk);

#endif
