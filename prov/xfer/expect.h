/*
 * expect.h: the short ways to post a plain receive: one stretch on an endpoint's receiver, with no
 * flag beyond FI_COMPLETION and one of FI_MSG and FI_TAGGED. Where one returns false it has done
 * nothing, and rs_receiver_post() does the job.
 */
#ifndef RS_XFER_EXPECT_H
#define RS_XFER_EXPECT_H

#include "xfer/message.h"
#include "xfer/plain.h"

/* Returns false unless a receive from @address is from anybody (NULL), or a peer that is there. */
RS_INLINE bool rs_receiver_plain_source(const struct rs_receiver *receiver, fi_addr_t address,
					struct rs_peer **source)
{
	const struct rs_endpoint *endpoint = receiver->endpoint;

	*source = NULL;
	if (rs_likely(receiver->directed && address != FI_ADDR_UNSPEC) || !endpoint->index_mask) {
		struct rs_peer *peer = rs_peer_at(endpoint, address);

		if (rs_unlikely(!peer || peer->channel.state != RS_CHANNEL_OPEN))
			return false;
		if (rs_likely(receiver->directed))
			*source = peer;
	}
	return true;
}

RS_INLINE struct rs_pattern rs_plain_pattern(uint64_t tag, uint64_t ignore,
					     const struct rs_peer *source)
{
	return (struct rs_pattern){ tag, ignore, source ? source->index : RS_ANY_SOURCE };
}

/* Where no message waits. It leaves no task. */
RS_INLINE bool rs_receiver_try_post(struct rs_receiver *receiver, bool tagged, void *buffer,
				    size_t length, fi_addr_t address, uint64_t tag, uint64_t ignore,
				    void *context, uint64_t flags)
{
	struct rs_inbox *inbox = receiver->inbox;
	struct rs_receive *receive;
	struct rs_peer *source;

	if (rs_unlikely(!rs_list_empty(&inbox->arrived[tagged].items) ||
			!rs_receiver_plain_source(receiver, address, &source)))
		return false;
	receive = rs_pool_get_spare(&inbox->receives);
	if (rs_unlikely(!receive))
		return false;
	receive->context = context;
	receive->flags = flags;
	receive->poster = receiver;
	receive->posted_at = *inbox->now;
	receive->posted.pattern = rs_plain_pattern(tag, ignore, source);
	receive->buffer.count = 1;
	receive->buffer.length = length;
	receive->buffer.iov[0] = (struct iovec){ buffer, length };
	if (tagged && source && receiver->completions &&
	    rs_unlikely(receiver->completions->partner != source) &&
	    rs_list_empty(&inbox->posted[tagged].items) &&
	    receiver == receiver->endpoint->receivers && rs_plain_suits(receiver))
		rs_plain_make_partner(receiver, source);
	rs_posted_add(&inbox->posted[tagged], &receive->posted);
	return true;
}

/* Where the oldest message that waits is here whole, and is the one. */
RS_INLINE bool rs_receiver_try_take(struct rs_receiver *receiver, bool tagged, void *buffer,
				    size_t length, fi_addr_t address, uint64_t tag, uint64_t ignore,
				    void *context, uint64_t flags)
{
	struct rs_message *message = rs_list_first(&receiver->inbox->arrived[tagged].items,
						   struct rs_message, arrived.node);
	const struct rs_envelope *envelope = message ? &message->envelope : NULL;
	struct rs_pattern pattern;
	struct rs_peer *source;

	if (!envelope || (envelope->flags & ~RS_WIRE_DATA) || envelope->offer.length > length ||
	    !rs_plain_suits(receiver) || !rs_completions_has_room(receiver->completions) ||
	    (receiver->selective && !(flags & FI_COMPLETION)) ||
	    !rs_receiver_plain_source(receiver, address, &source))
		return false;
	pattern = rs_plain_pattern(tag, ignore, source);
	if (!rs_pattern_matches(&pattern, envelope->tag, envelope->peer->index))
		return false;
	rs_copy(buffer, message->payload, envelope->offer.length);
	rs_completions_add(receiver->completions,
			   &(struct fi_cq_tagged_entry){
				   .op_context = context,
				   .flags = FI_RECV | (tagged ? FI_TAGGED : FI_MSG) |
					    rs_wire_to_cq_flags(envelope->flags),
				   .len = envelope->offer.length,
				   .buf = buffer,
				   .data = envelope->data,
				   .tag = envelope->tag,
			   },
			   envelope->peer->shown_as);
	rs_counter_count(receiver->receives, true);
	rs_message_free(message);
	return true;
}

#endif
