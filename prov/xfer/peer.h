/* peer.h: a channel, as its endpoint sees it: who is at its other end, and what waits on it. */
#ifndef RS_XFER_PEER_H
#define RS_XFER_PEER_H

#include "base/backoff.h"
#include "channel/channel.h"
#include "xfer/endpoint.h"

/* So many one-sided operations may be under way with one peer. */
#define RS_ACCESS_LIMIT 1024

struct rs_peer_counts {
	uint64_t messages, sent, received;
	uint64_t rma, atomics;
};

/* See early.c. */
struct rs_early {
	uint32_t frame; /* the number of the last one that found no receive */
	uint8_t polls;	/* that may yet see it in its ring, counting the one that takes it */
	struct rs_backoff backoff;
};

struct rs_peer {
	bool clear;	 /* its channel is open, and nothing holds a small message back */
	bool oneself;	 /* its channel is open, and leads back to this endpoint */
	bool bound;	 /* it is the one that its index leads to */
	bool by_address; /* that index is a host:port, where another may answer later */
	bool shut_down;
	bool ended;
	bool stranger;		       /* it is among them */
	struct rs_sender *last_sender; /* whom to tell if messages are lost */
	uint64_t index;		       /* in the directory, or FI_ADDR_NOTAVAIL */
	fi_addr_t shown_as;
	struct rs_endpoint *endpoint;
	struct rs_peer_counts counts;
	struct rs_channel channel;

	struct rs_list backlog; /* operations that have not started, in order */
	struct rs_list started; /* those that wait for an answer */
	uint32_t backlog_count;
	uint32_t accesses; /* of the started, the one-sided ones */
	/* And the ones whose data moves after their frame. */
	uint32_t long_reads, long_writes, long_sends;
	uint32_t serving; /* its one-sided operations whose data has yet to move */
	struct rs_task resume;
	size_t unanswered; /* its messages that lie in a queue and are owed an answer */
	struct rs_early early;

	size_t holds; /* by its channel, its index, and each of its messages in a queue */
	struct rs_list node;
	struct rs_list unbound_node; /* among the strangers, or the spares */
	struct rs_table_node stranger_node;
};

static inline struct rs_peer *rs_peer_of(struct rs_channel *channel)
{
	return rs_container_of(channel, struct rs_peer, channel);
}

/* The peer that @address leads to, if it has been used. */
RS_INLINE struct rs_peer *rs_peer_at(const struct rs_endpoint *endpoint, fi_addr_t address)
{
	uint64_t index = address & endpoint->index_mask;

	return rs_likely(index < endpoint->peer_limit) ? endpoint->peers[index] : NULL;
}

/* The same, made now if need be; it is not called yet. It may be one that has ended. */
int rs_peer_get(struct rs_endpoint *endpoint, fi_addr_t address, struct rs_peer **peer);

/* Makes the one peer of a connected endpoint, which has yet to be aimed. */
int rs_peer_make_only(struct rs_endpoint *endpoint, struct rs_peer **peer);

/* Makes one that has no index yet, and that only its channel holds. NULL: no memory. */
struct rs_peer *rs_peer_make(struct rs_endpoint *endpoint);

/* Gives one that has called the index under which the directory lists it, if any. */
void rs_peer_place_caller(struct rs_peer *peer);

/* From its channel's last event: frees its index and returns true, if a new one may follow. */
bool rs_peer_vacate(struct rs_peer *peer);

void rs_peer_release(struct rs_peer *peer);

/* Ends all that is under way with it. Its own operations fail with @cause. */
void rs_peer_cancel(struct rs_peer *peer, enum fi_ripstop_cause cause);

/* Whether it is gone for another reason than an orderly close. */
bool rs_peer_is_dead(const struct rs_peer *peer);

void rs_peer_failure(const struct rs_peer *peer, enum fi_ripstop_cause cause,
		     struct rs_failure *failure);

/* Frees them all, after a line for each if the settings ask for a report. */
void rs_peer_free_all(struct rs_endpoint *endpoint);

#endif
