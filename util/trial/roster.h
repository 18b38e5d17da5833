/* roster.h: who takes part in a trial, and what each has told of its host. */
#ifndef RS_UTIL_TRIAL_ROSTER_H
#define RS_UTIL_TRIAL_ROSTER_H

#include "base/settings.h"
#include "meet/meeting.h"

/* An address that the settings allow, whether or not its interface is up. */
struct rs_end {
	const char *interface, *address, *state;
	struct rs_subnet subnet;
	unsigned int mtu;
	uint64_t speed;
	bool up, physical, rdma;
};

struct rs_member {
	unsigned int rank;
	const char *name, *version;
	const char *place;	/* the same for processes that share a network stack */
	const json_t *settings; /* those that are not at their defaults, by name */
	unsigned int links;
	struct rs_pins pins;
	struct rs_end *ends; /* best first */
	size_t end_count;
};

struct rs_roster {
	struct rs_member *members;
	size_t count;
	const struct rs_member *self; /* NULL if this process only looks on */
	json_t *cards;
};

/* Whether no lower rank of @meeting is on this host. Every rank calls it. */
bool rs_roster_is_first_on_host(struct rs_meeting *meeting);

/* Every rank calls it, and those that @join become members, in the order of their ranks. */
void rs_roster_open(struct rs_roster *roster, struct rs_meeting *meeting, bool join);
void rs_roster_close(struct rs_roster *roster);

bool rs_roster_share_host(const struct rs_member *first, const struct rs_member *second);

#endif
