/* clock.h: time, in nanoseconds on a clock that is never stepped. */
#ifndef RS_BASE_CLOCK_H
#define RS_BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

#define RS_MICROSECOND UINT64_C(1000)
#define RS_MILLISECOND UINT64_C(1000000)
#define RS_SECOND UINT64_C(1000000000)
#define RS_NEVER UINT64_MAX

static inline uint64_t rs_clock_read(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * RS_SECOND + (uint64_t)now.tv_nsec;
}

static inline uint64_t rs_clock_now(void)
{
	return rs_clock_read(CLOCK_MONOTONIC);
}

/*
 * For short spans, to within a factor of two. It touches no memory, whereas the clock takes three
 * pages, which are cold after a switch of processes.
 */
static inline uint64_t rs_clock_roughly(void)
{
#if defined(__x86_64__)
	return __builtin_ia32_rdtsc() / 8 * 3;
#else
	return rs_clock_now();
#endif
}

static inline struct timespec rs_clock_timespec(uint64_t time)
{
	return (struct timespec){ (time_t)(time / RS_SECOND), (long)(time % RS_SECOND) };
}

#endif
