/* connection.h: what the files of the verbs link share: the connection behind each path. */
#ifndef RS_LINK_VERBS_CONNECTION_H
#define RS_LINK_VERBS_CONNECTION_H

#include <errno.h>

#include "link/burst.h"
#include "link/closing.h"
#include "link/spool.h"
#include "link/verbs/format.h"
#include "link/verbs/resources.h"

#define RS_VERBS_DEPTH 128
#define RS_VERBS_INLINE_LIMIT 128
#define RS_VERBS_PIECE_SIZE (1U << 20)
/* The largest frame, with room for small records behind it. */
#define RS_VERBS_BLOCK_SIZE (RS_FRAME_LIMIT + 16384)

struct rs_verbs_link {
	struct rs_link link;
	struct rs_verbs_shared *shared;
	struct rs_link_attr attr;
	struct rdma_event_channel *channel;
	struct rs_watch watch;
	struct rdma_cm_id *listener;
	struct rs_timer listen_timer;
	uint16_t port;
	struct rs_closing closing;
	struct rs_list held; /* ids that outlive their connections, and have no context */
	struct rs_timer held_timer;
};

/* A registered part of a user's buffer. */
struct rs_verbs_pin {
	struct rs_list node;
	const struct rs_buffer *buffer; /* NULL once that is released */
	const char *start;
	size_t length;
	unsigned int rights;
	struct rs_mr_entry *entry; /* NULL if it cannot be registered */
	unsigned int users;	   /* requests and exposures */
	bool kept;		   /* for the buffer's next piece */
};

struct rs_verbs_window {
	struct rs_list node;
	struct ibv_mw *handle;
	struct rs_verbs_pin *pin;
};

/* The peer's right to touch a range. */
struct rs_verbs_exposure {
	struct rs_verbs_pin *pin;
	struct rs_verbs_window *window; /* NULL on a device that has none */
	uint32_t key;
};

/* What a request in the send queue holds until it completes. */
struct rs_verbs_work {
	struct rs_mr_buffer *buffer;
	union {
		struct rs_verbs_pin *pin;
		struct rs_verbs_window *window; /* for IBV_WR_LOCAL_INV */
	};
	uint32_t length;
	uint32_t segment; /* for the last read of a segment, the length of that */
	uint8_t opcode;
	uint8_t landing;
	bool signalled;
};

/* A piece that has yet to be reported. */
struct rs_verbs_landing {
	struct rs_piece piece;
	const struct rs_buffer *buffer; /* NULL for one that is thrown away, or was written */
	uint64_t address;
	uint32_t key;
	uint32_t asked, arrived;
};

struct rs_verbs_grant {
	uint64_t sink;
	uint64_t address;
	uint32_t length, written; /* it is open while they differ */
	struct rs_verbs_exposure exposure;
};

/* Made with a connection's first piece. The counters run freely, and index the rings. */
struct rs_verbs_bulk {
	struct rs_list pins;
	struct rs_list windows, stale_windows;
	uint32_t reads, read_bytes, write_bytes; /* in the send queue */

	struct rs_verbs_grant taken[RS_VERBS_GRANT_LIMIT];
	struct rs_verbs_exposure departures[RS_VERBS_PIECE_LIMIT]; /* a write's has no pin */
	uint32_t departed, confirmed;
	uint32_t announced; /* of those between, how many the peer has to read */
	struct {
		const struct rs_buffer *buffer;
		uint64_t offset;
		uint32_t left;
	} leaving; /* in the stream */

	struct rs_verbs_grant given[RS_VERBS_GRANT_LIMIT];
	struct rs_verbs_landing landings[RS_VERBS_PIECE_LIMIT];
	uint32_t heard, asking, landed;
	struct rs_verbs_landing streamed;
};

struct rs_verbs_connection {
	struct rs_path path;
	struct rs_verbs_shared *shared;
	struct rs_verbs_adapter *adapter; /* NULL before the route is known, and once it is gone */
	struct ibv_qp *qp;		  /* likewise, and once the connection is severed */
	enum {
		RS_VERBS_OPEN,
		RS_VERBS_DRAINING,
		RS_VERBS_CLOSED
	} state;
	int error; /* nothing more is posted, and the next poll reports it */
	bool connected;
	bool admitted, peer_has_admitted;
	bool guarded;	    /* the queue pair takes no RDMA write or read before it is admitted */
	bool could_receive; /* its queue pair got so far */
	bool kept_alive;
	bool refused; /* the owner waits for the room event */

