/* self.h: the link by which an endpoint reaches itself. */
#ifndef RS_LINK_SELF_SELF_H
#define RS_LINK_SELF_SELF_H

#include "base/poller.h"
#include "link/link.h"

int rs_self_open(struct rs_poller *poller, struct rs_link **link);

#endif
