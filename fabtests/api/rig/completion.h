/* completion.h: a node's completions, kept until the test asks for them by context. */
#ifndef RS_RIG_COMPLETION_H
#define RS_RIG_COMPLETION_H

#include <rdma/fi_ext_ripstop.h>

#include "runner.h"

struct rs_node;

struct rs_completion {
	struct fi_cq_err_entry entry; /* .err is 0 for a success */
	fi_addr_t source;
	char err_data[256]; /* where entry.err_data pointed */
};

/* In the order of the queue. */
struct rs_log {
	struct rs_completion *completions;
	size_t first, end, capacity;
};

/* Moves all that the node's queue has to its log. */
void rs_completion_collect(struct rs_node *node);

/* How many are in the log. */
size_t rs_completion_count(const struct rs_node *node);

/* Waits for the oldest completion with @context and takes it, be it a success or not. */
struct rs_completion rs_completion_take(struct rs_node *node, const void *context);

/* The same, for a completion that must be a success. */
struct rs_completion rs_expect_done(struct rs_node *node, const void *context);

/* The same, for an error with @cause and with the err that goes with it. */
struct rs_completion rs_expect_error(struct rs_node *node, const void *context,
				     enum fi_ripstop_cause cause);

/* Checks a completion that was taken; FI_RIPSTOP_CAUSE_NONE stands for a success. */
void rs_completion_expect(const struct rs_completion *completion, enum fi_ripstop_cause cause);

/* Polls for a while, after which the log must be empty. */
void rs_expect_quiet(struct rs_node *node);

void rs_completion_expect_none_left(const struct rs_node *node);
void rs_completion_describe_all(const struct rs_node *node);

#endif
