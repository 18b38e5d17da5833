/* eq.h: an event queue. Any thread may post to it, under an engine's lock or not. */
#ifndef RS_OFI_EQ_H
#define RS_OFI_EQ_H

#include <rdma/fi_eq.h>

#include "ofi/error.h"
#include "ofi/fabric.h"
#include "ofi/waitable.h"

struct rs_eq {
	struct fid_eq fid;
	struct rs_fabric *fabric;
	atomic_size_t users;

	pthread_mutex_t mutex; /* guards the rest */
	struct rs_list events;
	struct rs_waitable waitable;
	char error_data[RS_ERROR_DATA_SIZE]; /* of the last error that was read */
};

/* Returns NULL if @fid is no event queue of this provider. */
struct rs_eq *rs_eq_of(struct fid *fid);

int rs_eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **fid,
	       void *context);

/* Each post returns 0 or -FI_ENOMEM. This one is for FI_MR_COMPLETE and FI_AV_COMPLETE. */
int rs_eq_post(struct rs_eq *eq, uint32_t type, const struct fi_eq_entry *entry);

/* FI_CONNREQ, FI_CONNECTED or FI_SHUTDOWN. On success the queue owns @info, which may be NULL. */
int rs_eq_post_connection(struct rs_eq *eq, uint32_t type, struct fid *fid, struct fi_info *info,
			  const void *data, size_t length);

/* An error, with a positive err, and a copy of its err_data, cut to RS_ERROR_DATA_SIZE. */
int rs_eq_post_error(struct rs_eq *eq, const struct fi_eq_err_entry *entry);

/*
 * The loss of the peer at @address, as an error on @fid. Its err_data is the rejection's @data for
 * FI_RIPSTOP_CAUSE_PEER_REFUSED, and otherwise the peer in words.
 */
int rs_eq_post_failure(struct rs_eq *eq, struct fid *fid, fi_addr_t address,
		       const struct rs_failure *failure, const void *data, size_t length);

bool rs_eq_has_events(struct rs_eq *eq);

/* Drops the unread events of @fid, which is being closed, and frees their fi_info. */
void rs_eq_forget(struct rs_eq *eq, const struct fid *fid);

#endif
