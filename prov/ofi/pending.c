/* pending.c: actions that wait for a counter. */
#include "ofi/pending.h"

#include <stdlib.h>

#include "ofi/cntr.h"
#include "xfer/operation.h"
#include "xfer/receive.h"

struct pending {
	struct rs_trigger trigger;
	struct rs_list node;		     /* in the domain's work */
	const struct fi_deferred_work *work; /* NULL for an operation with FI_TRIGGER */
	struct rs_action action;
	uint8_t injected[];
};

struct rs_counter *rs_pending_counter(const struct rs_domain *domain, struct fid_cntr *fid)
{
	struct rs_cntr *cntr = fid ? rs_cntr_of(&fid->fid) : NULL;

	return cntr && cntr->domain == domain ? &cntr->counter : NULL;
}

/* The counter that the action itself points at, or NULL. */
static struct rs_counter *own_counter(const struct rs_action *action)
{
	switch (action->kind) {
	case RS_ACTION_TRANSMIT:
		return action->transmit.counter;
	case RS_ACTION_RECEIVE:
		return action->receive.counter;
	default:
		return action->change.counter;
	}
}

static void *operation_of(const struct rs_action *action)
{
	return action->kind == RS_ACTION_TRANSMIT ? action->transmit.context
						  : action->receive.context;
}

static void drop(struct pending *pending)
{
	struct rs_counter *counter = own_counter(&pending->action);

	if (counter)
		counter->users--;
	rs_trigger_disarm(&pending->trigger);
	rs_list_remove(&pending->node);
	free(pending);
}

static uint64_t completion_flags(const struct rs_action *action)
{
	if (action->kind == RS_ACTION_RECEIVE)
		return FI_RECV | (action->receive.kind == RS_REQUEST_TAGGED ? FI_TAGGED : FI_MSG);
	return rs_request_caps(action->transmit.kind);
}

/* Ends an operation that never started. */
static void abandon(struct pending *pending, enum fi_ripstop_cause cause)
{
	const struct rs_action *action = &pending->action;
	const struct rs_sender *sender = &action->context->sender;
	const struct fi_cq_tagged_entry entry = {
		.op_context = operation_of(action),
		.flags = completion_flags(action),
	};
	struct rs_counter *counter = entry.flags & FI_RECV ? action->context->receiver->receives
							   : rs_sender_counter(sender, entry.flags);

	if (entry.flags & FI_RECV)
		rs_receive_report(action->context->receiver, NULL, 0, &entry, cause, 0);
	else if (sender->completions)
		rs_completions_fail(sender->completions, &entry, rs_failure_bare(cause), 0);
	rs_counter_count(pending->work ? own_counter(action) : counter, false);
	drop(pending);
}

static int perform(const struct rs_action *action, const struct rs_counter *cause)
{
	struct rs_counter *counter = own_counter(action);

	switch (action->kind) {
	case RS_ACTION_TRANSMIT:
		return rs_sender_post(&action->context->sender, &action->transmit);
	case RS_ACTION_RECEIVE:
		return rs_receiver_post(action->context->receiver, &action->receive);
	case RS_ACTION_SET:
		/* Triggers behind a reset of their own counter belong to its next round. */
		if (counter == cause)
			counter->value = action->change.value;
		else
			rs_counter_replace(counter, &counter->value, action->change.value);
		break;
	case RS_ACTION_ADD:
		counter->value += action->change.value;
		break;
	}
	rs_counter_changed(counter);
	return 0;
}

static bool fire(struct rs_trigger *trigger)
{
	struct pending *pending = rs_container_of(trigger, struct pending, trigger);
	int error = perform(&pending->action, trigger->counter);

	if (error == -FI_EAGAIN || error == -FI_ENOMEM)
		return false;
	/* What is left to go wrong is the peer: it is not in the AV, or not connected. */
	if (error)
		abandon(pending, FI_RIPSTOP_CAUSE_PEER_REMOVED);
	else
		drop(pending);
	return true;
}

