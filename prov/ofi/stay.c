/*
 * stay.c: giving the processor away until the partner's ring has a record.
 *
 * Each turn starts with a cold TLB, so it costs by the pages that it touches. A turn that is spent
 * here touches few. And other peers' messages stay in their rings, from where a later receive takes
 * them for much less than from the queue of early ones.
 */
#include "ofi/stay.h"

#include "xfer/plain.h"

/* Whether a read would find nothing, as far as the partner goes. */
RS_INLINE bool is_in_vain(const struct rs_completions *completions)
{
	const struct rs_peer *partner = completions->partner;
	const struct rs_rings *rings = partner ? rs_channel_rings(&partner->channel) : NULL;
	uint64_t word;

	return rings && !rs_completions_count(completions) && !rs_ring_peek(&rings->reader, &word);
}

/*
 * Whether neither the caller nor a peer is likely to be waiting for a round of progress. A receive
 * that seems to be standing counts too: a wrong guess would hold its message up for whole turns.
 */
RS_INLINE bool delays_nobody(const struct rs_engine *engine, const struct rs_peer *partner)
{
	const struct rs_endpoint *endpoint = partner->endpoint;
	const struct rs_inbox *inbox = &endpoint->receivers->own_inbox;

	return !rs_list_has_several(&inbox->posted[true].items) && rs_plain_awaits_only(partner) &&
	       !endpoint->unfinished && rs_list_empty(&inbox->fetching) &&
	       !rs_site_was_asked_lately(&engine->site);
}

/* Leaves the lock. A read would come to these pages one by one, but so their misses overlap. */
RS_INLINE void yield_to(struct rs_engine *engine, const struct rs_peer *partner)
{
	const struct rs_ring_reader *reader = &rs_channel_rings(&partner->channel)->reader;
	const struct rs_endpoint *endpoint = partner->endpoint;
	const struct rs_list *posted = &endpoint->receivers->own_inbox.posted[true].items;
	const void *record = rs_ring_word(reader->bytes, reader->tail), *receive = posted->next;

	rs_lock_leave_biased(&engine->lock);
	rs_thread_yield();
	__builtin_prefetch(record);
	__builtin_prefetch(&partner->channel.in_place);
	__builtin_prefetch(reader);
	__builtin_prefetch(endpoint);
	__builtin_prefetch(posted);
	__builtin_prefetch(receive);
}

RS_HOT bool rs_stay_for_partner(struct rs_cq *cq)
{
	struct rs_engine *engine = &cq->domain->engine;

	if (!is_in_vain(&cq->completions) || !delays_nobody(engine, cq->completions.partner) ||
	    !rs_crowd_begin_stay(&engine->crowd))
		return false;
	for (int turn = 0; turn < RS_TURNS_PER_STAY; turn++) {
		rs_engine_count_poll(engine);
		yield_to(engine, cq->completions.partner);
		if (!rs_lock_try_enter(&engine->lock))
			return true;
		if (!is_in_vain(&cq->completions)) {
			rs_backoff_reward(&engine->crowd.stays);
			break;
		}
	}
	rs_lock_leave_biased(&engine->lock);
	return true;
}
