/* buffer.c: copying to and from a buffer's stretches. */
#include "base/buffer.h"

#include <stdatomic.h>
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

void rs_copy_by(enum rs_copy_way way, void *to, const void *from, size_t length)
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

size_t rs_buffer_slice(const struct rs_buffer *buffer, uint64_t offset, uint64_t length,
		       struct iovec iov[RS_BUFFER_IOV_LIMIT])
{
	size_t count = 0;

	for (size_t i = 0; i < buffer->count && length; i++) {
		const struct iovec *stretch = &buffer->iov[i];

		if (offset >= stretch->iov_len) {
			offset -= stretch->iov_len;
			continue;
		}
		iov[count].iov_base = (char *)stretch->iov_base + offset;
		iov[count].iov_len = rs_min(stretch->iov_len - offset, length);
		length -= iov[count++].iov_len;
		offset = 0;
	}
	return count;
}

void rs_buffer_read(const struct rs_buffer *buffer, uint64_t offset, void *to, size_t length)
{
	struct iovec iov[RS_BUFFER_IOV_LIMIT];
	size_t count;

	if (rs_likely(buffer->count == 1 && length)) {
		rs_copy(to, (const char *)buffer->iov->iov_base + offset, length);
		return;
	}
	count = rs_buffer_slice(buffer, offset, length, iov);
	for (size_t i = 0; i < count; i++) {
		rs_copy(to, iov[i].iov_base, iov[i].iov_len);
		to = (char *)to + iov[i].iov_len;
	}
}

/* memcpy() may store in any order, and often does the end first. */
static void copy_in_order(char *to, const char *from, size_t length)
{
	while (length) {
		size_t step = length >= 8 && !((uintptr_t)to % 8) ? 8 : 1;
		uint64_t word;

		if (step == 8) {
			memcpy(&word, from, sizeof(word));
			atomic_store_explicit((_Atomic uint64_t *)(void *)to, word,
					      memory_order_release);
		} else {
			atomic_store_explicit((_Atomic char *)to, *from, memory_order_release);
		}
		to += step;
		from += step;
		length -= step;
	}
}

void rs_buffer_write(const struct rs_buffer *buffer, uint64_t offset, const void *from,
		     size_t length)
{
	struct iovec iov[RS_BUFFER_IOV_LIMIT];
	size_t count;

	if (rs_likely(buffer->count == 1 && length && !buffer->in_order)) {
		rs_copy((char *)buffer->iov->iov_base + offset, from, length);
		return;
	}
	count = rs_buffer_slice(buffer, offset, length, iov);
	for (size_t i = 0; i < count; i++) {
		if (buffer->in_order)
			copy_in_order(iov[i].iov_base, from, iov[i].iov_len);
		else
			rs_copy(iov[i].iov_base, from, iov[i].iov_len);
		from = (const char *)from + iov[i].iov_len;
	}
}
