/* stay.h: waiting inside a read for one message, where ranks take turns on a core. */
#ifndef RS_OFI_STAY_H
#define RS_OFI_STAY_H

#include "ofi/cq.h"

/* Without the lock, before @cq is read. It takes nothing from the queue or from a ring. */
void rs_stay_for_partner(struct rs_cq *cq);

#endif
