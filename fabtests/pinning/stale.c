/* stale.c: every way to put other pages at an address, none of which may move old bytes. */
#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

#include "base/clock.h"
#include "device.h"
#include "mem/vigil.h"

#define SIZE (8 * PAGE)

static struct device device;
static struct rs_mr_cache cache;
static uint8_t *memory;

static int set_up(void **state)
{
	device_open(&device);
	memory = map_at(NULL, SIZE);
	rs_mr_cache_open(&cache, &device.registrar, 16, UINT64_MAX);
	return 0;
}

static int tear_down(void **state)
{
	kernel_is_old = false;
	rs_mr_cache_close(&cache);
	device_close(&device);
	return munmap(memory, SIZE);
}

static void have_kept(uint8_t *bytes, size_t length)
{
	need_userfaultfd();
	send_hits(&cache, bytes, length);
	assert_true(send_hits(&cache, bytes, length));
}

static void expect_fresh(uint8_t *bytes, size_t length)
{
	assert_false(send_hits(&cache, bytes, length));
	assert_true(send_hits(&cache, bytes, length));
}

static void expect_never_kept(void)
{
	assert_false(send_hits(&cache, memory, SIZE) || send_hits(&cache, memory, SIZE));
}

/* Without this, the other tests could pass with a device that sees through any registration. */
static void the_stand_in_device_does_read_old_pages(void **state)
{
	struct rs_mr_entry *entry;

	memset(memory, 1, SIZE);
	assert_int_equal(rs_mr_cache_get(&cache, memory, SIZE, 0, &entry), 0);
	memset(map_at(memory, SIZE), 2, SIZE);
	assert_true(device_reads(&entry->registration, 1));
}

static void munmap_is_noticed(void **state)
{
	have_kept(memory, SIZE);
	assert_return_code(munmap(memory, SIZE), errno);
	expect_fresh(map_at(memory, SIZE), SIZE);
}

static void a_mapping_over_one_page_is_noticed(void **state)
{
	have_kept(memory, SIZE);
	map_at(memory + SIZE - PAGE, PAGE);
	expect_fresh(memory, SIZE);
}

static void discarded_pages_are_noticed(void **state)
{
	have_kept(memory + 1, SIZE - PAGE);
	assert_return_code(madvise(memory + SIZE - PAGE, PAGE, MADV_DONTNEED), errno);
	expect_fresh(memory + 1, SIZE - PAGE);
	assert_return_code(madvise(memory, PAGE, MADV_FREE), errno);
	expect_fresh(memory + 1, SIZE - PAGE);
}

static void mremap_is_noticed_at_both_ends(void **state)
{
	const int flags = MREMAP_MAYMOVE | MREMAP_FIXED;
	uint8_t *other = map_at(NULL, SIZE);

	have_kept(memory, SIZE);
	have_kept(other, SIZE);
	assert_ptr_equal(mremap(memory, SIZE, SIZE, flags | MREMAP_DONTUNMAP, other), other);
	expect_fresh(memory, SIZE);
	expect_fresh(other, SIZE);
	assert_ptr_equal(mremap(other, SIZE, SIZE, flags, memory), memory);
	expect_fresh(memory, SIZE);
	assert_ptr_equal(mremap(memory, SIZE, SIZE - PAGE, 0), memory);
	assert_ptr_equal(mremap(memory, SIZE - PAGE, SIZE, 0), memory);
	expect_fresh(memory, SIZE);
}

static void a_lowered_break_is_noticed(void **state)
{
	uint8_t *bytes;

	/* The cache takes its memory now, so that malloc() leaves the break alone below. */
	have_kept(memory, SIZE);
	bytes = (uint8_t *)sbrk(SIZE + PAGE) + PAGE;
	have_kept(bytes, SIZE);
	assert_ptr_equal(sbrk(-SIZE), bytes + SIZE);
	assert_ptr_equal(sbrk(SIZE), bytes);
	expect_fresh(bytes, SIZE);
}

static void free_and_malloc_move_no_old_bytes(void **state)
{
	for (int round = 0; round < 200; round++) {
		size_t size = PAGE << random_below(10);
		uint8_t *bytes = malloc(size);

		have_kept(bytes, size);
		free(bytes);
		if (round % 3)
			malloc_trim(0);
	}
}

/* The kernel sends no event for this one. */
static void a_segment_attached_over_it_is_noticed(void **state)
{
	int segment;

	have_kept(memory, SIZE);
	segment = shmget(IPC_PRIVATE, SIZE, 0600);
	assert_ptr_equal(shmat(segment, memory, SHM_REMAP), memory);
	shmctl(segment, IPC_RMID, NULL);
	expect_never_kept();
}

