/* window.c: windows, new keys, the send that invalidates, and revoking a key in mid-transfer. */
#include "rig/rig.h"

#define SIZE ((size_t)1000)
#define BAD_KEY FI_RIPSTOP_CAUSE_BAD_KEY

RS_TEST(window_grants_its_part_of_the_region_and_no_more)
{
	for (int mode = 0; mode <= FI_MR_VIRT_ADDR; mode += FI_MR_VIRT_ADDR) {
		RS_PAIR(a, b, .caps = FI_RMA, .mr_mode = mode);
		struct rs_region region = rs_region_open_blank(b, SIZE);
		struct rs_region window =
			rs_region_open_window(b, &region, 100, 200, RS_READ_WRITE);

		assert_int_not_equal(window.start.key, region.start.key);
		rs_expect_access(a, window.start, region.bytes + 100, 200);
		rs_expect_refusal(a, window.start, 201, FI_RIPSTOP_CAUSE_OUT_OF_RANGE);
		rs_expect_refusal(a, rs_region_at(&window, -1), 2, FI_RIPSTOP_CAUSE_OUT_OF_RANGE);
		rs_bytes_expect_blank(region.bytes, 100);
		rs_bytes_expect_blank(region.bytes + 300, SIZE - 300);
		rs_expect_access(a, region.start, region.bytes, SIZE);
	}
}

RS_TEST(window_has_narrower_rights)
{
	RS_PAIR(a, b, .caps = FI_RMA);
	struct rs_region region = rs_region_open_blank(b, SIZE);
	struct rs_region readable = rs_region_open_window(b, &region, 8, 8, FI_REMOTE_READ);
	struct rs_region writable = rs_region_open_window(b, &region, 8, 8, FI_REMOTE_WRITE);
	void *written = rs_bytes_random(8), *read = rs_bytes_blank(8);

	rs_write(a, written, 8, readable.start, 0);
	rs_expect_error(a, written, FI_RIPSTOP_CAUSE_NO_RIGHT);
	rs_bytes_expect_blank(region.bytes, SIZE);
	rs_write(a, written, 8, writable.start, 0);
	rs_expect_done(a, written);
	rs_read(a, read, 8, writable.start, 0);
	rs_expect_error(a, read, FI_RIPSTOP_CAUSE_NO_RIGHT);
	rs_read(a, read, 8, readable.start, 0);
	rs_expect_done(a, read);
	rs_bytes_expect(read, written, 8);
}

RS_TEST_ONCE(window_cannot_reach_beyond_its_region)
{
	struct rs_node *node = RS_NODE(.caps = FI_RMA);
	const struct fi_ripstop_ops_mr *ops = rs_region_extension(node);
	struct rs_region region = rs_region_open(node, rs_bytes_blank(SIZE), SIZE, FI_REMOTE_READ);
	struct rs_region window = rs_region_open_window(node, &region, 0, SIZE, FI_REMOTE_READ);
	struct fid_mr *mr;

	RS_RETURNS(-FI_EINVAL, ops->window_open(region.mr, 1, SIZE, FI_REMOTE_READ, &mr, NULL));
	RS_RETURNS(-FI_EINVAL, ops->window_open(region.mr, -4, 8, FI_REMOTE_READ, &mr, NULL));
	RS_RETURNS(-FI_EINVAL, ops->window_open(region.mr, 8, SIZE_MAX, FI_REMOTE_READ, &mr, NULL));
	RS_RETURNS(-FI_EINVAL, ops->window_open(window.mr, 0, 8, FI_REMOTE_READ, &mr, NULL));
	RS_RETURNS(-FI_EACCES, ops->window_open(region.mr, 0, 8, RS_READ_WRITE, &mr, NULL));
	RS_OK(ops->window_open(region.mr, SIZE - 1, 1, FI_REMOTE_READ, &mr, &region));
	assert_ptr_equal(mr->fid.context, &region);
	RS_OK(fi_close(&mr->fid));
}

RS_TEST(region_with_a_window_refuses_to_close)
{
	RS_PAIR(a, b, .caps = FI_RMA);
	struct rs_region region = rs_region_open_blank(b, SIZE);
	struct rs_region window = rs_region_open_window(b, &region, 0, 8, RS_READ_WRITE);

	RS_RETURNS(-FI_EBUSY, rs_node_release(b, &region.mr->fid));
	rs_expect_access(a, region.start, region.bytes, SIZE);
	RS_OK(rs_node_release(b, &window.mr->fid));
	rs_expect_refusal(a, window.start, 8, BAD_KEY);
	RS_OK(rs_node_release(b, &region.mr->fid));
}

