/* outgoing.c: cutting the stream of records into messages: a lone frame at once, a burst in few. */
#include "link/verbs/connection.h"

/* So many frames go at once. More, this close together and with no poll between, are a burst. */
#define LONE_FRAMES 2
#define BURST_GAP (2 * RS_MICROSECOND)
#define SOFTWARE_BURST_GAP (200 * RS_MICROSECOND)
/* A frame this large is not worth gathering, nor a copy on its way to a registered buffer. */
#define DIRECT_SIZE 2048

#define HEAD_SIZE sizeof(struct rs_verbs_head)

/* Bytes that follow those that are queued. */
struct tail {
	const char *bytes;
	size_t length;
};

static size_t queued(const struct rs_verbs_connection *connection)
{
	return rs_spool_length(&connection->out);
}

/* If both ends could spend their last credit and grant none, each would wait for the other. */
static bool may_send(struct rs_verbs_connection *connection)
{
	return connection->credits > !connection->head.credits && rs_verbs_room(connection);
}

static struct rs_mr_buffer *take_slot(struct rs_verbs_connection *connection)
{
	struct rs_mr_pool *pool = &connection->adapter->send_pool;
	struct rs_mr_buffer *slot = rs_verbs_adapter_take(connection->adapter, pool);

	if (slot)
		slot->owner = pool;
	else
		rs_mr_pool_wait(pool, &connection->waiter);
	return slot;
}

/* Spends a credit on the message that starts at @message. */
static void put_head(struct rs_verbs_connection *connection, char *message)
{
	struct rs_verbs_head head = connection->head;

	if (--connection->credits <= 1)
		head.flags |= RS_VERBS_STARVED;
	memcpy(message, &head, HEAD_SIZE);
	connection->head = (struct rs_verbs_head){ 0 };
	connection->head_due = false;
}

/* Puts the head before the @length bytes that @message holds, in @slot unless it goes inline. */
static void add_message(struct rs_verbs_connection *connection, struct rs_verbs_chain *chain,
			char *message, size_t length, struct rs_mr_buffer *slot)
{
	struct rs_verbs_work work = {
		.buffer = slot,
		.length = HEAD_SIZE + length,
		.opcode = IBV_WR_SEND,
		/* Others may be waiting for the buffer. */
		.signalled = slot,
	};
	struct ibv_send_wr *request;

	put_head(connection, message);
	request = rs_verbs_chain_add(connection, chain, work, message, slot ? slot->local_key : 0);
	if (!slot)
		request->send_flags |= IBV_SEND_INLINE;
	/* The device copies inline bytes only when they are posted. */
	if (!slot || chain->count == RS_VERBS_CHAIN_LIMIT)
		rs_verbs_chain_post(connection, chain);
}

static void gather(struct rs_spool *out, struct tail *tail, char *to, size_t length)
{
	size_t first = rs_min(length, rs_spool_length(out));

	if (first)
		memcpy(to, out->block + out->start, first);
	out->start += first;
	if (length == first)
		return;
	memcpy(to + first, tail->bytes, length - first);
	tail->bytes += length - first;
	tail->length -= length - first;
}

static void emit_records(struct rs_verbs_connection *connection, struct rs_verbs_chain *chain,
			 struct tail *tail)
{
	size_t left = queued(connection) + tail->length;
	char small[RS_VERBS_INLINE_LIMIT];

	while ((left || connection->head_due) && may_send(connection)) {
		size_t length = rs_min(left, connection->message_size - HEAD_SIZE);
		struct rs_mr_buffer *slot = NULL;
		char *message = small;

		if (HEAD_SIZE + length > connection->inline_size) {
			slot = take_slot(connection);
			if (!slot)
				return;
			message = (char *)slot->bytes;
		}
		gather(&connection->out, tail, message + HEAD_SIZE, length);
		add_message(connection, chain, message, length, slot);
		left -= length;
	}
}

/* Each message holds one whole record, so the receiver copies straight from its buffer. */
static void emit_piece(struct rs_verbs_connection *connection, struct rs_verbs_chain *chain)
{
	struct rs_verbs_bulk *bulk = connection->bulk;
	struct rs_mr_buffer *slot;

	while (bulk->leaving.left && may_send(connection) && (slot = take_slot(connection))) {
		size_t length = rs_min(bulk->leaving.left,
				       connection->message_size - HEAD_SIZE - RS_VERBS_WORD_SIZE);
		uint32_t word = rs_verbs_word(RS_VERBS_PIECE_BYTES, length);
		char *message = (char *)slot->bytes;

		memcpy(message + HEAD_SIZE, &word, RS_VERBS_WORD_SIZE);
		rs_buffer_read(bulk->leaving.buffer, bulk->leaving.offset,
			       message + HEAD_SIZE + RS_VERBS_WORD_SIZE, length);
		bulk->leaving.offset += length;
		bulk->leaving.left -= length;
		add_message(connection, chain, message, RS_VERBS_WORD_SIZE + length, slot);
	}
}

