/* absence.c: tests of calling the keeper early for a caller who leaves after a long post. */
#include "clock.h"
#include "unit.h"

#include "engine/engine.h"

static struct rs_poller poller;
static struct rs_absence absence;
static uint64_t alarm_in;
static unsigned int alarm_calls;
static struct rs_lock lock;
static bool spare_core;

void __wrap_rs_keeper_set_alarm(struct rs_keeper *keeper, uint64_t delay)
{
	alarm_in = delay;
	alarm_calls++;
}

bool __wrap_rs_load_spares_a_core(void)
{
	return spare_core;
}

static int set_up(void **state)
{
	rs_lock_init(&lock, false);
	spare_core = true;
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

/* The caller stays away for a millisecond. Returns how often the keeper woke without serving. */
static int leave(bool *served)
{
	uint64_t back_at = now + RS_MILLISECOND;
	int wake_ups = 0;

	rs_absence_note_post(&absence);
	for (*served = false; alarm_in && now + alarm_in < back_at; wake_ups += !*served) {
		now += alarm_in;
		alarm_in = 0;
		*served = rs_absence_confirm(&absence, &lock);
	}
	now = back_at;
	rs_poller_probe(&poller);
	return wake_ups;
}

static void keeper_serves_only_with_a_core_to_spare_and_soon_stops_looking(void **state)
{
	int wake_ups = 0;
	bool served;

	leave(&served);
	assert_int_equal(leave(&served), 0);
	assert_true(served);
	spare_core = false;
	for (int i = 0; i < 10000; i++) {
		wake_ups += leave(&served);
		assert_false(served);
	}
	assert_in_range(wake_ups, 10, 40);
	spare_core = true;
	for (int i = 0; i < 1000; i++)
		leave(&served);
	assert_true(served);
}

static void passing_load_or_a_call_under_way_only_puts_the_keeper_off(void **state)
{
	post_and_poll_after(RS_MILLISECOND);
	rs_absence_note_post(&absence);
	for (int busy = 0; busy < 2; busy++) {
		spare_core = busy;
		atomic_store(&lock.inside, busy);
		alarm_in = 0;
		assert_false(rs_absence_confirm(&absence, &lock));
		assert_in_range(alarm_in, 1, 100 * RS_MICROSECOND);
	}
	atomic_store(&lock.inside, false);
	assert_true(rs_absence_confirm(&absence, &lock));
}

static void alarm_that_was_stopped_as_it_rang_calls_nobody(void **state)
{
	post_and_poll_after(RS_MILLISECOND);
	rs_absence_note_post(&absence);
	rs_absence_stop_alarm(&absence);
	assert_false(rs_absence_confirm(&absence, &lock));
	assert_int_equal(alarm_in, 0);
}

static void only_a_long_send_stops_the_alarm(void **state)
{
	static struct rs_engine engine;

	post_and_poll_after(RS_MILLISECOND);
	rs_absence_note_post(&absence);
	engine.absence = absence;
	rs_engine_note_send(&engine, RS_LONG_TRANSFER - 1);
	assert_int_not_equal(alarm_in, 0);
	rs_engine_note_send(&engine, RS_LONG_TRANSFER);
	assert_int_equal(alarm_in, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(caller_who_waits_at_once_pays_for_no_alarm, set_up),
		cmocka_unit_test_setup(caller_who_left_gets_alarms_until_that_stops, set_up),
		cmocka_unit_test_setup(
			keeper_serves_only_with_a_core_to_spare_and_soon_stops_looking, set_up),
		cmocka_unit_test_setup(passing_load_or_a_call_under_way_only_puts_the_keeper_off,
				       set_up),
		cmocka_unit_test_setup(alarm_that_was_stopped_as_it_rang_calls_nobody, set_up),
		cmocka_unit_test_setup(only_a_long_send_stops_the_alarm, set_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
