/* context.c: what a context is bound to, and the default flags of its handles. */
#include "ofi/context.h"

#include <stdlib.h>

#include "ofi/atomic.h"
#include "ofi/cm.h"
#include "ofi/cntr.h"
#include "ofi/collective.h"
#include "ofi/cq.h"
#include "ofi/ep.h"
#include "ofi/fid_ops.h"
#include "ofi/info.h"
#include "ofi/msg.h"
#include "ofi/options.h"
#include "ofi/paths.h"
#include "ofi/pending.h"
#include "ofi/rma.h"
#include "xfer/send.h"

#define TRANSMIT_DIRECTIONS (FI_SEND | FI_READ | FI_WRITE)
#define RECEIVE_DIRECTIONS (FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE)

#define TRANSMIT_DEFAULTS (FI_COMPLETION | FI_INJECT | FI_FENCE | FI_TRIGGER | RS_COMPLETION_LEVELS)
#define RECEIVE_DEFAULTS (FI_COMPLETION | FI_MULTI_RECV | FI_TRIGGER)
#define ALL_DEFAULTS (TRANSMIT_DEFAULTS | FI_MULTI_RECV)

#define DEFAULT_MIN_MULTI_RECEIVE 64

/* In the order of rs_context.counters. */
static const uint64_t counted_events[RS_COUNTER_SLOTS] = {
	FI_SEND, FI_WRITE, FI_READ, FI_RECV, FI_REMOTE_WRITE, FI_REMOTE_READ,
};

struct rs_handle *rs_handle_find(struct fid *fid)
{
	if (!fid || !fid->ops || fid->ops->control != rs_context_control)
		return NULL;
	return rs_container_of(fid, struct rs_handle, fid.fid);
}

/* The directions that the context has, whatever its capabilities. */
static uint64_t directions_of(const struct rs_context *context)
{
	return (context->sender.endpoint ? TRANSMIT_DIRECTIONS : 0) |
	       (context->receiver ? RECEIVE_DIRECTIONS : 0);
}

static void refresh_handle(struct rs_handle *handle)
{
	const struct rs_context *context = handle->context;
	uint64_t open = context->enabled ? context->caps & directions_of(context) : 0;

	handle->receiver = context->receiver;
	handle->completion = context->selective ? 0 : FI_COMPLETION;
	handle->transmit_flags = handle->transmit_defaults | handle->completion;
	handle->sends = open & FI_SEND ? context->caps & RS_MESSAGE_CAPS : 0;
	handle->receives = open & FI_RECV ? context->caps & RS_MESSAGE_CAPS : 0;
	handle->quick_sends = handle->transmit_flags & ~RS_QUICK_SEND_FLAGS ? 0 : handle->sends;
	handle->short_injects = rs_sender_suits_short_injects(&context->sender) ? handle->sends : 0;
	handle->quick_receives =
		!context->ep || handle->receive_defaults & ~FI_COMPLETION ? 0 : handle->receives;
}

void rs_context_init(struct rs_context *context, const struct fid *fid, struct rs_domain *domain,
		     struct rs_ep *ep, uint64_t caps)
{
	*context = (struct rs_context){ .domain = domain, .ep = ep, .caps = caps };
	context->handle.fid = (struct fid_ep){
		.fid = *fid,
		.ops = &rs_ep_ops,
		.cm = &rs_cm_ops,
		.msg = &rs_msg_ops,
		.rma = &rs_rma_ops,
		.tagged = &rs_tagged_ops,
		.atomic = &rs_atomic_ops,
		.collective = &rs_collective_ops,
	};
	context->handle.engine = &domain->engine;
	context->handle.context = context;
	rs_list_init(&context->aliases);
}

void rs_context_add_sender(struct rs_context *context, struct rs_endpoint *endpoint,
			   uint64_t op_flags, uint64_t order)
{
	context->sender = (struct rs_sender){ .endpoint = endpoint, .order = order };
	context->handle.transmit_defaults = op_flags & TRANSMIT_DEFAULTS;
}

