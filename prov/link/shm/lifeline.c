/*
 * lifeline.c: waking a peer and noticing its death, with a socket for the pair or without.
 *
 * When descriptors are scarce a pair is detached: both ends close its socket and keep its rings.
 * A sleeper is then woken by a call to its listening socket that says nothing, and the peer is
 * alive for as long as that socket's name is taken, which can be asked without waking it.
 */
#include <errno.h>
#include <poll.h>

#include "base/socket.h"
#include "link/shm/pair.h"

/* A pair keeps a socket that is among the first one in so many of the process's descriptors. */
#define SOCKET_SHARE 4
/* Each question is a system call, and an idle endpoint may spend 1 ms in a second. */
#define ROLL_CALL_PERIOD (500 * RS_MILLISECOND)
#define QUESTIONS_PER_ROLL_CALL 128

static enum rs_shm_presence presence_of_peer(const struct rs_shm_pair *pair)
{
	return atomic_load(&pair->in->presence);
}

static socklen_t address_of_peer(const struct rs_shm_pair *pair, struct sockaddr_un *address)
{
	struct rs_identity identity;

	memcpy(&identity, pair->peer.identity, sizeof(identity));
	return rs_shm_address(&identity, address);
}

static void close_spare(struct rs_shm *shm)
{
	if (shm->spare >= 0)
		rs_socket_close(shm->spare);
	shm->spare = -1;
}

static bool have_spare(struct rs_shm *shm)
{
	struct sockaddr_un own;
	socklen_t length;

	if (shm->spare >= 0)
		return true;
	length = rs_shm_address(&shm->identity, &own);
	shm->spare = rs_socket_open(AF_UNIX, SOCK_SEQPACKET);
	/* A thread in another network namespace would find every name free. */
	if (shm->spare < 0 || !bind(shm->spare, (struct sockaddr *)&own, length))
		close_spare(shm);
	return shm->spare >= 0;
}

/* The next is opened at once, while there is a descriptor for it. */
static void replace_spare(struct rs_shm *shm)
{
	close_spare(shm);
	have_spare(shm);
}

/* In doubt it is not. */
static bool is_gone(struct rs_shm_pair *pair)
{
	struct rs_shm *shm = pair->shm;
	struct sockaddr_un address;
	socklen_t length = address_of_peer(pair, &address);

	if (presence_of_peer(pair) == RS_SHM_CLOSED)
		return true;
	if (!have_spare(shm) || bind(shm->spare, (struct sockaddr *)&address, length))
		return false;
	replace_spare(shm);
	return true;
}

void rs_shm_lose_peer(struct rs_shm_pair *pair)
{
	if (!pair->path.events) {
		rs_shm_close(&pair->path, false);
		return;
	}
	/* What the peer wrote before it went is still there. */
	rs_shm_drain(pair);
	pair->peer_lost = true;
	if (rs_list_linked(&pair->paused_node))
		rs_poller_watch(pair->shm->poller, &pair->watch, 0);
	else if (!pair->closed)
		pair->path.events->broken(&pair->path, ECONNRESET);
}

static void call_roll(struct rs_timer *timer)
{
	struct rs_shm *shm = rs_container_of(timer, struct rs_shm, roll_call);
	const struct rs_shm_pair *first_present = NULL;

	/* Peers often die together, so a death does not count as a question. */
	for (int questions = 0; questions < QUESTIONS_PER_ROLL_CALL;) {
		struct rs_shm_pair *pair =
			rs_list_first(&shm->detached, struct rs_shm_pair, detached_node);

		if (!pair || pair == first_present)
			break;
		rs_list_remove(&pair->detached_node);
		if (is_gone(pair)) {
			rs_shm_lose_peer(pair);
			continue;
		}
		rs_list_append(&shm->detached, &pair->detached_node);
		first_present = first_present ?: pair;
		questions++;
	}
	if (rs_list_empty(&shm->detached))
		close_spare(shm);
	else
		rs_timer_hasten(shm->agenda, timer, ROLL_CALL_PERIOD);
}

