/* account.h: the lines that describe an engine. None holds a secret, a key or a payload. */
#ifndef RS_STATUS_ACCOUNT_H
#define RS_STATUS_ACCOUNT_H

#include "status/status.h"

/* With @pending, what waits in each endpoint takes the place of its peers. */
void rs_account_write(struct rs_status *status, bool pending, struct rs_records *records);

#endif
