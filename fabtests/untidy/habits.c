/* habits.c: what programs do around the provider: fork, signals, closed streams, exit. */
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/wait.h>
#include <time.h>

#include "untidy.h"

#define TAG 5

struct transfer {
	struct rs_node *from, *to;
	void *sent, *received;
};

static struct transfer start_transfer(struct rs_node *from, struct rs_node *to)
{
	struct transfer transfer = { from, to, rs_bytes_random(RS_LARGE),
				     rs_bytes_blank(RS_LARGE) };

	rs_receive(to, transfer.received, RS_LARGE, TAG);
	rs_send(from, transfer.sent, RS_LARGE, TAG, 0);
	return transfer;
}

static void finish_transfer(const struct transfer *transfer)
{
	rs_expect_message(transfer->to, transfer->received, transfer->sent, RS_LARGE);
	rs_expect_done(transfer->from, transfer->sent);
}

static void expect_clean_exit(pid_t pid)
{
	int status;

	RS_UNTIL(waitpid(pid, &status, WNOHANG) == pid);
	assert_int_equal(status, 0);
}

RS_TEST_BULK(children_that_scribble_and_exit_do_not_disturb_transfers)
{
	RS_PAIR(sender, receiver);

	for (size_t i = 0; i < rs_test_scale(5, 100); i++) {
		struct transfer transfer = start_transfer(sender, receiver);
		pid_t pid = fork();

		if (!pid) {
			memset(transfer.sent, 0, RS_LARGE);
			memset(transfer.received, 0, RS_LARGE);
			exit(EXIT_SUCCESS);
		}
		finish_transfer(&transfer);
		expect_clean_exit(pid);
	}
	assert_string_equal(rs_test_output(), "");
}

/* A thread of its own has none of the parent's nodes to poll. */
static void *send_to_parent(void *name)
{
	const char *word = "child";
	struct rs_node *node = RS_NODE();

	rs_node_insert_name(node, name);
	rs_send(node, word, strlen(word), TAG, FI_DELIVERY_COMPLETE);
	rs_expect_done(node, word);
	rs_node_finish_all();
	return NULL;
}

RS_TEST(forked_child_opens_an_endpoint_and_reaches_its_parent)
{
	RS_PAIR(parent, peer);
	struct rs_name name = rs_name_of(&parent->ep->fid);
	pthread_t thread;
	pid_t pid;

	rs_exchange(parent, peer, RS_SMALL);
	pid = fork();
	if (!pid) {
		RS_OK(pthread_create(&thread, NULL, send_to_parent, &name));
		exit(pthread_join(thread, NULL));
	}
	rs_expect_next(parent, TAG, "child", 5);
	expect_clean_exit(pid);
	rs_exchange(peer, parent, RS_LARGE);
}

RS_TEST(command_run_by_system_inherits_no_descriptor)
{
	RS_PAIR(sender, receiver, .cq.wait_obj = FI_WAIT_FD);
	struct transfer transfer;

	rs_exchange(sender, receiver, RS_SMALL);
	transfer = start_transfer(sender, receiver);
	/* NOLINTNEXTLINE(cert-env33-c): that is the habit */
	RS_OK(system("ls -l /proc/self/fd | awk '/socket:|anon_inode|memfd:ripstop/ { n++ } "
		     "END { exit n || NR < 3 }'"));
	finish_transfer(&transfer);
}

static volatile sig_atomic_t samples;

static void take_sample(int number)
{
	samples++;
}

/* The handler does not ask for calls to be restarted. */
RS_TEST_BULK(signals_of_a_profiler_break_no_call)
{
	const struct itimerspec pace = { { .tv_nsec = 200000 }, { .tv_nsec = 200000 } };
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGPROF };
	timer_t timer;

	RS_OK(sigaction(SIGPROF, &(struct sigaction){ .sa_handler = take_sample }, NULL));
	RS_OK(timer_create(CLOCK_MONOTONIC, &event, &timer));
	RS_OK(timer_settime(timer, 0, &pace, NULL));
	for (size_t i = 0; i < rs_test_scale(5, 200) || samples < 200; i++) {
		RS_PAIR(first, second, .type = i % 2 ? FI_EP_MSG : FI_EP_RDM);

		rs_exchange(first, second, RS_SMALL);
		rs_exchange(second, first, RS_LARGE);
		rs_node_finish_all();
		rs_bytes_free_all();
	}
	RS_OK(timer_delete(timer));
	assert_string_equal(rs_test_output(), "");
}

static void expect_unusable(int fd)
{
	char bytes[8] = "printed";

	RS_REQUIRE(write(fd, bytes, sizeof(bytes)) < 0 && errno == EBADF);
	RS_REQUIRE(read(fd, bytes, sizeof(bytes)) < 0 && errno == EBADF);
}

static void replace_with_null(int fd)
{
	int null = open("/dev/null", O_RDWR);

	RS_RETURNS(fd, dup2(null, fd));
	if (null != fd)
		close(null);
}

