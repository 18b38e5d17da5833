/* scenarios.c: how long faults stall a flow, how soon a death shows, and what rails add up to. */
#include "scenario.h"
#include "xfer/peer.h"

static void link_set_down_stalls_100_ms(void)
{
	sim_settle_on_two_cables();
	sim_set_down(sim_busier_cable(), RS_NEVER);
	sim_pass(600 * MS);
	sim_check_stall(100 * MS);
	sim_traffic_drain();
}

static void stall_once(enum sim_fault_kind kind)
{
	sim_settle_on_two_cables();
	sim_strike_either_host(kind, sim_busier_cable(), RS_NEVER);
	sim_pass(RS_SECOND);
	sim_check_stall(250 * MS);
	sim_traffic_drain();
}

static void silent_link_stalls_250_ms(void)
{
	stall_once(SIM_FAULT_DROP_ALL);
}

static void link_silent_in_one_direction_stalls_250_ms(void)
{
	stall_once(sim_chance(50) ? SIM_FAULT_DROP_INCOMING : SIM_FAULT_DROP_OUTGOING);
}

static void links_silent_in_turn_stall_250_ms(void)
{
	unsigned int cable;

	sim_settle_on_two_cables();
	cable = sim_busier_cable();
	for (int turn = 0; turn < 4; turn++, cable ^= BOTH_CABLES) {
		uint64_t duration = sim_scaled(300, 4000) * MS;

		sim_strike_either_host(SIM_FAULT_DROP_ALL, cable, duration);
		sim_pass(duration + RS_SECOND);
		sim_check_stall(250 * MS);
	}
	sim_traffic_drain();
}

static void resets_stall_for_the_outage_and_500_ms(void)
{
	sim_settle_on_two_cables();
	for (int turn = 0; turn < 5; turn++) {
		uint64_t outage = turn ? sim_scaled(1, 2900) * MS : 2900 * MS;
		size_t host = sim_below(2);

		sim_strike(SIM_FAULT_REFUSE, host, BOTH_CABLES, outage);
		sim_strike(SIM_FAULT_REFUSE, !host, BOTH_CABLES, outage);
		sim_strike(SIM_FAULT_RESET, host, BOTH_CABLES, 0);
		sim_pass(outage + 600 * MS);
		sim_check_stall(outage + 500 * MS);
	}
	sim_traffic_drain();
}

static void outage_of(uint64_t duration)
{
	sim_settle_on_two_cables();
	sim_set_down(BOTH_CABLES, duration);
	sim_pass(duration);
	sim_traffic_stall();
	sim_pass(700 * MS);
	sim_check_stall(500 * MS);
	sim_traffic_drain();
}

static void flow_resumes_500_ms_after_3_s_with_no_link(void)
{
	outage_of(3 * RS_SECOND);
}

static void flow_resumes_500_ms_after_60_s_with_no_link(void)
{
	outage_of(60 * RS_SECOND);
}

/* Half the time it is wrong before the first call. */
static void wrong_mtu(uint64_t second_rate, unsigned int cable, uint64_t stall)
{
	sim_traffic_choose_setup((const uint64_t[]){ 1000, second_rate, 0 });
	sim_traffic_start(&sim_paced_bulk);
	if (sim_chance(50))
		sim_pass(sim_scaled(1, 200000) * RS_MICROSECOND);
	sim_strike_either_host(SIM_FAULT_DROP_LARGE, cable, RS_NEVER);
	sim_pass(2 * RS_SECOND);
	sim_check_stall(stall);
	sim_traffic_drain();
}

static void wrong_mtu_on_the_only_link_stalls_1_s(void)
{
	wrong_mtu(0, 1, RS_SECOND);
}

static void wrong_mtu_on_one_of_two_links_stalls_500_ms(void)
{
	wrong_mtu(1000, sim_between(1, 2), 500 * MS);
}

