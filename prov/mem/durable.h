/* durable.h: which memory outlives a loss of power, and making writes to it do so. */
#ifndef RS_MEM_DURABLE_H
#define RS_MEM_DURABLE_H

#include <sys/uio.h>

#include "base/compiler.h"

enum rs_durability {
	RS_DURABLE_NO = 0,
	RS_DURABLE_MSYNC, /* a shared mapping of a file on storage */
	RS_DURABLE_CACHE  /* a DAX mapping with MAP_SYNC: writing the cache lines back is enough */
};

/*
 * Finds the one way that makes all of @iov durable. It reads /proc, so it is for registration.
 * Returns -FI_EOPNOTSUPP, and logs the reason, if any byte is unmapped, anonymous, private or in
 * a file system that lives in memory. On any error *@durability is RS_DURABLE_NO.
 */
int rs_durable_classify(const struct iovec *iov, size_t count, enum rs_durability *durability);

/*
 * Returns once what was written to @iov is durable. Returns -FI_EIO if that failed, and
 * -FI_EOPNOTSUPP for RS_DURABLE_NO.
 */
int rs_durable_flush(enum rs_durability durability, const struct iovec *iov, size_t count);

#endif
