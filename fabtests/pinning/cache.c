/* cache.c: tests of what the registration cache keeps, finds and gives up. */
#include <sys/mman.h>
#include <unistd.h>

#include "device.h"

#define PAGES 64

static struct device device;
static struct rs_mr_cache cache;
static uint8_t *memory;

static int set_up(void **state)
{
	device_open(&device);
	memory = map_at(NULL, PAGES * PAGE);
	rs_mr_cache_open(&cache, &device.registrar, 4, 16 * PAGE);
	return 0;
}

static int tear_down(void **state)
{
	rs_mr_cache_close(&cache);
	device_close(&device);
	return munmap(memory, PAGES * PAGE);
}

static void reopen(size_t count, uint64_t bytes)
{
	rs_mr_cache_close(&cache);
	rs_mr_cache_open(&cache, &device.registrar, count, bytes);
}

static bool pages_hit(size_t first, size_t count)
{
	return send_hits(&cache, memory + first * PAGE, count * PAGE);
}

static struct rs_mr_entry *hold(size_t first, size_t count, unsigned int rights)
{
	struct rs_mr_entry *entry;

	assert_int_equal(
		rs_mr_cache_get(&cache, memory + first * PAGE, count * PAGE, rights, &entry), 0);
	return entry;
}

static void a_range_within_a_kept_one_hits_and_allocates_nothing(void **state)
{
	unsigned int before;

	need_userfaultfd();
	assert_false(send_hits(&cache, memory + 100, 3 * PAGE));
	before = allocations;
	assert_true(send_hits(&cache, memory + 100, 3 * PAGE));
	assert_true(send_hits(&cache, memory + PAGE, 1));
	assert_int_equal(allocations, before);
	assert_int_equal(device.adds, 1);
	assert_false(send_hits(&cache, memory + 99, 3 * PAGE));
	assert_false(send_hits(&cache, memory + 101, 3 * PAGE));
}

static void other_rights_get_other_keys(void **state)
{
	struct rs_mr_entry *wide, *narrow;

	need_userfaultfd();
	wide = hold(0, 2, 3);
	narrow = hold(0, 2, 1);
	assert_int_not_equal(wide->registration.remote_key, narrow->registration.remote_key);
	assert_ptr_equal(hold(0, 1, 3), wide);
	assert_ptr_equal(hold(1, 1, 1), narrow);
}

static void the_least_recently_used_goes_at_the_count_limit(void **state)
{
	need_userfaultfd();
	for (size_t i = 0; i < 4; i++)
		pages_hit(i, 1);
	assert_true(pages_hit(0, 1));
	assert_false(pages_hit(4, 1));
	assert_int_equal(device.registrar.count, 4);
	assert_true(pages_hit(0, 1) && pages_hit(2, 1) && pages_hit(3, 1) && pages_hit(4, 1));
	assert_false(pages_hit(1, 1));
	assert_int_equal(cache.counts.evictions, 2);
}

static void the_byte_limit_holds_and_what_exceeds_it_evicts_nothing(void **state)
{
	need_userfaultfd();
	pages_hit(0, 10);
	pages_hit(10, 10);
	assert_int_equal(device.bytes, 10 * PAGE);
	assert_false(pages_hit(20, 17) || pages_hit(20, 17));
	assert_true(pages_hit(10, 10));
}

static void a_larger_range_replaces_those_that_it_covers(void **state)
{
	need_userfaultfd();
	pages_hit(1, 1);
	pages_hit(3, 2);
	pages_hit(0, 5);
	assert_int_equal(device.bytes, 5 * PAGE);
}

static void held_entries_are_never_evicted(void **state)
{
	struct rs_mr_entry *entries[6];

	need_userfaultfd();
	for (size_t i = 0; i < 6; i++)
		entries[i] = hold(i, 1, 0);
	assert_false(rs_mr_cache_shed(&cache, PAGE));
	assert_int_equal(device.removes, 0);
	for (size_t i = 0; i < 6; i++)
		rs_mr_cache_put(&cache, entries[i]);
	assert_int_equal(device.registrar.count, 4);
}

static void a_spoilt_key_is_not_given_out_again_and_dies_with_its_last_holder(void **state)
{
	struct rs_mr_entry *entry;

	need_userfaultfd();
	entry = hold(0, 1, 0);
	rs_mr_cache_spoil(&cache, hold(0, 1, 0));
	assert_false(pages_hit(0, 1));
	assert_int_equal(device.removes, 0);
	rs_mr_cache_put(&cache, entry);
	assert_int_equal(device.removes, 1);
}

