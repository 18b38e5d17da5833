/* mishaps.c: tests of devices, ports and queues that fail, and of each call that can. */
#include "pair.h"

#include <poll.h>

#include "link/verbs/connection.h"

#define PATIENCE_MS 20000

/* Leaves writes, reads and frames outstanding in both directions, on a silent cable. */
static struct pair *connect_under_load(void)
{
	struct pair *pair = connect_pair();
	struct move *written = make_move(&pair->caller, 2 * MIB, 1, 1);

	invite(written);
	push(make_move(&pair->callee, 2 * MIB, 1, 1), MIB);
	poll_host(&hosts[1]);
	mock_set_silent(hosts[1].device, true);
	push(written, MIB);
	try_frame(&pair->caller, 30000, RS_SEND_NOW);
	try_frame(&pair->callee, 30000, RS_SEND_NOW);
	settle();
	return pair;
}

static bool carries(struct pair *pair)
{
	struct move *written = make_move(&pair->caller, 40000, 1, 1);

	invite(written);
	return finish(written, MIB) && finish(make_move(&pair->callee, 40000, 1, 1), MIB) &&
	       finish(make_move(&pair->caller, 40000, 2, 1), MIB) &&
	       send_frames(&pair->caller, 3, 9000) && send_frames(&pair->callee, 3, 8);
}

/* A registry looks again at a device that failed after a while, by the real clock. */
static void await_address(struct host *host)
{
	struct pollfd events = { .fd = host->poller.fd, .events = POLLIN };

	for (settle(); !rs_rdma_find_address(rs_registry_rdma(host->registry), &host->ip, 0);
	     settle())
		assert_int_equal(poll(&events, 1, PATIENCE_MS), 1);
}

static void assert_recovery(struct pair *old)
{
	struct pair *pair;

	close_end(&old->caller, false);
	close_end(&old->callee, false);
	mock_set_silent(hosts[1].device, false);
	await_address(&hosts[0]);
	await_address(&hosts[1]);
	pass(RS_SECOND);
	pair = connect_pair();
	assert_true(carries(pair));
	close_end(&pair->caller, false);
	settle();
}

static void device_removed_under_load_is_released_and_used_when_it_returns(void **state)
{
	for (struct host *host = hosts; host < hosts + 2; host++) {
		struct pair *pair = connect_under_load();

		mock_remove(host->device);
		settle();
		assert_int_equal(host == hosts ? pair->caller.error : pair->callee.error, ENODEV);
		assert_true(mock_is_released(host->device));
		host->device = mock_add(&host->traits);
		assert_recovery(pair);
	}
}

static void queue_pair_in_error_breaks_its_path(void **state)
{
	struct pair *pair = connect_under_load();

	mock_break_queue_pairs(hosts[0].device);
	settle();
	assert_int_equal(pair->caller.error, EIO);
	assert_int_equal(usage_of(&hosts[0]).send_pool->in_use, 0);
	assert_recovery(pair);
}

static void idle_queue_pair_in_error_is_noticed(void **state)
{
	struct pair *pair = connect_pair();

	mock_break_queue_pairs(hosts[1].device);
	settle();
	assert_int_equal(pair->callee.error, EIO);
	assert_recovery(pair);
}

static void fatal_device_is_given_up_and_used_once_it_is_mended(void **state)
{
	struct pair *pair = connect_under_load();
	struct rs_verbs_usage usage;

	mock_set_broken(hosts[0].device, true);
	settle();
	assert_int_not_equal(pair->caller.error, 0);
	assert_false(rs_verbs_get_usage(hosts[0].shared, 0, &usage));
	mock_set_broken(hosts[0].device, false);
	assert_recovery(pair);
}

static void port_that_goes_down_breaks_its_paths(void **state)
{
	struct pair *pair = connect_pair();

	mock_set_port(hosts[0].device, false);
	settle();
	assert_int_equal(pair->caller.error, ENETDOWN);
	assert_int_equal(dial_pair()->caller.error, ENODEV);
	mock_set_port(hosts[0].device, true);
	assert_recovery(pair);
}

