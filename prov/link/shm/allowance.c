/*
 * allowance.c: how much memory the rings that an endpoint writes may take, and giving it back.
 *
 * Each ring may grow to a floor, whatever the others do, so a stopped reader holds nobody up.
 * Growth beyond it comes out of one allowance, as the shelf does. A ring shrinks when it has been
 * idle for a while, or sooner if it is little used and another is wanting.
 */
#include <sys/mman.h>
#include <unistd.h>

#include "link/shm/pair.h"

/* Two of the largest eager frames. With 255 peers, floors and allowance stay under 8 MiB. */
#define FLOOR (UINT64_C(20) << 10)
/* A wrap costs as much as a small message. */
#define BUSY_LIMIT (UINT64_C(16) << 10)
#define ALLOWANCE (UINT64_C(2304) << 10)
/* The last quarter is kept for rings of up to this size, which serves more of them. */
#define MODEST (UINT64_C(80) << 10)
#define SHORTEST_TO_SPREAD 1024
/* So many take some thirty times as long as the page faults of a doubling. */
#define LAPS_PER_SPREAD 64
#define REVIEW_PERIOD (100 * RS_MILLISECOND)
/* Growing again takes page faults of some 100 microseconds in all. */
#define IDLE_REVIEWS 10

static uint64_t cost_of(uint64_t extent)
{
	return extent - rs_min(extent, FLOOR);
}

static void set_extent(struct rs_shm_pair *pair, uint64_t extent)
{
	struct rs_shm *shm = pair->shm;

	shm->spent += cost_of(extent) - cost_of(pair->extent);
	pair->extent = extent;
	if (extent <= RS_RING_FIRST_LIMIT) {
		rs_list_remove(&pair->grown_node);
	} else if (!rs_list_linked(&pair->grown_node)) {
		rs_list_append(&shm->grown, &pair->grown_node);
		rs_timer_hasten(shm->agenda, &shm->review, REVIEW_PERIOD);
	}
}

static bool fits(const struct rs_shm_pair *pair, uint64_t limit, uint64_t allowance)
{
	return limit <= rs_max(pair->extent, FLOOR) ||
	       pair->shm->spent + cost_of(limit) - cost_of(pair->extent) <= allowance;
}

static bool may_have(struct rs_shm_pair *pair, uint64_t limit)
{
	if (fits(pair, limit, limit <= MODEST ? ALLOWANCE : ALLOWANCE - ALLOWANCE / 4))
		return true;
	pair->shm->wanting = true;
	return false;
}

static uint64_t allow(struct rs_ring_writer *writer, uint64_t wanted, uint64_t need)
{
	struct rs_shm_pair *pair = rs_container_of(writer, struct rs_shm_pair, rings.writer);
	uint64_t limit = wanted;

	if (!may_have(pair, limit))
		limit = wanted > MODEST && may_have(pair, MODEST) ? MODEST : FLOOR;
	limit = rs_max(limit, rs_max(writer->limit, rs_round_up(need, RS_RING_FIRST_LIMIT)));
	set_extent(pair, rs_max(pair->extent, limit));
	return limit;
}

bool rs_allowance_take(struct rs_shm *shm, uint64_t bytes)
{
	if (shm->spent + bytes > ALLOWANCE) {
		shm->wanting = true;
		return false;
	}
	shm->spent += bytes;
	return true;
}

void rs_allowance_return(struct rs_shm *shm, uint64_t bytes)
{
	shm->spent -= bytes;
}

void rs_allowance_favour(struct rs_shm_pair *pair)
{
	if (pair->rings.writer.limit < BUSY_LIMIT)
		pair->rings.writer.limit = allow(&pair->rings.writer, BUSY_LIMIT, 0);
}

/*
 * Lines are won back faster the further they have sunk in the reader's caches. Where ranks take
 * turns, the others see to that.
 */
void rs_allowance_spread(struct rs_shm_pair *pair, size_t length)
{
	struct rs_ring_writer *writer = &pair->rings.writer;
	uint64_t limit = rs_min(2 * writer->limit, RS_RING_SIZE);

	if (length >= SHORTEST_TO_SPREAD && !(rs_ring_lap(writer->head) % LAPS_PER_SPREAD) &&
	    !rs_shm_shares_core(pair->shm) && fits(pair, limit, ALLOWANCE / 2))
		writer->limit = allow(writer, limit, 0);
}

bool rs_allowance_covers(struct rs_shm_pair *pair, size_t length)
{
	return may_have(pair, rs_ring_limit_for(rs_ring_footprint(length) + RS_CACHE_LINE));
}

static void shrink(struct rs_shm_pair *pair, uint64_t limit)
{
	if (pair->rings.writer.limit <= limit)
		return;
	rs_ring_shrink(&pair->rings.writer, limit);
	pair->shrunk_head = pair->rings.writer.head;
	/* The reader has a wrap to step over. */
	rs_shm_ring_bell(pair);
}

static void give_back(struct rs_shm_pair *pair)
{
	uintptr_t ring = (uintptr_t)pair->rings.writer.bytes, page = (uintptr_t)getpagesize();
	size_t start = rs_round_up(ring + pair->rings.writer.limit, page) - ring;

	if (atomic_load_explicit(&pair->out->consumed, memory_order_acquire) < pair->shrunk_head)
		return;
	/* Where pages are large, the ring's last one is also the first of the next ring. */
	if (start + page <= RS_RING_SIZE)
		madvise(pair->rings.writer.bytes + start, (RS_RING_SIZE - start) / page * page,
			MADV_REMOVE);
	set_extent(pair, pair->rings.writer.limit);
}

static void review_pair(struct rs_shm_pair *pair, bool wanting)
{
	uint64_t moved = pair->rings.writer.head - pair->reviewed_head;

	if (pair->path.ops == &rs_shm_frugal_ops)
		pair->path.ops = &rs_shm_ops;
	pair->idle_reviews = moved ? 0 : rs_min(pair->idle_reviews + 1U, IDLE_REVIEWS);
	/* A lap moves the head by the whole size, whatever the limit. */
	if (!pair->blocked && pair->idle_reviews == IDLE_REVIEWS)
		shrink(pair, RS_RING_FIRST_LIMIT);
	else if (!pair->blocked && wanting && moved < RS_RING_SIZE)
		shrink(pair, FLOOR);
	pair->reviewed_head = pair->rings.writer.head;
	if (pair->extent > pair->rings.writer.limit)
		give_back(pair);
}

static void review(struct rs_timer *timer)
{
	struct rs_shm *shm = rs_container_of(timer, struct rs_shm, review);

	rs_list_for_each_safe(pair, &shm->grown, struct rs_shm_pair, grown_node)
		review_pair(pair, shm->wanting);
	shm->wanting = false;
	if (!rs_list_empty(&shm->grown))
		rs_timer_hasten(shm->agenda, timer, REVIEW_PERIOD);
}

void rs_allowance_init(struct rs_shm *shm)
{
	rs_list_init(&shm->grown);
	rs_timer_init(&shm->review, review);
}

void rs_allowance_join(struct rs_shm_pair *pair)
{
	pair->rings.writer.limit = pair->extent = RS_RING_FIRST_LIMIT;
	pair->rings.writer.allow = allow;
}

void rs_allowance_leave(struct rs_shm_pair *pair)
{
	set_extent(pair, 0);
}
