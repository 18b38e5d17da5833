/* operation.c: posts the common operations and checks their results. */
#include "operation.h"

#include <stdatomic.h>

#include "bytes.h"
#include "wait.h"

/* No test uses it for messages of its own. */
#define EXCHANGE_TAG 0x7e57000000000000

void rs_send(struct rs_node *node, const void *bytes, size_t size, uint64_t tag, uint64_t flags)
{
	struct iovec iov = { (void *)bytes, size };
	struct fi_msg_tagged message = { .msg_iov = &iov,
					 .iov_count = 1,
					 .addr = node->peer,
					 .tag = tag,
					 .context = iov.iov_base };

	RS_POST(fi_tsendmsg(node->ep, &message, flags));
}

void rs_receive(struct rs_node *node, void *bytes, size_t size, uint64_t tag)
{
	RS_POST(fi_trecv(node->ep, bytes, size, NULL, FI_ADDR_UNSPEC, tag, 0, bytes));
}

void rs_peek(struct rs_node *node, uint64_t tag, uint64_t flags, struct fi_context *context)
{
	struct fi_msg_tagged message = { .addr = FI_ADDR_UNSPEC, .tag = tag, .context = context };

	RS_POST(fi_trecvmsg(node->ep, &message, FI_PEEK | FI_COMPLETION | flags));
}

struct rs_completion rs_expect_arrival(struct rs_node *node, uint64_t tag)
{
	struct rs_wait wait = { 0 };
	struct fi_context context;

	for (;;) {
		struct rs_completion completion;

		rs_peek(node, tag, 0, &context);
		completion = rs_completion_take(node, &context);
		completion.entry.op_context = NULL;
		if (!completion.entry.err)
			return completion;
		rs_completion_expect(&completion, FI_RIPSTOP_CAUSE_NO_MESSAGE);
		rs_wait_step(&wait, "a peek to find the message");
	}
}

struct rs_completion rs_expect_message(struct rs_node *node, void *bytes, const void *expected,
				       size_t size)
{
	struct rs_completion completion = rs_expect_done(node, bytes);

	assert_int_equal(completion.entry.len, size);
	rs_bytes_expect(bytes, expected, size);
	return completion;
}

struct rs_completion rs_expect_next(struct rs_node *node, uint64_t tag, const void *expected,
				    size_t size)
{
	void *bytes = rs_bytes_blank(size);

	rs_receive(node, bytes, size, tag);
	return rs_expect_message(node, bytes, expected, size);
}

struct rs_completion rs_exchange(struct rs_node *from, struct rs_node *to, size_t size)
{
	void *bytes = rs_bytes_random(size);
	struct rs_completion completion;

	rs_send(from, bytes, size, EXCHANGE_TAG, FI_COMPLETION);
	completion = rs_expect_next(to, EXCHANGE_TAG, bytes, size);
	rs_expect_done(from, bytes);
	return completion;
}

static struct rs_region own_region(struct rs_node *node, struct fid_mr *mr, void *bytes)
{
	int mode = node->info->domain_attr->mr_mode;
	bool by_address = mode == FI_MR_BASIC || mode & FI_MR_VIRT_ADDR;

	rs_node_own(node, &mr->fid);
	return (struct rs_region){ mr,
				   bytes,
				   { fi_mr_key(mr), by_address ? (uintptr_t)bytes : 0 } };
}

struct rs_region rs_region_open(struct rs_node *node, void *bytes, size_t size, uint64_t access)
{
	static atomic_uint_fast64_t keys = 0x7e570000;
	uint64_t key = atomic_fetch_add_explicit(&keys, 2, memory_order_relaxed);
	struct fid_mr *mr;

	RS_OK(fi_mr_reg(node->domain, bytes, size, access, 0, key, 0, &mr, NULL));
	return own_region(node, mr, bytes);
}

struct rs_region rs_region_open_blank(struct rs_node *node, size_t size)
{
	return rs_region_open(node, rs_bytes_blank(size), size, RS_READ_WRITE);
}

const struct fi_ripstop_ops_mr *rs_region_extension(struct rs_node *node)
{
	struct fi_ripstop_ops_mr *ops;

	RS_OK(fi_open_ops(&node->domain->fid, FI_RIPSTOP_OPS_MR, 0, (void **)&ops, NULL));
	RS_REQUIRE(ops->size >= sizeof(*ops));
	return ops;
}

struct rs_region rs_region_open_window(struct rs_node *node, const struct rs_region *region,
				       size_t offset, size_t size, uint64_t access)
{
	struct fid_mr *mr;

	RS_OK(rs_region_extension(node)->window_open(region->mr, offset, size, access, &mr, NULL));
	return own_region(node, mr, region->bytes + offset);
}

static void post_rma(ssize_t (*post)(struct fid_ep *, const struct fi_msg_rma *, uint64_t),
		     struct rs_node *node, struct iovec local, struct rs_remote remote,
		     uint64_t flags)
{
	struct fi_rma_iov place = { remote.address, local.iov_len, remote.key };
	struct fi_msg_rma message = { .msg_iov = &local,
				      .iov_count = 1,
				      .addr = node->peer,
				      .rma_iov = &place,
				      .rma_iov_count = 1,
				      .context = local.iov_base };

	RS_POST(post(node->ep, &message, flags));
}

void rs_write(struct rs_node *node, const void *bytes, size_t size, struct rs_remote to,
	      uint64_t flags)
{
	post_rma(fi_writemsg, node, (struct iovec){ (void *)bytes, size }, to, flags);
}

void rs_read(struct rs_node *node, void *bytes, size_t size, struct rs_remote from, uint64_t flags)
{
	post_rma(fi_readmsg, node, (struct iovec){ bytes, size }, from, flags);
}

void rs_increment(struct rs_node *node, uint64_t *before, struct rs_remote word)
{
	static const uint64_t one = 1;

	RS_POST(fi_fetch_atomic(node->ep, &one, 1, NULL, before, NULL, node->peer, word.address,
				word.key, FI_UINT64, FI_SUM, before));
}

void rs_expect_access(struct rs_node *node, struct rs_remote remote, const void *memory,
		      size_t size)
{
	void *written = rs_bytes_random(size), *read = rs_bytes_blank(size);

	rs_write(node, written, size, remote, FI_DELIVERY_COMPLETE);
	rs_expect_done(node, written);
	/* A call on the target orders this thread after the target's keeper. */
	rs_node_poll_all();
	rs_bytes_expect(memory, written, size);
	rs_read(node, read, size, remote, 0);
	rs_expect_done(node, read);
	rs_bytes_expect(read, written, size);
}

void rs_expect_refusal(struct rs_node *node, struct rs_remote remote, size_t size,
		       enum fi_ripstop_cause cause)
{
	void *written = rs_bytes_random(size), *read = rs_bytes_blank(size);

	rs_write(node, written, size, remote, 0);
	rs_expect_error(node, written, cause);
	rs_read(node, read, size, remote, 0);
	rs_expect_error(node, read, cause);
	rs_bytes_expect_blank(read, size);
}
