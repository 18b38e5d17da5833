/* turns.c: tests of how long payloads go where ranks share a core, on machines that are made up. */
#include "pairs.h"

#define SETTLED .on_trial = RS_ROUTE_COUNT, .trials = 4

static const struct rs_routes quick_copies = {
	{ { 500, 8 }, { 750, 8 } }, { { 500, 8 }, { 900, 8 }, { 2400, 8 } }, SETTLED, .least = 1000
};
static const struct rs_routes far_cores = { { { 2400, 8 }, { 700, 8 } },
					    { { 1200, 8 }, { 900, 8 }, { 2400, 8 } },
					    SETTLED,
					    .least = 1600 };
static const struct rs_routes slow_copies = { { { 1400, 8 }, { 1500, 8 } },
					      { { 1400, 8 }, { 1800, 8 }, { 2400, 8 } },
					      SETTLED,
					      .least = 2400 };
static const struct rs_routes on_trial;

/* What this machine's copies really cost is forgotten before each choice. */
static const struct rs_routes *machine;
static struct rs_routes *const longest = &shm.routes[RS_SHM_SIZE_CLASSES - 1];
/* Of the last copy to the shelf. */
static enum rs_copy_way stores;

void __wrap_rs_copy_by(enum rs_copy_way way, void *to, const void *from, size_t length)
{
	if (from == payload)
		stores = way;
	memcpy(to, from, length);
}

static void recall_machine(void)
{
	for (int i = 0; i < RS_SHM_SIZE_CLASSES; i++)
		shm.routes[i] = *machine;
}

static bool prefers_a_pull(struct peer *peer, size_t length)
{
	recall_machine();
	return rs_shm_prefers_a_pull(&peer->writer, length);
}

/* Writes a frame and its trail, if that is the advice. */
static enum rs_trail_advice trail(struct peer *peer, size_t length)
{
	struct rs_path *path = &peer->writer.path;
	const struct rs_buffer *buffer;
	enum rs_trail_advice advice;

