/* scalable.h: the transmit and receive contexts of a scalable endpoint. */
#ifndef RS_OFI_SCALABLE_H
#define RS_OFI_SCALABLE_H

#include <rdma/fi_endpoint.h>

#include "xfer/endpoint.h"

struct rs_scale {
	size_t transmit_count, receive_count;
	struct fi_tx_attr tx_attr; /* what its contexts inherit */
	struct fi_rx_attr rx_attr;
	size_t open_count;
	bool transmit_open[RS_CONTEXT_LIMIT], receive_open[RS_CONTEXT_LIMIT];
};

/* @info has passed rs_info_acceptable(). The result is for free(). */
int rs_scale_make(const struct fi_info *info, struct rs_scale **scale);

/* Slots of struct fi_ops_ep, for any object: all but a scalable endpoint answer -FI_ENOSYS. */
int rs_transmit_context_open(struct fid_ep *sep, int index, struct fi_tx_attr *attr,
			     struct fid_ep **tx_ep, void *context);
int rs_receive_context_open(struct fid_ep *sep, int index, struct fi_rx_attr *attr,
			    struct fid_ep **rx_ep, void *context);

#endif
