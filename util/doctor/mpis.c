/* mpis.c: the MPIs in PATH, and whether each can use Ripstop. */
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "doctor/examine.h"
#include "launcher.h"
#include "screen.h"
#include "text.h"

struct mpi {
	const char *launcher; /* as it is in PATH */
	const char *folder;   /* where it really is */
	struct rs_launcher_facts facts;
};

/* Returns the libfabric that came with the MPI, for the caller to free; NULL for the system's. */
static char *find_own_libfabric(const struct mpi *mpi)
{
	static const char *const places[] = { "opt/mpi/libfabric/lib", "libfabric/lib", "lib",
					      "lib64" };
	char *found = NULL;

	for (size_t i = 0; i < rs_count_of(places) && !found; i++) {
		char *file = rs_text_format("%s/../%s/libfabric.so.1", mpi->folder, places[i]);

		found = realpath(file, NULL);
		free(file);
	}
	return found;
}

/* Returns false only if its own list of components shows none for libfabric. */
static bool open_mpi_has_ofi(const struct mpi *mpi)
{
	char *program = rs_text_format("%s/ompi_info", mpi->folder);
	char *answer = rs_launcher_ask(program, "--parsable");
	bool has = !answer || !strstr(answer, "\nmca:") || strstr(answer, "\nmca:mtl:ofi:");

	free(answer);
	free(program);
	return has;
}

static void warn(json_t *findings, const struct mpi *mpi, const char *why, const char *remedy)
{
	rs_finding_remedy(rs_finding_add(findings, RS_FINDING_WARNING, "mpi",
					 "%s (%s) cannot use Ripstop: %s", mpi->facts.name,
					 mpi->launcher, why),
			  "%s", remedy);
}

static void examine_its_libfabric(json_t *findings, const struct mpi *mpi)
{
	char *file = find_own_libfabric(mpi);
	json_t *answer = file ? rs_examine_loading(file) : NULL;

	if (json_object_get(answer, "error"))
		warn(findings, mpi, rs_json_get_text(answer, "error"),
		     "Give it libfabric 1.17 or later, built so that it can load providers.");
	else
		rs_finding_add(findings, RS_FINDING_OK, "mpi", "%s (%s) can use Ripstop%s%s",
			       mpi->facts.name, mpi->launcher,
			       file ? ", under its own libfabric " : "",
			       rs_json_get_text(answer, "libfabric"));
	json_decref(answer);
	free(file);
}

static void examine_mpi(json_t *findings, const struct mpi *mpi)
{
	enum rs_launcher kind = mpi->facts.kind;

	if (kind == RS_LAUNCHER_NONE) {
		rs_finding_remedy(rs_finding_add(findings, RS_FINDING_WARNING, "mpi",
						 "%s is not Open MPI, MPICH or Intel MPI",
						 mpi->launcher),
				  "If it can use libfabric, start from what `ripstop env` prints.");
	} else if (*mpi->facts.other_device) {
		char *why = rs_text_format("it was built %s", mpi->facts.other_device);

		warn(findings, mpi, why, "Use an MPICH that was built --with-device=ch4:ofi.");
		free(why);
	} else if ((kind == RS_LAUNCHER_OPEN_MPI_4 || kind == RS_LAUNCHER_OPEN_MPI_5) &&
		   !open_mpi_has_ofi(mpi)) {
		warn(findings, mpi, "it has no component mtl/ofi",
		     "Use an Open MPI that was built --with-ofi.");
	} else {
		examine_its_libfabric(findings, mpi);
	}
}

/* One MPI has several names, and /bin may be /usr/bin: @seen holds the real paths. */
static void examine_launcher(json_t *findings, json_t *seen, const char *launcher)
{
	char *real = access(launcher, X_OK) ? NULL : realpath(launcher, NULL);
	struct mpi mpi = { .launcher = launcher };

	if (real && !json_object_get(seen, real)) {
		json_object_set_new_nocheck(seen, real, json_true());
		rs_screen_progress("Asking %s", launcher);
		mpi.folder = dirname(real);
		if (rs_launcher_examine(launcher, &mpi.facts))
			examine_mpi(findings, &mpi);
	}
	free(real);
}

void rs_examine_mpis(json_t *findings)
{
	static const char *const names[] = { "mpiexec", "mpiexec.openmpi", "mpiexec.mpich" };
	char *path = rs_text_format("%s", getenv("PATH") ?: "");
	json_t *seen = json_object();

	for (char *rest = path; rest;) {
		const char *folder = strsep(&rest, ":");

		/* A doctor does not run whatever lies in the current folder. */
		for (size_t i = 0; i < rs_count_of(names) && *folder == '/'; i++) {
			char *launcher = rs_text_format("%s/%s", folder, names[i]);

			examine_launcher(findings, seen, launcher);
			free(launcher);
		}
	}
	if (!json_object_size(seen))
		rs_finding_remedy(rs_finding_add(findings, RS_FINDING_WARNING, "mpi",
						 "there is no mpiexec in PATH"),
				  "For MPI jobs, install or load Open MPI, MPICH or Intel MPI.");
	json_decref(seen);
	free(path);
}
