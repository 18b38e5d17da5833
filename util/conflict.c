/* conflict.c: reading a launcher's options, which outrank the environment. */
#include "conflict.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "command.h"
#include "screen.h"
#include "text.h"

/* srun's short options that must have a value. */
#define SLURM_VALUE_LETTERS "AbBcCdDeFGiJLmMnNopqrStTwWx"

/* The options whose value is a file that may be executable, and is not the job's program. */
static const char file_options[] =
	"f hostfile machinefile launcher-exec bootstrap-exec "
	"launch-agent preload-files prolog epilog task-prolog task-epilog";

/* "--name value" or "--name=value", with one dash or two. */
struct option {
	/* Where it stands on the command line. */
	char **words;
	size_t word_count;
	char name[32];
	/* Empty if there is none. */
	const char *value;
	bool joined;
};

static bool is(const struct option *option, const char *names)
{
	return rs_items_have(names, ' ', option->name);
}

/* Hydra takes a variable as NAME=VALUE, or as two words. */
static bool takes_pair(const struct option *option)
{
	if (option->joined || !option->words[1] || !option->words[2])
		return false;
	return is(option, "mca gmca omca gomca pmixmca gpmixmca prtemca") ||
	       (is(option, "env genv") && !strchr(option->value, '='));
}

static bool is_path_of_program(const char *word)
{
	struct stat status;

	return strchr(word, '/') && !stat(word, &status) && S_ISREG(status.st_mode) &&
	       !access(word, X_OK);
}

static size_t count_words(const struct option *option, enum rs_launcher launcher)
{
	const char *word = option->words[0], *next = option->words[1];

	if (takes_pair(option))
		return 3;
	if (option->joined || !next || *next == '-')
		return 1;
	/* As getopt() reads them: "-l", "-n4", "-n 4", "-ln 4". */
	if (launcher == RS_LAUNCHER_SLURM && word[1] != '-')
		return strcspn(word, SLURM_VALUE_LETTERS) + 1 == strlen(word) ? 2 : 1;
	/* Most options with no value are followed by another option, or by a program's path. */
	return is(option, file_options) || !is_path_of_program(next) ? 2 : 1;
}

static struct option read_option(char **words, enum rs_launcher launcher)
{
	const char *name = words[0] + strspn(words[0], "-");
	size_t length = strcspn(name, "=");
	struct option option = { .words = words, .joined = name[length] };

	memcpy(option.name, name, rs_min(length, sizeof(option.name) - 1));
	option.value = option.joined ? name + length + 1 : words[1] ?: "";
	option.word_count = count_words(&option, launcher);
	return option;
}

static _Noreturn void refuse(const struct option *option, size_t words, const char *why)
{
	rs_fail(RS_EXIT_FAILED, "`%s%s%s%s%s` %s", option->words[0], words > 1 ? " " : "",
		words > 1 ? option->words[1] : "", words > 2 ? " " : "",
		words > 2 ? option->words[2] : "", why);
}

static void check_assignment(const struct option *option, const char *assignment)
{
	if (!rs_job_allows(assignment))
		refuse(option, option->word_count,
		       "would let the job run without Ripstop: leave it out");
}

static void check_pair(const struct option *option, const char *prefix)
{
	char *assignment = rs_text_format("%s%s=%s", prefix, option->words[1], option->words[2]);

	check_assignment(option, assignment);
	free(assignment);
}

static void check_open_mpi(const struct option *option)
{
	if (is(option, "mca gmca omca gomca") && takes_pair(option))
		check_pair(option, "OMPI_MCA_");
	else if (is(option, "x"))
		check_assignment(option, option->value);
}

/* Both of these take the place of the list that carries the settings to other hosts. */
static void check_open_mpi_4(const struct option *option)
{
	if (is(option, "mca gmca") && !strcmp(option->value, "mca_base_env_list"))
		refuse(option, option->word_count,
		       "would keep Ripstop's settings from other hosts: use -x, or set "
		       "OMPI_MCA_mca_base_env_list");
	if (is(option, "tune"))
		rs_note("Open MPI 4 will not read -x from a --tune file: give it on the command "
			"line");
	check_open_mpi(option);
}

static void check_hydra(const struct rs_job *job, const struct option *option)
{
	if (is(option, "env genv") && takes_pair(option))
		check_pair(option, "");
	else if (is(option, "env genv"))
		check_assignment(option, option->value);
	else if (is(option, "envnone genvnone"))
		refuse(option, 1, "would keep Ripstop's settings from the ranks: leave it out");
	else if (is(option, "envlist genvlist") &&
		 !rs_items_are_within(job->rank_names, ',', option->value))
		refuse(option, option->word_count,
		       rs_text_format(
			       "would keep Ripstop's settings from the ranks: leave it out, or "
			       "add %s",
			       job->rank_names));
}

static void check_slurm(const struct option *option)
{
	bool all = false;
	char *items;

	if (!is(option, "export"))
		return;
	items = rs_text_format("%s", option->value);
	for (char *rest = items; rest;) {
		const char *item = strsep(&rest, ",");

		all |= !strcasecmp(item, "ALL");
		check_assignment(option, item);
	}
	free(items);
	if (!all)
		refuse(option, option->word_count,
		       "would keep Ripstop's settings from the ranks: leave it out, or begin its "
		       "list with ALL");
}

static void check_option(const struct rs_job *job, enum rs_launcher launcher,
			 const struct option *option)
{
	switch (launcher) {
	case RS_LAUNCHER_OPEN_MPI_4:
		check_open_mpi_4(option);
		break;
	case RS_LAUNCHER_OPEN_MPI_5:
		check_open_mpi(option);
		break;
	case RS_LAUNCHER_MPICH:
	case RS_LAUNCHER_INTEL_MPI:
		check_hydra(job, option);
		break;
	case RS_LAUNCHER_SLURM:
		check_slurm(option);
		break;
	case RS_LAUNCHER_NONE:
		break;
	}
}

void rs_conflict_refuse(const struct rs_job *job, enum rs_launcher launcher, char **arguments)
{
	/* A program's own arguments are not read. After a ':' come the options for the next one. */
	bool in_program = false;

	while (*arguments) {
		if (in_program || **arguments != '-' || !strcmp(*arguments, "--")) {
			in_program = strcmp(*arguments, ":") != 0;
			arguments++;
		} else {
			struct option option = read_option(arguments, launcher);

			check_option(job, launcher, &option);
			arguments += option.word_count;
		}
	}
}
