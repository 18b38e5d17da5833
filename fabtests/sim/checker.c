/* checker.c: exactly once, in order, every byte, and no error without a reason. */
#include "checker.h"

#include <inttypes.h>
#include <stdio.h>

#include "buffers.h"
#include "faults.h"

#define REACHED_PEER (FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)
/* No script has more than some hundred KiB in flight, however often a path breaks. */
#define MEMORY_LIMIT (2 * SIM_MIB)

static bool is_gone(const struct sim_actor *actor)
{
	return actor->host->dead || actor->left;
}

static bool is_cut_off(const struct sim_actor *a, const struct sim_actor *b)
{
	return sim_weather.cut_off[a->host->index] || sim_weather.cut_off[b->host->index];
}

static uint64_t removal_by(const struct sim_actor *actor, const struct sim_actor *peer)
{
	return actor->removed[peer->host->index];
}

bool sim_is_troubled(const struct sim_actor *actor, const struct sim_actor *peer)
{
	return is_gone(actor) || is_gone(peer) || is_cut_off(actor, peer) ||
	       removal_by(actor, peer) || removal_by(peer, actor);
}

static bool are_peers(const struct sim_actor *a, const struct sim_actor *b)
{
	return a->partner || b->partner ? a->partner == b : a != b;
}

/* With any peer, if @peer is NULL. */
static bool has_trouble(const struct sim_actor *actor, const struct sim_actor *peer)
{
	sim_for_each_actor(other) {
		if (are_peers(actor, other) && (!peer || peer == other) &&
		    sim_is_troubled(actor, other))
			return true;
	}
	return sim_script.act == SIM_ACT_CLOSE;
}

static bool was_removed_under(const struct sim_operation *operation)
{
	return removal_by(operation->from, operation->to) > operation->posted;
}

/* What is posted to a peer that was inserted again must work. */
static bool may_fail(const struct sim_operation *operation)
{
	const struct sim_actor *from = operation->from, *to = operation->to;

	return is_gone(from) || is_gone(to) || is_cut_off(from, to) || removal_by(to, from) ||
	       was_removed_under(operation);
}

/* A success binds a sender even if it closes at once. One that reached the peer outlives it. */
static bool must_take_effect(const struct sim_operation *operation)
{
	const struct sim_actor *from = operation->from, *to = operation->to;

	if (operation->progress != SIM_SUCCEEDED || is_gone(to) || removal_by(to, from))
		return false;
	return operation->request.flags & REACHED_PEER ||
	       !(from->host->dead || is_cut_off(from, to) || was_removed_under(operation));
}

void sim_check_refusal(const struct sim_operation *operation, int error)
{
	sim_check(may_fail(operation), "operation %zu is refused: %s", operation->number,
		  fi_strerror(-error));
}

void sim_check_loss(const struct sim_actor *actor, const struct sim_actor *peer,
		    enum fi_ripstop_cause cause)
{
	sim_check(has_trouble(actor, peer), "host %zu loses a healthy peer: %s", actor->host->index,
		  rs_cause_text(cause));
}

static struct sim_operation *operation_numbered(uint64_t number, const struct sim_actor *to)
{
	struct sim_operation *operation = &sim_script.operations[number % SIM_OPERATION_LIMIT];

	sim_check(number < sim_script.operation_count && operation->to == to && operation->posted,
		  "host %zu gets operation %" PRIu64 ", which nobody sent it", to->host->index,
		  number);
	return operation;
}

static bool matches(const struct sim_receive *receive, const struct sim_operation *message)
{
	const struct rs_receive_request *request = &receive->request;

	return receive->actor == message->to && request->kind == message->request.kind &&
	       (!receive->source || receive->source == message->from) &&
	       !((request->tag ^ message->request.tag) & ~request->ignore);
}

/* A directory that goes by addresses cannot place a caller that is without the one it lists. */
static bool may_be_unknown(const struct sim_operation *operation)
{
	return sim_script.by_service && sim_weather.lost_address[operation->from->host->index];
}

