/* receive.c: posting, peeking and canceling. */
#include "xfer/receive.h"

#include "xfer/directed.h"
#include "xfer/message.h"

/* The receive goes in its queue at once, so that every way out of it is the same. */
static RS_WARM struct rs_receive *add_receive(struct rs_receiver *receiver,
					      const struct rs_receive_request *request,
					      const struct rs_pattern *pattern)
{
	struct rs_receive *receive = rs_pool_get(&receiver->inbox->receives);

	if (!receive)
		return NULL;
	receive->context = request->context;
	receive->flags = request->flags |
			 (request->kind == RS_REQUEST_TAGGED ? FI_TAGGED : FI_MSG) |
			 (request->buffer.count != 1 ? RS_RECEIVE_SCATTERS : 0);
	receive->poster = receiver;
	receive->posted_at = *receiver->inbox->now;
	receive->posted.pattern = *pattern;
	receive->buffer = request->buffer;
	if (request->flags & FI_DISCARD)
		receive->buffer = (struct rs_vector){ 0 };
	receive->counter = request->flags & RS_OWN_COUNTER ? request->counter : NULL;
	if (receive->counter)
		receive->counter->users++;
	receive->used = receive->fetches = 0;
	receive->spent = false;
	rs_posted_add(&receiver->inbox->posted[request->kind], &receive->posted);
	return receive;
}

static void note_peek(struct rs_inbox *inbox, const struct rs_pattern *pattern, bool found)
{
	if (!inbox->missed.last || memcmp(&inbox->missed.pattern, pattern, sizeof(*pattern)) != 0) {
		inbox->missed.pattern = *pattern;
		inbox->missed.since = *inbox->now;
	}
	inbox->missed.last = found ? 0 : *inbox->now;
}

/* One that was never reached may have closed in order, or may yet call through a firewall. */
static bool ends_peeks(const struct rs_peer *peer)
{
	return peer && rs_peer_is_dead(peer) && peer->channel.opened;
}

/* @peer is the only one that could match, or NULL. */
static void peek(struct rs_receiver *receiver, const struct rs_receive_request *request,
		 const struct rs_pattern *pattern, const struct rs_peer *peer)
{
	struct rs_message *message = rs_message_find(receiver->inbox, request->kind, pattern);
	struct fi_cq_tagged_entry entry = {
		.op_context = request->context,
		.flags = FI_RECV | (request->kind == RS_REQUEST_TAGGED ? FI_TAGGED : FI_MSG),
		.tag = request->tag,
	};
	const struct rs_envelope *envelope;

	if (request->kind == RS_REQUEST_TAGGED)
		note_peek(receiver->inbox, pattern, message);
	if (!message && ends_peeks(peer)) {
		rs_receive_report(receiver, peer, 0, &entry, peer->channel.cause, 0);
		return;
	}
	if (!message) {
		rs_receive_report(receiver, NULL, 0, &entry, FI_RIPSTOP_CAUSE_NO_MESSAGE, 0);
		return;
	}
	envelope = &message->envelope;
	entry.flags |= rs_wire_to_cq_flags(envelope->flags);
	entry.len = envelope->offer.length;
	entry.data = envelope->data;
	entry.tag = envelope->tag;
	/* A peek is nothing without its answer, selective completion or not. */
	rs_receive_report(envelope->receiver, envelope->peer, FI_COMPLETION, &entry,
			  FI_RIPSTOP_CAUSE_NONE, 0);
	if (request->flags & FI_DISCARD)
		rs_message_discard(message);
	else if (request->flags & FI_CLAIM)
		rs_message_claim(message, request->context);
}

static int take_claimed(struct rs_receiver *receiver, const struct rs_receive_request *request)
{
	static const struct rs_pattern any = { .source = RS_ANY_SOURCE };
	struct rs_message *message = rs_message_find_claimed(receiver->inbox, request->context);
	struct rs_receive *receive = message && rs_message_can_be_taken(message)
					     ? add_receive(receiver, request, &any)
					     : NULL;

	if (!receive)
		return message ? -FI_ENOMEM : -FI_EINVAL;
	receive->flags &= ~FI_MULTI_RECV;
	rs_message_deliver(message, receive);
	return 0;
}

RS_WARM int rs_receiver_post(struct rs_receiver *receiver, const struct rs_receive_request *request)
{
	struct rs_list *posted = &receiver->inbox->posted[request->kind].items;
	struct rs_pattern pattern = { .tag = request->tag, .ignore = request->ignore };
	struct rs_receive *receive;
	struct rs_message *message;
	struct rs_peer *peer;
	int error;

	if (!rs_completions_make_room(receiver->completions))
		return -FI_ENOMEM;
	if ((request->flags & (FI_PEEK | FI_CLAIM)) == FI_CLAIM)
		return take_claimed(receiver, request);
	error = rs_directed_resolve(receiver, request->address, &pattern.source, &peer);
	if (error)
		return error;
	if (request->flags & FI_PEEK) {
		peek(receiver, request, &pattern, peer);
		return 0;
	}
	message = rs_message_find(receiver->inbox, request->kind, &pattern);
	receive = !message || rs_message_can_be_taken(message)
			  ? add_receive(receiver, request, &pattern)
			  : NULL;
	if (!receive)
		return -FI_ENOMEM;
	/* It is the newest in its queue for as long as it is there at all. */
	for (const struct rs_list *before = receive->posted.node.previous; message;) {
		rs_message_deliver_or_fail(message, receive);
		if (before->next == posted)
			return 0;
		message = rs_message_find(receiver->inbox, request->kind, &pattern);
	}
	if (peer && rs_peer_is_dead(peer))
		rs_receive_fail(receive, peer, peer->channel.cause);
	return 0;
}

bool rs_receiver_cancel(struct rs_receiver *receiver, void *context)
{
	struct rs_inbox *inbox = receiver->inbox;

	for (size_t kind = 0; kind < rs_count_of(inbox->posted); kind++) {
		rs_list_for_each(posted, &inbox->posted[kind].items, struct rs_posted, node) {
			if (rs_receive_of(posted)->context != context)
				continue;
			rs_receive_fail(rs_receive_of(posted), NULL, FI_RIPSTOP_CAUSE_CANCELED);
			return true;
		}
	}
	return false;
}
