/* frames.c: numbering frames, and taking each exactly once and in order. */
#include "channel/frames.h"

#include "channel/carriage.h"
#include "channel/close.h"
#include "channel/lane.h"
#include "channel/park.h"
#include "channel/pulse.h"
#include "channel/rail.h"
#include "channel/stripe.h"
#include "channel/transfer.h"
#include "channel/watch.h"

/* An acknowledgement travels alone once so much waits for it. */
#define OWED_LIMIT (RS_REPLAY_LIMIT / 8)

/* Far above what new operations and the answers to a peer's one-sided ones can add up to. */
#define REPLAY_CEILING (16 * RS_REPLAY_LIMIT)

/* A held message's pull and answer take less than it was charged, so its budget bounds those. */
static bool is_flooded(const struct rs_channel *channel)
{
	return channel->replay.bytes >
	       rs_max(REPLAY_CEILING, channel->hub->budgets[RS_BUDGET_HEADERS].size);
}

static bool has_room(const struct rs_channel *channel)
{
	if (channel->primary && channel->primary->path->ops->lossless)
		return false;
	return channel->replay.bytes < RS_REPLAY_LIMIT;
}

void *rs_channel_reserve_kept(struct rs_channel *channel, size_t length, bool must)
{
	if (channel->state > RS_CHANNEL_OPEN)
		return NULL;
	if (!must && !has_room(channel)) {
		channel->wants_room = true;
		return NULL;
	}
	if (must && is_flooded(channel)) {
		rs_channel_violation(channel, "ever more requests, and took none of the answers");
		return NULL;
	}
	channel->reserved = rs_replay_append(&channel->replay, channel->hub->site, length, must);
	if (!channel->reserved && must) {
		rs_channel_end(channel, FI_RIPSTOP_CAUSE_NO_MEMORY);
		return NULL;
	}
	if (!channel->reserved) {
		/* Each tick looks whether memory is back. */
		channel->wants_room = true;
		rs_watch_quicken(channel);
		return NULL;
	}
	channel->in_place = NULL;
	channel->reserved->envelope.sequence = channel->sent;
	return channel->reserved->frame;
}

void rs_channel_commit_kept(struct rs_channel *channel, enum rs_urgency urgency)
{
	if (channel->primary)
		rs_channel_transmit(channel, urgency);
	else
		rs_park_wake(channel);
}

RS_WARM void rs_channel_send(struct rs_channel *channel, const void *head, size_t head_length,
			     const void *tail, size_t tail_length)
{
	char *frame = rs_channel_reserve(channel, head_length + tail_length);

	if (!frame)
		return;
	rs_wire_put(rs_wire_put(frame, head, head_length), tail, tail_length);
	rs_channel_commit(channel, head_length + tail_length, RS_SEND_SOON);
}

static void transmit_bare(struct rs_channel *channel, struct rs_path *path)
{
	struct rs_kept_frame *kept;

	while ((kept = rs_replay_unsent(&channel->replay))) {
		if (!path->ops->send(path, kept->frame, kept->length, RS_SEND_SOON))
			return;
		rs_replay_release(&channel->replay, 1);
	}
	if (channel->state == RS_CHANNEL_OPEN)
		channel->in_place = path;
}

static void note_sent(struct rs_channel *channel, struct rs_kept_frame *kept)
{
	channel->primary->rail->sent += sizeof(kept->envelope) + kept->length;
	rs_replay_mark_sent(&channel->replay);
	channel->owed = 0;
}

void rs_channel_transmit(struct rs_channel *channel, enum rs_urgency urgency)
{
	struct rs_path *path = channel->primary->path;
	struct rs_kept_frame *kept;

	if (path->ops->lossless) {
		transmit_bare(channel, path);
		return;
	}
	while ((kept = rs_replay_unsent(&channel->replay))) {
		kept->envelope.acknowledged = channel->received;
		if (!path->ops->send(path, &kept->envelope, sizeof(kept->envelope) + kept->length,
				     urgency))
			break;
		note_sent(channel, kept);
	}
	rs_watch_quicken(channel);
}

/* The copy that is kept for a replay is made once the frame is on its way, if at all. */
void rs_channel_commit_long_kept(struct rs_channel *channel, const void *payload, size_t length,
				 bool stays)
{
	struct rs_path *path = channel->primary ? channel->primary->path : NULL;
	struct rs_kept_frame *kept = channel->reserved;
	size_t head_length = kept->length - length;
	const struct rs_due_copy copy = { channel, channel->sent++, length,
					  kept->frame + head_length, payload };

	kept->envelope.acknowledged = channel->received;
	if (path && path->ops->send_parts && channel->replay.unsent_count == 1 &&
	    path->ops->send_parts(path, &kept->envelope, sizeof(kept->envelope) + head_length,
				  payload, length))
		note_sent(channel, kept);
	/* Nobody acknowledges a lone frame so soon. */
	if (stays && channel->replay.count > 1 && !channel->replay.unsent_count)
		rs_arrears_add(&channel->hub->site->arrears, &copy);
	else
		rs_copy(copy.to, payload, length);
	rs_channel_commit_kept(channel, RS_SEND_NOW);
}

void rs_channel_make_room(struct rs_channel *channel)
{
	if (channel->state == RS_CHANNEL_CLOSING) {
		rs_close_check(channel);
	} else if (channel->wants_room && channel->state == RS_CHANNEL_OPEN) {
		channel->wants_room = false;
		channel->hub->events->room(channel);
	}
}

