/* counter.c: counters, the operations that they trigger, and deferred work. */
#include <rdma/fi_trigger.h>

#include "rig/rig.h"

enum kind {
	SENDS,
	RECEIVES,
	READS,
	WRITES,
	REMOTE_READS,
	REMOTE_WRITES,
	KINDS
};

struct counted {
	struct rs_node *node;
	struct fid_cntr *counters[KINDS];
};

static struct counted open_counted(bool selective)
{
	const uint64_t events[KINDS] = { FI_SEND,  FI_RECV,	   FI_READ,
					 FI_WRITE, FI_REMOTE_READ, FI_REMOTE_WRITE };
	struct counted counted = { .node = rs_node_open_disabled(
					   RS_OPTIONS(.caps = RS_ONE_SIDED | FI_RMA_EVENT |
							      FI_TRIGGER,
						      .selective = selective)) };

	for (enum kind kind = 0; kind < KINDS; kind++)
		counted.counters[kind] = rs_node_add_counter(counted.node, events[kind]);
	RS_OK(fi_enable(counted.node->ep));
	return counted;
}

static void open_pair(struct counted *a, struct counted *b, bool selective)
{
	*a = open_counted(selective);
	*b = open_counted(selective);
	rs_node_insert(a->node, b->node);
	rs_node_insert(b->node, a->node);
}

#define COUNTED_PAIR(first, second, selective) \
	struct counted first, second;          \
	open_pair(&(first), &(second), selective)

/* The counters reach @expected, and do not go past it. */
static void expect_counts(const struct counted *counted, uint64_t (*read)(struct fid_cntr *),
			  const uint64_t expected[KINDS])
{
	for (enum kind kind = 0; kind < KINDS; kind++) {
		rs_test_note("at counter %d", kind);
		RS_UNTIL(read(counted->counters[kind]) >= expected[kind]);
	}
	rs_wait_for(RS_WHILE_MS / 4);
	for (enum kind kind = 0; kind < KINDS; kind++) {
		rs_test_note("at counter %d", kind);
		RS_RETURNS((ssize_t)expected[kind], (ssize_t)read(counted->counters[kind]));
	}
}

#define EXPECT_COUNTS(counted, ...) \
	expect_counts(&(counted), fi_cntr_read, (const uint64_t[KINDS]){ __VA_ARGS__ })
#define EXPECT_ERRORS(counted, ...) \
	expect_counts(&(counted), fi_cntr_readerr, (const uint64_t[KINDS]){ __VA_ARGS__ })

RS_TEST_ONCE(counter_can_be_set_added_to_and_waited_for)
{
	struct rs_node *node = rs_node_open_domain(RS_OPTIONS());
	struct fid_cntr *counter = rs_node_add_counter(node, 0);

	assert_int_equal(fi_cntr_read(counter) | fi_cntr_readerr(counter), 0);
	RS_OK(fi_cntr_set(counter, 1ULL << 40));
	RS_OK(fi_cntr_add(counter, 5));
	RS_OK(fi_cntr_wait(counter, (1ULL << 40) + 5, 0));
	RS_RETURNS(-FI_ETIMEDOUT, fi_cntr_wait(counter, (1ULL << 40) + 6, 0));
	RS_OK(fi_cntr_seterr(counter, 7));
	RS_OK(fi_cntr_adderr(counter, 2));
	assert_int_equal(fi_cntr_read(counter), (1ULL << 40) + 5);
	assert_int_equal(fi_cntr_readerr(counter), 9);
}

