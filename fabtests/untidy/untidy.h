/* untidy.h: the API rig, and what the tests of this folder add to it. */
#ifndef RS_UNTIDY_UNTIDY_H
#define RS_UNTIDY_UNTIDY_H

#include "../api/rig/rig.h"

/* For RS_TEST_ON(): a test that has to wait for seconds. */
#define RS_IF_LONG(links) (rs_test_is_long() ? (links) : 0)

/* A child that sends "word" with the tag 0, once its parent has met it after the introduction. */
static inline void rs_untidy_send_a_word(struct rs_child *parent)
{
	const char *word = "word";
	struct rs_node *node = RS_NODE();

	rs_child_introduce(parent, node);
	rs_child_meet(parent);
	rs_send(node, word, strlen(word), 0, FI_DELIVERY_COMPLETE);
	rs_expect_done(node, word);
}

#endif
