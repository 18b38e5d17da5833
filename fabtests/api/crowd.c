/* crowd.c: a process that is made to believe that it takes turns on a core with seven others. */
#include <errno.h>
#include <rdma/fi_tagged.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>

#include "../untidy/sandbox.h"
#include "rig/rig.h"

#define LONGEST_TRAIL (256 * RS_KIB)
#define TAG 5

RS_STAND_IN int getrusage(__rusage_who_t who, struct rusage *usage)
{
	static atomic_long switches;

	*usage = (struct rusage){ .ru_nivcsw = ++switches };
	return 0;
}

RS_STAND_IN int clock_gettime(clockid_t clock, struct timespec *time)
{
	if (clock != CLOCK_PROCESS_CPUTIME_ID)
		return (int)syscall(SYS_clock_gettime, clock, time);
	*time = (struct timespec){ 0 };
	return 0;
}

static void deny_direct_copies(void)
{
	const struct rs_sandbox_rule rule = { .call = SYS_process_vm_readv };

	RS_OK(rs_sandbox_add(&rule, SECCOMP_RET_ERRNO | EPERM));
}

static ssize_t read_once(struct rs_node *node)
{
	struct fi_cq_tagged_entry entry;

	return fi_cq_read(node->cq, &entry, 1);
}

/* They find it out when they have polled in vain for a while. */
static void join_the_crowd(struct rs_node *a, struct rs_node *b)
{
	rs_exchange(a, b, RS_SMALL);
	rs_exchange(b, a, RS_SMALL);
	for (int i = 0; i < 5000; i++) {
		RS_RETURNS(-FI_EAGAIN, read_once(a));
		RS_RETURNS(-FI_EAGAIN, read_once(b));
	}
}

RS_TEST_ON(RS_SHM, long_payload_goes_before_its_receive_is_posted)
{
	deny_direct_copies();
	RS_PAIR(a, b);

	join_the_crowd(a, b);
	for (size_t size = LONGEST_TRAIL / 8; size <= LONGEST_TRAIL; size *= 2) {
		void *bytes = rs_bytes_random(size);

		rs_send(a, bytes, size, TAG, 0);
		rs_expect_done(a, bytes);
		rs_expect_next(b, TAG, bytes, size);
	}
}

/* The budget's even share would be too small, and the first offer asks for more. */
RS_TEST_ON(RS_SHM, peer_that_has_had_to_offer_a_long_payload_gets_credit_for_the_next)
{
	deny_direct_copies();
	setenv("FI_RIPSTOP_UNEXPECTED_DATA", "4M", 1);
	RS_PAIR(a, b);
	void *bytes = rs_bytes_random(LONGEST_TRAIL);

	for (int i = 0; i < 5; i++) {
		struct rs_node *other = RS_NODE();

		rs_node_insert(other, b);
		rs_exchange(other, b, RS_SMALL);
	}
	join_the_crowd(a, b);
	for (int i = 0; i < 8; i++)
		rs_exchange(a, b, LONGEST_TRAIL);
	rs_send(a, bytes, LONGEST_TRAIL, TAG, 0);
	rs_expect_done(a, bytes);
	rs_expect_next(b, TAG, bytes, LONGEST_TRAIL);
}

static void stream(size_t count)
{
	RS_PAIR(a, b);
	uint8_t *source = rs_bytes_random(LONGEST_TRAIL + 2 + count);
	size_t *sizes = calloc(count, sizeof(*sizes));
	uint64_t random = count;

	join_the_crowd(a, b);
	for (size_t i = 0; i < count; i++) {
		size_t most = LONGEST_TRAIL >> rs_random_below(&random, 6);

		sizes[i] = i % 3 ? most + 1 - rs_random_below(&random, 3)
				 : rs_random_below(&random, most);
	}
	for (size_t first = 0; first < count; first += 8) {
		uint8_t *targets[8];

		for (size_t i = first; i < first + 8; i++)
			rs_send(a, source + i, sizes[i], TAG, 0);
		if (first % 16)
			rs_expect_arrival(b, TAG);
		for (size_t i = 0; i < 8; i++) {
			targets[i] = rs_bytes_blank(sizes[first + i]);
			rs_receive(b, targets[i], sizes[first + i], TAG);
		}
		for (size_t i = first; i < first + 8; i++) {
			rs_expect_message(b, targets[i - first], source + i, sizes[i]);
			rs_expect_done(a, source + i);
		}
	}
	free(sizes);
}

RS_TEST_ON(RS_SHM, payloads_that_overfill_the_ring_come_whole_and_in_order)
{
	stream(rs_test_scale(400, 4000));
}

RS_TEST_ON(RS_SHM, payloads_that_cannot_be_fetched_come_whole_and_in_order)
{
	deny_direct_copies();
	stream(rs_test_scale(200, 4000));
}

static int count_views_of_shelves(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[512];
	int count = 0;

	assert_non_null(maps);
	while (fgets(line, sizeof(line), maps))
		count += strstr(line, " r--s ") && strstr(line, "ripstop-shelf");
	fclose(maps);
	return count;
}

