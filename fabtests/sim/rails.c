/* rails.c: which rails a channel opens and uses, how it damps them, and what it says of them. */
#include "scenario.h"

#define BYSTANDERS 12

/* @name, unless it is NULL, is a setting to give both hosts. */
static void choose(enum sim_layout layout, const char *name, const char *value)
{
	sim_traffic_choose_setup((const uint64_t[]){ 400, 400, 0 });
	sim_setup.layout = layout;
	if (name)
		sim_set(name, value);
}

static void start_bulk(void)
{
	sim_traffic_start(&sim_bulk);
	sim_pass(300 * MS);
}

static void check_pairing(const char *rails)
{
	start_bulk();
	sim_check_rails(rails);
	sim_check_carriers(BOTH_CABLES);
	sim_traffic_stall();
	sim_strike_either_host(SIM_FAULT_SET_DOWN, sim_between(1, 2), RS_NEVER);
	sim_pass(600 * MS);
	sim_check_stall(250 * MS);
	sim_traffic_drain();
}

static void two_subnets_give_a_rail_each(void)
{
	choose(SIM_SUBNET_EACH, NULL, NULL);
	check_pairing("eth0>10.0.0.2 active, eth1>10.1.0.6 active");
}

static void two_interfaces_in_one_subnet_give_a_rail_each(void)
{
	choose(SIM_ONE_SUBNET, NULL, NULL);
	check_pairing("eth0>10.0.0.2 active, eth1>10.0.0.6 active");
}

static void routed_networks_give_a_rail_each(void)
{
	choose(SIM_ROUTED, NULL, NULL);
	check_pairing("eth0>10.0.1.2 active, eth1>10.1.1.6 active");
}

static void bridge_with_one_address_on_every_host_gives_no_rail(void)
{
	choose(SIM_SUBNET_EACH, NULL, NULL);
	sim_setup.has_bridge = true;
	check_pairing("eth0>10.0.0.2 active, eth1>10.1.0.6 active");
}

/* Through the bridge a host reaches itself, which says nothing of its peer. */
static void bridge_does_not_turn_an_outage_into_a_death(void)
{
	choose(sim_below(SIM_LAYOUT_COUNT), NULL, NULL);
	sim_setup.has_bridge = true;
	sim_traffic_start(sim_seeds_flow);
	if (sim_chance(50))
		sim_pass(200 * MS);
	sim_set_down(BOTH_CABLES, 10 * RS_SECOND);
	sim_pass(11 * RS_SECOND);
	sim_traffic_drain();
}

static void pinned_subnet_is_the_only_rail(void)
{
	choose(SIM_SUBNET_EACH, "FI_RIPSTOP_PATHS", "10.1.0.0/24");
	start_bulk();
	sim_check_rails("eth1>10.1.0.6 active");
	sim_check_carriers(2);
	sim_strike_either_host(SIM_FAULT_RESET, BOTH_CABLES, 0);
	sim_check_carriers(2);
	sim_traffic_drain();
}

static void pinned_pairs_may_cross(void)
{
	choose(SIM_ONE_SUBNET, "FI_RIPSTOP_PATHS", "ip:10.0.0.1@ip:10.0.0.6,10.0.0.2@10.0.0.5");
	check_pairing("eth0>10.0.0.6 active, eth1>10.0.0.2 active");
}

static void pins_that_name_other_hosts_leave_the_pairing_automatic(void)
{
	choose(SIM_SUBNET_EACH, "FI_RIPSTOP_PATHS", "192.168.0.0/16");
	check_pairing("eth0>10.0.0.2 active, eth1>10.1.0.6 active");
}

static void check_second_cable_leads(void)
{
	start_bulk();
	sim_check_rails("eth0>10.0.0.2 standby, eth1>10.1.0.6 active");
	sim_check_carriers(2);
	sim_set_down(2, RS_SECOND);
	sim_pass(300 * MS);
	sim_check_rails("eth0>10.0.0.2 active, eth1>10.1.0.6 down");
	sim_check_carriers(1);
	sim_pass(2 * RS_SECOND);
	sim_check_carriers(2);
	sim_traffic_drain();
}

