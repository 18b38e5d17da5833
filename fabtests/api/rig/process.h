/* process.h: what the test's own process holds, as the kernel sees it. */
#ifndef RS_RIG_PROCESS_H
#define RS_RIG_PROCESS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct rs_stock {
	size_t threads;
	size_t descriptors;
	size_t shared_mappings; /* of memfds, but for those whose name starts with "rig-" */
};

struct rs_stock rs_process_stock(void);

size_t rs_process_count_pipes(void);

/* Remembers the stock, for rs_process_expect_nothing_left() to compare with. */
void rs_process_take_stock(void);
void rs_process_expect_nothing_left(void);

/* Whether that thread of this process waits in the kernel. False for 0. */
bool rs_process_thread_sleeps(pid_t thread);

/* Processor time used by all threads. */
int64_t rs_process_cpu_ms(void);

/*
 * Resets each TCP connection that this process has with itself, which loses whatever was in
 * flight. Successive calls take turns at the two ends. Returns how many it reset.
 * In a test on verbs it breaks queue pairs: in turns all of them, and all but one.
 */
size_t rs_process_reset_connections(void);

/* How many ends of TCP connections over IPv4 this process has that mark packets with @dscp. */
size_t rs_process_count_marked(unsigned int dscp);

struct rs_port {
	int socket;
	uint16_t number;
	char text[8];
};

/* A port on rs_test_address() that refuses connections until the caller closes .socket. */
struct rs_port rs_port_hold(void);

/* A port on rs_test_address() that is free to listen on. */
struct rs_port rs_port_find(void);

#endif