RS_TEST(each_operation_counts_once_at_each_end_with_no_queue_entry)
{
	COUNTED_PAIR(a, b, true);
	struct rs_region region = rs_region_open_blank(b.node, RS_LARGE + 32);
	struct rs_remote word = region.start, rest = rs_region_at(&region, 32);
	void *bytes = rs_bytes_random(RS_LARGE), *received = rs_bytes_blank(RS_LARGE);
	struct fid_ep *ep = a.node->ep;
	uint64_t one = 1, before[2];

	rs_receive(b.node, received, RS_LARGE, 1);
	RS_POST(fi_recv(b.node->ep, before, 8, NULL, FI_ADDR_UNSPEC, NULL));
	rs_send(a.node, bytes, RS_LARGE, 1, 0);
	RS_POST(fi_inject(ep, &one, 8, 0));
	EXPECT_COUNTS(b, [RECEIVES] = 2);
	rs_bytes_expect(received, bytes, RS_LARGE);

	rs_write(a.node, bytes, RS_LARGE, rest, 0);
	RS_POST(fi_inject_write(ep, &one, 8, 0, 0, word.key));
	RS_POST(fi_inject_atomic(ep, &one, 1, 0, 8, word.key, FI_UINT64, FI_ATOMIC_WRITE));
	RS_OK(fi_cntr_wait(a.counters[WRITES], 3, rs_test_deadline_ms()));
	/* MPICH takes this count as proof that the target has the data. */
	rs_bytes_expect(region.bytes, ((uint64_t[]){ 1, 1 }), 16);
	rs_bytes_expect(region.bytes + 32, bytes, RS_LARGE);

	rs_read(a.node, memset(received, 0, RS_LARGE), RS_LARGE, rest, 0);
	rs_increment(a.node, &before[0], word);
	RS_POST(fi_compare_atomic(ep, &one, 1, NULL, &one, NULL, &before[1], NULL, 0, 8, word.key,
				  FI_UINT64, FI_CSWAP, NULL));
	EXPECT_COUNTS(a, [SENDS] = 2, [READS] = 3, [WRITES] = 3);
	EXPECT_COUNTS(b, [RECEIVES] = 2, [REMOTE_READS] = 3, [REMOTE_WRITES] = 3);
	rs_bytes_expect(received, bytes, RS_LARGE);
	EXPECT_ERRORS(a, 0);
	RS_RETURNS(-FI_EBUSY, fi_close(&a.counters[SENDS]->fid));
}

RS_TEST(failures_raise_only_the_error_count)
{
	COUNTED_PAIR(a, b, false);
	char *received = rs_bytes_blank(2);

	rs_expect_refusal(a.node, (struct rs_remote){ 404, 0 }, 8, FI_RIPSTOP_CAUSE_BAD_KEY);
	rs_receive(b.node, received, 1, 1);
	RS_POST(fi_tinject(a.node->ep, "xy", 2, 0, 1));
	rs_expect_error(b.node, received, FI_RIPSTOP_CAUSE_TRUNCATED);
	EXPECT_ERRORS(a, [READS] = 1, [WRITES] = 1);
	EXPECT_COUNTS(a, [SENDS] = 1);
	EXPECT_ERRORS(b, [RECEIVES] = 1);
	EXPECT_COUNTS(b, 0);
}

RS_TEST(counter_of_a_region_counts_the_writes_to_it)
{
	RS_PAIR(a, b, .caps = FI_RMA | FI_RMA_EVENT);
	struct fid_cntr *counter = rs_node_add_counter(b, 0);
	struct rs_region other = rs_region_open_blank(b, RS_SMALL);
	struct rs_remote watched = { 1, 0 };
	void *memory = rs_bytes_blank(RS_LARGE);
	struct fid_mr *mr;

	RS_OK(fi_mr_reg(b->domain, memory, RS_LARGE, RS_READ_WRITE, 0, 1, FI_RMA_EVENT, &mr, NULL));
	rs_node_own(b, &mr->fid);
	RS_OK(fi_mr_bind(mr, &counter->fid, FI_REMOTE_WRITE));
	RS_OK(fi_mr_enable(mr));
	rs_expect_access(a, other.start, other.bytes, RS_SMALL);
	rs_expect_refusal(a, watched, RS_LARGE + 1, FI_RIPSTOP_CAUSE_OUT_OF_RANGE);
	RS_EACH_SIZE(size)
		rs_expect_access(a, watched, memory, size);
	assert_int_equal(fi_cntr_read(counter), 2);
	RS_RETURNS(-FI_EBUSY, fi_close(&counter->fid));
}

