/* caller.h: the handshake, at the end that calls. */
#ifndef RS_CHANNEL_CALLER_H
#define RS_CHANNEL_CALLER_H

#include "channel/channel.h"
#include "channel/seal.h"

struct rs_rail;

/* One call, from its dialling to its verdict. */
struct rs_attempt {
	struct rs_channel *channel;
	struct rs_path *path;
	struct rs_rail *rail; /* NULL on a link that does not span hosts */
	struct rs_list node;
	bool challenged;
	bool redial; /* it counts against the hub's cap */

	/* dial.c: in the channel's running time. */
	uint64_t started, patience, ringing_time;
	uint64_t delivered, stuck_for;
	bool answered;	 /* the peer's host has taken it, and acknowledges it */
	bool overdue;	 /* it has rung for so long that another may follow it */
	bool kept_alive; /* its link finds out if that host goes */

	struct rs_transcript transcript;
};

/* Dials on @link, and says hello. Returns what the link's dial does. */
int rs_caller_begin(struct rs_channel *channel, struct rs_link *link, struct rs_rail *rail,
		    struct rs_attempt **attempt);

void rs_caller_hang_up(struct rs_attempt *attempt);

#endif
