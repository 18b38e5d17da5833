/* stream.c: polling the streams, busy ones directly and the rest by epoll, and ending them. */
#include "link/tcp/stream.h"

#include <errno.h>
#include <sys/socket.h>

#include "base/socket.h"

/* Each hot stream costs system calls while it is idle, and saves one on every arrival. */
#define HOT_LIMIT 2
#define IDLE_POLLS_TO_YIELD 64
#define IDLE_POLLS_TO_COOL 16384

static int watch_for(struct rs_tcp_stream *stream, uint32_t events)
{
	struct rs_poller *poller = stream->tcp->poller;
	int error;

	poller->data_watches -= !!stream->watch.events;
	error = rs_poller_watch(poller, &stream->watch, events);
	poller->data_watches += !!stream->watch.events;
	return error;
}

/* Epoll says nothing of fewer bytes. */
static void set_low_mark(const struct rs_tcp_stream *stream)
{
	rs_socket_set(stream->watch.fd, SOL_SOCKET, SO_RCVLOWAT,
		      stream->hot ? rs_tcp_mark_bytes(&stream->mark, stream->packet) : 1);
}

void rs_tcp_note_segment_size(struct rs_tcp_stream *stream, uint32_t size)
{
	uint16_t before = stream->packet;

	stream->packet = rs_tcp_packet_size(size);
	if (stream->hot && stream->packet != before)
		set_low_mark(stream);
}

static void heat(struct rs_tcp_stream *stream)
{
	struct rs_tcp *tcp = stream->tcp;

	stream->hot = true;
	set_low_mark(stream);
	stream->idle_polls = 0;
	tcp->hot_count++;
	if (!rs_list_linked(&stream->hot_node))
		rs_list_append(&tcp->hot, &stream->hot_node);
	rs_poller_add_probe(tcp->poller, &tcp->probe);
}

/* The probe takes it off the list, since it may be walking that list right now. */
static void cool(struct rs_tcp_stream *stream)
{
	stream->tcp->hot_count -= stream->hot;
	stream->hot = false;
}

void rs_tcp_rewatch(struct rs_tcp_stream *stream)
{
	int error =
		watch_for(stream, (stream->hot ? 0 : EPOLLIN) | (stream->blocked ? EPOLLOUT : 0));

	if (!error)
		return;
	/* With no watch, only polling can find that it has failed. */
	if (!stream->hot)
		heat(stream);
	if (!stream->error)
		rs_tcp_fail(stream, -error);
}

static void leave_to_epoll(struct rs_tcp_stream *stream)
{
	if (stream->paused)
		return;
	cool(stream);
	set_low_mark(stream);
	rs_tcp_shrink_input(stream);
	rs_tcp_rewatch(stream);
}

/* Events come only from a poll, so this just sees to it that the next read ends the stream. */
void rs_tcp_fail(struct rs_tcp_stream *stream, int error)
{
	stream->error = error;
	rs_tcp_drop_output(stream);
	shutdown(stream->watch.fd, SHUT_RD);
}

void rs_tcp_recall(struct rs_path *path)
{
	static const struct sockaddr nobody = { .sa_family = AF_UNSPEC };
	struct rs_tcp_stream *stream = rs_tcp_stream_of(path);

	/* This resets the connection, and empties its queues. */
	(void)connect(stream->watch.fd, &nobody, sizeof(nobody));
	rs_tcp_fail(stream, ECANCELED);
}

static void shut(struct rs_tcp_stream *stream)
{
	struct rs_tcp *tcp = stream->tcp;

	stream->state = RS_TCP_CLOSED;
	cool(stream);
	rs_tcp_seat(stream, NULL);
	watch_for(stream, 0);
	rs_socket_close(stream->watch.fd);
	if (stream->has_lent)
		rs_lender_close(&tcp->lender);
	rs_tcp_drop_output(stream);
	rs_list_remove(&stream->closing.node);
	rs_list_append(&tcp->closed, &stream->closing.node);
	rs_task_schedule(tcp->agenda, &tcp->sweep);
}

static void flush(struct rs_tcp_stream *stream)
{
	rs_tcp_flush(stream);
	if (stream->state == RS_TCP_DRAINING && !rs_tcp_has_output(stream))
		shutdown(stream->watch.fd, SHUT_WR);
}

