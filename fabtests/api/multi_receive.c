/* multi_receive.c: one posted buffer that takes many messages. */
#include "rig/rig.h"

struct pool {
	uint8_t *bytes;
	size_t size;
	uint8_t *free; /* no message has been placed from here on */
};

static void set_minimum(struct rs_node *node, size_t minimum)
{
	size_t value = 0, size = sizeof(value);

	RS_OK(fi_setopt(&node->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &minimum, size));
	RS_OK(fi_getopt(&node->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &value, &size));
	assert_int_equal(value, minimum);
}

static struct pool post_pool(struct rs_node *node, size_t size)
{
	struct iovec iov = { rs_bytes_blank(size), size };
	struct fi_msg message = { &iov, NULL, 1, FI_ADDR_UNSPEC, iov.iov_base, 0 };

	RS_POST(fi_recvmsg(node->ep, &message, FI_MULTI_RECV));
	return (struct pool){ iov.iov_base, size, iov.iov_base };
}

/* The CQ data is the message's number, and the seed of its bytes. */
static void *send_numbered(struct rs_node *node, size_t size, uint64_t number)
{
	void *bytes = rs_bytes_blank(size);

	rs_bytes_fill(bytes, size, number);
	RS_POST(fi_senddata(node->ep, bytes, size, NULL, number, node->peer, NULL));
	return bytes;
}

/* Takes completions until the pool is released, after exactly @count messages of @size. */
static void expect_filled(struct rs_node *node, struct pool pool, size_t size, uint64_t first,
			  size_t count)
{
	uint8_t *expected = rs_bytes_blank(size), *places[16] = { 0 };
	struct fi_cq_err_entry entry;

	RS_REQUIRE(count <= RS_COUNT(places));
	do {
		entry = rs_expect_done(node, pool.bytes).entry;
		/* The release may ride on the last message or come alone. */
		if (entry.flags == FI_MULTI_RECV)
			break;
		assert_int_equal(entry.flags & ~FI_MULTI_RECV,
				 FI_RECV | FI_MSG | FI_REMOTE_CQ_DATA);
		assert_int_equal(entry.len, size);
		RS_REQUIRE(entry.data - first < count && !places[entry.data - first]);
		places[entry.data - first] = entry.buf;
	} while (!(entry.flags & FI_MULTI_RECV));
	for (size_t i = 0; i < count; i++) {
		RS_REQUIRE(places[i] >= pool.free && places[i] + size <= pool.bytes + pool.size);
		rs_bytes_fill(expected, size, first + i);
		rs_bytes_expect(places[i], expected, size);
		pool.free = places[i] + size;
	}
}

static void fill_pools(bool messages_first)
{
	const size_t sizes[] = { 64, 4 * RS_KIB, 256 * RS_KIB };
	enum {
		EACH = 5,
		POOLS = 2
	};
	RS_PAIR(a, b, .caps = FI_MULTI_RECV);

	for (size_t i = 0; i < RS_COUNT(sizes); i++) {
		size_t size = sizes[i];
		struct pool pools[POOLS];

		rs_test_note("with %zu bytes", size);
		set_minimum(b, size);
		for (size_t p = 0; p < POOLS && !messages_first; p++)
			pools[p] = post_pool(b, EACH * size + size / 2);
		for (size_t number = 0; number < POOLS * EACH; number++)
			send_numbered(a, size, number);
		rs_exchange(a, b, RS_SMALL);
		for (size_t p = 0; p < POOLS && messages_first; p++)
			pools[p] = post_pool(b, EACH * size + size / 2);
		for (size_t p = 0; p < POOLS; p++)
			expect_filled(b, pools[p], size, p * EACH, EACH);
		for (size_t number = 0; number < POOLS * EACH; number++)
			rs_expect_done(a, NULL);
	}
}

RS_TEST(buffers_fill_in_turn_and_are_released_below_the_minimum)
{
	fill_pools(false);
}

RS_TEST(buffers_take_messages_that_came_before_them)
{
	fill_pools(true);
}

RS_TEST(release_comes_after_a_large_message_that_a_small_one_overtook)
{
	RS_PAIR(a, b, .caps = FI_MULTI_RECV);
	struct pool pool;
	uint8_t *large;
	size_t messages = 0;

	set_minimum(b, 128);
	pool = post_pool(b, 2 * RS_MIB + 128);
	large = send_numbered(a, 2 * RS_MIB, 0);
	send_numbered(a, 64, 1);
	for (uint64_t flags = 0; !(flags & FI_MULTI_RECV); messages += !!(flags & FI_RECV))
		flags = rs_expect_done(b, pool.bytes).entry.flags;
	assert_int_equal(messages, 2);
	rs_bytes_expect(pool.bytes, large, 2 * RS_MIB);
	rs_expect_done(a, NULL);
	rs_expect_done(a, NULL);
}

RS_TEST(release_is_reported_under_selective_completion)
{
	RS_PAIR(a, b, .caps = FI_MULTI_RECV, .selective = true);
	struct pool pool;

	set_minimum(b, 64);
	pool = post_pool(b, 3 * 64);
	send_numbered(a, 64, 0);
	send_numbered(a, 64, 1);
	rs_expect_quiet(b);
	send_numbered(a, 64, 2);
	assert_true(rs_expect_done(b, pool.bytes).entry.flags & FI_MULTI_RECV);
	for (size_t i = 0; i < 3; i++) {
		uint8_t expected[64];

		rs_bytes_fill(expected, 64, i);
		rs_bytes_expect(pool.bytes + i * 64, expected, 64);
	}
}

RS_TEST(message_larger_than_the_buffer_is_truncated)
{
	RS_PAIR(a, b, .caps = FI_MULTI_RECV);
	struct fi_cq_err_entry entry;
	struct pool pool;
	void *sent;

	set_minimum(b, 16);
	pool = post_pool(b, 100);
	sent = send_numbered(a, 130, 0);
	entry = rs_expect_error(b, pool.bytes, FI_RIPSTOP_CAUSE_TRUNCATED).entry;
	assert_int_equal(entry.len, 100);
	assert_int_equal(entry.olen, 30);
	rs_bytes_expect(pool.bytes, sent, 100);
	if (!(entry.flags & FI_MULTI_RECV))
		assert_int_equal(rs_expect_done(b, pool.bytes).entry.flags, FI_MULTI_RECV);
	rs_expect_done(a, NULL);
}

RS_TEST(partly_filled_buffer_can_be_canceled)
{
	RS_PAIR(a, b, .caps = FI_MULTI_RECV);
	struct pool pool;

	set_minimum(b, 64);
	pool = post_pool(b, 1024);
	send_numbered(a, 64, 0);
	assert_false(rs_expect_done(b, pool.bytes).entry.flags & FI_MULTI_RECV);
	RS_OK(fi_cancel(&b->ep->fid, pool.bytes));
	rs_expect_error(b, pool.bytes, FI_RIPSTOP_CAUSE_CANCELED);
	send_numbered(a, 64, 1);
	expect_filled(b, post_pool(b, 64), 64, 1, 1);
	rs_bytes_expect_blank(pool.bytes + 64, 1024 - 64);
	rs_expect_done(a, NULL);
	rs_expect_done(a, NULL);
}
