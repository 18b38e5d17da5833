/* roster.h: who takes part in a trial, and the routes that a job would have between any two. */
#ifndef RS_UTIL_TRIAL_ROSTER_H
#define RS_UTIL_TRIAL_ROSTER_H

#include "base/settings.h"
#include "meet/meeting.h"

#define RS_ROUTE_LIMIT 64

/* In place of a link: whichever links and rails the provider chooses, as for a job. */
#define RS_LINK_AUTO RS_LINK_COUNT

/* An address that the settings allow, whether or not its interface is up. */
struct rs_end {
	const char *interface, *address, *state;
	struct rs_subnet subnet;
	unsigned int mtu;
	uint64_t speed;
	bool up, physical, rdma;
};

struct rs_member {
	unsigned int rank;
	const char *name, *version;
	const char *place;	/* the same for processes that share a network stack */
	const json_t *settings; /* those that are not at their defaults, by name */
	unsigned int links;
	struct rs_pins pins;
	struct rs_end *ends; /* best first */
	size_t end_count;
};

struct rs_roster {
	struct rs_member *members;
	size_t count;
	const struct rs_member *self; /* NULL if this process only looks on */
	json_t *cards;
};

struct rs_route {
	enum rs_link_id link;
	const struct rs_end *ends[2]; /* NULL for shm and auto */
	bool routed;		      /* its ends share no subnet */
};

/* Whether no lower rank of @meeting is on this host. Every rank calls it. */
bool rs_roster_is_first_on_host(struct rs_meeting *meeting);

/* Every rank calls it, and those that @join become members, in the order of their ranks. */
void rs_roster_open(struct rs_roster *roster, struct rs_meeting *meeting, bool join);
void rs_roster_close(struct rs_roster *roster);

/*
 * Pairs addresses by the rules of fi_ripstop(7), and returns the number of routes. The last is
 * RS_LINK_AUTO. Both members get the same answer if @first is the earlier in the roster.
 */
size_t rs_roster_routes(const struct rs_member *first, const struct rs_member *second,
			struct rs_route routes[RS_ROUTE_LIMIT]);

bool rs_roster_share_host(const struct rs_member *first, const struct rs_member *second);
const char *rs_route_link_name(const struct rs_route *route);

/* Why @route cannot work, for the caller to free; NULL if both its ends are up. */
char *rs_route_outage(const struct rs_route *route, const struct rs_member *first,
		      const struct rs_member *second);

/* The host, interface and address of one end, for a report. */
json_t *rs_route_describe_end(const struct rs_member *member, const struct rs_end *end);

#endif
