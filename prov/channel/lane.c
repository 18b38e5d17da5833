/* lane.c: paths joining and leaving a channel, and the choice of one for frames. */
#include "channel/lane.h"

#include <errno.h>

#include "channel/dial.h"
#include "channel/frames.h"
#include "channel/park.h"
#include "channel/pulse.h"
#include "channel/rail.h"
#include "channel/stripe.h"
#include "channel/transfer.h"
#include "channel/watch.h"

static void on_room(struct rs_path *path)
{
	struct rs_lane *lane = path->owner;
	struct rs_channel *channel = lane->channel;

	lane->full = false;
	if (lane->pulse_due)
		rs_pulse_send(lane, 0);
	if (lane == channel->primary)
		rs_channel_transmit(channel, RS_SEND_SOON);
	/* Operations go before pieces, which would take all the room that there ever is. */
	rs_channel_make_room(channel);
	rs_stripe_pump(channel);
}

static void on_broken(struct rs_path *path, int error)
{
	struct rs_lane *lane = path->owner;

	if (error == EPROTO)
		rs_channel_violation(lane->channel, "bytes that its link cannot read");
	else if (error == EFAULT)
		rs_channel_end(lane->channel, FI_RIPSTOP_CAUSE_BAD_BUFFER);
	else if (path->ops->lossless)
		rs_channel_end(lane->channel, FI_RIPSTOP_CAUSE_PEER_DIED);
	else
		rs_lane_abandon(lane, error == ECANCELED ? NULL : strerror(error));
}

#define LANE_EVENTS(arrive)                                                                    \
	{                                                                                      \
		.frame = (arrive), .place = rs_transfer_place, .landed = rs_stripe_landed,     \
		.source = rs_transfer_source, .fetched = rs_transfer_fetched, .room = on_room, \
		.broken = on_broken,                                                           \
	}

static const struct rs_path_events lossless_events = LANE_EVENTS(rs_frames_arrive_bare);
static const struct rs_path_events lossy_events = LANE_EVENTS(rs_frames_arrive_numbered);

unsigned int rs_lane_standing(const struct rs_lane *lane)
{
	unsigned int role = lane->rail ? lane->rail->role : RS_RAIL_NORMAL;
	unsigned int fitness = lane->stalled * 2 + !lane->proven;

	/* Links are numbered best first. */
	return (fitness * RS_RAIL_ROLE_COUNT + role) * RS_LINK_COUNT + lane->path->ops->id;
}

bool rs_lane_any_working(const struct rs_channel *channel)
{
	return channel->primary && !channel->primary->stalled;
}

static bool is_better(const struct rs_lane *lane, const struct rs_lane *other)
{
	if (rs_lane_standing(lane) != rs_lane_standing(other))
		return rs_lane_standing(lane) < rs_lane_standing(other);
	return rs_stripe_is_far_slower(other, lane);
}

void rs_lane_rewind_frames(struct rs_channel *channel)
{
	channel->counts.replayed += channel->replay.count - channel->replay.unsent_count;
	rs_arrears_settle(&channel->hub->site->arrears);
	rs_replay_rewind(&channel->replay);
	rs_channel_transmit(channel, RS_SEND_SOON);
}

static void set_primary(struct rs_channel *channel, struct rs_lane *lane)
{
	if (lane == channel->primary)
		return;
	channel->primary = lane;
	channel->eager_size = lane->path->ops->eager_size;
	rs_lane_rewind_frames(channel);
}

void rs_lane_choose_primary(struct rs_channel *channel)
{
	struct rs_lane *best = channel->primary;

	/* Among equals the frames stay where they are, or else both ends pick the oldest. */
	rs_list_for_each(lane, &channel->lanes, struct rs_lane, node) {
		if (!best || is_better(lane, best))
			best = lane;
	}
	set_primary(channel, best);
}

static bool is_alike(const struct rs_lane *lane, const struct rs_lane *other)
{
	return rs_lane_standing(lane) == rs_lane_standing(other) &&
	       lane->rail->megabits == other->rail->megabits &&
	       !rs_stripe_is_far_slower(lane, other);
}

/* Numbers in steps of one take turns by this, and so do those in steps of @base. */
static uint32_t sum_of_digits(uint32_t number, uint32_t base)
{
	uint32_t sum = 0;

	for (; number; number /= base)
		sum += number % base;
	return sum;
}

