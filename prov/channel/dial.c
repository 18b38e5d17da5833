/*
 * dial.c: the pace of calls.
 *
 * A channel with no working path calls on every rail, again and again, and nothing holds it back.
 * One that has a working path adds the others at leisure: only from its lead end, with back-off,
 * damping and a cap for the whole endpoint.
 */
#include "channel/dial.h"

#include <errno.h>
#include <rdma/fi_errno.h>

#include "base/log.h"
#include "channel/fallback.h"
#include "channel/lane.h"
#include "channel/park.h"
#include "channel/rail.h"
#include "channel/watch.h"

/* A fresh call does not inherit the back-off of the kernel's retransmissions. */
#define URGENT_PERIOD (200 * RS_MILLISECOND)
#define CALL_SHARE (500 * RS_MICROSECOND)
#define SHORT_PATIENCE (400 * RS_MILLISECOND)
#define LONG_PATIENCE (3 * RS_SECOND)
#define LONG_PATIENCE_EVERY 8
#define FIRST_RETRY (10 * RS_MILLISECOND)
#define RETRY_LIMIT_KNOWN (2 * RS_SECOND)
#define RETRY_LIMIT_UNTRIED (60 * RS_SECOND)
#define GUESS_PERIOD (15 * RS_SECOND)
#define RACE_STAGGER (25 * RS_MILLISECOND)
#define RDMA_DELAY (500 * RS_MILLISECOND)
/* The lead end calls first, so that the two calls seldom cross. */
#define FOLLOWER_DELAY (60 * RS_MILLISECOND)
/* The only lane is replaced after so long: beyond a kernel's first retransmission, at 200 ms. */
#define REPLACE_AFTER (300 * RS_MILLISECOND)
#define REFUSAL_TIME (3 * RS_SECOND)
#define CROWDED_RETRY (30 * RS_SECOND)
#define QUICK_FLAPS 4
#define REDIAL_LIMIT 64
#define NEAR_TRIES 3

static uint64_t now_of(const struct rs_channel *channel)
{
	return rs_channel_agenda(channel)->now;
}

uint64_t rs_dial_jitter(struct rs_channel *channel, uint64_t time)
{
	uint64_t identity, random;

	memcpy(&identity, &channel->hub->identity, sizeof(identity));
	random = rs_hash_pair(identity, ++channel->hub->draws);
	return time - random % (time / 4 + 1);
}

/* When a switch fails, thousands of channels call at once. */
static uint64_t urgent_period(const struct rs_channel *channel)
{
	return rs_min(rs_max(URGENT_PERIOD, channel->hub->site->ticking * CALL_SHARE),
		      RETRY_LIMIT_KNOWN);
}

static uint64_t doubled(uint64_t first, unsigned int times, uint64_t limit)
{
	return rs_min(first << rs_min(times, 20), limit);
}

void rs_dial_stop(struct rs_channel *channel, const struct rs_attempt *spared)
{
	rs_list_for_each_safe(attempt, &channel->calls, struct rs_attempt, node) {
		if (attempt != spared)
			rs_caller_hang_up(attempt);
	}
}

static void note_refusal(struct rs_channel *channel, struct rs_rail *rail, int error)
{
	bool refused = rs_rail_refusal_text(error);

	/* On a lossy route some calls get no answer at all, which says nothing against the rest. */
	if (error == ETIMEDOUT && rail->refused && channel->age - rail->error_at < REFUSAL_TIME / 3)
		return;
	if (refused && !rail->refused)
		rail->refused_since = channel->age;
	rail->refused = refused;
	rail->refusing = refused && channel->age - rail->refused_since >= REFUSAL_TIME;
}

/* A callee that has no memory or no mapping for the rings can only hang up. */
static bool may_be_a_shortage(int error)
{
	return error == ENOMEM || error == ECONNRESET || error == EPIPE;
}

/* Where no other link could serve, a shortage gets as long to pass as a broken network does. */
static bool is_worth_waiting_out(const struct rs_channel *channel, int error)
{
	bool has_other_way =
		channel->port && channel->contact_count && rs_hub_far_links(channel->hub, NULL);

	return may_be_a_shortage(error) && !has_other_way &&
	       channel->age < channel->hub->peer_timeout;
}

