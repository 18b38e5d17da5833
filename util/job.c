/* job.c: the variables that select Ripstop in each MPI, and carry that choice to other hosts. */
#include "job.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "command.h"
#include "provider.h"
#include "screen.h"
#include "text.h"

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

struct choice {
	const char *name;
	const char *value;
	/* Which other values do as well, and are kept. */
	bool (*allows)(const char *value);
	/* It matters only if somebody else has set it. */
	bool only_override;
};

/* Open MPI reads "a,b" as those components, and "^a,b" as all the others. */
static bool admits_ofi(const char *value)
{
	return *value == '^' ? !rs_items_have(value + 1, ',', "ofi")
			     : rs_items_have(value, ',', "ofi");
}

/* pt2pt, which only Open MPI 4 has, sends its operations as messages. */
static bool keeps_windows_on_ofi(const char *value)
{
	return *value && rs_items_are_within(value, ',', "sm,rdma,pt2pt,monitoring");
}

static bool is_ofi_alone(const char *value)
{
	return !strcmp(value, "ofi");
}

static bool is_not_empty(const char *value)
{
	return *value;
}

static const struct choice choices[] = {
	{ .name = "FI_PROVIDER", .value = "ripstop" },

	/* With no other component to turn to, Open MPI stops if Ripstop is not there. */
	{ .name = "OMPI_MCA_pml", .value = "cm" },
	{ .name = "OMPI_MCA_mtl", .value = "ofi" },
	{ .name = "OMPI_MCA_opal_common_ofi_provider_include", .value = "ripstop" },
	{ .name = "OMPI_MCA_mtl_ofi_provider_include", .value = "ripstop", .only_override = true },
	{ .name = "OMPI_MCA_btl_ofi_provider_include", .value = "ripstop", .only_override = true },
	/* One-sided operations go through btl/ofi. Only osc/sm can make a shared-memory window. */
	{ .name = "OMPI_MCA_osc", .value = "sm,rdma", .allows = keeps_windows_on_ofi },
	{ .name = "OMPI_MCA_btl", .value = "self,ofi", .allows = admits_ofi },
	{ .name = "OMPI_MCA_osc_rdma_btls", .value = "ofi" },
	/*
	 * Open MPI 5's default, which gives osc/sm the allocated windows of one host. On those,
	 * osc/rdma bypasses libfabric too, and before 4.1.5 it crashes in MPI_Compare_and_swap.
	 */
	{ .name = "OMPI_MCA_osc_rdma_priority", .value = "20", .allows = is_not_empty },

	{ .name = "MPIR_CVAR_CH4_NETMOD", .value = "ofi" },
	{ .name = "MPIR_CVAR_OFI_USE_PROVIDER", .value = "ripstop", .only_override = true },
	{ .name = "HYDRA_ENV", .value = "all", .only_override = true },

	/* Without its own shm, Intel MPI takes each rank for a host, and cannot share a window. */
	{ .name = "I_MPI_FABRICS", .value = "shm:ofi", .allows = is_ofi_alone },
	/*
	 * Intel MPI corrupts its own vectors when it splits an accumulate that is longer than the
	 * provider's limit. Both MPIs that read this then send their atomic operations as messages.
	 */
	{ .name = "MPIR_CVAR_CH4_OFI_ENABLE_ATOMICS", .value = "0", .allows = is_not_empty },
	{ .name = "I_MPI_OFI_PROVIDER", .value = "ripstop", .only_override = true },
	{ .name = "I_MPI_HYDRA_ENV", .value = "all", .only_override = true },
};

static bool choice_allows(const struct choice *choice, const char *value)
{
	return !strcmp(value, choice->value) || (choice->allows && choice->allows(value));
}

static void set(char **names, const char *name, const char *value)
{
	if (setenv(name, value, 1))
		rs_fail(RS_EXIT_FAILED, "cannot set %s: %s", name, strerror(errno));
	rs_items_extend(names, ',', name);
}

/* Sets the list @name to the items of @first and then those of @second. */
static void set_list(char **names, const char *name, char separator, const char *first,
		     const char *second)
{
	char *list = NULL;

	rs_items_extend(&list, separator, first);
	rs_items_extend(&list, separator, second);
	set(names, name, list);
	free(list);
}

static void put_provider_first(struct rs_job *job)
{
	char *path = rs_provider_make_path();

	set(&job->fabric_names, "FI_PROVIDER_PATH", path);
	free(path);
}

static void collect_settings(struct rs_job *job)
{
	for (char **entry = environ; *entry; entry++) {
		size_t length = strspn(*entry, NAME_CHARACTERS);
		char *name;

		if (!rs_text_after(*entry, "FI_RIPSTOP_") || (*entry)[length] != '=')
			continue;
		name = rs_text_format("%.*s", (int)length, *entry);
		rs_items_extend(&job->fabric_names, ',', name);
		free(name);
	}
}

