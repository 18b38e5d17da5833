/*
 * ring.h: one writer's records for one reader, with no locked instruction and no write-back.
 *
 * Positions only grow. The writer wraps early, at a limit that it doubles when the reader falls
 * behind, so a quiet pair touches a single page. The reader knows nothing of the limit.
 */
#ifndef RS_LINK_RING_H
#define RS_LINK_RING_H

#include <stdatomic.h>

#include "base/compiler.h"

#define RS_RING_BITS 19
#define RS_RING_SIZE (UINT64_C(1) << RS_RING_BITS)
#define RS_RING_FIRST_LIMIT 4096
/* A ring grows beyond this only for long records: a stream would just take more of the caches. */
#define RS_RING_STREAM_LIMIT (UINT64_C(256) << 10)
/* A frame of up to this length shares one line with its word. */
#define RS_RING_SHORT_FRAME (RS_CACHE_LINE - sizeof(uint64_t))
#define RS_RING_READ_AHEAD (4 * (uint64_t)RS_CACHE_LINE)
/* A line that is won any sooner tends to be lost again before it is written. */
#define RS_RING_WRITE_AHEAD (2 * (uint64_t)RS_CACHE_LINE)

/*
 * A record starts on a cache line, with one word: its length in 20 bits, its kind in 4, and above
 * them the lap of the ring, from 1, which tells it from what earlier laps left there. A path ends
 * after 2^40 laps, which is ten days of nothing but its longest frames in the smallest ring.
 */
#define RS_RING_KIND_SHIFT 20
#define RS_RING_LAP_SHIFT 24

enum rs_ring_kind {
	RS_RING_FRAME,
	RS_RING_PIECE,
	RS_RING_WRAP,	 /* the next record is at the start of the ring */
	RS_RING_END,	 /* the writer has closed a path that has no socket to say so */
	RS_RING_SHELVED, /* a piece whose bytes lie elsewhere */
};

struct rs_ring_writer {
	char *bytes;
	uint64_t head;
	uint64_t free_until; /* as far as the writer knows */
	uint64_t limit;
	uint64_t consumed; /* when it last looked */
	/* The offset from which earlier laps have left only lines that start with a word. */
	uint64_t old_payload_end;
	uint64_t payload_end; /* the position after the last record of several lines */
	/* Returns the new limit: at most @wanted, and no less than @need. NULL allows any. */
	uint64_t (*allow)(struct rs_ring_writer *writer, uint64_t wanted, uint64_t need);
};

struct rs_ring_reader {
	const char *bytes;
	uint64_t tail;
};

/* One end's view of both directions. */
struct rs_rings {
	struct rs_ring_writer writer;
	struct rs_ring_reader reader;
	const _Atomic uint32_t *polled;	    /* not 0 while the other end needs no waking to read */
	const _Atomic uint32_t *wants_room; /* not 0 while it sleeps until this end has read */
	_Atomic uint64_t *consumed;	    /* where it learns how far that is */
	const _Atomic uint32_t *own_limit; /* of the records whose lines it wants this end to own */
	uint8_t said;			   /* lines of a small record, if none has come since */
	bool went_on;			   /* the last one followed another with none between */
	bool in_dialogue;		   /* one had gone when the last records came */
	uint8_t crossing; /* not 0 if a long payload came lately while this end wrote one */
	bool stirred;	  /* one came since its link last cleared this */
};

struct rs_record {
	enum rs_ring_kind kind;
	const char *bytes;
	size_t length;
};

RS_INLINE uint64_t rs_ring_footprint(size_t length)
{
	return rs_round_up(sizeof(uint64_t) + length, RS_CACHE_LINE);
}

/* The limit at which a ring holds two records that @need so many bytes, if any does. */
RS_INLINE uint64_t rs_ring_limit_for(uint64_t need)
{
	return rs_min(rs_round_up(2 * need, RS_RING_FIRST_LIMIT), RS_RING_SIZE);
}

RS_INLINE uint64_t rs_ring_lap(uint64_t position)
{
	return (position >> RS_RING_BITS) + 1;
}

RS_INLINE _Atomic uint64_t *rs_ring_word(const char *bytes, uint64_t position)
{
	return (_Atomic uint64_t *)(void *)(bytes + position % RS_RING_SIZE);
}

/* The line after a record is always kept free: the reader looks at it, and a wrap may need it. */
RS_INLINE void *rs_ring_try_reserve(const struct rs_ring_writer *writer, size_t length)
{
	if (rs_unlikely(writer->head + rs_ring_footprint(length) >= writer->free_until))
		return NULL;
	return rs_ring_word(writer->bytes, writer->head) + 1;
}

