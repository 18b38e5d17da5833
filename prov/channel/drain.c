/*
 * drain.c: moving traffic off an interface before maintenance.
 *
 * Peers learn of it as a role of the interface's addresses. They move to another rail and close the
 * old path, so an interface with no path left is quiet in both directions.
 */
#include <errno.h>
#include <stdio.h>

#include "channel/rail.h"

static int find(const struct rs_site *site, const char *interface)
{
	for (int i = 0; i < RS_DRAIN_LIMIT; i++) {
		if (!strncmp(site->drained[i], interface, IF_NAMESIZE))
			return i;
	}
	return -1;
}

bool rs_site_is_drained(const struct rs_site *site, const char *name)
{
	return name[0] && find(site, name) >= 0;
}

bool rs_site_drain(struct rs_site *site, const char *interface, bool drained)
{
	int entry = find(site, interface);

	if ((entry >= 0) == drained)
		return true;
	if (drained && (entry = find(site, "")) < 0)
		return false;
	snprintf(site->drained[entry], IF_NAMESIZE, "%s", drained ? interface : "");
	rs_list_for_each(hub, &site->hubs, struct rs_hub, node) {
		rs_list_for_each(channel, &hub->channels, struct rs_channel, node)
			rs_rail_tell_contacts(channel);
	}
	return true;
}

static bool may_take_over(const struct rs_rail *rail, bool parked)
{
	if (rail->role == RS_RAIL_DRAINED)
		return false;
	if (rail->lane)
		return !rail->lane->stalled;
	return rail->wanted &&
	       (!rail->error || (parked && rail->error == EMFILE && !rail->failures)) &&
	       !rs_rail_obstacle(rail);
}

/* A parked channel has no path to move, but will need one again. */
static enum rs_drain_state state_of(const struct rs_channel *channel, const char *interface)
{
	bool parked = channel->rest != RS_AWAKE, used = false, other = !parked && !channel->planned;

	rs_list_for_each(rail, &channel->rails, struct rs_rail, node) {
		if (rail->device && !strncmp(rail->device->name, interface, IF_NAMESIZE))
			used |= rail->lane || (parked && rail->authenticated);
		else if (rail->device || !parked)
			other |= may_take_over(rail, parked);
	}
	if (!used || (parked && other))
		return RS_DRAIN_QUIET;
	return other ? RS_DRAIN_BUSY : RS_DRAIN_ONLY_WAY;
}

enum rs_drain_state rs_site_drain_state(const struct rs_site *site, const char *interface)
{
	enum rs_drain_state state = RS_DRAIN_QUIET;

	rs_list_for_each(hub, &site->hubs, struct rs_hub, node) {
		rs_list_for_each(channel, &hub->channels, struct rs_channel, node)
			state = rs_max(state, state_of(channel, interface));
	}
	return state;
}
