/* output.c: writing to a stream: a lone frame at once, a burst in one call, pieces with no copy. */
#include <errno.h>
#include <sys/socket.h>

#include "link/tcp/stream.h"

/* So many frames go at once. More, close together and with no poll between, are a burst. */
#define LONE_FRAMES 1
/* Copying a frame this large would cost more than the call that it saves. */
#define DIRECT_SIZE 16384
/* What is left of a packet for a lent piece's head, and for the little that may wait before it. */
#define HEADS_IN_A_PACKET 512

struct rs_tcp_spill {
	struct rs_buffer buffer;
	struct iovec iov;
	char bytes[];
};

static void end_piece(struct rs_tcp_stream *stream)
{
	stream->leaving = (struct rs_tcp_progress){ 0 };
	free(stream->spill);
	stream->spill = NULL;
}

void rs_tcp_drop_output(struct rs_tcp_stream *stream)
{
	rs_spool_drop(&stream->out, &stream->tcp->blocks);
	end_piece(stream);
	stream->blocked = false;
}

/* Returns how many bytes the socket took. If not all, the stream is now blocked or has failed. */
static size_t note_write(struct rs_tcp_stream *stream, size_t written, int error)
{
	stream->mark.wrote |= written != 0;
	if (error && error != EAGAIN && error != EINTR) {
		rs_tcp_fail(stream, error);
		return 0;
	}
	if (stream->blocked != !!error) {
		stream->blocked = error;
		rs_tcp_rewatch(stream);
	}
	return stream->error ? 0 : written;
}

static size_t write_some(struct rs_tcp_stream *stream, struct iovec *iov, size_t count, bool more)
{
	size_t length = iov->iov_len;
	ssize_t written;
	int flags = MSG_NOSIGNAL | (more ? MSG_MORE : 0);

	if (count == 1) {
		written = send(stream->watch.fd, iov->iov_base, length, flags);
	} else {
		const struct msghdr message = { .msg_iov = iov, .msg_iovlen = count };

		for (size_t i = 1; i < count; i++)
			length += iov[i].iov_len;
		written = sendmsg(stream->watch.fd, &message, flags);
	}
	if (written < 0)
		return note_write(stream, 0, errno);
	return note_write(stream, written, (size_t)written < length ? EAGAIN : 0);
}

static size_t add_stretch(struct iovec *iov, size_t count, const char *bytes, size_t length)
{
	if (length)
		iov[count++] = (struct iovec){ (void *)bytes, length };
	return count;
}

/* Writes all that it can, up to a piece that is lent. */
static void flush_copies(struct rs_tcp_stream *stream)
{
	struct rs_tcp_progress *piece = &stream->leaving;
	struct rs_spool *out = &stream->out;
	struct iovec iov[RS_BUFFER_IOV_LIMIT + 2];
	size_t queued = rs_spool_length(out);
	size_t ahead = piece->left ? stream->ahead : queued;
	size_t count = 0, written, of_piece;

	if (ahead)
		count = add_stretch(iov, count, out->block + out->start, ahead);
	if (piece->left && !piece->lent)
		count += rs_buffer_slice(piece->buffer, piece->offset, piece->left, iov + count);
	if (queued > ahead && !piece->lent)
		count = add_stretch(iov, count, out->block + out->start + ahead, queued - ahead);
	written = count ? write_some(stream, iov, count, piece->lent) : 0;
	if (!written)
		return;

	of_piece = rs_min(written - rs_min(written, ahead), piece->left);
	stream->ahead = ahead - rs_min(written, ahead);
	out->start += written - of_piece;
	piece->offset += of_piece;
	piece->left -= of_piece;
	if (of_piece && !piece->left)
		end_piece(stream);
	if (out->start == out->end)
		rs_spool_drop(out, &stream->tcp->blocks);
}

static void flush_loan(struct rs_tcp_stream *stream)
{
	struct rs_tcp_progress *piece = &stream->leaving;
	struct iovec rest = { (char *)piece->buffer->iov->iov_base + piece->offset, piece->left };
	int error;
	size_t sent = rs_lender_send(&stream->tcp->lender, stream->watch.fd, rest,
				     stream->packet - HEADS_IN_A_PACKET, &error);

	stream->has_lent = true;
	if (stream->tcp->lender.state == RS_LENDER_UNABLE)
		stream->tcp->link.loan_size = 0;
	piece->lent = sent < piece->left && error != ENOTSUP;
	piece->offset += sent;
	piece->left -= sent;
	note_write(stream, sent, piece->lent ? error : 0);
	if (!piece->left)
		end_piece(stream);
}

