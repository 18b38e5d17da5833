/* suite.c: runs the MPI cases that its arguments name, and ends the job at the first wrong byte. */
#include "suite.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct group {
	const char *name;
	const struct rs_case *cases;
} groups[] = {
	{ "point", rs_point_cases },
	{ "matching", rs_matching_cases },
	{ "datatype", rs_datatype_cases },
	{ "collective", rs_collective_cases },
	{ "flood", rs_flood_cases },
	{ "thread", rs_thread_cases },
	{ "window", rs_window_cases },
	{ "service", rs_service_cases },
	{ 0 },
};

struct rs_world rs_world;
static const char *running = "start";

void rs_fail(const char *format, ...)
{
	char text[512];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	fprintf(stderr, "FAIL %s on rank %d: %s\n", running, rs_world.rank, text);
	MPI_Abort(MPI_COMM_WORLD, 1);
	exit(1);
}

void rs_expect_equal(long long got, long long wanted, const char *text, const char *file, int line)
{
	if (got != wanted)
		rs_fail("%s:%d: %s is %lld, not %lld", file, line, text, got, wanted);
}

void rs_expect_status(const MPI_Status *status, int source, int tag, int bytes)
{
	int count;

	MPI_Get_count(status, MPI_BYTE, &count);
	RS_EQUAL(count, bytes);
	if (source != MPI_ANY_SOURCE)
		RS_EQUAL(status->MPI_SOURCE, source);
	if (tag != MPI_ANY_TAG)
		RS_EQUAL(status->MPI_TAG, tag);
}

static void run_pairs(const struct rs_case *test)
{
	for (int distance = 1; distance < 2 * rs_world.size; distance++) {
		int peer = rs_world.rank ^ distance;
		bool sending = (rs_world.rank < peer) == distance % 2;

		if (peer < rs_world.size) {
			test->paired(peer, sending);
			if (rs_world.thorough)
				test->paired(peer, !sending);
		}
		/* A wildcard must not catch a message of the next pair. */
		MPI_Barrier(rs_world.comm);
	}
}

static void run_case(const struct rs_case *test)
{
	double start = MPI_Wtime();

	running = test->name;
	if (!rs_world.rank)
		printf("start %s\n", running);
	MPI_Comm_dup(MPI_COMM_WORLD, &rs_world.comm);
	if (test->paired)
		run_pairs(test);
	else
		test->together();
	MPI_Barrier(rs_world.comm);
	MPI_Comm_free(&rs_world.comm);
	if (!rs_world.rank)
		printf("pass %s (%.2f s)\n", running, MPI_Wtime() - start);
}

static bool is_listed(char **arguments, const char *prefix, const char *name)
{
	size_t length = strlen(prefix);

	for (; *arguments; arguments++) {
		if (!strncmp(*arguments, prefix, length) && !strcmp(*arguments + length, name))
			return true;
	}
	return false;
}

static void run_named(const char *name, char **arguments)
{
	bool known = false;

	for (const struct group *group = groups; group->name; group++) {
		for (const struct rs_case *test = group->cases; test->name; test++) {
			if (strcmp(name, group->name) != 0 && strcmp(name, test->name) != 0)
				continue;
			known = true;
			if (!is_listed(arguments, "^", test->name))
				run_case(test);
		}
	}
	if (!known)
		rs_fail("there is no group or case '%s'", name);
}

/* Threads change the paths that an MPI takes, so only their own cases ask for them. */
static int thread_level(char **arguments)
{
	bool threads = is_listed(arguments, "", "thread");

	for (const struct rs_case *test = rs_thread_cases; test->name; test++)
		threads |= is_listed(arguments, "", test->name);
	return threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
}

static void run_all(char **arguments)
{
	if (!*arguments || rs_world.size < 2 || rs_world.size > RS_MOST_RANKS)
		rs_fail("usage: mpirun -n 2..%d suite GROUP|CASE|^CASE...", RS_MOST_RANKS);
	for (char **name = arguments; *name; name++) {
		if (**name != '^')
			run_named(*name, arguments);
	}
	if (!rs_world.rank)
		puts("all passed");
}

int main(int argc, char **argv)
{
	const char *thorough = getenv("RIPSTOP_TEST_LONG");
	int wanted = thread_level(argv + 1), provided;
	MPI_Comm parent;

	MPI_Init_thread(&argc, &argv, wanted, &provided);
	setlinebuf(stdout);
	RS_EQUAL(provided >= wanted, true);
	MPI_Comm_rank(MPI_COMM_WORLD, &rs_world.rank);
	MPI_Comm_size(MPI_COMM_WORLD, &rs_world.size);
	rs_world.next = (rs_world.rank + 1) % rs_world.size;
	rs_world.previous = (rs_world.rank + rs_world.size - 1) % rs_world.size;
	rs_world.program = argv[0];
	rs_world.thorough = thorough && *thorough;
	MPI_Bcast(&rs_world.thorough, 1, MPI_C_BOOL, 0, MPI_COMM_WORLD);
	MPI_Comm_get_parent(&parent);
	if (parent == MPI_COMM_NULL)
		run_all(argv + 1);
	else
		rs_spawned_child(parent);
	MPI_Finalize();
	return 0;
}
