/* callee.h: the handshake, at the end that takes the call. */
#ifndef RS_CHANNEL_CALLEE_H
#define RS_CHANNEL_CALLEE_H

#include "channel/seal.h"

struct rs_handshake {
	struct rs_hub *hub;
	struct rs_path *path;
	struct rs_list node; /* among the hub's callers, until it is a knock's */
	struct rs_knock *knock;
	struct rs_timer expiry;
	bool challenged;
	bool stale; /* its channel has ended since its hello */
	struct rs_transcript transcript;
};

/* The called event of a hub's link. */
void rs_callee_begin(struct rs_link *link, struct rs_path *path);

/* Sends a verdict after which the path is of no more use, and frees the handshake. */
void rs_callee_conclude(struct rs_handshake *handshake, uint8_t verdict,
			const struct rs_introduction *card);

/*
 * A channel has ended. A late proof must not open it anew, or its peer would send the new one the
 * frames that the old one has applied. A caller sends no such proof once its own end is open, so
 * only handshakes that have begun by now can bring one.
 */
void rs_callee_forget(struct rs_hub *hub, const struct rs_channel_id *id);

void rs_callee_hang_up(struct rs_handshake *handshake);
void rs_callee_close_all(struct rs_hub *hub);

#endif
