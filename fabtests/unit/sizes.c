/* sizes.c: the structures that each message touches do not grow, or shrink, unnoticed. */
#include "unit.h"

#include "channel/lane.h"
#include "link/shm/pair.h"
#include "xfer/message.h"
#include "xfer/operation.h"

#define lines_of(name) ((sizeof(struct name) + 63) / 64)

static void each_message_takes_few_cache_lines(void **state)
{
	assert_int_equal(sizeof(struct rs_wire_message), 24);
	assert_int_equal(sizeof(struct rs_completion), 64);
	assert_int_equal(lines_of(rs_receive), 5);
	assert_int_equal(lines_of(rs_message), 3);
	assert_int_equal(lines_of(rs_transfer), 3);
	assert_int_equal(lines_of(rs_operation), 10);
}

static void each_peer_takes_few_cache_lines(void **state)
{
	assert_int_equal(lines_of(rs_rings), 2);
	assert_int_equal(lines_of(rs_lane), 3);
	assert_int_equal(lines_of(rs_peer), 18);
	assert_int_equal(lines_of(rs_shm_pair), 9);
}

/* Hints may be added where older builds leave zeroes, but nothing may move. */
static void shared_memory_keeps_the_layout_of_its_number(void **state)
{
	assert_int_equal(RS_SHM_LAYOUT, 6);
	assert_int_equal(offsetof(struct rs_shm_way, polled), 128);
	assert_int_equal(offsetof(struct rs_shm_way, jobs), 640);
	assert_int_equal(sizeof(struct rs_shm_way), 1152);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_message_takes_few_cache_lines),
		cmocka_unit_test(each_peer_takes_few_cache_lines),
		cmocka_unit_test(shared_memory_keeps_the_layout_of_its_number),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
