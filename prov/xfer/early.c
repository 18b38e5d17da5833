/*
 * early.c: which early messages stay in their rings.
 *
 * Where ranks take turns, some peers are always a step ahead. Their receives are posted as soon as
 * those of this step are done, and holding a payload until then would cost another copy and another
 * place in the cache. But a caller may be probing for it, or waiting for what lies behind it. So it
 * stays for few polls, and a peer whose messages outstay them gets fewer chances.
 */
#include "xfer/early.h"

#include "xfer/message.h"

#define POLLS_PER_STAY 8

/* Whether the caller has yet to finish a step, after which it may post more receives. */
static bool is_in_a_step(const struct rs_receiver *receiver, bool tagged)
{
	return !rs_list_empty(&receiver->inbox->posted[tagged].items) ||
	       (receiver->completions && rs_completions_count(receiver->completions));
}

/* Whether neither end is likely to be waiting for an answer that a stay would hold up. */
static bool delays_no_answer(const struct rs_envelope *envelope)
{
	const struct rs_peer *peer = envelope->peer;

	return !rs_envelope_is_owed_an_answer(envelope) && rs_list_empty(&peer->started) &&
	       !rs_site_was_asked_lately(peer->channel.hub->site);
}

static bool is_worth_a_stay(const struct rs_envelope *envelope, bool tagged)
{
	return rs_envelope_payload(envelope) > RS_SMALL_PAYLOAD &&
	       is_in_a_step(envelope->receiver, tagged) && delays_no_answer(envelope);
}

RS_HOT bool rs_early_may_stay(const struct rs_envelope *envelope, bool tagged)
{
	struct rs_peer *peer = envelope->peer;
	struct rs_early *early = &peer->early;

	if (!rs_channel_rings(&peer->channel))
		return false;
	if (early->frame != peer->channel.received) {
		/* The last one found its receive with polls to spare. */
		if (early->polls)
			rs_backoff_reward(&early->backoff);
		early->frame = peer->channel.received;
		early->polls = is_worth_a_stay(envelope, tagged) && rs_backoff_bet(&early->backoff)
				       ? POLLS_PER_STAY + 1
				       : 0;
	}
	return early->polls && --early->polls;
}
