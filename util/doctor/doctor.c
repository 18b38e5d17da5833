/* doctor.c: `ripstop doctor`, which says whether a job will work, and be fast. */
#include <inttypes.h>
#include <stdlib.h>

#include "doctor/examine.h"
#include "grid.h"
#include "host.h"
#include "human.h"
#include "options.h"

/* Too large to be sent as a copy, so that it moves as bulk data does. */
#define CHECK_SIZE (128 << 10)

struct visit {
	struct rs_check_plan plan;
	json_t *hosts, *findings, *rails, *paths;
};

/* Returns whether Ripstop can be used on this host. */
static bool examine_here(const struct visit *visit, json_t *findings, bool with_mpis)
{
	struct rs_settings settings;
	bool usable;

	rs_screen_progress("Loading the provider");
	usable = rs_examine_settings(findings, &settings) && rs_examine_provider(findings);
	if (usable && with_mpis)
		rs_examine_mpis(findings);
	rs_examine_host(findings, &settings);
	if (usable)
		rs_examine_links(findings, &visit->plan);
	return usable;
}

static void add_host(struct visit *visit, const char *name, const json_t *findings)
{
	json_array_append_new(visit->hosts, rs_json_text(name));
	rs_findings_merge(visit->findings, findings, name);
}

static void examine_alone(struct visit *visit)
{
	json_t *findings = json_array();

	examine_here(visit, findings, true);
	add_host(visit, rs_host_name(), findings);
	json_decref(findings);
}

static void judge_network(struct visit *visit, const struct rs_roster *roster,
			  const struct rs_sweep *sweep)
{
	json_decref(visit->rails);
	visit->rails = rs_examine_rails(visit->findings, roster, sweep);
	rs_examine_pairs(visit->findings, roster, sweep);
	for (size_t i = 0; i < sweep->count; i++) {
		const struct rs_outcome *outcome = &sweep->outcomes[i];

		if (outcome->failed_step || outcome->small_mtu || outcome->failovers ||
		    rs_outcome_is_lossy(outcome))
			json_array_append_new(visit->paths, rs_outcome_describe(outcome));
	}
}

/* One rank examines each host, and the hosts on which Ripstop can be used then try each other. */
static void examine_together(struct visit *visit, struct rs_meeting *meeting)
{
	bool first = rs_roster_is_first_on_host(meeting), usable = false;
	json_t *findings = json_array(), *reports, *report;
	struct rs_roster roster;
	struct rs_sweep sweep;
	size_t i;

	if (first)
		usable = examine_here(visit, findings, !meeting->rank);
	reports = rs_meeting_gather(meeting, json_pack("{so so}", "host",
						       rs_json_text(first ? rs_host_name() : NULL),
						       "findings", findings));
	json_array_foreach(reports, i, report)
		if (json_is_string(json_object_get(report, "host")))
			add_host(visit, rs_json_get_text(report, "host"),
				 json_object_get(report, "findings"));
	json_decref(reports);

	rs_roster_open(&roster, meeting, usable);
	/* A launcher passes on whole lines, and hides the terminal that a progress line needs. */
	if (roster.count > 1)
		rs_note("%zu hosts are ready; trying every pair on every rail", roster.count);
	rs_sweep_run(&sweep, meeting, &roster, &visit->plan);
	if (sweep.count)
		judge_network(visit, &roster, &sweep);
	rs_sweep_close(&sweep);
	rs_roster_close(&roster);
}

static void print_rails(const json_t *rails)
{
	struct rs_grid *grid =
		rs_grid_open("RAIL|INTERFACE|LINK|>PAIRS THAT WORK|>SLOWEST ROUND TRIP");
	const json_t *rail;
	size_t i;

	json_array_foreach(rails, i, rail) {
		uint64_t pairs = rs_json_get_number(rail, "pairs");
		uint64_t working = rs_json_get_number(rail, "working_pairs");
		uint64_t slowest = rs_json_get_number(rail, "slowest_round_trip_ns");

		rs_grid_add(grid, RS_TONE_PLAIN, "%s", rs_json_get_text(rail, "rail"));
		rs_grid_add(grid, RS_TONE_PLAIN, "%s", rs_json_get_text(rail, "interface"));
		rs_grid_add(grid, RS_TONE_PLAIN, "%s", rs_json_get_text(rail, "link"));
		rs_grid_add(grid, working == pairs ? RS_TONE_GOOD : RS_TONE_BAD,
			    "%" PRIu64 " of %" PRIu64, working, pairs);
		rs_grid_add(grid, RS_TONE_PLAIN, "%s",
			    slowest ? rs_human_duration(slowest).text : "-");
	}
	putchar('\n');
	rs_grid_print(grid, 0);
}

