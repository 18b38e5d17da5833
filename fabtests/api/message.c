/* message.c: every way to send and to receive, with iovecs, inject, CQ data and truncation. */
#include "rig/rig.h"

#define TAG 0x8123456789abcdefULL
#define DATA 0xfedcba9876543210ULL
#define MAX_PIECES 64

enum variant {
	PLAIN,
	VECTOR,
	DESCRIBED,
	/* The rest are for sends only. */
	WITH_DATA,
	DESCRIBED_WITH_DATA,
	INJECTED,
	INJECTED_WITH_DATA,
	VARIANT_COUNT,
};

/* One message's buffers, in each of the forms that the calls take. */
struct buffers {
	void *bytes;
	size_t size;
	struct iovec pieces[MAX_PIECES];
	size_t count;
};

static size_t piece_limit(size_t iov_limit)
{
	RS_REQUIRE(iov_limit > 1);
	return iov_limit < MAX_PIECES ? iov_limit : MAX_PIECES;
}

static ssize_t send_untagged(struct rs_node *node, enum variant variant, struct buffers *out)
{
	struct fi_msg message = { out->pieces, NULL, out->count, node->peer, out, DATA };

	switch (variant) {
	case PLAIN:
		return fi_send(node->ep, out->bytes, out->size, NULL, node->peer, out);
	case VECTOR:
		return fi_sendv(node->ep, out->pieces, NULL, out->count, node->peer, out);
	case WITH_DATA:
		return fi_senddata(node->ep, out->bytes, out->size, NULL, DATA, node->peer, out);
	case INJECTED:
		return fi_inject(node->ep, out->bytes, out->size, node->peer);
	case INJECTED_WITH_DATA:
		return fi_injectdata(node->ep, out->bytes, out->size, DATA, node->peer);
	default:
		return fi_sendmsg(node->ep, &message, variant == DESCRIBED ? 0 : FI_REMOTE_CQ_DATA);
	}
}

static ssize_t send_tagged(struct rs_node *node, enum variant variant, struct buffers *out)
{
	struct fi_msg_tagged message = { out->pieces, NULL, out->count, node->peer,
					 TAG,	      0,    out,	DATA };
	struct fid_ep *ep = node->ep;

	switch (variant) {
	case PLAIN:
		return fi_tsend(ep, out->bytes, out->size, NULL, node->peer, TAG, out);
	case VECTOR:
		return fi_tsendv(ep, out->pieces, NULL, out->count, node->peer, TAG, out);
	case WITH_DATA:
		return fi_tsenddata(ep, out->bytes, out->size, NULL, DATA, node->peer, TAG, out);
	case INJECTED:
		return fi_tinject(ep, out->bytes, out->size, node->peer, TAG);
	case INJECTED_WITH_DATA:
		return fi_tinjectdata(ep, out->bytes, out->size, DATA, node->peer, TAG);
	default:
		return fi_tsendmsg(ep, &message, variant == DESCRIBED ? 0 : FI_REMOTE_CQ_DATA);
	}
}

static ssize_t receive(struct rs_node *node, bool tagged, enum variant variant, struct buffers *in)
{
	const fi_addr_t any = FI_ADDR_UNSPEC;
	struct fi_msg message = { in->pieces, NULL, in->count, any, in, 0 };
	struct fi_msg_tagged tagged_message = { in->pieces, NULL, in->count, any, TAG, 0, in, 0 };

	if (variant == PLAIN)
		return tagged ? fi_trecv(node->ep, in->bytes, in->size, NULL, any, TAG, 0, in)
			      : fi_recv(node->ep, in->bytes, in->size, NULL, any, in);
	if (variant == VECTOR)
		return tagged ? fi_trecvv(node->ep, in->pieces, NULL, in->count, any, TAG, 0, in)
			      : fi_recvv(node->ep, in->pieces, NULL, in->count, any, in);
	return tagged ? fi_trecvmsg(node->ep, &tagged_message, 0)
		      : fi_recvmsg(node->ep, &message, 0);
}