void rs_tcp_flush(struct rs_tcp_stream *stream)
{
	if (rs_unlikely(stream->leaving.lent)) {
		flush_copies(stream);
		if (stream->leaving.lent && !stream->ahead)
			flush_loan(stream);
		if (stream->leaving.lent)
			return;
	}
	flush_copies(stream);
}

void rs_tcp_flush_if_free(struct rs_tcp_stream *stream)
{
	if (!stream->blocked)
		rs_tcp_flush(stream);
}

static bool make_room(struct rs_tcp_stream *stream, size_t length)
{
	struct rs_spool *out = &stream->out;

	if (rs_unlikely(out->end + length > RS_TCP_BLOCK_SIZE)) {
		rs_tcp_flush_if_free(stream);
		if (rs_spool_length(out) + length > RS_TCP_BLOCK_SIZE) {
			stream->refused = true;
			return false;
		}
		rs_spool_tidy(out, &stream->tcp->blocks);
	}
	rs_urgent_free_blocks(&stream->tcp->urgent, out, &stream->tcp->blocks);
	if (!stream->error && !rs_spool_borrow(out, &stream->tcp->blocks))
		rs_tcp_fail(stream, ENOMEM);
	return true;
}

/* Writes what is queued and then @frame, but for their @rest. Queues what is not written. */
static void write_through(struct rs_tcp_stream *stream, const char *frame, size_t length,
			  size_t rest)
{
	struct rs_spool *out = &stream->out;
	size_t all = rs_spool_length(out) + length - rest;
	size_t queued = rs_min(rs_spool_length(out), all);
	struct iovec iov[] = { { out->block + out->start, queued },
			       { (void *)frame, all - queued } };
	size_t written = write_some(stream, iov, rs_count_of(iov), false);
	size_t of_frame = written - rs_min(written, queued);

	if (stream->error)
		return;
	out->start += written - of_frame;
	if (out->start == out->end)
		out->start = out->end = 0;
	rs_spool_append(out, frame + of_frame, length - of_frame);
	if (!out->end)
		rs_spool_drop(out, &stream->tcp->blocks);
}

static void revisit_at_next_poll(struct rs_tcp_stream *stream)
{
	struct rs_tcp *tcp = stream->tcp;

	if (rs_list_linked(&stream->recent_node))
		return;
	rs_list_append(&tcp->recent, &stream->recent_node);
	rs_poller_add_probe(tcp->poller, &tcp->probe);
}

static bool continues_a_burst(struct rs_tcp_stream *stream)
{
	return rs_burst_follows(&stream->burst, LONE_FRAMES) &&
	       rs_burst_gathers(&stream->burst, &stream->tcp->sent_at, RS_TCP_BURST_GAP);
}

/* For a frame that is queued. */
static void flush_in_time(struct rs_tcp_stream *stream, enum rs_urgency urgency)
{
	struct rs_tcp *tcp = stream->tcp;

	if (urgency == RS_SEND_LATER) {
		revisit_at_next_poll(stream);
		rs_ride_end(&stream->ride, &tcp->habit, false);
		/* Several answers are no dialogue. */
		if (!tcp->answers++ && rs_ride_begin(&stream->ride, &tcp->habit)) {
			rs_urgent_join(&tcp->urgent, &stream->urgent_node);
			return;
		}
	}
	rs_urgent_add(&tcp->urgent, tcp->agenda, &stream->urgent_node);
}

RS_INLINE bool send_frame(struct rs_tcp_stream *stream, const void *head, size_t head_length,
			  const void *tail, size_t length, enum rs_urgency urgency)
{
	uint32_t word = head_length + length;
	size_t all;
	bool burst;

	if (!make_room(stream, sizeof(word) + word))
		return false;
	if (rs_unlikely(stream->error))
		return true;
	rs_spool_append(&stream->out, &word, sizeof(word));
	rs_spool_append(&stream->out, head, head_length);
	if (stream->blocked || (urgency != RS_SEND_NOW && length < DIRECT_SIZE)) {
		rs_spool_append(&stream->out, tail, length);
		if (!stream->blocked)
			flush_in_time(stream, urgency);
		return true;
	}
	rs_ride_end(&stream->ride, &stream->tcp->habit, true);
	burst = continues_a_burst(stream);
	revisit_at_next_poll(stream);
	all = rs_spool_length(&stream->out) + length;
	if (burst && all < stream->packet) {
		rs_spool_append(&stream->out, tail, length);
		return true;
	}
	if (burst || length >= DIRECT_SIZE) {
		write_through(stream, tail, length,
			      burst ? rs_tcp_packet_rest(all, stream->packet) : 0);
	} else {
		rs_spool_append(&stream->out, tail, length);
		rs_tcp_flush(stream);
	}
	rs_burst_note_call(&stream->burst, &stream->tcp->sent_at);
	return true;
}

