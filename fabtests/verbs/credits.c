/* credits.c: tests of frames, and of the credits that keep a receiver ready for them. */
#include "pair.h"

#include <poll.h>

#include "link/verbs/connection.h"

static uint32_t window_of(const struct end *end)
{
	return rs_verbs_connection_of(end->path)->window;
}

static void frames_of_every_size_arrive_whole_and_in_order(void **state)
{
	struct pair *pair = connect_pair();

	/* These put a record's word, and its end, at each place around the end of a message. */
	for (size_t length = 0; length < 140; length++) {
		assert_true(send_frames(&pair->caller, 3, length));
		assert_true(send_frames(&pair->callee, 3, 950 + length));
		assert_true(send_frames(&pair->caller, 3, 8100 + length));
	}
	assert_true(send_frames(&pair->callee, 40, RS_FRAME_LIMIT));
}

static void floods_in_both_directions_do_not_lock_each_other(void **state)
{
	struct pair *pair = connect_pair();

	for (int i = 0; i < 4000; i++) {
		size_t length = random_below(random_below(8) ? 100 : RS_FRAME_LIMIT);

		try_frame(random_below(2) ? &pair->caller : &pair->callee, length, random_below(2));
		if (!random_below(6))
			poll_host(&hosts[random_below(2)]);
	}
	assert_true(send_frames(&pair->caller, 1, 8) && send_frames(&pair->callee, 1, 8));
	assert_true(pair->caller.sent > 100 && pair->callee.sent > 100);
}

static void stopped_peer_is_healthy_and_a_silent_cable_is_not(void **state)
{
	struct pair *pair = connect_pair();
	uint64_t delivered;

	hosts[1].stopped = true;
	while (try_frame(&pair->caller, 4000, RS_SEND_NOW))
		settle();
	for (int tick = 0; tick < 10; tick++) {
		settle();
		assert_false(health_of(&pair->caller).waiting);
	}
	mock_set_silent(hosts[1].device, true);
	delivered = health_of(&pair->caller).delivered;
	for (int tick = 0; tick < 10; tick++) {
		assert_true(health_of(&pair->caller).waiting);
		assert_int_equal(health_of(&pair->caller).delivered, delivered);
	}
	mock_set_silent(hosts[1].device, false);
	assert_true(health_of(&pair->caller).delivered > delivered);
	hosts[1].stopped = false;
	assert_true(send_frames(&pair->caller, 1, 8));
}

static void unsignalled_send_is_judged_by_its_acknowledgement(void **state)
{
	struct pair *pair = connect_pair();
	uint64_t delivered = health_of(&pair->caller).delivered;

	assert_true(send_frames(&pair->caller, 1, 8));
	assert_true(health_of(&pair->caller).waiting);
	assert_true(health_of(&pair->caller).delivered > delivered);
	assert_false(health_of(&pair->caller).waiting);
	assert_in_range(health_of(&pair->caller).round_trip, 1, 5 * RS_MILLISECOND);

	mock_set_silent(hosts[0].device, true);
	assert_true(try_frame(&pair->caller, 8, RS_SEND_NOW));
	assert_true(health_of(&pair->caller).waiting && health_of(&pair->caller).waiting);
	pass(60 * RS_MILLISECOND);
	mock_set_silent(hosts[0].device, false);
	assert_in_range(health_of(&pair->caller).round_trip, 60 * RS_MILLISECOND,
			65 * RS_MILLISECOND);
}

static void ping_pong_takes_one_inline_send_a_frame(void **state)
{
	struct pair *pair = connect_pair();
	uint64_t sends = requests(IBV_WR_SEND), uses = usage_of(&hosts[0]).send_pool->counts.uses;

	for (int i = 0; i < 1000; i++) {
		assert_true(try_frame(i % 2 ? &pair->callee : &pair->caller, 40, RS_SEND_NOW));
		poll_host(&hosts[!(i % 2)]);
	}
	assert_int_equal(pair->caller.received, 500);
	assert_in_range(requests(IBV_WR_SEND) - sends, 1000, 1002);
	assert_int_equal(usage_of(&hosts[0]).send_pool->counts.uses, uses);
	assert_int_equal(window_of(&pair->callee), RS_VERBS_CREDIT_FLOOR);
}

static void path_that_is_seen_to_move_is_not_probed(void **state)
{
	struct pair *pair = connect_pair();
	uint64_t probes = requests(IBV_WR_RDMA_WRITE);

	for (int tick = 0; tick < 5; tick++) {
		for (int i = 0; i < RS_VERBS_DEPTH; i++)
			assert_true(send_frames(&pair->caller, 1, 8));
		assert_false(health_of(&pair->caller).waiting);
	}
	assert_int_equal(requests(IBV_WR_RDMA_WRITE), probes);
}

static void idle_polls_post_the_receives_that_a_ping_pong_needs(void **state)
{
	struct pair *pair = connect_pair();
	const struct rs_mr_pool *pool = usage_of(&hosts[1]).receive_pool;

	for (int i = 0; i < 200; i++) {
		uint64_t uses = pool->counts.uses;

		assert_true(try_frame(&pair->caller, 40, RS_SEND_NOW));
		poll_host(&hosts[1]);
		assert_int_equal(pool->counts.uses, uses);
		assert_true(try_frame(&pair->callee, 40, RS_SEND_NOW));
		settle();
	}
}

static void frames_of_one_call_share_a_send(void **state)
{
	struct pair *pair = connect_pair();
	uint64_t sends = requests(IBV_WR_SEND);

	for (int i = 0; i < 64; i++)
		assert_true(try_frame(&pair->caller, 40, RS_SEND_SOON));
	poll_host(&hosts[0]);
	assert_int_equal(requests(IBV_WR_SEND) - sends, 1);
	settle();
	assert_int_equal(pair->callee.received, 64);
}

