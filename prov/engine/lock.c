/* lock.c: revoking and restoring the bias. */
#include "engine/lock.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define SPINS 200

static bool membarrier(int command)
{
	return !syscall(SYS_membarrier, command, 0, 0);
}

/* The other thread may need this processor, and a rank may need it more than either. */
static void wait_a_moment(unsigned int tries)
{
	static const struct timespec nap = { .tv_nsec = 20000 };

	if (tries < SPINS)
		rs_relax();
	else
		nanosleep(&nap, NULL);
}

void rs_lock_init(struct rs_lock *lock, bool serial_callers)
{
	bool can_bias = membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) &&
			membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED);

	*lock = (struct rs_lock){ .revoked = true,
				  .can_bias = can_bias,
				  .biased_for_all = can_bias && serial_callers };
	pthread_mutex_init(&lock->mutex, NULL);
}

void rs_lock_destroy(struct rs_lock *lock)
{
	pthread_mutex_destroy(&lock->mutex);
}

static void take_mutex(struct rs_lock *lock)
{
	if (!pthread_mutex_trylock(&lock->mutex))
		return;
	atomic_fetch_add_explicit(&lock->waiters, 1, memory_order_relaxed);
	pthread_mutex_lock(&lock->mutex);
	atomic_fetch_sub_explicit(&lock->waiters, 1, memory_order_relaxed);
}

void rs_lock_acquire(struct rs_lock *lock)
{
	take_mutex(lock);
	if (atomic_load_explicit(&lock->revoked, memory_order_relaxed))
		return;
	atomic_store_explicit(&lock->revoked, true, memory_order_relaxed);
	/* After this, a data call has shown that it is inside, or will see the revocation. */
	membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED);
	for (unsigned int tries = 0; atomic_load_explicit(&lock->inside, memory_order_acquire);)
		wait_a_moment(tries++);
}

void rs_lock_release(struct rs_lock *lock)
{
	pthread_mutex_unlock(&lock->mutex);
}

bool rs_lock_is_busy(struct rs_lock *lock)
{
	if (atomic_load_explicit(&lock->inside, memory_order_relaxed) ||
	    pthread_mutex_trylock(&lock->mutex))
		return true;
	pthread_mutex_unlock(&lock->mutex);
	return false;
}

void rs_lock_let_others_in(struct rs_lock *lock)
{
	for (unsigned int tries = 0; atomic_load_explicit(&lock->waiters, memory_order_relaxed);)
		wait_a_moment(tries++);
}

/* Under the mutex: counts a data call, and returns whether its thread is to have the bias. */
static bool earns_the_bias(struct rs_lock *lock)
{
	uintptr_t favourite = atomic_load_explicit(&lock->favourite, memory_order_relaxed);
	uintptr_t self = rs_thread_self();

	lock->streak = self == lock->last_caller ? rs_min(lock->streak + 1, RS_LOCK_STREAK) : 1;
	lock->last_caller = self;
	if (!lock->can_bias || lock->streak < RS_LOCK_STREAK || (favourite && favourite != self))
		return false;
	atomic_store_explicit(&lock->favourite, self, memory_order_relaxed);
	return true;
}

void rs_lock_enter_slowly(struct rs_lock *lock)
{
	rs_lock_acquire(lock);
	if (!lock->biased_for_all && !earns_the_bias(lock)) {
		lock->by_mutex = true;
		return;
	}
	atomic_store_explicit(&lock->inside, true, memory_order_relaxed);
	atomic_store_explicit(&lock->revoked, false, memory_order_relaxed);
	rs_lock_release(lock);
}
