/*
 * plan.c: pairing the addresses of two ends into rails.
 *
 * For each link, a rail claims its two devices. Pairs that have worked, on any link, come first,
 * then those in one subnet, then what is left of the preferred and the physical devices, in order,
 * for routed networks. Only a routed pair that is worth more shares a device with one of those.
 * A routed pair that only fails gives up its claim. A channel with no working path also tries every
 * other address of the peer, by whatever route there is.
 */
#include "channel/caller.h"
#include "channel/role.h"

#define HISTORY_LIMIT 16
#define PREFERRED_WORTH UINT32_MAX

enum pass {
	IN_ONE_SUBNET,
	ROUTED_IF_PREFERRED, /* at both ends */
	ROUTED,
	ROUTED_IF_BETTER,
};

struct plan {
	struct rs_channel *channel;
	const struct rs_site *site;
	struct rs_link *link;
	uint32_t remote_claims[UINT8_MAX + 1];
};

bool rs_rail_may_call_on(const struct rs_channel *channel, const struct rs_link *link)
{
	if (!link || !link->ops->spans_hosts)
		return false;
	if (channel->purpose == RS_PURPOSE_CONNECT)
		return !link->ops->needs_rdma;
	/* Whatever the settings say, it can find out who answers at a host and port. */
	if (channel->service && channel->purpose == RS_PURPOSE_OPEN_SERVICE &&
	    !link->ops->needs_rdma)
		return true;
	return rs_hub_may_carry(channel->hub, link);
}

/* Whether both ends have the link there. Either may be NULL, where it is not known. */
static bool has_link(const struct plan *plan, const struct rs_local *local,
		     const struct rs_wire_contact *contact)
{
	unsigned int links = contact ? contact->links : RS_ANY_LINK;

	if (plan->link->ops->needs_rdma)
		links &= rs_hub_far_links(plan->channel->hub, local ? local->device : NULL);
	return links & (1U << plan->link->ops->id);
}

/* By its worse end. A drained pair has none, and so leaves the device at its other end free. */
static uint32_t worth_of(const struct plan *plan, const struct rs_local *local,
			 const struct rs_wire_contact *contact)
{
	unsigned int here = local ? rs_role_of_local(plan->site, local) : RS_RAIL_NORMAL;

	switch (rs_max(here, contact ? contact->role : RS_RAIL_NORMAL)) {
	case RS_RAIL_PREFERRED:
		return PREFERRED_WORTH;
	case RS_RAIL_NORMAL:
		return 2 + rs_min(rs_role_speed(local ? local->device : NULL, contact), INT32_MAX);
	case RS_RAIL_STANDBY:
		return 1;
	default:
		return 0;
	}
}

static uint32_t claim_on(const struct plan *plan, const struct rs_local *local)
{
	uint32_t claim = 0;

	rs_list_for_each(rail, &plan->channel->rails, struct rs_rail, node) {
		if (rail->link == plan->link && rail->device == local->device)
			claim = rs_max(claim, rail->claim);
	}
	return claim;
}

static void want(struct plan *plan, const struct rs_ip *local, const struct rs_ip *remote,
		 bool binds)
{
	struct rs_channel *channel = plan->channel;
	const struct rs_wire_contact *contact = rs_channel_find_contact(channel, remote);
	const struct rs_local *known = rs_site_find_local(plan->site, local);
	unsigned int streams = channel->opened && known ? plan->site->settings.streams : 1;
	uint32_t claim = worth_of(plan, known, contact);

	if (!has_link(plan, known, contact))
		return;
	if (contact && claim > plan->remote_claims[contact->device])
		plan->remote_claims[contact->device] = claim;
	for (unsigned int stream = 0; stream < streams; stream++) {
		struct rs_rail *rail = rs_rail_get(channel, plan->link, local, remote, stream);

		if (!rail) {
			channel->planned = false;
			return;
		}
		rail->wanted = true;
		rail->claim = claim;
		rail->binds =
			known && (binds || rs_site_is_ambiguous(plan->site, known->device, remote));
	}
}

static void keep_what_has_worked(struct plan *plan)
{
	struct rs_channel *channel = plan->channel;

	rs_list_for_each(rail, &channel->rails, struct rs_rail, node) {
		bool listed =
			rail->called_by_name || rs_channel_find_contact(channel, &rail->remote);
		bool works = rail->lane && !rail->lane->stalled;

		if (rail->link != plan->link && !rs_channel_find_contact(channel, &rail->remote))
			continue;
		/* A lane whose address is gone must not keep a new pair off its devices. */
		if ((works || (rail->authenticated && listed)) &&
		    rs_hub_has_address(channel->hub, &rail->local))
			want(plan, &rail->local, &rail->remote, rail->binds);
	}
}

