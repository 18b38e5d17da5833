/*
 * answer.c: staying at the partner's ring until it has confirmed a message.
 *
 * MPICH wants most messages confirmed, and may make a system call after each read. In an exchange
 * the partner's own message comes first, and so one read reports both.
 */
#include "engine/answer.h"

#include "xfer/operation.h"

#define RECORDS_PER_WAIT 2

/* The only operation under way, if it is a message to the partner that went whole; or NULL. */
static const struct rs_operation *lone_question(const struct rs_completions *completions)
{
	const struct rs_peer *partner = completions->partner;
	const struct rs_operation *operation;

	if (!partner || partner->endpoint->unfinished != 1 || !rs_channel_rings(&partner->channel))
		return NULL;
	operation = rs_list_first(&partner->started, struct rs_operation, node);
	return operation && operation->transfer.role == RS_TRANSFER_ASKING &&
			       operation->request.kind <= RS_REQUEST_TAGGED
		       ? operation
		       : NULL;
}

void rs_answer_await(struct rs_engine *engine, struct rs_completions *completions)
{
	const struct rs_operation *operation = lone_question(completions);
	uint64_t word;

	if (!operation || rs_site_shares_core(&engine->site) ||
	    rs_poller_has_work_in_hand(&engine->poller) ||
	    !rs_reply_bet_on_answer(&completions->reply, operation->transfer.id))
		return;
	for (int records = 0; records < RECORDS_PER_WAIT; records++) {
		if (!rs_reply_stay(rs_channel_rings(&completions->partner->channel), &word))
			return;
		rs_engine_progress(engine);
		if (!lone_question(completions)) {
			rs_backoff_reward(&completions->reply.answers);
			return;
		}
	}
}
