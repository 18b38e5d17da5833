/* answer.h: turning an engine's answer into the JSON that ripstop-status(1) describes. */
#ifndef RS_UTIL_WATCH_ANSWER_H
#define RS_UTIL_WATCH_ANSWER_H

#include "json.h"
#include "watch/ask.h"

/* A process of which nothing is known yet. */
json_t *rs_answer_blank(void);

/*
 * Adds @text, which it changes, to what other engines of @process have told. Returns NULL, or why
 * it is of no use, which the caller frees.
 */
char *rs_answer_merge(json_t *process, char *text, const struct rs_question *question);

/* Whether two engines would tell of one event in these two ways. */
bool rs_answer_is_same_event(const json_t *a, const json_t *b);

/* Keeps @events in the order of their times, and drops the oldest once there are many. */
void rs_answer_insert_event(json_t *events, json_t *event);

#endif
