/* mpi.c: latency, rate, bandwidth and deep matching between two MPI ranks. */
#include <err.h>
#include <mpi.h>
#include <stdlib.h>

#include "measure.h"

#define DEPTH 8192
#define SIGNAL_TAG DEPTH

static uint64_t agree(uint64_t value)
{
	MPI_Barrier(MPI_COMM_WORLD);
	MPI_Bcast(&value, 1, MPI_UINT64_T, 0, MPI_COMM_WORLD);
	return value;
}

/* Rank 0 waits until rank 1 has come this far. */
static void await_receiver(void)
{
	if (rs_measure.rank)
		MPI_Send(NULL, 0, MPI_BYTE, 0, SIGNAL_TAG, MPI_COMM_WORLD);
	else
		MPI_Recv(NULL, 0, MPI_BYTE, 1, SIGNAL_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static double ping_pong(size_t size, uint64_t count)
{
	int peer = !rs_measure.rank;
	double start = rs_measure_now();

	while (count--) {
		if (peer)
			MPI_Send(rs_measure.out, size, MPI_BYTE, peer, 0, MPI_COMM_WORLD);
		MPI_Recv(rs_measure.in, size, MPI_BYTE, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		if (!peer)
			MPI_Send(rs_measure.out, size, MPI_BYTE, peer, 0, MPI_COMM_WORLD);
	}
	return rs_measure_now() - start;
}

static double stream(size_t size, uint64_t count)
{
	MPI_Request requests[RS_WINDOW];
	double start = rs_measure_now();

	while (count--) {
		for (int i = 0; i < RS_WINDOW; i++) {
			if (rs_measure.rank)
				MPI_Irecv(rs_measure.in, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD,
					  &requests[i]);
			else
				MPI_Isend(rs_measure.out, size, MPI_BYTE, 1, 0, MPI_COMM_WORLD,
					  &requests[i]);
		}
		MPI_Waitall(RS_WINDOW, requests, MPI_STATUSES_IGNORE);
		await_receiver();
	}
	return rs_measure_now() - start;
}

/* Each message matches the last receive in the queue. Posting the receives is not timed. */
static double deep(size_t size, uint64_t count)
{
	static MPI_Request requests[DEPTH];
	double took = 0;

	while (count--) {
		double start;

		for (int tag = 0; rs_measure.rank && tag < DEPTH; tag++)
			MPI_Irecv(rs_measure.in + tag * size, size, MPI_BYTE, 0, tag,
				  MPI_COMM_WORLD, &requests[tag]);
		await_receiver();
		start = rs_measure_now();
		if (rs_measure.rank)
			MPI_Waitall(DEPTH, requests, MPI_STATUSES_IGNORE);
		for (int tag = DEPTH - 1; !rs_measure.rank && tag >= 0; tag--)
			MPI_Send(rs_measure.out + tag * size, size, MPI_BYTE, 1, tag,
				 MPI_COMM_WORLD);
		await_receiver();
		took += rs_measure_now() - start;
	}
	return took;
}

static const struct rs_column columns[] = {
	{ "lat8", ping_pong, 8, 2, RS_MICROSECONDS, .receiver = 1 },
	{ "lat4k", ping_pong, 4 << 10, 2, RS_MICROSECONDS, .receiver = 1 },
	{ "lat64k", ping_pong, 64 << 10, 2, RS_MICROSECONDS, .receiver = 1 },
	{ "lat4m", ping_pong, 4 << 20, 2, RS_MICROSECONDS, .receiver = 1 },
	{ "rate8", stream, 8, RS_WINDOW, RS_MILLIONS_A_SECOND, .receiver = 1 },
	{ "bw64k", stream, 64 << 10, RS_WINDOW, RS_GIGABYTES_A_SECOND, .receiver = 1 },
	{ "bw1m", stream, 1 << 20, RS_WINDOW, RS_GIGABYTES_A_SECOND, .receiver = 1 },
	{ "deep", deep, 8, DEPTH, RS_MICROSECONDS, .receiver = 1 },
	{ 0 },
};

int main(int argc, char **argv)
{
	int rank, size;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	if (argc < 3 || size != 2)
		errx(2, "usage: mpirun -n 2 %s SECONDS COLUMN...", argv[0]);
	rs_measure_start(rank, agree);
	for (int i = 2; i < argc; i++)
		rs_measure_column(rs_measure_find(columns, argv[i]), strtod(argv[1], NULL));
	MPI_Finalize();
	return 0;
}
