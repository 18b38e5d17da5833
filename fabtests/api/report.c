/* report.c: the links that really carry the data, and the provider's manners as a guest. */
#include <pthread.h>

#include "rig/rig.h"

static unsigned long long field(const char *line, const char *name)
{
	const char *at = strstr(line, name);

	RS_REQUIRE(at);
	return strtoull(at + strlen(name), NULL, 10);
}

static void expect_lines_with_link(size_t count, const char *link)
{
	char text[32];

	snprintf(text, sizeof(text), ": links=%s sent=", link);
	assert_int_equal(rs_test_count_lines(text), count);
}

RS_TEST(report_names_the_chosen_link_and_counts_messages)
{
	setenv("FI_RIPSTOP_REPORT", "1", 1);
	RS_PAIR(a, b);
	const char *line;

	for (int i = 0; i < 3; i++)
		rs_exchange(a, b, RS_LARGE);
	rs_exchange(b, a, 100000);
	rs_node_close(a);
	line = rs_test_output();
	assert_memory_equal(line, "ripstop: ", 9);
	assert_in_range(field(line, " sent="), 3 * RS_LARGE, 4 * RS_LARGE);
	assert_in_range(field(line, " received="), 100000, 200000);
	assert_int_equal(field(line, " messages="), 3);
	assert_int_equal(field(line, " failovers="), 0);
	rs_node_close(b);
	expect_lines_with_link(2, getenv("FI_RIPSTOP_LINKS"));
}

RS_TEST(report_counts_one_sided_operations_at_their_initiator)
{
	setenv("FI_RIPSTOP_REPORT", "yes", 1);
	RS_PAIR(a, b, .caps = RS_ONE_SIDED);
	struct rs_region region = rs_region_open_blank(b, 64);
	uint64_t before;

	rs_expect_access(a, region.start, region.bytes, 64);
	rs_increment(a, &before, region.start);
	rs_expect_done(a, &before);
	rs_node_finish_all();
	assert_int_equal(rs_test_count_lines(" messages=0 rma=2 atomics=1 "), 1);
	assert_int_equal(rs_test_count_lines(" messages=0 rma=0 atomics=0 "), 1);
}

RS_TEST_ONCE(peers_on_one_host_choose_shared_memory)
{
	setenv("FI_RIPSTOP_REPORT", "on", 1);
	RS_PAIR(a, b);

	rs_exchange(a, b, RS_LARGE);
	rs_node_insert(a, a);
	rs_exchange(a, a, RS_SMALL);
	rs_node_finish_all();
	expect_lines_with_link(2, "shm");
	expect_lines_with_link(1, "self");
}

RS_TEST_ONCE(one_endpoint_uses_both_links_at_once)
{
	setenv("FI_RIPSTOP_REPORT", "1", 1);
	RS_PAIR(hub, near);
	struct rs_node *far;

	setenv("FI_RIPSTOP_LINKS", " TCP ", 1);
	far = RS_NODE();
	rs_exchange(hub, near, RS_LARGE);
	rs_node_insert(hub, far);
	rs_exchange(hub, far, RS_LARGE);
	rs_node_close(hub);
	expect_lines_with_link(1, "shm");
	expect_lines_with_link(1, "tcp");
}

RS_TEST(connections_are_made_on_first_use)
{
	struct rs_node *a = RS_NODE(), *b = RS_NODE();
	size_t descriptors = rs_process_stock().descriptors;

	rs_node_insert(a, b);
	rs_node_insert(b, a);
	rs_wait_for(RS_WHILE_MS);
	assert_int_equal(rs_process_stock().descriptors, descriptors);
	rs_exchange(a, b, RS_SMALL);
	assert_true(rs_process_stock().descriptors > descriptors);
}

RS_TEST(provider_is_silent_and_installs_no_signal_handler)
{
	struct sigaction before[NSIG] = { 0 }, after = { 0 };

	for (int number = 1; number < NSIG; number++)
		sigaction(number, NULL, &before[number]);
	RS_PAIR(a, b);

	rs_exchange(a, b, RS_LARGE);
	for (int number = 1; number < NSIG; number++)
		if (!sigaction(number, NULL, &after))
			assert_ptr_equal(after.sa_handler, before[number].sa_handler);
	rs_node_finish_all();
	assert_string_equal(rs_test_output(), "");
}

RS_TEST(keeper_takes_no_signal_that_is_meant_for_the_program)
{
	const struct timespec patience = { .tv_sec = rs_test_deadline_ms() / 1000 };
	RS_PAIR(a, b);
	sigset_t set;

	rs_exchange(a, b, RS_SMALL);
	/* The keepers started with it unblocked here. If one took it, it would end the process. */
	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	RS_OK(pthread_sigmask(SIG_BLOCK, &set, NULL));
	RS_OK(kill(getpid(), SIGUSR1));
	rs_wait_for(RS_WHILE_MS);
	RS_RETURNS(SIGUSR1, sigtimedwait(&set, NULL, &patience));
}

RS_TEST(nothing_is_left_after_the_last_close_and_all_can_be_opened_again)
{
	struct rs_stock before = rs_process_stock();

	for (int round = 0; round < 3; round++) {
		RS_PAIR(a, b);

		rs_exchange(a, b, RS_LARGE);
		assert_true(rs_process_stock().threads > before.threads);
		assert_true(rs_process_stock().descriptors > before.descriptors);
		rs_node_finish_all();
		rs_process_expect_nothing_left();
	}
}
