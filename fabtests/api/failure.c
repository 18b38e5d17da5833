/* failure.c: connections that are reset, and peers that die, stall or were never there. */
#include "rig/rig.h"

#define WINDOW 32

static void expect_failovers(void)
{
	rs_node_finish_all();
	assert_true(rs_test_count_lines(" failovers=") > rs_test_count_lines(" failovers=0"));
}

/* Lets the traffic get some way, and then cuts it. */
static size_t reset_midway(uint64_t *state)
{
	for (size_t polls = rs_random_below(state, 4); polls; polls--)
		rs_node_poll_all();
	return rs_process_reset_connections();
}

RS_TEST_ON(RS_NETWORKS, messages_arrive_once_and_in_order_across_resets)
{
	const size_t limits[] = { 16, 300, 20000, 400000 }, room = 400000;
	setenv("FI_RIPSTOP_REPORT", "1", 1);
	RS_PAIR(a, b);
	uint8_t *pool = rs_bytes_random(2 * room), *received = rs_bytes_blank(WINDOW * room);
	uint64_t state = 1;
	size_t resets = 0;

	rs_exchange(a, b, RS_SMALL);
	for (size_t round = 0; round < rs_test_scale(16, 300); round++) {
		struct rs_node *from = round % 3 ? a : b, *to = round % 3 ? b : a;
		struct iovec sent[WINDOW];

		rs_test_note("in round %zu", round);
		for (size_t i = 0; i < WINDOW; i++) {
			sent[i].iov_base =
				pool + rs_random_below(&state, room / WINDOW) * WINDOW + i;
			sent[i].iov_len =
				rs_random_below(&state, limits[rs_random_below(&state, 4)]);
			rs_receive(to, received + i * room, room, 1);
			rs_send(from, sent[i].iov_base, sent[i].iov_len, 1,
				i % 4 ? 0 : FI_DELIVERY_COMPLETE);
			if (i == WINDOW / 2 || i == WINDOW - 1)
				resets += reset_midway(&state);
		}
		for (size_t i = 0; i < WINDOW; i++) {
			rs_expect_message(to, received + i * room, sent[i].iov_base,
					  sent[i].iov_len);
			rs_expect_done(from, sent[i].iov_base);
		}
	}
	/* A duplicate would match one of these. */
	rs_receive(a, received, room, 1);
	rs_receive(b, received, room, 1);
	rs_expect_quiet(b);
	assert_true(resets > 0);
	expect_failovers();
}

RS_TEST_ON(RS_NETWORKS, injects_are_replayed_after_a_reset_with_no_further_call)
{
	RS_PAIR(a, b);

	for (int round = 0; round < 4; round++) {
		a->away = false;
		rs_exchange(a, b, RS_SMALL);
		a->away = true;
		for (uint64_t i = 0; i < 100; i++)
			RS_POST(fi_tinject(a->ep, &i, sizeof(i), a->peer, 1));
		assert_true(rs_process_reset_connections() > 0);
		for (uint64_t i = 0; i < 100; i++)
			rs_expect_next(b, 1, &i, sizeof(i));
	}
}

RS_TEST_ON(RS_NETWORKS, one_sided_operations_take_effect_once_across_resets)
{
	const size_t size = 300000;
	setenv("FI_RIPSTOP_REPORT", "1", 1);
	RS_PAIR(a, b, .caps = RS_ONE_SIDED, .order = FI_ORDER_ATOMIC_WAW | FI_ORDER_ATOMIC_RAW);
	uint64_t *total = memset(rs_bytes_blank(8), 0, 8), expected = 0, state = 1;
	struct rs_region word = rs_region_open(b, total, 8, RS_READ_WRITE);
	struct rs_region target = rs_region_open_blank(b, size);
	struct rs_region source = rs_region_open(b, rs_bytes_random(size), size, FI_REMOTE_READ);
	uint8_t *written = rs_bytes_blank(size), *read = rs_bytes_blank(size);

	rs_exchange(a, b, RS_SMALL);
	for (size_t round = 0; round < rs_test_scale(16, 300); round++) {
		uint64_t before[WINDOW];

		rs_bytes_fill(written, size, round);
		memset(read, RS_BLANK, size);
		rs_write(a, written, size, target.start, 0);
		for (size_t i = 0; i < WINDOW; i++)
			rs_increment(a, &before[i], word.start);
		rs_read(a, read, size, source.start, 0);
		reset_midway(&state);
		for (size_t i = 0; i < WINDOW; i++) {
			rs_expect_done(a, &before[i]);
			assert_int_equal(before[i], expected++);
		}
		rs_expect_done(a, written);
		rs_expect_done(a, read);
		rs_bytes_expect(target.bytes, written, size);
		rs_bytes_expect(read, source.bytes, size);
	}
	assert_int_equal(*total, expected);
	expect_failovers();
}