bool rs_tcp_send(struct rs_path *path, const void *frame, size_t length, enum rs_urgency urgency)
{
	return send_frame(rs_tcp_stream_of(path), NULL, 0, frame, length, urgency);
}

bool rs_tcp_send_parts(struct rs_path *path, const void *head, size_t head_length, const void *tail,
		       size_t tail_length)
{
	return send_frame(rs_tcp_stream_of(path), head, head_length, tail, tail_length,
			  RS_SEND_NOW);
}

/* Writes the piece that is leaving, and queues its last @rest bytes for the next call. */
static void write_piece(struct rs_tcp_stream *stream, size_t rest)
{
	struct rs_tcp_progress *piece = &stream->leaving;
	const struct rs_buffer *buffer = piece->buffer;
	uint64_t offset = piece->offset + piece->left - rest;
	struct rs_spool *out = &stream->out;

	piece->left -= rest;
	if (piece->left)
		rs_tcp_flush(stream);
	else
		end_piece(stream);
	if (piece->left) {
		/* The socket is full, and the kernel joins what it holds. */
		piece->left += rest;
	} else if (rest && make_room(stream, rest) && !stream->error) {
		rs_buffer_read(buffer, offset, out->block + out->end, rest);
		out->end += rest;
	}
}

/* Of a piece whose head is queued. */
static size_t rest_of(const struct rs_tcp_stream *stream, const struct rs_piece *piece)
{
	size_t all = rs_spool_length(&stream->out) + piece->length;
	size_t rest = piece->followed && !piece->lent ? rs_tcp_packet_rest(all, stream->packet) : 0;

	if (rest == all)
		return piece->length;
	/* One that reaches back into the head is not worth keeping apart. */
	return rest < piece->length ? rest : 0;
}

bool rs_tcp_send_piece(struct rs_path *path, const struct rs_piece *piece,
		       const struct rs_buffer *buffer)
{
	struct rs_tcp_stream *stream = rs_tcp_stream_of(path);
	struct rs_tcp_piece_head head = { .word = piece->length | RS_TCP_PIECE,
					  .sink = piece->sink,
					  .offset = piece->offset,
					  .followed = piece->followed };

	/* A stream that has failed would swallow a whole transfer before it is found out. */
	if (stream->blocked || stream->piece_bytes >= RS_PIECE_BYTES_PER_POLL ||
	    !make_room(stream, sizeof(head)) || stream->blocked || stream->error) {
		stream->refused = true;
		return false;
	}
	rs_ride_end(&stream->ride, &stream->tcp->habit, true);
	if (piece->lent)
		head.origin =
			((uintptr_t)buffer->iov->iov_base + piece->offset) % RS_SLOW_PERIOD + 1;
	rs_spool_append(&stream->out, &head, sizeof(head));
	stream->ahead = rs_spool_length(&stream->out);
	stream->leaving = (struct rs_tcp_progress){ .buffer = buffer,
						    .offset = piece->offset,
						    .left = piece->length,
						    .lent = piece->lent };
	stream->piece_bytes += piece->length;
	stream->wary = RS_TCP_WARY_READ;
	revisit_at_next_poll(stream);
	write_piece(stream, rest_of(stream, piece));
	return true;
}

/* The peer expects the whole piece, so its rest is kept in a copy. */
void rs_tcp_spill(struct rs_tcp_stream *stream)
{
	struct rs_tcp_progress *piece = &stream->leaving;
	struct rs_tcp_spill *spill;

	if (!piece->left || stream->spill)
		return;
	stream->spill = spill = malloc(sizeof(*spill) + piece->left);
	if (!spill) {
		rs_tcp_fail(stream, ENOMEM);
		return;
	}
	rs_buffer_read(piece->buffer, piece->offset, spill->bytes, piece->left);
	spill->iov = (struct iovec){ spill->bytes, piece->left };
	spill->buffer = (struct rs_buffer){ .iov = &spill->iov, .count = 1 };
	piece->buffer = &spill->buffer;
	piece->offset = 0;
	piece->lent = false;
}
