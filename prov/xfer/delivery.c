/* delivery.c: moving a matched message into its receive, and reporting that. */
#include "channel/transfer.h"
#include "xfer/receive.h"

/* A matched message, until its payload is in place. */
struct delivery {
	struct rs_transfer transfer;
	struct rs_list node; /* among the inbox's fetching ones */
	struct rs_receive *receive;
	struct rs_receiver *receiver;
	struct rs_peer *peer;
	struct fi_cq_tagged_entry entry;
	size_t overflow;
	struct iovec part; /* of a multi-receive buffer */
	bool in_order;
	bool discarded;
};

RS_WARM void rs_receive_report(struct rs_receiver *receiver, const struct rs_peer *peer,
			       uint64_t flags, const struct fi_cq_tagged_entry *entry,
			       enum fi_ripstop_cause cause, size_t overflow)
{
	struct rs_receiver *reporter = rs_receiver_reporter(receiver);
	bool wanted = (flags & FI_COMPLETION) || (entry->flags & FI_MULTI_RECV) ||
		      !(reporter->selective || (flags & RS_OWN_COUNTER));
	struct rs_failure failure;

	if (!reporter->completions)
		return;
	if (cause && !peer) {
		rs_completions_fail(reporter->completions, entry, rs_failure_bare(cause), overflow);
	} else if (cause) {
		rs_peer_failure(peer, cause, &failure);
		rs_completions_fail(reporter->completions, entry, &failure, overflow);
	} else if (wanted) {
		*rs_completions_push(reporter->completions) =
			(struct rs_completion){ .entry = *entry, .source = peer->shown_as };
	}
}

static RS_WARM void count(const struct rs_receive *receive, struct rs_receiver *receiver,
			  bool success)
{
	struct rs_counter *counter = receiver->receives;

	if (receive->flags & RS_OWN_COUNTER)
		counter = receive->counter;
	else if (!counter && receiver->shared)
		counter = receiver->shared->receives;
	rs_counter_count(counter, success);
}

static bool is_multi(const struct rs_receive *receive)
{
	return receive->flags & FI_MULTI_RECV;
}

static RS_WARM void free_receive(struct rs_receive *receive)
{
	if ((receive->flags & RS_OWN_COUNTER) && receive->counter)
		receive->counter->users--;
	rs_pool_put(&receive->poster->inbox->receives, receive);
}

static void unpost(struct rs_receive *receive)
{
	rs_posted_remove(&receive->posted);
	receive->spent = true;
}

static RS_WARM void finish(struct delivery *delivery, enum fi_ripstop_cause cause)
{
	struct rs_receive *receive = delivery->receive;
	bool last = !is_multi(receive) || (receive->spent && !receive->fetches);

	if (cause)
		delivery->entry.len = delivery->overflow = 0;
	else if (delivery->overflow)
		cause = FI_RIPSTOP_CAUSE_TRUNCATED;
	else if (delivery->receiver->source_errors && delivery->peer->index == FI_ADDR_NOTAVAIL)
		cause = FI_RIPSTOP_CAUSE_UNKNOWN_SOURCE;
	if (last && is_multi(receive))
		delivery->entry.flags |= FI_MULTI_RECV;
	if (!delivery->discarded) {
		rs_receive_report(delivery->receiver, delivery->peer, receive->flags,
				  &delivery->entry, cause, delivery->overflow);
		count(receive, delivery->receiver, !cause);
	}
	if (last)
		free_receive(receive);
}

static RS_WARM void on_fetched(struct rs_transfer *transfer, enum fi_ripstop_cause cause)
{
	struct delivery *delivery = rs_container_of(transfer, struct delivery, transfer);

	if (transfer->remote)
		rs_transfer_answer_received(transfer->channel, transfer->remote, cause);
	rs_list_unlink(&delivery->node);
	rs_receiver_redeem(delivery->receiver);
	if (is_multi(delivery->receive))
		delivery->receive->fetches--;
	if (!cause && transfer->id != RS_TRAIL)
		delivery->peer->counts.received += transfer->length;
	finish(delivery, cause);
	rs_receive_pace(delivery->receiver, delivery->peer, delivery->entry.flags & FI_TAGGED,
			true);
	free(delivery);
}

static struct rs_buffer buffer_of(const struct delivery *delivery)
{
	struct rs_buffer buffer = rs_vector_buffer(&delivery->receive->buffer);

	if (is_multi(delivery->receive))
		buffer.iov = &delivery->part;
	buffer.in_order = delivery->in_order;
	return buffer;
}

