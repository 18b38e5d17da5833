/*
 * link.h: what a link does for the channels above it, and what it tells them.
 *
 * A link belongs to one endpoint and makes paths. A path carries frames, which arrive whole, and
 * pieces, which go from one user buffer to another. Both are reported in the order sent, up to the
 * point where the path breaks.
 *
 * A link raises events only while it is polled, never inside a call of its operations. An event
 * handler may call any operation, and may close any path.
 */
#ifndef RS_LINK_LINK_H
#define RS_LINK_LINK_H

#include "base/address.h"
#include "base/buffer.h"
#include "base/settings.h"
#include "link/ring.h"

/* The largest frame: this payload and its headers. Every link takes it. */
#define RS_PAYLOAD_LIMIT ((size_t)128 << 10)
#define RS_FRAME_LIMIT (RS_PAYLOAD_LIMIT + 256)
/* The largest that a link which spans hosts takes on a path that is not yet admitted. */
#define RS_HANDSHAKE_FRAME_LIMIT 4096

/* A path takes about so many bytes of pieces between two polls, so that others get their turn. */
#define RS_PIECE_BYTES_PER_POLL ((size_t)1 << 20)

struct rs_link;
struct rs_path;

/* Who an endpoint is: a hash of its secret. */
struct rs_identity {
	uint8_t bytes[16];
};

/* The bytes at @offset of the sender's buffer, bound for the same offset of @sink. */
struct rs_piece {
	uint64_t sink;
	uint64_t offset;
	uint32_t length;
	bool lent; /* the sender's link may go on reading it until it has landed, or is recalled */
	bool followed; /* on its path by another piece, at the next poll if not before */
};

/* What a link needs to fetch a peer's buffer directly. All zero: it cannot be fetched so. */
struct rs_exposure {
	uint64_t words[2];
};

struct rs_fetch {
	uint64_t source; /* the peer's id for its buffer */
	struct rs_exposure exposure;
	uint64_t sink;
	const struct rs_buffer *buffer;
	uint64_t length;
	bool optional; /* the link may decline, if it knows a pull to be cheaper */
};

/* What the kernel or the device knows of a path, whether or not the peer's process runs. */
struct rs_path_health {
	bool connected;	     /* the peer's host has taken the call */
	bool waiting;	     /* it owes an acknowledgement. A full receiver owes none */
	uint64_t delivered;  /* grows with each byte that it acknowledges */
	uint64_t round_trip; /* nanoseconds, with room for jitter; 0 if unknown */
};

/* What a link that spans hosts is opened with. */
struct rs_link_attr {
	bool listens;
	struct rs_ip ip;	    /* to listen on; unspecified for every address */
	struct rs_port_range ports; /* to choose from */
	uint8_t traffic_class;	    /* the IP header's byte */
	bool lends;
};

/* Whom to call. A link that spans hosts goes by the addresses, any other by the identity. */
struct rs_call {
	const struct rs_identity *identity;
	struct rs_ip local; /* unspecified: any */
	struct rs_ip remote;
	uint16_t port;
	unsigned int device; /* if not 0, the index of the interface that the path must use */
	bool small_packets;  /* large packets seem to get lost on this route */
};

enum rs_urgency {
	RS_SEND_NOW,   /* at once, unless it is part of a burst */
	RS_SEND_SOON,  /* with whatever else the current call or poll sends */
	RS_SEND_LATER, /* the same, or with a frame of the caller's that is likely to follow */
};

enum rs_trail_advice {
	RS_TRAIL_NEVER, /* a direct fetch is cheaper, or the path has no place for so much */
	RS_TRAIL_NOW,
	RS_TRAIL_LATER, /* the room event follows */
};

