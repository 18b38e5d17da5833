/* queues.c: walking receives, messages and operations. No buffer and no CQ data is looked at. */
#include "status/queues.h"

#include "channel/lane.h"
#include "xfer/message.h"
#include "xfer/operation.h"

/* Queues keep no count, which the data path would pay for, so counting stops here. */
#define COUNT_LIMIT ((size_t)20000)
#define OLDEST_LISTED 256
/* The call that a program is stuck in is likely its last. */
#define NEWEST_LISTED 16
/* A program that probes in a loop is back well within this. */
#define PROBE_LIFETIME RS_SECOND

struct walk {
	const struct rs_endpoint *endpoint;
	struct rs_records *records;
	size_t *allowance;
	uint64_t now;
	bool cut;
};

typedef void write_item(struct walk *walk, const struct rs_list *node);

const char *rs_peer_state_name(const struct rs_peer *peer)
{
	switch (peer->channel.state) {
	case RS_CHANNEL_OPENING:
		return "connecting";
	case RS_CHANNEL_OPEN:
		return rs_lane_any_working(&peer->channel) || peer->channel.rest == RS_PARKED
			       ? "open"
			       : "unreachable";
	case RS_CHANNEL_CLOSING:
		return "closing";
	default:
		return rs_peer_is_dead(peer) ? "dead" : "closed";
	}
}

/* A shared receive context's queues go to the first of the endpoints that share it. */
static const struct rs_inbox *inbox_of(const struct rs_endpoint *endpoint, size_t index)
{
	const struct rs_receiver *receiver = &endpoint->receivers[index];

	return !receiver->shared || receiver->shared->sharers.next == &receiver->sharers
		       ? receiver->inbox
		       : NULL;
}

static size_t count(struct walk *walk, const struct rs_list *list)
{
	size_t limit = rs_min(COUNT_LIMIT, *walk->allowance), found = 0;
	const struct rs_list *node = list->next;

	for (; node != list && found < limit; node = node->next)
		found++;
	*walk->allowance -= found;
	walk->cut |= node != list;
	return found;
}

void rs_queues_count(const struct rs_endpoint *endpoint, struct rs_records *records,
		     size_t *allowance)
{
	struct walk walk = { .allowance = allowance };
	size_t receives = 0, messages = 0, operations = 0;

	for (size_t i = 0; i < endpoint->receiver_count; i++) {
		const struct rs_inbox *inbox = inbox_of(endpoint, i);

		for (size_t kind = 0; inbox && kind < rs_count_of(inbox->posted); kind++) {
			receives += count(&walk, &inbox->posted[kind].items);
			messages += count(&walk, &inbox->arrived[kind].items);
		}
	}
	rs_list_for_each(peer, &endpoint->all_peers, struct rs_peer, node)
		operations += peer->backlog_count + count(&walk, &peer->started);
	rs_record_number(records, "posted_receives", receives);
	rs_record_number(records, "unexpected_messages", messages);
	rs_record_number(records, "unfinished_operations", operations);
	rs_record_flag(records, "depths_capped", walk.cut);
}

static void begin(struct walk *walk, const char *kind, const struct rs_peer *peer, uint64_t since)
{
	struct rs_records *records = walk->records;

	rs_record_begin(records, "pending");
	rs_record_text(records, "kind", kind);
	rs_record_number(records, "age_ms",
			 (walk->now - rs_min(since, walk->now)) / RS_MILLISECOND);
	if (!peer)
		return;
	if (peer->channel.identified)
		rs_record_bits(records, "peer", rs_identity_short(&peer->channel.identity), 8);
	if (peer->channel.peer_rank != RS_NO_RANK)
		rs_record_number(records, "peer_rank", peer->channel.peer_rank);
	rs_record_text(records, "peer_state", rs_peer_state_name(peer));
}

static void begin_pattern(struct walk *walk, const char *kind, const struct rs_pattern *pattern,
			  bool tagged, uint64_t since)
{
	bool any = pattern->source == RS_ANY_SOURCE && walk->endpoint->index_mask;

	begin(walk, kind, any ? NULL : rs_peer_at(walk->endpoint, pattern->source), since);
	rs_record_flag(walk->records, "any_source", any);
	if (!tagged)
		return;
	rs_record_bits(walk->records, "tag", pattern->tag, 16);
	rs_record_bits(walk->records, "ignore", pattern->ignore, 16);
}

