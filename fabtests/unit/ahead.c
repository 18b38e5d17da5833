/* ahead.c: tests of when a ring's writer copies past the cache, and of what its trials touch. */
#include "unit.h"

#include "link/shm/pair.h"

#define LENGTH 6000
#define MIB ((size_t)1 << 20)

static _Alignas(4096) char ring[RS_RING_SIZE], payload[LENGTH];
static struct rs_shm_pair pair;
static uint64_t now, memory_time, cache_time;
static unsigned int readings;

/* A trial reads the clock around each of its two copies, the one to memory first. */
int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
	now += readings++ % 4 < 2 ? memory_time : cache_time;
	*time = rs_clock_timespec(now);
	return 0;
}

static int set_up(void **state)
{
	memset(ring, 0, sizeof(ring));
	pair = (struct rs_shm_pair){ .rings.writer = { .bytes = ring,
						       .limit = RS_RING_FIRST_LIMIT },
				     .rings.reader.bytes = ring };
	for (size_t i = 0; i < sizeof(payload); i++)
		payload[i] = (char)(1 + random_below(255));
	readings = 0;
	memory_time = cache_time = 500;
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

/* The reader waits until the ring is full. Returns how many hundredths went past the cache. */
static size_t send_bytes(size_t bytes, size_t length)
{
	struct rs_ring_writer *writer = &pair.rings.writer;
	size_t count = bytes / length, past = 0;

	for (size_t i = 0; i < count; i++) {
		void *room;

		while (rs_ring_make_room(writer, length, pair.rings.reader.tail),
		       !(room = rs_ring_try_reserve(writer, length)))
			assert_true(take_record(length));
		past += pair.path.past_cache;
		rs_path_fill(&pair.path, room, payload, length);
		rs_ring_commit(writer, RS_RING_FRAME, length);
		rs_shm_own_ahead(&pair, length);
		while (i % 100 == 99 && take_record(length))
			;
	}
	while (take_record(length))
		;
	assert_int_equal(pair.rings.reader.tail, writer->head);
	return past * 100 / count;
}

static void faster_way_is_taken_and_a_change_is_followed(void **state)
{
	if (!RS_CAN_COPY_PAST_CACHE)
		skip();
	cache_time = 200;
	assert_int_equal(send_bytes(32 * MIB, LENGTH), 0);
	assert_in_range(readings / 4, 4, 16);
	cache_time = 900;
	assert_in_range(send_bytes(64 * MIB, LENGTH), 80, 99);
	cache_time = 200;
	send_bytes(10 * MIB, LENGTH);
	assert_int_equal(send_bytes(16 * MIB, LENGTH), 0);
}

static void one_odd_trial_changes_nothing(void **state)
{
	if (!RS_CAN_COPY_PAST_CACHE)
		skip();
	cache_time = 100000;
	for (int i = 0; i < 4 && !readings; i++)
		send_bytes(LENGTH, LENGTH);
	assert_int_equal(readings, 4);
	cache_time = 200;
	assert_int_equal(send_bytes(16 * MIB, LENGTH), 0);
}

static void short_records_are_never_timed(void **state)
{
	send_bytes(16 * MIB, RS_PAST_CACHE_LENGTH - 1);
	assert_int_equal(readings, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(faster_way_is_taken_and_a_change_is_followed, set_up),
		cmocka_unit_test_setup(one_odd_trial_changes_nothing, set_up),
		cmocka_unit_test_setup(short_records_are_never_timed, set_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
