/* run.c: `ripstop run`, which starts a job over Ripstop. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "command.h"
#include "conflict.h"
#include "job.h"
#include "launcher.h"
#include "options.h"
#include "screen.h"
#include "text.h"

/*
 * Intel's mpirun is a script that may source the MPI's set-up, which replaces FI_PROVIDER_PATH.
 * Returns @command with an option that restores it for the ranks.
 */
static char **pin_provider_path(char **command)
{
	char *option[] = { "-genv", "FI_PROVIDER_PATH", getenv("FI_PROVIDER_PATH") };
	size_t count = 1;
	char **longer;

	while (command[count])
		count++;
	longer = rs_allocate(count + 1 + rs_count_of(option), sizeof(char *));
	longer[0] = command[0];
	memcpy(mempcpy(longer + 1, option, sizeof(option)), command + 1, count * sizeof(char *));
	return longer;
}

static int run(char **arguments)
{
	char **command = rs_options_take(&rs_command_run, NULL, arguments);
	enum rs_launcher launcher;
	struct rs_job job;

	if (!*command)
		rs_usage_error("run needs a command");

	launcher = rs_launcher_recognise(command[0]);
	rs_job_prepare(&job);
	rs_conflict_refuse(&job, launcher, command + 1);
	rs_job_release(&job);
	rs_launcher_note_local_traffic(launcher == RS_LAUNCHER_SLURM ? rs_launcher_guess()
								     : launcher);
	if (launcher == RS_LAUNCHER_INTEL_MPI && !strcmp(basename(command[0]), "mpirun"))
		command = pin_provider_path(command);

	/* The job takes over this process, so its exit code and its signals need no go-between. */
	execvp(command[0], command);
	rs_fail(errno == ENOENT ? RS_EXIT_NOT_FOUND : RS_EXIT_CANNOT_EXECUTE, "cannot run %s: %s",
		command[0], strerror(errno));
}

const struct rs_command rs_command_run = {
	.name = "run",
	.summary = "start a job over Ripstop",
	.help = "usage: ripstop run [--quiet] COMMAND [ARGUMENT...]\n"
		"\n"
		"Runs COMMAND with Ripstop as its only libfabric provider. COMMAND is the\n"
		"mpirun or mpiexec of Open MPI, MPICH or Intel MPI, or srun, or any program or\n"
		"script. Every rank gets the FI_RIPSTOP_* settings, on whichever host it runs.\n"
		"\n"
		"  -q, --quiet  print no notes, only errors\n"
		"\n"
		"Example:\n"
		"  FI_RIPSTOP_REPORT=1 ripstop run mpirun -n 4 ./app\n"
		"\n"
		"Exit code: that of COMMAND, or 2 for wrong usage, 125 if the job could not be\n"
		"put on Ripstop, 126 if COMMAND cannot be executed, 127 if it is not found.\n",
	.wraps = true,
	.run = run,
};