RS_TEST_ON(RS_SHM, payloads_for_many_peers_take_turns_on_one_shelf)
{
	enum {
		PEERS = 6
	};
	struct rs_node *a = RS_NODE(), *peers[PEERS];
	uint8_t *source = rs_bytes_random(4 * LONGEST_TRAIL + PEERS), *targets[PEERS];
	fi_addr_t addresses[PEERS];
	uint64_t random = 1;

	for (int i = 0; i < PEERS; i++) {
		peers[i] = RS_NODE();
		rs_node_insert(peers[i], a);
		rs_node_insert(a, peers[i]);
		addresses[i] = a->peer;
		join_the_crowd(a, peers[i]);
	}
	for (size_t round = 0; round < rs_test_scale(40, 400); round++) {
		size_t size = (LONGEST_TRAIL / 8 << round % 6) - rs_random_below(&random, 4096);

		for (int i = 0; i < PEERS; i++) {
			targets[i] = rs_bytes_blank(size);
			rs_receive(peers[i], targets[i], size, TAG);
			a->peer = addresses[i];
			rs_send(a, source + i, size, TAG, 0);
		}
		for (int i = PEERS; i--;) {
			rs_expect_message(peers[i], targets[i], source + i, size);
			rs_expect_done(a, source + i);
		}
	}
	assert_int_equal(count_views_of_shelves(), PEERS);
}

RS_TEST_ON(RS_SHM, long_trail_is_gathered_and_truncated_like_any_payload)
{
	deny_direct_copies();
	RS_PAIR(a, b);
	uint8_t *source = rs_bytes_random(LONGEST_TRAIL), *target = rs_bytes_blank(LONGEST_TRAIL);
	struct iovec pieces[3];

	join_the_crowd(a, b);
	rs_bytes_cut(pieces, RS_COUNT(pieces), source, LONGEST_TRAIL);
	rs_receive(b, target, LONGEST_TRAIL - 1, TAG);
	RS_POST(fi_tsendv(a->ep, pieces, NULL, RS_COUNT(pieces), a->peer, TAG, source));
	rs_expect_done(a, source);
	rs_expect_error(b, target, FI_RIPSTOP_CAUSE_TRUNCATED);
	rs_bytes_expect(target, source, LONGEST_TRAIL - 1);
	rs_bytes_expect_blank(target + LONGEST_TRAIL - 1, 1);
}

/* A sender that has not polled since its offer asks for no pull. */
static void offer_and_leave(struct rs_node *from, struct rs_node *to, void *bytes, size_t size)
{
	from->away = true;
	rs_send(from, bytes, size, TAG, 0);
	rs_expect_arrival(to, TAG);
}

RS_TEST_ON(RS_SHM, lone_offer_is_fetched_by_the_post_of_its_receive)
{
	RS_PAIR(a, b);
	size_t size = 2 * LONGEST_TRAIL;

	join_the_crowd(a, b);
	for (size_t lack = 0; lack < 3; lack++) {
		uint8_t *source = rs_bytes_random(size), *target = rs_bytes_blank(size);

		offer_and_leave(a, b, source, size);
		rs_receive(b, target, size - lack, TAG);
		rs_bytes_expect(target, source, size - lack);
		rs_bytes_expect_blank(target + size - lack, lack);
		if (lack)
			rs_expect_error(b, target, FI_RIPSTOP_CAUSE_TRUNCATED);
		else
			rs_expect_message(b, target, source, size);
		a->away = false;
		rs_expect_done(a, source);
	}
}

RS_TEST_ON(RS_SHM, lone_offer_comes_whole_where_the_call_is_denied_late)
{
	RS_PAIR(a, b);
	size_t size = 2 * LONGEST_TRAIL;
	void *source = rs_bytes_random(size), *target = rs_bytes_blank(size);

	join_the_crowd(a, b);
	rs_exchange(a, b, size);
	deny_direct_copies();
	offer_and_leave(a, b, source, size);
	rs_receive(b, target, size, TAG);
	a->away = false;
	rs_expect_message(b, target, source, size);
	rs_expect_done(a, source);
}

/* Whether a message that comes while another is awaited is still unseen after one read. */
static bool stays_in_its_ring(struct rs_node *from, struct rs_node *to, size_t size)
{
	void *bytes = rs_bytes_random(size), *target = rs_bytes_blank(size);
	bool stayed;

	rs_send(from, bytes, size, TAG, 0);
	rs_expect_done(from, bytes);
	RS_RETURNS(-FI_EAGAIN, read_once(to));
	rs_receive(to, target, size, TAG);
	/* One that was taken in is copied by the post. */
	stayed = memcmp(target, bytes, size) != 0;
	RS_RETURNS(1, RS_RETRY(read_once(to)));
	rs_bytes_expect(target, bytes, size);
	return stayed;
}

/* Not all do, since the keeper may poll too. */
static bool ever_stays(struct rs_node *from, struct rs_node *to, size_t size)
{
	bool stayed = false;

	for (int i = 0; i < 300 && !stayed; i++)
		stayed = stays_in_its_ring(from, to, size);
	return stayed;
}

