/* bytes.h: buffers whose every byte can be checked, and seeded random numbers. */
#ifndef RS_RIG_BYTES_H
#define RS_RIG_BYTES_H

#include <sys/uio.h>

#include "runner.h"

#define RS_KIB ((size_t)1 << 10)
#define RS_MIB ((size_t)1 << 20)

/* One size that any link copies, and one that none buffers for a receiver. */
#define RS_SMALL ((size_t)40)
#define RS_LARGE (2 * RS_MIB + 13)

#define RS_BLANK 0xee

/*
 * Buffers are aligned to 64 bytes and last until the test, or the thread that made them, ends.
 * The bytes on either side of each are checked then.
 */
void *rs_bytes_blank(size_t size);

/* A buffer of bytes that do not repeat, and that differ from those of any other. */
void *rs_bytes_random(size_t size);

void *rs_bytes_copy(const void *bytes, size_t size);

/* The same @seed gives the same bytes, in any process. */
void rs_bytes_fill(void *bytes, size_t size, uint64_t seed);

void rs_bytes_expect(const void *bytes, const void *expected, size_t size);
void rs_bytes_expect_blank(const void *bytes, size_t size);

/* Cuts @size bytes into @count adjacent pieces of unequal length. */
void rs_bytes_cut(struct iovec *pieces, size_t count, void *bytes, size_t size);

/* Gives each of @count pieces a blank buffer of its own, for @size bytes in all. */
void rs_bytes_scatter(struct iovec *pieces, size_t count, size_t size);

/* Returns a buffer that holds the pieces one after the other. */
void *rs_bytes_gather(const struct iovec *pieces, size_t count);

void rs_bytes_free_all(void);

uint64_t rs_random_next(uint64_t *state);

static inline size_t rs_random_below(uint64_t *state, size_t limit)
{
	return rs_random_next(state) % limit;
}

#endif
