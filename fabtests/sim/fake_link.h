/* fake_link.h: a link over simulated TCP, which takes every liberty that link.h allows. */
#ifndef SIM_FAKE_LINK_H
#define SIM_FAKE_LINK_H

#include "channel/hub.h"
#include "host.h"

/* The link that stands for RDMA has ports of its own, which lie so far above the other's. */
#define SIM_RDMA_PORTS 30000

/* How many pieces were sent on any path: unmarked, and marked as followed. A scenario zeroes it. */
extern uint64_t sim_link_pieces[2];

/* Gives @hub the links of sim_setup, which listen on @port of every address of @host. */
void sim_link_add(struct rs_hub *hub, struct sim_host *host, uint16_t port);

#endif
