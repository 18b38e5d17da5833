/* faults.h: what can go wrong with cables and processes, and a seeded choice of it. */
#ifndef SIM_FAULTS_H
#define SIM_FAULTS_H

#include "host.h"

#define SIM_ALL_CABLES ((1U << SIM_CABLE_LIMIT) - 1)

enum sim_fault_kind {
	SIM_FAULT_RESET, /* of the connections that are open at its start */
	SIM_FAULT_REFUSE,
	SIM_FAULT_DROP_OUTGOING,
	SIM_FAULT_DROP_INCOMING,
	SIM_FAULT_DROP_ALL,
	SIM_FAULT_DROP_LARGE,
	SIM_FAULT_DROP_SOME,
	SIM_FAULT_DELAY, /* of packets, by as long as it lasts */
	SIM_FAULT_SLOW,
	SIM_FAULT_NO_CARRIER,
	SIM_FAULT_SET_DOWN,
	SIM_FAULT_READDRESS,
	SIM_FAULT_MOVE, /* the first two interfaces trade their addresses */
	SIM_FAULT_NO_RDMA,
	SIM_FAULT_DRAIN,
	SIM_FAULT_NO_MEMORY,
	SIM_FAULT_STOP,
	SIM_FAULT_KILL,
};

struct sim_fault {
	enum sim_fault_kind kind;
	struct sim_host *host;
	unsigned int cables; /* a bit for each */
	uint64_t duration;   /* RS_NEVER: it does not heal */
};

void sim_fault_start(const struct sim_fault *fault);

/* The faults of one seed. Unless it says otherwise, none of them may cause an error. */
struct sim_weather {
	size_t in_force;
	uint64_t last_change;
	bool cut_off[SIM_HOST_LIMIT]; /* for longer than the peer timeout */
	bool stopped_long[SIM_HOST_LIMIT];
	bool lost_address[SIM_HOST_LIMIT]; /* for a while */
};

extern struct sim_weather sim_weather;

/* Plans faults for a workload of about @span. A process stays stopped for at most @longest_stop. */
void sim_weather_plan(uint64_t span, uint64_t longest_stop);

/* Calls off the faults that have not begun. */
void sim_weather_calm(void);

/* Perhaps brings a passing fault within the next few packets. */
void sim_weather_gust(void);

#endif
