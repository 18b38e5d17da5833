/* node.c: what prov/ofi and prov/engine would do for an endpoint. */
#include "node.h"

#include <stdio.h>

#define DAWN (1000 * RS_SECOND)
/* Beyond what the links here send in a frame. */
#define LARGE 8192
#define READ_WRITE (FI_REMOTE_READ | FI_REMOTE_WRITE)

static int *holds_of(struct rs_device *device)
{
	return &rs_container_of(device, struct interface, device)->holds;
}

void __wrap_rs_device_hold(struct rs_device *device)
{
	++*holds_of(device);
}

void __wrap_rs_device_release(struct rs_device *device)
{
	fuzz_check(--*holds_of(device) >= 0, "a device is released more often than it was held");
}

static struct node *node_of(struct rs_directory *directory)
{
	return rs_container_of(directory, struct node, directory);
}

static bool look_up(struct rs_directory *directory, uint64_t index, struct rs_name *name)
{
	struct node *node = node_of(directory);

	if (index >= rs_count_of(node->peers) || !node->listed[index])
		return false;
	*name = node->peers[index];
	return true;
}

static uint64_t find_identity(struct rs_directory *directory, const struct rs_identity *wanted)
{
	struct rs_identity identity;
	struct rs_name name;

	for (uint64_t i = 0; i < rs_count_of(node_of(directory)->peers); i++)
		if (look_up(directory, i, &name) && rs_name_identity(&name, &identity) &&
		    rs_identity_equal(&identity, wanted))
			return i;
	return FI_ADDR_NOTAVAIL;
}

static uint64_t find_service(struct rs_directory *directory, const struct rs_ip *ip, uint16_t port)
{
	struct rs_name wanted, name;

	rs_name_init(&wanted, RS_NAME_SERVICE, NULL, port);
	rs_name_add(&wanted, ip);
	for (uint64_t i = 0; i < rs_count_of(node_of(directory)->peers); i++)
		if (look_up(directory, i, &name) && !memcmp(&name, &wanted, sizeof(name)))
			return i;
	return FI_ADDR_NOTAVAIL;
}

static fi_addr_t shown_as(struct rs_directory *directory, uint64_t index)
{
	return index;
}

static uint64_t read_clock(struct rs_site *site)
{
	return rs_container_of(site, struct node, site)->now;
}

struct rs_ip node_ip(uint8_t subnet, uint8_t host)
{
	return rs_ip_from_v4((uint8_t[]){ 10, subnet, 0, host });
}

static void open_site(struct node *node, uint8_t host)
{
	static struct rs_settings settings;

	if (!settings.links)
		fuzz_check(!rs_settings_load(&settings), "the settings cannot be loaded");
	settings.peer_timeout = NODE_PEER_TIMEOUT;
	/* Small enough for a short input to spend. */
	settings.unexpected_headers = 16384;
	settings.unexpected_data = 262144;
	rs_site_init(&node->site, &settings, read_clock);
	for (size_t i = 0; i < rs_count_of(node->interfaces); i++) {
		node->interfaces[i].device = (struct rs_device){ .index = i + 2,
								 .mtu = 1500,
								 .speed = 1000000000,
								 .enabled = true,
								 .up = true };
		snprintf(node->interfaces[i].device.name, IF_NAMESIZE, "eth%zu", i);
		node->locals[i] = (struct rs_local){ .subnet = { node_ip(i, host), 120 },
						     .device = &node->interfaces[i].device };
	}
	node->site.locals = node->locals;
	node->site.local_count = rs_count_of(node->locals);
}

static struct iovec grant(struct node *node, enum node_region id, size_t part, size_t length)
{
	struct loan *loan = loan_make(length, id != NODE_READ_ONLY);

	node->grants[id][part] = loan;
	return (struct iovec){ loan->bytes, length };
}

