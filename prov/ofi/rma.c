/* rma.c: the calls of fi_rma(3). */
#include "ofi/rma.h"

#include "ofi/post.h"

int rs_rma_fill_ranges(struct rs_request *request, const struct fi_rma_iov *ranges, size_t count,
		       size_t length)
{
	if (count > RS_REMOTE_IOV_LIMIT || (count && !ranges))
		return -FI_EINVAL;
	request->range_count = rs_max(count, 1);
	request->ranges[0] = (struct rs_wire_range){ .length = 0 };
	for (size_t i = 0; i < count; i++) {
		if (ranges[i].len > length)
			return -FI_EINVAL;
		length -= ranges[i].len;
		request->ranges[i] = (struct rs_wire_range){
			.address = ranges[i].addr,
			.length = ranges[i].len,
			.key = ranges[i].key,
		};
	}
	return length ? -FI_EINVAL : 0;
}

int rs_rma_request(struct rs_request *request, enum rs_request_kind kind,
		   const struct fi_msg_rma *msg)
{
	struct rs_vector *local = kind == RS_REQUEST_READ ? &request->result : &request->payload;
	int error;

	rs_request_init(request, kind, msg->addr, msg->context, msg->data);
	error = rs_vector_fill(local, msg->msg_iov, msg->iov_count);
	if (error)
		return error;
	return rs_rma_fill_ranges(request, msg->rma_iov, msg->rma_iov_count, local->length);
}

static ssize_t post_msg(struct fid_ep *ep, enum rs_request_kind kind, const struct fi_msg_rma *msg,
			uint64_t flags)
{
	struct rs_handle *handle = rs_handle_of(ep);
	struct rs_request request;
	int error = msg ? rs_rma_request(&request, kind, msg) : -FI_EINVAL;

	return error ? error : rs_transmit_post(handle, &request, flags | handle->completion);
}

/* For the calls that name one range, as long as their buffers. */
static ssize_t post(struct fid_ep *ep, enum rs_request_kind kind, const struct iovec *iov,
		    size_t count, fi_addr_t peer, uint64_t address, uint64_t key, uint64_t data,
		    void *context, uint64_t flags)
{
	struct rs_request request;
	struct rs_vector *local = kind == RS_REQUEST_READ ? &request.result : &request.payload;
	int error;

	rs_request_init(&request, kind, peer, context, data);
	error = rs_vector_fill(local, iov, count);
	if (error)
		return error;
	request.range_count = 1;
	request.ranges[0] =
		(struct rs_wire_range){ .address = address, .length = local->length, .key = key };
	return rs_transmit_post(rs_handle_of(ep), &request, flags);
}

static ssize_t rma_readv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
			 fi_addr_t peer, uint64_t address, uint64_t key, void *context)
{
	return post(ep, RS_REQUEST_READ, iov, count, peer, address, key, 0, context,
		    rs_handle_of(ep)->transmit_flags);
}

static ssize_t rma_read(struct fid_ep *ep, void *buffer, size_t length, void *desc, fi_addr_t peer,
			uint64_t address, uint64_t key, void *context)
{
	return rma_readv(ep, &(struct iovec){ buffer, length }, NULL, 1, peer, address, key,
			 context);
}

static ssize_t rma_readmsg(struct fid_ep *ep, const struct fi_msg_rma *msg, uint64_t flags)
{
	return post_msg(ep, RS_REQUEST_READ, msg, flags);
}

static ssize_t write_one(struct fid_ep *ep, const void *buffer, size_t length, fi_addr_t peer,
			 uint64_t address, uint64_t key, uint64_t data, void *context,
			 uint64_t flags)
{
	return post(ep, RS_REQUEST_WRITE, &(struct iovec){ (void *)buffer, length }, 1, peer,
		    address, key, data, context, flags);
}

static ssize_t rma_write(struct fid_ep *ep, const void *buffer, size_t length, void *desc,
			 fi_addr_t peer, uint64_t address, uint64_t key, void *context)
{
	return write_one(ep, buffer, length, peer, address, key, 0, context,
			 rs_handle_of(ep)->transmit_flags);
}

static ssize_t rma_writev(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
			  fi_addr_t peer, uint64_t address, uint64_t key, void *context)
{
	return post(ep, RS_REQUEST_WRITE, iov, count, peer, address, key, 0, context,
		    rs_handle_of(ep)->transmit_flags);
}

static ssize_t rma_writemsg(struct fid_ep *ep, const struct fi_msg_rma *msg, uint64_t flags)
{
	return post_msg(ep, RS_REQUEST_WRITE, msg, flags);
}

static ssize_t rma_inject(struct fid_ep *ep, const void *buffer, size_t length, fi_addr_t peer,
			  uint64_t address, uint64_t key)
{
	return write_one(ep, buffer, length, peer, address, key, 0, NULL, FI_INJECT);
}

static ssize_t rma_writedata(struct fid_ep *ep, const void *buffer, size_t length, void *desc,
			     uint64_t data, fi_addr_t peer, uint64_t address, uint64_t key,
			     void *context)
{
	return write_one(ep, buffer, length, peer, address, key, data, context,
			 rs_handle_of(ep)->transmit_flags | FI_REMOTE_CQ_DATA);
}

static ssize_t rma_injectdata(struct fid_ep *ep, const void *buffer, size_t length, uint64_t data,
			      fi_addr_t peer, uint64_t address, uint64_t key)
{
	return write_one(ep, buffer, length, peer, address, key, data, NULL,
			 FI_INJECT | FI_REMOTE_CQ_DATA);
}

struct fi_ops_rma rs_rma_ops = {
	.size = sizeof(struct fi_ops_rma),
	.read = rma_read,
	.readv = rma_readv,
	.readmsg = rma_readmsg,
	.write = rma_write,
	.writev = rma_writev,
	.writemsg = rma_writemsg,
	.inject = rma_inject,
	.writedata = rma_writedata,
	.injectdata = rma_injectdata,
};
