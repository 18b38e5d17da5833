/* run.c: the parts of plain.h that are out of line: a run of short messages, and the rarer ones. */
#include "xfer/run.h"

#include "channel/carriage.h"
#include "xfer/plain.h"
#include "xfer/send.h"

/* How many can be taken before the ring ends, or their credit is due for a review. */
static size_t longest_run(const struct rs_ring_reader *reader, const struct rs_credit *credit)
{
	uint64_t room = credit->review_at - rs_min(credit->received, credit->review_at);

	return rs_min(rs_ring_lines_left(reader),
		      room / rs_credit_charge(RS_BUDGET_HEADERS, RS_SHORT_PAYLOAD));
}

RS_HOT size_t rs_run_take(struct rs_peer *peer, struct rs_rings *rings, char *entries, size_t count,
			  size_t entry_size)
{
	struct rs_credit *credit = &peer->channel.credits[RS_BUDGET_HEADERS];
	struct rs_receiver *receiver = peer->endpoint->receivers;
	struct rs_inbox *inbox = &receiver->own_inbox;
	struct rs_list *list = &inbox->posted[true].items, *node = list->next;
	const char *first = (const char *)rs_ring_word(rings->reader.bytes, rings->reader.tail);
	const char *end =
		first + rs_min(count, longest_run(&rings->reader, credit)) * RS_CACHE_LINE;
	/* The word of a message with no payload. */
	const uint64_t empty = rs_ring_lap(rings->reader.tail) << RS_RING_LAP_SHIFT |
			       sizeof(struct rs_wire_message);
	const uint64_t needed = rs_plain_needed_flags(receiver), source = peer->index;
	/* A copy, since the compiler must assume that each payload overwrites the original. */
	struct rs_pool pool = inbox->receives;
	const char *line = first;
	uint64_t bytes = 0;

	for (; line != end && node != list; line += RS_CACHE_LINE, entries += entry_size) {
		uint64_t length =
			atomic_load_explicit(rs_ring_word(line, 0), memory_order_acquire) - empty;
		struct rs_receive *receive = rs_container_of(node, struct rs_receive, posted.node);
		const char *frame = line + sizeof(uint64_t);
		uint64_t head, tag;

		if (length > RS_SHORT_PAYLOAD)
			break;
		head = rs_frame_word(frame, 0);
		tag = rs_frame_word(frame, offsetof(struct rs_wire_message, tag));
		if (rs_unlikely(!rs_plain_is_head(head, true) ||
				!rs_pattern_matches(&receive->posted.pattern, tag, source) ||
				receive->posted.filing.shape ||
				!rs_plain_fits(receive, needed, length)))
			break;
		rs_plain_put_entry(
			entries,
			rs_plain_entry(receive, true, head, tag, rs_frame_data(frame), length),
			entry_size);
		rs_copy_short(receive->buffer.iov[0].iov_base,
			      frame + sizeof(struct rs_wire_message), length);
		bytes += length;
		node = node->next;
		rs_pool_put(&pool, receive);
	}
	count = (size_t)(line - first) / RS_CACHE_LINE;
	list->next = node;
	node->previous = list;
	inbox->receives = pool;
	rs_rings_step_over_lines(rings, count);
	credit->received += count * RS_HEADER_CHARGE + bytes;
	peer->counts.received += bytes;
	return count;
}

bool rs_plain_take_other(struct rs_peer *peer, const char *frame, size_t length,
			 struct fi_cq_tagged_entry *entry)
{
	bool search = rs_posted_has_standing(&peer->endpoint->receivers->own_inbox.posted[true]);

	if (length <= RS_INJECT_SIZE)
		return search && rs_plain_take(peer, true, frame, length, entry);
	rs_ring_look_past(&peer->channel.in_place->rings->reader,
			  sizeof(struct rs_wire_message) + length);
	if (length > RS_EAGER_LIMIT || !rs_plain_take(peer, search, frame, length, entry))
		return false;
	rs_carriage_note_whole(&peer->channel, (ssize_t)length);
	return true;
}
