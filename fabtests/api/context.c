/* context.c: shared transmit and receive contexts, and scalable endpoints. */
#include <rdma/fi_trigger.h>

#include "rig/rig.h"

#define CONTEXT_BITS 2
#define CONTEXTS 3

/* An endpoint with a queue of its own, on the domain and the address vector of @home. */
static struct rs_node *open_sharer(struct rs_node *home, struct fid *shared)
{
	struct rs_node *node = rs_node_open_domain(RS_OPTIONS(.beside = home));

	if (shared->fclass == FI_CLASS_STX_CTX)
		node->info->ep_attr->tx_ctx_cnt = FI_SHARED_CONTEXT;
	else
		node->info->ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
	node->av = home->av;
	rs_node_add_endpoint(node, node->info);
	RS_OK(fi_ep_bind(node->ep, shared, 0));
	RS_OK(fi_enable(node->ep));
	return node;
}

/* A node whose .ep is a shared receive context. */
static struct rs_node *open_shared_receiver(void)
{
	struct rs_node *home = rs_node_open_domain(RS_OPTIONS());

	RS_OK(fi_srx_context(home->domain, home->info->rx_attr, &home->ep, NULL));
	rs_node_own(home, &home->ep->fid);
	return home;
}

RS_TEST(shared_transmit_context_reports_to_the_endpoint_that_sent)
{
	struct rs_node *home = rs_node_open_domain(RS_OPTIONS()), *target = RS_NODE();
	struct fid_stx *shared;

	RS_OK(fi_stx_context(home->domain, home->info->tx_attr, &shared, NULL));
	rs_node_own(home, &shared->fid);
	rs_node_insert(home, target);
	for (int i = 0; i < 2; i++) {
		struct rs_node *sender = open_sharer(home, &shared->fid);

		sender->peer = home->peer;
		rs_node_insert(target, sender);
		RS_EACH_SIZE(size)
			assert_int_equal(rs_exchange(sender, target, size).source, target->peer);
	}
	RS_RETURNS(-FI_EBUSY, fi_close(&shared->fid));
}

RS_TEST_ONCE(canceled_trigger_on_a_shared_context_is_reported_through_a_sharer)
{
	struct rs_node *home = open_shared_receiver(), *sharer = open_sharer(home, &home->ep->fid);
	struct fi_triggered_context trigger = { .event_type = FI_TRIGGER_THRESHOLD };
	struct fi_msg message = { .addr = FI_ADDR_UNSPEC, .context = &trigger };

	trigger.trigger.threshold =
		(struct fi_trigger_threshold){ rs_node_add_counter(home, 0), 1 };
	RS_POST(fi_recvmsg(home->ep, &message, FI_TRIGGER));
	RS_OK(fi_cancel(&home->ep->fid, &trigger));
	rs_expect_error(sharer, &trigger, FI_RIPSTOP_CAUSE_CANCELED);
}

RS_TEST(shared_receive_goes_to_the_endpoint_that_is_sent_to)
{
	struct rs_node *sender = RS_NODE(), *home = open_shared_receiver(), *sharers[2];

	for (size_t i = 0; i < 2; i++) {
		sharers[i] = open_sharer(home, &home->ep->fid);
		rs_node_insert(sender, sharers[i]);
	}
	rs_node_insert(home, sender);
	for (size_t round = 0; round < 8; round++) {
		size_t size = round & 2 ? RS_LARGE : RS_SMALL;
		void *sent = rs_bytes_random(size), *received = rs_bytes_blank(size);
		bool late = round & 4;

		sender->peer = round & 1;
		if (!late)
			rs_receive(home, received, size, 1);
		rs_send(sender, sent, size, 1, 0);
		if (late) {
			rs_wait_for(RS_WHILE_MS);
			rs_receive(home, received, size, 1);
		}
		assert_int_equal(rs_expect_message(sharers[round & 1], received, sent, size).source,
				 home->peer);
		rs_expect_done(sender, sent);
	}
	RS_RETURNS(-FI_EBUSY, fi_close(&home->ep->fid));
}

