/* collective.h: the calls of fi_collective(3), which all answer -FI_ENOSYS. */
#ifndef RS_OFI_COLLECTIVE_H
#define RS_OFI_COLLECTIVE_H

#include <rdma/fi_endpoint.h>

extern struct fi_ops_collective rs_collective_ops;

#endif
