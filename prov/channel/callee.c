/* callee.c: checking a caller, and finding or making the channel that its path belongs to. */
#include "channel/callee.h"

#include <errno.h>

#include "base/log.h"
#include "channel/caller.h"
#include "channel/lane.h"
#include "channel/park.h"

/* Callers that say nothing cost so much and no more. A true peer that is cut off calls again. */
#define CALLER_LIMIT 1024
#define CALLER_PATIENCE (20 * RS_SECOND)
#define JUNK_LOG_PERIOD RS_SECOND

static void free_handshake(struct rs_handshake *handshake)
{
	if (handshake->knock)
		handshake->knock->handshake = NULL;
	else
		handshake->hub->caller_count--;
	rs_list_remove(&handshake->node);
	rs_timer_set(&handshake->hub->site->agenda, &handshake->expiry, RS_NEVER);
	free(handshake);
}

void rs_callee_hang_up(struct rs_handshake *handshake)
{
	handshake->path->ops->close(handshake->path, false);
	free_handshake(handshake);
}

void rs_callee_close_all(struct rs_hub *hub)
{
	rs_list_for_each_safe(handshake, &hub->callers, struct rs_handshake, node)
		rs_callee_hang_up(handshake);
}

void rs_callee_forget(struct rs_hub *hub, const struct rs_channel_id *id)
{
	rs_list_for_each(handshake, &hub->callers, struct rs_handshake, node)
		handshake->stale |= !memcmp(&handshake->transcript.hello.channel, id, sizeof(*id));
}

void rs_callee_conclude(struct rs_handshake *handshake, uint8_t verdict,
			const struct rs_introduction *card)
{
	rs_seal_send(handshake->path, &handshake->transcript, RS_SEAL_CALLEE, verdict, card);
	handshake->path->ops->close(handshake->path, true);
	free_handshake(handshake);
}

static const char *origin_of(const struct rs_path *path, char text[RS_IP_TEXT_SIZE])
{
	return path->ops->spans_hosts ? rs_ip_format(&path->remote, text) : "this host";
}

static void turn_away(struct rs_handshake *handshake, uint8_t verdict)
{
	static const struct rs_introduction blank;
	char address[RS_IP_TEXT_SIZE];

	if (verdict == RS_VERDICT_WRONG_KEY && rs_seal_may_complain(handshake->hub))
		rs_log_user("turned away caller %08x at %s, which did not prove that it belongs to "
			    "this job: if it does, give both ends the same auth key "
			    "(FI_RIPSTOP_AUTH_KEY_FILE)",
			    rs_identity_short(&handshake->transcript.hello.greeting.identity),
			    origin_of(handshake->path, address));
	rs_callee_conclude(handshake, verdict, &blank);
}

static void hang_up_on_junk(struct rs_handshake *handshake)
{
	struct rs_hub *hub = handshake->hub;
	char address[RS_IP_TEXT_SIZE];

	if (rs_hub_may_log(hub, &hub->junk_quiet_until, JUNK_LOG_PERIOD))
		rs_log_info("hung up on a caller at %s that is no Ripstop",
			    origin_of(handshake->path, address));
	rs_callee_hang_up(handshake);
}

static void take_hello(struct rs_handshake *handshake, struct rs_reader reader)
{
	struct rs_transcript *transcript = &handshake->transcript;
	struct rs_path *path = handshake->path;
	struct rs_wire_greeting greeting;
	struct rs_reader again = reader;

	if (!rs_reader_take(&reader, &greeting, sizeof(greeting)) ||
	    greeting.magic != RS_WIRE_MAGIC) {
		hang_up_on_junk(handshake);
		return;
	}
	rs_seal_greet(handshake->hub, &transcript->challenge);
	path->ops->send(path, &transcript->challenge, sizeof(transcript->challenge), RS_SEND_SOON);
	handshake->challenged = true;
	if (!rs_seal_agree(handshake->hub, &greeting) ||
	    !rs_reader_take(&again, &transcript->hello, sizeof(transcript->hello))) {
		path->ops->close(path, true);
		free_handshake(handshake);
	}
}

