/* launch.c: the variables that launchers set. */
#include "status/launch.h"

#include <stdio.h>
#include <string.h>

/* mpirun and mpiexec inherit Slurm's variables inside an allocation, so Slurm comes last. */
static const struct {
	const char *rank, *ranks;
} launchers[] = {
	{ "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE" },
	{ "PMI_RANK", "PMI_SIZE" },
	{ "PMIX_RANK", "SLURM_STEP_NUM_TASKS" },
	{ "SLURM_PROCID", "SLURM_STEP_NUM_TASKS" },
};

static const char *const schedulers[] = { "SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "FLUX_JOB_ID" };

static const char *value_of(char *const *environment, const char *name)
{
	size_t length = strlen(name);

	for (; environment && *environment; environment++) {
		if (!strncmp(*environment, name, length) && (*environment)[length] == '=')
			return *environment + length + 1;
	}
	return "";
}

static uint32_t number_in(char *const *environment, const char *name)
{
	const char *text = value_of(environment, name);
	size_t digits = strspn(text, "0123456789");

	return digits && digits <= 9 && !text[digits] ? strtoul(text, NULL, 10) : RS_NO_RANK;
}

void rs_launch_read(struct rs_launch *launch, char *const *environment)
{
	*launch = (struct rs_launch){ .rank = RS_NO_RANK, .ranks = RS_NO_RANK };
	for (size_t i = 0; i < rs_count_of(launchers) && launch->rank == RS_NO_RANK; i++) {
		launch->rank = number_in(environment, launchers[i].rank);
		if (launch->rank != RS_NO_RANK)
			launch->ranks = number_in(environment, launchers[i].ranks);
	}
	for (size_t i = 0; i < rs_count_of(schedulers) && !launch->job[0]; i++)
		snprintf(launch->job, sizeof(launch->job), "%s",
			 value_of(environment, schedulers[i]));
}
