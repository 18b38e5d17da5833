/* access.c: the target's side of one-sided operations. Every check comes before the first byte. */
#include "xfer/access.h"

#include <stdatomic.h>

#include "channel/transfer.h"
#include "mem/arithmetic.h"

_Static_assert(RS_BUFFER_IOV_LIMIT >= RS_REMOTE_IOV_LIMIT * RS_REGION_IOV_LIMIT,
	       "every access must fit a buffer");

/* A peer may start new ones before the word arrives that it has canceled others. */
#define SERVING_LIMIT (16 * RS_ACCESS_LIMIT)

/* An access that has passed its checks, with the local memory that it covers. */
struct access {
	struct rs_peer *peer;
	struct rs_wire_access frame;
	uint64_t event; /* FI_REMOTE_READ or FI_REMOTE_WRITE: what it counts as */
	bool modifies;
	uint64_t length;
	size_t region_count;
	struct rs_region *regions[RS_REMOTE_IOV_LIMIT];
	size_t ends[RS_REMOTE_IOV_LIMIT]; /* of each region's stretches */
	size_t iov_count;
	struct iovec iov[RS_BUFFER_IOV_LIMIT];
};

/* One whose data moves after its frame. */
struct long_access {
	struct rs_transfer transfer;
	struct rs_area_use uses[RS_REMOTE_IOV_LIMIT];
	struct access access;
};

static struct rs_buffer buffer_of(const struct access *access)
{
	return (struct rs_buffer){ .iov = access->iov,
				   .count = access->iov_count,
				   .in_order = access->frame.head.flags & RS_WIRE_IN_ORDER };
}

static enum fi_ripstop_cause check_range(struct access *access, const struct rs_wire_range *range,
					 uint64_t rights)
{
	struct rs_endpoint *endpoint = access->peer->endpoint;
	struct rs_access request = {
		.key = range->key,
		.address = range->address,
		.length = range->length,
		.rights = rights,
		.endpoint = endpoint,
		.auth_key = &endpoint->hub.auth_key,
	};
	struct rs_region *region;
	size_t count;
	enum fi_ripstop_cause cause = rs_keys_check(&endpoint->memory->keys, &request, &region,
						    access->iov + access->iov_count, &count);

	if (cause || !region)
		return cause;
	if (access->modifies && (access->frame.head.flags & RS_WIRE_COMMIT) && !region->durability)
		return FI_RIPSTOP_CAUSE_NOT_DURABLE;
	if (range->length > RS_MESSAGE_LIMIT)
		return FI_RIPSTOP_CAUSE_OUT_OF_RANGE;
	access->length += range->length;
	access->iov_count += count;
	access->ends[access->region_count] = access->iov_count;
	access->regions[access->region_count++] = region;
	return FI_RIPSTOP_CAUSE_NONE;
}

static enum fi_ripstop_cause check(struct access *access, uint8_t type, struct rs_reader *reader)
{
	const struct rs_wire_access *frame = &access->frame;
	struct rs_endpoint *endpoint = access->peer->endpoint;
	bool atomic = type == RS_FRAME_ATOMIC;
	bool reads = type == RS_FRAME_READ || (atomic && frame->atomic_kind != RS_ATOMIC_PLAIN);
	struct rs_wire_range ranges[RS_REMOTE_IOV_LIMIT];
	enum fi_ripstop_cause cause = FI_RIPSTOP_CAUSE_NONE;

	if (frame->range_count > RS_REMOTE_IOV_LIMIT ||
	    !rs_reader_take(reader, ranges, frame->range_count * sizeof(ranges[0])) ||
	    (atomic && !rs_atomic_valid(frame->atomic_kind, frame->datatype, frame->operation)))
		return FI_RIPSTOP_CAUSE_PROTOCOL;
	access->event = reads ? FI_REMOTE_READ : FI_REMOTE_WRITE;
	access->modifies = atomic ? frame->operation != FI_ATOMIC_READ : !reads;
	access->length = access->region_count = access->iov_count = 0;
	if (frame->head.context >= endpoint->receiver_count || !(endpoint->caps & access->event))
		return FI_RIPSTOP_CAUSE_NO_RECEIVER;
	for (size_t i = 0; i < frame->range_count && !cause; i++)
		cause = check_range(access, &ranges[i],
				    access->event | (access->modifies ? FI_REMOTE_WRITE : 0));
	return cause;
}

static enum fi_ripstop_cause make_durable(const struct access *access)
{
	struct rs_memory *memory = access->peer->endpoint->memory;
	bool good = true;

	for (size_t i = 0, start = 0; i < access->region_count; start = access->ends[i++]) {
		struct rs_region *region = access->regions[i];

		if (!region->durability || !access->modifies)
			continue;
		if (access->frame.head.flags & RS_WIRE_COMMIT)
			good &= !rs_durable_flush(region->durability, access->iov + start,
						  access->ends[i] - start);
		else
			rs_memory_note_write(memory, region);
	}
	return good ? FI_RIPSTOP_CAUSE_NONE : FI_RIPSTOP_CAUSE_NOT_DURABLE;
}

