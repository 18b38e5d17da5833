/* causes.h: why a job may be stuck, as far as its pending items on this host show it. */
#ifndef RS_UTIL_WATCH_CAUSES_H
#define RS_UTIL_WATCH_CAUSES_H

#include "json.h"

/* Gives a census of pending items, whose tags are decoded, the field "findings". */
void rs_causes_find(json_t *census);

#endif
