/* waiting.c: every way to sleep for an event: it costs no processor time and misses nothing. */
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>

#include "rig/rig.h"

#define NAP_MS 150

struct sleeper {
	struct rs_node *node;
	struct fid_cntr *counter; /* of receives */
	uint64_t counted;
	const struct way *way;
};

struct way {
	const char *name;
	enum fi_wait_obj wait_obj;
	bool watches_counter;
	/* Sleeps at most once. Returns false if that lasted until the timeout. */
	bool (*sleep)(struct sleeper *sleeper, int timeout_ms);
};

static bool sleep_in_queue(struct sleeper *sleeper, int timeout_ms)
{
	struct fi_cq_tagged_entry entry;
	fi_addr_t source;
	ssize_t count = fi_cq_sreadfrom(sleeper->node->cq, &entry, 1, &source, NULL, timeout_ms);

	if (count == -FI_EAGAIN)
		return false;
	RS_RETURNS(1, count);
	assert_int_equal(source, sleeper->node->peer);
	return true;
}

static bool sleep_in_counter(struct sleeper *sleeper, int timeout_ms)
{
	int result = fi_cntr_wait(sleeper->counter, sleeper->counted + 1, timeout_ms);

	if (result != -FI_ETIMEDOUT)
		RS_OK(result);
	return !result;
}

static bool sleep_in_set(struct sleeper *sleeper, int timeout_ms)
{
	int result = fi_wait(sleeper->node->wait_set, timeout_ms);

	if (result != -FI_ETIMEDOUT)
		RS_OK(result);
	return !result;
}

static bool poll_descriptor(struct fid_fabric *fabric, struct fid *fid, int timeout_ms)
{
	struct pollfd descriptor = { .events = POLLIN };
	int result = fi_trywait(fabric, &fid, 1);

	if (result == -FI_EAGAIN)
		return true;
	RS_OK(result);
	RS_OK(fi_control(fid, FI_GETWAIT, &descriptor.fd));
	return poll(&descriptor, 1, timeout_ms) > 0;
}

static bool sleep_on_descriptor(struct sleeper *sleeper, int timeout_ms)
{
	struct rs_node *node = sleeper->node;
	struct fid *fid = sleeper->way->watches_counter ? &sleeper->counter->fid : &node->cq->fid;

	return poll_descriptor(node->fabric, node->wait_set ? &node->wait_set->fid : fid,
			       timeout_ms);
}

static const struct way ways[] = {
	{ "fi_cq_sread", FI_WAIT_UNSPEC, false, sleep_in_queue },
	{ "fi_cntr_wait", FI_WAIT_UNSPEC, true, sleep_in_counter },
	{ "a queue's descriptor", FI_WAIT_FD, false, sleep_on_descriptor },
	{ "a counter's descriptor", FI_WAIT_FD, true, sleep_on_descriptor },
	{ "fi_wait", FI_WAIT_SET, false, sleep_in_set },
	{ "a wait set's descriptor", FI_WAIT_SET, false, sleep_on_descriptor },
	/* Last, as it is the one that may spin. */
	{ "yielding", FI_WAIT_YIELD, false, sleep_in_queue },
};

static struct sleeper open_sleeper(const struct way *way)
{
	struct sleeper sleeper = { .way = way };

	rs_test_note("with %s", way->name);
	sleeper.node = rs_node_open_disabled(
		RS_OPTIONS(.cq.wait_obj = way->wait_obj, .selective = way->watches_counter));
	if (way->watches_counter)
		sleeper.counter = rs_node_add_counter(sleeper.node, FI_RECV);
	RS_OK(fi_enable(sleeper.node->ep));
	sleeper.node->away = true;
	return sleeper;
}

static bool take_event(struct sleeper *sleeper)
{
	struct fi_cq_tagged_entry entry;

	if (!sleeper->counter)
		return fi_cq_read(sleeper->node->cq, &entry, 1) == 1;
	if (fi_cntr_read(sleeper->counter) == sleeper->counted)
		return false;
	sleeper->counted++;
	return true;
}

