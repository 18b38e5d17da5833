/* retirement.c: a channel that ends by agreement hides no later end of its peer. */
#include "pair.h"

static void receive_posted_while_its_channel_retires_hears_of_a_death(void)
{
	struct sim_side *side = &sim_sides[0];

	sim_pair_open();
	sim_pair_greet();
	sim_strike(SIM_FAULT_STOP, 1, 0, 200 * MS);
	sim_party_remove(sim_pair_enter(0), &sim_sides[1].party);
	sim_pass(100 * MS);
	sim_party_insert(sim_pair_enter(0), &sim_sides[1].party);
	sim_check(sim_pair_peer(0)->channel.retiring, "the channel does not retire");
	sim_check(!sim_pair_receive(0, 8, 0), "a receive is refused");
	sim_pass(5 * RS_SECOND);
	sim_check(!side->errors, "a receive fails while its peer lives");

	sim_strike(SIM_FAULT_KILL, 1, 0, RS_NEVER);
	sim_pass(2 * sim_setup.settings.peer_timeout);
	sim_check(side->errors == 1, "the receive is still posted");
}

static void expect_loss(enum fi_ripstop_cause cause)
{
	sim_pass(RS_SECOND);
	sim_check(sim_sides[1].losses == 1, "the end of a connection is not reported");
	sim_check(sim_sides[1].loss == cause, "the cause is: %s", rs_cause_text(sim_sides[1].loss));
}

static void connected_endpoint_drops_a_peer_that_asks_to_retire(void)
{
	sim_pair_connect();
	sim_pair_greet();
	rs_channel_retire(&sim_pair_peer(0)->channel);
	expect_loss(FI_RIPSTOP_CAUSE_PROTOCOL);
}

static void connected_endpoint_reports_a_close_that_claims_to_be_agreed(void)
{
	struct rs_wire_head head = { .type = RS_FRAME_CLOSE, .flags = RS_WIRE_RETIRED };

	sim_pair_connect();
	sim_pair_greet();
	rs_channel_send(&sim_pair_peer(0)->channel, &head, sizeof(head), NULL, 0);
	expect_loss(FI_RIPSTOP_CAUSE_PEER_CLOSED);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		PAIR_STORY(receive_posted_while_its_channel_retires_hears_of_a_death),
		PAIR_STORY(connected_endpoint_drops_a_peer_that_asks_to_retire),
		PAIR_STORY(connected_endpoint_reports_a_close_that_claims_to_be_agreed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
