/* env.c: `ripstop env`, which prints a job's environment for a shell. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "command.h"
#include "job.h"
#include "launcher.h"
#include "options.h"
#include "text.h"

/* The ';' keeps the lines apart under an `eval` that was given no quotes. */
static void print_export(const char *name)
{
	printf("export %s", name);
	rs_text_quote(stdout, "=", getenv(name) ?: "");
	puts(";");
}

static int run(char **arguments)
{
	char **rest = rs_options_take(&rs_command_env, NULL, arguments);
	struct rs_job job;

	if (*rest)
		rs_usage_error("env takes no argument, but got '%s' (run starts a command)", *rest);

	rs_job_prepare(&job);
	rs_launcher_note_local_traffic(rs_launcher_guess());
	for (char *names = job.all_names; names;)
		print_export(strsep(&names, ","));
	rs_job_release(&job);
	return EXIT_SUCCESS;
}

const struct rs_command rs_command_env = {
	.name = "env",
	.summary = "print the same settings for a job script",
	.help = "usage: ripstop env [--quiet]\n"
		"\n"
		"Prints, as commands for a POSIX shell, the environment that `ripstop run` gives\n"
		"a job. It serves Open MPI, MPICH and Intel MPI alike. Load the MPI and set any\n"
		"FI_RIPSTOP_* variables first.\n"
		"\n"
		"  -q, --quiet  print no notes, only errors\n"
		"\n"
		"Example:\n"
		"  settings=$(ripstop env) || exit\n"
		"  eval \"$settings\"\n"
		"  mpirun -n 4 ./app\n"
		"\n"
		"Exit code: 0, or 2 for wrong usage, 125 if the settings could not be made.\n",
	.run = run,
};