RS_TEST(shared_receives_outlive_one_of_their_endpoints)
{
	struct rs_node *sender = RS_NODE(), *home = open_shared_receiver();
	struct rs_node *staying = open_sharer(home, &home->ep->fid);
	struct rs_node *leaving = open_sharer(home, &home->ep->fid);
	char *posted = rs_bytes_blank(4), *orphan = "old";

	RS_POST(fi_recv(home->ep, posted, 4, NULL, FI_ADDR_UNSPEC, posted));
	rs_node_insert(sender, leaving);
	rs_send(sender, orphan, 4, 1, FI_DELIVERY_COMPLETE);
	rs_expect_done(sender, orphan);
	rs_node_close(leaving);

	rs_node_insert(sender, staying);
	RS_POST(fi_inject(sender->ep, "new", 4, sender->peer));
	rs_expect_message(staying, posted, "new", 4);
	/* What waited at the closed endpoint has no queue to go to, and went with it. */
	rs_receive(home, posted, 4, 1);
	RS_POST(fi_tinject(sender->ep, "end", 4, sender->peer, 1));
	rs_expect_message(staying, posted, "end", 4);
}

RS_TEST(shared_receives_hear_of_a_death_whenever_they_were_posted)
{
	struct rs_node *gone = RS_NODE(), *home = open_shared_receiver(), *leaving, *staying;
	uint8_t *bytes = rs_bytes_blank(3);

	rs_node_insert(home, gone);
	rs_node_close(gone);
	RS_POST(fi_trecv(home->ep, bytes, 1, NULL, home->peer, 1, 0, bytes));
	leaving = open_sharer(home, &home->ep->fid);
	staying = open_sharer(home, &home->ep->fid);
	rs_expect_error(leaving, bytes, FI_RIPSTOP_CAUSE_PEER_REFUSED);
	RS_POST(fi_trecv(home->ep, bytes + 1, 1, NULL, home->peer, 1, 0, bytes + 1));
	rs_expect_error(leaving, bytes + 1, FI_RIPSTOP_CAUSE_PEER_REFUSED);

	gone = RS_NODE();
	rs_node_insert(home, gone);
	rs_node_close(gone);
	RS_POST(fi_trecv(home->ep, bytes + 2, 1, NULL, home->peer, 1, 0, bytes + 2));
	rs_node_close(leaving);
	rs_expect_error(staying, bytes + 2, FI_RIPSTOP_CAUSE_PEER_REFUSED);
}

RS_TEST(shared_receives_stay_posted_for_a_peer_that_met_one_sharer_and_closed)
{
	struct rs_node *peer = RS_NODE(), *home = open_shared_receiver();
	struct rs_node *first = open_sharer(home, &home->ep->fid);
	struct rs_node *second = open_sharer(home, &home->ep->fid);
	uint8_t *bytes = rs_bytes_blank(3);

	rs_node_insert(home, peer);
	rs_node_insert(peer, second);
	RS_POST(fi_trecv(home->ep, bytes, 1, NULL, FI_ADDR_UNSPEC, 1, 0, bytes));
	RS_POST(fi_tinject(peer->ep, "x", 1, peer->peer, 1));
	rs_expect_done(second, bytes);
	rs_node_close(peer);
	RS_POST(fi_trecv(first->ep, bytes + 1, 1, NULL, home->peer, 1, 0, bytes + 1));
	RS_UNTIL(rs_test_count_lines("cannot reach peer") + rs_test_count_lines("is gone"));
	RS_POST(fi_trecv(home->ep, bytes + 2, 1, NULL, home->peer, 1, 0, bytes + 2));
	rs_node_close(open_sharer(home, &home->ep->fid));
	RS_OK(fi_cancel(&first->ep->fid, bytes + 1));
	rs_expect_error(first, bytes + 1, FI_RIPSTOP_CAUSE_CANCELED);
	/* The sharer that is left knows only of a refusal. */
	rs_node_close(second);
	rs_expect_error(first, bytes + 2, FI_RIPSTOP_CAUSE_PEER_REFUSED);
}

