/* connection.h: how a script's two connected endpoints meet, through a passive one. */
#ifndef SIM_CONNECTION_H
#define SIM_CONNECTION_H

#include "script.h"

/* Listens on @port of the acceptor's host, and calls it. It does nothing if there is no pair. */
void sim_connection_start(uint16_t port);

/* The events of either endpoint. */
void sim_connection_made(struct sim_actor *actor, const void *data, size_t length);
void sim_connection_lost(struct sim_actor *actor, enum fi_ripstop_cause cause, const void *data,
			 size_t length);

/* As sim_find_unfinished(). The passive endpoint closes in the last act. */
const char *sim_connection_unfinished(void);

#endif
