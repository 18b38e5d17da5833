/* rma.h: the calls of fi_rma(3). */
#ifndef RS_OFI_RMA_H
#define RS_OFI_RMA_H

#include <rdma/fi_rma.h>

#include "xfer/request.h"

extern struct fi_ops_rma rs_rma_ops;

/* Checks @msg and makes a read or a write of it, with no flag yet. */
int rs_rma_request(struct rs_request *request, enum rs_request_kind kind,
		   const struct fi_msg_rma *msg);

/* Gives @request at least one range. Returns -FI_EINVAL unless they add up to @length bytes. */
int rs_rma_fill_ranges(struct rs_request *request, const struct fi_rma_iov *ranges, size_t count,
		       size_t length);

#endif
