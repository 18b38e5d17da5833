/* landing.c: taking pieces in: granting sinks, reading what is announced, and copying the rest. */
#include "link/verbs/connection.h"

/* A longer sink is read, in spans: beside so many bytes a round trip is nothing. */
#define LONGEST_GRANT ((uint64_t)16 << 20)
/* A stretch shorter than this is cheaper to copy than to register. */
#define SHORTEST_PIN 8192

static struct rs_verbs_landing *landing_at(struct rs_verbs_bulk *bulk, uint32_t number)
{
	return &bulk->landings[number % RS_VERBS_PIECE_LIMIT];
}

static bool is_open(const struct rs_verbs_grant *grant)
{
	return grant->written != grant->length;
}

void rs_verbs_invite(struct rs_path *path, uint64_t id, const struct rs_buffer *buffer,
		     uint64_t length)
{
	struct rs_verbs_connection *connection = rs_verbs_connection_of(path);
	struct rs_verbs_wire_grant record = { .sink = id, .length = length };
	struct iovec stretches[RS_BUFFER_IOV_LIMIT];
	struct rs_verbs_grant *grant;

	/* A device stores in no particular order. */
	if (buffer->in_order || length > LONGEST_GRANT ||
	    rs_buffer_slice(buffer, 0, length, stretches) != 1 || !rs_verbs_need_bulk(connection))
		return;
	grant = connection->bulk->given;
	for (; is_open(grant); grant++) {
		if (++record.index == RS_VERBS_GRANT_LIMIT)
			return;
	}
	if (!rs_verbs_make_room(connection, sizeof(record)))
		return;
	/* The pull that follows flushes too, but it may go by another path. */
	rs_verbs_flush_soon(connection);
	if (!rs_verbs_room(connection) || !rs_verbs_expose(connection, buffer, stretches[0],
							   RS_VERBS_PEER_WRITES, &grant->exposure))
		return;
	grant->sink = id;
	grant->length = length;
	grant->written = 0;
	record.address = (uintptr_t)stretches[0].iov_base;
	record.key = grant->exposure.key;
	rs_verbs_queue(connection, RS_VERBS_GRANT, &record, sizeof(record));
}

static bool is_streaming(const struct rs_verbs_bulk *bulk)
{
	return bulk->streamed.arrived != bulk->streamed.piece.length;
}

/* Returns NULL if the peer may have no more out. */
static struct rs_verbs_landing *hear(struct rs_verbs_connection *connection)
{
	struct rs_verbs_bulk *bulk = connection->bulk;

	if (is_streaming(bulk) ||
	    bulk->heard - bulk->landed + connection->head.landed >= RS_VERBS_PIECE_LIMIT)
		return NULL;
	rs_verbs_attend_soon(connection);
	return landing_at(bulk, bulk->heard++);
}

bool rs_verbs_take_write(struct rs_verbs_connection *connection, uint32_t immediate)
{
	uint32_t index = immediate >> RS_VERBS_LENGTH_BITS;
	uint32_t length = immediate & RS_VERBS_LENGTH_LIMIT;
	struct rs_verbs_bulk *bulk = connection->bulk;
	struct rs_verbs_landing *landing;
	struct rs_verbs_grant *grant;

	if (!bulk || index >= RS_VERBS_GRANT_LIMIT)
		return false;
	grant = &bulk->given[index];
	if (!length || length > grant->length - grant->written || !(landing = hear(connection)))
		return false;
	*landing = (struct rs_verbs_landing){
		.piece = { .sink = grant->sink, .offset = grant->written, .length = length }
	};
	grant->written += length;
	if (!is_open(grant))
		rs_verbs_retract(connection, &grant->exposure);
	return true;
}

static void begin(struct rs_verbs_connection *connection, struct rs_verbs_landing *landing,
		  const struct rs_verbs_wire_piece *piece)
{
	*landing = (struct rs_verbs_landing){
		.piece = { .sink = piece->sink, .offset = piece->offset, .length = piece->length }
	};
	landing->buffer = connection->path.events->place(&connection->path, &landing->piece);
}

bool rs_verbs_take_piece(struct rs_verbs_connection *connection,
			 const struct rs_verbs_wire_piece *piece)
{
	struct rs_verbs_bulk *bulk = connection->bulk;

	if (!piece->length || bulk->heard != bulk->landed || is_streaming(bulk))
		return false;
	begin(connection, &bulk->streamed, piece);
	return true;
}

bool rs_verbs_take_piece_bytes(struct rs_verbs_connection *connection, const void *bytes,
			       size_t length)
{
	struct rs_verbs_landing *landing = &connection->bulk->streamed;

	if (!length || length > landing->piece.length - landing->arrived)
		return false;
	if (landing->buffer)
		rs_buffer_write(landing->buffer, landing->piece.offset + landing->arrived, bytes,
				length);
	landing->arrived += length;
	if (!is_streaming(connection->bulk))
		connection->path.events->landed(&connection->path, &landing->piece);
	return true;
}

bool rs_verbs_take_announcement(struct rs_verbs_connection *connection,
				const struct rs_verbs_wire_announcement *announcement)
{
	struct rs_verbs_landing *landing;

	if (!announcement->piece.length || announcement->piece.length > RS_VERBS_LENGTH_LIMIT ||
	    !connection->reads_out || !(landing = hear(connection)))
		return false;
	begin(connection, landing, &announcement->piece);
	landing->address = announcement->address;
	landing->key = announcement->key;
	return true;
}

