/* detached.c: shm pairs that have given up their sockets, because descriptors are scarce. */
#include <fcntl.h>
#include <sys/resource.h>

#include "api/rig/rig.h"

#define DESCRIPTOR_LIMIT 128
#define TAG 1
/* Long enough for the thread of an endpoint that is left alone to fall asleep. */
#define DOZE_MS 50

static int ballast[DESCRIPTOR_LIMIT];
static size_t ballast_count;

static void take_descriptors_below(int number)
{
	while (!ballast_count || ballast[ballast_count - 1] < number - 1) {
		int fd = open("/dev/null", O_RDONLY | O_CLOEXEC);

		if (fd < 0)
			break;
		ballast[ballast_count++] = fd;
	}
}

static void make_descriptors_scarce(void)
{
	RS_OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ DESCRIPTOR_LIMIT, DESCRIPTOR_LIMIT }));
	take_descriptors_below(DESCRIPTOR_LIMIT / 2);
}

static void free_descriptors(void)
{
	while (ballast_count)
		close(ballast[--ballast_count]);
}

/* A connected socket is in state 03, and the test has a network namespace to itself. */
static bool no_pair_has_a_socket(void)
{
	FILE *sockets = fopen("/proc/self/net/unix", "re");
	bool found = false;
	char line[256];

	RS_REQUIRE(sockets);
	while (fgets(line, sizeof(line), sockets))
		found |= strstr(line, " 0005 03 ") != NULL;
	fclose(sockets);
	return !found;
}

static void answer(struct rs_node *node, uint64_t word)
{
	rs_expect_next(node, TAG, &word, sizeof(word));
	RS_POST(fi_tinject(node->ep, &word, sizeof(word), node->peer, TAG));
}

static void ask(struct rs_node *node, uint64_t word)
{
	RS_POST(fi_tinject(node->ep, &word, sizeof(word), node->peer, TAG));
	rs_expect_next(node, TAG, &word, sizeof(word));
}

static void answer_and_linger(struct rs_child *parent)
{
	struct rs_node *node = RS_NODE();

	rs_child_introduce(parent, node);
	answer(node, 1);
	answer(node, 2);
	rs_child_linger();
}

/* Only this end is short of descriptors, so the child has to follow. */
static struct rs_node *meet_detached(struct rs_child *child)
{
	struct rs_node *node;

	*child = rs_child_start(answer_and_linger);
	make_descriptors_scarce();
	node = RS_NODE();
	rs_child_introduce(child, node);
	ask(node, 1);
	RS_UNTIL(no_pair_has_a_socket());
	free_descriptors();
	return node;
}

RS_TEST_ON(RS_SHM, death_of_a_detached_peer_is_noticed_with_nothing_sent)
{
	struct rs_child child;
	struct rs_node *node = meet_detached(&child);
	uint64_t word;

	RS_POST(fi_trecv(node->ep, &word, sizeof(word), NULL, node->peer, TAG, 0, &word));
	rs_child_kill(&child);
	rs_expect_error(node, &word, FI_RIPSTOP_CAUSE_PEER_DIED);
}

RS_TEST_ON(RS_SHM, stopped_detached_peer_is_not_taken_for_dead)
{
	struct rs_child child;
	struct rs_node *node = meet_detached(&child);
	uint64_t word = 2;

	rs_child_stop(&child);
	RS_POST(fi_tinject(node->ep, &word, sizeof(word), node->peer, TAG));
	/* Two roll calls. */
	rs_wait_for(1100);
	RS_OK(kill(child.pid, SIGCONT));
	rs_expect_next(node, TAG, &word, sizeof(word));
	rs_child_kill(&child);
}

static void open_detached(struct rs_node **a, struct rs_node **b)
{
	make_descriptors_scarce();
	rs_node_open_pair(a, b, RS_OPTIONS(.caps = FI_RMA));
	rs_exchange(*a, *b, RS_SMALL);
	RS_UNTIL(no_pair_has_a_socket());
}

RS_TEST_ON(RS_SHM_EACH_COPY, detached_peer_is_woken_for_each_transfer)
{
	struct rs_node *a, *b;
	struct rs_region region;

	open_detached(&a, &b);
	region = rs_region_open_blank(b, RS_LARGE);
	b->away = true;
	RS_EACH_SIZE(size) {
		rs_wait_for(DOZE_MS);
		rs_expect_access(a, region.start, region.bytes, size);
	}
	free_descriptors();
}

RS_TEST_ON(RS_SHM, detached_peer_is_woken_with_no_descriptor_free)
{
	struct rs_node *a, *b;
	struct rs_region region;

	open_detached(&a, &b);
	region = rs_region_open_blank(b, RS_SMALL);
	b->away = true;
	take_descriptors_below(DESCRIPTOR_LIMIT);
	for (int round = 0; round < 3; round++) {
		rs_wait_for(DOZE_MS);
		rs_expect_access(a, region.start, region.bytes, RS_SMALL);
	}
	free_descriptors();
}

RS_TEST_ON(RS_SHM, detached_peer_that_closes_leaves_its_messages_and_frees_the_rings)
{
	void *bytes = rs_bytes_random(RS_SMALL);
	struct rs_node *a, *b;

	open_detached(&a, &b);
	RS_POST(fi_tinject(a->ep, bytes, RS_SMALL, a->peer, TAG));
	rs_node_close(a);
	rs_expect_next(b, TAG, bytes, RS_SMALL);
	/* Its bell. */
	RS_UNTIL(rs_process_stock().shared_mappings == 1);
	free_descriptors();
}
