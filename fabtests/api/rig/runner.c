/* runner.c: main() of every API test program. */
#include "runner.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <rdma/fi_errno.h>

#include "bytes.h"
#include "node.h"
#include "process.h"

#define MAX_TESTS 128
/* A whole test may last as long as this many waits. */
#define WAITS_IN_A_TEST 4
#define EXIT_SKIPPED 77

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZED true
#else
#define SANITIZED false
#endif

static const struct variant {
	enum rs_links chosen_by;
	const char *suffix, *links, *shm_copy;
} variants[] = {
	{ RS_SHM, "/shm", "shm", NULL },
	{ RS_SHM_EACH_COPY, "/shm-ring", "shm", "ring" },
	{ RS_SHM_EACH_COPY, "/shm-direct", "shm", "direct" },
	{ RS_TCP, "/tcp", "tcp", NULL },
	{ RS_VERBS, "/verbs", "verbs", NULL },
	{ RS_UNRESTRICTED, "", NULL, NULL },
};

struct test {
	char name[128];
	const struct variant *variant;
	void (*body)(void);
};

static const int fatal_signals[] = { SIGABRT, SIGALRM, SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGSYS };

static struct test tests[MAX_TESTS];
static size_t test_count;
static const struct variant *running;
static const char *skip_reason;
static int deadline_s;
/* As they were before cmocka set its own: a sanitizer has more to say about a fault. */
static struct sigaction first_actions[RS_COUNT(fatal_signals)];

_Thread_local const char *rs_test_place = "its start";
static _Thread_local char note[160];

static void add_variant(const char *name, const struct variant *variant, void (*body)(void))
{
	const char *filter = getenv("RIPSTOP_TEST_FILTER");
	struct test test = { .variant = variant, .body = body };

	snprintf(test.name, sizeof(test.name), "%s%s", name, variant->suffix);
	if (filter && fnmatch(filter, name, 0) && fnmatch(filter, test.name, 0))
		return;
	if (test_count == MAX_TESTS)
		rs_test_fail("a program holds at most %d tests", MAX_TESTS);
	tests[test_count++] = test;
}

static bool is_asked_for(const struct variant *variant)
{
	const char *link = getenv("RIPSTOP_TEST_LINK");

	if (!link || !*link)
		return variant->chosen_by != RS_VERBS;
	return variant->links && !strcmp(variant->links, link);
}

void rs_test_add(const char *name, unsigned int links, void (*body)(void))
{
	for (size_t i = 0; i < RS_COUNT(variants); i++)
		if (links & variants[i].chosen_by && is_asked_for(&variants[i]))
			add_variant(name, &variants[i], body);
}

void rs_test_skip_all(const char *reason)
{
	skip_reason = reason;
}

void rs_test_skip(const char *reason)
{
	fprintf(stderr, "%s\n", reason);
	_exit(EXIT_SKIPPED);
}

bool rs_test_is_long(void)
{
	const char *value = getenv("RIPSTOP_TEST_LONG");

	return value && *value;
}

size_t rs_test_scale(size_t quick, size_t full)
{
	return rs_test_is_long() ? full : quick;
}

int rs_test_deadline_ms(void)
{
	return deadline_s * 1000;
}

bool rs_test_is_on(const char *link)
{
	return running->links && !strcmp(running->links, link);
}

const char *rs_test_address(void)
{
	return getenv("RIPSTOP_TEST_ADDRESS") ?: RS_LOOPBACK;
}

static const char *read_whole(int file)
{
	static char *text;
	struct stat status;

	RS_OK(fstat(file, &status));
	free(text);
	text = calloc(1, (size_t)status.st_size + 1);
	RS_REQUIRE(text);
	RS_RETURNS(status.st_size, pread(file, text, (size_t)status.st_size, 0));
	return text;
}

const char *rs_test_output(void)
{
	return read_whole(STDERR_FILENO);
}

size_t rs_test_count_lines(const char *text)
{
	size_t count = 0;

	for (const char *at = strstr(rs_test_output(), text); at;
	     at = strstr(strchrnul(at, '\n'), text))
		count++;
	return count;
}

void rs_test_note(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(note, sizeof(note), format, arguments);
	va_end(arguments);
}

void rs_test_fail(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vfprintf(stderr, format, arguments);
	va_end(arguments);
	abort();
}

static const char *explain(ssize_t result)
{
	return result < 0 ? fi_strerror((int)-result) : "no error";
}

void rs_test_fail_result(ssize_t result, ssize_t expected, const char *call)
{
	rs_test_fail("%s returned %zd (%s), not %zd (%s)", call, result, explain(result), expected,
		     explain(expected));
}

