/* versions.c: a peer from another release, with and without a wire version in common. */
#include <poll.h>
#include <sys/socket.h>

#include "link/shm/layout.h"
#include "speaker.h"

#define NEXT (RS_WIRE_NEWEST + 1)
#define FAR (RS_WIRE_NEWEST + 4)

static void expect_both_ranges_named(void)
{
	char words[64];

	snprintf(words, sizeof(words), "wire versions %d to %d, and this end %d to %d", NEXT, FAR,
		 RS_WIRE_OLDEST, RS_WIRE_NEWEST);
	assert_true(rs_test_count_lines(words) >= 1);
}

RS_TEST_ON(RS_TCP, newer_caller_is_served_in_the_common_version)
{
	struct rs_speech speech = { .hello = rs_speaker_hello(RS_WIRE_NEWEST, FAR) };
	struct rs_node *node = RS_NODE();
	struct rs_speaker_name name = rs_speaker_read_name(node);
	int fd = rs_speaker_call(name.port);
	uint64_t word = 42;

	assert_int_equal(rs_speaker_open(fd, &name, &speech), RS_VERDICT_WELCOME);
	rs_speaker_send_word(fd, word);
	rs_expect_next(node, RS_SPEAKER_TAG, &word, sizeof(word));
	rs_speaker_send_close(fd);
	rs_speaker_expect_hang_up(fd);
	assert_string_equal(rs_test_output(), "");
}

RS_TEST_ON(RS_TCP, newer_callee_is_called_in_the_common_version)
{
	struct rs_wire_greeting greeting = rs_speaker_hello(RS_WIRE_NEWEST, FAR).greeting;
	struct rs_node *node = RS_NODE();
	struct rs_speaker_name name;
	int listener = rs_speaker_listen(node, &name), fd;
	uint64_t word = 42, got;

	rs_receive(node, &got, sizeof(got), RS_SPEAKER_TAG);
	rs_send(node, &word, sizeof(word), 0, 0);
	fd = rs_speaker_welcome(listener, &name, &greeting);
	rs_speaker_send_word(fd, word);
	rs_expect_message(node, &got, &word, sizeof(word));
	rs_expect_done(node, &word);
	rs_speaker_send_close(fd);
	rs_speaker_expect_hang_up(fd);
	close(listener);
	assert_string_equal(rs_test_output(), "");
}

/* Only a send that went in a frame succeeds, if the peer closes and has taken nothing. */
static bool long_send_goes_in_a_frame(uint64_t features)
{
	struct rs_wire_greeting greeting = rs_speaker_hello(RS_WIRE_NEWEST, FAR).greeting;
	struct {
		struct rs_wire_envelope envelope;
		struct rs_wire_grant grant;
	} frame = { .grant = { .head.type = RS_FRAME_GRANT, .limits = { RS_MIB, RS_MIB } } };
	void *bytes = rs_bytes_random(RS_EAGER_LIMIT + 1);
	struct rs_node *node = RS_NODE();
	struct rs_speaker_name name;
	int listener = rs_speaker_listen(node, &name), fd;
	bool done;

	greeting.features |= features;
	/* This one waits for the grant. */
	rs_send(node, bytes, RS_INJECT_SIZE + 1, 0, 0);
	fd = rs_speaker_welcome(listener, &name, &greeting);
	rs_speaker_say(fd, &frame, sizeof(frame));
	rs_expect_done(node, bytes);
	rs_send(node, bytes, RS_EAGER_LIMIT + 1, 0, 0);
	rs_speaker_send_close(fd);
	done = !rs_completion_take(node, bytes).entry.err;
	rs_expect_quiet(node);
	close(fd);
	close(listener);
	return done;
}

RS_TEST_ON(RS_TCP, long_frames_go_only_to_a_peer_that_says_it_takes_them)
{
	RS_REQUIRE(long_send_goes_in_a_frame(RS_FEATURE_LONG_FRAMES));
	RS_REQUIRE(!long_send_goes_in_a_frame(0));
}

RS_TEST_ON(RS_TCP, callee_names_both_ranges_and_tells_the_caller_its_own)
{
	struct rs_wire_hello hello = rs_speaker_hello(NEXT, FAR);
	RS_PAIR(node, peer);
	int fd = rs_speaker_call(rs_speaker_read_name(node).port);
	struct rs_wire_greeting challenge;

	/* A later hello may be laid out otherwise, beyond its greeting. */
	rs_speaker_say(fd, &hello.greeting, sizeof(hello.greeting));
	RS_REQUIRE(rs_speaker_hear(fd, &challenge, sizeof(challenge)));
	assert_int_equal(challenge.oldest, RS_WIRE_OLDEST);
	assert_int_equal(challenge.newest, RS_WIRE_NEWEST);
	rs_speaker_expect_hang_up(fd);
	expect_both_ranges_named();
	rs_exchange(peer, node, RS_SMALL);
}