static void rail_that_turns_slow_stalls_500_ms(void)
{
	sim_traffic_choose_setup((const uint64_t[]){ 1000, 1000, 0 });
	sim_traffic_start(&sim_paced_bulk);
	sim_pass(300 * MS);
	sim_strike_either_host(SIM_FAULT_SLOW, sim_between(1, 2), RS_NEVER);
	sim_pass(3 * RS_SECOND);
	sim_check_stall(500 * MS);
	sim_check(sim_traffic.ends[1].received > 3300 * MS / sim_paced_bulk.pause / 2,
		  "the slow rail holds the fast one to less than half its load");
	sim_traffic_drain();
}

static void check_death(size_t survivor, enum fi_ripstop_cause cause, uint64_t earliest,
			uint64_t latest)
{
	const struct sim_end *end = &sim_traffic.ends[survivor];
	struct rs_identity named, dead;
	uint64_t start = sim_now;

	sim_pass(latest);
	sim_check(end->errors, "after %.0f ms nothing has failed", in_ms(latest));
	sim_check(end->first_error >= start + earliest, "the peer is given up after %.0f ms",
		  in_ms(end->first_error - start));
	sim_check(end->failure.cause == cause, "the cause is: %s",
		  rs_cause_text(end->failure.cause));
	sim_check(end->losses == 1, "the loss is not reported once");
	rs_name_identity(&sim_traffic.ends[!survivor].party.name, &dead);
	sim_check(rs_name_valid(&end->failure.peer) && end->failure.peer.kind != RS_NAME_SECRET &&
			  rs_name_identity(&end->failure.peer, &named) &&
			  rs_identity_equal(&named, &dead),
		  "the error does not name the peer");
}

static void killed_peer_is_noticed_within_5_s(void)
{
	size_t victim = sim_below(2);

	sim_settle_on_two_cables();
	sim_strike(SIM_FAULT_KILL, victim, 0, RS_NEVER);
	check_death(!victim, FI_RIPSTOP_CAUSE_PEER_DIED, 0, 5 * RS_SECOND);
}

static void unreachable_peer_dies_at_the_peer_timeout(void)
{
	uint64_t timeout;

	sim_settle_on_two_cables();
	timeout = sim_setup.settings.peer_timeout;
	if (sim_chance(50)) {
		timeout = 10 * RS_SECOND;
		rs_hub_set_peer_timeout(&sim_traffic.ends[0].party.endpoint.hub, timeout);
	}
	sim_strike_either_host(SIM_FAULT_DROP_ALL, BOTH_CABLES, RS_NEVER);
	check_death(0, FI_RIPSTOP_CAUSE_PEER_TIMED_OUT, timeout - RS_SECOND,
		    timeout + 2 * RS_SECOND);
}

static void malformed_frame_ends_the_channel_with_a_protocol_error(void)
{
	/* Each lacks what must follow its head, or has no meaning at all. */
	static const uint8_t types[] = {
		RS_FRAME_TAGGED, RS_FRAME_WRITE, RS_FRAME_READ_OFFER, RS_FRAME_ANSWER,
		RS_FRAME_PULL,	 RS_FRAME_GRANT, RS_FRAME_FENCE,      0,
		UINT8_MAX
	};
	struct rs_wire_head head = { .type = sim_pick(types) };

	sim_settle_on_two_cables();
	sim_host_enter(&sim_hosts[1]);
	rs_channel_send(&rs_peer_at(&sim_traffic.ends[1].party.endpoint, 0)->channel, &head,
			sizeof(head), NULL, 0);
	sim_host_wake(&sim_hosts[1]);
	check_death(0, FI_RIPSTOP_CAUSE_PROTOCOL, 0, 100 * MS);
}

static void peer_with_no_wire_version_in_common_is_refused(void)
{
	sim_traffic_choose_setup((const uint64_t[]){ 1000, 1000, 0 });
	sim_setup.strange_versions = true;
	sim_traffic_start(sim_seeds_flow);
	check_death(0, FI_RIPSTOP_CAUSE_PEER_REFUSED, 0, 5 * RS_SECOND);
	/* Once for the versions, and once when it gives the peer up. */
	sim_check(sim_hosts[0].lines_logged == 2, "the caller does not say two lines");
}

