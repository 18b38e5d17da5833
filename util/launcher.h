/* launcher.h: which launcher a command is, and of which MPI. */
#ifndef RS_UTIL_LAUNCHER_H
#define RS_UTIL_LAUNCHER_H

#include <stdbool.h>

enum rs_launcher {
	/* Any other program, or one that cannot be started. */
	RS_LAUNCHER_NONE,
	RS_LAUNCHER_OPEN_MPI_4,
	RS_LAUNCHER_OPEN_MPI_5,
	RS_LAUNCHER_MPICH,
	RS_LAUNCHER_INTEL_MPI,
	RS_LAUNCHER_SLURM,
};

struct rs_launcher_facts {
	enum rs_launcher kind;
	char name[128]; /* "Open MPI 4.1.4"; for an unknown MPI, the first line that it says */
	char other_device[64]; /* the option with which an MPICH was built without libfabric */
};

/* Returns what "@program @option" prints, for the caller to free; NULL if it cannot be started. */
char *rs_launcher_ask(const char *program, const char *option);

/* Asks @program for its version. Returns false if it cannot be started. */
bool rs_launcher_examine(const char *program, struct rs_launcher_facts *facts);

/*
 * Runs "@program --version" if @program has the name of an MPI's launcher. Exits if that MPI is
 * unknown, or cannot use libfabric: its job might run over something else in silence.
 */
enum rs_launcher rs_launcher_recognise(const char *program);

/*
 * The MPI of the mpiexec in PATH, if it is a known one: the best guess where none is named.
 * For one that cannot use libfabric, it prints a note and returns RS_LAUNCHER_NONE.
 */
enum rs_launcher rs_launcher_guess(void);

/* Says so if this MPI keeps traffic within a host to itself. */
void rs_launcher_note_local_traffic(enum rs_launcher launcher);

#endif
