/* scenario.c: the flows, faults and measurements that scenarios share. */
#include "scenario.h"

#include <stdio.h>
#include <stdlib.h>

#define QUICK_SEEDS 6
#define LONG_SEEDS 100

static const struct sim_flow ping_pong = { .size = 8, .window = 1, .pause = MS, .echoed = true };
const struct sim_flow sim_bulk = { .size = SIM_MIB, .window = 4 };
const struct sim_flow sim_paced_bulk = { .size = 256 * SIM_KIB, .window = 4, .pause = 5 * MS };
const struct sim_flow *sim_seeds_flow;

void sim_set(const char *name, const char *value)
{
	setenv(name, value, 1);
	sim_check(!rs_settings_load(&sim_setup.settings), "%s is refused", name);
	unsetenv(name);
}

void sim_settle(void)
{
	sim_traffic_start(sim_seeds_flow);
	sim_pass(sim_between(200, 400) * MS);
	sim_traffic_stall();
}

void sim_settle_on_two_cables(void)
{
	sim_traffic_choose_setup((const uint64_t[]){ 1000, 1000, 0 });
	sim_settle();
}

void sim_strike(enum sim_fault_kind kind, size_t host, unsigned int cables, uint64_t duration)
{
	sim_fault_start(&(struct sim_fault){ kind, &sim_hosts[host], cables, duration });
}

void sim_strike_either_host(enum sim_fault_kind kind, unsigned int cables, uint64_t duration)
{
	sim_strike(kind, sim_below(2), cables, duration);
}

void sim_check_stall(uint64_t limit)
{
	uint64_t stall = sim_traffic_stall();

	sim_trace("STALL of %.1f ms", in_ms(stall));
	sim_check(stall <= limit, "the flow stalls for %.1f ms, not at most %.0f", in_ms(stall),
		  in_ms(limit));
}

size_t sim_list_paths(size_t host, struct rs_path_status paths[SIM_PATH_LIMIT])
{
	size_t count =
		rs_endpoint_paths(&sim_traffic.ends[host].party.endpoint, paths, SIM_PATH_LIMIT);

	sim_check(count <= SIM_PATH_LIMIT, "host %zu has %zu rails", host, count);
	return count;
}

static int compare_lines(const void *a, const void *b)
{
	return strcmp(a, b);
}

void sim_check_rails(const char *wanted)
{
	static const char *const states[] = { "active", "standby", "connecting",
					      "down",	"drained", "parked" };
	char lines[SIM_PATH_LIMIT][96], text[sizeof(lines)] = "", address[RS_IP_TEXT_SIZE];
	struct rs_path_status paths[SIM_PATH_LIMIT];
	size_t count = sim_list_paths(0, paths), used = 0;

	for (size_t i = 0; i < count; i++)
		snprintf(lines[i], sizeof(lines[i]), "%.15s>%s%s %s", paths[i].interface,
			 rs_ip_format(&paths[i].remote, address),
			 paths[i].link == RS_LINK_VERBS ? "/rdma" : "", states[paths[i].state]);
	qsort(lines, count, sizeof(lines[0]), compare_lines);
	for (size_t i = 0; i < count; i++)
		used += snprintf(text + used, sizeof(text) - used, "%s%s", i ? ", " : "", lines[i]);
	sim_check(!strcmp(text, wanted), "the rails are: %s", text);
}

void sim_check_carriers(unsigned int cables)
{
	uint64_t before[] = { sim_bytes_on(0), sim_bytes_on(1) };

	sim_pass(300 * MS);
	for (size_t cable = 0; cable < 2; cable++) {
		uint64_t carried = sim_bytes_on(cable) - before[cable];

		sim_check(cables & 1U << cable ? carried > 4 * SIM_MIB : carried < 64 * SIM_KIB,
			  "cable %zu carries %llu bytes", cable, (unsigned long long)carried);
	}
}

uint64_t sim_failovers(const struct sim_party *party)
{
	struct rs_path_status path;

	sim_check(rs_endpoint_paths(&party->endpoint, &path, 1), "there is no rail");
	return path.failovers;
}

uint64_t sim_bytes_on(size_t cable)
{
	return sim_hosts[0].interfaces[cable].bytes_sent;
}

unsigned int sim_busier_cable(void)
{
	uint64_t first = sim_bytes_on(0), second = sim_bytes_on(1);

	sim_pass(20 * MS);
	return sim_bytes_on(0) - first >= sim_bytes_on(1) - second ? 1U : 2U;
}

void sim_set_down(unsigned int cables, uint64_t duration)
{
	size_t host = sim_below(2);

	sim_strike(SIM_FAULT_SET_DOWN, host, cables, duration);
	if (sim_chance(50))
		sim_strike(SIM_FAULT_NO_CARRIER, !host, cables, duration);
}

static void tell_story(void *context)
{
	const struct sim_scenario *scenario = context;

	scenario->play();
	sim_traffic_finish();
}

void sim_scenario_run(void **state)
{
	uint64_t only = sim_setting("RIPSTOP_SIM_SEED", 0);
	uint64_t last = sim_is_long() ? LONG_SEEDS : QUICK_SEEDS;

	for (uint64_t seed = only ?: 1; seed <= (only ?: last); seed++) {
		sim_seeds_flow = seed % 2 ? &ping_pong : &sim_paced_bulk;
		assert_true(sim_run(seed, tell_story, *state));
	}
}
