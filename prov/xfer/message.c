/* message.c: holding messages within the budgets, until a receive takes them. */
#include "xfer/message.h"

#include "channel/transfer.h"

RS_HOT struct rs_message *rs_message_make(const struct rs_envelope *envelope, bool tagged)
{
	struct rs_inbox *inbox = envelope->receiver->inbox;
	size_t length = rs_envelope_payload(envelope);
	struct rs_message *message =
		length <= RS_SMALL_PAYLOAD
			? rs_pool_get(&inbox->small_messages)
			: rs_scrap_get(&inbox->large_messages, sizeof(*message) + length);
	struct rs_peer *peer = envelope->peer;

	if (!message)
		return NULL;
	rs_list_init(&message->arrived.node);
	message->arrived.tag = envelope->tag;
	message->arrived.source = &peer->index;
	message->envelope = *envelope;
	message->envelope.held = true;
	message->arrived_at = *inbox->now;
	message->queued = false;
	message->tagged = tagged;
	peer->holds++;
	peer->unanswered += rs_envelope_is_owed_an_answer(envelope);
	for (int id = 0; id < RS_BUDGET_COUNT; id++)
		rs_credit_hold(&peer->channel, id, rs_envelope_charge(envelope, id));
	return message;
}

void rs_message_queue(struct rs_message *message)
{
	struct rs_envelope *envelope = &message->envelope;

	if ((envelope->flags & (RS_WIRE_OFFER | RS_WIRE_ANSWER | RS_WIRE_ON_MATCH)) ==
	    RS_WIRE_ANSWER) {
		rs_transfer_answer(&envelope->peer->channel, envelope->offer.id,
				   FI_RIPSTOP_CAUSE_NONE);
		envelope->flags &= ~RS_WIRE_ANSWER;
		envelope->peer->unanswered--;
	}
	message->queued = true;
	rs_arrived_add(&envelope->receiver->inbox->arrived[message->tagged], &message->arrived);
}

static void unqueue(struct rs_message *message)
{
	if (message->queued)
		rs_arrived_remove(&message->envelope.receiver->inbox->arrived[message->tagged],
				  &message->arrived);
	else
		rs_list_unlink(&message->arrived.node);
}

static void give_back(struct rs_message *message)
{
	struct rs_inbox *inbox = message->envelope.receiver->inbox;
	size_t length = rs_envelope_payload(&message->envelope);

	if (length <= RS_SMALL_PAYLOAD)
		rs_pool_put(&inbox->small_messages, message);
	else
		rs_scrap_put(&inbox->large_messages, message, sizeof(*message) + length);
}

RS_HOT void rs_message_free(struct rs_message *message)
{
	const struct rs_envelope *envelope = &message->envelope;
	struct rs_peer *peer = envelope->peer;

	unqueue(message);
	peer->unanswered -= rs_envelope_is_owed_an_answer(envelope);
	for (int id = 0; id < RS_BUDGET_COUNT; id++) {
		uint64_t charge = rs_envelope_charge(envelope, id);

		if (charge)
			rs_credit_release(&peer->channel, id, charge);
	}
	give_back(message);
	rs_peer_release(peer);
}

struct rs_message *rs_message_find(struct rs_inbox *inbox, enum rs_request_kind kind,
				   const struct rs_pattern *pattern)
{
	struct rs_arrived *arrived = rs_arrived_find(&inbox->arrived[kind], pattern);

	return arrived ? rs_container_of(arrived, struct rs_message, arrived) : NULL;
}

void rs_message_claim(struct rs_message *message, void *context)
{
	unqueue(message);
	message->queued = false;
	message->claimer = context;
	rs_list_append(&message->envelope.receiver->inbox->claimed, &message->arrived.node);
}

struct rs_message *rs_message_find_claimed(struct rs_inbox *inbox, void *context)
{
	rs_list_for_each(message, &inbox->claimed, struct rs_message, arrived.node) {
		if (message->claimer == context)
			return message;
	}
	return NULL;
}

void rs_message_deliver(struct rs_message *message, struct rs_receive *receive)
{
	rs_receive_deliver(receive, &message->envelope, message->payload);
	rs_message_free(message);
}

void rs_message_discard(struct rs_message *message)
{
	const struct rs_envelope *envelope = &message->envelope;

	if (rs_envelope_is_owed_an_answer(envelope))
		rs_transfer_answer(&envelope->peer->channel, envelope->offer.id,
				   FI_RIPSTOP_CAUSE_NONE);
	rs_message_free(message);
}

static void drop_from(struct rs_list *messages, const struct rs_receiver *receiver)
{
	rs_list_for_each_safe(message, messages, struct rs_message, arrived.node) {
		if (message->envelope.receiver == receiver)
			rs_message_free(message);
	}
}

void rs_message_drop_all(struct rs_receiver *receiver)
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
			rs_message_deliver(message, rs_receive_of(posted));
	}
}

void rs_message_source_changed(struct rs_peer *peer)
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