void rs_dial_failed(struct rs_channel *channel, struct rs_rail *rail, int error)
{
	uint64_t now = now_of(channel), limit;

	rs_watch_quicken(channel);
	if (error == EAGAIN)
		channel->unreachable = 0;
	if (!rail) {
		channel->near_failures += error != EAGAIN && !is_worth_waiting_out(channel, error);
		channel->near_at = now + FIRST_RETRY;
		return;
	}
	note_refusal(channel, rail, error);
	/* A firewall that rejects sends few of its answers, and they say more than the silences. */
	if (error != ETIMEDOUT || !rail->error || channel->age - rail->error_at > REFUSAL_TIME) {
		rail->error = error;
		rail->error_at = channel->age;
	}
	rail->failures += rail->failures < UINT8_MAX;
	rs_rail_doubt(channel, rail);
	rail->urgent_at = now + rs_dial_jitter(channel, doubled(FIRST_RETRY, rail->failures,
								urgent_period(channel)));
	limit = rail->authenticated ? RETRY_LIMIT_KNOWN : RETRY_LIMIT_UNTRIED;
	rail->leisure_at = rs_max(
		rail->leisure_at,
		now + rs_dial_jitter(channel, doubled(URGENT_PERIOD / 2, rail->failures, limit)));
}

static bool attach_to_self(struct rs_channel *channel)
{
	struct rs_link *link = channel->hub->links[RS_LINK_SELF];
	struct rs_call call = { .identity = &channel->identity };
	struct rs_introduction own;
	struct rs_path *path;

	rs_introduction_make(&own, channel->hub, NULL, 0);
	if (!rs_channel_meet(channel, &own))
		return true;
	if (!link || link->ops->dial(link, &call, &path))
		rs_channel_end(channel, FI_RIPSTOP_CAUSE_NO_MEMORY);
	else
		rs_lane_attach(channel, path, 0, 0);
	return true;
}

bool rs_dial_near(struct rs_channel *channel)
{
	struct rs_hub *hub = channel->hub;
	struct rs_link *link = hub->links[RS_LINK_SHM];
	struct rs_attempt *attempt = NULL;
	int error = -FI_EAGAIN;

	if (channel->opened || !channel->identified || channel->purpose == RS_PURPOSE_CONNECT)
		return false;
	if (rs_identity_equal(&channel->identity, &hub->identity))
		return attach_to_self(channel);
	if (!rs_hub_may_carry(hub, link) || channel->near_failures >= NEAR_TRIES)
		return false;
	rs_list_for_each(call, &channel->calls, struct rs_attempt, node) {
		if (!call->rail)
			return true;
	}
	if (now_of(channel) >= channel->near_at)
		error = rs_caller_begin(channel, link, NULL, &attempt);
	if (may_be_a_shortage(-error)) {
		rs_dial_failed(channel, NULL, -error);
	} else if (error && error != -FI_EAGAIN) {
		channel->near_failures = NEAR_TRIES;
		return false;
	}
	channel->unreachable = 0;
	rs_dial_stop(channel, attempt);
	rs_watch_quicken(channel);
	return true;
}

static bool can_call_far(const struct rs_channel *channel)
{
	for (int id = 0; id < RS_LINK_COUNT && channel->port; id++) {
		if (rs_rail_may_call_on(channel, channel->hub->links[id]))
			return true;
	}
	return false;
}

static void give_up_without_a_link(struct rs_channel *channel)
{
	rs_log_user("cannot reach peer %08x: it is not open on this host, and %s",
		    rs_identity_short(&channel->identity),
		    channel->port && !channel->contact_count
			    ? "its name has no address: see FI_RIPSTOP_IFACE there"
			    : "FI_RIPSTOP_LINKS leaves out tcp at one end, and there is no RDMA");
	rs_channel_end(channel, FI_RIPSTOP_CAUSE_PEER_REFUSED);
}

static uint64_t patience_for(struct rs_rail *rail, bool working)
{
	/* Now and then one waits long, for a route with a long round trip. */
	bool long_one = !(rail->calls++ % LONG_PATIENCE_EVERY);

	/* An RDMA call is taken by the peer's process, not by its host, and may ask for a route. */
	if (working)
		long_one = rail->link->ops->needs_rdma;
	return long_one ? LONG_PATIENCE : SHORT_PATIENCE;
}

/*
 * A call that the peer's host has taken is left to ring. Only the peer's answer may have been
 * lost, so another follows it, but after ever longer times: a stopped peer's backlog is finite.
 */
static bool is_ringing(const struct rs_channel *channel, const struct rs_rail *rail, bool working)
{
	rs_list_for_each(attempt, &channel->calls, struct rs_attempt, node) {
		/* Until the channel is open, a call on any rail speaks for all. */
		bool counts = attempt->rail == rail || (!channel->opened && attempt->challenged);

		if (counts && !attempt->overdue && (working || attempt->answered))
			return true;
	}
	return false;
}

static bool needs_a_lane(const struct rs_rail *rail, bool working)
{
	if (!rail->wanted || rs_rail_obstacle(rail) || (working && rail->role == RS_RAIL_DRAINED))
		return false;
	return !rail->lane ||
	       (!working && rail->lane->stuck_for >= REPLACE_AFTER + rail->lane->round_trip);
}

