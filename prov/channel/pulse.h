/* pulse.h: the one frame with no number, which speaks for a single lane. */
#ifndef RS_CHANNEL_PULSE_H
#define RS_CHANNEL_PULSE_H

#include "channel/lane.h"

/* Sends an acknowledgement and the count of landed pieces, now or when there is room. */
void rs_pulse_send(struct rs_lane *lane, uint8_t flags);

/* Sends a large pulse. If it is answered in good time, the lane is proven. */
void rs_pulse_probe(struct rs_lane *lane);

void rs_pulse_take(struct rs_lane *lane, struct rs_reader *reader);

#endif
