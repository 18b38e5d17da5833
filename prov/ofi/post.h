/* post.h: checks a request against its context, and starts it or leaves it to a trigger. */
#ifndef RS_OFI_POST_H
#define RS_OFI_POST_H

#include "ofi/context.h"

/* Copies and checks a caller's list. Returns -FI_EINVAL or -FI_EMSGSIZE. */
int rs_vector_fill(struct rs_vector *vector, const struct iovec *iov, size_t count);

/* Begins a request with empty vectors, no range and no flag. */
static inline void rs_request_init(struct rs_request *request, enum rs_request_kind kind,
				   fi_addr_t address, void *context, uint64_t data)
{
	request->kind = kind;
	request->flags = 0;
	request->address = address;
	request->context = context;
	request->counter = NULL;
	request->tag = 0;
	request->data = data;
	request->payload.count = request->payload.length = 0;
	request->result.count = request->result.length = 0;
	request->compare.count = request->compare.length = 0;
	request->range_count = 0;
	request->datatype = request->operation = 0;
}

/*
 * Each checks the context's state and capabilities and the caller's @flags, and adds to the request
 * those that bear on it. FI_TRIGGER is the caller's to heed.
 */
int rs_transmit_admit(const struct rs_context *context, struct rs_request *request, uint64_t flags);
int rs_receive_admit(const struct rs_context *context, struct rs_receive_request *request,
		     uint64_t flags);

/* Each admits the request, and then takes the lock to start it or to arm its trigger. */
int rs_transmit_post(struct rs_handle *handle, struct rs_request *request, uint64_t flags);
int rs_receive_post(struct rs_handle *handle, struct rs_receive_request *request, uint64_t flags);

#endif
