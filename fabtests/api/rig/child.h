/* child.h: a peer in another process, and a line to talk to it on. */
#ifndef RS_RIG_CHILD_H
#define RS_RIG_CHILD_H

#include "node.h"

/* The parent's handle on the child, and the child's on its parent. */
struct rs_child {
	pid_t pid;
	int socket;
};

/*
 * Runs @body in a child as if it were a test. Call it before opening anything: the child of a
 * process with threads may find a lock taken for ever.
 */
struct rs_child rs_child_start(void (*body)(struct rs_child *parent));

/* From either side. Hearing polls the nodes. */
void rs_child_tell(struct rs_child *other, const void *bytes, size_t size);
void rs_child_hear(struct rs_child *other, void *bytes, size_t size);

/* Returns when both sides have called it. */
void rs_child_meet(struct rs_child *other);

/* Each side makes the other's node the peer of its own. */
void rs_child_introduce(struct rs_child *other, struct rs_node *node);

/* For a child with nothing more to do: polls its nodes until it is killed. */
_Noreturn void rs_child_linger(void);

/* Returns once the child has stopped, as in a debugger. SIGCONT lets it go on. */
void rs_child_stop(struct rs_child *child);

/* One of these ends every child. To join is to require that its test passed. */
void rs_child_join(struct rs_child *child);
void rs_child_kill(struct rs_child *child);

#endif
