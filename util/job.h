/*
 * job.h: the environment in which a job runs over Ripstop.
 *
 * It is one set of variables for every MPI, each of which ignores those of the others. So it holds
 * where the MPI cannot be known: under srun, in a script, in a program that is started directly.
 */
#ifndef RS_UTIL_JOB_H
#define RS_UTIL_JOB_H

#include <stdbool.h>

/* Lists of the names of variables, with commas. */
struct rs_job {
	/* libfabric's and Ripstop's own, which every rank must get. */
	char *fabric_names;
	/* Those and the MPIs'. */
	char *rank_names;
	/* Those and the ones that tell a launcher to pass them on. */
	char *all_names;
};

/* Sets the variables in this process, with a note for each choice that it overrides. */
void rs_job_prepare(struct rs_job *job);
void rs_job_release(struct rs_job *job);

/*
 * Whether a rank that is given @assignment still runs over Ripstop. That is NAME=VALUE, or a name
 * alone, which passes on the value that is already set.
 */
bool rs_job_allows(const char *assignment);

#endif
