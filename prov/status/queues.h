/* queues.h: what waits in an endpoint's queues, counted and listed with bounded work. */
#ifndef RS_STATUS_QUEUES_H
#define RS_STATUS_QUEUES_H

#include "status/record.h"
#include "xfer/peer.h"

/* How many items one answer may look at. Both calls take what they use from *@allowance. */
#define RS_QUEUES_ALLOWANCE ((size_t)100000)

/* Adds the depths of its queues to the line that is being written. */
void rs_queues_count(const struct rs_endpoint *endpoint, struct rs_records *records,
		     size_t *allowance);

/* A line of type "pending" for each item: of a long queue, for the oldest and the newest. */
void rs_queues_list(const struct rs_endpoint *endpoint, struct rs_records *records,
		    size_t *allowance);

/* One word, such as "open". */
const char *rs_peer_state_name(const struct rs_peer *peer);

#endif