static bool is_offered(const struct rs_handshake *handshake)
{
	const struct rs_hub *hub = handshake->hub;
	const struct rs_path *path = handshake->path;
	uint8_t purpose = handshake->transcript.hello.purpose;

	if (path->ops->spans_hosts && !rs_hub_has_address(hub, &path->local))
		return false;
	if (hub->kind == RS_HUB_PASSIVE)
		return purpose == RS_PURPOSE_CONNECT && !hub->closing;
	if (!rs_hub_may_carry(hub, path->link))
		return false;
	return purpose == RS_PURPOSE_JOIN ||
	       (purpose == RS_PURPOSE_OPEN && hub->kind != RS_HUB_CONNECTED) ||
	       (purpose == RS_PURPOSE_OPEN_SERVICE && hub->kind == RS_HUB_SERVICE);
}

/*
 * Whether a call to open is for the same channel as this end's own. Once this end has sent a proof,
 * the peer may have opened on the strength of it. Only an end that calls by a secret name is sure
 * to see that the two calls cross, so any other pair of calls makes two channels.
 */
static bool crosses(const struct rs_channel *channel, const struct rs_wire_hello *hello)
{
	/* Both ends have it, even if there was no memory for its first path. */
	if (channel->purpose == RS_PURPOSE_JOIN)
		return false;
	return !channel->proved ||
	       (channel->purpose == RS_PURPOSE_OPEN && hello->purpose == RS_PURPOSE_OPEN);
}

/* Both ends rank two calls that cross alike, and exactly one gives way. */
static bool own_call_wins(const struct rs_channel *channel)
{
	return channel->proved &&
	       memcmp(&channel->hub->identity, &channel->identity, sizeof(channel->identity)) < 0;
}

/* A lossless path is its channel's only one, ever. If two calls may give one, the lead's wins. */
static bool has_no_place_for(const struct rs_channel *channel, const struct rs_path *path)
{
	bool lossless = path->ops->lossless;

	if (channel->opened)
		return lossless || (channel->primary && channel->primary->path->ops->lossless);
	rs_list_for_each(attempt, &channel->calls, struct rs_attempt, node) {
		if (channel->lead && attempt->challenged &&
		    (lossless || attempt->path->ops->lossless))
			return true;
	}
	return false;
}

/* Returns the verdict for a path of a channel that this end knows. */
static uint8_t judge_join(const struct rs_handshake *handshake, const struct rs_channel *channel)
{
	if (memcmp(channel->key, handshake->transcript.key, sizeof(channel->key)) != 0)
		return RS_VERDICT_NO_CHANNEL;
	return has_no_place_for(channel, handshake->path) ? RS_VERDICT_CROSSED : RS_VERDICT_WELCOME;
}

static uint8_t judge_opening(const struct rs_handshake *handshake, struct rs_channel **found)
{
	const struct rs_transcript *transcript = &handshake->transcript;
	struct rs_hub *hub = handshake->hub;
	struct rs_channel *channel = rs_hub_find(hub, &transcript->hello.greeting.identity);

	if (hub->closing || handshake->stale)
		return RS_VERDICT_NO_CHANNEL;
	/* The proof of the call that lost may arrive after the verdict of the one that won. */
	if (channel &&
	    !memcmp(&channel->yielded, &transcript->hello.channel, sizeof(channel->yielded)))
		return RS_VERDICT_CROSSED;
	/* A peer that has a channel may open another, if it knows this end by two names. */
	if (!channel || !crosses(channel, &transcript->hello))
		channel = hub->events->make_channel(hub);
	else if (own_call_wins(channel))
		return RS_VERDICT_CROSSED;
	if (!channel)
		return RS_VERDICT_CROSSED;
	channel->yielded = channel->id;
	rs_channel_set_id(channel, &transcript->hello.channel, transcript->key);
	channel->lead = false;
	*found = channel;
	return RS_VERDICT_WELCOME;
}

static void welcome(struct rs_handshake *handshake, struct rs_channel *channel,
		    const struct rs_introduction *caller)
{
	struct rs_wire_hello hello = handshake->transcript.hello;
	struct rs_path *path = handshake->path;
	struct rs_introduction own;

	if (!rs_channel_meet(channel, caller)) {
		rs_callee_hang_up(handshake);
		return;
	}
	channel->proved = true;
	rs_channel_introduce(channel, &own);
	rs_seal_send(path, &handshake->transcript, RS_SEAL_CALLEE, RS_VERDICT_WELCOME, &own);
	free_handshake(handshake);
	rs_lane_attach(channel, path, hello.epoch, hello.stream);
}

