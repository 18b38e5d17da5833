/* match.c: which receive gets which message: tags, sources, order, peek, claim and cancel. */
#include "rig/rig.h"

#define ANY_TAG (~0ULL)

/* Sends a message of one word. */
static void inject_word(struct rs_node *node, uint64_t tag, uint64_t word)
{
	RS_POST(fi_tinject(node->ep, &word, sizeof(word), node->peer, tag));
}

static uint64_t *receive_word(struct rs_node *node, fi_addr_t source, uint64_t tag, uint64_t ignore)
{
	uint64_t *word = rs_bytes_blank(sizeof(*word));

	RS_POST(fi_trecv(node->ep, word, sizeof(*word), NULL, source, tag, ignore, word));
	return word;
}

#define EXPECT_WORD(node, into, word) rs_expect_message(node, into, &(uint64_t){ word }, 8)

RS_TEST(every_bit_of_the_tag_counts)
{
	RS_PAIR(a, b);

	assert_true(b->info->ep_attr->mem_tag_format >> 63);
	for (uint64_t bit = 0; bit < 64; bit++)
		inject_word(a, 1ULL << bit, bit);
	receive_word(b, FI_ADDR_UNSPEC, 0, 0);
	for (uint64_t bit = 64; bit--;)
		EXPECT_WORD(b, receive_word(b, FI_ADDR_UNSPEC, 1ULL << bit, 0), bit);
}

RS_TEST(ignored_bits_match_anything_and_the_real_tag_is_reported)
{
	RS_PAIR(a, b);
	uint64_t *word = receive_word(b, FI_ADDR_UNSPEC, 0x1a5, 0x0f0);

	inject_word(a, 0x2a5, 1);
	inject_word(a, 0x1a6, 2);
	inject_word(a, 0x135, 3);
	assert_int_equal(EXPECT_WORD(b, word, 3).entry.tag, 0x135);
	word = receive_word(b, FI_ADDR_UNSPEC, 0xff6, 0xff0);
	assert_int_equal(EXPECT_WORD(b, word, 2).entry.tag, 0x1a6);
}

RS_TEST(tagged_and_untagged_messages_do_not_mix)
{
	RS_PAIR(a, b);
	uint64_t *tagged = receive_word(b, FI_ADDR_UNSPEC, 0, ANY_TAG), untagged = 0, word = 1;

	RS_POST(fi_inject(a->ep, &word, sizeof(word), a->peer));
	inject_word(a, 0, 2);
	inject_word(a, 0, 3);
	EXPECT_WORD(b, tagged, 2);
	for (uint64_t expected = 1; expected <= 4; expected += 3) {
		RS_POST(fi_recv(b->ep, &untagged, 8, NULL, FI_ADDR_UNSPEC, &untagged));
		EXPECT_WORD(b, &untagged, expected);
		word = 4;
		RS_POST(fi_inject(a->ep, &word, sizeof(word), a->peer));
	}
}

RS_TEST(oldest_receive_wins_whatever_its_wildcards)
{
	const uint64_t masks[] = { 0, ANY_TAG, 0xf };
	uint64_t *words[48], state = 1;
	RS_PAIR(a, b);

	for (size_t i = 0; i < RS_COUNT(words); i++) {
		fi_addr_t source = rs_random_below(&state, 2) ? b->peer : FI_ADDR_UNSPEC;

		words[i] = receive_word(b, source, 5, masks[rs_random_below(&state, 3)]);
	}
	for (size_t i = 0; i < RS_COUNT(words); i++)
		inject_word(a, 5, i);
	for (size_t i = 0; i < RS_COUNT(words); i++)
		EXPECT_WORD(b, words[i], i);
}

RS_TEST(wildcard_takes_the_oldest_message)
{
	const uint64_t tags[] = { 9, 3, 9, 700, 3, 1, 9 };
	RS_PAIR(a, b);

	for (size_t i = 0; i < RS_COUNT(tags); i++)
		inject_word(a, tags[i], i);
	rs_exchange(a, b, RS_SMALL);
	EXPECT_WORD(b, receive_word(b, b->peer, 3, 0), 1);
	for (size_t i = 0; i < RS_COUNT(tags); i++)
		if (i != 1)
			EXPECT_WORD(b,
				    receive_word(b, i % 2 ? b->peer : FI_ADDR_UNSPEC, 0, ANY_TAG),
				    i);
}

