/* rma.c: reads and writes: their variants, their events and their order. */
#include "rig/rig.h"

#define DATA 0xfedcba9876543210ULL
#define MAX_PIECES 16

enum variant {
	PLAIN,
	VECTOR,
	DESCRIBED,
	WITH_DATA,
	INJECTED,
	INJECTED_WITH_DATA,
	VARIANT_COUNT
};

struct transfer {
	struct iovec local[MAX_PIECES];
	size_t local_count;
	/* Each remote piece is a region of its own. */
	struct iovec memory[MAX_PIECES];
	struct fi_rma_iov remote[MAX_PIECES];
	size_t remote_count;
};

static size_t at_most(size_t value, size_t limit)
{
	return value < limit ? value : limit;
}

static struct transfer plan(struct rs_node *a, struct rs_node *b, enum variant variant, size_t size)
{
	struct transfer transfer = { .local_count = 1, .remote_count = 1 };

	rs_test_note("variant %d with %zu bytes", variant, size);
	if (variant == VECTOR || variant == DESCRIBED)
		transfer.local_count = at_most(a->info->tx_attr->iov_limit, MAX_PIECES);
	if (variant == DESCRIBED)
		transfer.remote_count = at_most(a->info->tx_attr->rma_iov_limit, MAX_PIECES);
	rs_bytes_scatter(transfer.local, transfer.local_count, size);
	rs_bytes_cut(transfer.memory, transfer.remote_count, rs_bytes_blank(size), size);
	for (size_t i = 0; i < transfer.remote_count; i++) {
		size_t length = transfer.memory[i].iov_len;
		struct rs_region region = rs_region_open_blank(b, 5 + length);

		transfer.memory[i].iov_base = region.bytes + 5;
		transfer.remote[i] = (struct fi_rma_iov){ 5, length, region.start.key };
	}
	return transfer;
}

/* Returns the same bytes in one buffer. */
static void *randomize(const struct iovec *pieces, size_t count)
{
	for (size_t i = 0; i < count; i++)
		memcpy(pieces[i].iov_base, rs_bytes_random(pieces[i].iov_len), pieces[i].iov_len);
	return rs_bytes_gather(pieces, count);
}

static ssize_t post(struct rs_node *node, bool writing, enum variant variant, struct transfer *it)
{
	struct fi_msg_rma message = { it->local,  NULL,	      it->local_count,
				      node->peer, it->remote, it->remote_count,
				      it,	  0 };
	uint64_t at = it->remote[0].addr, key = it->remote[0].key;
	size_t size = it->local[0].iov_len, count = it->local_count;
	void *bytes = it->local[0].iov_base;
	struct fid_ep *ep = node->ep;
	fi_addr_t peer = node->peer;

	switch (variant) {
	case PLAIN:
		return writing ? fi_write(ep, bytes, size, NULL, peer, at, key, it)
			       : fi_read(ep, bytes, size, NULL, peer, at, key, it);
	case VECTOR:
		return (writing ? fi_writev : fi_readv)(ep, it->local, NULL, count, peer, at, key,
							it);
	case DESCRIBED:
		return (writing ? fi_writemsg : fi_readmsg)(ep, &message, 0);
	case WITH_DATA:
		return fi_writedata(ep, bytes, size, NULL, DATA, peer, at, key, it);
	case INJECTED:
		return fi_inject_write(ep, bytes, size, peer, at, key);
	default:
		return fi_inject_writedata(ep, bytes, size, DATA, peer, at, key);
	}
}

