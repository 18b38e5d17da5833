/*
 * witness.h: a sign in shared memory that a process still has its id and its address space.
 *
 * The sign is a robust futex of one thread's. The kernel clears it when that thread ends, which is
 * before its process can be reaped, or an exec can replace the memory. So others need no system
 * call to know. A sign that is not up says nothing.
 */
#ifndef RS_BASE_WITNESS_H
#define RS_BASE_WITNESS_H

#include <stdatomic.h>

#include "base/compiler.h"

/* It starts all zero. It holds the thread's id twice, so a stray store cannot put it up. */
struct rs_life_sign {
	_Atomic uint32_t futex;
	_Atomic uint32_t thread;
};

/* It starts all zero, and keeps one sign up at a time. */
struct rs_witness {
	struct robust_list_head *head;
	_Atomic uint32_t thread; /* 0 until one has sworn in, and if it is found to be gone */
};

/* On the thread, whose robust mutexes are no longer robust. It may fail, and then shows no sign. */
void rs_witness_swear_in(struct rs_witness *witness);

/* Once that thread has been joined. */
void rs_witness_destroy(struct rs_witness *witness);

/* Any thread may call these two, one at a time. The first returns whether it put the sign up. */
bool rs_witness_put_up(struct rs_witness *witness, struct rs_life_sign *sign);
void rs_witness_take_down(struct rs_witness *witness, struct rs_life_sign *sign);

static inline bool rs_life_sign_is_up(const struct rs_life_sign *sign)
{
	uint32_t futex = atomic_load(&sign->futex);

	return futex && futex == atomic_load(&sign->thread);
}

#endif