static void check_source(const struct sim_operation *operation, fi_addr_t source)
{
	const struct sim_actor *to = operation->to;
	size_t index = operation->from->host->index;

	sim_check(
		to->partner || source == index ||
			(source == FI_ADDR_NOTAVAIL &&
			 (to->stranger[index] || to->removed[index] || may_be_unknown(operation))),
		"message %zu shows the source %" PRId64, operation->number, (int64_t)source);
}

static void check_message(struct sim_receive *receive, const struct rs_completion *completion)
{
	const struct fi_cq_tagged_entry *entry = &completion->entry;
	struct sim_operation *message = operation_numbered(
		receive->request.kind == RS_REQUEST_TAGGED ? entry->tag >> SIM_CLASS_BITS
							   : entry->data,
		receive->actor);
	size_t number = message->number, length = rs_min(message->length, receive->size);
	uint64_t has_data = message->request.flags & FI_REMOTE_CQ_DATA;

	sim_trace("host %zu receives message %zu", receive->actor->host->index, number);
	sim_check(!message->receive, "message %zu arrives twice", number);
	sim_check(matches(receive, message), "message %zu takes the wrong receive", number);
	sim_check((entry->flags & FI_REMOTE_CQ_DATA) == has_data &&
			  (!has_data || entry->data == number),
		  "message %zu has the wrong data", number);
	sim_check(entry->len == length && (completion->failure ? completion->overflow : 0) ==
						  message->length - length,
		  "message %zu has the wrong length", number);
	sim_check(sim_buffer_holds(&receive->request.buffer, message->content, length),
		  "message %zu is damaged", number);
	if (!completion->failure)
		check_source(message, completion->source);
	message->receive = receive;
}

static void check_receive(struct sim_receive *receive, const struct rs_completion *completion)
{
	const struct rs_failure *failure = completion->failure;
	size_t number = (size_t)(receive - sim_script.receives);

	sim_check(receive->progress == SIM_POSTED, "receive %zu ends twice", number);
	if (receive->cancelled) {
		sim_check(failure && failure->cause == FI_RIPSTOP_CAUSE_CANCELED,
			  "receive %zu is not cancelled after all", number);
		receive->progress = SIM_DROPPED;
	} else if (failure && failure->cause != FI_RIPSTOP_CAUSE_TRUNCATED) {
		sim_trace("receive %zu fails: %s", number, rs_cause_text(failure->cause));
		sim_check(has_trouble(receive->actor, receive->source), "receive %zu fails: %s",
			  number, rs_cause_text(failure->cause));
		receive->progress = SIM_FAILED;
	} else {
		check_message(receive, completion);
		receive->progress = SIM_SUCCEEDED;
	}
	receive->ended = sim_tick();
	sim_buffer_take_back(&receive->request.buffer);
}

/* The target's program may reuse the memory as soon as either side has heard of the write. */
static void check_landing(struct sim_operation *write)
{
	if (write->landed || write->revoked)
		return;
	sim_check(sim_buffer_holds(&write->target, write->content, write->length),
		  "write %zu is reported before its bytes are in place", write->number);
	write->landed = true;
	if (!write->followed)
		sim_buffer_take_back(&write->target);
}

static void check_notice(struct sim_operation *write)
{
	sim_check(write->request.kind == RS_REQUEST_WRITE &&
			  write->request.flags & FI_REMOTE_CQ_DATA,
		  "operation %zu gives a notice that it was not asked for", write->number);
	sim_check(!write->notified, "write %zu is noticed twice", write->number);
	write->notified = true;
	check_landing(write);
}

static void check_success(struct sim_operation *operation)
{
	const struct rs_request *request = &operation->request;
	const struct sim_operation *write = operation->follows;
	struct rs_buffer result = rs_vector_buffer(&request->result);

	sim_check(sim_is_message(operation) || request->ranges[0].key != SIM_BAD_KEY,
		  "operation %zu passes with a bad key", operation->number);
	if (request->kind == RS_REQUEST_READ) {
		sim_check((write && may_fail(write)) ||
				  sim_buffer_holds(&request->result, operation->content,
						   operation->length),
			  "read %zu brings the wrong bytes", operation->number);
		sim_buffer_take_back(&operation->target);
	} else if (request->kind == RS_REQUEST_FETCH) {
		rs_buffer_read(&result, 0, &operation->fetched, sizeof(operation->fetched));
	} else if (request->flags & FI_DELIVERY_COMPLETE && request->kind == RS_REQUEST_WRITE) {
		check_landing(operation);
	} else if (request->flags & FI_DELIVERY_COMPLETE && request->kind == RS_REQUEST_ATOMIC) {
		sim_check(sim_script.sums[operation->to->host->index] & operation->addend,
			  "atomic %zu is reported before it is applied", operation->number);
	}
}

