/* killing.c: peers that are killed at any moment, from before the first call to their close. */
#include <fcntl.h>
#include <sys/wait.h>
#include <time.h>

#include "sandbox.h"
#include "untidy.h"

#define VICTIMS 16
#define BULK (RS_MIB + 13)

static const size_t sizes[] = { RS_SMALL, 20000, BULK };
#define SIZES RS_COUNT(sizes)

struct order {
	struct rs_name name;
	long lifetime_ns;
	bool waits; /* for the first message, before its time starts to run */
};

struct reply {
	struct rs_name name;
	struct rs_remote region;
};

/* The context of each operation is its place here. */
struct dealings {
	void *received[SIZES], *read;
	char sent[SIZES], written;
};

static uint8_t *pattern;

/* What never comes to be cannot be left, so any attempt ends the process with another signal. */
static void forbid_new_files(void)
{
	static const struct rs_sandbox_rule rules[] = {
		{ SYS_openat, 2, O_CREAT, O_CREAT },
		{ .call = SYS_mkdirat },
		{ .call = SYS_mknodat },
		{ .call = SYS_linkat },
		{ .call = SYS_symlinkat },
		{ .call = SYS_shmget },
		{ .call = SYS_semget },
		{ .call = SYS_mq_open },
#ifdef SYS_mkdir
		{ .call = SYS_mkdir },
		{ .call = SYS_creat },
		{ .call = SYS_link },
		{ .call = SYS_symlink },
#endif
	};

	for (size_t i = 0; i < RS_COUNT(rules); i++)
		RS_OK(rs_sandbox_add(&rules[i], SECCOMP_RET_KILL_PROCESS));
}

/* A filter cannot see the path that a socket is bound to. */
static void expect_no_socket_in_a_file_system(void)
{
	FILE *sockets = fopen("/proc/net/unix", "re");
	char line[512];

	RS_REQUIRE(sockets);
	while (fgets(line, sizeof(line), sockets)) {
		char first = '@';

		if (sscanf(line, "%*x: %*s %*s %*s %*s %*s %*s %c", &first) == 1)
			assert_int_equal(first, '@');
	}
	fclose(sockets);
}

static void die_in(long nanoseconds)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL };
	timer_t timer;

	RS_OK(timer_create(CLOCK_MONOTONIC, &event, &timer));
	RS_OK(timer_settime(timer, 0, &(struct itimerspec){ .it_value.tv_nsec = nanoseconds },
			    NULL));
}

static void live_a_short_life(struct rs_child *parent)
{
	uint8_t *inbox = rs_bytes_blank(BULK);
	struct rs_node *node;
	struct order order;
	struct reply reply;

	forbid_new_files();
	RS_RETURNS(sizeof(order), read(parent->socket, &order, sizeof(order)));
	node = RS_NODE(.caps = FI_RMA);
	rs_node_insert_name(node, &order.name);
	reply.name = rs_name_of(&node->ep->fid);
	reply.region = rs_region_open(node, pattern, BULK, RS_READ_WRITE).start;
	rs_child_tell(parent, &reply, sizeof(reply));
	if (order.waits)
		rs_expect_arrival(node, 0);
	die_in(order.lifetime_ns);
	for (size_t i = 0; i < SIZES; i++) {
		rs_receive(node, inbox, sizes[i], i);
		rs_send(node, pattern, sizes[i], i, 0);
	}
	for (size_t i = 0; i < SIZES; i++) {
		rs_expect_done(node, inbox);
		rs_expect_done(node, pattern);
	}
	rs_node_close(node);
	rs_child_linger();
}

/* Once the death is known, an operation may be refused at once. Returns whether it was accepted. */
static bool was_accepted(ssize_t result)
{
	RS_REQUIRE(!result || result == -FI_ECONNRESET || result == -FI_ECONNREFUSED ||
		   result == -FI_ESHUTDOWN);
	return !result;
}

