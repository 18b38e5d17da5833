/* party.c: what prov/ofi would do for an endpoint. */
#include "party.h"

#include "fake_link.h"
#include "xfer/send.h"

static struct sim_entry *entries_of(struct rs_directory *directory)
{
	struct sim_party *party = rs_container_of(directory, struct sim_party, directory);

	sim_check(party->state == SIM_PARTY_OPEN, "a closed endpoint uses its directory");
	return party->entries;
}

static bool directory_name(struct rs_directory *directory, uint64_t index, struct rs_name *name)
{
	struct sim_entry *entries = entries_of(directory);

	if (index >= SIM_HOST_LIMIT || !entries[index].listed)
		return false;
	*name = entries[index].name;
	return true;
}

static uint64_t directory_find_identity(struct rs_directory *directory,
					const struct rs_identity *identity)
{
	struct sim_entry *entries = entries_of(directory);

	for (size_t i = 0; i < SIM_HOST_LIMIT; i++) {
		if (entries[i].listed && rs_identity_equal(&entries[i].identity, identity))
			return i;
	}
	return FI_ADDR_NOTAVAIL;
}

static uint64_t directory_find_service(struct rs_directory *directory, const struct rs_ip *ip,
				       uint16_t port)
{
	struct sim_entry *entries = entries_of(directory);
	struct rs_name name;

	rs_name_init(&name, RS_NAME_SERVICE, NULL, port);
	rs_name_add(&name, ip);
	for (size_t i = 0; i < SIM_HOST_LIMIT; i++) {
		if (entries[i].listed && !memcmp(&entries[i].name, &name, sizeof(name)))
			return i;
	}
	return FI_ADDR_NOTAVAIL;
}

static fi_addr_t directory_shown_as(struct rs_directory *directory, uint64_t index)
{
	return index;
}

void sim_party_insert(struct sim_party *party, const struct sim_party *peer)
{
	struct sim_entry *entry = &party->entries[peer->host->index];

	sim_trace("host %zu inserts host %zu", party->host->index, peer->host->index);
	sim_host_enter(party->host);
	entry->listed = true;
	entry->name = peer->name;
	rs_name_identity(&entry->name, &entry->identity);
	rs_endpoint_inserted(&party->endpoint, peer->host->index, &entry->name);
}

void sim_party_remove(struct sim_party *party, const struct sim_party *peer)
{
	sim_trace("host %zu removes host %zu", party->host->index, peer->host->index);
	party->entries[peer->host->index].listed = false;
	rs_endpoint_removed(&party->endpoint, peer->host->index);
}

static struct sim_party *open_party_of(struct rs_endpoint *endpoint)
{
	struct sim_party *party = rs_container_of(endpoint, struct sim_party, endpoint);

	sim_check(party->state == SIM_PARTY_OPEN, "a closed endpoint raises an event");
	return party;
}

static void on_connected(struct rs_endpoint *endpoint, const void *data, size_t length)
{
	struct sim_party *party = open_party_of(endpoint);

	sim_trace("host %zu is connected", party->host->index);
	sim_check(party->events->connected, "an endpoint that made no connection has one");
	party->events->connected(party, data, length);
	sim_host_wake(party->host);
}

static void on_lost(struct rs_endpoint *endpoint, fi_addr_t address,
		    const struct rs_failure *failure, const void *data, size_t length)
{
	struct sim_party *party = open_party_of(endpoint);

	sim_trace("host %zu loses peer %d: %s", party->host->index, (int)address,
		  rs_cause_text(failure->cause));
	if (party->events->lost)
		party->events->lost(party, address, failure, data, length);
	sim_host_wake(party->host);
}

int sim_party_post(struct sim_party *party, const struct rs_request *request)
{
	const uint64_t plain = FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE | FI_REMOTE_CQ_DATA;
	const struct rs_vector *payload = &request->payload;

	if (request->kind <= RS_REQUEST_TAGGED && !(request->flags & ~plain) &&
	    payload->count == 1 &&
	    rs_sender_try_send(&party->sender, payload->iov[0].iov_base, payload->length,
			       request->address, request->tag, request->data, request->context,
			       request->flags |
				       (request->kind == RS_REQUEST_TAGGED ? FI_TAGGED : 0)))
		return 0;
	return rs_sender_post(&party->sender, request);
}

void sim_party_read_queue(struct sim_party *party)
{
	while (rs_completions_count(&party->completions)) {
		struct rs_completion completion = *rs_completions_first(&party->completions);

		rs_arrears_settle(&party->host->site.arrears);
		rs_completions_pop(&party->completions);
		party->events->completed(party, &completion);
		if (completion.failure)
			rs_failure_free(completion.failure);
	}
}