static enum fi_ripstop_cause start_fetching(const struct delivery *prepared,
					    const struct rs_envelope *envelope)
{
	struct rs_channel *channel = &prepared->peer->channel;
	struct delivery *delivery;

	if (channel->state > RS_CHANNEL_OPEN)
		return channel->cause ? channel->cause : FI_RIPSTOP_CAUSE_PEER_REMOVED;
	delivery = rs_stock_allocate(rs_channel_stock(channel), sizeof(*delivery));
	if (!delivery)
		return FI_RIPSTOP_CAUSE_NO_MEMORY;
	*delivery = *prepared;
	delivery->transfer.buffer = buffer_of(delivery);
	delivery->transfer.length = delivery->entry.len;
	delivery->transfer.finished = on_fetched;
	rs_list_append(&delivery->receiver->inbox->fetching, &delivery->node);
	rs_receiver_promise(delivery->receiver);
	if (is_multi(delivery->receive))
		delivery->receive->fetches++;
	if (envelope->flags & RS_WIRE_OFFER)
		rs_transfer_fetch(&delivery->transfer, channel, &envelope->offer, !envelope->held);
	else
		rs_transfer_take_trail(&delivery->transfer, channel, envelope->offer.id);
	return FI_RIPSTOP_CAUSE_NONE;
}

static bool fetch_now(const struct delivery *delivery, const struct rs_envelope *envelope)
{
	const struct rs_buffer buffer = { .iov = &delivery->part, .count = 1 };
	struct rs_peer *peer = delivery->peer;

	if (!(envelope->flags & RS_WIRE_OFFER) || delivery->receive->buffer.count != 1 ||
	    peer->channel.state > RS_CHANNEL_OPEN ||
	    !rs_transfer_fetch_now(&peer->channel, &envelope->offer, &buffer, delivery->entry.len))
		return false;
	peer->counts.received += delivery->entry.len;
	return true;
}

/* Sets aside the part of the buffer that a message of @length bytes gets. */
static void take_room(struct delivery *delivery, size_t length)
{
	struct rs_receive *receive = delivery->receive;
	char *base = receive->buffer.count ? receive->buffer.iov[0].iov_base : NULL;
	size_t used = is_multi(receive) ? receive->used : 0;
	size_t taken = rs_min(length, receive->buffer.length - used);

	delivery->entry.buf = used ? base + used : base;
	delivery->entry.len = taken;
	delivery->overflow = receive->flags & FI_DISCARD ? 0 : length - taken;
	delivery->part = (struct iovec){ delivery->entry.buf, taken };
	receive->used = used + taken;
	if (!is_multi(receive) ||
	    receive->buffer.length - receive->used < rs_max(receive->poster->min_multi_receive, 1))
		unpost(receive);
}

RS_WARM void rs_receive_deliver(struct rs_receive *receive, const struct rs_envelope *envelope,
				const void *payload)
{
	enum fi_ripstop_cause cause = FI_RIPSTOP_CAUSE_NONE;
	struct delivery delivery;

	delivery.receive = receive;
	delivery.receiver = envelope->receiver;
	delivery.peer = envelope->peer;
	delivery.in_order = envelope->flags & RS_WIRE_IN_ORDER;
	delivery.discarded = false;
	delivery.entry = (struct fi_cq_tagged_entry){
		.op_context = receive->context,
		.flags = FI_RECV | (receive->flags & (FI_MSG | FI_TAGGED)) |
			 rs_wire_to_cq_flags(envelope->flags),
		.data = envelope->data,
		.tag = envelope->tag,
	};
	take_room(&delivery, envelope->offer.length);
	if (!(envelope->flags & RS_WIRE_OFFER) && payload) {
		struct rs_buffer buffer = buffer_of(&delivery);

		rs_buffer_write(&buffer, 0, payload, delivery.entry.len);
	} else if (delivery.entry.len && !fetch_now(&delivery, envelope)) {
		cause = start_fetching(&delivery, envelope);
		if (!cause)
			return;
	}
	if (rs_envelope_is_owed_an_answer(envelope))
		rs_transfer_answer_received(&envelope->peer->channel, envelope->offer.id, cause);
	finish(&delivery, cause);
}

void rs_receive_fail(struct rs_receive *receive, const struct rs_peer *peer,
		     enum fi_ripstop_cause cause)
{
	bool last = !is_multi(receive) || !receive->fetches;
	struct fi_cq_tagged_entry entry = {
		.op_context = receive->context,
		.flags = FI_RECV | (receive->flags & (FI_MSG | FI_TAGGED)) |
			 (last ? receive->flags & FI_MULTI_RECV : 0),
		.tag = receive->posted.pattern.tag,
	};

	unpost(receive);
	rs_receive_report(receive->poster, peer, receive->flags, &entry, cause, 0);
	count(receive, receive->poster, false);
	if (last)
		free_receive(receive);
}

void rs_receiver_discard(struct rs_receiver *receiver)
{
	struct rs_inbox *inbox = receiver->inbox;

	rs_list_for_each_safe(delivery, &inbox->fetching, struct delivery, node) {
		if (delivery->receive->poster != receiver)
			continue;
		delivery->discarded = true;
		rs_transfer_withdraw(&delivery->transfer, FI_RIPSTOP_CAUSE_PEER_CLOSED);
		on_fetched(&delivery->transfer, FI_RIPSTOP_CAUSE_PEER_CLOSED);
	}
	for (size_t kind = 0; kind < rs_count_of(inbox->posted); kind++) {
		rs_list_for_each_safe(posted, &inbox->posted[kind].items, struct rs_posted, node) {
			if (rs_receive_of(posted)->poster != receiver)
				continue;
			rs_posted_remove(posted);
			free_receive(rs_receive_of(posted));
		}
	}
}
