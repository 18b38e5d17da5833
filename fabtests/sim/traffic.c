/* traffic.c: the two programs of a flow. */
#include "traffic.h"

#include <inttypes.h>

#include "buffers.h"

#define PORT 4000

struct sim_traffic sim_traffic;

static struct sim_end *end_of(struct sim_party *party)
{
	return rs_container_of(party, struct sim_end, party);
}

static bool is_source(const struct sim_end *end)
{
	return end == &sim_traffic.ends[0];
}

static char *buffer_for(const struct sim_end *end, uint64_t number)
{
	return end->buffers + number % SIM_WINDOW_LIMIT * sim_traffic.flow.size;
}

/* Large messages may complete out of order, but they match in order. */
static void on_arrival(struct sim_end *end, const struct fi_cq_tagged_entry *entry)
{
	size_t size = sim_traffic.flow.size;
	uint64_t *awaited = entry->op_context;

	sim_check(entry->tag == *awaited, "message %" PRIu64 " arrives in place of %" PRIu64,
		  entry->tag, *awaited);
	sim_check(entry->len == size &&
			  !memcmp(buffer_for(end, entry->tag), sim_payload(entry->tag), size),
		  "message %" PRIu64 " is damaged", entry->tag);
	*awaited = SIM_NOTHING;
	end->received++;
	if (is_source(end))
		return;
	sim_traffic.longest_stall =
		rs_max(sim_traffic.longest_stall, sim_now - sim_traffic.last_arrival);
	sim_traffic.last_arrival = sim_now;
}

static void on_completed(struct sim_party *party, const struct rs_completion *completion)
{
	struct sim_end *end = end_of(party);

	if (completion->failure) {
		if (!end->errors++) {
			end->first_error = sim_now;
			end->failure = *completion->failure;
		}
	} else if (completion->entry.flags & FI_RECV) {
		on_arrival(end, &completion->entry);
	} else {
		end->sends_ended++;
	}
}

static void on_lost(struct sim_party *party, fi_addr_t address, const struct rs_failure *failure,
		    const void *data, size_t length)
{
	end_of(party)->losses++;
}

static void post_receives(struct sim_end *end)
{
	uint64_t *awaited;

	while (*(awaited = &end->awaited[end->receives_posted % SIM_WINDOW_LIMIT]) == SIM_NOTHING) {
		struct rs_receive_request request = {
			.kind = RS_REQUEST_TAGGED,
			.flags = FI_COMPLETION,
			.address = is_source(end),
			.context = awaited,
			.ignore = UINT64_MAX,
			.buffer = { .count = 1, .length = sim_traffic.flow.size },
		};

		*awaited = end->receives_posted++;
		request.buffer.iov[0] =
			(struct iovec){ buffer_for(end, *awaited), sim_traffic.flow.size };
		sim_check(!rs_receiver_post(end->party.endpoint.receivers, &request),
			  "a receive is refused");
	}
}

static bool may_send(struct sim_end *end)
{
	const struct sim_flow *flow = &sim_traffic.flow;

	if (!is_source(end))
		return flow->echoed && end->sent < end->received;
	if (end->sent >= sim_traffic.limit ||
	    end->sent - (flow->echoed ? end->received : end->sends_ended) >= flow->window)
		return false;
	if (end->next_send > sim_now)
		sim_host_wake_at(end->party.host, end->next_send);
	return end->next_send <= sim_now;
}

static bool send_next(struct sim_end *end)
{
	size_t size = sim_traffic.flow.size;
	struct rs_request request = {
		.kind = RS_REQUEST_TAGGED,
		.flags = FI_COMPLETION,
		.address = is_source(end),
		.context = end,
		.tag = end->sent,
		.payload = { 1, size, { { (void *)sim_payload(end->sent), size } } },
	};
	int result = sim_party_post(&end->party, &request);

	if (result == -FI_EAGAIN) {
		end->refusals++;
		end->next_send = sim_now + 10 * RS_MILLISECOND;
		sim_host_wake_at(end->party.host, end->next_send);
		return false;
	}
	sim_check(!result, "a send is refused: %s", fi_strerror(-result));
	end->sent++;
	end->next_send = sim_now + sim_traffic.flow.pause;
	return true;
}

