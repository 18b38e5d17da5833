/* lending.c: tests of timing sources that are lent against those that are copied. */
#include "timed_channel.h"
#include "unit.h"

#include "channel/transfer.h"

#define LARGE (2 << 20)
#define MEDIUM (128 << 10)
#define WINDOW 64

/* In nanoseconds, for a source that is copied and one that is lent. */
struct costs {
	uint64_t sending[2], receiving[2];
};

static struct rs_link link = { .loan_size = 1 << 20 };
static const struct rs_link_ops ops = { .eager_size = 65536 };
static const struct rs_path path = { .ops = &ops, .link = &link };

static bool start(struct rs_transfer *source, uint64_t length)
{
	*source = (struct rs_transfer){
		.buffer.lendable = true, .channel = &channel, .length = length, .wanted = length
	};
	return rs_lending_lends(source, &path);
}

/*
 * Returns the percentage of sources that were lent, in bursts with long pauses between them. A
 * burst's answers come together, and the last first.
 */
static unsigned int share_lent(unsigned int burst, uint64_t length, struct costs costs)
{
	struct rs_transfer sources[WINDOW];
	unsigned int count = 0;

	rs_lending_init(&hub.lending, RS_DIRECT_IF_FASTER);
	channel.sources = burst;
	for (int i = 0; i < 1000; i++, now += RS_SECOND) {
		uint64_t rest = 0;

		for (unsigned int j = 0; j < burst; j++) {
			bool lent = start(&sources[j], length);

			now += costs.sending[lent];
			rest += costs.receiving[lent];
			count += lent;
		}
		now += rest;
		for (unsigned int j = burst; j--;)
			rs_lending_stop(&sources[j], true);
	}
	assert_int_equal(hub.lending.active, 0);
	return count / burst / 10;
}

static void cheaper_way_takes_nearly_all(void **state)
{
	for (unsigned int burst = 1; burst <= 4; burst++) {
		assert_in_range(
			share_lent(burst, LARGE, (struct costs){ .sending = { 20000, 15000 } }), 95,
			99);
		assert_in_range(
			share_lent(burst, LARGE, (struct costs){ .sending = { 15000, 20000 } }), 1,
			5);
	}
}

static void what_is_left_to_the_receiver_counts(void **state)
{
	const struct costs costs = { { 20000, 5000 }, { 0, 20000 } };

	assert_in_range(share_lent(1, LARGE, costs), 1, 5);
	assert_in_range(share_lent(WINDOW, MEDIUM, costs), 1, 5);
}

static void first_sources_are_copied_and_a_lone_medium_one_always_is(void **state)
{
	struct rs_transfer source;

	assert_int_equal(share_lent(1, MEDIUM, (struct costs){ .sending = { 20000, 1000 } }), 0);
	assert_false(start(&source, LARGE));
}

static void source_that_fails_or_sends_nothing_is_no_sample(void **state)
{
	struct rs_transfer source;

	rs_lending_init(&hub.lending, RS_DIRECT_IF_FASTER);
	for (int i = 0; i < 100; i++, now += RS_SECOND) {
		assert_false(start(&source, LARGE));
		if (i % 2)
			rs_lending_stop(&source, false);
		else
			source.wanted = 0;
		rs_lending_stop(&source, true);
	}
	assert_int_equal(hub.lending.active, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(cheaper_way_takes_nearly_all),
		cmocka_unit_test(what_is_left_to_the_receiver_counts),
		cmocka_unit_test(first_sources_are_copied_and_a_lone_medium_one_always_is),
		cmocka_unit_test(source_that_fails_or_sends_nothing_is_no_sample),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
