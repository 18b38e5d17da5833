/* closing.h: the paths of a link that were closed gently, until they are done or out of time. */
#ifndef RS_LINK_CLOSING_H
#define RS_LINK_CLOSING_H

#include "base/agenda.h"

/* A path that is done takes @node out of the list by itself. */
struct rs_closing_path {
	struct rs_list node;
	uint64_t until;
};

struct rs_closing {
	struct rs_list paths;
	struct rs_timer timer;
	struct rs_agenda *agenda;
	void (*shut)(struct rs_closing_path *path); /* makes it done */
};

void rs_closing_init(struct rs_closing *closing, struct rs_agenda *agenda,
		     void (*shut)(struct rs_closing_path *path));

/* Shuts those that are left. */
void rs_closing_destroy(struct rs_closing *closing);

/* It gets the usual time, and so much @more. */
void rs_closing_add(struct rs_closing *closing, struct rs_closing_path *path, uint64_t more);

static inline bool rs_closing_is_busy(const struct rs_closing *closing)
{
	return !rs_list_empty(&closing->paths);
}

#endif