static void shorter_peer_timeout_holds_for_an_idle_channel(void)
{
	const uint64_t timeout = 2 * RS_SECOND;

	sim_settle_on_two_cables();
	sim_traffic_drain();
	sim_pass(RS_SECOND);
	sim_host_wake_at(&sim_hosts[0], sim_now);
	sim_pass(0);
	rs_hub_set_peer_timeout(&sim_traffic.ends[0].party.endpoint.hub, timeout);
	sim_strike_either_host(SIM_FAULT_DROP_ALL, BOTH_CABLES, RS_NEVER);
	check_death(0, FI_RIPSTOP_CAUSE_PEER_TIMED_OUT, timeout, timeout + RS_SECOND);
}

static void peer_stopped_before_the_first_call_is_not_dead(void)
{
	sim_traffic_choose_setup((const uint64_t[]){ 1000, 1000, 0 });
	sim_traffic_start(sim_seeds_flow);
	sim_strike(SIM_FAULT_STOP, 1, 0, 3 * sim_setup.settings.peer_timeout);
	sim_pass(3 * sim_setup.settings.peer_timeout);
	sim_traffic_drain();
}

static void stopped_peer_whose_paths_are_reset_is_not_dead(void)
{
	size_t sleeper = sim_below(2);

	sim_settle_on_two_cables();
	sim_strike(SIM_FAULT_STOP, sleeper, 0, 3 * sim_setup.settings.peer_timeout);
	sim_pass(RS_SECOND);
	sim_strike_either_host(SIM_FAULT_RESET, BOTH_CABLES, 0);
	sim_pass(3 * sim_setup.settings.peer_timeout);
	sim_traffic_drain();
}

static void peer_stopped_beyond_the_timeout_is_not_dead(void)
{
	uint64_t duration;

	sim_settle_on_two_cables();
	duration = 3 * sim_setup.settings.peer_timeout;
	sim_strike_either_host(SIM_FAULT_STOP, 0, duration);
	sim_pass(duration);
	sim_traffic_stall();
	sim_pass(700 * MS);
	sim_check_stall(500 * MS);
	sim_traffic_drain();
}

static void job_stopped_with_no_network_goes_on(void)
{
	uint64_t duration;

	sim_settle_on_two_cables();
	duration = 3 * sim_setup.settings.peer_timeout;
	sim_strike(SIM_FAULT_DROP_ALL, 0, BOTH_CABLES, duration + RS_SECOND);
	sim_pass(100 * MS);
	sim_strike(SIM_FAULT_STOP, 0, 0, duration);
	sim_strike(SIM_FAULT_STOP, 1, 0, duration);
	sim_pass(duration + 2 * RS_SECOND);
	sim_traffic_drain();
}

/* In Mbit/s of payload. */
static double throughput(uint64_t first, uint64_t second)
{
	const uint64_t duration = RS_SECOND;
	uint64_t received;

	sim_traffic_choose_setup((const uint64_t[]){ first, second, 0 });
	sim_setup.hides_speed = sim_chance(50);
	sim_traffic_start(&sim_bulk);
	sim_pass(300 * MS);
	received = sim_traffic.ends[1].received;
	sim_pass(duration);
	received = sim_traffic.ends[1].received - received;
	sim_traffic_drain();
	return (double)(received * sim_bulk.size * 8) / in_ms(duration) / 1000;
}

static void two_equal_rails_carry_1_9_times_one(void)
{
	double one = throughput(1000, 0), two;

	sim_traffic_finish();
	two = throughput(1000, 1000);
	sim_check(one >= 900 && two >= 1.9 * one, "one rail carries %.0f Mbit/s, and two %.0f", one,
		  two);
}

