/* replay.c: the frames lie back to back in a list of pooled chunks. */
#include "channel/replay.h"

struct rs_chunk {
	struct rs_chunk *next;
	struct rs_pool *pool;
	size_t used;
	char bytes[];
};

static size_t footprint(size_t length)
{
	return rs_round_up(sizeof(struct rs_kept_frame) + length, 8);
}

/* A place may lie at the end of a chunk that has since got a successor. */
static struct rs_kept_frame *frame_at(struct rs_replay_place *place)
{
	if (place->offset == place->chunk->used)
		*place = (struct rs_replay_place){ place->chunk->next, 0 };
	return (struct rs_kept_frame *)(void *)(place->chunk->bytes + place->offset);
}

static struct rs_kept_frame *step(struct rs_replay_place *place)
{
	struct rs_kept_frame *kept = frame_at(place);

	place->offset += footprint(kept->length);
	return kept;
}

static bool add_chunk(struct rs_replay *replay, struct rs_site *site, size_t size, bool must)
{
	struct rs_pool *pool = site->chunks;
	struct rs_chunk *chunk;

	while (sizeof(*chunk) + size > pool->size)
		pool++;
	chunk = rs_pool_get(pool);
	if (!chunk && must)
		chunk = rs_stock_allocate(&site->stock, pool->size);
	if (!chunk)
		return false;
	*chunk = (struct rs_chunk){ .pool = pool };
	if (replay->newest)
		replay->newest->next = chunk;
	else
		replay->oldest = (struct rs_replay_place){ chunk, 0 };
	replay->newest = chunk;
	return true;
}

struct rs_kept_frame *rs_replay_append(struct rs_replay *replay, struct rs_site *site,
				       size_t length, bool must)
{
	size_t size = footprint(length);
	struct rs_chunk *chunk = replay->newest;
	struct rs_kept_frame *kept;

	if (!chunk || sizeof(*chunk) + chunk->used + size > chunk->pool->size) {
		if (!add_chunk(replay, site, size, must))
			return NULL;
		chunk = replay->newest;
	}
	if (!replay->unsent_count++)
		replay->unsent = (struct rs_replay_place){ chunk, chunk->used };
	kept = (struct rs_kept_frame *)(void *)(chunk->bytes + chunk->used);
	kept->length = length;
	chunk->used += size;
	replay->bytes += size;
	replay->count++;
	return kept;
}

struct rs_kept_frame *rs_replay_unsent(struct rs_replay *replay)
{
	return replay->unsent_count ? frame_at(&replay->unsent) : NULL;
}

void rs_replay_mark_sent(struct rs_replay *replay)
{
	step(&replay->unsent);
	replay->unsent_count--;
}

void rs_replay_rewind(struct rs_replay *replay)
{
	replay->unsent = replay->oldest;
	replay->unsent_count = replay->count;
}

void rs_replay_release(struct rs_replay *replay, uint32_t count)
{
	for (; count; count--) {
		struct rs_chunk *chunk = replay->oldest.chunk;

		replay->bytes -= footprint(step(&replay->oldest)->length);
		replay->count--;
		if (replay->oldest.offset == chunk->used) {
			replay->oldest = (struct rs_replay_place){ chunk->next, 0 };
			rs_pool_put(chunk->pool, chunk);
		}
	}
	if (!replay->count)
		*replay = (struct rs_replay){ 0 };
	else if (replay->unsent_count >= replay->count)
		rs_replay_rewind(replay);
}

size_t rs_replay_tally(const struct rs_replay *replay, bool (*test)(const void *frame))
{
	struct rs_replay_place place = replay->oldest;
	size_t tally = 0;

	for (uint32_t i = 0; i < replay->count; i++)
		tally += test(step(&place)->frame);
	return tally;
}
