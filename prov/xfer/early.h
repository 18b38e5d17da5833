/* early.h: leaving a message in its ring for a few polls, when it has come before its receive. */
#ifndef RS_XFER_EARLY_H
#define RS_XFER_EARLY_H

#include "xfer/receive.h"

/*
 * Where ranks share a core, for a message that matches no receive. Returns whether its frame is to
 * be left for the next poll.
 */
bool rs_early_may_stay(const struct rs_envelope *envelope, bool tagged);

#endif
