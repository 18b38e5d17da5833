/* caller.c: proving to a callee who calls, and acting on its verdict. */
#include "channel/caller.h"

#include <errno.h>
#include <rdma/fi_errno.h>

#include "base/log.h"
#include "channel/close.h"
#include "channel/dial.h"
#include "channel/lane.h"
#include "channel/rail.h"
#include "channel/watch.h"

static void free_attempt(struct rs_attempt *attempt)
{
	attempt->channel->hub->redials -= attempt->redial;
	attempt->channel->hub->site->far_paths -= !!attempt->rail;
	rs_list_remove(&attempt->node);
	free(attempt);
}

void rs_caller_hang_up(struct rs_attempt *attempt)
{
	attempt->path->ops->close(attempt->path, false);
	free_attempt(attempt);
}

static void fail(struct rs_attempt *attempt, int error)
{
	struct rs_channel *channel = attempt->channel;
	struct rs_rail *rail = attempt->rail;

	rs_caller_hang_up(attempt);
	rs_dial_failed(channel, rail, error);
}

static void give_up(struct rs_channel *channel, const char *why)
{
	char peer[RS_NAME_TEXT_SIZE];

	rs_log_user("cannot reach peer %s: %s", rs_channel_describe(channel, peer), why);
	rs_channel_end(channel, FI_RIPSTOP_CAUSE_PEER_REFUSED);
}

/* A service is whoever answers. Returns false if a better link to it is being tried instead. */
static bool meet_service(struct rs_attempt *attempt, const struct rs_identity *identity)
{
	struct rs_channel *channel = attempt->channel;

	if (!channel->identified || !rs_identity_equal(&channel->identity, identity)) {
		channel->identity = *identity;
		channel->identified = true;
		channel->near_failures = 0;
		channel->near_at = 0;
	}
	if (!attempt->rail)
		return true;
	if (rs_dial_near(channel))
		return false;
	if (rs_hub_may_carry(channel->hub, attempt->path->link))
		return true;
	if (rs_hub_far_links(channel->hub, NULL))
		fail(attempt, EPROTONOSUPPORT);
	else
		give_up(channel, "it is not on this host, and FI_RIPSTOP_LINKS leaves out tcp");
	return false;
}

/* Returns whether the call goes on. */
static bool check_callee(struct rs_attempt *attempt, const struct rs_wire_greeting *challenge)
{
	struct rs_channel *channel = attempt->channel;
	const struct rs_path *path = attempt->path;

	if (path->ops->spans_hosts && !rs_hub_has_address(channel->hub, &path->local)) {
		fail(attempt, EADDRNOTAVAIL);
		return false;
	}
	if (channel->purpose == RS_PURPOSE_CONNECT && !channel->identified)
		return true;
	if (channel->service && channel->purpose == RS_PURPOSE_OPEN_SERVICE)
		return meet_service(attempt, &challenge->identity);
	if (rs_identity_equal(&channel->identity, &challenge->identity))
		return true;
	/* Another endpoint where a service once answered has taken its place. */
	if (channel->service && attempt->rail && attempt->rail->called_by_name)
		rs_channel_end(channel, FI_RIPSTOP_CAUSE_PEER_DIED);
	else
		fail(attempt, RS_EOTHER_ENDPOINT);
	return false;
}

static void take_challenge(struct rs_attempt *attempt, struct rs_reader reader)
{
	struct rs_wire_greeting *challenge = &attempt->transcript.challenge;
	struct rs_channel *channel = attempt->channel;
	struct rs_introduction own;

	if (!rs_reader_take(&reader, challenge, sizeof(*challenge)) ||
	    challenge->magic != RS_WIRE_MAGIC) {
		fail(attempt, RS_EOTHER_PROGRAM);
		return;
	}
	if (!rs_seal_agree(channel->hub, challenge)) {
		fail(attempt, RS_EOTHER_VERSION);
		return;
	}
	if (!check_callee(attempt, challenge))
		return;
	/* Only one call at a time may open a channel, so the race ends here. */
	if (!channel->opened) {
		rs_dial_stop(channel, attempt);
		channel->proved |= channel->purpose != RS_PURPOSE_CONNECT;
	}
	attempt->challenged = attempt->answered = true;
	/* Its wait in the callee's backlog says nothing of a verdict that was lost. */
	if (!attempt->overdue)
		attempt->ringing_time += channel->age - attempt->started;
	rs_channel_introduce(channel, &own);
	rs_seal_send(attempt->path, &attempt->transcript, RS_SEAL_CALLER, 0, &own);
}

/* The accepting endpoint can be reached where its passive endpoint was, whatever it lists. */
static void join_acceptor(struct rs_attempt *attempt, struct rs_introduction *acceptor)
{
	struct rs_channel *channel = attempt->channel;
	size_t at = 0;

	while (at < acceptor->contact_count &&
	       !rs_ip_equal(&acceptor->contacts[at].ip, &attempt->path->remote))
		at++;
	if (at == acceptor->contact_count && at < RS_CONTACT_LIMIT)
		acceptor->contacts[acceptor->contact_count++] = (struct rs_wire_contact){
			.ip = attempt->path->remote,
			.device = UINT8_MAX,
			.role = RS_RAIL_NORMAL,
			.links = 1U << attempt->path->ops->id,
		};
	rs_dial_stop(channel, NULL);
	rs_rail_free_all(channel);
	channel->purpose = RS_PURPOSE_JOIN;
	if (rs_channel_set_data(channel, NULL, 0) && rs_channel_meet(channel, acceptor))
		rs_dial(channel);
}

