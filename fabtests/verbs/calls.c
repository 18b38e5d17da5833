/* calls.c: tests of listening, calling and closing, and of what two ends agree on. */
#include "pair.h"

#include "link/verbs/connection.h"

static struct rs_verbs_connection *connection_of(const struct end *end)
{
	return rs_verbs_connection_of(end->path);
}

static void path_can_be_sent_on_before_it_is_connected(void **state)
{
	struct pair *pair = dial_pair();

	assert_true(try_frame(&pair->caller, 100, RS_SEND_SOON));
	assert_true(try_frame(&pair->caller, 4000, RS_SEND_NOW));
	assert_false(health_of(&pair->caller).connected);
	settle();
	assert_true(health_of(&pair->caller).connected);
	assert_int_equal(pair->callee.received, 2);
	assert_true(rs_ip_equal(&pair->callee.path->local, &hosts[1].ip));
	assert_true(rs_ip_equal(&pair->callee.path->remote, &hosts[0].ip));
}

static void both_ends_take_the_same_limits(void **state)
{
	struct pair *pair = connect_pair();
	const struct rs_verbs_connection *caller = connection_of(&pair->caller);
	const struct rs_verbs_connection *callee = connection_of(&pair->callee);

	assert_int_equal(caller->mtu, callee->mtu);
	assert_int_equal(caller->depth, callee->depth);
	assert_int_equal(caller->inline_size, callee->inline_size);
	assert_int_equal(caller->reads_out, callee->reads_in);
	assert_int_equal(caller->reads_in, callee->reads_out);
}

static void gentle_close_delivers_every_frame(void **state)
{
	struct pair *pair = connect_pair();

	hosts[1].stopped = true;
	while (try_frame(&pair->caller, 5000, RS_SEND_SOON))
		continue;
	close_end(&pair->caller, true);
	settle();
	assert_true(hosts[0].link->ops->draining(hosts[0].link));
	hosts[1].stopped = false;
	settle();
	assert_false(hosts[0].link->ops->draining(hosts[0].link));
	assert_int_equal(pair->callee.received, pair->caller.sent);
	assert_int_equal(pair->callee.error, ECONNRESET);
}

static void gentle_close_gives_up_on_a_silent_cable(void **state)
{
	struct pair *pair = connect_pair();

	mock_set_silent(hosts[1].device, true);
	assert_true(try_frame(&pair->caller, 8, RS_SEND_NOW));
	close_end(&pair->caller, true);
	pass(400 * RS_MILLISECOND);
	assert_true(hosts[0].link->ops->draining(hosts[0].link));
	pass(200 * RS_MILLISECOND);
	assert_false(hosts[0].link->ops->draining(hosts[0].link));
}

static void call_to_nobody_is_refused(void **state)
{
	struct pair *pair;

	close_link(&hosts[1]);
	pair = dial_pair();
	settle();
	assert_int_equal(pair->caller.error, ECONNREFUSED);
}

/* A refusal would count towards the peer's death. */
static void stale_connection_is_no_refusal_and_the_next_call_works(void **state)
{
	struct pair *pair;

	mock_leave_stale_connection(hosts[1].device);
	pair = dial_pair();
	settle();
	assert_int_equal(pair->caller.error, ECONNRESET);
	assert_null(pair->callee.path);
	assert_true(send_frames(&connect_pair()->caller, 3, 8));
}

static void callers_type_of_service_marks_both_directions(void **state)
{
	struct pair *pair = connect_pair();

	assert_int_equal(mock_traffic_class(connection_of(&pair->caller)->qp), 0);
	close_end(&pair->caller, false);
	settle();
	close_link(&hosts[0]);
	assert_int_equal(open_link(&hosts[0], (struct rs_link_attr){ .traffic_class = 104 }), 0);
	pair = connect_pair();
	assert_int_equal(mock_traffic_class(connection_of(&pair->caller)->qp), 104);
	assert_int_equal(mock_traffic_class(connection_of(&pair->callee)->qp), 104);
}

static void addresses_without_rdma_are_no_refusal(void **state)
{
	struct rs_ip other = ip_of("10.1.0.9");
	struct pair *from = dial_with((struct rs_call){ .local = other, .remote = hosts[1].ip });
	struct pair *to = dial_with((struct rs_call){ .local = hosts[0].ip, .remote = other });

	settle();
	assert_int_equal(from->caller.error, ENODEV);
	assert_int_equal(to->caller.error, EHOSTUNREACH);
}

static void routes_choose_an_address_that_is_left_open(void **state)
{
	struct pair *pair = dial_with((struct rs_call){
		.remote = hosts[1].ip, .port = hosts[1].port, .small_packets = true });

	settle();
	assert_true(rs_ip_equal(&pair->caller.path->local, &pair->callee.path->remote));
	assert_false(rs_ip_is_unspecified(&pair->caller.path->local));
	assert_int_equal(connection_of(&pair->callee)->mtu, IBV_MTU_1024);
}

