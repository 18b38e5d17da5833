/* check.h: a worker that checks data by send, write and read, with many peers on one link. */
#ifndef RS_UTIL_TRIAL_CHECK_H
#define RS_UTIL_TRIAL_CHECK_H

#include "trial/route.h"

struct rs_check_plan {
	uint64_t timeout; /* for each step */
	size_t size;
	unsigned int rounds;
};

struct rs_check_attr {
	struct rs_check_plan plan;
	enum rs_link_id link;
	const struct rs_end *end; /* or NULL */
	bool shares_subnet;	  /* with another interface, through which the routes may lead */
	bool within_host;
	size_t party_count;
};

/*
 * For rs_worker_start(), with a struct rs_check_attr.
 *
 * 1. It sends its card.
 * 2. It gets an array of parties. Each has "id", which both ends of a route share, "calls" for the
 *    end that leads, the peer's "card" and "address", and the "mtu" to expect, if any. One with no
 *    card is left out.
 * 3. It sends {"done": N} now and then, and at last {"results": [...]}, with one for each party.
 * 4. It answers its peers until it is stopped.
 *
 * A result has "step" and "error" if it failed, and then "corrupt" if the data was wrong. It may
 * have "rtt", "links", "failovers", and what rs_sounding_report() adds.
 */
void rs_check_work(struct rs_stream *parent, void *attr);

#endif