RS_TEST(write_with_data_is_reported_at_the_shared_context_if_the_endpoint_has_no_queue_for_it)
{
	struct rs_node *writer = RS_NODE(.caps = FI_RMA), *home = open_shared_receiver();
	struct rs_node *target = rs_node_open_domain(RS_OPTIONS(.caps = FI_RMA, .beside = home));
	struct rs_region region = rs_region_open_blank(target, RS_SMALL);

	RS_OK(fi_ep_bind(home->ep, &home->cq->fid, FI_RECV));
	target->info->ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
	RS_OK(fi_endpoint(target->domain, target->info, &target->ep, NULL));
	rs_node_own(target, &target->ep->fid);
	RS_OK(fi_ep_bind(target->ep, &home->av->fid, 0));
	RS_OK(fi_ep_bind(target->ep, &target->cq->fid, FI_TRANSMIT));
	RS_OK(fi_ep_bind(target->ep, &home->ep->fid, 0));
	RS_OK(fi_enable(target->ep));
	rs_node_insert(writer, target);
	RS_POST(fi_inject_writedata(writer->ep, "x", 1, 77, writer->peer, 0, region.start.key));
	assert_int_equal(rs_expect_done(home, NULL).entry.data, 77);
}

/* Each context is a node's .ep, and has that node's queue. */
struct scalable {
	struct rs_node *home, *senders[CONTEXTS], *receivers[CONTEXTS];
};

static struct rs_node *open_context(struct rs_node *home, int index, uint64_t direction)
{
	struct rs_node *node = rs_node_open_domain(RS_OPTIONS(.beside = home));

	if (direction == FI_TRANSMIT)
		RS_OK(fi_tx_context(home->ep, index, NULL, &node->ep, NULL));
	else
		RS_OK(fi_rx_context(home->ep, index, NULL, &node->ep, NULL));
	rs_node_own(node, &node->ep->fid);
	RS_OK(fi_ep_bind(node->ep, &node->cq->fid, direction));
	RS_OK(fi_enable(node->ep));
	return node;
}

static struct scalable open_scalable(void)
{
	struct rs_node *home = rs_node_open_domain(
		RS_OPTIONS(.caps = FI_NAMED_RX_CTX | FI_RMA, .av.rx_ctx_bits = CONTEXT_BITS));
	struct scalable scalable = { .home = home };

	RS_REQUIRE(home->info->domain_attr->max_ep_rx_ctx >= CONTEXTS);
	home->info->ep_attr->tx_ctx_cnt = home->info->ep_attr->rx_ctx_cnt = CONTEXTS;
	RS_OK(fi_scalable_ep(home->domain, home->info, &home->ep, NULL));
	rs_node_own(home, &home->ep->fid);
	RS_OK(fi_scalable_ep_bind(home->ep, &home->av->fid, 0));
	for (int i = 0; i < CONTEXTS; i++) {
		scalable.senders[i] = open_context(home, i, FI_TRANSMIT);
		scalable.receivers[i] = open_context(home, i, FI_RECV);
	}
	RS_OK(fi_enable(home->ep));
	return scalable;
}

RS_TEST(every_transmit_context_reaches_every_named_receive_context)
{
	struct scalable a = open_scalable(), b = open_scalable();
	uint8_t *bytes = rs_bytes_random(CONTEXTS * RS_LARGE);

	rs_node_insert(a.home, b.home);
	rs_node_insert(b.home, a.home);
	for (int from = 0; from < CONTEXTS; from++) {
		struct rs_node *sender = a.senders[from];
		size_t size = from == 1 ? RS_LARGE : RS_SMALL;

		/* They have one tag, so only the address keeps them apart. */
		for (int to = 0; to < CONTEXTS; to++) {
			sender->peer = fi_rx_addr(a.home->peer, to, CONTEXT_BITS);
			rs_send(sender, bytes + to * size, size, 1, 0);
		}
		for (int to = CONTEXTS; to--;) {
			assert_int_equal(
				rs_expect_next(b.receivers[to], 1, bytes + to * size, size).source,
				b.home->peer);
			rs_expect_done(sender, bytes + to * size);
		}
	}
}

