/* process.h: what /proc tells of another process. */
#ifndef RS_UTIL_PROCESS_H
#define RS_UTIL_PROCESS_H

#include <sys/types.h>

#include "status/launch.h"

struct rs_process {
	char command[64];
	char state; /* as in ps(1) */
	pid_t parent;
	uid_t user;
};

/* Returns false, with all zero, if there is no such process to be seen. */
bool rs_process_read(pid_t pid, struct rs_process *process);

void rs_process_read_launch(pid_t pid, struct rs_launch *launch);

/* The whole of /proc/PID/@name, for the caller to free. It is empty if it cannot be read. */
char *rs_process_read_file(pid_t pid, const char *name, size_t *length);

#endif
