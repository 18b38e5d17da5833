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

/* What the caller asks for. */
struct rs_plain_receive {
	bool tagged;
	void *buffer;
	size_t length;
	fi_addr_t address;
	uint64_t tag, ignore;
	void *context;
	uint64_t flags;
};

RS_INLINE struct rs_pattern rs_plain_pattern(const struct rs_plain_receive *plain,
					     const struct rs_peer *source)
{
	return (struct rs_pattern){ plain->tag, plain->ignore,
				    source ? source->index : RS_ANY_SOURCE };
}

/*
 * For a tagged one with no other waiting, which is likely to be filled next. The start of its
 * buffer is fetched while the message is on its way: an MPI's next locked instruction would wait
 * for it.
 */
RS_INLINE void rs_plain_prepare(struct rs_receiver *receiver, const struct rs_plain_receive *plain,
				struct rs_peer *source)
{
	if (rs_likely(plain->length && plain->length <= RS_CACHE_LINE)) {
		rs_prefetch_to_write(plain->buffer);
	} else {
		for (size_t at = 0; at < rs_min(plain->length, RS_COPY_STEP); at += RS_CACHE_LINE)
			rs_prefetch_to_write((char *)plain->buffer + at);
	}
	if (source && receiver->completions &&
	    rs_unlikely(receiver->completions->partner != source) &&
	    receiver == receiver->endpoint->receivers && rs_plain_suits(receiver))
		rs_plain_make_partner(receiver, source);
}

/* For one that matches no message. It leaves no task. */
RS_INLINE bool rs_plain_queue(struct rs_receiver *receiver, const struct rs_plain_receive *plain,
			      struct rs_peer *source)
{
	struct rs_inbox *inbox = receiver->inbox;
	struct rs_receive *receive = rs_pool_get_spare(&inbox->receives);

	if (rs_unlikely(!receive))
		return false;
	receive->context = plain->context;
	receive->flags = plain->flags;
	receive->poster = receiver;
	receive->posted_at = *inbox->now;
	receive->posted.pattern = rs_plain_pattern(plain, source);
	receive->buffer.count = 1;
	receive->buffer.length = plain->length;
	receive->buffer.iov[0] = (struct iovec){ plain->buffer, plain->length };
	if (plain->tagged && rs_list_empty(&inbox->posted[true].items))
		rs_plain_prepare(receiver, plain, source);
	rs_posted_add(&inbox->posted[plain->tagged], &receive->posted);
	return true;
}

/* For one that matches @message, if that is here whole. */
RS_INLINE bool rs_plain_take_early(struct rs_receiver *receiver,
				   const struct rs_plain_receive *plain, struct rs_message *message)
{
	const struct rs_envelope *envelope = &message->envelope;

	if ((envelope->flags & ~RS_WIRE_DATA) || envelope->offer.length > plain->length ||
	    !rs_plain_suits(receiver) || !rs_completions_has_room(receiver->completions) ||
	    (receiver->selective && !(plain->flags & FI_COMPLETION)))
		return false;
	rs_copy(plain->buffer, message->payload, envelope->offer.length);
	rs_completions_add(receiver->completions,
			   &(struct fi_cq_tagged_entry){
				   .op_context = plain->context,
				   .flags = FI_RECV | (plain->tagged ? FI_TAGGED : FI_MSG) |
					    rs_wire_to_cq_flags(envelope->flags),
				   .len = envelope->offer.length,
				   .buf = plain->buffer,
				   .data = envelope->data,
				   .tag = envelope->tag,
			   },
			   envelope->peer->shown_as);
	rs_counter_count(receiver->receives, true);
	rs_message_free(message);
	return true;
}

/* Where no message waits. It leaves no task. */
RS_INLINE bool rs_receiver_try_post(struct rs_receiver *receiver,
				    const struct rs_plain_receive *plain)
{
	struct rs_peer *source;

	return rs_likely(rs_list_empty(&receiver->inbox->arrived[plain->tagged].items) &&
			 rs_receiver_plain_source(receiver, plain->address, &source)) &&
	       rs_plain_queue(receiver, plain, source);
}

/* Where some may. */
RS_INLINE bool rs_receiver_try_match(struct rs_receiver *receiver,
				     const struct rs_plain_receive *plain)
{
	struct rs_message *message;
	struct rs_pattern pattern;
	struct rs_peer *source;

	if (!rs_receiver_plain_source(receiver, plain->address, &source))
		return false;
	pattern = rs_plain_pattern(plain, source);
	message = rs_message_find(receiver->inbox, plain->tagged, &pattern);
	return message ? rs_plain_take_early(receiver, plain, message)
		       : rs_plain_queue(receiver, plain, source);
}

#endif
