/* atomic.c: the calls of fi_atomic(3). */
#include "ofi/atomic.h"

#include "mem/arithmetic.h"
#include "ofi/post.h"
#include "ofi/rma.h"

static int count_limit(enum rs_atomic_kind kind, enum fi_datatype datatype, enum fi_op op,
		       size_t *count)
{
	if (!rs_atomic_valid(kind, datatype, op))
		return -FI_EOPNOTSUPP;
	if (count)
		*count = RS_ATOMIC_SIZE / rs_atomic_size(datatype);
	return 0;
}

int rs_atomic_query(struct fid_domain *domain, enum fi_datatype datatype, enum fi_op op,
		    struct fi_atomic_attr *attr, uint64_t flags)
{
	enum rs_atomic_kind kind = RS_ATOMIC_PLAIN;
	int error;

	if (flags & FI_TAGGED)
		return -FI_EOPNOTSUPP;
	if (flags == FI_FETCH_ATOMIC)
		kind = RS_ATOMIC_FETCH;
	else if (flags == FI_COMPARE_ATOMIC)
		kind = RS_ATOMIC_COMPARE;
	else if (flags)
		return -FI_EBADFLAGS;

	error = count_limit(kind, datatype, op, attr ? &attr->count : NULL);
	if (!error && attr)
		attr->size = rs_atomic_size(datatype);
	return error;
}

/* A count that is too large stays so, and never wraps around. */
static size_t in_bytes(size_t count, size_t size)
{
	return rs_min(count, RS_ATOMIC_SIZE + 1) * size;
}

static int fill_vector(struct rs_vector *vector, const struct fi_ioc *ioc, size_t count,
		       size_t size)
{
	struct iovec iov[RS_IOV_LIMIT];
	int error;

	if (count > RS_IOV_LIMIT || (count && !ioc))
		return -FI_EINVAL;
	for (size_t i = 0; i < count; i++)
		iov[i] = (struct iovec){ ioc[i].addr, in_bytes(ioc[i].count, size) };
	error = rs_vector_fill(vector, iov, count);
	return !error && vector->length > RS_ATOMIC_SIZE ? -FI_EMSGSIZE : error;
}

static size_t length_of(const struct rs_request *request)
{
	return request->operation == FI_ATOMIC_READ ? request->result.length
						    : request->payload.length;
}

/* All of the request but its ranges. */
static int fill_local(struct rs_request *request, const struct fi_msg_atomic *msg,
		      const struct fi_msg_fetch *fetch, const struct fi_msg_compare *compare)
{
	static const enum rs_request_kind request_kinds[] = {
		[RS_ATOMIC_PLAIN] = RS_REQUEST_ATOMIC,
		[RS_ATOMIC_FETCH] = RS_REQUEST_FETCH,
		[RS_ATOMIC_COMPARE] = RS_REQUEST_COMPARE,
	};
	enum rs_atomic_kind kind = fetch ? RS_ATOMIC_FETCH : RS_ATOMIC_PLAIN;
	size_t size = rs_atomic_size(msg->datatype);
	int error = 0;

	if (compare)
		kind = RS_ATOMIC_COMPARE;
	if (!rs_atomic_valid(kind, msg->datatype, msg->op))
		return -FI_EOPNOTSUPP;
	rs_request_init(request, request_kinds[kind], msg->addr, msg->context, msg->data);
	request->datatype = msg->datatype;
	request->operation = msg->op;

	if (msg->op != FI_ATOMIC_READ)
		error = fill_vector(&request->payload, msg->msg_iov, msg->iov_count, size);
	if (!error && fetch)
		error = fill_vector(&request->result, fetch->msg_iov, fetch->iov_count, size);
	if (!error && compare)
		error = fill_vector(&request->compare, compare->msg_iov, compare->iov_count, size);
	if (error)
		return error;
	if ((fetch && request->result.length != length_of(request)) ||
	    (compare && request->compare.length != length_of(request)))
		return -FI_EINVAL;
	return 0;
}

