/*
 * fake_link.c: frames and pieces as records in a stream.
 *
 * A piece is read from its buffer only as the kernel takes it, and written to its place as it
 * arrives, so both buffers are in use for as long as they can be on a real link. One that is lent
 * is read only as it arrives, even from a buffer that its program has overwritten.
 */
#include "fake_link.h"

#include <errno.h>
#include <inttypes.h>

#include "buffers.h"
#include "tcp.h"

#define RECORD_HEADER 16
#define DRAIN_TIME (500 * RS_MILLISECOND)

struct record {
	struct rs_list node;
	uint64_t start; /* of its header, in the stream */
	size_t length;
	bool is_piece;
	struct rs_piece piece;
	const struct rs_buffer *source; /* NULL once all of @bytes is filled in */
	const char *loan;		/* in place of both */
	size_t filled;
	char bytes[];
};

struct fake_link {
	struct rs_link link;
	struct rs_link_ops ops;
	struct sim_host *host;
	struct sim_listener listener;
	bool started, polling;
	struct rs_list paths;
	struct sim_duty input, output;
};

/* It outlasts its close, so that a later call can be caught. */
struct fake_path {
	struct rs_path path;
	struct rs_list node;
	struct sim_socket *socket;
	bool closed, wants_room;
	bool given_up;	    /* to keep the promise of a release */
	bool may_read_late; /* it was recalled, or closed with no drain */
	uint64_t drain_until;

	struct rs_list records; /* those that the peer has not read */
	uint64_t queued;

	bool placed; /* the piece that is arriving */
	const struct rs_buffer *sink;
};

uint64_t sim_link_pieces[2];

static struct fake_link *link_of(struct rs_link *link)
{
	return rs_container_of(link, struct fake_link, link);
}

static struct fake_path *open_path_of(struct rs_path *base)
{
	struct fake_path *path = rs_container_of(base, struct fake_path, path);

	sim_check(!path->closed, "path %u is used after its close", path->socket->number);
	return path;
}

