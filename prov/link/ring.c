/* ring.c: what a writer does at the end of the room that it knew of. */
#include "link/ring.h"

RS_INLINE void wrap(struct rs_ring_writer *writer, uint64_t offset)
{
	uint64_t lap_start = writer->head - offset;

	if (writer->old_payload_end <= offset + RS_CACHE_LINE)
		writer->old_payload_end = 0;
	if (writer->payload_end > lap_start + writer->old_payload_end)
		writer->old_payload_end = writer->payload_end - lap_start;
	atomic_store_explicit(rs_ring_word(writer->bytes, writer->head),
			      rs_ring_lap(writer->head) << RS_RING_LAP_SHIFT |
				      RS_RING_WRAP << RS_RING_KIND_SHIFT,
			      memory_order_release);
	writer->head += RS_RING_SIZE - offset;
}

RS_INLINE void find_room(struct rs_ring_writer *writer, uint64_t need, uint64_t consumed)
{
	uint64_t offset = writer->head % RS_RING_SIZE;

	if (offset + need > writer->limit) {
		wrap(writer, offset);
		offset = 0;
	}
	writer->consumed = consumed;
	writer->free_until = rs_min(writer->head - offset + writer->limit, consumed + RS_RING_SIZE);
}

RS_INLINE uint64_t largest_limit(uint64_t need)
{
	return rs_max(rs_ring_limit_for(need), RS_RING_STREAM_LIMIT);
}

RS_INLINE bool is_cramped(const struct rs_ring_writer *writer, uint64_t limit, uint64_t need,
			  uint64_t consumed)
{
	return writer->head % RS_RING_SIZE + need > limit && limit < largest_limit(need) &&
	       (2 * need > limit || writer->head - consumed > limit / 2);
}

static RS_COLD void grow(struct rs_ring_writer *writer, uint64_t need, uint64_t consumed)
{
	uint64_t wanted = writer->limit;

	while (is_cramped(writer, wanted, need, consumed))
		wanted = rs_min(2 * wanted, largest_limit(need));
	writer->limit = writer->allow ? writer->allow(writer, wanted, need) : wanted;
	find_room(writer, need, consumed);
}

void rs_ring_make_room(struct rs_ring_writer *writer, size_t length, uint64_t consumed)
{
	uint64_t need = rs_ring_footprint(length) + RS_CACHE_LINE;

	if (is_cramped(writer, writer->limit, need, consumed))
		grow(writer, need, consumed);
	else
		find_room(writer, need, consumed);
}

void rs_ring_shrink(struct rs_ring_writer *writer, uint64_t limit)
{
	uint64_t offset = writer->head % RS_RING_SIZE;

	writer->limit = limit;
	writer->free_until = writer->head;
	/* The reader keeps looking at the line of the head, so that must lie within the limit. */
	if (offset >= limit)
		wrap(writer, offset);
}

size_t rs_ring_tally(const struct rs_ring_writer *writer, uint64_t consumed,
		     bool (*test)(const void *frame))
{
	struct rs_ring_reader reader = { writer->bytes, consumed / RS_CACHE_LINE * RS_CACHE_LINE };
	struct rs_record record;
	size_t tally = 0;
	uint64_t word;

	/* A writer that wraps and then finds no room is more than a lap ahead. */
	while (writer->head - reader.tail - 1 < 2 * RS_RING_SIZE && rs_ring_peek(&reader, &word) &&
	       rs_ring_take(&reader, word, &record))
		tally += record.kind == RS_RING_FRAME && test(record.bytes);
	return tally;
}
