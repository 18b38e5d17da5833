/* closing.c: shutting the paths that take too long. */
#include "link/closing.h"

#define DRAIN_TIME (500 * RS_MILLISECOND)

static void review(struct rs_timer *timer)
{
	struct rs_closing *closing = rs_container_of(timer, struct rs_closing, timer);
	uint64_t now = closing->agenda->now;

	rs_list_for_each_safe(path, &closing->paths, struct rs_closing_path, node) {
		if (path->until > now)
			rs_timer_hasten(closing->agenda, timer, path->until - now);
		else
			closing->shut(path);
	}
}

void rs_closing_init(struct rs_closing *closing, struct rs_agenda *agenda,
		     void (*shut)(struct rs_closing_path *path))
{
	*closing = (struct rs_closing){ .agenda = agenda, .shut = shut };
	rs_list_init(&closing->paths);
	rs_timer_init(&closing->timer, review);
}

void rs_closing_destroy(struct rs_closing *closing)
{
	rs_list_for_each_safe(path, &closing->paths, struct rs_closing_path, node)
		closing->shut(path);
	rs_timer_set(closing->agenda, &closing->timer, RS_NEVER);
}

void rs_closing_add(struct rs_closing *closing, struct rs_closing_path *path, uint64_t more)
{
	path->until = closing->agenda->now + DRAIN_TIME + more;
	rs_list_append(&closing->paths, &path->node);
	rs_timer_hasten(closing->agenda, &closing->timer, DRAIN_TIME + more);
}
