/* traffic.h: steady, numbered messages between two hosts, for scenarios that watch the clock. */
#ifndef SIM_TRAFFIC_H
#define SIM_TRAFFIC_H

#include "party.h"

#define SIM_WINDOW_LIMIT 8
#define SIM_NOTHING UINT64_MAX

struct sim_flow {
	size_t size;
	size_t window;	/* messages on their way at once */
	uint64_t pause; /* between one send and the next */
	bool echoed;	/* host 1 answers each, and host 0 waits for that */
};

struct sim_end {
	struct sim_party party;
	uint64_t sent, sends_ended, received;
	uint64_t receives_posted;
	uint64_t refusals;		    /* of sends, with -FI_EAGAIN */
	uint64_t awaited[SIM_WINDOW_LIMIT]; /* each receive's message, or SIM_NOTHING */
	uint64_t next_send;
	char *buffers; /* one for each receive of the window */
	bool deaf;     /* it posts no receive */

	uint64_t errors;	   /* completions */
	uint64_t first_error;	   /* its time, or 0 */
	struct rs_failure failure; /* its cause */
	uint64_t losses;	   /* events */
};

struct sim_traffic {
	struct sim_flow flow;
	struct sim_end ends[2]; /* host 0 sends to host 1 */
	uint64_t limit;		/* of messages */
	uint64_t last_arrival;
	uint64_t longest_stall;
	bool closing;
};

extern struct sim_traffic sim_traffic;

/* Sets up two hosts with default settings on cables of so many Mbit/s, the last of which is 0. */
void sim_traffic_choose_setup(const uint64_t *megabits);

/* Starts the hosts of sim_setup. Each byte and the order are checked from then on. */
void sim_traffic_start(const struct sim_flow *flow);

/* The longest time without an arrival at host 1 since the last call, the present one included. */
uint64_t sim_traffic_stall(void);

/* Stops sending. Fails the run unless all that was sent then arrives, with no error so far. */
void sim_traffic_drain(void);

/* Closes both ends, and checks for leaks. */
void sim_traffic_finish(void);

#endif
