/*
 * knock.h: a request to connect, as a passive endpoint holds it.
 *
 * No path moves between engines. The passive endpoint only tells the caller where the accepting
 * endpoint listens, and the two then join a channel of their own.
 */
#ifndef RS_CHANNEL_KNOCK_H
#define RS_CHANNEL_KNOCK_H

#include "channel/hub.h"

/* All that one side of a new channel tells of itself. */
struct rs_introduction {
	struct rs_identity identity;
	struct rs_channel_id yielded;
	uint64_t features; /* from its greeting */
	uint64_t asked_at; /* when its handshake began: its contacts are no older */
	uint32_t rank;
	uint16_t port;
	size_t contact_count;
	struct rs_wire_contact contacts[RS_CONTACT_LIMIT];
	size_t data_length;
	uint8_t data[RS_CONNECT_DATA_SIZE];
};

/* A plain value: a copy is all that the accepting endpoint needs. */
struct rs_invitation {
	struct rs_channel_id id;
	uint8_t key[32];
	struct rs_introduction caller;
	struct rs_ip local, remote; /* the addresses that the request came by */
};

struct rs_knock {
	struct rs_invitation invitation;

	struct rs_hub *hub;
	struct rs_list node;
	struct rs_handshake *handshake; /* NULL while the caller is cut off */
	uint8_t verdict;		/* 0 until it is answered */
	uint8_t steps_left;		/* until the answer is forgotten */
	struct rs_introduction answer;
	struct rs_timer expiry;
};

/* Describes @hub, with @data cut to RS_CONNECT_DATA_SIZE. */
void rs_introduction_make(struct rs_introduction *introduction, const struct rs_hub *hub,
			  const void *data, size_t length);

/*
 * A knock stays valid until one of these two answers it, or until its hub is closed, which
 * rejects it. @acceptor comes from rs_endpoint_accept().
 */
void rs_knock_accept(struct rs_knock *knock, const struct rs_introduction *acceptor);
void rs_knock_reject(struct rs_knock *knock, const void *data, size_t length);

/* For the rest of this folder. */
void rs_knock_arrive(struct rs_hub *hub, struct rs_handshake *handshake,
		     const struct rs_invitation *invitation);
void rs_knock_close_all(struct rs_hub *hub);

#endif
