/* gathering.c: how many system calls a stream or a dialogue takes over TCP. */
#include <rdma/fi_tagged.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>

#include "rig/rig.h"

#define BURST 32
#define SIZE 2000
#define SECOND UINT64_C(1000000000)
/* A keeper that finds the test descheduled sends what was gathered, and spoils that burst. */
#define BURST_LIMIT 3000
/* If it does so while an answer waits, the next waits only many turns on: a new pair is sooner. */
#define TURN_LIMIT 100
#define PAIR_LIMIT 200

static _Thread_local size_t calls;
/* Only frames that follow each other closely share a call, so they are made to take little time. */
static _Thread_local uint64_t slow_now;

RS_STAND_IN int clock_gettime(clockid_t clock, struct timespec *time)
{
	if (!slow_now || clock != CLOCK_MONOTONIC)
		return (int)syscall(SYS_clock_gettime, clock, time);
	slow_now += 10;
	*time = (struct timespec){ (time_t)(slow_now / SECOND), (long)(slow_now % SECOND) };
	return 0;
}

RS_STAND_IN ssize_t send(int socket, const void *bytes, size_t size, int flags)
{
	calls++;
	return syscall(SYS_sendto, socket, bytes, size, flags, NULL, 0);
}

RS_STAND_IN ssize_t sendmsg(int socket, const struct msghdr *message, int flags)
{
	calls++;
	return syscall(SYS_sendmsg, socket, message, flags);
}

static void slow_the_clock_from_now(void)
{
	struct timespec start;

	syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &start);
	slow_now = start.tv_sec * SECOND + start.tv_nsec;
}

/* Each send is waited for before the next is posted. */
static size_t count_calls(struct rs_node *from, struct rs_node *to, const void *bytes)
{
	struct fi_cq_tagged_entry entry;
	size_t count;

	slow_the_clock_from_now();
	calls = 0;
	for (uint64_t tag = 0; tag < BURST; tag++) {
		RS_POST(fi_tsend(from->ep, bytes, SIZE, NULL, from->peer, tag, NULL));
		RS_RETURNS(1, RS_RETRY(fi_cq_read(from->cq, &entry, 1)));
	}
	count = calls;
	slow_now = 0;
	for (uint64_t tag = 0; tag < BURST; tag++)
		rs_expect_next(to, tag, bytes, SIZE);
	return count;
}

RS_TEST_ON(RS_TCP, blocking_sends_share_calls)
{
	RS_PAIR(a, b, .threading = FI_THREAD_DOMAIN);
	void *bytes = rs_bytes_random(SIZE);
	size_t count = 0;

	rs_exchange(a, b, SIZE);
	for (int bursts = 0; !count || count > BURST / 2; bursts++) {
		RS_REQUIRE(bursts < BURST_LIMIT);
		count = count_calls(a, b, bytes);
	}
}

struct dialogue {
	struct rs_node *speaker, *listener;
	size_t size;
	void *said, *heard;
};

/* As a blocking call does, it polls no more once the entry has come. */
static void wait_for(struct rs_node *node, const void *context)
{
	struct fi_cq_tagged_entry entry;

	node->away = true;
	RS_RETURNS(1, RS_RETRY(fi_cq_read(node->cq, &entry, 1)));
	node->away = false;
	assert_ptr_equal(entry.op_context, context);
}

static void speak(struct dialogue *dialogue)
{
	rs_send(dialogue->speaker, dialogue->said, dialogue->size, 0, FI_DELIVERY_COMPLETE);
}

static void listen_to_it(struct dialogue *dialogue)
{
	memset(dialogue->heard, 0, dialogue->size);
	rs_receive(dialogue->listener, dialogue->heard, dialogue->size, 0);
	wait_for(dialogue->listener, dialogue->heard);
	assert_memory_equal(dialogue->heard, dialogue->said, dialogue->size);
}

/* The listener replies, and its peer posts a receive only when its own send has completed. */
static size_t count_calls_of_a_turn(struct dialogue *dialogue)
{
	struct rs_node *last = dialogue->speaker;

	dialogue->speaker = dialogue->listener;
	dialogue->listener = last;
	calls = 0;
	speak(dialogue);
	slow_the_clock_from_now();
	wait_for(last, dialogue->said);
	listen_to_it(dialogue);
	return calls;
}

/* Returns whether it came to that. The last answer is then held back. */
static bool talk_until_a_turn_takes_one_call(struct dialogue *dialogue)
{
	int in_a_row = 0;

	speak(dialogue);
	listen_to_it(dialogue);
	for (int turns = 0; turns < TURN_LIMIT && in_a_row < 4; turns++)
		in_a_row = count_calls_of_a_turn(dialogue) == 1 ? in_a_row + 1 : 0;
	slow_now = 0;
	return in_a_row == 4;
}

static bool answers_go_with_replies(size_t size)
{
	RS_PAIR(a, b, .threading = FI_THREAD_DOMAIN);
	struct dialogue dialogue = { a, b, size, rs_bytes_random(size), rs_bytes_blank(size) };
	bool shared;

	rs_exchange(a, b, size);
	shared = talk_until_a_turn_takes_one_call(&dialogue);
	dialogue.listener->away = true;
	wait_for(dialogue.speaker, dialogue.said);
	dialogue.listener->away = false;
	rs_node_finish_all();
	return shared;
}

RS_TEST_ON(RS_TCP, answer_goes_with_the_reply_and_comes_also_if_the_receiver_leaves)
{
	static const size_t sizes[] = { SIZE, 70000 };

	for (size_t i = 0; i < RS_COUNT(sizes); i++) {
		for (int pairs = 0; !answers_go_with_replies(sizes[i]); pairs++)
			RS_REQUIRE(pairs < PAIR_LIMIT);
	}
}
