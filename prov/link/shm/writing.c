/* writing.c: putting frames and pieces in a ring, and ringing for a reader that does not poll. */
#include "base/clock.h"
#include "link/shm/pair.h"

/* Each piece costs its reader a wait, and past the cache its writer a fence. */
#define TRAIL_PIECES 4
#define SMALLEST_TRAIL_PIECE 8192
/* In payloads. Of two that cross, only the one that ends later may find the other. */
#define CROSSING_MEMORY 8
/* A record is small if its ring holds so many. */
#define SMALL_SHARE 128
/* In bytes a nanosecond: no reader of small records empties a ring so fast. */
#define FASTEST_READING 64

static uint64_t peer_consumed(const struct rs_shm_pair *pair)
{
	return atomic_load_explicit(&pair->out->consumed, memory_order_acquire);
}

void rs_shm_ring_bell(struct rs_shm_pair *pair)
{
	uint64_t bit = UINT64_C(1) << pair->peer.bit % RS_SHM_GROUPS;

	/* A sleeper found the bell silent, so whoever first sets a bit afterwards wakes it. */
	if (pair->peer_bell && !(atomic_fetch_or(&pair->peer_bell->rung, bit) & bit) &&
	    atomic_load(&pair->peer_bell->asleep))
		rs_lifeline_wake(pair);
}

void rs_shm_wake(struct rs_path *path)
{
	struct rs_shm_pair *pair = rs_shm_pair_of(path);

	if (atomic_load_explicit(&pair->in->wants_room, memory_order_relaxed))
		atomic_store_explicit(&pair->in->wants_room, 0, memory_order_relaxed);
	rs_shm_ring_bell(pair);
}

bool rs_shm_leaves_reader_alone(const struct rs_shm_pair *pair)
{
	return pair->look_at && rs_clock_now() < pair->look_at;
}

static bool is_nearly_full(const struct rs_ring_writer *writer)
{
	return writer->free_until == writer->consumed + RS_RING_SIZE &&
	       writer->head + writer->limit / 8 > writer->free_until;
}

/* Each look takes a line from the reader, who would have to win it back for every record. */
static void *make_room(struct rs_shm_pair *pair, size_t length)
{
	struct rs_ring_writer *writer = &pair->rings.writer;
	uint64_t head = writer->head;

	if (rs_shm_leaves_reader_alone(pair))
		return NULL;
	rs_ring_make_room(writer, length, peer_consumed(pair));
	pair->look_at = is_nearly_full(writer) && length <= writer->limit / SMALL_SHARE
				? rs_clock_now() + writer->limit / FASTEST_READING
				: 0;
	if (writer->head != head && pair->polled)
		rs_allowance_spread(pair, length);
	if (!(writer->head % RS_RING_SIZE))
		rs_shm_review_owning(pair);
	return rs_ring_try_reserve(writer, length);
}

static RS_NOINLINE void *reserve_slowly(struct rs_shm_pair *pair, size_t length)
{
	uint64_t head = pair->rings.writer.head;
	void *room;

	if (pair->polled)
		rs_allowance_favour(pair);
	room = make_room(pair, length);
	if (room || (pair->blocked && pair->rings.writer.head == head))
		return room;
	pair->blocked = true;
	rs_shm_activate(pair);
	/* All that stands in the way may be a wrap that the reader has yet to see. */
	rs_shm_notify(pair);
	return NULL;
}

RS_HOT void *rs_shm_reserve(struct rs_path *path, size_t length)
{
	struct rs_shm_pair *pair = rs_shm_pair_of(path);
	void *room = rs_ring_try_reserve(&pair->rings.writer, length);

	return rs_likely(room) ? room : reserve_slowly(pair, length);
}

/* Whether the next record is long, or the one after it: a trail starts with a small frame. */
static bool long_payload_waits(struct rs_ring_reader reader)
{
	struct rs_record record;
	uint64_t word;

	for (int looks = 2; looks && rs_ring_peek(&reader, &word); looks--) {
		rs_ring_take(&reader, word, &record);
		if (record.length >= SMALLEST_TRAIL_PIECE)
			return true;
	}
	return false;
}

/* Once a long payload is in the ring. */
static RS_NOINLINE void note_crossing(struct rs_rings *rings)
{
	if (long_payload_waits(rings->reader))
		rings->crossing = CROSSING_MEMORY;
	else if (rings->crossing)
		rings->crossing--;
}

RS_HOT void rs_shm_commit(struct rs_path *path, size_t length)
{
	struct rs_shm_pair *pair = rs_shm_pair_of(path);

	rs_ring_commit(&pair->rings.writer, RS_RING_FRAME, length);
	rs_shm_notify(pair);
	if (rs_unlikely(length >= 2 * SMALLEST_TRAIL_PIECE))
		note_crossing(&pair->rings);
	if (length > RS_SHM_APART)
		rs_shm_claim_ahead(pair, length);
	else
		rs_rings_write_ahead(&pair->rings, length > RS_RING_SHORT_FRAME ? 2 : 1);
}

bool rs_shm_send(struct rs_path *path, const void *frame, size_t length, enum rs_urgency urgency)
{
	void *room = rs_shm_reserve(path, length);

	if (!room)
		return false;
	rs_copy(room, frame, length);
	rs_shm_commit(path, length);
	return true;
}

