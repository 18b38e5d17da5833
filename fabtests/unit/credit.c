/* credit.c: tests of the windows that a receiver with many peers gives. */
#include "unit.h"

#include "channel/channel.h"

#define KIB ((uint64_t)1024)
#define MIB (1024 * KIB)
#define PEERS 256
#define BUDGET (32 * MIB)
#define HEADER_BUDGET (64 * MIB)
#define PAYLOAD (64 * KIB)

static struct rs_site site;
static struct rs_hub hub;
static struct rs_channel channels[PEERS];
static unsigned int grants;

void __wrap_rs_channel_send(struct rs_channel *channel, const void *head, size_t head_length,
			    const void *tail, size_t tail_length)
{
	grants++;
}

static int open_hub(void **state)
{
	hub = (struct rs_hub){ .site = &site };
	rs_budget_init(&hub.budgets[RS_BUDGET_HEADERS], HEADER_BUDGET);
	rs_budget_init(&hub.budgets[RS_BUDGET_DATA], BUDGET);
	return 0;
}

static struct rs_channel *open_channel(struct rs_channel *channel)
{
	*channel = (struct rs_channel){ .hub = &hub, .state = RS_CHANNEL_OPEN };
	rs_credit_init(channel);
	rs_credit_review(channel);
	return channel;
}

static struct rs_channel *open_next_channel(void)
{
	return open_channel(&channels[hub.channel_count++]);
}

static int open_channels(void **state)
{
	open_hub(state);
	hub.channel_count = PEERS;
	for (size_t i = 0; i < PEERS; i++)
		open_channel(&channels[i]);
	return 0;
}

/* The first @senders each send so many in turn. Returns how many had to be offered. */
static unsigned int take(size_t senders, unsigned int count)
{
	unsigned int offers = 0;

	grants = 0;
	for (size_t i = 0; i < senders * count; i++) {
		struct rs_channel *channel = &channels[i % senders];
		const struct rs_credit *credit = &channel->credits[RS_BUDGET_DATA];

		if (credit->granted - credit->received >= PAYLOAD) {
			rs_channel_charge(channel, RS_BUDGET_DATA, PAYLOAD);
		} else {
			rs_credit_note_offer(channel, PAYLOAD);
			offers++;
		}
		assert_true(hub.budgets[RS_BUDGET_DATA].promised <= BUDGET);
	}
	return offers;
}

static void few_busy_peers_among_many_earn_windows_that_need_few_grants(void **state)
{
	take(6, 100);
	assert_int_equal(take(6, 100), 0);
	assert_in_range(grants, 6 * 100 / 9, 6 * 100 / 5);
}

static void peer_that_has_sent_little_earns_nothing(void **state)
{
	const struct rs_credit *credit = &channels->credits[RS_BUDGET_DATA];

	take(1, 8);
	assert_true(credit->granted - credit->received <= 2 * PAYLOAD);
}

static void earned_windows_leave_half_of_the_budget(void **state)
{
	take(40, 200);
	assert_in_range(hub.budgets[RS_BUDGET_DATA].promised, 14 * MIB, BUDGET / 2);
}

static void earned_windows_go_back_when_all_peers_turn_busy(void **state)
{
	take(6, 100);
	take(PEERS, 20);
	assert_int_equal(take(PEERS, 20), 0);
}

static void earners_that_fall_quiet_leave_windows_for_most_others(void **state)
{
	size_t served = 0;

	take(40, 200);
	for (size_t i = 40; i < PEERS; i++) {
		const struct rs_credit *credit = &channels[i].credits[RS_BUDGET_DATA];

		rs_credit_note_offer(&channels[i], PAYLOAD);
		served += credit->granted - credit->received >= PAYLOAD;
	}
	assert_true(served >= (PEERS - 40) * 3 / 4);
}

static void offer_that_the_window_was_just_too_low_for_fills_it_up(void **state)
{
	const struct rs_credit *credit = &channels->credits[RS_BUDGET_DATA];

	rs_channel_charge(channels, RS_BUDGET_DATA, 2 * KIB);
	assert_true(credit->granted - credit->received < RS_PAYLOAD_LIMIT);
	grants = 0;
	for (int i = 0; i < 3; i++)
		rs_credit_note_offer(channels, RS_PAYLOAD_LIMIT);
	assert_int_equal(credit->granted - credit->received, RS_PAYLOAD_LIMIT);
	assert_int_equal(grants, 1);
}

