/*
 * absence.h: calling the keeper early, for a caller who starts long transfers and then computes.
 *
 * The keeper alone would take milliseconds to notice. An alarm does it sooner, but costs two system
 * calls, so it is set only for a caller who has lately gone away after such a post.
 */
#ifndef RS_ENGINE_ABSENCE_H
#define RS_ENGINE_ABSENCE_H

#include "base/poller.h"

/* A shorter transfer takes no longer than handing the engine over and back. */
#define RS_LONG_TRANSFER ((size_t)256 << 10)

struct rs_keeper;

struct rs_absence {
	struct rs_probe probe; /* in the poller from a long post until the next poll */
	struct rs_poller *poller;
	struct rs_keeper *keeper;
	uint64_t posted_at;
	unsigned int belief; /* for how many more posts the caller is expected to leave */
	bool alarm_set;
};

void rs_absence_init(struct rs_absence *absence, struct rs_poller *poller,
		     struct rs_keeper *keeper);

/* Under the lock: the caller has posted a buffer of at least RS_LONG_TRANSFER bytes. */
void rs_absence_note_post(struct rs_absence *absence);

#endif
