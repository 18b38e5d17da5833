/* options.h: a subcommand's options and their values. Wrong usage ends the command. */
#ifndef RS_UTIL_OPTIONS_H
#define RS_UTIL_OPTIONS_H

#include "base/compiler.h"
#include "command.h"

/* It has either @flag or @value. The last value that is given counts. */
struct rs_option {
	const char *name; /* with no dashes */
	char letter;	  /* or 0 */
	bool *flag;
	const char **value;
};

/*
 * Reads "--name", "--name VALUE", "--name=VALUE", "-l", "-l VALUE" and "-lVALUE", before or after
 * operands, up to a "--". @options is NULL, or ends with an empty one. --help, which exits, and
 * --quiet are always known. Returns the operands, ended by NULL, in the room of @arguments.
 */
char **rs_options_take(const struct rs_command *command, const struct rs_option *options,
		       char **arguments);

/* Exits if there are more than @most @operands. */
void rs_options_limit_operands(char **operands, size_t most);

/* Each reads the @text given for the option @name, such as "--count". */
uint64_t rs_option_number(const char *name, const char *text, uint64_t least, uint64_t most);
uint64_t rs_option_size(const char *name, const char *text, uint64_t most);
uint64_t rs_option_duration(const char *name, const char *text); /* in nanoseconds, never 0 */

/* Says what is wrong with the command line, and where the help is. */
_Noreturn void rs_usage_error(const char *format, ...) RS_PRINTF(1);

#endif
