/* seal.h: what both ends of a handshake share: its state, its keys and its sealed cards. */
#ifndef RS_CHANNEL_SEAL_H
#define RS_CHANNEL_SEAL_H

#include "channel/knock.h"

enum rs_seal_role {
	RS_SEAL_CALLER = 1,
	RS_SEAL_CALLEE,
};

/* A handshake, as far as it has got. */
struct rs_transcript {
	struct rs_wire_hello hello;
	struct rs_wire_greeting challenge;
	uint8_t key[32];
	uint64_t began_at;
};

/* A channel's key. @secret is the callee's, or NULL where the caller need not hold it. */
void rs_seal_derive_key(uint8_t key[32], const uint8_t *secret, const struct rs_auth_key *auth_key,
			const struct rs_channel_id *id);

void rs_seal_greet(struct rs_hub *hub, struct rs_wire_greeting *greeting);

/* Whether the two ends have a wire version in common. If not, it says so for the user. */
bool rs_seal_agree(struct rs_hub *hub, const struct rs_wire_greeting *theirs);

/* Rate-limits what is said of calls that fail. */
bool rs_seal_may_complain(struct rs_hub *hub);

/* A new path has room for all of a handshake. */
void rs_seal_send(struct rs_path *path, const struct rs_transcript *transcript,
		  enum rs_seal_role role, uint8_t verdict, const struct rs_introduction *card);

/*
 * Returns whether @bytes are a card that @role sealed. *@verdict is set whatever the seal, and is
 * 0 if they are no card at all.
 */
bool rs_seal_open(const struct rs_transcript *transcript, enum rs_seal_role role, const void *bytes,
		  size_t length, uint8_t *verdict, struct rs_introduction *card);

/* The events of a path that nobody may use for more than a handshake yet. */
const struct rs_buffer *rs_seal_no_place(struct rs_path *path, const struct rs_piece *piece);
void rs_seal_no_landing(struct rs_path *path, const struct rs_piece *piece);
const struct rs_buffer *rs_seal_no_source(struct rs_path *path, uint64_t id, uint64_t length);
void rs_seal_no_room(struct rs_path *path);

#define RS_HANDSHAKE_EVENTS(on_frame, on_broken)                                                   \
	{                                                                                          \
		.frame = (on_frame), .broken = (on_broken), .place = rs_seal_no_place,             \
		.landed = rs_seal_no_landing, .source = rs_seal_no_source, .room = rs_seal_no_room \
	}

#endif