static struct fi_triggered_context *trigger_at(struct fid_cntr *counter, size_t threshold)
{
	struct fi_triggered_context *context = rs_bytes_blank(sizeof(*context));

	context->event_type = FI_TRIGGER_THRESHOLD;
	context->trigger.threshold = (struct fi_trigger_threshold){ counter, threshold };
	return context;
}

/* Returns the context. */
static void *send_at(struct rs_node *node, void *bytes, size_t size, struct fid_cntr *counter,
		     size_t threshold)
{
	struct iovec iov = { bytes, size };
	struct fi_msg_tagged message = {
		&iov, NULL, 1, node->peer, 1, 0, trigger_at(counter, threshold), 0
	};

	RS_POST(fi_tsendmsg(node->ep, &message, FI_TRIGGER));
	return message.context;
}

RS_TEST(triggers_fire_by_threshold_and_then_in_the_order_given)
{
	const size_t thresholds[] = { 5, 2, 9, 2, 0, 3 }, order[] = { 4, 1, 3, 5, 0, 2 };
	RS_PAIR(a, b, .caps = FI_TRIGGER);
	struct fid_cntr *counter = rs_node_add_counter(a, 0);
	size_t words[RS_COUNT(order)];
	void *contexts[RS_COUNT(order)];

	for (size_t i = 0; i < RS_COUNT(order); i++) {
		words[i] = i;
		contexts[i] = send_at(a, &words[i], sizeof(words[i]), counter, thresholds[i]);
	}
	for (size_t i = 0; i < RS_COUNT(order); i++) {
		/* One step to 1, which sets off nothing; one to 8; and one to 9. */
		if (i == 1 || i == 5) {
			RS_OK(fi_cntr_add(counter, i == 1));
			rs_expect_quiet(a);
			RS_OK(i == 1 ? fi_cntr_add(counter, 7) : fi_cntr_set(counter, 9));
		}
		rs_expect_next(b, 1, &order[i], sizeof(order[i]));
		rs_expect_done(a, contexts[order[i]]);
	}
}

RS_TEST(trigger_that_had_to_wait_goes_though_its_counter_is_reset)
{
	setenv("FI_RIPSTOP_UNEXPECTED_HEADERS", "64k", 1);
	RS_PAIR(a, b, .caps = FI_TRIGGER);
	struct fid_cntr *counter = rs_node_add_counter(a, 0);
	void *context = send_at(a, "due", 4, counter, 1);
	size_t flooded = 0;

	rs_exchange(a, b, RS_SMALL);
	while (!rs_test_count_lines("FI_RIPSTOP_UNEXPECTED_HEADERS")) {
		flooded += !fi_tinject(a->ep, "more", 5, a->peer, 2);
		rs_node_poll_all();
	}
	while (!fi_tinject(a->ep, NULL, 0, a->peer, 3))
		;
	RS_OK(fi_cntr_add(counter, 1));
	RS_OK(fi_cntr_set(counter, 0));
	while (flooded--)
		rs_expect_next(b, 2, "more", 5);
	rs_expect_next(b, 1, "due", 4);
	rs_expect_done(a, context);
}

RS_TEST(arrival_triggers_a_relay_with_no_call_from_the_program)
{
	COUNTED_PAIR(a, b, false);
	void *sent = rs_bytes_random(RS_LARGE), *relayed = rs_bytes_blank(RS_LARGE), *context;

	rs_receive(b.node, relayed, RS_LARGE, 2);
	context = send_at(b.node, relayed, RS_LARGE, b.counters[RECEIVES], 1);
	b.node->away = true;
	rs_send(a.node, sent, RS_LARGE, 2, 0);
	rs_expect_next(a.node, 1, sent, RS_LARGE);
	rs_expect_done(a.node, sent);
	b.node->away = false;
	rs_expect_done(b.node, relayed);
	rs_expect_done(b.node, context);
}