static void preferred_rail_carries_all_while_it_works(void)
{
	choose(SIM_SUBNET_EACH, "FI_RIPSTOP_PREFER", "eth1");
	check_second_cable_leads();
}

static void standby_rail_carries_only_while_the_other_is_down(void)
{
	choose(SIM_SUBNET_EACH, "FI_RIPSTOP_STANDBY", "10.0.0.0/24");
	check_second_cable_leads();
}

static void each_stream_of_a_rail_carries_a_share(void)
{
	struct rs_path_status paths[SIM_PATH_LIMIT];

	choose(SIM_SUBNET_EACH, "FI_RIPSTOP_STREAMS", "3");
	start_bulk();
	sim_check_carriers(BOTH_CABLES);
	sim_check(sim_list_paths(0, paths) == 6, "there are not three streams on each rail");
	for (size_t i = 0; i < 6; i++)
		sim_check(paths[i].state == RS_PATH_ACTIVE && paths[i].sent > SIM_MIB,
			  "stream %zu carries %llu bytes", i, (unsigned long long)paths[i].sent);
	sim_traffic_drain();
}

static void counts_of_a_rail_outlast_its_paths(void)
{
	struct rs_path_status paths[SIM_PATH_LIMIT];
	uint64_t sent = 0, received = 0, payload;

	choose(SIM_SUBNET_EACH, NULL, NULL);
	start_bulk();
	sim_strike_either_host(SIM_FAULT_DROP_ALL, 1, 200 * MS);
	sim_pass(RS_SECOND);
	sim_traffic_drain();
	for (size_t i = sim_list_paths(1, paths); i--;)
		received += paths[i].received;
	for (size_t i = sim_list_paths(0, paths); i--;)
		sent += paths[i].sent;
	payload = sim_traffic.ends[0].sent * sim_bulk.size;
	sim_check(payload < received && received < sent && sent < payload + 2 * SIM_MIB,
		  "the counts do not fit the payload");
	sim_check(paths[0].peer == 1 && paths[0].failovers == 1 && paths[0].replayed,
		  "the failover is not counted once");
}

static void address_that_moves_to_another_interface_stalls_500_ms(void)
{
	size_t host = sim_below(2);

	choose(sim_chance(50) ? SIM_ONE_SUBNET : SIM_ROUTED, NULL, NULL);
	sim_settle();
	sim_strike(SIM_FAULT_MOVE, host, 0, RS_NEVER);
	if (sim_chance(50))
		sim_strike(SIM_FAULT_SET_DOWN, host, sim_between(1, 2), RS_NEVER);
	sim_pass(RS_SECOND);
	sim_check_stall(500 * MS);
	sim_traffic_drain();
}

static void flap(unsigned int cable, int times)
{
	while (times--) {
		sim_set_down(cable, 100 * MS);
		sim_pass(sim_between(400, 600) * MS);
	}
}

static void flapping_link_is_damped_and_returns_once_it_is_steady(void)
{
	uint64_t failovers;

	choose(SIM_SUBNET_EACH, NULL, NULL);
	sim_settle();
	flap(1, 40);
	failovers = sim_failovers(&sim_traffic.ends[0].party);
	sim_check(failovers >= 2 && failovers <= 10, "40 flaps cost %llu failovers",
		  (unsigned long long)failovers);
	sim_check_stall(100 * MS);
	sim_pass(30 * RS_SECOND);
	sim_check_rails("eth0>10.0.0.2 active, eth1>10.1.0.6 active");
	sim_traffic_drain();
}

static void damped_link_takes_over_when_the_other_fails(void)
{
	choose(SIM_SUBNET_EACH, NULL, NULL);
	sim_settle();
	flap(1, 20);
	sim_strike_either_host(SIM_FAULT_DROP_ALL, 2, RS_NEVER);
	sim_pass(RS_SECOND);
	sim_check_stall(250 * MS);
	sim_traffic_drain();
}

static void only_link_is_never_damped(void)
{
	sim_traffic_choose_setup((const uint64_t[]){ 1000, 0 });
	sim_settle();
	flap(1, 30);
	sim_check_stall(100 * MS + 500 * MS);
	sim_traffic_drain();
}

