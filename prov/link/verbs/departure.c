/*
 * departure.c: sending a piece: by RDMA write where the peer has granted its sink, else by
 * announcing it for the peer to read, else in the stream.
 *
 * The peer confirms the first two kinds in the order sent, and a streamed piece waits until none of
 * them is out. So all are reported in order, though a write may pass a read.
 */
#include "link/verbs/connection.h"

/* While the send queue is full of writes, so many granted pieces are left for the peer to read. */
#define READS_BESIDE_WRITES 2

enum outcome {
	SENT,
	LATER,
	NOT_THIS_WAY
};

static struct rs_verbs_grant *find_grant(struct rs_verbs_bulk *bulk, const struct rs_piece *piece)
{
	for (size_t i = 0; i < RS_VERBS_GRANT_LIMIT; i++) {
		struct rs_verbs_grant *grant = &bulk->taken[i];

		if (grant->sink == piece->sink && grant->written == piece->offset &&
		    piece->length <= grant->length - grant->written)
			return grant;
	}
	return NULL;
}

static bool bounce(struct rs_verbs_adapter *adapter, const struct rs_piece *piece,
		   const struct rs_buffer *buffer, struct rs_verbs_segment *segment)
{
	struct rs_mr_pool *pool = &adapter->large_pool;

	if (!adapter->has_large_pool || piece->length > pool->shape.size)
		return false;
	segment->buffer = rs_verbs_adapter_take(adapter, pool);
	if (!segment->buffer)
		return false;
	segment->buffer->owner = pool;
	segment->bytes = (const char *)segment->buffer->bytes;
	rs_buffer_read(buffer, piece->offset, segment->buffer->bytes, piece->length);
	return true;
}

static struct rs_verbs_exposure *departure_at(struct rs_verbs_bulk *bulk, uint32_t number)
{
	return &bulk->departures[number % RS_VERBS_PIECE_LIMIT];
}

/* @range is NULL, here and below, if the piece lies in several stretches. */
static enum outcome announce_piece(struct rs_verbs_connection *connection,
				   const struct rs_piece *piece, const struct rs_buffer *buffer,
				   const struct iovec *range)
{
	struct rs_verbs_bulk *bulk = connection->bulk;
	struct rs_verbs_exposure *exposure = departure_at(bulk, bulk->departed);
	struct rs_verbs_wire_announcement record = { .piece = { piece->sink, piece->offset,
								piece->length } };

	if (!range || !connection->reads_in)
		return NOT_THIS_WAY;
	if (!rs_verbs_make_room(connection, sizeof(record)) || !rs_verbs_room(connection))
		return LATER;
	if (!rs_verbs_expose(connection, buffer, *range, RS_VERBS_PEER_READS, exposure))
		return NOT_THIS_WAY;
	bulk->departed++;
	bulk->announced++;
	record.key = exposure->key;
	record.address = (uintptr_t)range->iov_base;
	rs_verbs_queue(connection, RS_VERBS_ANNOUNCEMENT, &record, sizeof(record));
	rs_verbs_flush_soon(connection);
	return SENT;
}

static enum outcome write_piece(struct rs_verbs_connection *connection,
				const struct rs_piece *piece, const struct rs_buffer *buffer,
				const struct iovec *range)
{
	struct rs_verbs_bulk *bulk = connection->bulk;
	struct rs_verbs_grant *grant = find_grant(bulk, piece);
	struct rs_verbs_segment segment = { .opcode = IBV_WR_RDMA_WRITE_WITH_IMM,
					    .length = piece->length };

	if (!grant)
		return NOT_THIS_WAY;
	rs_verbs_flush(connection);
	/* Its immediate takes a receive buffer, and grants no credit. */
	if (connection->out.block || connection->credits <= 1 || !rs_verbs_room(connection))
		return LATER;
	if (bulk->write_bytes >= rs_verbs_flight_limit(connection)) {
		/* Writes fill a grant in order, so it goes the other way whole or not at all. */
		if (bulk->announced < READS_BESIDE_WRITES && piece->length == grant->length &&
		    announce_piece(connection, piece, buffer, range) == SENT)
			return SENT;
		return LATER;
	}
	segment.pin = range ? rs_verbs_pin(connection, buffer, *range, RS_VERBS_WRITE_FROM) : NULL;
	if (segment.pin)
		segment.bytes = range->iov_base;
	else if (!bounce(connection->adapter, piece, buffer, &segment))
		return NOT_THIS_WAY;
	segment.remote_address = grant->address + grant->written;
	segment.remote_key = grant->exposure.key;
	segment.tag = rs_verbs_word(grant - bulk->taken, piece->length);
	grant->written += piece->length;
	departure_at(bulk, bulk->departed++)->pin = NULL;
	if (--connection->credits <= 1)
		connection->head.flags |= RS_VERBS_STARVED;
	rs_verbs_post_segment(connection, &segment, rs_verbs_room(connection));
	return SENT;
}

static enum outcome stream_piece(struct rs_verbs_connection *connection,
				 const struct rs_piece *piece, const struct rs_buffer *buffer)
{
	struct rs_verbs_wire_piece record = { piece->sink, piece->offset, piece->length };
	struct rs_verbs_bulk *bulk = connection->bulk;

	if (bulk->departed != bulk->confirmed || !rs_verbs_make_room(connection, sizeof(record)))
		return LATER;
	rs_verbs_queue(connection, RS_VERBS_PIECE, &record, sizeof(record));
	bulk->leaving.buffer = buffer;
	bulk->leaving.offset = piece->offset;
	bulk->leaving.left = piece->length;
	rs_verbs_flush(connection);
	return SENT;
}

bool rs_verbs_send_piece(struct rs_path *path, const struct rs_piece *piece,
			 const struct rs_buffer *buffer)
{
	struct rs_verbs_connection *connection = rs_verbs_connection_of(path);
	struct iovec stretches[RS_BUFFER_IOV_LIMIT];
	size_t count = rs_buffer_slice(buffer, piece->offset, piece->length, stretches);
	const struct iovec *range = count == 1 ? stretches : NULL;
	enum outcome outcome = LATER;

	if (connection->connected && !connection->error && rs_verbs_need_bulk(connection) &&
	    !connection->bulk->leaving.left &&
	    connection->bulk->departed - connection->bulk->confirmed < RS_VERBS_PIECE_LIMIT)
		outcome = write_piece(connection, piece, buffer, range);
	if (outcome == NOT_THIS_WAY)
		outcome = announce_piece(connection, piece, buffer, range);
	if (outcome == NOT_THIS_WAY)
		outcome = stream_piece(connection, piece, buffer);
	connection->refused |= outcome == LATER;
	return outcome == SENT;
}

bool rs_verbs_take_grant(struct rs_verbs_connection *connection,
			 const struct rs_verbs_wire_grant *grant)
{
	if (grant->index >= RS_VERBS_GRANT_LIMIT)
		return false;
	connection->bulk->taken[grant->index] = (struct rs_verbs_grant){
		.sink = grant->sink,
		.address = grant->address,
		.length = grant->length,
		.exposure.key = grant->key,
	};
	return true;
}

bool rs_verbs_take_landed(struct rs_verbs_connection *connection, uint32_t count)
{
	struct rs_verbs_bulk *bulk = connection->bulk;

	if (!bulk || count > bulk->departed - bulk->confirmed)
		return false;
	while (count--) {
		struct rs_verbs_exposure *exposure = departure_at(bulk, bulk->confirmed++);

		if (exposure->pin) {
			bulk->announced--;
			rs_verbs_retract(connection, exposure);
		}
	}
	return true;
}