RS_TEST_ON(RS_SHM, early_payload_stays_in_its_ring_but_does_not_block_it)
{
	deny_direct_copies();
	RS_PAIR(a, b);
	uint8_t *bytes = rs_bytes_random(LONGEST_TRAIL), *awaited = rs_bytes_blank(RS_SMALL);

	join_the_crowd(a, b);
	rs_receive(b, awaited, RS_SMALL, TAG + 1);
	b->away = true;
	assert_true(ever_stays(a, b, 8 * RS_KIB));
	assert_true(ever_stays(a, b, 32 * RS_KIB));
	b->away = false;
	rs_send(a, bytes, LONGEST_TRAIL, TAG, 0);
	rs_send(a, bytes + 1, RS_SMALL, TAG + 1, 0);
	rs_expect_message(b, awaited, bytes + 1, RS_SMALL);
	rs_expect_next(b, TAG, bytes, LONGEST_TRAIL);
	rs_expect_done(a, bytes);
	rs_expect_done(a, bytes + 1);
}

static struct rs_node *_Atomic sender;
static atomic_int yields_until_sent;

static void take_turn(int signal)
{
	if (sender && !--yields_until_sent)
		RS_OK(fi_tinject(sender->ep, "", 1, sender->peer, TAG));
}

/* From now on this thread's yields call take_turn(). */
static void trap_yields(void)
{
	const struct rs_sandbox_rule rule = { .call = SYS_sched_yield };

	RS_OK(sigaction(SIGSYS, &(struct sigaction){ .sa_handler = take_turn }, NULL));
	RS_OK(rs_sandbox_add(&rule, SECCOMP_RET_TRAP));
}

/* Whether the first read after a post gets a message that is sent in its yield number @turn. */
static bool is_caught(struct rs_node *from, struct rs_node *to, int turn)
{
	static char target;
	bool caught;

	RS_POST(fi_trecv(to->ep, &target, 1, NULL, to->peer, TAG, 0, &target));
	yields_until_sent = turn;
	sender = from;
	caught = read_once(to) == 1;
	sender = NULL;
	if (yields_until_sent > 0)
		RS_POST(fi_tinject(from->ep, "", 1, from->peer, TAG));
	if (!caught)
		RS_RETURNS(1, RS_RETRY(read_once(to)));
	return caught;
}

/* Not all are, since now and then a round is due, or the keeper has had the lock. */
static bool is_ever_caught(struct rs_node *from, struct rs_node *to, int turn)
{
	bool caught = false;

	for (int i = 0; i < 1000 && !caught; i++)
		caught = is_caught(from, to, turn);
	return caught;
}

RS_TEST_ON(RS_SHM, read_yields_a_few_times_for_the_one_message_that_is_awaited)
{
	RS_PAIR(a, b, .threading = FI_THREAD_DOMAIN, .caps = FI_DIRECTED_RECV);

	join_the_crowd(a, b);
	b->away = true;
	trap_yields();
	assert_true(is_ever_caught(a, b, 1));
	assert_true(is_ever_caught(a, b, 4));
	assert_false(is_ever_caught(a, b, 5));
}

RS_TEST_ON(RS_SHM, read_does_not_stay_while_anything_else_is_under_way)
{
	RS_PAIR(a, b, .threading = FI_THREAD_DOMAIN, .caps = FI_DIRECTED_RECV);
	void *bytes = rs_bytes_random(RS_LARGE), *target = rs_bytes_blank(RS_SMALL);

	join_the_crowd(a, b);
	b->away = true;
	trap_yields();
	rs_send(b, bytes, RS_LARGE, TAG + 1, 0);
	assert_false(is_ever_caught(a, b, 1));
	b->away = false;
	rs_expect_next(a, TAG + 1, bytes, RS_LARGE);
	rs_expect_done(b, bytes);

	b->away = true;
	rs_receive(b, target, RS_SMALL, TAG + 1);
	assert_false(is_ever_caught(a, b, 1));
	b->away = false;
	RS_OK(fi_cancel(&b->ep->fid, target));
	rs_expect_error(b, target, FI_RIPSTOP_CAUSE_CANCELED);

	b->away = true;
	assert_true(is_ever_caught(a, b, 1));
}

RS_TEST_ON(RS_SHM, read_does_not_stay_where_a_peer_has_just_waited_for_an_answer)
{
	RS_PAIR(a, b, .threading = FI_THREAD_DOMAIN, .caps = FI_DIRECTED_RECV);
	void *bytes = rs_bytes_random(RS_SMALL);

	join_the_crowd(a, b);
	trap_yields();
	for (int i = 0; i < 20; i++) {
		int64_t asked_at = rs_wait_now_ms();
		bool caught;

		b->away = false;
		rs_send(a, bytes, RS_SMALL, TAG + 1, FI_DELIVERY_COMPLETE);
		rs_expect_done(a, bytes);
		rs_expect_next(b, TAG + 1, bytes, RS_SMALL);
		b->away = true;
		caught = is_caught(a, b, 1);
		caught |= is_caught(a, b, 1);
		assert_true(!caught || rs_wait_now_ms() - asked_at > 500);
	}
}
