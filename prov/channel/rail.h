/* rail.h: a link and a pair of addresses on which a channel wants a path, and its history. */
#ifndef RS_CHANNEL_RAIL_H
#define RS_CHANNEL_RAIL_H

#include <errno.h>

#include "channel/lane.h"

#define RS_RAIL_LIMIT 128
/* A rail that is more than so many times slower than the fastest stands by. */
#define RS_FAR_SLOWER 8

/* Best first. The numbers are part of the wire format. */
enum rs_rail_role {
	RS_RAIL_PREFERRED,
	RS_RAIL_NORMAL,
	RS_RAIL_STANDBY,
	RS_RAIL_DRAINED, /* it has a path only while no other rail does */
	RS_RAIL_ROLE_COUNT,
};

struct rs_rail {
	struct rs_list node;
	struct rs_lane *lane;
	struct rs_link *link;
	struct rs_ip local; /* unspecified for a last resort, which the routes decide */
	struct rs_ip remote;
	struct rs_device *device; /* held; NULL if @local is on none */
	uint8_t stream;
	enum rs_rail_role role;
	uint32_t megabits;   /* a second, of its slower end; 0 if unknown */
	uint32_t claim;	     /* on its devices: the worth of its pair, or 0 for none */
	bool wanted;	     /* the plan has it; any other is kept only for its history */
	bool binds;	     /* the routes might send its packets through another interface */
	bool called_by_name; /* it opened the channel, maybe at an address that is not listed */
	bool drained_there;  /* the peer waits for this end to close its path */
	bool authenticated;
	bool guessed;	/* the plan has it as a routed pair, which may lead nowhere */
	bool fruitless; /* such a pair has only ever failed, and claims no device */
	uint8_t small_spells;
	uint64_t small_until;	 /* calls ask for small packets before this time */
	uint64_t sent, received; /* bytes, over all its lanes */

	uint64_t urgent_at;  /* when to call, if the channel has no working path */
	uint64_t leisure_at; /* and if it has one */
	uint8_t calls, failures, unanswered, flaps;
	int error;		/* of the last call that failed */
	bool refused, refusing; /* the last call was refused; all were, for long enough */
	uint64_t refused_since, error_at;
};

/* Finds the rail, or adds it. NULL: no memory, or too many. */
struct rs_rail *rs_rail_get(struct rs_channel *channel, struct rs_link *link,
			    const struct rs_ip *local, const struct rs_ip *remote, uint8_t stream);

/* Why its device cannot carry it just now, or NULL. */
const char *rs_rail_obstacle(const struct rs_rail *rail);

/* It has no lane. Its calls are dropped. */
void rs_rail_free(struct rs_channel *channel, struct rs_rail *rail);
void rs_rail_free_all(struct rs_channel *channel);

/* Sets which rails are wanted, from the addresses of both ends. See plan.c. */
void rs_rail_plan(struct rs_channel *channel, bool desperate);
/* Whether @channel, as it is now, may call on @link, which may be NULL. */
bool rs_rail_may_call_on(const struct rs_channel *channel, const struct rs_link *link);

/* What becomes of its lanes. @why is for the user, who is told nothing if it is NULL. */
void rs_rail_attached(struct rs_channel *channel, struct rs_rail *rail, struct rs_lane *lane);
void rs_rail_recovered(struct rs_channel *channel, const struct rs_lane *lane);
/* The lane is kept, for want of another, though nothing has got through it for a while. */
void rs_rail_stuck(struct rs_channel *channel, const struct rs_lane *lane, const char *why);
void rs_rail_failed(struct rs_channel *channel, const struct rs_lane *lane, const char *why);

/* A call has failed. If the rail is a guess that keeps failing, others get their turn. */
void rs_rail_doubt(struct rs_channel *channel, struct rs_rail *rail);

/* It may have a wrong MTU, or just have lost a packet. */
void rs_rail_lost_large_packet(struct rs_channel *channel, struct rs_rail *rail);

/* Whether every address that counts has refused calls for long enough to mean a death. */
bool rs_rail_all_refuse(const struct rs_channel *channel);

/* Beside ECONNREFUSED, the errors of a call which show that the peer is not at that address. */
#define RS_EOTHER_PROGRAM EPROTO
#define RS_EOTHER_ENDPOINT EREMCHG
#define RS_EOTHER_VERSION ELIBBAD
#define RS_ENOT_OFFERED ENOPKG

/* NULL for any other error. */
const char *rs_rail_refusal_text(int error);

/* What came of its last call, in words. */
const char *rs_rail_result(const struct rs_rail *rail);

/* Each address that was tried, and what came of it. Returns @text. */
const char *rs_rail_describe_all(const struct rs_channel *channel, char *text, size_t size);

void rs_rail_device_changed(struct rs_channel *channel, const struct rs_device *device,
			    enum rs_device_event event);
/* This end's addresses, or their roles or links, have changed. */
void rs_rail_tell_contacts(struct rs_channel *channel);
void rs_rail_on_contacts(struct rs_channel *channel, struct rs_reader *reader);

#endif
