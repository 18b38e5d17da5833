/* lock.c: who has the bias of an engine's lock, and that it keeps threads apart meanwhile. */
#include "unit.h"

#include "engine/lock.h"

#define VISITS 200

static struct rs_lock lock;
static volatile uint64_t counted;
static atomic_bool visited;

static int set_up(void **state)
{
	rs_lock_init(&lock, false);
	counted = 0;
	visited = false;
	return 0;
}

static int tear_down(void **state)
{
	bool busy = rs_lock_is_busy(&lock);

	rs_lock_destroy(&lock);
	return busy;
}

static void require_membarrier(void)
{
	if (!lock.can_bias)
		skip();
}

/* Two calls that overlapped would lose a count. Returns whether it took the short way. */
static bool call(void)
{
	bool biased = rs_lock_try_enter(&lock);
	uint64_t seen;

	if (!biased)
		rs_lock_enter_slowly(&lock);
	seen = counted;
	rs_relax();
	counted = seen + 1;
	rs_lock_leave(&lock);
	return biased;
}

/* Returns how many took the short way. */
static size_t make_calls(size_t count)
{
	size_t biased = 0;

	while (count--)
		biased += call();
	return biased;
}

static void *run_calls(void *count)
{
	*(size_t *)count = make_calls(*(size_t *)count);
	return NULL;
}

static size_t make_calls_elsewhere(size_t count)
{
	pthread_t thread;

	assert_false(pthread_create(&thread, NULL, run_calls, &count));
	assert_false(pthread_join(thread, NULL));
	return count;
}

static void serial_callers_all_have_the_bias(void **state)
{
	require_membarrier();
	rs_lock_destroy(&lock);
	rs_lock_init(&lock, true);
	assert_int_equal(make_calls(10), 9);
	assert_int_equal(make_calls_elsewhere(10), 10);
}

static void streak_earns_the_bias_and_another_thread_ends_it(void **state)
{
	require_membarrier();
	assert_int_equal(make_calls(RS_LOCK_STREAK + 10), 10);
	assert_int_equal(make_calls_elsewhere(1), 0);
	assert_int_equal(make_calls(RS_LOCK_STREAK + 10), 10);
}

static void control_call_ends_no_streak(void **state)
{
	require_membarrier();
	make_calls(RS_LOCK_STREAK);
	rs_lock_acquire(&lock);
	rs_lock_release(&lock);
	assert_int_equal(make_calls(10), 9);
}

static void favourite_need_not_be_the_first_caller(void **state)
{
	require_membarrier();
	make_calls(10);
	assert_int_equal(make_calls_elsewhere(RS_LOCK_STREAK + 10), 10);
}

static void favourite_has_no_successor(void **state)
{
	make_calls(RS_LOCK_STREAK);
	assert_int_equal(make_calls_elsewhere(2 * (size_t)RS_LOCK_STREAK), 0);
}

/* Each call comes while the other thread has the bias. */
static void *visit(void *argument)
{
	for (int i = 0; i < VISITS; i++) {
		while (atomic_load(&lock.revoked))
			sched_yield();
		call();
	}
	visited = true;
	return NULL;
}

static void visitor_and_favourite_never_overlap(void **state)
{
	uint64_t calls = VISITS;
	pthread_t thread;

	require_membarrier();
	assert_false(pthread_create(&thread, NULL, visit, NULL));
	for (; !visited; calls++)
		call();
	assert_false(pthread_join(thread, NULL));
	assert_int_equal(counted, calls);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(serial_callers_all_have_the_bias),
		fixture_test(streak_earns_the_bias_and_another_thread_ends_it),
		fixture_test(control_call_ends_no_streak),
		fixture_test(favourite_need_not_be_the_first_caller),
		fixture_test(favourite_has_no_successor),
		fixture_test(visitor_and_favourite_never_overlap),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
