/* stream.c: tests of TCP streams: polled directly, left to epoll, and written at a call's end. */
#include "clock.h"
#include "streams.h"

#include <sys/ioctl.h>

#define PAUSE 1
#define PEERS 30

static int frames, reads, glances;
static size_t last_room;
static uint64_t call_time;
static bool denies_glances, hides_bytes;

ssize_t __real_recv(int fd, void *bytes, size_t length, int flags);
int __real_getsockopt(int fd, int level, int name, void *value, socklen_t *size);

ssize_t __wrap_recv(int fd, void *bytes, size_t length, int flags)
{
	reads++;
	now += call_time;
	last_room = length;
	return __real_recv(fd, bytes, length, flags);
}

/* A Unix socket's bytes are charged to their sender, so this answers as one of TCP's would. */
int __wrap_getsockopt(int fd, int level, int name, void *value, socklen_t *size)
{
	if (name != SO_MEMINFO)
		return __real_getsockopt(fd, level, name, value, size);
	glances++;
	now += call_time;
	memset(value, 0, *size);
	if (denies_glances)
		return -1;
	return hides_bytes ? 0 : ioctl(fd, FIONREAD, value);
}

static const struct rs_buffer *place_nowhere(struct rs_path *from, const struct rs_piece *piece)
{
	return NULL;
}

static void on_frame(struct rs_path *from, const void *bytes, size_t length)
{
	frames++;
	from->pause = *(const char *)bytes == PAUSE;
}

static int set_up(void **state)
{
	static const struct rs_path_events events = { .frame = on_frame, .place = place_nowhere };

	denies_glances = hides_bytes = false;
	call_time = 0;
	return open_link(&events);
}

static void send_frame(uint32_t content)
{
	const uint32_t record[] = { sizeof(content), content };

	assert_int_equal(write(far_end, record, sizeof(record)), sizeof(record));
}

static int frames_of_a_poll(void)
{
	frames = 0;
	rs_poller_probe(&poller);
	rs_poller_check(&poller);
	return frames;
}

static void what_follows_comes_at_the_next_poll_and_nobody_sleeps_on_it(void **state)
{
	send_frame(0);
	assert_int_equal(frames_of_a_poll(), 1);
	send_frame(PAUSE);
	send_frame(PAUSE);
	send_frame(0);
	assert_int_equal(frames_of_a_poll(), 1);
	send_frame(0);
	assert_int_equal(rs_poller_arm(&poller), 0);
	assert_int_equal(frames_of_a_poll(), 1);
	assert_int_equal(frames_of_a_poll(), 2);
	assert_int_equal(rs_poller_arm(&poller), RS_NEVER);
}

static void no_read_follows_a_pause_at_the_end_of_the_block(void **state)
{
	send_frame(0);
	assert_int_equal(frames_of_a_poll(), 1);
	send_frame(PAUSE);
	send_frame(PAUSE);
	assert_int_equal(frames_of_a_poll(), 1);
	reads = 0;
	assert_int_equal(frames_of_a_poll(), 1);
	assert_int_equal(reads, 0);
	send_frame(0);
	assert_int_equal(frames_of_a_poll(), 1);
}

static void stream_that_is_not_polled_makes_no_pause(void **state)
{
	send_frame(PAUSE);
	send_frame(0);
	assert_int_equal(frames_of_a_poll(), 2);
}

/* Returns how many of its bytes a poll takes, so long after the last. */
static uint32_t bytes_of_a_poll(uint32_t length, uint64_t after)
{
	static const char bytes[8192];
	uint32_t left = rs_tcp_stream_of(path)->landing.left;

	assert_int_equal(write(far_end, bytes, length), length);
	now += after;
	frames_of_a_poll();
	return left - rs_tcp_stream_of(path)->landing.left;
}

static void long_piece_is_read_less_often_until_its_end_is_near(void **state)
{
	const struct rs_tcp_piece_head head = { .word = RS_TCP_PIECE | 1 << 20, .followed = true };

	assert_int_equal(write(far_end, &head, sizeof(head)), sizeof(head));
	frames_of_a_poll();
	assert_int_equal(bytes_of_a_poll(100, 0), 100);
	assert_int_equal(bytes_of_a_poll(100, 10 * RS_MICROSECOND), 0);
	assert_int_equal(bytes_of_a_poll(100, 30 * RS_MICROSECOND), 200);
	while (rs_tcp_stream_of(path)->landing.left > 65536)
		assert_int_equal(bytes_of_a_poll(8192, 40 * RS_MICROSECOND), 8192);
	assert_int_equal(bytes_of_a_poll(100, 0), 100);
}

