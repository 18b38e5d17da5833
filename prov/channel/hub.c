/* hub.c: an endpoint's identity, links and addresses, and its tables of channels. */
#include "channel/hub.h"

#include <rdma/fi_errno.h>
#include <sodium.h>

#include "channel/callee.h"
#include "channel/role.h"
#include "channel/watch.h"

/* A ring that has not carried pieces lately takes twice as long: it must grow, and be tuned. */
#define RING_WARM_UP (2 << 20)

void rs_hub_draw(struct rs_hub *hub, void *bytes, size_t size)
{
	uint8_t drawn[32];

	hub->draws++;
	crypto_generichash(drawn, sizeof(drawn), (const uint8_t *)&hub->draws, sizeof(hub->draws),
			   hub->seed, sizeof(hub->seed));
	memcpy(bytes, drawn, rs_min(size, sizeof(drawn)));
}

bool rs_hub_may_log(const struct rs_hub *hub, uint64_t *quiet_until, uint64_t period)
{
	if (hub->site->agenda.now < *quiet_until)
		return false;
	*quiet_until = hub->site->agenda.now + period;
	return true;
}

void rs_hub_init(struct rs_hub *hub, struct rs_site *site, const struct rs_hub_attr *attr,
		 const struct rs_hub_events *events)
{
	struct rs_name name;

	*hub = (struct rs_hub){
		.site = site,
		.events = events,
		.kind = attr->kind,
		.auth_key = attr->auth_key,
		.peer_timeout = site->settings.peer_timeout,
	};
	memcpy(hub->seed, attr->seed, sizeof(hub->seed));
	rs_hub_draw(hub, hub->secret, sizeof(hub->secret));
	rs_name_init(&name, RS_NAME_SECRET, hub->secret, 0);
	rs_name_identity(&name, &hub->identity);
	rs_budget_init(&hub->budgets[RS_BUDGET_HEADERS], site->settings.unexpected_headers);
	rs_budget_init(&hub->budgets[RS_BUDGET_DATA], site->settings.unexpected_data);
	rs_choice_init(&hub->choice, site->settings.shm_copy, true);
	hub->choice.warm_up = RING_WARM_UP;
	rs_lending_init(&hub->lending, site->settings.tcp_lend);
	rs_table_init(&hub->transfers);
	rs_table_init(&hub->by_id);
	rs_table_init(&hub->by_identity);
	rs_list_init(&hub->channels);
	rs_list_init(&hub->callers);
	rs_list_init(&hub->knocks);
	rs_list_append(&site->hubs, &hub->node);
}

void rs_hub_add_link(struct rs_hub *hub, struct rs_link *link)
{
	link->owner = hub;
	link->called = rs_callee_begin;
	hub->links[link->ops->id] = link;
	rs_list_for_each(channel, &hub->channels, struct rs_channel, node)
		rs_rail_tell_contacts(channel);
}

void rs_hub_drop_links(struct rs_hub *hub)
{
	for (int id = 0; id < RS_LINK_COUNT; id++) {
		if (hub->links[id])
			hub->links[id]->ops->destroy(hub->links[id]);
		hub->links[id] = NULL;
	}
	hub->port = 0;
}

int rs_hub_start(struct rs_hub *hub)
{
	int error = rs_stock_refill(&hub->site->stock) ? 0 : -FI_ENOMEM;

	for (int id = 0; id < RS_LINK_COUNT && !error; id++) {
		if (hub->links[id])
			error = hub->links[id]->ops->start(hub->links[id]);
	}
	hub->started = !error;
	return error;
}

void rs_hub_set_peer_timeout(struct rs_hub *hub, uint64_t timeout)
{
	hub->peer_timeout = timeout;
	/* An idle channel notices nothing until its next heartbeat, which the old timeout set. */
	rs_list_for_each(channel, &hub->channels, struct rs_channel, node) {
		channel->heartbeat_at = 0;
		if (channel->opened)
			rs_watch_soon(channel);
	}
}

bool rs_hub_may_carry(const struct rs_hub *hub, const struct rs_link *link)
{
	return link && (hub->site->settings.links & (1U << link->ops->id));
}

static bool has_rdma(const struct rs_site *site, const struct rs_device *device)
{
	for (size_t i = 0; !device && i < site->local_count; i++) {
		if (site->locals[i].device->rdma)
			return true;
	}
	return device && device->rdma;
}

unsigned int rs_hub_far_links(const struct rs_hub *hub, const struct rs_device *device)
{
	unsigned int links = 0;

	for (int id = 0; id < RS_LINK_COUNT; id++) {
		const struct rs_link *link = hub->links[id];

		if (rs_hub_may_carry(hub, link) && link->ops->spans_hosts &&
		    (!link->ops->needs_rdma || has_rdma(hub->site, device)))
			links |= 1U << id;
	}
	return links;
}

bool rs_hub_may_use(const struct rs_hub *hub, const struct rs_local *local)
{
	return rs_ip_is_unspecified(&hub->bound) || rs_ip_equal(&hub->bound, &local->subnet.ip);
}

bool rs_hub_has_address(const struct rs_hub *hub, const struct rs_ip *ip)
{
	return rs_ip_is_loopback(ip) || rs_ip_equal(&hub->bound, ip) ||
	       rs_site_find_local(hub->site, ip);
}

