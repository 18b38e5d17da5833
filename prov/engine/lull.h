/*
 * lull.h: a queue that has long been empty leaves the rounds of progress to its domain's others.
 *
 * Once a job has made a window, Open MPI reads a second queue twice for each read of the first. A
 * round there would take a message that only the next read of the first can hand over, and the
 * round after it would hold that up by a system call.
 */
#ifndef RS_ENGINE_LULL_H
#define RS_ENGINE_LULL_H

#include "base/compiler.h"

/* More than pass while a small message is awaited. */
#define RS_READS_BEFORE_A_LULL 1024
#define RS_READS_LEFT_PER_POLL 4

/* One for each queue. It starts all zero. */
struct rs_lull {
	uint64_t reads; /* in a row that found nothing */
	uint32_t left;	/* in a lull: that may yet go without a round */
	uint32_t polls; /* in a lull: the engine's count after the last read */
};

RS_INLINE void rs_lull_end(struct rs_lull *lull)
{
	lull->reads = 0;
}

/* For a read of an empty queue. Returns whether that is in a lull. */
RS_INLINE bool rs_lull_note_read(struct rs_lull *lull)
{
	return ++lull->reads > RS_READS_BEFORE_A_LULL;
}

/*
 * For such a read, when the engine has counted so many @polls. If it returns false, the caller
 * makes a round, which counts as one more.
 */
RS_INLINE bool rs_lull_leaves_round(struct rs_lull *lull, uint32_t polls)
{
	bool leaves;

	if (lull->reads == RS_READS_BEFORE_A_LULL + 1)
		lull->left = 0;
	else if (polls != lull->polls)
		lull->left = RS_READS_LEFT_PER_POLL;
	leaves = lull->left;
	lull->left -= leaves;
	lull->polls = polls + !leaves;
	return leaves;
}

#endif
