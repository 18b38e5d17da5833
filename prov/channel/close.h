/* close.h: the ends of a channel. channel.h declares what the layer above may ask for. */
#ifndef RS_CHANNEL_CLOSE_H
#define RS_CHANNEL_CLOSE_H

#include "channel/lane.h"

void rs_close_init(struct rs_channel *channel);

/* Ends a closing channel that has nothing left to wait for. */
void rs_close_check(struct rs_channel *channel);

/* Returns when it wants its next tick. */
uint64_t rs_close_tick(struct rs_channel *channel);

/* The peer agreed to retire, and its word of that was lost. */
void rs_close_retired(struct rs_channel *channel);

void rs_close_on_close(struct rs_lane *lane, struct rs_reader *reader);
void rs_close_on_retire(struct rs_channel *channel, struct rs_reader *reader);
void rs_close_on_stay(struct rs_channel *channel);

#endif
