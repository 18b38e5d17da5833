/* writing.c: tests of a writer at the end of its ring, under a clock that the test sets. */
#include "clock.h"
#include "unit.h"

#include "link/shm/pair.h"

#define SMALL 8
#define LARGE (16384 - 8)

static _Alignas(4096) char ring[RS_RING_SIZE];
static const atomic_bool shares_core;
static struct rs_shm shm = { .shares_core = &shares_core };
static struct rs_shm_way shared;
static struct rs_shm_pair pair;

static int set_up(void **state)
{
	shared.consumed = 0;
	/* It starts blocked, or it would wake the reader when it finds no room. */
	pair = (struct rs_shm_pair){ .rings.writer = { .bytes = ring,
						       .limit = RS_RING_STREAM_LIMIT },
				     .owning.due = UINT64_MAX,
				     .out = &shared,
				     .shm = &shm,
				     .blocked = true };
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

/* Returns the limit after a lap of small records, with a reader that keeps up. */
static uint64_t limit_after_a_lap(bool polled)
{
	static struct rs_agenda agenda;

	set_up(NULL);
	rs_agenda_init(&agenda, now);
	shm = (struct rs_shm){ .agenda = &agenda, .shares_core = &shares_core };
	rs_allowance_init(&shm);
	pair.polled = polled;
	rs_list_init(&pair.grown_node);
	rs_allowance_join(&pair);
	while (pair.rings.writer.head < RS_RING_SIZE) {
		assert_non_null(rs_shm_reserve(&pair.path, SMALL));
		rs_ring_commit(&pair.rings.writer, RS_RING_FRAME, SMALL);
		shared.consumed = pair.rings.writer.head;
	}
	return pair.rings.writer.limit;
}

static void only_a_busy_pair_gets_more_than_a_page_unpressed(void **state)
{
	assert_int_equal(limit_after_a_lap(false), RS_RING_FIRST_LIMIT);
	assert_int_equal(limit_after_a_lap(true), 16384);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(reader_of_small_records_is_left_alone_for_microseconds,
				       set_up),
		cmocka_unit_test_setup(room_for_a_large_record_is_taken_at_once, set_up),
		cmocka_unit_test_setup(reader_that_keeps_up_never_stops_the_writer, set_up),
		cmocka_unit_test(only_a_busy_pair_gets_more_than_a_page_unpressed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