static void piece_that_none_follows_is_read_sooner(void **state)
{
	const struct rs_tcp_piece_head head = { .word = RS_TCP_PIECE | 256 << 10 };

	assert_int_equal(write(far_end, &head, sizeof(head)), sizeof(head));
	frames_of_a_poll();
	assert_int_equal(bytes_of_a_poll(100, 0), 100);
	assert_int_equal(bytes_of_a_poll(100, 3 * RS_MICROSECOND), 0);
	assert_int_equal(bytes_of_a_poll(100, 3 * RS_MICROSECOND), 200);
}

/* Returns how many polls, with @gap between them, it takes to find a frame that is sent now. */
static int polls_for_a_frame(uint64_t gap)
{
	int polls = 0;

	send_frame(0);
	do {
		assert_in_range(++polls, 1, 2000);
		now += gap;
	} while (!frames_of_a_poll());
	return polls;
}

static void idle_polls(int count, uint64_t gap)
{
	while (count--) {
		now += gap;
		assert_int_equal(frames_of_a_poll(), 0);
	}
}

static void socket_in_a_dialogue_is_read_only_once_it_holds_something(void **state)
{
	polls_for_a_frame(0);
	idle_polls(5, 50);
	reads = glances = 0;
	idle_polls(200, 50);
	assert_int_equal(reads, 0);
	assert_in_range(glances, 10, 25);
	assert_in_range(polls_for_a_frame(50), 1, 12);
	assert_int_equal(reads, 1);
}

static void socket_is_read_where_a_glance_is_denied(void **state)
{
	polls_for_a_frame(0);
	idle_polls(5, 50);
	denies_glances = true;
	assert_in_range(polls_for_a_frame(50), 1, 12);
}

/* As with a reset, the socket has something to tell and holds nothing. */
static void what_no_glance_shows_is_found_by_any_caller(void **state)
{
	polls_for_a_frame(0);
	hides_bytes = true;
	idle_polls(5, 50);
	assert_in_range(polls_for_a_frame(50), 100, 1024);
	idle_polls(5, 50);
	assert_in_range(polls_for_a_frame(20 * RS_MICROSECOND), 1, 4);
}

static void caller_whose_polls_are_far_apart_has_none_passed_over(void **state)
{
	for (int idle = 4; idle < 12; idle++) {
		polls_for_a_frame(0);
		idle_polls(idle, 600);
		assert_int_equal(polls_for_a_frame(600), 1);
	}
}

/* Returns how many calls 400 idle polls make, if each call takes @time. */
static int calls_of_idle_polls(uint64_t gap, uint64_t time)
{
	call_time = time;
	idle_polls(8, gap);
	reads = glances = 0;
	idle_polls(400, gap);
	return reads + glances;
}

static void slow_call_is_not_taken_for_a_pause_of_the_callers(void **state)
{
	polls_for_a_frame(0);
	assert_int_equal(calls_of_idle_polls(100, 400), 100);
	assert_int_equal(calls_of_idle_polls(200, 2000), 100);
	for (int i = 0; i < 20; i++)
		polls_for_a_frame(0);
	assert_int_equal(calls_of_idle_polls(100, 400), 100);
	assert_int_equal(glances, 0);
}

static void nor_is_the_call_for_another_socket(void **state)
{
	const uint32_t record[] = { sizeof(uint32_t), 0 };
	int other_end;
	struct rs_path *other = open_path(path->events, &other_end);

	polls_for_a_frame(0);
	assert_int_equal(write(other_end, record, sizeof(record)), sizeof(record));
	assert_int_equal(frames_of_a_poll(), 1);
	for (int shift = 0; shift < 4; shift++) {
		polls_for_a_frame(100);
		idle_polls(shift, 100);
		assert_in_range(calls_of_idle_polls(100, 400), 200, 400);
	}
	other->ops->close(other, false);
	close(other_end);
}

/* As MPICH does, which yields between its polls. */
static void caller_who_takes_as_long_as_a_call_has_none_passed_over(void **state)
{
	polls_for_a_frame(0);
	assert_int_equal(calls_of_idle_polls(300, 200), 400);
	assert_int_equal(calls_of_idle_polls(500, 400), 400);
	assert_int_equal(calls_of_idle_polls(20 * RS_MICROSECOND, RS_MILLISECOND), 400);
}

