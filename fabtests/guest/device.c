/* device.c: what the RDMA device and the kernel see of the verbs link. */
#include <glob.h>
#include <grp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "api/rig/rig.h"

#define ROCE_MTU 4096
#define NOBODY 65534
#define SENDERS 3
#define WINDOW 64
#define MAPPED (1 * RS_MIB)

static uint64_t number_after(const char *path, const char *label)
{
	FILE *file = fopen(path, "re");
	char line[256];

	RS_REQUIRE(file);
	do {
		RS_REQUIRE(fgets(line, sizeof(line), file));
	} while (strncmp(line, label, strlen(label)) != 0);
	fclose(file);
	return strtoull(line + strlen(label), NULL, 10);
}

/* The sum of one of Soft-RoCE's counters over all devices. */
static uint64_t counted(const char *name)
{
	uint64_t sum = 0;
	char pattern[128];
	glob_t found;

	/* The kernel serves a reading again until it is 10 ms old. */
	rs_wait_for(RS_WHILE_MS);
	snprintf(pattern, sizeof(pattern), "/sys/class/infiniband/*/ports/1/hw_counters/%s", name);
	RS_OK(glob(pattern, 0, NULL, &found));
	for (size_t i = 0; i < found.gl_pathc; i++)
		sum += number_after(found.gl_pathv[i], "");
	globfree(&found);
	return sum;
}

static uint64_t registered_bytes(void)
{
	return number_after("/proc/self/status", "VmPin:") * RS_KIB;
}

/* A copy would take a send for every buffer of the small class. */
RS_TEST_ON(RS_VERBS, large_messages_and_rma_move_by_rdma_and_not_by_sends)
{
	RS_PAIR(a, b, .caps = RS_ONE_SIDED);
	struct rs_region region = rs_region_open_blank(b, RS_LARGE);
	uint64_t packets, sends;

	rs_exchange(a, b, RS_SMALL);
	packets = counted("sent_pkts");
	sends = counted("rdma_recvs");
	rs_exchange(a, b, RS_LARGE);
	rs_expect_access(a, region.start, region.bytes, RS_LARGE);
	assert_in_range(counted("sent_pkts") - packets, 3 * RS_LARGE / ROCE_MTU, UINT32_MAX);
	assert_in_range(counted("rdma_recvs") - sends, 1, 3 * RS_LARGE / (32 * RS_KIB));
}

static size_t flood_size(size_t round)
{
	static const size_t sizes[] = { 8, 200, 1024, 6000, 8, 20000 };

	return sizes[round % RS_COUNT(sizes)];
}

static void flood(struct rs_child *parent)
{
	struct rs_node *node = RS_NODE();
	uint8_t *bytes = rs_bytes_blank(32 * RS_KIB);

	rs_child_introduce(parent, node);
	rs_child_meet(parent);
	for (size_t round = 0; round < rs_test_scale(6, 60); round++) {
		for (size_t i = 0; i < WINDOW; i++)
			rs_send(node, bytes + i, flood_size(round), 1, 0);
		for (size_t i = 0; i < WINDOW; i++)
			rs_expect_done(node, bytes + i);
	}
	rs_child_meet(parent);
}

RS_TEST_ON(RS_VERBS, steady_traffic_from_several_senders_meets_no_rnr)
{
	uint64_t before = counted("send_rnr_err"), sends = counted("rdma_recvs");
	size_t count = rs_test_scale(6, 60) * WINDOW * SENDERS;
	uint8_t *bytes = rs_bytes_blank(32 * RS_KIB);
	struct rs_child senders[SENDERS];
	struct rs_node *node;

	for (size_t i = 0; i < SENDERS; i++)
		senders[i] = rs_child_start(flood);
	node = RS_NODE();
	for (size_t i = 0; i < SENDERS; i++)
		rs_child_introduce(&senders[i], node);
	for (size_t i = 0; i < SENDERS; i++)
		rs_child_meet(&senders[i]);
	for (size_t i = 0; i < count; i++) {
		rs_receive(node, bytes, 32 * RS_KIB, 1);
		rs_expect_done(node, bytes);
	}
	for (size_t i = 0; i < SENDERS; i++) {
		rs_child_meet(&senders[i]);
		rs_child_join(&senders[i]);
	}
	assert_true(counted("rdma_recvs") - sends > count / 4);
	assert_int_equal(counted("send_rnr_err"), before);
}

