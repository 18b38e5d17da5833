/* flow.c: the two budgets for unexpected messages, and work that the caller leaves behind. */
#include "rig/rig.h"

/* Far more than a header budget of 64 KiB can hold. */
#define FLOOD_LIMIT 100000

static size_t queue_room(const struct rs_node *node, size_t wanted)
{
	return wanted < node->info->tx_attr->size ? wanted : node->info->tx_attr->size - 1;
}

static void send_all(struct rs_node *node, uint8_t *bytes, size_t size, size_t count)
{
	for (size_t i = 0; i < count; i++)
		rs_send(node, bytes + i * size, size, i, 0);
}

static void receive_in_reverse(struct rs_node *from, struct rs_node *to, uint8_t *bytes,
			       size_t size, size_t count)
{
	for (size_t i = count; i--;)
		rs_expect_next(to, i, bytes + i * size, size);
	for (size_t i = 0; i < count; i++)
		rs_expect_done(from, bytes + i * size);
}

RS_TEST(past_the_data_budget_payloads_stay_with_the_sender)
{
	setenv("FI_RIPSTOP_UNEXPECTED_DATA", "64k", 1);
	RS_PAIR(a, b);
	size_t size = a->info->tx_attr->inject_size + 2000, count = queue_room(a, 1000);
	uint8_t *bytes = rs_bytes_random(count * size);

	for (int round = 0; round < 2; round++) {
		send_all(a, bytes, size, count);
		assert_int_equal(rs_expect_arrival(b, count - 1).entry.len, size);
		rs_wait_for(RS_WHILE_MS);
		assert_in_range(rs_completion_count(a), 0, count / 2);
		receive_in_reverse(a, b, bytes, size, count);
	}
}

RS_TEST(data_budget_comes_back_as_messages_are_received)
{
	setenv("FI_RIPSTOP_UNEXPECTED_DATA", "256k", 1);
	RS_PAIR(a, b);
	size_t size = a->info->tx_attr->inject_size + 1;
	void *bytes = rs_bytes_random(size);

	rs_exchange(a, b, RS_SMALL);
	for (size_t sent = 0; sent < 4 * RS_MIB; sent += size) {
		rs_send(a, bytes, size, 1, 0);
		rs_expect_arrival(b, 1);
		rs_expect_next(b, 1, bytes, size);
		rs_expect_done(a, bytes);
	}
	rs_exchange(b, a, RS_SMALL);
	/* With no receive, this completes only if its payload may go ahead. */
	rs_send(a, bytes, size, 1, 0);
	rs_expect_done(a, bytes);
	rs_expect_next(b, 1, bytes, size);
}

/* The first peers take the large windows, and leave the last one a window below its messages. */
RS_TEST_ON(RS_SHM | RS_TCP, latecomer_earns_a_window_for_its_payloads)
{
	struct rs_node *receiver = RS_NODE(), *sender = NULL;
	size_t size = 12 * RS_KIB;
	void *bytes = rs_bytes_random(size);

	for (int i = 0; i < 8; i++) {
		sender = RS_NODE(.beside = receiver);
		rs_node_insert(sender, receiver);
		rs_node_insert(receiver, sender);
		rs_exchange(sender, receiver, RS_SMALL);
	}
	rs_exchange(sender, receiver, size);
	rs_exchange(receiver, sender, RS_SMALL);
	/* With no receive, this completes only if its payload may go ahead. */
	rs_send(sender, bytes, size, 1, 0);
	rs_expect_done(sender, bytes);
	rs_expect_next(receiver, 1, bytes, size);
}

RS_TEST(injects_ride_with_their_header_past_the_data_budget)
{
	setenv("FI_RIPSTOP_UNEXPECTED_DATA", "64k", 1);
	RS_PAIR(a, b);
	size_t size = a->info->tx_attr->inject_size, count = RS_MIB / size;
	uint8_t *bytes = rs_bytes_random(count * size);

	for (size_t i = 0; i < count; i++)
		RS_POST(fi_tinject(a->ep, bytes + i * size, size, a->peer, i));
	rs_expect_arrival(b, count - 1);
	/* Nothing is left to fetch from the sender. */
	rs_node_close(a);
	for (size_t i = count; i--;)
		rs_expect_next(b, i, bytes + i * size, size);
}

/* Injects numbered words until polling no longer makes room. Returns how many were taken. */
static uint64_t flood(struct rs_node *node)
{
	uint64_t count = 0;

	for (int refusals = 0; refusals < 5;) {
		ssize_t result = fi_tinject(node->ep, &count, sizeof(count), node->peer, 1);

		if (result == -FI_EAGAIN) {
			rs_wait_for(RS_WHILE_MS);
			refusals++;
			continue;
		}
		RS_OK(result);
		RS_REQUIRE(++count < FLOOD_LIMIT);
		refusals = 0;
	}
	return count;
}

static void drain(struct rs_node *node, uint64_t count)
{
	for (uint64_t i = 0; i < count; i++)
		rs_expect_next(node, 1, &i, sizeof(i));
}

RS_TEST(past_the_header_budget_the_sender_must_wait_and_is_told_once)
{
	setenv("FI_RIPSTOP_UNEXPECTED_HEADERS", "64k", 1);
	RS_PAIR(a, b);

	rs_exchange(a, b, RS_SMALL);
	for (int round = 0; round < 2; round++) {
		uint64_t count = flood(a);

		RS_UNTIL(rs_test_count_lines("FI_RIPSTOP_UNEXPECTED_HEADERS"));
		drain(b, count);
		rs_exchange(a, b, RS_LARGE);
	}
	assert_int_equal(rs_test_count_lines("FI_RIPSTOP_UNEXPECTED_HEADERS"), 1);
}

