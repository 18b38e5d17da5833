/* allocator.h: calloc() and realloc() that fail on request, in a test linked to wrap them. */
#ifndef RS_UNIT_ALLOCATOR_H
#define RS_UNIT_ALLOCATOR_H

#include <stdbool.h>

/* Lets @successes more allocations succeed, and then fails them all. */
void allocator_fail_after(unsigned int successes);

/* Lets all succeed again. Returns whether any had failed. */
bool allocator_restore(void);

#endif
