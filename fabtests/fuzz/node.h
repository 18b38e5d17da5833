/*
 * node.h: the endpoint under test, on a host with two interfaces and a clock that the input moves.
 *
 * Its program is correct, and does what the input says. The target gives its hub the links.
 */
#ifndef FUZZ_NODE_H
#define FUZZ_NODE_H

#include "loan.h"
#include "xfer/endpoint.h"

#define NODE_PORT 4000
#define NODE_TICKETS 48
#define NODE_REGION_SIZE 40000
#define NODE_PEER_TIMEOUT (3 * RS_SECOND)

/* Each is also the key of that region. */
enum node_region {
	NODE_OPEN, /* in two stretches */
	NODE_READ_ONLY,
	NODE_WINDOW,  /* on all of its parent but the guards */
	NODE_FOREIGN, /* another endpoint's */
	NODE_PARENT,  /* it has no key */
	NODE_REGIONS
};

/* The context of an operation. */
struct ticket {
	bool pending;
	bool multi;
	size_t length;
	struct loan *loans[3];
};

struct interface {
	struct rs_device device;
	int holds;
};

struct node {
	struct rs_site site;
	uint64_t now;
	struct interface interfaces[2];
	struct rs_local locals[2];
	struct rs_memory memory;
	struct rs_area areas[NODE_REGIONS];
	struct loan *grants[NODE_REGIONS][2];

	struct rs_endpoint endpoint;
	struct rs_sender sender;
	struct rs_completions completions;
	struct rs_directory directory;
	struct rs_name peers[2]; /* the target fills these in */
	bool listed[2];
	bool closed;
	void (*finish)(struct node *node); /* optional: runs once its links are destroyed */

	struct ticket tickets[NODE_TICKETS];
	size_t ticket_count;
	struct ticket *claimer;
};

/* 10.@subnet.0.@host */
struct rs_ip node_ip(uint8_t subnet, uint8_t host);

/* @host goes into its addresses and its seed. */
void node_open(struct node *node, uint8_t host, const struct rs_hub_attr *hub);

void node_insert(struct node *node, size_t index);

/* One call of its program. */
void node_act(struct node *node);

/* Runs its tasks, and reads its completions. */
void node_settle(struct node *node);

/* Runs its timers, in order. */
void node_pass(struct node *node, uint64_t time);

/* Does nothing the second time. */
void node_close(struct node *node);

/* Closes it, and fails the run if it lingers for too long. @poll, which may be NULL, runs links. */
void node_destroy(struct node *node, void (*poll)(void));

#endif
