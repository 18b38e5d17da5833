/* launch.h: a process's place in a job, as its launcher told it. */
#ifndef RS_STATUS_LAUNCH_H
#define RS_STATUS_LAUNCH_H

#include "channel/site.h"

struct rs_launch {
	uint32_t rank, ranks; /* each RS_NO_RANK if it is not known */
	char job[64];	      /* or empty */
};

/* @environment is NULL, or is as environ(7). */
void rs_launch_read(struct rs_launch *launch, char *const *environment);

#endif
