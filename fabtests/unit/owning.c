/* owning.c: tests of when a ring's reader owns its lines, under a clock that the test sets. */
#include "unit.h"

#include <sys/mman.h>
#include <unistd.h>

#include "link/shm/pair.h"

#define LENGTH 1000
#define LIMIT 16384
#define RECORDS_IN_A_LAP 15

static _Alignas(4096) char ring[RS_RING_SIZE];
static atomic_bool shares_core;
static struct rs_shm shm = { .shares_core = &shares_core };
static struct rs_shm_way shared;
static struct rs_shm_pair pair;
static uint64_t now, owned_time, written, taken;
static size_t readings;

int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
	readings++;
	now += shared.own_limit ? owned_time : 300;
	*time = rs_clock_timespec(now);
	return 0;
}

static uint64_t refuse_growth(struct rs_ring_writer *writer, uint64_t wanted, uint64_t need)
{
	return writer->limit;
}

static int set_up(void **state)
{
	memset(ring, 0, sizeof(ring));
	shared.consumed = 0;
	shared.own_limit = 0;
	pair = (struct rs_shm_pair){
		.rings.writer = { .bytes = ring, .limit = LIMIT, .allow = refuse_growth },
		.rings.reader.bytes = ring,
		.rings.own_limit = &shared.own_limit,
		.rings.consumed = &shared.consumed,
		.out = &shared,
		.shm = &shm,
	};
	shares_core = false;
	readings = written = taken = 0;
	return 0;
}

static void take_one(void)
{
	struct rs_ring_reader *reader = &pair.rings.reader;
	struct rs_record record;
	char expected[LENGTH];
	uint64_t word;

	do {
		assert_true(rs_ring_peek(reader, &word));
		assert_true(rs_ring_take(reader, word, &record));
	} while (record.kind == RS_RING_WRAP);
	rs_rings_own(&pair.rings, record.bytes, record.length);
	memset(expected, (int)(1 + taken++ % 255), LENGTH);
	assert_memory_equal(record.bytes, expected, LENGTH);
	rs_rings_show_progress(&pair.rings);
}

/* The reader stays @lag records behind. Returns how many hundredths it was to own. */
static size_t send_laps(size_t laps, uint64_t lag)
{
	size_t count = laps * RECORDS_IN_A_LAP, owned = 0;

	for (size_t i = 0; i < count; i++) {
		void *room;

		/* Or the writer would wake the reader when it finds no room. */
		pair.blocked = true;
		while (!(room = rs_shm_reserve(&pair.path, LENGTH)))
			take_one();
		memset(room, (int)(1 + written++ % 255), LENGTH);
		rs_ring_commit(&pair.rings.writer, RS_RING_FRAME, LENGTH);
		owned += rs_rings_should_own(&pair.rings, LENGTH);
		while (written - taken > lag)
			take_one();
	}
	return owned * 100 / count;
}

static void clear_gain_is_taken_at_once_and_its_end_is_followed(void **state)
{
	owned_time = 100;
	send_laps(3, 0);
	assert_int_equal(send_laps(3, 0), 100);
	assert_in_range(send_laps(2000, 0), 99, 100);
	owned_time = 300;
	send_laps(500, 0);
	assert_int_equal(send_laps(2000, 0), 0);
}

static void slight_gain_is_not_worth_the_readers_stores(void **state)
{
	owned_time = 240;
	assert_int_equal(send_laps(2000, 0), 0);
}

static void gain_that_some_trials_miss_is_kept(void **state)
{
	size_t owned = 0;

	owned_time = 100;
	send_laps(30, 0);
	for (int i = 0; i < 100; i++) {
		owned_time = readings / 4 % 3 ? 240 : 300;
		for (size_t trials = readings / 4; readings / 4 == trials;)
			send_laps(1, 0);
		owned += send_laps(2, 0);
	}
	assert_int_equal(owned, 100 * 100);
}

static void nothing_is_owned_while_the_core_is_shared(void **state)
{
	owned_time = 100;
	send_laps(2000, 0);
	shares_core = true;
	send_laps(2, 0);
	readings = 0;
	assert_int_equal(send_laps(2000, 0), 0);
	assert_int_equal(readings, 0);
	shares_core = false;
	send_laps(300, 0);
	assert_in_range(send_laps(300, 0), 97, 100);
}

static void few_laps_are_timed(void **state)
{
	owned_time = 100;
	send_laps(2000, 0);
	assert_in_range(readings / 2, 2 * (2000 / 260), 2000 / 50);
}

static void timing_spares_records_that_are_unread(void **state)
{
	owned_time = 100;
	for (uint64_t lag = 0; lag <= RECORDS_IN_A_LAP; lag++) {
		set_up(state);
		send_laps(40, lag);
		assert_int_equal(readings > 0, lag <= RECORDS_IN_A_LAP - 4);
	}
}

static void ring_that_stays_full_keeps_the_last_verdict(void **state)
{
	owned_time = 100;
	assert_in_range(send_laps(4000, RECORDS_IN_A_LAP), 0, 2);
	send_laps(300, 0);
	assert_in_range(send_laps(4000, RECORDS_IN_A_LAP), 98, 100);
}

/* A private mapping stops following its file on each page that is stored to. */
static bool is_stored_to(void (*use)(const char *bytes))
{
	int file = memfd_create("owning", MFD_CLOEXEC);
	volatile char *bytes;
	bool stored;

	assert_int_equal(ftruncate(file, LENGTH), 0);
	bytes = mmap(NULL, LENGTH, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0);
	assert_true(bytes != MAP_FAILED);
	use((const char *)bytes);
	assert_int_equal(write(file, "x", 1), 1);
	stored = !bytes[0];
	munmap((void *)bytes, LENGTH);
	close(file);
	return stored;
}

static void own(const char *bytes)
{
	rs_rings_own(&pair.rings, bytes, LENGTH);
}

static void copy(const char *bytes)
{
	rs_copy_owning(ring, bytes, LENGTH);
}

static void reader_stores_to_records_up_to_the_limit(void **state)
{
	shared.own_limit = LENGTH - 1;
	assert_false(is_stored_to(own));
	shared.own_limit = LENGTH;
	assert_true(is_stored_to(own));
	assert_true(is_stored_to(copy));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(clear_gain_is_taken_at_once_and_its_end_is_followed, set_up),
		cmocka_unit_test_setup(slight_gain_is_not_worth_the_readers_stores, set_up),
		cmocka_unit_test_setup(gain_that_some_trials_miss_is_kept, set_up),
		cmocka_unit_test_setup(nothing_is_owned_while_the_core_is_shared, set_up),
		cmocka_unit_test_setup(few_laps_are_timed, set_up),
		cmocka_unit_test_setup(timing_spares_records_that_are_unread, set_up),
		cmocka_unit_test_setup(ring_that_stays_full_keeps_the_last_verdict, set_up),
		cmocka_unit_test_setup(reader_stores_to_records_up_to_the_limit, set_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
