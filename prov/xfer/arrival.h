/* arrival.h: a message comes in: it takes a receive, or is held for one. */
#ifndef RS_XFER_ARRIVAL_H
#define RS_XFER_ARRIVAL_H

#include "xfer/peer.h"

void rs_arrival_take_message(struct rs_peer *peer, struct rs_reader reader);
void rs_arrival_take_tagged(struct rs_peer *peer, struct rs_reader reader);

#endif
