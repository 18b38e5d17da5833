/* paths.h: the operations of fi_ext_ripstop.h on an endpoint. */
#ifndef RS_OFI_PATHS_H
#define RS_OFI_PATHS_H

#include <rdma/fabric.h>

/* The ops_open of an endpoint, its aliases and its contexts: FI_RIPSTOP_OPS_EP. */
int rs_paths_ops_open(struct fid *fid, const char *name, uint64_t flags, void **ops, void *context);

#endif
