/* keys.c: tests of regions, windows, keys and the access check. */
#include "unit.h"

#include "mem/keys.h"

#define READ FI_REMOTE_READ
#define WRITE FI_REMOTE_WRITE
#define KEY 7
#define BASE 1000
#define LENGTH 60

static char memory[256];

/* Out of order and with a gap, so that one cannot pass for its neighbour. */
static const struct iovec parts[] = {
	{ memory + 200, 10 }, { memory + 1, 0 }, { memory + 100, 20 }, { memory + 10, 30 }
};

static struct rs_keys keys;
static struct rs_region region;

static struct rs_region *found;
static struct iovec iov[RS_REGION_IOV_LIMIT];
static size_t iov_count;

static int set_up(void **state)
{
	rs_keys_init(&keys);
	return rs_region_init(&region, parts, rs_count_of(parts), BASE, READ | WRITE) ||
	       rs_keys_insert(&keys, &region, KEY);
}

static int tear_down(void **state)
{
	rs_keys_destroy(&keys);
	return 0;
}

static enum fi_ripstop_cause check_access(const struct rs_access *access)
{
	enum fi_ripstop_cause cause = rs_keys_check(&keys, access, &found, iov, &iov_count);

	if (cause)
		assert_true(!found && !iov_count);
	return cause;
}

static enum fi_ripstop_cause check(uint64_t key, uint64_t address, uint64_t length, uint64_t rights)
{
	return check_access(&(struct rs_access){
		.key = key, .address = address, .length = length, .rights = rights });
}

static const char *byte_at(size_t offset)
{
	if (offset < 10)
		return memory + 200 + offset;
	return offset < 30 ? memory + 100 + (offset - 10) : memory + 10 + (offset - 30);
}

/* The last check must have given exactly these bytes of the region. */
static void assert_covers(size_t offset, size_t length)
{
	size_t end = offset + length;

	for (size_t i = 0; i < iov_count; i++) {
		assert_int_not_equal(iov[i].iov_len, 0);
		for (size_t j = 0; j < iov[i].iov_len; j++)
			assert_ptr_equal((char *)iov[i].iov_base + j, byte_at(offset++));
	}
	assert_int_equal(offset, end);
}

/* Tries every range in and around @granted, which starts at the region's byte @offset. */
static void sweep(struct rs_region *granted, uint64_t base, size_t offset, int64_t length)
{
	for (int64_t start = -2; start <= length + 2; start++) {
		for (int64_t size = 1; size <= length + 2; size++) {
			bool inside = start >= 0 && start + size <= length;

			assert_int_equal(check(granted->key, base + start, size, READ),
					 inside ? FI_RIPSTOP_CAUSE_NONE
						: FI_RIPSTOP_CAUSE_OUT_OF_RANGE);
			if (!inside)
				continue;
			assert_ptr_equal(found, granted);
			assert_covers(offset + start, size);
		}
	}
}

static void access_gets_exactly_its_bytes_and_none_outside(void **state)
{
	sweep(&region, BASE, 0, LENGTH);
}

static void range_that_overflows_is_refused(void **state)
{
	static const uint64_t ranges[][2] = {
		{ BASE + 1, UINT64_MAX },	   { UINT64_MAX, BASE + 2 },	{ BASE - 1, 2 },
		{ BASE + (UINT64_C(1) << 32), 1 }, { BASE, UINT64_C(1) << 32 },
	};

	for (size_t i = 0; i < rs_count_of(ranges); i++)
		assert_int_equal(check(KEY, ranges[i][0], ranges[i][1], READ),
				 FI_RIPSTOP_CAUSE_OUT_OF_RANGE);
}

static void zero_length_needs_no_key(void **state)
{
	assert_int_equal(check(KEY, BASE, 1, READ), FI_RIPSTOP_CAUSE_NONE);
	assert_int_equal(check(KEY + 1, UINT64_MAX, 0, WRITE), FI_RIPSTOP_CAUSE_NONE);
	assert_true(!found && !iov_count);
	assert_int_equal(check(KEY + 1, BASE, 1, WRITE), FI_RIPSTOP_CAUSE_BAD_KEY);
}

static void access_needs_every_right_that_it_asks_for(void **state)
{
	assert_int_equal(check(KEY, BASE, 1, READ | WRITE), FI_RIPSTOP_CAUSE_NONE);
	region.access = WRITE | FI_READ;
	assert_int_equal(check(KEY, BASE, 1, WRITE), FI_RIPSTOP_CAUSE_NONE);
	assert_true(check(KEY, BASE, 1, READ) == FI_RIPSTOP_CAUSE_NO_RIGHT &&
		    check(KEY, BASE, 1, READ | WRITE) == FI_RIPSTOP_CAUSE_NO_RIGHT);
}