static void take_completion(struct sim_party *party, const struct rs_completion *completion)
{
	sim_check(!completion->failure, "a bystander's send fails");
}

static void close_with_the_flow(struct sim_party *party)
{
	if (sim_traffic.closing)
		sim_party_close(party);
}

/* Endpoints of host 1, each of which opens a channel to host 0 and then idles. */
static void add_bystanders(void)
{
	static const struct sim_party_events events = { .completed = take_completion,
							.act = close_with_the_flow };
	static const struct rs_request hello = { .kind = RS_REQUEST_MESSAGE, .flags = FI_INJECT };
	static struct sim_party parties[BYSTANDERS];

	for (uint16_t i = 0; i < BYSTANDERS; i++) {
		sim_party_open(&parties[i], &sim_hosts[1], RS_HUB_PRIVATE, 5000 + i, &events);
		sim_party_insert(&parties[i], &sim_traffic.ends[0].party);
		sim_check(!sim_party_post(&parties[i], &hello), "a bystander cannot send");
	}
	sim_host_wake(&sim_hosts[1]);
}

static void interface_fault_costs_two_lines_however_many_peers(void)
{
	static const enum sim_fault_kind kinds[] = { SIM_FAULT_SET_DOWN, SIM_FAULT_NO_CARRIER,
						     SIM_FAULT_DROP_ALL };
	uint64_t duration;

	sim_traffic_choose_setup((const uint64_t[]){ 1000, sim_chance(50) ? 1000 : 0, 0 });
	sim_settle();
	add_bystanders();
	sim_pass(500 * MS);
	duration = sim_between(500, 20000) * MS;
	sim_strike_either_host(sim_pick(kinds), 1, duration);
	sim_pass(25 * RS_SECOND);
	sim_traffic_drain();
	sim_pass(40 * RS_SECOND);
	sim_for_each_host(host)
		sim_check(host->lines_logged == 2, "host %zu says %zu lines", host->index,
			  host->lines_logged);
}

static void only_cable_that_drops_everything_is_told_of_while_it_does(void)
{
	size_t lines = 0;

	sim_traffic_choose_setup((const uint64_t[]){ 1000, 0, 0 });
	sim_settle();
	sim_strike_either_host(SIM_FAULT_DROP_ALL, 1, 5 * RS_SECOND);
	sim_pass(2 * RS_SECOND);
	sim_for_each_host(host)
		lines += host->lines_logged;
	sim_check(lines, "nobody tells of it");
	sim_pass(5 * RS_SECOND);
	sim_traffic_drain();
}

/* Here the two hosts stand for two domains of one process, which have the same interfaces. */
static void sites_of_one_process_tell_of_a_fault_once(void)
{
	sim_settle_on_two_cables();
	sim_for_each_host(host) {
		host->site.shares_log = true;
		sim_strike(SIM_FAULT_NO_CARRIER, host->index, 1, RS_SECOND);
	}
	sim_pass(3 * RS_SECOND);
	sim_traffic_drain();
	sim_check(sim_hosts[0].lines_logged + sim_hosts[1].lines_logged == 2, "it is told twice");
}

/* The call that loses leaves nothing behind that could later pass for a dead peer. */
static void calls_that_cross_open_one_channel(void)
{
	static const struct rs_request hello = { .kind = RS_REQUEST_MESSAGE, .flags = FI_INJECT };

	choose(SIM_SUBNET_EACH, NULL, NULL);
	sim_setup.cables[0].latency = RS_MICROSECOND;
	sim_traffic_start(sim_seeds_flow);
	sim_host_enter(&sim_hosts[1]);
	sim_check(!sim_party_post(&sim_traffic.ends[1].party, &hello), "a send is refused");
	sim_pass(50 * MS);
	sim_for_each_host(host)
		sim_check(sim_traffic.ends[host->index].party.endpoint.hub.channel_count == 1,
			  "host %zu has several channels", host->index);
	sim_traffic_drain();
}