static bool starves(const struct rs_channel *channel, enum rs_budget_id id)
{
	return rs_list_linked(&channel->credits[id].starved);
}

/* With messages that find no receive. Returns how many it took. */
static size_t flood(struct rs_channel *channel)
{
	size_t count = 0;

	for (; !starves(channel, RS_BUDGET_HEADERS); count++) {
		rs_credit_hold(channel, RS_BUDGET_HEADERS, RS_HEADER_CHARGE);
		rs_channel_charge(channel, RS_BUDGET_HEADERS, RS_HEADER_CHARGE);
		assert_true(count * RS_HEADER_CHARGE <= HEADER_BUDGET);
	}
	return count;
}

static void receive(struct rs_channel *channel, size_t count)
{
	while (count--)
		rs_credit_release(channel, RS_BUDGET_HEADERS, RS_HEADER_CHARGE);
}

/* Each opens its channel, sends enough to show a need, and falls quiet before the next comes. */
static void meet_in_turn(size_t peers)
{
	while (peers--) {
		struct rs_channel *channel = open_next_channel();

		for (int i = 0; i < 60; i++)
			rs_channel_charge(channel, RS_BUDGET_HEADERS, RS_HEADER_CHARGE);
		rs_credit_note_offer(channel, PAYLOAD);
	}
}

static void flood_that_promises_stopped_goes_on_while_some_of_it_still_waits(void **state)
{
	struct rs_channel *channel;
	size_t count;

	for (int i = 0; i < 3; i++)
		open_next_channel();
	channel = open_next_channel();
	count = flood(channel);
	assert_true(count * RS_HEADER_CHARGE < HEADER_BUDGET / 4 * 3);
	grants = 0;
	receive(channel, count / 2);
	assert_false(starves(channel, RS_BUDGET_HEADERS));
	assert_int_equal(grants, 1);
}

static void peer_that_starved_beside_a_flood_goes_on_once_that_is_received(void **state)
{
	struct rs_channel *flooder, *bystander;
	size_t count;

	for (int i = 0; i < 3; i++)
		open_next_channel();
	flooder = open_next_channel();
	count = flood(flooder);
	bystander = open_next_channel();
	flood(bystander);
	receive(flooder, count);
	assert_false(starves(bystander, RS_BUDGET_HEADERS));
}

static void peers_that_were_met_in_turn_leave_half_of_the_budget_for_headers(void **state)
{
	meet_in_turn(PEERS - 1);
	assert_true(flood(open_next_channel()) * RS_HEADER_CHARGE >= HEADER_BUDGET / 2);
}

static void peers_that_were_met_in_turn_leave_windows_for_data(void **state)
{
	meet_in_turn(64);
	for (size_t i = 0; i < 64; i++)
		assert_false(starves(&channels[i], RS_BUDGET_DATA));
}

#define credit_test(test) cmocka_unit_test_setup(test, open_channels)
#define lazy_test(test) cmocka_unit_test_setup(test, open_hub)

int main(void)
{
	const struct CMUnitTest tests[] = {
		credit_test(few_busy_peers_among_many_earn_windows_that_need_few_grants),
		credit_test(peer_that_has_sent_little_earns_nothing),
		credit_test(earned_windows_leave_half_of_the_budget),
		credit_test(earned_windows_go_back_when_all_peers_turn_busy),
		credit_test(earners_that_fall_quiet_leave_windows_for_most_others),
		credit_test(offer_that_the_window_was_just_too_low_for_fills_it_up),
		lazy_test(flood_that_promises_stopped_goes_on_while_some_of_it_still_waits),
		lazy_test(peer_that_starved_beside_a_flood_goes_on_once_that_is_received),
		lazy_test(peers_that_were_met_in_turn_leave_half_of_the_budget_for_headers),
		lazy_test(peers_that_were_met_in_turn_leave_windows_for_data),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