RS_TEST(small_message_does_not_overtake_a_large_one)
{
	const size_t sizes[] = { RS_LARGE, 1, 60000, RS_SMALL, RS_LARGE, 0, 9000, 8 };
	void *sent[RS_COUNT(sizes)], *received[RS_COUNT(sizes)];
	RS_PAIR(a, b);

	/* Half of the receives come before their message, and half after. */
	for (size_t i = 0; i < RS_COUNT(sizes); i++) {
		received[i] = rs_bytes_blank(RS_LARGE);
		if (i < RS_COUNT(sizes) / 2)
			rs_receive(b, received[i], RS_LARGE, 1);
	}
	for (size_t i = 0; i < RS_COUNT(sizes); i++) {
		sent[i] = rs_bytes_random(sizes[i]);
		rs_send(a, sent[i], sizes[i], 1, 0);
	}
	rs_exchange(a, b, RS_SMALL);
	for (size_t i = 0; i < RS_COUNT(sizes); i++) {
		if (i >= RS_COUNT(sizes) / 2)
			rs_receive(b, received[i], RS_LARGE, 1);
		rs_expect_message(b, received[i], sent[i], sizes[i]);
		rs_expect_done(a, sent[i]);
	}
}

RS_TEST(deep_queues_match_in_reverse)
{
	size_t depth = rs_test_scale(10000, 200000);
	uint64_t *words = rs_bytes_blank(depth * sizeof(*words));

	setenv("FI_RIPSTOP_UNEXPECTED_HEADERS", "256M", 1);
	RS_PAIR(a, b);

	for (size_t i = 0; i < depth; i++)
		rs_receive(b, &words[i], sizeof(*words), i);
	for (size_t i = depth; i--;)
		inject_word(a, i, i);
	for (size_t i = depth; i--;)
		EXPECT_WORD(b, &words[i], i);

	for (size_t i = 0; i < depth; i++)
		inject_word(a, i, ~i);
	rs_expect_arrival(b, depth - 1);
	for (size_t i = depth; i--;) {
		rs_receive(b, &words[i], sizeof(*words), i);
		EXPECT_WORD(b, &words[i], ~i);
	}
}

RS_TEST(directed_receive_takes_only_its_source)
{
	RS_PAIR(a, b);
	struct rs_node *c = RS_NODE();
	fi_addr_t from_a = b->peer, from_c = rs_node_insert(b, c);
	uint64_t *word = receive_word(b, from_c, 1, 0), untagged = 0;

	rs_node_insert(c, b);
	RS_POST(fi_recv(b->ep, &untagged, 8, NULL, from_c, &untagged));
	RS_POST(fi_inject(a->ep, &(uint64_t){ 9 }, 8, a->peer));
	inject_word(a, 1, 10);
	rs_expect_arrival(b, 1);
	rs_expect_quiet(b);

	RS_POST(fi_inject(c->ep, &(uint64_t){ 19 }, 8, c->peer));
	inject_word(c, 1, 20);
	inject_word(c, 1, 21);
	assert_int_equal(EXPECT_WORD(b, &untagged, 19).source, from_c);
	assert_int_equal(EXPECT_WORD(b, word, 20).source, from_c);
	EXPECT_WORD(b, receive_word(b, from_c, 0, ANY_TAG), 21);
	assert_int_equal(EXPECT_WORD(b, receive_word(b, from_a, 1, 0), 10).source, from_a);
}

RS_TEST(source_is_ignored_without_the_directed_capability)
{
	RS_PAIR(a, b, .without_caps = FI_DIRECTED_RECV);
	uint64_t *word = receive_word(b, rs_node_insert(b, b), 1, 0);

	inject_word(a, 1, 10);
	EXPECT_WORD(b, word, 10);
}

