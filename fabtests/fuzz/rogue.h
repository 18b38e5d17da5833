/* rogue.h: the peer behind the puppet links. It knows the protocol, and strays from it. */
#ifndef FUZZ_ROGUE_H
#define FUZZ_ROGUE_H

#include "puppet.h"

/*
 * Gives @node the peer's name, and a service's. Unless the peer is an @insider, it holds neither
 * a secret nor the auth key of @hub.
 */
void rogue_open(struct node *node, struct rs_hub *hub, bool insider);

/* Sends the next message of a path's handshake. Unless it @strays, that is a correct one. */
void rogue_shake(struct puppet_path *path, bool strays);

/* On a path that was admitted. */
void rogue_send_frame(struct puppet_path *path);
void rogue_send_piece(struct puppet_path *path);

/* Returns their number. */
size_t rogue_contacts(struct rs_wire_contact contacts[RS_CONTACT_LIMIT], bool strays);

#endif
