/* wait.c: the one polling loop of the API tests. */
#include "wait.h"

#include <errno.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "node.h"

/* Idle rounds are short and busy ones long, so a nap every so many costs only an idle wait. */
#define ROUNDS_BETWEEN_NAPS 64

int64_t rs_wait_now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void rs_wait_step(struct rs_wait *wait, const char *what)
{
	if (!wait->rounds++)
		wait->began_ms = rs_wait_now_ms();
	if (wait->rounds % ROUNDS_BETWEEN_NAPS == 0) {
		if (rs_wait_now_ms() - wait->began_ms > rs_test_deadline_ms()) {
			rs_node_describe_all();
			rs_test_fail("waited %d ms in vain for: %s", rs_test_deadline_ms(), what);
		}
		usleep(20);
	}
	rs_node_poll_all();
}

void rs_wait_for(int64_t duration_ms)
{
	int64_t end = rs_wait_now_ms() + duration_ms;

	do {
		for (int i = 0; i < 8; i++)
			rs_node_poll_all();
		usleep(200);
	} while (rs_wait_now_ms() < end);
}

bool rs_wait_for_bytes(int socket, void *bytes, size_t size)
{
	struct rs_wait wait = { 0 };

	for (size_t heard = 0; heard < size;) {
		ssize_t got = recv(socket, (char *)bytes + heard, size - heard, MSG_DONTWAIT);

		if (got > 0)
			heard += (size_t)got;
		else if (got < 0 && errno == EAGAIN)
			rs_wait_step(&wait, "bytes on a socket, or a hang-up");
		else
			return false;
	}
	return true;
}
