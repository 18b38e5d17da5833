/* health.h: what a tick finds out about a lane. */
#ifndef RS_CHANNEL_HEALTH_H
#define RS_CHANNEL_HEALTH_H

#include "channel/lane.h"

/* Sets whether it has stalled. Returns whether the peer's host owes it an acknowledgement. */
bool rs_health_examine(struct rs_lane *lane, uint64_t elapsed, bool *lagging);

/* Whether another would carry the load of a lagging one faster. */
bool rs_health_has_better(const struct rs_lane *lane);

#endif
