/* watch.c: what a channel does at each tick, with its lanes and about a silent peer. */
#include "channel/watch.h"

#include "base/log.h"
#include "channel/close.h"
#include "channel/dial.h"
#include "channel/health.h"
#include "channel/park.h"
#include "channel/pulse.h"
#include "channel/rail.h"
#include "channel/stripe.h"

/* A path that is kept for want of another is told of after so long. */
#define TELLING_TIME (400 * RS_MILLISECOND)
#define REWIND_PERIOD (200 * RS_MILLISECOND)
#define WARNING_TIME (9 * RS_SECOND)
#define SHORTEST_HEARTBEAT (100 * RS_MILLISECOND)
#define LONGEST_HEARTBEAT (15 * RS_SECOND)
/* A tick that comes later than this means that the process was not running. */
#define LONGEST_STEP (250 * RS_MILLISECOND)
/* With many busy channels each ticks less often, so that ticks take a small share of the time. */
#define TICK_SHARE (50 * RS_MICROSECOND)
#define LONGEST_TICK (150 * RS_MILLISECOND)

void rs_watch_start_ticking(struct rs_channel *channel)
{
	struct rs_agenda *agenda = rs_channel_agenda(channel);

	if (channel->state == RS_CHANNEL_ENDED)
		return;
	channel->watched = true;
	channel->ticked_at = agenda->now;
	rs_timer_hasten(
		agenda, &channel->timer,
		rs_min(rs_max(RS_TICK, ++channel->hub->site->ticking * TICK_SHARE), LONGEST_TICK));
	rs_park_touch(channel);
}

void rs_watch_stop_ticking(struct rs_channel *channel)
{
	channel->hub->site->ticking -= channel->watched;
	channel->watched = false;
}

void rs_watch_soon(struct rs_channel *channel)
{
	rs_watch_quicken(channel);
	if (channel->state != RS_CHANNEL_ENDED)
		rs_timer_hasten(rs_channel_agenda(channel), &channel->timer, 0);
}

static bool is_long_stuck(const struct rs_lane *lane)
{
	return lane->stalled && lane->stuck_for >= TELLING_TIME;
}

static bool has_stand_in(const struct rs_lane *lane)
{
	rs_list_for_each(other, &lane->channel->lanes, struct rs_lane, node) {
		if (other != lane && !other->stalled)
			return true;
	}
	return false;
}

static bool is_relieved(const struct rs_lane *lane)
{
	const struct rs_lane *primary = lane->channel->primary;

	return primary->rail->role != RS_RAIL_DRAINED && primary->proven && !primary->stalled;
}

/* A stopped peer could not take the RDMA call that is to replace its only path. */
static bool is_due_for_large_packets(const struct rs_lane *lane)
{
	return lane->path->small_packets && lane->channel->state == RS_CHANNEL_OPEN &&
	       rs_channel_agenda(lane->channel)->now >= lane->rail->small_until &&
	       (!lane->path->ops->needs_rdma || has_stand_in(lane));
}

static uint64_t heartbeat_period(const struct rs_hub *hub)
{
	return rs_max(rs_min(hub->peer_timeout / 8, LONGEST_HEARTBEAT), SHORTEST_HEARTBEAT);
}

/* One wake-up serves all channels of a hub, and each hub has a phase of its own. */
static uint64_t next_heartbeat(const struct rs_hub *hub)
{
	uint64_t period = heartbeat_period(hub), now = hub->site->agenda.now;

	return now + period - (now + rs_identity_short(&hub->identity) * UINT64_C(997)) % period;
}

bool rs_watch_have_probed(struct rs_path *path, const struct rs_hub *hub)
{
	return path->ops->keep_alive && path->ops->keep_alive(path, heartbeat_period(hub));
}

