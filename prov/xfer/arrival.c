/* arrival.c: matching what comes in, and keeping what nothing matches. */
#include "xfer/arrival.h"

#include "base/log.h"
#include "channel/transfer.h"

static size_t payload_of(const struct rs_envelope *envelope)
{
	return envelope->flags & RS_WIRE_OFFER ? 0 : envelope->offer.length;
}

static bool is_owed_an_answer(const struct rs_envelope *envelope)
{
	return envelope->flags & (RS_WIRE_OFFER | RS_WIRE_ANSWER);
}

static void charges_of(const struct rs_envelope *envelope, uint64_t charges[RS_BUDGET_COUNT])
{
	size_t payload = payload_of(envelope);

	charges[RS_BUDGET_DATA] = payload > RS_INJECT_SIZE ? payload : 0;
	charges[RS_BUDGET_HEADERS] = RS_HEADER_CHARGE + payload - charges[RS_BUDGET_DATA];
}

static struct rs_message *allocate(const struct rs_envelope *envelope)
{
	size_t length = payload_of(envelope);

	return length <= RS_SMALL_PAYLOAD ? rs_pool_get(&envelope->receiver->inbox->small_messages)
					  : malloc(sizeof(struct rs_message) + length);
}

static void keep(struct rs_message *message, struct rs_envelope *envelope, bool tagged,
		 const void *payload)
{
	struct rs_inbox *inbox = envelope->receiver->inbox;
	struct rs_peer *peer = envelope->peer;
	uint64_t charges[RS_BUDGET_COUNT];

	rs_copy(message->payload, payload, payload_of(envelope));
	if ((envelope->flags & (RS_WIRE_ANSWER | RS_WIRE_ON_MATCH)) == RS_WIRE_ANSWER) {
		rs_transfer_answer(&peer->channel, envelope->offer.id, FI_RIPSTOP_CAUSE_NONE);
		envelope->flags &= ~RS_WIRE_ANSWER;
	}
	message->arrived.tag = envelope->tag;
	message->arrived.source = &peer->index;
	message->envelope = *envelope;
	message->arrived_at = *inbox->now;
	message->claimed = false;
	message->tagged = tagged;
	rs_arrived_add(&inbox->arrived[tagged], &message->arrived);
	peer->holds++;
	peer->unanswered += is_owed_an_answer(envelope);
	charges_of(envelope, charges);
	for (int id = 0; id < RS_BUDGET_COUNT; id++)
		rs_credit_hold(&peer->channel, id, charges[id]);
}

static void unqueue(struct rs_message *message)
{
	if (message->claimed)
		rs_list_unlink(&message->arrived.node);
	else
		rs_arrived_remove(&message->envelope.receiver->inbox->arrived[message->tagged],
				  &message->arrived);
}

static void free_message(struct rs_message *message)
{
	const struct rs_envelope *envelope = &message->envelope;
	struct rs_peer *peer = envelope->peer;
	uint64_t charges[RS_BUDGET_COUNT];

	unqueue(message);
	peer->unanswered -= is_owed_an_answer(envelope);
	charges_of(envelope, charges);
	for (int id = 0; id < RS_BUDGET_COUNT; id++) {
		if (charges[id])
			rs_credit_release(&peer->channel, id, charges[id]);
	}
	if (payload_of(envelope) <= RS_SMALL_PAYLOAD)
		rs_pool_put(&envelope->receiver->inbox->small_messages, message);
	else
		free(message);
	rs_peer_release(peer);
}

static bool read_envelope(struct rs_envelope *envelope, struct rs_reader *reader)
{
	if (envelope->flags & RS_WIRE_OFFER)
		return rs_reader_take(reader, &envelope->offer, sizeof(envelope->offer));
	if ((envelope->flags & RS_WIRE_ANSWER) &&
	    !rs_reader_take(reader, &envelope->offer.id, sizeof(envelope->offer.id)))
		return false;
	envelope->offer.length = reader->left;
	return true;
}

static enum fi_ripstop_cause admit(struct rs_endpoint *endpoint, const struct rs_wire_message *head)
{
	if ((head->head.flags & RS_WIRE_FENCE) && !rs_memory_flush_all(endpoint->memory))
		return FI_RIPSTOP_CAUSE_NOT_DURABLE;
	if ((head->head.flags & RS_WIRE_INVALIDATE) &&
	    !rs_memory_invalidate_window(endpoint->memory, head->data, endpoint,
					 &endpoint->hub.auth_key))
		return FI_RIPSTOP_CAUSE_BAD_KEY;
	return FI_RIPSTOP_CAUSE_NONE;
}