/* Gives @region a new key, which must work where the old one no longer does. */
static void expect_rekeyed(struct rs_node *a, struct rs_node *b, struct rs_region *region)
{
	struct rs_remote old = region->start;

	RS_OK(rs_region_extension(b)->rekey(region->mr, &region->start.key));
	assert_int_equal(fi_mr_key(region->mr), region->start.key);
	rs_expect_refusal(a, old, 8, BAD_KEY);
	rs_expect_access(a, region->start, region->bytes, 8);
}

RS_TEST(old_key_fails_and_a_new_one_works_without_registering_again)
{
	RS_PAIR(a, b, .caps = FI_RMA);
	struct rs_region region = rs_region_open_blank(b, SIZE);
	struct rs_region window = rs_region_open_window(b, &region, 16, 8, RS_READ_WRITE);

	for (int turn = 0; turn < 2; turn++) {
		struct rs_region *changed = turn ? &window : &region,
				 *kept = turn ? &region : &window;

		expect_rekeyed(a, b, changed);
		RS_OK(rs_region_extension(b)->invalidate(changed->mr));
		rs_expect_refusal(a, changed->start, 8, BAD_KEY);
		rs_expect_access(a, kept->start, kept->bytes, 8);
		expect_rekeyed(a, b, changed);
	}
}

/* The context is @bytes. */
static ssize_t send_invalidate(struct rs_node *node, uint64_t kind, void *bytes, size_t size,
			       uint64_t key, uint64_t flags)
{
	struct iovec iov = { bytes, size };
	struct fi_msg untagged = { &iov, NULL, 1, node->peer, bytes, 0 };
	struct fi_msg_tagged tagged = { &iov, NULL, 1, node->peer, 1, 0, bytes, 0 };
	const struct fi_ripstop_ops_mr *ops = rs_region_extension(node);

	return kind == FI_MSG ? ops->send_invalidate(node->ep, &untagged, key, flags)
			      : ops->tsend_invalidate(node->ep, &tagged, key, flags);
}

RS_TEST(send_invalidates_a_window_after_the_writes_before_it)
{
	RS_PAIR(a, b, .caps = FI_RMA);
	struct rs_region region = rs_region_open_blank(b, RS_LARGE);
	struct rs_region window = rs_region_open_window(b, &region, 0, RS_LARGE, RS_READ_WRITE);

	for (int round = 0; round < 4; round++) {
		uint64_t kind = round % 2 ? FI_TAGGED : FI_MSG;
		size_t size = round / 2 ? RS_LARGE : RS_SMALL;
		void *written = rs_bytes_random(RS_LARGE), *sent = rs_bytes_random(size);
		void *received = rs_bytes_blank(size);
		struct fi_cq_err_entry entry;

		if (kind == FI_MSG)
			RS_POST(fi_recv(b->ep, received, size, NULL, FI_ADDR_UNSPEC, received));
		else
			rs_receive(b, received, size, 1);
		rs_write(a, written, RS_LARGE, window.start, 0);
		RS_POST(send_invalidate(a, kind, sent, size, window.start.key, 0));
		entry = rs_expect_message(b, received, sent, size).entry;
		rs_bytes_expect(region.bytes, written, RS_LARGE);
		assert_int_equal(entry.flags, FI_RECV | kind | FI_RIPSTOP_INVALIDATED);
		assert_int_equal(entry.data, window.start.key);
		rs_expect_done(a, written);
		rs_expect_done(a, sent);
		rs_expect_refusal(a, window.start, 8, BAD_KEY);
		expect_rekeyed(a, b, &window);
	}
}

RS_TEST(window_is_invalidated_on_arrival_and_not_on_matching)
{
	RS_PAIR(a, b, .caps = FI_RMA);
	struct rs_region region = rs_region_open_blank(b, SIZE);
	struct rs_region window = rs_region_open_window(b, &region, 0, 8, RS_READ_WRITE);
	char *sent = "done";

	RS_POST(send_invalidate(a, FI_TAGGED, sent, 5, window.start.key, 0));
	rs_expect_arrival(b, 1);
	rs_expect_refusal(a, window.start, 8, BAD_KEY);
	assert_true(rs_expect_next(b, 1, sent, 5).entry.flags & FI_RIPSTOP_INVALIDATED);
	rs_expect_done(a, sent);
}

