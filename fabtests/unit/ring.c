/* ring.c: tests of the shared ring, with both of its ends in one thread. */
#include "unit.h"

#include <stdalign.h>

#include "link/ring.h"

static alignas(RS_CACHE_LINE) char bytes[RS_RING_SIZE];
static struct rs_ring_writer writer;
static struct rs_ring_reader reader;

static void start(void)
{
	memset(bytes, 0, sizeof(bytes));
	writer = (struct rs_ring_writer){ .bytes = bytes, .limit = RS_RING_FIRST_LIMIT };
	reader = (struct rs_ring_reader){ .bytes = bytes };
}

/* The payload is @word over and over. */
static bool put(size_t words, uint64_t word)
{
	uint64_t *room = rs_ring_try_reserve(&writer, words * sizeof(word));

	if (!room) {
		rs_ring_make_room(&writer, words * sizeof(word), reader.tail);
		room = rs_ring_try_reserve(&writer, words * sizeof(word));
	}
	if (!room)
		return false;
	for (size_t i = 0; i < words; i++)
		room[i] = word;
	rs_ring_commit(&writer, RS_RING_FRAME, words * sizeof(word));
	return true;
}

/* Returns whether a record waited, and the last word of its payload. */
static bool get(uint64_t *last)
{
	struct rs_record record;
	uint64_t word;

	do {
		if (!rs_ring_peek(&reader, &word))
			return false;
		assert_true(rs_ring_take(&reader, word, &record));
	} while (record.kind == RS_RING_WRAP);
	memcpy(last, record.bytes + record.length - sizeof(*last), sizeof(*last));
	return true;
}

static void old_payload_never_passes_for_a_record(void **state)
{
	start();
	for (int step = 0; step < 5000; step++) {
		uint64_t forged = (rs_ring_lap(writer.head) + 1) << RS_RING_LAP_SHIFT | 8, word = 0;

		assert_true(put(1 + random_below(100), forged));
		assert_true(get(&word));
		assert_int_equal(word, forged);
		assert_false(get(&word));
	}
	assert_int_equal(writer.limit, RS_RING_FIRST_LIMIT);
	assert_true(rs_ring_lap(writer.head) > 100);
}

/* Long records are rare here, and laps end early, so a payload may lie for many laps. */
static void writer_looks_for_as_long_as_an_old_payload_is_left(void **state)
{
	const uint64_t payload = UINT64_MAX;
	size_t unlooked = 0;

	start();
	for (int step = 0; step < 200000; step++) {
		uint64_t word, unwritten;

		if (!random_below(50))
			rs_ring_make_room(&writer, random_below(1900), reader.tail);
		assert_false(get(&word));
		assert_true(put(random_below(150) ? 1 : 1 + random_below(40), payload));
		assert_true(get(&word));
		unwritten = rs_max(writer.head % RS_RING_SIZE, writer.old_payload_end);
		for (uint64_t at = unwritten; at < writer.limit; at += RS_CACHE_LINE)
			assert_int_not_equal(*rs_ring_word(bytes, at), payload);
		unlooked += !writer.old_payload_end;
	}
	assert_in_range(unlooked, 50000, 150000);
}

static bool always(const void *frame)
{
	return true;
}

static void every_unread_frame_of_a_full_ring_is_counted(void **state)
{
	uint64_t unread = 0, beyond_a_lap = 0, word;

	start();
	for (int round = 0; round < 500; round++) {
		while (put(1 + random_below(8192), 0))
			unread++;
		assert_int_equal(rs_ring_tally(&writer, reader.tail, always), unread);
		beyond_a_lap += writer.head - reader.tail > RS_RING_SIZE;
		for (uint64_t left = 1 + random_below(8); left && get(&word); left--)
			unread--;
	}
	assert_int_not_equal(beyond_a_lap, 0);
}

static void ring_grows_for_a_reader_that_falls_behind_and_loses_nothing(void **state)
{
	uint64_t written = 0, read = 0, word;

	start();
	for (int round = 0; round < 500; round++) {
		while (put(1 + random_below(round % 2 ? 8192 : 30), written))
			written++;
		for (uint64_t left = 1 + random_below(200); left && get(&word); left--)
			assert_int_equal(word, read++);
	}
	while (get(&word))
		assert_int_equal(word, read++);
	assert_true(read == written && written > 1000);
	assert_int_equal(writer.limit, RS_RING_STREAM_LIMIT);
}

static void record_that_runs_past_the_end_is_refused(void **state)
{
	struct rs_record record;

	start();
	assert_false(rs_ring_take(&reader, RS_RING_SIZE, &record));
}

static void dialogue_is_a_record_that_comes_after_one_has_gone(void **state)
{
	struct rs_rings rings = { .writer.bytes = bytes };

	rs_rings_hear(&rings);
	assert_false(rings.in_dialogue);
	rs_rings_write_ahead(&rings, 1);
	rs_rings_hear(&rings);
	assert_true(rings.in_dialogue);
	rs_rings_hear(&rings);
	assert_false(rings.in_dialogue);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(old_payload_never_passes_for_a_record),
		cmocka_unit_test(writer_looks_for_as_long_as_an_old_payload_is_left),
		cmocka_unit_test(every_unread_frame_of_a_full_ring_is_counted),
		cmocka_unit_test(ring_grows_for_a_reader_that_falls_behind_and_loses_nothing),
		cmocka_unit_test(record_that_runs_past_the_end_is_refused),
		cmocka_unit_test(dialogue_is_a_record_that_comes_after_one_has_gone),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
