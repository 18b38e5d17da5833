/* relief.c: whether the keeper or a thread that polls works for those that sleep. */
#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/timerfd.h>

#include "rig/rig.h"

#define MANY_POLLS 1000

enum doze {
	AWAKE,
	WATCHING, /* on its alarm */
	SERVING,  /* on the engine's descriptors */
};

struct sleeper {
	pthread_t thread;
	_Atomic pid_t id;
};

/* While it is held, the keeper goes from one doze to the next only when the test says so. */
static atomic_bool held;
static _Atomic enum doze doze;
static struct rs_node *node;
static struct fid_cntr *morning;

RS_STAND_IN int ppoll(struct pollfd *fds, nfds_t count, const struct timespec *timeout,
		      const sigset_t *mask)
{
	__typeof__(ppoll) *real = dlsym(RTLD_NEXT, "ppoll");
	struct itimerspec time;

	if (!held || count != 2)
		return real(fds, count, timeout, mask);
	doze = timerfd_gettime(fds[1].fd, &time) ? SERVING : WATCHING;
	while (held && doze != AWAKE)
		usleep(100);
	return 0;
}

static enum doze next_doze(void)
{
	doze = AWAKE;
	RS_UNTIL(doze != AWAKE);
	return doze;
}

static void *sleep_until_morning(void *argument)
{
	((struct sleeper *)argument)->id = gettid();
	RS_OK(fi_cntr_wait(morning, 1, -1));
	return NULL;
}

static void put_to_sleep(struct sleeper *sleeper)
{
	sleeper->id = 0;
	RS_OK(pthread_create(&sleeper->thread, NULL, sleep_until_morning, sleeper));
	RS_UNTIL(rs_process_thread_sleeps(sleeper->id));
}

static void poll_while_the_keeper_serves(struct sleeper *sleeper)
{
	held = true;
	node = rs_node_open_domain(RS_OPTIONS(.threading = FI_THREAD_SAFE));
	node->away = true;
	morning = rs_node_add_counter(node, 0);
	RS_UNTIL(doze != AWAKE);
	put_to_sleep(sleeper);
	RS_UNTIL(next_doze() == SERVING);
	for (int i = 0; i < MANY_POLLS; i++)
		rs_completion_collect(node);
}

static void wake(struct sleeper *sleepers, size_t count)
{
	held = false;
	RS_OK(fi_cntr_add(morning, 1));
	for (size_t i = 0; i < count; i++)
		RS_OK(pthread_join(sleepers[i].thread, NULL));
}

RS_TEST_ONCE(keeper_leaves_a_sleeper_to_a_thread_for_as_long_as_that_polls)
{
	struct sleeper sleeper;

	poll_while_the_keeper_serves(&sleeper);
	assert_int_equal(next_doze(), WATCHING);
	RS_UNTIL(next_doze() == SERVING);
	wake(&sleeper, 1);
}

RS_TEST_ONCE(keeper_stays_if_the_polls_end_in_sleep)
{
	struct sleeper sleepers[2];

	poll_while_the_keeper_serves(&sleepers[0]);
	put_to_sleep(&sleepers[1]);
	assert_int_equal(next_doze(), SERVING);
	wake(sleepers, 2);
}