	/* As agreed with the peer. */
	uint32_t message_size, inline_size, depth;
	uint8_t reads_out, reads_in, mtu;

	uint32_t credits;
	uint32_t window;	    /* the peer's credits, with those in @head and in transit */
	struct rs_verbs_head head;  /* what the next message will say */
	bool head_due;		    /* it is sent even with no record to carry it */
	struct rs_verbs_intake own; /* where there is no SRQ */
	uint32_t arrivals;
	struct rs_spool in, out;
	struct rs_burst burst;
	uint64_t burst_poll; /* the last before the burst */
	struct rs_verbs_bulk *bulk;

	uint32_t posted, completed, last_signalled; /* they run freely, and index @work */
	uint64_t delivered;
	struct {
		uint64_t at, delivered;	  /* when it was last seen to move */
		uint64_t per_millisecond; /* the bytes that it has lately moved */
		uint64_t stuck_since;	  /* 0 unless it is */
		uint64_t longest_gap;
		unsigned int probes;
	} examined;

	struct rdma_cm_id *id;
	const struct rs_rdma_port *port;
	unsigned int interface; /* the index of that which has its address */
	struct rs_mr_waiter waiter;
	struct rs_table_node by_number;
	struct rs_list adapter_node, pending_node, urgent_node;
	struct rs_closing_path closing; /* its node serves among the closed too */
	struct rs_verbs_work work[RS_VERBS_DEPTH];
};

static inline struct rs_verbs_connection *rs_verbs_connection_of(struct rs_path *path)
{
	return rs_container_of(path, struct rs_verbs_connection, path);
}

static inline struct rs_verbs_link *rs_verbs_link_of(struct rs_link *link)
{
	return rs_container_of(link, struct rs_verbs_link, link);
}

static inline struct rs_verbs_connection *rs_verbs_find(struct rs_verbs_adapter *adapter,
							uint32_t number)
{
	return rs_table_item_(adapter->by_number.buckets[number & adapter->by_number.mask], number,
			      offsetof(struct rs_verbs_connection, by_number));
}

/* Whether pieces may move on it. */
static inline bool rs_verbs_is_live(const struct rs_verbs_connection *connection)
{
	return connection->state == RS_VERBS_OPEN && !connection->error;
}

static inline bool rs_verbs_awaits_completion(const struct rs_verbs_connection *connection)
{
	return (int32_t)(connection->last_signalled - connection->completed) > 0;
}

static inline void rs_verbs_attend_soon(struct rs_verbs_connection *connection)
{
	struct rs_verbs_shared *shared = connection->shared;

	if (rs_list_linked(&connection->pending_node))
		return;
	rs_list_append(&shared->pending, &connection->pending_node);
	rs_poller_add_probe(shared->poller, &shared->probe);
}

static inline void rs_verbs_flush_soon(struct rs_verbs_connection *connection)
{
	rs_urgent_add(&connection->shared->urgent, connection->shared->agenda,
		      &connection->urgent_node);
}

/* verbs.c */
extern const struct rs_link_ops rs_verbs_ops;

/* connection.c */
struct rs_verbs_connection *rs_verbs_connection_make(struct rs_verbs_link *link);
void rs_verbs_connection_free(struct rs_verbs_connection *connection);
/* Only notes the error, so it is safe anywhere. */
void rs_verbs_fail(struct rs_verbs_connection *connection, int error);
/* Fails it, and gives up its queue pair: the device then touches none of its memory. */
void rs_verbs_sever(struct rs_verbs_connection *connection, int error);
/* While polled: does what has become possible, and raises the events. */
void rs_verbs_attend(struct rs_verbs_connection *connection);
void rs_verbs_stop_draining(struct rs_closing_path *closing);
void rs_verbs_release(struct rs_path *path, const struct rs_buffer *buffer, bool revoke);
void rs_verbs_report_health(struct rs_path *path, struct rs_path_health *health);
void rs_verbs_close(struct rs_path *path, bool gently);

