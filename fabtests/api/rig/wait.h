/* wait.h: waits that poll this thread's nodes and fail at a deadline. */
#ifndef RS_RIG_WAIT_H
#define RS_RIG_WAIT_H

#include <rdma/fi_errno.h>

#include "runner.h"

/* How long a test watches for something that must not happen. */
#define RS_WHILE_MS 20

struct rs_wait {
	int64_t began_ms;
	unsigned int rounds;
};

int64_t rs_wait_now_ms(void);

/* Polls once. Fails, naming @what, if @wait has lasted until the deadline. */
void rs_wait_step(struct rs_wait *wait, const char *what);

/* Polls for @duration_ms. */
void rs_wait_for(int64_t duration_ms);

/* Polls until it has read @size bytes. Returns false if the other end hangs up first. */
bool rs_wait_for_bytes(int socket, void *bytes, size_t size);

#define RS_UNTIL(condition)                                    \
	for (struct rs_wait wait_ = { 0 }; !RS_AT(condition);) \
	rs_wait_step(&wait_, #condition)

/* Repeats @call for as long as it gives -FI_EAGAIN, and yields its result. */
#define RS_RETRY(call)                                        \
	({                                                    \
		struct rs_wait retry_ = { 0 };                \
		ssize_t result_;                              \
		while ((result_ = RS_AT(call)) == -FI_EAGAIN) \
			rs_wait_step(&retry_, #call);         \
		result_;                                      \
	})

/* Posts an operation, which must be accepted. */
#define RS_POST(call) rs_test_expect_result(RS_RETRY(call), 0, #call)

#endif
