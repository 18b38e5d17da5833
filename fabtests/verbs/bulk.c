/* bulk.c: tests of pieces: the ways that they take, what a peer can reach, and taking back. */
#include "pair.h"

#include "link/verbs/connection.h"

static bool has_no_limit(void **state)
{
	return !*state || !((struct profile *)*state)->lockable;
}

static uint64_t bounces(const struct host *host)
{
	return usage_of(host).large_pool->counts.uses + usage_of(host).send_pool->counts.uses;
}

static void release(struct end *end, const struct rs_buffer *buffer, bool revoke)
{
	end->path->ops->release(end->path, buffer, revoke);
}

static void buffers_of_every_shape_arrive_whole(void **state)
{
	static const size_t lengths[] = { 1, 20000, MIB + 4097 };
	struct pair *pair = connect_pair();

	for (unsigned int shape = 0; shape < 16; shape++) {
		for (size_t i = 0; i < rs_count_of(lengths); i++) {
			struct move *move =
				make_move(i % 2 ? &pair->callee : &pair->caller, lengths[i],
					  shape & 1 ? 12 : 1, shape & 2 ? RS_BUFFER_IOV_LIMIT : 1);

			move->sink.in_order = shape & 4;
			if (shape & 8)
				invite(move);
			assert_true(finish(move, shape % 3 ? MIB : 100001));
		}
	}
}

static void pieces_land_in_order_whichever_way_each_takes(void **state)
{
	struct pair *pair = connect_pair();
	struct move *moves[100];

	/* There are more than the limits on grants and on announcements. */
	for (size_t i = 0; i < rs_count_of(moves); i++) {
		moves[i] = make_move(i % 5 ? &pair->caller : &pair->callee, 30000,
				     random_below(9) ? 1 : 3, 1);
		if (random_below(2))
			invite(moves[i]);
	}
	for (size_t i = 0; i < rs_count_of(moves); i++) {
		for (int polls = 0; !push(moves[i], 7000); polls++) {
			assert_true(polls < 1000);
			poll_host(&hosts[random_below(2)]);
		}
		try_frame(moves[i]->from, 3000, RS_SEND_SOON);
	}
	for (size_t i = 0; i < rs_count_of(moves); i++)
		assert_true(finish(moves[i], MIB));
}

static void piece_with_no_place_is_thrown_away(void **state)
{
	struct pair *pair = connect_pair();

	for (size_t stretches = 1; stretches <= 2; stretches++) {
		struct move *move = make_move(&pair->caller, 50000, stretches, 1);

		move->withdrawn = true;
		assert_true(push(move, MIB));
		settle();
		assert_int_equal(move->landed, move->length);
		assert_true(is_untouched(move));
		release(&pair->caller, &move->source, false);
	}
	assert_true(finish(make_move(&pair->caller, 50000, 1, 1), MIB));
}

/* Leaves a request for its first bytes waiting on a silent cable, unless it has to be copied. */
static struct move *start_and_freeze(struct pair *pair, bool invited)
{
	struct move *move = make_move(&pair->caller, 2 * MIB, 1, 1);

	if (invited) {
		invite(move);
		mock_set_silent(hosts[0].device, true);
	}
	push(move, MIB);
	poll_host(&hosts[0]);
	mock_set_silent(hosts[0].device, true);
	return move;
}

static void sink_that_is_taken_back_is_never_written(void **state)
{
	for (int way = 0; way < 6; way++) {
		struct pair *pair = connect_pair();
		struct move *move = start_and_freeze(pair, way % 2);
		struct iovec sink = move->sink_iov[0];

		settle();
		if (way < 2)
			release(&pair->callee, &move->sink, true);
		else
			close_end(&pair->callee, way < 4);
		move->withdrawn = true;
		memset(sink.iov_base, ((char *)sink.iov_base)[-1], sink.iov_len);
		mock_set_silent(hosts[0].device, false);
		settle();
		assert_true(is_untouched(move));
		close_end(&pair->caller, false);
		close_end(&pair->callee, false);
		settle();
	}
}