static void act(struct sim_party *party)
{
	struct sim_end *end = end_of(party);

	if (sim_traffic.closing) {
		sim_party_close(party);
		return;
	}
	if (end->errors)
		return;
	if (!end->deaf)
		post_receives(end);
	while (may_send(end) && send_next(end))
		continue;
}

void sim_traffic_choose_setup(const uint64_t *megabits)
{
	sim_setup_reset();
	sim_setup.host_count = 2;
	for (; *megabits; megabits++)
		sim_setup.cables[sim_setup.cable_count++] =
			(struct sim_cable){ *megabits * SIM_MEGABIT,
					    sim_between(20, 100) * RS_MICROSECOND };
	sim_setup.segment_size = 16 * SIM_KIB;
	sim_setup.socket_buffer = 256 * SIM_KIB;
	sim_setup.eager_size = 16 * SIM_KIB;
	sim_setup.loan_size = SIM_MIB;
	sim_setup.settings.tcp_lend = RS_DIRECT_ALWAYS;
	sim_setup.push_size = 512 * SIM_KIB;
	sim_setup.piece_size = 128 * SIM_KIB;
	sim_setup.reaction_time = 20 * RS_MICROSECOND;
}

void sim_traffic_start(const struct sim_flow *flow)
{
	static const struct sim_party_events events = { .completed = on_completed,
							.act = act,
							.lost = on_lost };
	struct sim_end *ends = sim_traffic.ends;

	sim_hosts_start();
	sim_traffic =
		(struct sim_traffic){ .flow = *flow, .limit = UINT64_MAX, .last_arrival = sim_now };
	for (size_t i = 0; i < 2; i++) {
		sim_party_open(&ends[i].party, &sim_hosts[i], RS_HUB_PRIVATE, PORT, &events);
		ends[i].buffers = sim_allocate_raw(SIM_WINDOW_LIMIT * flow->size);
		for (size_t slot = 0; slot < SIM_WINDOW_LIMIT; slot++)
			ends[i].awaited[slot] = SIM_NOTHING;
	}
	for (size_t i = 0; i < 2; i++)
		sim_party_insert(&ends[i].party, &ends[!i].party);
}

uint64_t sim_traffic_stall(void)
{
	uint64_t stall = rs_max(sim_traffic.longest_stall, sim_now - sim_traffic.last_arrival);

	sim_traffic.longest_stall = 0;
	sim_traffic.last_arrival = sim_now;
	return stall;
}

void sim_traffic_drain(void)
{
	struct sim_end *ends = sim_traffic.ends;
	uint64_t deadline = sim_now + 10 * RS_SECOND;

	sim_traffic.limit = ends[0].sent;
	while (sim_now < deadline &&
	       (ends[1].received < ends[0].sent || ends[0].sends_ended < ends[0].sent))
		sim_pass(RS_MILLISECOND);
	for (size_t i = 0; i < 2; i++)
		sim_check(!ends[i].errors && !ends[i].losses, "host %zu sees an error: %s", i,
			  rs_cause_text(ends[i].failure.cause));
	sim_check(ends[0].sent && ends[1].received == ends[0].sent &&
			  ends[0].sends_ended == ends[0].sent,
		  "of %" PRIu64 " messages, %" PRIu64 " arrive and %" PRIu64 " complete",
		  ends[0].sent, ends[1].received, ends[0].sends_ended);
}

void sim_traffic_finish(void)
{
	uint64_t deadline = sim_now + 2 * sim_setup.settings.peer_timeout;

	sim_traffic.closing = true;
	sim_for_each_host(host)
		sim_host_wake(host);
	while (!sim_party_ended(&sim_traffic.ends[0].party) ||
	       !sim_party_ended(&sim_traffic.ends[1].party)) {
		sim_check(sim_now < deadline, "an endpoint never closes");
		sim_pass(10 * RS_MILLISECOND);
	}
	sim_hosts_finish();
}
