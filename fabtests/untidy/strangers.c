/* strangers.c: who does not belong is turned away at bounded cost, and the job does not notice. */
#include <errno.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "speaker.h"

#define WARNING_PERIOD_MS 10000
#define INFO_PERIOD_MS 1000
#define STRANGER_LIMIT 64
#define DESCRIPTOR_LIMIT 512
#define CROWD 800

static size_t lines_allowed_since(int64_t began_ms, size_t period_ms)
{
	return 1 + (size_t)(rs_wait_now_ms() - began_ms) / period_ms;
}

static void expect_the_job_unharmed(struct rs_node *first, struct rs_node *second)
{
	rs_exchange(first, second, RS_SMALL);
	rs_exchange(second, first, RS_LARGE);
	assert_int_equal(rs_test_count_lines("a path failed"), 0);
}

/* It stands behind all earlier callers in the backlog, so they have been dealt with. */
static void expect_a_new_peer_to_get_in(struct rs_node *target)
{
	struct rs_node *newcomer = RS_NODE(.auth_key = target->options.auth_key);

	rs_node_insert(newcomer, target);
	rs_exchange(newcomer, target, RS_SMALL);
	rs_node_close(newcomer);
}

RS_TEST_ON(RS_TCP, port_scans_leave_nothing_behind_and_print_nothing)
{
	RS_PAIR(target, peer);
	uint16_t port = rs_speaker_read_name(target).port;
	size_t descriptors;

	expect_the_job_unharmed(target, peer);
	descriptors = rs_process_stock().descriptors;
	for (size_t i = 0; i < rs_test_scale(500, 20000); i++) {
		struct linger ending = { .l_onoff = i % 2 };
		int fd = rs_speaker_call(port);

		RS_OK(setsockopt(fd, SOL_SOCKET, SO_LINGER, &ending, sizeof(ending)));
		close(fd);
		if (i % 100 == 0)
			expect_a_new_peer_to_get_in(target);
	}
	expect_the_job_unharmed(target, peer);
	RS_UNTIL(rs_process_stock().descriptors <= descriptors);
	assert_string_equal(rs_test_output(), "");
}

static void say_junk(int fd, size_t kind, uint64_t *seed)
{
	static const char *const openings[] = { "GET / HTTP/1.1\r\nHost: node\r\n\r\n",
						"SSH-2.0-OpenSSH_9.2\r\n", "\x16\x03\x01\x02\x01",
						"\xff\xff\xff\xff\xff\xff\xff\xff" };
	struct rs_wire_hello hello = rs_speaker_hello(RS_WIRE_OLDEST, RS_WIRE_NEWEST);
	uint8_t noise[2048];

	rs_bytes_fill(noise, sizeof(noise), rs_random_next(seed));
	switch (kind % 5) {
	case 0:
		kind %= RS_COUNT(openings);
		send(fd, openings[kind], strlen(openings[kind]), MSG_NOSIGNAL);
		break;
	case 1:
		noise[2] |= 2; /* longer than any frame */
		send(fd, noise, sizeof(noise), MSG_NOSIGNAL);
		break;
	case 2:
		rs_speaker_say(fd, noise, rs_random_below(seed, sizeof(noise)));
		break;
	case 3:
		rs_speaker_say(fd, &hello, rs_random_below(seed, sizeof(hello)));
		break;
	default:
		rs_speaker_say(fd, &hello, sizeof(hello));
		rs_speaker_say(fd, noise, rs_random_below(seed, sizeof(noise)));
	}
}

RS_TEST_ON(RS_TCP, junk_is_hung_up_on_with_a_rate_limited_log)
{
	int64_t began = rs_wait_now_ms();
	uint64_t seed = 1;
	size_t logged;

	setenv("FI_LOG_LEVEL", "info", 1);
	RS_PAIR(target, peer);
	rs_exchange(peer, target, RS_SMALL);
	logged = rs_test_count_lines(":ripstop:");
	for (size_t i = 0; i < rs_test_scale(200, 10000); i++) {
		int fd = rs_speaker_call(rs_speaker_read_name(target).port);

		rs_test_note("with junk %zu", i);
		say_junk(fd, i, &seed);
		rs_speaker_expect_hang_up(fd);
	}
	assert_in_range(rs_test_count_lines(":ripstop:") - logged, 1,
			lines_allowed_since(began, INFO_PERIOD_MS));
	assert_in_range(rs_test_count_lines("turned away"), 1,
			lines_allowed_since(began, WARNING_PERIOD_MS));
	expect_the_job_unharmed(target, peer);
}

static enum {
	NOTHING_NEARBY,
	NOTHING,
	ONE_BYTE,
	HELLO,
	FALSE_PROOF
} last_words;

