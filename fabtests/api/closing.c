/* closing.c: what survives a close, what does not, and the orders in which objects may close. */
#include "rig/rig.h"

#define BURST 200

static void inject_burst(struct rs_node *node)
{
	for (uint64_t i = 0; i < BURST; i++)
		RS_POST(fi_tinject(node->ep, &i, sizeof(i), node->peer, 1));
}

static void expect_burst(struct rs_node *node)
{
	for (uint64_t i = 0; i < BURST; i++)
		rs_expect_next(node, 1, &i, sizeof(i));
}

RS_TEST(injects_arrive_though_the_sender_closes_at_once)
{
	for (int connected = 0; connected < 2; connected++) {
		RS_PAIR(a, b);

		if (connected)
			rs_exchange(a, b, RS_SMALL);
		inject_burst(a);
		rs_node_close(a);
		expect_burst(b);
	}
}

static void inject_and_exit(struct rs_child *parent)
{
	struct rs_node *node = RS_NODE();

	rs_child_introduce(parent, node);
	inject_burst(node);
}

RS_TEST(injects_arrive_though_the_sender_closes_and_exits)
{
	struct rs_child child = rs_child_start(inject_and_exit);
	struct rs_node *node = RS_NODE();

	rs_child_introduce(&child, node);
	node->away = true;
	rs_child_join(&child);
	node->away = false;
	expect_burst(node);
}

RS_TEST_BULK(completed_send_arrives_though_the_sender_closes_at_once)
{
	for (size_t size = 1; size <= 4 * RS_MIB; size *= 16) {
		RS_PAIR(a, b);
		void *sent = rs_bytes_random(size), *received = rs_bytes_blank(size);

		rs_receive(b, received, size, 1);
		b->away = true;
		rs_send(a, sent, size, 1, 0);
		rs_expect_done(a, sent);
		rs_node_close(a);
		b->away = false;
		rs_expect_message(b, received, sent, size);
	}
}

RS_TEST(inject_that_crosses_a_close_raises_no_error)
{
	for (int round = 0; round < 4; round++) {
		RS_PAIR(a, b);

		rs_exchange(a, b, RS_SMALL);
		inject_burst(a);
		inject_burst(b);
		rs_node_close(b);
		expect_burst(a);
		rs_expect_quiet(a);
	}
}

/* MPICH finalizes with no barrier, and may cancel a receive after its sender has gone. */
RS_TEST(close_of_a_peer_ends_sends_and_leaves_receives_posted)
{
	const enum fi_ripstop_cause closed = FI_RIPSTOP_CAUSE_PEER_CLOSED;
	uint8_t *bytes = rs_bytes_random(RS_LARGE), *received = rs_bytes_blank(2);
	RS_PAIR(a, b);

	rs_send(a, bytes, RS_LARGE, 1, 0);
	rs_send(a, bytes + 1, 1, 2, FI_MATCH_COMPLETE);
	RS_POST(fi_trecv(a->ep, received, 1, NULL, a->peer, 1, 0, received));
	rs_receive(a, received + 1, 1, 1);
	rs_expect_arrival(b, 2);
	rs_node_close(b);
	rs_expect_error(a, bytes, closed);
	rs_expect_error(a, bytes + 1, closed);
	rs_send(a, bytes, 1, 1, FI_TRANSMIT_COMPLETE);
	rs_expect_error(a, bytes, closed);
	rs_expect_quiet(a);
	RS_OK(fi_cancel(&a->ep->fid, received));
	rs_expect_error(a, received, FI_RIPSTOP_CAUSE_CANCELED);
}

RS_TEST(close_drops_outstanding_work_with_no_completions)
{
	RS_PAIR(a, b);
	uint8_t *bytes = rs_bytes_random(RS_LARGE), *received = rs_bytes_blank(RS_LARGE);
	struct fi_context claimed;

	RS_POST(fi_tinject(b->ep, "xy", 2, b->peer, 3));
	RS_POST(fi_tinject(b->ep, "xy", 2, b->peer, 3));
	rs_expect_arrival(a, 3);
	rs_peek(a, 3, FI_CLAIM, &claimed);
	rs_expect_done(a, &claimed);
	rs_send(a, bytes, RS_LARGE, 1, 0);
	rs_receive(a, received, RS_LARGE, 2);
	rs_expect_arrival(b, 1);
	RS_OK(rs_node_release(a, &a->ep->fid));
	rs_expect_quiet(a);

	/* The header arrived, but the payload went with its sender. */
	rs_receive(b, received, RS_LARGE, 1);
	rs_expect_error(b, received, FI_RIPSTOP_CAUSE_PEER_CLOSED);
}

/* Starts a transfer that takes many polls, and closes one end of it after @polls. */
static void close_midway(bool close_sender, int polls)
{
	const size_t size = 8 * RS_MIB;
	uint8_t *sent = memset(rs_bytes_blank(size), 0x11, size), *received = rs_bytes_blank(size);
	struct rs_completion completion;
	RS_PAIR(a, b);

	rs_test_note("after %d polls", polls);
	rs_exchange(a, b, RS_SMALL);
	rs_receive(b, received, size, 1);
	rs_send(a, sent, size, 1, 0);
	for (int i = 0; i < polls; i++)
		rs_node_poll_all();
	rs_node_close(close_sender ? a : b);
	memset(close_sender ? sent : received, close_sender ? 0x22 : RS_BLANK, size);
	completion = close_sender ? rs_completion_take(b, received) : rs_completion_take(a, sent);
	if (completion.entry.err)
		rs_completion_expect(&completion, FI_RIPSTOP_CAUSE_PEER_CLOSED);
	else if (close_sender)
		rs_bytes_expect(received, memset(sent, 0x11, size), size);
	rs_node_finish_all();
	if (!close_sender)
		rs_bytes_expect_blank(received, size);
	rs_bytes_free_all();
}

