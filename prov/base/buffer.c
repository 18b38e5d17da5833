/* buffer.c: copying to and from a buffer's stretches. */
#include "base/buffer.h"

#include <stdatomic.h>

size_t rs_buffer_slice(const struct rs_buffer *buffer, uint64_t offset, uint64_t length,
		       struct iovec *iov)
{
	size_t count = 0;

	for (size_t i = 0; i < buffer->count && length; i++) {
		const struct iovec *stretch = &buffer->iov[i];

		if (offset >= stretch->iov_len) {
			offset -= stretch->iov_len;
			continue;
		}
		/* As integers, since a region may be the whole address space, from NULL. */
		iov[count].iov_base = (void *)((uintptr_t)stretch->iov_base + offset);
		iov[count].iov_len = rs_min(stretch->iov_len - offset, length);
		length -= iov[count++].iov_len;
		offset = 0;
	}
	return count;
}

RS_WARM void rs_buffer_read(const struct rs_buffer *buffer, uint64_t offset, void *to,
			    size_t length)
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

RS_WARM void rs_buffer_write(const struct rs_buffer *buffer, uint64_t offset, const void *from,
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
