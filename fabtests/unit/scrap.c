/* scrap.c: tests of the freed blocks that are kept from the heap. */
#include "unit.h"

#include "base/scrap.h"

#define LIMIT 100000

void *__real_malloc(size_t size);
void __real_free(void *block);

static struct rs_scrap scrap;
static size_t allocations, live_bytes;

/* Each block is preceded by its size. */
void *__wrap_malloc(size_t size)
{
	size_t *block = __real_malloc(size + 2 * sizeof(size));

	allocations++;
	live_bytes += *block = size;
	return block + 2;
}

void __wrap_free(void *block)
{
	live_bytes -= ((size_t *)block)[-2];
	__real_free((size_t *)block - 2);
}

static int set_up(void **state)
{
	/* Under a sanitizer, rs_scrap_init() would keep nothing. */
	scrap = (struct rs_scrap){ .room = LIMIT };
	allocations = 0;
	return 0;
}

static int tear_down(void **state)
{
	rs_scrap_clear(&scrap);
	return live_bytes || scrap.room != LIMIT;
}

static void burst(size_t count, size_t size)
{
	void *blocks[100];

	for (size_t i = 0; i < count; i++)
		blocks[i] = memset(rs_scrap_get(&scrap, size), 0xff, size);
	for (size_t i = 0; i < count; i++)
		rs_scrap_put(&scrap, blocks[i], size);
}

static void second_burst_allocates_nothing(void **state)
{
	burst(20, 5000);
	burst(20, 5000);
	assert_int_equal(allocations, 20);
}

static void no_more_than_the_limit_is_kept(void **state)
{
	burst(100, 5000);
	assert_int_equal(live_bytes, LIMIT);
}

static void blocks_of_other_sizes_give_way(void **state)
{
	void *block;

	burst(20, 5000);
	block = rs_scrap_get(&scrap, 12000);
	assert_int_equal(live_bytes, 17 * 5000 + 12000);
	rs_scrap_put(&scrap, block, 12000);
	burst(10, 9000);
	assert_in_range(live_bytes, 90000, LIMIT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(second_burst_allocates_nothing),
		fixture_test(no_more_than_the_limit_is_kept),
		fixture_test(blocks_of_other_sizes_give_way),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
