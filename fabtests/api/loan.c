/* loan.c: send buffers that TCP reads late: lent to the kernel, or copied only at the next poll. */
#include "../untidy/sandbox.h"
#include "rig/rig.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/utsname.h>

#define BURST 12
#define EAGER (60 * RS_KIB)
#define LENT (4 * RS_MIB + 5)

static void skip_unless_the_kernel_borrows(void)
{
	struct utsname system;
	char byte = 0;
	int ends[2];

	RS_OK(uname(&system));
	RS_OK(pipe(ends));
	if (strverscmp(system.release, "5.19") < 0 ||
	    fcntl(ends[0], F_SETPIPE_SZ, 256 * RS_KIB) < 0 ||
	    vmsplice(ends[1], &(struct iovec){ &byte, 1 }, 1, 0) != 1)
		rs_test_skip("needs Linux 5.19, vmsplice and a pipe of 256 KiB");
	close(ends[0]);
	close(ends[1]);
}

/* A link that lends keeps the two ends of a pipe. */
static size_t pipe_ends_after_large_messages(size_t count)
{
	RS_PAIR(a, b);
	uint8_t *sent = rs_bytes_random(LENT), *received = rs_bytes_blank(LENT + 16 * count);
	size_t before;

	rs_exchange(a, b, RS_SMALL);
	before = rs_process_count_pipes();
	/* Some of these lie so that the receiver takes them through a block of its own. */
	for (size_t shift = 0; shift < 16 * count; shift += 16) {
		rs_receive(b, received + shift, LENT, 1);
		rs_send(a, sent, LENT, 1, 0);
		rs_expect_message(b, received + shift, sent, LENT);
		rs_expect_done(a, sent);
	}
	return rs_process_count_pipes() - before;
}

RS_TEST_ON(RS_TCP, large_messages_are_lent)
{
	skip_unless_the_kernel_borrows();
	assert_int_equal(pipe_ends_after_large_messages(4), 2);
}

RS_TEST_ON(RS_TCP, large_messages_are_copied_where_lending_is_off)
{
	setenv("FI_RIPSTOP_TCP_LEND", "off", 1);
	assert_int_equal(pipe_ends_after_large_messages(12), 0);
}

RS_TEST_ON(RS_TCP, by_default_lending_is_tried_after_copying)
{
	skip_unless_the_kernel_borrows();
	unsetenv("FI_RIPSTOP_TCP_LEND");
	assert_int_equal(pipe_ends_after_large_messages(4), 0);
	assert_int_equal(pipe_ends_after_large_messages(12), 2);
}

static void expect_copies_without(int call)
{
	RS_OK(rs_sandbox_add(&(struct rs_sandbox_rule){ .call = call }, SECCOMP_RET_ERRNO | EPERM));
	assert_int_equal(pipe_ends_after_large_messages(4), 0);
}

RS_TEST_ON(RS_TCP, large_messages_are_copied_where_vmsplice_is_denied)
{
	expect_copies_without(SYS_vmsplice);
}

RS_TEST_ON(RS_TCP, large_messages_are_copied_where_splice_is_denied)
{
	expect_copies_without(SYS_splice);
}

RS_TEST_ON(RS_TCP, lent_messages_arrive_across_resets_and_raise_no_signal)
{
	RS_PAIR(a, b);
	uint8_t *sent = rs_bytes_blank(LENT), *received = rs_bytes_blank(LENT);

	signal(SIGPIPE, SIG_DFL);
	for (size_t polls = 0; polls < 12; polls++) {
		rs_test_note("with a reset after %zu polls", polls);
		rs_exchange(a, b, RS_SMALL);
		rs_bytes_fill(sent, LENT, polls);
		rs_receive(b, received, LENT, 1);
		rs_send(a, sent, LENT, 1, 0);
		for (size_t i = 0; i < polls; i++)
			rs_node_poll_all();
		assert_true(rs_process_reset_connections() > 0);
		rs_expect_message(b, received, sent, LENT);
		rs_expect_done(a, sent);
	}
}

static void send_burst(struct rs_node *from, struct rs_node *to, uint8_t *bytes)
{
	rs_exchange(from, to, EAGER);
	to->away = true;
	for (size_t i = 0; i < BURST; i++)
		RS_POST(fi_tsend(from->ep, bytes + i * EAGER, EAGER, NULL, from->peer, 1,
				 bytes + i * EAGER));
}

static void expect_burst_after_a_reset(struct rs_node *node, const uint8_t *bytes)
{
	assert_true(rs_process_reset_connections() + rs_process_reset_connections() > 0);
	node->away = false;
	for (size_t i = 0; i < BURST; i++)
		rs_expect_next(node, 1, bytes + i * EAGER, EAGER);
}

RS_TEST_ON(RS_TCP, buffers_of_a_burst_are_free_once_their_completions_are_read)
{
	RS_PAIR(a, b);
	uint8_t *kept = rs_bytes_random(BURST * EAGER), *sent = rs_bytes_blank(BURST * EAGER);

	for (int round = 0; round < 4; round++) {
		send_burst(a, b, memcpy(sent, kept, BURST * EAGER));
		for (size_t i = 0; i < BURST; i++)
			rs_expect_done(a, sent + i * EAGER);
		memset(sent, 0, BURST * EAGER);
		expect_burst_after_a_reset(b, kept);
	}
}

RS_TEST_ON(RS_TCP, burst_is_replayed_before_its_sender_polls)
{
	RS_PAIR(a, b);
	uint8_t *sent = rs_bytes_random(BURST * EAGER);

	send_burst(a, b, sent);
	a->away = true;
	expect_burst_after_a_reset(b, sent);
	a->away = false;
	for (size_t i = 0; i < BURST; i++)
		rs_expect_done(a, sent + i * EAGER);
}
