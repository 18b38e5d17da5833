/* directed.h: seeing that a receive which names its source hears of that peer's death. */
#ifndef RS_XFER_DIRECTED_H
#define RS_XFER_DIRECTED_H

#include "xfer/receive.h"

/*
 * For a receive from @address. Sets *@source for its pattern, and *@peer to the only one that could
 * match, if that is known.
 */
int rs_directed_resolve(struct rs_receiver *receiver, fi_addr_t address, uint64_t *source,
			struct rs_peer **peer);

/* Whether a posted receive is directed at this peer. */
bool rs_directed_awaits(const struct rs_peer *peer);

/* Gives those a new channel, once the peer has left its slot. */
void rs_directed_await_successor(const struct rs_peer *peer);

/*
 * Gives a channel to those that name @index, or to all for RS_ANY_SOURCE. Notes whether the
 * endpoint still has orphans.
 */
void rs_directed_await(struct rs_endpoint *endpoint, uint64_t index);

/* The same for all, after an endpoint has stopped sharing @shared. */
void rs_directed_await_shared(struct rs_receiver *shared);

/* Fails the receives that only this dead peer could have matched, unless a sharer knows better. */
void rs_directed_fail(struct rs_peer *peer);

#endif
