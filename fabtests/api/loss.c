/* loss.c: messages that were reported sent, and whose receiver died before it read them. */
#include "rig/rig.h"

static void answer_once_and_linger(struct rs_child *parent)
{
	struct rs_node *node = RS_NODE();

	rs_child_introduce(parent, node);
	rs_expect_next(node, 1, "ping", 5);
	RS_POST(fi_tinject(node->ep, "pong", 5, node->peer, 1));
	rs_child_linger();
}

RS_TEST(injects_that_died_with_their_receiver_raise_one_error)
{
	struct rs_child child = rs_child_start(answer_once_and_linger);
	struct rs_node *node = RS_NODE();

	rs_child_introduce(&child, node);
	RS_POST(fi_tinject(node->ep, "ping", 5, node->peer, 1));
	rs_expect_next(node, 1, "pong", 5);
	rs_child_stop(&child);
	for (int i = 0; i < 10; i++)
		RS_POST(fi_tinject(node->ep, "lost", 5, node->peer, 2));
	rs_child_kill(&child);
	rs_expect_error(node, NULL, FI_RIPSTOP_CAUSE_PEER_DIED);
	rs_expect_quiet(node);
}