/* Spare descriptors are rare, so they go to the rail that has waited longest. */
static bool takes_a_spare(struct rs_channel *channel, const struct rs_rail *rail)
{
	if (!channel->primary)
		return false;
	rs_list_for_each(other, &channel->rails, struct rs_rail, node) {
		if (other->urgent_at < rail->urgent_at && needs_a_lane(other, false) &&
		    !is_ringing(channel, other, false))
			return false;
	}
	return rs_park_take_spare(channel->hub->site);
}

bool rs_dial_has_tried_all(const struct rs_channel *channel)
{
	rs_list_for_each(rail, &channel->rails, struct rs_rail, node) {
		if (!rail->lane && !rail->failures && needs_a_lane(rail, false))
			return false;
	}
	return true;
}

/* Returns when to try again, unless the next tick will do. */
static uint64_t call_on(struct rs_channel *channel, struct rs_rail *rail, bool working)
{
	struct rs_attempt *attempt;
	int error;

	/* A further path is not worth another channel's only one. */
	if (working && rs_park_is_crowded(channel->hub->site)) {
		rail->leisure_at = now_of(channel) + rs_dial_jitter(channel, CROWDED_RETRY);
		return rail->leisure_at;
	}
	if (!rs_park_make_room(channel->hub->site) && !takes_a_spare(channel, rail)) {
		rail->error = EMFILE;
		channel->awaits_descriptor = true;
		return RS_NEVER;
	}
	if (rail->fruitless)
		channel->guess_at = now_of(channel) + rs_dial_jitter(channel, GUESS_PERIOD);
	error = rs_caller_begin(channel, rail->link, rail, &attempt);
	if (error) {
		rs_dial_failed(channel, rail, -error);
		return RS_NEVER;
	}
	attempt->patience = patience_for(rail, working);
	attempt->ringing_time =
		doubled(SHORT_PATIENCE, rail->unanswered, channel->hub->peer_timeout);
	attempt->redial = working;
	channel->hub->redials += working;
	rail->urgent_at = now_of(channel) + rs_dial_jitter(channel, urgent_period(channel));
	return RS_NEVER;
}

/*
 * The first calls race, best address first. One from the address that reached the last peer does
 * not wait its turn. An RDMA call costs far more, so it is the last.
 */
static void stagger(struct rs_channel *channel, uint64_t start)
{
	const struct rs_ip *lucky = &channel->hub->site->last_opened_on;
	uint64_t now = start, rdma_start = start;

	rs_list_for_each(rail, &channel->rails, struct rs_rail, node) {
		if (!rail->link->ops->needs_rdma && rs_hub_may_carry(channel->hub, rail->link))
			rdma_start = start + RDMA_DELAY;
	}
	rs_list_for_each(rail, &channel->rails, struct rs_rail, node) {
		uint64_t *next = rail->link->ops->needs_rdma ? &rdma_start : &start;

		rail->urgent_at = *next;
		*next += RACE_STAGGER;
		if (next == &start && rail->device && rs_ip_equal(&rail->local, lucky))
			rail->urgent_at = now;
	}
}

static void plan(struct rs_channel *channel, bool working)
{
	bool just_cut_off = !working && !channel->desperate;
	uint64_t start = now_of(channel);

	if (channel->planned && channel->desperate != working)
		return;
	rs_rail_plan(channel, !working);
	if (!just_cut_off)
		return;
	if (!channel->opened) {
		stagger(channel, start);
		return;
	}
	if (!channel->lead && channel->rest != RS_WAKING)
		start += rs_dial_jitter(channel, FOLLOWER_DELAY);
	/* Paths that break as soon as they open must not keep the processor busy. */
	rs_list_for_each(rail, &channel->rails, struct rs_rail, node)
		rail->urgent_at = start + (rail->flaps > QUICK_FLAPS ? FIRST_RETRY : 0);
}

/* Pairs that have only ever failed are called in turn: there may be dozens for each peer. */
static const struct rs_rail *next_guess(const struct rs_channel *channel)
{
	const struct rs_rail *next = NULL;

	rs_list_for_each(rail, &channel->rails, struct rs_rail, node) {
		if (rail->fruitless && needs_a_lane(rail, true) &&
		    (!next || rail->leisure_at < next->leisure_at))
			next = rail;
	}
	return next;
}

/* One that wakes from parking first gives the rails that worked a chance. */
static bool is_in_outage(const struct rs_channel *channel)
{
	return !rs_lane_any_working(channel) &&
	       (channel->rest != RS_WAKING || channel->unreachable >= URGENT_PERIOD);
}

