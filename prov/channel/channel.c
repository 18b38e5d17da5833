/* channel.c: making a channel, and what it knows of its peer. */
#include "channel/channel.h"

#include "channel/close.h"
#include "channel/dial.h"
#include "channel/lane.h"
#include "channel/seal.h"
#include "channel/watch.h"

/* An acceptor gives the caller this long to join before it calls back. */
#define CALL_BACK_DELAY (500 * RS_MILLISECOND)

void rs_channel_init(struct rs_channel *channel, struct rs_hub *hub)
{
	*channel = (struct rs_channel){
		.hub = hub,
		.eager_size = RS_INJECT_SIZE,
		.peer_rank = RS_NO_RANK,
		.ticked_at = hub->site->agenda.now,
	};
	rs_list_init(&channel->transfers);
	rs_list_init(&channel->outflow);
	rs_list_init(&channel->orphans);
	rs_list_init(&channel->resends);
	rs_list_init(&channel->undecided);
	rs_list_init(&channel->lanes);
	rs_list_init(&channel->rails);
	rs_list_init(&channel->calls);
	rs_list_init(&channel->parkable_node);
	rs_credit_init(channel);
	rs_watch_init(channel);
	rs_close_init(channel);
	rs_list_append(&hub->channels, &channel->node);
	hub->channel_count++;
}

static void set_identity(struct rs_channel *channel, const struct rs_identity *identity)
{
	channel->identity = *identity;
	channel->identified = true;
	if (channel->listed_by_identity)
		return;
	rs_table_insert(&channel->hub->by_identity, &channel->by_identity,
			rs_identity_hash(identity));
	channel->listed_by_identity = true;
}

void rs_channel_set_id(struct rs_channel *channel, const struct rs_channel_id *id,
		       const uint8_t key[32])
{
	if (channel->listed_by_id)
		rs_table_remove(&channel->hub->by_id, &channel->by_id);
	channel->id = *id;
	memcpy(channel->key, key, sizeof(channel->key));
	rs_table_insert(&channel->hub->by_id, &channel->by_id, rs_hash_bytes(id, sizeof(*id)));
	channel->listed_by_id = true;
}

void rs_channel_unlist(struct rs_channel *channel)
{
	if (channel->listed_by_id)
		rs_table_remove(&channel->hub->by_id, &channel->by_id);
	if (channel->listed_by_identity)
		rs_table_remove(&channel->hub->by_identity, &channel->by_identity);
	channel->listed_by_id = channel->listed_by_identity = false;
}

/* Returns a copy, which is NULL if @size is 0. Sets *@failed and ends the channel if it cannot. */
static void *copy_or_end(struct rs_channel *channel, const void *bytes, size_t size, bool *failed)
{
	void *copy = size ? rs_stock_allocate(rs_channel_stock(channel), size) : NULL;

	*failed = size && !copy;
	if (*failed)
		rs_channel_end(channel, FI_RIPSTOP_CAUSE_NO_MEMORY);
	return copy ? memcpy(copy, bytes, size) : NULL;
}

void rs_channel_adopt_contacts(struct rs_channel *channel, struct rs_wire_contact *contacts,
			       size_t count)
{
	if (contacts != channel->contacts)
		free(channel->contacts);
	channel->contacts = contacts;
	channel->contact_count = count;
	channel->planned = false;
	if (!channel->first_known.count)
		rs_channel_peer_name(channel, &channel->first_known);
}

static bool set_contacts(struct rs_channel *channel, const struct rs_wire_contact *contacts,
			 size_t count)
{
	struct rs_wire_contact *copy = channel->contacts;
	size_t size = count * sizeof(*contacts);
	bool failed = false;

	if (count <= channel->contact_count)
		rs_copy(copy, contacts, size);
	else
		copy = copy_or_end(channel, contacts, size, &failed);
	if (!failed)
		rs_channel_adopt_contacts(channel, copy, count);
	return !failed;
}

void rs_channel_introduce(const struct rs_channel *channel, struct rs_introduction *own)
{
	bool knocks = channel->purpose == RS_PURPOSE_CONNECT;

	rs_introduction_make(own, channel->hub, channel->data, knocks ? channel->data_length : 0);
	own->yielded = channel->yielded;
}

bool rs_channel_meet(struct rs_channel *channel, const struct rs_introduction *peer)
{
	if (!channel->opened) {
		set_identity(channel, &peer->identity);
		if (channel->lead)
			channel->yielded = peer->yielded;
	}
	channel->peer_rank = peer->rank;
	channel->takes_long_frames = peer->features & RS_FEATURE_LONG_FRAMES;
	channel->port = peer->port;
	/* A frame on another rail may have overtaken the card, and is not sent again. */
	if (channel->told_at && channel->told_at >= peer->asked_at)
		return true;
	return set_contacts(channel, peer->contacts, peer->contact_count);
}

