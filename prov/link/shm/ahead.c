/*
 * ahead.c: what a writer does with the room of its next record, while the reader is busy.
 *
 * Taking lines from the reader's cache is most of a copy's time, so it claims them early. But
 * between cores that share no cache, it can be far faster to write past the cache to memory.
 * Threads and virtual cores move, so a busy writer now and then times both ways.
 */
#include "link/shm/pair.h"

/* Programs repeat their sizes, so the last record's length is used, up to this. */
#define MOST 8192
/* The bytes that go one way before the next trial. */
#define CACHE_STRETCH (4 << 20)
#define MEMORY_STRETCH (8 << 20)
/* By so many trials memory must be ahead. While it is by fewer, they follow each other closely. */
#define LEAD_TO_TURN 3

/* Zeros are no record, so the reader takes no notice of them. */
static uint64_t time_writing(char *room, size_t length, bool past_cache)
{
	static const char zeros[MOST / 2];
	uint64_t start;

	atomic_thread_fence(memory_order_seq_cst);
	start = rs_clock_now();
	if (past_cache)
		rs_copy_past_cache(room, zeros, length);
	else
		rs_copy(room, zeros, length);
	atomic_thread_fence(memory_order_seq_cst);
	return rs_clock_now() - start;
}

/* The first pair of lines is the one that the reader polls. */
static bool memory_is_faster(char *record, size_t length)
{
	size_t half = (rs_min(length, MOST) - RS_SHM_APART) / 2 / RS_CACHE_LINE * RS_CACHE_LINE;
	uint64_t past = time_writing(record + RS_SHM_APART, half, true);

	return past < time_writing(record + RS_SHM_APART + half, half, false);
}

/* A trial is fair only on lines that went through the cache in the lap before. */
static void go_through_cache(struct rs_shm_pair *pair, uint64_t bytes)
{
	pair->path.past_cache = false;
	pair->until_trial = rs_max(bytes, 2 * pair->rings.writer.limit);
}

bool rs_shm_weigh_ways(struct rs_shm_pair *pair, size_t length)
{
	char *room;

	if (!RS_CAN_COPY_PAST_CACHE || length < RS_PAST_CACHE_LENGTH)
		return false;
	pair->until_trial -= rs_min(pair->until_trial, length);
	if (pair->until_trial)
		return pair->path.past_cache;
	if (pair->path.past_cache) {
		go_through_cache(pair, 0);
		return false;
	}
	/*
	 * Where no such record fits, the reader may never have been. But in a dialogue the room is
	 * known to be free only up to that record's last line.
	 */
	length -= RS_SHM_APART;
	room = rs_ring_try_reserve(&pair->rings.writer, length);
	if (!room)
		return false;
	if (memory_is_faster(room - sizeof(uint64_t), length))
		pair->memory_lead = rs_min(pair->memory_lead + 1U, LEAD_TO_TURN);
	else
		pair->memory_lead -= !!pair->memory_lead;
	if (pair->memory_lead < LEAD_TO_TURN) {
		go_through_cache(pair, pair->memory_lead ? 0 : CACHE_STRETCH);
	} else {
		pair->path.past_cache = true;
		pair->until_trial = MEMORY_STRETCH;
	}
	return true;
}

void rs_shm_own_ahead(struct rs_shm_pair *pair, size_t length)
{
	const struct rs_ring_writer *writer = &pair->rings.writer;
	uint64_t end =
		rs_min(writer->head + rs_min(length + RS_SHM_APART, MOST), writer->free_until);

	if (rs_shm_weigh_ways(pair, length))
		return;
	for (uint64_t at = writer->head + RS_SHM_APART; at < end; at += RS_CACHE_LINE)
		rs_prefetch_to_write(rs_ring_word(writer->bytes, at));
}
