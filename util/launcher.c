/* launcher.c: recognising an MPI by what its launcher says of itself. */
#include "launcher.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "command.h"
#include "screen.h"
#include "text.h"

/* ompi_info lists every component, and MPICH its compiler flags and configure options. */
#define ANSWER_SIZE (1 << 20)
#define PATIENCE_MS 20000

/* Whole names only: a user's "mpirun.sh" must not be run one more time to ask it. */
static const char launcher_names[] = "mpirun mpiexec orterun mpirun.openmpi mpiexec.openmpi "
				     "mpirun.mpich mpiexec.mpich mpiexec.hydra";

static void read_answer(int descriptor, char *answer)
{
	struct pollfd readable = { .fd = descriptor, .events = POLLIN };
	size_t used = 0;

	while (used < ANSWER_SIZE - 1 && poll(&readable, 1, PATIENCE_MS) > 0) {
		ssize_t got = read(descriptor, answer + used, ANSWER_SIZE - 1 - used);

		if (got <= 0)
			break;
		used += got;
	}
	answer[used] = '\0';
}

char *rs_launcher_ask(const char *program, const char *option)
{
	char *arguments[] = { (char *)program, (char *)option, NULL };
	char *answer = NULL;
	posix_spawn_file_actions_t actions;
	int ends[2];
	pid_t child;

	/* Standard input is the job's, so the launcher gets none of it now. */
	if (pipe2(ends, O_CLOEXEC) || posix_spawn_file_actions_init(&actions) ||
	    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO) ||
	    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO) ||
	    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0))
		rs_fail(RS_EXIT_FAILED, "cannot run %s %s: %s", program, option, strerror(errno));
	if (!posix_spawnp(&child, program, &actions, NULL, arguments, environ))
		answer = rs_allocate(1, ANSWER_SIZE);
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	if (answer) {
		read_answer(ends[0], answer);
		kill(child, SIGKILL);
		waitpid(child, NULL, 0);
	}
	close(ends[0]);
	return answer;
}

static void name(struct rs_launcher_facts *facts, enum rs_launcher kind, const char *mpi,
		 const char *version)
{
	version = version ? version + strcspn(version, "0123456789") : "";
	facts->kind = kind;
	snprintf(facts->name, sizeof(facts->name), "%s %.*s", mpi, (int)strcspn(version, " \n"),
		 version);
}

/* An MPICH with one network module uses it whatever MPIR_CVAR_CH4_NETMOD says. */
static void find_other_device(struct rs_launcher_facts *facts, const char *answer)
{
	const char *option = strstr(answer, "--with-device=");
	size_t length = option ? strcspn(option, "' \n") : 0;

	if (!option || memmem(option, length, "ofi", strlen("ofi")))
		return;
	/* Plain "ch4" leaves the module to configure, whose first choice is ofi. */
	if (length == strlen("--with-device=ch4") && rs_text_after(option, "--with-device=ch4"))
		return;
	snprintf(facts->other_device, sizeof(facts->other_device), "%.*s", (int)length, option);
}

bool rs_launcher_examine(const char *program, struct rs_launcher_facts *facts)
{
	char *answer = rs_launcher_ask(program, "--version");
	const char *open_mpi;

	*facts = (struct rs_launcher_facts){ .kind = RS_LAUNCHER_NONE };
	if (!answer)
		return false;
	open_mpi = strstr(answer, "(Open MPI) ") ?: strstr(answer, "(OpenRTE) ");
	if (open_mpi) {
		bool old = strtol(strchr(open_mpi, ')') + 1, NULL, 10) < 5;

		name(facts, old ? RS_LAUNCHER_OPEN_MPI_4 : RS_LAUNCHER_OPEN_MPI_5, "Open MPI",
		     open_mpi);
	} else if (strstr(answer, "Intel(R) MPI Library")) {
		name(facts, RS_LAUNCHER_INTEL_MPI, "Intel MPI", strstr(answer, "Version"));
	} else if (strstr(answer, "HYDRA build details")) {
		name(facts, RS_LAUNCHER_MPICH, "MPICH", strstr(answer, "Version"));
		find_other_device(facts, answer);
	} else {
		snprintf(facts->name, sizeof(facts->name), "%.*s", (int)strcspn(answer, "\n"),
			 answer);
	}
	free(answer);
	return true;
}

enum rs_launcher rs_launcher_recognise(const char *program)
{
	struct rs_launcher_facts facts;

	if (!strcmp(basename(program), "srun"))
		return RS_LAUNCHER_SLURM;
	if (!rs_items_have(launcher_names, ' ', basename(program)) ||
	    !rs_launcher_examine(program, &facts))
		return RS_LAUNCHER_NONE;

	if (facts.kind == RS_LAUNCHER_NONE)
		rs_fail(RS_EXIT_FAILED,
			"%s is not the launcher of Open MPI, MPICH or Intel MPI: to --version it "
			"says \"%s\". For another MPI, start from what `ripstop env` prints",
			program, facts.name);
	if (*facts.other_device)
		rs_fail(RS_EXIT_FAILED,
			"the MPICH of %s was built %s and cannot use libfabric: use one built with "
			"ch4:ofi",
			program, facts.other_device);
	return facts.kind;
}

enum rs_launcher rs_launcher_guess(void)
{
	struct rs_launcher_facts facts;

	rs_launcher_examine("mpiexec", &facts);
	if (!*facts.other_device)
		return facts.kind;
	rs_note("the mpiexec in PATH is of an MPICH that was built %s and cannot use Ripstop: "
		"a program of that MPI will run without it. Use one built with ch4:ofi",
		facts.other_device);
	return RS_LAUNCHER_NONE;
}

static bool is_one_of(const char *name, const char *values)
{
	const char *value = getenv(name);

	return value && rs_items_have(values, ' ', value);
}

void rs_launcher_note_local_traffic(enum rs_launcher launcher)
{
	const char *mpi = NULL;

	if (launcher == RS_LAUNCHER_MPICH && !is_one_of("MPIR_CVAR_NOLOCAL", "1 yes true on"))
		mpi = "MPICH";
	if (launcher == RS_LAUNCHER_INTEL_MPI && !is_one_of("I_MPI_FABRICS", "ofi"))
		mpi = "Intel MPI";
	if (mpi)
		rs_note("Ripstop carries traffic between hosts; traffic within a host is left to "
			"%s",
			mpi);
}
