/* early.c: tests of which early messages stay in their rings, and for how long. */
#include "unit.h"

#include "xfer/early.h"
#include "xfer/message.h"

#define STAY 8

static struct rs_site site;
static struct rs_hub hub = { .site = &site };
static struct rs_rings rings;
static struct rs_path path;
static struct rs_peer peer;
static struct rs_inbox inbox;
static struct rs_completions completions;
static struct rs_receiver receiver = { .inbox = &inbox, .completions = &completions };
static struct rs_envelope envelope;
static struct rs_list receive, operation;

/* The caller waits for another message. */
static int set_up(void **state)
{
	site = (struct rs_site){ .agenda.now = 100 * RS_SECOND };
	path.rings = &rings;
	peer = (struct rs_peer){ .channel = { .hub = &hub, .in_place = &path } };
	rs_list_init(&peer.started);
	rs_list_init(&inbox.posted[true].items);
	rs_list_append(&inbox.posted[true].items, &receive);
	completions = (struct rs_completions){ 0 };
	envelope = (struct rs_envelope){ .peer = &peer,
					 .receiver = &receiver,
					 .offer.length = RS_SMALL_PAYLOAD + 1 };
	return 0;
}

/* How many polls leave the next message, if its receive is posted after @polls. */
static int stay_of_next(int polls)
{
	int left = 0;

	peer.channel.received++;
	while (left < polls && rs_early_may_stay(&envelope, true))
		left++;
	return left;
}

static void all_stay_whose_receives_come_soon(void **state)
{
	for (int i = 0; i < 100; i++)
		assert_int_equal(stay_of_next(1 + i % STAY), 1 + i % STAY);
}

static void none_stays_for_more_than_a_few_polls(void **state)
{
	assert_int_equal(stay_of_next(1000), STAY);
	/* It comes again if there was no memory for it. */
	assert_false(rs_early_may_stay(&envelope, true));
}

static void stays_in_vain_grow_rare_until_one_pays(void **state)
{
	int stays = 0;

	for (int i = 0; i < 2560; i++)
		stays += stay_of_next(1000) > 0;
	assert_in_range(stays, 10, 20);
	for (int i = 0; i < 256; i++)
		stay_of_next(1);
	assert_int_equal(stay_of_next(1), 1);
	assert_int_equal(stay_of_next(1), 1);
}

static void short_payloads_and_offers_are_taken_at_once(void **state)
{
	envelope.offer.length = RS_SMALL_PAYLOAD;
	assert_int_equal(stay_of_next(1), 0);
	envelope.offer.length = 1 << 20;
	envelope.flags = RS_WIRE_OFFER;
	assert_int_equal(stay_of_next(1), 0);
}

static void none_stays_for_a_caller_that_awaits_nothing(void **state)
{
	rs_list_remove(&receive);
	assert_int_equal(stay_of_next(1), 0);
	completions.tail++;
	assert_int_equal(stay_of_next(1), 1);
}

static void none_stays_in_the_way_of_an_answer(void **state)
{
	envelope.flags = RS_WIRE_ANSWER;
	assert_int_equal(stay_of_next(1), 0);
	envelope.flags = 0;
	rs_list_append(&peer.started, &operation);
	assert_int_equal(stay_of_next(1), 0);
	rs_list_remove(&operation);
	assert_int_equal(stay_of_next(1), 1);
	rs_site_note_question(&site);
	assert_int_equal(stay_of_next(1), 0);
}

static void none_stays_that_did_not_come_through_a_ring(void **state)
{
	path.rings = NULL;
	assert_int_equal(stay_of_next(1), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(all_stay_whose_receives_come_soon, set_up),
		cmocka_unit_test_setup(none_stays_for_more_than_a_few_polls, set_up),
		cmocka_unit_test_setup(stays_in_vain_grow_rare_until_one_pays, set_up),
		cmocka_unit_test_setup(short_payloads_and_offers_are_taken_at_once, set_up),
		cmocka_unit_test_setup(none_stays_for_a_caller_that_awaits_nothing, set_up),
		cmocka_unit_test_setup(none_stays_in_the_way_of_an_answer, set_up),
		cmocka_unit_test_setup(none_stays_that_did_not_come_through_a_ring, set_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
