/* events.h: what an endpoint hears from its hub. */
#ifndef RS_XFER_EVENTS_H
#define RS_XFER_EVENTS_H

#include "channel/hub.h"

extern const struct rs_hub_events rs_events_from_hub;

#endif