RS_TEST(writes_and_atomics_can_be_triggered)
{
	RS_PAIR(a, b, .caps = RS_ONE_SIDED | FI_TRIGGER);
	struct fid_cntr *counter = rs_node_add_counter(a, 0);
	struct rs_region region = rs_region_open_blank(b, 16);
	uint64_t words[2] = { 0 }, key = region.start.key;
	struct fi_msg_rma write = { &(struct iovec){ &words[0], 8 },
				    NULL,
				    1,
				    a->peer,
				    &(struct fi_rma_iov){ 0, 8, key },
				    1,
				    trigger_at(counter, 1),
				    0 };
	struct fi_msg_atomic atomic = { &(struct fi_ioc){ &words[1], 1 },
					NULL,
					1,
					a->peer,
					&(struct fi_rma_ioc){ 8, 1, key },
					1,
					FI_UINT64,
					FI_ATOMIC_WRITE,
					trigger_at(counter, 1),
					0 };

	RS_POST(fi_writemsg(a->ep, &write, FI_TRIGGER));
	RS_POST(fi_atomicmsg(a->ep, &atomic, FI_TRIGGER));
	rs_expect_quiet(a);
	rs_bytes_expect_blank(region.bytes, 16);
	rs_bytes_fill(words, 16, 1);
	RS_OK(fi_cntr_add(counter, 1));
	rs_expect_done(a, write.context);
	rs_expect_done(a, atomic.context);
	rs_bytes_expect(region.bytes, words, 16);
}

RS_TEST(waiting_trigger_can_be_canceled_or_go_with_its_endpoint)
{
	RS_PAIR(a, b, .caps = FI_TRIGGER);
	struct fid_cntr *counter = rs_node_add_counter(a, 0);
	void *canceled = send_at(a, "one", 4, counter, 1);

	send_at(a, "two", 4, counter, 2);
	rs_receive(b, rs_bytes_blank(4), 4, 1);
	RS_OK(fi_cancel(&a->ep->fid, canceled));
	rs_expect_error(a, canceled, FI_RIPSTOP_CAUSE_CANCELED);
	RS_OK(fi_cntr_add(counter, 1));
	rs_expect_quiet(b);
	RS_OK(rs_node_release(a, &a->ep->fid));
	RS_OK(fi_cntr_add(counter, 1));
	rs_expect_quiet(b);
}

/* Work that waits for @counter to reach @threshold. Any member of the union takes @op. */
static struct fi_deferred_work *defer(struct rs_node *node, enum fi_op_type type, void *op,
				      struct fid_cntr *counter, uint64_t threshold,
				      struct fid_cntr *completion)
{
	struct fi_deferred_work *work = rs_bytes_blank(sizeof(*work));

	*work = (struct fi_deferred_work){ .threshold = threshold,
					   .triggering_cntr = counter,
					   .completion_cntr = completion,
					   .op_type = type,
					   .op.msg = op };
	RS_OK(fi_control(&node->domain->fid, FI_QUEUE_WORK, work));
	return work;
}