RS_TEST(sender_is_unknown_until_it_is_inserted)
{
	struct rs_node *a = RS_NODE(), *b = RS_NODE();
	fi_addr_t source;

	rs_node_insert(b, b);
	rs_node_insert(a, b);
	RS_EACH_SIZE(size)
		assert_int_equal(rs_exchange(a, b, size).source, FI_ADDR_NOTAVAIL);
	inject_word(a, 1, 10);
	rs_expect_arrival(b, 1);
	source = rs_node_insert(b, a);
	assert_int_equal(EXPECT_WORD(b, receive_word(b, source, 1, 0), 10).source, source);
	rs_exchange(b, a, RS_SMALL);
}

RS_TEST(peek_that_misses_is_an_error_and_does_not_stay)
{
	RS_PAIR(a, b);
	struct fi_context context;

	inject_word(a, 2, 20);
	rs_expect_arrival(b, 2);
	rs_peek(b, 1, 0, &context);
	rs_expect_error(b, &context, FI_RIPSTOP_CAUSE_NO_MESSAGE);
	rs_peek(b, 1, FI_CLAIM, &context);
	rs_expect_error(b, &context, FI_RIPSTOP_CAUSE_NO_MESSAGE);
	inject_word(a, 1, 10);
	EXPECT_WORD(b, receive_word(b, FI_ADDR_UNSPEC, 1, 0), 10);
}

RS_TEST(peek_describes_a_message_and_leaves_it)
{
	RS_PAIR(a, b);

	RS_EACH_SIZE(size) {
		void *bytes = rs_bytes_random(size);

		RS_POST(fi_tsenddata(a->ep, bytes, size, NULL, 77, a->peer, 4, bytes));
		for (int i = 0; i < 2; i++) {
			struct rs_completion peeked = rs_expect_arrival(b, 4);

			assert_int_equal(peeked.entry.flags,
					 FI_RECV | FI_TAGGED | FI_REMOTE_CQ_DATA);
			assert_int_equal(peeked.entry.len, size);
			assert_int_equal(peeked.entry.tag, 4);
			assert_int_equal(peeked.entry.data, 77);
			assert_int_equal(peeked.source, b->peer);
		}
		rs_expect_next(b, 4, bytes, size);
		rs_expect_done(a, bytes);
	}
}

static void claim(struct rs_node *node, uint64_t tag, size_t size, struct fi_context *context)
{
	rs_expect_arrival(node, tag);
	rs_peek(node, tag, FI_CLAIM, context);
	assert_int_equal(rs_expect_done(node, context).entry.len, size);
}

/* Open MPI passes no address and no tag here: the context alone names the message. */
static void *fetch_claimed(struct rs_node *node, size_t room, struct fi_context *context,
			   uint64_t flags)
{
	struct iovec iov = { rs_bytes_blank(room), room };
	struct fi_msg_tagged message = { .msg_iov = &iov, .iov_count = 1, .context = context };

	RS_POST(fi_trecvmsg(node->ep, &message, FI_CLAIM | flags));
	return iov.iov_base;
}

RS_TEST(claimed_message_goes_only_to_its_context)
{
	RS_PAIR(a, b);

	RS_EACH_SIZE(size) {
		struct fi_context contexts[2];
		void *sent[3];

		for (size_t i = 0; i < 3; i++) {
			sent[i] = rs_bytes_random(size);
			rs_send(a, sent[i], size, 4, 0);
		}
		claim(b, 4, size, &contexts[0]);
		claim(b, 4, size, &contexts[1]);
		rs_expect_next(b, 4, sent[2], size);
		for (size_t i = 2; i--;) {
			void *bytes = fetch_claimed(b, size, &contexts[i], 0);

			assert_int_equal(rs_expect_done(b, &contexts[i]).entry.tag, 4);
			rs_bytes_expect(bytes, sent[i], size);
		}
		for (size_t i = 0; i < 3; i++)
			rs_expect_done(a, sent[i]);
	}
}

RS_TEST(claimed_message_can_be_truncated)
{
	RS_PAIR(a, b);

	RS_EACH_SIZE(size) {
		void *sent = rs_bytes_random(size), *bytes;
		struct fi_context context;

		rs_send(a, sent, size, 4, 0);
		claim(b, 4, size, &context);
		bytes = fetch_claimed(b, size - 7, &context, 0);
		assert_int_equal(
			rs_expect_error(b, &context, FI_RIPSTOP_CAUSE_TRUNCATED).entry.olen, 7);
		rs_bytes_expect(bytes, sent, size - 7);
		rs_expect_done(a, sent);
	}
}

