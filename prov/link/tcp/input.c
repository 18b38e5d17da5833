/* input.c: reading a stream: frames in place in a borrowed block, pieces into their buffers. */
#include <errno.h>
#include <sys/socket.h>

#include "link/tcp/stream.h"

#define READS_PER_POLL 8
/* What a read may take in behind a piece. Most likely it is the next piece, and gets copied. */
#define LOOK_AHEAD 256

static void advance_piece(struct rs_tcp_stream *stream, size_t length)
{
	stream->landing.offset += length;
	stream->landing.left -= length;
	if (stream->landing.left)
		return;
	stream->landing.buffer = NULL;
	stream->path.events->landed(&stream->path, &stream->piece);
}

/* The kernel stores in no particular order. And under one kernel, it copies from lent pages. */
static bool needs_staging(const struct rs_buffer *buffer, const struct rs_tcp_piece_head *head)
{
	return buffer->in_order ||
	       (head->origin && rs_is_slow_distance((uintptr_t)buffer->iov->iov_base + head->offset,
						    head->origin - 1));
}

/* Returns how many bytes it used, which is 0 if it needs more; or a negative errno. */
static ssize_t deliver_one(struct rs_tcp_stream *stream, const char *bytes, size_t available)
{
	struct rs_tcp_progress *landing = &stream->landing;
	struct rs_path *path = &stream->path;
	struct rs_tcp_piece_head head;

	if (landing->left) {
		size_t length = rs_min(landing->left, available);

		if (landing->buffer)
			rs_buffer_write(landing->buffer, landing->offset, bytes, length);
		advance_piece(stream, length);
		return (ssize_t)length;
	}
	if (available < sizeof(head.word))
		return 0;
	memcpy(&head, bytes, sizeof(head.word));
	if (head.word <= (stream->admitted ? RS_FRAME_LIMIT : RS_HANDSHAKE_FRAME_LIMIT)) {
		if (available < sizeof(head.word) + head.word)
			return 0;
		if (rs_unlikely(stream->bench))
			rs_tcp_seat(stream, &stream->tcp->candidates);
		stream->wary -= rs_min(stream->wary, head.word);
		path->events->frame(path, bytes + sizeof(head.word), head.word);
		return (ssize_t)(sizeof(head.word) + head.word);
	}
	if (head.word <= RS_TCP_PIECE || !stream->admitted)
		return -EPROTO;
	if (available < sizeof(head))
		return 0;
	memcpy(&head, bytes, sizeof(head));
	stream->wary = RS_TCP_WARY_READ;
	stream->piece = (struct rs_piece){ .sink = head.sink,
					   .offset = head.offset,
					   .length = head.word & ~RS_TCP_PIECE,
					   .followed = head.followed };
	*landing = (struct rs_tcp_progress){ .buffer = path->events->place(path, &stream->piece),
					     .offset = head.offset,
					     .left = stream->piece.length };
	landing->staged = landing->buffer && needs_staging(landing->buffer, &head);
	return sizeof(head);
}

/* Nothing would tell of the rest of the block, unless the stream is polled. */
static bool takes_a_pause(struct rs_tcp_stream *stream)
{
	stream->path.pause = false;
	stream->paused = stream->hot && stream->in.start < stream->in.end;
	return stream->hot;
}

/* Returns 1 if it wants more, 0 for a pause, or a negative errno. */
static int deliver(struct rs_tcp_stream *stream)
{
	struct rs_spool *in = &stream->in;

	while (in->start < in->end && stream->state == RS_TCP_OPEN) {
		ssize_t used = deliver_one(stream, in->block + in->start, rs_spool_length(in));

		if (used <= 0)
			return used ? (int)used : 1;
		in->start += used;
		if (rs_unlikely(stream->path.pause) && takes_a_pause(stream))
			return 0;
	}
	in->start = in->end = 0;
	return 1;
}

static size_t size_of_input(const struct rs_tcp_stream *stream)
{
	return stream->own_size ? stream->own_size : RS_TCP_BLOCK_SIZE;
}

void rs_tcp_drop_input(struct rs_tcp_stream *stream)
{
	if (stream->own_size) {
		free(stream->in.block);
		stream->in.block = NULL;
	}
	stream->own_size = 0;
	rs_spool_drop(&stream->in, &stream->tcp->blocks);
}