RS_TEST(deferred_transfers_form_a_chain_and_stay_out_of_the_endpoints_counts)
{
	COUNTED_PAIR(a, b, false);
	struct rs_region region = rs_region_open_blank(b.node, 8);
	struct fid_cntr *steps = rs_node_add_counter(a.node, 0);
	uint64_t key = region.start.key, words[4] = { 0 }, five = 5, hundred = 100;
	struct fid_ep *ep = a.node->ep;
	struct iovec iov[] = {
		{ &words[0], 8 }, { &words[1], 8 }, { &words[2], 8 }, { &words[3], 8 }
	};
	struct fi_rma_iov place = { 0, 8, key };
	struct fi_rma_ioc element = { 0, 1, key };
	struct fi_msg_atomic add = { &(struct fi_ioc){ &five, 1 },
				     NULL,
				     1,
				     0,
				     &element,
				     1,
				     FI_UINT64,
				     FI_SUM,
				     NULL,
				     0 },
			     swap = add;

	swap.msg_iov = &(struct fi_ioc){ &hundred, 1 };
	swap.op = FI_CSWAP_LT;
	/* Receive 10, write it, add 5 twice, swap in 100, read that, and send what was fetched. */
	struct fi_op_tagged receive = { ep,
					{ &iov[0], NULL, 1, FI_ADDR_UNSPEC, 1, 0, NULL, 0 },
					0 };
	struct fi_op_rma write = { ep, { &iov[0], NULL, 1, 0, &place, 1, NULL, 0 }, 0 };
	struct fi_op_atomic plain = { ep, add, 0 };
	struct fi_op_fetch_atomic fetch = {
		ep, add, { &(struct fi_ioc){ &words[1], 1 }, NULL, 1 }, 0
	};
	struct fi_op_compare_atomic compare = {
		ep, swap, { &(struct fi_ioc){ &words[2], 1 }, NULL, 1 }, { add.msg_iov, NULL, 1 }, 0
	};
	struct fi_op_rma read = { ep, { &iov[3], NULL, 1, 0, &place, 1, NULL, 0 }, 0 };
	struct fi_op_tagged send = { ep, { &iov[1], NULL, 3, 0, 2, 0, NULL, 0 }, 0 };

	defer(a.node, FI_OP_TSEND, &send, steps, 6, steps);
	defer(a.node, FI_OP_READ, &read, steps, 5, steps);
	defer(a.node, FI_OP_COMPARE_ATOMIC, &compare, steps, 4, steps);
	defer(a.node, FI_OP_FETCH_ATOMIC, &fetch, steps, 3, steps);
	defer(a.node, FI_OP_ATOMIC, &plain, steps, 2, steps);
	defer(a.node, FI_OP_WRITE, &write, steps, 1, steps);
	defer(a.node, FI_OP_TRECV, &receive, steps, 0, steps);
	RS_POST(fi_tinject(b.node->ep, &(uint64_t){ 10 }, 8, 0, 1));
	rs_expect_next(b.node, 2, ((uint64_t[]){ 15, 20, 100 }), 24);
	RS_UNTIL(fi_cntr_read(steps) == 7);
	EXPECT_COUNTS(a, 0);
}

RS_TEST(deferred_message_is_reported_when_it_asks_to_be)
{
	RS_PAIR(a, b, .caps = FI_TRIGGER);
	struct fid_cntr *go = rs_node_add_counter(a, 0), *ready = rs_node_add_counter(b, 0);
	struct iovec out = { rs_bytes_random(RS_LARGE), RS_LARGE };
	struct iovec in = { rs_bytes_blank(RS_LARGE), RS_LARGE };
	struct fi_op_msg send = { a->ep, { &out, NULL, 1, a->peer, NULL, 0 }, FI_COMPLETION };
	struct fi_op_msg receive = { b->ep, { &in, NULL, 1, b->peer, NULL, 0 }, FI_COMPLETION };

	send.msg.context = out.iov_base;
	receive.msg.context = in.iov_base;
	defer(a, FI_OP_SEND, &send, go, 2, NULL);
	defer(b, FI_OP_RECV, &receive, ready, 1, NULL);
	/* Errors count towards the threshold of deferred work. */
	RS_OK(fi_cntr_add(go, 1));
	RS_OK(fi_cntr_adderr(go, 1));
	rs_expect_quiet(b);
	RS_OK(fi_cntr_add(ready, 1));
	rs_expect_message(b, in.iov_base, out.iov_base, RS_LARGE);
	rs_expect_done(a, out.iov_base);
}

