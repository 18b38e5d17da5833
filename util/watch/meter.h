/* meter.h: rates and a history of events, from one census after another. */
#ifndef RS_UTIL_WATCH_METER_H
#define RS_UTIL_WATCH_METER_H

#include "watch/words.h"

/* In bytes a second. */
struct rs_flow {
	double out, in;
};

/* An interface, over all processes; or the last of them, shared memory. */
struct rs_meter_rail {
	const char *name;
	const char *state;
	uint64_t active, standby, down;
	struct rs_flow flow;
};

/* A process that has no peer to show has one of these all the same. */
struct rs_meter_peer {
	const json_t *process;
	const json_t *peer; /* or NULL */
	struct rs_flow flow;
	size_t place; /* in the census */
};

/* All zero at first. What it points at lasts until the next update. */
struct rs_meter {
	json_t *census;
	json_t *counts; /* of the last census, by key */
	uint64_t read_at;
	bool has_rates;
	struct rs_meter_rail *rails;
	size_t rail_count;
	struct rs_meter_peer *peers; /* those in trouble first, and then the busiest */
	size_t peer_count;
	json_t *events; /* the oldest first, each with the name of its process as "by" */
};

/* Takes the next census. */
void rs_meter_update(struct rs_meter *meter, const struct rs_question *question);
void rs_meter_destroy(struct rs_meter *meter);

#endif
