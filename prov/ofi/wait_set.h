/* wait_set.h: a wait set: one descriptor for several queues and counters. */
#ifndef RS_OFI_WAIT_SET_H
#define RS_OFI_WAIT_SET_H

#include "ofi/fabric.h"
#include "ofi/waitable.h"

struct rs_wait_set {
	struct fid_wait fid;
	struct rs_fabric *fabric;
	int fd;		       /* an epoll instance that holds the members' descriptors */
	pthread_mutex_t mutex; /* guards @members; it is taken before a member's lock */
	struct rs_list members;
};

/* Returns NULL if @fid is no wait set of this provider. */
struct rs_wait_set *rs_wait_set_of(struct fid *fid);

int rs_wait_set_open(struct fid_fabric *fabric, struct fi_wait_attr *attr, struct fid_wait **fid);

/* @member has a descriptor. A set with members is in use. */
int rs_wait_set_add(struct rs_wait_set *set, struct rs_waitable *member);
void rs_wait_set_remove(struct rs_wait_set *set, struct rs_waitable *member);

/* As fi_trywait(). */
int rs_wait_set_try(struct rs_wait_set *set);

#endif