static void credits_move_from_idle_peers_to_a_busy_one(void **state)
{
	struct pair *first = connect_pair(), *last = first;

	assert_true(send_frames(&first->caller, 300, 8000));
	assert_int_equal(window_of(&first->callee), RS_VERBS_CREDIT_LIMIT);
	for (int i = 0; i < 3; i++) {
		pass(RS_SECOND);
		last = connect_pair();
		assert_true(send_frames(&last->caller, 300, 8000));
	}
	assert_int_equal(window_of(&first->callee), RS_VERBS_CREDIT_FLOOR);
	assert_true(window_of(&last->callee) >= RS_VERBS_CREDIT_LIMIT / 2);
	assert_true(send_frames(&first->caller, 300, 8000));
}

static void credits_are_called_back_for_a_caller_that_found_no_buffer(void **state)
{
	struct pair *busy = connect_pair(), *idle = connect_pair(), *late;

	assert_true(send_frames(&busy->caller, 300, 8000));
	assert_int_equal(window_of(&busy->callee) + window_of(&idle->callee),
			 hosts[1].traits.max_wr);
	pass(RS_SECOND);
	late = dial_pair();
	settle();
	assert_int_equal(late->caller.error, ENOBUFS);
	assert_true(send_frames(&connect_pair()->caller, 3, 8));
}

static void senders_wait_their_turn_for_an_empty_pool(void **state)
{
	struct pair *pairs[4];

	for (size_t i = 0; i < rs_count_of(pairs); i++)
		pairs[i] = connect_pair();
	for (size_t i = 0; i < rs_count_of(pairs); i++)
		assert_true(try_frame(&pairs[i]->caller, RS_FRAME_LIMIT, RS_SEND_NOW));
	settle();
	for (size_t i = 0; i < rs_count_of(pairs); i++)
		assert_int_equal(pairs[i]->callee.received, 1);
	assert_true(usage_of(&hosts[0]).send_pool->counts.exhaustions > 0);
	assert_true(usage_of(&hosts[0]).registered <= 64 * KIB);
}

static void paths_share_a_short_completion_queue(void **state)
{
	struct pair *pairs[6];

	for (size_t i = 0; i < rs_count_of(pairs); i++)
		pairs[i] = connect_pair();
	mock_set_silent(hosts[0].device, true);
	for (size_t i = 0; i < 10 * rs_count_of(pairs); i++) {
		assert_true(try_frame(&pairs[i / 10]->caller, 8, RS_SEND_NOW));
		health_of(&pairs[i / 10]->caller);
	}
	/* Its flushed requests must fit, and their places must go to the others. */
	close_end(&pairs[0]->caller, false);
	mock_set_silent(hosts[0].device, false);
	for (size_t i = 1; i < rs_count_of(pairs); i++)
		assert_true(send_frames(&pairs[i]->caller, 200, 3000));
}

static void sleeper_is_woken_by_a_frame(void **state)
{
	struct pair *pair = connect_pair();
	struct pollfd events = { .fd = hosts[1].poller.fd, .events = POLLIN };

	for (size_t i = 1; i <= 3; i++) {
		assert_int_equal(rs_poller_arm(&hosts[1].poller), RS_NEVER);
		assert_int_equal(poll(&events, 1, 0), 0);
		assert_true(try_frame(&pair->caller, 8, RS_SEND_NOW));
		assert_int_equal(poll(&events, 1, 0), 1);
		settle();
		assert_int_equal(pair->callee.received, i);
	}
}

static void pools_shrink_when_the_traffic_is_over(void **state)
{
	struct pair *pair = connect_pair();
	uint64_t registered = usage_of(&hosts[0]).registered;

	assert_true(send_frames(&pair->caller, 100, RS_FRAME_LIMIT));
	mock_set_silent(hosts[0].device, true);
	while (try_frame(&pair->caller, RS_FRAME_LIMIT, RS_SEND_NOW))
		continue;
	mock_set_silent(hosts[0].device, false);
	assert_true(usage_of(&hosts[0]).registered > registered);
	for (int i = 0; i < 4; i++)
		pass(RS_SECOND);
	assert_true(usage_of(&hosts[0]).send_pool->counts.flushes > 0);
	assert_int_equal(usage_of(&hosts[0]).send_pool->total, 32);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(frames_of_every_size_arrive_whole_and_in_order),
		fixture_test(floods_in_both_directions_do_not_lock_each_other),
		fixture_test(stopped_peer_is_healthy_and_a_silent_cable_is_not),

		fixture_test(unsignalled_send_is_judged_by_its_acknowledgement),
		fixture_test(ping_pong_takes_one_inline_send_a_frame),
		fixture_test(path_that_is_seen_to_move_is_not_probed),
		fixture_test(idle_polls_post_the_receives_that_a_ping_pong_needs),
		fixture_test(frames_of_one_call_share_a_send),
		profile_test(credits_move_from_idle_peers_to_a_busy_one, .second.max_wr = 200),
		profile_test(credits_are_called_back_for_a_caller_that_found_no_buffer,
			     .second.max_wr = 16),
		profile_test(senders_wait_their_turn_for_an_empty_pool, .lockable = 64 * KIB),
		profile_test(paths_share_a_short_completion_queue, .first.max_cqe = 24),
		fixture_test(sleeper_is_woken_by_a_frame),
		fixture_test(pools_shrink_when_the_traffic_is_over),
	};

	return run_on_profiles(tests, rs_count_of(tests), 3);
}
