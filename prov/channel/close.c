/* close.c: closing in order, retiring by agreement, and ending at once. */
#include "channel/close.h"

#include "base/log.h"
#include "channel/callee.h"
#include "channel/dial.h"
#include "channel/pulse.h"
#include "channel/rail.h"
#include "channel/stripe.h"
#include "channel/transfer.h"
#include "channel/watch.h"

/* How long a close waits when the peer would miss nothing but the goodbye. */
#define COURTESY RS_SECOND
/* In an outage it waits for this part of the peer timeout, or it would pass for a death. */
#define OUTAGE_SHARE 4
#define RETIRE_DELAY (20 * RS_MILLISECOND)
#define RETIRE_RETRY (500 * RS_MILLISECOND)

/* Its sender was told that it is sent, so nobody else will report its loss. */
static bool was_reported_sent(const void *frame)
{
	const struct rs_wire_head *head = frame;

	return (head->type == RS_FRAME_MESSAGE || head->type == RS_FRAME_TAGGED) &&
	       !(head->flags & (RS_WIRE_OFFER | RS_WIRE_ANSWER));
}

static bool would_be_missed(const void *frame)
{
	return ((const struct rs_wire_head *)frame)->type <= RS_FRAME_ANSWER;
}

static size_t count_lost(const struct rs_channel *channel)
{
	struct rs_path *path = channel->primary ? channel->primary->path : NULL;
	size_t lost = rs_replay_tally(&channel->replay, was_reported_sent);

	if (path && path->ops->tally_unread)
		lost += path->ops->tally_unread(path, was_reported_sent);
	return lost;
}

static void finish_ending(struct rs_task *task)
{
	struct rs_channel *channel = rs_container_of(task, struct rs_channel, end_task);
	struct rs_wire_contact *contacts = channel->contacts;
	uint8_t *data = channel->data;
	struct rs_transfer *transfer;

	while ((transfer = rs_list_first(&channel->transfers, struct rs_transfer, node)))
		rs_transfer_finish(transfer, channel->cause);
	rs_stripe_stop(channel);
	rs_rail_free_all(channel);
	rs_replay_release(&channel->replay, channel->replay.count);
	rs_arrears_settle(&channel->hub->site->arrears);
	rs_list_remove(&channel->node);
	channel->hub->channel_count--;
	/* The event may read these two, and may free the channel. */
	channel->hub->events->ended(channel);
	free(contacts);
	free(data);
}

void rs_close_init(struct rs_channel *channel)
{
	rs_task_init(&channel->end_task, finish_ending);
}

void rs_channel_end(struct rs_channel *channel, enum fi_ripstop_cause cause)
{
	bool orderly = cause == FI_RIPSTOP_CAUSE_PEER_CLOSED || cause == FI_RIPSTOP_CAUSE_NONE;
	char peer[RS_NAME_TEXT_SIZE];

	if (channel->state == RS_CHANNEL_ENDED)
		return;
	rs_channel_peer_name(channel, &channel->first_known);
	channel->state = RS_CHANNEL_ENDED;
	channel->cause = cause ? cause : FI_RIPSTOP_CAUSE_PEER_REMOVED;
	rs_site_observe(channel->hub->site, RS_INCIDENT_PEER_LOST, NULL, channel, NULL);
	if (!orderly)
		channel->lost = count_lost(channel);
	if (channel->lost)
		rs_log_user("%zu message%s may not have reached peer %s", channel->lost,
			    channel->lost == 1 ? "" : "s", rs_channel_describe(channel, peer));
	rs_dial_stop(channel, NULL);
	rs_lane_close_all(channel, orderly);
	rs_credit_stop(channel);
	rs_channel_unlist(channel);
	rs_callee_forget(channel->hub, &channel->id);
	rs_watch_stop_ticking(channel);
	rs_timer_set(rs_channel_agenda(channel), &channel->timer, RS_NEVER);
	rs_task_schedule(rs_channel_agenda(channel), &channel->end_task);
}

void rs_channel_violation(struct rs_channel *channel, const char *what)
{
	char peer[RS_NAME_TEXT_SIZE];

	if (channel->state != RS_CHANNEL_ENDED)
		rs_log_user("peer %s broke the protocol: it sent %s; check the network for "
			    "corruption, or report a bug",
			    rs_channel_describe(channel, peer), what);
	rs_channel_end(channel, FI_RIPSTOP_CAUSE_PROTOCOL);
}

/* After a proof the peer may have opened its end, and would take silence for a death. */
static bool needs_no_goodbye(const struct rs_channel *channel)
{
	return !channel->opened && !channel->replay.count && !channel->proved;
}

