/* mark.c: tests of telling a stream from a dialogue on a socket. */
#include "unit.h"

#include "link/tcp/mark.h"

#define PACKET 65160

static struct rs_tcp_mark mark;

static int set_up(void **state)
{
	mark = (struct rs_tcp_mark){ 0 };
	return 0;
}

/* Makes 1,000 reads, with a write before one in @period. Returns how often the mark changed. */
static int read_on(int period)
{
	int changes = 0;

	for (int i = 0; i < 1000; i++) {
		mark.wrote |= i % period == 0;
		changes += rs_tcp_mark_note_read(&mark);
	}
	return changes;
}

static void dialogue_keeps_the_mark_high_though_some_turns_take_two_reads(void **state)
{
	for (int turn = 0; turn < 1000; turn++) {
		mark.wrote = true;
		assert_false(rs_tcp_mark_note_read(&mark));
		assert_false(turn % 3 == 0 && rs_tcp_mark_note_read(&mark));
	}
	assert_int_equal(rs_tcp_mark_bytes(&mark, PACKET), PACKET);
}

static void turns_of_two_reads_lower_it(void **state)
{
	assert_int_equal(read_on(2), 1);
	assert_int_equal(rs_tcp_mark_bytes(&mark, PACKET), 1);
}

static void stream_lowers_it_once_despite_its_acknowledgements(void **state)
{
	assert_int_equal(read_on(8), 1);
	assert_int_equal(rs_tcp_mark_bytes(&mark, PACKET), 1);
	assert_int_equal(read_on(1), 1);
	assert_int_equal(rs_tcp_mark_bytes(&mark, PACKET), PACKET);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(
			dialogue_keeps_the_mark_high_though_some_turns_take_two_reads, set_up),
		cmocka_unit_test_setup(turns_of_two_reads_lower_it, set_up),
		cmocka_unit_test_setup(stream_lowers_it_once_despite_its_acknowledgements, set_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
