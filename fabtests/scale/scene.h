/* scene.h: the measurements that `crowd` makes. Worker 0 prints the figures. */
#ifndef RS_SCALE_SCENE_H
#define RS_SCALE_SCENE_H

#include "gauge.h"
#include "team.h"
#include "traffic.h"

struct rs_plan {
	size_t ranks;
	size_t workers; /* that the ranks are spread over */
	size_t hosts;
	size_t descriptors; /* the limit of those that are measured; 0 for none */
	size_t count, size; /* of the messages for each pair */
	size_t seconds;
	const char *cut, *mend; /* shell commands */
};

/* Around rank 0, in worker 0. The last two have a worker 1 of their own too. */
void rs_scene_idle(const struct rs_plan *plan);
void rs_scene_star(const struct rs_plan *plan);
void rs_scene_flood(const struct rs_plan *plan);
void rs_scene_latency(const struct rs_plan *plan);

/* Among equals. */
void rs_scene_all(const struct rs_plan *plan);
void rs_scene_storm(const struct rs_plan *plan);

/* All workers call these two. The first opens @ranks, and inserts all @total. */
void rs_scene_enter(struct rs_party *party, struct rs_ranks ranks, size_t total);
void rs_scene_leave(struct rs_party *party);

static inline void rs_scene_print(const char *name, double value)
{
	if (!rs_team.worker)
		rs_gauge_print(name, value);
}

#endif