static void stream_is_read_with_no_glance(void **state)
{
	for (int i = 0; i < 20; i++)
		polls_for_a_frame(0);
	idle_polls(5, 50);
	glances = 0;
	assert_in_range(polls_for_a_frame(50), 1, 12);
	assert_int_equal(glances, 0);
}

/* In an exchange the peer's piece is on its way, and may be there whole before the first read. */
static void read_after_sending_a_piece_takes_little_into_the_block(void **state)
{
	static char bytes[100];
	const struct iovec iov = { bytes, sizeof(bytes) };
	const struct rs_buffer buffer = { .iov = &iov, .count = 1 };

	polls_for_a_frame(0);
	assert_true(last_room > RS_FRAME_LIMIT);
	assert_true(
		tcp->ops->send_piece(path, &(struct rs_piece){ .length = sizeof(bytes) }, &buffer));
	polls_for_a_frame(0);
	assert_in_range(last_room, 1, 4096);
}

static int low_mark(void)
{
	int bytes = 0;
	socklen_t length = sizeof(bytes);

	assert_int_equal(getsockopt(rs_tcp_stream_of(path)->watch.fd, SOL_SOCKET, SO_RCVLOWAT,
				    &bytes, &length),
			 0);
	return bytes;
}

static void low_water_mark_is_raised_only_while_the_stream_is_polled(void **state)
{
	send_frame(0);
	assert_int_equal(frames_of_a_poll(), 1);
	assert_in_range(low_mark(), 32768, 65000);
	assert_int_equal(rs_poller_arm(&poller), RS_NEVER);
	assert_int_equal(low_mark(), 1);
}

/* The kernel fills a packet with 45 segments of Ethernet's, or with 7 jumbo ones. */
static void raised_mark_is_one_full_packet(void **state)
{
	rs_tcp_note_segment_size(rs_tcp_stream_of(path), 8948);
	assert_int_equal(low_mark(), 1);
	send_frame(0);
	assert_int_equal(frames_of_a_poll(), 1);
	assert_int_equal(low_mark(), 7 * 8948);
	rs_tcp_note_segment_size(rs_tcp_stream_of(path), 1448);
	assert_int_equal(low_mark(), 45 * 1448);
}

static void expect_frames_for_many_peers_to_share_a_block(enum rs_urgency urgency)
{
	struct rs_path *paths[PEERS];
	int ends[PEERS], blocks = 0;
	uint32_t record[3];

	for (uint32_t i = 0; i < PEERS; i++) {
		const uint32_t frame = i;

		paths[i] = open_path(path->events, &ends[i]);
		assert_true(tcp->ops->send(paths[i], &frame, sizeof(frame), urgency));
	}
	for (size_t i = 0; i < PEERS; i++)
		blocks += !!rs_tcp_stream_of(paths[i])->out.block;
	assert_int_equal(blocks, 1);
	rs_agenda_run_tasks(&agenda);
	for (size_t i = 0; i < PEERS; i++) {
		assert_int_equal(read(ends[i], record, sizeof(record)), 2 * sizeof(*record));
		assert_int_equal(record[1], i);
		tcp->ops->close(paths[i], false);
		close(ends[i]);
	}
}

static void frames_for_many_peers_in_one_call_share_a_block(void **state)
{
	expect_frames_for_many_peers_to_share_a_block(RS_SEND_SOON);
}

/* Sends an answer, and returns whether it was held back. Then comes a @reply or a poll, @after. */
static bool answer_waits(bool reply, uint64_t after)
{
	const uint32_t answer = 1, other = 2;
	uint32_t records[5];
	ssize_t early;

	assert_true(tcp->ops->send(path, &answer, sizeof(answer), RS_SEND_LATER));
	rs_agenda_run_tasks(&agenda);
	early = read(far_end, records, sizeof(records));
	now += after;
	if (reply)
		assert_true(tcp->ops->send(path, &other, sizeof(other), RS_SEND_NOW));
	else
		frames_of_a_poll();
	if (reply || early < 0)
		assert_int_equal(read(far_end, records, sizeof(records)),
				 8 * (reply + (early < 0)));
	assert_int_equal(records[1], reply && early > 0 ? other : answer);
	frames_of_a_poll();
	return early < 0;
}

static int replies_until_one_waits(void)
{
	int replies = 0;

	while (!answer_waits(true, RS_MICROSECOND))
		assert_in_range(++replies, 1, 200000);
	return replies;
}

static void answer_waits_only_after_several_prompt_replies_in_a_row(void **state)
{
	for (int i = 0; i < 20; i++)
		assert_false(answer_waits(i % 4, RS_MICROSECOND));
	for (int i = 0; i < 20; i++)
		assert_false(answer_waits(true, 50 * RS_MICROSECOND));
	assert_int_equal(replies_until_one_waits(), 4);
	assert_int_equal(replies_until_one_waits(), 0);
}

