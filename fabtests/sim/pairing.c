/* pairing.c: finding the right rails between hosts whose first or plainest pair is a poor one. */
#include "scenario.h"
#include "tcp.h"

static const struct sim_flow trickle = { .size = 8, .window = 1, .pause = 100 * MS };
static enum rs_device_kind last_kind;

static void start(uint64_t time)
{
	sim_traffic_start(sim_seeds_flow);
	sim_pass(time);
}

static size_t cable_of(size_t host, const struct rs_ip *ip)
{
	return sim_host_find_address(&sim_hosts[host], ip)->cable;
}

/* The bit of the rail from one interface of host 0 to one of host 1. */
static unsigned int rail(size_t from, size_t to)
{
	return 1U << (4 * from + to);
}

/* Fails the run unless exactly @rails are active, at both ends. */
static void check_active(unsigned int rails)
{
	for (size_t host = 0; host < 2; host++) {
		struct rs_path_status paths[SIM_PATH_LIMIT];
		size_t count = sim_list_paths(host, paths);
		unsigned int active = 0;

		for (const struct rs_path_status *path = paths; path < paths + count; path++) {
			if (path->state == RS_PATH_ACTIVE)
				active |= rail(cable_of(0, host ? &path->remote : &path->local),
					       cable_of(1, host ? &path->local : &path->remote));
		}
		sim_check(active == rails, "host %zu uses rails %#x, not %#x", host, active, rails);
	}
}

static void give_ipv6(struct sim_interface *interface)
{
	interface->ip =
		(struct rs_ip){ { 0xfd, interface->cable, [15] = 1 + interface->host->index } };
	if (interface->cable == 2)
		interface->device.kind = last_kind;
}

/* A name has room for two IPv6 addresses. */
static void check_pin(enum rs_device_kind kind)
{
	static const char *const pins[] = { "fd02::/64", "ip:fd02::2", "ip:fd02::1@ip:fd02::2" };

	sim_traffic_choose_setup((const uint64_t[]){ 1000, 1000, 1000, 0 });
	sim_setup.adjust = give_ipv6;
	last_kind = kind;
	sim_set("FI_RIPSTOP_PATHS", pins[sim_below(rs_count_of(pins))]);
	start(500 * MS);
	check_active(rail(2, 2));
	sim_traffic_drain();
}

static void pin_that_the_name_has_no_room_for_carries_all(void)
{
	check_pin(RS_DEVICE_PHYSICAL);
}

static void pinned_bridge_carries_all(void)
{
	check_pin(RS_DEVICE_BRIDGE);
}

/* The default route is through eth0, and the peer's best address is that of its eth1. */
static void first_call_does_not_keep_the_fast_interfaces_apart(void)
{
	sim_traffic_choose_setup((const uint64_t[]){ 1000, 100000, 0 });
	sim_setup.layout = SIM_ROUTED;
	if (sim_chance(50))
		sim_set("FI_RIPSTOP_PREFER", "eth1");
	start(500 * MS);
	check_active(rail(1, 1));
	sim_traffic_drain();
}

static void pin_with_no_source_beyond_a_router_is_dialled_once(void)
{
	sim_traffic_choose_setup((const uint64_t[]){ 1000, 1000, 0 });
	sim_setup.layout = SIM_ROUTED;
	sim_set("FI_RIPSTOP_PATHS", "10.1.1.0/24");
	start(RS_SECOND);
	sim_check(sim_tcp_calls <= 2, "it takes %u calls", sim_tcp_calls);
	sim_strike_either_host(SIM_FAULT_RESET, BOTH_CABLES, 0);
	sim_pass(RS_SECOND);
	sim_check(sim_tcp_calls <= 8, "it takes %u calls after a reset", sim_tcp_calls);
	sim_traffic_drain();
}

/* eth0 is on a management network, with one subnet for all hosts. */
static void flatten_first(struct sim_interface *interface)
{
	if (!interface->cable)
		interface->ip = rs_ip_from_v4((uint8_t[]){ 10, 0, 0, 1 + interface->host->index });
	if (interface->cable == sim_setup.cable_count - 1)
		interface->device.kind = last_kind;
}

