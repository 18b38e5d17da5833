/* ping.c: `ripstop ping`, which checks the data on each path between two ends. */
#include <stdlib.h>

#include "grid.h"
#include "human.h"
#include "text.h"
#include "trial/sweep.h"
#include "trial/venue.h"

#define SIZE_LIMIT (UINT64_C(1) << 30)
#define ROUND_LIMIT 100000

static void add_end(struct rs_grid *grid, const struct rs_outcome *outcome, int side)
{
	const struct rs_end *end = outcome->route.ends[side];

	rs_grid_add(grid, RS_TONE_PLAIN, "%s%s%s%s%s", outcome->members[side]->name, end ? " " : "",
		    end ? end->interface : "", end ? " " : "", end ? end->address : "");
}

static void add_result(struct rs_grid *grid, const struct rs_outcome *outcome)
{
	const char *step = outcome->failed_step;

	if (step && rs_items_have("send write read", ' ', step))
		rs_grid_add(grid, RS_TONE_BAD, "FAILED to %s: %s", step, outcome->error);
	else if (step)
		rs_grid_add(grid, RS_TONE_BAD, "FAILED: %s", outcome->error);
	else if (outcome->small_mtu)
		rs_grid_add(grid, RS_TONE_WARNING, "ok, but packets over %u bytes are lost",
			    outcome->small_mtu);
	else if (rs_outcome_is_lossy(outcome))
		rs_grid_add(grid, RS_TONE_WARNING, "ok, but %u of %u packets were lost",
			    outcome->lost, outcome->packets);
	else
		rs_grid_add(grid, RS_TONE_GOOD, "ok%s%s", *outcome->links ? ", by " : "",
			    outcome->links);
}

static void print(const struct rs_sweep *sweep, const struct rs_check_plan *plan, size_t failed)
{
	struct rs_grid *grid = rs_grid_open("LINK|FROM|TO|>ROUND TRIP|RESULT");

	for (size_t i = 0; i < sweep->count; i++) {
		const struct rs_outcome *outcome = &sweep->outcomes[i];

		rs_grid_add(grid, RS_TONE_PLAIN, "%s", rs_route_link_name(&outcome->route));
		add_end(grid, outcome, 0);
		add_end(grid, outcome, 1);
		rs_grid_add(grid, RS_TONE_PLAIN, "%s",
			    outcome->round_trip ? rs_human_duration(outcome->round_trip).text
						: "-");
		add_result(grid, outcome);
	}
	rs_grid_print(grid, 0);
	putchar('\n');
	rs_screen_line(failed ? RS_TONE_BAD : RS_TONE_GOOD,
		       "%zu of %zu carried %u x %s intact, by send, write and read.",
		       sweep->count - failed, sweep->count, plan->rounds,
		       rs_human_size(plan->size).text);
	rs_screen_line(RS_TONE_FAINT, "auto is what a job gets: the provider chooses the paths.");
}

static int report(const struct rs_sweep *sweep, const struct rs_check_plan *plan, bool json)
{
	json_t *paths = json_array();
	size_t failed = 0;

	for (size_t i = 0; i < sweep->count; i++) {
		failed += !!sweep->outcomes[i].failed_step;
		if (json)
			json_array_append_new(paths, rs_outcome_describe(&sweep->outcomes[i]));
	}
	if (json)
		rs_json_print(json_pack("{sb sI si sO}", "works", !failed, "size_bytes",
					(json_int_t)plan->size, "count", plan->rounds, "paths",
					paths));
	else
		print(sweep, plan, failed);
	json_decref(paths);
	return failed ? RS_EXIT_NO : EXIT_SUCCESS;
}

static int work(struct rs_meeting *meeting, const json_t *request)
{
	struct rs_check_plan plan = {
		.timeout = rs_json_get_number(request, "timeout"),
		.size = rs_json_get_number(request, "size"),
		.rounds = rs_json_get_number(request, "count"),
	};
	int status = EXIT_SUCCESS;
	struct rs_roster roster;
	struct rs_sweep sweep;

	/* Of many ranks, one stands for each host, and a second is needed only if it is the one
	 * host. */
	rs_roster_open(&roster, meeting, rs_roster_is_first_on_host(meeting));
	if (roster.count < 2) {
		rs_roster_close(&roster);
		rs_roster_open(&roster, meeting, meeting->rank < 2);
	}
	rs_sweep_run(&sweep, meeting, &roster, &plan);
	if (!meeting->rank)
		status = report(&sweep, &plan, rs_json_get_flag(request, "json"));
	rs_sweep_close(&sweep);
	rs_roster_close(&roster);
	return status;
}

static int run(char **arguments)
{
	const char *size_text = "1M", *count = "3", *timeout = "5s";
	struct rs_venue venue = { 0 };
	bool json = false;
	const struct rs_option options[] = {
		RS_VENUE_OPTIONS(venue),	   { "size", 's', .value = &size_text },
		{ "count", 'c', .value = &count }, { "timeout", .value = &timeout },
		{ "json", .flag = &json },	   { 0 },
	};
	char **operands = rs_options_take(&rs_command_ping, options, arguments);
	uint64_t size = rs_option_size("--size", size_text, SIZE_LIMIT);
	struct rs_settings settings;

	if (!size)
		rs_usage_error("--size is 0, which leaves nothing to check");
	if (rs_settings_load(&settings))
		rs_fail(RS_EXIT_FAILED, "no path can work until the settings are corrected");
	return rs_venue_run(
		&venue, "ping", operands,
		json_pack("{sI sI sI sb}", "size", (json_int_t)size, "count",
			  (json_int_t)rs_option_number("--count", count, 1, ROUND_LIMIT), "timeout",
			  (json_int_t)rs_option_duration("--timeout", timeout), "json", json),
		work);
}

const struct rs_command rs_command_ping = {
	.name = "ping",
	.summary = "check the data on each path between two hosts",
	.help = "usage: ripstop ping [OPTION...] [HOST]\n"
		"\n"
		"Sends, writes and reads on each path that a job would have, and checks every "
		"byte.\n" RS_VENUE_HELP
		"  -s, --size SIZE      the bytes of each operation (default: 1M)\n"
		"  -c, --count N        how many of each (default: 3)\n"
		"  --timeout TIME       how long to wait for each (default: 5s)\n"
		"  --json               print the report as JSON\n"
		"  -q, --quiet          show no progress\n"
		"\n"
		"Example:\n"
		"  ripstop ping host2\n"
		"\n"
		"Exit code: 0 if every path works, 1 if one does not, 2 for wrong usage, 125 if\n"
		"the test could not be made.\n",
	.run = run,
};
