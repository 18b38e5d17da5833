/* atomic.h: the calls of fi_atomic(3). */
#ifndef RS_OFI_ATOMIC_H
#define RS_OFI_ATOMIC_H

#include <rdma/fi_atomic.h>

#include "xfer/request.h"

extern struct fi_ops_atomic rs_atomic_ops;

int rs_atomic_query(struct fid_domain *domain, enum fi_datatype datatype, enum fi_op op,
		    struct fi_atomic_attr *attr, uint64_t flags);

/*
 * Checks @msg and makes a request of it, with no flag yet. @compare is NULL unless it compares,
 * and @fetch too if it is a plain one.
 */
int rs_atomic_request(struct rs_request *request, const struct fi_msg_atomic *msg,
		      const struct fi_msg_fetch *fetch, const struct fi_msg_compare *compare);

#endif
