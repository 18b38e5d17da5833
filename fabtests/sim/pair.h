/* pair.h: two programs that do only what a story tells them to, step by step. */
#ifndef SIM_PAIR_H
#define SIM_PAIR_H

#include "scenario.h"
#include "xfer/peer.h"

struct sim_side {
	struct sim_party party;
	size_t successes, errors;    /* completions */
	enum fi_ripstop_cause cause; /* of the last error */
	size_t losses;		     /* events */
	enum fi_ripstop_cause loss;
};

extern struct sim_side sim_sides[2];

/* Runs a story under several seeds. sim_setup then has two hosts, which it starts. */
void sim_pair_run(void **state);

#define PAIR_STORY(function) SCENARIO_RUN_BY(sim_pair_run, function)

/* Opens an endpoint on each host. Those that are not connected list each other. */
void sim_pair_open(void);
void sim_pair_open_as(enum rs_hub_kind kind);
void sim_pair_connect(void);

/* Makes calls from here on that side's, and gives it a turn after them. Returns its party. */
struct sim_party *sim_pair_enter(size_t side);

/* Its peer for the other side, which must have been made. */
struct rs_peer *sim_pair_peer(size_t side);

/* Untagged, and directed at the other side. */
void sim_pair_send(size_t side, size_t size);
int sim_pair_receive(size_t side, size_t size, uint64_t flags);

/* Moves a message from side 0 to side 1, and forgets its completions. */
void sim_pair_greet(void);

#endif