static void source_that_is_taken_back_is_never_read(void **state)
{
	for (int way = 0; way < 6; way++) {
		struct pair *pair = connect_pair();
		struct move *move = start_and_freeze(pair, way % 2);

		settle();
		if (way < 2)
			release(&pair->caller, &move->source, true);
		else
			close_end(&pair->caller, way < 4);
		/* No source holds this byte otherwise. */
		memset(move->source_iov[0].iov_base, 0xff, move->length);
		mock_set_silent(hosts[0].device, false);
		settle();
		assert_null(memchr(move->sink_iov[0].iov_base, 0xff, move->length));
		assert_true(!has_no_limit(state) || move->landed == 0);
		close_end(&pair->caller, false);
		close_end(&pair->callee, false);
		settle();
	}
}

static void invited_pieces_are_written_and_others_read_with_no_copy(void **state)
{
	struct pair *pair = connect_pair();
	struct move *move = make_move(&pair->caller, 3 * MIB, 1, 1);

	invite(move);
	assert_true(finish(move, MIB));
	assert_int_equal(requests(IBV_WR_RDMA_WRITE_WITH_IMM), 3);
	assert_int_equal(requests(IBV_WR_RDMA_READ), 0);
	assert_true(finish(make_move(&pair->caller, 3 * MIB, 1, 1), MIB));
	assert_int_equal(requests(IBV_WR_RDMA_WRITE_WITH_IMM), 3);
	assert_true(requests(IBV_WR_RDMA_READ) >= 3);
	assert_int_equal(bounces(&hosts[0]) + bounces(&hosts[1]), 0);
	assert_int_equal(requests(IBV_WR_BIND_MW), 1 + 3);
	assert_int_equal(requests(IBV_WR_LOCAL_INV), 1 + 3);
}

static void peer_reads_some_invited_pieces_while_the_queue_is_full_of_writes(void **state)
{
	struct pair *pair = connect_pair();
	struct move *moves[6];
	size_t sent = 0;

	assert_true(send_frames(&pair->caller, 64, 4 * KIB));
	for (size_t i = 0; i < rs_count_of(moves); i++)
		invite(moves[i] = make_move(&pair->caller, MIB, 1, 1));
	while (push(moves[sent], MIB))
		sent++;
	assert_int_equal(sent, 4);
	assert_int_equal(requests(IBV_WR_RDMA_WRITE_WITH_IMM), 2);

	/* The next write does not wait for those reads, and is still reported after them. */
	while (poll_host(&hosts[0]))
		;
	assert_true(push(moves[4], MIB));
	assert_int_equal(requests(IBV_WR_RDMA_WRITE_WITH_IMM), 3);
	assert_int_equal(requests(IBV_WR_RDMA_READ), 0);
	for (size_t i = 0; i < rs_count_of(moves); i++)
		assert_true(finish(moves[i], MIB));
	assert_true(requests(IBV_WR_RDMA_READ) >= 2);
	assert_int_equal(requests(IBV_WR_LOCAL_INV), requests(IBV_WR_BIND_MW));
}

static void long_buffer_is_registered_in_spans(void **state)
{
	struct pair *pair = connect_pair();
	uint64_t registered = usage_of(&hosts[0]).registered;
	struct move *move = make_move(&pair->caller, 17 * MIB, 1, 1);

	invite(move);
	assert_true(finish(move, MIB - 1));
	assert_int_equal(bounces(&hosts[1]), 0);
	assert_int_equal(usage_of(&hosts[1]).cache->counts.misses, 4);
	assert_int_equal(usage_of(&hosts[0]).registered, registered);
}

static void sink_in_order_is_stored_by_the_processor(void **state)
{
	struct pair *pair = connect_pair();
	struct move *move = make_move(&pair->caller, MIB, 1, 1);

	move->sink.in_order = true;
	invite(move);
	assert_true(finish(move, MIB));
	assert_int_equal(usage_of(&hosts[1]).cache->counts.misses, 0);
	assert_int_equal(usage_of(&hosts[1]).large_pool->counts.uses, 1);
}

