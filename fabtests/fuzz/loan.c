/* loan.c: filling, poisoning and checking lent memory. */
#include "loan.h"

#include <sanitizer/asan_interface.h>

#define BLANK 0xc5

static struct loan *newest;

static bool is_blank(const uint8_t *bytes, size_t length)
{
	return !length || (bytes[0] == BLANK && !memcmp(bytes, bytes + 1, length - 1));
}

struct loan *loan_make(size_t length, bool writable)
{
	struct loan *loan = malloc(sizeof(*loan));
	uint8_t *block = memset(malloc(length + 2 * LOAN_GUARD), BLANK, length + 2 * LOAN_GUARD);

	*loan = (struct loan){ block + LOAN_GUARD, length, writable, .older = newest };
	ASAN_POISON_MEMORY_REGION(block, LOAN_GUARD);
	ASAN_POISON_MEMORY_REGION(loan->bytes + length, LOAN_GUARD);
	return newest = loan;
}

bool loan_has_changed(const struct loan *loan)
{
	return !loan->returned && !is_blank(loan->bytes, loan->length);
}

void loan_take_back(struct loan *loan)
{
	if (!loan || loan->returned)
		return;
	fuzz_check(loan->writable || !loan_has_changed(loan), "read-only memory has changed");
	memset(loan->bytes, BLANK, loan->length);
	ASAN_POISON_MEMORY_REGION(loan->bytes, loan->length);
	loan->returned = true;
}

bool loan_covers(const void *bytes, size_t length, bool writes)
{
	for (const struct loan *loan = newest; loan; loan = loan->older) {
		uintptr_t offset = (uintptr_t)bytes - (uintptr_t)loan->bytes;

		if (offset <= loan->length && length <= loan->length - offset)
			return !loan->returned && (loan->writable || !writes);
	}
	return false;
}

bool loan_is_near(const void *byte)
{
	for (const struct loan *loan = newest; loan; loan = loan->older) {
		if ((uintptr_t)byte - (uintptr_t)(loan->bytes - LOAN_GUARD) <
		    loan->length + 2 * LOAN_GUARD)
			return true;
	}
	return false;
}

void loan_settle_all(void)
{
	while (newest) {
		struct loan *loan = newest;
		uint8_t *block = loan->bytes - LOAN_GUARD;

		loan_take_back(loan);
		ASAN_UNPOISON_MEMORY_REGION(block, loan->length + 2 * LOAN_GUARD);
		fuzz_check(is_blank(block, loan->length + 2 * LOAN_GUARD),
			   "a byte has changed outside what was granted, or after the grant");
		newest = loan->older;
		free(block);
		free(loan);
	}
}
