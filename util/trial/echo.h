/*
 * echo.h: UDP packets that a peer sends back. They show what TCP and the provider get over, and so
 * hide: lost packets, and a hop whose MTU is smaller than that of both ends.
 */
#ifndef RS_UTIL_TRIAL_ECHO_H
#define RS_UTIL_TRIAL_ECHO_H

#include "base/address.h"
#include "json.h"

#define RS_ECHO_TOKEN_SIZE 16

/* It answers only packets that hold its token, and with no more bytes than it got. */
struct rs_echo {
	int fd; /* -1 if there is none */
	uint8_t token[RS_ECHO_TOKEN_SIZE];
};

/* The questions to one peer. All zero is a sounding that has nothing to do. */
struct rs_sounding {
	union rs_sockaddr address;
	uint8_t token[RS_ECHO_TOKEN_SIZE];
	uint32_t id;
	unsigned int mtu;	/* that both ends have */
	unsigned int low, high; /* the largest packet that passes is between these */
	unsigned int trying, misses;
	uint32_t sent, answered, last_answered;
	uint64_t next, pause; /* when to ask again; 0 before the start and after the end */
};

/* Leaves through @interface, unless that is NULL. */
void rs_echo_open(struct rs_echo *echo, const struct rs_ip *ip, const char *interface);
void rs_echo_add_to_card(const struct rs_echo *echo, json_t *card);

/* Answers what has come, and takes in the answers to @soundings. Returns whether anything came. */
bool rs_echo_serve(struct rs_echo *echo, struct rs_sounding *soundings, size_t count);

/* @id is the sounding's place in its array. */
void rs_sounding_init(struct rs_sounding *sounding, uint32_t id, const json_t *card,
		      const char *address, unsigned int mtu);
void rs_sounding_start(struct rs_sounding *sounding);

/* Returns whether it is still under way. */
bool rs_sounding_advance(struct rs_sounding *sounding, struct rs_echo *echo, uint64_t now);

/* Ends it. If any packet came back, adds "packets" and "lost", and "mtu" if that is too small. */
void rs_sounding_report(struct rs_sounding *sounding, json_t *result);

#endif