static void move(struct rs_node *from, struct rs_node *to, uint64_t kind, enum variant sending,
		 enum variant receiving, size_t size)
{
	const size_t spare = 9;
	bool with_data = sending >= WITH_DATA && sending != INJECTED, tagged = kind == FI_TAGGED;
	struct buffers out = { .bytes = rs_bytes_random(size), .size = size };
	struct buffers in = { .size = size + spare, .count = 1 };
	struct fi_cq_err_entry entry;
	uint8_t *received;

	rs_test_note("send variant %d, receive variant %d, %zu bytes", sending, receiving, size);
	out.count = piece_limit(from->info->tx_attr->iov_limit);
	rs_bytes_cut(out.pieces, out.count, out.bytes, size);
	if (receiving != PLAIN)
		in.count = piece_limit(to->info->rx_attr->iov_limit);
	rs_bytes_scatter(in.pieces, in.count, in.size);
	in.bytes = in.pieces[0].iov_base;

	RS_POST(receive(to, tagged, receiving, &in));
	RS_POST(tagged ? send_tagged(from, sending, &out) : send_untagged(from, sending, &out));
	/* The array is the caller's again at once, though the buffers that it names are not. */
	memset(out.pieces, 0, sizeof(out.pieces));
	entry = rs_expect_done(to, &in).entry;
	assert_int_equal(entry.flags, FI_RECV | kind | (with_data ? FI_REMOTE_CQ_DATA : 0));
	assert_int_equal(entry.len, size);
	if (tagged)
		assert_int_equal(entry.tag, TAG);
	if (with_data)
		assert_int_equal(entry.data, DATA);
	received = rs_bytes_gather(in.pieces, in.count);
	rs_bytes_expect(received, out.bytes, size);
	rs_bytes_expect_blank(received + size, spare);
	if (sending < INJECTED)
		assert_int_equal(rs_expect_done(from, &out).entry.flags, FI_SEND | kind);
}

static void pair_all_variants(struct rs_node *from, struct rs_node *to, uint64_t kind)
{
	for (enum variant sending = PLAIN; sending < VARIANT_COUNT; sending++) {
		size_t most = sending >= INJECTED ? from->info->tx_attr->inject_size : 300007;

		for (enum variant receiving = PLAIN; receiving <= DESCRIBED; receiving++) {
			move(from, to, kind, sending, receiving, 0);
			move(from, to, kind, sending, receiving, RS_SMALL);
			move(from, to, kind, sending, receiving, most);
		}
	}
}

RS_TEST(every_untagged_send_reaches_every_receive)
{
	RS_PAIR(a, b);

	pair_all_variants(a, b, FI_MSG);
}

RS_TEST_BULK(every_tagged_send_reaches_every_receive)
{
	RS_PAIR(a, b);

	pair_all_variants(a, b, FI_TAGGED);
}

RS_TEST(every_variant_works_to_oneself)
{
	struct rs_node *node = RS_NODE();

	rs_node_insert(node, node);
	pair_all_variants(node, node, FI_MSG);
	pair_all_variants(node, node, FI_TAGGED);
	RS_EACH_SIZE(size)
		assert_int_equal(rs_exchange(node, node, size).source, node->peer);
}

RS_TEST(sends_to_oneself_work_by_two_addresses)
{
	struct rs_port port = rs_port_find();
	struct rs_node *node = RS_NODE(.port = port.text);
	fi_addr_t addresses[2];

	addresses[0] = rs_node_insert(node, node);
	rs_exchange(node, node, RS_SMALL);
	addresses[1] = rs_node_insert_port(node, port.text);
	assert_int_not_equal(addresses[0], addresses[1]);
	for (size_t turn = 1; turn <= 4; turn++) {
		node->peer = addresses[turn % 2];
		RS_EACH_SIZE(size)
			assert_int_equal(rs_exchange(node, node, size).source, node->peer);
	}
}

