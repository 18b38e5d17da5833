/*
 * endpoint.h: an endpoint, with the contexts through which it sends and receives.
 *
 * Every call in this folder is made under the engine's lock, and may leave tasks on the agenda.
 */
#ifndef RS_XFER_ENDPOINT_H
#define RS_XFER_ENDPOINT_H

#include "channel/knock.h"
#include "channel/survey.h"
#include "xfer/completions.h"
#include "xfer/counter.h"
#include "xfer/directory.h"
#include "xfer/inbox.h"
#include "xfer/memory.h"
#include "xfer/request.h"

#define RS_CONTEXT_LIMIT 256

struct rs_peer;

/* A transmit context. Its owner makes it and fills it in; any pointer but the first may be NULL. */
struct rs_sender {
	struct rs_endpoint *endpoint;
	struct rs_completions *completions;
	struct rs_counter *sends, *writes, *reads;
	uint64_t order; /* the FI_ORDER_* bits that it keeps */
};

/*
 * A receive context. Its owner sets the fields from @completions on; any pointer may be NULL.
 *
 * A shared receive context is one with no endpoint, from rs_receiver_init(). A message that takes
 * one of its receives is reported through the receiver that the message came to, or through the
 * shared one if that has no completion queue.
 */
struct rs_receiver {
	struct rs_inbox *inbox; /* its own, or that of @shared */
	struct rs_endpoint *endpoint;
	struct rs_receiver *shared;

	struct rs_completions *completions;
	struct rs_counter *receives, *remote_writes, *remote_reads;
	bool selective;
	bool directed;
	bool source_errors; /* FI_SOURCE_ERR */
	size_t min_multi_receive;

	size_t promised;	/* places in its queue */
	struct rs_list sharers; /* of a shared one, or the node in that list */
	struct rs_inbox own_inbox;
};

/* All are optional. They are raised under the lock, maybe on the keeper's thread. */
struct rs_endpoint_events {
	/* A connected endpoint's channel is open. The caller gets the acceptor's data. */
	void (*connected)(struct rs_endpoint *endpoint, const void *data, size_t length);
	/*
	 * A peer is gone, other than by this side's doing: it closed, or died, or was never
	 * reached. @address is how completions show it. @data is that of a rejection.
	 */
	void (*lost)(struct rs_endpoint *endpoint, fi_addr_t address,
		     const struct rs_failure *failure, const void *data, size_t length);
};

struct rs_endpoint_attr {
	struct rs_hub_attr hub;
	struct rs_memory *memory;
	const struct rs_endpoint_events *events;
	size_t receiver_count;
	uint64_t caps; /* of FI_RECV, FI_REMOTE_READ and FI_REMOTE_WRITE: what peers may do */
};

struct rs_endpoint {
	struct rs_peer **peers; /* by index in the directory; NULL until first used */
	size_t peer_limit;
	uint64_t index_mask; /* 0 for a connected endpoint, whose one peer has index 0 */
	unsigned int context_bits;
	struct rs_receiver *receivers;
	size_t receiver_count;
	uint64_t caps;
	struct rs_memory *memory;
	struct rs_pool operations;
	size_t unfinished; /* of those, how many are in use */

	struct rs_directory *directory;
	const struct rs_endpoint_events *events;
	struct rs_list all_peers;
	struct rs_list strangers; /* peers that the directory does not list */
	struct rs_table strangers_by_identity;
	struct rs_list spares; /* those that it lists, but whose index leads to another */
	bool has_orphans;      /* a receive may be directed at an index that has no channel */
	bool warned_of_headers, warned_of_drops;
	struct rs_hub hub;
};

/* Whose queue gets its entries: a shared context and its sharers stand in for each other. */
struct rs_receiver *rs_receiver_reporter(struct rs_receiver *receiver);

/* As rs_completions_promise() and rs_completions_redeem(), for that queue. */
void rs_receiver_promise(struct rs_receiver *receiver);
void rs_receiver_redeem(struct rs_receiver *receiver);

/* The old queue gets its places back. Either may be NULL. */
void rs_receiver_set_queue(struct rs_receiver *receiver, struct rs_completions *completions);

