/* watch.h: a channel's timer: acknowledgements, heartbeats, stalled paths and dead peers. */
#ifndef RS_CHANNEL_WATCH_H
#define RS_CHANNEL_WATCH_H

#include "channel/channel.h"

/* The timer's period while anything is outstanding. */
#define RS_TICK (20 * RS_MILLISECOND)

void rs_watch_init(struct rs_channel *channel);
void rs_watch_start_ticking(struct rs_channel *channel);
void rs_watch_stop_ticking(struct rs_channel *channel);

/* Something is outstanding. */
static inline void rs_watch_quicken(struct rs_channel *channel)
{
	if (rs_unlikely(!channel->watched))
		rs_watch_start_ticking(channel);
}

/* Something has changed: the next tick comes at once. */
void rs_watch_soon(struct rs_channel *channel);

/* Has its link probe an idle path at each heartbeat. Returns false if that cannot. */
bool rs_watch_have_probed(struct rs_path *path, const struct rs_hub *hub);

#endif
