/*
 * lending.c: a piece costs the time since the one before it, where it was waiting then.
 *
 * That takes in all that sets the pace of a stream: the sender's calls, the receipts and last bytes
 * of loans, and a receiver that cannot keep up. It leaves out the round trip at a stream's end.
 * Where sizes are mixed, a sample counts for that of its last piece.
 */
#include "channel/lending.h"

#include "channel/transfer.h"

/* Receipts come in batches, which the median of single small pieces would leave out. */
#define SAMPLE_BYTES (768 << 10)

/* Among other transfers, the wait for a receipt costs nothing. */
bool rs_lending_suits(const struct rs_transfer *source, const struct rs_path *path)
{
	uint32_t least =
		source->channel->sources > 1 ? path->ops->eager_size : path->link->loan_size;

	return path->link->loan_size && source->buffer.lendable && source->length > least;
}

bool rs_lending_decide(const struct rs_transfer *source)
{
	struct rs_hub *hub = source->channel->hub;

	if (!hub->lending.since)
		hub->lending.since = hub->site->clock(hub->site);
	return rs_choice_direct(&hub->lending.choice, source->length);
}

void rs_lending_note_sent(const struct rs_transfer *source, const struct rs_piece *piece)
{
	struct rs_hub *hub = source->channel->hub;
	struct rs_lending *lending = &hub->lending;
	struct rs_lending_sample *sample = &lending->samples[piece->lent];
	uint64_t now = hub->site->clock(hub->site);

	sample->bytes += piece->length;
	sample->time += now - lending->since;
	lending->since = source->channel->outflow_bytes > piece->length + 1U ? now : 0;
	if (sample->bytes < SAMPLE_BYTES)
		return;
	rs_choice_record(&lending->choice, source->length, piece->lent, sample->bytes,
			 sample->time);
	*sample = (struct rs_lending_sample){ 0 };
}
