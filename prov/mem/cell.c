/* cell.c: the locks for cells that the processor cannot update atomically. */
#include "mem/cell.h"

#include <sched.h>
#include <stdatomic.h>

#define STRIPES 64
#define SPINS_BEFORE_YIELD 128

/* They belong to the process, because any two domains may register the same memory. */
static struct {
	_Alignas(RS_CACHE_LINE) atomic_bool held;
} stripes[STRIPES];

static atomic_bool *lock(const void *cell)
{
	/* Only the place within a page counts, so all mappings of one cell get the same lock. */
	atomic_bool *held = &stripes[(uintptr_t)cell / RS_CACHE_LINE % STRIPES].held;

	for (unsigned int spins = 1; atomic_exchange(held, true); spins++) {
		rs_relax();
		/* The holder may be waiting for this core. */
		if (spins % SPINS_BEFORE_YIELD == 0)
			sched_yield();
	}
	return held;
}

void rs_cell_load_locked_(const void *cell, void *value, size_t size)
{
	atomic_bool *held = lock(cell);

	memcpy(value, cell, size);
	atomic_store(held, false);
}

bool rs_cell_swap_locked_(void *cell, void *expected, const void *desired, size_t size)
{
	atomic_bool *held = lock(cell);
	bool equal = !memcmp(cell, expected, size);

	if (equal)
		memcpy(cell, desired, size);
	else
		memcpy(expected, cell, size);
	atomic_store(held, false);
	return equal;
}