static void check_operation(struct sim_operation *operation, const struct rs_failure *failure)
{
	bool key_is_bad = operation->revoked || operation->request.ranges[0].key == SIM_BAD_KEY;

	sim_trace("operation %zu ends: %s", operation->number,
		  failure ? rs_cause_text(failure->cause) : "done");
	sim_check(operation->progress == SIM_POSTED, "operation %zu ends twice", operation->number);
	if (failure)
		sim_check(may_fail(operation) ||
				  (key_is_bad && failure->cause == FI_RIPSTOP_CAUSE_BAD_KEY),
			  "operation %zu fails: %s", operation->number,
			  rs_cause_text(failure->cause));
	else
		check_success(operation);
	operation->progress = failure ? SIM_FAILED : SIM_SUCCEEDED;
	operation->ended = sim_tick();
	sim_buffer_take_back(&operation->request.payload);
	sim_buffer_take_back(&operation->request.result);
}

/* A message may go unread by a peer that closes, but an access that it never served has failed. */
static void check_lost_inject(const struct sim_actor *actor, const struct rs_completion *completion)
{
	const struct rs_failure *failure = completion->failure;
	bool is_message = completion->entry.flags & FI_SEND;

	sim_check(failure, "host %zu gets a completion with no context", actor->host->index);
	sim_check(has_trouble(actor, NULL) &&
			  !(is_message && failure->cause == FI_RIPSTOP_CAUSE_PEER_CLOSED),
		  "an inject of host %zu fails: %s", actor->host->index,
		  rs_cause_text(failure->cause));
}

void sim_check_completion(struct sim_actor *actor, const struct rs_completion *completion)
{
	const struct fi_cq_tagged_entry *entry = &completion->entry;

	if (entry->flags & FI_REMOTE_WRITE)
		check_notice(operation_numbered(entry->data, actor));
	else if (!entry->op_context)
		check_lost_inject(actor, completion);
	else if (entry->flags & FI_RECV)
		check_receive(entry->op_context, completion);
	else
		check_operation(entry->op_context, completion->failure);
}

static bool has_taken_effect(const struct sim_operation *operation)
{
	switch (operation->request.kind) {
	case RS_REQUEST_MESSAGE:
	case RS_REQUEST_TAGGED:
		return operation->receive;
	case RS_REQUEST_WRITE:
		if (operation->request.flags & FI_REMOTE_CQ_DATA)
			return operation->notified;
		return operation->landed || operation->revoked ||
		       sim_buffer_holds(&operation->target, operation->content, operation->length);
	case RS_REQUEST_READ:
		return true;
	default:
		return sim_script.sums[operation->to->host->index] & operation->addend;
	}
}

static const char *say(const char *what, size_t number, const char *problem)
{
	static char text[128];

	snprintf(text, sizeof(text), "%s %zu %s", what, number, problem);
	return text;
}

static const char *find_unfinished_work(void)
{
	sim_for_each_actor(actor) {
		if (actor->sweep_time != RS_NEVER && !is_gone(actor))
			return say("host", actor->host->index, "has receives to post");
	}
	sim_for_each_operation(operation) {
		if (operation->progress == SIM_POSTED && !operation->from->host->dead)
			return say("operation", operation->number, "never ends");
		if (must_take_effect(operation) && !has_taken_effect(operation))
			return say("operation", operation->number, "was lost");
	}
	sim_for_each_operation(operation) {
		if (operation->progress < SIM_POSTED && !operation->from->host->dead)
			return say("operation", operation->number, "never starts");
	}
	sim_for_each_receive(receive) {
		if (receive->progress == SIM_POSTED && !receive->actor->host->dead &&
		    receive->source && receive->source->host->dead && !receive->source->left &&
		    !removal_by(receive->actor, receive->source) && !sim_script.by_service)
			return say("receive", (size_t)(receive - sim_script.receives),
				   "waits for a peer that is dead");
	}
	return sim_weather.in_force ? "a fault never heals" : NULL;
}

