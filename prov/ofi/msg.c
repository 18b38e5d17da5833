/* msg.c: the calls of fi_msg(3) and fi_tagged(3). Here a @family is FI_MSG or FI_TAGGED. */
#include "ofi/msg.h"

#include "ofi/post.h"
#include "xfer/expect.h"
#include "xfer/send.h"

RS_INLINE enum rs_request_kind kind_of(uint64_t family)
{
	return family == FI_TAGGED ? RS_REQUEST_TAGGED : RS_REQUEST_MESSAGE;
}

int rs_send_request(struct rs_request *request, enum rs_request_kind kind,
		    const struct fi_msg_tagged *msg)
{
	rs_request_init(request, kind, msg->addr, msg->context, msg->data);
	request->tag = msg->tag;
	return rs_vector_fill(&request->payload, msg->msg_iov, msg->iov_count);
}

int rs_receive_request(struct rs_receive_request *request, enum rs_request_kind kind,
		       const struct fi_msg_tagged *msg, uint64_t flags)
{
	request->kind = kind;
	request->flags = 0;
	request->address = msg->addr;
	request->context = msg->context;
	request->counter = NULL;
	request->tag = msg->tag;
	request->ignore = msg->ignore;
	/* A peek and a discard move no data, so their list may hold anything. */
	return rs_vector_fill(&request->buffer, msg->msg_iov,
			      flags & (FI_PEEK | FI_DISCARD) ? 0 : msg->iov_count);
}

static ssize_t send_any(struct rs_handle *handle, uint64_t family, const struct fi_msg_tagged *msg,
			uint64_t flags)
{
	struct rs_request request;
	int error = rs_send_request(&request, kind_of(family), msg);

	return error ? error : rs_transmit_post(handle, &request, flags);
}

/* Apart, so that the short way builds nothing on the stack. */
static RS_WARM RS_NOINLINE ssize_t send_slowly(struct rs_handle *handle, uint64_t family,
					       const void *buffer, size_t length, fi_addr_t address,
					       uint64_t tag, uint64_t data, void *context,
					       uint64_t flags)
{
	const struct iovec iov = { (void *)buffer, length };
	const struct fi_msg_tagged msg = { &iov, NULL, 1, address, tag, 0, context, data };

	return send_any(handle, family, &msg, flags);
}

/* @quick: the state, the capabilities and @flags all allow the short way. */
RS_INLINE ssize_t send_one(struct rs_handle *handle, uint64_t family, bool quick,
			   const void *buffer, size_t length, fi_addr_t address, uint64_t tag,
			   uint64_t data, void *context, uint64_t flags)
{
	if (rs_likely(quick && (buffer || !length))) {
		struct rs_engine *engine = handle->engine;
		bool sent;

		rs_engine_enter(engine);
		sent = rs_sender_try_send(&handle->context->sender, buffer, length, address, tag,
					  data, context, flags | (family & FI_TAGGED));
		rs_engine_leave(engine);
		if (rs_likely(sent))
			return 0;
	}
	return send_slowly(handle, family, buffer, length, address, tag, data, context, flags);
}

/* Here and in the next, @with_data is FI_REMOTE_CQ_DATA or 0. */
RS_INLINE ssize_t send_plain(struct fid_ep *ep, uint64_t family, const void *buffer, size_t length,
			     fi_addr_t address, uint64_t tag, uint64_t with_data, uint64_t data,
			     void *context)
{
	struct rs_handle *handle = rs_handle_of(ep);

	return send_one(handle, family, handle->quick_sends & family, buffer, length, address, tag,
			data, context, handle->transmit_flags | with_data);
}

RS_INLINE ssize_t inject_any(struct fid_ep *ep, uint64_t family, const void *buffer, size_t length,
			     fi_addr_t address, uint64_t tag, uint64_t with_data, uint64_t data)
{
	struct rs_handle *handle = rs_handle_of(ep);

	return send_one(handle, family, handle->sends & family && length <= RS_INJECT_SIZE, buffer,
			length, address, tag, data, NULL, FI_INJECT | with_data);
}

