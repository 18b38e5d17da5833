/*
 * openings.c: two ends that call each other at once agree on their channels, whichever packet of
 * the handshakes a fault begins at.
 */
#include "channel/channel.h"
#include "scenario.h"
#include "tcp.h"

#define PORT 4000
/* Two handshakes that meet no fault are over by then. */
#define LAST_PACKET 32
#define QUICK_ROUNDS 24
#define LONG_ROUNDS 2000

struct opening {
	enum rs_hub_kind kinds[2];
	enum sim_fault_kind fault;
	uint64_t packet; /* that sets the fault off */
};

static struct end {
	struct sim_party party;
	uint64_t send_at;
	bool posted, sent;
	uint64_t word; /* the peer's */
	size_t completions;
} ends[2];

static const struct opening *opening;
static bool struck, closing;

static void on_completed(struct sim_party *party, const struct rs_completion *completion)
{
	sim_check(!completion->failure, "an operation of host %zu fails", party->host->index);
	ends[party->host->index].completions++;
}

static void on_lost(struct sim_party *party, fi_addr_t address, const struct rs_failure *failure,
		    const void *data, size_t length)
{
	sim_check(closing, "host %zu loses its peer", party->host->index);
}

static void act(struct sim_party *party)
{
	static uint64_t words[] = { 1, 2 };
	size_t index = party->host->index;
	struct end *end = &ends[index];
	struct rs_request request = {
		.kind = RS_REQUEST_TAGGED,
		.flags = FI_COMPLETION,
		.address = !index,
		.context = end,
		.payload = { 1, sizeof(words[0]), { { &words[index], sizeof(words[0]) } } },
	};
	const struct rs_receive_request receive = {
		.kind = RS_REQUEST_TAGGED,
		.flags = FI_COMPLETION,
		.address = FI_ADDR_UNSPEC,
		.context = end,
		.buffer = { 1, sizeof(end->word), { { &end->word, sizeof(end->word) } } },
	};

	if (closing) {
		sim_party_close(party);
		return;
	}
	if (!end->posted)
		end->posted = !rs_receiver_post(party->endpoint.receivers, &receive);
	if (!end->sent && sim_now >= end->send_at)
		end->sent = !sim_party_post(party, &request);
	if (!end->sent || !end->posted)
		sim_host_wake_at(party->host, end->send_at > sim_now ? end->send_at : sim_now + MS);
}

/* An outage that comes on top decides which end calls first when the fault is over. */
static void strike(const struct sim_event *event)
{
	uint64_t duration = sim_scaled(20, 300000) * RS_MICROSECOND;

	struck = true;
	sim_strike_either_host(opening->fault, SIM_ALL_CABLES, duration);
	if (sim_chance(50)) {
		duration = sim_scaled(20, 300000) * RS_MICROSECOND;
		sim_strike_either_host(SIM_FAULT_DROP_ALL, SIM_ALL_CABLES, duration);
	}
}

static void on_packet(uint64_t count)
{
	if (count == opening->packet)
		sim_schedule((struct sim_event){ .time = sim_now, .run = strike });
}

static void start(void)
{
	static const struct sim_party_events events = { .completed = on_completed,
							.act = act,
							.lost = on_lost };

	sim_traffic_choose_setup((const uint64_t[]){ 1000, sim_below(2) * 1000, 0 });
	sim_hosts_start();
	sim_tcp_on_packet = on_packet;
	struck = closing = false;
	for (size_t i = 0; i < 2; i++) {
		ends[i] = (struct end){ .send_at = sim_now + sim_below(300) * RS_MICROSECOND };
		sim_party_open(&ends[i].party, &sim_hosts[i], opening->kinds[i], PORT, &events);
	}
	for (size_t i = 0; i < 2; i++)
		sim_party_insert(&ends[i].party, &ends[!i].party);
}

static void check_end(size_t index)
{
	struct rs_hub *hub = &ends[index].party.endpoint.hub;

	sim_check(ends[index].completions == 2 && ends[index].word == 2 - index,
		  "host %zu has not exchanged its messages", index);
	rs_list_for_each(channel, &hub->channels, struct rs_channel, node)
		sim_check(channel->opened &&
				  rs_hub_find_id(&ends[!index].party.endpoint.hub, &channel->id),
			  "host %zu has a channel that its peer knows nothing of", index);
}

static void tell_story(void *context)
{
	opening = context;
	start();
	/* A channel that only one end has would be given up after 3 s. */
	sim_pass(2500 * MS);
	sim_check(struck || opening->packet > LAST_PACKET / 2, "the fault never begins");
	sim_tcp_on_packet = NULL;
	check_end(0);
	check_end(1);
	closing = true;
	sim_for_each_host(host)
		sim_host_wake(host);
	sim_pass(5 * RS_SECOND);
	sim_check(sim_party_ended(&ends[0].party) && sim_party_ended(&ends[1].party),
		  "an endpoint never closes");
	sim_hosts_finish();
}

static void sweep(enum rs_hub_kind first, enum rs_hub_kind second)
{
	static const enum sim_fault_kind faults[] = { SIM_FAULT_NO_MEMORY, SIM_FAULT_RESET };
	uint64_t rounds = sim_is_long() ? LONG_ROUNDS : QUICK_ROUNDS;
	uint64_t only = sim_setting("RIPSTOP_SIM_SEED", 0);
	uint64_t last = only ?: rounds * LAST_PACKET * rs_count_of(faults);

	for (uint64_t seed = only ?: 1; seed <= last; seed++) {
		struct opening one = { { first, second },
				       faults[seed / LAST_PACKET % rs_count_of(faults)],
				       1 + seed % LAST_PACKET };

		assert_true(sim_run(seed, tell_story, &one));
	}
}

static void ends_that_know_each_other_by_name_agree(void **state)
{
	sweep(RS_HUB_PRIVATE, RS_HUB_PRIVATE);
}

static void ends_that_know_each_other_by_host_and_port_agree(void **state)
{
	sweep(RS_HUB_SERVICE, RS_HUB_SERVICE);
}

static void ends_that_know_each_other_in_different_ways_agree(void **state)
{
	sweep(RS_HUB_PRIVATE, RS_HUB_SERVICE);
}

/* An argument, which may hold wildcards, selects tests by name. */
int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(ends_that_know_each_other_by_name_agree),
		cmocka_unit_test(ends_that_know_each_other_by_host_and_port_agree),
		cmocka_unit_test(ends_that_know_each_other_in_different_ways_agree),
	};

	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