static void make_choice(struct rs_job *job, const struct choice *choice)
{
	char **names = rs_text_after(choice->name, "FI_") ? &job->fabric_names : &job->rank_names;
	const char *inherited = getenv(choice->name);

	if (!inherited && choice->only_override)
		return;
	if (inherited && choice_allows(choice, inherited)) {
		rs_items_extend(names, ',', choice->name);
		return;
	}
	if (inherited && *inherited)
		rs_note("%s=%s is overridden with %s", choice->name, inherited, choice->value);
	set(names, choice->name, choice->value);
}

/* Returns the launcher's list in @name, or NULL. A value in it outranks the environment. */
static const char *drop_conflicts(struct rs_job *job, const char *name, char separator)
{
	char *items = rs_text_format("%s", getenv(name) ?: ""), *kept = NULL;
	const char separators[] = { separator, '\0' };
	bool dropped = false;

	for (char *rest = items; rest;) {
		const char *item = strsep(&rest, separators);

		if (rs_job_allows(item)) {
			rs_items_extend(&kept, separator, item);
		} else {
			rs_note("%s is dropped from %s", item, name);
			dropped = true;
		}
	}
	if (dropped)
		set(&job->all_names, name, kept ?: "");
	free(kept);
	free(items);
	return getenv(name);
}

/* Open MPI 4 mangles a value that holds '=', unless the value stands in the list itself. */
static void add_to_env_list(char **list, char separator, const char *name)
{
	const char *value = getenv(name);
	char *item;

	if (!value || !strchr(value, '=')) {
		rs_items_extend(list, separator, name);
		return;
	}
	if (strchr(value, separator))
		rs_fail(RS_EXIT_FAILED, "%s holds both '=' and '%c', so Open MPI cannot pass it on",
			name, separator);
	item = rs_text_format("%s=%s", name, value);
	rs_items_extend(list, separator, item);
	free(item);
}

/*
 * Open MPI 4 passes on OMPI_* and what one list names. mca_base_env_list makes mpirun refuse -x, so
 * it serves only if the user has begun it. The other list is the one that -x in a file fills.
 */
static void carry_through_open_mpi_4(struct rs_job *job)
{
	const char *name = "OMPI_MCA_mca_base_env_list";
	bool begun = getenv(name);
	const char *delimiter = getenv("OMPI_MCA_mca_base_env_list_delimiter");
	char separator = begun && delimiter && *delimiter ? *delimiter : ';';
	char *names = rs_text_format("%s", job->fabric_names);
	char *list = NULL;

	for (char *rest = names; rest;)
		add_to_env_list(&list, separator, strsep(&rest, ","));
	set_list(&job->all_names, begun ? name : "OMPI_MCA_mca_base_env_list_internal", separator,
		 drop_conflicts(job, name, separator), list);
	free(list);
	free(names);
}

/* Open MPI 5 passes on the variables that match PMIx's patterns. */
static void carry_through_open_mpi_5(struct rs_job *job)
{
	const char *name = "PMIX_MCA_pmdl_ompi_include_envars";

	set_list(&job->all_names, name, ',', getenv(name) ?: "OMPI_*,OPAL_*",
		 "FI_PROVIDER,FI_PROVIDER_PATH,FI_RIPSTOP_*");
}

/* srun passes on everything, unless @name limits it, as "sbatch --export" makes it do. */
static void carry_through_slurm(struct rs_job *job, const char *name)
{
	const char *limit = drop_conflicts(job, name, ',');

	if (!limit || !strcasecmp(limit, "ALL") || !strncasecmp(limit, "ALL,", strlen("ALL,")))
		return;
	set_list(&job->all_names, name, ',', strcasecmp(limit, "NONE") ? limit : NULL,
		 job->rank_names);
}

void rs_job_prepare(struct rs_job *job)
{
	*job = (struct rs_job){ 0 };
	put_provider_first(job);
	collect_settings(job);
	for (size_t i = 0; i < rs_count_of(choices); i++)
		make_choice(job, &choices[i]);
	rs_items_extend(&job->rank_names, ',', job->fabric_names);
	rs_items_extend(&job->all_names, ',', job->rank_names);

	carry_through_open_mpi_4(job);
	carry_through_open_mpi_5(job);
	carry_through_slurm(job, "SLURM_EXPORT_ENV");
	carry_through_slurm(job, "SRUN_EXPORT_ENV");
}

void rs_job_release(struct rs_job *job)
{
	free(job->fabric_names);
	free(job->rank_names);
	free(job->all_names);
}

bool rs_job_allows(const char *assignment)
{
	const char *path = rs_text_after(assignment, "FI_PROVIDER_PATH=");

	if (path)
		return rs_provider_is_in_path(path);
	for (size_t i = 0; i < rs_count_of(choices); i++) {
		const char *rest = rs_text_after(assignment, choices[i].name);

		if (rest && *rest == '=')
			return choice_allows(&choices[i], rest + 1);
	}
	return true;
}
