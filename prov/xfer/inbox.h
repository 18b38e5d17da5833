/* inbox.h: the match queues of a receive context, which several endpoints may share. */
#ifndef RS_XFER_INBOX_H
#define RS_XFER_INBOX_H

#include "base/pool.h"
#include "base/scrap.h"
#include "xfer/match.h"

struct rs_inbox {
	/* By enum rs_request_kind: untagged, then tagged. */
	struct rs_posted_queue posted[2];
	struct rs_arrived_queue arrived[2];
	const uint64_t *now; /* the agenda's */
	struct rs_pool receives;
	struct rs_pool small_messages;
	struct rs_scrap large_messages;
	struct rs_list claimed;	 /* messages that a peek has set aside */
	struct rs_list fetching; /* receives whose payload is on its way */
	/* The last tagged peek, if it found nothing, for status reports. @last is 0 otherwise. */
	struct {
		struct rs_pattern pattern;
		uint64_t since, last;
	} missed;
};

void rs_inbox_init(struct rs_inbox *inbox, const uint64_t *now);

/* It is empty. */
void rs_inbox_destroy(struct rs_inbox *inbox);

#endif
