/* strain.c: loss, load and shortages that must not pass for a broken path or a dead peer. */
#include "channel/rail.h"
#include "pair.h"
#include "tcp.h"

#define HELD_BY_OTHERS 10 /* descriptors */

static const struct sim_flow trickle = { .size = 32 * SIM_KIB, .window = 1, .pause = 50 * MS };

static void check_no_failover(void)
{
	sim_check(!sim_failovers(&sim_traffic.ends[0].party), "a healthy path is given up");
}

static void stop_a_peer_with_a_short_backlog(uint64_t duration)
{
	sim_traffic_choose_setup((const uint64_t[]){ 1000, sim_chance(50) ? 1000 : 0, 0 });
	sim_setup.backlog = 6;
	sim_setup.keeps_alive = true;
	sim_traffic_start(sim_seeds_flow);
	sim_strike(SIM_FAULT_STOP, 1, 0, duration);
}

static void stopped_peer_whose_backlog_is_full_is_not_dead(void)
{
	stop_a_peer_with_a_short_backlog(400 * RS_SECOND);
	sim_pass(400 * RS_SECOND);
	sim_traffic_drain();
}

static void stopped_peer_whose_host_then_goes_is_dead(void)
{
	stop_a_peer_with_a_short_backlog(400 * RS_SECOND);
	sim_pass(200 * RS_SECOND);
	sim_check(!sim_traffic.ends[0].losses, "it is given up while its host answers");
	sim_strike(SIM_FAULT_DROP_ALL, 1, BOTH_CABLES, RS_NEVER);
	sim_pass(sim_setup.settings.peer_timeout + 20 * RS_SECOND);
	sim_check(sim_traffic.ends[0].losses == 1, "it is not given up");
	sim_strike(SIM_FAULT_KILL, 1, 0, RS_NEVER);
}

static void peer_that_cannot_be_called_for_want_of_a_descriptor_is_not_dead(void)
{
	sim_traffic_choose_setup((const uint64_t[]){ 1000, 0 });
	sim_traffic_start(sim_seeds_flow);
	sim_for_each_host(host) {
		host->crowded = true;
		host->site.far_paths += HELD_BY_OTHERS;
	}
	sim_pass(2 * sim_setup.settings.peer_timeout);
	sim_check(!sim_traffic.ends[1].received, "it finds a descriptor");
	sim_for_each_host(host) {
		host->crowded = false;
		host->site.far_paths -= HELD_BY_OTHERS;
	}
	sim_traffic_drain();
}

static void peer_whose_stalled_path_holds_the_last_descriptor_is_dead_in_time(void)
{
	sim_traffic_choose_setup((const uint64_t[]){ 1000, 0 });
	sim_traffic_start(&sim_bulk);
	sim_pass(300 * MS);
	sim_hosts[0].crowded = true;
	sim_hosts[0].site.far_paths += HELD_BY_OTHERS;
	sim_strike(SIM_FAULT_DROP_ALL, 1, 1, RS_NEVER);
	sim_pass(5 * RS_SECOND);
	/* As if the other ranks of a dead host took all the spare ones from here on. */
	sim_hosts[0].site.spare_at = RS_NEVER;
	sim_pass(sim_setup.settings.peer_timeout + 15 * RS_SECOND);
	sim_check(sim_traffic.ends[0].losses == 1, "it is not given up");
	sim_hosts[0].site.far_paths -= HELD_BY_OTHERS;
	sim_strike(SIM_FAULT_KILL, 1, 0, RS_NEVER);
}

static void peer_with_another_rail_is_reached_with_a_spare_descriptor(void)
{
	sim_traffic_choose_setup((const uint64_t[]){ 1000, 1000, 0 });
	sim_set("FI_RIPSTOP_STREAMS", sim_chance(50) ? "1" : "4");
	sim_traffic_start(&sim_bulk);
	sim_for_each_host(host)
		host->crowded = true;
	sim_pass(300 * MS);
	sim_for_each_host(host)
		host->site.far_paths += HELD_BY_OTHERS;
	sim_strike_either_host(SIM_FAULT_DROP_ALL, sim_busier_cable(), RS_NEVER);
	sim_pass(3 * RS_SECOND);
	sim_check_stall(1500 * MS);
	sim_for_each_host(host) {
		host->crowded = false;
		host->site.far_paths -= HELD_BY_OTHERS;
	}
	sim_traffic_drain();
}

static void call_that_waited_for_its_challenge_keeps_large_packets(void)
{
	const struct rs_hub *hub = &sim_traffic.ends[0].party.endpoint.hub;

	sim_traffic_choose_setup((const uint64_t[]){ 1000, 0 });
	sim_setup.cables[0].latency = 40 * MS;
	sim_traffic_start(&trickle);
	sim_strike(SIM_FAULT_STOP, 1, 0, sim_between(290, 350) * MS);
	sim_pass(RS_SECOND);
	rs_list_for_each(rail, &rs_list_first(&hub->channels, struct rs_channel, node)->rails,
			 struct rs_rail, node)
		sim_check(!rail->small_spells, "the wait passes for a wrong MTU");
	sim_traffic_drain();
}

