/* buffer.h: memory that lies in several stretches, addressed as one run of bytes. */
#ifndef RS_BASE_BUFFER_H
#define RS_BASE_BUFFER_H

#include <string.h>
#include <sys/uio.h>

#include "base/compiler.h"

/* The most stretches that any buffer has. */
#define RS_BUFFER_IOV_LIMIT 32

struct rs_buffer {
	const struct iovec *iov;
	size_t count;
	bool in_order; /* whoever sees a byte that was written to it sees all before that one */
};

/* As memcpy(), but with no call for the few bytes of a small message, and NULL with 0 is fine. */
RS_INLINE void rs_copy(void *to, const void *from, size_t length)
{
	if (length >= 8 && length <= 16) {
		memcpy(to, from, 8);
		memcpy((char *)to + length - 8, (const char *)from + length - 8, 8);
	} else if (length) {
		memcpy(to, from, length);
	}
}

/* In these three, @offset + @length lies within @buffer. */
void rs_buffer_read(const struct rs_buffer *buffer, uint64_t offset, void *to, size_t length);
void rs_buffer_write(const struct rs_buffer *buffer, uint64_t offset, const void *from,
		     size_t length);

/* Lists the stretches of that range in @iov, none of them empty, and returns their number. */
size_t rs_buffer_slice(const struct rs_buffer *buffer, uint64_t offset, uint64_t length,
		       struct iovec iov[RS_BUFFER_IOV_LIMIT]);

#endif
