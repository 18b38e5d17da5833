/* census.h: all that the jobs on this host tell, process by process. */
#ifndef RS_UTIL_WATCH_CENSUS_H
#define RS_UTIL_WATCH_CENSUS_H

#include <stdlib.h>
#include <string.h>

#include "human.h"
#include "screen.h"
#include "watch/answer.h"
#include "watch/ask.h"

/* The report of `ripstop status --json`, with a job's ranks together and in order. */
json_t *rs_census_take(const struct rs_question *question);

/* Notes each process that was chosen and not found. Returns whether there was none. */
bool rs_census_has_chosen(const json_t *census, const struct rs_question *question);

bool rs_census_has_answered(const json_t *process);

/* Whether the text @key of @object is @value. */
bool rs_census_is(const json_t *object, const char *key, const char *value);

/* "rank 3", or else "pid 4711". */
struct rs_human rs_census_name_process(const json_t *process);

/* "rank 3", or else "peer 1a2b3c4d", from the fields of those two names. */
struct rs_human rs_census_name_peer(const json_t *object, const char *rank_key, const char *id_key);

/* Of a peer, a path or an interface. */
enum rs_tone rs_census_tone_of(const char *state);
const char *rs_census_interface_state(const json_t *interface);
bool rs_census_is_troubled(const json_t *peer);

/* One line, with no time in it, for the caller to free. */
char *rs_census_describe_event(const json_t *event, enum rs_tone *tone);
struct rs_human rs_census_time_of(const json_t *event);

/* Its name and state, as a heading. */
void rs_census_print_process(const json_t *process);

/* What a reader must know beside the processes: that there are none, or that some are hidden. */
void rs_census_print_absences(const json_t *census);

#endif
