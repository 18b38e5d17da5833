/* dial.h: when a channel calls its peer, and on which rails. */
#ifndef RS_CHANNEL_DIAL_H
#define RS_CHANNEL_DIAL_H

#include "channel/caller.h"

/* Makes the calls that are due. Returns when the next one is. */
uint64_t rs_dial(struct rs_channel *channel);

/* The same, after dropping the calls that lead nowhere. */
uint64_t rs_dial_tick(struct rs_channel *channel, uint64_t elapsed);

/*
 * For a channel that is not open yet: tries the links that stay within this process or host.
 * Returns true if one of them will do, and has then dropped every other call.
 */
bool rs_dial_near(struct rs_channel *channel);

/* A call on @rail, which is NULL for a near one, came to nothing. @error is a positive errno. */
void rs_dial_failed(struct rs_channel *channel, struct rs_rail *rail, int error);

/* Drops every call but @spared, which may be NULL. */
void rs_dial_stop(struct rs_channel *channel, const struct rs_attempt *spared);

/* Whether the peer's host holds a call that the peer itself has yet to take. */
bool rs_dial_is_answered(const struct rs_channel *channel);

/* Between three quarters of @time and all of it, so that peers do not act in step. */
uint64_t rs_dial_jitter(struct rs_channel *channel, uint64_t time);

/* Whether each rail that could be called has a lane, or a call that failed since its last. */
bool rs_dial_has_tried_all(const struct rs_channel *channel);

#endif
