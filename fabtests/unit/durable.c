/* durable.c: tests of telling durable memory from the rest, and of flushing it. */
#include "unit.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "mem/durable.h"

#define PAGE ((size_t)sysconf(_SC_PAGESIZE))

FILE *__real_fopen(const char *path, const char *mode);
int __real_msync(void *address, size_t length, int flags);

/* No DAX device can be counted on, so some tests supply the kernel's account of one. */
static char made_up_smaps[2 * PATH_MAX];
static struct iovec synced;

FILE *__wrap_fopen(const char *path, const char *mode)
{
	if (made_up_smaps[0] && !strcmp(path, "/proc/self/smaps"))
		return fmemopen(made_up_smaps, strlen(made_up_smaps), "r");
	return __real_fopen(path, mode);
}

int __wrap_msync(void *address, size_t length, int flags)
{
	assert_int_equal(flags, MS_SYNC);
	synced = (struct iovec){ address, length };
	return __real_msync(address, length, flags);
}

static int set_up(void **state)
{
	made_up_smaps[0] = '\0';
	synced = (struct iovec){ 0 };
	return 0;
}

static enum rs_durability classify(void *start, size_t length)
{
	enum rs_durability durability = RS_DURABLE_CACHE;
	int error = rs_durable_classify(&(struct iovec){ start, length }, 1, &durability);

	assert_int_equal(error, durability ? 0 : -FI_EOPNOTSUPP);
	return durability;
}

static char *map(int fd, int flags)
{
	char *memory;

	assert_true((flags & MAP_ANONYMOUS) || !ftruncate(fd, 3 * PAGE));
	memory = mmap(NULL, 3 * PAGE, PROT_READ | PROT_WRITE, flags, fd, 0);
	assert_ptr_not_equal(memory, MAP_FAILED);
	close(fd);
	return memory;
}

static char *map_new_file(const char *folder, int flags)
{
	char path[PATH_MAX] = "";
	int fd;

	append_text(path, "%s/durable test.XXXXXX", folder);
	fd = mkstemp(path);
	assert_int_equal(unlink(path), 0);
	return map(fd, flags);
}

/* The build folder. The test is skipped if that is in memory. */
static const char *folder_on_storage(void)
{
	const char *build = getenv("RIPSTOP_BUILD");
	const char *folder = build ? build : ".";
	struct statfs file_system;

	assert_int_equal(statfs(folder, &file_system), 0);
	if (file_system.f_type == TMPFS_MAGIC)
		skip();
	return folder;
}

static void memory_with_no_storage_behind_it_is_refused(void **state)
{
	int segment = shmget(IPC_PRIVATE, PAGE, 0600);
	char on_stack[8];
	void *const kinds[] = {
		on_stack,
		made_up_smaps,
		NULL,
		(void *)(UINTPTR_MAX - 16),
		map(-1, MAP_PRIVATE | MAP_ANONYMOUS),
		map(-1, MAP_SHARED | MAP_ANONYMOUS),
		map(memfd_create("a/b", MFD_CLOEXEC), MAP_SHARED),
		map(memfd_create("plain", MFD_CLOEXEC), MAP_SHARED),
		map(open("/dev/shm/named", O_RDWR | O_CREAT | O_CLOEXEC, 0600), MAP_SHARED),
		map_new_file("/dev/shm", MAP_SHARED),
		shmat(segment, NULL, 0),
	};

	assert_int_equal(shmctl(segment, IPC_RMID, NULL), 0);
	for (size_t i = 0; i < rs_count_of(kinds); i++)
		if (classify(kinds[i], 8) != RS_DURABLE_NO)
			fail_msg("kind %zu counts as durable", i);
	assert_int_equal(unlink("/dev/shm/named"), 0);
}

static void file_is_durable_only_if_mapped_shared(void **state)
{
	assert_int_equal(classify(map_new_file(folder_on_storage(), MAP_SHARED) + 1, 3 * PAGE - 1),
			 RS_DURABLE_MSYNC);
	assert_int_equal(classify(map_new_file(folder_on_storage(), MAP_PRIVATE), 1),
			 RS_DURABLE_NO);
}

