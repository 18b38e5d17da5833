/* pairs.c: hosts that cannot talk on any path, and hosts that are set up unlike the first. */
#include <stdlib.h>
#include <string.h>

#include "doctor/examine.h"
#include "text.h"

#define PAIRS_SHOWN 8

#define REMEDY                                                                                   \
	"Mend the rails between them. If those are good, see that FI_RIPSTOP_IFACE leaves them " \
	"a network in common, that no firewall blocks TCP (FI_RIPSTOP_PORTS picks the ports), "  \
	"and that both have the same auth key."

static bool is_cut(const struct rs_outcome *outcome)
{
	return outcome->route.link == RS_LINK_AUTO && outcome->failed_step;
}

static void name_pair(json_t *findings, const struct rs_outcome *outcome)
{
	json_t *finding = rs_finding_add(findings, RS_FINDING_ERROR, "network",
					 "%s and %s cannot talk: %s", outcome->members[0]->name,
					 outcome->members[1]->name, outcome->error);

	rs_finding_remedy(finding, REMEDY);
	rs_finding_name_host(finding, outcome->members[0]->name);
	rs_finding_name_host(finding, outcome->members[1]->name);
}

/* Returns how many hosts can reach no other. Of two hosts, neither is more at fault. */
static size_t name_lone_hosts(json_t *findings, const struct rs_roster *roster, const size_t *cuts)
{
	json_t *names = json_array(), *finding;
	size_t count;
	char *list;

	for (size_t i = 0; i < roster->count && roster->count > 2; i++)
		if (cuts[i] == roster->count - 1)
			json_array_append_new(names, json_string(roster->members[i].name));
	count = json_array_size(names);
	if (count) {
		list = rs_findings_list(names);
		finding = rs_finding_add(findings, RS_FINDING_ERROR, "network",
					 "%s can talk to no other host", list);
		rs_finding_remedy(finding, REMEDY);
		json_object_set(finding, "hosts", names);
		free(list);
	}
	json_decref(names);
	return count;
}

static void examine_cuts(json_t *findings, const struct rs_roster *roster,
			 const struct rs_sweep *sweep)
{
	const struct rs_outcome *end = sweep->outcomes + sweep->count, *outcome;
	size_t *cuts = rs_allocate(roster->count, sizeof(*cuts)), lone, pairs = 0;

	for (outcome = sweep->outcomes; outcome < end; outcome++)
		for (int side = 0; side < 2; side++)
			cuts[outcome->members[side] - roster->members] += is_cut(outcome);
	lone = name_lone_hosts(findings, roster, cuts);
	for (outcome = sweep->outcomes; outcome < end; outcome++) {
		size_t most = rs_max(cuts[outcome->members[0] - roster->members],
				     cuts[outcome->members[1] - roster->members]);

		if (is_cut(outcome) && !(lone && most == roster->count - 1) &&
		    ++pairs <= PAIRS_SHOWN)
			name_pair(findings, outcome);
	}
	if (pairs > PAIRS_SHOWN)
		rs_finding_remedy(rs_finding_add(findings, RS_FINDING_ERROR, "network",
						 "%zu more pairs cannot talk", pairs - PAIRS_SHOWN),
				  "--json lists them all.");
	if (!lone && !pairs)
		rs_finding_add(findings, RS_FINDING_OK, "network",
			       "every pair of the %zu hosts can talk", roster->count);
	free(cuts);
}

static void list_differences(char **names, const json_t *settings, const json_t *other)
{
	const char *name;
	json_t *value;

	json_object_foreach((json_t *)settings, name, value)
		if (!json_equal(value, json_object_get(other, name)))
			rs_items_extend(names, ',', name);
}

static void compare(json_t *findings, const struct rs_member *first, const struct rs_member *member)
{
	json_t *found = json_array();
	char *names = NULL;

	if (strcmp(member->version, first->version) != 0)
		rs_finding_remedy(rs_finding_add(found, RS_FINDING_WARNING, "provider",
						 "Ripstop is %s, but %s on %s", member->version,
						 first->version, first->name),
				  "Install the same version on every host.");
	list_differences(&names, first->settings, member->settings);
	list_differences(&names, member->settings, first->settings);
	if (names)
		rs_finding_remedy(rs_finding_add(found, RS_FINDING_WARNING, "settings",
						 "not set as on %s: %s", first->name, names),
				  "Start the launcher through `ripstop run`, which carries the "
				  "settings to every host, and compare their ripstop.conf.");
	rs_findings_merge(findings, found, member->name);
	json_decref(found);
	free(names);
}

void rs_examine_pairs(json_t *findings, const struct rs_roster *roster,
		      const struct rs_sweep *sweep)
{
	for (size_t i = 1; i < roster->count; i++)
		compare(findings, roster->members, &roster->members[i]);
	examine_cuts(findings, roster, sweep);
}
