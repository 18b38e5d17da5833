/*
 * turns.c: two copies or a direct fetch, where ranks take turns on a core.
 *
 * No other core is idle there, so what counts is processor time. By the shelf a payload is copied
 * twice. A direct fetch takes one copy, in the kernel, which must pin each page first. Which is
 * less depends on the machine. So now and then a writer shelves some pieces by a copy and some by
 * that call, and times them.
 */
#include "link/shm/reach.h"

#define TIMED_COPIES 8
/* In payloads. The first trials may time little but page faults, so they do not stand for long. */
#define SHORTEST_VERDICT 32
#define LONGEST_VERDICT 16384
/* One trial is often off by a third. */
#define TRIALS_IN_THE_MEAN 6
/* Two copies spare a switch of processes two times in three, and one takes 3 with its misses. */
#define TURN (2 * RS_MICROSECOND)
/* With no shelf, longer trails for many peers would crowd the cache. */
#define LONGEST_IN_A_RING 32768

static struct rs_shm_verdict *verdict_for(struct rs_shm_pair *pair, size_t length)
{
	unsigned int bits = 63 - __builtin_clzll(length / RS_SHM_SMALL_PIECE | 1);

	return &pair->shm->verdicts[rs_min(bits, RS_SHM_VERDICTS - 1)];
}

/*
 * The reader's takes half as long again: what it reads has left its cache, or was never in it. And
 * they must win by a tenth, since one rank that is wrong to choose them holds up the others.
 */
static uint64_t cost_of_two_copies(const struct rs_shm_verdict *verdict)
{
	return (uint64_t)verdict->mean.copy * 11 / 4;
}

/* Whether two copies do, if they also save so much time. They do throughout a trial. */
static RS_WARM bool pay(struct rs_shm_pair *pair, size_t length, uint64_t saved)
{
	struct rs_shm_verdict *verdict = verdict_for(pair, length);
	uint64_t span = SHORTEST_VERDICT + verdict->extension;

	if (verdict->timed < TIMED_COPIES)
		return true;
	if (verdict->judged++ < span)
		return cost_of_two_copies(verdict) * length <
		       verdict->mean.call * length + (saved << 16);
	*verdict = (struct rs_shm_verdict){
		.mean = verdict->mean,
		.trials = rs_min(verdict->trials + 1, TRIALS_IN_THE_MEAN),
		.extension = rs_min(3 * span, LONGEST_VERDICT) - SHORTEST_VERDICT,
	};
	return true;
}

static enum rs_trail_advice advise_by_room(struct rs_path *path, size_t need)
{
	return rs_shm_reserve(path, need) ? RS_TRAIL_NOW : RS_TRAIL_LATER;
}

/* One that finds the shelf full is offered, so that its sender need not be there when it goes. */
RS_WARM enum rs_trail_advice rs_shm_advise_trail(struct rs_path *path, size_t length)
{
	struct rs_shm_pair *pair = rs_shm_pair_of(path);
	bool reaches = rs_reach_is_allowed(pair);
	/* A line each for the frame and the piece's head, and one more if the frame is long. */
	const size_t heads = 3 * (size_t)RS_CACHE_LINE;
	enum rs_shelf_room room;
	uint64_t saved;

	rs_shm_expect_to_write(pair);
	/* To hear the answers to its offers a sender needs a turn, but one for all its peers. */
	saved = pair->shm->last_advised == (uintptr_t)pair ? TURN : 0;
	pair->shm->last_advised = (uintptr_t)pair;
	if (reaches && !pay(pair, length, saved))
		return RS_TRAIL_NEVER;
	room = rs_shelf_look(pair, length);
	if (room == RS_SHELF_FREE)
		return advise_by_room(path, heads);
	/* With no direct fetch, the payload would have to be copied twice in any case. */
	if (reaches && (room == RS_SHELF_FULL || length > LONGEST_IN_A_RING))
		return RS_TRAIL_NEVER;
	return rs_allowance_covers(pair, heads + length) ? advise_by_room(path, heads + length)
							 : RS_TRAIL_NEVER;
}

RS_WARM bool rs_shm_prefers_a_pull(struct rs_shm_pair *pair, size_t length)
{
	length = rs_min(length, RS_SHM_SHELVED_PIECE);
	return rs_shm_shares_core(pair->shm) && pay(pair, length, 0) &&
	       rs_shelf_look(pair, length) != RS_SHELF_NONE;
}

/* A call that fails leaves copies to win. */
static void time_fill(struct rs_shm_verdict *verdict, void *to, const void *from, size_t length)
{
	bool calls = verdict->timed++ % 2;
	uint64_t start = rs_clock_now();

	if (calls && rs_reach_copy_here(to, from, length)) {
		rs_shm_note_cost(&verdict->least.call, start, length);
		return;
	}
	rs_copy_by(RS_COPY_WHOLE, to, from, length);
	if (!calls)
		rs_shm_note_cost(&verdict->least.copy, start, length);
	else if (!verdict->least.call)
		verdict->least.call = UINT32_MAX;
}

/* The second trial replaces the first. */
static void add_to_mean(uint32_t *mean, uint32_t cost, unsigned int earlier_trials)
{
	uint64_t count = rs_max(earlier_trials, 1);

	*mean = (*mean * (count - 1) + cost) / count;
}

static RS_COLD void shelve_on_trial(struct rs_shm_verdict *verdict, void *to, const void *from,
				    size_t length)
{
	time_fill(verdict, to, from, length);
	if (verdict->timed < TIMED_COPIES)
		return;
	add_to_mean(&verdict->mean.copy, verdict->least.copy, verdict->trials);
	add_to_mean(&verdict->mean.call, verdict->least.call, verdict->trials);
}

RS_WARM void rs_shm_shelve(struct rs_shm_pair *pair, const struct rs_piece *piece,
			   const struct rs_buffer *buffer)
{
	struct rs_shm_verdict *verdict = verdict_for(pair, piece->length);
	void *room = rs_shelf_found(&pair->shm->shelf);

	if (rs_unlikely(verdict->timed < TIMED_COPIES) && buffer->count == 1 &&
	    piece->length >= RS_SHM_SMALL_PIECE && rs_reach_is_allowed(pair))
		shelve_on_trial(verdict, room, (const char *)buffer->iov->iov_base + piece->offset,
				piece->length);
	else
		rs_buffer_read(buffer, piece->offset, room, piece->length);
	rs_shelf_commit(pair, piece);
}

/* Its reader is not running, so nothing is gained by cutting it up. Room that was free still is. */
RS_WARM void rs_shm_trail_whole(struct rs_path *path, uint64_t sink, const struct rs_buffer *buffer,
				size_t length)
{
	const struct rs_piece piece = { .sink = sink, .length = length };
	struct rs_shm_pair *pair = rs_shm_pair_of(path);

	if (rs_shelf_look(pair, length) == RS_SHELF_FREE) {
		rs_shm_shelve(pair, &piece, buffer);
		return;
	}
	rs_shm_write_piece(pair, &piece, buffer);
	rs_shm_notify(pair);
}