void rs_tcp_close(struct rs_path *path, bool gently)
{
	static const struct linger reset = { .l_onoff = 1 };
	struct rs_tcp_stream *stream = rs_tcp_stream_of(path);
	struct rs_tcp *tcp = stream->tcp;

	stream->landing.buffer = NULL;
	if (!gently) {
		/* Otherwise the kernel would go on sending what a dead path still holds. */
		setsockopt(stream->watch.fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
		shut(stream);
		return;
	}
	/* A close with unread bytes is a reset, which can destroy what the peer has not read. */
	rs_tcp_spill(stream);
	stream->state = RS_TCP_DRAINING;
	rs_tcp_seat(stream, stream->admitted ? NULL : &tcp->strangers);
	rs_closing_add(&tcp->closing, &stream->closing, 0);
	flush(stream);
}

static void stop_draining(struct rs_closing_path *closing)
{
	shut(rs_container_of(closing, struct rs_tcp_stream, closing));
}

static void sweep(struct rs_task *task)
{
	struct rs_tcp *tcp = rs_container_of(task, struct rs_tcp, sweep);

	rs_list_for_each_safe(stream, &tcp->closed, struct rs_tcp_stream, closing.node) {
		rs_list_remove(&stream->hot_node);
		rs_list_remove(&stream->recent_node);
		rs_list_remove(&stream->urgent_node);
		rs_tcp_drop_input(stream);
		free(stream);
	}
	rs_list_init(&tcp->closed);
}

void rs_tcp_break(struct rs_tcp_stream *stream, int error)
{
	if (stream->state == RS_TCP_OPEN)
		stream->path.events->broken(&stream->path, stream->error ? stream->error : error);
	if (stream->state == RS_TCP_DRAINING)
		shut(stream);
}

static bool receive(struct rs_tcp_stream *stream)
{
	int result = rs_tcp_read(stream);

	if (result >= 0)
		return result;
	rs_tcp_break(stream, -result);
	return true;
}

static void make_hot_if_there_is_a_place(struct rs_tcp_stream *stream)
{
	struct rs_tcp *tcp = stream->tcp;

	rs_list_for_each(other, &tcp->hot, struct rs_tcp_stream, hot_node) {
		if (tcp->hot_count >= HOT_LIMIT && other->hot &&
		    other->idle_polls >= IDLE_POLLS_TO_YIELD)
			leave_to_epoll(other);
	}
	if (tcp->hot_count >= HOT_LIMIT)
		return;
	heat(stream);
	rs_tcp_rewatch(stream);
}

static bool tell_of_room(struct rs_tcp_stream *stream)
{
	if (!stream->refused || stream->blocked || stream->state != RS_TCP_OPEN)
		return false;
	stream->refused = false;
	stream->path.events->room(&stream->path);
	return true;
}

static void on_ready(struct rs_watch *watch, uint32_t events)
{
	struct rs_tcp_stream *stream = rs_container_of(watch, struct rs_tcp_stream, watch);

	if (events & EPOLLOUT) {
		flush(stream);
		tell_of_room(stream);
	}
	if (events != EPOLLOUT && stream->state != RS_TCP_CLOSED && receive(stream) &&
	    stream->state == RS_TCP_OPEN && stream->admitted && !stream->hot &&
	    stream->tcp->poller->spinning)
		make_hot_if_there_is_a_place(stream);
}

static void flush_urgent(struct rs_list *node)
{
	rs_tcp_flush_if_free(rs_container_of(node, struct rs_tcp_stream, urgent_node));
}

static bool end_bursts(struct rs_tcp *tcp)
{
	struct rs_tcp_stream *stream;
	struct rs_list recent;
	bool active = false;

	/* Before the calls below take time. */
	rs_list_for_each(ending, &tcp->recent, struct rs_tcp_stream, recent_node) {
		rs_burst_end(&ending->burst, tcp->sent_at, RS_TCP_BURST_GAP);
		rs_ride_end(&ending->ride, &tcp->habit, false);
	}
	tcp->answers = 0;
	/* The room event may make a stream recent again. */
	rs_list_init(&recent);
	rs_list_move_all(&recent, &tcp->recent);
	while ((stream = rs_list_first(&recent, struct rs_tcp_stream, recent_node))) {
		rs_list_remove(&stream->recent_node);
		rs_list_remove(&stream->urgent_node);
		stream->piece_bytes = 0;
		active |= tell_of_room(stream);
		/* A further piece has taken along what waited, and its own end may wait in turn. */
		if (!stream->piece_bytes)
			rs_tcp_flush_if_free(stream);
	}
	return active;
}

static void flush_streams(struct rs_probe *probe)
{
	end_bursts(rs_container_of(probe, struct rs_tcp, probe));
}

static bool poll_stream(struct rs_tcp_stream *stream)
{
	enum rs_tcp_pace pace = rs_tcp_pace(stream);
	bool resumes = stream->paused;

	if (pace == RS_TCP_READ && receive(stream)) {
		stream->idle_polls = 0;
		if (!resumes && rs_tcp_mark_note_read(&stream->mark) && stream->hot)
			set_low_mark(stream);
		return true;
	}
	if (pace != RS_TCP_LET_FILL && ++stream->idle_polls == IDLE_POLLS_TO_COOL)
		leave_to_epoll(stream);
	return false;
}

static bool poll_streams(struct rs_probe *probe)
{
	struct rs_tcp *tcp = rs_container_of(probe, struct rs_tcp, probe);
	bool active = !rs_list_empty(&tcp->recent) && end_bursts(tcp);

	rs_list_for_each_safe(stream, &tcp->hot, struct rs_tcp_stream, hot_node) {
		if (stream->hot)
			active |= poll_stream(stream);
		else
			rs_list_remove(&stream->hot_node);
	}
	if (tcp->looking_since)
		rs_tcp_end_looking(tcp, active);
	if (rs_list_empty(&tcp->hot) && rs_list_empty(&tcp->recent))
		rs_list_remove(&probe->node);
	return active;
}

static uint64_t arm(struct rs_probe *probe)
{
	struct rs_tcp *tcp = rs_container_of(probe, struct rs_tcp, probe);

	rs_list_for_each(stream, &tcp->hot, struct rs_tcp_stream, hot_node) {
		if (stream->hot)
			leave_to_epoll(stream);
	}
	return tcp->hot_count || !rs_list_empty(&tcp->recent) ? 0 : RS_NEVER;
}

struct rs_tcp_stream *rs_tcp_stream_make(struct rs_tcp *tcp, int fd)
{
	struct rs_tcp_stream *stream = malloc(sizeof(*stream));

	if (!stream)
		goto close_socket;
	*stream = (struct rs_tcp_stream){
		.path = { .ops = &rs_tcp_ops, .link = &tcp->link },
		.tcp = tcp,
		.watch = { .fd = fd, .ready = on_ready },
		.packet = RS_TCP_USUAL_PACKET,
	};
	rs_list_init(&stream->closing.node);
	rs_list_init(&stream->hot_node);
	rs_list_init(&stream->recent_node);
	rs_list_init(&stream->urgent_node);
	if (!watch_for(stream, EPOLLIN))
		return stream;
	free(stream);
close_socket:
	rs_socket_close(fd);
	return NULL;
}

void rs_tcp_init_polling(struct rs_tcp *tcp)
{
	tcp->probe = (struct rs_probe){ .poll = poll_streams, .flush = flush_streams, .arm = arm };
	tcp->habit = RS_RIDE_UNKNOWN_HABIT;
	rs_list_init(&tcp->probe.node);
	rs_list_init(&tcp->hot);
	rs_list_init(&tcp->recent);
	rs_list_init(&tcp->strangers.streams);
	rs_list_init(&tcp->candidates.streams);
	rs_list_init(&tcp->closed);
	rs_urgent_init(&tcp->urgent, flush_urgent);
	rs_task_init(&tcp->sweep, sweep);
	rs_closing_init(&tcp->closing, tcp->agenda, stop_draining);
}

void rs_tcp_stop_polling(struct rs_tcp *tcp)
{
	rs_closing_destroy(&tcp->closing);
	sweep(&tcp->sweep);
	rs_task_cancel(&tcp->sweep);
	rs_task_cancel(&tcp->urgent.task);
	rs_list_remove(&tcp->probe.node);
}
