/*
 * transfer.h: anything that waits for a word from the peer, with the buffer that it concerns.
 *
 * Bulk data always moves one way: its owner offers a buffer, the peer fetches it, in pieces or
 * directly, and then answers the offer. The first pieces may be pushed with the offer, which saves
 * a round trip if their place is ready, and are thrown away if it is not.
 */
#ifndef RS_CHANNEL_TRANSFER_H
#define RS_CHANNEL_TRANSFER_H

#include "channel/channel.h"

enum rs_transfer_role {
	RS_TRANSFER_ASKING, /* the answer carries the buffer's bytes, if it has any */
	RS_TRANSFER_SOURCE,
	RS_TRANSFER_SINK,
};

struct rs_transfer {
	/* Its owner sets these three before it starts. */
	struct rs_buffer buffer; /* a source that is in order keeps to one path, in pieces */
	uint64_t length;
	/*
	 * No path touches the buffer any more, and the transfer is its owner's again. The owner of
	 * a sink then answers @remote.
	 */
	void (*finished)(struct rs_transfer *transfer, enum fi_ripstop_cause cause);

	struct rs_channel *channel;
	enum rs_transfer_role role;
	uint64_t id;
	uint64_t remote; /* the id at the other end; 0 for a source that sends nothing yet */
	uint64_t wanted; /* of a source: the bytes that are pushed or pulled */
	uint64_t moved;	 /* bytes that were cut into pieces, or that have landed */
	struct rs_table_node by_id;
	struct rs_list node;
	struct rs_list queue; /* in the channel's outflow, or among its undecided */
	struct rs_exposure exposure;
	uint32_t loans; /* of a source: its pieces that are lent, and not known to have landed */
	bool pulled;	/* a source: the peer is known to have its offer */
	bool awaited;	/* a sink: its pull is to say so */
	bool deciding;	/* it counts among the channel's */
	bool direct;
	bool crosses;	     /* see trial.c */
	uint8_t company;     /* how many were deciding once it had started, with itself */
	uint8_t lending;     /* of a source: an enum rs_lending_way */
	uint64_t started_at; /* 0 if it is not timed */
};

/* Gives it an id, for a frame that the peer will answer. */
void rs_transfer_ask(struct rs_transfer *transfer, struct rs_channel *channel);

/* Fills in @offer, for a frame. The channel is open. */
void rs_transfer_offer(struct rs_transfer *transfer, struct rs_channel *channel,
		       struct rs_wire_offer *offer);

/* In place of rs_channel_commit(), for the frame that holds its offer. */
void rs_transfer_commit_offer(struct rs_transfer *transfer, size_t length, enum rs_urgency urgency);

/* Whether the peer may announce a trail of @length bytes now; and taking it. @remote may be 0. */
bool rs_transfer_may_trail(struct rs_channel *channel, size_t length);
void rs_transfer_take_trail(struct rs_transfer *transfer, struct rs_channel *channel,
			    uint64_t remote);

/*
 * Fetches the first @transfer->length bytes of an offer: at least one. It was @awaited if this is
 * called from the event of its frame.
 */
void rs_transfer_fetch(struct rs_transfer *transfer, struct rs_channel *channel,
		       const struct rs_wire_offer *offer, bool awaited);

/* The same with no transfer, where that pays. Returns whether all is in place, to be answered. */
bool rs_transfer_fetch_now(struct rs_channel *channel, const struct rs_wire_offer *offer,
			   const struct rs_buffer *buffer, uint64_t length);

/*
 * Ends it with no callback: no path touches its buffer once this returns. The peer's end of a
 * source or sink finishes with @cause.
 */
void rs_transfer_withdraw(struct rs_transfer *transfer, enum fi_ripstop_cause cause);

struct rs_transfer *rs_transfer_find(struct rs_channel *channel, uint64_t id);

/* Finishes the peer's transfer @id. */
void rs_transfer_answer(struct rs_channel *channel, uint64_t id, enum fi_ripstop_cause cause);
/* The same, for a message whose receive completes now: the answer may go with a reply. */
void rs_transfer_answer_received(struct rs_channel *channel, uint64_t id,
				 enum fi_ripstop_cause cause);

/* For the rest of this folder. */
void rs_transfer_finish(struct rs_transfer *transfer, enum fi_ripstop_cause cause);
void rs_transfer_on_answer(struct rs_channel *channel, struct rs_reader *reader);
void rs_transfer_on_pull(struct rs_channel *channel, struct rs_reader *reader);
const struct rs_buffer *rs_transfer_place(struct rs_path *path, const struct rs_piece *piece);
/* Returns whether its sink now lacks just one byte. If not, the channel may have ended. */
bool rs_transfer_landed(struct rs_channel *channel, const struct rs_piece *piece);
const struct rs_buffer *rs_transfer_source(struct rs_path *path, uint64_t id, uint64_t length);
void rs_transfer_fetched(struct rs_path *path, uint64_t sink, bool whole);

#endif