/* An old path may yet bring some of what was missed, so the last such frame is what counts. */
static void miss(struct rs_channel *channel, uint32_t sequence)
{
	if (!channel->missing || (int32_t)(sequence - channel->last_missed) > 0)
		channel->last_missed = sequence;
	channel->missing = channel->has_missed = true;
}

void rs_channel_put_back(struct rs_channel *channel, size_t length)
{
	struct rs_path *path = channel->primary->path;

	rs_stock_tell_shortage(rs_channel_stock(channel));
	channel->received--;
	if (path->ops->lossless)
		path->ops->put_back(path, length);
	else
		miss(channel, channel->received);
}

void rs_channel_leave(struct rs_channel *channel, size_t length)
{
	channel->received--;
	rs_ring_step_back(&rs_channel_rings(channel)->reader, length);
	rs_channel_pause(channel);
}

RS_HOT void rs_channel_pause(struct rs_channel *channel)
{
	if (channel->primary)
		channel->primary->path->pause = true;
}

static RS_WARM void take_own_frame(struct rs_lane *lane, uint8_t type, struct rs_reader reader)
{
	struct rs_channel *channel = lane->channel;

	if (type == RS_FRAME_CLOSE) {
		rs_close_on_close(lane, &reader);
		return;
	}
	if (channel->state != RS_CHANNEL_OPEN)
		return;
	switch (type) {
	case RS_FRAME_ANSWER:
		rs_transfer_on_answer(channel, &reader);
		break;
	case RS_FRAME_PULL:
		rs_transfer_on_pull(channel, &reader);
		break;
	case RS_FRAME_GRANT:
		rs_credit_on_grant(channel, &reader);
		break;
	case RS_FRAME_FENCE:
		rs_lane_on_fence(channel, &reader);
		break;
	case RS_FRAME_CONTACTS:
		rs_rail_on_contacts(channel, &reader);
		break;
	case RS_FRAME_RETIRE:
		rs_close_on_retire(channel, &reader);
		break;
	case RS_FRAME_STAY:
		rs_close_on_stay(channel);
		break;
	default:
		rs_channel_violation(channel, "a frame of an unknown type");
	}
}

RS_INLINE void take(struct rs_lane *lane, struct rs_reader reader)
{
	struct rs_channel *channel = lane->channel;
	uint8_t type = *(const volatile uint8_t *)reader.next;

	channel->received++;
	if (rs_unlikely(type >= RS_FRAME_PULSE))
		take_own_frame(lane, type, reader);
	else if (rs_likely(channel->state == RS_CHANNEL_OPEN))
		channel->hub->events->frame(channel, type, reader);
}

RS_HOT void rs_frames_arrive_bare(struct rs_path *path, const void *bytes, size_t length)
{
	struct rs_lane *lane = path->owner;

	rs_carriage_note_whole(lane->channel, (ssize_t)(length - sizeof(struct rs_wire_message)));
	if (rs_likely(length >= sizeof(struct rs_wire_head)))
		take(lane, (struct rs_reader){ bytes, length });
	else
		rs_channel_violation(lane->channel, "a frame with no head");
}

/* Returns whether it released any frame. An old acknowledgement may come late, by another path. */
static bool take_acknowledgement(struct rs_channel *channel, uint32_t acknowledged)
{
	uint32_t unacknowledged = channel->sent - acknowledged;

	if ((int32_t)unacknowledged < 0) {
		rs_channel_violation(channel, "an acknowledgement of a frame that was never sent");
		return false;
	}
	if (unacknowledged >= channel->replay.count)
		return false;
	rs_replay_release(&channel->replay, channel->replay.count - unacknowledged);
	return true;
}

static void owe_acknowledgement(struct rs_channel *channel, size_t length)
{
	channel->owed += length;
	rs_watch_quicken(channel);
}

void rs_frames_arrive_numbered(struct rs_path *path, const void *bytes, size_t length)
{
	struct rs_lane *lane = path->owner;
	struct rs_channel *channel = lane->channel;
	struct rs_reader reader = { bytes, length };
	struct rs_wire_envelope envelope;
	bool released, first = !lane->confirmed;

	if (!rs_reader_take(&reader, &envelope, sizeof(envelope)) ||
	    reader.left < sizeof(struct rs_wire_head)) {
		rs_channel_violation(channel, "a frame with no head");
		return;
	}
	lane->confirmed = true;
	lane->rail->received += length;
	released = take_acknowledgement(channel, envelope.acknowledged);
	if (channel->state == RS_CHANNEL_ENDED)
		return;

	/* The handlers may close the lane, but the channel's memory lasts until a task runs. */
	if (*reader.next == RS_FRAME_PULSE) {
		rs_pulse_take(lane, &reader);
	} else if (envelope.sequence == channel->received) {
		owe_acknowledgement(channel, length);
		channel->missing &= envelope.sequence != channel->last_missed;
		take(lane, reader);
	} else if ((int32_t)(envelope.sequence - channel->received) < 0) {
		owe_acknowledgement(channel, length);
	} else if (channel->has_missed) {
		miss(channel, envelope.sequence);
		rs_watch_quicken(channel);
	} else {
		/* Each path starts from the oldest unacknowledged frame, so none can skip one. */
		rs_channel_violation(channel, "a gap in the frames");
	}

	if (channel->owed >= OWED_LIMIT && channel->primary)
		rs_pulse_send(channel->primary, 0);
	if (first)
		rs_stripe_pump(channel);
	if (released)
		rs_channel_make_room(channel);
}
