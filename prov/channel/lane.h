/* lane.h: a path, as its channel keeps it. */
#ifndef RS_CHANNEL_LANE_H
#define RS_CHANNEL_LANE_H

#include "channel/channel.h"

struct rs_rail;

struct rs_lane {
	struct rs_channel *channel;
	struct rs_path *path;
	struct rs_rail *rail; /* NULL on a link that does not span hosts */
	struct rs_list node;
	uint64_t born;
	uint32_t epoch; /* both ends know it by this; a later path has a higher one */

	bool confirmed;	    /* a frame came by it, so the peer has it too and could fence it */
	bool proven;	    /* large packets get through it in good time */
	bool stalled;	    /* the peer's host has stopped acknowledging it */
	bool pulse_due;	    /* a pulse waits for room, with @pulse_flags */
	uint64_t probed_at; /* 0 unless a probe is under way */
	uint64_t probe_at;

	/* health.c, watch.c: the kernel's count, and for how long an acknowledgement is owed. */
	uint64_t delivered, round_trip;
	uint64_t stuck_for;
	uint32_t kept_alive; /* the period in ms at which its link probes it; 0 if it does not */
	uint32_t first_load; /* when it began to wait */
	uint64_t waiting_for, delivered_before_waiting;
	uint64_t pace; /* bytes a second lately; UINT64_MAX if it has not waited for long */

	/* stripe.c */
	struct rs_list flights;
	uint64_t in_flight; /* bytes */
	uint32_t pieces_sent;
	uint32_t landed, landed_told; /* of the peer's pieces */
	bool full;
	uint8_t pulse_flags;
	uint64_t measured_bytes, measured_time, measured_at;
};

/*
 * Makes an authenticated path one of the channel's, and opens the channel if it is the first. The
 * path may be closed instead, in favour of a newer one on its rail.
 */
void rs_lane_attach(struct rs_channel *channel, struct rs_path *path, uint32_t epoch,
		    uint8_t stream);

/* Gives a lane up and has the peer fence it. @why, for the log, is NULL if it did not fail. */
void rs_lane_abandon(struct rs_lane *lane, const char *why);

/* For a channel that ends. */
void rs_lane_close_all(struct rs_channel *channel, bool gently);

/* Lower is better. Only the lanes with the best standing carry anything. */
unsigned int rs_lane_standing(const struct rs_lane *lane);

/* Moves the frames to another lane, if one has a better standing than theirs. */
void rs_lane_choose_primary(struct rs_channel *channel);

/* When a lane is proven. Both ends pick the same among equals, and other pairs of ranks others. */
void rs_lane_spread_frames(struct rs_channel *channel);

bool rs_lane_any_working(const struct rs_channel *channel);

/* Sends again, on the primary lane, every frame that is not acknowledged. */
void rs_lane_rewind_frames(struct rs_channel *channel);

/* The peer has closed the lane as idle, after @landed of its pieces. It is freed. */
void rs_lane_on_parking(struct rs_lane *lane, uint32_t landed);
void rs_lane_on_fence(struct rs_channel *channel, struct rs_reader *reader);

#endif
