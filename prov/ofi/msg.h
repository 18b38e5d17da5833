/* msg.h: the calls of fi_msg(3) and fi_tagged(3). */
#ifndef RS_OFI_MSG_H
#define RS_OFI_MSG_H

#include <rdma/fi_tagged.h>

#include "xfer/request.h"

extern struct fi_ops_msg rs_msg_ops;
extern struct fi_ops_tagged rs_tagged_ops;

/* An untagged message is handled as a tagged one whose tag is 0. */
static inline struct fi_msg_tagged rs_msg_widen(const struct fi_msg *msg)
{
	return (struct fi_msg_tagged){
		.msg_iov = msg->msg_iov,
		.iov_count = msg->iov_count,
		.addr = msg->addr,
		.context = msg->context,
		.data = msg->data,
	};
}

/* Each checks @msg and makes a request of it, with no flag yet. */
int rs_send_request(struct rs_request *request, enum rs_request_kind kind,
		    const struct fi_msg_tagged *msg);
int rs_receive_request(struct rs_receive_request *request, enum rs_request_kind kind,
		       const struct fi_msg_tagged *msg, uint64_t flags);

/* As fi_ext_ripstop.h describes them. */
ssize_t rs_send_invalidate(struct fid_ep *ep, const struct fi_msg *msg, uint64_t key,
			   uint64_t flags);
ssize_t rs_tsend_invalidate(struct fid_ep *ep, const struct fi_msg_tagged *msg, uint64_t key,
			    uint64_t flags);

#endif
