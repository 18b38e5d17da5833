/* absence.c: tests of calling the keeper early for a caller who leaves after a long post. */
#include "unit.h"

#include "base/clock.h"
#include "engine/absence.h"

static struct rs_poller poller;
static struct rs_absence absence;
static uint64_t now, alarm_in;
static unsigned int alarm_calls;

int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
	*time = rs_clock_timespec(now);
	return 0;
}

void __wrap_rs_keeper_set_alarm(struct rs_keeper *keeper, uint64_t delay)
{
	alarm_in = delay;
	alarm_calls++;
}

static int set_up(void **state)
{
	rs_list_init(&poller.probes);
	rs_absence_init(&absence, &poller, NULL);
	alarm_in = alarm_calls = 0;
	return 0;
}

/* Returns whether the alarm was set meanwhile. */
static bool post_and_poll_after(uint64_t gap)
{
	bool was_set;

	rs_absence_note_post(&absence);
	was_set = alarm_in;
	now += gap;
	rs_poller_probe(&poller);
	assert_int_equal(alarm_in, 0);
	assert_true(rs_list_empty(&poller.probes));
	return was_set;
}

static void caller_who_waits_at_once_pays_for_no_alarm(void **state)
{
	for (int i = 0; i < 100; i++)
		post_and_poll_after(RS_MICROSECOND);
	assert_int_equal(alarm_calls, 0);
}

static void caller_who_left_gets_alarms_until_that_stops(void **state)
{
	int alarms = 0;

	assert_false(post_and_poll_after(RS_MILLISECOND));
	for (int i = 0; i < 100; i++)
		assert_true(post_and_poll_after(i % 4 ? RS_MICROSECOND : RS_MILLISECOND));
	for (int i = 0; i < 100; i++)
		alarms += post_and_poll_after(RS_MICROSECOND);
	assert_in_range(alarms, 1, 10);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(caller_who_waits_at_once_pays_for_no_alarm, set_up),
		cmocka_unit_test_setup(caller_who_left_gets_alarms_until_that_stops, set_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
