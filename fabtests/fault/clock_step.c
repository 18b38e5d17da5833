/*
 * clock_step.c: a library to preload, which steps the wall clock of one process alone.
 *
 * The step, in seconds, is the target of the symbolic link `clock-step` in the current folder.
 */
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *now)
{
	char step[32] = "";
	long result = syscall(SYS_clock_gettime, clock, now);

	if (!result && (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE) &&
	    readlink("clock-step", step, sizeof(step) - 1) > 0)
		now->tv_sec += strtol(step, NULL, 10);
	return (int)result;
}

int gettimeofday(struct timeval *now, void *zone)
{
	struct timespec exact;
	int result = clock_gettime(CLOCK_REALTIME, &exact);

	*now = (struct timeval){ exact.tv_sec, exact.tv_nsec / 1000 };
	return result;
}

time_t time(time_t *now)
{
	struct timespec exact;

	clock_gettime(CLOCK_REALTIME, &exact);
	if (now)
		*now = exact.tv_sec;
	return exact.tv_sec;
}
