/* launched.c: finding out which launcher, if any, has started this process among others. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "command.h"
#include "meet/meeting.h"
#include "screen.h"
#include "text.h"

#define AGAIN "RIPSTOP_STEP_REPEATED"

static bool is_one_of_several(const char *variable)
{
	return strtol(getenv(variable) ?: "", NULL, 10) > 1;
}

/* Appends this process's own arguments to @arguments, which has @count. */
static char **add_own_arguments(char *const *arguments, size_t count)
{
	FILE *file = fopen("/proc/self/cmdline", "re");
	char **all = rs_allocate(count + 1, sizeof(*all));

	if (!file)
		rs_fail(RS_EXIT_FAILED, "cannot read /proc/self/cmdline: %s", strerror(errno));
	memcpy(all, arguments, count * sizeof(*all));
	for (bool first = true;; first = false) {
		char *word = NULL;
		size_t room;
		bool read = getdelim(&word, &room, '\0', file) > 0;

		if (read && !first) {
			all = rs_reallocate(all, count + 2, sizeof(*all));
			all[count++] = word;
		} else {
			free(word);
		}
		if (!read)
			break;
	}
	all[count] = NULL;
	fclose(file);
	return all;
}

/*
 * A step of plain `srun` gives its tasks nothing to meet by. Its first task therefore starts a step
 * that does, on the same nodes, and the others have nothing to do.
 */
static _Noreturn void repeat_step_with_pmi(void)
{
	char *nodes = rs_text_format("--nodes=%s", getenv("SLURM_STEP_NUM_NODES") ?: "");
	char *tasks = rs_text_format("--ntasks=%s", getenv("SLURM_STEP_NUM_TASKS") ?: "");
	char *list = rs_text_format("--nodelist=%s", getenv("SLURM_STEP_NODELIST") ?: "");
	char program[PATH_MAX];
	char *start[] = { "srun", "--mpi=pmi2", "--overlap", "--export=ALL",
			  nodes,  tasks,	list,	     program };

	if (strcmp(getenv("SLURM_PROCID") ?: "0", "0") != 0)
		exit(EXIT_SUCCESS);
	/* srun would take this step's binding for a request, which may not fit the next. */
	unsetenv("SLURM_CPU_BIND");
	if (realpath("/proc/self/exe", program) && !setenv(AGAIN, "1", 1))
		execvp(start[0], add_own_arguments(start, rs_count_of(start)));
	rs_fail(RS_EXIT_FAILED, "cannot run srun here (%s): start this with `srun --mpi=pmi2`",
		strerror(errno));
}

struct rs_meeting *rs_meeting_of_launcher(void)
{
	struct rs_meeting *meeting = rs_meeting_by_pmi() ?: rs_meeting_by_pmix();

	/* Open MPI gives each rank a terminal, wherever its own output goes. */
	if (meeting)
		setenv("NO_COLOR", "1", 1);
	if (meeting && meeting->size == 1) {
		rs_meeting_close(meeting);
		return NULL;
	}
	if (meeting)
		return meeting;
	if (getenv(AGAIN) || getenv("PMI_PORT") || is_one_of_several("PMI_SIZE") ||
	    is_one_of_several("OMPI_COMM_WORLD_SIZE"))
		rs_fail(RS_EXIT_FAILED,
			"the launcher offers neither PMI_FD nor PMIx, so the ranks cannot meet");
	if (is_one_of_several("SLURM_STEP_NUM_TASKS"))
		repeat_step_with_pmi();
	return NULL;
}