static void rdma_carries_all_while_it_works_and_again_when_it_returns(void)
{
	size_t host = sim_below(2);

	choose(SIM_SUBNET_EACH, NULL, NULL);
	sim_setup.has_rdma = true;
	start_bulk();
	sim_check_rails("eth0>10.0.0.2 standby, eth0>10.0.0.2/rdma active, "
			"eth1>10.1.0.6 standby, eth1>10.1.0.6/rdma active");
	sim_check_carriers(BOTH_CABLES);
	sim_traffic_stall();
	sim_strike(SIM_FAULT_NO_RDMA, host, 1, 2 * RS_SECOND);
	sim_pass(300 * MS);
	sim_check_carriers(2);
	sim_strike(SIM_FAULT_NO_RDMA, host, 2, RS_SECOND);
	sim_pass(300 * MS);
	sim_check_rails("eth0>10.0.0.2 active, eth0>10.0.0.2/rdma down, "
			"eth1>10.1.0.6 active, eth1>10.1.0.6/rdma down");
	sim_pass(2 * RS_SECOND);
	sim_check_rails("eth0>10.0.0.2 standby, eth0>10.0.0.2/rdma active, "
			"eth1>10.1.0.6 standby, eth1>10.1.0.6/rdma active");
	sim_check_stall(100 * MS);
	sim_traffic_drain();
}

static void drained_interface_falls_quiet_with_no_stall_and_no_word(void)
{
	size_t host = sim_below(2);
	uint64_t usual;

	choose(sim_below(SIM_LAYOUT_COUNT), NULL, NULL);
	start_bulk();
	sim_traffic_stall();
	sim_check_carriers(BOTH_CABLES);
	usual = sim_traffic_stall();
	sim_strike(SIM_FAULT_DRAIN, host, 1, RS_SECOND);
	sim_pass(200 * MS);
	sim_check(rs_site_drain_state(&sim_hosts[host].site, "eth0") == RS_DRAIN_QUIET,
		  "it is still in use");
	sim_strike(SIM_FAULT_DROP_ALL, host, 1, 500 * MS);
	sim_pass(1200 * MS);
	sim_check_carriers(BOTH_CABLES);
	sim_check_stall(2 * usual + 10 * MS);
	sim_for_each_host(any)
		sim_check(!any->lines_logged, "host %zu says something", any->index);
	sim_traffic_drain();
}

static void only_way_to_a_peer_is_not_drained(void)
{
	sim_traffic_choose_setup((const uint64_t[]){ 1000, 0 });
	sim_settle();
	sim_strike(SIM_FAULT_DRAIN, 0, 1, RS_NEVER);
	sim_pass(RS_SECOND);
	sim_check(rs_site_drain_state(&sim_hosts[0].site, "eth0") == RS_DRAIN_ONLY_WAY,
		  "it is not told apart");
	sim_check_stall(20 * MS);
	sim_traffic_drain();
}

static void park(const char *rails)
{
	static const struct sim_flow trickle = {
		.size = 8, .window = 1, .pause = 8 * RS_SECOND, .echoed = true
	};

	sim_setup.parks = true;
	sim_traffic_start(&trickle);
	for (int i = 0; i < 50; i++) {
		sim_pass(50 * MS);
		sim_host_wake(&sim_hosts[sim_below(2)]);
	}
	sim_check_rails(rails);
}

static void start_parking(void)
{
	choose(SIM_SUBNET_EACH, NULL, NULL);
	park("eth0>10.0.0.2 parked, eth1>10.1.0.6 parked");
}

static void check_parked_drain(enum rs_drain_state state)
{
	sim_strike(SIM_FAULT_DRAIN, 0, 1, RS_NEVER);
	sim_check(rs_site_drain_state(&sim_hosts[0].site, "eth0") == state, "it is not %d", state);
	sim_traffic_drain();
}

static void only_way_to_a_parked_peer_is_not_called_quiet(void)
{
	sim_traffic_choose_setup((const uint64_t[]){ 1000, 0 });
	park("eth0>10.0.0.2 parked");
	check_parked_drain(RS_DRAIN_ONLY_WAY);
}

static void one_of_two_ways_to_a_parked_peer_is_quiet(void)
{
	start_parking();
	check_parked_drain(RS_DRAIN_QUIET);
}