static bool is_usable(const struct plan *plan, const struct rs_local *local,
		      const struct rs_wire_contact *contact)
{
	return rs_hub_may_use(plan->channel->hub, local) &&
	       rs_ip_is_v4(&local->subnet.ip) == rs_ip_is_v4(&contact->ip);
}

static bool may_route(const struct plan *plan, const struct rs_local *local)
{
	return local->device->kind == RS_DEVICE_PHYSICAL ||
	       (rs_role_of_local(plan->site, local) == RS_RAIL_PREFERRED &&
		!rs_ip_is_loopback(&local->subnet.ip));
}

static bool is_free(const struct plan *plan, const struct rs_local *local,
		    const struct rs_wire_contact *contact, enum pass pass)
{
	uint32_t claim = rs_max(claim_on(plan, local), plan->remote_claims[contact->device]);

	if (pass == ROUTED_IF_PREFERRED ? worth_of(plan, local, contact) < PREFERRED_WORTH
					: claim && pass != ROUTED_IF_BETTER)
		return false;
	if (local->device->kind == RS_DEVICE_LOOPBACK && !may_route(plan, local))
		return false;
	/* An address that this host has too, such as a container bridge's, leads back here. */
	return is_usable(plan, local, contact) && has_link(plan, local, contact) &&
	       worth_of(plan, local, contact) > claim &&
	       !rs_site_find_local(plan->site, &contact->ip);
}

static bool shares_a_subnet(const struct plan *plan, const struct rs_ip *remote)
{
	for (size_t i = 0; i < plan->site->local_count; i++) {
		if (rs_subnet_contains(&plan->site->locals[i].subnet, remote))
			return true;
	}
	return false;
}

/* A fruitless pair is still called now and then, on one stream: its cable may yet be plugged in. */
static void guess(struct plan *plan, const struct rs_local *local, const struct rs_ip *remote)
{
	struct rs_rail *rail = rs_rail_get(plan->channel, plan->link, &local->subnet.ip, remote, 0);
	/* No packet leaves through loopback or a dummy, which only holds the address. */
	bool binds = local->device->kind <= RS_DEVICE_BRIDGE;

	if (!rail) {
		plan->channel->planned = false;
		return;
	}
	rail->guessed = rail->wanted = true;
	rail->binds = binds;
	if (!rail->fruitless)
		want(plan, &local->subnet.ip, remote, binds);
}

static void pair(struct plan *plan, enum pass pass)
{
	const struct rs_channel *channel = plan->channel;
	bool routed = pass != IN_ONE_SUBNET;

	for (size_t i = 0; i < plan->site->local_count; i++) {
		const struct rs_local *local = &plan->site->locals[i];

		for (size_t j = 0; j < channel->contact_count; j++) {
			const struct rs_wire_contact *contact = &channel->contacts[j];
			bool fits = routed ? may_route(plan, local) &&
						     !shares_a_subnet(plan, &contact->ip)
					   : rs_subnet_contains(&local->subnet, &contact->ip);

			if (!fits || !is_free(plan, local, contact, pass))
				continue;
			if (routed)
				guess(plan, local, &contact->ip);
			else
				want(plan, &local->subnet.ip, &contact->ip, false);
		}
	}
}

/* A call from no address in particular ends up on the rail of the one that the routes chose. */
static bool is_reached(const struct plan *plan, const struct rs_ip *remote)
{
	rs_list_for_each(rail, &plan->channel->rails, struct rs_rail, node) {
		if (rail->wanted && rail->authenticated && rail->link == plan->link &&
		    rs_ip_equal(&rail->remote, remote) && (rail->lane || !rs_rail_obstacle(rail)))
			return rs_lane_any_working(plan->channel);
	}
	return false;
}

/* Returns whether it names a rail to this peer. With no @from, the subnets or the routes decide. */
static bool pin(struct plan *plan, const struct rs_subnet *from, const struct rs_subnet *to)
{
	static const struct rs_ip any;
	const struct rs_channel *channel = plan->channel;
	bool found = false;

	for (size_t j = 0; j < channel->contact_count; j++) {
		const struct rs_wire_contact *contact = &channel->contacts[j];
		const struct rs_local *source = NULL;

		if (!rs_subnet_contains(to, &contact->ip))
			continue;
		for (size_t i = 0; i < plan->site->local_count; i++) {
			const struct rs_local *local = &plan->site->locals[i];

			if (is_usable(plan, local, contact) &&
			    (from ? rs_subnet_contains(from, &local->subnet.ip)
				  : rs_subnet_contains(&local->subnet, &contact->ip)) &&
			    (!source || claim_on(plan, source)))
				source = local;
		}
		found |= source || !from;
		if (source || (!from && !is_reached(plan, &contact->ip)))
			want(plan, source ? &source->subnet.ip : &any, &contact->ip, false);
	}
	return found;
}

