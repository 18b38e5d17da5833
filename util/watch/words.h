/* words.h: the parts of a census, in words for people. */
#ifndef RS_UTIL_WATCH_WORDS_H
#define RS_UTIL_WATCH_WORDS_H

#include "human.h"
#include "screen.h"
#include "watch/census.h"

/* "rank 3", or else "pid 4711". */
struct rs_human rs_words_name_process(const json_t *process);

/* "rank 3", or else "peer 1a2b3c4d", from the fields of those two names. */
struct rs_human rs_words_name_peer(const json_t *object, const char *rank_key, const char *id_key);

/* Of a peer, a path or an interface. */
enum rs_tone rs_words_tone_of(const char *state);
const char *rs_words_interface_state(const json_t *interface);

/* One line, with no time in it, for the caller to free. */
char *rs_words_describe_event(const json_t *event, enum rs_tone *tone);
struct rs_human rs_words_time_of(const json_t *event);

/* Its name and state, as a heading. */
void rs_words_print_process(const json_t *process);

/* What a reader must know beside the processes: that there are none, or that some are hidden. */
void rs_words_print_absences(const json_t *census);

#endif
