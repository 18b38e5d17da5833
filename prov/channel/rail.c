/* rail.c: a channel's rails, and how they follow their lanes, their devices and the peer's news. */
#include "channel/rail.h"

#include <stdio.h>

#include "channel/caller.h"
#include "channel/dial.h"
#include "channel/role.h"
#include "channel/watch.h"

/* A lane that dies younger than this has flapped, and its rail waits twice as long each time. */
#define STEADY_AGE (10 * RS_SECOND)
#define FIRST_DAMPING (100 * RS_MILLISECOND)
#define MOST_FLAPS 8
/* Traffic that has only a worse rail to go by loses more by waiting than by another failover. */
#define MOST_FLAPS_IF_MISSED 3
/* Large packets are tried again after so long, and after eight times as long if they get lost. */
#define FIRST_SMALL_SPELL (60 * RS_SECOND)
#define MOST_SMALL_SPELLS 3
/* The last of so many calls may not be bound to the device. */
#define GUESS_TRIES 4

static void set_device(struct rs_rail *rail, struct rs_device *device)
{
	if (device)
		rs_device_hold(device);
	if (rail->device)
		rs_device_release(rail->device);
	rail->device = device;
}

struct rs_rail *rs_rail_get(struct rs_channel *channel, struct rs_link *link,
			    const struct rs_ip *local, const struct rs_ip *remote, uint8_t stream)
{
	const struct rs_local *known = rs_site_find_local(channel->hub->site, local);
	struct rs_rail *found = NULL;
	size_t count = 0;

	rs_list_for_each(rail, &channel->rails, struct rs_rail, node) {
		if (rail->link == link && rail->stream == stream &&
		    rs_ip_equal(&rail->local, local) && rs_ip_equal(&rail->remote, remote))
			found = rail;
		count++;
	}
	if (!found) {
		found = count < RS_RAIL_LIMIT ? malloc(sizeof(*found)) : NULL;
		if (!found)
			return NULL;
		*found = (struct rs_rail){
			.link = link,
			.local = *local,
			.remote = *remote,
			.stream = stream,
			.role = RS_RAIL_NORMAL,
		};
		rs_list_append(&channel->rails, &found->node);
	}
	/* An address can move from one interface to another. */
	if (known)
		set_device(found, known->device);
	return found;
}

const char *rs_rail_obstacle(const struct rs_rail *rail)
{
	if (rail->device && !rail->device->up)
		return "the interface is down";
	if (rail->device && rail->link->ops->needs_rdma && !rail->device->rdma)
		return "its RDMA port is down or gone";
	return NULL;
}

static void drop_calls(struct rs_channel *channel, const struct rs_rail *rail)
{
	rs_list_for_each_safe(attempt, &channel->calls, struct rs_attempt, node) {
		if (attempt->rail == rail)
			rs_caller_hang_up(attempt);
	}
}

void rs_rail_free(struct rs_channel *channel, struct rs_rail *rail)
{
	drop_calls(channel, rail);
	set_device(rail, NULL);
	rs_list_remove(&rail->node);
	free(rail);
}

void rs_rail_free_all(struct rs_channel *channel)
{
	rs_list_for_each_safe(rail, &channel->rails, struct rs_rail, node)
		rs_rail_free(channel, rail);
	channel->planned = channel->desperate = false;
}

void rs_rail_attached(struct rs_channel *channel, struct rs_rail *rail, struct rs_lane *lane)
{
	rail->lane = lane;
	rail->authenticated = rail->wanted = true;
	rail->fruitless = false;
	if (!channel->opened && channel->lead) {
		rail->called_by_name = true;
		channel->hub->site->last_opened_on = rail->local;
	}
	rail->calls = rail->failures = rail->unanswered = 0;
	rail->error = 0;
	channel->planned = false;
	/* The peer lives, whatever the other rails have met with. */
	rs_list_for_each(other, &channel->rails, struct rs_rail, node)
		other->refused = other->refusing = false;
	/* A call that is past its proof may be the one that the peer keeps. */
	rs_list_for_each_safe(attempt, &channel->calls, struct rs_attempt, node) {
		if (attempt->rail == rail && !attempt->challenged)
			rs_caller_hang_up(attempt);
	}
}

