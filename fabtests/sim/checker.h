/* checker.h: the provider's promises, held against what a script's programs see. */
#ifndef SIM_CHECKER_H
#define SIM_CHECKER_H

#include "script.h"

/* Checks one entry of the queue of @actor, records it, and takes back the buffers that it frees. */
void sim_check_completion(struct sim_actor *actor, const struct rs_completion *completion);

/* A post of @operation returned @error, or the loss of a peer was reported. */
void sim_check_refusal(const struct sim_operation *operation, int error);
void sim_check_loss(const struct sim_actor *actor, const struct sim_actor *peer,
		    enum fi_ripstop_cause cause);

/* Whether something happened that may end the traffic between these two. */
bool sim_is_troubled(const struct sim_actor *actor, const struct sim_actor *peer);

/* Says what must still happen in the current act, or returns NULL if nothing must. */
const char *sim_find_unfinished(void);

/* Once all is closed: order, completion levels, atomics and memory. */
void sim_check_history(void);

#endif
