/* runner.h: declares tests, and runs each in a process of its own on each link. */
#ifndef RS_RIG_RUNNER_H
#define RS_RIG_RUNNER_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include <cmocka.h>

/*
 * The runner has main(). It reads these variables:
 *
 *   RIPSTOP_TEST_FILTER    a shell pattern: only tests whose NAME or NAME/LINK matches are run
 *   RIPSTOP_TEST_LINK      only that link's tests are run. Those of verbs run only if it is named
 *   RIPSTOP_TEST_ADDRESS   the IPv4 address that servers take; for verbs, that of an RDMA port
 *   RIPSTOP_TEST_DEADLINE  the seconds that one wait may last
 *   RIPSTOP_TEST_LONG      any text for the full sweeps
 *
 * A failed check ends the test's process, so checks work in any thread and in any child, and a
 * test may change the environment freely. When a test returns, its nodes are closed. It then
 * fails if a completion was not looked at, if a thread, a descriptor or a shared mapping is left,
 * or if anything was written to stdout. In gdb, `set follow-fork-mode child`.
 */

enum rs_links {
	RS_SHM = 1,
	RS_SHM_EACH_COPY = 2, /* once for each of the ways in which shm moves large transfers */
	RS_TCP = 4,
	RS_UNRESTRICTED = 8, /* FI_RIPSTOP_LINKS is not set */
	RS_VERBS = 16,
	RS_NETWORKS = RS_TCP | RS_VERBS,
};

#define RS_TEST_ON(links, name)                                   \
	static void name(void);                                   \
	static __attribute__((constructor)) void add_##name(void) \
	{                                                         \
		rs_test_add(#name, links, name);                  \
	}                                                         \
	static void name(void)

#define RS_TEST(name) RS_TEST_ON(RS_SHM | RS_NETWORKS, name)
#define RS_TEST_BULK(name) RS_TEST_ON(RS_SHM_EACH_COPY | RS_NETWORKS, name)
#define RS_TEST_ONCE(name) RS_TEST_ON(RS_UNRESTRICTED, name)

/* The provider calls such a function for the C library's, in a test with -export-dynamic. */
#define RS_STAND_IN __attribute__((visibility("default")))

#define RS_COUNT(array) (sizeof(array) / sizeof((array)[0]))

void rs_test_add(const char *name, unsigned int links, void (*body)(void));

/* From a constructor: none of this program's tests can run here. */
void rs_test_skip_all(const char *reason);

/* Ends this test as skipped. cmocka's skip() does not work in the process of a test. */
_Noreturn void rs_test_skip(const char *reason);

/* Runs @body in this process with the checks that follow every test, and exits. */
_Noreturn void rs_test_run(void (*body)(void *argument), void *argument);

/* Whether RIPSTOP_TEST_LONG is set. A constructor may ask. */
bool rs_test_is_long(void);

/* Returns @quick, or @full under RIPSTOP_TEST_LONG. */
size_t rs_test_scale(size_t quick, size_t full);

int rs_test_deadline_ms(void);

/* Whether this test is the one for @link, whatever it has done to the environment since. */
bool rs_test_is_on(const char *link);

/* RIPSTOP_TEST_ADDRESS, or else 127.0.0.1. */
const char *rs_test_address(void);

/* All that the test and its children have written to stderr. Valid until the next call. */
const char *rs_test_output(void);

/* How many lines of rs_test_output() hold @text. */
size_t rs_test_count_lines(const char *text);

/* Says which round of a loop this thread is in, should it fail there. */
void rs_test_note(const char *format, ...) __attribute__((format(printf, 1, 2)));

_Noreturn void rs_test_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The line of the test that this thread reached last, printed if it fails or hangs. */
extern _Thread_local const char *rs_test_place;

#define RS_QUOTE(text) #text
#define RS_LINE(line) RS_QUOTE(line)

#ifdef RS_RIG_ITSELF
#define RS_AT(call) (call)
#else
#define RS_AT(call) (rs_test_mark(__FILE__ ":" RS_LINE(__LINE__)), call)
#endif

static inline void rs_test_mark(const char *place)
{
	rs_test_place = place;
}

_Noreturn void rs_test_fail_result(ssize_t result, ssize_t expected, const char *call);

static inline void rs_test_expect_result(ssize_t result, ssize_t expected, const char *call)
{
	if (result != expected)
		rs_test_fail_result(result, expected, call);
}

/* The call returns @expected: a count, or a negative FI_* code. */
#define RS_RETURNS(expected, call) RS_AT(rs_test_expect_result(call, expected, #call))
#define RS_OK(call) RS_AT(rs_test_expect_result(call, 0, #call))

/* As assert_true(), in a form that static analysis knows to end the test. */
#define RS_REQUIRE(condition) \
	RS_AT((condition) ? (void)0 : rs_test_fail("%s does not hold", #condition))

#endif