RS_TEST(send_that_names_no_valid_window_is_not_delivered)
{
	RS_PAIR(a, b, .caps = FI_RMA);
	struct rs_region region = rs_region_open_blank(b, SIZE);
	struct rs_region stale = rs_region_open_window(b, &region, 0, 8, RS_READ_WRITE);
	const uint64_t keys[] = { 404, region.start.key, stale.start.key };
	void *sent = rs_bytes_random(RS_LARGE), *received = rs_bytes_blank(RS_LARGE);

	RS_RETURNS(-FI_EBADFLAGS, send_invalidate(a, FI_MSG, sent, 1, keys[2], FI_REMOTE_CQ_DATA));
	RS_OK(rs_region_extension(b)->invalidate(stale.mr));
	rs_receive(b, received, RS_LARGE, 1);
	for (size_t i = 0; i < RS_COUNT(keys); i++) {
		RS_EACH_SIZE(size) {
			RS_POST(send_invalidate(a, FI_TAGGED, sent, size, keys[i], 0));
			rs_expect_error(a, sent, BAD_KEY);
		}
	}
	rs_expect_access(a, region.start, region.bytes, SIZE);
	RS_POST(fi_tinject(a->ep, "plain", 6, a->peer, 1));
	assert_int_equal(rs_expect_message(b, received, "plain", 6).entry.flags,
			 FI_RECV | FI_TAGGED);
}

enum revocation {
	CLOSE_REGION,
	CLOSE_WINDOW,
	INVALIDATE,
	REKEY,
	REVOCATIONS
};

#define LONG_TRANSFER (4 * RS_MIB)
#define BEFORE 0x11
#define AFTER 0x22

static void revoke_key(struct rs_node *node, struct fid_mr *mr, enum revocation how)
{
	uint64_t key;

	if (how == INVALIDATE)
		RS_OK(rs_region_extension(node)->invalidate(mr));
	else if (how == REKEY)
		RS_OK(rs_region_extension(node)->rekey(mr, &key));
	else
		RS_OK(rs_node_release(node, &mr->fid));
}

/* Whatever the target puts in its memory after revoking the key is private again. */
static void revoke_midway(bool writing)
{
	uint8_t *local = rs_bytes_blank(LONG_TRANSFER), *memory = rs_bytes_blank(LONG_TRANSFER);
	RS_PAIR(a, b, .caps = FI_RMA);
	size_t refusals = 0;

	rs_exchange(a, b, RS_SMALL);
	for (size_t round = 0; round < 5 * REVOCATIONS; round++) {
		struct rs_region region = rs_region_open(b, memory, LONG_TRANSFER, RS_READ_WRITE);
		enum revocation how = round % REVOCATIONS;
		struct rs_completion completion;

		rs_test_note("in round %zu", round);
		if (how == CLOSE_WINDOW)
			region = rs_region_open_window(b, &region, 0, LONG_TRANSFER, RS_READ_WRITE);
		memset(writing ? local : memory, BEFORE, LONG_TRANSFER);
		memset(writing ? memory : local, RS_BLANK, LONG_TRANSFER);
		if (writing)
			rs_write(a, local, LONG_TRANSFER, region.start, 0);
		else
			rs_read(a, local, LONG_TRANSFER, region.start, 0);
		for (size_t polls = (1U << round / REVOCATIONS) - 1; polls; polls--)
			rs_node_poll_all();
		revoke_key(b, region.mr, how);
		memset(memory, AFTER, LONG_TRANSFER);

		completion = rs_completion_take(a, local);
		rs_completion_expect(&completion, completion.entry.err ? BAD_KEY : 0);
		refusals += !!completion.entry.err;
		rs_exchange(a, b, RS_SMALL);
		assert_null(memchr(memory, BEFORE, LONG_TRANSFER));
		assert_null(memchr(local, AFTER, LONG_TRANSFER));
		if (!completion.entry.err)
			assert_null(memchr(local, RS_BLANK, LONG_TRANSFER));
	}
	assert_true(refusals > 0);
}

RS_TEST_BULK(write_in_flight_stops_when_its_key_is_revoked)
{
	revoke_midway(true);
}

RS_TEST_BULK(read_in_flight_sees_nothing_after_its_key_is_revoked)
{
	revoke_midway(false);
}
