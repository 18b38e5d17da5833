/* status.c: `ripstop status`, which asks the running jobs what they are doing. */
#include <stdlib.h>

#include "options.h"
#include "text.h"
#include "watch/causes.h"
#include "watch/commands.h"
#include "watch/tags.h"
#include "watch/views.h"

static int run(char **arguments)
{
	bool pending = false, json = false, prometheus = false, all = false, whole;
	const char *timeout = NULL, *mpi = NULL;
	const struct rs_option options[] = {
		{ "pending", 'p', .flag = &pending },
		{ "json", .flag = &json },
		{ "prometheus", .flag = &prometheus },
		{ "all", 'a', .flag = &all },
		{ "mpi", .value = &mpi },
		{ "timeout", .value = &timeout },
		{ 0 },
	};
	char **operands = rs_options_take(&rs_command_status, options, arguments);
	struct rs_question question = { .request = pending ? "pending" : "status",
					.skips_peers = prometheus && !all };
	json_t *census;

	if (prometheus && (json || pending))
		rs_usage_error("--prometheus goes with neither --json nor --pending");
	if (mpi && (!pending || !rs_items_have(RS_TAGS_LAYOUTS, ' ', mpi)))
		rs_usage_error("--mpi goes with --pending, and is one of: " RS_TAGS_LAYOUTS);
	rs_question_read(&question, operands, timeout);
	rs_screen_progress("asking the processes on this host");
	census = rs_census_take(&question);
	rs_screen_clear_progress();
	whole = rs_census_has_chosen(census, &question);
	rs_json_each(process, census, "processes") {
		whole &= rs_census_has_answered(process);
		if (pending)
			rs_tags_decode(process, mpi);
	}
	if (pending)
		rs_causes_find(census);

	if (json)
		rs_json_print(json_incref(census));
	else if (prometheus)
		rs_view_prometheus(census, all);
	else if (!question.pid_count || json_array_size(json_object_get(census, "processes")))
		(pending ? rs_view_pending : rs_view_overview)(census, all);
	json_decref(census);
	/* A collector's script must not throw the file away because one rank is stopped. */
	return whole || prometheus ? EXIT_SUCCESS : RS_EXIT_NO;
}

const struct rs_command rs_command_status = {
	.name = "status",
	.summary = "show what the jobs on this host are doing, or waiting for",
	.help = "usage: ripstop status [--pending] [--json | --prometheus] [--all] [PID...]\n"
		"\n"
		"Asks your processes on this host, or as root everybody's, for their endpoints,\n"
		"peers, paths, traffic, queues and latest faults. A job needs no preparation,\n"
		"and answers while it computes or hangs.\n"
		"\n"
		"  -p, --pending   why is my job stuck? Lists unmatched receives, unexpected\n"
		"                  messages and waiting sends, with rank, tag and age\n"
		"  --mpi NAME      read tags as openmpi, mpich, intel or none would; needed\n"
		"                  only if the MPI is linked statically\n"
		"  --json          for programs\n"
		"  --prometheus    for a node exporter's text file\n"
		"  -a, --all       cut no long list; with --prometheus, add each peer\n"
		"  --timeout TIME  how long to wait for an answer (default: 5s)\n"
		"\n"
		"It exits 1 if a process did not answer. ripstop-status(1) says more.\n"
		"\n"
		"Example:\n"
		"  ripstop status --pending\n",
	.run = run,
};