RS_TEST_ON(RS_NETWORKS, connected_endpoint_outlives_a_reset)
{
	RS_PAIR(a, b, .type = FI_EP_MSG);
	struct fi_eq_cm_entry entry;
	uint32_t type;

	for (int round = 0; round < 2; round++) {
		rs_exchange(a, b, RS_SMALL);
		assert_true(rs_process_reset_connections() > 0);
		rs_exchange(b, a, RS_LARGE);
	}
	RS_RETURNS(-FI_EAGAIN, fi_eq_read(a->eq, &type, &entry, sizeof(entry), 0));
	RS_RETURNS(-FI_EAGAIN, fi_eq_read(b->eq, &type, &entry, sizeof(entry), 0));
}

enum {
	GREETING,
	OFFER,
	UNANSWERED
};

/* Sends a word that arrives whole and a large message that cannot, and waits to be killed. */
static void offer_and_linger(struct rs_child *parent)
{
	struct rs_node *node = RS_NODE();

	rs_child_introduce(parent, node);
	RS_POST(fi_tinject(node->ep, "hello", 6, node->peer, GREETING));
	rs_send(node, rs_bytes_blank(RS_LARGE), RS_LARGE, OFFER, 0);
	rs_child_linger();
}

static struct rs_completion peek_at_peer(struct rs_node *node, uint64_t tag)
{
	struct fi_context context;
	struct fi_msg_tagged message = { .addr = node->peer, .tag = tag, .context = &context };

	RS_POST(fi_trecvmsg(node->ep, &message, FI_PEEK | FI_COMPLETION));
	return rs_completion_take(node, &context);
}

RS_TEST(peek_at_a_dead_peer_finds_what_came_and_is_an_error_otherwise)
{
	struct rs_child child = rs_child_start(offer_and_linger);
	struct rs_node *node = RS_NODE();

	rs_child_introduce(&child, node);
	rs_expect_arrival(node, OFFER);
	assert_int_equal(peek_at_peer(node, UNANSWERED).entry.err, FI_ENOMSG);
	rs_child_kill(&child);
	RS_UNTIL(peek_at_peer(node, UNANSWERED).entry.prov_errno == FI_RIPSTOP_CAUSE_PEER_DIED);
	assert_int_equal(peek_at_peer(node, GREETING).entry.err, 0);
}

RS_TEST(death_of_a_peer_ends_its_operations_and_no_others)
{
	const enum fi_ripstop_cause died = FI_RIPSTOP_CAUSE_PEER_DIED;
	struct rs_child child = rs_child_start(offer_and_linger);
	RS_PAIR(node, bystander);
	fi_addr_t alive = node->peer;
	uint8_t *bytes = rs_bytes_random(RS_LARGE), *offered = rs_bytes_blank(RS_LARGE);
	uint8_t directed, from_anybody;

	rs_child_introduce(&child, node);
	rs_expect_arrival(node, OFFER);
	rs_child_stop(&child);
	rs_send(node, bytes, RS_LARGE, UNANSWERED, 0);
	rs_send(node, bytes + 1, 1, UNANSWERED, FI_MATCH_COMPLETE);
	rs_send(node, bytes + 2, 1, UNANSWERED, FI_DELIVERY_COMPLETE);
	RS_POST(fi_trecv(node->ep, &directed, 1, NULL, node->peer, UNANSWERED, 0, &directed));
	rs_receive(node, &from_anybody, 1, UNANSWERED);
	rs_child_kill(&child);
	rs_receive(node, offered, RS_LARGE, OFFER);

	for (size_t i = 0; i < 3; i++)
		assert_int_equal(rs_expect_error(node, bytes + i, died).entry.flags,
				 FI_SEND | FI_TAGGED);
	rs_expect_error(node, &directed, died);
	rs_expect_error(node, offered, died);
	rs_expect_next(node, GREETING, "hello", 6);
	rs_send(node, bytes, 1, UNANSWERED, 0);
	rs_expect_error(node, bytes, died);

	RS_POST(fi_tinject(bystander->ep, "!", 1, bystander->peer, UNANSWERED));
	assert_int_equal(rs_expect_message(node, &from_anybody, "!", 1).source, alive);
}

