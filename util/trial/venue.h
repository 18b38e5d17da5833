/* venue.h: the ways in which `ping` and `perf` find their other end. */
#ifndef RS_UTIL_TRIAL_VENUE_H
#define RS_UTIL_TRIAL_VENUE_H

#include "meet/meeting.h"
#include "options.h"

struct rs_venue {
	const char *shell, *connect, *port;
	bool listen, stdio;
};

/* clang-format off */
#define RS_VENUE_OPTIONS(venue)                    \
	{ "rsh", .value = &(venue).shell },        \
	{ "listen", .flag = &(venue).listen },     \
	{ "port", .value = &(venue).port },        \
	{ "connect", .value = &(venue).connect },  \
	{ "stdio", .flag = &(venue).stdio }

#define RS_VENUE_HELP                                                                     \
	"The other end is a process on this host, or on HOST, where ssh starts it, or\n"  \
	"another rank under mpirun or srun.\n"                                            \
	"\n"                                                                              \
	"  --rsh COMMAND        start it with COMMAND in place of ssh\n"                  \
	"  --listen             be the other end, and print the command that joins it\n"  \
	"  --port PORT          the port for --listen (default: any)\n"                   \
	"  --connect HOST:PORT  join one that listens, with its key in RIPSTOP_KEY\n"
/* clang-format on */

/*
 * Meets the other end, and calls @work here, and in the other end too if that is a child. Each
 * gets the @request of rank 0, to which this drops the reference. Returns what @work does.
 */
int rs_venue_run(const struct rs_venue *venue, const char *subcommand, char **operands,
		 json_t *request, int (*work)(struct rs_meeting *meeting, const json_t *request));

#endif