RS_TEST(every_variant_works_on_a_connected_endpoint)
{
	RS_PAIR(a, b, .type = FI_EP_MSG);

	pair_all_variants(a, b, FI_MSG);
	pair_all_variants(b, a, FI_TAGGED);
}

RS_TEST(empty_message_needs_no_buffer)
{
	RS_PAIR(a, b);
	struct fi_context sent, received;
	struct fi_msg_tagged message = { .addr = a->peer, .tag = TAG, .context = &sent };

	RS_POST(fi_trecv(b->ep, NULL, 0, NULL, b->peer, TAG, 0, &received));
	RS_POST(fi_tsendmsg(a->ep, &message, 0));
	assert_int_equal(rs_expect_done(b, &received).entry.len, 0);
	rs_expect_done(a, &sent);

	RS_POST(fi_inject(a->ep, NULL, 0, a->peer));
	RS_POST(fi_recvv(b->ep, NULL, NULL, 0, b->peer, &received));
	assert_int_equal(rs_expect_done(b, &received).entry.len, 0);
}

RS_TEST(injected_buffer_is_free_when_the_call_returns)
{
	RS_PAIR(a, b);
	size_t size = a->info->tx_attr->inject_size;

	/* The first round finds no connection yet, and the second finds one. */
	for (int round = 0; round < 2; round++) {
		void *first = rs_bytes_random(size), *second = rs_bytes_random(size);
		void *bytes = rs_bytes_copy(first, size);

		RS_POST(fi_tinject(a->ep, bytes, size, a->peer, TAG));
		memcpy(bytes, second, size);
		rs_send(a, bytes, size, TAG, FI_INJECT);
		memset(bytes, 0, size);
		rs_expect_next(b, TAG, first, size);
		rs_expect_next(b, TAG, second, size);
		/* Unlike the call, the flag does not do away with the completion. */
		rs_expect_done(a, bytes);
	}
}

RS_TEST_BULK(buffer_is_not_read_after_its_completion)
{
	RS_PAIR(a, b);

	for (size_t size = 1; size <= RS_MIB; size *= 4) {
		void *original = rs_bytes_random(size), *bytes = rs_bytes_copy(original, size);
		void *received = rs_bytes_blank(size);

		b->away = true;
		rs_receive(b, received, size, TAG);
		rs_send(a, bytes, size, TAG, FI_INJECT_COMPLETE);
		rs_expect_done(a, bytes);
		memset(bytes, 0, size);
		b->away = false;
		rs_expect_message(b, received, original, size);
	}
}

RS_TEST(send_beyond_a_stated_limit_is_refused)
{
	RS_PAIR(a, b);
	size_t size = a->info->tx_attr->inject_size + 1, count = a->info->tx_attr->iov_limit + 1;
	struct iovec *pieces = rs_bytes_blank(count * sizeof(*pieces));
	void *bytes = rs_bytes_random(size);

	rs_bytes_cut(pieces, count, bytes, size);
	RS_RETURNS(-FI_EMSGSIZE, fi_tinject(a->ep, bytes, size, a->peer, TAG));
	RS_RETURNS(-FI_EINVAL, fi_tsendv(a->ep, pieces, NULL, count, a->peer, TAG, bytes));
	RS_RETURNS(-FI_EINVAL, fi_tsend(a->ep, bytes, size, NULL, a->peer + 1, TAG, bytes));
	rs_receive(b, rs_bytes_blank(size), size, TAG);
	rs_exchange(a, b, RS_SMALL);
	rs_expect_quiet(b);
}