static void close_socket(struct rs_shm_pair *pair)
{
	rs_poller_watch(pair->shm->poller, &pair->watch, 0);
	rs_socket_close(pair->watch.fd);
	pair->watch.fd = -1;
}

/* A wake-up that lies unread is not missed: this end is awake, and looks at its bell. */
static void detach(struct rs_shm_pair *pair)
{
	struct rs_shm *shm = pair->shm;

	atomic_store(&pair->out->presence, RS_SHM_DETACHED);
	close_socket(pair);
	have_spare(shm);
	rs_list_append(&shm->detached, &pair->detached_node);
	rs_timer_hasten(shm->agenda, &shm->roll_call, ROLL_CALL_PERIOD);
}

/* The kernel hands out the lowest free number, so a high one tells that all below are in use. */
void rs_lifeline_economise(struct rs_shm_pair *pair)
{
	if (pair->watch.fd >= 0 && (uint64_t)pair->watch.fd >= rs_socket_limit() / SOCKET_SHARE)
		detach(pair);
}

bool rs_lifeline_follow(struct rs_shm_pair *pair)
{
	if (!pair->peer_bell || pair->owes_setup || presence_of_peer(pair) != RS_SHM_DETACHED)
		return false;
	detach(pair);
	return true;
}

void rs_lifeline_close(struct rs_shm_pair *pair)
{
	if (pair->peer_bell) {
		atomic_store(&pair->out->presence, RS_SHM_CLOSED);
		/* If this finds no room, the peer's roll call sees the presence. */
		if (pair->watch.fd < 0 || presence_of_peer(pair) == RS_SHM_DETACHED)
			rs_shm_send_end(pair);
	}
	if (pair->watch.fd >= 0)
		close_socket(pair);
	rs_list_remove(&pair->detached_node);
}

/* Returns false if it has to be tried again. */
static bool knock(struct rs_shm_pair *pair)
{
	struct rs_shm *shm = pair->shm;
	struct sockaddr_un address;
	socklen_t length = address_of_peer(pair, &address);

	if (!have_spare(shm))
		return false;
	if (!connect(shm->spare, (struct sockaddr *)&address, length)) {
		replace_spare(shm);
		return true;
	}
	/* With a full backlog it has calls enough to wake it. */
	if (errno != ECONNREFUSED)
		return errno == EAGAIN;
	if (rs_list_linked(&pair->detached_node)) {
		rs_list_remove(&pair->detached_node);
		rs_list_prepend(&shm->detached, &pair->detached_node);
		rs_timer_hasten(shm->agenda, &shm->roll_call, 0);
	}
	return true;
}

/* Returns false if it has to be tried again. A full socket holds wake-ups enough. */
static bool try_to_wake(struct rs_shm_pair *pair)
{
	if (pair->watch.fd < 0)
		return knock(pair);
	if (send(pair->watch.fd, "", 1, MSG_NOSIGNAL) > 0)
		return true;
	if (errno == ENOBUFS || errno == ENOMEM)
		return false;
	return presence_of_peer(pair) != RS_SHM_DETACHED || knock(pair);
}

void rs_lifeline_wake(struct rs_shm_pair *pair)
{
	pair->owes_wake_up = !try_to_wake(pair);
	if (pair->owes_wake_up)
		rs_shm_retry_soon(pair->shm);
}

bool rs_lifeline_wait(struct rs_shm_pair *pair)
{
	static const struct timespec moment = { .tv_nsec = 50000 };
	struct pollfd socket = { .fd = pair->watch.fd, .events = POLLRDHUP };

	if (ppoll(&socket, 1, &moment, NULL) > 0)
		return rs_lifeline_follow(pair);
	return socket.fd >= 0 || !is_gone(pair);
}

void rs_lifeline_init(struct rs_shm *shm)
{
	rs_list_init(&shm->detached);
	rs_timer_init(&shm->roll_call, call_roll);
	shm->spare = -1;
}

void rs_lifeline_destroy(struct rs_shm *shm)
{
	rs_timer_set(shm->agenda, &shm->roll_call, RS_NEVER);
	close_spare(shm);
}
