/* limits.c: the limits of calls in ripstop-scale(7) can be reached, and one beyond is refused. */
#include <malloc.h>
#include <sys/mman.h>

#include "api/rig/rig.h"

#define TIB (UINT64_C(1) << 40)
#define TAG 1

/* Addresses with no memory behind them, but for the pages that are written. */
static uint8_t *map_vast(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	RS_REQUIRE(memory != MAP_FAILED);
	return memory;
}

/* Copying it all would take minutes, so the receiver takes only the start. */
RS_TEST_BULK(message_of_over_1_tib_is_matched_and_counted_in_full)
{
	RS_PAIR(a, b);
	size_t size = TIB + 5;
	uint8_t *sent = map_vast(size), *received = rs_bytes_blank(RS_LARGE);
	struct rs_completion completion;

	rs_bytes_fill(sent, RS_LARGE, 1);
	rs_send(a, sent, size, TAG, 0);
	assert_int_equal(rs_expect_arrival(b, TAG).entry.len, size);
	rs_receive(b, received, RS_LARGE, TAG);
	completion = rs_expect_error(b, received, FI_RIPSTOP_CAUSE_TRUNCATED);
	assert_int_equal(completion.entry.olen, size - RS_LARGE);
	rs_bytes_expect(received, sent, RS_LARGE);
	rs_expect_done(a, sent);
	munmap(sent, size);
}

RS_TEST_BULK(region_is_reached_beyond_1_tib)
{
	RS_PAIR(a, b, .caps = FI_RMA);
	size_t size = TIB + RS_LARGE;
	struct rs_region region = rs_region_open(b, map_vast(size), size, RS_READ_WRITE);

	rs_expect_access(a, rs_region_at(&region, TIB), region.bytes + TIB, RS_LARGE);
	rs_expect_refusal(a, rs_region_at(&region, TIB + 1), RS_LARGE,
			  FI_RIPSTOP_CAUSE_OUT_OF_RANGE);
}

RS_TEST_ONCE(transfer_of_over_256_tib_is_refused)
{
	RS_PAIR(a, b, .caps = FI_RMA);
	size_t over = 256 * TIB + 1;
	char byte = 0;

	assert_int_equal(a->info->ep_attr->max_msg_size, over - 1);
	RS_RETURNS(-FI_EMSGSIZE, fi_send(a->ep, &byte, over, NULL, a->peer, NULL));
	RS_RETURNS(-FI_EMSGSIZE, fi_tsend(a->ep, &byte, over, NULL, a->peer, TAG, NULL));
	RS_RETURNS(-FI_EMSGSIZE, fi_write(a->ep, &byte, over, NULL, a->peer, 0, 0, NULL));
	RS_RETURNS(-FI_EMSGSIZE, fi_read(a->ep, &byte, over, NULL, a->peer, 0, 0, NULL));
}

RS_TEST(inject_takes_1024_bytes)
{
	RS_PAIR(a, b);
	void *bytes = rs_bytes_random(1025);

	RS_RETURNS(-FI_EMSGSIZE, fi_tinject(a->ep, bytes, 1025, a->peer, TAG));
	RS_POST(fi_tinject(a->ep, bytes, 1024, a->peer, TAG));
	rs_expect_next(b, TAG, bytes, 1024);
}

static ssize_t store_bytes(struct rs_node *node, void *bytes, size_t count, struct rs_remote to)
{
	return RS_RETRY(fi_atomic(node->ep, bytes, count, NULL, node->peer, to.address, to.key,
				  FI_UINT8, FI_ATOMIC_WRITE, bytes));
}

RS_TEST(atomic_takes_4096_bytes)
{
	RS_PAIR(a, b, .caps = RS_ONE_SIDED);
	struct rs_region region = rs_region_open_blank(b, 4097);
	void *bytes = rs_bytes_random(4097);

	RS_RETURNS(-FI_EMSGSIZE, store_bytes(a, bytes, 4097, region.start));
	RS_OK(store_bytes(a, bytes, 4096, region.start));
	rs_expect_done(a, bytes);
	rs_bytes_expect(region.bytes, bytes, 4096);
}

