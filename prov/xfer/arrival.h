/* arrival.h: a message comes in: it takes a receive, or waits for one within the budgets. */
#ifndef RS_XFER_ARRIVAL_H
#define RS_XFER_ARRIVAL_H

#include "xfer/receive.h"

#define RS_SMALL_PAYLOAD 64

/* A message that no receive has taken. */
struct rs_message {
	struct rs_arrived arrived;
	struct rs_envelope envelope;
	uint64_t arrived_at;
	void *claimer;
	bool claimed;
	bool tagged;
	char payload[];
};

void rs_arrival_take(struct rs_peer *peer, bool tagged, struct rs_reader reader);

struct rs_message *rs_arrival_find(struct rs_inbox *inbox, enum rs_request_kind kind,
				   const struct rs_pattern *pattern);

/* A claimed message matches nothing, and is found only by @context. */
void rs_arrival_claim(struct rs_message *message, void *context);
struct rs_message *rs_arrival_find_claimed(struct rs_inbox *inbox, void *context);

/* Both free it. */
void rs_arrival_deliver(struct rs_message *message, struct rs_receive *receive);
void rs_arrival_discard(struct rs_message *message);

/* Frees the messages that came to @receiver, and answers none. */
void rs_arrival_drop_all(struct rs_receiver *receiver);

/* Its index has changed, and with it what its messages match. */
void rs_arrival_source_changed(struct rs_peer *peer);

#endif
