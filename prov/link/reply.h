/*
 * reply.h: staying at a ring for a moment, for the reply to what was just written to its writer.
 *
 * A caller's loop looks only now and then, and most of what it finds is found by a whole round of
 * progress, which is slower to hand it over. But a caller may have work to do between its polls. So
 * after a wait that brought nothing some questions go unwatched, and more each time it happens.
 */
#ifndef RS_LINK_REPLY_H
#define RS_LINK_REPLY_H

#include "link/ring.h"

/* A stay takes less than a microsecond, and a poll makes one at most. */
#define RS_LOOKS_PER_STAY 64
#define RS_STAYS_PER_QUESTION 16
/* So many questions go unwatched after one that was asked with the last still open. */
#define RS_HASTY_PENALTY 16

/* One for a caller, whichever rings it waits at. It starts all zero. */
struct rs_reply_watch {
	uint32_t head, tail; /* of the rings, at the first poll after the last question */
	uint8_t stays;	     /* that are left for it */
	uint8_t unwatched;   /* how many more questions are */
	uint8_t penalty;     /* how many will be after the next that is watched in vain */
};

/* It counts as watched in vain until its reply is caught. */
RS_INLINE void rs_reply_note_question(struct rs_reply_watch *watch, const struct rs_rings *rings)
{
	if (rs_unlikely(watch->tail == (uint32_t)rings->reader.tail))
		watch->unwatched = rs_max(watch->unwatched, RS_HASTY_PENALTY);
	watch->head = (uint32_t)rings->writer.head;
	watch->tail = (uint32_t)rings->reader.tail;
	if (watch->unwatched) {
		watch->unwatched--;
		watch->stays = 0;
		return;
	}
	watch->stays = RS_STAYS_PER_QUESTION;
	watch->unwatched = watch->penalty;
	watch->penalty = rs_min(2 * watch->penalty + 1, UINT8_MAX);
}

/* After a rs_ring_peek() that failed, and like it. */
RS_INLINE bool rs_reply_await(struct rs_reply_watch *watch, const struct rs_rings *rings,
			      uint64_t *word)
{
	const struct rs_ring_reader *reader = &rings->reader;

	if (watch->head != (uint32_t)rings->writer.head)
		rs_reply_note_question(watch, rings);
	if (!watch->stays || watch->tail != (uint32_t)reader->tail)
		return false;
	watch->stays--;
	for (int look = 0; look < RS_LOOKS_PER_STAY; look++) {
		rs_finish_loads();
		/* At each look, this would keep taking a line that a longer reply needs. */
		if (rings->said == 1)
			rs_ring_expect(reader);
		if (rs_ring_peek(reader, word)) {
			watch->unwatched = watch->penalty = 0;
			return true;
		}
	}
	return false;
}

#endif
