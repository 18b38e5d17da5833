/* acceptor.h: a listening socket, for the links that meet their peers on one. */
#ifndef RS_LINK_ACCEPTOR_H
#define RS_LINK_ACCEPTOR_H

#include "base/agenda.h"
#include "base/poller.h"

struct rs_acceptor {
	struct rs_watch watch;
	struct rs_poller *poller;
	struct rs_agenda *agenda;
	struct rs_timer pause;
	unsigned int failures; /* since it last took a call */
	/* Takes over a socket from rs_socket_accept(). */
	void (*accepted)(struct rs_acceptor *acceptor, int fd);
	/* Optional, and set after the init. False leaves the callers in the backlog for a while. */
	bool (*make_room)(struct rs_acceptor *acceptor);
};

/* Takes over @fd, which listens. Callers wait in its backlog until it is started. */
void rs_acceptor_init(struct rs_acceptor *acceptor, int fd, struct rs_poller *poller,
		      struct rs_agenda *agenda,
		      void (*accepted)(struct rs_acceptor *acceptor, int fd));
int rs_acceptor_start(struct rs_acceptor *acceptor);
void rs_acceptor_close(struct rs_acceptor *acceptor);

#endif
