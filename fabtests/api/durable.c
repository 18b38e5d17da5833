/* durable.c: persistent memory, played by a file in RIPSTOP_TEST_STORAGE or the build folder. */
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/vfs.h>

#include "rig/rig.h"

#define SIZE (RS_LARGE + 8 * RS_KIB)
#define PERSISTENT (RS_ONE_SIDED | FI_RMA_PMEM)

static const char *folder(void)
{
	return getenv("RIPSTOP_TEST_STORAGE") ?: getenv("RIPSTOP_BUILD") ?: ".";
}

static __attribute__((constructor)) void require_storage(void)
{
	struct statfs system;

	if (statfs(folder(), &system) || system.f_type == TMPFS_MAGIC ||
	    system.f_type == RAMFS_MAGIC)
		rs_test_skip_all("the build folder is not on storage");
}

static uint8_t *map_file(int sharing)
{
	uint8_t *bytes;
	char *path;
	int file;

	RS_REQUIRE(asprintf(&path, "%s/durable.XXXXXX", folder()) > 0);
	file = mkstemp(path);
	RS_REQUIRE(file >= 0);
	RS_OK(unlink(path));
	free(path);
	RS_OK(ftruncate(file, SIZE));
	bytes = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, sharing, file, 0);
	RS_REQUIRE(bytes != MAP_FAILED);
	close(file);
	return bytes;
}

/* How much of the mapping at @start the kernel has yet to write to the disk. */
static size_t dirty_kib(const void *start)
{
	FILE *maps = fopen("/proc/self/smaps", "re");
	bool inside = false;
	size_t dirty = 0;
	char line[512];

	RS_REQUIRE(maps);
	while (fgets(line, sizeof(line), maps)) {
		char *end, *field = strstr(line, "_Dirty:");
		uintptr_t address = strtoull(line, &end, 16);

		if (*end == '-')
			inside = address == (uintptr_t)start;
		else if (inside && field)
			dirty += strtoull(field + strlen("_Dirty:"), NULL, 10);
	}
	fclose(maps);
	return dirty;
}

static struct rs_region open_persistent(struct rs_node *node)
{
	struct rs_region region = { .bytes = map_file(MAP_SHARED), .start.key = 1 };

	/* Shows that dirt can be seen here, so that its absence will mean something. */
	RS_UNTIL((region.bytes[0] = 1) && dirty_kib(region.bytes) > 0);
	RS_OK(msync(region.bytes, SIZE, MS_SYNC));
	RS_OK(fi_mr_reg(node->domain, region.bytes, SIZE, RS_READ_WRITE, 0, 1, FI_RMA_PMEM,
			&region.mr, NULL));
	rs_node_own(node, &region.mr->fid);
	return region;
}

RS_TEST_BULK(commit_completes_only_once_the_data_is_on_disk)
{
	RS_PAIR(a, b, .caps = PERSISTENT);
	struct rs_region region = open_persistent(b);
	struct rs_region window = rs_region_open_window(b, &region, 4090, RS_LARGE, RS_READ_WRITE);

	RS_EACH_SIZE(size) {
		for (int through_window = 0; through_window < 2; through_window++) {
			void *bytes = rs_bytes_random(size);

			rs_write(a, bytes, size,
				 through_window ? window.start : rs_region_at(&region, 4090),
				 FI_COMMIT_COMPLETE);
			rs_expect_done(a, bytes);
			assert_int_equal(dirty_kib(region.bytes), 0);
			rs_bytes_expect(window.bytes, bytes, size);
		}
	}
}

RS_TEST(atomic_can_be_committed)
{
	RS_PAIR(a, b, .caps = PERSISTENT, .tx_flags = FI_COMMIT_COMPLETE);
	struct rs_region region = open_persistent(b);
	uint64_t before;

	rs_increment(a, &before, rs_region_at(&region, 8 * RS_KIB));
	rs_expect_done(a, &before);
	assert_int_equal(dirty_kib(region.bytes), 0);
	rs_bytes_expect(region.bytes + 8 * RS_KIB, &(uint64_t){ 1 }, 8);
}

