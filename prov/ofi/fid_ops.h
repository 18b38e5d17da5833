/* fid_ops.h: the parts that an object's struct fi_ops is made of. */
#ifndef RS_OFI_FID_OPS_H
#define RS_OFI_FID_OPS_H

#include <rdma/fabric.h>

/* Each answers -FI_ENOSYS. */
int rs_no_bind(struct fid *fid, struct fid *other, uint64_t flags);
int rs_no_control(struct fid *fid, int command, void *argument);
int rs_no_ops_open(struct fid *fid, const char *name, uint64_t flags, void **ops, void *context);
int rs_no_tostr(const struct fid *fid, char *text, size_t size);
int rs_no_ops_set(struct fid *fid, const char *name, uint64_t flags, void *ops, void *context);

/* A whole struct fi_ops, from the slots that objects differ in. */
#define RS_FID_OPS(close_slot, bind_slot, control_slot, ops_open_slot)                        \
	{                                                                                     \
		.size = sizeof(struct fi_ops), .close = (close_slot), .bind = (bind_slot),    \
		.control = (control_slot), .ops_open = (ops_open_slot), .tostr = rs_no_tostr, \
		.ops_set = rs_no_ops_set                                                      \
	}

/* The ops_open of an object that has one @table, named @offered, and no other. */
int rs_ops_offer(const char *offered, void *table, const char *name, uint64_t flags, void **ops);

#endif