static void owned_region_is_open_through_its_owner_only(void **state)
{
	struct rs_access access = { KEY, BASE, 1, READ, .endpoint = memory };

	assert_int_equal(check_access(&access), FI_RIPSTOP_CAUSE_NONE);
	region.owner = memory + 1;
	assert_int_equal(check_access(&access), FI_RIPSTOP_CAUSE_WRONG_ENDPOINT);
	access.endpoint = region.owner;
	assert_int_equal(check_access(&access), FI_RIPSTOP_CAUSE_NONE);
}

static void region_with_an_auth_key_needs_an_endpoint_with_the_same(void **state)
{
	struct rs_auth_key right, wrong, none = { 0 };
	const struct rs_auth_key *const tried[] = { &right, &wrong, &none, NULL };
	struct rs_access access = { KEY, BASE, 1, READ, .auth_key = &wrong };

	rs_auth_key_make(&right, "right", 5);
	rs_auth_key_make(&wrong, "wrong", 5);
	assert_int_equal(check_access(&access), FI_RIPSTOP_CAUSE_NONE);
	region.auth_key = right;
	for (size_t i = 0; i < rs_count_of(tried); i++) {
		access.auth_key = tried[i];
		assert_int_equal(check_access(&access),
				 i ? FI_RIPSTOP_CAUSE_WRONG_ENDPOINT : FI_RIPSTOP_CAUSE_NONE);
	}
}

static void whole_address_space_can_be_a_region(void **state)
{
	struct rs_region all;

	assert_int_equal(rs_region_init(&all, &(struct iovec){ NULL, UINTPTR_MAX }, 1, 0, READ), 0);
	rs_keys_insert_fresh(&keys, &all);
	assert_int_equal(check(all.key, (uintptr_t)byte_at(0), 10, READ), FI_RIPSTOP_CAUSE_NONE);
	assert_covers(0, 10);
	assert_int_equal(check(all.key, UINT64_MAX - 4, 8, READ), FI_RIPSTOP_CAUSE_OUT_OF_RANGE);
}

static void region_that_wraps_or_has_too_many_parts_is_refused(void **state)
{
	const struct iovec halves[] = { { NULL, SIZE_MAX / 2 + 1 }, { NULL, SIZE_MAX / 2 + 1 } };
	const struct iovec many[RS_REGION_IOV_LIMIT + 1] = { 0 };
	const struct iovec past_the_top = { memory, SIZE_MAX };
	struct rs_region other;

	assert_int_equal(rs_region_init(&other, many, RS_REGION_IOV_LIMIT, 0, READ), 0);
	assert_int_equal(rs_region_init(&other, many, rs_count_of(many), 0, READ), -FI_EINVAL);
	assert_true(rs_region_init(&other, NULL, 1, 0, READ) == -FI_EINVAL);
	assert_true(rs_region_init(&other, halves, 2, 0, READ) == -FI_EINVAL);
	assert_true(rs_region_init(&other, &past_the_top, 1, 0, READ) == -FI_EINVAL);
	assert_true(rs_region_init(&other, parts, 1, UINT64_MAX - 5, READ) == -FI_EINVAL);
}

static void any_key_can_be_chosen_but_not_twice(void **state)
{
	const uint64_t chosen[] = { 0, UINT64_MAX, KEY + (UINT64_C(1) << 63) };
	struct rs_region other;

	assert_int_equal(rs_region_init(&other, NULL, 0, 0, READ), 0);
	for (size_t i = 0; i < rs_count_of(chosen); i++) {
		assert_int_equal(rs_keys_insert(&keys, &other, chosen[i]), 0);
		assert_int_equal(rs_keys_insert(&keys, &other, KEY), -FI_ENOKEY);
		assert_ptr_equal(rs_keys_find(&keys, chosen[i]), &other);
		assert_ptr_equal(rs_keys_find(&keys, KEY), &region);
	}
	assert_null(rs_keys_find(&keys, chosen[0]));
}

static void revoked_key_stays_shut_after_a_new_one(void **state)
{
	rs_keys_revoke(&keys, &region);
	rs_keys_revoke(&keys, &region);
	assert_false(region.valid);
	rs_keys_insert_fresh(&keys, &region);
	assert_int_equal(check(KEY, BASE, 1, READ), FI_RIPSTOP_CAUSE_BAD_KEY);
	assert_int_equal(check(region.key, BASE, 1, READ), FI_RIPSTOP_CAUSE_NONE);
}

static int compare_keys(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(uint64_t));
}