int rs_atomic_request(struct rs_request *request, const struct fi_msg_atomic *msg,
		      const struct fi_msg_fetch *fetch, const struct fi_msg_compare *compare)
{
	const struct fi_rma_ioc *ioc = msg->rma_iov;
	struct fi_rma_iov ranges[RS_REMOTE_IOV_LIMIT];
	size_t size = rs_atomic_size(msg->datatype);
	size_t count = msg->rma_iov_count;
	int error = fill_local(request, msg, fetch, compare);

	if (error)
		return error;
	if (count > RS_REMOTE_IOV_LIMIT || (count && !ioc))
		return -FI_EINVAL;
	for (size_t i = 0; i < count; i++)
		ranges[i] = (struct fi_rma_iov){ ioc[i].addr, in_bytes(ioc[i].count, size),
						 ioc[i].key };
	return rs_rma_fill_ranges(request, ranges, count, length_of(request));
}

static ssize_t post_msg(struct fid_ep *ep, const struct fi_msg_atomic *msg,
			const struct fi_msg_fetch *fetch, const struct fi_msg_compare *compare,
			uint64_t flags)
{
	struct rs_handle *handle = rs_handle_of(ep);
	struct rs_request request;
	int error = msg ? rs_atomic_request(&request, msg, fetch, compare) : -FI_EINVAL;

	return error ? error : rs_transmit_post(handle, &request, flags | handle->completion);
}

/* For the calls that name one range, as long as their buffers. */
static ssize_t post(struct fid_ep *ep, const struct fi_ioc *operands, size_t count,
		    const struct fi_msg_fetch *fetch, const struct fi_msg_compare *compare,
		    fi_addr_t peer, uint64_t address, uint64_t key, enum fi_datatype datatype,
		    enum fi_op op, void *context, uint64_t flags)
{
	const struct fi_msg_atomic msg = {
		.msg_iov = operands,
		.iov_count = count,
		.addr = peer,
		.datatype = datatype,
		.op = op,
		.context = context,
	};
	struct rs_request request;
	int error = fill_local(&request, &msg, fetch, compare);

	if (error)
		return error;
	request.range_count = 1;
	request.ranges[0] = (struct rs_wire_range){ address, length_of(&request), key };
	return rs_transmit_post(rs_handle_of(ep), &request, flags);
}

static ssize_t plain_vector(struct fid_ep *ep, const struct fi_ioc *operands, void **desc,
			    size_t count, fi_addr_t peer, uint64_t address, uint64_t key,
			    enum fi_datatype datatype, enum fi_op op, void *context)
{
	return post(ep, operands, count, NULL, NULL, peer, address, key, datatype, op, context,
		    rs_handle_of(ep)->transmit_flags);
}

static ssize_t plain_one(struct fid_ep *ep, const void *operand, size_t count, void *desc,
			 fi_addr_t peer, uint64_t address, uint64_t key, enum fi_datatype datatype,
			 enum fi_op op, void *context)
{
	return plain_vector(ep, &(struct fi_ioc){ (void *)operand, count }, NULL, 1, peer, address,
			    key, datatype, op, context);
}

static ssize_t plain_msg(struct fid_ep *ep, const struct fi_msg_atomic *msg, uint64_t flags)
{
	return post_msg(ep, msg, NULL, NULL, flags);
}

static ssize_t plain_inject(struct fid_ep *ep, const void *operand, size_t count, fi_addr_t peer,
			    uint64_t address, uint64_t key, enum fi_datatype datatype,
			    enum fi_op op)
{
	return post(ep, &(struct fi_ioc){ (void *)operand, count }, 1, NULL, NULL, peer, address,
		    key, datatype, op, NULL, FI_INJECT);
}

static ssize_t fetch_vector(struct fid_ep *ep, const struct fi_ioc *operands, void **desc,
			    size_t count, struct fi_ioc *results, void **result_desc,
			    size_t result_count, fi_addr_t peer, uint64_t address, uint64_t key,
			    enum fi_datatype datatype, enum fi_op op, void *context)
{
	return post(ep, operands, count, &(struct fi_msg_fetch){ results, NULL, result_count },
		    NULL, peer, address, key, datatype, op, context,
		    rs_handle_of(ep)->transmit_flags);
}