/* Sleeps until a receive has completed. Returns false if none did in time. */
static bool await_receive(struct sleeper *sleeper, int timeout_ms)
{
	int64_t end = rs_wait_now_ms() + timeout_ms;

	for (int left = timeout_ms; left > 0; left = (int)(end - rs_wait_now_ms())) {
		if (sleeper->way->sleep != sleep_in_queue && take_event(sleeper))
			return true;
		/* An event that is found only at the timeout is one whose wake-up was missed. */
		if (!sleeper->way->sleep(sleeper, left) || rs_wait_now_ms() >= end)
			return false;
		if (sleeper->way->sleep == sleep_in_queue)
			return true;
	}
	return false;
}

/* Pauses of all lengths, so that the word arrives at each stage of the other's falling asleep. */
static void rally(struct rs_child *other, bool serves)
{
	uint64_t state = serves;

	for (const struct way *way = ways; way < ways + RS_COUNT(ways); way++) {
		struct sleeper sleeper = open_sleeper(way);
		struct rs_node *node = sleeper.node;
		size_t rounds = way->wait_obj == FI_WAIT_YIELD ? 4 : rs_test_scale(100, 5000);

		rs_child_introduce(other, node);
		for (uint64_t ball = 0, word; ball < rounds; ball++) {
			if (ball % 2 != serves) {
				if (rs_random_below(&state, 3))
					usleep(rs_random_below(&state, ball % 32 < 2 ? 8000 : 150));
				RS_POST(fi_tinject(node->ep, &ball, 8, node->peer, 1));
				continue;
			}
			rs_receive(node, &word, 8, 1);
			RS_REQUIRE(await_receive(&sleeper, rs_test_deadline_ms()));
			assert_int_equal(word, ball);
		}
		rs_child_meet(other);
		rs_node_close(node);
	}
}

static void return_the_ball(struct rs_child *parent)
{
	rally(parent, false);
}

RS_TEST(no_wake_up_is_missed_between_two_processes)
{
	struct rs_child child = rs_child_start(return_the_ball);

	rally(&child, true);
	rs_child_join(&child);
}

struct nap {
	int64_t began_ms, cpu_ms;
};

static struct nap begin_nap(void)
{
	return (struct nap){ rs_wait_now_ms(), rs_process_cpu_ms() };
}

/* One that spins gets far more than this, even on cores that it has to share. */
static void expect_slept(struct nap nap)
{
	int64_t lasted_ms = rs_wait_now_ms() - nap.began_ms;

	RS_REQUIRE(lasted_ms >= NAP_MS - 2);
	assert_in_range(rs_process_cpu_ms() - nap.cpu_ms, 0, lasted_ms / 5);
}

RS_TEST(waiter_uses_no_processor_time_and_keeps_to_its_timeout)
{
	for (const struct way *way = ways; way->wait_obj != FI_WAIT_YIELD; way++) {
		struct sleeper sleeper = open_sleeper(way);
		struct rs_node *peer = RS_NODE();
		struct nap nap;
		char byte;

		/* With a live connection, and after an event that must not leave it signalled. */
		rs_node_insert(peer, sleeper.node);
		rs_node_insert(sleeper.node, peer);
		rs_receive(sleeper.node, &byte, 1, 1);
		RS_POST(fi_tinject(peer->ep, "x", 1, peer->peer, 1));
		RS_REQUIRE(await_receive(&sleeper, rs_test_deadline_ms()));
		rs_receive(sleeper.node, &byte, 1, 1);
		nap = begin_nap();
		RS_REQUIRE(!await_receive(&sleeper, NAP_MS));
		expect_slept(nap);
		rs_node_finish_all();
	}
}

RS_TEST_BULK(large_message_moves_while_both_sides_sleep)
{
	RS_PAIR(a, b, .cq.wait_obj = FI_WAIT_FD);
	void *sent = rs_bytes_random(RS_LARGE), *received = rs_bytes_blank(RS_LARGE);
	struct fi_cq_tagged_entry entry;

	rs_receive(b, received, RS_LARGE, 1);
	rs_send(a, sent, RS_LARGE, 1, 0);
	RS_RETURNS(1, fi_cq_sread(a->cq, &entry, 1, NULL, -1));
	RS_RETURNS(1, fi_cq_sread(b->cq, &entry, 1, NULL, -1));
	rs_bytes_expect(received, sent, RS_LARGE);
}