static void a_size_of_zero_keeps_nothing(void **state)
{
	reopen(4, 0);
	assert_false(pages_hit(0, 1) || pages_hit(0, 1));
	assert_int_equal(device.bytes, 0);
	assert_null(cache.vigil);
}

static void idle_entries_make_way_and_the_limit_is_named_once(void **state)
{
	struct rs_mr_entry *entry;

	need_userfaultfd();
	device.capacity = device.registrar.limit = 16 * PAGE;
	reopen(4, UINT64_MAX);
	pages_hit(0, 8);
	assert_int_equal(warnings, 0);
	assert_int_equal(rs_mr_cache_get(&cache, memory, 17 * PAGE, 0, &entry), -FI_ENOMEM);
	assert_true(pages_hit(0, 8));
	hold(8, 12, 0);
	assert_int_equal(cache.count, 0);
	assert_int_equal(rs_mr_cache_get(&cache, memory, 8 * PAGE, 0, &entry), -FI_ENOMEM);
	assert_int_equal(warnings, 1);
	assert_non_null(strstr(last_warning, "ulimit -l"));
}

static void a_bad_range_is_refused(void **state)
{
	struct rs_mr_entry *entry;

	assert_return_code(mprotect(memory, PAGE, PROT_NONE), errno);
	assert_int_equal(rs_mr_cache_get(&cache, memory, PAGE, 0, &entry), -EFAULT);
	assert_int_equal(rs_mr_cache_get(&cache, memory, 0, 0, &entry), -FI_EINVAL);
	assert_int_equal(rs_mr_cache_get(&cache, memory, SIZE_MAX, 0, &entry), -FI_EINVAL);
	assert_int_equal(cache.count, 0);
}

static void freed_memory_is_unpinned_with_no_further_get(void **state)
{
	need_userfaultfd();
	pages_hit(0, 2);
	pages_hit(2, 2);
	map_at(memory + PAGE, PAGE);
	rs_mr_cache_tend(&cache);
	assert_int_equal(device.bytes, 2 * PAGE);
	assert_int_equal(cache.counts.invalidations, 1);
}

/* The model has room for all, so a range hits exactly if an earlier one still covers it. */
static void random_ranges_hit_just_when_a_model_says_so(void **state)
{
	size_t ends[PAGES] = { 0 }; /* of the longest range that starts at each page */
	unsigned int hits = 0;

	need_userfaultfd();
	reopen(PAGES, UINT64_MAX);
	for (int round = 0; round < 2000; round++) {
		size_t first = random_below(PAGES - 12), end = first + 1 + random_below(12);
		bool covered = false;

		if (!random_below(8)) {
			assert_return_code(madvise(memory + first * PAGE, PAGE, MADV_DONTNEED),
					   errno);
			for (size_t i = 0; i <= first; i++)
				ends[i] = ends[i] > first ? 0 : ends[i];
			continue;
		}
		for (size_t i = 0; i <= first; i++)
			covered |= ends[i] >= end;
		assert_int_equal(pages_hit(first, end - first), covered);
		hits += covered;
		for (size_t i = first; i < end && !covered; i++)
			ends[i] = i == first ? end : ends[i] > end ? ends[i] : 0;
	}
	assert_in_range(hits, 200, 1600);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(a_range_within_a_kept_one_hits_and_allocates_nothing),
		fixture_test(other_rights_get_other_keys),
		fixture_test(the_least_recently_used_goes_at_the_count_limit),
		fixture_test(the_byte_limit_holds_and_what_exceeds_it_evicts_nothing),
		fixture_test(a_larger_range_replaces_those_that_it_covers),
		fixture_test(held_entries_are_never_evicted),
		fixture_test(a_spoilt_key_is_not_given_out_again_and_dies_with_its_last_holder),
		fixture_test(a_size_of_zero_keeps_nothing),
		fixture_test(idle_entries_make_way_and_the_limit_is_named_once),
		fixture_test(a_bad_range_is_refused),
		fixture_test(freed_memory_is_unpinned_with_no_further_get),
		fixture_test(random_ranges_hit_just_when_a_model_says_so),
	};

	become_plain_user();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
