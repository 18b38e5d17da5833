/* options.h: struct fi_ops_ep: options, and the canceling of operations. */
#ifndef RS_OFI_OPTIONS_H
#define RS_OFI_OPTIONS_H

#include <rdma/fi_endpoint.h>

/* For every handle, passive endpoint and shared transmit context. */
extern struct fi_ops_ep rs_ep_ops;

#endif