static void turn_down(const struct rs_envelope *envelope, enum fi_ripstop_cause cause)
{
	struct rs_peer *peer = envelope->peer;

	if (is_owed_an_answer(envelope)) {
		rs_transfer_answer(&peer->channel, envelope->offer.id, cause);
	} else if (!peer->endpoint->warned_of_drops) {
		peer->endpoint->warned_of_drops = true;
		rs_log_user("dropped a message from peer %08x: it is for a receive context or a "
			    "capability that this endpoint lacks; open it with the sender's "
			    "capabilities, and enable that context",
			    rs_identity_short(&peer->channel.identity));
	}
}

/* Returns false, with nothing done, if there is no memory for it. */
static bool place(struct rs_envelope *envelope, bool tagged, const struct rs_wire_message *head,
		  const void *payload)
{
	struct rs_peer *peer = envelope->peer;
	struct rs_receiver *receiver = envelope->receiver;
	struct rs_posted *posted =
		rs_posted_find(&receiver->inbox->posted[tagged], envelope->tag, peer->index);
	struct rs_message *message = NULL;
	enum fi_ripstop_cause cause;

	if (!rs_endpoint_has_memory(peer->endpoint, receiver->completions) ||
	    (!posted && !(message = allocate(envelope))))
		return false;
	cause = admit(peer->endpoint, head);
	if (cause) {
		free(message);
		turn_down(envelope, cause);
		return true;
	}
	peer->counts.received += payload_of(envelope);
	if (posted)
		rs_receive_deliver(rs_receive_of(posted), envelope, payload);
	else
		keep(message, envelope, tagged, payload);
	return true;
}

static RS_NOINLINE void take_slowly(struct rs_peer *peer, bool tagged,
				    const struct rs_wire_message *head, struct rs_reader reader)
{
	struct rs_envelope envelope = {
		.peer = peer,
		.tag = tagged ? head->tag : 0,
		.data = head->data,
		.flags = head->head.flags,
	};
	uint64_t charges[RS_BUDGET_COUNT];
	struct rs_endpoint *endpoint = peer->endpoint;
	size_t length = sizeof(*head) + reader.left;

	if (!read_envelope(&envelope, &reader)) {
		rs_channel_violation(&peer->channel, "a short message");
		return;
	}
	if (head->head.context >= endpoint->receiver_count || !(endpoint->caps & FI_RECV)) {
		turn_down(&envelope, FI_RIPSTOP_CAUSE_NO_RECEIVER);
	} else {
		envelope.receiver = &endpoint->receivers[head->head.context];
		if (!place(&envelope, tagged, head, reader.next)) {
			rs_channel_put_back(&peer->channel, length);
			return;
		}
	}
	charges_of(&envelope, charges);
	for (int id = 0; id < RS_BUDGET_COUNT; id++)
		rs_channel_charge(&peer->channel, id, charges[id]);
	if (envelope.flags & RS_WIRE_OFFER)
		rs_credit_note_offer(&peer->channel, envelope.offer.length);
}

