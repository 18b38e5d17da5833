/* pool.c: tests of the MR pools, and of the limit on locked memory. */
#include <sys/resource.h>
#include <unistd.h>

#include "device.h"
#include "mem/mr_pool.h"

static const struct rs_mr_pool_shape small = {
	.size = RS_MR_SMALL, .batch = 8, .floor = 8, .limit = 32, .percent = 50
};
static const struct rs_mr_pool_shape large = {
	.size = RS_MR_LARGE, .batch = 1, .floor = 1, .limit = 4, .percent = 25
};

static struct device device;
static struct rs_mr_pool pool;
static struct rs_mr_buffer *held[64];
static size_t held_count;
static uint64_t now;

struct waiter {
	struct rs_mr_waiter waiter;
	unsigned int calls;
	bool greedy;
};

static int set_up(void **state)
{
	device_open(&device);
	held_count = 0;
	now = RS_SECOND;
	return 0;
}

static int tear_down(void **state)
{
	rs_mr_pool_close(&pool);
	device_close(&device);
	return 0;
}

static void open_pool(const struct rs_mr_pool_shape *shape)
{
	assert_int_equal(rs_mr_pool_open(&pool, &device.registrar, shape), 0);
}

/* Takes buffers, as a link would, until the pool has no more to give. */
static void take_all(void)
{
	do {
		if (pool.due)
			rs_mr_pool_tend(&pool, now);
		while ((held[held_count] = rs_mr_pool_get(&pool)))
			held_count++;
	} while (pool.due);
}

static void put_down_to(size_t count)
{
	while (held_count > count)
		rs_mr_pool_put(&pool, held[--held_count]);
}

static void take_room(struct rs_mr_waiter *base)
{
	struct waiter *waiter = rs_container_of(base, struct waiter, waiter);

	waiter->calls++;
	held[held_count] = rs_mr_pool_get(&pool);
	assert_non_null(held[held_count++]);
	if (waiter->greedy)
		rs_mr_pool_wait(&pool, base);
}

static void start_waiting(struct waiter *waiter, bool greedy)
{
	*waiter = (struct waiter){ .waiter.room = take_room, .greedy = greedy };
	rs_list_init(&waiter->waiter.node);
	rs_mr_pool_wait(&pool, &waiter->waiter);
}

static void getting_and_putting_neither_register_nor_allocate(void **state)
{
	unsigned int before;

	open_pool(&small);
	before = allocations;
	for (int round = 0; round < 100; round++) {
		while ((held[held_count] = rs_mr_pool_get(&pool)))
			held_count++;
		assert_int_equal(held_count, 8);
		put_down_to(0);
	}
	assert_int_equal(allocations, before);
	assert_int_equal(device.adds, 1);
	assert_int_equal(pool.counts.uses, 800);
	assert_int_equal(pool.counts.reuses, 792);
	assert_int_equal(pool.counts.exhaustions, 100);
}

static void a_pool_grows_to_its_limit_with_buffers_that_do_not_overlap(void **state)
{
	open_pool(&small);
	take_all();
	assert_int_equal(held_count, 32);
	assert_int_equal(device.adds, 4);
	assert_int_equal(device.bytes, 32 * RS_MR_SMALL);
	for (size_t i = 0; i < held_count; i++)
		memset(held[i]->bytes, (int)i, held[i]->size);
	for (size_t i = 0; i < held_count; i++) {
		assert_int_equal(held[i]->bytes[0], i);
		assert_int_equal(held[i]->bytes[RS_MR_SMALL - 1], i);
		assert_int_equal(held[i]->local_key, i / 8 + 1);
	}
}

static void a_pool_grows_before_it_is_empty(void **state)
{
	open_pool(&small);
	for (int i = 0; i < 32; i++) {
		assert_non_null(rs_mr_pool_get(&pool));
		if (pool.due)
			rs_mr_pool_tend(&pool, now);
	}
	assert_int_equal(pool.counts.exhaustions, 0);
}

static void waiters_are_told_of_room_in_turn(void **state)
{
	struct waiter first, second, gone;

	open_pool(&large);
	take_all();
	start_waiting(&gone, false);
	start_waiting(&first, true);
	start_waiting(&second, false);
	rs_list_remove(&gone.waiter.node);
	assert_false(pool.due);
	for (unsigned int turn = 1; turn <= 3; turn++) {
		put_down_to(3);
		assert_true(pool.due);
		assert_int_equal(first.calls + second.calls, turn - 1);
		rs_mr_pool_tend(&pool, now);
		assert_false(pool.due);
		assert_int_equal(first.calls, turn == 3 ? 2 : 1);
		assert_int_equal(second.calls, turn > 1);
	}
	assert_int_equal(gone.calls, 0);
	rs_list_remove(&first.waiter.node);
}

static void a_refusal_means_waiting_and_a_later_try(void **state)
{
	struct waiter waiter;
	uint64_t deadline;

	device.capacity = 11 * RS_MR_SMALL;
	open_pool(&small);
	take_all();
	assert_int_equal(held_count, 11);
	start_waiting(&waiter, false);
	device.refusals = 0;
	deadline = rs_mr_pool_tend(&pool, now + 1);
	assert_int_equal(device.refusals + waiter.calls, 0);
	assert_in_range(deadline, now + 2, now + RS_SECOND);
	device.capacity = UINT64_MAX;
	rs_mr_pool_tend(&pool, deadline);
	assert_int_equal(waiter.calls, 1);
}

