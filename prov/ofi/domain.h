/* domain.h: a domain: one engine, and the memory that is registered with it. */
#ifndef RS_OFI_DOMAIN_H
#define RS_OFI_DOMAIN_H

#include <rdma/fi_domain.h>

#include "ofi/fabric.h"
#include "xfer/memory.h"

struct rs_eq;

struct rs_domain {
	struct fid_domain fid;
	struct rs_fabric *fabric;
	atomic_size_t users;
	struct fi_info *info; /* a copy, with all five attribute structs and no handle */
	uint32_t address_format;
	int mr_mode; /* of FI_MR_VIRT_ADDR and FI_MR_PROV_KEY; FI_MR_BASIC is shown as both */
	struct rs_auth_key auth_key; /* not set if the domain was given none */

	/* The engine's lock guards the rest. */
	struct rs_eq *eq; /* or NULL */
	bool mr_events;	  /* @eq was bound with FI_REG_MR */
	struct rs_memory memory;
	struct rs_list work; /* deferred work, whose counters keep the domain open */
	struct rs_engine engine;
};

static inline struct rs_domain *rs_domain_of(struct fid_domain *fid)
{
	return rs_container_of(fid, struct rs_domain, fid);
}

/* Whether @fid, which may be of any provider, is of this one and works as @info says. */
bool rs_domain_fits(struct fid_domain *fid, const struct fi_info *info);

int rs_domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **fid,
		   void *context);

#endif
