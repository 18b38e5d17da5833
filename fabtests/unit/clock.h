/* clock.h: a clock that moves only when the test moves it. Link with --wrap=clock_gettime. */
#ifndef RS_UNIT_CLOCK_H
#define RS_UNIT_CLOCK_H

#include "base/clock.h"

static uint64_t now = RS_SECOND;

int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
	*time = rs_clock_timespec(now);
	return 0;
}

#endif