/* After a failure the frames stay away from a rail that may fail again. */
void rs_lane_spread_frames(struct rs_channel *channel)
{
	uint32_t rank = channel->hub->site->rank, count = 0, turn;

	if (rank == RS_NO_RANK || channel->peer_rank == RS_NO_RANK || !channel->primary->rail ||
	    channel->counts.failovers)
		return;
	rs_list_for_each(lane, &channel->lanes, struct rs_lane, node)
		count += is_alike(lane, channel->primary);
	if (count < 2)
		return;
	/* The ranks that face each other on two hosts have sums two or four apart. */
	turn = sum_of_digits((rank + channel->peer_rank) / 2, count) % count;
	rs_list_for_each(lane, &channel->lanes, struct rs_lane, node) {
		if (is_alike(lane, channel->primary) && !turn--) {
			set_primary(channel, lane);
			return;
		}
	}
}

static void free_lane(struct rs_lane *lane, bool gently)
{
	struct rs_channel *channel = lane->channel;

	lane->path->ops->close(lane->path, gently && !rs_stripe_has_loans(lane, NULL));
	rs_stripe_orphan(lane);
	if (lane->rail) {
		lane->rail->lane = NULL;
		channel->hub->site->far_paths--;
	}
	if (channel->primary == lane) {
		channel->primary = NULL;
		channel->in_place = NULL;
	}
	rs_list_remove(&lane->node);
	if (!--channel->lane_count)
		rs_list_remove(&channel->parkable_node);
	free(lane);
}

void rs_lane_close_all(struct rs_channel *channel, bool gently)
{
	rs_list_for_each_safe(lane, &channel->lanes, struct rs_lane, node)
		free_lane(lane, gently);
}

static void send_fence(struct rs_channel *channel, uint32_t epoch, uint32_t landed, uint8_t flags)
{
	struct rs_wire_fence fence = {
		.head = { .type = RS_FRAME_FENCE, .flags = flags, .detail = landed },
		.epoch = epoch,
	};

	rs_channel_send(channel, &fence, sizeof(fence), NULL, 0);
}

static void give_up(struct rs_lane *lane, const char *why, uint8_t fence_flags)
{
	struct rs_channel *channel = lane->channel;
	uint32_t epoch = lane->epoch, landed = lane->landed;
	bool drained = lane->rail->role == RS_RAIL_DRAINED && lane != channel->primary;
	bool failed = why && lane->confirmed && !drained && channel->state == RS_CHANNEL_OPEN;

	if (why)
		rs_rail_failed(channel, lane, failed ? why : NULL);
	free_lane(lane, false);
	rs_lane_choose_primary(channel);
	if (failed && rs_lane_any_working(channel))
		channel->counts.failovers++;
	else if (failed)
		channel->cut_off = true;
	send_fence(channel, epoch, landed, fence_flags);
	if (channel->state != RS_CHANNEL_ENDED)
		rs_watch_soon(channel);
}

void rs_lane_abandon(struct rs_lane *lane, const char *why)
{
	give_up(lane, why, RS_WIRE_ACKNOWLEDGE_NOW);
}

static struct rs_lane *find_lane(struct rs_channel *channel, uint32_t epoch)
{
	rs_list_for_each(lane, &channel->lanes, struct rs_lane, node) {
		if (lane->epoch == epoch)
			return lane;
	}
	return NULL;
}

void rs_lane_on_fence(struct rs_channel *channel, struct rs_reader *reader)
{
	struct rs_wire_fence fence;
	struct rs_lane *lane;

	if (!rs_reader_take(reader, &fence, sizeof(fence)) ||
	    channel->primary->path->ops->lossless) {
		rs_channel_violation(channel, "a bad fence");
		return;
	}
	/*
	 * If the lane is already gone, its own fence went ahead of this answer with the true count,
	 * and the peer has no piece left to apply this one to.
	 */
	lane = find_lane(channel, fence.epoch);
	if (lane)
		give_up(lane, "the peer gave the path up", 0);
	else if (fence.head.flags & RS_WIRE_ACKNOWLEDGE_NOW)
		send_fence(channel, fence.epoch, 0, 0);
	rs_stripe_fenced(channel, fence.epoch, fence.head.detail);
}