RS_TEST(target_hears_of_a_commit_only_once_it_is_durable)
{
	RS_PAIR(a, b, .caps = PERSISTENT);
	struct rs_region region = open_persistent(b);
	void *bytes = rs_bytes_random(RS_LARGE);

	rs_write(a, bytes, RS_LARGE, region.start, FI_COMMIT_COMPLETE | FI_REMOTE_CQ_DATA);
	rs_expect_done(b, NULL);
	assert_int_equal(dirty_kib(region.bytes), 0);
	rs_expect_done(a, bytes);
}

RS_TEST(commit_to_ordinary_memory_is_an_error)
{
	RS_PAIR(a, b, .caps = PERSISTENT);
	struct rs_region region = rs_region_open_blank(b, RS_LARGE);

	RS_EACH_SIZE(size) {
		void *bytes = rs_bytes_random(size);

		rs_write(a, bytes, size, region.start, FI_COMMIT_COMPLETE);
		rs_expect_error(a, bytes, FI_RIPSTOP_CAUSE_NOT_DURABLE);
	}
}

RS_TEST_ONCE(mapping_that_is_private_in_any_part_is_refused)
{
	struct rs_node *node = RS_NODE(.caps = PERSISTENT);
	struct iovec parts[] = { { map_file(MAP_SHARED), SIZE }, { map_file(MAP_PRIVATE), SIZE } };
	struct fid_mr *mr;

	RS_RETURNS(-FI_EOPNOTSUPP,
		   fi_mr_regv(node->domain, parts, 2, RS_READ_WRITE, 0, 1, FI_RMA_PMEM, &mr, NULL));
	RS_OK(fi_mr_regv(node->domain, parts, 1, RS_READ_WRITE, 0, 1, FI_RMA_PMEM, &mr, NULL));
	RS_OK(fi_close(&mr->fid));
}

enum fenced {
	FENCED_WRITE,
	FENCED_READ,
	FENCED_LARGE_READ,
	FENCED_SEND,
	FENCED_KINDS
};

/* Returns its context. */
static void *commit_behind_a_fence(struct rs_node *node, const struct rs_region *region,
				   enum fenced kind)
{
	const uint64_t flags = FI_FENCE | FI_COMMIT_COMPLETE;
	void *bytes = rs_bytes_blank(RS_LARGE);

	if (kind == FENCED_WRITE)
		rs_write(node, bytes, 0, region->start, flags);
	else if (kind == FENCED_SEND)
		rs_send(node, bytes, 0, 1, flags);
	else
		rs_read(node, bytes, kind == FENCED_READ ? 8 : RS_LARGE, region->start, flags);
	return bytes;
}

RS_TEST(fenced_commit_makes_earlier_writes_durable)
{
	RS_PAIR(a, b, .caps = PERSISTENT | FI_FENCE);
	struct rs_region region = open_persistent(b), other = rs_region_open_blank(b, RS_LARGE);

	for (enum fenced kind = 0; kind < FENCED_KINDS; kind++) {
		/* The kernel calls pages dirty that were registered to be read by RDMA. */
		bool pins = kind == FENCED_LARGE_READ && rs_test_is_on("verbs");
		void *bytes = rs_bytes_random(RS_LARGE);

		rs_write(a, bytes, RS_LARGE, region.start, 0);
		rs_expect_done(a, commit_behind_a_fence(a, pins ? &other : &region, kind));
		assert_int_equal(dirty_kib(region.bytes), 0);
		rs_expect_done(a, bytes);
	}
}

RS_TEST(flush_that_failed_fails_every_later_fenced_commit)
{
	RS_PAIR(a, b, .caps = PERSISTENT | FI_FENCE);
	struct rs_region region = open_persistent(b), other = rs_region_open_blank(b, RS_LARGE);
	void *bytes = rs_bytes_random(8);

	rs_write(a, bytes, 8, region.start, 0);
	rs_expect_done(a, bytes);
	/* msync() fails on a range with a hole in it. */
	RS_OK(munmap(region.bytes + 4 * RS_KIB, 4 * RS_KIB));
	for (enum fenced kind = 0; kind < FENCED_KINDS; kind++)
		rs_expect_error(a, commit_behind_a_fence(a, &other, kind),
				FI_RIPSTOP_CAUSE_NOT_DURABLE);
}
