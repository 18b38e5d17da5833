/* failure.h: why an operation failed, and with which peer. */
#ifndef RS_XFER_FAILURE_H
#define RS_XFER_FAILURE_H

#include <rdma/fi_ext_ripstop.h>

#include "channel/name.h"

struct rs_failure {
	enum fi_ripstop_cause cause;
	struct rs_name peer; /* with no secret; all zero if no peer is concerned */
};

/* One that names no peer, and takes no memory. */
struct rs_failure *rs_failure_bare(enum fi_ripstop_cause cause);
bool rs_failure_is_bare(const struct rs_failure *failure);

/* @failure is from malloc(), or is bare, or is NULL. */
void rs_failure_free(struct rs_failure *failure);

/* The positive FI_* code that goes with a cause, and the cause in words. */
int rs_cause_error(enum fi_ripstop_cause cause);
const char *rs_cause_text(enum fi_ripstop_cause cause);

#endif
