/* wait.c: sleepers on a futex, and an eventfd that shows whether there is something to read. */
#include "engine/wait.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

/* About what it costs to fall asleep and to be woken through the keeper. */
#define POLLING_TIME (50 * RS_MICROSECOND)

/* The kernel restarts an untimed sleep after a handler with SA_RESTART, and never a timed one. */
#define LONGEST_SLEEP (3600 * RS_SECOND)

static void changed(struct rs_listener *listener)
{
	struct rs_wait *wait = rs_container_of(listener, struct rs_wait, listener);

	rs_wait_wake(wait);
	if (!wait->muted)
		rs_wait_show(wait, true);
}

static void update_slot(struct rs_wait *wait)
{
	if (wait->slot)
		*wait->slot = wait->sleepers || wait->fd >= 0 ? &wait->listener : NULL;
}

void rs_wait_init(struct rs_wait *wait, struct rs_listener **slot)
{
	*wait = (struct rs_wait){ .listener.changed = changed, .slot = slot, .fd = -1 };
}

void rs_wait_destroy(struct rs_wait *wait)
{
	if (wait->fd >= 0)
		close(wait->fd);
}

int rs_wait_descriptor(struct rs_wait *wait)
{
	if (wait->fd >= 0)
		return wait->fd;
	wait->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (wait->fd < 0)
		return -errno;
	update_slot(wait);
	return wait->fd;
}

void rs_wait_show(struct rs_wait *wait, bool readable)
{
	eventfd_t count;

	wait->muted = false;
	if (wait->fd < 0 || wait->readable == readable)
		return;
	wait->readable = readable;
	if (readable)
		eventfd_write(wait->fd, 1);
	else
		eventfd_read(wait->fd, &count);
}

void rs_wait_wake(struct rs_wait *wait)
{
	if (!wait->wake_wanted)
		return;
	wait->wake_wanted = false;
	atomic_fetch_add_explicit(&wait->epoch, 1, memory_order_relaxed);
	syscall(SYS_futex, &wait->epoch, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

uint64_t rs_wait_deadline(int milliseconds)
{
	if (milliseconds <= 0)
		return milliseconds ? RS_NEVER : 0;
	return rs_clock_now() + (uint64_t)milliseconds * RS_MILLISECOND;
}

unsigned int rs_wait_begin(struct rs_wait *wait)
{
	wait->sleepers++;
	wait->wake_wanted = true;
	update_slot(wait);
	return atomic_load_explicit(&wait->epoch, memory_order_relaxed);
}

int rs_wait_sleep(struct rs_wait *wait, unsigned int epoch, uint64_t deadline)
{
	uint64_t now = rs_clock_now();
	struct timespec timeout;

	if (now >= deadline)
		return -FI_ETIMEDOUT;
	if (wait->yields) {
		sched_yield();
		return 0;
	}
	timeout = rs_clock_timespec(rs_min(deadline - now, LONGEST_SLEEP));
	if (syscall(SYS_futex, &wait->epoch, FUTEX_WAIT_PRIVATE, epoch, &timeout, NULL, 0) &&
	    errno == EINTR)
		return -FI_EINTR;
	return 0;
}

void rs_wait_end(struct rs_wait *wait)
{
	if (!--wait->sleepers)
		wait->wake_wanted = false;
	update_slot(wait);
}

static int sleep_once(struct rs_wait *wait, struct rs_engine *engine, uint64_t deadline)
{
	unsigned int epoch = rs_wait_begin(wait);
	int result;

	rs_engine_hand_over_until_woken(engine);
	rs_engine_leave(engine);
	result = rs_wait_sleep(wait, epoch, deadline);
	rs_engine_enter(engine);
	rs_engine_take_back(engine);
	rs_wait_end(wait);
	return result;
}

/* Lets in the threads that the waiter may be waiting for. */
static void step_aside(struct rs_wait *wait, struct rs_engine *engine)
{
	rs_engine_leave(engine);
	if (wait->yields)
		sched_yield();
	else
		rs_relax();
	rs_engine_enter(engine);
}

int rs_wait_until(struct rs_wait *wait, struct rs_engine *engine, uint64_t deadline,
		  bool (*ready)(void *argument), void *argument)
{
	uint64_t bedtime = 0;
	int result = 0;

	for (;;) {
		uint64_t now;

		rs_engine_progress(engine);
		if (ready(argument))
			return 0;
		if (result)
			return result;
		now = rs_clock_now();
		if (now >= deadline)
			return -FI_ETIMEDOUT;
		if (!bedtime)
			bedtime = now + POLLING_TIME;
		if (now < bedtime || wait->yields)
			step_aside(wait, engine);
		else
			result = sleep_once(wait, engine, deadline);
	}
}
