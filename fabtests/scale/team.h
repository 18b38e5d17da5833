/* team.h: the worker processes of one measurement, on this host or on those of a lab. */
#ifndef RS_SCALE_TEAM_H
#define RS_SCALE_TEAM_H

#include "party.h"

#define RS_TEAM_RANK_LIMIT 16384

struct rs_team {
	size_t worker;
	struct rs_name *names; /* shared, by rank */
};

extern struct rs_team rs_team;

/*
 * Returns in each of @workers new processes, which run @arguments again, and take turns at @hosts
 * of the lab unless that is 0. The caller exits when all have, or fails as soon as one does.
 */
void rs_team_start(size_t workers, size_t hosts, char **arguments);

/* Each worker sleeps in these until all have called. */
void rs_team_meet(void);
int64_t rs_team_sum(int64_t value);

/* Part @index of @ranks, when they are cut into @parts. */
struct rs_ranks rs_team_share(struct rs_ranks ranks, size_t index, size_t parts);

#endif