/* farewell.c: the connection gives up its id, which is destroyed now or held. */
void rs_verbs_say_farewell(struct rs_verbs_connection *connection);
void rs_verbs_review_held(struct rs_timer *timer);
/* Destroys @id, or with NULL each that is held. */
void rs_verbs_let_held_go(struct rs_verbs_link *link, const struct rdma_cm_id *id);

/* queue_pair.c: these return 0 or a positive errno. */
int rs_verbs_request(struct rs_verbs_connection *connection);
int rs_verbs_accept(struct rs_verbs_connection *connection, const struct rs_verbs_greeting *peer);
int rs_verbs_establish(struct rs_verbs_connection *connection,
		       const struct rs_verbs_greeting *peer);
void rs_verbs_admit(struct rs_path *path);
void rs_verbs_destroy_queue_pair(struct rs_verbs_connection *connection);

/* intake.c */
bool rs_verbs_intake_join(struct rs_verbs_connection *connection);
void rs_verbs_intake_leave(struct rs_verbs_connection *connection);
/* Posts ahead, when there is time, what would else be posted between a message and its answer. */
void rs_verbs_top_up(struct rs_verbs_adapter *adapter);
/* Moves completed receives among the arrivals. Returns whether there may be more. */
bool rs_verbs_harvest(struct rs_verbs_adapter *adapter);
/* While polled. */
void rs_verbs_deliver(struct rs_verbs_adapter *adapter);
void rs_verbs_forget_arrivals(struct rs_verbs_connection *connection);

/* incoming.c: takes what follows a message's head. */
void rs_verbs_take_records(struct rs_verbs_connection *connection, const char *bytes,
			   size_t length);

/* work.c */
#define RS_VERBS_CHAIN_LIMIT 16

/* Requests that are posted with one call. Only @count needs a start value. */
struct rs_verbs_chain {
	unsigned int count;
	struct ibv_send_wr requests[RS_VERBS_CHAIN_LIMIT];
	struct ibv_sge parts[RS_VERBS_CHAIN_LIMIT];
};

/* How many more requests it may post. If none, it is attended to when that changes. */
static inline uint32_t rs_verbs_room(struct rs_verbs_connection *connection)
{
	struct rs_verbs_adapter *adapter = connection->adapter;

	if (rs_unlikely(!connection->connected || connection->error))
		return 0;
	if (rs_unlikely(!adapter->send_room))
		adapter->cramped = true;
	return rs_min(connection->depth - (connection->posted - connection->completed),
		      adapter->send_room);
}

/* There is room, and @length is within the inline size. */
void rs_verbs_post_inline(struct rs_verbs_connection *connection, const void *message,
			  uint32_t length);
/* There is room, and also in @chain. The request takes over what @work holds. */
struct ibv_send_wr *rs_verbs_chain_add(struct rs_verbs_connection *connection,
				       struct rs_verbs_chain *chain, struct rs_verbs_work work,
				       const void *bytes, uint32_t key);
void rs_verbs_chain_post(struct rs_verbs_connection *connection, struct rs_verbs_chain *chain);

/* Bytes that are contiguous at both ends, in a pin or in a buffer of a pool. */
struct rs_verbs_segment {
	enum ibv_wr_opcode opcode;
	const char *bytes;
	uint32_t length;
	struct rs_verbs_pin *pin;
	struct rs_mr_buffer *buffer;
	uint64_t remote_address;
	uint32_t remote_key;
	uint32_t tag; /* a write's immediate, or a read's landing */
};

/* In at most @room requests, which is at least 1. */
void rs_verbs_post_segment(struct rs_verbs_connection *connection,
			   const struct rs_verbs_segment *segment, uint32_t room);
/* How many bytes of pieces the send queue holds in each direction before it takes no more. */
uint32_t rs_verbs_flight_limit(const struct rs_verbs_connection *connection);
/* Has the peer's device acknowledge all that was posted. It needs no credit. */
void rs_verbs_probe(struct rs_verbs_connection *connection);
/* Takes in completed sends. Returns whether there were any. */
bool rs_verbs_reap(struct rs_verbs_adapter *adapter);
void rs_verbs_abandon_work(struct rs_verbs_connection *connection);