RS_TEST(event_queue_sleeps_until_a_connection_event)
{
	struct rs_node *server = rs_connection_listen(RS_OPTIONS(.type = FI_EP_MSG));
	struct rs_node *client = RS_NODE(.type = FI_EP_MSG);
	struct rs_name name = rs_name_of(&server->listener->fid);
	struct nap nap = begin_nap();
	struct fi_eq_cm_entry entry;
	uint32_t type;

	RS_RETURNS(-FI_EAGAIN, fi_eq_sread(server->eq, &type, &entry, sizeof(entry), NAP_MS, 0));
	expect_slept(nap);
	RS_OK(fi_connect(client->ep, name.bytes, NULL, 0));
	RS_RETURNS(sizeof(entry), fi_eq_sread(server->eq, &type, &entry, sizeof(entry), -1, 0));
	assert_int_equal(type, FI_CONNREQ);
	rs_connection_accept(server, &(struct rs_event){ .info = entry.info }, NULL, 0);
	while (fi_eq_read(client->eq, &type, &entry, sizeof(entry), 0) == -FI_EAGAIN)
		RS_REQUIRE(
			poll_descriptor(client->fabric, &client->eq->fid, rs_test_deadline_ms()));
	assert_int_equal(type, FI_CONNECTED);
}

RS_TEST(trywait_refuses_while_an_entry_or_an_error_is_queued)
{
	RS_PAIR(a, b, .cq.wait_obj = FI_WAIT_FD);
	struct fid *queue = &b->cq->fid;
	struct fi_cq_tagged_entry entry;
	char *sent = "xy", received[2];

	b->away = true;
	for (size_t room = 2; room > 0; room--) {
		rs_receive(b, received, room, 1);
		rs_send(a, sent, 2, 1, FI_MATCH_COMPLETE);
		rs_expect_done(a, sent);
		RS_RETURNS(-FI_EAGAIN, fi_trywait(b->fabric, &queue, 1));
		RS_RETURNS(room == 2 ? 1 : -FI_EAVAIL, fi_cq_sread(b->cq, &entry, 1, NULL, -1));
	}
	rs_completion_collect(b);
	rs_expect_error(b, received, FI_RIPSTOP_CAUSE_TRUNCATED);
	RS_OK(RS_RETRY(fi_trywait(b->fabric, &queue, 1)));
}

struct waker {
	void (*wake)(struct waker *waker);
	struct fid_cq *queue;
	struct fid_cntr *counter;
	pthread_t sleeper, thread;
	atomic_bool woke;
};

/* It cannot know when the other thread has fallen asleep, so it keeps at it. */
static void *keep_waking(void *argument)
{
	struct waker *waker = argument;

	for (usleep(RS_WHILE_MS * 1000); !waker->woke; usleep(RS_WHILE_MS * 1000))
		waker->wake(waker);
	return NULL;
}

#define EXPECT_WOKEN(waker, how, result, call)                                       \
	do {                                                                         \
		(waker).wake = (how);                                                \
		(waker).woke = false;                                                \
		RS_OK(pthread_create(&(waker).thread, NULL, keep_waking, &(waker))); \
		RS_RETURNS(result, call);                                            \
		(waker).woke = true;                                                 \
		RS_OK(pthread_join((waker).thread, NULL));                           \
	} while (0)

static void signal_queue(struct waker *waker)
{
	RS_OK(fi_cq_signal(waker->queue));
}

static void add_success(struct waker *waker)
{
	RS_OK(fi_cntr_add(waker->counter, 1));
}

static void add_error(struct waker *waker)
{
	RS_OK(fi_cntr_adderr(waker->counter, 1));
}

RS_TEST(another_thread_wakes_a_waiter_that_has_no_timeout)
{
	struct rs_node *node = RS_NODE(.cq.wait_obj = FI_WAIT_UNSPEC, .threading = FI_THREAD_SAFE);
	struct waker waker = { .queue = node->cq, .counter = rs_node_add_counter(node, 0) };
	struct fi_cq_tagged_entry entry;

	EXPECT_WOKEN(waker, signal_queue, -FI_EAGAIN, fi_cq_sread(node->cq, &entry, 1, NULL, -1));
	EXPECT_WOKEN(waker, add_success, 0, fi_cntr_wait(waker.counter, 2, -1));
	EXPECT_WOKEN(waker, add_error, -FI_EAVAIL, fi_cntr_wait(waker.counter, 1000000, -1));
}

