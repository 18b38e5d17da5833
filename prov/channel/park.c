/* park.c: choosing the channels to park, and waking them. */
#include "channel/park.h"

#include "base/log.h"
#include "channel/dial.h"
#include "channel/lane.h"
#include "channel/pulse.h"
#include "channel/transfer.h"
#include "channel/watch.h"

#define PARKED_AT_ONCE 16
/* An engine may have so many paths even where the program has taken nearly all descriptors. */
#define PATH_FLOOR 4
/* Unanswered calls then hold about a dozen of the descriptors that are left to the program. */
#define SPARE_PERIOD (60 * RS_MILLISECOND)

static bool has_nothing_to_send(const struct rs_channel *channel)
{
	return !channel->replay.count && rs_list_empty(&channel->outflow) &&
	       rs_list_empty(&channel->orphans) && rs_list_empty(&channel->resends);
}

/* A transfer that waits for a frame is no obstacle, since the peer calls to send that. */
static bool can_park(const struct rs_channel *channel)
{
	if (channel->watched || channel->state != RS_CHANNEL_OPEN || channel->retiring ||
	    !has_nothing_to_send(channel) || !rs_list_empty(&channel->calls))
		return false;
	rs_list_for_each(lane, &channel->lanes, struct rs_lane, node) {
		if (!lane->confirmed || lane->in_flight || lane->pulse_due)
			return false;
	}
	rs_list_for_each(transfer, &channel->transfers, struct rs_transfer, node) {
		if (transfer->role == RS_TRANSFER_SINK)
			return false;
	}
	return true;
}

static void park_some(struct rs_task *task)
{
	struct rs_site *site = rs_container_of(task, struct rs_site, park_task);
	unsigned int count = 0;

	rs_list_for_each_safe(channel, &site->parkable, struct rs_channel, parkable_node) {
		if (!can_park(channel))
			continue;
		rs_list_for_each(lane, &channel->lanes, struct rs_lane, node)
			rs_pulse_send(lane, RS_WIRE_PARK);
		rs_lane_close_all(channel, true);
		rs_park_enter(channel);
		if (++count == PARKED_AT_ONCE)
			break;
	}
}

void rs_park_init(struct rs_site *site)
{
	rs_list_init(&site->parkable);
	rs_task_init(&site->park_task, park_some);
}

bool rs_park_make_room(struct rs_site *site)
{
	/* The paths that were just parked take a moment to close. */
	if (!site->full_at || site->agenda.now - site->full_at >= RS_MILLISECOND) {
		if (!site->crowding || site->crowding(site) != RS_FULL)
			return true;
		if (!site->told_of_crowding)
			rs_log_user("descriptors are running out, so idle paths are closed and "
				    "reopened: raise `ulimit -n` for full speed");
		site->told_of_crowding = true;
		site->full_at = site->agenda.now;
		rs_task_schedule(&site->agenda, &site->park_task);
	}
	return site->far_paths < PATH_FLOOR;
}

/* A stalled path cannot be parked, so it might otherwise keep its own replacement out for good. */
bool rs_park_take_spare(struct rs_site *site)
{
	if (site->agenda.now < site->spare_at)
		return false;
	site->spare_at = site->agenda.now + SPARE_PERIOD;
	return true;
}

bool rs_park_is_crowded(struct rs_site *site)
{
	return site->crowding && site->crowding(site) != RS_ROOMY;
}

void rs_park_attached(struct rs_channel *channel)
{
	struct rs_site *site = channel->hub->site;

	channel->rest = RS_AWAKE;
	site->far_paths++;
	rs_list_remove(&channel->parkable_node);
	rs_list_append(&site->parkable, &channel->parkable_node);
}

/*
 * Now and then it calls all the same. That finds out a death, and lets a peer send that a firewall
 * keeps from calling.
 */
void rs_park_enter(struct rs_channel *channel)
{
	channel->rest = RS_PARKED;
	channel->heartbeat_at = rs_channel_agenda(channel)->now +
				rs_dial_jitter(channel, channel->hub->peer_timeout / 4);
}

void rs_park_wake(struct rs_channel *channel)
{
	if (channel->rest != RS_PARKED)
		return;
	channel->rest = RS_WAKING;
	channel->planned = channel->desperate = false;
	channel->heartbeat_at = 0;
	rs_watch_soon(channel);
}

uint64_t rs_park_tick(struct rs_channel *channel)
{
	if (has_nothing_to_send(channel) && !channel->missing && rs_list_empty(&channel->calls) &&
	    rs_channel_agenda(channel)->now < channel->heartbeat_at)
		return channel->heartbeat_at;
	rs_park_wake(channel);
	return RS_NEVER;
}
