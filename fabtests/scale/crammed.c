/* crammed.c: times MPI collectives and a ring, for jobs with far more ranks than cores. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "require.h"

#define KIB 1024
#define LONGEST_BLOCK (128 * KIB)
#define LONGEST_SHIFT (1024 * KIB)
#define SECONDS 0.3

static int rank, size;
static int *out, *in;

static void allreduce(int step, int words)
{
	int sum;

	MPI_Allreduce(&step, &sum, words, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
	RS_REQUIRE(sum == step * size);
}

static void alltoall(int step, int words)
{
	out[0] = step + rank;
	MPI_Alltoall(out, words, MPI_INT, in, words, MPI_INT, MPI_COMM_WORLD);
	RS_REQUIRE(rank || in[(size_t)(size - 1) * words] == step + size - 1);
}

static void shift(int step, int words)
{
	int left = (rank + size - 1) % size;

	out[words - 1] = step + rank;
	MPI_Sendrecv(out, words, MPI_INT, (rank + 1) % size, 0, in, words, MPI_INT, left, 0,
		     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	RS_REQUIRE(in[words - 1] == step + left);
}

static const struct pattern {
	const char *name;
	void (*run)(int step, int words);
	int bytes;
} patterns[] = {
	{ "allreduce", allreduce, sizeof(int) },
	{ "alltoall", alltoall, 512 },
	{ "shift-32k", shift, 32 * KIB },
	{ "shift-128k", shift, 128 * KIB },
	{ "shift-1m", shift, LONGEST_SHIFT },
	{ "alltoall-32k", alltoall, 32 * KIB },
	{ "alltoall-128k", alltoall, LONGEST_BLOCK },
};

/* Every rank gets the seconds that rank 0 saw. */
static double time_steps(const struct pattern *pattern, int count)
{
	double seconds;

	MPI_Barrier(MPI_COMM_WORLD);
	seconds = MPI_Wtime();
	for (int step = 0; step < count; step++)
		pattern->run(step, pattern->bytes / (int)sizeof(int));
	MPI_Barrier(MPI_COMM_WORLD);
	seconds = MPI_Wtime() - seconds;
	MPI_Bcast(&seconds, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
	return seconds;
}

static void measure(const struct pattern *pattern)
{
	double seconds;
	int count = 1;

	time_steps(pattern, 8);
	while ((seconds = time_steps(pattern, count)) < SECONDS / 2)
		count *= 2;
	if (!rank)
		printf("%s %.4g\n", pattern->name, seconds * 1e6 / count);
}

int main(int count, char **arguments)
{
	size_t length;

	MPI_Init(&count, &arguments);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	length = (size_t)size * (size_t)LONGEST_BLOCK + (size_t)LONGEST_SHIFT;
	out = malloc(length);
	in = malloc(length);
	RS_REQUIRE(out && in);
	/* Pages that were never written are all one page, which is always in the cache. */
	memset(out, 1, length);
	for (size_t i = 0; i < sizeof(patterns) / sizeof(patterns[0]); i++)
		measure(&patterns[i]);
	free(out);
	free(in);
	return MPI_Finalize();
}