static ssize_t fetch_one(struct fid_ep *ep, const void *operand, size_t count, void *desc,
			 void *result, void *result_desc, fi_addr_t peer, uint64_t address,
			 uint64_t key, enum fi_datatype datatype, enum fi_op op, void *context)
{
	return fetch_vector(ep, &(struct fi_ioc){ (void *)operand, count }, NULL, 1,
			    &(struct fi_ioc){ result, count }, NULL, 1, peer, address, key,
			    datatype, op, context);
}

static ssize_t fetch_msg(struct fid_ep *ep, const struct fi_msg_atomic *msg, struct fi_ioc *results,
			 void **result_desc, size_t result_count, uint64_t flags)
{
	return post_msg(ep, msg, &(struct fi_msg_fetch){ results, NULL, result_count }, NULL,
			flags);
}

static ssize_t compare_vector(struct fid_ep *ep, const struct fi_ioc *operands, void **desc,
			      size_t count, const struct fi_ioc *compares, void **compare_desc,
			      size_t compare_count, struct fi_ioc *results, void **result_desc,
			      size_t result_count, fi_addr_t peer, uint64_t address, uint64_t key,
			      enum fi_datatype datatype, enum fi_op op, void *context)
{
	const struct fi_msg_compare compare = { compares, NULL, compare_count };
	const struct fi_msg_fetch fetch = { results, NULL, result_count };

	return post(ep, operands, count, &fetch, &compare, peer, address, key, datatype, op,
		    context, rs_handle_of(ep)->transmit_flags);
}

static ssize_t compare_one(struct fid_ep *ep, const void *operand, size_t count, void *desc,
			   const void *compare, void *compare_desc, void *result, void *result_desc,
			   fi_addr_t peer, uint64_t address, uint64_t key,
			   enum fi_datatype datatype, enum fi_op op, void *context)
{
	return compare_vector(ep, &(struct fi_ioc){ (void *)operand, count }, NULL, 1,
			      &(struct fi_ioc){ (void *)compare, count }, NULL, 1,
			      &(struct fi_ioc){ result, count }, NULL, 1, peer, address, key,
			      datatype, op, context);
}

static ssize_t compare_msg(struct fid_ep *ep, const struct fi_msg_atomic *msg,
			   const struct fi_ioc *compares, void **compare_desc, size_t compare_count,
			   struct fi_ioc *results, void **result_desc, size_t result_count,
			   uint64_t flags)
{
	return post_msg(ep, msg, &(struct fi_msg_fetch){ results, NULL, result_count },
			&(struct fi_msg_compare){ compares, NULL, compare_count }, flags);
}

static int plain_valid(struct fid_ep *ep, enum fi_datatype datatype, enum fi_op op, size_t *count)
{
	return count_limit(RS_ATOMIC_PLAIN, datatype, op, count);
}

static int fetch_valid(struct fid_ep *ep, enum fi_datatype datatype, enum fi_op op, size_t *count)
{
	return count_limit(RS_ATOMIC_FETCH, datatype, op, count);
}

static int compare_valid(struct fid_ep *ep, enum fi_datatype datatype, enum fi_op op, size_t *count)
{
	return count_limit(RS_ATOMIC_COMPARE, datatype, op, count);
}

struct fi_ops_atomic rs_atomic_ops = {
	.size = sizeof(struct fi_ops_atomic),
	.write = plain_one,
	.writev = plain_vector,
	.writemsg = plain_msg,
	.inject = plain_inject,
	.readwrite = fetch_one,
	.readwritev = fetch_vector,
	.readwritemsg = fetch_msg,
	.compwrite = compare_one,
	.compwritev = compare_vector,
	.compwritemsg = compare_msg,
	.writevalid = plain_valid,
	.readwritevalid = fetch_valid,
	.compwritevalid = compare_valid,
};