bool rs_channel_set_data(struct rs_channel *channel, const void *data, size_t length)
{
	bool failed;

	length = rs_min(length, RS_CONNECT_DATA_SIZE);
	free(channel->data);
	channel->data = copy_or_end(channel, data, length, &failed);
	channel->data_length = failed ? 0 : length;
	return !failed;
}

static void aim(struct rs_channel *channel, const struct rs_name *name, uint8_t purpose)
{
	struct rs_wire_contact contacts[RS_NAME_ADDRESS_LIMIT];
	struct rs_ip ips[RS_NAME_ADDRESS_LIMIT];
	size_t count = rs_name_addresses(name, ips);
	struct rs_channel_id id;
	uint8_t key[32];

	rs_hub_draw(channel->hub, &id, sizeof(id));
	rs_seal_derive_key(key, purpose == RS_PURPOSE_OPEN ? name->token : NULL,
			   &channel->hub->auth_key, &id);
	rs_channel_set_id(channel, &id, key);
	channel->lead = true;
	channel->purpose = purpose;
	channel->port = name->port;
	for (size_t i = 0; i < count; i++)
		contacts[i] =
			(struct rs_wire_contact){ .ip = ips[i], .device = i, .links = RS_ANY_LINK };
	set_contacts(channel, contacts, count);
}

void rs_channel_aim(struct rs_channel *channel, const struct rs_name *name)
{
	struct rs_identity identity;

	channel->service = !rs_name_identity(name, &identity);
	if (!channel->service)
		set_identity(channel, &identity);
	aim(channel, name,
	    name->kind == RS_NAME_SECRET ? RS_PURPOSE_OPEN : RS_PURPOSE_OPEN_SERVICE);
}

void rs_channel_aim_passive(struct rs_channel *channel, const struct rs_name *name,
			    const void *data, size_t length)
{
	channel->identified = rs_name_identity(name, &channel->identity);
	aim(channel, name, RS_PURPOSE_CONNECT);
	if (rs_channel_set_data(channel, data, length))
		rs_channel_call(channel, 0);
}

void rs_channel_aim_invited(struct rs_channel *channel, const struct rs_invitation *invitation)
{
	rs_channel_set_id(channel, &invitation->id, invitation->key);
	channel->purpose = RS_PURPOSE_JOIN;
	if (rs_channel_meet(channel, &invitation->caller))
		rs_channel_call(channel, CALL_BACK_DELAY);
}

RS_WARM void rs_channel_call(struct rs_channel *channel, uint64_t delay)
{
	if (channel->opened || channel->watched || channel->state == RS_CHANNEL_ENDED)
		return;
	if (delay) {
		rs_timer_hasten(rs_channel_agenda(channel), &channel->timer, delay);
		return;
	}
	rs_watch_quicken(channel);
	rs_dial(channel);
}

void rs_channel_peer_name(const struct rs_channel *channel, struct rs_name *name)
{
	if (channel->state == RS_CHANNEL_ENDED) {
		*name = channel->first_known;
		return;
	}
	if (channel->identified)
		rs_name_init(name, RS_NAME_IDENTITY, channel->identity.bytes, channel->port);
	else
		rs_name_init(name, RS_NAME_SERVICE, NULL, channel->port);
	for (size_t i = 0; i < channel->contact_count; i++)
		rs_name_add(name, &channel->contacts[i].ip);
}

const char *rs_channel_describe(const struct rs_channel *channel, char text[RS_NAME_TEXT_SIZE])
{
	struct rs_name name;

	rs_channel_peer_name(channel, &name);
	return rs_name_describe(&name, text);
}

size_t rs_channel_peer_addresses(const struct rs_channel *channel,
				 struct rs_ip ips[RS_CONTACT_LIMIT + 1])
{
	static const uint8_t loopback[] = { 127, 0, 0, 1 };
	const struct rs_path *path = channel->primary ? channel->primary->path : NULL;
	size_t count = 0;

	for (; count < channel->contact_count; count++)
		ips[count] = channel->contacts[count].ip;
	/* Contacts leave out loopback, and know nothing of address translation. */
	if (path)
		ips[count++] = path->ops->spans_hosts ? path->remote : rs_ip_from_v4(loopback);
	return count;
}

const struct rs_wire_contact *rs_channel_find_contact(const struct rs_channel *channel,
						      const struct rs_ip *ip)
{
	for (size_t i = 0; i < channel->contact_count; i++) {
		if (rs_ip_equal(&channel->contacts[i].ip, ip))
			return &channel->contacts[i];
	}
	return NULL;
}

bool rs_channel_listens_at(const struct rs_channel *channel, const struct rs_ip *ip, uint16_t port)
{
	struct rs_ip ips[RS_CONTACT_LIMIT + 1];
	size_t count = channel->port == port ? rs_channel_peer_addresses(channel, ips) : 0;

	while (count && !rs_ip_equal(&ips[count - 1], ip))
		count--;
	return count;
}
