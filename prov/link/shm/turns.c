/*
 * turns.c: trails, where ranks take turns on a core.
 *
 * No other core is idle there, so what counts is processor time. A trail takes two copies. A direct
 * fetch takes one, in the kernel, which must pin each page first; and its sender needs a turn to
 * hear the answer. Which is less depends on the machine. So now and then a writer fills some trails
 * by a copy and some by that call, and times them.
 */
#include "base/load.h"
#include "link/shm/reach.h"

#define TIMED_TRAILS 8
/* In payloads. The first trials may time little but page faults, so they do not stand for long. */
#define SHORTEST_VERDICT 32
#define LONGEST_VERDICT 2048
/* A switch of processes, with the misses that follow it. */
#define TURN (3 * RS_MICROSECOND)

#define PAYLOADS_PER_SPELL 64
#define PAYLOADS_PER_LOOK_AT_THE_LOAD 1024
/* A payload is in the cache four times: in two buffers, and twice in a ring. */
#define CACHE_PER_BYTE 4
#define WIDEST_IF_UNKNOWN 65536

/*
 * Whether a payload like this, for each peer that has lately had one, leaves the ranks' own buffers
 * in the cache that they share. No trial would show that: the misses are other ranks'.
 */
static bool fits_the_cache(struct rs_shm_pair *pair, size_t length)
{
	struct rs_shm_turns *turns = &pair->shm->turns;

	if (!(turns->payloads % PAYLOADS_PER_LOOK_AT_THE_LOAD)) {
		uint64_t share = rs_load_cache_share();

		turns->widest = share ? share / CACHE_PER_BYTE : WIDEST_IF_UNKNOWN;
	}
	if (!(++turns->payloads % PAYLOADS_PER_SPELL)) {
		turns->fed[1] = turns->fed[0];
		turns->fed[0] = 0;
	}
	turns->fed[0] |= UINT64_C(1) << pair->group;
	return __builtin_popcountll(turns->fed[0] | turns->fed[1]) * length <= turns->widest;
}

static struct rs_shm_verdict *verdict_for(struct rs_shm_pair *pair, size_t length)
{
	unsigned int bits = 63 - __builtin_clzll(length / RS_SHM_SMALL_PIECE | 1);

	return &pair->shm->turns.verdicts[rs_min(bits, RS_SHM_VERDICTS - 1)];
}

/* It does throughout a trial. */
static bool pays(struct rs_shm_verdict *verdict, size_t length)
{
	uint64_t span = SHORTEST_VERDICT + verdict->extension;

	if (verdict->timed < TIMED_TRAILS)
		return true;
	if (verdict->judged++ < span)
		return 2 * (uint64_t)verdict->copy_cost * length <
		       verdict->call_cost * length + (TURN << 16);
	*verdict = (struct rs_shm_verdict){
		.extension = rs_min(4 * span, LONGEST_VERDICT) - SHORTEST_VERDICT,
	};
	return true;
}

enum rs_trail_advice rs_shm_advise_trail(struct rs_path *path, size_t length)
{
	struct rs_shm_pair *pair = rs_shm_pair_of(path);
	/* A line each for the frame and the piece's head, and one more if the frame is long. */
	size_t need = length + 3 * (size_t)RS_CACHE_LINE;

	if (!rs_allowance_covers(pair, need))
		return RS_TRAIL_NEVER;
	/* With no direct fetch, the payload would come through the ring in any case. */
	if (rs_reach_is_allowed(pair) &&
	    !(fits_the_cache(pair, length) && pays(verdict_for(pair, length), length)))
		return RS_TRAIL_NEVER;
	return rs_shm_reserve(path, need) ? RS_TRAIL_NOW : RS_TRAIL_LATER;
}

/* A call that fails leaves trails to win. */
static RS_COLD void time_fill(struct rs_shm_verdict *verdict, void *to, const void *from,
			      size_t length)
{
	bool calls = verdict->timed++ % 2;
	uint64_t start = rs_clock_now();

	if (calls && rs_reach_copy_here(to, from, length)) {
		rs_shm_note_cost(&verdict->call_cost, start, length);
		return;
	}
	rs_copy_by(RS_COPY_WHOLE, to, from, length);
	if (!calls)
		rs_shm_note_cost(&verdict->copy_cost, start, length);
	else if (!verdict->call_cost)
		verdict->call_cost = UINT32_MAX;
}

/* Its reader is not running, so nothing is gained by cutting it up. */
void rs_shm_trail_whole(struct rs_path *path, uint64_t sink, const struct rs_buffer *buffer,
			size_t length)
{
	struct rs_shm_pair *pair = rs_shm_pair_of(path);
	struct rs_shm_piece_head *head = rs_ring_try_reserve(&pair->rings.writer, 0);
	struct rs_shm_verdict *verdict = verdict_for(pair, length);

	if (rs_unlikely(buffer->count != 1))
		rs_buffer_read(buffer, 0, head + 1, length);
	else if (rs_unlikely(verdict->timed < TIMED_TRAILS) && rs_reach_is_allowed(pair))
		time_fill(verdict, head + 1, buffer->iov->iov_base, length);
	else
		rs_copy_by(RS_COPY_WHOLE, head + 1, buffer->iov->iov_base, length);
	rs_shm_commit_piece(pair, head, &(struct rs_piece){ .sink = sink, .length = length });
}
