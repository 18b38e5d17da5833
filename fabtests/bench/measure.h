/* measure.h: times the columns of a benchmark that two pinned ranks run together. */
#ifndef RS_MEASURE_H
#define RS_MEASURE_H

#include <stddef.h>
#include <stdint.h>

#define RS_WINDOW 64
/* The pattern in rs_measure.out repeats after so many bytes. */
#define RS_PERIOD 251

enum rs_unit {
	RS_MICROSECONDS,
	RS_MILLIONS_A_SECOND,
	RS_GIGABYTES_A_SECOND,
	/* @run returns the sum of its steps' shares, in place of seconds. */
	RS_PERCENT,
};

struct rs_column {
	const char *name;
	/* Both ranks run @count steps. Returns the seconds that they took, as rank 0 saw them. */
	double (*run)(size_t size, uint64_t count);
	size_t size;
	/* How many transfers of @size bytes one step makes. */
	unsigned int transfers;
	enum rs_unit unit;
	/* The rank whose rs_measure.in must equal rs_measure.out afterwards, or -1. */
	int receiver;
	/* The libfabric capabilities that it needs. */
	uint64_t caps;
	/* The bytes of each buffer that it uses beyond @size. */
	size_t spare;
};

struct rs_measure {
	int rank;
	/* In one allocation, @out first. A column finds the same pattern there on both ranks. */
	char *out, *in;
	/* Where in the buffers a column's last transfer lay. */
	size_t offset;
	/* A barrier that returns rank 0's @value on both ranks. */
	uint64_t (*agree)(uint64_t value);
	/* Lets the library work, if there is one: the other rank may still be in @agree. */
	void (*progress)(void);
};

extern struct rs_measure rs_measure;

/* Pins the calling thread to the first or second of the cores that it may use. */
void rs_measure_pin(int rank);

/* Pins the caller, and makes buffers of at least @room bytes each. */
void rs_measure_start(int rank, size_t room, uint64_t (*agree)(uint64_t value));

/*
 * Finds @name in a table that ends with an empty column, or exits. A column that has no size
 * there is named with one: "NAME:BYTES".
 */
struct rs_column rs_measure_find(const struct rs_column *columns, const char *name);

/*
 * Both ranks call it. Returns the nanoseconds in which a cache line crosses between their cores,
 * through the file that RIPSTOP_BENCH_LINE names; or 0 if it names none.
 */
double rs_measure_distance(void);

/*
 * Warms up, measures for about @seconds, and prints "result NAME VALUE BYTES-MOVED" on rank 0. The
 * distances before and after follow, if they are known.
 */
void rs_measure_column(const struct rs_column *column, double seconds);

double rs_measure_now(void);

#endif
