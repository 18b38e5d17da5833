/*
 * ride.h: whether the answer to a message may wait for its receiver's reply, to share a call.
 *
 * That saves a call in each turn of a dialogue. But the sender waits with it, until the next poll
 * if no reply comes. So answers ride only after several prompt replies in a row, and a wait that
 * was in vain must be outweighed by the calls that riding has saved, or would have saved since.
 */
#ifndef RS_LINK_TCP_RIDE_H
#define RS_LINK_TCP_RIDE_H

#include "base/clock.h"
#include "base/compiler.h"

#define RS_RIDE_PROMPT (10 * RS_MICROSECOND)
#define RS_RIDE_PROOF 4
/* The waiting that one prompt reply makes up for: a small part of the call that it can save. */
#define RS_RIDE_FARE (RS_MICROSECOND / 4)
/* In prompt replies. They cover the waits that come of an interrupt, and not of the program. */
#define RS_RIDE_SAVINGS 1024
/* A stopped process says nothing of its habits. The keeper ends most other waits by then. */
#define RS_RIDE_LONGEST_WAIT (32 * RS_MILLISECOND)

/* One for a link. */
struct rs_ride_habit {
	int32_t balance; /* of prompt replies. No answer waits while it is negative */
};

#define RS_RIDE_UNKNOWN_HABIT ((struct rs_ride_habit){ -RS_RIDE_PROOF })

/* One for a stream. It starts all zero. */
struct rs_ride {
	uint64_t since; /* of the answer that no frame or poll has followed; or 0 */
	bool waits;
};

/* For an answer. Returns whether it is to wait. */
static inline bool rs_ride_begin(struct rs_ride *ride, const struct rs_ride_habit *habit)
{
	*ride = (struct rs_ride){ rs_clock_now(), habit->balance >= 0 };
	return ride->waits;
}

/* For a @reply (a piece, or a frame that goes at once), for another answer, or at a poll. */
RS_INLINE void rs_ride_end(struct rs_ride *ride, struct rs_ride_habit *habit, bool reply)
{
	uint64_t time;

	if (rs_likely(!ride->since))
		return;
	time = rs_min(rs_clock_now() - ride->since, RS_RIDE_LONGEST_WAIT);
	if (reply && time <= RS_RIDE_PROMPT)
		habit->balance += habit->balance < RS_RIDE_SAVINGS;
	else if (ride->waits)
		habit->balance -= (int32_t)(RS_RIDE_PROOF + time / RS_RIDE_FARE);
	else
		habit->balance = rs_min(habit->balance, -RS_RIDE_PROOF);
	ride->since = 0;
}

#endif