static void print(const struct visit *visit, size_t errors)
{
	size_t warnings = rs_findings_count(visit->findings, RS_FINDING_WARNING);
	size_t hosts = json_array_size(visit->hosts);

	rs_findings_print(visit->findings, hosts);
	if (json_array_size(visit->rails))
		print_rails(visit->rails);
	putchar('\n');
	rs_screen_print(errors ? RS_TONE_BAD : RS_TONE_GOOD, "A job will %swork",
			errors ? "not " : "");
	if (hosts > 1)
		printf(" on these %zu hosts", hosts);
	else
		printf(" on this host");
	if (errors)
		printf(": %zu error%s", errors, errors > 1 ? "s" : "");
	if (warnings)
		printf("%s %zu warning%s", errors ? " and" : ", with", warnings,
		       warnings > 1 ? "s" : "");
	puts(".");
	if (hosts > 1 || errors)
		return;
	rs_screen_line(RS_TONE_FAINT, "To check the network too, start it on each host:");
	rs_screen_line(RS_TONE_FAINT, "  ripstop run mpirun --host HOST1,HOST2 ripstop doctor");
}

static int report(const struct visit *visit, bool json)
{
	size_t errors = rs_findings_count(visit->findings, RS_FINDING_ERROR);

	if (json)
		rs_json_print(json_pack("{sb sO sO sO sO}", "works", !errors, "hosts", visit->hosts,
					"findings", visit->findings, "rails", visit->rails,
					"troubled_paths", visit->paths));
	else
		print(visit, errors);
	return rs_screen_finish(errors ? RS_EXIT_NO : EXIT_SUCCESS);
}

static int run(char **arguments)
{
	const char *timeout = "5s";
	bool json = false;
	const struct rs_option options[] = {
		{ "timeout", .value = &timeout },
		{ "json", .flag = &json },
		{ 0 },
	};
	struct visit visit = { .plan = { .size = CHECK_SIZE, .rounds = 1 },
			       .hosts = json_array(),
			       .findings = json_array(),
			       .rails = json_array(),
			       .paths = json_array() };
	struct rs_meeting *meeting;
	int status = EXIT_SUCCESS;

	rs_options_limit_operands(rs_options_take(&rs_command_doctor, options, arguments), 0);
	visit.plan.timeout = rs_option_duration("--timeout", timeout);
	meeting = rs_meeting_of_launcher();
	if (meeting && meeting->rank)
		rs_note_silence();
	if (meeting)
		examine_together(&visit, meeting);
	else
		examine_alone(&visit);
	if (!meeting || !meeting->rank)
		status = report(&visit, json);
	if (meeting)
		rs_meeting_close(meeting);
	json_decref(visit.hosts);
	json_decref(visit.findings);
	json_decref(visit.rails);
	json_decref(visit.paths);
	return status;
}

const struct rs_command rs_command_doctor = {
	.name = "doctor",
	.summary = "say whether a job will work here, and be fast",
	.help = "usage: ripstop doctor [--timeout TIME] [--json] [--quiet]\n"
		"\n"
		"Checks the settings, the provider, each MPI in PATH, the devices and the limits,\n"
		"and tries each link. Under mpirun or srun it also tries every pair of hosts on\n"
		"every rail, and names a bad cable or an odd MTU. Each finding has its remedy.\n"
		"\n"
		"  --timeout TIME  how long to wait for an answer (default: 5s)\n"
		"  --json          print the report as JSON\n"
		"  -q, --quiet     show no progress\n"
		"\n"
		"Example:\n"
		"  ripstop doctor\n"
		"  ripstop run mpirun --host host1,host2,host3 ripstop doctor\n"
		"\n"
		"Exit code: 0 if a job will work, with warnings or not, 1 if it will not, 2 for\n"
		"wrong usage, 125 if the checks could not be made.\n",
	.run = run,
};