static void wait_in_vain_is_made_up_for_by_its_length(void **state)
{
	replies_until_one_waits();
	assert_true(answer_waits(false, RS_MICROSECOND));
	/* Each time, one reply had been saved. */
	assert_int_equal(replies_until_one_waits(), 8 - 1);
	assert_true(answer_waits(true, RS_MILLISECOND));
	/* One that held nobody up adds nothing. */
	assert_false(answer_waits(false, RS_SECOND));
	assert_int_equal(replies_until_one_waits(), 4004 - 1);
}

static void reply_promptly(int count)
{
	while (count--)
		assert_true(answer_waits(true, RS_MICROSECOND));
}

static void long_dialogue_outweighs_an_interrupt(void **state)
{
	replies_until_one_waits();
	reply_promptly(300);
	assert_true(answer_waits(true, 50 * RS_MICROSECOND));
	assert_true(answer_waits(true, 50 * RS_MICROSECOND));
	assert_int_equal(replies_until_one_waits(), 2 * 204 - 301);
}

static void no_dialogue_outweighs_a_millisecond_of_work(void **state)
{
	replies_until_one_waits();
	reply_promptly(6000);
	assert_true(answer_waits(false, RS_MILLISECOND));
	assert_int_equal(replies_until_one_waits(), 4004 - 1024);
}

static void answers_for_many_peers_do_not_wait(void **state)
{
	replies_until_one_waits();
	expect_frames_for_many_peers_to_share_a_block(RS_SEND_LATER);
}

static void frames_of_the_providers_own_are_no_replies(void **state)
{
	const uint32_t frame = 1;
	uint32_t records[4];

	for (int i = 0; i < 10; i++) {
		assert_true(tcp->ops->send(path, &frame, sizeof(frame), RS_SEND_LATER));
		assert_true(tcp->ops->send(path, &frame, sizeof(frame), RS_SEND_SOON));
		rs_agenda_run_tasks(&agenda);
		assert_int_equal(read(far_end, records, sizeof(records)), sizeof(records));
		frames_of_a_poll();
	}
	assert_int_equal(replies_until_one_waits(), 4);
}

static void nobody_sleeps_on_an_answer_that_waits(void **state)
{
	const uint32_t answer = 1;

	replies_until_one_waits();
	assert_true(tcp->ops->send(path, &answer, sizeof(answer), RS_SEND_LATER));
	assert_int_equal(rs_poller_arm(&poller), 0);
	frames_of_a_poll();
	assert_int_equal(rs_poller_arm(&poller), RS_NEVER);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(long_piece_is_read_less_often_until_its_end_is_near),
		fixture_test(piece_that_none_follows_is_read_sooner),
		fixture_test(socket_in_a_dialogue_is_read_only_once_it_holds_something),
		fixture_test(socket_is_read_where_a_glance_is_denied),
		fixture_test(what_no_glance_shows_is_found_by_any_caller),
		fixture_test(caller_whose_polls_are_far_apart_has_none_passed_over),
		fixture_test(slow_call_is_not_taken_for_a_pause_of_the_callers),
		fixture_test(nor_is_the_call_for_another_socket),
		fixture_test(caller_who_takes_as_long_as_a_call_has_none_passed_over),
		fixture_test(stream_is_read_with_no_glance),
		fixture_test(read_after_sending_a_piece_takes_little_into_the_block),
		fixture_test(what_follows_comes_at_the_next_poll_and_nobody_sleeps_on_it),
		fixture_test(no_read_follows_a_pause_at_the_end_of_the_block),
		fixture_test(stream_that_is_not_polled_makes_no_pause),
		fixture_test(low_water_mark_is_raised_only_while_the_stream_is_polled),
		fixture_test(raised_mark_is_one_full_packet),
		fixture_test(frames_for_many_peers_in_one_call_share_a_block),
		fixture_test(answer_waits_only_after_several_prompt_replies_in_a_row),
		fixture_test(wait_in_vain_is_made_up_for_by_its_length),
		fixture_test(long_dialogue_outweighs_an_interrupt),
		fixture_test(no_dialogue_outweighs_a_millisecond_of_work),
		fixture_test(answers_for_many_peers_do_not_wait),
		fixture_test(frames_of_the_providers_own_are_no_replies),
		fixture_test(nobody_sleeps_on_an_answer_that_waits),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
