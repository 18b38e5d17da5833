/* mr.h: memory regions, and the windows on them. */
#ifndef RS_OFI_MR_H
#define RS_OFI_MR_H

#include <rdma/fi_domain.h>

#include "base/list.h"

/* A domain's table of registration calls. */
extern struct fi_ops_mr rs_mr_ops;

/* A domain's ops_open. Returns -FI_ENOSYS for any name but FI_RIPSTOP_OPS_MR. */
int rs_mr_ops_open(struct fid *domain, const char *name, uint64_t flags, void **ops, void *context);

/* Under the lock. The regions of an endpoint that closes are open to none, until bound again. */
void rs_mr_disown_all(struct rs_list *regions);

#endif
