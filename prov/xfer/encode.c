/*
 * encode.c: an operation's frame: eager with its payload, or with an offer in place of it.
 *
 * No bookkeeping comes between the first byte and the commit: in a ring, a reader that polls takes
 * the cache line back in any pause.
 */
#include "mem/arithmetic.h"
#include "xfer/operation.h"
#include "xfer/send.h"

#define ANSWERED_LEVELS \
	(FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE | FI_COMMIT_COMPLETE)

static char *put_vector(const struct rs_channel *channel, char *to, const struct rs_vector *vector)
{
	for (size_t i = 0; i < vector->count; to += vector->iov[i++].iov_len)
		rs_path_fill(channel->in_place, to, vector->iov[i].iov_base,
			     vector->iov[i].iov_len);
	return to;
}

static void aim_transfer(struct rs_operation *operation, const struct rs_vector *vector)
{
	bool in_order = operation->sender->order & FI_ORDER_DATA;

	operation->transfer.buffer = (struct rs_buffer){
		.iov = vector->iov,
		.count = vector->count,
		.in_order = in_order,
		.lendable = operation->request.kind <= RS_REQUEST_TAGGED && vector->count == 1 &&
			    !in_order,
	};
	operation->transfer.length = vector->length;
}

static RS_WARM uint64_t make_offer(struct rs_operation *operation, struct rs_wire_offer *offer)
{
	aim_transfer(operation, &operation->request.payload);
	rs_transfer_offer(&operation->transfer, &operation->peer->channel, offer);
	return operation->transfer.id;
}

static RS_WARM void commit(struct rs_operation *operation, size_t size, bool offered,
			   enum rs_urgency urgency)
{
	if (offered)
		rs_transfer_commit_offer(&operation->transfer, size, urgency);
	else
		rs_channel_commit(&operation->peer->channel, size, urgency);
}

/* The payload of one that is @answered stays until then, and the answer acknowledges it. */
static void commit_eager(struct rs_operation *operation, char *frame, const void *head,
			 size_t head_length, bool answered, enum rs_urgency urgency)
{
	const struct rs_vector *payload = &operation->request.payload;
	struct rs_channel *channel = &operation->peer->channel;

	if (urgency == RS_SEND_NOW && payload->count == 1) {
		rs_channel_commit_with(channel, frame, head, head_length, payload->iov->iov_base,
				       payload->length,
				       answered && !(operation->request.flags & FI_INJECT));
	} else {
		put_vector(channel, rs_wire_put(frame, head, head_length), payload);
		rs_channel_commit(channel, head_length + payload->length, urgency);
	}
}

/* The answer fills @result. */
static uint64_t ask(struct rs_operation *operation, const struct rs_vector *result)
{
	aim_transfer(operation, result);
	rs_transfer_ask(&operation->transfer, &operation->peer->channel);
	return operation->transfer.id;
}

static RS_WARM struct rs_wire_head make_head(const struct rs_operation *operation, uint8_t type,
					     uint8_t flags)
{
	const struct rs_request *request = &operation->request;

	flags |= rs_sender_wire_flags(operation->sender);
	if (request->flags & FI_REMOTE_CQ_DATA)
		flags |= RS_WIRE_DATA;
	if (request->flags & FI_COMMIT_COMPLETE)
		flags |= RS_WIRE_COMMIT | (request->flags & FI_FENCE ? RS_WIRE_FENCE : 0);
	return (struct rs_wire_head){
		.type = type,
		.flags = flags,
		.context = rs_context_index(operation->peer->endpoint, request->address),
	};
}

static uint8_t answer_flags(const struct rs_operation *operation)
{
	uint64_t flags = operation->request.flags;
	uint8_t wire = flags & RS_INVALIDATE ? RS_WIRE_INVALIDATE : 0;

	if (flags & FI_MATCH_COMPLETE)
		wire |= RS_WIRE_ON_MATCH;
	/* Until a peer has been reached, a success would be no more than a hope. */
	if ((flags & (ANSWERED_LEVELS | RS_INVALIDATE)) ||
	    ((flags & FI_COMPLETION) && !operation->peer->channel.opened))
		wire |= RS_WIRE_ANSWER;
	return wire;
}

static enum rs_carriage choose_carriage(struct rs_channel *channel, size_t length)
{
	const struct rs_credit *data = &channel->credits[RS_BUDGET_DATA];

	if (data->available >= rs_credit_charge(RS_BUDGET_DATA, length))
		return rs_carriage_choose(channel, length);
	return length > channel->eager_size || data->refused ? RS_CARRY_BY_OFFER : RS_CARRY_LATER;
}

