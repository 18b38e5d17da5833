/* list.c: tests of the linked list. */
#include "unit.h"

#include "base/list.h"

struct item {
	char letter;
	struct rs_list node;
};

static void fill(struct rs_list *list, struct item *items, const char *letters)
{
	rs_list_init(list);
	for (size_t i = 0; letters[i]; i++) {
		items[i].letter = letters[i];
		rs_list_append(list, &items[i].node);
	}
}

static void assert_spells(struct rs_list *list, const char *expected)
{
	char letters[16] = "";

	rs_list_for_each(item, list, struct item, node) {
		assert_ptr_equal(item->node.next->previous, &item->node);
		assert_ptr_equal(item->node.previous->next, &item->node);
		append_text(letters, "%c", item->letter);
	}
	assert_string_equal(letters, expected);
	assert_int_equal(rs_list_empty(list), !*expected);
}

static void empty_list_has_no_ends(void **state)
{
	struct rs_list list;

	rs_list_init(&list);
	assert_spells(&list, "");
	assert_null(rs_list_first(&list, struct item, node));
}

static void items_go_first_last_or_before_another(void **state)
{
	struct item items[2], first = { .letter = '<' }, middle = { .letter = '-' };
	struct rs_list list;

	fill(&list, items, "ab");
	rs_list_prepend(&list, &first.node);
	rs_list_append(&items[1].node, &middle.node);
	assert_spells(&list, "<a-b");
	assert_ptr_equal(list.previous, &items[1].node);
	assert_null(rs_list_next(&list, &items[1], struct item, node));
}

static void removing_twice_is_harmless(void **state)
{
	struct item items[3];
	struct rs_list list;

	fill(&list, items, "abc");
	assert_true(rs_list_linked(&items[1].node));
	rs_list_remove(&items[1].node);
	assert_false(rs_list_linked(&items[1].node));
	rs_list_unlink(&items[0].node);
	rs_list_remove(&items[1].node);
	assert_spells(&list, "c");
}

static void safe_walk_may_remove_its_item(void **state)
{
	struct item items[5];
	struct rs_list list;

	fill(&list, items, "xaxxb");
	rs_list_for_each_safe(item, &list, struct item, node) {
		if (item->letter == 'x')
			rs_list_remove(&item->node);
	}
	assert_spells(&list, "ab");
}

static void moving_all_keeps_the_order_and_empties_the_source(void **state)
{
	struct item items[4];
	struct rs_list to, from;

	fill(&to, items, "ab");
	fill(&from, items + 2, "cd");
	rs_list_move_all(&to, &from);
	assert_spells(&from, "");
	rs_list_move_all(&to, &from);
	assert_spells(&to, "abcd");
	rs_list_move_all(&from, &to);
	assert_spells(&from, "abcd");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(empty_list_has_no_ends),
		cmocka_unit_test(items_go_first_last_or_before_another),
		cmocka_unit_test(removing_twice_is_harmless),
		cmocka_unit_test(safe_walk_may_remove_its_item),
		cmocka_unit_test(moving_all_keeps_the_order_and_empties_the_source),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