/* The shortest way of all. Where it returns false it has done nothing. */
RS_INLINE bool inject_short(struct fid_ep *ep, uint64_t family, const void *buffer, size_t length,
			    fi_addr_t address, uint64_t tag, uint64_t with_data, uint64_t data)
{
	struct rs_handle *handle = rs_handle_of(ep);
	struct rs_lock *lock = &handle->engine->lock;
	bool sent;

	if (rs_unlikely(!(handle->short_injects & family) || length > RS_SHORT_PAYLOAD ||
			(!buffer && length) || !rs_lock_try_enter(lock)))
		return false;
	sent = rs_sender_try_inject(&handle->context->sender, buffer, length, address, tag, data,
				    family | with_data);
	rs_lock_leave_biased(lock);
	return sent;
}

static ssize_t send_list(struct rs_handle *handle, uint64_t family, const struct fi_msg_tagged *msg,
			 uint64_t flags)
{
	const struct iovec *iov = msg->msg_iov;
	uint64_t quick_flags = RS_QUICK_SEND_FLAGS | FI_REMOTE_CQ_DATA;

	flags |= handle->completion;
	if (msg->iov_count != 1 || !iov)
		return send_any(handle, family, msg, flags);
	if (iov->iov_len <= RS_INJECT_SIZE)
		quick_flags |= FI_INJECT;
	return send_one(handle, family, handle->sends & family && !(flags & ~quick_flags),
			iov->iov_base, iov->iov_len, msg->addr, msg->tag, msg->data, msg->context,
			flags);
}

static ssize_t send_vector(struct fid_ep *ep, uint64_t family, const struct iovec *iov,
			   size_t count, fi_addr_t address, uint64_t tag, void *context)
{
	const struct fi_msg_tagged msg = { iov, NULL, count, address, tag, 0, context, 0 };

	return send_list(rs_handle_of(ep), family, &msg, rs_handle_of(ep)->transmit_flags);
}

static ssize_t send_invalidating(struct fid_ep *ep, uint64_t family,
				 const struct fi_msg_tagged *msg, uint64_t key, uint64_t flags)
{
	/* Unlike a slot, this can be handed any provider's endpoint. */
	struct rs_handle *handle = ep ? rs_handle_find(&ep->fid) : NULL;
	struct rs_request request;
	int error;

	if (!handle || !msg)
		return -FI_EINVAL;
	if (flags & FI_REMOTE_CQ_DATA)
		return -FI_EBADFLAGS;
	error = rs_send_request(&request, kind_of(family), msg);
	if (error)
		return error;
	request.flags = RS_INVALIDATE;
	request.data = key;
	return rs_transmit_post(handle, &request, flags | handle->completion);
}

static ssize_t receive_list(struct rs_handle *handle, uint64_t family,
			    const struct fi_msg_tagged *msg, uint64_t flags)
{
	struct rs_receive_request request;
	int error = rs_receive_request(&request, kind_of(family), msg, flags);

	return error ? error : rs_receive_post(handle, &request, flags);
}

static ssize_t receive_vector(struct fid_ep *ep, uint64_t family, const struct iovec *iov,
			      size_t count, fi_addr_t address, uint64_t tag, uint64_t ignore,
			      void *context)
{
	const struct fi_msg_tagged msg = { iov, NULL, count, address, tag, ignore, context, 0 };
	uint64_t flags = rs_handle_of(ep)->receive_defaults;

	/* As a default, it is meant for the untagged receives alone. */
	if (family == FI_TAGGED)
		flags &= ~FI_MULTI_RECV;
	return receive_list(rs_handle_of(ep), family, &msg, flags);
}

RS_INLINE struct rs_plain_receive describe_receive(const struct rs_handle *handle, uint64_t family,
						   void *buffer, size_t length, fi_addr_t address,
						   uint64_t tag, uint64_t ignore, void *context)
{
	return (struct rs_plain_receive){
		.tagged = family == FI_TAGGED,
		.buffer = buffer,
		.length = length,
		.address = address,
		.tag = tag,
		.ignore = ignore,
		.context = context,
		.flags = handle->receive_defaults | family,
	};
}