static void call_in_a_crowd(struct rs_child *parent)
{
	struct rs_wire_card proof = { 0 };
	struct rs_speaker_name name;
	int calls[CROWD];

	rs_child_hear(parent, &name, sizeof(name));
	for (size_t i = 0; i < CROWD; i++) {
		struct rs_wire_hello hello = rs_speaker_hello(RS_WIRE_OLDEST, RS_WIRE_NEWEST);

		calls[i] = last_words == NOTHING_NEARBY ? rs_speaker_call_nearby(&name)
							: rs_speaker_call(name.port);
		if (last_words == ONE_BYTE)
			send(calls[i], "x", 1, MSG_NOSIGNAL);
		if (last_words >= HELLO)
			rs_speaker_say(calls[i], &hello, sizeof(hello));
		if (last_words == FALSE_PROOF)
			rs_speaker_say(calls[i], &proof, sizeof(proof));
	}
	rs_child_meet(parent);
	rs_child_meet(parent);
	for (size_t i = 0; i < CROWD; i++)
		close(calls[i]);
}

/* There are more callers than the process may have descriptors. */
static void expect_a_crowd_to_hold(size_t most)
{
	struct rs_child crowd = rs_child_start(call_in_a_crowd);
	struct rs_speaker_name name;
	size_t descriptors;

	RS_OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ DESCRIPTOR_LIMIT, DESCRIPTOR_LIMIT }));
	RS_PAIR(target, peer);
	expect_the_job_unharmed(target, peer);
	descriptors = rs_process_stock().descriptors;
	name = rs_speaker_read_name(target);
	rs_child_tell(&crowd, &name, sizeof(name));
	rs_child_meet(&crowd);
	expect_a_new_peer_to_get_in(target);
	/* The newcomer's own socket may still be draining. */
	assert_in_range(rs_process_stock().descriptors, descriptors, descriptors + most + 1);
	expect_the_job_unharmed(target, peer);
	rs_child_meet(&crowd);
	rs_child_join(&crowd);
	RS_UNTIL(rs_process_stock().descriptors <= descriptors);
}

/* The kernel keeps them for half a minute. After that they are like the next test's. */
RS_TEST_ON(RS_TCP, callers_that_say_nothing_hold_no_descriptor_at_first)
{
	last_words = NOTHING;
	expect_a_crowd_to_hold(0);
}

RS_TEST_ON(RS_SHM, callers_on_this_host_that_say_nothing_hold_at_most_64_descriptors)
{
	last_words = NOTHING_NEARBY;
	expect_a_crowd_to_hold(STRANGER_LIMIT);
}

RS_TEST_ON(RS_TCP, callers_that_stop_within_a_frame_hold_at_most_64_descriptors)
{
	last_words = ONE_BYTE;
	expect_a_crowd_to_hold(STRANGER_LIMIT);
}

RS_TEST_ON(RS_TCP, callers_that_stop_after_a_hello_leave_most_descriptors_free)
{
	last_words = HELLO;
	expect_a_crowd_to_hold(DESCRIPTOR_LIMIT / 4 + STRANGER_LIMIT);
}

RS_TEST_ON(RS_TCP, callers_that_stay_after_a_refusal_leave_most_descriptors_free)
{
	last_words = FALSE_PROOF;
	expect_a_crowd_to_hold(DESCRIPTOR_LIMIT / 4 + STRANGER_LIMIT);
}

/* The silent ones by TCP come out of the kernel after 31 s, and the last of them then gets 20 s. */
RS_TEST_ON(RS_IF_LONG(RS_UNRESTRICTED),
	   callers_that_stop_or_never_begin_are_hung_up_on_within_a_minute)
{
	struct rs_speaker_name name = rs_speaker_read_name(RS_NODE());
	int64_t began = rs_wait_now_ms();
	int calls[2 * STRANGER_LIMIT];
	size_t descriptors, most = 0;
	char byte;

	calls[0] = rs_speaker_call_nearby(&name);
	for (size_t i = 1; i < RS_COUNT(calls); i++)
		calls[i] = rs_speaker_call(name.port);
	RS_RETURNS(1, send(calls[1], "x", 1, 0));
	descriptors = rs_process_stock().descriptors;
	for (size_t i = 0; i < RS_COUNT(calls); i++) {
		while (recv(calls[i], &byte, 1, MSG_DONTWAIT) < 0 && errno == EAGAIN) {
			RS_REQUIRE(rs_wait_now_ms() - began < 60000);
			most = MAX(most, rs_process_stock().descriptors);
			rs_wait_for(100);
		}
	}
	assert_in_range(most, descriptors + STRANGER_LIMIT / 2, descriptors + STRANGER_LIMIT);
	for (size_t i = 0; i < RS_COUNT(calls); i++)
		close(calls[i]);
}

