/* survey.h: a channel's paths, for a program to read. */
#ifndef RS_CHANNEL_SURVEY_H
#define RS_CHANNEL_SURVEY_H

#include "channel/hub.h"

enum rs_path_state {
	RS_PATH_ACTIVE,	    /* it carries its share */
	RS_PATH_STANDBY,    /* it works, and takes over if the active ones fail */
	RS_PATH_CONNECTING, /* it is being dialled or tested, and has not failed since it worked */
	RS_PATH_DOWN,
	RS_PATH_DRAINED, /* it was closed on purpose, and is dialled only if all others fail */
	RS_PATH_PARKED,	 /* it was closed to spare a descriptor, and is dialled on the next use */
};

/* One rail, over all the paths that it has had; or the one path within a host. */
struct rs_path_status {
	fi_addr_t peer; /* FI_ADDR_NOTAVAIL if the directory does not list it */
	enum rs_link_id link;
	enum rs_path_state state;
	/* These three are all zero within a host, and the first two where the routes decide. */
	char interface[IF_NAMESIZE];
	struct rs_ip local, remote;
	/* On a rail, all bytes of frames and pieces. Within a host, the payloads. */
	uint64_t sent, received;
	uint64_t failovers, replayed; /* of the whole channel */
};

/* A list that counts on once it is full. */
struct rs_survey {
	struct rs_path_status *paths;
	size_t limit;
	size_t count;
};

/* Appends the paths of @channel. @known gives the peer, and the payloads for a near path. */
void rs_survey_channel(struct rs_survey *survey, const struct rs_channel *channel,
		       const struct rs_path_status *known);

#endif