static RS_HOT RS_NOINLINE ssize_t receive_slowly(struct fid_ep *ep, void *buffer, size_t length,
						 uint64_t family, fi_addr_t address, uint64_t tag,
						 uint64_t ignore, void *context)
{
	/* Upstream's fi_shared_ctx awaits empty messages with a length and no buffer. */
	const struct iovec iov = { buffer, buffer ? length : 0 };
	const struct rs_handle *handle = rs_handle_of(ep);

	if (handle->quick_receives & family && length < RS_LONG_TRANSFER) {
		const struct rs_plain_receive plain = describe_receive(
			handle, family, buffer, iov.iov_len, address, tag, ignore, context);
		bool done;

		rs_engine_enter(handle->engine);
		done = rs_receiver_try_match(handle->receiver, &plain);
		rs_engine_leave(handle->engine);
		if (done)
			return 0;
	}
	return receive_vector(ep, family, &iov, 1, address, tag, ignore, context);
}

RS_INLINE ssize_t receive_plain(struct fid_ep *ep, uint64_t family, void *buffer, size_t length,
				fi_addr_t address, uint64_t tag, uint64_t ignore, void *context)
{
	const struct rs_handle *handle = rs_handle_of(ep);
	struct rs_engine *engine = handle->engine;

	if (rs_likely(handle->quick_receives & family && (buffer || !length) &&
		      length < RS_LONG_TRANSFER && rs_lock_try_enter(&engine->lock))) {
		const struct rs_plain_receive plain = describe_receive(
			handle, family, buffer, length, address, tag, ignore, context);
		bool posted = rs_receiver_try_post(handle->receiver, &plain);

		rs_lock_leave_biased(&engine->lock);
		if (rs_likely(posted))
			return 0;
	}
	return receive_slowly(ep, buffer, length, family, address, tag, ignore, context);
}

static ssize_t msg_recv(struct fid_ep *ep, void *buffer, size_t length, void *desc,
			fi_addr_t source, void *context)
{
	return receive_plain(ep, FI_MSG, buffer, length, source, 0, 0, context);
}

static ssize_t msg_recvv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
			 fi_addr_t source, void *context)
{
	return receive_vector(ep, FI_MSG, iov, count, source, 0, 0, context);
}

static ssize_t msg_recvmsg(struct fid_ep *ep, const struct fi_msg *msg, uint64_t flags)
{
	struct fi_msg_tagged wide;

	if (!msg)
		return -FI_EINVAL;
	wide = rs_msg_widen(msg);
	return receive_list(rs_handle_of(ep), FI_MSG, &wide, flags);
}

static ssize_t msg_send(struct fid_ep *ep, const void *buffer, size_t length, void *desc,
			fi_addr_t peer, void *context)
{
	return send_plain(ep, FI_MSG, buffer, length, peer, 0, 0, 0, context);
}

static ssize_t msg_sendv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
			 fi_addr_t peer, void *context)
{
	return send_vector(ep, FI_MSG, iov, count, peer, 0, context);
}

static ssize_t msg_sendmsg(struct fid_ep *ep, const struct fi_msg *msg, uint64_t flags)
{
	struct fi_msg_tagged wide;

	if (!msg)
		return -FI_EINVAL;
	wide = rs_msg_widen(msg);
	return send_list(rs_handle_of(ep), FI_MSG, &wide, flags);
}

static ssize_t msg_inject(struct fid_ep *ep, const void *buffer, size_t length, fi_addr_t peer)
{
	return inject_any(ep, FI_MSG, buffer, length, peer, 0, 0, 0);
}

static ssize_t msg_senddata(struct fid_ep *ep, const void *buffer, size_t length, void *desc,
			    uint64_t data, fi_addr_t peer, void *context)
{
	return send_plain(ep, FI_MSG, buffer, length, peer, 0, FI_REMOTE_CQ_DATA, data, context);
}

static ssize_t msg_injectdata(struct fid_ep *ep, const void *buffer, size_t length, uint64_t data,
			      fi_addr_t peer)
{
	return inject_any(ep, FI_MSG, buffer, length, peer, 0, FI_REMOTE_CQ_DATA, data);
}

ssize_t rs_send_invalidate(struct fid_ep *ep, const struct fi_msg *msg, uint64_t key,
			   uint64_t flags)
{
	struct fi_msg_tagged wide;

	if (!msg)
		return -FI_EINVAL;
	wide = rs_msg_widen(msg);
	return send_invalidating(ep, FI_MSG, &wide, key, flags);
}

