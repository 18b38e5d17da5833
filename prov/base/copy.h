/* copy.h: copying bytes, in the ways that processors are fastest at. */
#ifndef RS_BASE_COPY_H
#define RS_BASE_COPY_H

#include <string.h>

#include "base/compiler.h"

#define RS_SHORT_COPY 32
/*
 * On AMD's Zen 3 the instruction with which glibc and the kernel copy is up to 25 times slower if,
 * within a page, the target lies ahead of the source by less than this.
 */
#define RS_SLOW_DISTANCE 32
#define RS_SLOW_PERIOD 4096

static inline bool rs_is_slow_distance(uintptr_t to, uintptr_t from)
{
	return (to - from - 1) % RS_SLOW_PERIOD < RS_SLOW_DISTANCE - 1;
}

/* Two stretches of @step bytes, which may overlap, cover the @length. */
RS_INLINE void rs_copy_ends(char *to, const char *from, size_t length, size_t step)
{
	memcpy(to, from, step);
	memcpy(to + length - step, from + length - step, step);
}

/* As memcpy(), for at most RS_SHORT_COPY bytes and with no call. NULL with 0 is fine. */
RS_INLINE void rs_copy_short(void *to, const void *from, size_t length)
{
	if (rs_likely(length - 8 <= 8))
		rs_copy_ends(to, from, length, 8);
	else if (length > 16)
		rs_copy_ends(to, from, length, 16);
	else if (length >= 4)
		rs_copy_ends(to, from, length, 4);
	else if (length >= 2)
		rs_copy_ends(to, from, length, 2);
	else if (length)
		memcpy(to, from, 1);
}

/* Up to this length, glibc does without that instruction on every processor. */
#define RS_COPY_STEP 2048
/* Below this the instruction takes too long to start. */
#define RS_LONG_COPY 6144

enum rs_copy_way {
	RS_COPY_IN_STEPS,   /* with vector stores */
	RS_COPY_WHOLE,	    /* as glibc sees fit, except at a slow distance */
	RS_COPY_PAST_CACHE, /* to memory. Later stores are seen after these */
};

/* How many of those this processor has. */
#ifdef __SSE2__
#define RS_COPY_WAYS 3
#else
#define RS_COPY_WAYS 2
#endif

/* As memcpy(), for more than RS_COPY_STEP bytes. */
void rs_copy_by(enum rs_copy_way way, void *to, const void *from, size_t length);

/* As memcpy(), with rs_own_line() for each line of @from as it goes. */
void rs_copy_owning(void *to, const void *from, size_t length);

/* As memcpy(), for any length. NULL with 0 is fine. */
RS_INLINE void rs_copy(void *to, const void *from, size_t length)
{
	if (rs_likely(length <= RS_SHORT_COPY))
		rs_copy_short(to, from, length);
	else if (length <= RS_COPY_STEP)
		memcpy(to, from, length);
	else
		rs_copy_by(length < RS_LONG_COPY ? RS_COPY_IN_STEPS : RS_COPY_WHOLE, to, from,
			   length);
}

#endif