#define trace_path(path, format, ...)                                                  \
	sim_trace("host %zu path %u: " format, (path)->socket->interface->host->index, \
		  (path)->socket->number, ##__VA_ARGS__)

static void trace_record(const struct fake_path *path, const char *verb,
			 const struct record *record)
{
	uint32_t words[4] = { 0 };

	if (record->is_piece) {
		trace_path(path, "%s piece for %" PRIx64 " at %" PRIu64 ", %zu bytes", verb,
			   record->piece.sink, record->piece.offset, record->length);
	} else if (sim_tracing) {
		memcpy(words, record->bytes, rs_min(sizeof(words), record->length));
		if (words[0] == RS_WIRE_MAGIC)
			trace_path(path, "%s greeting", verb);
		else
			trace_path(path, "%s frame %u, ack %u, type %u/%x, detail %u, %zu bytes",
				   verb, words[0], words[1], words[2] & 0xff, words[2] >> 8 & 0xff,
				   words[3], record->length);
	}
}

static uint64_t end_of(const struct record *record)
{
	return record->start + RECORD_HEADER + record->length;
}

/* How many of its bytes lie before @offset in the stream. */
static size_t bytes_before(const struct record *record, uint64_t offset)
{
	uint64_t first = record->start + RECORD_HEADER;

	return offset > first ? rs_min(offset - first, record->length) : 0;
}

static void fill(struct record *record, size_t length)
{
	uint64_t offset = record->piece.offset + record->filled;

	if (!record->source || length <= record->filled)
		return;
	sim_buffer_touch(record->source, offset, length - record->filled);
	rs_buffer_read(record->source, offset, record->bytes + record->filled,
		       length - record->filled);
	record->filled = length;
	if (length == record->length)
		record->source = NULL;
}

static uint64_t backlog_of(const struct fake_path *path)
{
	return path->queued - rs_min(path->queued, path->socket->written);
}

static bool has_room(const struct fake_path *path, bool for_piece)
{
	return backlog_of(path) < (for_piece ? 1U : 3U) * sim_setup.piece_size;
}

static struct record *enqueue(struct fake_path *path, size_t length, bool is_piece)
{
	struct record *record;

	if (!has_room(path, is_piece)) {
		path->wants_room = true;
		return NULL;
	}
	record = sim_allocate_raw(sizeof(*record) + length);
	*record = (struct record){ .start = path->queued, .length = length, .is_piece = is_piece };
	rs_list_append(&path->records, &record->node);
	path->queued = end_of(record);
	return record;
}

static void raise_versions(struct record *record)
{
	struct rs_wire_greeting greeting = { 0 };

	memcpy(&greeting, record->bytes, rs_min(sizeof(greeting), record->length));
	if (greeting.magic != RS_WIRE_MAGIC)
		return;
	greeting.oldest = greeting.newest = RS_WIRE_NEWEST + 1;
	memcpy(record->bytes, &greeting, sizeof(greeting));
}

static bool path_send(struct rs_path *base, const void *frame, size_t length,
		      enum rs_urgency urgency)
{
	struct fake_path *path = open_path_of(base);
	struct record *record;

	sim_check(length && length <= RS_FRAME_LIMIT, "a frame has %zu bytes", length);
	record = enqueue(path, length, false);
	if (!record)
		return false;
	memcpy(record->bytes, frame, length);
	if (sim_setup.strange_versions)
		raise_versions(record);
	trace_record(path, "sends", record);
	return true;
}

static bool path_send_parts(struct rs_path *base, const void *head, size_t head_length,
			    const void *tail, size_t tail_length)
{
	static char frame[RS_FRAME_LIMIT];

	sim_check(head_length + tail_length <= sizeof(frame), "two parts exceed a frame");
	memcpy(frame, head, head_length);
	memcpy(frame + head_length, tail, tail_length);
	return path_send(base, frame, head_length + tail_length, RS_SEND_NOW);
}

static bool path_send_piece(struct rs_path *base, const struct rs_piece *piece,
			    const struct rs_buffer *buffer)
{
	struct fake_path *path = open_path_of(base);
	struct record *record = enqueue(path, piece->length, true);

	if (!record)
		return false;
	sim_check(piece->length, "a piece is empty");
	sim_buffer_touch(buffer, piece->offset, piece->length);
	sim_link_pieces[piece->followed]++;
	record->piece = *piece;
	if (piece->lent)
		record->loan = (const char *)buffer->iov->iov_base + piece->offset;
	else
		record->source = buffer;
	trace_record(path, "sends", record);
	return true;
}

static void flush(struct fake_path *path)
{
	size_t length = rs_min(backlog_of(path), sim_tcp_room(path->socket));
	uint64_t end = path->socket->written + length;

	if (!length)
		return;
	rs_list_for_each(record, &path->records, struct record, node)
		fill(record, bytes_before(record, end));
	sim_tcp_write(path->socket, length);
}

static void path_release(struct rs_path *base, const struct rs_buffer *buffer, bool revoke)
{
	struct fake_path *path = open_path_of(base);

	if (path->sink == buffer)
		path->sink = NULL;
	rs_list_for_each(record, &path->records, struct record, node) {
		if (record->source != buffer)
			continue;
		if (sim_chance(50)) {
			fill(record, record->length);
			continue;
		}
		record->source = NULL;
		path->given_up = true;
		sim_tcp_reset(path->socket, true);
	}
}

static void path_recall(struct rs_path *base)
{
	struct fake_path *path = open_path_of(base);

	trace_path(path, "is recalled");
	path->given_up = path->may_read_late = true;
	sim_tcp_reset(path->socket, true);
}

static bool path_keep_alive(struct rs_path *base, uint64_t period)
{
	if (sim_setup.keeps_alive)
		sim_tcp_keep_alive(open_path_of(base)->socket, period);
	return sim_setup.keeps_alive;
}

static void path_health(struct rs_path *base, struct rs_path_health *health)
{
	sim_tcp_health(open_path_of(base)->socket, health);
}

static void path_close(struct rs_path *base, bool gently)
{
	struct fake_path *path = open_path_of(base);
	struct sim_socket *socket = path->socket;

	trace_path(path, "closes%s", gently ? " gently" : "");
	path->closed = true;
	if (!gently || socket->state == SIM_SOCKET_DEAD) {
		path->may_read_late = true;
		sim_tcp_close(socket, sim_chance(50));
		return;
	}
	rs_list_for_each(record, &path->records, struct record, node)
		fill(record, record->length);
	path->drain_until = sim_now + DRAIN_TIME;
	socket->discards = true;
	sim_tcp_read(socket, socket->arrived - socket->consumed);
}

/* Takes the part of @record between two offsets of the stream. */
static void take_piece(struct fake_path *path, struct record *record, uint64_t from, uint64_t to)
{
	size_t first = bytes_before(record, from), length = bytes_before(record, to) - first;

	if (to < record->start + RECORD_HEADER)
		return;
	if (record->loan && length) {
		const struct fake_path *sender = path->socket->other->user;

		sim_check(sim_buffer_peek(record->bytes + first, record->loan + first, length) ||
				  sender->may_read_late || sender->socket->state == SIM_SOCKET_DEAD,
			  "a loan outlasts its buffer");
	}
	if (!path->placed) {
		path->placed = true;
		path->sink = path->path.events->place(&path->path, &record->piece);
	}
	if (path->closed || !path->sink || !length)
		return;
	sim_buffer_touch(path->sink, record->piece.offset + first, length);
	rs_buffer_write(path->sink, record->piece.offset + first, record->bytes + first, length);
}

static void finish_record(struct fake_path *path, struct record *record)
{
	trace_record(path, "gets", record);
	rs_list_remove(&record->node);
	path->placed = false;
	path->sink = NULL;
	if (record->is_piece)
		path->path.events->landed(&path->path, &record->piece);
	else
		path->path.events->frame(&path->path, record->bytes, record->length);
	free(record);
}

static void receive(struct fake_path *path)
{
	struct sim_socket *socket = path->socket;
	struct fake_path *sender = socket->other->user;
	size_t length = sim_tcp_readable(socket);
	uint64_t from = socket->consumed, end;

	if (!length)
		return;
	if (sim_chance(20))
		length = sim_between(1, length);
	end = from + length;
	sim_tcp_read(socket, length);
	rs_list_for_each_safe(record, &sender->records, struct record, node) {
		uint64_t to = rs_min(end, end_of(record));

		if (from == end || path->closed || path->given_up)
			return;
		if (record->is_piece)
			take_piece(path, record, from, to);
		from = to;
		if (to == end_of(record) && !path->closed)
			finish_record(path, record);
	}
}

static int error_of(const struct fake_path *path)
{
	const struct sim_socket *socket = path->socket;
	int error;

	if (path->given_up)
		return path->may_read_late ? ECANCELED : ECONNABORTED;
	error = sim_tcp_readable(socket) ? 0 : sim_tcp_error(socket);
	return error == EPIPE ? ECONNRESET : error;
}

static void poll_path(struct fake_path *path)
{
	int error;

	if (!path->given_up)
		receive(path);
	if (path->closed)
		return;
	error = error_of(path);
	if (error) {
		trace_path(path, "breaks: %s", strerror(error));
		path->path.events->broken(&path->path, error);
		sim_check(path->closed, "a broken path was left open");
		return;
	}
	flush(path);
	if (path->wants_room && has_room(path, true)) {
		path->wants_room = false;
		path->path.events->room(&path->path);
	}
}

static struct fake_path *add_path(struct fake_link *link, struct sim_socket *socket)
{
	struct fake_path *path = sim_allocate(sizeof(*path));

	path->path = (struct rs_path){ .ops = &link->ops,
				       .link = &link->link,
				       .local = socket->local,
				       .remote = socket->remote };
	path->socket = socket;
	socket->user = path;
	rs_list_init(&path->records);
	rs_list_append(&link->paths, &path->node);
	return path;
}

static bool works_through(const struct fake_link *link, const struct sim_socket *socket)
{
	return !link->ops.needs_rdma || socket->interface->device.rdma;
}

static void poll_input(struct sim_duty *duty)
{
	struct fake_link *link = rs_container_of(duty, struct fake_link, input);
	struct sim_socket *socket;

	link->polling = true;
	while (link->started && (socket = sim_tcp_accept(&link->listener))) {
		if (works_through(link, socket))
			link->link.called(&link->link, &add_path(link, socket)->path);
		else
			sim_tcp_close(socket, true);
	}
	rs_list_for_each(path, &link->paths, struct fake_path, node) {
		if (!path->closed)
			poll_path(path);
	}
	link->polling = false;
}

/* Returns whether the peer's host has all that a closed path took, or has had its time. */
static bool drain(struct fake_path *path)
{
	struct sim_socket *socket = path->socket;

	if (socket->orphan || socket->state == SIM_SOCKET_DEAD)
		return true;
	flush(path);
	if (!backlog_of(path))
		sim_tcp_shut_down(socket);
	if (socket->acknowledged > socket->end)
		return true;
	if (sim_now >= path->drain_until)
		sim_tcp_close(socket, false);
	sim_host_wake_at(socket->interface->host, path->drain_until);
	return socket->orphan;
}

static void poll_output(struct sim_duty *duty)
{
	struct fake_link *link = rs_container_of(duty, struct fake_link, output);

	rs_list_for_each_safe(path, &link->paths, struct fake_path, node) {
		if (!path->closed) {
			flush(path);
			if (error_of(path) || sim_tcp_readable(path->socket) ||
			    (path->wants_room && has_room(path, true)))
				sim_host_wake(link->host);
		} else if (drain(path)) {
			path->socket->orphan = true;
			rs_list_remove(&path->node);
			sim_host_wake(link->host);
		}
	}
}

static int link_start(struct rs_link *base)
{
	link_of(base)->started = true;
	return 0;
}

static int link_dial(struct rs_link *base, const struct rs_call *call, struct rs_path **path)
{
	struct fake_link *link = link_of(base);
	char text[RS_IP_TEXT_SIZE];
	struct sim_socket *socket;
	struct rs_call shifted = *call;
	int result;

	shifted.port += link->ops.needs_rdma * SIM_RDMA_PORTS;
	result = sim_tcp_connect(link->host, &shifted, &socket);
	if (!result && !works_through(link, socket)) {
		sim_tcp_close(socket, true);
		result = -ENODEV;
	}
	sim_trace("host %zu path %u: calls %s:%u%s%s%s", link->host->index,
		  result ? 0 : socket->number, rs_ip_format(&call->remote, text), shifted.port,
		  call->small_packets ? " with small packets" : "", result ? ": " : "",
		  result ? strerror(-result) : "");
	if (!result)
		*path = &add_path(link, socket)->path;
	return result;
}

static bool link_draining(struct rs_link *base)
{
	rs_list_for_each(path, &link_of(base)->paths, struct fake_path, node) {
		if (path->closed && !path->socket->orphan)
			return true;
	}
	return false;
}

static void link_destroy(struct rs_link *base)
{
	struct fake_link *link = link_of(base);

	sim_check(!link->polling, "a link is destroyed from its own event");
	rs_list_for_each(path, &link->paths, struct fake_path, node) {
		sim_check(path->closed, "a link is destroyed with path %u open",
			  path->socket->number);
		if (!path->socket->orphan)
			sim_tcp_close(path->socket, false);
	}
	sim_tcp_unlisten(&link->listener);
	rs_list_remove(&link->input.node);
	rs_list_remove(&link->output.node);
}

static void add_link(struct rs_hub *hub, struct sim_host *host, uint16_t port, bool rdma)
{
	struct fake_link *link = sim_allocate(sizeof(*link));

	link->ops = (struct rs_link_ops){
		.id = rdma ? RS_LINK_VERBS : RS_LINK_TCP,
		.needs_rdma = rdma,
		.spans_hosts = true,
		.eager_size = sim_setup.eager_size,
		.piece_size = sim_setup.piece_size,
		.unanswered_size = rdma ? 0 : sim_setup.unanswered_size,
		.push_size = rdma ? 0 : sim_setup.push_size,
		.start = link_start,
		.dial = link_dial,
		.draining = link_draining,
		.destroy = link_destroy,
		.send = path_send,
		.send_parts = path_send_parts,
		.send_piece = path_send_piece,
		.release = path_release,
		.recall = path_recall,
		.keep_alive = path_keep_alive,
		.health = path_health,
		.close = path_close,
	};
	link->link.ops = &link->ops;
	link->link.loan_size = rdma ? 0 : sim_setup.loan_size;
	link->host = host;
	link->input.run = poll_input;
	link->output.run = poll_output;
	rs_list_init(&link->paths);
	rs_list_append(&host->inputs, &link->input.node);
	rs_list_append(&host->outputs, &link->output.node);
	sim_tcp_listen(host, &link->listener, port);
	rs_hub_add_link(hub, &link->link);
}

void sim_link_add(struct rs_hub *hub, struct sim_host *host, uint16_t port)
{
	add_link(hub, host, port, false);
	if (sim_setup.has_rdma && hub->kind != RS_HUB_PASSIVE)
		add_link(hub, host, port + SIM_RDMA_PORTS, true);
	hub->port = port;
}
