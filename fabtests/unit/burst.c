/* burst.c: tests of which bursts are gathered, under a clock that the test sets. */
#include "clock.h"
#include "unit.h"

#include "link/burst.h"

#define GAP (10 * RS_MICROSECOND)
#define WORK (300 * RS_MICROSECOND)

static struct rs_burst burst, other;
static uint64_t link_at;

static int set_up(void **state)
{
	burst = (struct rs_burst){ 0 };
	return 0;
}

/* Returns whether the last frame was gathered. */
static bool send_frames(struct rs_burst *to, int count)
{
	bool gathered = false;

	while (count--) {
		now += 100;
		gathered = rs_burst_gathers(to, &link_at, GAP);
		if (gathered)
			continue;
		now += GAP / 2;
		rs_burst_note_call(to, &link_at);
	}
	return gathered;
}

/* Each burst is followed by @absence, a poll and a pause. Returns how many were gathered. */
static int send_bursts(int bursts, int length, uint64_t absence)
{
	int gathered = 0;

	while (bursts--) {
		gathered += send_frames(&burst, length);
		now += absence;
		rs_burst_end(&burst, link_at, GAP);
		now += WORK;
	}
	return gathered;
}

static void caller_who_polls_at_once_has_every_burst_gathered(void **state)
{
	assert_int_equal(send_bursts(1000, 2, GAP), 1000);
}

static void caller_who_leaves_has_hardly_any_until_that_stops(void **state)
{
	assert_in_range(send_bursts(10000, 2, WORK), 5, 15);
	assert_in_range(send_bursts(2000, 2, 0), 970, 2000);
}

static void caller_who_never_polls_is_found_out_by_the_next_frame(void **state)
{
	int gathered = 0;

	for (int i = 0; i < 10000; i++, now += WORK)
		gathered += send_frames(&burst, 3);
	assert_in_range(gathered, 5, 15);
}

static void caller_who_leaves_after_every_tenth_is_found_out(void **state)
{
	int held_up = 0;

	for (int i = 0; i < 1000; i++) {
		send_bursts(9, 2, 0);
		held_up += send_bursts(1, 2, WORK);
	}
	assert_in_range(held_up, 1, 30);
}

static void rare_delays_cost_one_burst_each(void **state)
{
	for (int i = 0; i < 10; i++) {
		assert_int_equal(send_bursts(1, 8, WORK), 1);
		assert_int_equal(send_bursts(100, 8, 0), 99);
	}
}

static void burst_whose_calls_would_take_longer_stays_gathered(void **state)
{
	send_bursts(100, 2, WORK);
	assert_int_equal(send_bursts(100, 100, WORK), 100);
}

static void caller_who_sends_to_other_peers_is_not_away(void **state)
{
	for (int i = 0; i < 100; i++) {
		assert_true(send_frames(&burst, 4));
		for (int peer = 0; peer < 100; peer++) {
			other = (struct rs_burst){ 0 };
			send_frames(&other, 4);
		}
		rs_burst_end(&burst, link_at, GAP);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(caller_who_polls_at_once_has_every_burst_gathered, set_up),
		cmocka_unit_test_setup(caller_who_leaves_has_hardly_any_until_that_stops, set_up),
		cmocka_unit_test_setup(caller_who_never_polls_is_found_out_by_the_next_frame,
				       set_up),
		cmocka_unit_test_setup(caller_who_leaves_after_every_tenth_is_found_out, set_up),
		cmocka_unit_test_setup(rare_delays_cost_one_burst_each, set_up),
		cmocka_unit_test_setup(burst_whose_calls_would_take_longer_stays_gathered, set_up),
		cmocka_unit_test_setup(caller_who_sends_to_other_peers_is_not_away, set_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