struct fi_ops_msg rs_msg_ops = {
	.size = sizeof(struct fi_ops_msg),
	.recv = msg_recv,
	.recvv = msg_recvv,
	.recvmsg = msg_recvmsg,
	.send = msg_send,
	.sendv = msg_sendv,
	.sendmsg = msg_sendmsg,
	.inject = msg_inject,
	.senddata = msg_senddata,
	.injectdata = msg_injectdata,
};

static RS_HOT ssize_t tagged_recv(struct fid_ep *ep, void *buffer, size_t length, void *desc,
				  fi_addr_t source, uint64_t tag, uint64_t ignore, void *context)
{
	return receive_plain(ep, FI_TAGGED, buffer, length, source, tag, ignore, context);
}

static ssize_t tagged_recvv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
			    fi_addr_t source, uint64_t tag, uint64_t ignore, void *context)
{
	return receive_vector(ep, FI_TAGGED, iov, count, source, tag, ignore, context);
}

static ssize_t tagged_recvmsg(struct fid_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags)
{
	return msg ? receive_list(rs_handle_of(ep), FI_TAGGED, msg, flags) : -FI_EINVAL;
}

static ssize_t tagged_send(struct fid_ep *ep, const void *buffer, size_t length, void *desc,
			   fi_addr_t peer, uint64_t tag, void *context)
{
	return send_plain(ep, FI_TAGGED, buffer, length, peer, tag, 0, 0, context);
}

static ssize_t tagged_sendv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
			    fi_addr_t peer, uint64_t tag, void *context)
{
	return send_vector(ep, FI_TAGGED, iov, count, peer, tag, context);
}

static ssize_t tagged_sendmsg(struct fid_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags)
{
	return msg ? send_list(rs_handle_of(ep), FI_TAGGED, msg, flags) : -FI_EINVAL;
}

static RS_NOINLINE ssize_t tagged_inject_any(struct fid_ep *ep, const void *buffer, size_t length,
					     fi_addr_t peer, uint64_t tag)
{
	return inject_any(ep, FI_TAGGED, buffer, length, peer, tag, 0, 0);
}

static ssize_t tagged_inject(struct fid_ep *ep, const void *buffer, size_t length, fi_addr_t peer,
			     uint64_t tag)
{
	if (rs_likely(inject_short(ep, FI_TAGGED, buffer, length, peer, tag, 0, 0)))
		return 0;
	return tagged_inject_any(ep, buffer, length, peer, tag);
}

static RS_WARM ssize_t tagged_senddata(struct fid_ep *ep, const void *buffer, size_t length,
				       void *desc, uint64_t data, fi_addr_t peer, uint64_t tag,
				       void *context)
{
	return send_plain(ep, FI_TAGGED, buffer, length, peer, tag, FI_REMOTE_CQ_DATA, data,
			  context);
}

static RS_HOT RS_NOINLINE ssize_t tagged_injectdata_any(struct fid_ep *ep, const void *buffer,
							size_t length, uint64_t data,
							fi_addr_t peer, uint64_t tag)
{
	return inject_any(ep, FI_TAGGED, buffer, length, peer, tag, FI_REMOTE_CQ_DATA, data);
}

static RS_HOT ssize_t tagged_injectdata(struct fid_ep *ep, const void *buffer, size_t length,
					uint64_t data, fi_addr_t peer, uint64_t tag)
{
	if (rs_likely(inject_short(ep, FI_TAGGED, buffer, length, peer, tag, FI_REMOTE_CQ_DATA,
				   data)))
		return 0;
	return tagged_injectdata_any(ep, buffer, length, data, peer, tag);
}

ssize_t rs_tsend_invalidate(struct fid_ep *ep, const struct fi_msg_tagged *msg, uint64_t key,
			    uint64_t flags)
{
	return send_invalidating(ep, FI_TAGGED, msg, key, flags);
}

struct fi_ops_tagged rs_tagged_ops = {
	.size = sizeof(struct fi_ops_tagged),
	.recv = tagged_recv,
	.recvv = tagged_recvv,
	.recvmsg = tagged_recvmsg,
	.send = tagged_send,
	.sendv = tagged_sendv,
	.sendmsg = tagged_sendmsg,
	.inject = tagged_inject,
	.senddata = tagged_senddata,
	.injectdata = tagged_injectdata,
};
