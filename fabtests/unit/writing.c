/* writing.c: tests of a writer at the end of its ring, under a clock that the test sets. */
#include "clock.h"
#include "unit.h"

#include <errno.h>

#include "link/shm/pair.h"

#define SMALL 8
#define MIDDLING 4000
#define LARGE (16384 - 8)

static _Alignas(4096) char ring[RS_RING_SIZE];
static atomic_bool shares_core;
static struct rs_shm shm = { .shares_core = &shares_core };
static struct rs_shm_way shared;
static struct rs_agenda agenda;
static struct rs_shm_bell bell;
static struct rs_shm_pair pair;

static int set_up(void **state)
{
	shared.consumed = 0;
	bell.rung = 0;
	rs_list_init(&shm.active);
	pair = (struct rs_shm_pair){ .rings.writer = { .bytes = ring,
						       .limit = RS_RING_STREAM_LIMIT },
				     .owning.due = UINT64_MAX,
				     .out = &shared,
				     .shm = &shm,
				     .peer_bell = &bell };
	rs_list_init(&pair.active_node);
	return 0;
}

static size_t write_all_that_fits(size_t length)
{
	size_t count = 0;

	for (; rs_shm_reserve(&pair.path, length); count++)
		rs_ring_commit(&pair.rings.writer, RS_RING_FRAME, length);
	return count;
}

static void reader_of_small_records_is_left_alone_for_microseconds(void **state)
{
	write_all_that_fits(SMALL);
	shared.consumed = 10 * (uint64_t)RS_CACHE_LINE;
	assert_int_equal(write_all_that_fits(SMALL), 0);
	assert_true(rs_shm_leaves_reader_alone(&pair));
	assert_true(rs_shm_has_room_again(&pair));
	now += 5 * RS_MICROSECOND;
	assert_false(rs_shm_leaves_reader_alone(&pair));
	assert_int_equal(write_all_that_fits(SMALL), 9);
}

static void room_for_a_large_record_is_taken_at_once(void **state)
{
	write_all_that_fits(LARGE);
	shared.consumed = 3 * rs_ring_footprint(LARGE);
	assert_int_equal(write_all_that_fits(LARGE), 2);
}

static void reader_that_keeps_up_never_stops_the_writer(void **state)
{
	for (uint64_t i = 0; i < 3 * RS_RING_SIZE / RS_CACHE_LINE; i++) {
		assert_non_null(rs_shm_reserve(&pair.path, SMALL));
		shared.consumed = pair.rings.writer.head;
		rs_ring_commit(&pair.rings.writer, RS_RING_FRAME, SMALL);
	}
}

static void reader_hears_of_a_wrap_that_a_blocked_writer_waits_behind(void **state)
{
	const size_t length = RS_RING_SIZE / 2;

	pair.rings.writer.limit = RS_RING_SIZE;
	assert_non_null(rs_shm_reserve(&pair.path, length));
	rs_ring_commit(&pair.rings.writer, RS_RING_PIECE, length);
	shared.consumed = pair.rings.writer.head;
	pair.blocked = true;
	assert_null(rs_shm_reserve(&pair.path, length + 192));
	assert_true(bell.rung);
}

ssize_t __wrap_send(int fd, const void *bytes, size_t length, int flags)
{
	errno = mock_type(int);
	return errno ? -1 : 1;
}

static void wake_up_that_finds_no_memory_is_tried_again(void **state)
{
	rs_agenda_init(&agenda, now);
	shm.agenda = &agenda;
	rs_timer_init(&shm.retry, rs_shm_retry);
	pair.in = &shared;
	bell.asleep = 1;
	will_return(__wrap_send, ENOBUFS);
	rs_shm_ring_bell(&pair);
	assert_true(pair.owes_wake_up && shm.retry.deadline != RS_NEVER);
	will_return(__wrap_send, EAGAIN);
	rs_lifeline_wake(&pair);
	assert_false(pair.owes_wake_up);
	bell.asleep = 0;
}

/* With a reader that keeps up, and so much of the allowance @spent on other rings. */
static uint64_t limit_after(uint64_t laps, size_t length, bool polled, uint64_t spent)
{
	set_up(NULL);
	rs_agenda_init(&agenda, now);
	shm = (struct rs_shm){ .agenda = &agenda, .shares_core = &shares_core, .spent = spent };
	rs_allowance_init(&shm);
	pair.polled = polled;
	rs_list_init(&pair.grown_node);
	rs_allowance_join(&pair);
	while (pair.rings.writer.head < laps * RS_RING_SIZE) {
		assert_non_null(rs_shm_reserve(&pair.path, length));
		rs_ring_commit(&pair.rings.writer, RS_RING_FRAME, length);
		shared.consumed = pair.rings.writer.head;
	}
	return pair.rings.writer.limit;
}

static void only_a_busy_pair_gets_more_than_a_page_unpressed(void **state)
{
	assert_int_equal(limit_after(1, SMALL, false, 0), RS_RING_FIRST_LIMIT);
	assert_int_equal(limit_after(1, SMALL, true, 0), 16384);
}

static void busy_ring_of_long_records_doubles_with_use(void **state)
{
	assert_int_equal(limit_after(60, MIDDLING, true, 0), 16384);
	assert_int_equal(limit_after(70, MIDDLING, true, 0), 32768);
	assert_int_equal(limit_after(500, MIDDLING, true, 0), RS_RING_SIZE);
	assert_int_equal(limit_after(500, SMALL, true, 0), 16384);
}

static void ring_does_not_spread_where_memory_or_cores_are_short(void **state)
{
	assert_int_equal(limit_after(500, MIDDLING, true, 1 << 20), 128 << 10);
	assert_false(shm.wanting);
	shares_core = true;
	assert_int_equal(limit_after(500, MIDDLING, true, 0), 16384);
	shares_core = false;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(reader_of_small_records_is_left_alone_for_microseconds,
				       set_up),
		cmocka_unit_test_setup(room_for_a_large_record_is_taken_at_once, set_up),
		cmocka_unit_test_setup(reader_that_keeps_up_never_stops_the_writer, set_up),
		cmocka_unit_test_setup(reader_hears_of_a_wrap_that_a_blocked_writer_waits_behind,
				       set_up),
		cmocka_unit_test_setup(wake_up_that_finds_no_memory_is_tried_again, set_up),
		cmocka_unit_test(only_a_busy_pair_gets_more_than_a_page_unpressed),
		cmocka_unit_test(busy_ring_of_long_records_doubles_with_use),
		cmocka_unit_test(ring_does_not_spread_where_memory_or_cores_are_short),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
