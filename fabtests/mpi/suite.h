/* suite.h: what the cases of the MPI test program have in common. */
#ifndef RS_SUITE_H
#define RS_SUITE_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A case has one of the two functions. A table of cases ends with an empty one. */
struct rs_case {
	const char *name;
	/* Called once on every rank. */
	void (*together)(void);
	/* Called on both ranks of every pair, with @sending true on one. */
	void (*paired)(int peer, bool sending);
};

/* clang-format off */
#define RS_TOGETHER(function) { .name = #function, .together = (function) }
#define RS_PAIRED(function) { .name = #function, .paired = (function) }
/* clang-format on */

extern const struct rs_case rs_point_cases[], rs_matching_cases[], rs_datatype_cases[],
	rs_collective_cases[], rs_flood_cases[], rs_thread_cases[], rs_window_cases[],
	rs_service_cases[];

#define RS_MOST_RANKS 64

struct rs_world {
	/* A copy of MPI_COMM_WORLD that serves one case only. */
	MPI_Comm comm;
	int rank, size;
	/* The neighbours in a ring. */
	int next, previous;
	/* RIPSTOP_TEST_LONG is set. */
	bool thorough;
	const char *program;
};

extern struct rs_world rs_world;

/* Says what is wrong and ends the job. */
_Noreturn void rs_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

void rs_expect_equal(long long got, long long wanted, const char *text, const char *file, int line);
#define RS_EQUAL(got, wanted) rs_expect_equal(got, wanted, #got, __FILE__, __LINE__)

void rs_expect_status(const MPI_Status *status, int source, int tag, int bytes);

/* Returns on the rank that is not @from once @from has called it too. Uses tag RS_SIGNAL_TAG. */
#define RS_SIGNAL_TAG 32000
void rs_signal(int peer, bool from);

/* The body of a process that MPI_Comm_spawn started. */
void rs_spawned_child(MPI_Comm parent);

/* Message sizes around every likely threshold, in rising order. The list ends with -1. */
const int *rs_sizes(void);

/* A few sizes, from empty to large, each likely to take another protocol. */
#define RS_KINDS 8
extern const int rs_kind_size[RS_KINDS];

/* The pattern of a @seed differs from every other, and from itself at any other offset. */
void rs_pattern_fill(void *data, size_t size, uint64_t seed);
void rs_pattern_check(const void *data, size_t size, uint64_t seed);

/* Buffers are misaligned and have guard bytes at both ends. A blank one is all guard bytes. */
char *rs_buffer_blank(size_t size);
char *rs_buffer_filled(size_t size, uint64_t seed);
/* Checks the guards, wipes the data so that a late read shows, and frees the buffer. */
void rs_buffer_free(char *buffer);
/* Frees a buffer that must hold @size bytes of the pattern, and be blank after them. */
void rs_buffer_check(char *buffer, size_t size, uint64_t seed);

/* A blocking send of a pattern, and a receive that checks one, its status included. */
void rs_send(int peer, int tag, int size, uint64_t seed);
void rs_receive(int peer, int tag, int size, uint64_t seed);

/* Nonblocking transfers of patterns, which are completed and checked together. */
struct rs_batch {
	int count;
	MPI_Request *requests;
	struct rs_transfer *transfers;
};

struct rs_batch rs_batch_open(int capacity);
void rs_batch_send(struct rs_batch *batch, int peer, int tag, int size, uint64_t seed);
/* @peer and @tag may be wildcards. */
void rs_batch_receive(struct rs_batch *batch, int peer, int tag, int size, uint64_t seed);
void rs_batch_finish(struct rs_batch *batch);

#endif