static uint8_t number_device(const struct rs_site *site, size_t index)
{
	size_t first = 0;

	while (site->locals[first].device != site->locals[index].device)
		first++;
	return rs_min(first, UINT8_MAX);
}

/* Room is kept for the addresses that are likeliest to be reached. */
static size_t count_likeliest(const struct rs_hub *hub)
{
	size_t count = 0;

	for (size_t i = 0; i < hub->site->local_count; i++)
		count += hub->site->locals[i].likeliest &&
			 rs_hub_may_use(hub, &hub->site->locals[i]);
	return count;
}

static bool is_likeliest(const struct rs_hub *hub, const struct rs_ip *ip)
{
	const struct rs_local *local = rs_site_find_local(hub->site, ip);

	return local && local->likeliest;
}

size_t rs_hub_contacts(const struct rs_hub *hub, struct rs_wire_contact contacts[RS_CONTACT_LIMIT])
{
	const struct rs_site *site = hub->site;
	size_t count = 0, likeliest_left = count_likeliest(hub);

	for (size_t i = 0; i < site->local_count && count < RS_CONTACT_LIMIT; i++) {
		const struct rs_local *local = &site->locals[i];

		if (!rs_hub_may_use(hub, local))
			continue;
		likeliest_left -= local->likeliest;
		/* Loopback comes last, and from another host it would lead to a stranger. */
		if ((count && rs_ip_is_loopback(&local->subnet.ip)) ||
		    (!local->likeliest && count + likeliest_left >= RS_CONTACT_LIMIT))
			continue;
		contacts[count++] = (struct rs_wire_contact){
			.ip = local->subnet.ip,
			.megabits = rs_min(local->device->speed / 1000000, UINT32_MAX),
			.prefix = local->subnet.prefix,
			.device = number_device(site, i),
			.role = rs_role_of_local(site, local),
			.links = rs_hub_far_links(hub, local->device),
		};
	}
	if (!count && !rs_ip_is_unspecified(&hub->bound))
		contacts[count++] =
			(struct rs_wire_contact){ .ip = hub->bound,
						  .prefix = 128,
						  .role = RS_RAIL_NORMAL,
						  .links = rs_hub_far_links(hub, NULL) };
	return count;
}

static bool is_second(const struct rs_wire_contact *contacts, size_t index)
{
	for (size_t i = 0; i < index; i++) {
		if (contacts[i].device == contacts[index].device &&
		    rs_ip_is_v4(&contacts[i].ip) == rs_ip_is_v4(&contacts[index].ip))
			return true;
	}
	return false;
}

void rs_hub_name(const struct rs_hub *hub, struct rs_name *name)
{
	struct rs_wire_contact contacts[RS_CONTACT_LIMIT];
	size_t count = rs_hub_contacts(hub, contacts);
	size_t room = sizeof(name->addresses); /* for the others */

	for (size_t i = 0; i < count; i++)
		room -= is_likeliest(hub, &contacts[i].ip) ? rs_name_size_of(&contacts[i].ip) : 0;
	rs_name_init(name, RS_NAME_SECRET, hub->secret, hub->port);
	/* Only two IPv6 addresses fit, so each device gets one in before any gets two. */
	for (int seconds = 0; seconds < 2; seconds++) {
		for (size_t i = 0; i < count; i++) {
			const struct rs_ip *ip = &contacts[i].ip;
			size_t size = is_likeliest(hub, ip) ? 0 : rs_name_size_of(ip);

			if (is_second(contacts, i) == seconds && size <= room &&
			    rs_name_add(name, ip))
				room -= size;
		}
	}
}

struct rs_channel *rs_hub_find(struct rs_hub *hub, const struct rs_identity *identity)
{
	uint64_t hash = rs_identity_hash(identity);

	rs_table_for_each(channel, &hub->by_identity, hash, struct rs_channel, by_identity) {
		if (channel->state <= RS_CHANNEL_OPEN &&
		    rs_identity_equal(&channel->identity, identity))
			return channel;
	}
	return NULL;
}

struct rs_channel *rs_hub_find_id(struct rs_hub *hub, const struct rs_channel_id *id)
{
	uint64_t hash = rs_hash_bytes(id, sizeof(*id));

	rs_table_for_each(channel, &hub->by_id, hash, struct rs_channel, by_id) {
		if (!memcmp(&channel->id, id, sizeof(*id)))
			return channel;
	}
	return NULL;
}

void rs_hub_close(struct rs_hub *hub)
{
	hub->closing = true;
	rs_knock_close_all(hub);
	rs_list_for_each(channel, &hub->channels, struct rs_channel, node)
		rs_channel_close(channel);
}

bool rs_hub_closed(struct rs_hub *hub)
{
	for (int id = 0; id < RS_LINK_COUNT; id++) {
		struct rs_link *link = hub->links[id];

		if (link && link->ops->draining && link->ops->draining(link))
			return false;
	}
	return !hub->channel_count;
}

void rs_hub_destroy(struct rs_hub *hub)
{
	rs_knock_close_all(hub);
	rs_callee_close_all(hub);
	rs_hub_drop_links(hub);
	rs_table_destroy(&hub->transfers);
	rs_table_destroy(&hub->by_id);
	rs_table_destroy(&hub->by_identity);
	rs_list_remove(&hub->node);
	sodium_memzero(hub->seed, sizeof(hub->seed));
	sodium_memzero(hub->secret, sizeof(hub->secret));
}
