/*
 * trial.c: pieces are timed while they are pulled, but short ones will trail if they win. So they
 * count for what a trail would have taken.
 */
#include "channel/trial.h"

#include "channel/carriage.h"

/* An offer, a pull and an answer take about as long as so many bytes of pieces, near or far. */
#define SPARED_BY_A_TRAIL 12288

/* In a stream those frames overlap with other copies. */
static bool stands_for_a_trail(const struct rs_transfer *sink)
{
	return !sink->direct && sink->company == 1 && rs_may_ask_for_trails(sink->length);
}

RS_WARM void rs_trial_begin(struct rs_transfer *sink, bool untimed)
{
	sink->company = sink->channel->deciding;
	sink->crosses = !untimed && sink->channel->sources && stands_for_a_trail(sink);
	sink->started_at = untimed ? 0 : rs_channel_exact_time(sink->channel);
}

/*
 * Where two messages cross, the pull may have waited for the peer's fetch of the other. So only the
 * copy is timed, and counts twice: with pieces each end copies one message in and one out.
 */
void rs_trial_note_piece(struct rs_transfer *sink)
{
	if (sink->crosses && !sink->moved)
		sink->started_at = rs_channel_exact_time(sink->channel);
}

RS_WARM void rs_trial_end(const struct rs_transfer *sink)
{
	struct rs_channel *channel = sink->channel;

	/*
	 * Direct fetches finish in batches, so the gaps between their ends would say nothing. Those
	 * at the start of a stream have shared their time with more than their company.
	 */
	if (!sink->started_at || sink->company < channel->deciding)
		return;
	rs_choice_record(&channel->hub->choice, sink->length, sink->direct,
			 sink->length + (stands_for_a_trail(sink) ? SPARED_BY_A_TRAIL : 0),
			 (rs_channel_exact_time(sink->channel) - sink->started_at) *
				 (1 + sink->crosses) / sink->company);
}
