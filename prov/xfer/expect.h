/* expect.h: the short way to post a plain receive. */
#ifndef RS_XFER_EXPECT_H
#define RS_XFER_EXPECT_H

#include "xfer/receive.h"

/*
 * Posts one stretch on an endpoint's receiver, with no flag beyond FI_COMPLETION and one of FI_MSG
 * and FI_TAGGED. Where it returns false it has done nothing, and rs_receiver_post() does the job.
 * It leaves no task.
 */
RS_INLINE bool rs_receiver_try_post(struct rs_receiver *receiver, bool tagged, void *buffer,
				    size_t length, fi_addr_t address, uint64_t tag, uint64_t ignore,
				    void *context, uint64_t flags)
{
	struct rs_endpoint *endpoint = receiver->endpoint;
	struct rs_inbox *inbox = receiver->inbox;
	uint64_t source = RS_ANY_SOURCE;
	struct rs_receive *receive;

	if (rs_unlikely(!rs_list_empty(&inbox->arrived[tagged].items)))
		return false;
	if (rs_likely(receiver->directed && address != FI_ADDR_UNSPEC) || !endpoint->index_mask) {
		const struct rs_peer *peer = rs_peer_at(endpoint, address);

		if (rs_unlikely(!peer || peer->channel.state != RS_CHANNEL_OPEN))
			return false;
		if (rs_likely(receiver->directed))
			source = peer->index;
	}
	receive = rs_pool_get_spare(&inbox->receives);
	if (rs_unlikely(!receive))
		return false;
	receive->context = context;
	receive->flags = flags;
	receive->poster = receiver;
	receive->posted_at = *inbox->now;
	receive->posted.pattern = (struct rs_pattern){ tag, ignore, source };
	receive->buffer.count = 1;
	receive->buffer.length = length;
	receive->buffer.iov[0] = (struct iovec){ buffer, length };
	rs_posted_add(&inbox->posted[tagged], &receive->posted);
	return true;
}

#endif
