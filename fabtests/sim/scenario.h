/* scenario.h: a story about a flow between two hosts, told under several seeds as one test. */
#ifndef SIM_SCENARIO_H
#define SIM_SCENARIO_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "faults.h"
#include "traffic.h"

#define MS RS_MILLISECOND
#define BOTH_CABLES 3U
#define SIM_PATH_LIMIT 32

extern const struct sim_flow sim_bulk, sim_paced_bulk;

/* Seeds take turns at small messages to and fro, and at large ones. */
extern const struct sim_flow *sim_seeds_flow;

struct sim_scenario {
	void (*play)(void);
};

void sim_scenario_run(void **state);

/* A test whose @runner gets that scenario as its state. */
#define SCENARIO_RUN_BY(runner, function)                                                         \
	{                                                                                         \
		.name = #function, .test_func = (runner), .initial_state = &(struct sim_scenario) \
		{                                                                                 \
			function                                                                  \
		}                                                                                 \
	}
#define SCENARIO(function) SCENARIO_RUN_BY(sim_scenario_run, function)

static inline double in_ms(uint64_t time)
{
	return (double)time / MS;
}

/* Gives both hosts a setting, after the setup has been chosen. */
void sim_set(const char *name, const char *value);

/* Starts the seed's flow in sim_setup, or on two equal cables, and lets it settle. */
void sim_settle(void);
void sim_settle_on_two_cables(void);

void sim_strike(enum sim_fault_kind kind, size_t host, unsigned int cables, uint64_t duration);
void sim_strike_either_host(enum sim_fault_kind kind, unsigned int cables, uint64_t duration);

/* At either host. On a direct cable the far end loses its carrier; behind a switch it does not. */
void sim_set_down(unsigned int cables, uint64_t duration);

/* Fails the run if the flow has stalled for longer than @limit since the last look. */
void sim_check_stall(uint64_t limit);

/* The rails of the flow's end on @host. Returns how many there are. */
size_t sim_list_paths(size_t host, struct rs_path_status paths[SIM_PATH_LIMIT]);

/* @wanted has "INTERFACE>ADDRESS STATE" for each rail of host 0, sorted and between commas. */
void sim_check_rails(const char *wanted);

/* Fails the run unless exactly @cables carry the flow's data. */
void sim_check_carriers(unsigned int cables);

/* Of the channel to its first peer. */
uint64_t sim_failovers(const struct sim_party *party);

/* What host 0 has put on @cable. */
uint64_t sim_bytes_on(size_t cable);

/* The bit of the busier of two cables: a fault on one that carries nothing would show nothing. */
unsigned int sim_busier_cable(void);

#endif