RS_TEST(discarded_message_is_gone_and_its_send_completes)
{
	RS_PAIR(a, b);

	RS_EACH_SIZE(size) {
		void *peeked = rs_bytes_random(size), *claimed = rs_bytes_random(size), *untouched;
		struct fi_context context;

		rs_send(a, peeked, size, 4, FI_MATCH_COMPLETE);
		rs_send(a, claimed, size, 4, 0);
		inject_word(a, 4, 10);
		rs_expect_arrival(b, 4);
		rs_peek(b, 4, FI_DISCARD, &context);
		rs_expect_done(b, &context);
		rs_expect_done(a, peeked);

		claim(b, 4, size, &context);
		untouched = fetch_claimed(b, size, &context, FI_DISCARD);
		rs_expect_done(b, &context);
		rs_expect_done(a, claimed);
		rs_bytes_expect_blank(untouched, size);
		EXPECT_WORD(b, receive_word(b, FI_ADDR_UNSPEC, 4, 0), 10);
	}
}

RS_TEST(canceled_receive_ends_in_an_error_and_takes_nothing)
{
	RS_PAIR(a, b);
	uint64_t *canceled[] = { receive_word(b, b->peer, 1, 0),
				 receive_word(b, FI_ADDR_UNSPEC, 0, ANY_TAG), rs_bytes_blank(8) };
	uint64_t *kept = receive_word(b, FI_ADDR_UNSPEC, 1, 0);

	RS_POST(fi_recv(b->ep, canceled[2], 8, NULL, FI_ADDR_UNSPEC, canceled[2]));
	for (size_t i = RS_COUNT(canceled); i--;) {
		RS_OK(fi_cancel(&b->ep->fid, canceled[i]));
		assert_int_equal(
			rs_expect_error(b, canceled[i], FI_RIPSTOP_CAUSE_CANCELED).entry.flags,
			FI_RECV | (i == 2 ? FI_MSG : FI_TAGGED));
	}
	RS_POST(fi_inject(a->ep, &(uint64_t){ 9 }, 8, a->peer));
	inject_word(a, 1, 10);
	EXPECT_WORD(b, kept, 10);
	for (size_t i = 0; i < RS_COUNT(canceled); i++)
		rs_bytes_expect_blank(canceled[i], 8);

	/* Too late for this one, which has had its completion. */
	fi_cancel(&b->ep->fid, kept);
	rs_expect_quiet(b);
}

RS_TEST(cancel_takes_one_of_two_receives_with_the_same_context)
{
	RS_PAIR(a, b);
	uint64_t *word = receive_word(b, FI_ADDR_UNSPEC, 1, 0);

	rs_receive(b, word, sizeof(*word), 1);
	RS_OK(fi_cancel(&b->ep->fid, word));
	rs_expect_error(b, word, FI_RIPSTOP_CAUSE_CANCELED);
	inject_word(a, 1, 10);
	EXPECT_WORD(b, word, 10);
}

RS_TEST(cancel_that_races_with_a_large_message_loses_nothing)
{
	void *sent = rs_bytes_random(RS_LARGE);
	RS_PAIR(a, b);

	rs_exchange(a, b, RS_SMALL);
	for (int polls = 0; polls < 6; polls++) {
		void *bytes = rs_bytes_blank(RS_LARGE);
		struct rs_completion completion;

		rs_receive(b, bytes, RS_LARGE, 1);
		rs_send(a, sent, RS_LARGE, 1, 0);
		for (int i = 0; i < polls; i++)
			rs_node_poll_all();
		fi_cancel(&b->ep->fid, bytes);
		completion = rs_completion_take(b, bytes);
		if (completion.entry.err) {
			rs_completion_expect(&completion, FI_RIPSTOP_CAUSE_CANCELED);
			rs_expect_next(b, 1, sent, RS_LARGE);
			rs_bytes_expect_blank(bytes, RS_LARGE);
		} else {
			rs_bytes_expect(bytes, sent, RS_LARGE);
		}
		rs_expect_done(a, sent);
	}
}
