/* stay.h: waiting inside a read for one message, where ranks take turns on a core. */
#ifndef RS_OFI_STAY_H
#define RS_OFI_STAY_H

#include "ofi/cq.h"

/*
 * Under the lock's bias, where @cq has a partner and a shortcut is allowed. If it stays it leaves
 * the lock and returns true: the read is then to start again, and will not stay a second time.
 */
bool rs_stay_for_partner(struct rs_cq *cq);

#endif