static void knock(struct rs_handshake *handshake, const struct rs_introduction *caller)
{
	struct rs_invitation invitation = {
		.id = handshake->transcript.hello.channel,
		.caller = *caller,
		.local = handshake->path->local,
		.remote = handshake->path->remote,
	};

	memcpy(invitation.key, handshake->transcript.key, sizeof(invitation.key));
	rs_knock_arrive(handshake->hub, handshake, &invitation);
}

static void take_proof(struct rs_handshake *handshake, struct rs_reader reader)
{
	struct rs_transcript *transcript = &handshake->transcript;
	const struct rs_wire_hello *hello = &transcript->hello;
	struct rs_hub *hub = handshake->hub;
	struct rs_channel *channel = rs_hub_find_id(hub, &hello->channel);
	struct rs_introduction caller;
	uint8_t verdict;

	if (!is_offered(handshake)) {
		turn_away(handshake, RS_VERDICT_NOT_OFFERED);
		return;
	}
	if (hello->purpose != RS_PURPOSE_JOIN) {
		rs_seal_derive_key(transcript->key,
				   hello->purpose == RS_PURPOSE_OPEN ? hub->secret : NULL,
				   &hub->auth_key, &hello->channel);
	} else if (channel) {
		memcpy(transcript->key, channel->key, sizeof(transcript->key));
	} else {
		turn_away(handshake, RS_VERDICT_NO_CHANNEL);
		return;
	}
	if (!rs_seal_open(transcript, RS_SEAL_CALLER, reader.next, reader.left, &verdict,
			  &caller) ||
	    !rs_identity_equal(&caller.identity, &hello->greeting.identity)) {
		turn_away(handshake, RS_VERDICT_WRONG_KEY);
		return;
	}
	if (hello->purpose == RS_PURPOSE_CONNECT) {
		knock(handshake, &caller);
		return;
	}
	verdict = channel ? judge_join(handshake, channel) : judge_opening(handshake, &channel);
	if (verdict == RS_VERDICT_WELCOME)
		welcome(handshake, channel, &caller);
	else
		turn_away(handshake, verdict);
}

static void on_frame(struct rs_path *path, const void *bytes, size_t length)
{
	struct rs_handshake *handshake = path->owner;
	struct rs_reader reader = { bytes, length };

	if (handshake->knock)
		rs_callee_hang_up(handshake);
	else if (handshake->challenged)
		take_proof(handshake, reader);
	else
		take_hello(handshake, reader);
}

static void on_broken(struct rs_path *path, int error)
{
	if (error == EPROTO)
		hang_up_on_junk(path->owner);
	else
		rs_callee_hang_up(path->owner);
}

static void on_expiry(struct rs_timer *timer)
{
	rs_callee_hang_up(rs_container_of(timer, struct rs_handshake, expiry));
}

void rs_callee_begin(struct rs_link *link, struct rs_path *path)
{
	static const struct rs_path_events events = RS_HANDSHAKE_EVENTS(on_frame, on_broken);
	struct rs_hub *hub = link->owner;
	struct rs_handshake *handshake = NULL;

	rs_park_make_room(hub->site);
	if (rs_stock_refill(&hub->site->stock))
		handshake = calloc(1, sizeof(*handshake));
	if (!handshake) {
		path->ops->close(path, false);
		return;
	}
	if (hub->caller_count == CALLER_LIMIT)
		rs_callee_hang_up(rs_list_first(&hub->callers, struct rs_handshake, node));
	handshake->hub = hub;
	handshake->path = path;
	handshake->transcript.began_at = hub->site->agenda.now;
	rs_list_append(&hub->callers, &handshake->node);
	hub->caller_count++;
	rs_timer_init(&handshake->expiry, on_expiry);
	rs_timer_hasten(&hub->site->agenda, &handshake->expiry, CALLER_PATIENCE);
	path->owner = handshake;
	path->events = &events;
}