static void send_signal(struct waker *waker)
{
	RS_OK(pthread_kill(waker->sleeper, SIGUSR1));
}

static void ignore_signal(int number)
{
}

RS_TEST(signal_ends_a_blocking_read)
{
	struct rs_node *node = RS_NODE(.cq.wait_obj = FI_WAIT_UNSPEC);
	struct waker waker = { .sleeper = pthread_self() };
	struct fi_cq_tagged_entry entry;

	RS_OK(sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = ignore_signal }, NULL));
	EXPECT_WOKEN(waker, send_signal, -FI_EAGAIN, fi_cq_sread(node->cq, &entry, 1, NULL, -1));
}

RS_TEST_ONCE(wait_objects_are_reported_and_a_mutex_is_refused)
{
	struct rs_node *node = RS_NODE(.cq.wait_obj = FI_WAIT_FD);
	struct fi_cq_attr queue_attr = { .wait_obj = FI_WAIT_MUTEX_COND };
	struct fi_cntr_attr counter_attr = { .wait_obj = FI_WAIT_MUTEX_COND };
	struct fi_eq_attr event_attr = { .wait_obj = FI_WAIT_MUTEX_COND };
	struct fi_wait_attr set_attr = { .wait_obj = FI_WAIT_MUTEX_COND };
	struct fid_cntr *counter;
	struct fid_wait *set;
	enum fi_wait_obj kind;
	struct fid_cq *queue;
	struct fid_eq *events;

	RS_OK(fi_control(&node->cq->fid, FI_GETWAITOBJ, &kind));
	assert_int_equal(kind, FI_WAIT_FD);
	RS_RETURNS(-FI_ENOSYS, fi_cq_open(node->domain, &queue_attr, &queue, NULL));
	RS_RETURNS(-FI_ENOSYS, fi_cntr_open(node->domain, &counter_attr, &counter, NULL));
	RS_RETURNS(-FI_ENOSYS, fi_eq_open(node->fabric, &event_attr, &events, NULL));
	RS_RETURNS(-FI_ENOSYS, fi_wait_open(node->fabric, &set_attr, &set));
}

static bool poll_finds(struct fid_poll *set, void *context)
{
	void *contexts[4];
	int count = fi_poll(set, contexts, RS_COUNT(contexts));

	RS_REQUIRE(count >= 0);
	while (count && contexts[count - 1] != context)
		count--;
	return count;
}

RS_TEST(poll_set_names_the_queues_and_counters_that_have_news)
{
	struct rs_node *a = RS_NODE(), *b = rs_node_open_disabled(RS_OPTIONS());
	struct fid_cntr *counter = rs_node_add_counter(b, FI_RECV);
	struct fi_poll_attr attr = { 0 };
	struct fid_poll *set;
	char byte;

	RS_OK(fi_enable(b->ep));
	RS_OK(fi_poll_open(b->domain, &attr, &set));
	RS_OK(fi_poll_add(set, &b->cq->fid, 0));
	b->away = true;
	assert_false(poll_finds(set, b->cq->fid.context));
	rs_receive(b, &byte, 1, 1);
	RS_POST(fi_tinject(a->ep, "x", 1, rs_node_insert(a, b), 1));
	RS_UNTIL(poll_finds(set, b->cq->fid.context));
	RS_RETURNS(-FI_EBUSY, fi_close(&set->fid));
	RS_OK(fi_poll_del(set, &b->cq->fid, 0));
	assert_false(poll_finds(set, b->cq->fid.context));

	RS_OK(fi_poll_add(set, &counter->fid, 0));
	poll_finds(set, NULL);
	assert_false(poll_finds(set, counter->fid.context));
	rs_receive(b, &byte, 1, 1);
	RS_POST(fi_tinject(a->ep, "y", 1, a->peer, 1));
	RS_UNTIL(poll_finds(set, counter->fid.context));
	RS_OK(fi_poll_del(set, &counter->fid, 0));
	RS_OK(fi_close(&set->fid));
}
