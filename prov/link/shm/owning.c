/*
 * owning.c: asking a ring's reader to store to the lines that it reads, where that pays.
 *
 * On AMD's Zen a writer takes three times as long to win back a line that its reader has only read
 * as one that it has stored to, and the store costs the reader next to nothing. Elsewhere it may
 * be wasted. So now and then the writer asks for a lap of each, and times what it takes to win the
 * ring's first lines back.
 */
#include "link/shm/pair.h"

#define TIMED_END 3328
#define FEWEST_LAPS 4
#define MOST_LAPS 256
/* A ring that is always full leaves nothing to time. */
#define LAPS_OF_PATIENCE 4

_Static_assert(TIMED_END < RS_RING_FIRST_LIMIT, "any ring can be timed");

void rs_shm_tell_owning(struct rs_shm_pair *pair)
{
	const struct rs_shm_owning *owning = &pair->owning;
	uint32_t limit = 0;

	if (owning->step == RS_SHM_TRYING_OWNED)
		limit = UINT32_MAX;
	else if (owning->step == RS_SHM_OWNING_DECIDED && owning->pays)
		limit = pair->filling.way == RS_COPY_PAST_CACHE ? RS_COPY_STEP : UINT32_MAX;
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
static void decide(struct rs_shm_pair *pair, bool pays)
{
	struct rs_shm_owning *owning = &pair->owning;

	owning->laps = pays != owning->pays ? 0 : rs_min(2 * owning->laps, MOST_LAPS);
	owning->laps = rs_max(owning->laps, FEWEST_LAPS);
	owning->pays = pays;
	begin(pair, RS_SHM_OWNING_DECIDED, owning->laps);
}

void rs_shm_review_owning(struct rs_shm_pair *pair)
{
	const struct rs_ring_writer *writer = &pair->rings.writer;
	struct rs_shm_owning *owning = &pair->owning;

	if (writer->head % RS_RING_SIZE)
		return;
	if (owning->step == RS_SHM_OWNING_DECIDED) {
		begin(pair, RS_SHM_TRYING_OWNED, 1);
	} else if (writer->head + TIMED_END > writer->free_until) {
		if (writer->head >= owning->due + LAPS_OF_PATIENCE * RS_RING_SIZE)
			decide(pair, owning->pays);
	} else if (owning->step == RS_SHM_TRYING_OWNED) {
		owning->owned_cost = time_claim(writer);
		begin(pair, RS_SHM_TRYING_UNOWNED, 1);
	} else {
		decide(pair, owning->owned_cost < time_claim(writer) * UINT64_C(3) / 4);
	}
}
