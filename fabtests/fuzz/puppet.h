/*
 * puppet.h: two links whose far ends are worked by the input: a lossless one, and one between
 * hosts.
 *
 * They keep the promises of link.h. The peer behind them keeps none.
 */
#ifndef FUZZ_PUPPET_H
#define FUZZ_PUPPET_H

#include "channel/seal.h"
#include "node.h"

#define PUPPET_PEER_HOST 2

struct puppet_path {
	struct rs_path path;
	bool open, dialed, admitted;
	bool full, stalled;
	bool forged;	    /* its card was one that must not be believed */
	unsigned int stage; /* how many messages of the handshake the peer has sent */
	struct rs_transcript transcript;
	uint8_t last[sizeof(struct rs_wire_card) + 1024]; /* the start of the last frame sent */
	size_t last_length;
	uint64_t delivered;

	struct rs_piece piece; /* one that is landing, if it has a length */
	const struct rs_buffer *sink;
	struct rs_fetch fetches[3];
};

/* Unless the peer is @near, calls on the lossless link are refused. */
void puppet_open(struct rs_hub *hub, bool near);

/* Makes a call come in, if there is room for another path. */
struct puppet_path *puppet_call(bool near, uint8_t subnet);

/* One of the open paths, or NULL. */
struct puppet_path *puppet_choose(void);

/* Hands up a copy that is freed at once. */
void puppet_deliver(struct puppet_path *path, const void *bytes, size_t length);

/* Starts to land a piece. It ends before the path's next event. */
void puppet_start_piece(struct puppet_path *path, const struct rs_piece *piece);

/* Something that a link does by itself: room comes or goes, a fetch ends, the path breaks. */
void puppet_stir(struct puppet_path *path);

#endif