static void take_turn(struct sim_duty *duty)
{
	struct sim_party *party = rs_container_of(duty, struct sim_party, duty);

	if (party->state == SIM_PARTY_OPEN) {
		sim_party_read_queue(party);
		if (party->events->act)
			party->events->act(party);
		rs_agenda_run_tasks(&party->host->site.agenda);
	}
	if (party->state == SIM_PARTY_OPEN) {
		if (rs_completions_count(&party->completions))
			sim_host_wake(party->host);
	} else if (rs_hub_closed(&party->endpoint.hub)) {
		sim_trace("host %zu has closed an endpoint", party->host->index);
		rs_endpoint_destroy(&party->endpoint);
		memset(&party->endpoint, 0xdd, sizeof(party->endpoint));
		rs_list_remove(&duty->node);
		party->state = SIM_PARTY_GONE;
	}
}

void sim_party_close(struct sim_party *party)
{
	sim_trace("host %zu closes an endpoint", party->host->index);
	rs_arrears_settle(&party->host->site.arrears);
	rs_endpoint_close(&party->endpoint);
	party->state = SIM_PARTY_CLOSING;
	sim_check(!party->sends.users, "a closed endpoint still uses its counter");
	rs_counter_destroy(&party->sends);
	rs_completions_destroy(&party->completions);
	memset(&party->sender, 0xdd, sizeof(party->sender));
	memset(&party->completions, 0xdd, sizeof(party->completions));
	memset(&party->sends, 0xdd, sizeof(party->sends));
}

bool sim_party_ended(const struct sim_party *party)
{
	return party->state == SIM_PARTY_GONE || party->host->dead;
}

void sim_hub_attr(struct rs_hub_attr *attr, enum rs_hub_kind kind)
{
	*attr = (struct rs_hub_attr){ .kind = kind, .auth_key = sim_setup.settings.auth_key };
	for (size_t i = 0; i < sizeof(attr->seed); i++)
		attr->seed[i] = (uint8_t)sim_below(256);
}

void sim_service_name(struct rs_name *name, const struct sim_host *host, uint16_t port)
{
	rs_name_init(name, RS_NAME_SERVICE, NULL, port);
	rs_name_add(name, &host->interfaces[0].ip);
}

static void make_endpoint(struct sim_party *party, enum rs_hub_kind kind)
{
	static const struct rs_endpoint_events events = { on_connected, on_lost };
	struct sim_host *host = party->host;
	struct rs_endpoint_attr attr = {
		.memory = &host->memory,
		.events = &events,
		.receiver_count = 1 + sim_setup.further_receivers,
		.caps = FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE,
	};

	sim_hub_attr(&attr.hub, kind);
	sim_check(!rs_endpoint_init(&party->endpoint, &host->site, &attr) &&
			  !rs_completions_init(&party->completions, 4),
		  "an endpoint cannot be made");
	party->endpoint.hub.lending.choice.direct_first |= sim_setup.lends_first;
	rs_counter_init(&party->sends, &host->site.agenda);
	party->sender = (struct rs_sender){ .endpoint = &party->endpoint,
					    .completions = &party->completions,
					    .sends = sim_setup.uncounted ? NULL : &party->sends };
	party->endpoint.receivers->completions = &party->completions;
	party->endpoint.receivers->directed = kind != RS_HUB_CONNECTED;
	if (kind != RS_HUB_CONNECTED)
		rs_endpoint_set_directory(&party->endpoint, &party->directory);
}

void sim_party_open(struct sim_party *party, struct sim_host *host, enum rs_hub_kind kind,
		    uint16_t port, const struct sim_party_events *events)
{
	*party = (struct sim_party){
		.host = host,
		.events = events,
		.duty.run = take_turn,
		.directory = { .name = directory_name,
			       .find_identity = directory_find_identity,
			       .find_service = directory_find_service,
			       .shown_as = directory_shown_as },
	};
	sim_host_enter(host);
	rs_agenda_advance(&host->site.agenda, sim_now);
	make_endpoint(party, kind);
	sim_link_add(&party->endpoint.hub, host, port);
	sim_check(!rs_hub_start(&party->endpoint.hub), "an endpoint cannot be started");
	if (kind == RS_HUB_SERVICE)
		sim_service_name(&party->name, host, port);
	else
		rs_hub_name(&party->endpoint.hub, &party->name);
	rs_list_append(&host->programs, &party->duty.node);
}
