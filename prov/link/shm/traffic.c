/*
 * traffic.c: sending and polling. A busy peer's ring is polled; a quiet peer rings the bell.
 *
 * A writer publishes a record and then looks whether it is polled, with no fence between the two.
 * So a reader that stops polling pays for both with a global barrier, and then looks once more.
 */
#include <errno.h>
#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "link/shm/pair.h"

#define RECORDS_PER_POLL 64
#define LOOK_AHEAD (4 * (uint64_t)RS_CACHE_LINE)
#define POLLED_LIMIT 16
/* So few cost less to poll than to give up. */
#define POLLED_FOR_FREE 2
#define POLLS_PER_REVIEW 65536
/* The writer does not say when it has finished a piece that it claimed. */
#define PUSH_WAIT (100 * RS_MICROSECOND)

void rs_shm_ring_bell(struct rs_shm_pair *pair)
{
	uint64_t bit = UINT64_C(1) << pair->peer.bit % RS_SHM_GROUPS;

	/* A sleeper found the bell silent, so whoever first sets a bit afterwards wakes it. */
	if (pair->peer_bell && !(atomic_fetch_or(&pair->peer_bell->rung, bit) & bit) &&
	    atomic_load(&pair->peer_bell->asleep))
		rs_lifeline_wake(pair);
}

/* Keeps a store to shared memory ahead of the load that follows it. */
RS_INLINE void order_store_before_load(const struct rs_shm_pair *pair)
{
	if (rs_unlikely(pair->fences))
		atomic_thread_fence(memory_order_seq_cst);
	else
		atomic_signal_fence(memory_order_seq_cst);
}

RS_INLINE void notify(struct rs_shm_pair *pair)
{
	order_store_before_load(pair);
	if (rs_unlikely(!atomic_load_explicit(&pair->out->polled, memory_order_relaxed)))
		rs_shm_ring_bell(pair);
}

static void barrier_for_all(const struct rs_shm *shm)
{
	atomic_thread_fence(memory_order_seq_cst);
	if (shm->barriers)
		syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL_EXPEDITED, 0, 0);
}

void rs_shm_activate(struct rs_shm_pair *pair)
{
	if (!rs_list_linked(&pair->active_node) && pair->path.events)
		rs_list_append(&pair->shm->active, &pair->active_node);
}

static uint64_t peer_consumed(const struct rs_shm_pair *pair)
{
	return atomic_load_explicit(&pair->out->consumed, memory_order_acquire);
}

static RS_NOINLINE void *reserve_slowly(struct rs_shm_pair *pair, size_t length)
{
	void *room;

	rs_ring_make_room(&pair->writer, length, peer_consumed(pair));
	room = rs_ring_try_reserve(&pair->writer, length);
	if (room || pair->blocked)
		return room;
	pair->blocked = true;
	rs_shm_activate(pair);
	/* All that stands in the way may be a wrap that the reader has yet to see. */
	notify(pair);
	return NULL;
}

void *rs_shm_reserve(struct rs_path *path, size_t length)
{
	struct rs_shm_pair *pair = rs_shm_pair_of(path);
	void *room = rs_ring_try_reserve(&pair->writer, length);

	return rs_likely(room) ? room : reserve_slowly(pair, length);
}

void rs_shm_commit(struct rs_path *path, size_t length)
{
	struct rs_shm_pair *pair = rs_shm_pair_of(path);

	rs_ring_commit(&pair->writer, RS_SHM_FRAME, length);
	/* In a dialogue, owning the next lines early would only make the reader miss them. */
	if (pair->tail_at_commit == pair->reader.tail)
		rs_prefetch_to_write(
			rs_ring_word(pair->writer.bytes, pair->writer.head + LOOK_AHEAD));
	pair->tail_at_commit = pair->reader.tail;
	notify(pair);
}

bool rs_shm_send(struct rs_path *path, const void *frame, size_t length, enum rs_urgency urgency)
{
	void *room = rs_shm_reserve(path, length);

	if (!room)
		return false;
	memcpy(room, frame, length);
	rs_shm_commit(path, length);
	return true;
}

void rs_shm_send_end(struct rs_shm_pair *pair)
{
	if (!rs_shm_reserve(&pair->path, 0))
		return;
	rs_ring_commit(&pair->writer, RS_SHM_END, 0);
	notify(pair);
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
	void *room = rs_ring_try_reserve(&pair->writer, length);

	if (rs_likely(room))
		return room;
	return pair->writer.limit < RS_SHM_RING_SIZE ? reserve_in_small_ring(pair, length)
						     : reserve_slowly(pair, length);
}

