/*
 * burst.h: whether a frame that closely follows another may wait for the next poll, to share a
 * call.
 *
 * A caller who sends a few frames and then computes would hold up its peer for all that time. So
 * once a burst has waited longer than its calls would have taken, bursts of that length go frame by
 * frame: the next one, and many times more whenever it happens again.
 */
#ifndef RS_LINK_BURST_H
#define RS_LINK_BURST_H

#include <stdbool.h>

#include "base/clock.h"
#include "base/compiler.h"

/* One for a path. It starts all zero. */
struct rs_burst {
	uint64_t last_at;
	uint32_t streak;  /* frames since the last poll */
	uint16_t length;  /* frames so far that came within the gap */
	uint16_t longest; /* of the bursts that are spared */
	uint16_t spared;  /* how many more are */
	uint16_t term;	  /* how many were, the last time */
	uint8_t memory;	  /* for how many bursts after those that counts */
};

/* Counts a frame. So many after each poll are @lone, and go at once; for them it returns false. */
RS_INLINE bool rs_burst_follows(struct rs_burst *burst, unsigned int lone)
{
	return burst->streak++ >= lone;
}

/*
 * In these, a frame is close if it comes within @gap, which is about the time of two calls.
 * *@link_at is that of the link's last frame: a caller who is sending to other peers is not away.
 */
bool rs_burst_gathers(struct rs_burst *burst, uint64_t *link_at, uint64_t gap);

/* At a poll. */
void rs_burst_end(struct rs_burst *burst, uint64_t link_at, uint64_t gap);

/* After a frame that was not gathered: the time that a call takes is no pause of the caller's. */
RS_INLINE void rs_burst_note_call(struct rs_burst *burst, uint64_t *link_at)
{
	burst->last_at = *link_at = rs_clock_now();
}

#endif
