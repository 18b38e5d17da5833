/* commands.h: the subcommands that look at running jobs and at the settings. */
#ifndef RS_UTIL_WATCH_COMMANDS_H
#define RS_UTIL_WATCH_COMMANDS_H

#include "command.h"

extern const struct rs_command rs_command_status;
extern const struct rs_command rs_command_top;
extern const struct rs_command rs_command_drain;
extern const struct rs_command rs_command_undrain;
extern const struct rs_command rs_command_config;

#endif