static void say_where(int number)
{
	const char *parts[] = {
		number == SIGALRM ? "\nthe test hung at or after "
				  : "\nthe test ended at or after ",
		rs_test_place,
		note[0] ? ": " : "",
		note,
		"\n",
	};

	for (size_t i = 0; i < RS_COUNT(parts); i++)
		if (write(STDERR_FILENO, parts[i], strlen(parts[i])) < 0)
			break;
	raise(number);
}

static void take_signals(void)
{
	const struct sigaction ours = { .sa_handler = say_where, .sa_flags = SA_RESETHAND };

	for (size_t i = 0; i < RS_COUNT(fatal_signals); i++) {
		bool is_fault = fatal_signals[i] != SIGABRT && fatal_signals[i] != SIGALRM;

		sigaction(fatal_signals[i], SANITIZED && is_fault ? &first_actions[i] : &ours,
			  NULL);
	}
}

void rs_test_run(void (*body)(void *argument), void *argument)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	alarm((unsigned int)deadline_s * WAITS_IN_A_TEST);
	rs_process_take_stock();
	body(argument);
	rs_test_note("while closing what it had opened");
	rs_node_finish_all();
	rs_bytes_free_all();
	rs_process_expect_nothing_left();
	/* Not _exit(): the leak checker and libfabric's destructor are part of the test. */
	exit(EXIT_SUCCESS);
}

static void call_body(void *argument)
{
	const struct test *test = argument;

	test->body();
}

static _Noreturn void become_test(struct test *test, int out, int err)
{
	dup2(out, STDOUT_FILENO);
	dup2(err, STDERR_FILENO);
	/* From here on, every other descriptor is the test's own or the provider's. */
	closefrom(STDERR_FILENO + 1);
	running = test->variant;
	setenv("CMOCKA_TEST_ABORT", "1", 1);
	setenv("FI_PROVIDER", RS_PROVIDER, 1);
	if (test->variant->links)
		setenv("FI_RIPSTOP_LINKS", test->variant->links, 1);
	else
		unsetenv("FI_RIPSTOP_LINKS");
	/* Left to itself, a test would be over before it first lent a buffer. */
	setenv("FI_RIPSTOP_TCP_LEND", "on", 1);
	if (test->variant->shm_copy)
		setenv("FI_RIPSTOP_SHM_COPY", test->variant->shm_copy, 1);
	take_signals();
	rs_test_run(call_body, test);
}

static int open_capture(void)
{
	int file = memfd_create("rig-output", 0);

	RS_REQUIRE(file >= 0);
	RS_OK(fcntl(file, F_SETFL, O_APPEND));
	return file;
}

/* Prints what was captured as TAP comments. Returns whether there was anything. */
static bool close_capture(int file)
{
	const char *text = read_whole(file);

	for (const char *line = text; *line; line += strspn(line, "\n")) {
		size_t length = strcspn(line, "\n");

		printf("# %.*s\n", (int)length, line);
		line += length;
	}
	close(file);
	return *text;
}

static void run_apart(void **state)
{
	int out = open_capture(), err = open_capture(), status;
	bool wrote_to_stdout;
	pid_t pid;

	fflush(NULL);
	pid = fork();
	RS_REQUIRE(pid >= 0);
	if (!pid)
		become_test(*state, out, err);
	RS_RETURNS(pid, waitpid(pid, &status, 0));
	close_capture(err);
	wrote_to_stdout = close_capture(out);
	fflush(stdout);
	if (WIFSIGNALED(status))
		fail_msg("the test's process ended: %s", strsignal(WTERMSIG(status)));
	if (WEXITSTATUS(status) == EXIT_SKIPPED)
		skip();
	assert_int_equal(WEXITSTATUS(status), 0);
	assert_false(wrote_to_stdout);
}

static int read_number(const char *name, int otherwise)
{
	const char *text = getenv(name);
	char *end;
	long number;

	if (!text || !*text)
		return otherwise;
	number = strtol(text, &end, 10);
	if (*end || number < 0 || number > 100000) {
		printf("Bail out! %s is \"%s\", not a number from 0 to 100000\n", name, text);
		exit(EXIT_FAILURE);
	}
	return (int)number;
}

int main(void)
{
	static struct CMUnitTest group[MAX_TESTS];

	deadline_s = read_number("RIPSTOP_TEST_DEADLINE", rs_test_is_long() ? 120 : 30);
	if (skip_reason || !test_count) {
		printf("1..0 # SKIP %s\n",
		       skip_reason ?: "no test matches the filter and the link");
		return EXIT_SUCCESS;
	}
	for (size_t i = 0; i < RS_COUNT(fatal_signals); i++)
		sigaction(fatal_signals[i], NULL, &first_actions[i]);
	for (size_t i = 0; i < test_count; i++)
		group[i] = (struct CMUnitTest){ .name = tests[i].name,
						.test_func = run_apart,
						.initial_state = &tests[i] };
	return _cmocka_run_group_tests("api", group, test_count, NULL, NULL) != 0;
}