/* Of the frame or the piece's head that has begun, as far as that is known. */
static size_t size_of_record(const struct rs_spool *in)
{
	uint32_t word = RS_TCP_PIECE;

	if (rs_spool_length(in) >= sizeof(word))
		memcpy(&word, in->block + in->start, sizeof(word));
	return word < RS_TCP_PIECE ? sizeof(word) + word : sizeof(struct rs_tcp_piece_head);
}

/* To memory of @own_size bytes, or with 0 to a block. Returns false if there is none. */
static bool move_input(struct rs_tcp_stream *stream, size_t own_size)
{
	struct rs_spool *in = &stream->in;
	struct rs_spool moved = { .block = own_size ? malloc(own_size)
						    : rs_pool_get(&stream->tcp->blocks) };

	if (!moved.block)
		return false;
	rs_spool_append(&moved, in->block + in->start, rs_spool_length(in));
	rs_tcp_drop_input(stream);
	stream->own_size = own_size;
	*in = moved;
	return true;
}

/* Any number of streams may stop in mid-frame, and credit covers the frame, not a block. */
void rs_tcp_shrink_input(struct rs_tcp_stream *stream)
{
	if (stream->in.block && !stream->own_size && stream->state == RS_TCP_OPEN)
		move_input(stream, size_of_record(&stream->in));
}

/* A frame that has begun must have room for all of its rest. */
static bool make_room(struct rs_tcp_stream *stream)
{
	struct rs_spool *in = &stream->in;

	if (rs_unlikely(stream->own_size))
		return (in->end && in->start + size_of_record(in) <= stream->own_size) ||
		       move_input(stream, 0);
	if (in->start + sizeof(uint32_t) + RS_FRAME_LIMIT > RS_TCP_BLOCK_SIZE)
		rs_spool_tidy(in, &stream->tcp->blocks);
	return rs_spool_borrow(in, &stream->tcp->blocks);
}

/* Returns 1 if the socket may hold more that is wanted now, else 0; or a negative errno. */
static int read_once(struct rs_tcp_stream *stream, bool *came)
{
	struct rs_tcp_progress *landing = &stream->landing;
	size_t direct = landing->buffer && !landing->staged && stream->state == RS_TCP_OPEN
				? landing->left
				: 0;
	struct rs_spool *in = &stream->in;
	size_t room = direct ? LOOK_AHEAD : size_of_input(stream) - in->end;
	ssize_t length;
	int result;

	if (stream->wary && !in->end && !landing->left)
		room = RS_TCP_WARY_READ;
	if (direct) {
		struct iovec iov[RS_BUFFER_IOV_LIMIT + 1];
		struct msghdr message = { .msg_iov = iov };

		message.msg_iovlen = rs_buffer_slice(landing->buffer, landing->offset, direct, iov);
		iov[message.msg_iovlen++] = (struct iovec){ in->block + in->end, room };
		length = recvmsg(stream->watch.fd, &message, 0);
	} else {
		length = recv(stream->watch.fd, in->block + in->end, room, 0);
	}
	if (length < 0)
		return errno == EAGAIN || errno == EINTR ? 0 : -errno;
	if (!length)
		return -ECONNRESET;
	*came = true;
	in->end += length - rs_min(length, direct);
	if (direct)
		advance_piece(stream, rs_min(length, direct));
	result = deliver(stream);
	return result <= 0 ? result : (size_t)length == direct + room;
}

int rs_tcp_read(struct rs_tcp_stream *stream)
{
	struct rs_spool *in = &stream->in;
	bool came = stream->paused;
	int result = 1;

	if (rs_unlikely(stream->paused)) {
		stream->paused = false;
		result = deliver(stream);
	}
	for (int i = 0; i < READS_PER_POLL && result > 0 && stream->state != RS_TCP_CLOSED; i++) {
		if (!make_room(stream))
			return -ENOMEM;
		result = read_once(stream, &came);
	}
	if (in->start == in->end)
		rs_tcp_drop_input(stream);
	else if (result >= 0 && !stream->hot)
		rs_tcp_shrink_input(stream);
	return result < 0 ? result : came;
}
