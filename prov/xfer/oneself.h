/* oneself.h: the short way for a message from an endpoint to itself, which takes one copy. */
#ifndef RS_XFER_ONESELF_H
#define RS_XFER_ONESELF_H

#include "xfer/peer.h"

/*
 * For a @peer that is clear, and is the endpoint itself: gives the message to a plain receive that
 * waits for it, and reports that receive. No frame is sent and no credit is used. Where it returns
 * false it has done nothing.
 */
bool rs_oneself_deliver(struct rs_peer *peer, struct rs_wire_head head, uint64_t tag, uint64_t data,
			const void *payload, size_t length);

#endif