static void slow_down(uint64_t second_rate, unsigned int cables)
{
	sim_traffic_choose_setup((const uint64_t[]){ 1000, second_rate, 0 });
	/* Behind a longer queue, the first acknowledgement would take as long as a stall. */
	sim_setup.socket_buffer = 48 * SIM_KIB;
	sim_traffic_start(&sim_bulk);
	sim_pass(300 * MS);
	sim_strike_either_host(SIM_FAULT_SLOW, cables, 3 * RS_SECOND);
	sim_pass(3 * RS_SECOND);
	check_no_failover();
	sim_traffic_drain();
}

static void rails_that_turn_slow_together_are_kept(void)
{
	slow_down(1000, BOTH_CABLES);
}

static void rail_that_turns_slow_is_not_left_for_a_far_slower_one(void)
{
	slow_down(5, 1);
}

static void preferred_rail_that_stays_slow_is_tried_ever_more_rarely(void)
{
	uint64_t failovers;

	sim_traffic_choose_setup((const uint64_t[]){ 100, 100, 0 });
	sim_set("FI_RIPSTOP_PREFER", "eth0");
	sim_setup.socket_buffer = 48 * SIM_KIB;
	sim_traffic_start(&sim_bulk);
	sim_pass(300 * MS);
	sim_strike_either_host(SIM_FAULT_SLOW, 1, 40 * RS_SECOND);
	sim_pass(40 * RS_SECOND);
	failovers = sim_failovers(&sim_traffic.ends[0].party);
	sim_check(failovers && failovers <= 12, "it costs %llu failovers",
		  (unsigned long long)failovers);
	sim_traffic_drain();
}

static void preferred_rail_that_flaps_soon_relieves_a_far_slower_one(void)
{
	sim_traffic_choose_setup((const uint64_t[]){ 100000, 1000, 0 });
	sim_set("FI_RIPSTOP_PREFER", sim_chance(50) ? "eth0" : "eth0,eth1");
	sim_traffic_start(&trickle);
	for (int i = 0; i < 10; i++) {
		sim_pass(2 * RS_SECOND);
		sim_check_rails("eth0>10.0.0.2 active, eth1>10.1.0.6 standby");
		sim_strike_either_host(SIM_FAULT_RESET, 1, 0);
	}
	sim_traffic_drain();
}

static void exchange(size_t size, uint64_t pause)
{
	sim_check(!sim_pair_receive(1, size, 0), "a receive is refused");
	sim_pair_send(0, size);
	sim_pass(pause);
}

static void large_message_after_many_small_ones_is_no_sign_of_a_slow_rail(void)
{
	sim_traffic_choose_setup((const uint64_t[]){ 1000, 1000, 0 });
	sim_setup.cables[0].latency = sim_setup.cables[1].latency = 5 * MS;
	sim_setup.socket_buffer = SIM_MIB;
	sim_pair_open();
	sim_pair_greet();
	exchange(4 * SIM_MIB, RS_SECOND);
	for (int round = 0; round < 30; round++) {
		for (uint64_t left = sim_between(20, 60); left; left--)
			exchange(8, 4 * MS);
		exchange(256 * SIM_KIB, 100 * MS);
	}
	sim_check(!sim_failovers(&sim_sides[0].party), "a healthy path is given up");
}

static void only_path_is_kept_through_one_retransmission_timeout(void)
{
	sim_traffic_choose_setup((const uint64_t[]){ 1000, 0 });
	sim_traffic_start(&trickle);
	for (int i = 0; i < 10; i++) {
		sim_pass(sim_between(500, 600) * MS);
		sim_strike_either_host(SIM_FAULT_DROP_ALL, 1, 60 * MS);
	}
	sim_traffic_drain();
	rs_list_for_each(socket, &sim_hosts[0].sockets, struct sim_socket, node)
		sim_check(socket->number == 1, "it is dialled again");
}

static void lose_packets_beside_a_standby(int times)
{
	sim_traffic_choose_setup((const uint64_t[]){ 10000, 100, 0 });
	sim_traffic_start(&trickle);
	while (times--) {
		sim_pass(3 * RS_SECOND);
		sim_strike_either_host(SIM_FAULT_DROP_ALL, 1, 60 * MS);
	}
	sim_pass(2 * RS_SECOND);
}

static void traffic_soon_returns_from_a_standby_to_a_rail_that_loses_packets(void)
{
	lose_packets_beside_a_standby(20);
	sim_check(sim_failovers(&sim_traffic.ends[0].party), "the standby is never needed");
	sim_check(sim_bytes_on(0) > 2 * sim_bytes_on(1), "the standby carries over a third");
	sim_traffic_drain();
}