static void every_byte_of_every_part_counts(void **state)
{
	char *file = map_new_file(folder_on_storage(), MAP_SHARED);
	struct iovec parts[] = { { file + 2 * PAGE, PAGE }, { file, PAGE }, { file + PAGE, 1 } };
	enum rs_durability durability;

	/* This splits the mapping in three. */
	assert_int_equal(mprotect(file + PAGE, PAGE, PROT_READ), 0);
	assert_int_equal(classify(file, 3 * PAGE), RS_DURABLE_MSYNC);
	assert_int_equal(munmap(file + PAGE, PAGE), 0);
	assert_true(classify(file, PAGE + 1) == RS_DURABLE_NO);
	assert_true(classify(file, 3 * PAGE) == RS_DURABLE_NO);
	assert_int_equal(rs_durable_classify(parts, 2, &durability), 0);
	assert_int_equal(rs_durable_classify(parts, 3, &durability), -FI_EOPNOTSUPP);
}

static void make_up_mapping(unsigned int start, const char *device, const char *folder,
			    const char *name, const char *flags)
{
	append_text(made_up_smaps,
		    "%x-%x rw-s 00000000 %s 12     %s/%s\nSize: 4 kB\nVmFlags: %s \n", start,
		    start + 0x1000, device, folder, name, flags);
}

static void cache_write_back_is_enough_only_if_all_is_map_sync(void **state)
{
	make_up_mapping(0x1000, "00:05", "/dev", "dax0.0", "rd wr sh ms sf mm");
	make_up_mapping(0x2000, "103:00", "/pmem", "a", "rd wr sh ms sf");
	make_up_mapping(0x3000, "103:00", "/pmem", "b sf", "rd wr sh ms");
	assert_int_equal(classify((void *)0x1000, 0x2000), RS_DURABLE_CACHE);
	assert_int_equal(classify((void *)0x2000, 0x1001), RS_DURABLE_MSYNC);
}

static void file_system_with_no_block_device_can_be_storage(void **state)
{
	make_up_mapping(0x1000, "00:2f", folder_on_storage(), ".", "rd wr sh ms");
	make_up_mapping(0x2000, "00:2f", folder_on_storage(), "a b (deleted)", "rd wr sh ms");
	assert_int_equal(classify((void *)0x1000, 0x2000), RS_DURABLE_MSYNC);
}

static void flush_syncs_the_pages_of_an_unaligned_range(void **state)
{
	char *file = map_new_file(folder_on_storage(), MAP_SHARED);
	const struct iovec parts[] = { { file + 2 * PAGE - 3, 8 }, { NULL, 0 } };

	memset(parts[0].iov_base, 1, parts[0].iov_len);
	assert_int_equal(rs_durable_flush(RS_DURABLE_MSYNC, parts, 2), 0);
	assert_ptr_equal(synced.iov_base, file + PAGE);
	assert_in_range(synced.iov_len, PAGE + 5, 2 * PAGE);
}

static void flush_that_cannot_be_done_is_an_error(void **state)
{
	char *memory = map(-1, MAP_SHARED | MAP_ANONYMOUS);
	const struct iovec parts[] = { { memory + PAGE, 8 }, { memory, 8 } };

	assert_int_equal(munmap(memory + PAGE, PAGE), 0);
	assert_int_equal(rs_durable_flush(RS_DURABLE_MSYNC, parts, 2), -FI_EIO);
	assert_int_equal(rs_durable_flush(RS_DURABLE_NO, parts + 1, 1), -FI_EOPNOTSUPP);
}

static void cache_write_back_stays_within_its_range(void **state)
{
	char *page = map(-1, MAP_SHARED | MAP_ANONYMOUS) + PAGE;

	/* Writing back a line of either neighbour would fault. */
	assert_false(mprotect(page - PAGE, PAGE, PROT_NONE) ||
		     mprotect(page + PAGE, PAGE, PROT_NONE));
	page[PAGE - 1] = 'x';
	assert_int_equal(
		rs_durable_flush(RS_DURABLE_CACHE, &(struct iovec){ page + 1, PAGE - 1 }, 1), 0);
	assert_int_equal(page[PAGE - 1], 'x');
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(memory_with_no_storage_behind_it_is_refused, set_up),
		cmocka_unit_test_setup(file_is_durable_only_if_mapped_shared, set_up),
		cmocka_unit_test_setup(every_byte_of_every_part_counts, set_up),
		cmocka_unit_test_setup(cache_write_back_is_enough_only_if_all_is_map_sync, set_up),
		cmocka_unit_test_setup(file_system_with_no_block_device_can_be_storage, set_up),
		cmocka_unit_test_setup(flush_syncs_the_pages_of_an_unaligned_range, set_up),
		cmocka_unit_test_setup(flush_that_cannot_be_done_is_an_error, set_up),
		cmocka_unit_test_setup(cache_write_back_stays_within_its_range, set_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
