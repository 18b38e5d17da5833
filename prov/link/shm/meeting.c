/* meeting.c: peers meet on an abstract Unix socket, pass memory over it, and part. */
#include <errno.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/log.h"
#include "base/share.h"
#include "base/socket.h"
#include "link/shm/pair.h"

#define RETRY_DELAY (5 * RS_MILLISECOND)
/* Calls that ring may hold one in so many of the process's descriptors. */
#define RINGING_SHARE 8

static atomic_uint ringing_in_process;

static void set_ringing(struct rs_shm_pair *pair, bool ringing)
{
	unsigned int change = (unsigned int)ringing - pair->ringing;

	pair->ringing = ringing;
	pair->shm->ringing += change;
	atomic_fetch_add(&ringing_in_process, change);
}

void rs_shm_close(struct rs_path *path, bool gently)
{
	struct rs_shm_pair *pair = rs_shm_pair_of(path);
	struct rs_shm *shm = pair->shm;

	if (pair->segment)
		rs_shm_release_all(pair);
	rs_lifeline_close(pair);
	rs_allowance_leave(pair);
	rs_list_remove(&pair->shelf_node);
	rs_list_remove(&pair->paused_node);
	set_ringing(pair, false);
	pair->closed = true;
	shm->polled_count -= pair->polled;
	pair->polled = false;
	rs_list_remove(&pair->node);
	rs_list_append(&shm->closed, &pair->node);
	rs_task_schedule(shm->agenda, &shm->sweep);
}

void rs_shm_sweep(struct rs_task *task)
{
	struct rs_shm *shm = rs_container_of(task, struct rs_shm, sweep);

	rs_list_for_each_safe(pair, &shm->closed, struct rs_shm_pair, node) {
		rs_list_remove(&pair->active_node);
		if (rs_shelf_holds(pair))
			continue;
		rs_list_unlink(&pair->node);
		if (pair->segment)
			munmap(pair->segment, sizeof(*pair->segment));
		if (pair->peer_bell)
			munmap(pair->peer_bell, sizeof(*pair->peer_bell));
		rs_view_close(pair);
		free(pair->fetches);
		free(pair);
	}
}

static bool map_segment(struct rs_shm_pair *pair, int fd, bool caller)
{
	struct rs_shm_segment *segment = rs_share_map(fd, sizeof(*segment));

	if (!segment)
		return false;
	pair->segment = segment;
	pair->out = &segment->ways[!caller];
	pair->in = &segment->ways[caller];
	pair->rings.writer.bytes = segment->rings[!caller];
	pair->rings.polled = &pair->out->polled;
	pair->rings.wants_room = &pair->in->wants_room;
	pair->rings.own_limit = &pair->in->own_limit;
	pair->rings.consumed = &pair->in->consumed;
	pair->rings.reader.bytes = segment->rings[caller];
	rs_allowance_join(pair);
	rs_poller_add_probe(pair->shm->poller, &pair->shm->probe);
	return true;
}

/* Sends the bell, and @segment unless that is -1. */
static int send_setup(const struct rs_shm_pair *pair, int segment)
{
	const struct rs_shm *shm = pair->shm;
	const int fds[] = { shm->bell_fd, segment };
	struct rs_shm_setup setup = {
		.magic = RS_SHM_MAGIC,
		.bit = pair->group,
		.barriers = shm->barriers,
		.guard = (uintptr_t)shm->guard,
		.cookie = shm->cookie,
	};

	memcpy(setup.identity, &shm->identity, sizeof(setup.identity));
	return rs_share_send(pair->watch.fd, &setup, sizeof(setup), fds, segment < 0 ? 1 : 2);
}

static void finish_setup(struct rs_shm_pair *pair)
{
	set_ringing(pair, false);
	if (!pair->path.events)
		pair->shm->link.called(&pair->shm->link, &pair->path);
	if (pair->closed)
		return;
	/* Either end may have written before the other could be rung. */
	rs_shm_ring_bell(pair);
	rs_shm_activate(pair);
	rs_lifeline_economise(pair);
}

static int answer(struct rs_shm_pair *pair)
{
	int error = send_setup(pair, -1);

	/* A user may have only so many descriptors in flight at a time. */
	pair->owes_setup = error == -ETOOMANYREFS;
	if (pair->owes_setup)
		rs_shm_retry_soon(pair->shm);
	else if (!error)
		finish_setup(pair);
	return pair->owes_setup ? 0 : error;
}

void rs_shm_retry_soon(struct rs_shm *shm)
{
	rs_timer_hasten(shm->agenda, &shm->retry, RETRY_DELAY);
}

static struct rs_shm_pair *find_debtor(const struct rs_list *group)
{
	rs_list_for_each(pair, group, struct rs_shm_pair, node) {
		if (pair->owes_setup || pair->owes_wake_up)
			return pair;
	}
	return NULL;
}

/* It stops at the first that fails again, since the rest would too. */
void rs_shm_retry(struct rs_timer *timer)
{
	struct rs_shm *shm = rs_container_of(timer, struct rs_shm, retry);
	struct rs_shm_pair *pair;

	for (int i = 0; i < RS_SHM_GROUPS; i++) {
		while (timer->deadline == RS_NEVER && (pair = find_debtor(&shm->groups[i]))) {
			if (!pair->owes_setup)
				rs_lifeline_wake(pair);
			else if (answer(pair))
				rs_shm_close(&pair->path, false);
		}
	}
}

