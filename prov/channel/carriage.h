/* carriage.h: how a message's payload travels: in its frame, right behind it, or after an offer. */
#ifndef RS_CHANNEL_CARRIAGE_H
#define RS_CHANNEL_CARRIAGE_H

#include "channel/stripe.h"

enum rs_carriage {
	RS_CARRY_IN_FRAME,
	RS_CARRY_IN_PIECES, /* of a trail: the peer copies the first out while the last goes in */
	RS_CARRY_IN_ONE,    /* a trail of one piece */
	RS_CARRY_BY_OFFER,
	RS_CARRY_LATER, /* the room event follows, as it does on a grant */
};

static inline bool rs_may_ask_for_trails(uint64_t length)
{
	return length > RS_WHOLE_LIMIT && length <= RS_ASKED_TRAIL_LIMIT;
}

/* How many more trails of about that length the peer has asked for. */
static inline uint8_t *rs_asked_trails(struct rs_channel *channel, size_t length)
{
	return &channel->trails[63 - __builtin_clzll(length / RS_WHOLE_LIMIT)];
}

/* Behind an offer, a long payload would only be in the way of that one's pieces. */
RS_INLINE bool rs_carriage_is_clear(const struct rs_channel *channel)
{
	return channel->in_place && !channel->sources && channel->in_place->ops->can_trail;
}

/* For a payload that came in its frame, by a lossless path: it may have stood for a trail. */
RS_INLINE void rs_carriage_note_whole(struct rs_channel *channel, ssize_t length)
{
	if (rs_unlikely(length > RS_WHOLE_LIMIT))
		rs_choice_count(&channel->hub->choice, length);
}

/* Whether the peer has asked for it to trail in pieces, and it can now. */
static inline bool rs_carriage_takes_trail(struct rs_channel *channel, size_t length)
{
	return rs_may_ask_for_trails(length) && *rs_asked_trails(channel, length) &&
	       rs_carriage_is_clear(channel) && !rs_hub_cannot_time(channel->hub) &&
	       channel->in_place->ops->can_trail(channel->in_place, length);
}

/*
 * A peer that is writing too cannot copy a trail's start out while its end goes in, so a frame
 * costs less. It uses up a trail that was asked for, even if it is not sent after all.
 */
static inline bool rs_carriage_swap_trail_for_frame(struct rs_channel *channel, size_t length)
{
	const struct rs_rings *rings = rs_channel_rings(channel);

	if (length > RS_EAGER_LIMIT || !rings || !rings->crossing ||
	    !rs_carriage_takes_trail(channel, length))
		return false;
	--*rs_asked_trails(channel, length);
	return true;
}

/* Whether a payload that is about to be sent had best go in its frame. */
RS_INLINE bool rs_carriage_takes_whole(struct rs_channel *channel, size_t length)
{
	if (rs_likely(length <= channel->eager_size))
		return true;
	if (length > RS_WHOLE_LIMIT)
		return rs_carriage_swap_trail_for_frame(channel, length);
	return rs_carriage_is_clear(channel) &&
	       channel->in_place->ops->can_trail(channel->in_place, length);
}

/*
 * Whether a longer one had best go in its frame too, since its sender needs no answer. In a stream
 * answers cost little, and with several carriers pieces would use them all.
 */
static inline bool rs_carriage_spares_an_answer(const struct rs_channel *channel, size_t length)
{
	const struct rs_path *path;

	return length <= RS_PAYLOAD_LIMIT && !channel->in_place && !channel->sources &&
	       channel->takes_long_frames && (path = rs_stripe_only_carrier(channel)) &&
	       length <= path->ops->unanswered_size;
}

/* For a payload that the peer has given credit for. The frame of a trail can then be reserved. */
static inline enum rs_carriage rs_carriage_choose(struct rs_channel *channel, size_t length)
{
	struct rs_path *path = channel->in_place;
	enum rs_trail_advice advice;

	if (rs_carriage_takes_whole(channel, length))
		return RS_CARRY_IN_FRAME;
	if (!rs_hub_cannot_time(channel->hub))
		return rs_carriage_takes_trail(channel, length) ? RS_CARRY_IN_PIECES
								: RS_CARRY_BY_OFFER;
	if (length > RS_TRAIL_LIMIT || !rs_carriage_is_clear(channel))
		return RS_CARRY_BY_OFFER;
	advice = path->ops->advise_trail(path, length);
	if (advice != RS_TRAIL_LATER)
		return advice == RS_TRAIL_NOW ? RS_CARRY_IN_ONE : RS_CARRY_BY_OFFER;
	channel->wants_room = true;
	return RS_CARRY_LATER;
}

/* Right after the commit of that frame. */
static inline void rs_carriage_trail(struct rs_channel *channel, enum rs_carriage carriage,
				     struct rs_buffer payload, size_t length)
{
	struct rs_path *path = channel->in_place;

	if (carriage == RS_CARRY_IN_ONE) {
		path->ops->trail_whole(path, RS_TRAIL, &payload, length);
		return;
	}
	--*rs_asked_trails(channel, length);
	path->ops->trail(path, RS_TRAIL, &payload, length);
}

#endif
