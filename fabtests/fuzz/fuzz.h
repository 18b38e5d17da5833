/*
 * fuzz.h: what every target has: an input to draw on, a way to fail, and goals.
 *
 * An input is a script. One that runs out goes on as zeros, which ask for what is well formed.
 */
#ifndef FUZZ_FUZZ_H
#define FUZZ_FUZZ_H

#include <stdlib.h>
#include <string.h>

#include "base/compiler.h"

/* Each target defines these. Its corpus has to reach each of its goals, which end with NULL. */
void fuzz_run(void);
extern const char fuzz_name[];
extern const char *const fuzz_goals[];

/* Notes that @goal was reached, if @condition holds and the target has that goal. */
void fuzz_reach(bool condition, const char *goal);

_Noreturn void fuzz_fail(const char *format, ...) RS_PRINTF(1);
#define fuzz_check(condition, ...) ((condition) ? (void)0 : fuzz_fail(__VA_ARGS__))

size_t fuzz_left(void);
uint8_t fuzz_byte(void);
void fuzz_fill(void *bytes, size_t length);

/* Any number, but most often a small one, a power of two, or one just below zero. */
uint64_t fuzz_number(void);

/* Up to @limit bytes of the input, in a block of just that size, which the caller frees. */
void *fuzz_block(size_t limit, size_t *length);

static inline bool fuzz_rarely(void)
{
	return fuzz_byte() >= 224;
}

/* Mostly @right, and else something beside it. */
static inline uint64_t fuzz_near(uint64_t right)
{
	return fuzz_rarely() ? right + fuzz_number() : right;
}

#define fuzz_pick(array) ((array)[fuzz_byte() % rs_count_of(array)])

/* Reads them all, so that AddressSanitizer sees it. */
void fuzz_touch(const void *bytes, size_t length);

#endif