RS_TEST(empty_send_that_reports_nothing_is_taken_even_past_the_header_budget)
{
	setenv("FI_RIPSTOP_UNEXPECTED_HEADERS", "64k", 1);
	RS_PAIR(a, b, .selective = true);
	const struct fi_msg_tagged acknowledgement = { .addr = a->peer, .tag = 2 };
	uint64_t count = flood(a);
	size_t more = a->info->tx_attr->size + 10;

	for (size_t i = 0; i < more; i++)
		RS_OK(fi_tsendmsg(a->ep, &acknowledgement, 0));
	while (count--)
		RS_POST(fi_trecv(b->ep, rs_bytes_blank(8), 8, NULL, b->peer, 1, 0, NULL));
	while (more--) {
		RS_POST(fi_trecvmsg(
			b->ep, &(struct fi_msg_tagged){ .addr = b->peer, .tag = 2, .context = b },
			FI_COMPLETION));
		rs_expect_done(b, b);
	}
}

RS_TEST(flooding_peer_does_not_starve_another)
{
	setenv("FI_RIPSTOP_UNEXPECTED_HEADERS", "64k", 1);
	RS_PAIR(a, b);
	struct rs_node *c = RS_NODE();
	uint64_t count;

	rs_exchange(a, b, RS_SMALL);
	count = flood(a);
	rs_node_insert(c, b);
	for (size_t i = 0; i < 2000; i++)
		rs_exchange(c, b, i % 500 ? RS_SMALL : RS_LARGE);
	drain(b, count);
}

RS_TEST(answers_do_not_wait_behind_the_budgets)
{
	setenv("FI_RIPSTOP_UNEXPECTED_DATA", "64k", 1);
	setenv("FI_RIPSTOP_UNEXPECTED_HEADERS", "64k", 1);
	RS_PAIR(a, b, .caps = FI_RMA);
	struct rs_region region = rs_region_open_blank(a, RS_LARGE);
	void *early = rs_bytes_random(RS_LARGE);
	uint64_t count;

	rs_send(a, early, RS_LARGE, 2, 0);
	rs_expect_arrival(b, 2);
	count = flood(a);
	/* Each of these needs frames from a to b, which has no room for a's messages. */
	rs_expect_next(b, 2, early, RS_LARGE);
	rs_expect_done(a, early);
	rs_exchange(b, a, RS_LARGE);
	rs_expect_access(b, region.start, region.bytes, RS_LARGE);
	drain(b, count);
}

RS_TEST(blocking_sends_arrive_though_their_sender_makes_no_further_call)
{
	RS_PAIR(a, b, .threading = FI_THREAD_DOMAIN);
	uint8_t *source = rs_bytes_random(2000 + 12), *sent = rs_bytes_blank(2000);
	struct fi_cq_tagged_entry entry;

	rs_exchange(a, b, 2000);
	a->away = true;
	for (uint64_t count = 1; count <= 12; count++) {
		for (uint64_t tag = 0; tag < count; tag++) {
			rs_send(a, memcpy(sent, source + tag, 2000), 2000, tag, 0);
			RS_RETURNS(1, RS_RETRY(fi_cq_read(a->cq, &entry, 1)));
		}
		memset(sent, 0, 2000);
		for (uint64_t tag = 0; tag < count; tag++)
			rs_expect_next(b, tag, source + tag, 2000);
	}
}

RS_TEST(burst_arrives_though_its_sender_makes_no_further_call)
{
	RS_PAIR(a, b);
	size_t count = queue_room(a, 500);

	/* The first burst also has to make the connection. */
	a->away = true;
	for (int round = 0; round < 3; round++) {
		for (uint64_t i = 0; i < count; i++)
			RS_POST(fi_tinject(a->ep, &i, sizeof(i), a->peer, 1));
		drain(b, count);
	}
}

RS_TEST(send_that_promises_more_arrives_though_none_follows)
{
	RS_PAIR(a, b);
	void *bytes = rs_bytes_random(RS_SMALL);

	rs_exchange(a, b, RS_SMALL);
	a->away = true;
	rs_send(a, bytes, RS_SMALL, 1, FI_MORE);
	rs_expect_next(b, 1, bytes, RS_SMALL);
}

RS_TEST(large_message_moves_while_both_callers_are_away)
{
	RS_PAIR(a, b);
	void *sent = rs_bytes_random(RS_LARGE), *received = rs_bytes_blank(RS_LARGE);

	a->away = b->away = true;
	rs_receive(b, received, RS_LARGE, 1);
	rs_send(a, sent, RS_LARGE, 1, 0);
	RS_UNTIL(!memcmp(received, sent, RS_LARGE));
	a->away = b->away = false;
	rs_expect_message(b, received, sent, RS_LARGE);
	rs_expect_done(a, sent);
}

RS_TEST(both_sides_can_send_everything_before_they_receive)
{
	RS_PAIR(a, b);
	size_t size = 30000, count = queue_room(a, 400);
	uint8_t *forth = rs_bytes_random(count * size), *back = rs_bytes_random(count * size);

	send_all(a, forth, size, count);
	send_all(b, back, size, count);
	receive_in_reverse(a, b, forth, size, count);
	receive_in_reverse(b, a, back, size, count);
}
