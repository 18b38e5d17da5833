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

RS_HOT void rs_message_queue(struct rs_message *message)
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

RS_WARM void rs_message_deliver(struct rs_message *message, struct rs_receive *receive)
{
	rs_receive_deliver(receive, &message->envelope, message->payload);
	rs_message_free(message);
}

RS_WARM bool rs_message_deliver_or_fail(struct rs_message *message, struct rs_receive *receive)
{
	/* A queue has room set aside for one entry of a posted receive, but not for any number. */
	bool has_room = !(receive->flags & FI_MULTI_RECV) ||
			rs_completions_make_room(
				rs_receiver_reporter(message->envelope.receiver)->completions);

	if (!has_room || !rs_message_can_be_taken(message)) {
		rs_receive_fail(receive, NULL, FI_RIPSTOP_CAUSE_NO_MEMORY);
		return false;
	}
	rs_message_deliver(message, receive);
	return true;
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

static void match_one(struct rs_posted_queue *queue, struct rs_message *message)
{
	struct rs_posted *posted;

	while ((posted = rs_posted_find(queue, message->arrived.tag, *message->arrived.source))) {
		if (rs_message_deliver_or_fail(message, rs_receive_of(posted)))
			return;
	}
}

/* Receives that are directed at @index may have been posted after these messages came. */
static void match_again(struct rs_inbox *inbox, size_t kind, uint64_t index)
{
	rs_arrived_queue_forget(&inbox->arrived[kind]);
	rs_list_for_each_safe(message, &inbox->arrived[kind].items, struct rs_message,
			      arrived.node) {
		if (message->envelope.peer->index == index)
			match_one(&inbox->posted[kind], message);
	}
}

void rs_message_sources_changed(struct rs_endpoint *endpoint, uint64_t index)
{
	for (size_t i = 0; i < endpoint->receiver_count; i++) {
		for (size_t kind = 0; kind < rs_count_of(endpoint->receivers[i].inbox->arrived);
		     kind++)
			match_again(endpoint->receivers[i].inbox, kind, index);
	}
}
