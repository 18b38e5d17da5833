/* arrival.c: reading a message's frame, and matching it. */
#include "xfer/arrival.h"

#include "base/log.h"
#include "channel/transfer.h"
#include "xfer/early.h"
#include "xfer/message.h"
#include "xfer/plain.h"

/* A message whose payload trails its frame, and has no receive to go straight to. */
struct filling {
	struct rs_transfer transfer;
	struct iovec iov;
	struct rs_message *message;
};

static bool read_envelope(struct rs_envelope *envelope, bool tagged,
			  const struct rs_wire_message *frame, struct rs_reader *reader)
{
	uint32_t trailing = frame->head.detail;

	envelope->tag = tagged ? frame->tag : 0;
	envelope->data = frame->data;
	envelope->flags = frame->head.flags;
	if (trailing &&
	    (reader->left != (envelope->flags & RS_WIRE_ANSWER ? sizeof(uint64_t) : 0) ||
	     !rs_transfer_may_trail(&envelope->peer->channel, trailing)))
		return false;
	if (envelope->flags & RS_WIRE_OFFER)
		return rs_reader_take(reader, &envelope->offer, sizeof(envelope->offer));
	if ((envelope->flags & RS_WIRE_ANSWER) &&
	    !rs_reader_take(reader, &envelope->offer.id, sizeof(envelope->offer.id)))
		return false;
	envelope->offer.length = trailing ? trailing : reader->left;
	return true;
}

static enum fi_ripstop_cause admit(struct rs_endpoint *endpoint, const struct rs_envelope *envelope)
{
	if ((envelope->flags & RS_WIRE_FENCE) && !rs_memory_flush_all(endpoint->memory))
		return FI_RIPSTOP_CAUSE_NOT_DURABLE;
	if ((envelope->flags & RS_WIRE_INVALIDATE) &&
	    !rs_memory_invalidate_window(endpoint->memory, envelope->data, endpoint,
					 &endpoint->hub.auth_key))
		return FI_RIPSTOP_CAUSE_BAD_KEY;
	return FI_RIPSTOP_CAUSE_NONE;
}

static void turn_down(const struct rs_envelope *envelope, enum fi_ripstop_cause cause)
{
	struct rs_peer *peer = envelope->peer;

	if (rs_envelope_is_owed_an_answer(envelope)) {
		rs_transfer_answer(&peer->channel, envelope->offer.id, cause);
	} else if (!peer->endpoint->warned_of_drops) {
		peer->endpoint->warned_of_drops = true;
		rs_log_user("dropped a message from peer %08x: it is for a receive context or a "
			    "capability that this endpoint lacks; open it with the sender's "
			    "capabilities, and with that many contexts",
			    rs_identity_short(&peer->channel.identity));
	}
}

static RS_HOT struct rs_receive *find_receive(struct rs_receiver *receiver, bool tagged,
					      uint64_t tag, const struct rs_peer *peer)
{
	struct rs_posted *posted =
		rs_posted_find(&receiver->inbox->posted[tagged], tag, peer->index);

	return posted ? rs_receive_of(posted) : NULL;
}

/* No other message of this peer has come since its frame, so it is not too late to match it. */
static void on_filled(struct rs_transfer *transfer, enum fi_ripstop_cause cause)
{
	struct filling *filling = rs_container_of(transfer, struct filling, transfer);
	struct rs_message *message = filling->message;
	const struct rs_envelope *envelope = &message->envelope;
	struct rs_receive *receive;

	free(filling);
	rs_receiver_redeem(envelope->receiver);
	if (cause)
		rs_message_free(message);
	else if ((receive = find_receive(envelope->receiver, message->tagged, envelope->tag,
					 envelope->peer)))
		rs_message_deliver(message, receive);
	else
		rs_message_queue(message);
}

static void start_filling(struct filling *filling, struct rs_message *message)
{
	const struct rs_envelope *envelope = &message->envelope;

	rs_receiver_promise(envelope->receiver);
	filling->message = message;
	filling->iov = (struct iovec){ message->payload, envelope->offer.length };
	filling->transfer.buffer = (struct rs_buffer){ .iov = &filling->iov, .count = 1 };
	filling->transfer.length = envelope->offer.length;
	filling->transfer.finished = on_filled;
	rs_transfer_take_trail(&filling->transfer, &envelope->peer->channel, envelope->offer.id);
}

static bool takes_a_trail(const struct rs_receive *receive, size_t length)
{
	return !(receive->flags & FI_MULTI_RECV) && receive->buffer.length >= length;
}

/*
 * @receive is the one that it matches, if any. @payload is NULL if it trails. Returns false, with
 * nothing done, if there is no memory.
 */