void rs_rail_recovered(struct rs_channel *channel, const struct rs_lane *lane)
{
	if (lane->rail->device)
		rs_site_tell_recovery(channel->hub->site, lane->rail->device);
}

void rs_rail_stuck(struct rs_channel *channel, const struct rs_lane *lane, const char *why)
{
	if (lane->rail->device)
		rs_site_tell_failure(channel->hub->site, lane->rail->device, lane->born, why);
}

static bool has_equal(const struct rs_lane *lane)
{
	rs_list_for_each(other, &lane->channel->lanes, struct rs_lane, node) {
		if (other != lane && rs_role_is_about_as_good(other->rail, lane->rail))
			return true;
	}
	return false;
}

void rs_rail_failed(struct rs_channel *channel, const struct rs_lane *lane, const char *why)
{
	uint64_t now = rs_channel_agenda(channel)->now;
	struct rs_rail *rail = lane->rail;
	unsigned int flaps;

	if (now - lane->born >= STEADY_AGE)
		rail->flaps = 0;
	else if (rail->flaps < MOST_FLAPS)
		rail->flaps++;
	flaps = rs_min(rail->flaps, has_equal(lane) ? MOST_FLAPS : MOST_FLAPS_IF_MISSED);
	rail->leisure_at = now + rs_dial_jitter(channel, FIRST_DAMPING << flaps);
	if (lane->proven && now - lane->born >= STEADY_AGE)
		rail->small_until = 0;
	if (!why)
		return;
	rs_site_observe(channel->hub->site, RS_INCIDENT_PATH_FAILED, rail->device, channel, why);
	rs_rail_stuck(channel, lane, why);
}

void rs_rail_doubt(struct rs_channel *channel, struct rs_rail *rail)
{
	size_t count = 0;

	if (!rail->guessed || rail->fruitless || rail->authenticated ||
	    rail->failures < GUESS_TRIES)
		return;
	rs_list_for_each(other, &channel->rails, struct rs_rail, node)
		count++;
	/* The search must leave room for rails that work, and for last resorts. */
	if (count >= RS_RAIL_LIMIT / 2)
		return;
	rail->fruitless = true;
	channel->planned = false;
}

void rs_rail_lost_large_packet(struct rs_channel *channel, struct rs_rail *rail)
{
	uint64_t now = rs_channel_agenda(channel)->now;

	if (now < rail->small_until)
		return;
	rail->small_until = now + (FIRST_SMALL_SPELL << 3 * rail->small_spells);
	rail->small_spells += rail->small_spells < MOST_SMALL_SPELLS;
}

bool rs_rail_all_refuse(const struct rs_channel *channel)
{
	bool any_known = false, any_plain = false, any = false;

	rs_list_for_each(rail, &channel->rails, struct rs_rail, node) {
		any_known |= rail->authenticated;
		any_plain |=
			rs_hub_may_carry(channel->hub, rail->link) && !rail->link->ops->needs_rdma;
	}
	rs_list_for_each(rail, &channel->rails, struct rs_rail, node) {
		/* Behind an interface that is only switched off, the peer may well live. */
		bool dormant = rail->device && !rail->device->enabled && !rail->device->gone;

		if (!(rail->wanted || dormant) || rail->authenticated != any_known)
			continue;
		/* A host that has no RDMA does not refuse such a call: it never hears it. */
		if (!any_known && any_plain && rail->link->ops->needs_rdma)
			continue;
		if (!rail->refusing)
			return false;
		any = true;
	}
	return any && channel->planned;
}

const char *rs_rail_refusal_text(int error)
{
	switch (error) {
	case ECONNREFUSED:
		return "Connection refused";
	case RS_EOTHER_PROGRAM:
		return "another program answers";
	case RS_EOTHER_ENDPOINT:
		return "another endpoint answers";
	case RS_EOTHER_VERSION:
		return "no wire version in common";
	case RS_ENOT_OFFERED:
		return "it takes no such call there: see its FI_RIPSTOP_IFACE and FI_RIPSTOP_LINKS";
	default:
		return NULL;
	}
}