static void open_regions(struct node *node)
{
	struct iovec open[] = { grant(node, NODE_OPEN, 0, 104),
				grant(node, NODE_OPEN, 1, NODE_REGION_SIZE - 104) };
	struct iovec read_only = grant(node, NODE_READ_ONLY, 0, NODE_REGION_SIZE);
	struct iovec window = grant(node, NODE_WINDOW, 0, NODE_REGION_SIZE);
	struct iovec foreign = grant(node, NODE_FOREIGN, 0, 128);
	struct iovec parent = { (char *)window.iov_base - LOAN_GUARD,
				window.iov_len + 2 * LOAN_GUARD };
	struct rs_area *areas = node->areas;

	rs_memory_init(&node->memory);
	rs_region_init(&areas[NODE_OPEN].region, open, 2, 0, READ_WRITE);
	rs_region_init(&areas[NODE_READ_ONLY].region, &read_only, 1, 0, FI_REMOTE_READ);
	rs_region_init(&areas[NODE_FOREIGN].region, &foreign, 1, 0, READ_WRITE);
	rs_region_init(&areas[NODE_PARENT].region, &parent, 1, 0, READ_WRITE);
	rs_window_init(&areas[NODE_WINDOW].region, &areas[NODE_PARENT].region, LOAN_GUARD,
		       window.iov_len, READ_WRITE, false);
	areas[NODE_FOREIGN].region.owner = node;
	loan_take_back(node->grants[NODE_FOREIGN][0]);
	for (int id = 0; id < NODE_REGIONS; id++) {
		rs_area_init(&areas[id]);
		if (id != NODE_PARENT)
			rs_keys_insert(&node->memory.keys, &areas[id].region, id);
	}
}

static void on_connected(struct rs_endpoint *endpoint, const void *data, size_t length)
{
	fuzz_check(length <= RS_CONNECT_DATA_SIZE, "%zu bytes of connection data", length);
	fuzz_touch(data, length);
}

static void on_lost(struct rs_endpoint *endpoint, fi_addr_t address,
		    const struct rs_failure *failure, const void *data, size_t length)
{
	fuzz_reach(failure->cause == FI_RIPSTOP_CAUSE_PROTOCOL, "a peer is dropped for bad bytes");
	on_connected(endpoint, data, length);
}

void node_open(struct node *node, uint8_t host, const struct rs_hub_attr *hub)
{
	static const struct rs_endpoint_events events = { on_connected, on_lost };
	struct rs_endpoint_attr attr = { .hub = *hub,
					 .memory = &node->memory,
					 .events = &events,
					 .receiver_count = 2,
					 .caps = FI_RECV | READ_WRITE };

	*node = (struct node){ .now = DAWN,
			       .directory = { .name = look_up,
					      .find_identity = find_identity,
					      .find_service = find_service,
					      .shown_as = shown_as } };
	open_site(node, host);
	open_regions(node);
	attr.hub.seed[sizeof(attr.hub.seed) - 1] = host;
	fuzz_check(!rs_endpoint_init(&node->endpoint, &node->site, &attr) &&
			   !rs_completions_init(&node->completions, 4),
		   "an endpoint cannot be made");
	/* No input is long enough to get beyond the first trial. */
	node->endpoint.hub.lending.choice.direct_first = true;
	node->sender = (struct rs_sender){ .endpoint = &node->endpoint,
					   .completions = &node->completions };
	node->endpoint.receivers->completions = &node->completions;
	node->endpoint.receivers->min_multi_receive = 64;
	if (hub->kind == RS_HUB_CONNECTED)
		return;
	node->endpoint.receivers->directed = true;
	rs_endpoint_set_directory(&node->endpoint, &node->directory);
}

void node_insert(struct node *node, size_t index)
{
	if (node->listed[index] || !node->endpoint.directory || !node->peers[index].kind)
		return;
	node->listed[index] = true;
	rs_endpoint_inserted(&node->endpoint, index, &node->peers[index]);
}

static void redeem(struct ticket *ticket)
{
	ticket->pending = false;
	for (size_t i = 0; i < rs_count_of(ticket->loans); i++)
		loan_take_back(ticket->loans[i]);
}