static void cut_into_bytes(struct iovec *iov, size_t count, void *bytes)
{
	for (size_t i = 0; i < count; i++)
		iov[i] = (struct iovec){ (char *)bytes + i, 1 };
}

RS_TEST_ONCE(operation_takes_4_iovecs_at_each_end)
{
	RS_PAIR(a, b, .caps = FI_RMA);
	struct rs_region region = rs_region_open_blank(b, 5);
	uint8_t *bytes = rs_bytes_random(5);
	struct iovec iov[5], whole = { bytes, 5 };
	struct fi_rma_iov remote[5];
	struct fi_msg_rma write = { &whole, NULL, 1, a->peer, remote, 5, bytes, 0 };

	cut_into_bytes(iov, 5, bytes);
	RS_RETURNS(-FI_EINVAL, fi_tsendv(a->ep, iov, NULL, 5, a->peer, TAG, bytes));
	RS_RETURNS(-FI_EINVAL, fi_trecvv(a->ep, iov, NULL, 5, a->peer, TAG, 0, bytes));
	RS_POST(fi_tsendv(a->ep, iov, NULL, 4, a->peer, TAG, bytes));
	rs_expect_next(b, TAG, bytes, 4);
	rs_expect_done(a, bytes);

	for (size_t i = 0; i < 5; i++)
		remote[i] = (struct fi_rma_iov){ region.start.address + i, 1, region.start.key };
	RS_RETURNS(-FI_EINVAL, fi_writemsg(a->ep, &write, FI_COMPLETION));
	whole.iov_len = write.rma_iov_count = 4;
	RS_POST(fi_writemsg(a->ep, &write, FI_COMPLETION));
	rs_expect_done(a, bytes);
	rs_bytes_expect(region.bytes, bytes, 4);
}

RS_TEST_ONCE(region_takes_8_iovecs)
{
	struct rs_node *node = RS_NODE(.caps = FI_RMA);
	struct iovec iov[9];
	struct fid_mr *mr;

	cut_into_bytes(iov, 9, rs_bytes_blank(9));
	RS_RETURNS(-FI_EINVAL, fi_mr_regv(node->domain, iov, 9, RS_READ_WRITE, 0, 1, 0, &mr, NULL));
	RS_OK(fi_mr_regv(node->domain, iov, 8, RS_READ_WRITE, 0, 1, 0, &mr, NULL));
	RS_OK(fi_close(&mr->fid));
}

static int ask_for(size_t contexts, size_t data_size)
{
	struct fi_info *hints = rs_node_hints(RS_OPTIONS(0)), *info = NULL;
	int result;

	hints->ep_attr->tx_ctx_cnt = hints->ep_attr->rx_ctx_cnt = contexts;
	hints->domain_attr->cq_data_size = data_size;
	result = fi_getinfo(RS_VERSION, NULL, NULL, 0, hints, &info);
	fi_freeinfo(hints);
	fi_freeinfo(info);
	return result;
}

RS_TEST_ONCE(hints_may_ask_for_256_contexts_and_8_bytes_of_cq_data)
{
	RS_OK(ask_for(256, 8));
	RS_RETURNS(-FI_ENODATA, ask_for(257, 8));
	RS_RETURNS(-FI_ENODATA, ask_for(256, 9));
}

RS_TEST_ONCE(address_may_have_32_bits_for_a_context)
{
	struct rs_node *node = rs_node_open_domain(RS_OPTIONS(.av.rx_ctx_bits = 32));
	struct fi_av_attr attr = { .rx_ctx_bits = 33 };
	struct fid_av *av;

	RS_RETURNS(-FI_EINVAL, fi_av_open(node->domain, &attr, &av, NULL));
}