/* Truncation, by any process, replaces a file's pages with no event. */
static void memory_with_a_file_behind_it_is_not_kept(void **state)
{
	const int kinds[] = { MAP_SHARED, MAP_PRIVATE, MAP_SHARED | MAP_ANONYMOUS };
	int fd = memfd_create("file", MFD_CLOEXEC);

	assert_return_code(ftruncate(fd, SIZE), errno);
	for (size_t i = 0; i < 2 * rs_count_of(kinds); i++) {
		uint8_t *last = memory + SIZE - PAGE;

		kernel_is_old = i % 2;
		have_kept(map_at(memory, SIZE), SIZE);
		assert_ptr_equal(
			mmap(last, PAGE, PROT_READ | PROT_WRITE, kinds[i / 2] | MAP_FIXED, fd, 0),
			last);
		expect_never_kept();
	}
	close(fd);
}

static void a_buffer_over_several_mappings_is_kept_and_watched(void **state)
{
	assert_return_code(madvise(memory + PAGE, PAGE, MADV_DONTDUMP), errno);
	for (int old = 0; old < 2; old++) {
		kernel_is_old = old;
		have_kept(memory, SIZE);
		map_at(memory + SIZE - PAGE, PAGE);
		expect_fresh(memory, SIZE);
		map_at(memory, PAGE);
	}
}

static void a_change_is_not_lost_among_more_than_the_log_holds(void **state)
{
	have_kept(memory, PAGE);
	madvise(memory, PAGE, MADV_DONTNEED);
	for (int i = 0; i < RS_VIGIL_LOG_SIZE; i++)
		madvise(memory + PAGE, PAGE, MADV_DONTNEED);
	expect_fresh(memory, PAGE);
}

static void every_cache_hears_of_a_change(void **state)
{
	struct rs_mr_cache other;
	struct device second;

	have_kept(memory, SIZE);
	device_open(&second);
	rs_mr_cache_open(&other, &second.registrar, 16, UINT64_MAX);
	send_hits(&other, memory, SIZE);
	madvise(memory, SIZE, MADV_DONTNEED);
	expect_fresh(memory, SIZE);
	assert_false(send_hits(&other, memory, SIZE));
	rs_mr_cache_close(&other);
	assert_true(send_hits(&cache, memory, SIZE));
	madvise(memory, SIZE, MADV_DONTNEED);
	expect_fresh(memory, SIZE);
}

static void send_from_the_child(void)
{
	struct rs_mr_entry *entry;
	unsigned int removes = device.removes;

	rs_mr_cache_tend(&cache);
	assert_int_equal(device.removes, removes);
	/* ThreadSanitizer allows no new thread here. */
	cache.byte_limit = 0;
	memset(memory, 0xee, SIZE);
	assert_int_equal(rs_mr_cache_get(&cache, memory, SIZE, 0, &entry), 0);
	assert_true(device_reads(&entry->registration, 0xee));
	assert_return_code(munmap(memory, SIZE), errno);
}

static void a_child_neither_uses_nor_removes_its_parents_keys(void **state)
{
	have_kept(memory, SIZE);
	in_child(send_from_the_child);
	assert_return_code(madvise(memory, SIZE, MADV_DONTNEED), errno);
	expect_fresh(memory, SIZE);
}

/* Each unmaps outside the lock, so the other often maps that address before the report is read. */
static void *map_send_and_unmap(void *lock)
{
	/* On a crowded machine each round waits for the scheduler several times. */
	uint64_t until = rs_clock_now() + 2 * RS_SECOND;

	for (int round = 0; round < 1500 && (round < 20 || rs_clock_now() < until); round++) {
		uint8_t *bytes = map_at(NULL, SIZE);

		pthread_mutex_lock(lock);
		send_hits(&cache, bytes, SIZE);
		send_hits(&cache, bytes, SIZE);
		pthread_mutex_unlock(lock);
		munmap(bytes, SIZE);
	}
	return NULL;
}

static void threads_that_race_for_one_address_move_no_old_bytes(void **state)
{
	pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	pthread_t threads[3];

	have_kept(memory, SIZE);
	setenv("CMOCKA_TEST_ABORT", "1", 1);
	for (size_t i = 0; i < rs_count_of(threads); i++)
		assert_int_equal(pthread_create(&threads[i], NULL, map_send_and_unmap, &lock), 0);
	for (size_t i = 0; i < rs_count_of(threads); i++)
		pthread_join(threads[i], NULL);
	unsetenv("CMOCKA_TEST_ABORT");
	assert_true(cache.counts.invalidations > 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(the_stand_in_device_does_read_old_pages),
		fixture_test(munmap_is_noticed),
		fixture_test(a_mapping_over_one_page_is_noticed),
		fixture_test(discarded_pages_are_noticed),
		fixture_test(mremap_is_noticed_at_both_ends),
		fixture_test(a_lowered_break_is_noticed),
		fixture_test(free_and_malloc_move_no_old_bytes),
		fixture_test(a_segment_attached_over_it_is_noticed),
		fixture_test(memory_with_a_file_behind_it_is_not_kept),
		fixture_test(a_buffer_over_several_mappings_is_kept_and_watched),
		fixture_test(a_change_is_not_lost_among_more_than_the_log_holds),
		fixture_test(every_cache_hears_of_a_change),
		fixture_test(a_child_neither_uses_nor_removes_its_parents_keys),
		fixture_test(threads_that_race_for_one_address_move_no_old_bytes),
	};

	become_plain_user();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
