/*
 * owning.c: asking a ring's reader to store to the lines that it reads, where that pays.
 *
 * On AMD's Zen a writer takes three times as long to win back a line that its reader has only read
 * as one that it has stored to, and the store costs the reader next to nothing. Elsewhere it may
 * be wasted. So now and then the writer asks for a lap of each, and times what it takes to win the
 * ring's first lines back. Where ranks take turns on a core it is never asked for: the lines leave
 * the reader's cache before the writer needs them, and stored ones must be written back.
 */
#include "link/shm/pair.h"

#define TIMED_END 3328
#define FEWEST_LAPS 4
#define MOST_LAPS 256
#define FIRST_TRUST 2
#define MOST_TRUST 4
/* A ring that is always full leaves nothing to time. */
#define LAPS_OF_PATIENCE 4

_Static_assert(TIMED_END < RS_RING_FIRST_LIMIT, "any ring can be timed");

static uint32_t longest_to_own(uint8_t way)
{
	if (way == RS_SHM_UNOWNED)
		return RS_SHM_ALWAYS_OWNED;
	return way == RS_COPY_PAST_CACHE ? RS_SHM_UNFILLED : UINT32_MAX;
}

bool rs_shm_has_all_owned(const struct rs_shm_pair *pair, uint8_t way)
{
	return pair->owning.trust && longest_to_own(way) == UINT32_MAX;
}

void rs_shm_tell_owning(struct rs_shm_pair *pair)
{
	const struct rs_shm_owning *owning = &pair->owning;
	uint32_t limit = 0;

	if (owning->step == RS_SHM_TRYING_OWNED)
		limit = UINT32_MAX;
	else if (owning->step == RS_SHM_OWNING_DECIDED && owning->trust)
		limit = longest_to_own(pair->filling.way);
	/* The reader looks at that line for every record. */
	if (atomic_load_explicit(&pair->out->own_limit, memory_order_relaxed) != limit)
		atomic_store_explicit(&pair->out->own_limit, limit, memory_order_relaxed);
}

/* The head is at the start of a lap. */
static void begin(struct rs_shm_pair *pair, enum rs_shm_owning_step step, unsigned int laps)
{
	pair->owning.step = step;
	pair->owning.due = pair->rings.writer.head + laps * RS_RING_SIZE;
	rs_shm_tell_owning(pair);
}

static uint32_t time_claim(const struct rs_ring_writer *writer)
{
	uint64_t start;

	atomic_thread_fence(memory_order_seq_cst);
	start = rs_clock_now();
	rs_ring_claim(writer, writer->head + RS_SHM_APART, writer->head + TIMED_END);
	atomic_thread_fence(memory_order_seq_cst);
	return rs_min(rs_clock_now() - start, UINT32_MAX);
}

/* A new verdict may be an accident, so it is soon tried again. */
static void decide(struct rs_shm_pair *pair, uint8_t trust)
{
	struct rs_shm_owning *owning = &pair->owning;

	if (!trust != !owning->trust)
		owning->laps = 0;
	owning->laps = trust < owning->trust ? owning->laps / 2 : 2 * owning->laps;
	owning->laps = rs_min(rs_max(owning->laps, FEWEST_LAPS), MOST_LAPS);
	owning->trust = trust;
	begin(pair, RS_SHM_OWNING_DECIDED, owning->laps);
}

/* Among small records one trial in three misses a gain that is there. */
static uint8_t trust_after(const struct rs_shm_owning *owning, uint64_t unowned_cost)
{
	if (!owning->trust)
		return owning->owned_cost < unowned_cost * 3 / 4 ? FIRST_TRUST : 0;
	return owning->owned_cost < unowned_cost * 7 / 8 ? MOST_TRUST : owning->trust - 1;
}

void rs_shm_review_owning(struct rs_shm_pair *pair)
{
	const struct rs_ring_writer *writer = &pair->rings.writer;
	bool crowded = rs_shm_shares_core(pair->shm);
	struct rs_shm_owning *owning = &pair->owning;

	if (writer->head < owning->due && !(crowded && owning->trust))
		return;
	if (crowded) {
		decide(pair, 0);
	} else if (owning->step == RS_SHM_OWNING_DECIDED) {
		begin(pair, RS_SHM_TRYING_OWNED, 1);
	} else if (writer->head + TIMED_END > writer->free_until) {
		if (writer->head >= owning->due + LAPS_OF_PATIENCE * RS_RING_SIZE)
			decide(pair, owning->trust);
	} else if (owning->step == RS_SHM_TRYING_OWNED) {
		owning->owned_cost = time_claim(writer);
		begin(pair, RS_SHM_TRYING_UNOWNED, 1);
	} else {
		decide(pair, trust_after(owning, time_claim(writer)));
	}
}
