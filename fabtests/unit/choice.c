/* choice.c: tests of choosing between a direct fetch and pieces. */
#include "unit.h"

#include "channel/choice.h"

#define LENGTH (1 << 20)

static struct rs_choice choice;

/* Returns how many of @count transfers went directly. Every fifth is held up. */
static int run(int count, uint64_t length, uint64_t direct_time, uint64_t pieces_time)
{
	int directly = 0;

	while (count--) {
		bool direct = rs_choice_direct(&choice, length);
		uint64_t delay = direct && count % 5 == 0 ? 1000000 : 0;

		rs_choice_record(&choice, length, direct, length,
				 (direct ? direct_time : pieces_time) + delay);
		directly += direct;
	}
	return directly;
}

static void faster_method_wins_for_each_size_despite_outliers(void **state)
{
	rs_choice_init(&choice, RS_DIRECT_IF_FASTER, true);
	assert_in_range(run(10000, LENGTH, 1000, 2000), 9900, 10000 - RS_CHOICE_SAMPLES);
	assert_in_range(run(10000, LENGTH / 8, 2000, 1000), RS_CHOICE_SAMPLES, 100);
	assert_true(rs_choice_direct(&choice, LENGTH));
}

static void winner_that_turns_slow_is_replaced(void **state)
{
	rs_choice_init(&choice, RS_DIRECT_IF_FASTER, true);
	run(10000, LENGTH, 1000, 2000);
	run(5000, LENGTH, 3000, 2000);
	assert_in_range(run(5000, LENGTH, 3000, 2000), 0, 100);
}

static void trial_ends_as_soon_as_its_outcome_is_sure(void **state)
{
	for (int direct_first = 0; direct_first < 2; direct_first++) {
		rs_choice_init(&choice, RS_DIRECT_IF_FASTER, direct_first);
		/* Two trials and the stretch after each. The first may start with the loser. */
		assert_int_equal(run(2 * (RS_CHOICE_SAMPLES + 5) + 32 + 128, LENGTH, 2000, 1000),
				 (direct_first ? RS_CHOICE_SAMPLES : 5) + 5);
	}
}

/* Pieces take three times as long for the first 1 MiB after a direct fetch. */
static bool cold_pieces_win(uint64_t length, uint32_t warm_up)
{
	uint64_t moved = 0;

	rs_choice_init(&choice, RS_DIRECT_IF_FASTER, true);
	choice.warm_up = warm_up;
	for (int i = 0; i < 1000; i++) {
		bool direct = rs_choice_direct(&choice, length);
		uint64_t pieces_time = moved < 1 << 20 ? 3000 : 1000;

		rs_choice_record(&choice, length, direct, length, direct ? 2000 : pieces_time);
		moved = direct ? 0 : moved + length;
	}
	return rs_choice_spare_pieces(&choice, length, 1);
}

static void short_pieces_are_timed_only_once_they_are_warm(void **state)
{
	assert_false(cold_pieces_win(32 << 10, 0));
	assert_true(cold_pieces_win(32 << 10, 2 << 20));
	assert_true(cold_pieces_win(256 << 10, 2 << 20));
}

static void warm_up_is_for_short_pieces_alone(void **state)
{
	const int trial = RS_CHOICE_SAMPLES + 5, stretch = 32;

	rs_choice_init(&choice, RS_DIRECT_IF_FASTER, true);
	choice.warm_up = 2 << 20;
	assert_int_equal(run(trial + 16 + stretch, 128 << 10, 1000, 2000),
			 RS_CHOICE_SAMPLES + stretch);
	assert_int_equal(run(trial + stretch, 256 << 10, 1000, 2000), RS_CHOICE_SAMPLES + stretch);
	run(trial + 32 + stretch, 64 << 10, 2000, 1000);
	assert_int_equal(run(trial + stretch, 64 << 10, 2000, 1000), 5);
}

static void setting_overrides_the_measurements(void **state)
{
	rs_choice_init(&choice, RS_DIRECT_NEVER, true);
	assert_int_equal(run(100, 1, 1000, 2000), 0);
	rs_choice_init(&choice, RS_DIRECT_ALWAYS, true);
	assert_int_equal(run(100, UINT64_C(1) << 48, 2000, 1000), 100);
}

/* Those that are spared are never timed, so they must not put off the next trial. */
static void only_a_settled_win_of_pieces_spares_transfers(void **state)
{
	unsigned int spared = 0;

	rs_choice_init(&choice, RS_DIRECT_IF_FASTER, true);
	assert_int_equal(rs_choice_spare_pieces(&choice, LENGTH, 100), 0);
	run(2 * RS_CHOICE_SAMPLES + 10, LENGTH, 1000, 2000);
	assert_int_equal(rs_choice_spare_pieces(&choice, LENGTH, 100), 0);

	run(2 * RS_CHOICE_SAMPLES + 10, LENGTH / 8, 2000, 1000);
	/* An allowance that is not used brings the next trial no nearer. */
	for (int i = 0; i < 100000; i++)
		assert_int_equal(rs_choice_spare_pieces(&choice, LENGTH / 8, 3), 3);
	for (; spared < 100000 && rs_choice_spare_pieces(&choice, LENGTH / 8, 100); spared++)
		rs_choice_count(&choice, LENGTH / 8);
	assert_in_range(spared, 1, 10000);
	assert_int_not_equal(run(RS_CHOICE_SAMPLES + 1, LENGTH / 8, 2000, 1000), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(faster_method_wins_for_each_size_despite_outliers),
		cmocka_unit_test(winner_that_turns_slow_is_replaced),
		cmocka_unit_test(trial_ends_as_soon_as_its_outcome_is_sure),
		cmocka_unit_test(short_pieces_are_timed_only_once_they_are_warm),
		cmocka_unit_test(warm_up_is_for_short_pieces_alone),
		cmocka_unit_test(setting_overrides_the_measurements),
		cmocka_unit_test(only_a_settled_win_of_pieces_spares_transfers),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
