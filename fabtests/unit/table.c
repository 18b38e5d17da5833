/* table.c: tests of the hash table. */
#include "unit.h"

#include "allocator.h"
#include "base/table.h"

#define ITEMS 1000

struct item {
	unsigned int bit;
	struct rs_table_node node;
};

static struct item items[ITEMS];

/* The bits of all that are under @hash. */
static unsigned int bits_under(struct rs_table *table, uint64_t hash)
{
	unsigned int bits = 0;

	rs_table_for_each(item, table, hash, struct item, node)
		bits += item->bit;
	return bits;
}

static void fill(struct rs_table *table)
{
	rs_table_init(table);
	for (unsigned int i = 0; i < ITEMS; i++) {
		items[i].bit = i + 1;
		rs_table_insert(table, &items[i].node, rs_hash_word(i));
	}
	for (unsigned int i = 0; i < ITEMS; i++)
		assert_int_equal(bits_under(table, rs_hash_word(i)), i + 1);
}

static void table_grows_and_keeps_its_items(void **state)
{
	struct rs_table table;

	fill(&table);
	assert_true(table.mask + 1 >= ITEMS);
	for (unsigned int i = 0; i < ITEMS; i += 2)
		rs_table_remove(&table, &items[i].node);
	assert_int_equal(table.count, ITEMS / 2);
	for (unsigned int i = 0; i < ITEMS; i++)
		assert_int_equal(bits_under(&table, rs_hash_word(i)), i % 2 ? i + 1 : 0);
	rs_table_destroy(&table);
	assert_int_equal(bits_under(&table, rs_hash_word(1)), 0);
}

static void table_works_without_memory_to_grow(void **state)
{
	struct rs_table table;

	allocator_fail_after(0);
	fill(&table);
	assert_true(allocator_restore());
	assert_int_equal(table.mask, 0);
	rs_table_destroy(&table);
}

static void walk_visits_one_hash_and_not_its_whole_bucket(void **state)
{
	const uint64_t hash = 5, neighbour = hash + (UINT64_C(1) << 40);
	struct rs_table table;

	rs_table_init(&table);
	for (unsigned int i = 0; i < 6; i++) {
		items[i].bit = 1U << i;
		if (i < 5)
			rs_table_insert(&table, &items[i].node, i % 2 ? neighbour : hash);
	}
	assert_int_equal(bits_under(&table, hash), 1 | 4 | 16);
	rs_table_replace(&table, &items[2].node, &items[5].node);
	assert_int_equal(bits_under(&table, hash), 1 | 32 | 16);
	assert_int_equal(bits_under(&table, neighbour), 2 | 8);
	assert_int_equal(table.count, 5);
	rs_table_destroy(&table);
}

static void hash_of_a_pair_depends_on_both_words_and_their_order(void **state)
{
	assert_int_not_equal(rs_hash_pair(1, 2), rs_hash_pair(2, 1));
	assert_int_not_equal(rs_hash_pair(1, 2), rs_hash_pair(1, 3));
	assert_int_not_equal(rs_hash_pair(1, 2), rs_hash_pair(3, 2));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(table_grows_and_keeps_its_items),
		cmocka_unit_test(table_works_without_memory_to_grow),
		cmocka_unit_test(walk_visits_one_hash_and_not_its_whole_bucket),
		cmocka_unit_test(hash_of_a_pair_depends_on_both_words_and_their_order),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