static void write_once(struct rs_node *a, struct rs_node *b, enum variant variant, size_t size)
{
	struct transfer transfer = plan(a, b, variant, size);
	void *expected = randomize(transfer.local, transfer.local_count);

	RS_POST(post(a, true, variant, &transfer));
	if (variant >= INJECTED)
		memset(transfer.local[0].iov_base, 0, size);
	if (variant == WITH_DATA || variant == INJECTED_WITH_DATA) {
		struct fi_cq_err_entry entry = rs_expect_done(b, NULL).entry;

		assert_int_equal(entry.flags, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
		assert_int_equal(entry.data, DATA);
		rs_bytes_expect(transfer.memory[0].iov_base, expected, size);
	}
	if (variant < INJECTED)
		assert_int_equal(rs_expect_done(a, &transfer).entry.flags, FI_RMA | FI_WRITE);
	else
		RS_UNTIL(!memcmp(transfer.memory[0].iov_base, expected, size));
	rs_bytes_expect(rs_bytes_gather(transfer.memory, transfer.remote_count), expected, size);
}

static void read_once(struct rs_node *a, struct rs_node *b, enum variant variant, size_t size)
{
	struct transfer transfer = plan(a, b, variant, size);
	void *expected = randomize(transfer.memory, transfer.remote_count);

	RS_POST(post(a, false, variant, &transfer));
	assert_int_equal(rs_expect_done(a, &transfer).entry.flags, FI_RMA | FI_READ);
	rs_bytes_expect(rs_bytes_gather(transfer.local, transfer.local_count), expected, size);
}

static void try_all_variants(struct rs_node *a, struct rs_node *b)
{
	/* Nothing here may use it up. */
	RS_POST(fi_recv(b->ep, rs_bytes_blank(8), 8, NULL, FI_ADDR_UNSPEC, b));
	for (enum variant variant = PLAIN; variant < VARIANT_COUNT; variant++) {
		const size_t sizes[] = { 1, RS_SMALL,
					 variant < INJECTED ? 700001
							    : a->info->tx_attr->inject_size };

		for (size_t i = 0; i < RS_COUNT(sizes); i++) {
			write_once(a, b, variant, sizes[i]);
			if (variant <= DESCRIBED)
				read_once(a, b, variant, sizes[i]);
		}
	}
}

RS_TEST_BULK(every_variant_moves_its_bytes)
{
	RS_PAIR(a, b, .caps = FI_RMA);

	try_all_variants(a, b);
}

RS_TEST(every_variant_works_on_ones_own_memory)
{
	struct rs_node *node = RS_NODE(.caps = FI_RMA);

	rs_node_insert(node, node);
	try_all_variants(node, node);
	rs_expect_refusal(node, (struct rs_remote){ 404, 0 }, 8, FI_RIPSTOP_CAUSE_BAD_KEY);
}

RS_TEST(transfer_beyond_a_stated_limit_is_refused)
{
	RS_PAIR(a, b, .caps = FI_RMA);
	size_t size = a->info->tx_attr->inject_size + 1,
	       count = a->info->tx_attr->rma_iov_limit + 1;
	struct rs_region region = rs_region_open_blank(b, size + count);
	struct fi_rma_iov *remote = rs_bytes_blank(count * sizeof(*remote));
	struct iovec local = { rs_bytes_random(size + count), count };
	struct fi_msg_rma message = { &local, NULL, 1, a->peer, remote, count, NULL, 0 };

	for (size_t i = 0; i < count; i++)
		remote[i] = (struct fi_rma_iov){ i, 1, region.start.key };
	RS_RETURNS(-FI_EINVAL, fi_writemsg(a->ep, &message, 0));
	RS_RETURNS(-FI_EMSGSIZE,
		   fi_inject_write(a->ep, local.iov_base, size, a->peer, 0, region.start.key));
	rs_exchange(a, b, RS_SMALL);
	rs_bytes_expect_blank(region.bytes, size + count);
}

RS_TEST(endpoint_that_did_not_ask_for_rma_takes_none)
{
	struct rs_node *a = RS_NODE(.caps = FI_RMA), *home = RS_NODE(.caps = FI_RMA);
	struct rs_region region = rs_region_open_blank(home, RS_SMALL);

	rs_node_insert(a, RS_NODE(.beside = home));
	rs_expect_refusal(a, region.start, RS_SMALL, FI_RIPSTOP_CAUSE_NO_RECEIVER);
	rs_bytes_expect_blank(region.bytes, RS_SMALL);
}

static void offer_memory_and_sleep(struct rs_child *parent)
{
	struct rs_node *node = RS_NODE(.caps = RS_ONE_SIDED);
	struct rs_region region = rs_region_open_blank(node, RS_LARGE);
	void *expected = rs_bytes_blank(RS_LARGE);

	node->away = true;
	rs_child_introduce(parent, node);
	rs_child_tell(parent, &region.start, sizeof(region.start));
	rs_child_meet(parent);
	rs_bytes_fill(expected, RS_LARGE, 1);
	++*(uint64_t *)expected;
	rs_bytes_expect(region.bytes, expected, RS_LARGE);
}

RS_TEST_BULK(target_that_makes_no_call_is_served_by_its_keeper)
{
	struct rs_child child = rs_child_start(offer_memory_and_sleep);
	struct rs_node *node = RS_NODE(.caps = RS_ONE_SIDED);
	uint64_t *written = rs_bytes_blank(RS_LARGE), *read = rs_bytes_blank(RS_LARGE), before;
	struct rs_remote remote;

	rs_child_introduce(&child, node);
	rs_child_hear(&child, &remote, sizeof(remote));
	rs_bytes_fill(written, RS_LARGE, 1);
	rs_write(node, written, RS_LARGE, remote, 0);
	rs_expect_done(node, written);
	rs_increment(node, &before, remote);
	rs_expect_done(node, &before);
	assert_int_equal(before, written[0]++);
	rs_read(node, read, RS_LARGE, remote, 0);
	rs_expect_done(node, read);
	rs_bytes_expect(read, written, RS_LARGE);
	rs_child_meet(&child);
	rs_child_join(&child);
}

enum step {
	READ,
	WRITE
};

/*
 * A long first operation, and a short second one on its last bytes, which would win a race.
 * Each must see the memory as it would if they ran one after the other.
 */
static void race(struct rs_node *a, struct rs_node *b, enum step first, enum step second,
		 uint64_t flags)
{
	const size_t tail = RS_LARGE - RS_SMALL;
	uint8_t *old = rs_bytes_random(RS_LARGE), *bulk = rs_bytes_random(RS_LARGE);
	uint8_t *end = rs_bytes_random(RS_SMALL), *expected;
	struct rs_region region =
		rs_region_open(b, rs_bytes_copy(old, RS_LARGE), RS_LARGE, RS_READ_WRITE);

	expected = rs_bytes_copy(first == WRITE ? bulk : old, RS_LARGE);
	if (first == WRITE)
		rs_write(a, bulk, RS_LARGE, region.start, 0);
	else
		rs_read(a, bulk, RS_LARGE, region.start, 0);
	if (second == WRITE)
		rs_write(a, end, RS_SMALL, rs_region_at(&region, tail), flags);
	else
		rs_read(a, end, RS_SMALL, rs_region_at(&region, tail), flags);
	rs_expect_done(a, end);
	rs_expect_done(a, bulk);
	rs_bytes_expect(bulk, expected, RS_LARGE);
	if (second == WRITE)
		memcpy(expected + tail, end, RS_SMALL);
	rs_bytes_expect(end, expected + tail, RS_SMALL);
	rs_bytes_expect(region.bytes, expected, RS_LARGE);
}

RS_TEST_BULK(each_ordering_bit_keeps_its_pair_in_order)
{
	const struct {
		uint64_t order;
		enum step first, second;
	} cases[] = {
		{ FI_ORDER_WAW, WRITE, WRITE }, { FI_ORDER_RMA_WAW, WRITE, WRITE },
		{ FI_ORDER_RAW, WRITE, READ },	{ FI_ORDER_RMA_RAW, WRITE, READ },
		{ FI_ORDER_WAR, READ, WRITE },	{ FI_ORDER_RMA_WAR, READ, WRITE },
	};

	for (size_t i = 0; i < RS_COUNT(cases); i++) {
		rs_test_note("with %s", fi_tostr(&cases[i].order, FI_TYPE_MSG_ORDER));
		RS_PAIR(a, b, .caps = FI_RMA, .order = cases[i].order);

		race(a, b, cases[i].first, cases[i].second, 0);
	}
}

RS_TEST_BULK(fence_orders_what_no_bit_does)
{
	RS_PAIR(a, b, .caps = FI_RMA | FI_FENCE);

	race(a, b, WRITE, WRITE, FI_FENCE);
	race(a, b, WRITE, READ, FI_FENCE);
	race(a, b, READ, WRITE, FI_FENCE);
}

RS_TEST_BULK(message_after_a_write_finds_its_data_in_place)
{
	for (int fenced = 0; fenced < 2; fenced++) {
		RS_PAIR(a, b, .caps = FI_RMA | FI_FENCE, .order = fenced ? 0 : FI_ORDER_SAW);
		struct rs_region region = rs_region_open_blank(b, RS_LARGE);
		void *bytes = rs_bytes_random(RS_LARGE);
		char *notice = "written";

		rs_write(a, bytes, RS_LARGE, region.start, 0);
		rs_send(a, notice, 8, 1, fenced ? FI_FENCE : 0);
		rs_expect_next(b, 1, notice, 8);
		rs_bytes_expect(region.bytes, bytes, RS_LARGE);
		rs_expect_done(a, bytes);
		rs_expect_done(a, notice);
	}
}

RS_TEST(fence_holds_later_operations_to_its_peer_and_they_can_be_canceled)
{
	RS_PAIR(a, b, .caps = FI_RMA | FI_FENCE);
	struct rs_region region = rs_region_open_blank(b, 3);
	uint8_t *bytes = rs_bytes_random(RS_LARGE);

	/* This one cannot finish until b receives it, so the rest cannot start. */
	rs_send(a, bytes, 1, 1, FI_MATCH_COMPLETE);
	rs_write(a, bytes + 1, 1, rs_region_at(&region, 0), FI_FENCE);
	rs_write(a, bytes + 2, 1, rs_region_at(&region, 1), 0);
	rs_read(a, bytes + 3, 1, rs_region_at(&region, 2), 0);
	rs_send(a, bytes + 4, RS_MIB, 2, 0);
	rs_send(a, bytes + 5, RS_MIB, 2, 0);
	rs_expect_arrival(b, 1);
	rs_expect_quiet(a);
	rs_bytes_expect_blank(region.bytes, 3);
	rs_node_insert(a, a);
	rs_exchange(a, a, RS_SMALL);

	for (size_t i = 2; i <= 4; i++) {
		RS_OK(fi_cancel(&a->ep->fid, bytes + i));
		rs_expect_error(a, bytes + i, FI_RIPSTOP_CAUSE_CANCELED);
	}
	rs_expect_next(b, 1, bytes, 1);
	rs_expect_next(b, 2, bytes + 5, RS_MIB);
	rs_expect_done(a, bytes);
	rs_expect_done(a, bytes + 1);
	rs_expect_done(a, bytes + 5);
	assert_int_equal(region.bytes[0], bytes[1]);
	rs_bytes_expect_blank(region.bytes + 1, 2);
}

/* In the next two, the keeper writes while this thread watches the memory as a program would. */

RS_TEST(aligned_word_is_never_seen_torn)
{
	RS_PAIR(a, b, .caps = FI_RMA);
	struct rs_region region = rs_region_open_blank(b, 8);
	uint64_t seen = 0xeeeeeeeeeeeeeeee;

	b->away = true;
	for (size_t round = 0; round < rs_test_scale(300, 20000); round++) {
		uint64_t old = seen, word = ~old;
		struct rs_wait wait = { 0 };

		RS_POST(fi_inject_write(a->ep, &word, 8, a->peer, 0, region.start.key));
		for (size_t looks = 1; seen == old; looks++) {
			seen = __atomic_load_n((uint64_t *)region.bytes, __ATOMIC_RELAXED);
			if (looks % 256 == 0)
				rs_wait_step(&wait, "the word to change");
		}
		assert_int_equal(seen, word);
	}
}

RS_TEST_BULK(flag_is_never_seen_before_its_data)
{
	RS_PAIR(a, b, .caps = FI_RMA, .order = FI_ORDER_WAW, .data_order = true);
	struct rs_region data = rs_region_open_blank(b, RS_LARGE),
			 flag = rs_region_open_blank(b, 8);
	uint8_t *bytes = rs_bytes_blank(RS_LARGE);

	for (uint64_t round = 0; round < rs_test_scale(24, 600); round++) {
		size_t size = RS_LARGE >> round % 12;

		b->away = round / 12 % 2;
		rs_bytes_fill(bytes, size, round);
		rs_write(a, bytes, size, data.start, 0);
		RS_POST(fi_inject_write(a->ep, &round, 8, a->peer, 0, flag.start.key));
		RS_UNTIL(__atomic_load_n((uint64_t *)flag.bytes, __ATOMIC_ACQUIRE) == round);
		/* The end first, as it is the last to arrive. */
		rs_bytes_expect(data.bytes + size - 8, bytes + size - 8, 8);
		rs_bytes_expect(data.bytes, bytes, size);
		rs_expect_done(a, bytes);
	}
}