static void buffer_that_cannot_be_registered_goes_through_the_large_pool(void **state)
{
	struct pair *pair = connect_pair();
	struct move *move = make_move(&pair->caller, MIB, 1, 1);

	invite(move);
	mock_limit_memory(mock_counts().registered);
	assert_true(finish(move, MIB));
	assert_int_equal(usage_of(&hosts[0]).large_pool->counts.uses, 1);
	assert_int_equal(requests(IBV_WR_RDMA_WRITE_WITH_IMM), 1);
}

static void large_buffer_of_a_failed_path_is_replaced(void **state)
{
	struct pair *pair = connect_pair();
	struct move *move = make_move(&pair->caller, MIB, 2, 1);

	invite(move);
	mock_set_silent(hosts[0].device, true);
	assert_true(push(move, MIB));
	close_end(&pair->caller, false);
	settle();
	assert_int_equal(usage_of(&hosts[0]).large_pool->counts.spoilt, 1);
	assert_int_equal(usage_of(&hosts[0]).large_pool->total, 1);
}

static void grant_that_other_paths_fulfilled_is_closed_quietly(void **state)
{
	struct pair *pair = connect_pair();

	for (int i = 0; i < 2 * RS_VERBS_GRANT_LIMIT; i++) {
		struct move *move = make_move(&pair->caller, 20000, 1, 1);

		invite(move);
		release(&pair->callee, &move->sink, false);
	}
	assert_true(send_frames(&pair->caller, 1, 8));
	assert_int_equal(requests(IBV_WR_LOCAL_INV), 2 * RS_VERBS_GRANT_LIMIT);
}

/* Writes one byte to the start of a sink, under the key of the first grant. */
static void write_behind_the_link(struct end *end, const struct rs_verbs_grant *grant)
{
	uint8_t byte = 0xff;
	struct ibv_sge part = { (uintptr_t)&byte, 1, 0 };
	struct ibv_send_wr *refused,
		request = { .sg_list = &part,
			    .num_sge = 1,
			    .opcode = IBV_WR_RDMA_WRITE,
			    .send_flags = IBV_SEND_INLINE,
			    .wr.rdma = { grant->address, grant->exposure.key } };

	assert_int_equal(ibv_post_send(rs_verbs_connection_of(end->path)->qp, &request, &refused),
			 0);
	settle();
}

static void key_dies_with_its_operation(void **state)
{
	struct pair *pair = connect_pair();
	struct move *move = make_move(&pair->caller, 20000, 1, 1);

	invite(move);
	assert_true(finish(move, MIB));
	write_behind_the_link(&pair->caller,
			      rs_verbs_connection_of(pair->caller.path)->bulk->taken);
	assert_null(memchr(move->sink_iov[0].iov_base, 0xff, 1));
	assert_int_equal(pair->callee.error, EIO);
}

static void caller_that_is_not_admitted_cannot_use_a_key(void **state)
{
	struct pair *pair = connect_pair(), *stranger = dial_pair();
	struct move *move = make_move(&pair->caller, 20000, 1, 1);

	invite(move);
	write_behind_the_link(&stranger->caller,
			      rs_verbs_connection_of(pair->caller.path)->bulk->taken);
	assert_true(is_untouched(move));
	assert_int_equal(stranger->callee.error, EIO);
	assert_true(finish(move, MIB));
}

static void stranger_is_hung_up_on_when_windows_are_given_up(void **state)
{
	struct pair *pair = connect_pair(), *other = connect_pair(), *stranger = dial_pair();
	struct move *first = make_move(&pair->caller, 20000, 1, 1);
	struct move *move = make_move(&other->caller, 20000, 1, 1);

	settle();
	invite(first);
	assert_false(finish(first, MIB));
	settle();
	assert_int_equal(stranger->callee.error, EIO);
	invite(move);
	assert_true(finish(move, MIB));
}

static void device_that_cannot_keep_strangers_out_opens_no_region(void **state)
{
	struct pair *pair = connect_pair();
	struct move *move = make_move(&pair->caller, 20000, 1, 1);

	/* A window that cannot be bound costs this path. */
	invite(move);
	assert_int_equal(finish(move, MIB), !hosts[1].traits.binds_fail);
	pair = connect_pair();
	for (int way = 0; way < 4; way++) {
		move = make_move(way % 2 ? &pair->callee : &pair->caller, 2 * MIB, 1, 1);
		if (way < 2)
			invite(move);
		assert_true(finish(move, MIB));
	}
	assert_int_equal(mock_counts().open_regions, 0);
}