static void note_success(const struct fi_cq_tagged_entry *entry, const struct ticket *ticket)
{
	if ((entry->flags & FI_RECV) && ticket->loans[0]) {
		fuzz_check(entry->len <= ticket->length, "a receive reports more than it holds");
		fuzz_reach(true, "a message is received");
	}
	fuzz_reach(entry->flags & FI_SEND && ticket->length > LARGE, "a large send completes");
	fuzz_reach(entry->flags & FI_READ, "a read or a fetch completes");
}

static void take_completion(const struct rs_completion *completion)
{
	const struct fi_cq_tagged_entry *entry = &completion->entry;
	struct ticket *ticket = entry->op_context;

	if (completion->failure)
		fuzz_check(rs_cause_error(completion->failure->cause) > 0 &&
				   rs_cause_text(completion->failure->cause),
			   "an error has no code or no text");
	if (!ticket)
		return;
	fuzz_check(ticket->pending, "an operation completes twice");
	if (!completion->failure)
		note_success(entry, ticket);
	if (!ticket->multi || (entry->flags & FI_MULTI_RECV))
		redeem(ticket);
}

void node_settle(struct node *node)
{
	rs_agenda_run_tasks(&node->site.agenda);
	rs_arrears_settle(&node->site.arrears);
	while (rs_completions_count(&node->completions)) {
		struct rs_completion completion = *rs_completions_first(&node->completions);

		rs_completions_pop(&node->completions);
		take_completion(&completion);
		if (completion.failure)
			rs_failure_free(completion.failure);
	}
	for (int id = 0; id < NODE_PARENT; id++) {
		if (node->areas[id].region.valid && !node->closed)
			continue;
		loan_take_back(node->grants[id][0]);
		loan_take_back(node->grants[id][1]);
	}
}

void node_pass(struct node *node, uint64_t time)
{
	uint64_t until = node->now + time;

	for (int turns = 0; node->now < until; turns++) {
		fuzz_check(turns < 100000, "the timers leave no time between them");
		node->now =
			rs_max(node->now, rs_min(until, rs_agenda_deadline(&node->site.agenda)));
		rs_agenda_advance(&node->site.agenda, node->now);
	}
	node_settle(node);
}

void node_close(struct node *node)
{
	if (node->closed)
		return;
	node_settle(node);
	fuzz_reach(loan_has_changed(node->grants[NODE_OPEN][1]), "a peer writes to a region");
	rs_endpoint_close(&node->endpoint);
	node->closed = true;
	node_settle(node);
	for (size_t i = 0; i < node->ticket_count; i++)
		redeem(&node->tickets[i]);
}

void node_destroy(struct node *node, void (*poll)(void))
{
	uint64_t deadline = node->now + 3 * NODE_PEER_TIMEOUT;

	node_close(node);
	while (!rs_hub_closed(&node->endpoint.hub)) {
		fuzz_check(node->now < deadline, "an endpoint never closes");
		if (poll)
			poll();
		node_pass(node, 200 * RS_MILLISECOND);
	}
	rs_endpoint_destroy(&node->endpoint);
	if (node->finish)
		node->finish(node);
	rs_completions_destroy(&node->completions);
	for (int id = 0; id < NODE_REGIONS; id++) {
		fuzz_check(rs_list_empty(&node->areas[id].region.users),
			   "a region is still in use");
		rs_area_revoke(&node->memory, &node->areas[id]);
		rs_region_fini(&node->areas[id].region);
	}
	rs_agenda_run_tasks(&node->site.agenda);
	fuzz_check(rs_agenda_deadline(&node->site.agenda) == RS_NEVER, "a timer is left");
	rs_memory_destroy(&node->memory);
	rs_site_destroy(&node->site);
	fuzz_check(!node->interfaces[0].holds && !node->interfaces[1].holds,
		   "a device is still held");
}
