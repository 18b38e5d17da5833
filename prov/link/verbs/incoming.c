/* incoming.c: reading the stream of records: in place, unless one spans several messages. */
#include "link/verbs/connection.h"

static uint32_t word_at(const char *bytes)
{
	uint32_t word;

	memcpy(&word, bytes, sizeof(word));
	return word;
}

/* With its word. Returns 0 if the record is not allowed. */
static size_t size_of_record(const struct rs_verbs_connection *connection, uint32_t word)
{
	uint32_t length = word & RS_VERBS_LENGTH_LIMIT;

	if (connection->admitted ? length > RS_FRAME_LIMIT : word > RS_HANDSHAKE_FRAME_LIMIT)
		return 0;
	return RS_VERBS_WORD_SIZE + length;
}

static bool take_bulk_record(struct rs_verbs_connection *connection, unsigned int kind,
			     const void *body, size_t length)
{
	if (!rs_verbs_is_live(connection) || !rs_verbs_need_bulk(connection))
		return true;
	switch (kind) {
	case RS_VERBS_ANNOUNCEMENT:
		return length == sizeof(struct rs_verbs_wire_announcement) &&
		       rs_verbs_take_announcement(connection, body);
	case RS_VERBS_GRANT:
		return length == sizeof(struct rs_verbs_wire_grant) &&
		       rs_verbs_take_grant(connection, body);
	case RS_VERBS_PIECE:
		return length == sizeof(struct rs_verbs_wire_piece) &&
		       rs_verbs_take_piece(connection, body);
	case RS_VERBS_PIECE_BYTES:
		return rs_verbs_take_piece_bytes(connection, body, length);
	default:
		return false;
	}
}

static bool take_record(struct rs_verbs_connection *connection, const char *record, size_t size)
{
	unsigned int kind = word_at(record) >> RS_VERBS_LENGTH_BITS;

	if (rs_unlikely(kind != RS_VERBS_FRAME))
		return take_bulk_record(connection, kind, record + RS_VERBS_WORD_SIZE,
					size - RS_VERBS_WORD_SIZE);
	connection->path.events->frame(&connection->path, record + RS_VERBS_WORD_SIZE,
				       size - RS_VERBS_WORD_SIZE);
	return true;
}

/* Adds to the record that has begun. Returns how many bytes it used, or a negative errno. */
static ssize_t assemble(struct rs_verbs_connection *connection, const char *bytes, size_t length)
{
	struct rs_spool *in = &connection->in;
	size_t size = RS_VERBS_WORD_SIZE;
	bool sound;

	if (!rs_spool_borrow(in, &connection->shared->blocks))
		return -ENOMEM;
	if (in->end >= RS_VERBS_WORD_SIZE)
		size = size_of_record(connection, word_at(in->block));
	length = rs_min(length, size - in->end);
	memcpy(in->block + in->end, bytes, length);
	in->end += length;
	if (in->end == RS_VERBS_WORD_SIZE)
		size = size_of_record(connection, word_at(in->block));
	if (in->end < size)
		return (ssize_t)length;
	sound = size && take_record(connection, in->block, size);
	rs_spool_drop(in, &connection->shared->blocks);
	return sound ? (ssize_t)length : -EPROTO;
}

static ssize_t take_some(struct rs_verbs_connection *connection, const char *bytes, size_t length)
{
	size_t size;

	if (connection->in.block || length < RS_VERBS_WORD_SIZE)
		return assemble(connection, bytes, length);
	size = size_of_record(connection, word_at(bytes));
	if (size > length)
		return assemble(connection, bytes, length);
	return size && take_record(connection, bytes, size) ? (ssize_t)size : -EPROTO;
}

void rs_verbs_take_records(struct rs_verbs_connection *connection, const char *bytes, size_t length)
{
	while (length && connection->state == RS_VERBS_OPEN) {
		ssize_t used = take_some(connection, bytes, length);

		if (rs_unlikely(used < 0)) {
			/* The stream has lost its place, so nothing later may be read. */
			rs_verbs_sever(connection, (int)-used);
			rs_verbs_forget_arrivals(connection);
			return;
		}
		bytes += used;
		length -= used;
	}
}