static void start_closing(struct rs_channel *channel, uint8_t flags)
{
	struct rs_wire_head head = { .type = RS_FRAME_CLOSE, .flags = flags };

	if (channel->state > RS_CHANNEL_OPEN)
		return;
	if (needs_no_goodbye(channel)) {
		rs_channel_end(channel, FI_RIPSTOP_CAUSE_NONE);
		return;
	}
	rs_channel_send(channel, &head, sizeof(head), NULL, 0);
	if (channel->state == RS_CHANNEL_ENDED)
		return;
	channel->state = RS_CHANNEL_CLOSING;
	channel->in_place = NULL;
	channel->closing_since = channel->age;
	rs_credit_stop(channel);
	rs_watch_soon(channel);
	rs_close_check(channel);
}

void rs_channel_close(struct rs_channel *channel)
{
	start_closing(channel, 0);
}

void rs_close_check(struct rs_channel *channel)
{
	if (!channel->replay.count)
		rs_channel_end(channel, FI_RIPSTOP_CAUSE_NONE);
}

void rs_close_retired(struct rs_channel *channel)
{
	channel->retired = true;
	rs_channel_end(channel, FI_RIPSTOP_CAUSE_PEER_CLOSED);
}

/* No channel follows that of a connected endpoint, so its end is always news. */
static bool may_retire(const struct rs_channel *channel)
{
	return channel->hub->kind != RS_HUB_CONNECTED;
}

void rs_close_on_close(struct rs_lane *lane, struct rs_reader *reader)
{
	struct rs_channel *channel = lane->channel;
	struct rs_wire_head head = rs_reader_take_head(reader);

	if ((head.flags & RS_WIRE_RETIRED) && may_retire(channel))
		channel->retired = true;
	rs_pulse_send(lane, 0);
	rs_channel_end(channel, FI_RIPSTOP_CAUSE_PEER_CLOSED);
}

void rs_channel_retire(struct rs_channel *channel)
{
	if (channel->state > RS_CHANNEL_OPEN)
		return;
	channel->unwanted = true;
	channel->retire_at = rs_channel_agenda(channel)->now + RETIRE_DELAY;
	if (needs_no_goodbye(channel))
		rs_channel_end(channel, FI_RIPSTOP_CAUSE_NONE);
	else
		rs_watch_soon(channel);
}

void rs_channel_keep(struct rs_channel *channel)
{
	channel->unwanted = false;
}

static bool is_idle(struct rs_channel *channel)
{
	return rs_list_empty(&channel->transfers) && channel->hub->events->idle(channel);
}

/*
 * The peer asks when it is idle, and then starts nothing. If it had also seen all of this end's
 * frames, then nothing is on its way, and a later channel cannot overtake this one.
 */
void rs_close_on_retire(struct rs_channel *channel, struct rs_reader *reader)
{
	struct rs_wire_head head = rs_reader_take_head(reader), stay = { .type = RS_FRAME_STAY };

	if (!may_retire(channel)) {
		rs_channel_violation(channel, "a request to retire a connection");
	} else if (is_idle(channel) && head.detail == channel->sent - channel->retiring) {
		channel->retired = true;
		start_closing(channel, RS_WIRE_RETIRED);
	} else {
		rs_channel_send(channel, &stay, sizeof(stay), NULL, 0);
	}
}

void rs_close_on_stay(struct rs_channel *channel)
{
	channel->retiring = false;
	channel->retire_at =
		rs_channel_agenda(channel)->now + rs_dial_jitter(channel, RETIRE_RETRY);
	rs_watch_soon(channel);
}

static uint64_t tick_retiring(struct rs_channel *channel)
{
	struct rs_wire_head head = { .type = RS_FRAME_RETIRE, .detail = channel->received };
	uint64_t now = rs_channel_agenda(channel)->now;

	if (!channel->unwanted || channel->retiring || channel->state != RS_CHANNEL_OPEN)
		return RS_NEVER;
	if (now < channel->retire_at)
		return channel->retire_at;
	if (!is_idle(channel))
		return now + RETIRE_RETRY;
	channel->retiring = true;
	rs_channel_send(channel, &head, sizeof(head), NULL, 0);
	return RS_NEVER;
}

static uint64_t courtesy(const struct rs_channel *channel)
{
	rs_list_for_each(rail, &channel->rails, struct rs_rail, node) {
		if (rail->authenticated && rail->refused)
			return COURTESY;
	}
	return rs_lane_any_working(channel)
		       ? COURTESY
		       : rs_max(channel->hub->peer_timeout / OUTAGE_SHARE, COURTESY);
}

uint64_t rs_close_tick(struct rs_channel *channel)
{
	uint64_t lingered = channel->age - channel->closing_since;

	if (channel->state != RS_CHANNEL_CLOSING)
		return tick_retiring(channel);
	if (lingered >= channel->hub->peer_timeout)
		rs_channel_end(channel, FI_RIPSTOP_CAUSE_PEER_TIMED_OUT);
	/* Only an endpoint that closes is in a hurry: a peer that stays needs its goodbye. */
	else if (channel->hub->closing && lingered >= courtesy(channel) &&
		 !rs_replay_tally(&channel->replay, would_be_missed))
		rs_channel_end(channel, FI_RIPSTOP_CAUSE_NONE);
	return RS_NEVER;
}
