/* mpi.c: the patterns of traffic that are timed between two MPI ranks. */
#include <err.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "measure.h"

#define DEPTH 8192
#define SIGNAL_TAG DEPTH
#define BYSTANDER 2
#define BYSTANDER_NAP 50000 /* microseconds */
#define LINE 64
#define NEIGHBOURS 12
#define WORK_STEPS 100000 /* about 0.1 ms */
/* Both ranks' buffers together are several times any cache. */
#define COLD_BYTES (128 << 20)
/* Two odd offsets that hold the same part of the pattern, and lie differently in a line. */
#define ODD_IN 3
#define ODD_OUT (ODD_IN + 2 * RS_PERIOD)

/* Without the bystander, if there is one. */
static MPI_Comm pair;

static uint64_t agree(uint64_t value)
{
	MPI_Barrier(pair);
	MPI_Bcast(&value, 1, MPI_UINT64_T, 0, pair);
	return value;
}

static void progress(void)
{
	int found;

	MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
}

static void give(const char *out, size_t size, int tag)
{
	MPI_Send(out, size, MPI_BYTE, !rs_measure.rank, tag, MPI_COMM_WORLD);
}

static void take(char *in, size_t size, int tag)
{
	MPI_Recv(in, size, MPI_BYTE, !rs_measure.rank, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* Rank 0 waits until rank 1 has come this far. */
static void await_receiver(void)
{
	if (rs_measure.rank)
		give(NULL, 0, SIGNAL_TAG);
	else
		take(NULL, 0, SIGNAL_TAG);
}

static double bounce(const char *out, char *in, size_t size, uint64_t count)
{
	double start = rs_measure_now();

	while (count--) {
		if (!rs_measure.rank)
			give(out, size, 0);
		take(in, size, 0);
		if (rs_measure.rank)
			give(out, size, 0);
	}
	return rs_measure_now() - start;
}

static double ping_pong(size_t size, uint64_t count)
{
	return bounce(rs_measure.out, rs_measure.in, size, count);
}

static double standing(size_t size, uint64_t count)
{
	MPI_Request request;
	double took;

	MPI_Irecv(NULL, 0, MPI_BYTE, MPI_ANY_SOURCE, SIGNAL_TAG, MPI_COMM_WORLD, &request);
	took = ping_pong(size, count);
	give(NULL, 0, SIGNAL_TAG);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	return took;
}

static double unaligned(size_t size, uint64_t count)
{
	rs_measure.offset = ODD_IN;
	return bounce(rs_measure.out + ODD_OUT, rs_measure.in + ODD_IN, size, count);
}

/* A prime stride visits every slot before it repeats one, and is too long for a prefetcher. */
static double cold(size_t size, uint64_t count)
{
	size_t slot = roundup(size, LINE), slots = 1 + COLD_BYTES / slot;
	double start = rs_measure_now();

	while (count--) {
		size_t at = (rs_measure.offset / slot + 15485863) % slots * slot;

		if (!rs_measure.rank)
			give(rs_measure.out + at, size, 0);
		take(rs_measure.in + at, size, 0);
		if (rs_measure.rank)
			give(rs_measure.out + at, size, 0);
		rs_measure.offset = at;
	}
	return rs_measure_now() - start;
}

/* Writing every byte before its send, and reading it after its receive, are timed too. */
static double fresh(size_t size, uint64_t count)
{
	char *in = rs_measure.in;
	double start = rs_measure_now();

	while (count--) {
		char value = (char)(1 + count % 100);

		if (!rs_measure.rank)
			give(memset(rs_measure.out, value, size), size, 0);
		take(in, size, 0);
		if (in[0] != value || memcmp(in, in + 1, size - 1) != 0)
			errx(1, "fresh data arrived damaged");
		if (rs_measure.rank)
			give(memset(rs_measure.out, value, size), size, 0);
	}
	return rs_measure_now() - start;
}

static double both_ways(size_t size, uint64_t count)
{
	int peer = !rs_measure.rank;
	double start = rs_measure_now();

	while (count--)
		MPI_Sendrecv(rs_measure.out, size, MPI_BYTE, peer, 0, rs_measure.in, size, MPI_BYTE,
			     peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	return rs_measure_now() - start;
}

/* A fixed amount, so that time which is taken from the rank counts. */
static void work(void)
{
	static volatile uint64_t state = 1;
	uint64_t value = state;

	for (int step = 0; step < WORK_STEPS; step++)
		value = value * value + 1;
	state = value;
}

static void work_for(int units)
{
	while (units--)
		work();
}

static double working(size_t size, uint64_t count)
{
	int peer = !rs_measure.rank;
	double start = rs_measure_now();

	while (count--) {
		MPI_Request requests[2];

		MPI_Irecv(rs_measure.in, size, MPI_BYTE, peer, 0, MPI_COMM_WORLD, &requests[0]);
		MPI_Isend(rs_measure.out, size, MPI_BYTE, peer, 0, MPI_COMM_WORLD, &requests[1]);
		work();
		MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
	}
	return rs_measure_now() - start;
}

/* Rank 1 can start its work only once it has both messages. */
static double wavefront(size_t size, uint64_t count)
{
	double start = rs_measure_now();

	while (count--) {
		for (int i = 0; i < 2; i++) {
			if (rs_measure.rank)
				take(rs_measure.in, size, 0);
			else
				give(rs_measure.out, size, 0);
		}
		work();
		await_receiver();
	}
	return rs_measure_now() - start;
}

/* As in a halo exchange with uneven loads: rank 1 is still at work when its messages come. */
static double uneven(size_t size, uint64_t count)
{
	MPI_Request requests[2 * NEIGHBOURS];
	double start = rs_measure_now();

	while (count--) {
		for (int i = 0; i < NEIGHBOURS; i++)
			MPI_Irecv(rs_measure.in, size, MPI_BYTE, !rs_measure.rank, 0,
				  MPI_COMM_WORLD, &requests[i]);
		work_for(rs_measure.rank ? 100 : 60);
		for (int i = 0; i < NEIGHBOURS; i++) {
			MPI_Isend(rs_measure.out, size, MPI_BYTE, !rs_measure.rank, 0,
				  MPI_COMM_WORLD, &requests[NEIGHBOURS + i]);
			work_for(rs_measure.rank ? 0 : 2);
		}
		MPI_Waitall(2 * NEIGHBOURS, requests, MPI_STATUSES_IGNORE);
	}
	return rs_measure_now() - start;
}

/* An empty message follows each one, and the receive is posted only when that has come. */
static double early(size_t size, uint64_t count)
{
	double start = rs_measure_now();

	for (uint64_t turn = 0; turn < 2 * count; turn++) {
		MPI_Request request;

		if ((int)(turn % 2) == rs_measure.rank) {
			MPI_Isend(rs_measure.out, size, MPI_BYTE, !rs_measure.rank, 0,
				  MPI_COMM_WORLD, &request);
			give(NULL, 0, SIGNAL_TAG);
			MPI_Wait(&request, MPI_STATUS_IGNORE);
		} else {
			take(NULL, 0, SIGNAL_TAG);
			take(rs_measure.in, size, 0);
		}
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

/* Nothing holds the sender back, so it runs ahead of its receiver. */
static double run_ahead(size_t size, uint64_t count, bool probes)
{
	double start = rs_measure_now();

	for (uint64_t i = 0; i < count * RS_WINDOW; i++) {
		if (rs_measure.rank && probes)
			MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		if (rs_measure.rank)
			take(rs_measure.in, size, 0);
		else
			give(rs_measure.out, size, 0);
	}
	await_receiver();
	return rs_measure_now() - start;
}

static double blocking(size_t size, uint64_t count)
{
	return run_ahead(size, count, false);
}

static double probed(size_t size, uint64_t count)
{
	return run_ahead(size, count, true);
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
			give(rs_measure.out + tag * size, size, tag);
		await_receiver();
		took += rs_measure_now() - start;
	}
	return took;
}

/* Rank 0 sleeps for @nap between posting and waiting. Adds to @slept what that really took. */
static double receive_asleep(size_t size, double nap, double *slept)
{
	MPI_Request request;
	double start;

	MPI_Barrier(pair);
	start = rs_measure_now();
	if (rs_measure.rank) {
		give(rs_measure.out, size, 0);
		return 0;
	}
	MPI_Irecv(rs_measure.in, size, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
	if (slept) {
		*slept -= rs_measure_now();
		usleep((useconds_t)(nap * 1e6));
		*slept += rs_measure_now();
	}
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	return rs_measure_now() - start;
}

/* As IMB-NBC defines it: the time saved, as a share of the shorter of the transfer and the wait. */
static double overlap(size_t size, uint64_t count)
{
	double plain = 0, slept = 0, together = 0;

	for (uint64_t i = 0; i < count; i++)
		plain += receive_asleep(size, 0, NULL);
	for (uint64_t i = 0; i < count; i++)
		together += receive_asleep(size, plain / (double)count, &slept);
	if (rs_measure.rank)
		return 0;
	return (double)count * MAX(0, MIN(1, (plain + slept - together) / MIN(plain, slept)));
}

/* It spans both buffers. The memory is the program's, so that no MPI can simply share it. */
static MPI_Win open_window(size_t size)
{
	MPI_Win window;

	MPI_Win_create(rs_measure.out, rs_measure.in + size - rs_measure.out, 1, MPI_INFO_NULL,
		       pair, &window);
	return window;
}

/* Rank 0 flushes each operation, while rank 1 waits for it to free the window. */
static double access_window(size_t size, uint64_t count, bool puts)
{
	MPI_Win window = open_window(size);
	double start, took;

	MPI_Win_lock_all(0, window);
	start = rs_measure_now();
	while (!rs_measure.rank && count--) {
		if (puts)
			MPI_Put(rs_measure.out, size, MPI_BYTE, 1, rs_measure.in - rs_measure.out,
				size, MPI_BYTE, window);
		else
			MPI_Get(rs_measure.in, size, MPI_BYTE, 1, 0, size, MPI_BYTE, window);
		MPI_Win_flush(1, window);
	}
	took = rs_measure_now() - start;
	MPI_Win_unlock_all(window);
	MPI_Win_free(&window);
	return took;
}

static double put(size_t size, uint64_t count)
{
	return access_window(size, count, true);
}

static double get(size_t size, uint64_t count)
{
	return access_window(size, count, false);
}

static double beside(size_t size, uint64_t count)
{
	MPI_Win window = open_window(size);
	double took = ping_pong(size, count);

	MPI_Win_free(&window);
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
	{ "deep", deep, 8, DEPTH, RS_MICROSECONDS, .receiver = 1, .spare = 8 * DEPTH },
	{ "lat", ping_pong, 0, 2, RS_MICROSECONDS, .receiver = 1 },
	{ "bw", stream, 0, RS_WINDOW, RS_GIGABYTES_A_SECOND, .receiver = 1 },
	{ "cold", cold, 0, 2, RS_MICROSECONDS, .receiver = 1, .spare = COLD_BYTES },
	{ "unaligned", unaligned, 0, 2, RS_MICROSECONDS, .receiver = 1, .spare = ODD_OUT },
	{ "fresh", fresh, 0, 2, RS_MICROSECONDS, .receiver = 1 },
	{ "standing", standing, 0, 2, RS_MICROSECONDS, .receiver = 1 },
	{ "both", both_ways, 0, 1, RS_MICROSECONDS, .receiver = 1 },
	{ "early", early, 0, 2, RS_MICROSECONDS, .receiver = 1 },
	{ "blocking", blocking, 0, RS_WINDOW, RS_MICROSECONDS, .receiver = 1 },
	{ "probed", probed, 0, RS_WINDOW, RS_MICROSECONDS, .receiver = 1 },
	{ "working", working, 0, 1, RS_MICROSECONDS, .receiver = 1 },
	{ "wavefront", wavefront, 0, 1, RS_MICROSECONDS, .receiver = 1 },
	{ "uneven", uneven, 0, 1, RS_MICROSECONDS, .receiver = 1 },
	{ "put", put, 0, 1, RS_MICROSECONDS, .receiver = 1 },
	{ "get", get, 0, 1, RS_MICROSECONDS, .receiver = 0 },
	{ "beside", beside, 0, 2, RS_MICROSECONDS, .receiver = 1 },
	{ "overlap", overlap, 0, 1, RS_PERCENT, .receiver = 0 },
	{ 0 },
};

/* A third rank talks to both others once, and then leaves them the cores until they are done. */
static void meet(int rank)
{
	char out[BYSTANDER + 1] = { 0 }, in[BYSTANDER + 1];

	MPI_Alltoall(out, 1, MPI_BYTE, in, 1, MPI_BYTE, MPI_COMM_WORLD);
	MPI_Comm_split(MPI_COMM_WORLD, rank == BYSTANDER, rank, &pair);
}

static void part(int rank)
{
	MPI_Request request;

	MPI_Comm_free(&pair);
	MPI_Ibarrier(MPI_COMM_WORLD, &request);
	for (int done = 0; !done; MPI_Test(&request, &done, MPI_STATUS_IGNORE)) {
		if (rank == BYSTANDER)
			usleep(BYSTANDER_NAP);
	}
}

static void measure(int rank, double seconds, char **names)
{
	struct rs_column column;
	size_t room = 0;

	for (char **name = names; *name; name++) {
		column = rs_measure_find(columns, *name);
		room = MAX(room, column.size + column.spare);
	}
	rs_measure_start(rank, room, agree);
	rs_measure.progress = progress;
	for (char **name = names; *name; name++) {
		column = rs_measure_find(columns, *name);
		rs_measure_column(&column, seconds);
	}
}

int main(int argc, char **argv)
{
	int rank, size;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	if (argc < 3 || size < 2 || size > BYSTANDER + 1)
		errx(2, "usage: mpirun -n 2|3 %s SECONDS COLUMN...", argv[0]);
	pair = MPI_COMM_WORLD;
	if (size > BYSTANDER)
		meet(rank);
	if (rank != BYSTANDER)
		measure(rank, strtod(argv[1], NULL), argv + 2);
	if (size > BYSTANDER)
		part(rank);
	MPI_Finalize();
	return 0;
}
