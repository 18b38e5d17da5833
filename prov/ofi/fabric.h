/* fabric.h: the fabric, which owns domains, event queues, wait sets and passive endpoints. */
#ifndef RS_OFI_FABRIC_H
#define RS_OFI_FABRIC_H

#include <rdma/fabric.h>

#include "engine/engine.h"

/* Of the provider, its one fabric and its one domain. */
#define RS_PROVIDER_NAME "ripstop"

struct rs_fabric {
	struct fid_fabric fid;
	/* Here and in every object: what was opened on it or bound to it. It needs no lock. */
	atomic_size_t users;
	struct rs_settings settings;
	pthread_mutex_t mutex;	  /* guards the opening of @engine */
	struct rs_engine *engine; /* of its passive endpoints; NULL until the first */
};

static inline struct rs_fabric *rs_fabric_of(struct fid_fabric *fid)
{
	return rs_container_of(fid, struct rs_fabric, fid);
}

/* Whether @fid, which may be of any provider, is of this one. */
bool rs_fabric_is_ours(const struct fid_fabric *fid);

int rs_fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **fid, void *context);

/* Whether a program of that API version has the structs and modes of before 1.5. */
static inline bool rs_api_is_old(uint32_t version)
{
	/* MPICH and Intel MPI ask for version 0. */
	return version && FI_VERSION_LT(version, FI_VERSION(1, 5));
}

/* Opens @fabric->engine, unless it is open. It stays until the fabric is closed. */
int rs_fabric_start_engine(struct rs_fabric *fabric);

#endif