static void silence_is_borne_longer_only_while_a_piece_is_outstanding(void **state)
{
	for (int invited = 0; invited < 2; invited++) {
		struct pair *pair = connect_pair();
		struct move *move = start_and_freeze(pair, invited);
		struct end *end = invited ? &pair->caller : &pair->callee;

		settle();
		health_of(end);
		assert_in_range(health_of(end).round_trip, 300 * RS_MILLISECOND,
				500 * RS_MILLISECOND);
		mock_set_silent(hosts[0].device, false);
		assert_true(finish(move, MIB));

		mock_set_silent(hosts[0].device, true);
		assert_true(try_frame(end, 8000, RS_SEND_NOW));
		health_of(end);
		assert_true(health_of(end).waiting);
		assert_in_range(health_of(end).round_trip, 1, 5 * RS_MILLISECOND);
		mock_set_silent(hosts[0].device, false);
	}
}

/* Returns in how many requests the last of some pieces was read, which each took @time. */
static uint64_t reads_of_a_piece_after(struct pair *pair, uint64_t time)
{
	uint64_t reads = 0;

	for (int i = 0; i < 8; i++) {
		reads = requests(IBV_WR_RDMA_READ);
		assert_true(finish(make_move(&pair->caller, MIB, 1, 1), MIB));
		pass(time);
		health_of(&pair->callee);
	}
	return requests(IBV_WR_RDMA_READ) - reads;
}

static void soft_roce_cuts_pieces_finely_only_on_a_slow_path(void **state)
{
	struct pair *pair = connect_pair();

	assert_int_equal(reads_of_a_piece_after(pair, 10 * RS_MILLISECOND), 1);
	assert_int_equal(reads_of_a_piece_after(pair, RS_SECOND), 16);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(buffers_of_every_shape_arrive_whole),
		fixture_test(pieces_land_in_order_whichever_way_each_takes),
		fixture_test(piece_with_no_place_is_thrown_away),
		fixture_test(sink_that_is_taken_back_is_never_written),
		fixture_test(source_that_is_taken_back_is_never_read),

		fixture_test(invited_pieces_are_written_and_others_read_with_no_copy),
		fixture_test(peer_reads_some_invited_pieces_while_the_queue_is_full_of_writes),
		profile_test(long_buffer_is_registered_in_spans, .no_cache = true),
		profile_test(soft_roce_cuts_pieces_finely_only_on_a_slow_path,
			     .second.software = true),
		fixture_test(silence_is_borne_longer_only_while_a_piece_is_outstanding),
		fixture_test(sink_in_order_is_stored_by_the_processor),
		fixture_test(buffer_that_cannot_be_registered_goes_through_the_large_pool),
		fixture_test(large_buffer_of_a_failed_path_is_replaced),
		fixture_test(grant_that_other_paths_fulfilled_is_closed_quietly),
		fixture_test(key_dies_with_its_operation),
		profile_test(key_dies_with_its_operation, .second.no_windows = true,
			     .no_cache = true),
		fixture_test(caller_that_is_not_admitted_cannot_use_a_key),
		profile_test(caller_that_is_not_admitted_cannot_use_a_key,
			     .second.no_windows = true),
		profile_test(stranger_is_hung_up_on_when_windows_are_given_up,
			     .second.binds_fail = true),
		profile_test(device_that_cannot_keep_strangers_out_opens_no_region,
			     .second = { .always_open = true, .no_windows = true }),
		profile_test(device_that_cannot_keep_strangers_out_opens_no_region,
			     .second = { .always_open = true, .binds_fail = true }),
		profile_test(invited_pieces_are_written_and_others_read_with_no_copy,
			     .first.always_open = true, .second.always_open = true),
	};

	return run_on_profiles(tests, rs_count_of(tests), 5);
}