RS_TEST_ONCE(deferred_counter_work_runs_unless_canceled_or_flushed)
{
	struct rs_node *node = RS_NODE(.caps = FI_TRIGGER);
	struct fid_cntr *go = rs_node_add_counter(node, 0), *sum = rs_node_add_counter(node, 0);
	struct fi_op_cntr set = { sum, 100 }, add = { sum, 1 }, never = { sum, 5000 };
	struct fid *domain = &node->domain->fid;

	defer(node, FI_OP_CNTR_ADD, &add, go, 2, NULL);
	defer(node, FI_OP_CNTR_SET, &set, go, 1, NULL);
	RS_OK(fi_control(domain, FI_CANCEL_WORK, defer(node, FI_OP_CNTR_ADD, &never, go, 2, NULL)));
	defer(node, FI_OP_CNTR_ADD, &never, go, 3, NULL);
	RS_OK(fi_cntr_add(go, 2));
	RS_UNTIL(fi_cntr_read(sum) >= 101);
	RS_OK(fi_control(domain, FI_FLUSH_WORK, NULL));
	RS_OK(fi_cntr_add(go, 1));
	rs_wait_for(RS_WHILE_MS);
	assert_int_equal(fi_cntr_read(sum), 101);
}

RS_TEST_ONCE(deferred_reset_holds_back_the_work_behind_it)
{
	struct rs_node *node = RS_NODE(.caps = FI_TRIGGER);
	struct fid_cntr *go = rs_node_add_counter(node, 0), *rounds = rs_node_add_counter(node, 0);
	struct fi_op_cntr add = { rounds, 1 }, reset = { go, 0 };

	for (int round = 0; round < 2; round++) {
		defer(node, FI_OP_CNTR_ADD, &add, go, 1, NULL);
		defer(node, FI_OP_CNTR_SET, &reset, go, 1, NULL);
	}
	for (uint64_t round = 1; round <= 2; round++) {
		RS_OK(fi_cntr_add(go, 1));
		RS_UNTIL(fi_cntr_read(rounds) >= round && !fi_cntr_read(go));
		assert_int_equal(fi_cntr_read(rounds), round);
	}
}

RS_TEST(shutdown_ends_triggered_and_deferred_operations_in_errors)
{
	RS_PAIR(a, b, .type = FI_EP_MSG, .caps = FI_TRIGGER);
	struct fid_cntr *go = rs_node_add_counter(a, 0), *done = rs_node_add_counter(a, 0);
	struct iovec out = { rs_bytes_random(RS_SMALL), RS_SMALL };
	struct fi_op_msg send = { a->ep, { &out, NULL, 1, 0, &out, 0 }, 0 };
	void *triggered = send_at(a, "one", 4, go, 1);

	defer(a, FI_OP_SEND, &send, go, 1, done);
	RS_OK(fi_shutdown(a->ep, 0));
	rs_expect_error(a, triggered, FI_RIPSTOP_CAUSE_PEER_REMOVED);
	rs_expect_error(a, &out, FI_RIPSTOP_CAUSE_PEER_REMOVED);
	assert_int_equal(fi_cntr_readerr(done), 1);
}

RS_TEST(trigger_for_a_removed_peer_does_not_go_to_the_next_at_its_index)
{
	struct rs_node *a = RS_NODE(.caps = FI_TRIGGER), *kept = RS_NODE(), *next = RS_NODE();
	struct fid_cntr *go = rs_node_add_counter(a, 0);
	void *for_kept, *for_removed;
	fi_addr_t index;

	rs_node_insert(a, kept);
	for_kept = send_at(a, "one", 4, go, 1);
	index = rs_node_insert(a, RS_NODE());
	for_removed = send_at(a, "two", 4, go, 1);
	RS_OK(fi_av_remove(a->av, &index, 1, 0));
	assert_int_equal(rs_node_insert(a, next), index);
	RS_OK(fi_cntr_add(go, 1));
	rs_expect_error(a, for_removed, FI_RIPSTOP_CAUSE_PEER_REMOVED);
	rs_expect_next(kept, 1, "one", 4);
	rs_expect_done(a, for_kept);
}