/* The same list serves both ends, so each pin is read in both directions. */
static bool follow_pins(struct plan *plan)
{
	const struct rs_pins *pins = &plan->site->settings.paths;
	bool found = false;

	for (size_t i = 0; i < pins->count; i++) {
		const struct rs_pin *item = &pins->items[i];

		if (!item->has_source)
			found |= pin(plan, NULL, &item->destination);
		else
			found |= pin(plan, &item->source, &item->destination) ||
				 pin(plan, &item->destination, &item->source);
	}
	return found;
}

static bool is_covered(const struct plan *plan, const struct rs_ip *remote)
{
	rs_list_for_each(rail, &plan->channel->rails, struct rs_rail, node) {
		if (rail->wanted && rail->link == plan->link && !rail->binds && !rail->guessed &&
		    rs_ip_equal(&rail->remote, remote))
			return true;
	}
	return false;
}

static void add_last_resort(struct plan *plan, const struct rs_ip *remote, bool own_addresses)
{
	if (!rs_site_find_local(plan->site, remote) != own_addresses && !is_covered(plan, remote))
		want(plan, &plan->channel->hub->bound, remote, false);
}

static void add_last_resorts(struct plan *plan, bool own_addresses)
{
	const struct rs_channel *channel = plan->channel;
	struct rs_ip first_known[RS_NAME_ADDRESS_LIMIT];
	size_t count = rs_name_addresses(&channel->first_known, first_known);

	for (size_t i = 0; i < channel->contact_count; i++)
		add_last_resort(plan, &channel->contacts[i].ip, own_addresses);
	/* The news that an old address is back may be stuck behind the very fault. */
	for (size_t i = 0; i < count; i++)
		add_last_resort(plan, &first_known[i], own_addresses);
}

/* The peer may have taken such a call in place of the lane that this end has. */
static bool awaits_a_verdict(const struct rs_channel *channel, const struct rs_rail *rail)
{
	rs_list_for_each(attempt, &channel->calls, struct rs_attempt, node) {
		if (attempt->rail == rail && attempt->challenged)
			return true;
	}
	return false;
}

static void sweep(struct rs_channel *channel)
{
	size_t history = 0;
	bool searching = false;

	rs_list_for_each(rail, &channel->rails, struct rs_rail, node)
		searching |= rail->guessed && !rail->fruitless;
	rs_list_for_each_safe(rail, &channel->rails, struct rs_rail, node) {
		bool remembered = rail->authenticated && !(rail->device && rail->device->gone);

		/* Or else the search would come back to it. */
		if (searching && rail->fruitless)
			continue;
		if (!rail->wanted && !rail->lane && !awaits_a_verdict(channel, rail) &&
		    !(remembered && ++history <= HISTORY_LIMIT))
			rs_rail_free(channel, rail);
	}
}

static void plan_link(struct rs_channel *channel, struct rs_link *link, bool desperate)
{
	struct plan plan = { .channel = channel, .site = channel->hub->site, .link = link };

	keep_what_has_worked(&plan);
	if (follow_pins(&plan))
		return;
	pair(&plan, IN_ONE_SUBNET);
	if (channel->opened) {
		pair(&plan, ROUTED_IF_PREFERRED);
		pair(&plan, ROUTED);
		/* The first call may have gone from a slow device to the peer's fast one. */
		pair(&plan, ROUTED_IF_BETTER);
	}
	if (desperate) {
		add_last_resorts(&plan, false);
		add_last_resorts(&plan, true);
	}
}

void rs_rail_plan(struct rs_channel *channel, bool desperate)
{
	channel->planned = true;
	rs_list_for_each(rail, &channel->rails, struct rs_rail, node) {
		rail->wanted = rail->guessed = false;
		rail->claim = 0;
	}
	for (int id = 0; id < RS_LINK_COUNT; id++) {
		if (rs_rail_may_call_on(channel, channel->hub->links[id]))
			plan_link(channel, channel->hub->links[id], desperate);
	}
	sweep(channel);
	rs_role_give_all(channel);
	channel->desperate = desperate;
	rs_lane_choose_primary(channel);
}