const char *rs_rail_result(const struct rs_rail *rail)
{
	if (rs_rail_obstacle(rail))
		return rail->device->up ? "the local RDMA port is down"
					: "the local interface is down";
	if (!rail->error)
		return "no answer";
	return rs_rail_refusal_text(rail->error) ?: strerror(rail->error);
}

const char *rs_rail_describe_all(const struct rs_channel *channel, char *text, size_t size)
{
	size_t used = 0;

	snprintf(text, size, "no address to try");
	rs_list_for_each(rail, &channel->rails, struct rs_rail, node) {
		char address[RS_IP_TEXT_SIZE];

		if (rail->stream || used >= size)
			continue;
		used += (size_t)snprintf(text + used, size - used, "%s%s%s: %s", used ? "; " : "",
					 rs_ip_format(&rail->remote, address),
					 rail->link->ops->needs_rdma ? " by RDMA" : "",
					 rs_rail_result(rail));
	}
	return text;
}

static bool has_rails(const struct rs_channel *channel)
{
	return channel->state != RS_CHANNEL_ENDED && !rs_list_empty(&channel->rails);
}

void rs_rail_tell_contacts(struct rs_channel *channel)
{
	struct rs_wire_contact contacts[RS_CONTACT_LIMIT];
	struct rs_wire_head head = {
		.type = RS_FRAME_CONTACTS,
		.detail = rs_hub_contacts(channel->hub, contacts),
	};

	if (!has_rails(channel))
		return;
	if (channel->opened)
		rs_channel_send(channel, &head, sizeof(head), contacts,
				head.detail * sizeof(contacts[0]));
	channel->planned = false;
	rs_watch_soon(channel);
}

/* Something that may have healed a rail has happened, so its failed calls are forgotten. */
static void try_afresh(struct rs_channel *channel, struct rs_rail *rail)
{
	uint64_t now = rs_channel_agenda(channel)->now;

	rail->failures = 0;
	rail->fruitless = false;
	rail->urgent_at = now;
	rail->leisure_at = rs_min(rail->leisure_at, now + (FIRST_DAMPING << rail->flaps));
}

void rs_rail_device_changed(struct rs_channel *channel, const struct rs_device *device,
			    enum rs_device_event event)
{
	if (!has_rails(channel))
		return;
	rs_list_for_each(rail, &channel->rails, struct rs_rail, node) {
		const char *why = rs_rail_obstacle(rail);

		if (!rail->device || rail->device != device)
			continue;
		if (!why && !rs_site_find_local(channel->hub->site, &rail->local))
			why = "its address is gone";
		if (why)
			drop_calls(channel, rail);
		if (why && rail->lane)
			rs_lane_abandon(rail->lane, why);
		if (event == RS_DEVICE_UP || event == RS_DEVICE_RDMA)
			try_afresh(channel, rail);
	}
	if (device->up)
		rs_rail_tell_contacts(channel);
	channel->planned = false;
	rs_watch_soon(channel);
}

void rs_rail_on_contacts(struct rs_channel *channel, struct rs_reader *reader)
{
	struct rs_wire_contact *contacts = NULL;
	size_t length = reader->left;
	struct rs_wire_head head;

	if (!rs_reader_take(reader, &head, sizeof(head)) || head.detail > RS_CONTACT_LIMIT ||
	    head.detail * sizeof(*contacts) > reader->left) {
		rs_channel_violation(channel, "a bad list of addresses");
		return;
	}
	/* It is new work: an address may name a stranger, whose held offers are then fetched. */
	if (channel->hub->events->has_memory(channel))
		contacts = calloc(rs_max(head.detail, 1), sizeof(*contacts));
	if (!contacts) {
		rs_channel_put_back(channel, length);
		return;
	}
	rs_reader_take(reader, contacts, head.detail * sizeof(*contacts));
	rs_channel_adopt_contacts(channel, contacts, head.detail);
	channel->told_at = rs_channel_agenda(channel)->now;
	rs_list_for_each(rail, &channel->rails, struct rs_rail, node)
		try_afresh(channel, rail);
	rs_watch_soon(channel);
	channel->hub->events->readdressed(channel);
}