RS_TEST_BULK(receive_buffer_is_not_written_after_its_endpoint_closed)
{
	for (int polls = 0; polls < 20; polls = polls * 2 + 1)
		close_midway(false, polls);
}

RS_TEST_BULK(send_buffer_that_changes_after_a_close_is_not_delivered)
{
	for (int polls = 0; polls < 20; polls = polls * 2 + 1)
		close_midway(true, polls);
}

RS_TEST(object_in_use_refuses_to_close_and_goes_on_working)
{
	RS_PAIR(a, b);
	struct fid *used[] = { &a->cq->fid, &a->av->fid, &a->domain->fid, &a->fabric->fid };

	for (size_t i = 0; i < RS_COUNT(used); i++) {
		RS_RETURNS(-FI_EBUSY, fi_close(used[i]));
		rs_exchange(a, b, RS_SMALL);
	}
}

enum object {
	EP,
	ALIAS,
	CQ,
	AV,
	COUNTER,
	REGION,
	WINDOW,
	WAIT_SET,
	DOMAIN,
	FABRIC,
	OBJECTS
};

#define BIT(object) (1U << (object))

/* Who holds each object open. */
static const unsigned int holders[OBJECTS] = {
	[EP] = BIT(ALIAS),
	[CQ] = BIT(EP),
	[AV] = BIT(EP),
	[COUNTER] = BIT(EP),
	[REGION] = BIT(WINDOW),
	[WAIT_SET] = BIT(CQ) | BIT(COUNTER),
	[DOMAIN] = BIT(EP) | BIT(CQ) | BIT(AV) | BIT(COUNTER) | BIT(REGION),
	[FABRIC] = BIT(DOMAIN) | BIT(WAIT_SET),
};

/* Posts work of every kind in both directions, and returns the peer's contexts in @pending. */
static void load(struct rs_node *node, struct rs_node *peer, struct rs_remote own, void *pending[3])
{
	const size_t size = 512 * RS_KIB;
	struct rs_region far = rs_region_open_blank(peer, size);

	for (size_t i = 0; i < 3; i++)
		pending[i] = rs_bytes_blank(size);
	rs_exchange(node, peer, RS_SMALL);
	rs_receive(node, rs_bytes_blank(size), size, 1);
	rs_send(node, rs_bytes_blank(size), size, 1, 0);
	rs_read(node, rs_bytes_blank(size), size, far.start, 0);
	rs_increment(node, rs_bytes_blank(8), far.start);
	rs_send(peer, pending[0], size, 2, 0);
	rs_write(peer, pending[1], size, own, 0);
	rs_read(peer, pending[2], size, own, 0);
}

static void close_in_random_order(uint64_t *state)
{
	const struct rs_options *options =
		RS_OPTIONS(.caps = RS_ONE_SIDED, .cq.wait_obj = FI_WAIT_SET);
	struct rs_node *peer = rs_node_open(options), *node = rs_node_open_disabled(options);
	struct fid_cntr *counter = rs_node_add_counter(node, FI_SEND | FI_READ);
	struct rs_region region = rs_region_open_blank(node, RS_MIB);
	struct rs_region window = rs_region_open_window(node, &region, 0, RS_MIB, RS_READ_WRITE);
	struct fid *objects[OBJECTS] = {
		&node->ep->fid,	    NULL,
		&node->cq->fid,	    &node->av->fid,
		&counter->fid,	    &region.mr->fid,
		&window.mr->fid,    &node->wait_set->fid,
		&node->domain->fid, &node->fabric->fid,
	};
	struct fid_ep *alias;
	void *pending[3];

	RS_OK(fi_enable(node->ep));
	RS_OK(fi_ep_alias(node->ep, &alias, FI_TRANSMIT));
	objects[ALIAS] = &alias->fid;
	rs_node_own(node, &alias->fid);
	rs_node_insert(node, peer);
	rs_node_insert(peer, node);
	load(node, peer, window.start, pending);
	for (unsigned int open = BIT(OBJECTS) - 1; open;) {
		size_t object = rs_random_below(state, OBJECTS);

		if (!(open & BIT(object)))
			continue;
		rs_test_note("closing object %zu of the set %#x", object, open);
		RS_RETURNS(holders[object] & open ? -FI_EBUSY : 0,
			   rs_node_release(node, objects[object]));
		if (!(holders[object] & open))
			open &= ~BIT(object);
		if (!rs_random_below(state, 4))
			rs_node_poll_all();
	}
	rs_node_close(node);
	for (size_t i = 0; i < RS_COUNT(pending); i++)
		rs_completion_take(peer, pending[i]);
	rs_node_finish_all();
	rs_bytes_free_all();
}

RS_TEST(objects_close_in_any_legal_order_with_work_outstanding)
{
	uint64_t state = 1;

	for (size_t round = 0; round < rs_test_scale(20, 500); round++) {
		close_in_random_order(&state);
		rs_process_expect_nothing_left();
	}
}

RS_TEST(endpoints_that_come_and_go_leave_nothing_in_the_domain)
{
	struct rs_node *home = RS_NODE(), *peer = RS_NODE();
	struct rs_stock settled = { 0 };

	for (size_t round = 0; round < rs_test_scale(20, 300); round++) {
		struct rs_node *guest = RS_NODE(.beside = home);

		rs_node_insert(guest, peer);
		rs_exchange(guest, peer, RS_SMALL);
		rs_node_close(guest);
		if (!round)
			settled = rs_process_stock();
	}
	RS_UNTIL(rs_process_stock().descriptors <= settled.descriptors);
	RS_UNTIL(rs_process_stock().shared_mappings <= settled.shared_mappings);
}
