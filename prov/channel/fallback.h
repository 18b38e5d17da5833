/* fallback.h: saying why a host that has RDMA reaches a peer without it. */
#ifndef RS_CHANNEL_FALLBACK_H
#define RS_CHANNEL_FALLBACK_H

#include "channel/channel.h"

/* For a channel that is planned and has a working path. A process says it only once. */
void rs_fallback_review(const struct rs_channel *channel);

#endif