static void join(struct rs_attempt *attempt, const struct rs_introduction *callee)
{
	struct rs_wire_hello hello = attempt->transcript.hello;
	struct rs_channel *channel = attempt->channel;
	struct rs_path *path = attempt->path;

	if (!rs_channel_meet(channel, callee))
		return;
	free_attempt(attempt);
	rs_lane_attach(channel, path, hello.epoch, hello.stream);
}

static void take_refusal(struct rs_attempt *attempt, uint8_t verdict)
{
	struct rs_channel *channel = attempt->channel;

	/* A callee that is closing may have messages to deliver by a call of its own. */
	if (verdict == RS_VERDICT_NO_CHANNEL)
		channel->proved = false;
	if (verdict == RS_VERDICT_WRONG_KEY && !channel->opened)
		give_up(channel, "the two ends have different auth keys: see "
				 "FI_RIPSTOP_AUTH_KEY_FILE at both");
	/* The peer has ended the channel, so it is past caring for what is left. */
	else if (verdict == RS_VERDICT_NO_CHANNEL && channel->state == RS_CHANNEL_CLOSING)
		rs_channel_end(channel, FI_RIPSTOP_CAUSE_PEER_CLOSED);
	else if (verdict == RS_VERDICT_NO_CHANNEL && channel->retiring)
		rs_close_retired(channel);
	else
		fail(attempt, verdict == RS_VERDICT_NOT_OFFERED ? RS_ENOT_OFFERED : ECONNREFUSED);
}

static void take_verdict(struct rs_attempt *attempt, struct rs_reader reader)
{
	struct rs_channel *channel = attempt->channel;
	struct rs_introduction callee;
	uint8_t verdict;

	if (!rs_seal_open(&attempt->transcript, RS_SEAL_CALLEE, reader.next, reader.left, &verdict,
			  &callee)) {
		take_refusal(attempt, verdict);
	} else if (verdict == RS_VERDICT_REJECTED) {
		channel->rejected = true;
		if (rs_channel_set_data(channel, callee.data, callee.data_length))
			rs_channel_end(channel, FI_RIPSTOP_CAUSE_PEER_REFUSED);
	} else if (verdict != RS_VERDICT_WELCOME) {
		fail(attempt, EAGAIN);
	} else if (attempt->transcript.hello.purpose == RS_PURPOSE_CONNECT) {
		join_acceptor(attempt, &callee);
	} else {
		join(attempt, &callee);
	}
}

static void on_frame(struct rs_path *path, const void *bytes, size_t length)
{
	struct rs_attempt *attempt = path->owner;
	struct rs_reader reader = { bytes, length };

	if (attempt->challenged)
		take_verdict(attempt, reader);
	else
		take_challenge(attempt, reader);
}

static void on_broken(struct rs_path *path, int error)
{
	fail(path->owner, error);
}

/*
 * On one switch the answers may come to another interface, so every fourth call is left to the
 * routes. Elsewhere those would lead through another network, which would pass for this rail.
 */
static bool is_bound(const struct rs_site *site, const struct rs_rail *rail)
{
	if (!rail->binds || !rail->device)
		return false;
	return rail->failures % 4 != 3 ||
	       !(rs_site_is_ambiguous(site, rail->device, &rail->local) ||
		 rs_site_is_ambiguous(site, rail->device, &rail->remote));
}

int rs_caller_begin(struct rs_channel *channel, struct rs_link *link, struct rs_rail *rail,
		    struct rs_attempt **made)
{
	static const struct rs_path_events events = RS_HANDSHAKE_EVENTS(on_frame, on_broken);
	struct rs_call call = { .identity = &channel->identity, .port = channel->port };
	struct rs_attempt *attempt = calloc(1, sizeof(*attempt));
	struct rs_wire_hello *hello;
	int error;

	/* That is no reason to turn from this host's link to a worse one. */
	if (!attempt)
		return rail ? -FI_ENOMEM : -FI_EAGAIN;
	if (rail) {
		call.local = rail->local;
		call.remote = rail->remote;
		if (is_bound(channel->hub->site, rail))
			call.device = rail->device->index;
		call.small_packets = rs_channel_agenda(channel)->now < rail->small_until;
	}
	error = link->ops->dial(link, &call, &attempt->path);
	if (error) {
		free(attempt);
		return error;
	}
	attempt->path->small_packets = call.small_packets;
	attempt->channel = channel;
	attempt->rail = rail;
	attempt->started = channel->age;
	attempt->transcript.began_at = rs_channel_agenda(channel)->now;
	attempt->path->owner = attempt;
	attempt->path->events = &events;
	rs_list_append(&channel->calls, &attempt->node);
	channel->hub->site->far_paths += !!rail;

	/* The last bit keeps the epochs of the two ends apart. */
	channel->newest_epoch = ((channel->newest_epoch | 1) + 1) | channel->lead;
	hello = &attempt->transcript.hello;
	rs_seal_greet(channel->hub, &hello->greeting);
	hello->channel = channel->id;
	hello->epoch = channel->newest_epoch;
	hello->purpose = channel->purpose;
	hello->stream = rail ? rail->stream : 0;
	memcpy(attempt->transcript.key, channel->key, sizeof(channel->key));
	attempt->path->ops->send(attempt->path, hello, sizeof(*hello), RS_SEND_SOON);
	rs_watch_quicken(channel);
	*made = attempt;
	return 0;
}