/* A caller gets this end's setup, so that it can say the same. */
static bool has_another_layout(struct rs_shm_pair *pair)
{
	int layout = (int)(pair->peer.magic >> 24) - '0';

	if (layout == RS_SHM_LAYOUT || pair->peer.magic != RS_SHM_MAGIC_OF(layout))
		return false;
	if (!pair->shm->told_of_layouts)
		rs_log_user(
			"a peer on this host has version %d of the shared memory, and this end %d: "
			"they can meet only by TCP; run one Ripstop on each host",
			layout, RS_SHM_LAYOUT);
	pair->shm->told_of_layouts = true;
	if (!pair->segment)
		send_setup(pair, -1);
	return true;
}

static int take_setup(struct rs_shm_pair *pair)
{
	bool called = !pair->segment;
	int fds[2];
	int error =
		rs_share_receive(pair->watch.fd, &pair->peer, sizeof(pair->peer), fds, 1 + called);

	if (error)
		return error;
	if (pair->peer.magic == RS_SHM_MAGIC && (!called || map_segment(pair, fds[1], false)))
		pair->peer_bell = rs_share_map(fds[0], sizeof(*pair->peer_bell));
	for (int i = 0; i <= called; i++)
		close(fds[i]);
	if (!pair->peer_bell)
		return -EPROTO;
	pair->fences = !(pair->shm->barriers && pair->peer.barriers);
	pair->path.rings = pair->fences ? NULL : &pair->rings;
	if (called) {
		rs_lobby_leave(pair);
		return answer(pair);
	}
	finish_setup(pair);
	return 0;
}

/* After the setup the socket carries only bytes that wake a sleeper. */
static int take_wake_up(const struct rs_shm_pair *pair)
{
	char byte;
	ssize_t length = recv(pair->watch.fd, &byte, 1, 0);

	return length > 0 ? 0 : length ? -errno : -ECONNRESET;
}

static void on_ready(struct rs_watch *watch, uint32_t events)
{
	struct rs_shm_pair *pair = rs_container_of(watch, struct rs_shm_pair, watch);
	int error = pair->peer_bell ? take_wake_up(pair) : take_setup(pair);

	if (!error || error == -EAGAIN || error == -EINTR)
		return;
	/* Unlike a hang-up, that is no shortage which might pass. */
	if (!pair->peer_bell && has_another_layout(pair) && pair->path.events)
		pair->path.events->broken(&pair->path, EPROTO);
	else if (!rs_lifeline_follow(pair))
		rs_shm_lose_peer(pair);
}

/* Closes @fd if it fails. */
static int make_pair(struct rs_shm *shm, int fd, struct rs_shm_pair **made)
{
	struct rs_shm_pair *pair = calloc(1, sizeof(*pair));
	int error = -FI_ENOMEM;

	if (!pair)
		goto close_socket;
	pair->path = (struct rs_path){ .ops = &rs_shm_ops, .link = &shm->link };
	pair->shm = shm;
	pair->fences = true;
	pair->watch = (struct rs_watch){ .fd = fd, .ready = on_ready };
	/* Peers can write to the bell, so it is not for other users. They come by TCP. */
	error = rs_share_is_own_user(fd, &pair->pid)
			? rs_poller_watch(shm->poller, &pair->watch, EPOLLIN)
			: -FI_ECONNREFUSED;
	if (error)
		goto free_pair;
	pair->group = shm->next_group++ % RS_SHM_GROUPS;
	rs_list_append(&shm->groups[pair->group], &pair->node);
	rs_list_init(&pair->active_node);
	rs_list_init(&pair->detached_node);
	rs_list_init(&pair->grown_node);
	rs_list_init(&pair->paused_node);
	rs_list_init(&pair->shelf_node);
	*made = pair;
	return 0;

free_pair:
	free(pair);
close_socket:
	rs_socket_close(fd);
	return error;
}

void rs_shm_accepted(struct rs_acceptor *acceptor, int fd)
{
	struct rs_shm_pair *pair;

	if (make_pair(rs_container_of(acceptor, struct rs_shm, acceptor), fd, &pair))
		return;
	on_ready(&pair->watch, EPOLLIN);
	if (!pair->closed && !pair->peer_bell)
		rs_lobby_seat(pair);
}

static int offer_segment(struct rs_shm_pair *pair)
{
	int segment = rs_share_make("ripstop-rings", sizeof(*pair->segment)), error;

	if (segment < 0)
		return segment;
	error = map_segment(pair, segment, true) ? send_setup(pair, segment) : -FI_ENOMEM;
	close(segment);
	return error;
}

static int place_call(struct rs_shm *shm, const struct rs_call *call, struct rs_path **path)
{
	struct sockaddr_un address;
	socklen_t length = rs_shm_address(call->identity, &address);
	int fd = rs_socket_open(AF_UNIX, SOCK_SEQPACKET), error;
	struct rs_shm_pair *pair;

	if (fd < 0)
		return fd;
	if (connect(fd, (struct sockaddr *)&address, length)) {
		error = -errno;
		rs_socket_close(fd);
		return error;
	}
	error = make_pair(shm, fd, &pair);
	if (error)
		return error;
	set_ringing(pair, true);
	error = offer_segment(pair);
	if (error)
		rs_shm_close(&pair->path, false);
	else
		*path = &pair->path;
	return error;
}

/* If calls took every descriptor, none would be left to answer those of others with. */
int rs_shm_dial(struct rs_link *link, const struct rs_call *call, struct rs_path **path)
{
	struct rs_shm *shm = rs_shm_of(link);
	int error;

	if (shm->agenda->now < shm->dial_at ||
	    (shm->ringing && atomic_load(&ringing_in_process) >= rs_socket_limit() / RINGING_SHARE))
		return -FI_EAGAIN;
	error = place_call(shm, call, path);
	if (error != -ETOOMANYREFS && !(error == -EMFILE && shm->ringing))
		return error;
	shm->dial_at = shm->agenda->now + RETRY_DELAY;
	return -FI_EAGAIN;
}
