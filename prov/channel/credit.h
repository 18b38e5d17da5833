/*
 * credit.h: flow control for messages, which a receiver may have to hold.
 *
 * Both ends count what was ever charged to each of two budgets, and the receiver grants limits
 * for those counts. It keeps each limit a window ahead while its budget lasts, and a floor ahead
 * of what that peer has in its queues afterwards.
 */
#ifndef RS_CHANNEL_CREDIT_H
#define RS_CHANNEL_CREDIT_H

#include "base/list.h"
#include "channel/wire.h"

struct rs_channel;

enum rs_budget_id {
	RS_BUDGET_HEADERS, /* with payloads up to the inject size */
	RS_BUDGET_DATA,
	RS_BUDGET_COUNT,
};

/* What a waiting message takes of the heap, with one hash of it. It is part of the wire format. */
#define RS_HEADER_CHARGE 320

/* What a message costs that brings a payload of @length bytes. */
RS_INLINE uint64_t rs_credit_charge(enum rs_budget_id id, uint64_t length)
{
	uint64_t data = length > RS_INJECT_SIZE ? length : 0;

	return id == RS_BUDGET_DATA ? data : RS_HEADER_CHARGE + length - data;
}

/* An endpoint's budget. */
struct rs_budget {
	uint64_t size;
	uint64_t held;
	uint64_t promised;	/* to all peers, beyond their floors */
	struct rs_list starved; /* the credits that wait for it to refill */
};

/* A channel's standing with one budget of each end. */
struct rs_credit {
	uint64_t available; /* what this end may still send */
	uint64_t received;
	uint64_t review_at; /* once more than this was received */
	uint64_t held;
	uint64_t granted;
	uint64_t promised; /* its part of the budget's, as of its last review */
	uint64_t allowed;  /* the peer's last limit */
	bool refused;	   /* the peer's budget is spent: waiting for credit is of no use */
	uint32_t offered;  /* the longest payload that the peer had to offer for want of credit */
	struct rs_list starved;
};

void rs_budget_init(struct rs_budget *budget, uint64_t size);
void rs_credit_init(struct rs_channel *channel);
void rs_credit_stop(struct rs_channel *channel);

/* Raises the peer's limits if it can, and tells the peer of any change. */
void rs_credit_review(struct rs_channel *channel);

/* A payload of @length bytes was offered, and did not come with its message. */
void rs_credit_note_offer(struct rs_channel *channel, uint64_t length);

/* A charge that was received lies in a queue, or lies there no more. */
void rs_credit_hold(struct rs_channel *channel, enum rs_budget_id id, uint64_t charge);
void rs_credit_release(struct rs_channel *channel, enum rs_budget_id id, uint64_t charge);

void rs_credit_on_grant(struct rs_channel *channel, struct rs_reader *reader);

#endif
