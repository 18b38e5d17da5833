/* links.h: the one place that opens links. engine.h declares how a hub gets them. */
#ifndef RS_ENGINE_LINKS_H
#define RS_ENGINE_LINKS_H

#include "engine/engine.h"

/* Adapts the pins and every hub's links to the devices and addresses of this moment. */
void rs_links_follow_registry(struct rs_engine *engine);

/* Frees what the links shared, once the hubs are destroyed. */
void rs_links_close(struct rs_engine *engine);

#endif