/* Sends what it can, and queues the rest of @tail, for which there is room. */
static void flush_with(struct rs_verbs_connection *connection, struct tail tail)
{
	struct rs_verbs_bulk *bulk = connection->bulk;
	struct rs_verbs_chain chain;

	chain.count = 0;
	emit_records(connection, &chain, &tail);
	if (tail.length)
		rs_spool_append(&connection->out, tail.bytes, tail.length);
	if (!queued(connection)) {
		rs_spool_drop(&connection->out, &connection->shared->blocks);
		if (bulk && bulk->leaving.left)
			emit_piece(connection, &chain);
	}
	rs_verbs_chain_post(connection, &chain);
	if (bulk && !rs_list_empty(&bulk->stale_windows))
		rs_verbs_invalidate_windows(connection);
}

void rs_verbs_flush(struct rs_verbs_connection *connection)
{
	flush_with(connection, (struct tail){ "", 0 });
}

bool rs_verbs_make_room(struct rs_verbs_connection *connection, size_t length)
{
	struct rs_spool *out = &connection->out;

	length += RS_VERBS_WORD_SIZE;
	if (rs_unlikely(out->end + length > RS_VERBS_BLOCK_SIZE)) {
		rs_verbs_flush(connection);
		if (queued(connection) + length > RS_VERBS_BLOCK_SIZE)
			return false;
		rs_spool_tidy(out, &connection->shared->blocks);
	}
	rs_urgent_free_blocks(&connection->shared->urgent, out, &connection->shared->blocks);
	if (!rs_spool_borrow(out, &connection->shared->blocks))
		rs_verbs_fail(connection, ENOMEM);
	return !connection->error;
}

void rs_verbs_queue(struct rs_verbs_connection *connection, enum rs_verbs_record kind,
		    const void *record, size_t length)
{
	uint32_t word = rs_verbs_word(kind, length);

	rs_spool_append(&connection->out, &word, RS_VERBS_WORD_SIZE);
	rs_spool_append(&connection->out, record, length);
}

static uint64_t burst_gap(const struct rs_verbs_connection *connection)
{
	return connection->qp && connection->adapter->software ? SOFTWARE_BURST_GAP : BURST_GAP;
}

void rs_verbs_end_burst(struct rs_verbs_connection *connection)
{
	rs_burst_end(&connection->burst, connection->shared->sent_at, burst_gap(connection));
}

/* Returns whether a frame of @length bytes can wait for the next poll. */
static bool is_in_a_burst(struct rs_verbs_connection *connection, size_t length)
{
	if (connection->burst_poll != connection->shared->polls) {
		connection->burst_poll = connection->shared->polls;
		rs_verbs_end_burst(connection);
	}
	return rs_burst_follows(&connection->burst, LONE_FRAMES) && connection->qp &&
	       queued(connection) + RS_VERBS_WORD_SIZE + length + DIRECT_SIZE <
		       connection->message_size &&
	       rs_burst_gathers(&connection->burst, &connection->shared->sent_at,
				burst_gap(connection));
}

static bool can_go_alone(struct rs_verbs_connection *connection, size_t length)
{
	return !connection->out.block &&
	       HEAD_SIZE + RS_VERBS_WORD_SIZE + length <= connection->inline_size &&
	       may_send(connection);
}

static void send_alone(struct rs_verbs_connection *connection, const void *frame, size_t length)
{
	uint32_t word = rs_verbs_word(RS_VERBS_FRAME, length);
	char message[RS_VERBS_INLINE_LIMIT];

	put_head(connection, message);
	memcpy(message + HEAD_SIZE, &word, RS_VERBS_WORD_SIZE);
	rs_copy(message + HEAD_SIZE + RS_VERBS_WORD_SIZE, frame, length);
	rs_verbs_post_inline(connection, message, HEAD_SIZE + RS_VERBS_WORD_SIZE + length);
}

/* Behind the records that are queued. It is flushed @at_once, or else as @urgency says. */
static RS_NOINLINE bool send_in_turn(struct rs_verbs_connection *connection, const void *frame,
				     size_t length, enum rs_urgency urgency, bool at_once)
{
	uint32_t word = rs_verbs_word(RS_VERBS_FRAME, length);

	if (rs_unlikely(!rs_verbs_make_room(connection, length))) {
		/* A path that has failed loses the frame, and its owner is about to hear of it. */
		connection->refused = !connection->error;
		return connection->error;
	}
	rs_spool_append(&connection->out, &word, RS_VERBS_WORD_SIZE);
	if (at_once) {
		flush_with(connection, (struct tail){ frame, length });
		return true;
	}
	rs_spool_append(&connection->out, frame, length);
	if (urgency != RS_SEND_NOW)
		rs_verbs_flush_soon(connection);
	else
		rs_verbs_attend_soon(connection);
	return true;
}

bool rs_verbs_send(struct rs_path *path, const void *frame, size_t length, enum rs_urgency urgency)
{
	struct rs_verbs_connection *connection = rs_verbs_connection_of(path);
	bool taken = true;

	if (length >= DIRECT_SIZE || urgency != RS_SEND_NOW || is_in_a_burst(connection, length))
		return send_in_turn(connection, frame, length, urgency, length >= DIRECT_SIZE);
	if (rs_likely(can_go_alone(connection, length)))
		send_alone(connection, frame, length);
	else
		taken = send_in_turn(connection, frame, length, urgency, true);
	if (rs_unlikely(connection->burst.streak >= LONE_FRAMES))
		rs_burst_note_call(&connection->burst, &connection->shared->sent_at);
	return taken;
}
