/* oneself.c: matching a message in the call that sends it. */
#include "xfer/oneself.h"

#include "xfer/plain.h"

/* A longer copy would hold up the post, and is no faster than one in pieces. */
#define LONGEST ((size_t)4 << 20)

/* It could overtake one that has not been taken yet. */
static bool has_frames_under_way(const struct rs_channel *channel)
{
	return channel->sent != channel->received;
}

static bool overlap(const void *first, const void *second, size_t length)
{
	return (uintptr_t)first - (uintptr_t)second < length ||
	       (uintptr_t)second - (uintptr_t)first < length;
}

bool rs_oneself_deliver(struct rs_peer *peer, struct rs_wire_head head, uint64_t tag, uint64_t data,
			const void *payload, size_t length)
{
	struct rs_receiver *receiver = peer->endpoint->receivers;
	uint64_t word = rs_frame_word((const char *)&head, 0);
	bool tagged = head.type == RS_FRAME_TAGGED;
	struct fi_cq_tagged_entry entry;
	struct rs_receive *receive;

	if (length > LONGEST || has_frames_under_way(&peer->channel) ||
	    !rs_plain_is_head(word, tagged) || !rs_plain_suits(receiver) ||
	    !rs_completions_has_room(receiver->completions))
		return false;
	receive = rs_plain_find(peer, receiver, tagged, true, tag, length);
	if (!receive || overlap(receive->buffer.iov[0].iov_base, payload, length))
		return false;
	entry = rs_plain_entry(receive, tagged, word, tag, data, length);
	rs_plain_fill(peer, receiver, receive, payload, length);
	rs_completions_add(receiver->completions, &entry, peer->shown_as);
	rs_counter_count(receiver->receives, true);
	return true;
}
