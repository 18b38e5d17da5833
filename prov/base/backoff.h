/* backoff.h: making a bet that may not pay, and making it more rarely each time that it has not. */
#ifndef RS_BASE_BACKOFF_H
#define RS_BASE_BACKOFF_H

#include "base/compiler.h"

/* It starts all zero. */
struct rs_backoff {
	uint8_t forgone; /* how many more chances are */
	uint8_t penalty; /* how many will be after the next bet that is lost */
};

/* Whether to bet on this chance. The bet counts as lost until it is rewarded. */
RS_INLINE bool rs_backoff_bet(struct rs_backoff *backoff)
{
	if (backoff->forgone) {
		backoff->forgone--;
		return false;
	}
	backoff->forgone = backoff->penalty;
	backoff->penalty = rs_min(2 * backoff->penalty + 1, UINT8_MAX);
	return true;
}

/* Lets at least so many of the next @chances go. */
RS_INLINE void rs_backoff_forgo(struct rs_backoff *backoff, uint8_t chances)
{
	backoff->forgone = rs_max(backoff->forgone, chances);
}

RS_INLINE void rs_backoff_reward(struct rs_backoff *backoff)
{
	backoff->forgone = backoff->penalty = 0;
}

#endif
