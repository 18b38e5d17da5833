/* cntr.h: a counter. */
#ifndef RS_OFI_CNTR_H
#define RS_OFI_CNTR_H

#include "ofi/domain.h"
#include "ofi/waitable.h"
#include "xfer/counter.h"

struct rs_cntr {
	struct fid_cntr fid;
	struct rs_domain *domain;
	struct rs_counter counter; /* its own users, too, keep it from closing */
	atomic_size_t users;
	uint64_t seen_value, seen_errors; /* when the program last looked */
	uint64_t known_errors;		  /* that fi_cntr_wait() need not report */
	struct rs_waitable waitable;
};

/* Returns NULL if @fid is no counter of this provider. */
struct rs_cntr *rs_cntr_of(struct fid *fid);

int rs_cntr_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **fid,
		 void *context);

#endif
