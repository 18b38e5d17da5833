/* deferred.c: the deferred work of a domain. */
#include "ofi/deferred.h"

#include "ofi/atomic.h"
#include "ofi/msg.h"
#include "ofi/pending.h"
#include "ofi/post.h"
#include "ofi/rma.h"

/* Where, and with which flags, a piece of work asks for its operation to be posted. */
struct posting {
	struct fid_ep *ep;
	uint64_t flags;
};

#define POSTING_OF(operation) ((struct posting){ (operation)->ep, (operation)->flags })

static int read_message(struct rs_action *action, enum rs_request_kind kind, bool receives,
			const struct fi_msg_tagged *msg, uint64_t flags)
{
	if (!receives)
		return rs_send_request(&action->transmit, kind, msg);
	action->kind = RS_ACTION_RECEIVE;
	return rs_receive_request(&action->receive, kind, msg, flags);
}

static int read_operation(const struct fi_deferred_work *work, struct rs_action *action,
			  struct posting *posting)
{
	struct rs_request *request = &action->transmit;
	enum fi_op_type type = work->op_type;
	struct fi_msg_tagged untagged;

	action->kind = RS_ACTION_TRANSMIT;
	switch (type) {
	case FI_OP_SEND:
	case FI_OP_RECV:
		*posting = POSTING_OF(work->op.msg);
		untagged = rs_msg_widen(&work->op.msg->msg);
		return read_message(action, RS_REQUEST_MESSAGE, type == FI_OP_RECV, &untagged,
				    posting->flags);
	case FI_OP_TSEND:
	case FI_OP_TRECV:
		*posting = POSTING_OF(work->op.tagged);
		return read_message(action, RS_REQUEST_TAGGED, type == FI_OP_TRECV,
				    &work->op.tagged->msg, posting->flags);
	case FI_OP_READ:
	case FI_OP_WRITE:
		*posting = POSTING_OF(work->op.rma);
		return rs_rma_request(request,
				      type == FI_OP_READ ? RS_REQUEST_READ : RS_REQUEST_WRITE,
				      &work->op.rma->msg);
	case FI_OP_ATOMIC:
		*posting = POSTING_OF(work->op.atomic);
		return rs_atomic_request(request, &work->op.atomic->msg, NULL, NULL);
	case FI_OP_FETCH_ATOMIC:
		*posting = POSTING_OF(work->op.fetch_atomic);
		return rs_atomic_request(request, &work->op.fetch_atomic->msg,
					 &work->op.fetch_atomic->fetch, NULL);
	case FI_OP_COMPARE_ATOMIC:
		*posting = POSTING_OF(work->op.compare_atomic);
		return rs_atomic_request(request, &work->op.compare_atomic->msg,
					 &work->op.compare_atomic->fetch,
					 &work->op.compare_atomic->compare);
	default:
		return -FI_ENOSYS;
	}
}

static int plan_operation(struct rs_domain *domain, const struct fi_deferred_work *work,
			  struct rs_action *action)
{
	struct rs_counter *counter = rs_pending_counter(domain, work->completion_cntr);
	const struct rs_handle *handle;
	struct posting posting;
	int error = read_operation(work, action, &posting);

	if (error)
		return error;
	handle = posting.ep ? rs_handle_find(&posting.ep->fid) : NULL;
	if (!handle || handle->context->domain != domain || (work->completion_cntr && !counter))
		return -FI_EINVAL;
	action->context = handle->context;

	if (action->kind == RS_ACTION_RECEIVE) {
		action->receive.flags = RS_OWN_COUNTER;
		action->receive.counter = counter;
		return rs_receive_admit(action->context, &action->receive, posting.flags);
	}
	action->transmit.flags = RS_OWN_COUNTER;
	action->transmit.counter = counter;
	return rs_transmit_admit(action->context, &action->transmit, posting.flags);
}

static int plan_change(struct rs_domain *domain, const struct fi_deferred_work *work,
		       struct rs_action *action)
{
	action->kind = work->op_type == FI_OP_CNTR_SET ? RS_ACTION_SET : RS_ACTION_ADD;
	action->change.counter = rs_pending_counter(domain, work->op.cntr->cntr);
	action->change.value = work->op.cntr->value;
	return action->change.counter && !work->completion_cntr ? 0 : -FI_EINVAL;
}

static int queue_work(struct rs_domain *domain, const struct fi_deferred_work *work)
{
	struct rs_action action = { .context = NULL };
	int error;

	if (!work || !work->op.msg)
		return -FI_EINVAL;
	if (work->op_type == FI_OP_CNTR_SET || work->op_type == FI_OP_CNTR_ADD)
		error = plan_change(domain, work, &action);
	else
		error = plan_operation(domain, work, &action);
	return error ? error : rs_pending_queue(domain, work, &action);
}

static int cancel_work(struct rs_domain *domain, const struct fi_deferred_work *work)
{
	if (!work)
		return -FI_EINVAL;
	return rs_pending_withdraw(domain, work) ? 0 : -FI_ENOENT;
}

static int flush_work(struct rs_domain *domain, const struct fi_deferred_work *work)
{
	struct fid_cntr *cntr = work ? work->triggering_cntr : NULL;
	const struct rs_counter *counter = rs_pending_counter(domain, cntr);

	if (cntr && !counter)
		return -FI_EINVAL;
	rs_pending_flush(domain, counter);
	return 0;
}

int rs_deferred_control(struct rs_domain *domain, int command, void *argument)
{
	int error = -FI_ENOSYS;

	rs_engine_lock(&domain->engine);
	if (command == FI_QUEUE_WORK)
		error = queue_work(domain, argument);
	else if (command == FI_CANCEL_WORK)
		error = cancel_work(domain, argument);
	else if (command == FI_FLUSH_WORK)
		error = flush_work(domain, argument);
	rs_engine_unlock(&domain->engine);
	return error;
}