static void expect_replays_to_fail(uint16_t port, const struct rs_speech *speech)
{
	for (size_t i = 0; i < 50; i++) {
		int fd = rs_speaker_call(port);
		struct rs_wire_greeting challenge;
		struct rs_wire_card verdict;

		rs_speaker_say(fd, &speech->hello, sizeof(speech->hello));
		rs_speaker_say(fd, &speech->proof, sizeof(speech->proof));
		rs_speaker_send_word(fd, 1);
		RS_REQUIRE(rs_speaker_hear(fd, &challenge, sizeof(challenge)));
		RS_REQUIRE(rs_speaker_hear(fd, &verdict, sizeof(verdict)));
		assert_int_equal(verdict.verdict, RS_VERDICT_WRONG_KEY);
		rs_speaker_expect_hang_up(fd);
	}
}

RS_TEST_ON(RS_TCP, recorded_handshake_gets_in_once_and_never_again)
{
	struct rs_speech speech = { .hello = rs_speaker_hello(RS_WIRE_OLDEST, RS_WIRE_NEWEST) };
	int64_t began = rs_wait_now_ms();
	RS_PAIR(target, peer);
	struct rs_speaker_name name = rs_speaker_read_name(target);
	int fd = rs_speaker_call(name.port);
	uint64_t word = 1, again;

	assert_int_equal(rs_speaker_open(fd, &name, &speech), RS_VERDICT_WELCOME);
	rs_speaker_send_word(fd, word);
	rs_expect_next(target, RS_SPEAKER_TAG, &word, sizeof(word));
	rs_receive(target, &again, sizeof(again), RS_SPEAKER_TAG);
	expect_replays_to_fail(name.port, &speech);
	rs_speaker_send_close(fd);
	rs_speaker_expect_hang_up(fd);
	expect_replays_to_fail(name.port, &speech);
	rs_expect_quiet(target);
	assert_in_range(rs_test_count_lines("turned away"), 1,
			lines_allowed_since(began, WARNING_PERIOD_MS));
	expect_the_job_unharmed(target, peer);
}

/* One holds the name of an endpoint that had the port before, and one knows the port alone. */
RS_TEST_ON(RS_TCP, ranks_of_another_job_are_refused_and_told_who_answers)
{
	RS_PAIR(target, peer);
	struct rs_node *stale = RS_NODE(), *guessing = RS_NODE();
	struct rs_name name = rs_name_of(&target->ep->fid);
	char byte = 0, port[8];

	name.bytes[offsetof(struct rs_speaker_name, secret)] ^= 1;
	rs_node_insert_name(stale, &name);
	snprintf(port, sizeof(port), "%u", rs_speaker_read_name(target).port);
	rs_node_insert_port(guessing, port);
	rs_send(stale, &byte, 1, RS_SPEAKER_TAG, FI_DELIVERY_COMPLETE);
	rs_send(guessing, &byte, 1, RS_SPEAKER_TAG, FI_DELIVERY_COMPLETE);
	rs_receive(target, &byte, 1, RS_SPEAKER_TAG);
	rs_expect_error(stale, &byte, FI_RIPSTOP_CAUSE_PEER_REFUSED);
	rs_expect_error(guessing, &byte, FI_RIPSTOP_CAUSE_PEER_REFUSED);
	assert_int_equal(rs_test_count_lines("another endpoint answers"), 1);
	assert_int_equal(rs_test_count_lines("takes no such call"), 1);
	rs_expect_quiet(target);
	expect_the_job_unharmed(target, peer);
}

RS_TEST(many_callers_with_a_wrong_key_cost_one_line)
{
	int64_t began = rs_wait_now_ms();
	RS_PAIR(target, peer, .auth_key = "right");
	const size_t callers = 20;
	char byte = 0;

	rs_receive(target, &byte, 1, RS_SPEAKER_TAG);
	for (size_t i = 0; i < callers; i++) {
		struct rs_node *caller = RS_NODE(.auth_key = i % 2 ? "wrong" : NULL);

		rs_node_insert(caller, target);
		rs_send(caller, &byte, 1, RS_SPEAKER_TAG, FI_DELIVERY_COMPLETE);
		rs_expect_error(caller, &byte, FI_RIPSTOP_CAUSE_PEER_REFUSED);
		rs_node_close(caller);
	}
	assert_int_equal(rs_test_count_lines("different auth keys"), callers);
	assert_in_range(rs_test_count_lines("turned away"), 1,
			lines_allowed_since(began, WARNING_PERIOD_MS));
	rs_expect_quiet(target);
	expect_the_job_unharmed(target, peer);
}

/* It may be a peer that is stopped, so there is no error. */
RS_TEST_ON(RS_IF_LONG(RS_TCP), program_that_takes_the_call_and_says_nothing_gets_a_warning)
{
	struct rs_node *node = RS_NODE();
	struct rs_speaker_name name;
	int listener = rs_speaker_listen(node, &name);
	char byte = 0;

	rs_send(node, &byte, 1, 0, FI_DELIVERY_COMPLETE);
	RS_UNTIL(rs_test_count_lines("does not answer"));
	rs_expect_quiet(node);
	close(listener);
	rs_expect_error(node, &byte, FI_RIPSTOP_CAUSE_PEER_REFUSED);
}
