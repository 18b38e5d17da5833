/* request.h: an operation, as the caller asks for it. */
#ifndef RS_XFER_REQUEST_H
#define RS_XFER_REQUEST_H

#include <rdma/fabric.h>

#include "channel/wire.h"

#define RS_IOV_LIMIT 4
#define RS_MESSAGE_LIMIT (UINT64_C(1) << 48)

/* Operations that may wait for one peer before a post gives -FI_EAGAIN. */
#define RS_BACKLOG_LIMIT 1024

/* Flags beside libfabric's. */
#define RS_INVALIDATE (UINT64_C(1) << 61)  /* a send whose data is the key of a window */
#define RS_OWN_COUNTER (UINT64_C(1) << 62) /* it counts only on its own counter, if any */

struct rs_counter;

enum rs_request_kind {
	RS_REQUEST_MESSAGE,
	RS_REQUEST_TAGGED,
	RS_REQUEST_WRITE,
	RS_REQUEST_READ,
	RS_REQUEST_ATOMIC,
	RS_REQUEST_FETCH,
	RS_REQUEST_COMPARE,
};

struct rs_vector {
	size_t count;
	size_t length; /* of all its stretches */
	struct iovec iov[RS_IOV_LIMIT];
};

/*
 * A plain value, which its maker has checked: lengths agree and are within the limits, and an
 * atomic is valid. Of the fields below @payload, a message needs none set.
 */
struct rs_request {
	enum rs_request_kind kind;
	/*
	 * FI_COMPLETION if a success is to be reported; FI_INJECT, FI_REMOTE_CQ_DATA, FI_FENCE,
	 * FI_MORE; a completion level; RS_INVALIDATE, RS_OWN_COUNTER.
	 */
	uint64_t flags;
	fi_addr_t address;
	void *context;
	struct rs_counter *counter; /* under RS_OWN_COUNTER */
	uint64_t tag;
	uint64_t data;
	struct rs_vector payload; /* empty for a read, and for FI_ATOMIC_READ */

	struct rs_vector result; /* of a read, fetch or compare; otherwise empty */
	struct rs_vector compare;
	size_t range_count;
	struct rs_wire_range ranges[RS_REMOTE_IOV_LIMIT]; /* lengths in bytes */
	uint8_t datatype;
	uint8_t operation;
};

struct rs_receive_request {
	enum rs_request_kind kind; /* a message, or a tagged one */
	/*
	 * FI_COMPLETION, which matters under selective completion; FI_MULTI_RECV, with one stretch;
	 * FI_PEEK, FI_CLAIM and FI_DISCARD; RS_OWN_COUNTER.
	 */
	uint64_t flags;
	fi_addr_t address; /* ignored unless the receiver is directed */
	void *context;
	struct rs_counter *counter; /* under RS_OWN_COUNTER */
	uint64_t tag;		    /* both 0 for an untagged one */
	uint64_t ignore;
	struct rs_vector buffer;
};

static inline struct rs_buffer rs_vector_buffer(const struct rs_vector *vector)
{
	return (struct rs_buffer){ .iov = vector->iov, .count = vector->count };
}

/* The capabilities that a kind of request needs, which are also the flags of its completion. */
static inline uint64_t rs_request_caps(enum rs_request_kind kind)
{
	static const uint64_t caps[] = {
		[RS_REQUEST_MESSAGE] = FI_MSG | FI_SEND,
		[RS_REQUEST_TAGGED] = FI_TAGGED | FI_SEND,
		[RS_REQUEST_WRITE] = FI_RMA | FI_WRITE,
		[RS_REQUEST_READ] = FI_RMA | FI_READ,
		[RS_REQUEST_ATOMIC] = FI_ATOMIC | FI_WRITE,
		[RS_REQUEST_FETCH] = FI_ATOMIC | FI_READ,
		[RS_REQUEST_COMPARE] = FI_ATOMIC | FI_READ,
	};

	return caps[kind];
}

#endif
