/* measure.c: times the columns of a benchmark that two pinned ranks run together. */
#include "measure.h"

#include <err.h>
#include <fcntl.h>
#include <math.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#define PAGE 4096
#define BATCHES 6
#define ROUND_TRIPS 100
#define PATIENCE 65536

struct rs_measure rs_measure;

void rs_measure_pin(int rank)
{
	/* Kept from the first call, because a later thread inherits what that one chose. */
	static cpu_set_t allowed;
	cpu_set_t chosen;
	int seen = 0;

	if (!CPU_COUNT(&allowed) && sched_getaffinity(0, sizeof(allowed), &allowed))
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

void rs_measure_start(int rank, size_t room, uint64_t (*agree)(uint64_t value))
{
	rs_measure_pin(rank);
	rs_measure.rank = rank;
	rs_measure.agree = agree;
	room = (room + PAGE - 1) / PAGE * PAGE;
	rs_measure.out = aligned_alloc(PAGE, 2 * room);
	if (!rs_measure.out)
		err(1, "aligned_alloc");
	rs_measure.in = rs_measure.out + room;
}

struct rs_column rs_measure_find(const struct rs_column *columns, const char *name)
{
	size_t length = strcspn(name, ":");

	for (; columns->name; columns++) {
		struct rs_column found = *columns;

		if (strlen(found.name) != length || strncmp(found.name, name, length) != 0)
			continue;
		found.name = name;
		if (name[length])
			found.size = columns->size ? 0 : strtoul(name + length + 1, NULL, 10);
		if (found.size)
			return found;
	}
	errx(1, "there is no column '%s'", name);
}

double rs_measure_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static atomic_int *map_line(const char *path)
{
	int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	void *line = MAP_FAILED;

	if (fd >= 0 && !ftruncate(fd, PAGE))
		line = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (line == MAP_FAILED)
		err(1, "%s", path);
	close(fd);
	return line;
}

static void await_turn(atomic_int *turn)
{
	unsigned int spins = 0;

	while (atomic_load_explicit(turn, memory_order_acquire) != rs_measure.rank) {
		if (++spins % PATIENCE == 0 && rs_measure.progress)
			rs_measure.progress();
	}
}

/* The line says whose turn it is. The fastest batch is one that nothing interrupted. */
double rs_measure_distance(void)
{
	const char *path = getenv("RIPSTOP_BENCH_LINE");
	static atomic_int *turn;
	double least = INFINITY;

	if (!path)
		return 0;
	turn = turn ?: map_line(path);
	for (int batch = 0; batch < BATCHES; batch++) {
		double start = rs_measure_now(), took;

		for (int i = 0; i < ROUND_TRIPS; i++) {
			await_turn(turn);
			atomic_store_explicit(turn, !rs_measure.rank, memory_order_release);
		}
		took = rs_measure_now() - start;
		least = MIN(least, took);
	}
	return least * 1e9 / (2 * ROUND_TRIPS);
}

static void reset_buffers(size_t size)
{
	size_t done;

	for (done = 0; done < size && done < RS_PERIOD; done++)
		rs_measure.out[done] = (char)(1 + done);
	for (; done < size; done *= 2)
		memcpy(rs_measure.out + done, rs_measure.out, MIN(done, size - done));
	memset(rs_measure.in, 0, size);
	rs_measure.offset = 0;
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
	if (column->unit == RS_PERCENT)
		return seconds_each * 100;
	return (double)column->size / 1e9 / seconds_each;
}

void rs_measure_column(const struct rs_column *column, double seconds)
{
	uint64_t count;
	double transfers, took, before, after;

	reset_buffers(column->size + column->spare);
	rs_measure.agree(0);
	before = rs_measure_distance();
	count = warm_up(column, seconds);
	took = column->run(column->size, count);
	rs_measure.agree(0);
	after = rs_measure_distance();
	if (rs_measure.rank == column->receiver &&
	    memcmp(rs_measure.in + rs_measure.offset, rs_measure.out + rs_measure.offset,
		   column->size) != 0)
		errx(1, "%s: the data arrived damaged", column->name);
	if (rs_measure.rank)
		return;
	transfers = (double)count * column->transfers;
	printf("result %s %g %.0f", column->name, in_unit(column, took / transfers),
	       transfers * (double)column->size);
	if (before > 0)
		printf(" %.0f %.0f", before, after);
	putchar('\n');
	fflush(stdout);
}
