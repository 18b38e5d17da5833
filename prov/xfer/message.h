/* message.h: a message that no receive has taken. */
#ifndef RS_XFER_MESSAGE_H
#define RS_XFER_MESSAGE_H

#include "xfer/receive.h"

#define RS_SMALL_PAYLOAD 64

struct rs_message {
	struct rs_arrived arrived;
	struct rs_envelope envelope;
	uint64_t arrived_at;
	void *claimer;
	bool queued; /* a receive can match it */
	bool tagged;
	_Alignas(16) char payload[];
};

/* It counts against the budgets from now on. The caller fills in its payload, and queues it. */
struct rs_message *rs_message_make(const struct rs_envelope *envelope, bool tagged);
void rs_message_queue(struct rs_message *message);

/* It is not answered. */
void rs_message_free(struct rs_message *message);

RS_INLINE struct rs_message *rs_message_find(struct rs_inbox *inbox, enum rs_request_kind kind,
					     const struct rs_pattern *pattern)
{
	struct rs_arrived *arrived = rs_arrived_find(&inbox->arrived[kind], pattern);

	return arrived ? rs_container_of(arrived, struct rs_message, arrived) : NULL;
}

/* A claimed message matches nothing, and is found only by @context. */
void rs_message_claim(struct rs_message *message, void *context);
struct rs_message *rs_message_find_claimed(struct rs_inbox *inbox, void *context);

/* One that is here whole needs no memory, and taking it frees some. */
static inline bool rs_message_can_be_taken(const struct rs_message *message)
{
	const struct rs_envelope *envelope = &message->envelope;

	return !rs_envelope_is_owed_an_answer(envelope) ||
	       rs_endpoint_has_memory(envelope->peer->endpoint, NULL);
}

/*
 * Returns whether it was delivered. With no memory for that it stays queued and @receive fails,
 * since a later message would overtake it there.
 */
bool rs_message_deliver_or_fail(struct rs_message *message, struct rs_receive *receive);

/* Both free it. */
void rs_message_deliver(struct rs_message *message, struct rs_receive *receive);
void rs_message_discard(struct rs_message *message);

/* Frees the messages that came to @receiver, and answers none. */
void rs_message_drop_all(struct rs_receiver *receiver);

static inline bool rs_message_any_from(const struct rs_peer *peer)
{
	return peer->channel.credits[RS_BUDGET_HEADERS].held;
}

/* Peers have been given @index, which changes what their messages match. It may free them. */
void rs_message_sources_changed(struct rs_endpoint *endpoint, uint64_t index);

#endif