/* The peer had no piece on its way, so it needs no fence in return. */
void rs_lane_on_parking(struct rs_lane *lane, uint32_t landed)
{
	struct rs_channel *channel = lane->channel;
	uint32_t epoch = lane->epoch;

	/* Its other paths are about to go too. */
	lane->rail->leisure_at = rs_channel_agenda(channel)->now + RS_SECOND;
	free_lane(lane, false);
	rs_lane_choose_primary(channel);
	rs_stripe_fenced(channel, epoch, landed);
	if (!channel->lane_count)
		rs_park_enter(channel);
	rs_watch_soon(channel);
}

static void open_channel(struct rs_channel *channel)
{
	channel->opened = true;
	if (channel->state == RS_CHANNEL_OPENING)
		channel->state = RS_CHANNEL_OPEN;
	rs_lane_choose_primary(channel);
	rs_credit_review(channel);
	if (channel->state == RS_CHANNEL_OPEN)
		channel->hub->events->opened(channel);
}

static void add_in_order(struct rs_channel *channel, struct rs_lane *lane)
{
	struct rs_list *before = &channel->lanes;

	rs_list_for_each(other, &channel->lanes, struct rs_lane, node) {
		if (other->epoch > lane->epoch) {
			before = &other->node;
			break;
		}
	}
	rs_list_append(before, &lane->node);
	channel->lane_count++;
}

/* Both ends keep the higher epoch, so paths that were dialled at once settle on the same one. */
static bool claim_rail(struct rs_channel *channel, struct rs_rail *rail, uint32_t epoch)
{
	struct rs_lane *rival = rail->lane;

	if (rival && rival->epoch > epoch)
		return false;
	if (rival)
		rs_lane_abandon(rival, rival->stalled ? "it stalled" : NULL);
	return channel->state != RS_CHANNEL_ENDED;
}

void rs_lane_attach(struct rs_channel *channel, struct rs_path *path, uint32_t epoch,
		    uint8_t stream)
{
	bool first = !channel->opened;
	struct rs_rail *rail = NULL;
	struct rs_lane *lane;

	/* Both ends have the channel now, even if this path comes to nothing. */
	if (first) {
		channel->purpose = RS_PURPOSE_JOIN;
		rs_dial_stop(channel, NULL);
	}
	if (path->ops->admit)
		path->ops->admit(path);
	channel->newest_epoch = rs_max(channel->newest_epoch, epoch);
	if (path->ops->spans_hosts) {
		rail = rs_rail_get(channel, path->link, &path->local, &path->remote, stream);
		if (!rail || find_lane(channel, epoch) || !claim_rail(channel, rail, epoch))
			goto close_path;
	}
	/* A lossy path can be dialled again, when there is memory for it. */
	lane = rail ? malloc(sizeof(*lane))
		    : rs_stock_allocate(rs_channel_stock(channel), sizeof(*lane));
	if (!lane)
		goto close_path;
	*lane = (struct rs_lane){
		.channel = channel,
		.path = path,
		.rail = rail,
		.epoch = epoch,
		.born = rs_channel_agenda(channel)->now,
		.confirmed = path->ops->lossless,
		.proven = first,
	};
	rs_list_init(&lane->flights);
	add_in_order(channel, lane);
	path->owner = lane;
	path->events = path->ops->lossless ? &lossless_events : &lossy_events;
	channel->counts.links |= 1U << path->ops->id;
	channel->counts.failovers += channel->cut_off;
	channel->cut_off = false;
	if (rail) {
		rs_rail_attached(channel, rail, lane);
		rs_park_attached(channel);
	}

	if (first) {
		open_channel(channel);
	} else {
		rs_pulse_probe(lane);
		rs_lane_choose_primary(channel);
	}
	rs_channel_make_room(channel);
	if (channel->state != RS_CHANNEL_ENDED)
		rs_watch_soon(channel);
	return;

close_path:
	path->ops->close(path, false);
	/* The peer takes the break of a lossless path for a death, so there is no second try. */
	if (path->ops->lossless)
		rs_channel_end(channel, FI_RIPSTOP_CAUSE_NO_MEMORY);
	else if (channel->state != RS_CHANNEL_ENDED)
		rs_watch_soon(channel);
}
