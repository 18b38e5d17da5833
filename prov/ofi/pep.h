/* pep.h: passive endpoints, and the requests to connect that they take. */
#ifndef RS_OFI_PEP_H
#define RS_OFI_PEP_H

#include <rdma/fi_endpoint.h>

#include "channel/knock.h"

struct rs_connreq;
struct rs_source;

/* What an active endpoint takes from the handle in its fi_info. */
struct rs_origin {
	struct rs_name name;	    /* of the passive endpoint */
	struct rs_ip ip;	    /* that it is restricted to, or the unspecified one */
	struct rs_connreq *connreq; /* NULL if the handle is the passive endpoint itself */
};

/* Every call here is made with no engine's lock held. */
int rs_pep_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_pep **pep,
		void *context);

/* NULL if @fid is no passive endpoint. */
struct rs_source *rs_pep_source(struct fid *fid);

/* Slots of struct fi_ops_cm: all but a passive endpoint answer -FI_ENOSYS. */
int rs_pep_listen(struct fid_pep *pep);
int rs_pep_reject(struct fid_pep *pep, fid_t handle, const void *data, size_t length);

/*
 * Returns -FI_EINVAL unless @handle is an open passive endpoint, or a request that is unanswered
 * and unclaimed. A claimed request lasts, whatever else is closed, until rs_connreq_release().
 */
int rs_pep_claim(struct fid *handle, struct rs_origin *origin);
void rs_connreq_release(struct rs_connreq *connreq);

/* Each returns -FI_ECONNABORTED if it was rejected, or its passive endpoint closed. */
int rs_connreq_read(struct rs_connreq *connreq, struct rs_invitation *invitation,
		    struct rs_name *caller);
int rs_connreq_accept(struct rs_connreq *connreq, const struct rs_introduction *acceptor);

/* Unless it was answered. */
void rs_connreq_reject(struct rs_connreq *connreq);

#endif