static struct rs_counter *observer_of(const struct rs_region *region)
{
	return region->parent ? region->parent->observer : region->observer;
}

static void count_on_regions(const struct access *access)
{
	for (size_t i = 0; i < access->region_count && access->modifies; i++) {
		size_t first = 0;

		while (observer_of(access->regions[first]) != observer_of(access->regions[i]))
			first++;
		if (first == i)
			rs_counter_count(observer_of(access->regions[i]), true);
	}
}

static struct rs_receiver *receiver_of(const struct access *access)
{
	return &access->peer->endpoint->receivers[access->frame.head.context];
}

/* Its data has moved: returns the cause for its answer. */
static enum fi_ripstop_cause conclude(const struct access *access)
{
	const struct rs_wire_access *frame = &access->frame;
	struct rs_peer *peer = access->peer;
	struct rs_receiver *receiver = receiver_of(access);
	struct rs_completions *completions = rs_receiver_reporter(receiver)->completions;
	enum fi_ripstop_cause cause = make_durable(access);
	bool reads = access->event == FI_REMOTE_READ;

	if (cause)
		return cause;
	if ((frame->head.flags & RS_WIRE_DATA) && completions)
		*rs_completions_push(completions) = (struct rs_completion){
			.entry.flags = FI_REMOTE_CQ_DATA | access->event |
				       (frame->head.type == RS_FRAME_ATOMIC ? FI_ATOMIC : FI_RMA),
			.entry.len = access->length,
			.entry.data = frame->data,
			.source = peer->shown_as,
		};
	count_on_regions(access);
	rs_counter_count(reads ? receiver->remote_reads : receiver->remote_writes, true);
	peer->counts.sent += reads ? access->length : 0;
	peer->counts.received += access->modifies ? access->length : 0;
	return FI_RIPSTOP_CAUSE_NONE;
}

static void on_moved(struct rs_transfer *transfer, enum fi_ripstop_cause cause)
{
	struct long_access *moved = rs_container_of(transfer, struct long_access, transfer);

	moved->access.peer->serving--;
	rs_receiver_redeem(receiver_of(&moved->access));
	for (size_t i = 0; i < moved->access.region_count; i++)
		rs_list_unlink(&moved->uses[i].node);
	if (!cause)
		cause = conclude(&moved->access);
	if (transfer->role == RS_TRANSFER_SINK)
		rs_transfer_answer(transfer->channel, transfer->remote, cause);
	free(moved);
}

static struct rs_transfer *make_long(const struct access *access)
{
	struct rs_peer *peer = access->peer;
	struct long_access *made;

	if (peer->serving >= SERVING_LIMIT)
		return NULL;
	made = rs_stock_allocate(rs_channel_stock(&peer->channel), sizeof(*made));
	if (!made)
		return NULL;
	peer->serving++;
	rs_receiver_promise(receiver_of(access));
	made->access = *access;
	made->transfer.buffer = buffer_of(&made->access);
	made->transfer.length = access->length;
	made->transfer.finished = on_moved;
	for (size_t i = 0; i < access->region_count; i++) {
		/* In order, the processor stores the bytes. A device's would escape the flush. */
		made->transfer.buffer.in_order |=
			access->modifies && access->regions[i]->durability;
		made->uses[i].transfer = &made->transfer;
		rs_list_append(&access->regions[i]->users, &made->uses[i].node);
	}
	return &made->transfer;
}

static void answer(const struct access *access, enum fi_ripstop_cause cause)
{
	if (cause == FI_RIPSTOP_CAUSE_PROTOCOL)
		rs_channel_violation(&access->peer->channel, "a malformed one-sided operation");
	else
		rs_transfer_answer(&access->peer->channel, access->frame.id, cause);
}

static void store(const struct access *access, const char *payload)
{
	struct rs_buffer buffer = buffer_of(access);

	/* Whoever sees this write sees the earlier ones, and never half of an aligned word. */
	atomic_thread_fence(memory_order_release);
	buffer.in_order |= access->length == sizeof(uint64_t);
	rs_buffer_write(&buffer, 0, payload, access->length);
}

static void serve_write(const struct access *access, struct rs_reader reader)
{
	struct rs_wire_offer offer;
	struct rs_transfer *sink;

	if (!(access->frame.head.flags & RS_WIRE_OFFER) && reader.left == access->length) {
		store(access, reader.next);
		answer(access, conclude(access));
	} else if (!(access->frame.head.flags & RS_WIRE_OFFER) ||
		   !rs_reader_take(&reader, &offer, sizeof(offer)) || !offer.length ||
		   offer.length != access->length) {
		answer(access, FI_RIPSTOP_CAUSE_PROTOCOL);
	} else if ((sink = make_long(access))) {
		rs_transfer_fetch(sink, &access->peer->channel, &offer, true);
	} else {
		answer(access, FI_RIPSTOP_CAUSE_NO_MEMORY);
	}
}