/* Returns how many operations were accepted. */
static size_t deal_with(struct rs_node *node, struct rs_remote region, struct dealings *dealings)
{
	size_t accepted = 0;

	for (size_t i = 0; i < SIZES; i++) {
		void *bytes = dealings->received[i] = rs_bytes_blank(sizes[i]);

		accepted += was_accepted(RS_RETRY(
			fi_trecv(node->ep, bytes, sizes[i], NULL, node->peer, i, 0, bytes)));
		accepted += was_accepted(RS_RETRY(fi_tsend(node->ep, pattern, sizes[i], NULL,
							   node->peer, i, &dealings->sent[i])));
	}
	dealings->read = rs_bytes_blank(BULK);
	accepted += was_accepted(RS_RETRY(fi_read(node->ep, dealings->read, BULK, NULL, node->peer,
						  region.address, region.key, dealings->read)));
	return accepted +
	       was_accepted(RS_RETRY(fi_write(node->ep, pattern, BULK, NULL, node->peer,
					      region.address, region.key, &dealings->written)));
}

static bool has_died(pid_t pid)
{
	siginfo_t info = { 0 };

	RS_OK(waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT));
	return info.si_pid;
}

static size_t count_with_a_context(const struct rs_node *node)
{
	size_t count = 0;

	for (size_t i = node->log.first; i < node->log.end; i++)
		count += !!node->log.completions[i].entry.op_context;
	return count;
}

static size_t successes, failures;

static void check_completions(struct rs_node *node)
{
	while (rs_completion_count(node)) {
		void *context = node->log.completions[node->log.first].entry.op_context;
		struct fi_cq_err_entry entry = rs_completion_take(node, context).entry;

		if (entry.err)
			assert_in_range(entry.prov_errno, FI_RIPSTOP_CAUSE_PEER_CLOSED,
					FI_RIPSTOP_CAUSE_PEER_REFUSED);
		else if (entry.flags & (FI_RECV | FI_READ))
			rs_bytes_expect(context, pattern, entry.flags & FI_READ ? BULK : entry.len);
		failures += !!entry.err;
		successes += !entry.err;
	}
}

static void outlive_victims(uint64_t *seed)
{
	static struct dealings dealings[VICTIMS];
	struct rs_child victims[VICTIMS];
	size_t accepted = 0;

	pattern = rs_bytes_random(BULK);
	for (size_t i = 0; i < VICTIMS; i++)
		victims[i] = rs_child_start(live_a_short_life);
	RS_PAIR(node, bystander, .caps = FI_RMA);
	for (size_t i = 0; i < VICTIMS; i++) {
		/* From a few microseconds to a tenth of a second, evenly in the exponent. */
		struct order order = { rs_name_of(&node->ep->fid),
				       1 + (long)rs_random_below(seed, (size_t)4096 << i), i % 2 };
		struct reply reply;

		rs_child_tell(&victims[i], &order, sizeof(order));
		rs_child_hear(&victims[i], &reply, sizeof(reply));
		rs_node_insert_name(node, &reply.name);
		accepted += deal_with(node, reply.region, &dealings[i]);
		RS_UNTIL(has_died(victims[i].pid));
		rs_child_kill(&victims[i]);
	}
	RS_UNTIL(count_with_a_context(node) >= accepted);
	assert_int_equal(count_with_a_context(node), accepted);
	rs_exchange(bystander, node, RS_LARGE);
	expect_no_socket_in_a_file_system();
	check_completions(node);
	/* An error with no context may yet tell of small sends that were lost. */
	node->away = true;
	rs_node_close(node);
	rs_node_finish_all();
	rs_bytes_free_all();
}

RS_TEST_BULK(every_operation_ends_whenever_its_peer_is_killed_and_no_file_is_made)
{
	uint64_t seed = 1;

	signal(SIGPIPE, SIG_DFL);
	/* libfabric is slow to start, and the victims inherit what it has done. */
	rs_node_close(RS_NODE());
	for (size_t round = 0; round < rs_test_scale(1, 20); round++) {
		rs_test_note("in round %zu", round);
		outlive_victims(&seed);
	}
	assert_true(successes > 0 && failures > 0);
}
