/*
 * account.c: the process, its interfaces, endpoints, peers and paths.
 *
 * A line belongs to the last one of the type above it. The totals come first, so that an answer
 * which is cut short loses only detail.
 */
#include "status/account.h"

#include <arpa/inet.h>

#include "device/rdma.h"
#include "status/queues.h"

static struct rs_endpoint *endpoint_of(struct rs_hub *hub)
{
	return hub->kind == RS_HUB_PASSIVE ? NULL : rs_container_of(hub, struct rs_endpoint, hub);
}

static void add_up(const struct rs_status *status, struct rs_ledger *ledger)
{
	*ledger = status->ended;
	rs_list_for_each(hub, &status->site->hubs, struct rs_hub, node) {
		if (!endpoint_of(hub))
			continue;
		rs_list_for_each(peer, &endpoint_of(hub)->all_peers, struct rs_peer, node) {
			if (peer->channel.state != RS_CHANNEL_ENDED)
				rs_ledger_add(ledger, peer);
		}
	}
	for (size_t i = 0; i < status->site->local_count; i++) {
		if (status->site->locals[i].device->kind != RS_DEVICE_LOOPBACK)
			rs_ledger_interface(ledger, status->site->locals[i].device->name);
	}
}

static void write_counts(struct rs_records *records, const struct rs_peer_counts *counts)
{
	rs_record_number(records, "sent_bytes", counts->sent);
	rs_record_number(records, "received_bytes", counts->received);
	rs_record_number(records, "messages", counts->messages);
	rs_record_number(records, "rma", counts->rma);
	rs_record_number(records, "atomics", counts->atomics);
}

static void write_process(struct rs_status *status, const struct rs_ledger *ledger,
			  struct rs_records *records)
{
	const struct rs_launch *launch = &status->launch;

	rs_record_begin(records, "process");
	if (launch->rank != RS_NO_RANK)
		rs_record_number(records, "rank", launch->rank);
	if (launch->ranks != RS_NO_RANK)
		rs_record_number(records, "ranks", launch->ranks);
	rs_record_text(records, "job", launch->job);
	rs_record_number(records, "away_ms", status->ops->away_for(status) / RS_MILLISECOND);
	rs_record_begin(records, "totals");
	write_counts(records, &ledger->all);
	rs_record_number(records, "shm_sent_bytes", ledger->shm_sent);
	rs_record_number(records, "shm_received_bytes", ledger->shm_received);
	rs_record_number(records, "failovers", ledger->failovers);
	rs_record_number(records, "replays", ledger->replayed);
	rs_record_number(records, "dead_peers", ledger->dead_peers);
}

static void write_rdma(const struct rs_status *status, const struct rs_ip *ip,
		       struct rs_records *records)
{
	const struct rs_rdma_address *address = status->ops->find_rdma(status, ip);
	char text[RS_IP_TEXT_SIZE];

	if (!address)
		return;
	rs_record_text(records, "rdma_device", address->port->device->name);
	rs_record_number(records, "rdma_port", address->port->number);
	rs_record_text(records, "gid",
		       inet_ntop(AF_INET6, address->gid.gid.raw, text, sizeof(text)));
}

static const struct rs_local *best_local_of(const struct rs_site *site, const char *name)
{
	for (size_t i = 0; i < site->local_count; i++) {
		if (!strcmp(site->locals[i].device->name, name))
			return &site->locals[i];
	}
	return NULL;
}

static void write_interface(const struct rs_status *status, const struct rs_ledger_interface *entry,
			    struct rs_records *records)
{
	const struct rs_local *local = best_local_of(status->site, entry->name);

	rs_record_begin(records, "interface");
	rs_record_text(records, "name", entry->name);
	rs_record_flag(records, "up", local && local->device->up);
	rs_record_flag(records, "drained", rs_site_is_drained(status->site, entry->name));
	if (local) {
		rs_record_ip(records, "address", &local->subnet.ip);
		write_rdma(status, &local->subnet.ip, records);
	}
	rs_record_number(records, "sent_bytes", entry->sent);
	rs_record_number(records, "received_bytes", entry->received);
	rs_record_number(records, "active_paths", entry->active);
	rs_record_number(records, "standby_paths", entry->standby);
	rs_record_number(records, "down_paths", entry->down);
}

static void write_pool(const struct rs_verbs_usage *usage, const char *name,
		       const struct rs_mr_pool *pool, struct rs_records *records)
{
	if (!pool)
		return;
	rs_record_begin(records, "pool");
	rs_record_text(records, "device", usage->device->name);
	rs_record_text(records, "name", name);
	rs_record_number(records, "buffer_bytes", pool->shape.size);
	rs_record_number(records, "buffers", pool->total);
	rs_record_number(records, "in_use", pool->in_use);
	rs_record_number(records, "uses", pool->counts.uses);
	rs_record_number(records, "reuses", pool->counts.reuses);
	rs_record_number(records, "exhaustions", pool->counts.exhaustions);
	rs_record_number(records, "flushes", pool->counts.flushes);
	rs_record_number(records, "spoilt", pool->counts.spoilt);
}

static void write_memory(const struct rs_verbs_usage *usage, struct rs_records *records)
{
	const struct rs_mr_cache *cache = usage->cache;

	write_pool(usage, "receive", usage->receive_pool, records);
	write_pool(usage, "send", usage->send_pool, records);
	write_pool(usage, "large", usage->large_pool, records);
	rs_record_begin(records, "cache");
	rs_record_text(records, "device", usage->device->name);
	rs_record_number(records, "entries", cache->count);
	rs_record_number(records, "bytes", cache->bytes);
	rs_record_number(records, "hits", cache->counts.hits);
	rs_record_number(records, "misses", cache->counts.misses);
	rs_record_number(records, "evictions", cache->counts.evictions);
	rs_record_number(records, "invalidations", cache->counts.invalidations);
}

