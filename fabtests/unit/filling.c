/* filling.c: tests of which way a ring's writer copies in, under a clock that the test sets. */
#include "unit.h"

#include "link/shm/pair.h"

#define LENGTH 4000
#define SHORTER 2000
#define LONGER 12000
#define MIB ((size_t)1 << 20)

static _Alignas(4096) char ring[RS_RING_SIZE], payload[LONGER];
static struct rs_shm_way shared;
static struct rs_shm_pair pair;
static uint64_t now, times[RS_SHM_WAYS];
static size_t readings, timed_length, current_length;
static bool is_cold; /* the source: the last way is then ahead */

int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
	readings++;
	timed_length = current_length;
	if (!is_cold || pair.filling.warms)
		now += times[pair.filling.way];
	else
		now += pair.filling.way == RS_COPY_WAYS - 1 ? 600 : 1000;
	*time = rs_clock_timespec(now);
	return 0;
}

static void make_fastest(int fastest)
{
	for (int way = 0; way < RS_SHM_WAYS; way++)
		times[way] = way == fastest ? 300 : 500;
}

static int set_up(void **state)
{
	memset(ring, 0, sizeof(ring));
	pair = (struct rs_shm_pair){ .rings.writer = { .bytes = ring, .limit = 32768 },
				     .rings.reader.bytes = ring,
				     .out = &shared };
	for (size_t i = 0; i < sizeof(payload); i++)
		payload[i] = (char)(1 + random_below(255));
	readings = 0;
	is_cold = false;
	return 0;
}

static bool take_record(size_t length)
{
	struct rs_ring_reader *reader = &pair.rings.reader;
	struct rs_record record;
	uint64_t word;

	if (!rs_ring_peek(reader, &word))
		return false;
	assert_true(rs_ring_take(reader, word, &record));
	if (record.kind != RS_RING_WRAP) {
		assert_int_equal(record.length, length);
		assert_false(memcmp(record.bytes, payload, length));
	}
	return true;
}

/* Returns how many hundredths were copied in @way. */
static size_t send_bytes(size_t bytes, size_t length, int way)
{
	struct rs_ring_writer *writer = &pair.rings.writer;
	size_t count = bytes / length, so = 0;

	current_length = length;
	for (size_t i = 0; i < count; i++) {
		void *room;

		rs_ring_make_room(writer, length, pair.rings.reader.tail);
		room = rs_ring_try_reserve(writer, length);
		assert_non_null(room);
		rs_shm_fill(&pair.path, room, payload, length);
		so += pair.filling.way == way;
		rs_ring_commit(writer, RS_RING_FRAME, length);
		rs_shm_claim_ahead(&pair, length);
		while (take_record(length))
			;
	}
	assert_int_equal(pair.rings.reader.tail, writer->head);
	return so * 100 / count;
}

static void run_one_trial(void)
{
	while (pair.filling.phase == RS_SHM_USING)
		send_bytes(LENGTH, LENGTH, 0);
	while (pair.filling.phase != RS_SHM_USING)
		send_bytes(LENGTH, LENGTH, 0);
}

static void fastest_way_is_taken_and_a_change_is_followed(void **state)
{
	for (int way = RS_SHM_WAYS - 1; way >= 0; way--) {
		make_fastest(way);
		send_bytes(12 * MIB, LONGER, way);
		assert_in_range(send_bytes(32 * MIB, LONGER, way), 97, 99);
	}
}

static void few_copies_are_timed(void **state)
{
	make_fastest(RS_COPY_WHOLE);
	send_bytes(64 * MIB, LENGTH, 0);
	assert_in_range(readings / 2, 8 * RS_SHM_WAYS, 64 * MIB / LENGTH / 50);
}

static void one_odd_trial_changes_nothing(void **state)
{
	make_fastest(RS_COPY_WHOLE);
	run_one_trial();
	make_fastest(RS_COPY_IN_STEPS);
	assert_int_equal(send_bytes(20 * LENGTH, LENGTH, RS_COPY_IN_STEPS), 100);
	assert_in_range(send_bytes(6 * MIB, LENGTH, RS_COPY_IN_STEPS), 96, 99);
}

static void slight_lead_changes_nothing(void **state)
{
	make_fastest(RS_COPY_WHOLE);
	times[RS_COPY_IN_STEPS] = 310;
	assert_in_range(send_bytes(32 * MIB, LENGTH, RS_COPY_IN_STEPS), 97, 99);
}

static void only_like_lengths_are_compared(void **state)
{
	make_fastest(RS_COPY_WHOLE);
	for (int i = 0; i < 1000; i++) {
		send_bytes(LENGTH, LENGTH, 0);
		send_bytes(SHORTER, SHORTER, 0);
		if (!pair.filling.costs[0] || pair.filling.phase == RS_SHM_USING)
			continue;
		assert_int_equal(2 * timed_length >> pair.filling.size_class, 1);
	}
	assert_int_equal(pair.filling.best, RS_COPY_WHOLE);
}