static bool place(const struct rs_envelope *envelope, bool tagged, struct rs_receive *receive,
		  const void *payload)
{
	struct rs_peer *peer = envelope->peer;
	struct rs_message *message = NULL;
	struct filling *filling = NULL;
	enum fi_ripstop_cause cause;

	if (!rs_endpoint_has_memory(peer->endpoint,
				    rs_receiver_reporter(envelope->receiver)->completions))
		return false;
	if (receive && !payload && !takes_a_trail(receive, envelope->offer.length))
		receive = NULL;
	if (!receive && ((!payload && !(filling = malloc(sizeof(*filling)))) ||
			 !(message = rs_message_make(envelope, tagged)))) {
		free(filling);
		return false;
	}
	cause = admit(peer->endpoint, envelope);
	if (cause) {
		if (message)
			rs_message_free(message);
		free(filling);
		turn_down(envelope, cause);
		return true;
	}
	peer->counts.received += rs_envelope_payload(envelope);
	if (receive) {
		rs_receive_deliver(receive, envelope, payload);
	} else if (filling) {
		start_filling(filling, message);
	} else {
		rs_copy(message->payload, payload, rs_envelope_payload(envelope));
		rs_message_queue(message);
	}
	rs_receive_pace(envelope->receiver, peer, tagged, receive);
	return true;
}

static RS_HOT RS_NOINLINE void take_slowly(struct rs_peer *peer, struct rs_reader reader,
					   bool tagged)
{
	struct rs_endpoint *endpoint = peer->endpoint;
	struct rs_envelope envelope = { .peer = peer };
	struct rs_wire_message frame;
	struct rs_receive *receive;
	size_t length = reader.left;

	if (!rs_reader_take(&reader, &frame, sizeof(frame)) ||
	    !read_envelope(&envelope, tagged, &frame, &reader)) {
		rs_channel_violation(&peer->channel, "a malformed message");
		return;
	}
	if (envelope.flags & RS_WIRE_ANSWER)
		rs_site_note_question(endpoint->hub.site);
	if (frame.head.context >= endpoint->receiver_count || !(endpoint->caps & FI_RECV)) {
		turn_down(&envelope, FI_RIPSTOP_CAUSE_NO_RECEIVER);
	} else {
		envelope.receiver = &endpoint->receivers[frame.head.context];
		receive = find_receive(envelope.receiver, tagged, envelope.tag, peer);
		if (!receive && rs_unlikely(rs_site_shares_core(endpoint->hub.site)) &&
		    rs_early_may_stay(&envelope, tagged)) {
			rs_channel_leave(&peer->channel, length);
			return;
		}
		if (!place(&envelope, tagged, receive, frame.head.detail ? NULL : reader.next)) {
			rs_channel_put_back(&peer->channel, length);
			return;
		}
	}
	for (int id = 0; id < RS_BUDGET_COUNT; id++)
		rs_channel_charge(&peer->channel, id, rs_envelope_charge(&envelope, id));
	if (envelope.flags & RS_WIRE_OFFER)
		rs_credit_note_offer(&peer->channel, envelope.offer.length);
}

RS_INLINE void take(struct rs_peer *peer, struct rs_reader reader, bool tagged)
{
	struct rs_receiver *receiver = peer->endpoint->receivers;
	struct rs_completions *completions = receiver->completions;
	size_t length = reader.left - sizeof(struct rs_wire_message);
	struct fi_cq_tagged_entry entry;

	if (rs_unlikely(
		    length > RS_PAYLOAD_LIMIT || !rs_plain_suits(receiver) ||
		    !rs_completions_has_room(completions) ||
		    !rs_plain_deliver(peer, receiver, tagged, true, reader.next, length, &entry))) {
		take_slowly(peer, reader, tagged);
		return;
	}
	rs_completions_add(completions, &entry, peer->shown_as);
	if (rs_unlikely(receiver->receives))
		rs_counter_count(receiver->receives, true);
	if (tagged)
		rs_plain_make_partner(receiver, peer);
	rs_receive_pace(receiver, peer, tagged, true);
	if (rs_unlikely(length > RS_INJECT_SIZE))
		rs_channel_charge(&peer->channel, RS_BUDGET_DATA, length);
	rs_channel_charge(&peer->channel, RS_BUDGET_HEADERS,
			  rs_credit_charge(RS_BUDGET_HEADERS, length));
}

void rs_arrival_take_message(struct rs_peer *peer, struct rs_reader reader)
{
	take(peer, reader, false);
}

RS_HOT void rs_arrival_take_tagged(struct rs_peer *peer, struct rs_reader reader)
{
	take(peer, reader, true);
}
