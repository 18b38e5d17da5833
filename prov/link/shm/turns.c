/* turns.c: two copies by the shelf or a direct fetch, where ranks take turns on a core. */
#include "base/clock.h"
#include "link/shm/reach.h"

/* With no shelf, longer trails for many peers would crowd the cache. */
#define LONGEST_IN_A_RING 32768

static unsigned int size_class(size_t length)
{
	unsigned int bits = 63 - __builtin_clzll(length / RS_SHM_SMALL_PIECE | 1);

	return rs_min(bits, RS_SHM_SIZE_CLASSES - 1);
}

RS_WARM void rs_shm_report_fetch(struct rs_shm_pair *pair, uint64_t time, size_t length)
{
	if (length >= RS_SHM_SMALL_PIECE)
		atomic_store_explicit(&pair->in->fetch_costs[size_class(length)],
				      rs_cost_of(time, length), memory_order_relaxed);
}

/* With the last report of this peer's. */
static RS_WARM struct rs_routes *update_routes(struct rs_shm_pair *pair, size_t length)
{
	struct rs_routes *routes = &pair->shm->routes[size_class(length)];
	_Atomic uint16_t *report = &pair->out->fetch_costs[size_class(length)];
	uint16_t cost = atomic_load_explicit(report, memory_order_relaxed);

	if (cost) {
		atomic_store_explicit(report, 0, memory_order_relaxed);
		rs_cost_note(&routes->reads[RS_ROUTE_FETCHED], cost);
	}
	return routes;
}

static RS_WARM bool goes_by_shelf(struct rs_routes *routes, size_t length, bool spares_a_turn)
{
	rs_routes_count_payload(routes, rs_min(length, RS_SHM_SHELVED_PIECE));
	return rs_routes_try_shelf(routes) || rs_routes_favour_shelf(routes, length, spares_a_turn);
}

static enum rs_trail_advice advise_by_room(struct rs_path *path, size_t need)
{
	return rs_shm_reserve(path, need) ? RS_TRAIL_NOW : RS_TRAIL_LATER;
}

/* One that finds the shelf full is offered, so that its sender need not be there when it goes. */
RS_INLINE enum rs_trail_advice advise(struct rs_path *path, size_t length)
{
	struct rs_shm_pair *pair = rs_shm_pair_of(path);
	bool reaches = rs_reach_is_allowed(pair), spares_a_turn;
	/* A line each for the frame and the piece's head, and one more if the frame is long. */
	const size_t heads = 3 * (size_t)RS_CACHE_LINE;
	enum rs_shelf_room room;

	rs_shm_expect_to_write(pair);
	/* To hear the answers to its offers a sender needs a turn, but one for all its peers. */
	spares_a_turn = pair->shm->last_advised == (uintptr_t)pair;
	pair->shm->last_advised = (uintptr_t)pair;
	if (!goes_by_shelf(update_routes(pair, length), length, spares_a_turn) && reaches)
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

RS_WARM enum rs_trail_advice rs_shm_advise_trail(struct rs_path *path, size_t length)
{
	enum rs_trail_advice advice = advise(path, length);

	rs_shm_pair_of(path)->shm->advised_to_offer = advice == RS_TRAIL_NEVER;
	return advice;
}

/* A payload that could have trailed has had its part in any trial, and pulls would cost more. */
RS_WARM bool rs_shm_prefers_a_pull(struct rs_shm_pair *pair, size_t length)
{
	bool advised = pair->shm->advised_to_offer;
	struct rs_routes *routes;

	if (!rs_shm_shares_core(pair->shm))
		return false;
	pair->shm->advised_to_offer = false;
	routes = update_routes(pair, length);
	return (advised ? rs_routes_favour_shelf(routes, length, false)
			: goes_by_shelf(routes, length, false)) &&
	       rs_shelf_look(pair, rs_min(length, RS_SHM_SHELVED_PIECE)) != RS_SHELF_NONE;
}

RS_WARM void rs_shm_shelve(struct rs_shm_pair *pair, const struct rs_piece *piece,
			   const struct rs_buffer *buffer)
{
	struct rs_routes *routes = &pair->shm->routes[size_class(piece->length)];
	enum rs_route route = rs_routes_to_shelve(routes);
	void *room = rs_shelf_found(&pair->shm->shelf);
	uint64_t start;

	if (buffer->count != 1 || piece->length < RS_SHM_SMALL_PIECE) {
		rs_buffer_read(buffer, piece->offset, room, piece->length);
		rs_shelf_commit(pair, piece, NULL);
		return;
	}
	start = rs_clock_roughly();
	rs_copy_by(route == RS_ROUTE_CACHED ? RS_COPY_WHOLE : RS_COPY_PAST_CACHE, room,
		   (const char *)buffer->iov->iov_base + piece->offset, piece->length);
	rs_cost_note(&routes->writes[route], rs_cost_of(rs_clock_roughly() - start, piece->length));
	rs_shelf_commit(pair, piece, &routes->reads[route]);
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