static void unequal_rails_carry_90_percent_of_their_sum(void)
{
	double both = sim_chance(50) ? throughput(1000, 500) : throughput(500, 1000);

	sim_check(both >= 0.9 * 1500, "the rails carry %.0f of 1500 Mbit/s", both);
}

static void far_slower_rail_stands_by_until_the_other_fails(void)
{
	uint64_t idle;

	sim_traffic_choose_setup((const uint64_t[]){ 10000, 100, 0 });
	sim_traffic_start(&sim_paced_bulk);
	sim_pass(300 * MS);
	idle = sim_bytes_on(1);
	sim_pass(300 * MS);
	sim_check(sim_bytes_on(1) - idle < sim_setup.piece_size, "the slow rail carries data");
	sim_set_down(1, RS_NEVER);
	sim_pass(300 * MS);
	sim_traffic_drain();
}

static void healed_rail_is_used_again(void)
{
	uint64_t before[2];

	sim_traffic_choose_setup((const uint64_t[]){ 200, 200, 0 });
	sim_traffic_start(&sim_bulk);
	sim_pass(200 * MS);
	sim_strike_either_host(sim_chance(50) ? SIM_FAULT_DROP_ALL : SIM_FAULT_SET_DOWN, 1,
			       2 * RS_SECOND);
	sim_pass(6 * RS_SECOND);
	before[0] = sim_bytes_on(0);
	before[1] = sim_bytes_on(1);
	sim_pass(300 * MS);
	sim_check(sim_bytes_on(0) - before[0] > (sim_bytes_on(1) - before[1]) / 2,
		  "the rail that healed does not carry its share");
	sim_traffic_drain();
}

/* Its first pieces are so few that they time the round trip, and not the rail. */
static void healed_rail_is_used_again_where_a_round_trip_holds_megabytes(void)
{
	static const struct sim_flow flow = { .size = 4 * SIM_MIB, .window = 8 };
	uint64_t before[2];

	sim_traffic_choose_setup((const uint64_t[]){ 8000, 8000, 0 });
	sim_setup.cables[0].latency = sim_setup.cables[1].latency = MS;
	sim_setup.socket_buffer = 4 * SIM_MIB;
	sim_traffic_start(&flow);
	sim_pass(100 * MS);
	sim_strike_either_host(SIM_FAULT_SET_DOWN, 1, 20 * MS);
	sim_pass(300 * MS);
	before[0] = sim_bytes_on(0);
	before[1] = sim_bytes_on(1);
	sim_pass(30 * MS);
	sim_check(sim_bytes_on(0) - before[0] > (sim_bytes_on(1) - before[1]) / 2,
		  "the rail that healed does not carry its share");
	sim_traffic_drain();
}

static void flood_stays_within_the_budgets(void)
{
	struct sim_flow flood = { .size = sim_scaled(8, 16 * SIM_KIB), .window = SIZE_MAX };

	sim_traffic_choose_setup((const uint64_t[]){ 1000, 1000, 0 });
	sim_setup.settings.unexpected_data = 256 * SIM_KIB;
	sim_setup.settings.unexpected_headers = 256 * SIM_KIB;
	sim_traffic_start(&flood);
	sim_traffic.ends[1].deaf = true;
	sim_traffic.limit = 100000;
	for (int turn = 0; turn < 10; turn++) {
		sim_pass(sim_between(1, 200) * MS);
		sim_strike_either_host(SIM_FAULT_RESET, BOTH_CABLES, 0);
	}
	sim_check(sim_traffic.ends[0].sent < sim_traffic.limit && sim_traffic.ends[0].refusals,
		  "the sender is never held back");
	sim_check(sim_hosts[1].account->peak < 2 * SIM_MIB &&
			  sim_hosts[0].account->peak < 8 * SIM_MIB,
		  "the sender needs %zu bytes, and the receiver %zu", sim_hosts[0].account->peak,
		  sim_hosts[1].account->peak);
	sim_traffic.ends[1].deaf = false;
	sim_host_wake(&sim_hosts[1]);
	sim_traffic_drain();
}

