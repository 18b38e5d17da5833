/* completion.c: reads completion queues into logs and checks what they hold. */
#include "completion.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "node.h"
#include "wait.h"

static const int err_of_cause[] = {
	[FI_RIPSTOP_CAUSE_NONE] = 0,
	[FI_RIPSTOP_CAUSE_TRUNCATED] = FI_ETRUNC,
	[FI_RIPSTOP_CAUSE_CANCELED] = FI_ECANCELED,
	[FI_RIPSTOP_CAUSE_NO_MESSAGE] = FI_ENOMSG,
	[FI_RIPSTOP_CAUSE_UNKNOWN_SOURCE] = FI_EADDRNOTAVAIL,
	[FI_RIPSTOP_CAUSE_PEER_CLOSED] = FI_ESHUTDOWN,
	[FI_RIPSTOP_CAUSE_PEER_DIED] = FI_ECONNRESET,
	[FI_RIPSTOP_CAUSE_PEER_TIMED_OUT] = FI_EHOSTUNREACH,
	[FI_RIPSTOP_CAUSE_PEER_REFUSED] = FI_ECONNREFUSED,
	[FI_RIPSTOP_CAUSE_PEER_REMOVED] = FI_ECANCELED,
	[FI_RIPSTOP_CAUSE_PROTOCOL] = FI_EIO,
	[FI_RIPSTOP_CAUSE_BAD_KEY] = FI_EKEYREJECTED,
	[FI_RIPSTOP_CAUSE_WRONG_ENDPOINT] = FI_EACCES,
	[FI_RIPSTOP_CAUSE_NO_RIGHT] = FI_EACCES,
	[FI_RIPSTOP_CAUSE_OUT_OF_RANGE] = FI_EACCES,
	[FI_RIPSTOP_CAUSE_MISALIGNED] = FI_EINVAL,
	[FI_RIPSTOP_CAUSE_NOT_DURABLE] = FI_EIO,
	[FI_RIPSTOP_CAUSE_NO_RECEIVER] = FI_EOPNOTSUPP,
	[FI_RIPSTOP_CAUSE_NO_MEMORY] = FI_ENOMEM,
	[FI_RIPSTOP_CAUSE_BAD_BUFFER] = FI_EFAULT,
};

static void append(struct rs_log *log, const struct rs_completion *completion)
{
	if (log->first == log->end)
		log->first = log->end = 0;
	if (log->end == log->capacity) {
		log->capacity = log->capacity * 2 + 16;
		log->completions =
			reallocarray(log->completions, log->capacity, sizeof(*completion));
		RS_REQUIRE(log->completions);
	}
	log->completions[log->end++] = *completion;
}

void rs_completion_collect(struct rs_node *node)
{
	for (;;) {
		struct rs_completion completion = { .source = FI_ADDR_NOTAVAIL };
		/* An entry of any format is a prefix of an error entry. */
		ssize_t count = fi_cq_readfrom(node->cq, &completion.entry, 1, &completion.source);

		if (count == -FI_EAGAIN)
			return;
		if (count == -FI_EAVAIL) {
			completion.entry.err_data = completion.err_data;
			completion.entry.err_data_size = sizeof(completion.err_data);
			count = fi_cq_readerr(node->cq, &completion.entry, 0);
			assert_true(completion.entry.err > 0);
			completion.entry.err_data = NULL;
		}
		rs_test_expect_result(count, 1, "reading the completion queue");
		append(&node->log, &completion);
	}
}

size_t rs_completion_count(const struct rs_node *node)
{
	return node->log.end - node->log.first;
}

struct rs_completion rs_completion_take(struct rs_node *node, const void *context)
{
	struct rs_log *log = &node->log;
	struct rs_completion completion, *oldest;
	struct rs_wait wait = { 0 };
	size_t index;

	for (index = 0;; index++) {
		while (index == rs_completion_count(node))
			rs_wait_step(&wait, "a completion");
		oldest = &log->completions[log->first];
		if (oldest[index].entry.op_context == context)
			break;
	}
	completion = oldest[index];
	memmove(oldest + 1, oldest, index * sizeof(*oldest));
	log->first++;
	return completion;
}

static void describe(const char *what, const struct fi_cq_err_entry *entry)
{
	fprintf(stderr,
		"%s: context %p, flags %#" PRIx64 ", len %zu, tag %#" PRIx64
		", err %d (%s), cause %d\n",
		what, entry->op_context, entry->flags, entry->len, entry->tag, entry->err,
		fi_strerror(entry->err), entry->prov_errno);
}

void rs_completion_expect(const struct rs_completion *completion, enum fi_ripstop_cause cause)
{
	const struct fi_cq_err_entry *entry = &completion->entry;

	if (entry->err == err_of_cause[cause] && entry->prov_errno == (int)cause)
		return;
	describe("the completion", entry);
	rs_test_fail("expected err %d (%s), cause %d", err_of_cause[cause],
		     fi_strerror(err_of_cause[cause]), cause);
}

struct rs_completion rs_expect_error(struct rs_node *node, const void *context,
				     enum fi_ripstop_cause cause)
{
	struct rs_completion completion = rs_completion_take(node, context);

	rs_completion_expect(&completion, cause);
	return completion;
}

struct rs_completion rs_expect_done(struct rs_node *node, const void *context)
{
	return rs_expect_error(node, context, FI_RIPSTOP_CAUSE_NONE);
}

void rs_completion_describe_all(const struct rs_node *node)
{
	for (size_t i = 0; i < rs_completion_count(node) && i < 5; i++)
		describe("not taken", &node->log.completions[node->log.first + i].entry);
}

void rs_completion_expect_none_left(const struct rs_node *node)
{
	rs_completion_describe_all(node);
	if (rs_completion_count(node))
		rs_test_fail("%zu completions were not expected", rs_completion_count(node));
}

void rs_expect_quiet(struct rs_node *node)
{
	rs_wait_for(RS_WHILE_MS);
	rs_completion_expect_none_left(node);
}
