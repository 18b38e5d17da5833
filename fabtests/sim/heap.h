/*
 * heap.h: malloc() and its kin, wrapped by the linker, so that each block has an owner.
 *
 * That shows a leak or unbounded growth, and lets a simulated process die with all that it holds.
 */
#ifndef SIM_HEAP_H
#define SIM_HEAP_H

#include "base/list.h"

struct sim_account {
	struct rs_list blocks;
	size_t bytes;
	size_t peak;
	int starved; /* unless it is 0, malloc() fails for its owner */
};

void sim_account_init(struct sim_account *account);

/* Frees all its blocks. */
void sim_account_clear(struct sim_account *account);

/* Makes @account the owner of what malloc() returns from now on. */
void sim_account_switch(struct sim_account *account);

/* Returns a block that is not cleared, and that free() takes. */
void *sim_account_allocate(struct sim_account *account, size_t size);

#endif
