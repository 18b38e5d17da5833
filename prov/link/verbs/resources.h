/* resources.h: what one engine keeps on one device, for all the connections that it has there. */
#ifndef RS_LINK_VERBS_RESOURCES_H
#define RS_LINK_VERBS_RESOURCES_H

#include "base/pool.h"
#include "base/table.h"
#include "link/urgent.h"
#include "link/verbs/verbs.h"

#define RS_VERBS_COMPLETIONS_PER_POLL 16

struct rs_verbs_connection;

struct rs_verbs_shared {
	struct rs_poller *poller;
	struct rs_agenda *agenda;
	struct rs_rdma *rdma;
	uint64_t cache_bytes;
	struct rs_probe probe;
	uint64_t polls;
	uint64_t sent_at; /* see burst.h */
	struct rs_list adapters;
	struct rs_list pending; /* connections to attend to at the next poll */
	struct rs_urgent urgent;
	struct rs_pool blocks, pins;
	struct rs_rdma_listener listener;
	struct rs_list closed_connections, closed_adapters;
	struct rs_task sweep;
};

/*
 * A receive queue: the device's shared one, or a queue pair's own. It always has a buffer for each
 * credit that is out, so no sender meets a receiver that is not ready, even one that is stopped.
 */
struct rs_verbs_intake {
	struct rs_list posted; /* the oldest first */
	uint32_t stock;	       /* buffers that are posted, or are filled and not yet delivered */
	uint32_t promised;     /* the sum of its connections' windows */
	uint32_t depth;
	uintptr_t serial;
	/* Of @stock, so many may have gone with queue pairs that were destroyed. */
	uint32_t doubts;
	uint32_t old_doubts; /* those of them that concern no buffer after @old_serial */
	uintptr_t old_serial;
};

/* A completed receive. They are queued, since a queue pair cannot wait for a poll to be closed. */
struct rs_verbs_arrival {
	struct rs_verbs_connection *connection; /* NULL: it is thrown away */
	struct rs_mr_buffer *slot;
	uint32_t value; /* the length, or the immediate */
	bool written;	/* it tells of an RDMA write */
};

struct rs_verbs_adapter {
	struct rs_verbs_shared *shared;
	struct rs_rdma_device *device;
	struct rs_list node;
	int error;     /* it is closed at the next poll */
	bool software; /* a processor does the device's work, whenever it has the time */

	struct rs_list connections;
	struct rs_table by_number; /* of their queue pairs */

	/* Completions of sends raise no event, so they can be reaped inside any operation. */
	struct ibv_cq *send_queue, *receive_queue;
	uint32_t send_depth;
	uint32_t send_room; /* a failure completes every request, so each has a place */
	uint32_t signalled; /* requests that are outstanding and will complete */
	bool cramped;	    /* somebody waits for @send_room */
	struct ibv_comp_channel *channel;
	struct rs_watch watch;
	bool send_armed, receive_armed;

	struct ibv_srq *srq; /* NULL if the device has none */
	struct rs_verbs_intake intake;
	bool runs_low;		   /* the next message would have to refill it */
	struct rs_list strays;	   /* buffers that the SRQ seems to have lost */
	uint32_t slot_limit, lent; /* receive buffers; and credits beyond the floors */
	uint64_t recall_at;
	struct rs_verbs_arrival *arrivals; /* a ring of @slot_limit */
	uint32_t first_arrival, arrival_count;

	struct rs_registrar registrar;
	struct rs_mr_pool receive_pool, send_pool, large_pool;
	bool has_large_pool;
	struct rs_mr_cache cache;
	struct rs_timer timer;
	struct rs_timer keep_alive_timer;
	uint64_t keep_alive_period;
	bool has_windows;
	struct rs_list spare_windows;
};

/* resources.c */
int rs_verbs_adapter_get(struct rs_verbs_shared *shared, struct rs_rdma_device *device,
			 struct rs_verbs_adapter **adapter);
/* Breaks its connections. Not while one of them is in an event or an operation. */
void rs_verbs_adapter_close(struct rs_verbs_adapter *adapter, int error);
void rs_verbs_adapter_tend(struct rs_verbs_adapter *adapter);
/* A buffer, for which the pool grows if it has to and may; or NULL. */
struct rs_mr_buffer *rs_verbs_adapter_take(struct rs_verbs_adapter *adapter,
					   struct rs_mr_pool *pool);

static inline bool rs_verbs_adapter_is_due(const struct rs_verbs_adapter *adapter)
{
	return adapter->receive_pool.due || adapter->send_pool.due || adapter->large_pool.due;
}

#endif