static void check_drain_with_no_descriptor(enum rs_drain_state state)
{
	struct sim_host *host = &sim_hosts[0];

	sim_setup.parks = false;
	host->crowded = true;
	host->site.far_paths += 10;
	sim_strike(SIM_FAULT_DRAIN, 0, 1, RS_NEVER);
	sim_pass(RS_SECOND);
	sim_check(rs_site_drain_state(&host->site, "eth0") == state, "it is not %d", state);
	host->crowded = false;
	host->site.far_paths -= 10;
	sim_traffic_drain();
}

static void want_of_a_descriptor_does_not_make_an_interface_needed(void)
{
	start_parking();
	check_drain_with_no_descriptor(RS_DRAIN_QUIET);
}

static void want_of_a_descriptor_does_not_hide_a_dead_rail_from_a_drain(void)
{
	start_parking();
	sim_setup.parks = false;
	sim_strike(SIM_FAULT_DROP_ALL, 1, 2, RS_NEVER);
	sim_pass(10 * RS_SECOND);
	sim_setup.parks = true;
	for (int i = 0; i < 40; i++) {
		sim_pass(50 * MS);
		sim_host_wake(&sim_hosts[0]);
	}
	check_drain_with_no_descriptor(RS_DRAIN_ONLY_WAY);
}

static void parked_channel_calls_again_when_it_is_used(void)
{
	start_parking();
	sim_pass(6 * RS_SECOND);
	sim_check(sim_traffic.ends[0].received == 2, "the second message has no answer");
	sim_traffic_drain();
}

static void parked_channel_finds_out_a_death(void)
{
	start_parking();
	sim_strike(SIM_FAULT_KILL, 0, 0, RS_NEVER);
	sim_pass(35 * RS_SECOND);
	sim_check(sim_traffic.ends[1].errors, "its receives wait on");
}

/* An argument, which may hold wildcards, selects scenarios by name. */
int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		SCENARIO(two_subnets_give_a_rail_each),
		SCENARIO(two_interfaces_in_one_subnet_give_a_rail_each),
		SCENARIO(routed_networks_give_a_rail_each),
		SCENARIO(bridge_with_one_address_on_every_host_gives_no_rail),
		SCENARIO(bridge_does_not_turn_an_outage_into_a_death),
		SCENARIO(pinned_subnet_is_the_only_rail),
		SCENARIO(pinned_pairs_may_cross),
		SCENARIO(pins_that_name_other_hosts_leave_the_pairing_automatic),
		SCENARIO(preferred_rail_carries_all_while_it_works),
		SCENARIO(standby_rail_carries_only_while_the_other_is_down),
		SCENARIO(each_stream_of_a_rail_carries_a_share),
		SCENARIO(counts_of_a_rail_outlast_its_paths),
		SCENARIO(address_that_moves_to_another_interface_stalls_500_ms),
		SCENARIO(flapping_link_is_damped_and_returns_once_it_is_steady),
		SCENARIO(damped_link_takes_over_when_the_other_fails),
		SCENARIO(only_link_is_never_damped),
		SCENARIO(interface_fault_costs_two_lines_however_many_peers),
		SCENARIO(only_cable_that_drops_everything_is_told_of_while_it_does),
		SCENARIO(sites_of_one_process_tell_of_a_fault_once),
		SCENARIO(calls_that_cross_open_one_channel),
		SCENARIO(rdma_carries_all_while_it_works_and_again_when_it_returns),
		SCENARIO(drained_interface_falls_quiet_with_no_stall_and_no_word),
		SCENARIO(only_way_to_a_peer_is_not_drained),
		SCENARIO(only_way_to_a_parked_peer_is_not_called_quiet),
		SCENARIO(one_of_two_ways_to_a_parked_peer_is_quiet),
		SCENARIO(want_of_a_descriptor_does_not_make_an_interface_needed),
		SCENARIO(want_of_a_descriptor_does_not_hide_a_dead_rail_from_a_drain),
		SCENARIO(parked_channel_calls_again_when_it_is_used),
		SCENARIO(parked_channel_finds_out_a_death),
	};

	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