/* outgoing.c */
bool rs_verbs_send(struct rs_path *path, const void *frame, size_t length, enum rs_urgency urgency);
/* Whether a record of @length bytes can be queued; and queueing it, which does not flush. */
bool rs_verbs_make_room(struct rs_verbs_connection *connection, size_t length);
void rs_verbs_queue(struct rs_verbs_connection *connection, enum rs_verbs_record kind,
		    const void *record, size_t length);
void rs_verbs_flush(struct rs_verbs_connection *connection);
void rs_verbs_end_burst(struct rs_verbs_connection *connection);

/* pin.c */
enum rs_verbs_use {
	RS_VERBS_WRITE_FROM,
	RS_VERBS_READ_INTO,
	RS_VERBS_PEER_READS,
	RS_VERBS_PEER_WRITES,
};

/* Gives it its @bulk. Returns false, and fails it, if there is no memory. */
bool rs_verbs_need_bulk(struct rs_verbs_connection *connection);
/*
 * Registers a @range that lies in one stretch of @buffer, or returns NULL. The pin lasts until the
 * buffer is next pinned or is released, and for as long as it has users.
 */
struct rs_verbs_pin *rs_verbs_pin(struct rs_verbs_connection *connection,
				  const struct rs_buffer *buffer, struct iovec range,
				  enum rs_verbs_use use);
void rs_verbs_unpin(struct rs_verbs_connection *connection, struct rs_verbs_pin *pin);
/* The same for the peer's use. The send queue has room for one request. */
bool rs_verbs_expose(struct rs_verbs_connection *connection, const struct rs_buffer *buffer,
		     struct iovec range, enum rs_verbs_use use, struct rs_verbs_exposure *exposure);
void rs_verbs_retract(struct rs_verbs_connection *connection, struct rs_verbs_exposure *exposure);
void rs_verbs_invalidate_windows(struct rs_verbs_connection *connection);
void rs_verbs_window_invalidated(struct rs_verbs_connection *connection,
				 struct rs_verbs_window *window);
/* Whether a device may touch @buffer; with NULL, any that is not released. */
bool rs_verbs_is_in_use(const struct rs_verbs_connection *connection,
			const struct rs_buffer *buffer);
void rs_verbs_forget_pins(struct rs_verbs_connection *connection, const struct rs_buffer *buffer);
void rs_verbs_free_windows(struct rs_list *windows);
void rs_verbs_free_pins(struct rs_verbs_connection *connection);

/* departure.c and landing.c: those that take the peer's word return false if it makes no sense. */
bool rs_verbs_send_piece(struct rs_path *path, const struct rs_piece *piece,
			 const struct rs_buffer *buffer);
bool rs_verbs_take_grant(struct rs_verbs_connection *connection,
			 const struct rs_verbs_wire_grant *grant);
bool rs_verbs_take_landed(struct rs_verbs_connection *connection, uint32_t count);

void rs_verbs_invite(struct rs_path *path, uint64_t id, const struct rs_buffer *buffer,
		     uint64_t length);
bool rs_verbs_take_write(struct rs_verbs_connection *connection, uint32_t immediate);
bool rs_verbs_take_announcement(struct rs_verbs_connection *connection,
				const struct rs_verbs_wire_announcement *announcement);
bool rs_verbs_take_piece(struct rs_verbs_connection *connection,
			 const struct rs_verbs_wire_piece *piece);
bool rs_verbs_take_piece_bytes(struct rs_verbs_connection *connection, const void *bytes,
			       size_t length);
void rs_verbs_segment_read(struct rs_verbs_connection *connection,
			   const struct rs_verbs_work *work);
/* While polled: reads what was announced, and reports what has landed. */
void rs_verbs_land(struct rs_verbs_connection *connection);
/* Nothing more goes to @buffer, or with NULL to any. Returns whether a read is under way to it. */
bool rs_verbs_forget_sink(struct rs_verbs_connection *connection, const struct rs_buffer *buffer);

#endif