/* Wins the free lines in that range from the reader's cache, by storing to them. */
RS_INLINE void rs_ring_claim(const struct rs_ring_writer *writer, uint64_t start, uint64_t end)
{
	for (uint64_t at = start; at < end; at += RS_CACHE_LINE)
		atomic_store_explicit(rs_ring_word(writer->bytes, at), 0, memory_order_relaxed);
}

/* Looks at @consumed, and grows or wraps the ring, so that a reservation may succeed. */
void rs_ring_make_room(struct rs_ring_writer *writer, size_t length, uint64_t consumed);

/* Lowers the limit. The bytes beyond it are unused once the reader has reached the new head. */
void rs_ring_shrink(struct rs_ring_writer *writer, uint64_t limit);

/* How many frames beyond @consumed pass @test. */
size_t rs_ring_tally(const struct rs_ring_writer *writer, uint64_t consumed,
		     bool (*test)(const void *frame));

RS_INLINE void rs_ring_publish(struct rs_ring_writer *writer, _Atomic uint64_t *word,
			       uint64_t footprint, uint64_t kind_and_length)
{
	_Atomic uint64_t *next = word + footprint / sizeof(*word);
	uint64_t head = writer->head, lap = rs_ring_lap(head);

	/* An old payload there could pass for a record. A look must wait for the reader's cache. */
	if (writer->old_payload_end &&
	    rs_unlikely(atomic_load_explicit(next, memory_order_relaxed) >> RS_RING_LAP_SHIFT ==
			lap))
		atomic_store_explicit(next, 0, memory_order_relaxed);
	/* The reader trusts the payload once it sees the word, so the word goes last. */
	atomic_store_explicit(word, lap << RS_RING_LAP_SHIFT | kind_and_length,
			      memory_order_release);
	writer->head = head + footprint;
	if (footprint > RS_CACHE_LINE)
		writer->payload_end = head + footprint;
}

RS_INLINE void rs_ring_commit(struct rs_ring_writer *writer, enum rs_ring_kind kind, size_t length)
{
	rs_ring_publish(writer, rs_ring_word(writer->bytes, writer->head),
			rs_ring_footprint(length), kind << RS_RING_KIND_SHIFT | length);
}

/* Returns whether a record waits, and its word with the lap taken out. */
RS_INLINE bool rs_ring_peek(const struct rs_ring_reader *reader, uint64_t *word)
{
	uint64_t tail = reader->tail;

	*word = atomic_load_explicit(rs_ring_word(reader->bytes, tail), memory_order_acquire) ^
		rs_ring_lap(tail) << RS_RING_LAP_SHIFT;
	return *word < UINT64_C(1) << RS_RING_LAP_SHIFT;
}

/* If that word is a frame's, which lies within the ring, it is its length too. Otherwise NULL. */
RS_INLINE const char *rs_ring_frame(const struct rs_ring_reader *reader, uint64_t word)
{
	uint64_t start = reader->tail % RS_RING_SIZE + sizeof(word);

	_Static_assert(!RS_RING_FRAME && RS_RING_BITS <= RS_RING_KIND_SHIFT, "one test must do");
	return word <= RS_RING_SIZE - start ? reader->bytes + start : NULL;
}

/* Before a long frame is copied: the writer has taken the next line, which is read right after. */
RS_INLINE void rs_ring_look_past(const struct rs_ring_reader *reader, size_t length)
{
	__builtin_prefetch(rs_ring_word(reader->bytes, reader->tail + rs_ring_footprint(length)));
}

/* While none waits, or the two lines of a small record would come one after the other. */
RS_INLINE void rs_ring_expect(const struct rs_ring_reader *reader)
{
	rs_ring_look_past(reader, 0);
}

/* Steps over that frame. */
RS_INLINE void rs_ring_step(struct rs_ring_reader *reader, size_t length)
{
	reader->tail += rs_ring_footprint(length);
}

/* Takes that back, before progress is shown. */
RS_INLINE void rs_ring_step_back(struct rs_ring_reader *reader, size_t length)
{
	reader->tail -= rs_ring_footprint(length);
}

RS_INLINE size_t rs_ring_lines_left(const struct rs_ring_reader *reader)
{
	return (RS_RING_SIZE - reader->tail % RS_RING_SIZE) / RS_CACHE_LINE;
}

/* In a stream. A record's start is known only from the one before, so misses would not overlap. */
RS_INLINE void rs_ring_read_ahead(const struct rs_ring_reader *reader)
{
	__builtin_prefetch(rs_ring_word(reader->bytes, reader->tail + RS_RING_READ_AHEAD));
}

