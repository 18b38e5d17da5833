/* cq.h: a completion queue. */
#ifndef RS_OFI_CQ_H
#define RS_OFI_CQ_H

#include "engine/lull.h"
#include "ofi/domain.h"
#include "ofi/formats.h"
#include "ofi/waitable.h"

struct rs_cq {
	struct fid_cq fid;
	struct rs_domain *domain;
	struct rs_completions completions;
	struct rs_lull lull;
	atomic_size_t users;
	size_t entry_size;
	bool has_threshold;
	bool signaled; /* by fi_cq_signal(), and no waiter has returned for it yet */
	unsigned int signals;
	struct rs_waitable waitable;
	char error_data[RS_NAME_TEXT_SIZE]; /* of the last error that was read */
};

/* Returns NULL if @fid is no completion queue of this provider. */
struct rs_cq *rs_cq_of(struct fid *fid);

int rs_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **fid,
	       void *context);

#endif
