/* packet.c: tests of writing a TCP stream in whole packets. */
#include "clock.h"
#include "streams.h"

#define PACKET RS_TCP_USUAL_PACKET
#define HEAD sizeof(struct rs_tcp_piece_head)
#define LONGEST (256 << 10)

static char bytes[LONGEST];
static struct iovec stretch = { bytes, LONGEST };
static const struct rs_buffer buffer = { .iov = &stretch, .count = 1 };
/* What the link has taken, and the far end has yet to read. */
static char due[8 * LONGEST];
static size_t due_length;
static size_t piece_at_room;

static void expect(const void *more, size_t length)
{
	assert_in_range(due_length + length, 0, sizeof(due));
	memcpy(due + due_length, more, length);
	due_length += length;
}

static size_t read_what_came(void)
{
	static char came[sizeof(due)];
	ssize_t length = read(far_end, came, sizeof(came));

	if (length < 0)
		return 0;
	assert_in_range(length, 1, due_length);
	assert_memory_equal(came, due, length);
	due_length -= length;
	memmove(due, due + length, due_length);
	return length;
}

/* The link is done with a buffer once it is released, so each send finds other bytes in it. */
static void renew_bytes(void)
{
	static char round;

	tcp->ops->release(path, &buffer, false);
	round++;
	for (size_t i = 0; i < LONGEST; i += 61)
		bytes[i] = (char)(round + i);
}

static bool send_frame(uint32_t length)
{
	renew_bytes();
	if (!tcp->ops->send(path, bytes, length, RS_SEND_NOW))
		return false;
	expect(&length, sizeof(length));
	expect(bytes, length);
	return true;
}

static bool send_piece(uint32_t length, bool followed)
{
	const struct rs_piece piece = { .sink = 1, .offset = 3, length, .followed = followed };
	const struct rs_tcp_piece_head head = { length | RS_TCP_PIECE, 1, 3, .followed = followed };

	renew_bytes();
	if (!tcp->ops->send_piece(path, &piece, &buffer))
		return false;
	expect(&head, sizeof(head));
	expect(bytes + piece.offset, length);
	return true;
}

static void on_room(struct rs_path *roomy)
{
	if (piece_at_room)
		assert_true(send_piece(piece_at_room, true));
}

static size_t bytes_of_a_poll(void)
{
	rs_poller_probe(&poller);
	rs_poller_check(&poller);
	return read_what_came();
}

static int set_up(void **state)
{
	static const struct rs_path_events events = { .room = on_room };

	due_length = piece_at_room = 0;
	return open_link(&events);
}

static void packet_is_whole_segments_unless_those_are_huge_or_unknown(void **state)
{
	assert_int_equal(rs_tcp_packet_size(1448), 45 * 1448);
	assert_int_equal(rs_tcp_packet_size(8948), 7 * 8948);
	assert_int_equal(rs_tcp_packet_size(32768), PACKET);
	assert_int_equal(rs_tcp_packet_size(65483), PACKET);
	assert_int_equal(rs_tcp_packet_size(0), PACKET);
}

static void burst_leaves_in_whole_packets_and_its_rest_at_the_poll(void **state)
{
	for (uint32_t length = 8192; length <= 65536; length *= 2) {
		assert_true(send_frame(length));
		assert_int_equal(read_what_came(), sizeof(length) + length);
		for (uint32_t sent = 0; sent < 65536; sent += length)
			assert_true(send_frame(length));
		assert_int_equal(read_what_came(), PACKET);
		bytes_of_a_poll();
		assert_int_equal(due_length, 0);
	}
}

static void only_a_short_rest_of_a_piece_that_is_followed_waits(void **state)
{
	assert_true(send_piece(PACKET + 100, true));
	assert_int_equal(read_what_came(), PACKET);
	assert_true(send_piece(1, true));
	assert_int_equal(read_what_came(), 0);
	assert_true(send_piece(PACKET, false));
	assert_int_equal(read_what_came(), 3 * HEAD + 101 + PACKET);
	assert_true(send_piece(PACKET * 7 / 4, true));
	assert_int_equal(read_what_came(), HEAD + PACKET * 7 / 4);
}

static void rest_whose_follower_stays_away_goes_at_the_poll_and_nobody_sleeps_on_it(void **state)
{
	assert_true(send_piece(PACKET, true));
	assert_int_equal(read_what_came(), PACKET);
	assert_int_equal(rs_poller_arm(&poller), 0);
	assert_int_equal(bytes_of_a_poll(), HEAD);
	assert_int_equal(rs_poller_arm(&poller), RS_NEVER);
}

static void rest_goes_with_the_piece_that_a_poll_makes_room_for(void **state)
{
	while (send_piece(PACKET, true))
		assert_int_equal(read_what_came(), PACKET);
	piece_at_room = PACKET;
	assert_int_equal(bytes_of_a_poll(), PACKET);
	assert_int_not_equal(bytes_of_a_poll(), 0);
	assert_int_equal(due_length, 0);
}

/* Most lengths are near a whole number of packets, and the socket is often full. */
static void any_mix_arrives_as_it_was_sent(void **state)
{
	size_t refusals = 0;

	for (int step = 0; step < 5000; step++) {
		uint32_t length = random_below(4) ? random_below(4) * PACKET + random_below(200)
						  : random_below(LONGEST - 3);

		length = length > 150 ? length - random_below(150) : length + 1;
		if (random_below(2))
			refusals += !send_piece(length, random_below(4));
		else
			refusals += !send_frame(rs_min(length, RS_FRAME_LIMIT));
		if (random_below(2))
			read_what_came();
		if (!random_below(4))
			bytes_of_a_poll();
	}
	for (int poll = 0; poll < 100; poll++)
		bytes_of_a_poll();
	assert_int_equal(due_length, 0);
	assert_in_range(refusals, 1, 4000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(packet_is_whole_segments_unless_those_are_huge_or_unknown),
		fixture_test(burst_leaves_in_whole_packets_and_its_rest_at_the_poll),
		fixture_test(only_a_short_rest_of_a_piece_that_is_followed_waits),
		fixture_test(
			rest_whose_follower_stays_away_goes_at_the_poll_and_nobody_sleeps_on_it),
		fixture_test(rest_goes_with_the_piece_that_a_poll_makes_room_for),
		fixture_test(any_mix_arrives_as_it_was_sent),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
