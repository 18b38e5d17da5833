/* oneself.c: a message from an endpoint to itself, whose receive may be filled within the send. */
#include <rdma/fi_tagged.h>

#include "rig/rig.h"

#define TAG 3

/* Its channel is then open, and has no frame under way. */
static struct rs_node *ready(struct rs_node *node)
{
	rs_node_insert(node, node);
	rs_exchange(node, node, RS_SMALL);
	rs_completion_collect(node);
	return node;
}

RS_TEST_ONCE(waiting_receive_is_filled_and_counted_within_the_send)
{
	static const size_t sizes[] = { 1, RS_SMALL, 64 * RS_KIB, 64 * RS_KIB + 1, RS_MIB };
	struct rs_node *node = rs_node_open_disabled(RS_OPTIONS());
	struct fid_cntr *sends = rs_node_add_counter(node, FI_SEND);
	struct fid_cntr *receives = rs_node_add_counter(node, FI_RECV);

	RS_OK(fi_enable(node->ep));
	ready(node);
	for (size_t i = 0; i < RS_COUNT(sizes); i++) {
		void *source = rs_bytes_random(sizes[i]), *target = rs_bytes_blank(sizes[i]);

		rs_receive(node, target, sizes[i], TAG);
		rs_send(node, source, sizes[i], TAG, 0);
		rs_bytes_expect(target, source, sizes[i]);
		assert_int_equal(rs_expect_message(node, target, source, sizes[i]).source,
				 node->peer);
		rs_expect_done(node, source);
		assert_int_equal(fi_cntr_read(sends), i + 2);
		assert_int_equal(fi_cntr_read(receives), i + 2);
	}
}

RS_TEST_ONCE(message_does_not_overtake_one_that_was_sent_before_the_receive)
{
	struct rs_node *node = ready(RS_NODE());

	RS_EACH_SIZE(size) {
		void *first = rs_bytes_random(size), *second = rs_bytes_random(size);
		void *targets[] = { rs_bytes_blank(size), rs_bytes_blank(size) };

		rs_send(node, first, size, TAG, 0);
		rs_receive(node, targets[0], size, TAG);
		rs_receive(node, targets[1], size, TAG);
		rs_send(node, second, size, TAG, 0);
		rs_expect_message(node, targets[0], first, size);
		rs_expect_message(node, targets[1], second, size);
		rs_expect_done(node, first);
		rs_expect_done(node, second);
	}
}

RS_TEST_ONCE(oldest_receive_gets_the_message_even_if_it_is_too_short)
{
	struct rs_node *node = ready(RS_NODE());
	uint8_t *source = rs_bytes_random(RS_SMALL);
	uint8_t *older = rs_bytes_blank(RS_SMALL), *newer = rs_bytes_blank(RS_SMALL);

	rs_receive(node, older, 1, TAG);
	rs_receive(node, newer, RS_SMALL, TAG);
	rs_send(node, source, RS_SMALL, TAG, 0);
	rs_expect_error(node, older, FI_RIPSTOP_CAUSE_TRUNCATED);
	rs_expect_done(node, source);
	rs_bytes_expect_blank(older + 1, RS_SMALL - 1);
	rs_bytes_expect_blank(newer, RS_SMALL);
}

RS_TEST_ONCE(inject_may_overlap_the_buffer_that_it_lands_in)
{
	struct rs_node *node = ready(RS_NODE());

	for (size_t from = 0; from <= 2; from++) {
		uint8_t *bytes = rs_bytes_random(26), *expected = rs_bytes_copy(bytes + from, 24);

		rs_receive(node, bytes + 1, 24, TAG);
		RS_POST(fi_tinject(node->ep, bytes + from, 24, node->peer, TAG));
		rs_expect_message(node, bytes + 1, expected, 24);
	}
}

RS_TEST_ONCE(such_messages_use_up_no_credit)
{
	struct rs_node *node = ready(RS_NODE());
	const size_t size = 64 * RS_KIB;
	void *source = rs_bytes_random(size), *target = rs_bytes_blank(size);

	for (size_t sent = 0; sent < 64 * RS_MIB; sent += size) {
		rs_receive(node, target, size, TAG);
		rs_send(node, source, size, TAG, 0);
		rs_expect_done(node, target);
		rs_expect_done(node, source);
	}
	rs_send(node, source, size, TAG, 0);
	rs_expect_done(node, source);
	rs_expect_next(node, TAG, source, size);
}
