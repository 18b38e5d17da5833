/* spreading.c: how frames and pieces are shared out among a channel's rails. */
#include "fake_link.h"
#include "scenario.h"

static void message_that_could_be_copied_is_striped_instead(void)
{
	static const struct sim_flow flow = { .size = 128 * SIM_KIB, .window = 1, .pause = 3 * MS };

	sim_traffic_choose_setup((const uint64_t[]){ 400, 400, 0 });
	sim_setup.layout = SIM_SUBNET_EACH;
	sim_setup.unanswered_size = RS_PAYLOAD_LIMIT;
	sim_traffic_start(&flow);
	sim_pass(300 * MS);
	sim_check_carriers(BOTH_CABLES);
	sim_traffic_drain();
}

static void start_as_ranks(uint32_t first, uint32_t second, uint64_t second_rate)
{
	static const struct sim_flow flow = {
		.size = 16 * SIM_KIB, .window = 1, .pause = MS, .echoed = true
	};

	sim_traffic_choose_setup((const uint64_t[]){ 400, second_rate, 0 });
	sim_traffic_start(&flow);
	sim_hosts[0].site.rank = first;
	sim_hosts[1].site.rank = second;
	sim_pass(300 * MS);
}

/* Returns the cable of the small messages, which their answers must take too. */
static unsigned int cable_of_ranks(uint32_t first, uint32_t second)
{
	const struct sim_interface *idle;
	unsigned int busy;
	uint64_t before;

	start_as_ranks(first, second, 400);
	busy = sim_busier_cable();
	idle = &sim_hosts[1].interfaces[busy == 1];
	before = idle->bytes_sent;
	sim_check_carriers(busy);
	sim_check(idle->bytes_sent - before < 4 * SIM_KIB, "the answers take the other rail");
	sim_traffic_drain();
	return busy;
}

static void pairs_of_ranks_take_turns_at_the_rails_for_their_small_messages(void)
{
	bool cyclic = sim_seeds_flow->echoed;
	uint32_t pair = 2 * sim_below(16);
	unsigned int cables = 0;

	for (uint32_t i = pair; i < pair + 2; i++) {
		if (cables)
			sim_traffic_finish();
		cables |= cyclic ? cable_of_ranks(2 * i, 2 * i + 1) : cable_of_ranks(i, i + 32);
	}
	sim_check(cables == BOTH_CABLES, "two neighbouring pairs take one rail");
}

static void small_messages_take_no_turn_at_a_slower_rail(void)
{
	start_as_ranks(2, 3, 200);
	sim_check(sim_busier_cable() == 1, "they take the slower rail");
	sim_traffic_drain();
}

static void small_messages_stay_away_from_a_rail_that_has_failed(void)
{
	start_as_ranks(2, 3, 400);
	sim_check_carriers(2);
	sim_set_down(2, 100 * MS);
	sim_pass(2 * RS_SECOND);
	sim_check_rails("eth0>10.0.0.2 active, eth1>10.1.0.6 active");
	sim_check_carriers(1);
	sim_traffic_drain();
}

/* Sends messages of several pieces, one at a time. Returns how many it counted the pieces of. */
static uint64_t count_pieces(const uint64_t *megabits)
{
	static const struct sim_flow flow = { .size = 384 * SIM_KIB,
					      .window = 1,
					      .pause = 20 * MS };
	const struct sim_end *sender = &sim_traffic.ends[0];
	uint64_t before;

	sim_traffic_choose_setup(megabits);
	sim_traffic_start(&flow);
	sim_pass(300 * MS);
	while (sender->sends_ended != sender->sent)
		sim_pass(MS);
	before = sender->sent;
	sim_link_pieces[false] = sim_link_pieces[true] = 0;
	sim_pass(300 * MS);
	sim_traffic_drain();
	sim_check(sender->sent > before + 10, "few messages were sent");
	return sender->sent - before;
}

/* A link may keep the end of such a piece back, so that must not be a message's last. */
static void pieces_on_an_only_rail_are_followed_but_for_the_last(void)
{
	uint64_t messages = count_pieces((const uint64_t[]){ 1000, 0 });

	sim_check(sim_link_pieces[false] == messages, "not one piece a message is unmarked");
	sim_check(sim_link_pieces[true] >= 2 * messages, "too few pieces are marked");
}

static void striped_pieces_are_never_followed(void)
{
	uint64_t messages = count_pieces((const uint64_t[]){ 1000, 1000, 0 });

	sim_check(sim_link_pieces[false] >= 3 * messages && !sim_link_pieces[true],
		  "a piece is marked, though the next may take the other rail");
}

/* An argument, which may hold wildcards, selects scenarios by name. */
int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		SCENARIO(pieces_on_an_only_rail_are_followed_but_for_the_last),
		SCENARIO(striped_pieces_are_never_followed),
		SCENARIO(message_that_could_be_copied_is_striped_instead),
		SCENARIO(pairs_of_ranks_take_turns_at_the_rails_for_their_small_messages),
		SCENARIO(small_messages_take_no_turn_at_a_slower_rail),
		SCENARIO(small_messages_stay_away_from_a_rail_that_has_failed),
	};

	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
