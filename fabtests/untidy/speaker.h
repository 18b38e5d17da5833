/* speaker.h: a peer on loopback that speaks the wire itself, as ripstop-wire(7) describes it. */
#ifndef RS_UNTIDY_SPEAKER_H
#define RS_UNTIDY_SPEAKER_H

#include "channel/wire.h"
#include "untidy.h"

#define RS_SPEAKER_TAG 77

/* The head of a name, and its first address. */
struct rs_speaker_name {
	uint8_t version, kind;
	uint16_t port;
	uint8_t count, reserved;
	uint16_t wide;
	uint8_t secret[16];
	uint8_t address[4];
};

/* All that a caller says, so that it can be said again. */
struct rs_speech {
	struct rs_wire_hello hello;
	struct rs_wire_card proof;
};

struct rs_speaker_name rs_speaker_read_name(struct rs_node *node);

/* Returns a socket that is connected to @port on loopback. */
int rs_speaker_call(uint16_t port);

/* The same for the socket on which the endpoint with that @name meets peers of its host. */
int rs_speaker_call_nearby(const struct rs_speaker_name *name);
/* Returns a socket that listens there. */
int rs_speaker_listen_nearby(const struct rs_speaker_name *name);

/* The other end may have hung up, which is for the hearer to find. */
void rs_speaker_say(int fd, const void *frame, size_t size);

/* Polls the nodes until a frame comes, and keeps its first @size bytes. False: it hung up. */
bool rs_speaker_hear(int fd, void *frame, size_t size);
void rs_speaker_expect_hang_up(int fd);

/* From a new identity, to open a new channel. It claims features that nobody knows. */
struct rs_wire_hello rs_speaker_hello(uint16_t oldest, uint16_t newest);

/* Says the hello of @speech, fills in its proof, and returns the verdict on that. */
uint8_t rs_speaker_open(int fd, const struct rs_speaker_name *callee, struct rs_speech *speech);

/* The first frames of a channel: a message with RS_SPEAKER_TAG that holds @word, and a close. */
void rs_speaker_send_word(int fd, uint64_t word);
void rs_speaker_send_close(int fd);

/* Returns a listening socket, and makes a name that leads to it the peer of @node. */
int rs_speaker_listen(struct rs_node *node, struct rs_speaker_name *name);

/* Gives @greeting the identity of @name, and says it. */
void rs_speaker_greet(int fd, const struct rs_speaker_name *name,
		      struct rs_wire_greeting *greeting);

/* Takes calls until one has brought a right proof, welcomes that, and returns its socket. */
int rs_speaker_welcome(int listener, const struct rs_speaker_name *name,
		       struct rs_wire_greeting *greeting);

#endif