static void write_path(const struct rs_status *status, const struct rs_path_status *path,
		       struct rs_records *records)
{
	static const char *const states[] = {
		[RS_PATH_ACTIVE] = "active",	     [RS_PATH_STANDBY] = "standby",
		[RS_PATH_CONNECTING] = "connecting", [RS_PATH_DOWN] = "down",
		[RS_PATH_DRAINED] = "drained",	     [RS_PATH_PARKED] = "parked",
	};

	rs_record_begin(records, "path");
	rs_record_text(records, "link", rs_link_name(path->link));
	rs_record_text(records, "state", states[path->state]);
	rs_record_text(records, "interface", path->interface);
	rs_record_ip(records, "local", &path->local);
	rs_record_ip(records, "remote", &path->remote);
	if (path->link == RS_LINK_VERBS)
		write_rdma(status, &path->local, records);
	rs_record_number(records, "sent_bytes", path->sent);
	rs_record_number(records, "received_bytes", path->received);
}

static void write_peer(const struct rs_status *status, const struct rs_peer *peer,
		       struct rs_records *records)
{
	const struct rs_channel *channel = &peer->channel;
	const struct rs_credit *credits = channel->credits;
	struct rs_paths paths;

	rs_record_begin(records, "peer");
	if (channel->identified)
		rs_record_bits(records, "id", rs_identity_short(&channel->identity), 8);
	if (channel->peer_rank != RS_NO_RANK)
		rs_record_number(records, "rank", channel->peer_rank);
	if (peer->index != FI_ADDR_NOTAVAIL)
		rs_record_number(records, "index", peer->index);
	rs_record_text(records, "state", rs_peer_state_name(peer));
	if (rs_peer_is_dead(peer))
		rs_record_text(records, "why", rs_cause_text(channel->cause));
	write_counts(records, &peer->counts);
	rs_record_number(records, "failovers", channel->counts.failovers);
	rs_record_number(records, "replays", channel->counts.replayed);
	rs_record_number(records, "unacknowledged_bytes", channel->replay.bytes);
	rs_record_number(records, "queued_operations", peer->backlog_count);
	rs_record_number(records, "header_credit_bytes", credits[RS_BUDGET_HEADERS].available);
	rs_record_number(records, "data_credit_bytes", credits[RS_BUDGET_DATA].available);
	rs_record_flag(records, "out_of_credit", credits[RS_BUDGET_HEADERS].refused);
	rs_paths_of(peer, &paths);
	for (size_t i = 0; i < paths.count; i++)
		write_path(status, &paths.items[i], records);
}

static void write_endpoint(struct rs_hub *hub, struct rs_records *records, size_t *allowance)
{
	static const char *const kinds[] = {
		[RS_HUB_PRIVATE] = "private",
		[RS_HUB_SERVICE] = "service",
		[RS_HUB_CONNECTED] = "connected",
		[RS_HUB_PASSIVE] = "passive",
	};
	const struct rs_endpoint *endpoint = endpoint_of(hub);
	const struct rs_budget *budgets = hub->budgets;

	rs_record_begin(records, "endpoint");
	rs_record_bits(records, "id", rs_identity_short(&hub->identity), 8);
	rs_record_text(records, "kind", kinds[hub->kind]);
	if (hub->port)
		rs_record_number(records, "port", hub->port);
	rs_record_flag(records, "closing", hub->closing);
	if (!endpoint)
		return;
	rs_record_number(records, "channels", hub->channel_count);
	rs_record_number(records, "header_bytes", budgets[RS_BUDGET_HEADERS].held);
	rs_record_number(records, "header_budget_bytes", budgets[RS_BUDGET_HEADERS].size);
	rs_record_number(records, "data_bytes", budgets[RS_BUDGET_DATA].held);
	rs_record_number(records, "data_budget_bytes", budgets[RS_BUDGET_DATA].size);
	rs_queues_count(endpoint, records, allowance);
}

static void write_detail(const struct rs_status *status, const struct rs_endpoint *endpoint,
			 bool pending, struct rs_records *records, size_t *allowance)
{
	rs_record_begin(records, "detail");
	rs_record_bits(records, "id", rs_identity_short(&endpoint->hub.identity), 8);
	if (pending) {
		rs_queues_list(endpoint, records, allowance);
		return;
	}
	rs_list_for_each(peer, &endpoint->all_peers, struct rs_peer, node) {
		if (records->full)
			return;
		write_peer(status, peer, records);
	}
}

void rs_account_write(struct rs_status *status, bool pending, struct rs_records *records)
{
	size_t allowance = RS_QUEUES_ALLOWANCE;
	struct rs_verbs_usage usage;
	struct rs_ledger ledger;

	add_up(status, &ledger);
	write_process(status, &ledger, records);
	for (size_t i = 0; i < ledger.interface_count; i++)
		write_interface(status, &ledger.interfaces[i], records);
	for (size_t i = 0; status->ops->get_usage(status, i, &usage); i++)
		write_memory(&usage, records);
	rs_journal_write(&status->journal, records);
	rs_list_for_each(hub, &status->site->hubs, struct rs_hub, node)
		write_endpoint(hub, records, &allowance);
	allowance = RS_QUEUES_ALLOWANCE;
	rs_list_for_each(hub, &status->site->hubs, struct rs_hub, node) {
		if (endpoint_of(hub))
			write_detail(status, endpoint_of(hub), pending, records, &allowance);
	}
}