static bool aim_at_sink(struct rs_verbs_connection *connection,
			const struct rs_verbs_landing *landing, struct rs_verbs_segment *segment)
{
	struct iovec stretches[RS_BUFFER_IOV_LIMIT];
	size_t count = rs_buffer_slice(landing->buffer, landing->piece.offset + landing->asked,
				       segment->length, stretches);

	if (landing->buffer->in_order || (count > 1 && stretches[0].iov_len < SHORTEST_PIN))
		return false;
	segment->pin = rs_verbs_pin(connection, landing->buffer, stretches[0], RS_VERBS_READ_INTO);
	if (!segment->pin)
		return false;
	segment->bytes = stretches[0].iov_base;
	segment->length = stretches[0].iov_len;
	return true;
}

static bool aim_at_pool(struct rs_verbs_connection *connection, struct rs_verbs_segment *segment)
{
	struct rs_verbs_adapter *adapter = connection->adapter;
	struct rs_mr_pool *pool = &adapter->large_pool;

	if (adapter->has_large_pool && segment->length > adapter->send_pool.shape.size)
		segment->buffer = rs_verbs_adapter_take(adapter, pool);
	if (!segment->buffer) {
		pool = &adapter->send_pool;
		segment->buffer = rs_verbs_adapter_take(adapter, pool);
	}
	if (!segment->buffer) {
		rs_mr_pool_wait(pool, &connection->waiter);
		return false;
	}
	segment->buffer->owner = pool;
	segment->bytes = (const char *)segment->buffer->bytes;
	segment->length = rs_min(segment->length, segment->buffer->size);
	return true;
}

/* A cut inside an aligned word of the sink would let a reader see half of it. */
static void cut_between_words(const struct rs_verbs_landing *landing,
			      struct rs_verbs_segment *segment)
{
	struct iovec stretches[RS_BUFFER_IOV_LIMIT];
	uint32_t end = landing->asked + segment->length;

	if (end < landing->piece.length &&
	    rs_buffer_slice(landing->buffer, landing->piece.offset + end, 1, stretches))
		segment->length -= (uintptr_t)stretches[0].iov_base % sizeof(uint64_t);
}

/* Returns whether it could post any. */
static bool read_some(struct rs_verbs_connection *connection, struct rs_verbs_landing *landing)
{
	struct rs_verbs_bulk *bulk = connection->bulk;
	/* A read beyond the agreed depth would hold up the frames behind it. */
	uint32_t room = rs_min(rs_verbs_room(connection), connection->reads_out - bulk->reads);
	struct rs_verbs_segment segment = {
		.opcode = IBV_WR_RDMA_READ,
		.length = rs_min(landing->piece.length - landing->asked, RS_VERBS_PIECE_SIZE),
		.remote_address = landing->address + landing->asked,
		.remote_key = landing->key,
		.tag = landing - bulk->landings,
	};

	if (!room || bulk->read_bytes >= rs_verbs_flight_limit(connection))
		return false;
	if (!aim_at_sink(connection, landing, &segment) && !aim_at_pool(connection, &segment))
		return false;
	if (landing->buffer->in_order)
		cut_between_words(landing, &segment);
	landing->asked += segment.length;
	rs_verbs_post_segment(connection, &segment, room);
	return true;
}

void rs_verbs_segment_read(struct rs_verbs_connection *connection, const struct rs_verbs_work *work)
{
	struct rs_verbs_landing *landing = landing_at(connection->bulk, work->landing);

	if (work->buffer && landing->buffer)
		rs_buffer_write(landing->buffer, landing->piece.offset + landing->arrived,
				work->buffer->bytes, work->segment);
	landing->arrived += work->segment;
}

static void ask(struct rs_verbs_connection *connection)
{
	struct rs_verbs_bulk *bulk = connection->bulk;

	while (bulk->asking != bulk->heard) {
		struct rs_verbs_landing *landing = landing_at(bulk, bulk->asking);

		if (!landing->buffer || landing->asked == landing->piece.length)
			bulk->asking++;
		else if (!read_some(connection, landing))
			return;
	}
}

void rs_verbs_land(struct rs_verbs_connection *connection)
{
	struct rs_verbs_bulk *bulk = connection->bulk;

	ask(connection);
	while (bulk->landed != bulk->asking && rs_verbs_is_live(connection)) {
		const struct rs_verbs_landing *landing = landing_at(bulk, bulk->landed);

		if (landing->arrived != landing->asked)
			return;
		bulk->landed++;
		connection->head.landed++;
		connection->head_due = true;
		connection->path.events->landed(&connection->path, &landing->piece);
	}
}

static bool concerns(const struct rs_buffer *buffer, const struct rs_buffer *other)
{
	return !buffer || buffer == other;
}

bool rs_verbs_forget_sink(struct rs_verbs_connection *connection, const struct rs_buffer *buffer)
{
	struct rs_verbs_bulk *bulk = connection->bulk;
	bool reading = false;

	if (concerns(buffer, bulk->streamed.buffer))
		bulk->streamed.buffer = NULL;
	for (uint32_t i = bulk->landed; i != bulk->heard; i++) {
		struct rs_verbs_landing *landing = landing_at(bulk, i);

		if (concerns(buffer, landing->buffer)) {
			reading |= landing->asked != landing->arrived;
			landing->buffer = NULL;
		}
	}
	for (size_t i = 0; i < RS_VERBS_GRANT_LIMIT && connection->qp; i++) {
		struct rs_verbs_grant *grant = &bulk->given[i];

		if (is_open(grant) && concerns(buffer, grant->exposure.pin->buffer)) {
			grant->written = grant->length;
			rs_verbs_retract(connection, &grant->exposure);
		}
	}
	return reading;
}