bool rs_shm_send_piece(struct rs_path *path, const struct rs_piece *piece,
		       const struct rs_buffer *buffer)
{
	struct rs_shm_pair *pair = rs_shm_pair_of(path);
	struct rs_shm_piece_head *head;

	if (has_had_its_turn(pair)) {
		end_turn(pair);
		return false;
	}
	head = reserve_piece(pair, sizeof(*head) + piece->length);
	if (!head)
		return false;
	pair->piece_bytes += piece->length;
	rs_buffer_read(buffer, piece->offset, head + 1, piece->length);
	head->sink = piece->sink;
	head->offset = piece->offset;
	rs_ring_commit(&pair->writer, RS_SHM_PIECE, sizeof(*head) + piece->length);
	notify(pair);
	return true;
}

size_t rs_shm_tally_unread(struct rs_path *path, bool (*test)(const void *frame))
{
	struct rs_shm_pair *pair = rs_shm_pair_of(path);
	struct rs_ring_reader reader = { pair->writer.bytes,
					 peer_consumed(pair) / RS_CACHE_LINE * RS_CACHE_LINE };
	struct rs_record record;
	size_t tally = 0;
	uint64_t word;

	while (pair->writer.head - reader.tail - 1 < RS_SHM_RING_SIZE &&
	       rs_ring_peek(&reader, &word) && rs_ring_take(&reader, word, &record))
		tally += record.kind == RS_SHM_FRAME && test(record.bytes);
	return tally;
}

/* The writer reads this only when it runs short of room, so the line mostly stays here. */
RS_INLINE void publish_progress(struct rs_shm_pair *pair)
{
	atomic_store_explicit(&pair->in->consumed, pair->reader.tail, memory_order_release);
}

static RS_NOINLINE void take_other(struct rs_shm_pair *pair, const struct rs_record *record,
				   bool fits)
{
	const volatile struct rs_shm_piece_head *head = (const void *)record->bytes;
	struct rs_path *path = &pair->path;
	const struct rs_buffer *buffer;
	struct rs_piece piece;

	if (record->kind == RS_SHM_WRAP)
		return;
	if (!fits || record->kind != RS_SHM_PIECE || record->length <= sizeof(*head)) {
		path->events->broken(path, record->kind == RS_SHM_END ? ECONNRESET : EPROTO);
		return;
	}
	piece = (struct rs_piece){ head->sink, head->offset, record->length - sizeof(*head) };
	buffer = path->events->place(path, &piece);
	if (pair->closed)
		return;
	if (buffer)
		rs_buffer_write(buffer, piece.offset, record->bytes + sizeof(*head), piece.length);
	publish_progress(pair);
	path->events->landed(path, &piece);
}

/* @word is that of the first record. */
RS_INLINE void take_records(struct rs_shm_pair *pair, uint64_t word)
{
	unsigned int budget = RECORDS_PER_POLL;

	do {
		struct rs_record record;
		bool fits = rs_ring_take(&pair->reader, word, &record);

		/* Where a record starts is known only from the one before, so misses would not
		 * overlap. */
		if (budget < RECORDS_PER_POLL - 1)
			__builtin_prefetch(record.bytes + LOOK_AHEAD);
		if (rs_likely(fits && record.kind == RS_SHM_FRAME))
			pair->path.events->frame(&pair->path, record.bytes, record.length);
		else
			take_other(pair, &record, fits);
	} while (--budget && rs_likely(!pair->closed) && rs_ring_peek(&pair->reader, &word));

	publish_progress(pair);
	order_store_before_load(pair);
	if (rs_unlikely(atomic_load_explicit(&pair->in->wants_room, memory_order_relaxed)) &&
	    !pair->closed) {
		atomic_store_explicit(&pair->in->wants_room, 0, memory_order_relaxed);
		rs_shm_ring_bell(pair);
	}
}

void rs_shm_drain(struct rs_shm_pair *pair)
{
	uint64_t end = pair->reader.tail + 2 * RS_SHM_RING_SIZE, word;

	while (!pair->closed && pair->reader.tail < end && rs_ring_peek(&pair->reader, &word))
		take_records(pair, word);
}

static bool has_room_again(const struct rs_shm_pair *pair)
{
	return pair->blocked &&
	       (has_had_its_turn(pair) || peer_consumed(pair) != pair->writer.consumed);
}