static void suffer_faults(int count)
{
	static const enum sim_fault_kind kinds[] = {
		SIM_FAULT_RESET,    SIM_FAULT_REFUSE,	 SIM_FAULT_DROP_ALL,
		SIM_FAULT_SET_DOWN, SIM_FAULT_READDRESS, SIM_FAULT_NO_CARRIER,
	};

	while (count--) {
		uint64_t duration = sim_scaled(1, 1000) * MS;
		unsigned int cables = sim_between(1, BOTH_CABLES);

		sim_strike_either_host(sim_pick(kinds), cables, duration);
		sim_pass(duration + sim_between(500, 1000) * MS);
	}
	sim_pass(60 * RS_SECOND);
}

/* Between two messages, since one on its way takes a chunk of the replay buffer. */
static size_t least_memory(const struct sim_host *host)
{
	size_t least = SIZE_MAX;

	for (int i = 0; i < 100; i++) {
		sim_pass(MS);
		least = rs_min(least, host->account->bytes);
	}
	return least;
}

static void memory_stays_flat_through_hundreds_of_faults(void)
{
	const struct sim_flow trickle = { .size = 20 * SIM_KIB, .window = 2, .pause = 50 * MS };
	size_t early[2];

	sim_traffic_choose_setup((const uint64_t[]){ 1000, 1000, 0 });
	sim_traffic_start(&trickle);
	suffer_faults(30);
	sim_for_each_host(host)
		early[host->index] = least_memory(host);
	suffer_faults(300);
	sim_for_each_host(host)
		sim_check(least_memory(host) <= early[host->index] + 16 * SIM_KIB,
			  "host %zu grows from %zu to %zu bytes", host->index, early[host->index],
			  host->account->bytes);
	sim_traffic_drain();
}

/* An argument, which may hold wildcards, selects scenarios by name. */
int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		SCENARIO(link_set_down_stalls_100_ms),
		SCENARIO(silent_link_stalls_250_ms),
		SCENARIO(link_silent_in_one_direction_stalls_250_ms),
		SCENARIO(links_silent_in_turn_stall_250_ms),
		SCENARIO(resets_stall_for_the_outage_and_500_ms),
		SCENARIO(flow_resumes_500_ms_after_3_s_with_no_link),
		SCENARIO(flow_resumes_500_ms_after_60_s_with_no_link),
		SCENARIO(wrong_mtu_on_the_only_link_stalls_1_s),
		SCENARIO(wrong_mtu_on_one_of_two_links_stalls_500_ms),
		SCENARIO(rail_that_turns_slow_stalls_500_ms),
		SCENARIO(killed_peer_is_noticed_within_5_s),
		SCENARIO(unreachable_peer_dies_at_the_peer_timeout),
		SCENARIO(peer_stopped_beyond_the_timeout_is_not_dead),
		SCENARIO(malformed_frame_ends_the_channel_with_a_protocol_error),
		SCENARIO(peer_with_no_wire_version_in_common_is_refused),
		SCENARIO(shorter_peer_timeout_holds_for_an_idle_channel),
		SCENARIO(peer_stopped_before_the_first_call_is_not_dead),
		SCENARIO(stopped_peer_whose_paths_are_reset_is_not_dead),
		SCENARIO(job_stopped_with_no_network_goes_on),
		SCENARIO(two_equal_rails_carry_1_9_times_one),
		SCENARIO(unequal_rails_carry_90_percent_of_their_sum),
		SCENARIO(far_slower_rail_stands_by_until_the_other_fails),
		SCENARIO(healed_rail_is_used_again),
		SCENARIO(healed_rail_is_used_again_where_a_round_trip_holds_megabytes),
		SCENARIO(flood_stays_within_the_budgets),
		SCENARIO(memory_stays_flat_through_hundreds_of_faults),
	};

	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
