/*
 * absence.h: calling the keeper early, for a caller who starts long transfers and then computes.
 *
 * The keeper alone would take milliseconds to notice. An alarm does it sooner, but costs two system
 * calls, so it is set only for a caller who has lately gone away after such a post.
 *
 * With no core to spare the keeper would overlap nothing, and hold up whichever rank it displaced.
 * So each time it finds that, the alarm stays off for twice as long.
 */
#ifndef RS_ENGINE_ABSENCE_H
#define RS_ENGINE_ABSENCE_H

#include <stdatomic.h>

#include "base/poller.h"

/* A shorter transfer takes no longer than handing the engine over and back. */
#define RS_LONG_TRANSFER ((size_t)256 << 10)

struct rs_keeper;
struct rs_lock;

struct rs_absence {
	struct rs_probe probe; /* in the poller from a long post until the next poll */
	struct rs_poller *poller;
	struct rs_keeper *keeper;
	uint64_t posted_at;
	unsigned int belief; /* for how many more posts the caller is expected to leave */
	atomic_bool alarm_set;
	_Atomic uint64_t silent_until;
	uint64_t silence; /* the keeper's own */
};

void rs_absence_init(struct rs_absence *absence, struct rs_poller *poller,
		     struct rs_keeper *keeper);

/* Under the lock: the caller is about to make such a post, which may outlast the alarm. */
void rs_absence_stop_alarm(struct rs_absence *absence);

/* Under the lock: the caller has posted a buffer of at least RS_LONG_TRANSFER bytes. */
void rs_absence_note_post(struct rs_absence *absence);

/* By the keeper, without @lock, once the alarm has rung: whether it should take over. */
bool rs_absence_confirm(struct rs_absence *absence, struct rs_lock *lock);

#endif
