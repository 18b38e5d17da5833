/* actor.h: the programs that play a script. */
#ifndef SIM_ACTOR_H
#define SIM_ACTOR_H

#include "script.h"

/* Opens the endpoint of each actor, which from then on acts in its host's turns. */
void sim_actors_start(void);

#endif