void rs_context_add_receiver(struct rs_context *context, struct rs_receiver *receiver,
			     uint64_t op_flags)
{
	context->receiver = receiver;
	context->handle.receive_defaults = op_flags & RECEIVE_DEFAULTS;
	receiver->directed = context->caps & FI_DIRECTED_RECV;
	receiver->source_errors = context->caps & FI_SOURCE_ERR;
	receiver->selective = false;
	receiver->min_multi_receive = DEFAULT_MIN_MULTI_RECEIVE;
}

static struct rs_counter *counter_in(const struct rs_context *context, size_t slot)
{
	return context->counters[slot] ? &context->counters[slot]->counter : NULL;
}

/* Shows the layer below what is bound. */
static void apply_bindings(struct rs_context *context)
{
	struct rs_sender *sender = &context->sender;
	struct rs_receiver *receiver = context->receiver;
	/* Programs bind for remote events that they did not ask for, and then expect none. */
	bool remote = context->caps & FI_RMA_EVENT;

	sender->completions = context->transmit_cq ? &context->transmit_cq->completions : NULL;
	sender->sends = counter_in(context, 0);
	sender->writes = counter_in(context, 1);
	sender->reads = counter_in(context, 2);
	if (!receiver)
		return;
	rs_receiver_set_queue(receiver,
			      context->receive_cq ? &context->receive_cq->completions : NULL);
	receiver->receives = counter_in(context, 3);
	receiver->remote_writes = remote ? counter_in(context, 4) : NULL;
	receiver->remote_reads = remote ? counter_in(context, 5) : NULL;
}

static int bind_cq(struct rs_context *context, struct rs_cq *cq, uint64_t flags)
{
	uint64_t directions = flags & directions_of(context);

	if (flags & ~(TRANSMIT_DIRECTIONS | RECEIVE_DIRECTIONS | FI_SELECTIVE_COMPLETION) ||
	    !(flags & (FI_TRANSMIT | FI_RECV)))
		return -FI_EBADFLAGS;
	if (cq->domain != context->domain)
		return -FI_EDOMAIN;
	if ((directions & FI_TRANSMIT && context->transmit_cq) ||
	    (directions & FI_RECV && context->receive_cq))
		return -FI_EINVAL;

	if (directions & FI_TRANSMIT) {
		context->transmit_cq = cq;
		context->selective = flags & FI_SELECTIVE_COMPLETION;
		cq->users++;
	}
	if (directions & FI_RECV) {
		context->receive_cq = cq;
		context->receiver->selective = flags & FI_SELECTIVE_COMPLETION;
		cq->users++;
	}
	apply_bindings(context);
	return 0;
}

static int bind_counter(struct rs_context *context, struct rs_cntr *cntr, uint64_t flags)
{
	if (flags & ~(TRANSMIT_DIRECTIONS | RECEIVE_DIRECTIONS))
		return -FI_EBADFLAGS;
	if (cntr->domain != context->domain)
		return -FI_EDOMAIN;
	flags &= directions_of(context);
	for (size_t slot = 0; slot < RS_COUNTER_SLOTS; slot++)
		if (flags & counted_events[slot] && context->counters[slot])
			return -FI_EINVAL;

	for (size_t slot = 0; slot < RS_COUNTER_SLOTS; slot++) {
		if (flags & counted_events[slot]) {
			context->counters[slot] = cntr;
			cntr->users++;
		}
	}
	apply_bindings(context);
	return 0;
}

static int bind_locked(struct rs_context *context, struct fid *other, uint64_t flags)
{
	struct rs_cq *cq = rs_cq_of(other);
	struct rs_cntr *cntr = rs_cntr_of(other);

	if (!cq && !cntr)
		return context->ep ? rs_ep_bind(context->ep, other, flags) : -FI_EINVAL;
	if (!directions_of(context))
		return -FI_EINVAL;
	/* A shared receive context is enabled from the start. */
	if (context->enabled && context->ep)
		return -FI_EOPBADSTATE;
	return cq ? bind_cq(context, cq, flags) : bind_counter(context, cntr, flags);
}

int rs_context_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct rs_context *context = rs_context_of(fid);
	int error;

	if (!other)
		return -FI_EINVAL;
	rs_engine_lock(&context->domain->engine);
	error = bind_locked(context, other, flags);
	rs_engine_unlock(&context->domain->engine);
	return error;
}

