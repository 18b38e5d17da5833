/* send.h: the short way for a small message, which is the provider's hottest path. */
#ifndef RS_XFER_SEND_H
#define RS_XFER_SEND_H

#include "xfer/peer.h"

/* The index of the receive context that @address names. */
RS_INLINE uint16_t rs_context_index(const struct rs_endpoint *endpoint, fi_addr_t address)
{
	return rs_unlikely(endpoint->context_bits) ? address >> (64 - endpoint->context_bits) : 0;
}

RS_INLINE uint8_t rs_sender_wire_flags(const struct rs_sender *sender)
{
	return sender->order & FI_ORDER_DATA ? RS_WIRE_IN_ORDER : 0;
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
	struct rs_wire_message *message;
	struct rs_credit *credit;

	if (rs_unlikely(!peer || !peer->clear || length > RS_INJECT_SIZE))
		return false;
	credit = &peer->channel.credits[RS_BUDGET_HEADERS];
	if (rs_unlikely(credit->available < RS_HEADER_CHARGE + length ||
			(completions && !rs_completions_has_room(completions))))
		return false;
	message = rs_channel_try_reserve(&peer->channel, sizeof(*message) + length);
	if (rs_unlikely(!message))
		return false;
	*message = (struct rs_wire_message){
		.head.type = flags & FI_TAGGED ? RS_FRAME_TAGGED : RS_FRAME_MESSAGE,
		.head.flags = (flags & FI_REMOTE_CQ_DATA ? RS_WIRE_DATA : 0) |
			      rs_sender_wire_flags(sender),
		.head.context = rs_context_index(sender->endpoint, address),
		.tag = tag,
		.data = data,
	};
	rs_copy(message + 1, buffer, length);
	rs_channel_commit(&peer->channel, sizeof(*message) + length, RS_SEND_NOW);

	credit->available -= RS_HEADER_CHARGE + length;
	peer->last_sender = sender;
	peer->counts.messages++;
	peer->counts.sent += length;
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
