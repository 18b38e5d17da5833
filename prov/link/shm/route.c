/* route.c: keeping the routes' costs, and giving each its trials. */
#include "link/shm/route.h"

#include "base/clock.h"

/* Two copies spare a switch of processes two times in three, and one takes 3 with its misses. */
#define TURN (2 * RS_MICROSECOND)
#define HEAVIEST 8
/* A shelf that was not in use is cold. This much fills it three times. */
#define BYTES_IN_A_TRIAL ((size_t)1536 << 10)
/* In payloads. A route may find no room, or a reader that does not time it. */
#define LONGEST_TRIAL 64
/* The first trials may time little but page faults, so they do not stand for long. */
#define SHORTEST_VERDICT 32
#define LENGTHENINGS 4

/* A copy that lost its processor, or met page faults, must not count for much or for long. */
RS_WARM void rs_cost_note(struct rs_cost *cost, uint16_t sample)
{
	uint64_t mean = cost->samples ? rs_min(cost->mean, 4 * (uint64_t)sample) : sample, weight;

	if (!sample)
		return;
	cost->samples += cost->samples < UINT8_MAX;
	weight = rs_min(cost->samples, HEAVIEST);
	cost->mean = (mean * (weight - 1) + rs_min(sample, 2 * mean)) / weight;
}

static unsigned int cost_by_shelf(const struct rs_routes *routes, enum rs_route route)
{
	return routes->writes[route].mean +
	       (routes->reads[route].mean ?: routes->writes[route].mean);
}

static enum rs_route cheaper_by_shelf(const struct rs_routes *routes)
{
	return cost_by_shelf(routes, RS_ROUTE_UNCACHED) < cost_by_shelf(routes, RS_ROUTE_CACHED)
		       ? RS_ROUTE_UNCACHED
		       : RS_ROUTE_CACHED;
}

RS_WARM enum rs_route rs_routes_to_shelve(const struct rs_routes *routes)
{
	return rs_routes_try_shelf(routes) ? routes->on_trial : cheaper_by_shelf(routes);
}

static unsigned int least_cost(const struct rs_routes *routes)
{
	return rs_min(cost_by_shelf(routes, cheaper_by_shelf(routes)),
		      routes->reads[RS_ROUTE_FETCHED].mean);
}

/* If so, the costs of the routes that are not in use say little. */
static bool have_things_changed(const struct rs_routes *routes)
{
	unsigned int least = least_cost(routes);

	return 2 * least > 3U * routes->least || 3 * least < 2U * routes->least;
}

static bool is_time_to_go_on(const struct rs_routes *routes, size_t length)
{
	unsigned int route = routes->on_trial;

	if (route == RS_ROUTE_COUNT)
		return routes->payloads >= SHORTEST_VERDICT << 2 * routes->trials;
	return routes->payloads >= LONGEST_TRIAL ||
	       (route == RS_ROUTE_FETCHED
			? routes->reads[route].samples >= HEAVIEST
			: routes->writes[route].samples * length > BYTES_IN_A_TRIAL);
}

static void make_light(struct rs_cost *cost)
{
	cost->samples = rs_min(cost->samples, 1);
}

static RS_COLD void go_on(struct rs_routes *routes)
{
	unsigned int route = (routes->on_trial + 1) % (RS_ROUTE_COUNT + 1);

	routes->on_trial = route;
	routes->payloads = 0;
	if (!route && routes->trials < LENGTHENINGS)
		routes->trials++;
	if (route < RS_ROUTE_FETCHED)
		make_light(&routes->writes[route]);
	if (route < RS_ROUTE_COUNT)
		make_light(&routes->reads[route]);
	else
		routes->least = least_cost(routes);
}

RS_WARM void rs_routes_count_payload(struct rs_routes *routes, size_t length)
{
	if (routes->on_trial == RS_ROUTE_COUNT && have_things_changed(routes))
		routes->trials = 0;
	if (is_time_to_go_on(routes, length))
		go_on(routes);
	routes->payloads++;
}

/*
 * Two copies crowd the cache for all, and pulled pieces take further frames and turns. No timing of
 * a copy shows that, so they must save a quarter, unless they spare a turn.
 */
RS_WARM bool rs_routes_favour_shelf(const struct rs_routes *routes, size_t length,
				    bool spares_a_turn)
{
	unsigned int fetch = routes->reads[RS_ROUTE_FETCHED].mean;

	return routes->on_trial != RS_ROUTE_FETCHED &&
	       cost_by_shelf(routes, cheaper_by_shelf(routes)) <
		       (spares_a_turn ? fetch + rs_cost_of(TURN, length) : fetch * 3 / 4);
}
