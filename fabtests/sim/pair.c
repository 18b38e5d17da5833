/* pair.c: opening the two sides, counting what they hear, and closing them. */
#include "pair.h"

#include "fake_link.h"

#define PORT 4000
#define PASSIVE_PORT 4001
#define SEEDS 3

struct sim_side sim_sides[2];

static bool closing;

static struct sim_side *side_of(struct sim_party *party)
{
	return rs_container_of(party, struct sim_side, party);
}

static void on_completed(struct sim_party *party, const struct rs_completion *completion)
{
	struct sim_side *side = side_of(party);

	if (completion->failure) {
		side->errors++;
		side->cause = completion->failure->cause;
	} else {
		side->successes++;
	}
}

static void on_connected(struct sim_party *party, const void *data, size_t length)
{
}

static void on_lost(struct sim_party *party, fi_addr_t address, const struct rs_failure *failure,
		    const void *data, size_t length)
{
	side_of(party)->losses++;
	side_of(party)->loss = failure->cause;
}

static void act(struct sim_party *party)
{
	if (closing)
		sim_party_close(party);
}

static void open_sides(enum rs_hub_kind kind)
{
	static const struct sim_party_events events = { on_completed, act, on_connected, on_lost };

	sim_hosts_start();
	memset(sim_sides, 0, sizeof(sim_sides));
	for (size_t i = 0; i < 2; i++)
		sim_party_open(&sim_sides[i].party, &sim_hosts[i], kind, PORT, &events);
}

void sim_pair_open_as(enum rs_hub_kind kind)
{
	open_sides(kind);
	for (size_t i = 0; i < 2; i++)
		sim_party_insert(&sim_sides[i].party, &sim_sides[!i].party);
}

void sim_pair_open(void)
{
	sim_pair_open_as(RS_HUB_PRIVATE);
}

static struct rs_knock *request;

static void on_knock(struct rs_hub *hub, struct rs_knock *knock)
{
	request = knock;
}

void sim_pair_connect(void)
{
	static const struct rs_hub_events events = { .knocked = on_knock };
	static struct rs_hub passive;
	struct rs_introduction acceptor;
	struct rs_hub_attr attr;
	struct rs_name name;

	open_sides(RS_HUB_CONNECTED);
	sim_pair_enter(1);
	sim_hub_attr(&attr, RS_HUB_PASSIVE);
	rs_hub_init(&passive, &sim_hosts[1].site, &attr, &events);
	sim_link_add(&passive, &sim_hosts[1], PASSIVE_PORT);
	sim_check(!rs_hub_start(&passive), "a passive endpoint cannot listen");
	rs_hub_name(&passive, &name);

	request = NULL;
	sim_check(!rs_endpoint_connect(&sim_pair_enter(0)->endpoint, &name, "", 0),
		  "an endpoint cannot connect");
	sim_pass(100 * MS);
	sim_check(request && !rs_endpoint_accept(&sim_pair_enter(1)->endpoint, &request->invitation,
						 "", 0, &acceptor),
		  "a request cannot be accepted");
	rs_knock_accept(request, &acceptor);
	sim_pass(RS_SECOND);

	sim_pair_enter(1);
	rs_hub_close(&passive);
	sim_check(rs_hub_closed(&passive), "a passive endpoint lingers");
	rs_hub_destroy(&passive);
}

struct sim_party *sim_pair_enter(size_t side)
{
	sim_host_enter(&sim_hosts[side]);
	rs_agenda_advance(&sim_hosts[side].site.agenda, sim_now);
	sim_host_wake(&sim_hosts[side]);
	return &sim_sides[side].party;
}

struct rs_peer *sim_pair_peer(size_t side)
{
	struct rs_peer *peer = rs_peer_at(&sim_pair_enter(side)->endpoint, !side);

	sim_check(peer, "host %zu has no peer", side);
	return peer;
}

static struct rs_vector make_vector(size_t size)
{
	return (struct rs_vector){ 1, size, { { sim_allocate(size), size } } };
}

void sim_pair_send(size_t side, size_t size)
{
	struct rs_request send = { .flags = FI_COMPLETION,
				   .address = !side,
				   .payload = make_vector(size) };

	sim_check(!sim_party_post(sim_pair_enter(side), &send), "a send is refused");
}

int sim_pair_receive(size_t side, size_t size, uint64_t flags)
{
	struct rs_receive_request receive = { .flags = FI_COMPLETION | flags,
					      .address = !side,
					      .buffer = make_vector(size) };

	return rs_receiver_post(sim_pair_enter(side)->endpoint.receivers, &receive);
}

void sim_pair_greet(void)
{
	sim_check(!sim_pair_receive(1, 8, 0), "a receive is refused");
	sim_pair_send(0, 8);
	sim_pass(RS_SECOND);
	for (size_t i = 0; i < 2; i++) {
		sim_check(sim_sides[i].successes == 1, "a first message does not get through");
		sim_sides[i].successes = 0;
	}
}

static void tell_story(void *context)
{
	const struct sim_scenario *scenario = context;
	uint64_t deadline;

	closing = false;
	sim_traffic_choose_setup((const uint64_t[]){ 1000, 0 });
	scenario->play();
	closing = true;
	deadline = sim_now + 2 * sim_setup.settings.peer_timeout;
	sim_for_each_host(host)
		sim_host_wake(host);
	while (!sim_party_ended(&sim_sides[0].party) || !sim_party_ended(&sim_sides[1].party)) {
		sim_check(sim_now < deadline, "an endpoint never closes");
		sim_pass(10 * MS);
	}
	sim_hosts_finish();
}

void sim_pair_run(void **state)
{
	uint64_t only = sim_setting("RIPSTOP_SIM_SEED", 0);

	for (uint64_t seed = only ?: 1; seed <= (only ?: SEEDS); seed++)
		assert_true(sim_run(seed, tell_story, *state));
}
