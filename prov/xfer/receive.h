/* receive.h: a posted receive, and its meeting with a message. */
#ifndef RS_XFER_RECEIVE_H
#define RS_XFER_RECEIVE_H

#include "xfer/peer.h"

/* Receives with these flags, or with several stretches, take the long way. */
#define RS_RECEIVE_UNUSUAL (FI_MULTI_RECV | FI_DISCARD | RS_OWN_COUNTER | RS_RECEIVE_SCATTERS)
#define RS_RECEIVE_SCATTERS (UINT64_C(1) << 63)

struct rs_receive {
	void *context;
	uint64_t flags; /* the request's, with FI_MSG or FI_TAGGED */
	struct rs_receiver *poster;
	uint64_t posted_at;
	struct rs_posted posted;
	struct rs_vector buffer;
	struct rs_counter *counter; /* under RS_OWN_COUNTER */
	/* Under FI_MULTI_RECV. */
	size_t used;
	size_t fetches;
	bool spent; /* it is in no queue */
};

/* What is known of a message that has arrived. */
struct rs_envelope {
	struct rs_peer *peer;
	struct rs_receiver *receiver;
	uint64_t tag, data;
	uint8_t flags;		    /* the wire's. RS_WIRE_ANSWER: it is still owed */
	bool held;		    /* it came before its receive */
	struct rs_wire_offer offer; /* its id and length are valid for an eager one too */
};

static inline struct rs_receive *rs_receive_of(struct rs_posted *posted)
{
	return rs_container_of(posted, struct rs_receive, posted);
}

/* The bytes that come with it unasked, and have to be held if no receive takes them. */
static inline size_t rs_envelope_payload(const struct rs_envelope *envelope)
{
	return envelope->flags & RS_WIRE_OFFER ? 0 : envelope->offer.length;
}

static inline bool rs_envelope_is_owed_an_answer(const struct rs_envelope *envelope)
{
	return envelope->flags & (RS_WIRE_OFFER | RS_WIRE_ANSWER);
}

static inline uint64_t rs_envelope_charge(const struct rs_envelope *envelope, enum rs_budget_id id)
{
	return rs_credit_charge(id, rs_envelope_payload(envelope));
}

static inline uint64_t rs_wire_to_cq_flags(uint8_t flags)
{
	return (flags & RS_WIRE_DATA ? FI_REMOTE_CQ_DATA : 0) |
	       (flags & RS_WIRE_INVALIDATE ? FI_RIPSTOP_INVALIDATED : 0);
}

/* Whether more is likely to have come from @peer that is awaited: a message, or an answer. */
RS_INLINE bool rs_receive_awaits_more(const struct rs_receiver *receiver,
				      const struct rs_peer *peer, bool tagged)
{
	const struct rs_rings *rings = rs_channel_rings(&peer->channel);

	return !rs_list_empty(&peer->started) ||
	       (!rs_list_empty(&receiver->inbox->posted[tagged].items) &&
		!(rings && rings->in_dialogue));
}

/*
 * After a message of @peer's has come, and has @matched or not. A caller who has entries to read
 * will post more receives: what came in before that would be copied twice, and could pile up.
 */
RS_INLINE void rs_receive_pace(const struct rs_receiver *receiver, struct rs_peer *peer,
			       bool tagged, bool matched)
{
	if (receiver->completions && rs_completions_count(receiver->completions) &&
	    !(matched && rs_receive_awaits_more(receiver, peer, tagged)) &&
	    rs_site_paces(peer->channel.hub->site))
		rs_channel_pause(&peer->channel);
}

/*
 * Gives a message to a receive that is posted, and takes the receive out of its queue unless it has
 * room for more. @payload is that of an eager message, or NULL if it trails the frame.
 */
void rs_receive_deliver(struct rs_receive *receive, const struct rs_envelope *envelope,
			const void *payload);

/* Writes the entry for a peek or a receive, by the rules of @flags and of the receiver. */
void rs_receive_report(struct rs_receiver *receiver, const struct rs_peer *peer, uint64_t flags,
		       const struct fi_cq_tagged_entry *entry, enum fi_ripstop_cause cause,
		       size_t overflow);

/* Ends a posted receive with an error that concerns @peer, which may be NULL. */
void rs_receive_fail(struct rs_receive *receive, const struct rs_peer *peer,
		     enum fi_ripstop_cause cause);

#endif