static enum rs_start encode_message(struct rs_operation *operation, enum rs_urgency urgency)
{
	const struct rs_request *request = &operation->request;
	struct rs_peer *peer = operation->peer;
	struct rs_channel *channel = &peer->channel;
	struct rs_credit *headers = &channel->credits[RS_BUDGET_HEADERS];
	struct rs_credit *data = &channel->credits[RS_BUDGET_DATA];
	size_t length = request->payload.length;
	size_t header_charge = rs_credit_charge(RS_BUDGET_HEADERS, length);
	size_t data_charge = rs_credit_charge(RS_BUDGET_DATA, length);
	enum rs_carriage carriage = choose_carriage(channel, length);
	bool trails = carriage == RS_CARRY_IN_PIECES || carriage == RS_CARRY_IN_ONE;
	bool offered = carriage == RS_CARRY_BY_OFFER;
	uint8_t flags = answer_flags(operation);
	struct {
		struct rs_wire_message message;
		struct rs_wire_offer offer; /* or its id alone, or nothing */
	} start = { .message = { .tag = request->tag, .data = request->data } };
	size_t size = sizeof(start.message);
	static const struct rs_vector nothing;
	char *frame;

	if (offered) {
		flags = (flags & RS_WIRE_INVALIDATE) | RS_WIRE_OFFER;
		size = sizeof(start);
		data_charge = 0;
	} else if (flags & RS_WIRE_ANSWER) {
		size += sizeof(start.offer.id);
	}
	if (carriage == RS_CARRY_LATER || headers->available < header_charge ||
	    !(frame = rs_channel_try_reserve(channel, size + (offered || trails ? 0 : length))))
		return RS_START_LATER;

	if (offered)
		make_offer(operation, &start.offer);
	else if (flags & RS_WIRE_ANSWER)
		start.offer.id = ask(operation, &nothing);
	start.message.head = make_head(
		operation, request->kind == RS_REQUEST_TAGGED ? RS_FRAME_TAGGED : RS_FRAME_MESSAGE,
		flags);
	start.message.head.detail = trails ? length : 0;
	if (offered || trails) {
		rs_copy(frame, &start, size);
		commit(operation, size, offered, urgency);
	} else {
		commit_eager(operation, frame, &start, size, flags & RS_WIRE_ANSWER, urgency);
	}
	if (trails)
		rs_carriage_trail(channel, carriage, rs_vector_buffer(&request->payload), length);

	headers->available -= header_charge;
	data->available -= data_charge;
	if (offered && (operation->sender->order & RS_ORDERS_AFTER_SENDS))
		operation->long_count = &peer->long_sends;
	peer->counts.messages++;
	peer->counts.sent += length;
	return flags & (RS_WIRE_OFFER | RS_WIRE_ANSWER) ? RS_START_WAITING : RS_START_DONE;
}

static void count_access(struct rs_operation *operation, uint8_t type, bool offered)
{
	const struct rs_request *request = &operation->request;
	struct rs_peer *peer = operation->peer;

	/* The target may answer any read beyond the inject size with an offer. */
	if (offered)
		operation->long_count = &peer->long_writes;
	else if (type == RS_FRAME_READ && request->result.length > RS_INJECT_SIZE)
		operation->long_count = &peer->long_reads;
	if (type == RS_FRAME_ATOMIC)
		peer->counts.atomics++;
	else
		peer->counts.rma++;
	peer->counts.sent += request->payload.length;
	peer->counts.received += request->result.length;
}

static enum rs_start encode_access(struct rs_operation *operation, enum rs_urgency urgency)
{
	const struct rs_request *request = &operation->request;
	struct rs_channel *channel = &operation->peer->channel;
	uint8_t type = request->kind == RS_REQUEST_WRITE  ? RS_FRAME_WRITE
		       : request->kind == RS_REQUEST_READ ? RS_FRAME_READ
							  : RS_FRAME_ATOMIC;
	bool offered = type == RS_FRAME_WRITE && request->payload.length > channel->eager_size;
	bool compares = request->kind == RS_REQUEST_COMPARE;
	size_t ranges = request->range_count * sizeof(request->ranges[0]);
	size_t size = sizeof(struct rs_wire_access) + ranges +
		      (offered ? sizeof(struct rs_wire_offer) : request->payload.length) +
		      (compares ? request->compare.length : 0);
	struct rs_wire_access access = { .data = request->data,
					 .range_count = request->range_count };
	char *frame = rs_channel_try_reserve(channel, size), *next;
	struct rs_wire_offer offer;

	if (!frame)
		return RS_START_LATER;
	access.head = make_head(operation, type, offered ? RS_WIRE_OFFER : 0);
	if (type == RS_FRAME_ATOMIC) {
		access.atomic_kind = RS_ATOMIC_PLAIN + (request->kind - RS_REQUEST_ATOMIC);
		access.datatype = request->datatype;
		access.operation = request->operation;
	}
	access.id = offered ? make_offer(operation, &offer) : ask(operation, &request->result);
	next = rs_wire_put(rs_wire_put(frame, &access, sizeof(access)), request->ranges, ranges);
	if (offered)
		rs_wire_put(next, &offer, sizeof(offer));
	else
		next = put_vector(channel, next, &request->payload);
	if (compares)
		put_vector(channel, next, &request->compare);
	commit(operation, size, offered, urgency);
	count_access(operation, type, offered);
	return RS_START_WAITING;
}

RS_WARM enum rs_start rs_operation_encode(struct rs_operation *operation, enum rs_urgency urgency)
{
	return operation->request.kind <= RS_REQUEST_TAGGED ? encode_message(operation, urgency)
							    : encode_access(operation, urgency);
}