/* A small message that finds a plain receive is copied and completed in one pass. */
void rs_arrival_take(struct rs_peer *peer, bool tagged, struct rs_reader reader)
{
	struct rs_receiver *receiver = peer->endpoint->receivers;
	struct rs_wire_message head;
	struct rs_receive *receive;
	struct rs_posted *posted;

	if (rs_unlikely(!rs_reader_take(&reader, &head, sizeof(head)))) {
		rs_channel_violation(&peer->channel, "a short message");
		return;
	}
	if (rs_unlikely((head.head.flags & ~RS_WIRE_DATA) || head.head.context ||
			reader.left > RS_INJECT_SIZE || !receiver->completions ||
			receiver->source_errors || receiver->shared))
		goto slowly;
	posted = rs_posted_find(&receiver->inbox->posted[tagged], head.tag, peer->index);
	if (rs_unlikely(!posted))
		goto slowly;
	receive = rs_receive_of(posted);
	if (rs_unlikely((receive->flags & RS_RECEIVE_UNUSUAL) ||
			reader.left > receive->buffer.length ||
			!rs_completions_has_room(receiver->completions)))
		goto slowly;

	rs_posted_remove(posted);
	rs_copy(receive->buffer.iov[0].iov_base, reader.next, reader.left);
	if ((receive->flags & FI_COMPLETION) || !receiver->selective)
		*rs_completions_append(receiver->completions) = (struct rs_completion){
			.entry.op_context = receive->context,
			.entry.flags = FI_RECV | (tagged ? FI_TAGGED : FI_MSG) |
				       (head.head.flags ? FI_REMOTE_CQ_DATA : 0),
			.entry.len = reader.left,
			.entry.buf = receive->buffer.iov[0].iov_base,
			.entry.data = head.data,
			.entry.tag = head.tag,
			.source = peer->shown_as,
		};
	rs_counter_count(receiver->receives, true);
	rs_pool_put(&receiver->inbox->receives, receive);
	peer->counts.received += reader.left;
	rs_channel_charge(&peer->channel, RS_BUDGET_HEADERS, RS_HEADER_CHARGE + reader.left);
	return;

slowly:
	take_slowly(peer, tagged, &head, reader);
}

struct rs_message *rs_arrival_find(struct rs_inbox *inbox, enum rs_request_kind kind,
				   const struct rs_pattern *pattern)
{
	struct rs_arrived *arrived = rs_arrived_find(&inbox->arrived[kind], pattern);

	return arrived ? rs_container_of(arrived, struct rs_message, arrived) : NULL;
}

void rs_arrival_claim(struct rs_message *message, void *context)
{
	unqueue(message);
	message->claimed = true;
	message->claimer = context;
	rs_list_append(&message->envelope.receiver->inbox->claimed, &message->arrived.node);
}

struct rs_message *rs_arrival_find_claimed(struct rs_inbox *inbox, void *context)
{
	rs_list_for_each(message, &inbox->claimed, struct rs_message, arrived.node) {
		if (message->claimer == context)
			return message;
	}
	return NULL;
}

void rs_arrival_deliver(struct rs_message *message, struct rs_receive *receive)
{
	rs_receive_deliver(receive, &message->envelope, message->payload);
	free_message(message);
}

void rs_arrival_discard(struct rs_message *message)
{
	const struct rs_envelope *envelope = &message->envelope;

	if (is_owed_an_answer(envelope))
		rs_transfer_answer(&envelope->peer->channel, envelope->offer.id,
				   FI_RIPSTOP_CAUSE_NONE);
	free_message(message);
}

static void drop_from(struct rs_list *messages, const struct rs_receiver *receiver)
{
	rs_list_for_each_safe(message, messages, struct rs_message, arrived.node) {
		if (message->envelope.receiver == receiver)
			free_message(message);
	}
}

void rs_arrival_drop_all(struct rs_receiver *receiver)
{
	struct rs_inbox *inbox = receiver->inbox;

	drop_from(&inbox->claimed, receiver);
	for (size_t kind = 0; kind < rs_count_of(inbox->arrived); kind++)
		drop_from(&inbox->arrived[kind].items, receiver);
}

/* Receives that are directed at its new index may have been posted after its messages came. */
static void match_again(struct rs_inbox *inbox, size_t kind, const struct rs_peer *peer)
{
	rs_arrived_queue_forget(&inbox->arrived[kind]);
	rs_list_for_each_safe(message, &inbox->arrived[kind].items, struct rs_message,
			      arrived.node) {
		struct rs_posted *posted =
			message->envelope.peer == peer
				? rs_posted_find(&inbox->posted[kind], message->arrived.tag,
						 peer->index)
				: NULL;

		if (posted)
			rs_arrival_deliver(message, rs_receive_of(posted));
	}
}

void rs_arrival_source_changed(struct rs_peer *peer)
{
	struct rs_endpoint *endpoint = peer->endpoint;

	if (!peer->channel.credits[RS_BUDGET_HEADERS].held)
		return;
	peer->holds++;
	for (size_t i = 0; i < endpoint->receiver_count; i++) {
		for (size_t kind = 0; kind < rs_count_of(endpoint->receivers[i].inbox->arrived);
		     kind++)
			match_again(endpoint->receivers[i].inbox, kind, peer);
	}
	rs_peer_release(peer);
}
