/* buffer.h: memory that lies in several stretches, addressed as one run of bytes. */
#ifndef RS_BASE_BUFFER_H
#define RS_BASE_BUFFER_H

#include <sys/uio.h>

#include "base/copy.h"

/* The most stretches that any buffer has. */
#define RS_BUFFER_IOV_LIMIT 32

struct rs_buffer {
	const struct iovec *iov;
	size_t count;
	bool in_order; /* whoever sees a byte that was written to it sees all before that one */
	bool lendable; /* if its transfer fails, it does not matter which bytes have arrived */
};

/* In these three, @offset + @length lies within @buffer. */
void rs_buffer_read(const struct rs_buffer *buffer, uint64_t offset, void *to, size_t length);
void rs_buffer_write(const struct rs_buffer *buffer, uint64_t offset, const void *from,
		     size_t length);

/* Lists that range in @iov, in no more stretches than @buffer has, and none empty. Counts them. */
size_t rs_buffer_slice(const struct rs_buffer *buffer, uint64_t offset, uint64_t length,
		       struct iovec *iov);

#endif
