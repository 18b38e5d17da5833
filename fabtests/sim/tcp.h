/*
 * tcp.h: the kernels' side of TCP, with Linux's timers. It runs whether or not a process does.
 *
 * It moves only counts of bytes: the bytes themselves stay with the link that wrote them.
 */
#ifndef SIM_TCP_H
#define SIM_TCP_H

#include "host.h"
#include "link/link.h"

enum sim_socket_state {
	SIM_SOCKET_UNBORN, /* the callee's end, until the call arrives */
	SIM_SOCKET_CALLING,
	SIM_SOCKET_OPEN,
	SIM_SOCKET_DEAD, /* its kernel answers with resets */
};

/* It lasts as long as the run. */
struct sim_socket {
	struct sim_socket *other;
	unsigned int number;
	void *user;
	struct rs_list node;		 /* in its host, until it is dead */
	struct rs_list waiting;		 /* in a listener */
	struct sim_interface *interface; /* that it sends through */
	bool bound;			 /* it receives through no other */
	struct rs_ip local, remote;
	uint16_t port; /* that was called */
	size_t segment_size;
	enum sim_socket_state state;
	int error;
	bool discards; /* its process reads no more */
	bool orphan;   /* nor holds it: data gets a reset */

	/* Offsets in the outgoing stream. The end of the stream takes one more byte. */
	uint64_t written, sent, highest_sent, acknowledged, window_end, end;
	uint64_t rewound_at;
	uint64_t last_arrival;
	/* Offsets in the incoming stream. */
	uint64_t arrived, consumed;

	uint64_t round_trip, jitter;
	unsigned int retries, probes;
	uint64_t deadline, alarm;
	uint64_t keep_alive; /* its period, or 0 */
};

struct sim_listener {
	struct rs_list node;
	uint16_t port;
	struct rs_list backlog;
};

/* Called with the count of packets so far, as each one leaves. It may be NULL. */
extern void (*sim_tcp_on_packet)(uint64_t count);

/* How many connections were begun. */
extern unsigned int sim_tcp_calls;

/* At the start of each run. */
void sim_tcp_reset_counts(void);

void sim_tcp_listen(struct sim_host *host, struct sim_listener *listener, uint16_t port);
void sim_tcp_unlisten(struct sim_listener *listener);

/* Returns NULL if no call waits. */
struct sim_socket *sim_tcp_accept(struct sim_listener *listener);

/* Returns a negative errno if there is no route, or no such local address. */
int sim_tcp_connect(struct sim_host *host, const struct rs_call *call, struct sim_socket **socket);

size_t sim_tcp_room(const struct sim_socket *socket);
void sim_tcp_write(struct sim_socket *socket, size_t length);
size_t sim_tcp_readable(const struct sim_socket *socket);
void sim_tcp_read(struct sim_socket *socket, size_t length);

/* Once all is read: 0, or the positive errno that ends the socket. The peer's close is EPIPE. */
int sim_tcp_error(const struct sim_socket *socket);

void sim_tcp_health(const struct sim_socket *socket, struct rs_path_health *health);

void sim_tcp_keep_alive(struct sim_socket *socket, uint64_t period);

/* Ends the outgoing stream after what was written. */
void sim_tcp_shut_down(struct sim_socket *socket);

/* The process lets go of it. The kernel either resets it, or still sends what was written. */
void sim_tcp_close(struct sim_socket *socket, bool reset);
void sim_tcp_close_all(struct sim_host *host);

/* Kills this end. Unless it is @told, the other end finds out only when it next sends. */
void sim_tcp_reset(struct sim_socket *socket, bool told);

#endif
