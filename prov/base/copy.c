/* copy.c: the long copies. */
#include "base/copy.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

static void copy_in_steps(char *to, const char *from, size_t length)
{
	size_t step = RS_COPY_STEP;

	/* Or the compiler would know the most that each call copies, and use the instruction. */
	__asm__("" : "+r"(step));
	for (size_t done = 0; done < length; done += step)
		memcpy(to + done, from + done, rs_min(step, length - done));
}

static void copy_past_cache(char *to, const char *from, size_t length)
{
	size_t done = rs_min(-(uintptr_t)to % RS_CACHE_LINE, length);

	memcpy(to, from, done);
#ifdef __SSE2__
	for (; length - done >= RS_CACHE_LINE; done += RS_CACHE_LINE) {
		const __m128i *in = (const void *)(from + done);
		__m128i *out = (void *)(to + done);

		_mm_stream_si128(out, _mm_loadu_si128(in));
		_mm_stream_si128(out + 1, _mm_loadu_si128(in + 1));
		_mm_stream_si128(out + 2, _mm_loadu_si128(in + 2));
		_mm_stream_si128(out + 3, _mm_loadu_si128(in + 3));
	}
#endif
	memcpy(to + done, from + done, length - done);
#ifdef __SSE2__
	_mm_sfence();
#endif
}

RS_WARM void rs_copy_by(enum rs_copy_way way, void *to, const void *from, size_t length)
{
	if (way == RS_COPY_PAST_CACHE)
		copy_past_cache(to, from, length);
	else if (way == RS_COPY_IN_STEPS || rs_is_slow_distance((uintptr_t)to, (uintptr_t)from))
		copy_in_steps(to, from, length);
	else
		memcpy(to, from, length);
}

void rs_copy_owning(void *to, const void *from, size_t length)
{
	const char *source = from;
	char *target = to;

	for (; length >= RS_CACHE_LINE; length -= RS_CACHE_LINE) {
		memcpy(target, source, RS_CACHE_LINE);
		rs_own_line(source);
		source += RS_CACHE_LINE;
		target += RS_CACHE_LINE;
	}
	if (!length)
		return;
	memcpy(target, source, length);
	rs_own_line(source);
}