static struct pair *lose_the_interface_under_a_path(void)
{
	struct pair *pair = connect_pair();

	assert_int_equal(system("ip link set a0 down"), 0);
	close_end(&pair->caller, false);
	pass(RS_SECOND);
	return pair;
}

static void soft_roce_connects_again_after_its_interface_was_down(void **state)
{
	for (int i = 0; i < 2; i++) {
		struct pair *pair = lose_the_interface_under_a_path();

		if (i) {
			mock_remove(hosts[0].device);
			settle();
			assert_true(mock_is_released(hosts[0].device));
			hosts[0].device = mock_add(&hosts[0].traits);
		}
		assert_int_equal(system("ip link set a0 up"), 0);
		assert_recovery(pair);
		assert_true(rs_list_empty(&rs_verbs_link_of(hosts[0].link)->held));
	}
}

static void shared_queues_that_fail_are_made_anew(void **state)
{
	for (int i = 0; i < 3; i++) {
		struct pair *pair = connect_under_load();
		struct ibv_qp *qp = rs_verbs_connection_of(pair->caller.path)->qp;
		const struct ibv_async_event events[] = {
			{ { .cq = qp->send_cq }, IBV_EVENT_CQ_ERR },
			{ { .cq = qp->recv_cq }, IBV_EVENT_CQ_ERR },
			{ { .srq = qp->srq }, IBV_EVENT_SRQ_ERR },
		};

		mock_raise(qp->context, &events[i]);
		settle();
		assert_int_equal(pair->caller.error, EIO);
		assert_recovery(pair);
	}
}

static void bound_listener_outlives_its_device(void **state)
{
	struct rs_link_attr attr = { .listens = true, .ip = hosts[1].ip, .ports = { 700, 700 } };
	struct pair *pair;

	close_link(&hosts[1]);
	assert_int_equal(open_link(&hosts[1], attr), 0);
	pair = connect_pair();
	mock_remove(hosts[1].device);
	pass(RS_SECOND);
	assert_true(mock_is_released(hosts[1].device));
	hosts[1].device = mock_add(&hosts[1].traits);
	assert_recovery(pair);
}

static void address_change_breaks_paths_and_spares_the_listener(void **state)
{
	const struct rs_link_attr listeners[] = {
		{ .listens = true },
		{ .listens = true, .ip = hosts[1].ip, .ports = { 700, 700 } },
	};

	for (size_t i = 0; i < rs_count_of(listeners); i++) {
		struct pair *pair;

		close_link(&hosts[1]);
		assert_int_equal(open_link(&hosts[1], listeners[i]), 0);
		pair = connect_under_load();
		mock_change_address(hosts[1].device);
		settle();
		assert_int_equal(pair->callee.error, ENETRESET);
		assert_recovery(pair);
	}
}

static void frames_that_came_before_a_break_are_delivered(void **state)
{
	struct pair *pair = connect_pair(), *other = connect_pair();

	/* Closing one queue pair must lose neither the other's messages nor its own buffers. */
	assert_true(try_frame(&pair->caller, 8, RS_SEND_NOW));
	assert_true(try_frame(&other->caller, 8, RS_SEND_NOW));
	close_end(&other->callee, false);
	close_end(&pair->caller, false);
	settle();
	assert_int_equal(pair->callee.received, 1);
	assert_int_equal(other->callee.received, 0);
	assert_true(carries(connect_pair()));
}

static void buffer_that_the_shared_queue_lost_is_written_off(void **state)
{
	struct pair *pair = connect_pair(), *other = connect_pair();
	struct rs_verbs_adapter *adapter = rs_verbs_connection_of(pair->callee.path)->adapter;
	struct ibv_wc lost;

	assert_true(try_frame(&other->caller, 8, RS_SEND_NOW));
	assert_int_equal(ibv_poll_cq(adapter->receive_queue, 1, &lost), 1);
	close_end(&other->callee, false);
	for (int i = 0; i < 200; i++)
		assert_true(send_frames(&pair->caller, 1, 8));
	assert_ptr_equal(rs_list_first(&adapter->strays, struct rs_mr_buffer, node), lost.wr_id);
}