static void lines_that_bypass_the_caches_are_not_owned(void **state)
{
	pair.owning.trust = 1;
	for (int way = RS_COPY_WAYS - 1; way >= 0; way--) {
		make_fastest(way);
		do
			send_bytes(MIB, LENGTH, way);
		while (pair.filling.phase != RS_SHM_USING || pair.filling.way != way);
		assert_int_equal(shared.own_limit >= LENGTH, way != RS_COPY_PAST_CACHE);
		assert_true(shared.own_limit >= RS_COPY_STEP);
	}
}

static void long_records_are_owned_only_for_a_large_gain(void **state)
{
	pair.owning.trust = 1;
	make_fastest(RS_COPY_WHOLE);
	times[RS_SHM_UNOWNED] = 350;
	send_bytes(4 * MIB, LONGER, 0);
	assert_in_range(shared.own_limit, LENGTH, RS_SHM_SMALL_PIECE - 1);
	times[RS_SHM_UNOWNED] = 450;
	send_bytes(12 * MIB, LONGER, 0);
	assert_true(shared.own_limit >= LONGER);
}

static void stores_past_the_cache_must_win_by_much(void **state)
{
	make_fastest(RS_COPY_WHOLE);
	times[RS_COPY_WAYS - 1] = 240;
	send_bytes(12 * MIB, LENGTH, 0);
	assert_int_equal(pair.filling.best, RS_COPY_WHOLE);
	times[RS_COPY_WAYS - 1] = 200;
	send_bytes(12 * MIB, LENGTH, 0);
	assert_int_equal(pair.filling.best, RS_COPY_WAYS - 1);
}

static void way_that_loses_twice_goes_whoever_beat_it(void **state)
{
	pair.filling.best = RS_SHM_UNOWNED;
	make_fastest(RS_COPY_WAYS - 1);
	times[RS_COPY_WHOLE] = 500;
	times[RS_COPY_IN_STEPS] = 400;
	run_one_trial();
	assert_int_equal(pair.filling.best, RS_SHM_UNOWNED);
	make_fastest(RS_COPY_IN_STEPS);
	run_one_trial();
	assert_int_equal(pair.filling.best, RS_COPY_IN_STEPS);
}

static void cold_source_does_not_send_stores_past_the_cache(void **state)
{
	make_fastest(RS_COPY_WHOLE);
	run_one_trial();
	assert_true(pair.filling.doubted);
	is_cold = true;
	for (int trial = 0; trial < 8; trial++) {
		run_one_trial();
		assert_int_not_equal(pair.filling.best, RS_COPY_PAST_CACHE);
	}
	assert_int_equal(pair.filling.best, RS_COPY_WHOLE);
}

static void other_ways_are_timed_with_the_source_as_it_is(void **state)
{
	for (int way = RS_COPY_IN_STEPS; way <= RS_COPY_WHOLE; way++) {
		make_fastest(way);
		for (int trial = 0; trial < 3; trial++) {
			run_one_trial();
			assert_false(pair.filling.warms);
		}
		assert_int_equal(pair.filling.best, way);
	}
}

/* A claim stores to free lines only, and only if the other end has written since the last. */
static void dialogue_claims_by_storing(void **state)
{
	struct rs_ring_writer *writer = &pair.rings.writer;

	memset(ring, 1, sizeof(ring));
	writer->free_until = 1024;
	rs_shm_claim_ahead(&pair, 2000);
	assert_null(memchr(ring, 0, sizeof(ring)));
	pair.rings.reader.tail += RS_CACHE_LINE;
	rs_shm_claim_ahead(&pair, 2000);
	for (size_t at = 0; at < 4096; at += RS_CACHE_LINE)
		assert_int_equal(!ring[at], at >= RS_SHM_APART && at < 1024);
}

static void record_that_waits_is_not_held_up_by_a_claim(void **state)
{
	const uint64_t tail = 8192;

	memset(ring, 1, 4096);
	pair.rings.writer.free_until = 4096;
	pair.rings.reader.tail = tail;
	*rs_ring_word(ring, tail) = rs_ring_lap(tail) << RS_RING_LAP_SHIFT;
	rs_shm_claim_ahead(&pair, 2000);
	assert_null(memchr(ring, 0, 4096));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(fastest_way_is_taken_and_a_change_is_followed, set_up),
		cmocka_unit_test_setup(few_copies_are_timed, set_up),
		cmocka_unit_test_setup(one_odd_trial_changes_nothing, set_up),
		cmocka_unit_test_setup(slight_lead_changes_nothing, set_up),
		cmocka_unit_test_setup(only_like_lengths_are_compared, set_up),
		cmocka_unit_test_setup(lines_that_bypass_the_caches_are_not_owned, set_up),
		cmocka_unit_test_setup(long_records_are_owned_only_for_a_large_gain, set_up),
		cmocka_unit_test_setup(stores_past_the_cache_must_win_by_much, set_up),
		cmocka_unit_test_setup(way_that_loses_twice_goes_whoever_beat_it, set_up),
		cmocka_unit_test_setup(cold_source_does_not_send_stores_past_the_cache, set_up),
		cmocka_unit_test_setup(other_ways_are_timed_with_the_source_as_it_is, set_up),
		cmocka_unit_test_setup(dialogue_claims_by_storing, set_up),
		cmocka_unit_test_setup(record_that_waits_is_not_held_up_by_a_claim, set_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