RS_TEST(directed_receives_are_reported_at_their_own_contexts)
{
	struct scalable a = open_scalable(), b = open_scalable();
	uint8_t *sent = rs_bytes_random(CONTEXTS), *received = rs_bytes_blank(CONTEXTS);
	struct fid_ep *sender = a.senders[0]->ep;

	rs_node_insert(a.home, b.home);
	rs_node_insert(b.home, a.home);
	for (int round = 0; round < 4; round++) {
		for (int to = 0; to < CONTEXTS; to++)
			RS_POST(fi_trecv(b.receivers[to]->ep, received + to, 1, NULL, b.home->peer,
					 1, 0, received + to));
		for (int to = 0; to < CONTEXTS; to++)
			RS_POST(fi_tinject(sender, sent + to, 1,
					   fi_rx_addr(a.home->peer, to, CONTEXT_BITS), 1));
		for (int to = CONTEXTS; to--;)
			rs_expect_message(b.receivers[to], received + to, sent + to, 1);
	}
}

RS_TEST(write_with_data_is_reported_at_the_named_context)
{
	struct scalable a = open_scalable(), b = open_scalable();
	struct rs_region region = rs_region_open_blank(b.home, RS_SMALL);
	struct rs_node *sender = a.senders[1];

	sender->peer = fi_rx_addr(rs_node_insert(a.home, b.home), 2, CONTEXT_BITS);
	rs_expect_access(sender, region.start, region.bytes, RS_SMALL);
	RS_POST(fi_inject_writedata(sender->ep, "x", 1, 77, sender->peer, 0, region.start.key));
	assert_int_equal(rs_expect_done(b.receivers[2], NULL).entry.data, 77);
}

RS_TEST(context_that_does_not_exist_is_refused)
{
	struct scalable a = open_scalable(), b = open_scalable();
	struct rs_node *sender = a.senders[0];
	char *bytes = "lost";
	struct fid_ep *extra;

	RS_RETURNS(-FI_EINVAL, fi_tx_context(a.home->ep, CONTEXTS, NULL, &extra, NULL));
	RS_RETURNS(-FI_EINVAL, fi_rx_context(a.home->ep, -1, NULL, &extra, NULL));
	RS_RETURNS(-FI_EBUSY, fi_close(&a.home->ep->fid));
	sender->peer = fi_rx_addr(rs_node_insert(a.home, b.home), CONTEXTS, CONTEXT_BITS);
	rs_send(sender, bytes, 5, 1, FI_DELIVERY_COMPLETE);
	rs_expect_error(sender, bytes, FI_RIPSTOP_CAUSE_NO_RECEIVER);
	sender->peer = a.home->peer;
	rs_exchange(sender, b.receivers[0], RS_SMALL);
}

RS_TEST(context_can_close_with_work_outstanding_while_the_others_go_on)
{
	struct scalable a = open_scalable(), b = open_scalable();
	void *bytes = rs_bytes_random(RS_LARGE);

	a.senders[0]->peer = a.senders[1]->peer = rs_node_insert(a.home, b.home);
	rs_send(a.senders[1], bytes, RS_LARGE, 1, 0);
	rs_expect_arrival(b.receivers[0], 1);
	rs_receive(b.receivers[1], rs_bytes_blank(1), 1, 1);
	rs_node_close(a.senders[1]);
	rs_node_close(b.receivers[1]);
	rs_exchange(a.senders[0], b.receivers[0], RS_LARGE);
}
