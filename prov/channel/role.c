/* role.c: the role of each rail, from the marks, kinds and speeds at its two ends. */
#include "channel/role.h"

static bool is_marked(const struct rs_interface_filter *filter, const struct rs_local *local)
{
	return filter->count &&
	       rs_interface_filter_allows(filter, local->device->name, &local->subnet.ip);
}

enum rs_rail_role rs_role_of_local(const struct rs_site *site, const struct rs_local *local)
{
	if (rs_site_is_drained(site, local->device->name))
		return RS_RAIL_DRAINED;
	if (is_marked(&site->settings.standby, local))
		return RS_RAIL_STANDBY;
	if (is_marked(&site->settings.prefer, local))
		return RS_RAIL_PREFERRED;
	return local->device->kind == RS_DEVICE_PHYSICAL ? RS_RAIL_NORMAL : RS_RAIL_STANDBY;
}

uint64_t rs_role_speed(const struct rs_device *device, const struct rs_wire_contact *contact)
{
	uint64_t here = device ? device->speed / 1000000 : 0;
	uint64_t there = contact ? contact->megabits : 0;

	return here && there ? rs_min(here, there) : here | there;
}

static bool leads(const struct rs_pin *item, const struct rs_ip *from, const struct rs_ip *to)
{
	return (!item->has_source || rs_subnet_contains(&item->source, from)) &&
	       rs_subnet_contains(&item->destination, to);
}

/* Both ends find the same, even where the pin has an address of only one. */
static bool is_pinned(const struct rs_channel *channel, const struct rs_rail *rail)
{
	const struct rs_pins *pins = &channel->hub->site->settings.paths;

	for (size_t i = 0; i < pins->count; i++) {
		if (leads(&pins->items[i], &rail->local, &rail->remote) ||
		    leads(&pins->items[i], &rail->remote, &rail->local))
			return true;
	}
	return false;
}

static bool is_far_slower(const struct rs_rail *rail, uint64_t megabits)
{
	return rail->megabits && (uint64_t)rail->megabits * RS_FAR_SLOWER < megabits;
}

bool rs_role_is_about_as_good(const struct rs_rail *other, const struct rs_rail *rail)
{
	return other->role <= rail->role ||
	       (other->role < RS_RAIL_STANDBY && !is_far_slower(other, rail->megabits));
}

/* By one step. */
static void demote_far_slower(struct rs_channel *channel, enum rs_rail_role role)
{
	uint64_t fastest = 0;

	rs_list_for_each(rail, &channel->rails, struct rs_rail, node) {
		if (rail->authenticated && rail->role == role)
			fastest = rs_max(fastest, rail->megabits);
	}
	rs_list_for_each(rail, &channel->rails, struct rs_rail, node) {
		if (rail->role == role && is_far_slower(rail, fastest))
			rail->role = role + 1;
	}
}

void rs_role_give_all(struct rs_channel *channel)
{
	enum rs_rail_role best_pinned = RS_RAIL_ROLE_COUNT;

	rs_list_for_each(rail, &channel->rails, struct rs_rail, node) {
		const struct rs_local *local = rs_site_find_local(channel->hub->site, &rail->local);
		const struct rs_wire_contact *contact =
			rs_channel_find_contact(channel, &rail->remote);
		unsigned int here =
			local ? rs_role_of_local(channel->hub->site, local) : RS_RAIL_NORMAL;
		unsigned int there = contact ? contact->role : RS_RAIL_NORMAL;
		unsigned int worse = rs_min(rs_max(here, there), RS_RAIL_DRAINED);

		rail->role = worse >= RS_RAIL_STANDBY ? worse : rs_min(here, there);
		rail->megabits = rs_role_speed(rail->device, contact);
		rail->drained_there = there >= RS_RAIL_DRAINED;
		if (rail->authenticated && rail->role < best_pinned && is_pinned(channel, rail))
			best_pinned = rail->role;
	}
	rs_list_for_each(rail, &channel->rails, struct rs_rail, node) {
		if (best_pinned != RS_RAIL_ROLE_COUNT && !is_pinned(channel, rail))
			rail->role = rs_max(rail->role, RS_RAIL_STANDBY);
		else if (best_pinned == RS_RAIL_STANDBY && rail->role == RS_RAIL_STANDBY)
			rail->role = RS_RAIL_NORMAL;
	}
	demote_far_slower(channel, RS_RAIL_PREFERRED);
	demote_far_slower(channel, RS_RAIL_NORMAL);
}
