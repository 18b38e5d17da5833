/* access.h: serving a peer's write, read or atomic, each checked against the key table. */
#ifndef RS_XFER_ACCESS_H
#define RS_XFER_ACCESS_H

#include "xfer/peer.h"

void rs_access_serve(struct rs_peer *peer, uint8_t type, struct rs_reader reader);

#endif
