/*
 * vigil.h: learning, through userfaultfd, that the program's pages have gone away.
 *
 * A process has one vigil, with one thread. A call that unmaps, moves or discards watched memory
 * waits until that thread has read of it, and may be made under any lock. So the thread takes no
 * lock and allocates nothing: it writes to a log, which each holder reads at its own pace. No page
 * is ever protected, so no fault waits for it.
 *
 * The kernel does not report pages that MADV_GUARD_INSTALL discards, and lets only one
 * userfaultfd watch a mapping.
 */
#ifndef RS_MEM_VIGIL_H
#define RS_MEM_VIGIL_H

#include "base/compiler.h"

/* How far a holder may fall behind. */
#define RS_VIGIL_LOG_SIZE 4096

struct rs_vigil;

struct rs_span {
	uintptr_t start, end;
};

enum rs_vigil_answer {
	RS_VIGIL_WATCHED,  /* and every change until now is for rs_vigil_next() to tell */
	RS_VIGIL_CHANGING, /* another thread is changing some watched memory: nothing is certain */
	RS_VIGIL_UNWATCHED /* or not within one mapping */
};

/*
 * Starts the vigil if need be, and sets @cursor to the end of the log. NULL if the kernel denies it
 * or is too old: Linux 5.13 on x86-64, and 6.10 on Arm, have all that it takes. Any thread may call
 * these two; the last release ends the thread and the watch on every mapping.
 */
struct rs_vigil *rs_vigil_hold(uint64_t *cursor);
void rs_vigil_release(struct rs_vigil *vigil);

/* False in the child of a fork, where nothing else may be done with it. */
bool rs_vigil_is_here(const struct rs_vigil *vigil);

/* Returns false unless all of @span is private, anonymous, writable, and now watched. */
bool rs_vigil_watch(struct rs_vigil *vigil, struct rs_span span);

/*
 * Asks the kernel. The log is not enough: between one thread's munmap() and its report, another
 * can already have mapped the same address and be sending from it.
 */
enum rs_vigil_answer rs_vigil_check(struct rs_vigil *vigil, struct rs_span span);

/*
 * The next span whose pages went away, of those whose calls have returned; false if there is none.
 * A holder that fell too far behind is given the whole address space.
 */
bool rs_vigil_next(struct rs_vigil *vigil, uint64_t *cursor, struct rs_span *span);

#endif
