/* fid_ops.c: the slots of struct fi_ops that objects have in common. */
#include "ofi/fid_ops.h"

#include <rdma/fi_errno.h>
#include <string.h>

int rs_no_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	return -FI_ENOSYS;
}

int rs_no_control(struct fid *fid, int command, void *argument)
{
	return -FI_ENOSYS;
}

int rs_no_ops_open(struct fid *fid, const char *name, uint64_t flags, void **ops, void *context)
{
	return -FI_ENOSYS;
}

int rs_no_tostr(const struct fid *fid, char *text, size_t size)
{
	return -FI_ENOSYS;
}

int rs_no_ops_set(struct fid *fid, const char *name, uint64_t flags, void *ops, void *context)
{
	return -FI_ENOSYS;
}

int rs_ops_offer(const char *offered, void *table, const char *name, uint64_t flags, void **ops)
{
	if (!name || !ops)
		return -FI_EINVAL;
	if (strcmp(name, offered) != 0)
		return -FI_ENOSYS;
	if (flags)
		return -FI_EBADFLAGS;
	*ops = table;
	return 0;
}
