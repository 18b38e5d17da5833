/* measure.c: times the columns of a benchmark that two pinned ranks run together. */
#include "measure.h"

#include <err.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

struct rs_measure rs_measure;

static void pin(int rank)
{
	cpu_set_t allowed, chosen;
	int seen = 0;

	if (sched_getaffinity(0, sizeof(allowed), &allowed))
		err(1, "sched_getaffinity");
	if (CPU_COUNT(&allowed) < 2)
		errx(1, "the benchmark needs two cores");
	CPU_ZERO(&chosen);
	for (int core = 0; core < CPU_SETSIZE; core++) {
		if (CPU_ISSET(core, &allowed) && seen++ == rank)
			CPU_SET(core, &chosen);
	}
	if (sched_setaffinity(0, sizeof(chosen), &chosen))
		err(1, "sched_setaffinity");
}

void rs_measure_start(int rank, uint64_t (*agree)(uint64_t value))
{
	pin(rank);
	rs_measure.rank = rank;
	rs_measure.agree = agree;
	rs_measure.out = aligned_alloc(4096, 2 * RS_LARGEST);
	if (!rs_measure.out)
		err(1, "aligned_alloc");
	rs_measure.in = rs_measure.out + RS_LARGEST;
	for (size_t i = 0; i < RS_LARGEST; i++)
		rs_measure.out[i] = (char)(1 + i % 251);
}

const struct rs_column *rs_measure_find(const struct rs_column *columns, const char *name)
{
	for (; columns->name; columns++) {
		if (!strcmp(columns->name, name))
			return columns;
	}
	errx(1, "there is no column '%s'", name);
}

double rs_measure_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Runs ever more steps, until they fill a fifth of @seconds. Returns how many would fill it all. */
static uint64_t warm_up(const struct rs_column *column, double seconds)
{
	uint64_t enough = 0;

	/* The first step may have to connect, which says nothing of the others. */
	column->run(column->size, 1);
	for (uint64_t count = 1; !enough; count *= 2) {
		double start = rs_measure_now(), took;

		column->run(column->size, count);
		took = rs_measure_now() - start;
		if (took >= seconds / 5)
			enough = 1 + (uint64_t)((double)count * seconds / took);
		enough = rs_measure.agree(enough);
	}
	return enough;
}

static double in_unit(const struct rs_column *column, double seconds_each)
{
	if (column->unit == RS_MICROSECONDS)
		return seconds_each * 1e6;
	if (column->unit == RS_MILLIONS_A_SECOND)
		return 1e-6 / seconds_each;
	return (double)column->size / 1e9 / seconds_each;
}

void rs_measure_column(const struct rs_column *column, double seconds)
{
	uint64_t count;
	double transfers, took;

	memset(rs_measure.in, 0, column->size);
	rs_measure.agree(0);
	count = warm_up(column, seconds);
	took = column->run(column->size, count);
	rs_measure.agree(0);
	if (rs_measure.rank == column->receiver &&
	    memcmp(rs_measure.in, rs_measure.out, column->size) != 0)
		errx(1, "%s: the data arrived damaged", column->name);
	if (rs_measure.rank)
		return;
	transfers = (double)count * column->transfers;
	printf("result %s %g %.0f\n", column->name, in_unit(column, took / transfers),
	       transfers * (double)column->size);
	fflush(stdout);
}
