/* av.h: an address vector, which is the directory of the endpoints that are bound to it. */
#ifndef RS_OFI_AV_H
#define RS_OFI_AV_H

#include "ofi/av_share.h"
#include "ofi/domain.h"
#include "xfer/directory.h"

struct rs_av {
	struct fid_av fid;
	struct rs_directory directory;
	struct rs_domain *domain;
	uint64_t flags;
	struct rs_av_share *share; /* NULL unless it has a name */

	/* The engine's lock guards the rest. */
	struct rs_eq *eq;
	struct rs_av_table table;
	struct rs_endpoint **endpoints;
	size_t endpoint_count;
	size_t announced;	/* the endpoints have heard of the entries below this one */
	struct rs_timer review; /* of what other holders of a named one have changed */
};

static inline struct rs_av *rs_av_of(struct fid_av *fid)
{
	return rs_container_of(fid, struct rs_av, fid);
}

/* Returns NULL if @fid is no address vector of this provider. */
struct rs_av *rs_av_find(struct fid *fid);

int rs_av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **fid,
	       void *context);

/*
 * Both under the domain's lock. While @endpoint is attached, @av is in use and tells it of inserts
 * and removals. Attaching fails only with -FI_ENOMEM.
 */
int rs_av_attach(struct rs_av *av, struct rs_endpoint *endpoint);
void rs_av_detach(struct rs_av *av, struct rs_endpoint *endpoint);

/* Takes every lock that a change needs, and lets go of them. -FI_EACCES if @av is read-only. */
int rs_av_begin_change(struct rs_av *av);
void rs_av_end_change(struct rs_av *av);

/* Between those two. Returns the errors of rs_av_table_insert(). */
int rs_av_add(struct rs_av *av, const struct rs_name *name, const fi_addr_t *user_id,
	      fi_addr_t *address);

#endif