uint64_t rs_dial(struct rs_channel *channel)
{
	bool working = rs_lane_any_working(channel);
	bool can_call = can_call_far(channel);
	const struct rs_rail *guess;
	uint64_t next = RS_NEVER;

	channel->awaits_descriptor = false;
	if (rs_dial_near(channel))
		return RS_NEVER;
	if (!channel->opened && channel->lead && (!can_call || !channel->contact_count)) {
		give_up_without_a_link(channel);
		return RS_NEVER;
	}
	plan(channel, working);
	if (working)
		rs_fallback_review(channel);
	if (!can_call || (working && (!channel->lead || channel->state != RS_CHANNEL_OPEN)))
		return RS_NEVER;
	guess = next_guess(channel);
	rs_list_for_each(rail, &channel->rails, struct rs_rail, node) {
		uint64_t due = working ? rail->leisure_at : rail->urgent_at;
		bool in_turn = rail->fruitless && !is_in_outage(channel);

		if (!needs_a_lane(rail, working) || (in_turn && rail != guess) ||
		    is_ringing(channel, rail, working))
			continue;
		if (in_turn)
			due = rs_max(rail->leisure_at, channel->guess_at);
		if (now_of(channel) < due)
			next = rs_min(next, due);
		else if (working && channel->hub->redials >= REDIAL_LIMIT)
			next = rs_min(next,
				      now_of(channel) + rs_dial_jitter(channel, URGENT_PERIOD));
		else
			next = rs_min(next, call_on(channel, rail, working));
	}
	return next;
}

/* Where a stopped peer's backlog is full, later calls get no answer. */
static bool is_only_sign_of_life(const struct rs_attempt *attempt)
{
	struct rs_channel *channel = attempt->channel;

	if (!attempt->kept_alive || rs_lane_any_working(channel))
		return false;
	rs_list_for_each(other, &channel->calls, struct rs_attempt, node) {
		if (other->rail == attempt->rail && other->started > attempt->started &&
		    other->answered)
			return false;
	}
	return true;
}

static void examine(struct rs_attempt *attempt, uint64_t elapsed)
{
	struct rs_channel *channel = attempt->channel;
	struct rs_rail *rail = attempt->rail;
	uint64_t rung = channel->age - attempt->started;
	struct rs_path_health health;
	bool stuck;

	attempt->path->ops->health(attempt->path, &health);
	stuck = !health.connected || (health.waiting && health.delivered == attempt->delivered);
	attempt->delivered = health.delivered;
	attempt->stuck_for = stuck ? attempt->stuck_for + elapsed : 0;
	attempt->answered = health.connected && attempt->stuck_for < URGENT_PERIOD;
	if (attempt->stuck_for >= attempt->patience + health.round_trip) {
		uint64_t urgent_at = rail->urgent_at;

		rs_caller_hang_up(attempt);
		rs_dial_failed(channel, rail, ETIMEDOUT);
		/* The next call did not wait for this one, and keeps its time. */
		rail->urgent_at = urgent_at;
	} else if (attempt->answered && !attempt->overdue && rung >= attempt->ringing_time) {
		attempt->overdue = true;
		attempt->kept_alive = rs_watch_have_probed(attempt->path, channel->hub);
		/* Frames follow a verdict at once, so it is the first in a large packet. */
		if (attempt->challenged && channel->purpose != RS_PURPOSE_CONNECT)
			rs_rail_lost_large_packet(channel, rail);
		rail->unanswered += rail->unanswered < UINT8_MAX;
	} else if (attempt->overdue && rung >= 2 * attempt->ringing_time + LONG_PATIENCE &&
		   !is_only_sign_of_life(attempt)) {
		rs_caller_hang_up(attempt);
	}
}

uint64_t rs_dial_tick(struct rs_channel *channel, uint64_t elapsed)
{
	rs_list_for_each_safe(attempt, &channel->calls, struct rs_attempt, node) {
		if (attempt->rail)
			examine(attempt, elapsed);
		rs_watch_quicken(channel);
	}
	return rs_dial(channel);
}

/* A peer on this host would have only addresses that this end has too. */
static bool leads_back_here(const struct rs_channel *channel, const struct rs_rail *rail)
{
	if (rail->authenticated || !rs_hub_has_address(channel->hub, &rail->remote))
		return false;
	for (size_t i = 0; i < channel->contact_count; i++) {
		if (!rs_hub_has_address(channel->hub, &channel->contacts[i].ip))
			return true;
	}
	return false;
}

bool rs_dial_is_answered(const struct rs_channel *channel)
{
	rs_list_for_each(attempt, &channel->calls, struct rs_attempt, node) {
		/* A stranger at the address takes the call too, but is found out at once. */
		if (!attempt->rail ||
		    (attempt->answered && channel->age - attempt->started >= URGENT_PERIOD / 2 &&
		     !leads_back_here(channel, attempt->rail)))
			return true;
	}
	return false;
}
