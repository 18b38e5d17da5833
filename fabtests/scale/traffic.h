/* traffic.h: checked messages from each of some ranks to each of some others. */
#ifndef RS_SCALE_TRAFFIC_H
#define RS_SCALE_TRAFFIC_H

#include "party.h"

#define RS_TRAFFIC_LARGEST ((size_t)1 << 20)

struct rs_traffic {
	unsigned int id; /* below 65,536, and not that of other traffic that is under way */
	struct rs_ranks from, to; /* a rank that is in both sends to itself too */
	size_t count;		  /* of messages for each pair */
	size_t size;
	void (*meanwhile)(void); /* optional: called between waits */
};

/*
 * Does the party's part, asleep while it waits. Returns how many messages its ranks received,
 * once each has had every one of its own exactly once, with the right bytes.
 */
size_t rs_traffic_run(struct rs_party *party, const struct rs_traffic *traffic);

#endif
