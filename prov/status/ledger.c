/* ledger.c: adding up. */
#include "status/ledger.h"

#include <stdio.h>

#include "channel/rail.h"

struct rs_ledger_interface *rs_ledger_interface(struct rs_ledger *ledger, const char *name)
{
	struct rs_ledger_interface *entry = ledger->interfaces;

	for (; entry < ledger->interfaces + ledger->interface_count; entry++) {
		if (!strcmp(entry->name, name))
			return entry;
	}
	if (!*name || ledger->interface_count == rs_count_of(ledger->interfaces))
		return NULL;
	ledger->interface_count++;
	snprintf(entry->name, sizeof(entry->name), "%s", name);
	return entry;
}

void rs_paths_of(const struct rs_peer *peer, struct rs_paths *paths)
{
	struct rs_survey survey = { .paths = paths->items, .limit = rs_count_of(paths->items) };
	struct rs_path_status known = { .sent = peer->counts.sent,
					.received = peer->counts.received };

	rs_survey_channel(&survey, &peer->channel, &known);
	paths->count = rs_min(survey.count, survey.limit);
}

static void add_paths(struct rs_ledger *ledger, const struct rs_peer *peer)
{
	struct rs_ledger_interface *entry;
	struct rs_paths paths;

	/* A channel that has just ended still has its rails, but no paths to survey. */
	rs_list_for_each(rail, &peer->channel.rails, struct rs_rail, node) {
		entry = rail->device ? rs_ledger_interface(ledger, rail->device->name) : NULL;
		if (entry) {
			entry->sent += rail->sent;
			entry->received += rail->received;
		}
	}
	rs_paths_of(peer, &paths);
	for (size_t i = 0; i < paths.count; i++) {
		entry = rs_ledger_interface(ledger, paths.items[i].interface);
		if (entry) {
			entry->active += paths.items[i].state == RS_PATH_ACTIVE;
			entry->standby += paths.items[i].state == RS_PATH_STANDBY;
			entry->down += paths.items[i].state == RS_PATH_DOWN;
		}
	}
}

void rs_ledger_add(struct rs_ledger *ledger, const struct rs_peer *peer)
{
	ledger->all.messages += peer->counts.messages;
	ledger->all.sent += peer->counts.sent;
	ledger->all.received += peer->counts.received;
	ledger->all.rma += peer->counts.rma;
	ledger->all.atomics += peer->counts.atomics;
	ledger->failovers += peer->channel.counts.failovers;
	ledger->replayed += peer->channel.counts.replayed;
	ledger->dead_peers += rs_peer_is_dead(peer);
	if (peer->channel.counts.links & (1U << RS_LINK_SHM)) {
		ledger->shm_sent += peer->counts.sent;
		ledger->shm_received += peer->counts.received;
	}
	add_paths(ledger, peer);
}
