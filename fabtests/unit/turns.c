/* turns.c: tests of how long payloads go where ranks share a core, on machines that are made up. */
#include "pairs.h"

#define TRIAL 8

static struct machine {
	uint64_t copy_time, call_time; /* for a KiB; a call of no time is denied */
} machine;

static const struct machine quick_copies = { 25, 80 };
static const struct machine slow_copies = { 100, 215 };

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

/* Writes a frame and its trail, if that is the advice. */
static enum rs_trail_advice trail(struct peer *peer, size_t length)
{
	struct rs_path *path = &peer->writer.path;
	enum rs_trail_advice advice = rs_shm_advise_trail(path, length);
	const struct rs_buffer *buffer;

	if (advice != RS_TRAIL_NOW)
		return advice;
	buffer = make_payload(length);
	assert_true(rs_shm_send(path, payload, RS_RING_SHORT_FRAME, RS_SEND_NOW));
	rs_shm_trail_whole(path, payloads, buffer, length);
	return advice;
}

/* Of @count payloads for so many peers in turn, which read at once. */
static int count_trails(int count, int peer_count, size_t length)
{
	int trails = 0;

	for (int i = 0; i < count; i++) {
		struct peer *peer = &peers[i % peer_count];
		enum rs_trail_advice advice;

		while ((advice = trail(peer, length)) == RS_TRAIL_LATER)
			read_all(peer);
		assert_int_equal(read_all(peer), advice == RS_TRAIL_NOW);
		trails += advice == RS_TRAIL_NOW;
	}
	return trails;
}

static void run_on(struct machine chosen)
{
	machine = chosen;
	show_shelf_to_all();
}

static void deny_calls_and_shelf(void)
{
	machine = slow_copies;
	shm.shelf.refused = true;
	for (int i = 0; i < PEERS; i++)
		peers[i].writer.reaches = false;
}

static void all_trail_where_two_copies_beat_a_call(void **state)
{
	run_on(quick_copies);
	assert_int_equal(count_trails(300, PEERS, 256 * KIB), 300);
	assert_true(rs_shm_prefers_a_pull(&peers->writer, 4096 * KIB));
}

static void where_copies_are_slow_only_those_trail_that_a_turn_pays_for(void **state)
{
	run_on(slow_copies);
	assert_int_equal(count_trails(300, 1, 32 * KIB), 300);
	assert_int_equal(count_trails(300, 1, 128 * KIB), 3 * TRIAL);
	assert_int_equal(count_trails(4600, 1, 128 * KIB), 3 * TRIAL);
	assert_int_equal(count_trails(40000, 1, 128 * KIB), 3 * TRIAL);
}

static void where_copies_are_slow_no_pull_is_preferred(void **state)
{
	run_on(slow_copies);
	count_trails(TRIAL, 1, 32 * KIB);
	count_trails(TRIAL, 1, 128 * KIB);
	assert_false(rs_shm_prefers_a_pull(&peers->writer, 32 * KIB));
	assert_false(rs_shm_prefers_a_pull(&peers->writer, 4096 * KIB));
}

static void turn_pays_for_no_trail_in_an_exchange_with_several_peers(void **state)
{
	run_on(slow_copies);
	count_trails(TRIAL, 1, 32 * KIB);
	assert_int_equal(trail(&peers[0], 32 * KIB), RS_TRAIL_NOW);
	assert_int_equal(read_all(&peers[0]), 1);
	assert_int_equal(trail(&peers[1], 32 * KIB), RS_TRAIL_NEVER);
	assert_int_equal(trail(&peers[0], 32 * KIB), RS_TRAIL_NEVER);
	assert_int_equal(trail(&peers[0], 32 * KIB), RS_TRAIL_NOW);
}

static void one_odd_trial_overturns_no_verdict_but_several_do(void **state)
{
	run_on(slow_copies);
	count_trails(1000, 1, 128 * KIB);
	machine = (struct machine){ 60, 215 };
	assert_int_equal(count_trails(1000, 1, 128 * KIB), TRIAL);
	count_trails(12000, 1, 128 * KIB);
	assert_int_equal(count_trails(100, 1, 128 * KIB), 100);
}

