/* crowd.c: tests of when an idle caller gives its processor away. */
#include "clock.h"
#include "unit.h"

#include <limits.h>
#include <sys/resource.h>

#include "base/thread.h"

/* These two make no call that could be wrapped. */
#define rs_clock_roughly rs_clock_now
#define rs_thread_yield sched_yield
#include "engine/crowd.c" /* NOLINT(bugprone-suspicious-include) */

static struct rs_crowd crowd;
static atomic_bool crowded;
static int yields;
static long switches;
static int takers; /* how many more yields are taken up */

int __wrap_sched_yield(void)
{
	now += 50 * RS_MICROSECOND;
	yields++;
	switches += takers-- > 0;
	return 0;
}

int __wrap_getrusage(int who, struct rusage *usage)
{
	*usage = (struct rusage){ .ru_nivcsw = switches };
	return 0;
}

static int set_up(void **state)
{
	rs_crowd_init(&crowd, &crowded);
	takers = INT_MAX;
	return 0;
}

/* Returns how often they yielded. */
static int poll_in_vain(int count, uint64_t gap)
{
	for (yields = 0; count--; now += gap)
		rs_crowd_note_poll(&crowd, false);
	return yields;
}

static void short_waits_never_yield_on_a_core_of_their_own(void **state)
{
	for (int i = 0; i < 100; i++) {
		assert_int_equal(poll_in_vain(1000, 20), 0);
		rs_crowd_note_poll(&crowd, true);
	}
}

static void spinning_yields_soon_for_as_long_as_that_is_taken_up(void **state)
{
	assert_int_equal(poll_in_vain(1024, 20), 2);
	assert_true(crowded);
	assert_in_range(poll_in_vain(100, 20), 25, 100);
	takers = 0;
	poll_in_vain(200, 20);
	assert_false(crowded);
	assert_int_equal(poll_in_vain(10240, 20), 10);
}

static void caller_with_work_between_its_polls_keeps_its_share(void **state)
{
	poll_in_vain(1024, 20);
	assert_in_range(poll_in_vain(10240, 5 * RS_MICROSECOND), 10, 100);
}

static void thread_that_passes_through_is_no_crowd(void **state)
{
	takers = 1;
	poll_in_vain(1024, 20);
	assert_false(crowded);
}

static void process_that_has_had_a_core_to_itself_is_in_no_crowd(void **state)
{
	poll_in_vain(1024, 20);
	rs_crowd_note_share(&crowd, RS_SECOND / 2, 10, RS_SECOND);
	assert_true(crowded);
	rs_crowd_note_share(&crowd, RS_SECOND * 9 / 10, 10000, RS_SECOND);
	assert_false(crowded);
}

static void process_that_takes_short_turns_is_in_a_crowd(void **state)
{
	assert_false(rs_crowd_note_share(&crowd, RS_SECOND / 8, 100, RS_SECOND));
	assert_false(crowded);
	assert_true(rs_crowd_note_share(&crowd, RS_SECOND / 8, 10000, RS_SECOND));
	assert_true(crowded);
}

static void long_turns_count_only_where_yields_are_taken_up(void **state)
{
	poll_in_vain(1024, 20);
	assert_true(rs_crowd_note_share(&crowd, RS_SECOND / 8, 100, RS_SECOND));
	assert_false(rs_crowd_note_share(&crowd, RS_SECOND / 2, 100, RS_SECOND));
}

static void only_a_wait_that_has_just_begun_stays(void **state)
{
	poll_in_vain(1, 20);
	assert_true(rs_crowd_begin_stay(&crowd));
	rs_backoff_reward(&crowd.stays);
	poll_in_vain(1, 20);
	assert_false(rs_crowd_begin_stay(&crowd));
	rs_crowd_note_poll(&crowd, true);
	assert_true(rs_crowd_begin_stay(&crowd));
}

static void stays_in_vain_grow_rare_until_one_is_rewarded(void **state)
{
	int stays = 0;

	for (int i = 0; i < 2560; i++)
		stays += rs_crowd_begin_stay(&crowd);
	assert_in_range(stays, 10, 20);
	rs_backoff_reward(&crowd.stays);
	assert_true(rs_crowd_begin_stay(&crowd));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(short_waits_never_yield_on_a_core_of_their_own, set_up),
		cmocka_unit_test_setup(spinning_yields_soon_for_as_long_as_that_is_taken_up,
				       set_up),
		cmocka_unit_test_setup(caller_with_work_between_its_polls_keeps_its_share, set_up),
		cmocka_unit_test_setup(process_that_takes_short_turns_is_in_a_crowd, set_up),
		cmocka_unit_test_setup(thread_that_passes_through_is_no_crowd, set_up),
		cmocka_unit_test_setup(process_that_has_had_a_core_to_itself_is_in_no_crowd,
				       set_up),
		cmocka_unit_test_setup(long_turns_count_only_where_yields_are_taken_up, set_up),
		cmocka_unit_test_setup(only_a_wait_that_has_just_begun_stays, set_up),
		cmocka_unit_test_setup(stays_in_vain_grow_rare_until_one_is_rewarded, set_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
