/*
 * stripe.h: cutting sources into pieces, and sharing those among a channel's lanes.
 *
 * A piece goes straight between user buffers, so a late copy must never land. Each lane counts
 * the pieces that landed on it; once the receiver has closed a lane and told that count, the rest
 * are known to be lost for good, and only then are they sent again.
 *
 * A piece that is lent is read from its buffer as late as when it lands, and the buffer's owner may
 * have taken it back by then. So a source keeps its last byte, without which the peer cannot
 * finish, until all that it lent has landed or is lost.
 */
#ifndef RS_CHANNEL_STRIPE_H
#define RS_CHANNEL_STRIPE_H

#include "channel/lane.h"
#include "channel/transfer.h"

/* Sends what pieces it can. */
void rs_stripe_pump(struct rs_channel *channel);

/* The path that pieces take, if there is exactly one. */
struct rs_path *rs_stripe_only_carrier(const struct rs_channel *channel);

/* Whether @lane may still read the buffer of @source, or with NULL any buffer. */
bool rs_stripe_has_loans(const struct rs_lane *lane, const struct rs_transfer *source);

/* Breaks the paths that may. */
void rs_stripe_recall(const struct rs_transfer *source);

/* The landed event of a lane's path. */
void rs_stripe_landed(struct rs_path *path, const struct rs_piece *piece);

/* The peer says that @landed of this lane's pieces have landed so far. */
void rs_stripe_receipt(struct rs_lane *lane, uint32_t landed);

/* The lane closes: its pieces wait for the peer's fence. */
void rs_stripe_orphan(struct rs_lane *lane);
void rs_stripe_fenced(struct rs_channel *channel, uint32_t epoch, uint32_t landed);

/* For a channel that ends, once its lanes are closed. */
void rs_stripe_stop(struct rs_channel *channel);

/* Whether @lane has measured so much slower than @other that it should stand by. */
bool rs_stripe_is_far_slower(const struct rs_lane *lane, const struct rs_lane *other);

#endif
