/* lull.c: tests of which reads of an empty queue make a round of progress. */
#include "unit.h"

#include "engine/engine.h"

static struct rs_engine engine;
static struct rs_lull first, second;
static struct rs_probe probe;
static int flushes;

static bool find_nothing(struct rs_probe *from)
{
	return false;
}

static void count_flush(struct rs_probe *from)
{
	flushes++;
}

/* Returns how many rounds so many @reads of one queue made. */
static int rounds_of(struct rs_lull *lull, int reads)
{
	engine.rounds = 0;
	while (reads--) {
		if (!rs_engine_try_to_leave_round(&engine, lull))
			rs_engine_progress(&engine);
	}
	return (int)engine.rounds;
}

/* The first queue always gets its entry, and so has no lull. Returns the second's rounds. */
static int read_in_turn(int turns)
{
	int rounds = 0;

	while (turns--) {
		assert_int_equal(rounds_of(&first, 1), 1);
		rs_lull_end(&first);
		rounds += rounds_of(&second, 2);
	}
	return rounds;
}

static int set_up(void **state)
{
	memset(&engine, 0, sizeof(engine));
	rs_agenda_init(&engine.site.agenda, RS_SECOND);
	rs_list_init(&engine.poller.probes);
	probe = (struct rs_probe){ .poll = find_nothing, .flush = count_flush };
	rs_list_append(&engine.poller.probes, &probe.node);
	engine.site.paces = true;
	engine.polls = UINT32_MAX - 100;
	first = second = (struct rs_lull){ 0 };
	flushes = 0;
	return 0;
}

static void queue_that_is_read_alone_makes_every_round(void **state)
{
	for (int i = 0; i < 1000; i++)
		assert_int_equal(rounds_of(&first, 100), 100);
}

static void long_empty_queue_only_flushes_until_it_has_an_entry(void **state)
{
	assert_int_equal(read_in_turn(RS_READS_BEFORE_A_LULL / 2), RS_READS_BEFORE_A_LULL);
	assert_int_equal(flushes, 0);
	read_in_turn(1);
	flushes = 0;
	assert_int_equal(read_in_turn(50000), 0);
	assert_int_equal(flushes, 100000);
	rs_lull_end(&second);
	assert_int_equal(read_in_turn(100), 200);
}

static void it_takes_over_soon_after_the_other_was_last_read(void **state)
{
	read_in_turn(RS_READS_BEFORE_A_LULL);
	assert_int_equal(rounds_of(&first, 500), 500);
	assert_int_equal(rounds_of(&second, 100), 100 - RS_READS_LEFT_PER_POLL);
}

static void two_long_empty_queues_make_a_round_in_each_turn(void **state)
{
	for (int reads = 1; reads <= RS_READS_LEFT_PER_POLL; reads++) {
		for (int turn = 0; turn < 4 * RS_READS_BEFORE_A_LULL; turn++) {
			int rounds = rounds_of(&first, 1);

			assert_true(rounds + rounds_of(&second, reads) > 0);
		}
	}
}

static void slow_caller_gets_a_round_at_each_read(void **state)
{
	read_in_turn(RS_READS_BEFORE_A_LULL);
	engine.site.paces = false;
	assert_int_equal(read_in_turn(100), 200);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(queue_that_is_read_alone_makes_every_round, set_up),
		cmocka_unit_test_setup(long_empty_queue_only_flushes_until_it_has_an_entry, set_up),
		cmocka_unit_test_setup(it_takes_over_soon_after_the_other_was_last_read, set_up),
		cmocka_unit_test_setup(two_long_empty_queues_make_a_round_in_each_turn, set_up),
		cmocka_unit_test_setup(slow_caller_gets_a_round_at_each_read, set_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