const char *sim_find_unfinished(void)
{
	if (sim_script.act == SIM_ACT_WORK)
		return find_unfinished_work();
	sim_for_each_receive(receive) {
		if (receive->progress == SIM_POSTED && !receive->actor->host->dead)
			return say("receive", (size_t)(receive - sim_script.receives),
				   "was matched, and never ends");
	}
	sim_for_each_actor(actor) {
		if (sim_script.act == SIM_ACT_CLOSE && !sim_party_ended(&actor->party))
			return say("an endpoint of host", actor->host->index, "never closes");
	}
	return NULL;
}

static void check_order(const struct sim_operation *message)
{
	const struct sim_receive *taken = message->receive;

	sim_for_each_operation(earlier) {
		if (earlier->from == message->from && earlier->posted < message->posted &&
		    earlier->receive && matches(taken, earlier) &&
		    !removal_by(message->to, message->from) && !was_removed_under(earlier) &&
		    !is_cut_off(message->from, message->to) &&
		    !(taken->source && may_be_unknown(message)))
			sim_check(earlier->receive->posted < taken->posted,
				  "message %zu overtakes message %zu", message->number,
				  earlier->number);
	}
	/* A directed receive cannot take what came while its source was not listed. */
	sim_for_each_receive(older) {
		if (older->cancelled && older->posted < taken->posted && matches(older, message) &&
		    older->ended > taken->ended &&
		    !(older->source && (may_fail(message) || may_be_unknown(message))))
			sim_fail("message %zu passes over an older receive", message->number);
	}
	if (message->request.flags & FI_MATCH_COMPLETE && message->progress == SIM_SUCCEEDED)
		sim_check(taken->posted < message->ended,
			  "message %zu is reported as matched before its receive is posted",
			  message->number);
}

/* Each fetch shows which atomics ran before it. All of them must tell the same story. */
static void check_fetch(const struct sim_operation *fetch)
{
	uint64_t sum = sim_script.sums[fetch->to->host->index];

	sim_check(sum & fetch->addend && !(fetch->fetched & (fetch->addend | ~sum)),
		  "atomic %zu fetches what the target never held", fetch->number);
	sim_for_each_operation(other) {
		bool ran_before = fetch->fetched & other->addend;

		if (other == fetch || other->to->host != fetch->to->host || !(sum & other->addend))
			continue;
		if (other->from == fetch->from && !may_fail(other) && !may_fail(fetch))
			sim_check(ran_before == (other->posted < fetch->posted),
				  "atomics %zu and %zu run out of order", other->number,
				  fetch->number);
		if (other->request.kind == RS_REQUEST_FETCH && other->progress == SIM_SUCCEEDED)
			sim_check(ran_before != !!(other->fetched & fetch->addend),
				  "atomics %zu and %zu disagree on which ran first", other->number,
				  fetch->number);
	}
}

static void check_host(const struct sim_host *host)
{
	uint64_t addends = 0;

	sim_for_each_operation(operation) {
		if (operation->to->host == host && operation->posted)
			addends |= operation->addend;
	}
	sim_check(!(sim_script.sums[host->index] & ~addends), "an atomic runs twice at host %zu",
		  host->index);
	sim_check(host->account->peak < MEMORY_LIMIT, "host %zu needs %zu bytes", host->index,
		  host->account->peak);
}

void sim_check_history(void)
{
	sim_for_each_host(host)
		check_host(host);
	sim_for_each_operation(operation) {
		if (operation->receive)
			check_order(operation);
		if (operation->request.kind == RS_REQUEST_FETCH &&
		    operation->progress == SIM_SUCCEEDED)
			check_fetch(operation);
	}
}
