/*
 * reply.h: staying at a ring for a moment, for the reply to what was just written to its writer.
 *
 * A caller's loop looks only now and then, and most of what it finds is found by a whole round of
 * progress, which is slower to hand it over. But a caller may have work to do between its polls. So
 * after a wait that brought nothing some questions go unwatched, and more each time it happens.
 */
#ifndef RS_LINK_REPLY_H
#define RS_LINK_REPLY_H

#include "base/backoff.h"
#include "link/ring.h"

/* A stay takes one or two microseconds: time for a peer whose MPI makes a system call to reply. */
#define RS_LOOKS_PER_STAY 256
#define RS_STAYS_PER_QUESTION 4
/* So many questions go unwatched after one that was asked with the last still open. */
#define RS_HASTY_PENALTY 16

/* One for a caller, whichever rings it waits at. It starts all zero. */
struct rs_reply_watch {
	uint32_t head, tail; /* of the rings, at the first poll after the last question */
	uint8_t stays;	     /* that are left for it */
	struct rs_backoff backoff;
	struct rs_backoff answers; /* the same for waits for an answer of the provider's */
	uint64_t operation;	   /* the last that had its chance of one */
};

RS_INLINE void rs_reply_note_question(struct rs_reply_watch *watch, const struct rs_rings *rings)
{
	if (rs_unlikely(watch->tail == (uint32_t)rings->reader.tail))
		rs_backoff_forgo(&watch->backoff, RS_HASTY_PENALTY);
	watch->head = (uint32_t)rings->writer.head;
	watch->tail = (uint32_t)rings->reader.tail;
	if (rs_backoff_bet(&watch->backoff))
		watch->stays = RS_STAYS_PER_QUESTION;
	else
		watch->stays = 0;
}

/* Like rs_ring_peek(), for the length of one stay. */
RS_INLINE bool rs_reply_stay(const struct rs_rings *rings, uint64_t *word)
{
	for (int look = 0; look < RS_LOOKS_PER_STAY; look++) {
		rs_finish_loads();
		/* At each look, this would keep taking a line that a longer reply needs. */
		if (rings->said)
			rs_ring_expect(&rings->reader);
		if (rs_ring_peek(&rings->reader, word))
			return true;
	}
	return false;
}

/* After a rs_ring_peek() that failed, and like it. */
RS_INLINE bool rs_reply_await(struct rs_reply_watch *watch, const struct rs_rings *rings,
			      uint64_t *word)
{
	if (watch->head != (uint32_t)rings->writer.head)
		rs_reply_note_question(watch, rings);
	if (!watch->stays || watch->tail != (uint32_t)rings->reader.tail)
		return false;
	watch->stays--;
	if (!rs_reply_stay(rings, word))
		return false;
	rs_backoff_reward(&watch->backoff);
	return true;
}

/* Whether to stay for the answer to the operation with that @id. Each has one chance. */
RS_INLINE bool rs_reply_bet_on_answer(struct rs_reply_watch *watch, uint64_t id)
{
	if (watch->operation == id)
		return false;
	watch->operation = id;
	return rs_backoff_bet(&watch->answers);
}

#endif
