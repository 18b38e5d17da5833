/*
 * seeds.c: random workloads under random faults, one for each seed.
 *
 * RIPSTOP_SIM_SEED is the first seed, and RIPSTOP_SIM_SEEDS how many are run: just that one,
 * unless it says otherwise.
 */
#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "actor.h"
#include "checker.h"
#include "connection.h"
#include "faults.h"

#define QUICK_SEEDS 5000
#define LONG_SEEDS 1000000
#define FAILURE_LIMIT 20

static void play(enum sim_act act)
{
	/* One timeout to find a peer dead, one to linger, and one for what waited behind those. */
	uint64_t patience = 3 * sim_setup.settings.peer_timeout + 4 * sim_script.span;
	uint64_t start = sim_now;
	const char *unfinished;

	sim_trace("ACT %d", act);
	sim_script.act = act;
	sim_for_each_host(host)
		sim_host_wake(host);
	while ((unfinished = sim_find_unfinished() ?: sim_connection_unfinished())) {
		uint64_t since = rs_max(sim_weather.last_change, sim_script.server_lost_at);

		sim_check(sim_now < rs_max(start, since) + patience, "%s", unfinished);
		sim_pass(rs_max((sim_now - start) / 8, 50 * RS_MICROSECOND));
	}
}

static void tell_story(void *context)
{
	uint64_t timeout;

	sim_script_choose_setup();
	timeout = sim_setup.settings.peer_timeout;
	sim_hosts_start();
	sim_for_each_host(host)
		host->site.rank = sim_below(8);
	sim_script_write();
	sim_trace("%zu hosts, %zu cables, %zu actors%s", sim_setup.host_count,
		  sim_setup.cable_count, sim_script.actor_count,
		  sim_script.by_service ? ", by service" : "");
	/* A close lingers for no longer than the timeout, even for a peer that is only stopped. */
	sim_weather_plan(sim_script.span, sim_script.leaves_early ? timeout / 8 : 2 * timeout);
	sim_actors_start();
	play(SIM_ACT_WORK);
	sim_weather_calm();
	if (sim_chance(70))
		play(SIM_ACT_CANCEL);
	sim_for_each_actor(actor)
		actor->close_time = sim_now + sim_scaled(1, 20000) * RS_MICROSECOND;
	sim_weather_gust();
	play(SIM_ACT_CLOSE);
	sim_check_history();
	sim_script_release();
	sim_hosts_finish();
}

static void every_operation_takes_effect_once_whatever_the_network_does(void **state)
{
	uint64_t first = sim_setting("RIPSTOP_SIM_SEED", 0);
	uint64_t count = sim_is_long() ? LONG_SEEDS : QUICK_SEEDS;
	uint64_t done = 0, failures = 0;

	count = sim_setting("RIPSTOP_SIM_SEEDS", first ? 1 : count);
	for (; done < count && failures < FAILURE_LIMIT; done++)
		failures += !sim_run(rs_max(first, 1) + done, tell_story, NULL);
	print_message("# %" PRIu64 " seeds were run, and %" PRIu64 " failed\n", done, failures);
	assert_int_not_equal(done, 0);
	assert_int_equal(failures, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_operation_takes_effect_once_whatever_the_network_does),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