	recall_machine();
	advice = rs_shm_advise_trail(path, length);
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

static void run_on(const struct rs_routes *chosen)
{
	machine = chosen;
	show_shelf_to_all();
}

static void deny_calls_and_shelf(void)
{
	machine = &slow_copies;
	shm.shelf.refused = true;
	for (int i = 0; i < PEERS; i++)
		peers[i].writer.reaches = false;
}

static void all_trail_where_two_copies_beat_a_call(void **state)
{
	run_on(&quick_copies);
	assert_int_equal(count_trails(300, PEERS, 256 * KIB), 300);
	assert_true(prefers_a_pull(peers, 4096 * KIB));
}

static void where_copies_are_slow_only_those_trail_that_a_turn_pays_for(void **state)
{
	run_on(&slow_copies);
	assert_int_equal(count_trails(300, 1, 32 * KIB), 299);
	assert_int_equal(count_trails(300, 1, 128 * KIB), 0);
}

static void where_copies_are_slow_no_pull_is_preferred(void **state)
{
	run_on(&slow_copies);
	assert_false(prefers_a_pull(peers, 32 * KIB));
	assert_false(prefers_a_pull(peers, 4096 * KIB));
}

static void turn_pays_for_no_trail_in_an_exchange_with_several_peers(void **state)
{
	run_on(&slow_copies);
	count_trails(1, 1, 32 * KIB);
	assert_int_equal(trail(&peers[0], 32 * KIB), RS_TRAIL_NOW);
	assert_int_equal(read_all(&peers[0]), 1);
	assert_int_equal(trail(&peers[1], 32 * KIB), RS_TRAIL_NEVER);
	assert_int_equal(trail(&peers[0], 32 * KIB), RS_TRAIL_NEVER);
	assert_int_equal(trail(&peers[0], 32 * KIB), RS_TRAIL_NOW);
}

static void stores_go_past_the_cache_where_that_costs_less(void **state)
{
	run_on(&far_cores);
	assert_int_equal(count_trails(1, 1, 128 * KIB), 1);
	assert_int_equal(stores, RS_COPY_PAST_CACHE);
	run_on(&quick_copies);
	assert_int_equal(count_trails(1, 1, 128 * KIB), 1);
	assert_int_equal(stores, RS_COPY_WHOLE);
}

static void writer_learns_what_both_copies_cost(void **state)
{
	static const struct rs_routes second_trial = { .on_trial = RS_ROUTE_UNCACHED };
	const struct rs_cost *read = &longest->reads[RS_ROUTE_UNCACHED];

	run_on(&second_trial);
	assert_int_equal(trail(&peers[0], 64 * KIB), RS_TRAIL_NOW);
	assert_int_equal(trail(&peers[1], 128 * KIB), RS_TRAIL_NOW);
	assert_int_equal(longest->writes[RS_ROUTE_UNCACHED].samples, 1);
	assert_int_equal(read_all(&peers[1]), 1);
	rs_shelf_look(&peers[1].writer, 1);
	assert_int_equal(read->samples, 1);
	assert_int_equal(read->mean, peers[1].reader.in->read_costs[64 * KIB / RS_SHELF_SLOT]);
	assert_int_equal(longest->reads[RS_ROUTE_CACHED].samples, 0);
}

static void writer_learns_once_what_a_fetch_cost(void **state)
{
	const struct rs_cost *fetch = &longest->reads[RS_ROUTE_FETCHED];

	run_on(&on_trial);
	rs_shm_report_fetch(&peers->reader, 64000, 1024 * KIB);
	prefers_a_pull(peers, 32 * KIB);
	assert_int_equal(fetch->samples, 0);
	prefers_a_pull(peers, 128 * KIB);
	assert_int_equal(fetch->mean, 1001);
	prefers_a_pull(peers, 128 * KIB);
	assert_int_equal(fetch->samples, 0);
}

static void trial_pulls_only_what_could_not_have_trailed(void **state)
{
	run_on(&on_trial);
	for (int i = 0; i < 5; i++)
		assert_int_equal(trail(&peers[i], 128 * KIB),
				 i < 4 ? RS_TRAIL_NOW : RS_TRAIL_NEVER);
	assert_false(prefers_a_pull(&peers[4], 128 * KIB));
	assert_true(prefers_a_pull(&peers[4], 4096 * KIB));
}

static void one_that_finds_the_shelf_full_is_offered(void **state)
{
	run_on(&quick_copies);
	for (int i = 0; i < PEERS; i++)
		assert_int_equal(trail(&peers[i], 128 * KIB),
				 i < 4 ? RS_TRAIL_NOW : RS_TRAIL_NEVER);
	assert_true(prefers_a_pull(&peers[4], 128 * KIB));
	assert_int_equal(read_all(&peers[2]), 1);
	assert_int_equal(trail(&peers[4], 128 * KIB), RS_TRAIL_NOW);
}

static void only_short_ones_trail_to_a_reader_that_has_no_shelf(void **state)
{
	machine = &quick_copies;
	peers->reader.pid = 0;
	assert_false(show_shelf(peers));
	assert_int_equal(count_trails(10, 1, 32 * KIB), 10);
	assert_int_equal(count_trails(10, 1, 32 * KIB + 1), 0);
	assert_false(prefers_a_pull(peers, 4096 * KIB));
}

static void all_trail_that_cannot_be_fetched(void **state)
{
	run_on(&slow_copies);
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
		pairs_test(stores_go_past_the_cache_where_that_costs_less),
		pairs_test(writer_learns_what_both_copies_cost),
		pairs_test(writer_learns_once_what_a_fetch_cost),
		pairs_test(trial_pulls_only_what_could_not_have_trailed),
		pairs_test(one_that_finds_the_shelf_full_is_offered),
		pairs_test(only_short_ones_trail_to_a_reader_that_has_no_shelf),
		pairs_test(all_trail_that_cannot_be_fetched),
		pairs_test(third_waits_for_room_in_a_ring_that_holds_two),
		pairs_test(none_waits_for_a_ring_that_may_not_grow),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