/* Steps over the record whose word that is. Returns false if it does not lie within the ring. */
RS_INLINE bool rs_ring_take(struct rs_ring_reader *reader, uint64_t word, struct rs_record *record)
{
	uint64_t offset = reader->tail % RS_RING_SIZE;

	record->kind = word >> RS_RING_KIND_SHIFT & 0xf;
	record->length = word & ((1U << RS_RING_KIND_SHIFT) - 1);
	record->bytes = reader->bytes + offset + sizeof(word);
	reader->tail += rs_unlikely(record->kind == RS_RING_WRAP)
				? RS_RING_SIZE - offset
				: rs_ring_footprint(record->length);
	return offset + rs_ring_footprint(record->length) <= RS_RING_SIZE;
}

/* Starts to win one line, or two, at @position. */
RS_INLINE void rs_ring_ask_for(const struct rs_ring_writer *writer, uint64_t position,
			       uint8_t lines)
{
	rs_prefetch_to_write(rs_ring_word(writer->bytes, position));
	if (lines > 1)
		rs_prefetch_to_write(rs_ring_word(writer->bytes, position + RS_CACHE_LINE));
}

/*
 * After a small record: an MPI does so much between two that their misses would not overlap. In a
 * dialogue it would make the reader miss, unless this end's last turn went on beyond one record.
 */
RS_INLINE void rs_rings_write_ahead(struct rs_rings *rings, uint8_t lines)
{
	const struct rs_ring_writer *writer = &rings->writer;

	if (rings->said) {
		rs_ring_ask_for(writer, writer->head + RS_RING_WRITE_AHEAD, lines);
		rings->went_on = true;
	} else if (rs_unlikely(rings->went_on)) {
		rs_ring_ask_for(writer, writer->head, lines);
		rings->went_on = false;
	}
	rings->said = lines;
}

/*
 * A record has come. In a dialogue a reply like the last will follow, so a lone line is won from
 * the other end while this one is still at work. (Two would be lost again, one after the other.)
 * That end does the same, and so a look beyond the record would wait for a line that holds nothing
 * yet. Returns whether it is a dialogue.
 */
RS_INLINE bool rs_rings_hear(struct rs_rings *rings)
{
	const char *next = (const char *)rs_ring_word(rings->writer.bytes, rings->writer.head);
	uint8_t said = rings->said;

	rings->stirred = true;
	rings->in_dialogue = said;
	if (!said)
		return false;
	if (said == 1)
		rs_prefetch_to_write(next);
	rings->said = 0;
	return true;
}

/* Whether the writer gets a record's lines back sooner if this end stores to them as it reads. */
RS_INLINE bool rs_rings_should_own(const struct rs_rings *rings, size_t length)
{
	return length <= atomic_load_explicit(rings->own_limit, memory_order_relaxed);
}

/* Does so, before progress is shown. In a dialogue the first two lines are contested anyway. */
RS_INLINE void rs_rings_own(const struct rs_rings *rings, const char *bytes, size_t length)
{
	/* A load of a byte that was stored waits for its line to be won, and the word is read. */
	const char *line = bytes - (uintptr_t)bytes % RS_CACHE_LINE;

	if (rs_likely(!rs_rings_should_own(rings, length)))
		return;
	for (line += rings->in_dialogue ? 2 * RS_CACHE_LINE : 0; line < bytes + length;
	     line += RS_CACHE_LINE)
		rs_own_line(line);
}

/* Owns and steps over so many records of one line each. */
RS_INLINE void rs_rings_step_over_lines(struct rs_rings *rings, size_t count)
{
	const char *first = (const char *)rs_ring_word(rings->reader.bytes, rings->reader.tail);

	if (rs_rings_should_own(rings, RS_RING_SHORT_FRAME)) {
		for (size_t i = 0; i < count; i++)
			rs_own_line(first + i * RS_CACHE_LINE);
	}
	rings->reader.tail += count * RS_CACHE_LINE;
}

/* The writer reads this only when it runs short of room, so the line mostly stays here. */
RS_INLINE void rs_rings_show_progress(struct rs_rings *rings)
{
	atomic_store_explicit(rings->consumed, rings->reader.tail, memory_order_release);
}

/*
 * These two return whether to wake the other end. They make no fence between their store and their
 * load, so they are only for ends that pay for that before they sleep.
 */
RS_INLINE bool rs_rings_commit_short(struct rs_rings *rings, void *frame, size_t length)
{
	rs_ring_publish(&rings->writer, (_Atomic uint64_t *)frame - 1, RS_CACHE_LINE, length);
	rs_rings_write_ahead(rings, 1);
	atomic_signal_fence(memory_order_seq_cst);
	return !atomic_load_explicit(rings->polled, memory_order_relaxed);
}

RS_INLINE bool rs_rings_finish_reading(struct rs_rings *rings)
{
	rs_rings_show_progress(rings);
	atomic_signal_fence(memory_order_seq_cst);
	return atomic_load_explicit(rings->wants_room, memory_order_relaxed);
}

#endif