static void write_receive(struct walk *walk, const struct rs_list *node)
{
	const struct rs_receive *receive = rs_container_of(node, struct rs_receive, posted.node);

	begin_pattern(walk, "receive", &receive->posted.pattern, receive->flags & FI_TAGGED,
		      receive->posted_at);
	rs_record_number(walk->records, "bytes", receive->buffer.length);
}

static void write_message(struct walk *walk, const struct rs_list *node)
{
	const struct rs_message *message = rs_container_of(node, struct rs_message, arrived.node);

	begin(walk, "message", message->envelope.peer, message->arrived_at);
	if (message->tagged)
		rs_record_bits(walk->records, "tag", message->envelope.tag, 16);
	rs_record_number(walk->records, "bytes", message->envelope.offer.length);
	rs_record_text(walk->records, "stage",
		       !message->queued				 ? "claimed"
		       : message->envelope.flags & RS_WIRE_OFFER ? "offered"
								 : "held");
}

static void write_operation(struct walk *walk, const struct rs_operation *operation,
			    const char *stage)
{
	static const char *const kinds[] = {
		[RS_REQUEST_MESSAGE] = "send",	 [RS_REQUEST_TAGGED] = "send",
		[RS_REQUEST_WRITE] = "write",	 [RS_REQUEST_READ] = "read",
		[RS_REQUEST_ATOMIC] = "atomic",	 [RS_REQUEST_FETCH] = "atomic",
		[RS_REQUEST_COMPARE] = "atomic",
	};
	const struct rs_request *request = &operation->request;

	begin(walk, kinds[request->kind], operation->peer, operation->posted_at);
	if (request->kind == RS_REQUEST_TAGGED)
		rs_record_bits(walk->records, "tag", request->tag, 16);
	rs_record_number(walk->records, "bytes",
			 request->kind == RS_REQUEST_READ ? request->result.length
							  : request->payload.length);
	rs_record_text(walk->records, "stage", stage);
}

static void write_started(struct walk *walk, const struct rs_list *node)
{
	const struct rs_operation *operation = rs_container_of(node, struct rs_operation, node);
	const struct rs_transfer *transfer = &operation->transfer;

	write_operation(walk, operation,
			transfer->role == RS_TRANSFER_ASKING ? "unanswered"
			: transfer->remote		     ? "moving"
							     : "offered");
}

static void write_queued(struct walk *walk, const struct rs_list *node)
{
	write_operation(walk, rs_container_of(node, struct rs_operation, node), "queued");
}

static const struct rs_list *write_some(struct walk *walk, const struct rs_list *from,
					const struct rs_list *end, size_t limit, write_item *write)
{
	for (; from != end && limit && *walk->allowance && !walk->records->full; limit--) {
		write(walk, from);
		from = from->next;
		--*walk->allowance;
	}
	return from;
}

static void write_list(struct walk *walk, const struct rs_list *list, write_item *write)
{
	const struct rs_list *rest = write_some(walk, list->next, list, OLDEST_LISTED, write);
	const struct rs_list *newest = list;

	for (size_t i = 0; i < NEWEST_LISTED && newest != rest; i++)
		newest = newest->previous;
	walk->cut |= newest != rest;
	walk->cut |= write_some(walk, newest, list, NEWEST_LISTED, write) != list;
}

static void write_inbox(struct walk *walk, const struct rs_inbox *inbox)
{
	for (size_t kind = 0; kind < rs_count_of(inbox->posted); kind++) {
		write_list(walk, &inbox->posted[kind].items, write_receive);
		write_list(walk, &inbox->arrived[kind].items, write_message);
	}
	write_list(walk, &inbox->claimed, write_message);
	if (inbox->missed.last && walk->now - inbox->missed.last < PROBE_LIFETIME)
		begin_pattern(walk, "probe", &inbox->missed.pattern, true, inbox->missed.since);
}

void rs_queues_list(const struct rs_endpoint *endpoint, struct rs_records *records,
		    size_t *allowance)
{
	struct walk walk = { .endpoint = endpoint,
			     .records = records,
			     .allowance = allowance,
			     .now = endpoint->hub.site->agenda.now };

	for (size_t i = 0; i < endpoint->receiver_count; i++) {
		if (inbox_of(endpoint, i))
			write_inbox(&walk, inbox_of(endpoint, i));
	}
	rs_list_for_each(peer, &endpoint->all_peers, struct rs_peer, node) {
		write_list(&walk, &peer->started, write_started);
		write_list(&walk, &peer->backlog, write_queued);
	}
	if (walk.cut)
		rs_record_begin(records, "omission");
}
