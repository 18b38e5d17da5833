/* operation.h: what this end has asked of a peer, from its post to its completion. */
#ifndef RS_XFER_OPERATION_H
#define RS_XFER_OPERATION_H

#include "channel/transfer.h"
#include "xfer/peer.h"

/* Only under these does anything wait for a long send, which may wait long for its receive. */
#define RS_ORDERS_AFTER_SENDS (FI_ORDER_RAS | FI_ORDER_WAS | FI_ORDER_DATA)

struct rs_operation {
	struct rs_transfer transfer;
	struct rs_list node; /* in its peer's backlog, or among its started ones */
	struct rs_peer *peer;
	struct rs_sender *sender; /* NULL once it is discarded */
	uint32_t *long_count;	  /* its peer's count of long ones of its kind, if it is one */
	uint64_t posted_at;
	struct rs_request request;
};

void rs_operation_init_peer(struct rs_peer *peer);

/* Starts what can start of the backlog. */
void rs_operation_resume(struct rs_peer *peer);

void rs_operation_fail_backlog(struct rs_peer *peer, enum fi_ripstop_cause cause);

/* Fails all of a peer's operations; or, with no completion, drops those of the sender @only. */
void rs_operation_cancel_all(struct rs_peer *peer, const struct rs_sender *only,
			     enum fi_ripstop_cause cause);

/* From here on none of its operations is reported. */
void rs_operation_silence_all(struct rs_peer *peer);

/* An error with no context, for messages that were reported sent and died with the channel. */
void rs_operation_report_loss(struct rs_peer *peer);

void rs_operation_on_read_offer(struct rs_peer *peer, struct rs_reader reader);

enum rs_start {
	RS_START_LATER,	  /* nothing was sent */
	RS_START_DONE,	  /* it needs no answer */
	RS_START_WAITING, /* its transfer is under way */
};

/* encode.c: sends its frame, if there is room and credit. */
enum rs_start rs_operation_encode(struct rs_operation *operation, enum rs_urgency urgency);

/* The counter for an operation whose completion has those @flags. */
static inline struct rs_counter *rs_sender_counter(const struct rs_sender *sender, uint64_t flags)
{
	return flags & FI_SEND ? sender->sends : flags & FI_READ ? sender->reads : sender->writes;
}

#endif