RS_TEST(standard_streams_that_were_closed_at_the_start_stay_the_programs)
{
	int saved = dup(STDERR_FILENO);

	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		close(fd);
	RS_PAIR(first, second, .cq.wait_obj = FI_WAIT_FD);
	rs_exchange(first, second, RS_SMALL);
	for (int fd = 0; fd <= STDERR_FILENO; fd++) {
		expect_unusable(fd);
		replace_with_null(fd);
	}
	dup2(saved, STDERR_FILENO);
	close(saved);
	rs_exchange(second, first, RS_LARGE);
}

RS_TEST(stdin_that_is_closed_later_is_not_taken_by_a_connection)
{
	RS_PAIR(first, second);

	close(STDIN_FILENO);
	rs_exchange(first, second, RS_SMALL);
	expect_unusable(STDIN_FILENO);
	replace_with_null(STDIN_FILENO);
	rs_exchange(second, first, RS_LARGE);
	assert_string_equal(rs_test_output(), "");
}

RS_TEST_ONCE(message_to_a_pipe_with_no_reader_raises_no_sigpipe)
{
	int saved = dup(STDERR_FILENO), ends[2];
	sigset_t set;

	signal(SIGPIPE, SIG_DFL);
	RS_OK(pipe(ends));
	close(ends[0]);
	dup2(ends[1], STDERR_FILENO);
	close(ends[1]);
	setenv("FI_RIPSTOP_REPORT", "on", 1);
	RS_PAIR(first, second);
	rs_exchange(first, second, RS_SMALL);
	rs_node_finish_all();
	dup2(saved, STDERR_FILENO);
	close(saved);
	RS_OK(pthread_sigmask(SIG_BLOCK, NULL, &set));
	assert_false(sigismember(&set, SIGPIPE));
}

static void exit_amid_traffic(struct rs_child *parent)
{
	struct rs_node *node = RS_NODE();

	rs_child_introduce(parent, node);
	for (int i = 0; i < 8; i++)
		rs_receive(node, rs_bytes_blank(RS_LARGE), RS_LARGE, TAG);
	rs_child_meet(parent);
	exit(EXIT_SUCCESS);
}

RS_TEST(exit_with_endpoints_open_is_clean_and_the_peer_gets_errors)
{
	struct rs_child children[20];
	size_t count = rs_test_scale(3, RS_COUNT(children));
	void *bytes = rs_bytes_random(RS_LARGE);
	struct rs_node *node;

	signal(SIGPIPE, SIG_DFL);
	for (size_t i = 0; i < count; i++)
		children[i] = rs_child_start(exit_amid_traffic);
	node = RS_NODE();
	for (size_t i = 0; i < count; i++) {
		rs_child_introduce(&children[i], node);
		for (int j = 0; j < 9; j++)
			rs_send(node, bytes, RS_LARGE, TAG, 0);
		rs_child_meet(&children[i]);
		rs_child_join(&children[i]);
	}
	/* Each child had one receive too few. */
	for (size_t i = 0, failures = 0; i < 9 * count; i++) {
		failures += !!rs_completion_take(node, bytes).entry.err;
		assert_true(i + 1 - failures <= 8 * count);
	}
}

#define VISITS ((size_t)40)
#define SMALLEST_ALLOCATION 16

static size_t idle_descriptors;

static size_t count_mappings(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	size_t count = 0;

	RS_REQUIRE(maps);
	for (int letter; (letter = getc(maps)) != EOF;)
		count += letter == '\n';
	fclose(maps);
	return count;
}

/* Everything from the fabric up is opened, used and closed. Returns the heap in use after it. */
static size_t visit(struct rs_node *server, size_t times)
{
	for (size_t i = 0; i < times; i++) {
		struct rs_node *visitor = RS_NODE();

		rs_node_insert(visitor, server);
		rs_exchange(visitor, server, RS_SMALL);
		rs_node_close(visitor);
		rs_bytes_free_all();
	}
	RS_UNTIL(rs_process_stock().descriptors <= idle_descriptors);
	return mallinfo2().uordblks + mallinfo2().hblkhd;
}

/* A pool grows now and then, and a leak every time. */
static bool stops_growing(struct rs_node *server, size_t heap)
{
	for (int tries = 0; tries < 20; tries++) {
		size_t before = heap;

		heap = visit(server, VISITS);
		if (heap < before + VISITS * SMALLEST_ALLOCATION)
			return true;
	}
	return false;
}

RS_TEST(opening_and_closing_again_and_again_leaks_nothing_at_either_end)
{
	struct rs_node *server = RS_NODE();
	size_t first, last, mappings;

	idle_descriptors = rs_process_stock().descriptors;
	first = visit(server, VISITS);
	mappings = count_mappings();
	last = visit(server, rs_test_scale(VISITS, 10000));
	assert_in_range(last, 0, first + RS_MIB);
	assert_true(stops_growing(server, last));
	assert_in_range(count_mappings(), 0, mappings + VISITS / 2);
}
