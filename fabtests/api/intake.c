/* intake.c: how much one read of a queue takes in, while a sender is ahead of its receiver. */
#include <rdma/fi_tagged.h>
#include <unistd.h>

#include "rig/rig.h"

#define BURST 40
#define BACKLOG 3000
#define IDLE_TAG 1000
/* A keeper that finds the test descheduled takes everything in, and spoils that burst. */
#define BURST_LIMIT 1000

static const enum fi_threading levels[] = { FI_THREAD_DOMAIN, FI_THREAD_SAFE };

static struct fi_cq_tagged_entry read_entry(struct rs_node *node)
{
	struct fi_cq_tagged_entry entry;

	RS_RETURNS(1, RS_RETRY(fi_cq_read(node->cq, &entry, 1)));
	return entry;
}

static bool is_held(struct rs_node *node, uint64_t tag)
{
	struct fi_context context;

	rs_peek(node, tag, 0, &context);
	return !rs_completion_take(node, &context).entry.err;
}

/* Receives half a burst one by one. Returns whether the message @lead later was taken in. */
static bool runs_ahead(struct rs_node *from, struct rs_node *to, uint64_t lead)
{
	uint64_t tag, word;
	bool held;

	to->away = true;
	for (tag = 0; tag < BURST; tag++)
		RS_POST(fi_tinject(from->ep, &tag, sizeof(tag), from->peer, tag));
	for (tag = 0; tag < BURST / 2; tag++) {
		rs_receive(to, &word, sizeof(word), tag);
		assert_ptr_equal(read_entry(to).op_context, &word);
		assert_int_equal(word, tag);
	}
	to->away = false;
	held = is_held(to, tag + lead);
	for (; tag < BURST; tag++)
		rs_expect_next(to, tag, &tag, sizeof(tag));
	return held;
}

static void expect_to_keep_pace(struct rs_node *from, struct rs_node *to, uint64_t lead)
{
	for (int bursts = 0; runs_ahead(from, to, lead); bursts++)
		RS_REQUIRE(bursts < BURST_LIMIT);
}

RS_TEST_ON(RS_SHM, stream_waits_in_its_ring_for_one_receive_at_a_time)
{
	for (size_t i = 0; i < RS_COUNT(levels); i++) {
		RS_PAIR(a, b, .threading = levels[i]);

		rs_exchange(a, b, RS_SMALL);
		expect_to_keep_pace(a, b, 0);
	}
}

RS_TEST_ON(RS_SHM, receive_for_something_else_lets_in_one_message_more)
{
	for (size_t i = 0; i < RS_COUNT(levels); i++) {
		RS_PAIR(a, b, .threading = levels[i]);
		uint8_t idle, sent = 7;

		rs_exchange(a, b, RS_SMALL);
		rs_receive(b, &idle, 1, IDLE_TAG);
		expect_to_keep_pace(a, b, 1);
		RS_POST(fi_tinject(a->ep, &sent, 1, a->peer, IDLE_TAG));
		rs_expect_message(b, &idle, &sent, 1);
	}
}

RS_TEST_ON(RS_SHM, entries_that_never_run_out_do_not_keep_a_message_waiting)
{
	for (size_t i = 0; i < RS_COUNT(levels); i++) {
		RS_PAIR(a, b, .threading = levels[i]);
		uint8_t byte = 7, target = 0;
		int sends = 0;

		rs_exchange(a, b, RS_SMALL);
		rs_exchange(b, a, RS_SMALL);
		b->away = true;
		rs_receive(b, &target, 1, IDLE_TAG);
		RS_POST(fi_tinject(a->ep, &byte, 1, a->peer, IDLE_TAG));
		do {
			/* A round comes after 8 reads, or 32 on a shared core. */
			RS_REQUIRE(sends++ < 40);
			rs_send(b, &byte, 1, 0, 0);
		} while (read_entry(b).op_context != &target);
		assert_int_equal(target, byte);
		assert_ptr_equal(read_entry(b).op_context, &byte);
		while (sends--)
			rs_expect_next(a, 0, &byte, 1);
	}
}

RS_TEST_ON(RS_SHM | RS_TCP, slow_receiver_does_not_hold_up_what_lies_behind_its_messages)
{
	RS_PAIR(a, b, .threading = FI_THREAD_DOMAIN);
	uint64_t taken = 0, word = 0, last = 0;

	rs_exchange(a, b, RS_SMALL);
	rs_exchange(a, b, RS_SMALL);
	b->away = true;
	for (uint64_t i = 0; i < BACKLOG; i++)
		RS_POST(fi_tinject(a->ep, &i, sizeof(i), a->peer, 0));
	rs_send(a, &last, sizeof(last), IDLE_TAG, FI_DELIVERY_COMPLETE);
	for (; !rs_completion_count(a); taken++) {
		RS_REQUIRE(taken < BACKLOG / 2);
		rs_receive(b, &word, sizeof(word), 0);
		read_entry(b);
		assert_int_equal(word, taken);
		usleep(200);
		rs_completion_collect(a);
	}
	b->away = false;
	rs_expect_done(a, &last);
	for (; taken < BACKLOG; taken++)
		rs_expect_next(b, 0, &taken, sizeof(taken));
	rs_expect_next(b, IDLE_TAG, &last, sizeof(last));
}

RS_TEST_ON(RS_SHM, peek_that_misses_lets_the_message_in)
{
	RS_PAIR(a, b, .threading = FI_THREAD_DOMAIN);

	rs_exchange(a, b, RS_SMALL);
	for (uint64_t tag = 0; tag < BURST; tag++) {
		struct fi_cq_err_entry miss = { 0 };
		struct fi_context context;

		RS_POST(fi_tinject(a->ep, &tag, sizeof(tag), a->peer, tag));
		rs_peek(b, IDLE_TAG, 0, &context);
		RS_RETURNS(-FI_EAVAIL, fi_cq_read(b->cq, &miss, 1));
		RS_RETURNS(1, fi_cq_readerr(b->cq, &miss, 0));
		assert_int_equal(miss.err, FI_ENOMSG);
		RS_REQUIRE(is_held(b, tag));
		rs_expect_next(b, tag, &tag, sizeof(tag));
	}
}

static void read_in_vain(struct rs_node *node)
{
	struct fi_cq_tagged_entry entry;

	RS_RETURNS(-FI_EAGAIN, fi_cq_read(node->cq, &entry, 1));
}

/* These are reads, not seconds: a queue that never stopped leaving its rounds would starve. */
RS_TEST_ON(RS_SHM, queue_that_was_long_empty_beside_another_gets_its_message_within_a_few_reads)
{
	for (size_t i = 0; i < RS_COUNT(levels); i++) {
		RS_PAIR(a, b, .threading = levels[i]);
		struct rs_node *busy = RS_NODE(.threading = levels[i], .beside = b);
		struct fi_cq_tagged_entry entry;
		uint8_t byte = 7, target = 0;
		int reads = 0;

		rs_exchange(a, b, RS_SMALL);
		b->away = true;
		for (int turn = 0; turn < BACKLOG; turn++) {
			read_in_vain(b);
			RS_RETURNS(-FI_EAGAIN, fi_cq_read(busy->cq, NULL, 0));
		}
		rs_receive(b, &target, 1, IDLE_TAG);
		RS_POST(fi_tinject(a->ep, &byte, 1, a->peer, IDLE_TAG));
		while (fi_cq_read(b->cq, &entry, 1) != 1)
			RS_REQUIRE(++reads < 10);
		assert_ptr_equal(entry.op_context, &target);
		assert_int_equal(target, byte);
	}
}
