/* cm.h: the calls of fi_cm(3), and the events of connections and peers. */
#ifndef RS_OFI_CM_H
#define RS_OFI_CM_H

#include <rdma/fi_cm.h>

#include "xfer/endpoint.h"

/* For every handle and passive endpoint. */
extern struct fi_ops_cm rs_cm_ops;

/* For the endpoint within a struct rs_ep. */
extern const struct rs_endpoint_events rs_cm_events;

#endif
