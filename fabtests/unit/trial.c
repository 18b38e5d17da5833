/* trial.c: tests of what a timed sink counts for. */
#include "timed_channel.h"
#include "unit.h"

#include "channel/trial.h"

#define SHORT 24576 /* twice what a trail spares */
#define LONG (256 << 10)

struct scene {
	uint64_t length;
	bool direct, crossing, untimed;
	unsigned int others; /* that are under way */
};

/* It waits for 6 microseconds and copies for 3. Returns the nanoseconds that it counts for. */
static uint64_t worth_of(struct scene scene)
{
	struct rs_transfer sink = { .channel = &channel,
				    .length = scene.length,
				    .direct = scene.direct };
	uint64_t cost = 0;

	rs_choice_init(&hub.choice, RS_DIRECT_IF_FASTER, scene.direct);
	channel.sources = scene.crossing;
	channel.deciding = 1 + scene.others;
	rs_trial_begin(&sink, scene.untimed);
	for (now += 6000; sink.moved < sink.length; now += 750) {
		if (!scene.direct)
			rs_trial_note_piece(&sink);
		sink.moved += sink.length / 4;
	}
	rs_trial_end(&sink);
	for (size_t i = 0; i < RS_CHOICE_CLASSES; i++)
		cost += hub.choice.classes[i].costs[0];
	return (cost * scene.length + 32768) >> 16;
}

#define WORTH(...) worth_of((struct scene){ .length = __VA_ARGS__ })

static void fetch_and_long_pull_count_for_their_whole_time(void **state)
{
	assert_int_equal(WORTH(SHORT, .direct = true), 9000);
	assert_int_equal(WORTH(SHORT, .direct = true, .crossing = true), 9000);
	assert_int_equal(WORTH(LONG), 9000);
	assert_int_equal(WORTH(LONG, .crossing = true), 9000);
}

static void lone_short_pull_counts_for_a_trail(void **state)
{
	assert_int_equal(WORTH(SHORT), 9000 * 2 / 3);
	assert_int_equal(WORTH(SHORT, .others = 2), 9000 / 3);
}

static void short_pull_that_crosses_counts_for_two_copies_and_no_wait(void **state)
{
	assert_int_equal(WORTH(SHORT, .crossing = true), 2 * 3000 * 2 / 3);
}

static void untimed_sink_counts_for_nothing(void **state)
{
	assert_int_equal(WORTH(SHORT, .untimed = true), 0);
	assert_int_equal(WORTH(SHORT, .untimed = true, .crossing = true), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(fetch_and_long_pull_count_for_their_whole_time),
		cmocka_unit_test(lone_short_pull_counts_for_a_trail),
		cmocka_unit_test(short_pull_that_crosses_counts_for_two_copies_and_no_wait),
		cmocka_unit_test(untimed_sink_counts_for_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
