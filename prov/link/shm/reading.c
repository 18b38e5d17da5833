/*
 * reading.c: polling the rings. A busy peer's ring is polled; a quiet peer rings the bell.
 *
 * A writer publishes a record and then looks whether it is polled, with no fence between the two.
 * So a reader that stops polling pays for both with a global barrier, and then looks once more.
 */
#include <errno.h>
#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "link/shm/pair.h"

#define RECORDS_PER_POLL 64
#define POLLED_LIMIT 16
/* So few cost less to poll than to give up. */
#define POLLED_FOR_FREE 2
#define POLLS_PER_REVIEW 65536
/* The writer does not say when it has finished a piece that it claimed. */
#define PUSH_WAIT (100 * RS_MICROSECOND)

static void barrier_for_all(const struct rs_shm *shm)
{
	atomic_thread_fence(memory_order_seq_cst);
	if (shm->barriers)
		syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL_EXPEDITED, 0, 0);
}

RS_WARM void rs_shm_activate(struct rs_shm_pair *pair)
{
	if (!rs_list_linked(&pair->active_node) && pair->path.events)
		rs_list_append(&pair->shm->active, &pair->active_node);
}

static void copy_from_ring(const struct rs_shm_pair *pair, const struct rs_buffer *buffer,
			   const struct rs_piece *piece, const char *bytes)
{
	if (buffer->count == 1 && !buffer->in_order &&
	    rs_rings_should_own(&pair->rings, piece->length)) {
		rs_copy_owning((char *)buffer->iov->iov_base + piece->offset, bytes, piece->length);
		return;
	}
	rs_rings_own(&pair->rings, bytes, piece->length);
	rs_buffer_write(buffer, piece->offset, bytes, piece->length);
}

static void copy_from_shelf(const struct rs_shm_pair *pair, const struct rs_buffer *buffer,
			    const struct rs_piece *piece, const char *bytes)
{
	size_t slot = (bytes - pair->view) / RS_SHELF_SLOT % RS_SHELF_SLOTS;
	uint64_t start = rs_clock_roughly();

	rs_buffer_write(buffer, piece->offset, bytes, piece->length);
	atomic_store_explicit(&pair->in->read_costs[slot],
			      rs_cost_of(rs_clock_roughly() - start, piece->length),
			      memory_order_relaxed);
}

/* These two return where the piece's bytes are, or NULL if the record is malformed. */
static const char *read_piece(const struct rs_record *record, struct rs_piece *piece)
{
	const volatile struct rs_shm_piece_head *head = (const void *)record->bytes;

	if (record->length <= sizeof(*head))
		return NULL;
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it takes no frame for no ring */
	*piece = (struct rs_piece){ .sink = head->sink,
				    .offset = head->offset,
				    .length = record->length - sizeof(*head) };
	return record->bytes + sizeof(*head);
}

static const char *read_shelved(const char *shelf, const struct rs_record *record,
				struct rs_piece *piece)
{
	const volatile struct rs_shm_shelved *shelved = (const void *)record->bytes;
	uint64_t place;

	if (!shelf || record->length != sizeof(*shelved))
		return NULL;
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): as above */
	place = shelved->place;
	*piece = (struct rs_piece){ .sink = shelved->sink,
				    .offset = shelved->offset,
				    .length = shelved->length };
	return piece->length && place + piece->length <= RS_SHELF_SIZE ? shelf + place : NULL;
}

static RS_WARM RS_NOINLINE void take_other(struct rs_shm_pair *pair, uint64_t word)
{
	struct rs_path *path = &pair->path;
	const struct rs_buffer *buffer;
	const char *bytes = NULL;
	struct rs_record record;
	struct rs_piece piece;
	bool fits = rs_ring_take(&pair->rings.reader, word, &record);

	if (record.kind == RS_RING_WRAP)
		return;
	rs_view_open(pair);
	if (fits && record.kind == RS_RING_PIECE)
		bytes = read_piece(&record, &piece);
	else if (fits && record.kind == RS_RING_SHELVED)
		bytes = read_shelved(rs_view_use(pair), &record, &piece);
	if (!bytes) {
		path->events->broken(path, record.kind == RS_RING_END ? ECONNRESET : EPROTO);
		return;
	}
	buffer = path->events->place(path, &piece);
	if (pair->closed)
		return;
	if (buffer && record.kind == RS_RING_PIECE)
		copy_from_ring(pair, buffer, &piece, bytes);
	else if (buffer)
		copy_from_shelf(pair, buffer, &piece, bytes);
	rs_rings_show_progress(&pair->rings);
	path->events->landed(path, &piece);
}

