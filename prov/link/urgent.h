/* urgent.h: the paths of a link whose queued output leaves when the current call ends. */
#ifndef RS_LINK_URGENT_H
#define RS_LINK_URGENT_H

#include "base/agenda.h"
#include "link/spool.h"

struct rs_urgent {
	struct rs_task task;
	struct rs_list paths;
	void (*flush)(struct rs_list *node);
};

void rs_urgent_init(struct rs_urgent *urgent, void (*flush)(struct rs_list *node));

/* For a path that can wait, but not once the others go or its block is wanted. */
static inline void rs_urgent_join(struct rs_urgent *urgent, struct rs_list *node)
{
	if (!rs_list_linked(node))
		rs_list_append(&urgent->paths, node);
}

static inline void rs_urgent_add(struct rs_urgent *urgent, struct rs_agenda *agenda,
				 struct rs_list *node)
{
	rs_urgent_join(urgent, node);
	rs_task_schedule(agenda, &urgent->task);
}

void rs_urgent_flush(struct rs_urgent *urgent);

/*
 * Before a spool borrows a block. One call may owe a few bytes to any number of peers, and these
 * should not cost a block each.
 */
static inline void rs_urgent_free_blocks(struct rs_urgent *urgent, const struct rs_spool *spool,
					 const struct rs_pool *pool)
{
	if (rs_unlikely(!spool->block && !pool->spare))
		rs_urgent_flush(urgent);
}

#endif