/* Returns whether the link probes the path itself, which wakes neither process. */
static bool leave_to_link(struct rs_lane *lane)
{
	uint32_t period = heartbeat_period(lane->channel->hub) / RS_MILLISECOND;

	if (lane->kept_alive != period && rs_watch_have_probed(lane->path, lane->channel->hub))
		lane->kept_alive = period;
	return lane->kept_alive == period;
}

/* Returns whether anything is outstanding on it. It may close it. */
static bool tick_lane(struct rs_lane *lane, uint64_t elapsed, bool heartbeat)
{
	struct rs_channel *channel = lane->channel;
	bool was_stuck = is_long_stuck(lane);
	bool lagging, waiting = rs_health_examine(lane, elapsed, &lagging);

	if (is_long_stuck(lane) && !was_stuck)
		rs_rail_stuck(channel, lane, "nothing gets through");
	else if (was_stuck && !is_long_stuck(lane))
		rs_rail_recovered(channel, lane);
	if (lane->stalled && !lane->proven)
		rs_rail_lost_large_packet(channel, lane->rail);
	/* Giving a path up costs only a redial, so it goes as soon as another can take over. */
	if (lane->stalled && has_stand_in(lane)) {
		rs_lane_abandon(lane, "nothing gets through");
		return true;
	}
	if (lagging && rs_health_has_better(lane)) {
		/* If the others turn as slow, the bar comes down before long. */
		channel->peak_rate /= 2;
		rs_lane_abandon(lane, "it turned slow");
		return true;
	}
	if (is_due_for_large_packets(lane)) {
		rs_lane_abandon(lane, NULL);
		return true;
	}
	/* The end that drains knows by the close that this one sends no more. */
	if (lane->rail->drained_there && channel->planned && !lane->in_flight &&
	    is_relieved(lane)) {
		rs_lane_abandon(lane, NULL);
		return true;
	}
	if (!lane->proven && !lane->probed_at && rs_channel_agenda(channel)->now >= lane->probe_at)
		rs_pulse_probe(lane);
	heartbeat &= !leave_to_link(lane);
	if (lane->landed != lane->landed_told || (heartbeat && !waiting) ||
	    (channel->owed && lane == channel->primary))
		rs_pulse_send(lane, 0);
	return waiting || lane->in_flight || (lane->rail->drained_there && is_relieved(lane));
}

/* Returns when the lanes want the next tick, unless something is outstanding. */
static uint64_t tick_lanes(struct rs_channel *channel, uint64_t elapsed)
{
	uint64_t now = rs_channel_agenda(channel)->now, next;
	bool heartbeat = channel->heartbeat_at && now >= channel->heartbeat_at;
	bool busy = channel->replay.count || channel->missing ||
		    !rs_list_empty(&channel->outflow) || !rs_list_empty(&channel->resends);

	if (heartbeat || !channel->heartbeat_at)
		channel->heartbeat_at = next_heartbeat(channel->hub);
	/* Another engine of this process may be waiting for a descriptor. */
	if (heartbeat)
		rs_park_make_room(channel->hub->site);
	if (channel->missing && channel->primary && now >= channel->rewind_at) {
		channel->rewind_at = now + REWIND_PERIOD;
		rs_pulse_send(channel->primary, RS_WIRE_REWIND);
	}
	rs_list_for_each_safe(lane, &channel->lanes, struct rs_lane, node) {
		busy |= tick_lane(lane, elapsed, heartbeat);
		if (channel->state == RS_CHANNEL_ENDED)
			return RS_NEVER;
	}
	rs_lane_choose_primary(channel);
	rs_stripe_pump(channel);
	if (busy)
		rs_watch_quicken(channel);
	next = channel->heartbeat_at;
	rs_list_for_each(lane, &channel->lanes, struct rs_lane, node) {
		/* A probe that is overdue found no room, and waits for the next tick. */
		if (!lane->proven && !lane->probed_at && lane->probe_at > now)
			next = rs_min(next, lane->probe_at);
	}
	return next;
}

