/* agenda.c: tests of tasks and timers. */
#include "unit.h"

#include "base/agenda.h"

#define TIMERS 200

static struct rs_agenda agenda;
static struct rs_timer timers[TIMERS];
static uint64_t due[TIMERS];
static struct rs_task tasks[3];
static char order[32];

static uint64_t earliest_due(void)
{
	uint64_t earliest = RS_NEVER;

	for (size_t i = 0; i < TIMERS; i++)
		earliest = rs_min(earliest, due[i]);
	return earliest;
}

static void on_timer(struct rs_timer *timer)
{
	assert_int_equal(due[timer - timers], earliest_due());
	assert_true(due[timer - timers] <= agenda.now);
	due[timer - timers] = RS_NEVER;
}

static void timers_run_in_order_however_they_are_moved(void **state)
{
	rs_agenda_init(&agenda, 0);
	for (size_t i = 0; i < TIMERS; i++) {
		rs_timer_init(&timers[i], on_timer);
		due[i] = RS_NEVER;
	}
	for (int step = 0; step < 20000; step++) {
		size_t i = random_below(TIMERS);
		uint64_t delay = random_below(500);

		if (step % 3) {
			due[i] = delay % 8 ? agenda.now + delay : RS_NEVER;
			rs_timer_set(&agenda, &timers[i], due[i]);
		} else {
			due[i] = rs_min(due[i], agenda.now + delay);
			rs_timer_hasten(&agenda, &timers[i], delay);
		}
		rs_agenda_advance(&agenda, agenda.now + random_below(4));
		assert_int_equal(rs_agenda_deadline(&agenda), earliest_due());
		assert_true(earliest_due() > agenda.now);
	}
}

static void on_task(struct rs_task *task)
{
	append_text(order, "%td", task - tasks);
	if (task == &tasks[1])
		rs_task_schedule(&agenda, &tasks[2]);
}

static void tasks_keep_their_places_and_may_add_others(void **state)
{
	static const size_t scheduled[] = { 2, 1, 0, 1 };

	rs_agenda_init(&agenda, 0);
	for (size_t i = 0; i < rs_count_of(tasks); i++)
		rs_task_init(&tasks[i], on_task);
	for (size_t i = 0; i < rs_count_of(scheduled); i++)
		rs_task_schedule(&agenda, &tasks[scheduled[i]]);
	rs_task_cancel(&tasks[2]);
	rs_agenda_run_tasks(&agenda);
	assert_string_equal(order, "102");
	assert_false(rs_agenda_has_tasks(&agenda));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(timers_run_in_order_however_they_are_moved),
		cmocka_unit_test(tasks_keep_their_places_and_may_add_others),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