static void cut_short(struct rs_node *a, struct rs_node *b, size_t size, size_t room, bool late)
{
	void *bytes = rs_bytes_random(size), *received = rs_bytes_blank(room);
	struct fi_cq_err_entry entry;

	rs_test_note("%zu bytes into %zu, received %s", size, room, late ? "late" : "early");
	if (!late)
		rs_receive(b, received, room, TAG);
	RS_POST(fi_tsenddata(a->ep, bytes, size, NULL, DATA, a->peer, TAG, bytes));
	if (late) {
		rs_expect_arrival(b, TAG);
		rs_receive(b, received, room, TAG);
	}
	entry = rs_expect_error(b, received, FI_RIPSTOP_CAUSE_TRUNCATED).entry;
	assert_int_equal(entry.flags, FI_RECV | FI_TAGGED | FI_REMOTE_CQ_DATA);
	assert_int_equal(entry.len, room);
	assert_int_equal(entry.olen, size - room);
	assert_int_equal(entry.tag, TAG);
	assert_int_equal(entry.data, DATA);
	rs_bytes_expect(received, bytes, room);
	rs_expect_done(a, bytes);
}

RS_TEST_BULK(short_receive_is_filled_and_says_what_was_lost)
{
	const size_t sizes[] = { RS_SMALL, 5000, 70000, RS_LARGE };
	RS_PAIR(a, b);

	for (size_t i = 0; i < 2 * RS_COUNT(sizes); i++) {
		size_t size = sizes[i / 2];

		cut_short(a, b, size, 0, i % 2);
		cut_short(a, b, size, size / 3, i % 2);
		cut_short(a, b, size, size - 1, i % 2);
	}
	rs_exchange(a, b, RS_SMALL);
}

RS_TEST(first_sends_that_cross_both_arrive)
{
	for (size_t round = 0; round < rs_test_scale(8, 200); round++) {
		RS_PAIR(a, b);
		void *forth = rs_bytes_random(RS_SMALL), *back = rs_bytes_random(RS_SMALL);

		RS_POST(fi_tinject(a->ep, forth, RS_SMALL, a->peer, TAG));
		RS_POST(fi_tinject(b->ep, back, RS_SMALL, b->peer, TAG));
		rs_expect_next(a, TAG, back, RS_SMALL);
		rs_expect_next(b, TAG, forth, RS_SMALL);
		rs_node_finish_all();
	}
}

RS_TEST(endpoints_of_one_domain_talk_to_each_other)
{
	struct rs_node *a = RS_NODE(), *b = RS_NODE(.beside = a);

	rs_node_insert(a, b);
	rs_node_insert(b, a);
	RS_EACH_SIZE(size) {
		rs_exchange(a, b, size);
		rs_exchange(b, a, size);
	}
}

RS_TEST(many_peers_reach_one_endpoint)
{
	size_t count = rs_test_scale(24, 100);
	uint8_t *bytes = rs_bytes_random(count * RS_SMALL);
	struct rs_node *hub = RS_NODE(), *first = NULL;

	for (size_t i = 0; i < count; i++) {
		struct rs_node *spoke = RS_NODE(.beside = first);

		first = first ?: spoke;
		assert_int_equal(rs_node_insert(hub, spoke), i);
		rs_node_insert(spoke, hub);
		RS_POST(fi_tinject(spoke->ep, bytes + i * RS_SMALL, RS_SMALL, spoke->peer, i));
	}
	for (size_t i = count; i--;)
		assert_int_equal(rs_expect_next(hub, i, bytes + i * RS_SMALL, RS_SMALL).source, i);
}

RS_TEST(receive_with_no_buffer_has_no_room)
{
	RS_PAIR(a, b);
	char empty, full;

	RS_POST(fi_recv(b->ep, NULL, 256, NULL, b->peer, &empty));
	RS_POST(fi_recv(b->ep, NULL, 256, NULL, b->peer, &full));
	RS_POST(fi_inject(a->ep, NULL, 0, a->peer));
	RS_POST(fi_inject(a->ep, "abc", 3, a->peer));
	assert_int_equal(rs_expect_done(b, &empty).entry.len, 0);
	assert_int_equal(rs_expect_error(b, &full, FI_RIPSTOP_CAUSE_TRUNCATED).entry.olen, 3);
}
