/* measure.h: a worker that times tagged messages with one peer. */
#ifndef RS_UTIL_TRIAL_MEASURE_H
#define RS_UTIL_TRIAL_MEASURE_H

#include "trial/station.h"

struct rs_measure_attr {
	struct rs_station_attr station; /* but for its memory */
	const json_t *sizes;
	uint64_t time;	  /* for each figure */
	uint64_t timeout; /* for an operation */
	bool leads;
	bool shares_host;
};

/*
 * For rs_worker_start(), with a struct rs_measure_attr.
 *
 * 1. It sends its card, which is empty if the provider does not offer that address.
 * 2. It gets the peer's.
 * 3. It sends {} now and then. The end that leads also sends an item of "sizes" for each size, as
 *    ripstop(1) describes it. At last each sends {"done": true}, with the "links" that carried it.
 * 4. It closes its endpoint when it is stopped.
 */
void rs_measure_work(struct rs_stream *parent, void *attr);

#endif
