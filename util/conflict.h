/* conflict.h: options of a launcher that would take a job off Ripstop. */
#ifndef RS_UTIL_CONFLICT_H
#define RS_UTIL_CONFLICT_H

#include "job.h"
#include "launcher.h"

/* Exits, naming the option, if there is one among @arguments: those after the launcher's name. */
void rs_conflict_refuse(const struct rs_job *job, enum rs_launcher launcher, char **arguments);

#endif