/* @word is that of the first record. */
RS_INLINE void take_records(struct rs_shm_pair *pair, uint64_t word)
{
	struct rs_ring_reader *reader = &pair->rings.reader;

	pair->fetched_now = false;
	for (unsigned int budget = RECORDS_PER_POLL;; rs_ring_read_ahead(reader)) {
		const char *frame = rs_ring_frame(reader, word);

		if (rs_likely(frame)) {
			rs_ring_look_past(reader, word);
			rs_rings_own(&pair->rings, frame, word);
			rs_ring_step(reader, word);
			pair->path.events->frame(&pair->path, frame, word);
		} else {
			take_other(pair, word);
		}
		if (!--budget || rs_unlikely(pair->closed || pair->path.pause) ||
		    !rs_ring_peek(reader, &word))
			break;
	}
	pair->path.pause = false;
	rs_rings_show_progress(&pair->rings);
	rs_shm_order_store_before_load(pair);
	if (rs_unlikely(atomic_load_explicit(&pair->in->wants_room, memory_order_relaxed)) &&
	    !pair->closed)
		rs_shm_wake(&pair->path);
}

void rs_shm_drain(struct rs_shm_pair *pair)
{
	uint64_t end = pair->rings.reader.tail + 2 * RS_RING_SIZE, word;

	while (!pair->closed && pair->rings.reader.tail < end &&
	       rs_ring_peek(&pair->rings.reader, &word))
		take_records(pair, word);
}

static void set_polled(struct rs_shm_pair *pair, bool polled)
{
	pair->polled = polled;
	pair->shm->polled_count += polled ? 1 : -1;
	atomic_store_explicit(&pair->in->polled, polled, memory_order_relaxed);
}

/* All that a poll does for a pair beyond taking its records, of which it @had_any or not. */
static RS_NOINLINE bool tend(struct rs_shm_pair *pair, bool had_any)
{
	struct rs_shm *shm = pair->shm;
	bool active = false;

	if (!pair->closed && pair->blocked && !rs_shm_leaves_reader_alone(pair) &&
	    rs_shm_has_room_again(pair)) {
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
	if (shm->poller->spinning && shm->polled_count < POLLED_LIMIT && pair->rings.stirred) {
		set_polled(pair, true);
	} else if (!had_any && !active && !pair->blocked && !pair->fetching) {
		rs_list_remove(&pair->active_node);
		/* Or it would be polled as soon as another of its group rang. */
		pair->rings.stirred = false;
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
		if (pair->polled && !pair->rings.stirred)
			set_polled(pair, false);
		pair->rings.stirred = false;
	}
	if (shm->polled_count != before)
		barrier_for_all(shm);
}

/* Many were written during the turns of other ranks, and their misses would come one by one. */
RS_INLINE void ask_for_all_rings(const struct rs_shm *shm)
{
	rs_list_for_each(pair, &shm->active, struct rs_shm_pair, active_node) {
		__builtin_prefetch(rs_ring_word(pair->rings.reader.bytes, pair->rings.reader.tail));
		__builtin_prefetch(pair->rings.own_limit);
		__builtin_prefetch(pair->path.owner);
	}
}

RS_HOT bool rs_shm_poll(struct rs_probe *probe)
{
	struct rs_shm *shm = rs_container_of(probe, struct rs_shm, probe);
	bool any = false;

	if (rs_unlikely(shm->armed)) {
		shm->armed = false;
		atomic_store_explicit(&shm->bell->asleep, 0, memory_order_relaxed);
	}
	if (rs_unlikely(atomic_load_explicit(&shm->bell->rung, memory_order_relaxed)))
		answer_bell(shm);
	if (rs_unlikely(shm->polled_count > POLLED_FOR_FREE)) {
		if (!(++shm->polls % POLLS_PER_REVIEW))
			stop_polling_idle_pairs(shm);
		if (rs_shm_shares_core(shm))
			ask_for_all_rings(shm);
	}

	for (struct rs_list *node = shm->active.next; node != &shm->active;) {
		struct rs_shm_pair *pair = rs_container_of(node, struct rs_shm_pair, active_node);
		uint64_t tail = pair->rings.reader.tail, word;
		bool has_any = rs_ring_peek(&pair->rings.reader, &word) && rs_likely(!pair->closed);

		if (has_any) {
			rs_rings_hear(&pair->rings);
			take_records(pair, word);
			/* A frame that was left in the ring is no reason to keep the processor. */
			any |= pair->rings.reader.tail != tail;
		} else {
			rs_ring_expect(&pair->rings.reader);
		}
		node = node->next;
		if (rs_unlikely(!pair->polled || pair->blocked || pair->fetching ||
				atomic_load_explicit(&pair->out->open_jobs, memory_order_relaxed)))
			any |= tend(pair, has_any);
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
		pair->rings.stirred = false;
		if (pair->blocked && !atomic_exchange(&pair->out->wants_room, 1))
			needs_barrier = true;
	}
	shm->armed = true;
	rs_shm_show_feeding(shm, false);
	atomic_store(&shm->bell->asleep, 1);
	if (needs_barrier)
		barrier_for_all(shm);
	rs_list_for_each(pair, &shm->active, struct rs_shm_pair, active_node) {
		if (rs_ring_peek(&pair->rings.reader, &word) ||
		    (pair->blocked && rs_shm_has_room_again(pair)))
			return 0;
		if (pair->fetching)
			limit = PUSH_WAIT;
	}
	return atomic_load(&shm->bell->rung) ? 0 : limit;
}
