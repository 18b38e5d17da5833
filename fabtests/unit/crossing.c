/* crossing.c: tests of sending a frame in place of a trail, where two ends' payloads cross. */
#include "pairs.h"

#include "channel/carriage.h"
#include "channel/frames.h"
#include "channel/lane.h"

#define LENGTH (32 * KIB)

static struct rs_site site;
static struct rs_hub hub = { .site = &site };
static struct rs_channel channel;
static struct rs_ring_writer other_end;

static int set_up(void **state)
{
	struct rs_shm_pair *pair = &peers->writer;

	open_pairs(state);
	site.shares_core = false;
	rs_choice_init(&hub.choice, RS_DIRECT_IF_FASTER, true);
	pair->path.rings = &pair->rings;
	channel = (struct rs_channel){ .hub = &hub, .in_place = &pair->path, .eager_size = 8192 };
	memset(channel.trails, 100, sizeof(channel.trails));
	other_end = (struct rs_ring_writer){ .bytes = peers->segment.rings[1] };
	return 0;
}

/* The other end writes a record of each length that is not 0 meanwhile. Then all is read. */
static enum rs_carriage send_beside(size_t length, size_t first, size_t second)
{
	struct rs_path *path = channel.in_place;
	enum rs_carriage carriage = rs_carriage_choose(&channel, length);

	if (first)
		rs_ring_commit(&other_end, RS_RING_FRAME, first);
	if (second)
		rs_ring_commit(&other_end, RS_RING_PIECE, second);
	assert_true(rs_shm_send(path, payload, carriage == RS_CARRY_IN_FRAME ? length : 24,
				RS_SEND_NOW));
	if (carriage == RS_CARRY_IN_PIECES) {
		--*rs_asked_trails(&channel, length);
		rs_shm_trail(path, 0, &(struct rs_buffer){ .iov = &peers->iov, .count = 1 },
			     length);
	}
	peers->writer.out->consumed = path->rings->writer.head;
	path->rings->reader.tail = other_end.head;
	return carriage;
}

static void frames_go_from_a_crossing_until_eight_have_met_none(void **state)
{
	assert_int_equal(send_beside(LENGTH, 0, 0), RS_CARRY_IN_PIECES);
	assert_int_equal(send_beside(LENGTH, 24, 8 * KIB), RS_CARRY_IN_PIECES);
	for (int i = 0; i < 16; i++)
		assert_int_equal(send_beside(LENGTH, i == 7 ? LENGTH : 0, 0), RS_CARRY_IN_FRAME);
	assert_int_equal(send_beside(LENGTH, 0, 0), RS_CARRY_IN_PIECES);
}

static void grants_and_pulls_are_no_crossing(void **state)
{
	for (int i = 0; i < 3; i++)
		assert_int_equal(send_beside(LENGTH, 24, 32), RS_CARRY_IN_PIECES);
}

static void frame_needs_and_uses_up_a_trail_that_was_asked_for(void **state)
{
	*rs_asked_trails(&channel, LENGTH) = 2;
	assert_int_equal(send_beside(LENGTH, LENGTH, 0), RS_CARRY_IN_PIECES);
	assert_int_equal(send_beside(LENGTH, LENGTH, 0), RS_CARRY_IN_FRAME);
	assert_int_equal(send_beside(LENGTH, LENGTH, 0), RS_CARRY_BY_OFFER);
}

static void no_frame_goes_beyond_the_limit_or_in_a_crowd(void **state)
{
	send_beside(LENGTH, LENGTH, 0);
	assert_int_equal(send_beside(RS_EAGER_LIMIT, LENGTH, 0), RS_CARRY_IN_FRAME);
	assert_int_equal(send_beside(RS_EAGER_LIMIT + 1, LENGTH, 0), RS_CARRY_IN_PIECES);
	site.shares_core = true;
	assert_false(rs_carriage_takes_whole(&channel, LENGTH));
}

static void receiver_counts_such_a_frame_towards_its_next_trial(void **state)
{
	struct rs_lane lane = { .channel = &channel };
	struct rs_path path = { .owner = &lane };
	const size_t head = sizeof(struct rs_wire_message);
	unsigned int spare;

	while (!(spare = rs_choice_spare_pieces(&hub.choice, RS_WHOLE_LIMIT, 1000))) {
		bool direct = rs_choice_direct(&hub.choice, RS_WHOLE_LIMIT);

		rs_choice_record(&hub.choice, RS_WHOLE_LIMIT, direct, 1, 1 + direct);
	}
	memset(payload, RS_FRAME_TAGGED, 1);
	rs_frames_arrive_bare(&path, payload, sizeof(struct rs_wire_head));
	rs_frames_arrive_bare(&path, payload, head + RS_WHOLE_LIMIT);
	rs_frames_arrive_bare(&path, payload, head + RS_WHOLE_LIMIT + 1);
	assert_int_equal(rs_choice_spare_pieces(&hub.choice, RS_WHOLE_LIMIT, 1000), spare - 1);
}

#define crossing_test(test) cmocka_unit_test_setup_teardown(test, set_up, close_pairs)

int main(void)
{
	const struct CMUnitTest tests[] = {
		crossing_test(frames_go_from_a_crossing_until_eight_have_met_none),
		crossing_test(grants_and_pulls_are_no_crossing),
		crossing_test(frame_needs_and_uses_up_a_trail_that_was_asked_for),
		crossing_test(no_frame_goes_beyond_the_limit_or_in_a_crowd),
		crossing_test(receiver_counts_such_a_frame_towards_its_next_trial),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