static void idle_batches_are_released_late_and_together(void **state)
{
	uint64_t deadline;

	open_pool(&small);
	take_all();
	put_down_to(0);
	deadline = rs_mr_pool_tend(&pool, now);
	deadline = rs_mr_pool_tend(&pool, deadline);
	assert_int_equal(device.removes, 0);
	assert_int_equal(rs_mr_pool_tend(&pool, deadline), RS_NEVER);
	assert_int_equal(device.removes, 3);
	assert_int_equal(pool.counts.flushes, 1);
	assert_int_equal(pool.total, small.floor);
}

static void a_spoilt_large_buffer_loses_its_key_at_once_and_is_replaced(void **state)
{
	struct rs_mr_buffer *buffer;
	uint32_t key;

	open_pool(&large);
	buffer = rs_mr_pool_get(&pool);
	key = buffer->local_key;
	rs_mr_pool_spoil(&pool, buffer);
	assert_int_equal(device.bytes, 0);
	assert_true(pool.due);
	rs_mr_pool_tend(&pool, now);
	buffer = rs_mr_pool_get(&pool);
	assert_non_null(buffer);
	assert_int_not_equal(buffer->local_key, key);
	assert_int_equal(pool.counts.spoilt, 1);
	assert_int_equal(pool.counts.flushes, 1);
}

static void a_spoilt_small_buffer_is_not_used_again_and_its_batch_is_replaced(void **state)
{
	const uint8_t *spoilt;
	uint32_t key;

	open_pool(&small);
	take_all();
	spoilt = held[--held_count]->bytes;
	key = held[held_count]->local_key;
	rs_mr_pool_spoil(&pool, held[held_count]);
	put_down_to(25);
	take_all();
	assert_int_equal(held_count, 31);
	for (size_t i = 0; i < held_count; i++)
		assert_ptr_not_equal(held[i]->bytes, spoilt);
	assert_int_equal(device.removes, 0);
	put_down_to(0);
	take_all();
	assert_int_equal(held_count, 32);
	for (size_t i = 0; i < held_count; i++)
		assert_int_not_equal(held[i]->local_key, key);
}

static void open_both_under_64_kib(void)
{
	const struct rlimit limit = { 64 * KIB, 64 * KIB };
	struct rs_mr_pool other;

	assert_return_code(setrlimit(RLIMIT_MEMLOCK, &limit), errno);
	rs_registrar_init(&device.registrar, device.registrar.ops);
	device.capacity = limit.rlim_cur;
	open_pool(&small);
	take_all();
	assert_int_equal(held_count, 4);
	assert_int_equal(rs_mr_pool_open(&other, &device.registrar, &large), 0);
	assert_int_equal(rs_mr_pool_get(&other)->size, 16 * KIB);
	assert_int_equal(device.refusals, 0);
	rs_registrar_warn(&device.registrar);
	assert_int_equal(warnings, 1);
	assert_non_null(strstr(last_warning, "64 KiB (ulimit -l)"));
}

static void both_classes_fit_under_64_kib_with_one_warning(void **state)
{
	if (PAGE > RS_MR_SMALL)
		skip();
	in_child(open_both_under_64_kib);
	open_pool(&small);
	assert_int_equal(warnings, 0);
}

static void a_pool_makes_do_with_what_others_have_left(void **state)
{
	device.capacity = 0;
	assert_int_equal(rs_mr_pool_open(&pool, &device.registrar, &large), -FI_ENOMEM);
	device.capacity = 200 * KIB;
	open_pool(&large);
	assert_int_equal(rs_mr_pool_get(&pool)->size, 128 * KIB);
}

static void a_pool_grows_at_the_cost_of_the_cache(void **state)
{
	uint8_t *bytes = map_at(NULL, MIB);
	struct rs_mr_cache cache;

	device.capacity = 4 * MIB;
	open_pool(&large);
	need_userfaultfd();
	rs_mr_cache_open(&cache, &device.registrar, 8, MIB);
	send_hits(&cache, bytes, MIB);
	assert_int_equal(cache.bytes, MIB);
	take_all();
	assert_int_equal(held_count, 4);
	rs_mr_cache_close(&cache);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(getting_and_putting_neither_register_nor_allocate),
		fixture_test(a_pool_grows_to_its_limit_with_buffers_that_do_not_overlap),
		fixture_test(a_pool_grows_before_it_is_empty),
		fixture_test(waiters_are_told_of_room_in_turn),
		fixture_test(a_refusal_means_waiting_and_a_later_try),
		fixture_test(idle_batches_are_released_late_and_together),
		fixture_test(a_spoilt_large_buffer_loses_its_key_at_once_and_is_replaced),
		fixture_test(a_spoilt_small_buffer_is_not_used_again_and_its_batch_is_replaced),
		fixture_test(both_classes_fit_under_64_kib_with_one_warning),
		fixture_test(a_pool_makes_do_with_what_others_have_left),
		fixture_test(a_pool_grows_at_the_cost_of_the_cache),
	};

	become_plain_user();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
