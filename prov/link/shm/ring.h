/*
 * ring.h: one writer's records for one reader, with no locked instruction and no write-back.
 *
 * Positions only grow. The writer wraps early, at a limit that it doubles when the reader falls
 * behind, so a quiet pair touches a single page. The reader knows nothing of the limit.
 */
#ifndef RS_LINK_SHM_RING_H
#define RS_LINK_SHM_RING_H

#include "link/shm/layout.h"

#define RS_RING_FIRST_LIMIT 4096

struct rs_ring_writer {
	char *bytes;
	uint64_t head;
	uint64_t free_until; /* as far as the writer knows */
	uint64_t limit;
	uint64_t consumed; /* when it last looked */
	/* Returns the new limit: at most @wanted, and no less than @need. NULL allows any. */
	uint64_t (*allow)(struct rs_ring_writer *writer, uint64_t wanted, uint64_t need);
};

struct rs_ring_reader {
	const char *bytes;
	uint64_t tail;
};

struct rs_record {
	enum rs_shm_kind kind;
	const char *bytes;
	size_t length;
};

RS_INLINE uint64_t rs_ring_footprint(size_t length)
{
	return rs_round_up(sizeof(uint64_t) + length, RS_CACHE_LINE);
}

RS_INLINE uint64_t rs_ring_lap(uint64_t position)
{
	return (position >> RS_SHM_RING_BITS) + 1;
}

RS_INLINE _Atomic uint64_t *rs_ring_word(const char *bytes, uint64_t position)
{
	return (_Atomic uint64_t *)(void *)(bytes + position % RS_SHM_RING_SIZE);
}

/* The line after a record is always kept free: the reader looks at it, and a wrap may need it. */
RS_INLINE void *rs_ring_try_reserve(const struct rs_ring_writer *writer, size_t length)
{
	if (rs_unlikely(writer->head + rs_ring_footprint(length) >= writer->free_until))
		return NULL;
	return rs_ring_word(writer->bytes, writer->head) + 1;
}

/* Looks at @consumed, and grows or wraps the ring, so that a reservation may succeed. */
void rs_ring_make_room(struct rs_ring_writer *writer, size_t length, uint64_t consumed);

/* Lowers the limit. The bytes beyond it are unused once the reader has reached the new head. */
void rs_ring_shrink(struct rs_ring_writer *writer, uint64_t limit);

RS_INLINE void rs_ring_commit(struct rs_ring_writer *writer, enum rs_shm_kind kind, size_t length)
{
	uint64_t lap = rs_ring_lap(writer->head);
	_Atomic uint64_t *word = rs_ring_word(writer->bytes, writer->head);
	_Atomic uint64_t *next = word + rs_ring_footprint(length) / sizeof(*word);

	/* An old payload there could pass for a record. Only then is that line written to. */
	if (rs_unlikely(atomic_load_explicit(next, memory_order_relaxed) >> RS_SHM_LAP_SHIFT ==
			lap))
		atomic_store_explicit(next, 0, memory_order_relaxed);
	/* The reader trusts the payload once it sees the word, so the word goes last. */
	atomic_store_explicit(word, lap << RS_SHM_LAP_SHIFT | kind << RS_SHM_KIND_SHIFT | length,
			      memory_order_release);
	writer->head += rs_ring_footprint(length);
}

/* Returns whether a record waits, and its word. */
RS_INLINE bool rs_ring_peek(const struct rs_ring_reader *reader, uint64_t *word)
{
	*word = atomic_load_explicit(rs_ring_word(reader->bytes, reader->tail),
				     memory_order_acquire);
	return *word >> RS_SHM_LAP_SHIFT == rs_ring_lap(reader->tail);
}

/* Steps over the record whose word that is. Returns false if it does not lie within the ring. */
RS_INLINE bool rs_ring_take(struct rs_ring_reader *reader, uint64_t word, struct rs_record *record)
{
	uint64_t offset = reader->tail % RS_SHM_RING_SIZE;

	record->kind = word >> RS_SHM_KIND_SHIFT & 0xf;
	record->length = word & ((1U << RS_SHM_KIND_SHIFT) - 1);
	record->bytes = reader->bytes + offset + sizeof(word);
	reader->tail += rs_unlikely(record->kind == RS_SHM_WRAP)
				? RS_SHM_RING_SIZE - offset
				: rs_ring_footprint(record->length);
	return offset + rs_ring_footprint(record->length) <= RS_SHM_RING_SIZE;
}

#endif
