/*
 * lock.h: an engine's lock, which can be biased towards the data path.
 *
 * Under FI_THREAD_DOMAIN only one data call runs at a time, so it needs protection only from the
 * keeper and from control calls, which are rare. It announces itself with a plain store. They
 * revoke the bias and pay for both sides with membarrier(2); the next data call restores it.
 *
 * Many programs ask for more, and then make nearly all their calls from one thread. The first
 * thread to make a long streak of data calls becomes the favourite, and has the bias whenever it
 * has such a streak. No other can succeed it: it may be about to announce itself at any time.
 */
#ifndef RS_ENGINE_LOCK_H
#define RS_ENGINE_LOCK_H

#include <stdatomic.h>

#include "base/compiler.h"
#include "base/thread.h"

/* So many calls save more than the revocation costs that ends them. */
#define RS_LOCK_STREAK 8192

struct rs_lock {
	atomic_bool inside;  /* a data call holds it through the bias */
	atomic_bool revoked; /* always, if it cannot be biased */
	bool biased_for_all; /* it can be, and data calls come one at a time */
	bool by_mutex;	     /* a data call holds it so */
	atomic_uint waiters;
	atomic_uintptr_t favourite; /* 0 until there is one */
	bool can_bias;
	unsigned int streak;
	uintptr_t last_caller;
	pthread_mutex_t mutex;
};

/* Where membarrier(2) is denied, it is a plain mutex whatever @serial_callers says. */
void rs_lock_init(struct rs_lock *lock, bool serial_callers);
void rs_lock_destroy(struct rs_lock *lock);

/* For any thread at any time. */
void rs_lock_acquire(struct rs_lock *lock);
void rs_lock_release(struct rs_lock *lock);

/* Whether someone holds it at this moment: a hint, which costs the holder nothing. */
bool rs_lock_is_busy(struct rs_lock *lock);

/* Without the lock, for one who would take it back at once: a mutex lets waiters starve. */
void rs_lock_let_others_in(struct rs_lock *lock);

/* For data calls. If this fails it has done nothing, and rs_lock_enter_slowly() takes the lock. */
RS_INLINE bool rs_lock_try_enter(struct rs_lock *lock)
{
	if (rs_unlikely(!lock->biased_for_all) &&
	    atomic_load_explicit(&lock->favourite, memory_order_relaxed) != rs_thread_self())
		return false;
	atomic_store_explicit(&lock->inside, true, memory_order_relaxed);
	/* Only the compiler must keep this order: a revoker's membarrier stands in for a fence. */
	atomic_signal_fence(memory_order_seq_cst);
	if (rs_likely(!atomic_load_explicit(&lock->revoked, memory_order_acquire)))
		return true;
	atomic_store_explicit(&lock->inside, false, memory_order_release);
	return false;
}

void rs_lock_enter_slowly(struct rs_lock *lock);

/* After a rs_lock_try_enter() that succeeded. */
RS_INLINE void rs_lock_leave_biased(struct rs_lock *lock)
{
	atomic_store_explicit(&lock->inside, false, memory_order_release);
}

RS_INLINE void rs_lock_leave(struct rs_lock *lock)
{
	if (rs_likely(!lock->by_mutex)) {
		rs_lock_leave_biased(lock);
		return;
	}
	lock->by_mutex = false;
	rs_lock_release(lock);
}

#endif
