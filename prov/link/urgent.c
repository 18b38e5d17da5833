/* urgent.c: flushing the paths that wait for the end of a call. */
#include "link/urgent.h"

void rs_urgent_flush(struct rs_urgent *urgent)
{
	while (!rs_list_empty(&urgent->paths)) {
		struct rs_list *node = urgent->paths.next;

		rs_list_remove(node);
		urgent->flush(node);
	}
}

static void run(struct rs_task *task)
{
	rs_urgent_flush(rs_container_of(task, struct rs_urgent, task));
}

void rs_urgent_init(struct rs_urgent *urgent, void (*flush)(struct rs_list *node))
{
	rs_task_init(&urgent->task, run);
	rs_list_init(&urgent->paths);
	urgent->flush = flush;
}
