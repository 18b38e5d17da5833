/* poll_set.h: a poll set, which finds the queues and counters that have something new. */
#ifndef RS_OFI_POLL_SET_H
#define RS_OFI_POLL_SET_H

#include <rdma/fi_domain.h>

int rs_poll_set_open(struct fid_domain *domain, struct fi_poll_attr *attr, struct fid_poll **fid);

#endif