void rs_shm_send_end(struct rs_shm_pair *pair)
{
	if (!rs_shm_reserve(&pair->path, 0))
		return;
	rs_ring_commit(&pair->rings.writer, RS_RING_END, 0);
	rs_shm_notify(pair);
}

static bool has_had_its_turn(const struct rs_shm_pair *pair)
{
	return pair->piece_bytes >= RS_PIECE_BYTES_PER_POLL;
}

/* The room event follows at the next poll. */
static void end_turn(struct rs_shm_pair *pair)
{
	pair->piece_bytes = RS_PIECE_BYTES_PER_POLL;
	pair->blocked = true;
	rs_shm_activate(pair);
}

static RS_COLD void *reserve_in_small_ring(struct rs_shm_pair *pair, size_t length)
{
	if (length <= sizeof(struct rs_shm_piece_head) + RS_SHM_SMALL_PIECE ||
	    pair->path.ops == &rs_shm_frugal_ops || rs_allowance_covers(pair, length))
		return reserve_slowly(pair, length);
	pair->path.ops = &rs_shm_frugal_ops;
	end_turn(pair);
	return NULL;
}

RS_INLINE void *reserve_piece(struct rs_shm_pair *pair, size_t length)
{
	void *room = rs_ring_try_reserve(&pair->rings.writer, length);

	if (rs_likely(room))
		return room;
	return pair->rings.writer.limit < RS_RING_STREAM_LIMIT ? reserve_in_small_ring(pair, length)
							       : reserve_slowly(pair, length);
}

void rs_shm_write_piece(struct rs_shm_pair *pair, const struct rs_piece *piece,
			const struct rs_buffer *buffer)
{
	struct rs_shm_piece_head *head = rs_ring_try_reserve(&pair->rings.writer, 0);

	if (rs_unlikely(buffer->count != 1 || rs_shm_shares_core(pair->shm)))
		rs_buffer_read(buffer, piece->offset, head + 1, piece->length);
	else
		rs_path_fill(&pair->path, head + 1,
			     (const char *)buffer->iov->iov_base + piece->offset, piece->length);
	head->sink = piece->sink;
	head->offset = piece->offset;
	rs_ring_commit(&pair->rings.writer, RS_RING_PIECE, sizeof(*head) + piece->length);
}

static bool send_by_shelf(struct rs_shm_pair *pair, enum rs_shelf_room room,
			  const struct rs_piece *piece, const struct rs_buffer *buffer)
{
	if (room == RS_SHELF_FULL) {
		rs_shelf_await(pair, piece->length);
		return false;
	}
	if (!rs_shm_reserve(&pair->path, sizeof(struct rs_shm_shelved)))
		return false;
	pair->path.ops = &rs_shm_shelving_ops;
	pair->piece_bytes += piece->length;
	rs_shm_shelve(pair, piece, buffer);
	return true;
}

bool rs_shm_send_piece(struct rs_path *path, const struct rs_piece *piece,
		       const struct rs_buffer *buffer)
{
	struct rs_shm_pair *pair = rs_shm_pair_of(path);
	enum rs_shelf_room room;

	if (has_had_its_turn(pair)) {
		end_turn(pair);
		return false;
	}
	if (rs_unlikely(rs_shm_shares_core(pair->shm)) &&
	    (room = rs_shelf_look(pair, piece->length)) != RS_SHELF_NONE)
		return send_by_shelf(pair, room, piece, buffer);
	if (rs_unlikely(path->ops == &rs_shm_shelving_ops)) {
		path->ops = &rs_shm_ops;
		end_turn(pair);
		return false;
	}
	if (!reserve_piece(pair, sizeof(struct rs_shm_piece_head) + piece->length))
		return false;
	pair->piece_bytes += piece->length;
	rs_shm_write_piece(pair, piece, buffer);
	rs_shm_notify(pair);
	return true;
}

static size_t trail_step(size_t length)
{
	size_t count = rs_min(rs_max(length / SMALLEST_TRAIL_PIECE, 1), TRAIL_PIECES);

	return rs_round_up((length + count - 1) / count, RS_CACHE_LINE);
}

bool rs_shm_can_trail(struct rs_path *path, size_t length)
{
	struct rs_shm_pair *pair = rs_shm_pair_of(path);
	size_t need = length + (length / trail_step(length) + 3) * RS_CACHE_LINE;

	return rs_ring_try_reserve(&pair->rings.writer, need) ||
	       (rs_allowance_covers(pair, need) && make_room(pair, need));
}

void rs_shm_trail(struct rs_path *path, uint64_t sink, const struct rs_buffer *buffer,
		  size_t length)
{
	struct rs_shm_pair *pair = rs_shm_pair_of(path);
	size_t step = trail_step(length);

	for (size_t offset = 0; offset < length; offset += step) {
		const struct rs_piece piece = { .sink = sink,
						.offset = offset,
						.length = rs_min(step, length - offset) };

		rs_shm_write_piece(pair, &piece, buffer);
	}
	rs_shm_notify(pair);
	note_crossing(&pair->rings);
	rs_shm_claim_ahead(pair, length);
}

size_t rs_shm_tally_unread(struct rs_path *path, bool (*test)(const void *frame))
{
	struct rs_shm_pair *pair = rs_shm_pair_of(path);

	return rs_ring_tally(&pair->rings.writer, peer_consumed(pair), test);
}

bool rs_shm_has_room_again(const struct rs_shm_pair *pair)
{
	return has_had_its_turn(pair) || peer_consumed(pair) != pair->rings.writer.consumed;
}