/* Copies the bytes of @vector to @to, and points it there. Returns their end. */
static uint8_t *take_bytes(struct rs_vector *vector, uint8_t *to)
{
	struct rs_buffer buffer = rs_vector_buffer(vector);

	if (!vector->length)
		return to;
	rs_buffer_read(&buffer, 0, to, vector->length);
	vector->iov[0] = (struct iovec){ to, vector->length };
	vector->count = 1;
	return to + vector->length;
}

static int arm(struct rs_domain *domain, const struct rs_action *action,
	       const struct fi_deferred_work *work, struct fid_cntr *cntr, uint64_t threshold)
{
	struct rs_counter *counter = rs_pending_counter(domain, cntr);
	/* FI_INJECT hands the buffers back now, but those of deferred work may not be read yet. */
	bool copies =
		!work && action->kind == RS_ACTION_TRANSMIT && action->transmit.flags & FI_INJECT;
	size_t room =
		copies ? action->transmit.payload.length + action->transmit.compare.length : 0;
	struct pending *pending;

	if (!counter)
		return -FI_EINVAL;
	pending = malloc(sizeof(*pending) + room);
	if (!pending)
		return -FI_ENOMEM;

	pending->work = work;
	pending->action = *action;
	if (copies)
		take_bytes(&pending->action.transmit.compare,
			   take_bytes(&pending->action.transmit.payload, pending->injected));
	if (own_counter(action))
		own_counter(action)->users++;
	rs_list_append(&domain->work, &pending->node);
	rs_trigger_arm(&pending->trigger, counter, threshold, fire);
	return 0;
}

int rs_pending_trigger(const struct rs_action *action)
{
	const struct fi_triggered_context *condition = operation_of(action);

	if (!condition)
		return -FI_EINVAL;
	if (condition->event_type != FI_TRIGGER_THRESHOLD)
		return -FI_ENOSYS;
	return arm(action->context->domain, action, NULL, condition->trigger.threshold.cntr,
		   condition->trigger.threshold.threshold);
}

int rs_pending_queue(struct rs_domain *domain, const struct fi_deferred_work *work,
		     const struct rs_action *action)
{
	return arm(domain, action, work, work->triggering_cntr, work->threshold);
}

bool rs_pending_cancel(struct rs_context *context, const void *operation)
{
	rs_list_for_each(pending, &context->domain->work, struct pending, node) {
		if (pending->action.context == context &&
		    operation_of(&pending->action) == operation) {
			abandon(pending, FI_RIPSTOP_CAUSE_CANCELED);
			return true;
		}
	}
	return false;
}

void rs_pending_fail_all(struct rs_context *context, enum fi_ripstop_cause cause)
{
	rs_list_for_each_safe(pending, &context->domain->work, struct pending, node)
		if (pending->action.context == context)
			abandon(pending, cause);
}

static bool is_bound_for(const struct rs_action *action, const struct rs_directory *directory,
			 uint64_t index)
{
	const struct rs_endpoint *endpoint;

	if (action->kind != RS_ACTION_TRANSMIT)
		return false;
	endpoint = action->context->sender.endpoint;
	return endpoint->directory == directory &&
	       (action->transmit.address & endpoint->index_mask) == index;
}

void rs_pending_peer_removed(struct rs_domain *domain, const struct rs_directory *directory,
			     uint64_t index)
{
	rs_list_for_each_safe(pending, &domain->work, struct pending, node)
		if (is_bound_for(&pending->action, directory, index))
			abandon(pending, FI_RIPSTOP_CAUSE_PEER_REMOVED);
}

bool rs_pending_withdraw(struct rs_domain *domain, const struct fi_deferred_work *work)
{
	rs_list_for_each(pending, &domain->work, struct pending, node) {
		if (pending->work == work) {
			drop(pending);
			return true;
		}
	}
	return false;
}

void rs_pending_flush(struct rs_domain *domain, const struct rs_counter *counter)
{
	rs_list_for_each_safe(pending, &domain->work, struct pending, node)
		if (pending->work && (!counter || pending->trigger.counter == counter))
			drop(pending);
}

void rs_pending_discard(struct rs_context *context)
{
	rs_list_for_each_safe(pending, &context->domain->work, struct pending, node)
		if (pending->action.context == context)
			drop(pending);
}
