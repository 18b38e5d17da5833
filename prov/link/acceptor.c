/* acceptor.c: taking calls, and pausing when the process is out of descriptors. */
#include "link/acceptor.h"

#include <errno.h>
#include <string.h>

#include "base/log.h"
#include "base/socket.h"

#define CALLS_PER_EVENT 32
#define PAUSE (100 * RS_MILLISECOND)
#define PAUSES_BEFORE_WARNING 50

static void pause_for_a_while(struct rs_acceptor *acceptor)
{
	rs_poller_watch(acceptor->poller, &acceptor->watch, 0);
	rs_timer_hasten(acceptor->agenda, &acceptor->pause, PAUSE);
}

/* Callers take a full backlog for a busy peer, and would wait for ever with no word. */
static void note_failure(struct rs_acceptor *acceptor, int error)
{
	if (!acceptor->failures)
		rs_log_info("cannot take a call for now: %s", strerror(error));
	if (++acceptor->failures == PAUSES_BEFORE_WARNING)
		rs_log_user("cannot take calls, so new peers wait: %s; see ulimit -n and the "
			    "job's memory limit",
			    strerror(error));
}

static void take_calls(struct rs_watch *watch, uint32_t events)
{
	struct rs_acceptor *acceptor = rs_container_of(watch, struct rs_acceptor, watch);

	for (int i = 0; i < CALLS_PER_EVENT; i++) {
		int fd;

		if (acceptor->make_room && !acceptor->make_room(acceptor)) {
			pause_for_a_while(acceptor);
			return;
		}
		fd = rs_socket_accept(watch->fd);
		if (fd >= 0) {
			acceptor->failures = 0;
			acceptor->accepted(acceptor, fd);
			continue;
		}
		/* The call stays in the backlog, and would wake this end without a break. */
		if (fd != -EAGAIN && fd != -EINTR && fd != -ECONNABORTED) {
			note_failure(acceptor, -fd);
			pause_for_a_while(acceptor);
		}
		return;
	}
}

static void resume(struct rs_timer *timer)
{
	struct rs_acceptor *acceptor = rs_container_of(timer, struct rs_acceptor, pause);

	if (rs_acceptor_start(acceptor))
		pause_for_a_while(acceptor);
}

void rs_acceptor_init(struct rs_acceptor *acceptor, int fd, struct rs_poller *poller,
		      struct rs_agenda *agenda,
		      void (*accepted)(struct rs_acceptor *acceptor, int fd))
{
	*acceptor = (struct rs_acceptor){
		.watch = { .fd = fd, .ready = take_calls },
		.poller = poller,
		.agenda = agenda,
		.accepted = accepted,
	};
	rs_timer_init(&acceptor->pause, resume);
}

int rs_acceptor_start(struct rs_acceptor *acceptor)
{
	return rs_poller_watch(acceptor->poller, &acceptor->watch, EPOLLIN);
}

void rs_acceptor_close(struct rs_acceptor *acceptor)
{
	rs_timer_set(acceptor->agenda, &acceptor->pause, RS_NEVER);
	rs_poller_watch(acceptor->poller, &acceptor->watch, 0);
	rs_socket_close(acceptor->watch.fd);
}