static void rail_that_keeps_failing_is_told_of_ever_more_rarely(void)
{
	lose_packets_beside_a_standby(100);
	sim_traffic_drain();
	sim_check(sim_hosts[0].lines_logged >= 32 && sim_hosts[0].lines_logged <= 46 &&
			  !(sim_hosts[0].lines_logged % 2),
		  "it takes %zu lines", sim_hosts[0].lines_logged);
}

static bool sends_small_packets(void)
{
	rs_list_for_each(socket, &sim_hosts[0].sockets, struct sim_socket, node) {
		if (!socket->orphan && socket->segment_size < sim_setup.segment_size)
			return true;
	}
	return false;
}

static void small_packets_last_only_about_as_long_as_large_ones_get_lost(void)
{
	sim_traffic_choose_setup((const uint64_t[]){ 1000, 0 });
	sim_traffic_start(&trickle);
	sim_pass(RS_SECOND);
	sim_strike_either_host(SIM_FAULT_DROP_LARGE, 1, 100 * RS_SECOND);
	sim_pass(100 * RS_SECOND);
	sim_check(sends_small_packets(), "the packets are still large");
	sim_check_stall(RS_SECOND + trickle.pause);
	sim_pass(600 * RS_SECOND);
	sim_check(!sends_small_packets(), "the packets are still small");
	sim_traffic_drain();
}

static void payload_that_finds_no_credit_follows_its_offer_at_once(void)
{
	const uint64_t trip = 10 * MS;

	sim_setup.cables[0].latency = trip;
	sim_setup.settings.unexpected_data = 16 * SIM_KIB;
	sim_pair_open();
	sim_pair_greet();
	exchange(12 * SIM_KIB, trip + trip / 2);
	sim_check(sim_sides[1].successes && !sim_sides[0].successes,
		  "it is not offered, or waits for a pull");
}

static void close_during_an_outage_is_not_taken_for_a_death(void)
{
	sim_pair_open();
	sim_pair_greet();
	sim_check(!sim_pair_receive(1, 8, 0), "a receive is refused");
	sim_strike_either_host(SIM_FAULT_DROP_ALL, 1, 10 * RS_SECOND);
	sim_party_close(sim_pair_enter(0));
	sim_pass(60 * RS_SECOND);
	sim_check(sim_party_ended(&sim_sides[0].party), "the close does not end");
	sim_check(sim_sides[1].loss == FI_RIPSTOP_CAUSE_PEER_CLOSED && !sim_sides[1].errors,
		  "the cause is: %s", rs_cause_text(sim_sides[1].loss));
}

static void close_does_not_wait_out_a_silent_rail_for_a_peer_that_has_gone(void)
{
	sim_traffic_choose_setup((const uint64_t[]){ 1000, 1000, 0 });
	sim_pair_open();
	sim_pair_greet();
	sim_strike_either_host(SIM_FAULT_DROP_ALL, 2, RS_NEVER);
	sim_strike(SIM_FAULT_KILL, 1, 0, RS_NEVER);
	sim_party_close(sim_pair_enter(0));
	sim_pass(2 * RS_SECOND);
	sim_check(sim_party_ended(&sim_sides[0].party), "the close does not end");
}

/* An argument, which may hold wildcards, selects scenarios by name. */
int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		SCENARIO(call_that_waited_for_its_challenge_keeps_large_packets),
		SCENARIO(stopped_peer_whose_backlog_is_full_is_not_dead),
		SCENARIO(stopped_peer_whose_host_then_goes_is_dead),
		SCENARIO(peer_that_cannot_be_called_for_want_of_a_descriptor_is_not_dead),
		SCENARIO(peer_whose_stalled_path_holds_the_last_descriptor_is_dead_in_time),
		SCENARIO(preferred_rail_that_stays_slow_is_tried_ever_more_rarely),
		SCENARIO(peer_with_another_rail_is_reached_with_a_spare_descriptor),
		SCENARIO(preferred_rail_that_flaps_soon_relieves_a_far_slower_one),
		SCENARIO(rails_that_turn_slow_together_are_kept),
		SCENARIO(rail_that_turns_slow_is_not_left_for_a_far_slower_one),
		PAIR_STORY(large_message_after_many_small_ones_is_no_sign_of_a_slow_rail),
		SCENARIO(only_path_is_kept_through_one_retransmission_timeout),
		SCENARIO(traffic_soon_returns_from_a_standby_to_a_rail_that_loses_packets),
		SCENARIO(rail_that_keeps_failing_is_told_of_ever_more_rarely),
		SCENARIO(small_packets_last_only_about_as_long_as_large_ones_get_lost),
		PAIR_STORY(close_does_not_wait_out_a_silent_rail_for_a_peer_that_has_gone),
		PAIR_STORY(payload_that_finds_no_credit_follows_its_offer_at_once),
		PAIR_STORY(close_during_an_outage_is_not_taken_for_a_death),
	};

	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
