/* buffer.c: tests of copying, which takes another way by length and by distance. */
#include "unit.h"

#include "base/buffer.h"

#define PAGE ((size_t)4096)
#define MARGIN 64
#define BLANK 0xee

static _Alignas(PAGE) unsigned char source[3 * PAGE], target[4 * PAGE], blank[MARGIN];

static void expect_copy(size_t from, size_t to, size_t length)
{
	unsigned char *place = target + PAGE + to;

	for (int way = -2; way < RS_COPY_WAYS && (way < 0 || length > RS_COPY_STEP); way++) {
		memset(place - MARGIN, BLANK, length + 2 * MARGIN);
		if (way >= 0)
			rs_copy_by(way, place, source + from, length);
		else if (way == -1)
			rs_copy(place, source + from, length);
		else
			rs_copy_owning(place, source + from, length);
		assert_memory_equal(place, source + from, length);
		assert_memory_equal(place - MARGIN, blank, MARGIN);
		assert_memory_equal(place + length, blank, MARGIN);
	}
}

static void each_length_is_copied_exactly_at_each_distance(void **state)
{
	memset(blank, BLANK, sizeof(blank));
	for (size_t i = 0; i < sizeof(source); i++)
		source[i] = random_below(BLANK);
	for (size_t to = 0; to < 72; to++) {
		for (size_t length = 0; length <= 200; length++)
			expect_copy(8, to, length);
		for (size_t steps = 1; steps <= 5; steps++)
			expect_copy(8, to, steps * RS_COPY_STEP + to - 8);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_length_is_copied_exactly_at_each_distance),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
