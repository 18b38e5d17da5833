/*
 * park.h: living within the limit on descriptors, by closing the paths of idle channels.
 *
 * A parked channel keeps all its state, and either end calls again when it has a frame to send.
 */
#ifndef RS_CHANNEL_PARK_H
#define RS_CHANNEL_PARK_H

#include "channel/channel.h"

void rs_park_init(struct rs_site *site);

/* Whether there is a descriptor for a call. If not, the channels used least lately are parked. */
bool rs_park_make_room(struct rs_site *site);

/* Whether a call that would replace a stalled path may have a descriptor all the same. */
bool rs_park_take_spare(struct rs_site *site);

bool rs_park_is_crowded(struct rs_site *site);

/* It has got a lane on a rail. */
void rs_park_attached(struct rs_channel *channel);

static inline void rs_park_touch(struct rs_channel *channel)
{
	if (!rs_list_linked(&channel->parkable_node))
		return;
	rs_list_unlink(&channel->parkable_node);
	rs_list_append(&channel->hub->site->parkable, &channel->parkable_node);
}

/* Its last lane was closed on purpose, by either end. */
void rs_park_enter(struct rs_channel *channel);

/* Does nothing unless it is parked. */
void rs_park_wake(struct rs_channel *channel);

/* Returns when a parked channel wants its next tick. */
uint64_t rs_park_tick(struct rs_channel *channel);

#endif