struct rs_path_events {
	/* @bytes are valid during the call. On a lossless path the peer can still change them. */
	void (*frame)(struct rs_path *path, const void *bytes, size_t length);
	/* The buffer that @piece, which is not yet checked, goes to. NULL throws it away. */
	const struct rs_buffer *(*place)(struct rs_path *path, const struct rs_piece *piece);
	/* The last byte of @piece is in its place, or was thrown away. */
	void (*landed)(struct rs_path *path, const struct rs_piece *piece);
	/* The exposed buffer @id, if it is still on offer and has at least @length bytes. */
	const struct rs_buffer *(*source)(struct rs_path *path, uint64_t id, uint64_t length);
	/* A fetch is over. Unless it is @whole, the buffer holds nothing of use. */
	void (*fetched)(struct rs_path *path, uint64_t sink, bool whole);
	/* A path that had no room may have some. */
	void (*room)(struct rs_path *path);
	/*
	 * The last event: the handler closes the path. @error is a positive errno: ECONNREFUSED if
	 * the call was refused, EPROTO for bytes that make no sense, EFAULT for a bad buffer,
	 * ECANCELED after a recall.
	 */
	void (*broken)(struct rs_path *path, int error);
};

struct rs_path {
	const struct rs_link_ops *ops;
	const struct rs_path_events *events; /* its owner sets these two */
	void *owner;
	struct rs_link *link;
	/* If not NULL, its owner may put frames in and take frames out with no call. */
	struct rs_rings *rings;
	/* A hint from a frame's event: what follows had best wait for the next poll. */
	bool pause;
	bool small_packets; /* its owner's call asked for them */
	/* On a link that spans hosts; known by the first frame. */
	struct rs_ip local;
	struct rs_ip remote;
};

struct rs_link_ops {
	enum rs_link_id id;
	/* Nothing sent is lost while both ends live, so that a break means a death. */
	bool lossless;
	/* What is sent on a path arrives on that same path. */
	bool loops;
	/* It has addresses and rails, and can reach other hosts. */
	bool spans_hosts;
	/* It works only on a device that has RDMA. A first contact goes by another, if it can. */
	bool needs_rdma;
	/* The largest payload that is best sent in a frame, the inject size at least; and the best
	 * size of a piece. */
	uint32_t eager_size;
	uint32_t piece_size;
	/* The largest payload whose two copies cost less than an answer to its offer; or 0. */
	uint32_t unanswered_size;
	/* What it moves in about a round trip. 0 if pieces are best not sent before a pull. */
	uint32_t push_size;

	/* Starts to take calls. Until then they wait. */
	int (*start)(struct rs_link *link);
	/*
	 * Returns a path that can be sent on at once. -FI_ECONNREFUSED means that nobody is there,
	 * and -FI_EAGAIN that somebody is, and is busy.
	 */
	int (*dial)(struct rs_link *link, const struct rs_call *call, struct rs_path **path);
	/* Whether a path that was closed gently is still draining. Optional. */
	bool (*draining)(struct rs_link *link);
	/* Its paths are all closed. Not from an event handler. */
	void (*destroy)(struct rs_link *link);