/* Whether it can post operations, and has no way to tell of their end. */
static bool is_mute(const struct rs_context *context)
{
	if (!context->ep || context->transmit_cq || context->receive_cq)
		return false;
	for (size_t slot = 0; slot < RS_COUNTER_SLOTS; slot++)
		if (context->counters[slot])
			return false;
	return context->caps & directions_of(context) & (TRANSMIT_DIRECTIONS | FI_RECV);
}

int rs_context_enable(struct rs_context *context)
{
	int error;

	if (context->enabled)
		return 0;
	if (is_mute(context))
		return -FI_ENOCQ;
	error = context->ep ? rs_ep_start(context->ep) : 0;
	if (error)
		return error;

	context->enabled = true;
	refresh_handle(&context->handle);
	rs_list_for_each(alias, &context->aliases, struct rs_handle, node)
		refresh_handle(alias);
	return 0;
}

static void unbind_cq(struct rs_cq **cq)
{
	if (*cq)
		(*cq)->users--;
	*cq = NULL;
}

void rs_context_release(struct rs_context *context)
{
	rs_pending_discard(context);
	unbind_cq(&context->transmit_cq);
	unbind_cq(&context->receive_cq);
	for (size_t slot = 0; slot < RS_COUNTER_SLOTS; slot++) {
		if (context->counters[slot])
			context->counters[slot]->users--;
		context->counters[slot] = NULL;
	}
	apply_bindings(context);
}

static bool names_one_direction(uint64_t flags)
{
	return !(flags & FI_TRANSMIT) != !(flags & FI_RECV);
}

static int get_defaults(const struct rs_handle *handle, uint64_t *flags)
{
	if (!flags || !names_one_direction(*flags))
		return -FI_EINVAL;
	*flags = *flags & FI_TRANSMIT ? handle->transmit_defaults : handle->receive_defaults;
	return 0;
}

static int set_defaults(struct rs_handle *handle, const uint64_t *flags)
{
	if (!flags || !names_one_direction(*flags))
		return -FI_EINVAL;
	if (*flags & ~(RS_MESSAGE_DIRECTIONS | ALL_DEFAULTS))
		return -FI_EBADFLAGS;

	if (*flags & FI_TRANSMIT)
		handle->transmit_defaults = *flags & TRANSMIT_DEFAULTS;
	else
		handle->receive_defaults = *flags & RECEIVE_DEFAULTS;
	refresh_handle(handle);
	return 0;
}

static int close_alias(struct fid *fid)
{
	struct rs_handle *alias = rs_container_of(fid, struct rs_handle, fid.fid);

	rs_engine_lock(alias->engine);
	rs_list_remove(&alias->node);
	rs_engine_unlock(alias->engine);
	free(alias);
	return 0;
}

static struct fi_ops alias_ops =
	RS_FID_OPS(close_alias, rs_context_bind, rs_context_control, rs_paths_ops_open);

static int open_alias(const struct rs_handle *handle, const struct fi_alias *request)
{
	struct rs_handle *alias;
	int error;

	if (!request || !request->fid)
		return -FI_EINVAL;
	alias = malloc(sizeof(*alias));
	if (!alias)
		return -FI_ENOMEM;

	*alias = *handle;
	alias->fid.fid.ops = &alias_ops;
	error = set_defaults(alias, &request->flags);
	if (error) {
		free(alias);
		return error;
	}
	rs_list_append(&handle->context->aliases, &alias->node);
	*request->fid = &alias->fid.fid;
	return 0;
}

static int control_locked(struct rs_handle *handle, int command, void *argument)
{
	switch (command) {
	case FI_ENABLE:
		return rs_context_enable(handle->context);
	case FI_GETOPSFLAG:
		return get_defaults(handle, argument);
	case FI_SETOPSFLAG:
		return set_defaults(handle, argument);
	case FI_ALIAS:
		return open_alias(handle, argument);
	default:
		return -FI_ENOSYS;
	}
}

int rs_context_control(struct fid *fid, int command, void *argument)
{
	struct rs_handle *handle = rs_container_of(fid, struct rs_handle, fid.fid);
	int error;

	rs_engine_lock(handle->engine);
	error = control_locked(handle, command, argument);
	rs_engine_unlock(handle->engine);
	return error;
}