static void choose_routed(enum rs_device_kind kind)
{
	sim_traffic_choose_setup((const uint64_t[]){ 1000, 100000, 100000, 0 });
	sim_setup.layout = SIM_ROUTED;
	sim_setup.adjust = flatten_first;
	sim_setup.has_bridge = true;
	last_kind = kind;
}

static void check_preferred(enum rs_device_kind kind)
{
	choose_routed(kind);
	sim_set("FI_RIPSTOP_PREFER", "eth2,lo");
	start(300 * MS);
	check_active(rail(2, 2));
	sim_traffic_drain();
}

static void preferred_bridge_is_paired_across_routers(void)
{
	check_preferred(RS_DEVICE_BRIDGE);
}

static void preferred_address_on_loopback_is_paired_across_routers(void)
{
	check_preferred(RS_DEVICE_LOOPBACK);
}

static unsigned int joined;

static bool joins(const struct sim_interface *from, const struct sim_interface *to)
{
	return joined &
	       (from->host->index ? rail(to->cable, from->cable) : rail(from->cable, to->cable));
}

static void choose_joined(unsigned int rails)
{
	choose_routed(RS_DEVICE_PHYSICAL);
	sim_setup.joins = joins;
	joined = rail(0, 0) | rails;
}

static void routed_interfaces_in_opposite_order_are_paired(void)
{
	choose_joined(rail(1, 2) | rail(2, 1));
	start(5 * RS_SECOND);
	check_active(rail(1, 2) | rail(2, 1));
	sim_traffic_drain();
}

static void interface_that_leads_nowhere_gives_way(void)
{
	choose_joined(rail(2, 1));
	sim_set("FI_RIPSTOP_STREAMS", sim_chance(50) ? "1" : "3");
	start(5 * RS_SECOND);
	check_active(rail(2, 1));
	sim_traffic_drain();
}

static void check_late_cable(unsigned int rails)
{
	sim_traffic_start(&trickle);
	sim_pass(20 * RS_SECOND);
	check_active(rail(0, 0));
	joined |= rails;
	sim_pass(61 * RS_SECOND);
	check_active(rails);
	sim_traffic_drain();
}

static void pairs_that_all_failed_are_tried_again(void)
{
	choose_joined(0);
	check_late_cable(rail(sim_between(1, 2), sim_between(1, 2)));
}

static void pairs_that_all_failed_are_tried_one_at_a_time(void)
{
	choose_joined(0);
	sim_traffic_start(&trickle);
	sim_pass(100 * RS_SECOND);
	for (int i = 0; i < 30; i++) {
		unsigned int calls = sim_tcp_calls;

		sim_pass(10 * RS_SECOND);
		sim_check(sim_tcp_calls - calls <= 1, "%u are called in 10 s",
			  sim_tcp_calls - calls);
	}
	sim_traffic_drain();
}

static void pairs_that_all_failed_are_all_tried_in_an_outage(void)
{
	choose_joined(0);
	sim_traffic_start(&trickle);
	sim_pass(100 * RS_SECOND);
	joined = 0;
	sim_pass(30 * RS_SECOND);
	joined = rail(sim_between(1, 2), sim_between(1, 2));
	sim_pass(2 * RS_SECOND);
	check_active(joined);
	sim_traffic_drain();
}

static void pairs_that_all_failed_are_not_all_tried_after_parking(void)
{
	static const struct sim_flow rare = { .size = 8, .window = 1, .pause = 8 * RS_SECOND };
	unsigned int calls, most = 0;

	choose_joined(0);
	sim_traffic_start(&rare);
	sim_pass(100 * RS_SECOND);
	sim_setup.parks = true;
	for (int i = 0; i < 12000; i++) {
		calls = sim_tcp_calls;
		if (!(i % 20))
			sim_host_wake(&sim_hosts[0]);
		sim_pass(5 * MS);
		most = rs_max(most, sim_tcp_calls - calls);
	}
	/* The rail that worked, the last resorts, and one pair in its turn. */
	sim_check(most && most <= 5, "a channel wakes with %u calls", most);
	sim_traffic_drain();
}