	/* The peer has proved who it is, and may have the resources of a full path. Optional. */
	void (*admit)(struct rs_path *path);
	/*
	 * Both take all or nothing, and return false if there is no room: the room event follows.
	 * A frame is copied. A piece's buffer is read until the piece has left, or is released.
	 */
	bool (*send)(struct rs_path *path, const void *frame, size_t length,
		     enum rs_urgency urgency);
	bool (*send_piece)(struct rs_path *path, const struct rs_piece *piece,
			   const struct rs_buffer *buffer);
	/* As send with RS_SEND_NOW, for a frame in two parts. Optional, and not for a lossless
	 * link. */
	bool (*send_parts)(struct rs_path *path, const void *head, size_t head_length,
			   const void *tail, size_t tail_length);
	/* A lossless link lets a frame be built in place. NULL means no room, as above. */
	void *(*reserve)(struct rs_path *path, size_t length);
	void (*commit)(struct rs_path *path, size_t length);
	/* Copies more than RS_COPY_STEP bytes to such room. Optional. */
	void (*fill)(struct rs_path *path, void *to, const void *from, size_t length);
	/* Wakes the other end, when the path's rings say so. */
	void (*wake)(struct rs_path *path);
	/*
	 * Whether a payload of @length bytes had best trail a small frame, and there is room for
	 * both now. Its pieces are then copied at once, and land before any later frame. Optional.
	 */
	bool (*can_trail)(struct rs_path *path, size_t length);
	void (*trail)(struct rs_path *path, uint64_t sink, const struct rs_buffer *buffer,
		      size_t length);
	/* The same two for an end that shares its core with other ranks. They come with those. */
	enum rs_trail_advice (*advise_trail)(struct rs_path *path, size_t length);
	void (*trail_whole)(struct rs_path *path, uint64_t sink, const struct rs_buffer *buffer,
			    size_t length);
	/* From a lossless link's frame event: that frame, of @length bytes, is to come again. */
	void (*put_back)(struct rs_path *path, size_t length);
	/*
	 * Neither end of the path touches @buffer again once this returns; a fetch into it ends
	 * with no event. A link may break the path to keep that promise. @revoke says that the
	 * transfer was cut short, so that the peer may still be moving its bytes. On a lossless
	 * link it is set only for a buffer that is exposed.
	 */
	void (*release)(struct rs_path *path, const struct rs_buffer *buffer, bool revoke);
	/*
	 * Breaks the path, so that no more of what it was lent leaves this host. What has left may
	 * still be read from the buffer, on its way or by a peer under the same kernel. Needed of a
	 * link that has a loan size.
	 */
	void (*recall)(struct rs_path *path);
	/*
	 * Direct transfers, which need no work of the buffer's owner. Optional. The fetch returns
	 * false if it cannot be done so; otherwise the fetched event follows. This end is @alone
	 * if the peer is unlikely to have time to help.
	 */
	void (*expose)(struct rs_path *path, const struct rs_buffer *buffer,
		       struct rs_exposure *exposure);
	bool (*fetch)(struct rs_path *path, const struct rs_fetch *fetch, bool alone);
	/* All within the call, with no event. One that fails may have written to the buffer. */
	bool (*fetch_now)(struct rs_path *path, const struct rs_fetch *fetch);
	/*
	 * The first @length bytes of the sink @id are about to be pulled, and their pieces are
	 * expected on this path alone. They may still come by any. Optional; a release undoes it.
	 */
	void (*invite)(struct rs_path *path, uint64_t id, const struct rs_buffer *buffer,
		       uint64_t length);
	/* How many frames that the peer has not read pass @test. Optional, for a lossless link. */
	size_t (*tally_unread)(struct rs_path *path, bool (*test)(const void *frame));
	/*
	 * From now on the link probes the path whenever it has been idle for @period nanoseconds,
	 * and breaks it if the peer's host does not answer. Returns false if it cannot. Optional.
	 */
	bool (*keep_alive)(struct rs_path *path, uint64_t period);
	/* Needed of a link that spans hosts. */
	void (*health)(struct rs_path *path, struct rs_path_health *health);
	/*
	 * The fence: no event follows, and the path touches no buffer again. Done @gently, the
	 * frames that it took still reach a peer that listens.
	 */
	void (*close)(struct rs_path *path, bool gently);
};

/* Copies a payload to the room that @path has reserved; or with NULL to any memory. */
RS_INLINE void rs_path_fill(struct rs_path *path, void *to, const void *from, size_t length)
{
	if (rs_unlikely(length > RS_COPY_STEP) && path && path->ops->fill)
		path->ops->fill(path, to, from, length);
	else
		rs_copy(to, from, length);
}

struct rs_link {
	const struct rs_link_ops *ops;
	/* A lone transfer of more than this is best lent, at the price of a round trip; or 0. */
	uint32_t loan_size;
	/* Set by its owner. A call came in: the handler sets the path's events, or closes it. */
	void (*called)(struct rs_link *link, struct rs_path *path);
	void *owner;
};

#endif
