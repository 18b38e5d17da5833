/* route.h: the routes that a job would have between two members of a trial. */
#ifndef RS_UTIL_TRIAL_ROUTE_H
#define RS_UTIL_TRIAL_ROUTE_H

#include "trial/roster.h"

#define RS_ROUTE_LIMIT 64

/* In place of a link: whichever links and rails the provider chooses, as for a job. */
#define RS_LINK_AUTO RS_LINK_COUNT

struct rs_route {
	enum rs_link_id link;
	const struct rs_end *ends[2]; /* NULL for shm and auto */
	bool routed;		      /* its ends share no subnet */
};

/*
 * Pairs addresses by the rules of fi_ripstop(7), and returns the number of routes. The last is
 * RS_LINK_AUTO. Both members get the same answer if @first is the earlier in the roster.
 */
size_t rs_route_list(const struct rs_member *first, const struct rs_member *second,
		     struct rs_route routes[RS_ROUTE_LIMIT]);

const char *rs_route_link_name(const struct rs_route *route);

/* Why @route cannot work, for the caller to free; NULL if both its ends are up. */
char *rs_route_outage(const struct rs_route *route, const struct rs_member *first,
		      const struct rs_member *second);

/* The host, interface and address of one end, for a report. */
json_t *rs_route_describe_end(const struct rs_member *member, const struct rs_end *end);

#endif
