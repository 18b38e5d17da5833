/* views.h: the ways to show a census on stdout. With @all, no long list is cut. */
#ifndef RS_UTIL_WATCH_VIEWS_H
#define RS_UTIL_WATCH_VIEWS_H

#include "watch/words.h"

void rs_view_overview(const json_t *census, bool all);
void rs_view_pending(const json_t *census, bool all);

/* With @all, there are series for each peer too. */
void rs_view_prometheus(const json_t *census, bool all);

#endif
