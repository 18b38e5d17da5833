/* run.h: taking a run of the shortest tagged messages from a ring, each to the oldest receive. */
#ifndef RS_XFER_RUN_H
#define RS_XFER_RUN_H

#include "xfer/peer.h"

/* As rs_plain_read(), which does the rest. It stops at the first message that is anything else. */
size_t rs_run_take(struct rs_peer *peer, struct rs_rings *rings, char *entries, size_t count,
		   size_t entry_size);

#endif
