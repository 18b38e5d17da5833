/*
 * plain.h: the short ways in, for a message that brings its payload, asks for no answer and finds a
 * receive with one stretch.
 */
#ifndef RS_XFER_PLAIN_H
#define RS_XFER_PLAIN_H

#include "xfer/receive.h"
#include "xfer/run.h"

/* In the first word of a frame. */
#define RS_HEAD_WITH_DATA ((uint64_t)RS_WIRE_DATA << 8 * offsetof(struct rs_wire_head, flags))

/* The peer can change a frame in shared memory, so each word is read once. It may be unaligned. */
RS_INLINE uint64_t rs_frame_word(const char *frame, size_t offset)
{
	uint64_t word;

	memcpy(&word, frame + offset, sizeof(word));
	__asm__ volatile("" : "+r"(word));
	return word;
}

RS_INLINE uint64_t rs_frame_data(const char *frame)
{
	return rs_frame_word(frame, offsetof(struct rs_wire_message, data));
}

/* Whether that first word of a frame is a plain message's. */
RS_INLINE bool rs_plain_is_head(uint64_t head, bool tagged)
{
	return (head & ~RS_HEAD_WITH_DATA) == (tagged ? RS_FRAME_TAGGED : RS_FRAME_MESSAGE);
}

/* Whether the messages that come to @receiver can be plain at all. */
RS_INLINE bool rs_plain_suits(const struct rs_receiver *receiver)
{
	return receiver->completions && !receiver->source_errors && !receiver->shared;
}

/* Reads of its queue will try the rings of @peer first. It is its endpoint's first, and suits. */
RS_INLINE void rs_plain_make_partner(struct rs_receiver *receiver, struct rs_peer *peer)
{
	if (rs_channel_rings(&peer->channel) && !receiver->receives)
		receiver->completions->partner = peer;
}

/* What a receive must have among its flags to get an entry. */
RS_INLINE uint64_t rs_plain_needed_flags(const struct rs_receiver *receiver)
{
	return receiver->selective ? FI_COMPLETION : 0;
}

RS_INLINE bool rs_plain_fits(const struct rs_receive *receive, uint64_t needed, size_t length)
{
	return (receive->flags & (RS_RECEIVE_UNUSUAL | needed)) == needed &&
	       length <= receive->buffer.length;
}

RS_INLINE struct fi_cq_tagged_entry rs_plain_entry(const struct rs_receive *receive, bool tagged,
						   uint64_t head, uint64_t tag, uint64_t data,
						   size_t length)
{
	return (struct fi_cq_tagged_entry){
		.op_context = receive->context,
		.flags = FI_RECV | (tagged ? FI_TAGGED : FI_MSG) |
			 (head & RS_HEAD_WITH_DATA ? FI_REMOTE_CQ_DATA : 0),
		.len = length,
		.buf = receive->buffer.iov[0].iov_base,
		.data = data,
		.tag = tag,
	};
}

/* Each format is a prefix of the tagged one. */
RS_INLINE void rs_plain_put_entry(void *to, struct fi_cq_tagged_entry entry, size_t size)
{
	struct fi_cq_tagged_entry *out = to;

	out->op_context = entry.op_context;
	if (size == sizeof(struct fi_cq_entry))
		return;
	out->flags = entry.flags;
	out->len = entry.len;
	if (size == sizeof(struct fi_cq_msg_entry))
		return;
	out->buf = entry.buf;
	out->data = entry.data;
	if (size == sizeof(entry))
		out->tag = entry.tag;
}

/* The receive of such a message, or NULL. It looks beyond the oldest only if it may @search. */
RS_INLINE struct rs_receive *rs_plain_find(const struct rs_peer *peer, struct rs_receiver *receiver,
					   bool tagged, bool search, uint64_t tag, size_t length)
{
	struct rs_posted_queue *queue = &receiver->own_inbox.posted[tagged];
	struct rs_posted *posted = search ? rs_posted_find(queue, tag, peer->index)
					  : rs_posted_oldest_if(queue, tag, peer->index);

	return rs_likely(posted && rs_plain_fits(rs_receive_of(posted),
						 rs_plain_needed_flags(receiver), length))
		       ? rs_receive_of(posted)
		       : NULL;
}

/* That is the end of @receive. */
RS_INLINE void rs_plain_fill(struct rs_peer *peer, struct rs_receiver *receiver,
			     struct rs_receive *receive, const void *payload, size_t length)
{
	rs_copy(receive->buffer.iov[0].iov_base, payload, length);
	rs_posted_remove(&receive->posted);
	rs_pool_put(&receiver->own_inbox.receives, receive);
	peer->counts.received += length;
}

/*
 * Gives such a frame, with a payload of @length bytes, to its receive, and fills in @entry. Where
 * it returns false it has done nothing. The caller charges the message, reports it and counts it.
 */
RS_INLINE bool rs_plain_deliver(struct rs_peer *peer, struct rs_receiver *receiver, bool tagged,
				bool search, const char *frame, size_t length,
				struct fi_cq_tagged_entry *entry)
{
	uint64_t head = rs_frame_word(frame, 0);
	uint64_t tag = tagged ? rs_frame_word(frame, offsetof(struct rs_wire_message, tag)) : 0;
	struct rs_receive *receive;