static void shared_queue_stays_stocked_though_many_buffers_are_lost(void **state)
{
	struct pair *pair = connect_pair();
	struct rs_verbs_adapter *adapter = rs_verbs_connection_of(pair->callee.path)->adapter;

	for (int i = 0; i < PAIR_LIMIT - 1; i++) {
		struct pair *other = connect_pair();
		struct ibv_wc lost;

		assert_true(try_frame(&other->caller, 8, RS_SEND_NOW));
		assert_int_equal(ibv_poll_cq(adapter->receive_queue, 1, &lost), 1);
		close_end(&other->callee, false);
		settle();
	}
	assert_true(send_frames(&pair->caller, 300, 8000));
}

static void paths_that_come_and_go_do_not_swell_the_shared_queue(void **state)
{
	for (int i = 0; i < PAIR_LIMIT; i++) {
		struct pair *pair = connect_pair();

		for (int j = 0; j < 10; j++)
			assert_true(send_frames(&pair->caller, 1, 8));
		close_end(&pair->callee, false);
		settle();
	}
	assert_in_range(usage_of(&hosts[1]).receive_pool->in_use, 1, 32);
}

static void calls_that_fail_do_not_swell_the_shared_queue(void **state)
{
	close_link(&hosts[1]);
	for (int i = 0; i < PAIR_LIMIT; i++) {
		dial_pair();
		settle();
	}
	assert_in_range(usage_of(&hosts[0]).receive_pool->in_use, 0, 20);
}

static void try_everything(void)
{
	struct pair *pair;

	close_link(&hosts[1]);
	if (open_link(&hosts[1], (struct rs_link_attr){ .listens = true, .traffic_class = 8 }))
		return;
	pair = dial_pair();
	settle();
	if (!pair->caller.path || !pair->callee.path)
		return;
	admit_pair(pair);
	if (carries(pair))
		close_end(&pair->caller, true);
	settle();
}

/* Tearing down finds what is leaked. */
static void each_call_can_fail_and_the_next_path_works(void **state)
{
	unsigned int successes = 0;

	for (bool failed = true; failed; successes++) {
		mock_fail_after(successes);
		try_everything();
		failed = mock_stop_failing();
		if (!hosts[1].link)
			assert_int_equal(
				open_link(&hosts[1], (struct rs_link_attr){ .listens = true }), 0);
		pass(RS_SECOND);
		assert_true(carries(connect_pair()));
		tear_down(state);
		set_up(state);
	}
	assert_true(successes > 60);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(device_removed_under_load_is_released_and_used_when_it_returns),
		fixture_test(queue_pair_in_error_breaks_its_path),

		fixture_test(idle_queue_pair_in_error_is_noticed),
		fixture_test(fatal_device_is_given_up_and_used_once_it_is_mended),
		fixture_test(port_that_goes_down_breaks_its_paths),
		profile_test(soft_roce_connects_again_after_its_interface_was_down,
			     .first.software = true),
		fixture_test(shared_queues_that_fail_are_made_anew),
		fixture_test(bound_listener_outlives_its_device),
		fixture_test(address_change_breaks_paths_and_spares_the_listener),
		fixture_test(frames_that_came_before_a_break_are_delivered),
		profile_test(frames_that_came_before_a_break_are_delivered, .second.no_srq = true),
		profile_test(buffer_that_the_shared_queue_lost_is_written_off, .second.max_wr = 40),
		fixture_test(shared_queue_stays_stocked_though_many_buffers_are_lost),
		fixture_test(paths_that_come_and_go_do_not_swell_the_shared_queue),
		fixture_test(calls_that_fail_do_not_swell_the_shared_queue),
		fixture_test(each_call_can_fail_and_the_next_path_works),
		profile_test(each_call_can_fail_and_the_next_path_works,
			     .first = { .no_srq = true, .no_windows = true },
			     .second = { .no_srq = true, .no_windows = true }),
	};

	return run_on_profiles(tests, rs_count_of(tests), 2);
}