/* Frees what it keeps for large early messages. Returns whether the stock is whole then. */
RS_COLD bool rs_endpoint_scrape_together(struct rs_endpoint *endpoint);

/* Whether there is memory to finish one more operation. @completions may be NULL. */
RS_INLINE bool rs_endpoint_has_memory(struct rs_endpoint *endpoint,
				      struct rs_completions *completions)
{
	return (rs_stock_refill(&endpoint->hub.site->stock) ||
		rs_endpoint_scrape_together(endpoint)) &&
	       rs_completions_make_room(completions);
}

/* The engine then gives the hub its links. */
int rs_endpoint_init(struct rs_endpoint *endpoint, struct rs_site *site,
		     const struct rs_endpoint_attr *attr);

/* Before rs_hub_start(), for all but a connected endpoint. */
void rs_endpoint_set_directory(struct rs_endpoint *endpoint, struct rs_directory *directory);

/*
 * Discards its operations, with no completions, and closes its hub. From here on it touches no
 * user buffer, sender, queue, counter or directory, and raises no event.
 */
void rs_endpoint_close(struct rs_endpoint *endpoint);

/* After rs_endpoint_close(), once rs_hub_closed(). */
void rs_endpoint_destroy(struct rs_endpoint *endpoint);

/* For a connected endpoint that has started. Data is cut to RS_CONNECT_DATA_SIZE. */
int rs_endpoint_connect(struct rs_endpoint *endpoint, const struct rs_name *passive,
			const void *data, size_t length);

/* Fills in @acceptor, which is then to be given to rs_knock_accept(). */
int rs_endpoint_accept(struct rs_endpoint *endpoint, const struct rs_invitation *invitation,
		       const void *data, size_t length, struct rs_introduction *acceptor);

/* Cancels what is unfinished, and closes the channel in order. -FI_ENOTCONN if there is none. */
int rs_endpoint_shutdown(struct rs_endpoint *endpoint);

/*
 * Lists the paths of every peer that is not gone, peer by peer. Fills in at most @limit, and
 * returns how many there are.
 */
size_t rs_endpoint_paths(const struct rs_endpoint *endpoint, struct rs_path_status *paths,
			 size_t limit);

/*
 * Starts an operation. Returns -FI_EAGAIN, -FI_ENOMEM, -FI_EINVAL for an address that is not in
 * the directory, or -FI_ENOTCONN. An operation for a peer that is gone gets an error completion,
 * but an inject with no context returns that error instead.
 */
int rs_sender_post(struct rs_sender *sender, const struct rs_request *request);

/* Cancels the operation @context if it has not started. Returns whether it did. */
bool rs_sender_cancel(struct rs_sender *sender, void *context);

/* Drops its operations, with no completions: for a context that closes before its endpoint. */
void rs_sender_discard(struct rs_sender *sender);

/* For shared receive contexts: an endpoint makes and destroys its own receivers. */
void rs_receiver_init(struct rs_receiver *receiver, struct rs_endpoint *endpoint,
		      const struct rs_site *site);
void rs_receiver_destroy(struct rs_receiver *receiver);

/* Before its endpoint starts. It stops sharing when its endpoint is closed. */
void rs_receiver_share(struct rs_receiver *receiver, struct rs_receiver *shared);

/* Returns -FI_ENOMEM, or -FI_EINVAL for an unknown address or a claim of nothing. */
int rs_receiver_post(struct rs_receiver *receiver, const struct rs_receive_request *request);

/* Call it before a receiver's queue or counter changes, and when a peer has ended. */
static inline void rs_receiver_forget_partner(struct rs_receiver *receiver)
{
	if (receiver->completions)
		receiver->completions->partner = NULL;
}

/* Cancels the receive @context if nothing has matched it. Returns whether it did. */
bool rs_receiver_cancel(struct rs_receiver *receiver, void *context);

/* Drops its receives, with no completions: for a context that closes before its endpoint. */
void rs_receiver_discard(struct rs_receiver *receiver);

#endif