static void offer_to_read(const struct access *access)
{
	struct rs_wire_read_offer frame = { .head.type = RS_FRAME_READ_OFFER,
					    .id = access->frame.id };
	struct rs_channel *channel = &access->peer->channel;
	struct rs_transfer *source = make_long(access);
	char *room;

	if (!source) {
		answer(access, FI_RIPSTOP_CAUSE_NO_MEMORY);
		return;
	}
	rs_transfer_offer(source, channel, &frame.offer);
	room = rs_channel_reserve(channel, sizeof(frame));
	if (!room)
		return;
	rs_wire_put(room, &frame, sizeof(frame));
	rs_transfer_commit_offer(source, sizeof(frame), RS_SEND_SOON);
}

static void serve_read(const struct access *access)
{
	struct rs_wire_answer head = { .head.type = RS_FRAME_ANSWER, .id = access->frame.id };
	struct rs_channel *channel = &access->peer->channel;
	struct rs_buffer buffer = buffer_of(access);
	size_t size = sizeof(head) + access->length;
	char *frame = NULL;

	/* Small answers always go, so the initiator knows that those keep their order. */
	if (access->length <= RS_INJECT_SIZE)
		frame = rs_channel_reserve(channel, size);
	else if (access->length <= channel->eager_size)
		frame = rs_channel_try_reserve(channel, size);
	if (frame) {
		rs_buffer_read(&buffer, 0, rs_wire_put(frame, &head, sizeof(head)), access->length);
		rs_channel_commit(channel, size, RS_SEND_SOON);
		conclude(access);
	} else if (channel->state == RS_CHANNEL_OPEN) {
		offer_to_read(access);
	}
}

static enum fi_ripstop_cause check_atomic(const struct access *access, size_t payload)
{
	const struct rs_wire_access *frame = &access->frame;
	size_t operands = (frame->atomic_kind == RS_ATOMIC_COMPARE) + access->modifies;

	if (access->length > RS_ATOMIC_SIZE || payload != operands * access->length)
		return FI_RIPSTOP_CAUSE_PROTOCOL;
	for (size_t i = 0; i < access->iov_count; i++) {
		if ((uintptr_t)access->iov[i].iov_base % rs_atomic_alignment(frame->datatype) ||
		    access->iov[i].iov_len % rs_atomic_size(frame->datatype))
			return FI_RIPSTOP_CAUSE_MISALIGNED;
	}
	return FI_RIPSTOP_CAUSE_NONE;
}

/* Its answer is a frame like any other, kept until acknowledged, so it runs only once. */
static void serve_atomic(const struct access *access, struct rs_reader reader)
{
	const struct rs_wire_access *frame = &access->frame;
	struct rs_wire_answer head = { .head.type = RS_FRAME_ANSWER, .id = frame->id };
	enum fi_ripstop_cause cause = check_atomic(access, reader.left);
	bool fetches = frame->atomic_kind != RS_ATOMIC_PLAIN;
	char result[RS_ATOMIC_SIZE];
	size_t done = 0;

	for (size_t i = 0; i < access->iov_count && !cause; done += access->iov[i++].iov_len)
		rs_atomic_apply(frame->datatype, frame->operation, access->iov[i].iov_base,
				access->modifies ? reader.next + done : NULL,
				frame->atomic_kind == RS_ATOMIC_COMPARE
					? reader.next + access->length + done
					: NULL,
				fetches ? result + done : NULL,
				access->iov[i].iov_len / rs_atomic_size(frame->datatype));
	if (!cause)
		cause = conclude(access);
	if (cause)
		answer(access, cause);
	else
		rs_channel_send(&access->peer->channel, &head, sizeof(head), result,
				fetches ? done : 0);
}

/* For one that is not checked yet. It may be NULL. */
static struct rs_completions *queue_of(const struct access *access)
{
	const struct rs_endpoint *endpoint = access->peer->endpoint;
	size_t context = access->frame.head.context;

	return context < endpoint->receiver_count
		       ? rs_receiver_reporter(&endpoint->receivers[context])->completions
		       : NULL;
}

void rs_access_serve(struct rs_peer *peer, uint8_t type, struct rs_reader reader)
{
	size_t length = reader.left;
	enum fi_ripstop_cause cause;
	struct access access;

	access.peer = peer;
	if (!rs_reader_take(&reader, &access.frame, sizeof(access.frame))) {
		answer(&access, FI_RIPSTOP_CAUSE_PROTOCOL);
		return;
	}
	if (!rs_endpoint_has_memory(peer->endpoint, queue_of(&access))) {
		rs_channel_put_back(&peer->channel, length);
		return;
	}
	rs_site_note_question(peer->endpoint->hub.site);
	cause = check(&access, type, &reader);
	if (!cause && (access.frame.head.flags & RS_WIRE_FENCE) &&
	    !rs_memory_flush_all(peer->endpoint->memory))
		cause = FI_RIPSTOP_CAUSE_NOT_DURABLE;
	if (cause)
		answer(&access, cause);
	else if (type == RS_FRAME_WRITE)
		serve_write(&access, reader);
	else if (type == RS_FRAME_READ)
		serve_read(&access);
	else
		serve_atomic(&access, reader);
}
