/* crammed.c: times MPI collectives and a ring, for jobs with far more ranks than cores. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

#include "require.h"

#define RANK_LIMIT 256
#define BLOCK_WORDS 128
#define LARGE_WORDS 32768
#define SECONDS 0.3

static int rank, size;
static int out[RANK_LIMIT * BLOCK_WORDS], in[RANK_LIMIT * BLOCK_WORDS];

static void allreduce(int step)
{
	int sum;

	MPI_Allreduce(&step, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
	RS_REQUIRE(sum == step * size);
}

static void alltoall(int step)
{
	out[0] = step + rank;
	MPI_Alltoall(out, BLOCK_WORDS, MPI_INT, in, BLOCK_WORDS, MPI_INT, MPI_COMM_WORLD);
	RS_REQUIRE(rank || in[(size_t)(size - 1) * BLOCK_WORDS] == step + size - 1);
}

static void shift(int step, int words)
{
	int left = (rank + size - 1) % size;

	out[words - 1] = step + rank;
	MPI_Sendrecv(out, words, MPI_INT, (rank + 1) % size, 0, in, words, MPI_INT, left, 0,
		     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	RS_REQUIRE(in[words - 1] == step + left);
}

static void short_shift(int step)
{
	shift(step, LARGE_WORDS / 4);
}

static void long_shift(int step)
{
	shift(step, LARGE_WORDS);
}

/* Every rank gets the seconds that rank 0 saw. */
static double time_steps(void (*run)(int step), int count)
{
	double seconds;

	MPI_Barrier(MPI_COMM_WORLD);
	seconds = MPI_Wtime();
	for (int step = 0; step < count; step++)
		run(step);
	MPI_Barrier(MPI_COMM_WORLD);
	seconds = MPI_Wtime() - seconds;
	MPI_Bcast(&seconds, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
	return seconds;
}

static void measure(const char *name, void (*run)(int step))
{
	double seconds;
	int count = 1;

	time_steps(run, 8);
	while ((seconds = time_steps(run, count)) < SECONDS / 2)
		count *= 2;
	if (!rank)
		printf("%s %.4g\n", name, seconds * 1e6 / count);
}

int main(int count, char **arguments)
{
	MPI_Init(&count, &arguments);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	RS_REQUIRE(size <= RANK_LIMIT);
	/* Pages that were never written are all one page, which is always in the cache. */
	memset(out, 1, sizeof(out));
	measure("allreduce", allreduce);
	measure("alltoall", alltoall);
	measure("shift-32k", short_shift);
	measure("shift-128k", long_shift);
	return MPI_Finalize();
}