/* Returns whether the node has given up. */
static bool greet_if_called(struct rs_node *node, int listener, const struct rs_speaker_name *name)
{
	struct rs_wire_greeting greeting = rs_speaker_hello(NEXT, FAR).greeting;
	int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);

	if (fd >= 0) {
		rs_speaker_greet(fd, name, &greeting);
		rs_speaker_expect_hang_up(fd);
	}
	return rs_completion_count(node);
}

RS_TEST_ON(RS_TCP, caller_names_both_ranges_and_ends_in_an_error)
{
	struct rs_node *node = RS_NODE();
	struct rs_speaker_name name;
	int listener = rs_speaker_listen(node, &name);
	char byte = 0;

	rs_send(node, &byte, 1, 0, FI_DELIVERY_COMPLETE);
	RS_UNTIL(greet_if_called(node, listener, &name));
	rs_expect_error(node, &byte, FI_RIPSTOP_CAUSE_PEER_REFUSED);
	expect_both_ranges_named();
	assert_int_equal(rs_test_count_lines("no wire version in common"), 1);
	close(listener);
}

/* A later one may be longer, and bring other descriptors. */
static void send_later_setup(int fd)
{
	const uint32_t setup[32] = { RS_SHM_MAGIC_OF(RS_SHM_LAYOUT + 1) };

	send(fd, setup, sizeof(setup), MSG_NOSIGNAL);
}

static void expect_both_layouts_named_once(void)
{
	char words[80];

	snprintf(words, sizeof(words), "version %d of the shared memory, and this end %d",
		 RS_SHM_LAYOUT + 1, RS_SHM_LAYOUT);
	assert_int_equal(rs_test_count_lines(words), 1);
}

RS_TEST_ON(RS_SHM, callee_names_both_layouts_and_tells_the_caller_its_own)
{
	RS_PAIR(node, peer);
	struct rs_speaker_name name = rs_speaker_read_name(node);

	for (int call = 0; call < 3; call++) {
		int fd = rs_speaker_call_nearby(&name);
		uint32_t magic;

		send_later_setup(fd);
		RS_REQUIRE(rs_wait_for_bytes(fd, &magic, sizeof(magic)));
		assert_int_equal(magic, RS_SHM_MAGIC);
		rs_speaker_expect_hang_up(fd);
	}
	expect_both_layouts_named_once();
	rs_exchange(peer, node, RS_SMALL);
}

static void show_a_later_layout_if_called(int nearby)
{
	int fd = accept4(nearby, NULL, NULL, SOCK_CLOEXEC);
	uint32_t magic;

	if (fd < 0)
		return;
	RS_REQUIRE(rs_wait_for_bytes(fd, &magic, sizeof(magic)));
	send_later_setup(fd);
	RS_UNTIL(recv(fd, &magic, sizeof(magic), MSG_DONTWAIT) == 0);
	close(fd);
}

RS_TEST_ON(RS_SHM, caller_names_both_layouts_and_ends_in_an_error_if_it_has_no_other_link)
{
	struct rs_node *node = RS_NODE();
	struct rs_speaker_name name;
	int listener = rs_speaker_listen(node, &name), nearby = rs_speaker_listen_nearby(&name);
	char byte = 0;

	rs_send(node, &byte, 1, 0, FI_DELIVERY_COMPLETE);
	RS_UNTIL((show_a_later_layout_if_called(nearby), rs_completion_count(node)));
	rs_expect_error(node, &byte, FI_RIPSTOP_CAUSE_PEER_REFUSED);
	expect_both_layouts_named_once();
	close(nearby);
	close(listener);
}

RS_TEST_ONCE(ends_with_different_layouts_meet_by_tcp)
{
	struct rs_wire_greeting greeting = rs_speaker_hello(RS_WIRE_NEWEST, FAR).greeting;
	struct rs_node *node = RS_NODE();
	struct rs_speaker_name name;
	int listener = rs_speaker_listen(node, &name), nearby = rs_speaker_listen_nearby(&name), fd;
	struct pollfd called = { .fd = listener, .events = POLLIN };
	uint64_t word = 42;

	rs_send(node, &word, sizeof(word), 0, 0);
	RS_UNTIL((show_a_later_layout_if_called(nearby), poll(&called, 1, 0)));
	fd = rs_speaker_welcome(listener, &name, &greeting);
	rs_speaker_send_word(fd, word);
	rs_expect_next(node, RS_SPEAKER_TAG, &word, sizeof(word));
	rs_expect_done(node, &word);
	rs_speaker_send_close(fd);
	rs_speaker_expect_hang_up(fd);
	expect_both_layouts_named_once();
	close(nearby);
	close(listener);
}
