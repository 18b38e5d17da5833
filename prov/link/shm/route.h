/*
 * route.h: what each way for a long payload has lately cost, where ranks take turns on a core.
 *
 * No other core is idle there, so what counts is the processor time of both ends. It depends on the
 * machine, on how far apart the two cores are, and on what the caches hold. So every copy is timed.
 */
#ifndef RS_LINK_SHM_ROUTE_H
#define RS_LINK_SHM_ROUTE_H

#include "base/compiler.h"

enum rs_route {
	RS_ROUTE_CACHED,   /* by the shelf */
	RS_ROUTE_UNCACHED, /* by the shelf, with stores past the writer's cache */
	RS_ROUTE_FETCHED,  /* in the reader's one call, which must pin each page first */
	RS_ROUTE_COUNT,
};

/* A cost is in nanoseconds for so many bytes, or 0 if unknown. */
#define RS_COST_BYTES 16384

struct rs_cost {
	uint16_t mean;
	uint8_t samples; /* since its last trial began. Those before count as one */
};

/* For payloads of about one length. All zeroes is a new one. */
struct rs_routes {
	struct rs_cost writes[RS_ROUTE_FETCHED], reads[RS_ROUTE_COUNT];
	uint8_t on_trial; /* RS_ROUTE_COUNT between trials */
	uint8_t trials;
	uint16_t payloads; /* since that changed */
	uint16_t least;	   /* of the costs, when the last trial ended */
};

static inline uint16_t rs_cost_of(uint64_t time, size_t length)
{
	return rs_min(1 + time * RS_COST_BYTES / length, UINT16_MAX);
}

/* A @sample of 0 is none. */
void rs_cost_note(struct rs_cost *cost, uint16_t sample);

/* Before each is routed. Now and then this gives each route a trial, in which it is timed anew. */
void rs_routes_count_payload(struct rs_routes *routes, size_t length);

static inline bool rs_routes_try_shelf(const struct rs_routes *routes)
{
	return routes->on_trial < RS_ROUTE_FETCHED;
}

/* Whether it beats a fetch. A trail @spares_a_turn if its sender would wait for no other answer. */
bool rs_routes_favour_shelf(const struct rs_routes *routes, size_t length, bool spares_a_turn);

/* Which of the two ways by the shelf. */
enum rs_route rs_routes_to_shelve(const struct rs_routes *routes);

#endif
