/* command.h: what a subcommand of `ripstop` is, and how it ends. */
#ifndef RS_UTIL_COMMAND_H
#define RS_UTIL_COMMAND_H

#include <stdbool.h>

/* The high ones are those of env(1), so that they stand apart from a job's own. */
enum rs_exit {
	RS_EXIT_NO = 1, /* the command did its work, and the answer is bad news */
	RS_EXIT_USAGE = 2,
	RS_EXIT_FAILED = 125, /* the command could not do its work */
	RS_EXIT_CANNOT_EXECUTE = 126,
	RS_EXIT_NOT_FOUND = 127,
};

struct rs_command {
	const char *name;
	const char *summary;
	const char *help;
	/* Its first operand begins another command line, whose options are not ours. */
	bool wraps;
	/* Gets the arguments after its name, ended by NULL. Returns the exit code. */
	int (*run)(char **arguments);
};

extern const struct rs_command rs_command_devices;
extern const struct rs_command rs_command_doctor;
extern const struct rs_command rs_command_env;
extern const struct rs_command rs_command_perf;
extern const struct rs_command rs_command_ping;
extern const struct rs_command rs_command_run;

#endif
