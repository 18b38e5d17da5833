/*
 * loan.h: memory that is lent to the provider, between guards.
 *
 * A change of any byte that was not lent for writing fails the run. Under AddressSanitizer, so does
 * reading a guard, or a loan that was taken back.
 */
#ifndef FUZZ_LOAN_H
#define FUZZ_LOAN_H

#include "fuzz.h"

#define LOAN_GUARD 64

struct loan {
	uint8_t *bytes; /* there is a guard before and after */
	size_t length;
	bool writable;
	bool returned;
	struct loan *older;
};

struct loan *loan_make(size_t length, bool writable);
bool loan_has_changed(const struct loan *loan);

/* Does nothing for NULL, or the second time. */
void loan_take_back(struct loan *loan);

/* Whether the range lies within one loan that is still out, and that allows it. */
bool loan_covers(const void *bytes, size_t length, bool writes);

/* Whether that byte belongs to a loan or to its guards, taken back or not. */
bool loan_is_near(const void *byte);

/* At the end of a run: checks them all, and frees them. */
void loan_settle_all(void);

#endif
