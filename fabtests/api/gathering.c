/* gathering.c: how many system calls a stream of sends takes over TCP. */
#include <rdma/fi_tagged.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>

#include "rig/rig.h"

#define BURST 32
#define SIZE 2000
/* A keeper that finds the test descheduled sends what was gathered, and spoils that burst. */
#define BURST_LIMIT 3000

static _Thread_local size_t calls;
/* Only sends that follow each other closely are gathered, so a burst is made to take no time. */
static _Thread_local const struct timespec *stopped_at;

RS_STAND_IN int clock_gettime(clockid_t clock, struct timespec *time)
{
	if (!stopped_at || clock != CLOCK_MONOTONIC)
		return (int)syscall(SYS_clock_gettime, clock, time);
	*time = *stopped_at;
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

/* Each send is waited for before the next is posted. */
static size_t count_calls(struct rs_node *from, struct rs_node *to, const void *bytes)
{
	struct fi_cq_tagged_entry entry;
	static struct timespec start;
	size_t count;

	clock_gettime(CLOCK_MONOTONIC, &start);
	stopped_at = &start;
	calls = 0;
	for (uint64_t tag = 0; tag < BURST; tag++) {
		RS_POST(fi_tsend(from->ep, bytes, SIZE, NULL, from->peer, tag, NULL));
		RS_RETURNS(1, RS_RETRY(fi_cq_read(from->cq, &entry, 1)));
	}
	count = calls;
	stopped_at = NULL;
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
