/* keeper.c: when the background thread may interrupt a caller who computes. */
#include <glob.h>
#include <rdma/fi_tagged.h>
#include <sched.h>

#include "rig/rig.h"

#define STEP_LIMIT 20000

static int count_deferring_threads(void)
{
	glob_t tasks;
	int count = 0;

	RS_OK(glob("/proc/self/task/*", 0, NULL, &tasks));
	for (size_t i = 0; i < tasks.gl_pathc; i++) {
		long thread = strtol(strrchr(tasks.gl_pathv[i], '/') + 1, NULL, 10);

		count += sched_getscheduler((pid_t)thread) == SCHED_BATCH;
	}
	globfree(&tasks);
	return count;
}

/* Makes the @step until just so many keepers defer. */
static void await_deferring(int count, void (*step)(struct rs_node *a, struct rs_node *b),
			    struct rs_node *a, struct rs_node *b)
{
	for (int i = 0; count_deferring_threads() != count; i++) {
		RS_REQUIRE(i < STEP_LIMIT);
		step(a, b);
	}
}

static void send_with(struct rs_node *a, struct rs_node *b, uint64_t flags)
{
	static const char byte;

	rs_send(a, &byte, 1, 0, flags);
	rs_expect_done(a, &byte);
}

static void send_and_leave(struct rs_node *a, struct rs_node *b)
{
	rs_completion_collect(b);
	send_with(a, b, 0);
	usleep(50000);
}

static void ask_for_delivery(struct rs_node *a, struct rs_node *b)
{
	send_with(a, b, FI_DELIVERY_COMPLETE);
}

static struct rs_region region;

static void read_a_byte(struct rs_node *a, struct rs_node *b)
{
	char byte;

	rs_read(a, &byte, 1, rs_region_at(&region, 0), 0);
	rs_expect_done(a, &byte);
}

static void poll_both(struct rs_node *a, struct rs_node *b)
{
	rs_completion_collect(a);
	rs_completion_collect(b);
	usleep(100);
}

RS_TEST_ON(RS_SHM | RS_TCP, keeper_defers_unless_a_peer_waits_for_its_answers)
{
	RS_PAIR(a, b, .caps = FI_RMA);

	if (sched_getscheduler(0) != SCHED_OTHER)
		rs_test_skip("needs the default scheduling policy");
	region = rs_region_open_blank(b, 1);
	b->away = true;
	await_deferring(2, send_and_leave, a, b);
	await_deferring(0, ask_for_delivery, a, b);
	await_deferring(2, send_and_leave, a, b);
	await_deferring(0, read_a_byte, a, b);
	await_deferring(2, send_and_leave, a, b);
	await_deferring(0, poll_both, a, b);
}
