/* limits.c: ports and descriptors that run out end in a message with the remedy. */
#include <sched.h>
#include <sys/resource.h>

#include "speaker.h"

/* NOLINTBEGIN(cert-env33-c): fixed commands, which set up the test's own namespace. */
static void enter_a_network_with_source_ports(const char *range)
{
	char command[128];

	RS_OK(unshare(CLONE_NEWNET));
	snprintf(command, sizeof(command),
		 "ip link set lo up && echo %s >/proc/sys/net/ipv4/ip_local_port_range", range);
	RS_OK(system(command));
}
/* NOLINTEND(cert-env33-c) */

/* Returns the first error on the way to an enabled endpoint. */
static int try_to_open(void)
{
	struct rs_node *node = rs_node_open_domain(RS_OPTIONS());
	int error = fi_endpoint(node->domain, node->info, &node->ep, NULL);

	if (error)
		return error;
	rs_node_own(node, &node->ep->fid);
	RS_OK(fi_ep_bind(node->ep, &node->cq->fid, FI_TRANSMIT | FI_RECV));
	RS_OK(fi_ep_bind(node->ep, &node->av->fid, 0));
	return fi_enable(node->ep);
}

RS_TEST_ONCE(range_that_is_used_up_is_named_and_serves_again_after_a_close)
{
	struct rs_node *last;

	setenv("FI_RIPSTOP_PORTS", "7000-7001", 1);
	RS_NODE();
	last = RS_NODE();
	RS_RETURNS(-FI_EADDRINUSE, try_to_open());
	assert_int_equal(rs_test_count_lines("every port of FI_RIPSTOP_PORTS=7000-7001"), 1);
	rs_node_close(last);
	RS_OK(try_to_open());
}

RS_TEST_ON(RS_TCP, port_that_a_call_uses_as_its_source_can_still_be_listened_on)
{
	struct rs_node *late;

	enter_a_network_with_source_ports("40000 40000");
	setenv("FI_RIPSTOP_PORTS", "7000-7001", 1);
	RS_PAIR(first, second);
	rs_exchange(first, second, RS_SMALL);
	setenv("FI_RIPSTOP_PORTS", "40000", 1);
	late = RS_NODE();
	assert_int_equal(rs_speaker_read_name(late).port, 40000);
	rs_exchange(second, first, RS_SMALL);
}

RS_TEST_ONCE(system_with_no_port_left_is_named)
{
	enter_a_network_with_source_ports("40000 40000");
	RS_NODE();
	RS_RETURNS(-FI_EADDRINUSE, try_to_open());
	assert_int_equal(rs_test_count_lines("FI_RIPSTOP_PORTS"), 1);
}

RS_TEST_ONCE(ports_that_take_privileges_are_passed_over_or_named)
{
	/* Its privileges do not reach the network that it was in before. */
	RS_OK(unshare(CLONE_NEWUSER));
	setenv("FI_RIPSTOP_PORTS", "900-1024", 1);
	assert_int_equal(rs_speaker_read_name(RS_NODE()).port, 1024);
	setenv("FI_RIPSTOP_PORTS", "900-901", 1);
	RS_RETURNS(-FI_EACCES, try_to_open());
	assert_int_equal(rs_test_count_lines("FI_RIPSTOP_PORTS"), 1);
}

RS_TEST_ON(RS_IF_LONG(RS_SHM | RS_TCP), callee_with_no_descriptor_left_says_so_and_goes_on_later)
{
	struct rs_child caller = rs_child_start(rs_untidy_send_a_word);
	struct rs_node *node = RS_NODE();
	struct rlimit before;

	rs_child_introduce(&caller, node);
	RS_OK(getrlimit(RLIMIT_NOFILE, &before));
	RS_OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ STDERR_FILENO + 1, before.rlim_max }));
	rs_child_meet(&caller);
	RS_UNTIL(rs_test_count_lines("cannot take calls"));
	RS_OK(setrlimit(RLIMIT_NOFILE, &before));
	rs_expect_next(node, 0, "word", 4);
	rs_child_join(&caller);
	assert_int_equal(rs_test_count_lines("cannot take calls"), 1);
}