static void set_polled(struct rs_shm_pair *pair, bool polled)
{
	pair->polled = polled;
	pair->shm->polled_count += polled ? 1 : -1;
	atomic_store_explicit(&pair->in->polled, polled, memory_order_relaxed);
}

/* All that a poll does for a pair beyond taking its records. */
static RS_NOINLINE bool tend(struct rs_shm_pair *pair, bool active)
{
	struct rs_shm *shm = pair->shm;

	if (!pair->closed && has_room_again(pair)) {
		pair->blocked = false;
		pair->piece_bytes = 0;
		pair->path.events->room(&pair->path);
		active = true;
	}
	if (!pair->closed && pair->fetching)
		active |= rs_shm_pull(pair);
	if (!pair->closed && atomic_load_explicit(&pair->out->open_jobs, memory_order_relaxed))
		active |= rs_shm_push(pair);
	if (pair->closed || pair->polled)
		return active;
	if (shm->poller->spinning && shm->polled_count < POLLED_LIMIT && pair->stirred) {
		set_polled(pair, true);
	} else if (!active && !pair->blocked && !pair->fetching) {
		rs_list_remove(&pair->active_node);
		/* Or it would be polled as soon as another of its group rang. */
		pair->stirred = false;
	}
	return active;
}

static RS_NOINLINE void answer_bell(struct rs_shm *shm)
{
	uint64_t rung = atomic_exchange(&shm->bell->rung, 0);

	for (; rung; rung &= rung - 1) {
		rs_list_for_each(pair, &shm->groups[__builtin_ctzll(rung)], struct rs_shm_pair,
				 node)
			rs_shm_activate(pair);
	}
}

/* They stay on the list for one more poll, which is the last look that the barrier calls for. */
static RS_NOINLINE void stop_polling_idle_pairs(struct rs_shm *shm)
{
	unsigned int before = shm->polled_count;

	rs_list_for_each(pair, &shm->active, struct rs_shm_pair, active_node) {
		if (pair->polled && !pair->stirred)
			set_polled(pair, false);
		pair->stirred = false;
	}
	if (shm->polled_count != before)
		barrier_for_all(shm);
}

bool rs_shm_poll(struct rs_probe *probe)
{
	struct rs_shm *shm = rs_container_of(probe, struct rs_shm, probe);
	bool any = false;

	if (rs_unlikely(shm->armed)) {
		shm->armed = false;
		atomic_store_explicit(&shm->bell->asleep, 0, memory_order_relaxed);
	}
	if (rs_unlikely(atomic_load_explicit(&shm->bell->rung, memory_order_relaxed)))
		answer_bell(shm);
	if (rs_unlikely(shm->polled_count > POLLED_FOR_FREE) && !(++shm->polls % POLLS_PER_REVIEW))
		stop_polling_idle_pairs(shm);

	rs_list_for_each_safe(pair, &shm->active, struct rs_shm_pair, active_node) {
		uint64_t word;
		bool active = !pair->closed && rs_ring_peek(&pair->reader, &word);

		if (active) {
			pair->stirred = true;
			take_records(pair, word);
		}
		if (rs_unlikely(!pair->polled | pair->blocked | pair->fetching |
				atomic_load_explicit(&pair->out->open_jobs, memory_order_relaxed)))
			active = tend(pair, active);
		any |= active;
	}
	return any;
}

uint64_t rs_shm_arm(struct rs_probe *probe)
{
	struct rs_shm *shm = rs_container_of(probe, struct rs_shm, probe);
	bool needs_barrier = shm->polled_count;
	uint64_t limit = RS_NEVER, word;

	rs_list_for_each(pair, &shm->active, struct rs_shm_pair, active_node) {
		if (pair->polled)
			set_polled(pair, false);
		pair->stirred = false;
		if (pair->blocked && !atomic_exchange(&pair->out->wants_room, 1))
			needs_barrier = true;
	}
	shm->armed = true;
	atomic_store(&shm->bell->asleep, 1);
	if (needs_barrier)
		barrier_for_all(shm);
	rs_list_for_each(pair, &shm->active, struct rs_shm_pair, active_node) {
		if (rs_ring_peek(&pair->reader, &word) || has_room_again(pair))
			return 0;
		if (pair->fetching)
			limit = PUSH_WAIT;
	}
	return atomic_load(&shm->bell->rung) ? 0 : limit;
}
