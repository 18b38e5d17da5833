/* census.h: all that the jobs on this host tell, process by process. */
#ifndef RS_UTIL_WATCH_CENSUS_H
#define RS_UTIL_WATCH_CENSUS_H

#include <stdlib.h>
#include <string.h>

#include "watch/answer.h"
#include "watch/ask.h"

/* The report of `ripstop status --json`, with a job's ranks together and in order. */
json_t *rs_census_take(const struct rs_question *question);

/* Notes each process that was chosen and not found. Returns whether there was none. */
bool rs_census_has_chosen(const json_t *census, const struct rs_question *question);

bool rs_census_has_answered(const json_t *process);
bool rs_census_is_troubled(const json_t *peer);

#endif