	if (rs_unlikely(!rs_plain_is_head(head, tagged)))
		return false;
	receive = rs_plain_find(peer, receiver, tagged, search, tag, length);
	if (rs_unlikely(!receive))
		return false;
	*entry = rs_plain_entry(receive, tagged, head, tag, rs_frame_data(frame), length);
	rs_plain_fill(peer, receiver, receive, frame + sizeof(struct rs_wire_message), length);
	return true;
}

/* Delivers and charges a tagged one, unless that would call for a review of its credit. */
RS_INLINE bool rs_plain_take(struct rs_peer *peer, bool search, const char *frame, size_t length,
			     struct fi_cq_tagged_entry *entry)
{
	struct rs_credit *credits = peer->channel.credits;

	for (int id = 0; id < RS_BUDGET_COUNT; id++) {
		uint64_t charge = rs_credit_charge(id, length);

		if (rs_unlikely(charge && credits[id].received + charge > credits[id].review_at))
			return false;
	}
	if (!rs_plain_deliver(peer, peer->endpoint->receivers, true, search, frame, length, entry))
		return false;
	for (int id = 0; id < RS_BUDGET_COUNT; id++)
		credits[id].received += rs_credit_charge(id, length);
	return true;
}

/*
 * The same beyond the inject size, or behind a standing receive: apart, so that the charges of a
 * short one are constants and it makes no call.
 */
bool rs_plain_take_other(struct rs_peer *peer, const char *frame, size_t length,
			 struct fi_cq_tagged_entry *entry);

/* Takes the record whose @word that is, if it is such a message. */
RS_INLINE bool rs_plain_take_record(struct rs_peer *peer, struct rs_rings *rings, uint64_t word,
				    char *to, size_t entry_size)
{
	struct fi_cq_tagged_entry spare, *entry = entry_size == sizeof(spare) ? (void *)to : &spare;
	uint64_t length = word - sizeof(struct rs_wire_message);
	const char *frame = rs_ring_frame(&rings->reader, word);

	if (rs_unlikely(!frame))
		return false;
	if (!rs_likely(length <= RS_INJECT_SIZE &&
		       rs_plain_take(peer, false, frame, length, entry)) &&
	    !rs_plain_take_other(peer, frame, length, entry))
		return false;
	if (entry == &spare)
		rs_plain_put_entry(to, spare, entry_size);
	rs_rings_own(rings, frame, word);
	rs_ring_step(&rings->reader, word);
	return true;
}

/* Whether one receive is posted beside any standing ones, and @partner may match it. */
RS_INLINE bool rs_plain_awaits_only(const struct rs_peer *partner)
{
	const struct rs_posted_queue *queue = &partner->endpoint->receivers->own_inbox.posted[true];
	const struct rs_list *list = &queue->items;
	const struct rs_posted *posted = rs_container_of(list->previous, struct rs_posted, node);

	return !rs_list_empty(list) &&
	       (!rs_list_has_several(list) || rs_posted_has_standing(queue)) &&
	       rs_pattern_matches(&posted->pattern, posted->pattern.tag, partner->index);
}

/* Takes up to @count more, after a first. */
RS_INLINE size_t rs_plain_read_on(struct rs_peer *partner, struct rs_rings *rings, char *entries,
				  size_t count, size_t entry_size)
{
	uint64_t word;
	size_t taken;

	if (rs_list_empty(&partner->endpoint->receivers->own_inbox.posted[true].items) ||
	    !rs_ring_peek(&rings->reader, &word))
		return 0;
	taken = rs_run_take(partner, rings, entries, count, entry_size);
	for (; taken < count && rs_ring_peek(&rings->reader, &word); taken++) {
		rs_ring_read_ahead(&rings->reader);
		if (!rs_plain_take_record(partner, rings, word, entries + taken * entry_size,
					  entry_size))
			break;
	}
	return taken;
}

/*
 * Takes up to @count tagged ones from the rings of a queue's @partner, and writes their entries, of
 * @entry_size bytes, straight into the caller's array. The queue is empty. It leaves no task.
 */
RS_INLINE size_t rs_plain_read(struct rs_peer *partner, char *entries, size_t count,
			       size_t entry_size)
{
	struct rs_rings *rings = rs_channel_rings(&partner->channel);
	size_t taken = 1;
	uint64_t word;

	if (rs_unlikely(!rings || !count))
		return 0;
	if (!rs_ring_peek(&rings->reader, &word) &&
	    !(!rs_site_shares_core(partner->endpoint->hub.site) && rs_plain_awaits_only(partner) &&
	      rs_reply_await(&partner->endpoint->receivers->completions->reply, rings, &word)))
		return 0;
	if (rs_rings_hear(rings))
		count = 1;
	if (!rs_plain_take_record(partner, rings, word, entries, entry_size))
		return 0;
	if (count > 1)
		taken += rs_plain_read_on(partner, rings, entries + entry_size, count - 1,
					  entry_size);
	partner->channel.received += taken;
	if (rs_unlikely(rs_rings_finish_reading(rings)))
		rs_channel_wake(&partner->channel);
	return taken;
}

#endif
