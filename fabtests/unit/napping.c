/* napping.c: tests of how often a keeper arms its links, by what that costs. */
#include "unit.h"

#include "engine/napping.h"

#define PERIOD (2 * RS_MILLISECOND)
#define STEPS 1000

static struct rs_napping napping;

/* Returns whether it armed them, while the caller was away for so long. */
static bool take_over(uint64_t away, uint64_t cost)
{
	rs_napping_begin(&napping, RS_SECOND);
	for (uint64_t now = RS_SECOND; now < RS_SECOND + away; now += PERIOD) {
		if (!rs_napping_goes_on(&napping, now, PERIOD))
			rs_napping_note_arming(&napping, napping.armed ? 100 : cost);
	}
	return napping.armed;
}

static int count_armings(uint64_t away, uint64_t cost)
{
	int count = 0;

	for (int step = 0; step < STEPS; step++)
		count += take_over(away, cost);
	return count;
}

static int set_up(void **state)
{
	napping = (struct rs_napping){ 0 };
	return 0;
}

static void cheap_arming_is_not_put_off(void **state)
{
	assert_int_equal(count_armings(PERIOD, 5 * RS_MICROSECOND), STEPS);
}

static void dear_arming_is_rare_in_short_steps(void **state)
{
	assert_in_range(count_armings(2 * PERIOD, RS_MILLISECOND), 1, STEPS / 10);
}

static void dear_arming_comes_in_a_long_absence(void **state)
{
	assert_int_equal(count_armings(RS_LONGEST_NAPPING + PERIOD, RS_MILLISECOND), STEPS);
}

static void one_arming_that_lost_its_processor_is_soon_forgotten(void **state)
{
	count_armings(PERIOD, 3 * RS_MICROSECOND);
	take_over(PERIOD, 10 * RS_MILLISECOND);
	assert_in_range(count_armings(PERIOD, 3 * RS_MICROSECOND), STEPS - 3, STEPS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(cheap_arming_is_not_put_off, set_up),
		cmocka_unit_test_setup(dear_arming_is_rare_in_short_steps, set_up),
		cmocka_unit_test_setup(dear_arming_comes_in_a_long_absence, set_up),
		cmocka_unit_test_setup(one_arming_that_lost_its_processor_is_soon_forgotten,
				       set_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
