/* allocator.c: the wrappers that make allocations fail. */
#include "allocator.h"

#include <errno.h>
#include <stddef.h>

void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *memory, size_t size);

static bool limited;
static bool failed;
static unsigned int successes_left;

void allocator_fail_after(unsigned int successes)
{
	limited = true;
	failed = false;
	successes_left = successes;
}

bool allocator_restore(void)
{
	limited = false;
	return failed;
}

static bool may_allocate(void)
{
	if (!limited)
		return true;
	if (successes_left) {
		successes_left--;
		return true;
	}
	failed = true;
	errno = ENOMEM;
	return false;
}

void *__wrap_calloc(size_t count, size_t size)
{
	return may_allocate() ? __real_calloc(count, size) : NULL;
}

void *__wrap_realloc(void *memory, size_t size)
{
	return may_allocate() ? __real_realloc(memory, size) : NULL;
}
