/* replay.c: tests of the frames that wait for their acknowledgement. */
#include "unit.h"

#include "channel/replay.h"

static uint64_t read_clock(struct rs_site *site)
{
	return 0;
}

static size_t length_of(uint32_t number)
{
	return number % 61 ? sizeof(struct rs_wire_head) + number * 37 % 3000 : RS_FRAME_LIMIT;
}

static bool is_odd(const void *frame)
{
	return ((const struct rs_wire_head *)frame)->type % 2;
}

static void frames_come_back_whole_and_in_order_after_any_rewind(void **state)
{
	static const struct rs_settings settings;
	uint32_t oldest = 0, unsent = 0, next = 0;
	struct rs_replay replay = { 0 };
	struct rs_kept_frame *kept;
	struct rs_site site;

	rs_site_init(&site, &settings, read_clock);
	for (int step = 0; step < 50000; step++) {
		uint64_t draw = random_below(40);

		if (draw < 12) {
			kept = rs_replay_append(&replay, &site, length_of(next), false);
			memset(kept->frame, (uint8_t)next, length_of(next));
			next++;
		} else if (draw == 12) {
			rs_replay_rewind(&replay);
			unsent = oldest;
		} else if (draw == 13) {
			uint32_t count = random_below(next - oldest + 1);

			rs_replay_release(&replay, count);
			oldest += count;
			unsent = rs_max(unsent, oldest);
		} else if ((kept = rs_replay_unsent(&replay))) {
			assert_int_equal(kept->length, length_of(unsent));
			assert_int_equal((uint8_t)kept->frame[kept->length - 1], (uint8_t)unsent++);
			rs_replay_mark_sent(&replay);
		}
		assert_int_equal(replay.unsent_count, next - unsent);
		assert_int_equal(rs_replay_tally(&replay, is_odd), next / 2 - oldest / 2);
	}
	rs_replay_release(&replay, next - oldest);
	assert_true(!replay.bytes && !replay.newest && !rs_replay_unsent(&replay));
	rs_site_destroy(&site);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(frames_come_back_whole_and_in_order_after_any_rewind),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
