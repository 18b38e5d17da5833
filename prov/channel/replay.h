/* replay.h: frames that are not yet acknowledged, sent or unsent, in order. */
#ifndef RS_CHANNEL_REPLAY_H
#define RS_CHANNEL_REPLAY_H

#include "channel/site.h"
#include "channel/wire.h"

struct rs_chunk;

struct rs_kept_frame {
	uint64_t length; /* of the frame alone */
	struct rs_wire_envelope envelope;
	char frame[];
};

struct rs_replay_place {
	struct rs_chunk *chunk;
	size_t offset;
};

/* All zero when it is empty, and it then holds no memory. */
struct rs_replay {
	struct rs_replay_place oldest;
	struct rs_replay_place unsent;
	struct rs_chunk *newest;
	uint32_t count;
	uint32_t unsent_count;
	size_t bytes;
};

/*
 * Appends an unsent frame of @length bytes, for the caller to fill in. NULL: no memory. One that
 * @must go may draw on the site's stock.
 */
struct rs_kept_frame *rs_replay_append(struct rs_replay *replay, struct rs_site *site,
				       size_t length, bool must);

/* The first unsent frame, or NULL; and taking it as sent. */
struct rs_kept_frame *rs_replay_unsent(struct rs_replay *replay);
void rs_replay_mark_sent(struct rs_replay *replay);

/* Takes every frame as unsent again. */
void rs_replay_rewind(struct rs_replay *replay);

/* Releases the @count oldest frames, sent or not. It has at least so many. */
void rs_replay_release(struct rs_replay *replay, uint32_t count);

/* How many of its frames pass @test. */
size_t rs_replay_tally(const struct rs_replay *replay, bool (*test)(const void *frame));

#endif