static void tell_of_silence(const struct rs_channel *channel, const char *verdict)
{
	char peer[RS_NAME_TEXT_SIZE], tried[2048];

	rs_log_user("peer %s %s (%s)%s", rs_channel_describe(channel, peer), verdict,
		    rs_rail_describe_all(channel, tried, sizeof(tried)),
		    channel->opened
			    ? ""
			    : "; FI_RIPSTOP_IFACE picks the interfaces, and FI_RIPSTOP_PORTS "
			      "the ports for a firewall");
}

static void judge_peer(struct rs_channel *channel, uint64_t elapsed)
{
	bool answered = rs_lane_any_working(channel) || rs_dial_is_answered(channel);

	if (channel->age >= WARNING_TIME && !channel->opened && !channel->warned &&
	    !(answered && channel->purpose == RS_PURPOSE_CONNECT)) {
		tell_of_silence(channel,
				!answered ? "does not answer"
					  : "does not answer, though its host takes calls: it is "
					    "stopped or out of descriptors, or another program "
					    "has its port");
		channel->warned = true;
	}
	if (answered) {
		channel->unreachable = 0;
		return;
	}
	/*
	 * Paths to stopped peers may hold every descriptor, which says nothing of this one. A
	 * stalled path of its own does, once no other rail is left untried.
	 */
	if (!channel->awaits_descriptor || !rs_list_empty(&channel->calls) ||
	    (channel->primary && rs_dial_has_tried_all(channel)))
		channel->unreachable += elapsed;
	if (rs_rail_all_refuse(channel)) {
		if (channel->state != RS_CHANNEL_CLOSING)
			tell_of_silence(channel, "is gone: every address refuses calls");
		rs_channel_end(channel, channel->opened ? FI_RIPSTOP_CAUSE_PEER_DIED
							: FI_RIPSTOP_CAUSE_PEER_REFUSED);
	} else if (channel->unreachable >= channel->hub->peer_timeout) {
		tell_of_silence(channel, "counts as dead: FI_RIPSTOP_PEER_TIMEOUT has passed");
		rs_channel_end(channel, FI_RIPSTOP_CAUSE_PEER_TIMED_OUT);
	}
}

static void tick(struct rs_timer *timer)
{
	struct rs_channel *channel = rs_container_of(timer, struct rs_channel, timer);
	struct rs_agenda *agenda = rs_channel_agenda(channel);
	uint64_t elapsed = channel->watched ? agenda->now - channel->ticked_at : 0;
	uint64_t next = RS_NEVER;

	elapsed = elapsed > LONGEST_STEP ? RS_TICK : elapsed;
	rs_watch_stop_ticking(channel);
	channel->ticked_at = agenda->now;
	channel->age += elapsed;
	if (channel->state == RS_CHANNEL_OPEN)
		rs_channel_make_room(channel);
	if (channel->rest == RS_PARKED) {
		next = rs_park_tick(channel);
	} else if (channel->state != RS_CHANNEL_ENDED &&
		   (!channel->primary || !channel->primary->path->ops->lossless)) {
		next = tick_lanes(channel, elapsed);
		if (channel->state != RS_CHANNEL_ENDED)
			next = rs_min(next, rs_dial_tick(channel, elapsed));
		if (channel->state != RS_CHANNEL_ENDED)
			judge_peer(channel, elapsed);
		if (!rs_lane_any_working(channel))
			rs_watch_quicken(channel);
	}
	next = rs_min(next, rs_close_tick(channel));
	if (channel->state == RS_CHANNEL_CLOSING)
		rs_watch_quicken(channel);
	if (channel->state != RS_CHANNEL_ENDED && next != RS_NEVER)
		rs_timer_hasten(agenda, timer, rs_max(next, agenda->now + 1) - agenda->now);
}

void rs_watch_init(struct rs_channel *channel)
{
	rs_timer_init(&channel->timer, tick);
}