static void become_plain_user(rlim_t locked)
{
	struct fi_info *hints = rs_node_hints(RS_OPTIONS()), *info;

	/* This loads the provider, whose folder may be closed to that user. */
	RS_OK(fi_getinfo(RS_VERSION, NULL, NULL, 0, hints, &info));
	fi_freeinfo(info);
	fi_freeinfo(hints);
	RS_OK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ locked, locked }));
	RS_OK(setgroups(0, NULL));
	RS_OK(setgid(NOBODY));
	RS_OK(setuid(NOBODY));
	RS_OK(prctl(PR_SET_DUMPABLE, 1));
}

static void *map_at(void *address)
{
	void *bytes = mmap(address, MAPPED, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0), -1, 0);

	RS_REQUIRE(bytes != MAP_FAILED);
	return bytes;
}

enum renewal {
	UNMAP,
	MAP_OVER,
	DISCARD,
	MOVE_OVER,
	RENEWALS
};

/* Puts other pages at the same address. */
static void renew(void *bytes, enum renewal how)
{
	if (how == UNMAP)
		RS_OK(munmap(bytes, MAPPED));
	if (how == DISCARD)
		RS_OK(madvise(bytes, MAPPED, MADV_DONTNEED));
	else if (how == MOVE_OVER)
		RS_REQUIRE(mremap(map_at(NULL), MAPPED, MAPPED, MREMAP_MAYMOVE | MREMAP_FIXED,
				  bytes) == bytes);
	else
		map_at(bytes);
}

static void move(struct rs_node *a, struct rs_node *b, const void *from, void *to)
{
	rs_receive(b, to, MAPPED, 1);
	rs_send(a, from, MAPPED, 1, 0);
	rs_expect_message(b, to, from, MAPPED);
	rs_expect_done(a, from);
}

RS_TEST_ON(RS_VERBS, buffer_that_is_mapped_again_moves_no_stale_byte_for_a_plain_user)
{
	become_plain_user(RLIM_INFINITY);
	RS_PAIR(a, b);
	uint8_t *from = map_at(NULL), *to = map_at(NULL);
	uint64_t before;

	rs_exchange(a, b, RS_SMALL);
	before = registered_bytes();
	for (unsigned int round = 0; round < 2 * RENEWALS + 1; round++) {
		rs_test_note("in round %u", round);
		rs_bytes_fill(from, MAPPED, round);
		move(a, b, from, to);
		/* With no registration kept, nothing could go stale. */
		assert_true(registered_bytes() >= before + 2 * MAPPED);
		renew(round % 2 ? from : to, round / 2 % RENEWALS);
	}
}

RS_TEST_ON(RS_VERBS, read_only_buffer_is_sent)
{
	RS_PAIR(a, b);
	uint8_t *from = map_at(NULL);

	rs_bytes_fill(from, MAPPED, 1);
	RS_OK(mprotect(from, MAPPED, PROT_READ));
	move(a, b, from, rs_bytes_blank(MAPPED));
}

RS_TEST_ON(RS_VERBS, buffer_beyond_the_locked_limit_goes_through_the_pools_with_one_warning)
{
	become_plain_user(16 * RS_MIB);
	RS_PAIR(a, b);

	for (int i = 0; i < 2; i++)
		rs_exchange(a, b, 17 * RS_MIB);
	assert_int_equal(rs_test_count_lines("ulimit -l"), 1);
}
