/*
 * lending.c: a source costs the time from the answer before, or the start of a burst, to its own.
 *
 * The sender's calls alone would flatter lending, which leaves more to the receiver. Where sizes
 * are mixed, a sample counts for that of its last source.
 */
#include "channel/lending.h"

#include "channel/transfer.h"

/*
 * A sample is a whole burst, or this much of a stream. Answers come in batches, since last bytes
 * queue behind all that a socket holds, and sources that take turns end together.
 */
#define SAMPLE_BYTES (8 << 20)
#define SAMPLE_SOURCES 4

void rs_lending_init(struct rs_lending *lending, enum rs_directness setting)
{
	*lending = (struct rs_lending){ 0 };
	/* A short job sees only the first trial, and so gets what plain sockets would give it. */
	rs_choice_init(&lending->choice, setting, false);
}

/* Among other transfers, the wait for a receipt costs nothing. */
static bool is_large_enough(const struct rs_transfer *source, const struct rs_path *path)
{
	return source->length >
	       (source->channel->sources > 1 ? path->ops->eager_size : path->link->loan_size);
}

bool rs_lending_lends(struct rs_transfer *source, const struct rs_path *path)
{
	struct rs_hub *hub = source->channel->hub;

	if (!path->link->loan_size || !source->buffer.lendable)
		return false;
	if (!source->lending && is_large_enough(source, path)) {
		source->lending = rs_choice_direct(&hub->lending.choice, source->length)
					  ? RS_LENDING_LENT
					  : RS_LENDING_COPIED;
		if (!hub->lending.active++)
			hub->lending.since = rs_channel_exact_time(source->channel);
	}
	return source->lending == RS_LENDING_LENT;
}

RS_WARM void rs_lending_stop(struct rs_transfer *source, bool answered)
{
	struct rs_hub *hub = source->channel->hub;
	struct rs_lending *lending = &hub->lending;
	bool lent = source->lending == RS_LENDING_LENT;
	struct rs_lending_sample *sample = &lending->samples[lent];
	uint64_t before = lending->since;

	if (!source->lending)
		return;
	source->lending = RS_LENDING_UNDECIDED;
	lending->active--;
	if (!answered || !source->wanted)
		return;
	lending->since = rs_channel_exact_time(source->channel);
	sample->bytes += source->wanted;
	sample->time += lending->since - before;
	sample->count++;
	if (lending->active && (sample->bytes < SAMPLE_BYTES || sample->count < SAMPLE_SOURCES))
		return;
	rs_choice_record(&lending->choice, source->length, lent, sample->bytes, sample->time);
	*sample = (struct rs_lending_sample){ 0 };
}
