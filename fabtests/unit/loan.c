/* loan.c: pages that are given to a socket. */
#include "unit.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "link/tcp/loan.h"

#define SIZE ((size_t)4 << 20)
#define PACKET 65000

static struct rs_lender lender;
static int ends[2], error;
static char sent[SIZE], received[SIZE];

static int set_up(void **state)
{
	lender = (struct rs_lender){ 0 };
	return socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends);
}

static int tear_down(void **state)
{
	rs_lender_close(&lender);
	close(ends[1]);
	return close(ends[0]);
}

static size_t lend(void *bytes, size_t length)
{
	return rs_lender_send(&lender, ends[0], (struct iovec){ bytes, length }, PACKET, &error);
}

static void full_socket_loses_and_repeats_nothing(void **state)
{
	size_t gone = 0, come = 0, refusals = 0;

	for (size_t i = 0; i < SIZE; i++)
		sent[i] = (char)random_below(256);
	while (come < SIZE) {
		ssize_t length;

		gone += lend(sent + gone, SIZE - gone);
		if (gone < SIZE && lender.state == RS_LENDER_UNABLE)
			skip();
		refusals += gone < SIZE && error == EAGAIN;
		length = read(ends[1], received + come, SIZE - come);
		assert_true(length > 0);
		come += length;
	}
	assert_true(refusals > 0);
	assert_memory_equal(received, sent, SIZE);
}

/* This kind of socket keeps apart what each call has given it. */
static void no_call_is_longer_than_a_packet_and_none_starts_a_needless_one(void **state)
{
	const size_t length = 126000;
	ssize_t first, second;

	tear_down(state);
	assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends), 0);
	if (lend(sent + 4096 - (uintptr_t)sent % 4096, length) < length)
		skip();
	first = read(ends[1], received, SIZE);
	second = read(ends[1], received, SIZE);
	/* Before Linux 6.5 each page is a call. */
	if (first <= 4096)
		skip();
	assert_int_equal(first, PACKET);
	assert_int_equal(second, length - PACKET);
}

static bool signal_is_pending(void)
{
	sigset_t pending;

	return !sigpending(&pending) && sigismember(&pending, SIGPIPE);
}

static void broken_socket_raises_no_signal_and_takes_none_of_the_programs(void **state)
{
	sigset_t set, now;

	signal(SIGPIPE, SIG_DFL);
	shutdown(ends[0], SHUT_WR);
	assert_int_equal(lend(sent, SIZE), 0);
	if (lender.state == RS_LENDER_UNABLE)
		skip();
	assert_int_equal(error, EPIPE);
	sigemptyset(&set);
	sigaddset(&set, SIGPIPE);
	sigprocmask(SIG_BLOCK, &set, &now);
	assert_false(sigismember(&now, SIGPIPE));
	lend(sent, SIZE);
	assert_false(signal_is_pending());
	raise(SIGPIPE);
	lend(sent, SIZE);
	assert_true(signal_is_pending());
}

static void memory_with_no_pages_is_left_to_a_copy(void **state)
{
	void *hole = mmap(NULL, SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	assert_int_equal(lend(hole, SIZE), 0);
	assert_int_equal(error, ENOTSUP);
	munmap(hole, SIZE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(full_socket_loses_and_repeats_nothing),
		fixture_test(no_call_is_longer_than_a_packet_and_none_starts_a_needless_one),
		fixture_test(broken_socket_raises_no_signal_and_takes_none_of_the_programs),
		fixture_test(memory_with_no_pages_is_left_to_a_copy),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
