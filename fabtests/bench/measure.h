/* measure.h: times the columns of a benchmark that two pinned ranks run together. */
#ifndef RS_MEASURE_H
#define RS_MEASURE_H

#include <stddef.h>
#include <stdint.h>

#define RS_WINDOW 64
#define RS_LARGEST (4 << 20)

enum rs_unit {
	RS_MICROSECONDS,
	RS_MILLIONS_A_SECOND,
	RS_GIGABYTES_A_SECOND,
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
};

struct rs_measure {
	int rank;
	/* RS_LARGEST bytes each, in one allocation. @out holds the same pattern on both ranks. */
	char *out, *in;
	/* A barrier that returns rank 0's @value on both ranks. */
	uint64_t (*agree)(uint64_t value);
};

extern struct rs_measure rs_measure;

/* Pins the caller to a core by its rank, and makes the buffers. */
void rs_measure_start(int rank, uint64_t (*agree)(uint64_t value));

/* Finds @name in a table that ends with an empty column, or exits. */
const struct rs_column *rs_measure_find(const struct rs_column *columns, const char *name);

/* Warms up, measures for about @seconds, and prints "result NAME VALUE BYTES-MOVED" on rank 0. */
void rs_measure_column(const struct rs_column *column, double seconds);

double rs_measure_now(void);

#endif