static void fresh_keys_never_repeat_and_change_in_every_bit(void **state)
{
	static uint64_t drawn[20000];
	const size_t count = rs_count_of(drawn);

	for (size_t i = 0; i < count; i++) {
		rs_keys_insert_fresh(&keys, &region);
		drawn[i] = region.key;
	}
	for (unsigned int bit = 0; bit < 64; bit++) {
		size_t flips = 0;

		for (size_t i = 1; i < count; i++)
			flips += (drawn[i] ^ drawn[i - 1]) >> bit & 1;
		/* The margin is 28 standard deviations. */
		assert_in_range(flips, count * 2 / 5, count * 3 / 5);
	}
	qsort(drawn, count, sizeof(*drawn), compare_keys);
	for (size_t i = 1; i < count; i++)
		assert_int_not_equal(drawn[i], drawn[i - 1]);
}

static void fresh_key_avoids_one_in_use_and_differs_between_tables(void **state)
{
	struct rs_region other;
	uint64_t first;

	rs_keys_insert_fresh(&keys, &region);
	first = region.key;
	keys.drawn = 0;
	assert_int_equal(rs_region_init(&other, NULL, 0, 0, READ), 0);
	rs_keys_insert_fresh(&keys, &other);
	assert_true(other.valid && other.key != first);
	assert_int_equal(tear_down(state) || set_up(state), 0);
	rs_keys_insert_fresh(&keys, &region);
	assert_int_not_equal(region.key, first);
}

static void window_grants_its_range_and_rights_only(void **state)
{
	struct rs_region window;

	for (int by_address = 0; by_address < 2; by_address++) {
		uint64_t base = by_address ? BASE + 5 : 0;

		assert_int_equal(rs_window_init(&window, &region, 5, 40, READ, by_address), 0);
		rs_keys_insert_fresh(&keys, &window);
		rs_keys_revoke(&keys, &region);
		sweep(&window, base, 5, 40);
		assert_int_equal(check(window.key, base, 1, WRITE), FI_RIPSTOP_CAUSE_NO_RIGHT);
		assert_int_equal(region.windows, 1);
		rs_keys_revoke(&keys, &window);
		rs_region_fini(&window);
		assert_int_equal(region.windows, 0);
	}
}

static void window_inherits_from_its_parent(void **state)
{
	struct rs_region window;

	region.durability = RS_DURABLE_MSYNC;
	region.owner = memory;
	rs_auth_key_make(&region.auth_key, "key", 3);
	assert_int_equal(rs_window_init(&window, &region, 0, LENGTH, WRITE, false), 0);
	assert_true(window.durability == RS_DURABLE_MSYNC && window.parent == &region);
	assert_ptr_equal(window.owner, memory);
	assert_true(rs_auth_key_equal(&window.auth_key, &region.auth_key));
	assert_true(rs_list_empty(&window.users) && !window.valid);
}

static void window_wider_than_its_parent_is_refused(void **state)
{
	static const struct {
		uint64_t offset, length, access;
		int error;
	} cases[] = {
		{ 1, LENGTH, READ, -FI_EINVAL },     { LENGTH + 1, 0, READ, -FI_EINVAL },
		{ 2, UINT64_MAX, READ, -FI_EINVAL }, { 0, 1, 0, -FI_EINVAL },
		{ 0, 1, FI_SEND, -FI_EINVAL },	     { 0, 1, READ | WRITE, -FI_EACCES },
	};
	struct rs_region window, nested;

	region.access = READ | FI_SEND;
	for (size_t i = 0; i < rs_count_of(cases); i++)
		assert_int_equal(rs_window_init(&window, &region, cases[i].offset, cases[i].length,
						cases[i].access, false),
				 cases[i].error);
	assert_int_equal(region.windows, 0);
	assert_int_equal(rs_window_init(&window, &region, 0, 8, READ, false), 0);
	assert_int_equal(rs_window_init(&nested, &window, 0, 1, READ, false), -FI_EINVAL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(access_gets_exactly_its_bytes_and_none_outside),
		fixture_test(range_that_overflows_is_refused),
		fixture_test(zero_length_needs_no_key),
		fixture_test(access_needs_every_right_that_it_asks_for),
		fixture_test(owned_region_is_open_through_its_owner_only),
		fixture_test(region_with_an_auth_key_needs_an_endpoint_with_the_same),
		fixture_test(whole_address_space_can_be_a_region),
		fixture_test(region_that_wraps_or_has_too_many_parts_is_refused),
		fixture_test(any_key_can_be_chosen_but_not_twice),
		fixture_test(revoked_key_stays_shut_after_a_new_one),
		fixture_test(fresh_keys_never_repeat_and_change_in_every_bit),
		fixture_test(fresh_key_avoids_one_in_use_and_differs_between_tables),
		fixture_test(window_grants_its_range_and_rights_only),
		fixture_test(window_inherits_from_its_parent),
		fixture_test(window_wider_than_its_parent_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