static void wait_to_be_stopped(struct rs_child *parent)
{
	rs_child_introduce(parent, RS_NODE());
	rs_child_linger();
}

RS_TEST(only_1024_operations_wait_for_one_peer)
{
	struct rs_child child = rs_child_start(wait_to_be_stopped);
	struct rs_node *node = RS_NODE(.caps = FI_RMA);
	uint64_t word = 0;
	size_t count = 0;
	ssize_t result;

	rs_child_introduce(&child, node);
	rs_child_stop(&child);
	/* A few may start without a connection. Each fence then keeps its own from starting. */
	do {
		struct iovec iov = { &word, sizeof(word) };
		struct fi_rma_iov remote = { 0, sizeof(word), 1 };
		struct fi_msg_rma read = { &iov, NULL, 1, node->peer, &remote, 1, NULL, 0 };

		result = fi_readmsg(node->ep, &read, FI_FENCE);
	} while (!result && ++count < 2048);
	RS_RETURNS(-FI_EAGAIN, result);
	assert_in_range(count, 1024, 1025);
	RS_OK(kill(child.pid, SIGCONT));
	RS_OK(fi_av_remove(node->av, &node->peer, 1, 0));
	while (count--)
		RS_REQUIRE(rs_completion_take(node, NULL).entry.err);
	rs_node_close(node);
	rs_child_kill(&child);
}

static bool has_rings(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	bool found = false;
	char line[512];

	RS_REQUIRE(maps);
	while (fgets(line, sizeof(line), maps))
		found |= strstr(line, "ripstop-rings") != NULL;
	fclose(maps);
	return found;
}

#define MOST_MAPPINGS ((size_t)1 << 21)

/* Pages with different rights are different mappings. */
static uint8_t *use_up_mappings(size_t page)
{
	uint8_t *pages = map_vast(MOST_MAPPINGS * page);
	size_t at = 1;

	while (!mprotect(pages + at * page, page, PROT_READ)) {
		at += 2;
		RS_REQUIRE(at < MOST_MAPPINGS);
	}
	/* The kernel stops splitting a little sooner than it stops mapping. */
	while (mmap(NULL, page, PROT_NONE, MAP_SHARED | MAP_ANONYMOUS, -1, 0) != MAP_FAILED)
		continue;
	return pages;
}

/* With no mapping left it cannot grow, so all threads share one that has grown before. */
static void set_heap_aside(void)
{
	void *volatile block;

	mallopt(M_ARENA_MAX, 1);
	mallopt(M_MMAP_MAX, 0);
	mallopt(M_TRIM_THRESHOLD, -1);
	block = malloc(64 * RS_MIB);
	free(block);
}

RS_TEST_ON(RS_UNRESTRICTED, peers_on_this_host_meet_by_tcp_once_mappings_run_out)
{
	size_t page = (size_t)getpagesize();

	set_heap_aside();
	RS_PAIR(a, b);
	RS_PAIR(c, d);
	uint8_t *pages = use_up_mappings(page);

	rs_exchange(a, b, RS_SMALL);
	munmap(pages, MOST_MAPPINGS * page);
	assert_false(has_rings());
	rs_exchange(c, d, RS_SMALL);
	assert_true(has_rings());
}

/* Addresses of a range that is kept for benchmarks. None is ever called. */
RS_TEST_ONCE(named_address_vector_takes_over_a_million_and_then_has_no_space)
{
	struct rs_node *node = rs_node_open_domain(RS_OPTIONS(.av.name = "limits"));
	int error = 0;

	RS_RETURNS(1 << 20,
		   fi_av_insertsym(node->av, "198.18.0.1", 32, "1", 1 << 15, NULL, 0, NULL));
	RS_RETURNS(0, fi_av_insertsvc(node->av, "198.19.0.1", "1", NULL, FI_SYNC_ERR, &error));
	assert_int_equal(error, FI_ENOSPC);
}