static void callee_out_of_buffers_rejects_and_later_accepts(void **state)
{
	struct pair *first = connect_pair(), *pair;

	connect_pair();
	pair = dial_pair();
	settle();
	assert_int_equal(pair->caller.error, ENOBUFS);
	close_end(&first->caller, false);
	settle();
	assert_true(send_frames(&connect_pair()->caller, 100, 9000));
}

static void listener_takes_a_free_port_of_its_range(void **state)
{
	uint16_t taken = hosts[1].port;
	struct rs_link_attr attr = { .listens = true, .ports = { taken, taken } };

	close_link(&hosts[0]);
	assert_int_equal(open_link(&hosts[0], attr), -FI_EADDRINUSE);
	attr.ports.low--;
	assert_int_equal(open_link(&hosts[0], attr), 0);
	assert_int_equal(hosts[0].port, taken - 1);
}

static void idle_path_is_probed_without_waking_the_peer(void **state)
{
	struct pair *pair = connect_pair();
	uint64_t sends = requests(IBV_WR_SEND), writes = requests(IBV_WR_RDMA_WRITE);

	assert_true(pair->caller.path->ops->keep_alive(pair->caller.path, RS_SECOND));
	pass(RS_SECOND);
	pass(RS_SECOND);
	assert_int_equal(requests(IBV_WR_RDMA_WRITE), writes + 2);
	assert_int_equal(requests(IBV_WR_SEND), sends);
	/* The peer's goodbye is lost. */
	mock_set_silent(hosts[1].device, true);
	close_end(&pair->callee, false);
	mock_set_silent(hosts[1].device, false);
	pass(RS_SECOND);
	assert_int_equal(pair->caller.error, ETIMEDOUT);
}

static void large_frame_before_the_handshake_breaks_the_path(void **state)
{
	struct pair *pair = dial_pair();

	assert_true(try_frame(&pair->caller, 4097, RS_SEND_NOW));
	settle();
	assert_int_equal(pair->callee.error, EPROTO);
	assert_int_equal(pair->callee.received, 0);
}

static void senseless_messages_break_the_path(void **state)
{
	static const struct {
		uint32_t length;
		uint8_t bytes[40];
	} messages[] = {
		{ 3, { 0 } },					   /* shorter than a head */
		{ 4, { 200 } },					   /* too many credits */
		{ 4, { 0, 1 } },				   /* returns one of the floor */
		{ 4, { 0, 0, 1 } },				   /* nothing was announced */
		{ 8, { [4] = 1, 1, 2 } },			   /* a frame beyond the limit */
		{ 8, { [7] = 9 } },				   /* an unknown kind */
		{ 9, { [4] = 1, [7] = RS_VERBS_ANNOUNCEMENT } },   /* too short */
		{ 40, { [4] = 32, [7] = RS_VERBS_ANNOUNCEMENT } }, /* of no bytes */
		{ 36, { [4] = 28, [7] = RS_VERBS_GRANT, [32] = RS_VERBS_GRANT_LIMIT } },
		{ 9, { [4] = 1, [7] = RS_VERBS_PIECE_BYTES } }, /* of no piece */
		{ 0, { 0 } },					/* a write with no grant */
	};

	for (size_t i = 0; i < rs_count_of(messages); i++) {
		struct pair *pair = connect_pair();
		struct ibv_sge part = { (uintptr_t)messages[i].bytes, messages[i].length, 0 };
		struct ibv_send_wr *refused, request = {
			.sg_list = &part,
			.num_sge = !!part.length,
			.opcode = part.length ? IBV_WR_SEND : IBV_WR_RDMA_WRITE_WITH_IMM,
			.send_flags = IBV_SEND_INLINE,
			.imm_data = htonl(1),
		};

		assert_int_equal(
			ibv_post_send(connection_of(&pair->caller)->qp, &request, &refused), 0);
		settle();
		assert_int_equal(pair->callee.error, EPROTO);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(path_can_be_sent_on_before_it_is_connected),
		fixture_test(both_ends_take_the_same_limits),
		fixture_test(gentle_close_delivers_every_frame),

		fixture_test(gentle_close_gives_up_on_a_silent_cable),
		fixture_test(call_to_nobody_is_refused),
		fixture_test(stale_connection_is_no_refusal_and_the_next_call_works),
		fixture_test(callers_type_of_service_marks_both_directions),
		fixture_test(addresses_without_rdma_are_no_refusal),
		fixture_test(routes_choose_an_address_that_is_left_open),
		profile_test(callee_out_of_buffers_rejects_and_later_accepts, .second.max_wr = 10),
		fixture_test(listener_takes_a_free_port_of_its_range),
		fixture_test(idle_path_is_probed_without_waking_the_peer),
		fixture_test(large_frame_before_the_handshake_breaks_the_path),
		fixture_test(senseless_messages_break_the_path),
	};

	return run_on_profiles(tests, rs_count_of(tests), 3);
}