/* Offers memory, and leaves behind a forked child that must not keep its sockets alive. */
static void serve_and_fork(struct rs_child *parent)
{
	struct rs_node *node = RS_NODE(.caps = RS_ONE_SIDED);
	struct rs_region region = rs_region_open_blank(node, RS_LARGE);
	pid_t pid;
	char none;

	rs_child_introduce(parent, node);
	rs_child_tell(parent, &region.start, sizeof(region.start));
	rs_child_meet(parent);
	pid = fork();
	RS_REQUIRE(pid >= 0);
	/* It lives until the test closes its end of the line. */
	if (!pid)
		_exit(read(parent->socket, &none, 1) != 0);
	rs_child_tell(parent, &pid, sizeof(pid));
	rs_child_linger();
}

RS_TEST(death_ends_one_sided_operations_though_a_forked_child_lives_on)
{
	struct rs_child child = rs_child_start(serve_and_fork);
	struct rs_node *node = rs_node_open_disabled(RS_OPTIONS(.caps = RS_ONE_SIDED));
	struct fid_cntr *counter = rs_node_add_counter(node, FI_READ | FI_WRITE);
	uint64_t *words = rs_bytes_blank(RS_LARGE);
	int line = dup(child.socket);
	struct rs_remote remote;
	pid_t orphan;

	RS_OK(fi_enable(node->ep));
	rs_child_introduce(&child, node);
	rs_child_hear(&child, &remote, sizeof(remote));
	rs_increment(node, words, remote);
	rs_expect_done(node, words);
	rs_child_meet(&child);
	rs_child_hear(&child, &orphan, sizeof(orphan));

	rs_child_stop(&child);
	rs_increment(node, words, remote);
	rs_read(node, words + 1, 8, remote, 0);
	rs_write(node, words + 2, RS_MIB, remote, 0);
	rs_child_kill(&child);
	for (size_t i = 0; i < 3; i++)
		rs_expect_error(node, words + i, FI_RIPSTOP_CAUSE_PEER_DIED);
	assert_int_equal(fi_cntr_read(counter), 1);
	assert_int_equal(fi_cntr_readerr(counter), 3);
	RS_OK(kill(orphan, 0));
	close(line);
}

static void echo_large(struct rs_child *parent)
{
	struct rs_node *node = RS_NODE();
	void *bytes = rs_bytes_blank(RS_LARGE);

	rs_child_introduce(parent, node);
	for (int round = 0; round < 2; round++) {
		rs_receive(node, bytes, RS_LARGE, 1);
		rs_expect_done(node, bytes);
		rs_send(node, bytes, RS_LARGE, 1, 0);
		rs_expect_done(node, bytes);
	}
}

RS_TEST(peer_that_is_stopped_past_the_timeout_is_not_dead)
{
	setenv("FI_RIPSTOP_PEER_TIMEOUT", "1s", 1);
	struct rs_child child = rs_child_start(echo_large);
	struct rs_node *node = RS_NODE();

	rs_child_introduce(&child, node);
	for (int stopped = 0; stopped < 2; stopped++) {
		void *bytes = rs_bytes_random(RS_LARGE);

		if (stopped)
			rs_child_stop(&child);
		rs_send(node, bytes, RS_LARGE, 1, 0);
		if (stopped) {
			rs_wait_for(1500);
			rs_expect_quiet(node);
			RS_OK(kill(child.pid, SIGCONT));
		}
		rs_expect_next(node, 1, bytes, RS_LARGE);
		rs_expect_done(node, bytes);
	}
	rs_child_join(&child);
}

RS_TEST(peer_that_was_gone_before_first_contact_ends_sends_and_directed_receives)
{
	struct rs_node *node = RS_NODE(), *first = RS_NODE(), *second = RS_NODE();
	uint8_t *bytes = rs_bytes_blank(2);
	fi_addr_t silent = rs_node_insert(node, first);

	rs_node_insert(node, second);
	rs_node_close(second);
	rs_node_close(first);
	/* Nothing is sent to the first, so it is the receive that has to find out. */
	RS_POST(fi_trecv(node->ep, bytes, 1, NULL, silent, 1, 0, bytes));
	rs_send(node, bytes + 1, 1, 1, FI_TRANSMIT_COMPLETE);
	rs_expect_error(node, bytes + 1, FI_RIPSTOP_CAUSE_PEER_REFUSED);
	rs_expect_error(node, bytes, FI_RIPSTOP_CAUSE_PEER_REFUSED);
	/* It may have finished its work, and a program may poll for news from such a peer. */
	assert_int_equal(peek_at_peer(node, 1).entry.err, FI_ENOMSG);
}
