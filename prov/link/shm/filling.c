/*
 * filling.c: copying long payloads into a ring, in whichever way is fastest here.
 *
 * Taking lines from the reader's cache is most of a copy's time, and what that costs depends on the
 * processor and on whether the two cores share a cache. Threads and virtual cores move, so a busy
 * writer now and then gives each way a turn, and times it.
 */
#include "link/shm/pair.h"

/* In laps of the ring. A way meets the lines as it leaves them only from its second. */
#define SETTLING_LAPS 1
#define TIMED_LAPS 1
#define LAPS_AFTER_A_DOUBT 8
#define LAPS_BETWEEN_TRIALS 256
/* Programs repeat their sizes, so the last record's length is claimed, up to this. */
#define MOST_CLAIMED (4096 + RS_SHM_APART)

static void start_phase(struct rs_shm_pair *pair, enum rs_shm_phase phase, unsigned int laps)
{
	pair->filling.phase = phase;
	pair->filling.left = laps * pair->rings.writer.limit;
}

static enum rs_copy_way copy_way(uint8_t way)
{
	return way == RS_SHM_UNOWNED ? RS_COPY_WHOLE : way;
}

/*
 * A reader takes longer over a record that it owns, or has to fetch from memory: by about a third
 * of the writer's time.
 */
static uint64_t cost_of(const struct rs_shm_pair *pair, uint8_t way)
{
	uint64_t cost = pair->filling.costs[way];

	return rs_shm_has_all_owned(pair, way) || copy_way(way) == RS_COPY_PAST_CACHE
		       ? cost + cost / 3
		       : cost;
}

/*
 * From a cold source all ways take about as long, and this one would then be the worst by far for a
 * warm one. The others are timed with the source as it is, since a cached one flatters some.
 */
static bool needs_a_warm_trial(uint8_t way)
{
	return copy_way(way) == RS_COPY_PAST_CACHE;
}

/* A way is replaced once it has lost two trials in a row. */
static void judge(struct rs_shm_pair *pair)
{
	struct rs_shm_filling *filling = &pair->filling;
	uint8_t winner = filling->best;
	uint64_t least = cost_of(pair, winner) * 15 / 16;

	for (uint8_t way = 0; way < RS_SHM_WAYS; way++) {
		if (filling->costs[way] && cost_of(pair, way) < least) {
			least = cost_of(pair, way);
			winner = way;
		}
	}
	if (filling->doubted && (filling->warms || !needs_a_warm_trial(winner)))
		filling->best = winner;
	filling->warms = needs_a_warm_trial(winner) || needs_a_warm_trial(filling->best);
	filling->doubted = winner != filling->best;
	filling->way = filling->best;
	start_phase(pair, RS_SHM_USING,
		    filling->doubted ? LAPS_AFTER_A_DOUBT : LAPS_BETWEEN_TRIALS);
}

/* The power of two that it rounds up to. */
static uint8_t class_of(size_t length)
{
	return 64 - __builtin_clzll((length - 1) | 1);
}

static RS_COLD void end_phase(struct rs_shm_pair *pair, size_t length)
{
	struct rs_shm_filling *filling = &pair->filling;

	if (filling->phase == RS_SHM_USING) {
		memset(filling->costs, 0, sizeof(filling->costs));
		filling->size_class = class_of(length);
		filling->way = 0;
		start_phase(pair, RS_SHM_SETTLING, SETTLING_LAPS);
	} else if (filling->phase == RS_SHM_SETTLING) {
		start_phase(pair, RS_SHM_TIMING, TIMED_LAPS);
	} else if (++filling->way < RS_SHM_WAYS) {
		start_phase(pair, RS_SHM_SETTLING, SETTLING_LAPS);
	} else {
		judge(pair);
	}
	rs_shm_tell_owning(pair);
}

/* The fastest copy is one that nothing interrupted. */
static void note_cost(uint32_t *least, uint64_t start, size_t length)
{
	uint64_t cost = 1 + ((rs_clock_now() - start) << 16) / rs_max(length, 1);

	if (!*least || cost < *least)
		*least = rs_min(cost, UINT32_MAX);
}

static RS_COLD void time_copy(struct rs_shm_filling *filling, void *to, const void *from,
			      size_t length)
{
	uint64_t start;

	for (size_t at = 0; filling->warms && at < length; at += RS_CACHE_LINE)
		(void)((const volatile char *)from)[at];
	atomic_thread_fence(memory_order_seq_cst);
	start = rs_clock_now();
	rs_copy_by(copy_way(filling->way), to, from, length);
	atomic_thread_fence(memory_order_seq_cst);
	note_cost(&filling->costs[filling->way], start, length);
}

void rs_shm_fill(struct rs_path *path, void *to, const void *from, size_t length)
{
	struct rs_shm_pair *pair = rs_shm_pair_of(path);
	struct rs_shm_filling *filling = &pair->filling;

	/* That trial is about lines that pass through the caches. */
	if (rs_unlikely(pair->owning.step != RS_SHM_OWNING_DECIDED)) {
		rs_copy(to, from, length);
		return;
	}
	if (rs_unlikely(!filling->left))
		end_phase(pair, length);
	filling->left -= rs_min(filling->left, length);
	if (rs_unlikely(filling->phase == RS_SHM_TIMING) && class_of(length) == filling->size_class)
		time_copy(filling, to, from, length);
	else
		rs_copy_by(copy_way(filling->way), to, from, length);
}

/* Only stores one by one need the lines' old contents. The first pair is what the reader polls. */
RS_HOT void rs_shm_claim_ahead(struct rs_shm_pair *pair, size_t length)
{
	const struct rs_ring_writer *writer = &pair->rings.writer;
	uint64_t end = rs_min(writer->head + rs_min(length + RS_SHM_APART, MOST_CLAIMED),
			      writer->free_until);
	bool in_dialogue = pair->filling.heard != (uint32_t)pair->rings.reader.tail;
	uint64_t word;

	pair->filling.heard = (uint32_t)pair->rings.reader.tail;
	/* Where the two ends' records cross, there is no wait to do this in. */
	if (in_dialogue && rs_ring_peek(&pair->rings.reader, &word))
		return;
	if (length > RS_SHM_UNFILLED &&
	    (pair->filling.way != RS_COPY_IN_STEPS || pair->filling.phase != RS_SHM_USING))
		return;
	for (uint64_t at = writer->head + RS_SHM_APART; at < end; at += RS_CACHE_LINE)
		rs_prefetch_to_write(rs_ring_word(writer->bytes, at));
	/* Some processors ignore that for a line which they hold. A stream has no time to wait. */
	if (in_dialogue)
		rs_ring_claim(writer, writer->head + RS_SHM_APART, end);
}
