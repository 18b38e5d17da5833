/* verbs.h: the link over RDMA reliable connections. */
#ifndef RS_LINK_VERBS_VERBS_H
#define RS_LINK_VERBS_VERBS_H

#include "base/agenda.h"
#include "base/poller.h"
#include "device/rdma.h"
#include "link/link.h"
#include "mem/mr_cache.h"
#include "mem/mr_pool.h"

/* What the links of one engine share: for each device in use, its queues, pools and cache. */
struct rs_verbs_shared;

/* It makes nothing on a device before a path needs it. @cache_bytes bounds each device's cache. */
int rs_verbs_shared_open(struct rs_poller *poller, struct rs_agenda *agenda, struct rs_rdma *rdma,
			 uint64_t cache_bytes, struct rs_verbs_shared **shared);

/* After its links are destroyed, and before the registry is closed. */
void rs_verbs_shared_close(struct rs_verbs_shared *shared);

/* *@port is where it listens. Returns -FI_EADDRINUSE if every port is taken. */
int rs_verbs_open(struct rs_verbs_shared *shared, const struct rs_link_attr *attr,
		  struct rs_link **link, uint16_t *port);

/* Valid while the engine's lock is held. */
struct rs_verbs_usage {
	const struct rs_rdma_device *device;
	uint64_t registered; /* bytes, in the pools and the cache together */
	const struct rs_mr_pool *receive_pool, *send_pool; /* of the small class */
	const struct rs_mr_pool *large_pool;		   /* NULL if none could be locked */
	const struct rs_mr_cache *cache;
};

/* Describes the @index-th device in use, from 0. Returns false if there is none. */
bool rs_verbs_get_usage(const struct rs_verbs_shared *shared, size_t index,
			struct rs_verbs_usage *usage);

#endif
