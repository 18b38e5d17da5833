/* send.h: the short way for a small message, which is the provider's hottest path. */
#ifndef RS_XFER_SEND_H
#define RS_XFER_SEND_H

#include "channel/carriage.h"
#include "xfer/oneself.h"

/* The index of the receive context that @address names. */
RS_INLINE uint16_t rs_context_index(const struct rs_endpoint *endpoint, fi_addr_t address)
{
	return rs_unlikely(endpoint->context_bits) ? address >> (64 - endpoint->context_bits) : 0;
}

RS_INLINE uint8_t rs_sender_wire_flags(const struct rs_sender *sender)
{
	return sender->order & FI_ORDER_DATA ? RS_WIRE_IN_ORDER : 0;
}

#define RS_SHORT_PAYLOAD (RS_RING_SHORT_FRAME - sizeof(struct rs_wire_message))

_Static_assert(RS_SHORT_PAYLOAD <= RS_SHORT_COPY, "it is copied with no call");

/* @flags: FI_TAGGED, FI_REMOTE_CQ_DATA. */
RS_INLINE struct rs_wire_head rs_message_head(uint64_t flags)
{
	return (struct rs_wire_head){
		.type = flags & FI_TAGGED ? RS_FRAME_TAGGED : RS_FRAME_MESSAGE,
		.flags = flags & FI_REMOTE_CQ_DATA ? RS_WIRE_DATA : 0,
	};
}

RS_INLINE void rs_sender_spend_credit(struct rs_channel *channel, size_t length)
{
	for (int id = 0; id < RS_BUDGET_COUNT; id++)
		channel->credits[id].available -= rs_credit_charge(id, length);
}

RS_INLINE void rs_sender_count(struct rs_sender *sender, struct rs_peer *peer, size_t length)
{
	peer->last_sender = sender;
	peer->counts.messages++;
	peer->counts.sent += length;
}

static inline bool rs_sender_suits_short_injects(const struct rs_sender *sender)
{
	return !sender->sends && !rs_sender_wire_flags(sender);
}

/*
 * For a sender that suits: puts a message of at most RS_SHORT_PAYLOAD bytes straight in a ring,
 * with no completion. Where it returns false it has done nothing. It leaves no task that cannot
 * wait for the next poll.
 */
RS_INLINE bool rs_sender_try_inject(struct rs_sender *sender, const void *buffer, size_t length,
				    fi_addr_t address, uint64_t tag, uint64_t data, uint64_t flags)
{
	const struct rs_endpoint *endpoint = sender->endpoint;
	struct rs_wire_message *message;
	struct rs_peer *peer;
	struct rs_rings *rings;
	bool asleep;

	/* An address that names a receive context is beyond the limit too. */
	if (rs_unlikely(address >= endpoint->peer_limit))
		return false;
	peer = endpoint->peers[address];
	if (rs_unlikely(!peer || !peer->clear || !(rings = rs_channel_rings(&peer->channel)) ||
			peer->channel.credits[RS_BUDGET_HEADERS].available <
				RS_HEADER_CHARGE + length ||
			!(message = rs_ring_try_reserve(&rings->writer, RS_RING_SHORT_FRAME))))
		return false;
	message->head = rs_message_head(flags);
	message->tag = tag;
	message->data = data;
	rs_copy_short(message + 1, buffer, length);
	asleep = rs_rings_commit_short(rings, message, sizeof(*message) + length);
	peer->channel.sent++;
	rs_sender_spend_credit(&peer->channel, length);
	rs_sender_count(sender, peer, length);
	if (rs_unlikely(asleep))
		rs_channel_wake(&peer->channel);
	return true;
}

/* A frame for which there is room, and its payload behind it. */
RS_INLINE void rs_sender_put_trail(struct rs_channel *channel, struct rs_wire_message message,
				   const void *buffer, size_t length)
{
	const struct iovec iov = { (void *)buffer, length };

	message.head.detail = length;
	memcpy(rs_channel_try_reserve(channel, sizeof(message)), &message, sizeof(message));
	rs_channel_commit(channel, sizeof(message), RS_SEND_NOW);
	rs_carriage_trail(channel, RS_CARRY_IN_PIECES,
			  (struct rs_buffer){ .iov = &iov, .count = 1 }, length);
}

/* Where it returns false it has done nothing. For @stays, see rs_channel_commit_with(). */
RS_INLINE bool rs_sender_try_carry(struct rs_channel *channel,
				   const struct rs_wire_message *message, const void *buffer,
				   size_t length, bool stays)
{
	void *frame;

	for (int id = 0; id < RS_BUDGET_COUNT; id++) {
		if (rs_unlikely(channel->credits[id].available < rs_credit_charge(id, length)))
			return false;
	}
	if (rs_likely(rs_carriage_takes_whole(channel, length)) ||
	    rs_carriage_spares_an_answer(channel, length)) {
		frame = rs_channel_try_reserve(channel, sizeof(*message) + length);
		if (rs_unlikely(!frame))
			return false;
		rs_channel_commit_with(channel, frame, message, sizeof(*message), buffer, length,
				       stays);
	} else if (rs_carriage_takes_trail(channel, length)) {
		rs_sender_put_trail(channel, *message, buffer, length);
	} else {
		return false;
	}
	rs_sender_spend_credit(channel, length);
	return true;
}

/*
 * Sends a message with no flag beyond FI_COMPLETION, FI_INJECT, FI_INJECT_COMPLETE, FI_MORE,
 * FI_REMOTE_CQ_DATA and, for a tagged one, FI_TAGGED. Where it returns false it has done nothing,
 * and rs_sender_post() does the job.
 */
RS_INLINE bool rs_sender_try_send(struct rs_sender *sender, const void *buffer, size_t length,
				  fi_addr_t address, uint64_t tag, uint64_t data, void *context,
				  uint64_t flags)
{
	struct rs_peer *peer = rs_peer_at(sender->endpoint, address);
	struct rs_completions *completions = flags & FI_COMPLETION ? sender->completions : NULL;
	struct rs_wire_message message = { rs_message_head(flags), tag, data };

	if (rs_unlikely(!peer || !peer->clear ||
			(completions && !rs_completions_has_room(completions))))
		return false;
	message.head.flags |= rs_sender_wire_flags(sender);
	message.head.context = rs_context_index(sender->endpoint, address);
	if (!(rs_unlikely(peer->oneself) &&
	      rs_oneself_deliver(peer, message.head, tag, data, buffer, length)) &&
	    !rs_sender_try_carry(&peer->channel, &message, buffer, length,
				 completions && !(flags & FI_INJECT) && !sender->sends))
		return false;

	rs_sender_count(sender, peer, length);
	if (completions)
		*rs_completions_append(completions) = (struct rs_completion){
			.entry.op_context = context,
			.entry.flags = FI_SEND | (flags & FI_TAGGED ? FI_TAGGED : FI_MSG),
			.source = FI_ADDR_NOTAVAIL,
		};
	rs_counter_count(sender->sends, true);
	return true;
}

#endif