/* A call that is not bound to its interface would leave by the default route, through eth0. */
static void fast_routed_pair_is_not_redialled_through_the_slow_network(void)
{
	sim_traffic_choose_setup((const uint64_t[]){ 100, 1000, 0 });
	sim_setup.layout = SIM_ROUTED;
	sim_traffic_start(&sim_paced_bulk);
	sim_pass(500 * MS);
	sim_strike(SIM_FAULT_DROP_OUTGOING, 0, 2, 5 * RS_SECOND);
	sim_pass(15 * RS_SECOND);
	sim_check_carriers(2);
	sim_traffic_drain();
}

static void slow_preferred_rail_takes_over_from_the_fast_one(void)
{
	sim_traffic_choose_setup((const uint64_t[]){ 100, 10000, 1000, 0 });
	sim_set("FI_RIPSTOP_PREFER", "eth1,eth2");
	start(500 * MS);
	check_active(rail(1, 1));
	sim_set_down(2, RS_NEVER);
	sim_pass(RS_SECOND);
	check_active(rail(2, 2));
	sim_traffic_drain();
}

/* The news goes by the quick cable, while a card that predates it is on the slow one. */
static void late_handshake_does_not_undo_a_drain(void)
{
	sim_traffic_choose_setup((const uint64_t[]){ 1000, 1000, 0 });
	sim_setup.cables[1].latency = 20 * MS;
	sim_traffic_start(&trickle);
	sim_pass(sim_between(100, 120) * MS);
	sim_strike(SIM_FAULT_DRAIN, 1, 1, RS_NEVER);
	sim_pass(2 * RS_SECOND);
	sim_check(rs_site_drain_state(&sim_hosts[1].site, "eth0") == RS_DRAIN_QUIET,
		  "it is still in use");
	sim_traffic_drain();
}

static void interfaces_that_come_up_late_get_a_rail_each(void)
{
	choose_joined(rail(1, 1) | rail(1, 2) | rail(2, 1) | rail(2, 2));
	sim_traffic_start(&trickle);
	sim_strike(SIM_FAULT_NO_CARRIER, 1, 2, 20 * RS_SECOND);
	sim_strike(SIM_FAULT_NO_CARRIER, 1, 4, 22 * RS_SECOND);
	sim_pass(30 * RS_SECOND);
	check_active(rail(1, 1) | rail(2, 2));
	sim_traffic_drain();
}

static void standby_that_answers_does_not_keep_a_late_pair_apart(void)
{
	choose_joined(rail(1, 2));
	last_kind = RS_DEVICE_TUNNEL;
	check_late_cable(rail(1, 1));
}

/* An argument, which may hold wildcards, selects scenarios by name. */
int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		SCENARIO(pin_that_the_name_has_no_room_for_carries_all),
		SCENARIO(pinned_bridge_carries_all),
		SCENARIO(first_call_does_not_keep_the_fast_interfaces_apart),
		SCENARIO(preferred_bridge_is_paired_across_routers),
		SCENARIO(preferred_address_on_loopback_is_paired_across_routers),
		SCENARIO(routed_interfaces_in_opposite_order_are_paired),
		SCENARIO(interface_that_leads_nowhere_gives_way),
		SCENARIO(pairs_that_all_failed_are_tried_again),
		SCENARIO(pairs_that_all_failed_are_tried_one_at_a_time),
		SCENARIO(pairs_that_all_failed_are_all_tried_in_an_outage),
		SCENARIO(pairs_that_all_failed_are_not_all_tried_after_parking),
		SCENARIO(fast_routed_pair_is_not_redialled_through_the_slow_network),
		SCENARIO(slow_preferred_rail_takes_over_from_the_fast_one),
		SCENARIO(late_handshake_does_not_undo_a_drain),
		SCENARIO(interfaces_that_come_up_late_get_a_rail_each),
		SCENARIO(pin_with_no_source_beyond_a_router_is_dialled_once),
		SCENARIO(standby_that_answers_does_not_keep_a_late_pair_apart),
	};

	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
