/* turns.c: tests of which payloads trail where ranks share a core, on machines that are made up. */
#include "clock.h"
#include "unit.h"

#include "link/shm/reach.h"

#define KIB ((size_t)1024)
#define PEERS 8
#define TRIAL 8

static struct rs_agenda agenda;
static const atomic_bool shares_core = true;
static struct rs_shm shm;
static struct rs_shm_segment segments[PEERS];
static struct rs_shm_pair pairs[PEERS];
static char payload[256 * KIB];
static struct machine {
	uint64_t copy_time, call_time; /* for a KiB; a call of no time is denied */
	uint64_t cache_share;
} machine;

static const struct machine quick_copies = { 25, 80, 2048 * KIB };
static const struct machine slow_copies = { 120, 160, 2048 * KIB };

void __wrap_rs_copy_by(enum rs_copy_way way, void *to, const void *from, size_t length)
{
	now += machine.copy_time * length / KIB;
	memcpy(to, from, length);
}

bool __wrap_rs_reach_copy_here(void *to, const void *from, size_t length)
{
	now += machine.call_time * length / KIB;
	return machine.call_time && memcpy(to, from, length);
}

uint64_t __wrap_rs_load_cache_share(void)
{
	return machine.cache_share;
}

static int set_up(void **state)
{
	machine = quick_copies;
	rs_agenda_init(&agenda, now);
	shm = (struct rs_shm){ .agenda = &agenda, .shares_core = &shares_core };
	rs_allowance_init(&shm);
	memset(segments, 0, sizeof(segments));
	for (int i = 0; i < PEERS; i++) {
		struct rs_shm_pair *pair = &pairs[i];

		*pair = (struct rs_shm_pair){ .shm = &shm, .pid = 1, .pid_checked = true };
		pair->rings.reader.bytes = pair->rings.writer.bytes = segments[i].rings[0];
		pair->out = segments[i].ways;
		pair->owning.due = UINT64_MAX;
		pair->group = i;
		rs_list_init(&pair->active_node);
		rs_list_init(&pair->grown_node);
		rs_allowance_join(pair);
	}
	return 0;
}

static enum rs_trail_advice write_one(struct rs_shm_pair *pair, size_t length)
{
	enum rs_trail_advice advice = rs_shm_advise_trail(&pair->path, length);
	const struct iovec iov = { payload, length };

	if (advice != RS_TRAIL_NOW)
		return advice;
	assert_true(rs_shm_send(&pair->path, payload, RS_RING_SHORT_FRAME, RS_SEND_NOW));
	rs_shm_trail_whole(&pair->path, 1, &(struct rs_buffer){ .iov = &iov, .count = 1 }, length);
	return advice;
}

static void read_all(struct rs_shm_pair *pair)
{
	const size_t head = sizeof(struct rs_shm_piece_head);
	struct rs_record record;
	uint64_t word;

	while (rs_ring_peek(&pair->rings.reader, &word)) {
		assert_true(rs_ring_take(&pair->rings.reader, word, &record));
		if (record.kind == RS_RING_PIECE)
			assert_true(!memcmp(record.bytes + head, payload, record.length - head));
	}
	pair->out->consumed = pair->rings.reader.tail;
	pair->blocked = false;
}

/* Of @count payloads for so many peers in turn, which read at once. */
static int count_trails(int count, int peers, size_t length)
{
	int trails = 0;

	for (int i = 0; i < count; i++) {
		struct rs_shm_pair *pair = &pairs[i % peers];
		enum rs_trail_advice advice;

		memset(payload, i + 1, length);
		while ((advice = write_one(pair, length)) == RS_TRAIL_LATER)
			read_all(pair);
		read_all(pair);
		trails += advice == RS_TRAIL_NOW;
	}
	return trails;
}

static void all_trail_where_two_copies_beat_a_call(void **state)
{
	assert_int_equal(count_trails(300, 1, 256 * KIB), 300);
}

static void where_copies_are_slow_only_those_trail_that_a_turn_pays_for(void **state)
{
	machine = slow_copies;
	assert_int_equal(count_trails(300, 1, 32 * KIB), 300);
	assert_int_equal(count_trails(300, 1, 128 * KIB), 3 * TRIAL);
	assert_int_equal(count_trails(4600, 1, 128 * KIB), 3 * TRIAL);
}

static void first_trial_that_timed_page_faults_is_soon_made_again(void **state)
{
	machine.copy_time = 4000;
	count_trails(TRIAL, 1, 64 * KIB);
	machine = quick_copies;
	assert_int_equal(count_trails(100, 1, 64 * KIB), 100 - 32);
}

static void call_that_fails_loses_no_byte(void **state)
{
	machine = slow_copies;
	machine.call_time = 0;
	assert_int_equal(count_trails(100, 1, 128 * KIB), 100);
}

static void none_trail_that_would_crowd_the_cache(void **state)
{
	assert_int_equal(count_trails(200, 4, 128 * KIB), 200);
	assert_int_equal(count_trails(200, 5, 128 * KIB), 4);
	assert_int_equal(count_trails(200, 8, 64 * KIB), 200);
	count_trails(128, 1, 128 * KIB);
	assert_int_equal(count_trails(200, 1, 128 * KIB), 200);
	machine.cache_share /= 5;
	count_trails(1024, 1, 128 * KIB);
	assert_int_equal(count_trails(200, 1, 128 * KIB), 0);
}

static void cache_of_unknown_size_is_taken_to_be_small(void **state)
{
	machine.cache_share = 0;
	assert_int_equal(count_trails(50, 1, 64 * KIB), 50);
	assert_int_equal(count_trails(50, 1, 64 * KIB + 1), 0);
}

static void all_trail_that_cannot_be_fetched(void **state)
{
	machine = slow_copies;
	machine.cache_share = KIB;
	pairs[0].pid = 0;
	assert_int_equal(count_trails(100, 1, 128 * KIB), 100);
}

static void third_waits_for_room_in_a_ring_that_holds_two(void **state)
{
	assert_int_equal(write_one(pairs, 128 * KIB), RS_TRAIL_NOW);
	assert_int_equal(write_one(pairs, 128 * KIB), RS_TRAIL_NOW);
	assert_int_equal(write_one(pairs, 128 * KIB), RS_TRAIL_LATER);
	assert_true(pairs->blocked);
	assert_int_equal(pairs->rings.writer.limit, 260 * KIB);
	read_all(pairs);
	assert_true(rs_shm_has_room_again(pairs));
	assert_int_equal(write_one(pairs, 128 * KIB), RS_TRAIL_NOW);
}

static void none_waits_for_a_ring_that_may_not_grow(void **state)
{
	machine.cache_share = 1024 * 1024 * KIB;
	assert_int_equal(count_trails(PEERS, PEERS, 256 * KIB), 3);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(all_trail_where_two_copies_beat_a_call, set_up),
		cmocka_unit_test_setup(where_copies_are_slow_only_those_trail_that_a_turn_pays_for,
				       set_up),
		cmocka_unit_test_setup(first_trial_that_timed_page_faults_is_soon_made_again,
				       set_up),
		cmocka_unit_test_setup(call_that_fails_loses_no_byte, set_up),
		cmocka_unit_test_setup(none_trail_that_would_crowd_the_cache, set_up),
		cmocka_unit_test_setup(cache_of_unknown_size_is_taken_to_be_small, set_up),
		cmocka_unit_test_setup(all_trail_that_cannot_be_fetched, set_up),
		cmocka_unit_test_setup(third_waits_for_room_in_a_ring_that_holds_two, set_up),
		cmocka_unit_test_setup(none_waits_for_a_ring_that_may_not_grow, set_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
