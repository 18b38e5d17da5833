/* sweep.h: checking every route between every two members, all at once. */
#ifndef RS_UTIL_TRIAL_SWEEP_H
#define RS_UTIL_TRIAL_SWEEP_H

#include "trial/check.h"

/* Less loss than this may be the test's own doing, on a busy host. */
#define RS_LOSS_PERCENT 3

struct rs_outcome {
	const struct rs_member *members[2];
	struct rs_route route;
	/* NULL if it works; else "link" for an end that is down, "open", "contact", "send"... */
	const char *failed_step;
	const char *error;
	bool corrupt;
	const char *links; /* that the provider chose, for RS_LINK_AUTO */
	uint64_t round_trip;
	unsigned int failovers;
	unsigned int packets, lost; /* 0 and 0 if no UDP packet came back */
	unsigned int small_mtu; /* the largest packet that passes, if less than both ends' MTU */
};

struct rs_sweep {
	/* Only rank 0 has any. Those of one pair are together, in the order of their routes. */
	struct rs_outcome *outcomes;
	size_t count;
	json_t *results;
};

/* Every rank of @meeting calls it, with the same @plan. */
void rs_sweep_run(struct rs_sweep *sweep, struct rs_meeting *meeting,
		  const struct rs_roster *roster, const struct rs_check_plan *plan);
void rs_sweep_close(struct rs_sweep *sweep);

bool rs_outcome_is_lossy(const struct rs_outcome *outcome);

/* An item of "paths", as ripstop(1) describes it. */
json_t *rs_outcome_describe(const struct rs_outcome *outcome);

#endif
