/* shared.h: transmit and receive contexts that several endpoints share. */
#ifndef RS_OFI_SHARED_H
#define RS_OFI_SHARED_H

#include <rdma/fi_endpoint.h>

struct rs_ep;
struct rs_srx;
struct rs_stx;

int rs_stx_open(struct fid_domain *domain, struct fi_tx_attr *attr, struct fid_stx **stx,
		void *context);
int rs_srx_open(struct fid_domain *domain, struct fi_rx_attr *attr, struct fid_ep **rx_ep,
		void *context);

/* The rest are called under the lock. This one binds either kind, before @ep starts. */
int rs_shared_bind(struct rs_ep *ep, struct fid *shared);

/* As @ep starts: -FI_EINVAL if it and the others on its receive context differ in their AV. */
int rs_shared_check(const struct rs_ep *ep);

/* After rs_endpoint_close(). */
void rs_shared_unbind(struct rs_ep *ep);

#endif
