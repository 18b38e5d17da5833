/* report.h: what FI_RIPSTOP_REPORT prints when an endpoint closes. */
#ifndef RS_XFER_REPORT_H
#define RS_XFER_REPORT_H

#include "xfer/peer.h"

void rs_report_peer(const struct rs_peer *peer);

#endif