static void first_trial_that_timed_page_faults_is_soon_made_again(void **state)
{
	run_on((struct machine){ 4000, 80 });
	count_trails(TRIAL, 1, 64 * KIB);
	machine = quick_copies;
	assert_int_equal(count_trails(100, 1, 64 * KIB), 100 - 32);
}

static void call_that_fails_loses_no_byte(void **state)
{
	run_on((struct machine){ 120, 0 });
	assert_int_equal(count_trails(100, 1, 128 * KIB), 100);
}

static void one_that_finds_the_shelf_full_is_offered(void **state)
{
	run_on(quick_copies);
	for (int i = 0; i < PEERS; i++)
		assert_int_equal(trail(&peers[i], 128 * KIB),
				 i < 4 ? RS_TRAIL_NOW : RS_TRAIL_NEVER);
	assert_true(rs_shm_prefers_a_pull(&peers[4].writer, 128 * KIB));
	assert_int_equal(read_all(&peers[2]), 1);
	assert_int_equal(trail(&peers[4], 128 * KIB), RS_TRAIL_NOW);
}

static void only_short_ones_trail_to_a_reader_that_has_no_shelf(void **state)
{
	machine = quick_copies;
	peers->reader.pid = 0;
	assert_false(show_shelf(peers));
	assert_int_equal(count_trails(10, 1, 32 * KIB), 10);
	assert_int_equal(count_trails(10, 1, 32 * KIB + 1), 0);
	assert_false(rs_shm_prefers_a_pull(&peers->writer, 4096 * KIB));
}

static void all_trail_that_cannot_be_fetched(void **state)
{
	run_on(slow_copies);
	peers->writer.reaches = false;
	assert_int_equal(count_trails(100, 1, 128 * KIB), 100);
	for (int i = 0; i < 6; i++)
		assert_int_equal(trail(peers, 128 * KIB), RS_TRAIL_NOW);
	assert_int_equal(read_all(peers), 6);
}

static void third_waits_for_room_in_a_ring_that_holds_two(void **state)
{
	deny_calls_and_shelf();
	assert_int_equal(trail(peers, 128 * KIB), RS_TRAIL_NOW);
	assert_int_equal(trail(peers, 128 * KIB), RS_TRAIL_NOW);
	assert_int_equal(trail(peers, 128 * KIB), RS_TRAIL_LATER);
	assert_true(peers->writer.blocked);
	assert_int_equal(peers->writer.rings.writer.limit, 260 * KIB);
	assert_int_equal(read_all(peers), 2);
	assert_true(rs_shm_has_room_again(&peers->writer));
	assert_int_equal(trail(peers, 128 * KIB), RS_TRAIL_NOW);
}

static void none_waits_for_a_ring_that_may_not_grow(void **state)
{
	deny_calls_and_shelf();
	assert_int_equal(count_trails(PEERS, PEERS, 256 * KIB), 3);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		pairs_test(all_trail_where_two_copies_beat_a_call),
		pairs_test(where_copies_are_slow_only_those_trail_that_a_turn_pays_for),
		pairs_test(where_copies_are_slow_no_pull_is_preferred),
		pairs_test(turn_pays_for_no_trail_in_an_exchange_with_several_peers),
		pairs_test(one_odd_trial_overturns_no_verdict_but_several_do),
		pairs_test(first_trial_that_timed_page_faults_is_soon_made_again),
		pairs_test(call_that_fails_loses_no_byte),
		pairs_test(one_that_finds_the_shelf_full_is_offered),
		pairs_test(only_short_ones_trail_to_a_reader_that_has_no_shelf),
		pairs_test(all_trail_that_cannot_be_fetched),
		pairs_test(third_waits_for_room_in_a_ring_that_holds_two),
		pairs_test(none_waits_for_a_ring_that_may_not_grow),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
