/* post.c: checks a request against its context, and starts it or leaves it to a trigger. */
#include "ofi/post.h"

#include "ofi/pending.h"

#define TRANSMIT_FLAGS \
	(FI_COMPLETION | FI_INJECT | FI_REMOTE_CQ_DATA | FI_FENCE | FI_MORE | RS_COMPLETION_LEVELS)
#define PROBE_FLAGS (FI_PEEK | FI_CLAIM | FI_DISCARD)

/*
 * Programs pass one set of flags to sends and receives alike, and some repeat what the call itself
 * says. Such flags are passed over. Only those that ask for something that is not done are refused.
 */
#define COMMON_FLAGS                                                                         \
	(TRANSMIT_FLAGS | FI_TRIGGER | FI_PRIORITY | FI_MSG | FI_RMA | FI_ATOMIC | FI_SEND | \
	 FI_RECV | FI_READ | FI_WRITE)

RS_WARM int rs_vector_fill(struct rs_vector *vector, const struct iovec *iov, size_t count)
{
	if (count > RS_IOV_LIMIT || (count && !iov))
		return -FI_EINVAL;
	vector->count = count;
	vector->length = 0;
	for (size_t i = 0; i < count; i++) {
		if (!iov[i].iov_base && iov[i].iov_len)
			return -FI_EINVAL;
		if (iov[i].iov_len > RS_MESSAGE_LIMIT - vector->length)
			return -FI_EMSGSIZE;
		vector->iov[i] = iov[i];
		vector->length += iov[i].iov_len;
	}
	return 0;
}

RS_WARM int rs_transmit_admit(const struct rs_context *context, struct rs_request *request,
			      uint64_t flags)
{
	uint64_t needed = rs_request_caps(request->kind);

	if (!context->sender.endpoint || (context->caps & needed) != needed)
		return -FI_EOPNOTSUPP;
	if (!context->enabled)
		return -FI_EOPBADSTATE;
	if (flags & ~(COMMON_FLAGS | (needed & FI_TAGGED)))
		return -FI_EBADFLAGS;
	if (flags & FI_INJECT && request->payload.length > RS_INJECT_SIZE)
		return -FI_EMSGSIZE;

	/* A read takes nothing to its target. */
	if (request->kind == RS_REQUEST_READ)
		flags &= ~(FI_INJECT | FI_REMOTE_CQ_DATA);
	request->flags |= flags & TRANSMIT_FLAGS;
	return 0;
}

static int check_probe(const struct rs_receive_request *request, uint64_t flags)
{
	uint64_t probe = flags & PROBE_FLAGS;

	if (probe == FI_DISCARD || probe == PROBE_FLAGS)
		return -FI_EBADFLAGS;
	/* The context is all that ties a claim to its message. */
	return probe & FI_CLAIM && !request->context ? -FI_EINVAL : 0;
}

RS_WARM int rs_receive_admit(const struct rs_context *context, struct rs_receive_request *request,
			     uint64_t flags)
{
	bool tagged = request->kind == RS_REQUEST_TAGGED;
	uint64_t needed = FI_RECV | (tagged ? FI_TAGGED : FI_MSG);
	uint64_t special = tagged ? PROBE_FLAGS : FI_MULTI_RECV;

	if (!context->receiver || (context->caps & needed) != needed)
		return -FI_EOPNOTSUPP;
	if (!context->enabled)
		return -FI_EOPBADSTATE;
	if (flags & ~(COMMON_FLAGS | needed | special))
		return -FI_EBADFLAGS;
	if (flags & FI_MULTI_RECV && request->buffer.count != 1)
		return -FI_EINVAL;

	request->flags |= flags & (FI_COMPLETION | special);
	return check_probe(request, flags);
}

RS_WARM int rs_transmit_post(struct rs_handle *handle, struct rs_request *request, uint64_t flags)
{
	struct rs_context *context = handle->context;
	int error = rs_transmit_admit(context, request, flags);

	if (error)
		return error;
	rs_engine_enter(handle->engine);
	rs_engine_note_send(handle->engine, request->payload.length);
	if (rs_unlikely(flags & FI_TRIGGER))
		error = rs_pending_trigger(
			&(struct rs_action){ RS_ACTION_TRANSMIT, context, .transmit = *request });
	else
		error = rs_sender_post(&context->sender, request);
	rs_engine_note_post(handle->engine, request->payload.length + request->result.length);
	rs_engine_leave(handle->engine);
	return error;
}

RS_WARM int rs_receive_post(struct rs_handle *handle, struct rs_receive_request *request,
			    uint64_t flags)
{
	struct rs_context *context = handle->context;
	int error = rs_receive_admit(context, request, flags);

	if (error)
		return error;
	rs_engine_enter(handle->engine);
	if (rs_unlikely(flags & FI_TRIGGER))
		error = rs_pending_trigger(
			&(struct rs_action){ RS_ACTION_RECEIVE, context, .receive = *request });
	else
		error = rs_receiver_post(context->receiver, request);
	rs_engine_note_post(handle->engine, request->buffer.length);
	rs_engine_leave(handle->engine);
	return error;
}
