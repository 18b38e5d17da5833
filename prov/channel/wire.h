/* wire.h: the handshake and the frames, on every link. ripstop-wire(7) explains them. */
#ifndef RS_CHANNEL_WIRE_H
#define RS_CHANNEL_WIRE_H

#include "link/link.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "The wire is little-endian, and these structures are laid straight onto it."
#endif

#define RS_WIRE_MAGIC 0x53504952 /* "RIPS" */
#define RS_WIRE_OLDEST 1
#define RS_WIRE_NEWEST 1
/* It takes payloads in frames up to RS_PAYLOAD_LIMIT, and not just to RS_EAGER_LIMIT. */
#define RS_FEATURE_LONG_FRAMES UINT64_C(1)
#define RS_WIRE_FEATURES RS_FEATURE_LONG_FRAMES

#define RS_INJECT_SIZE 1024
#define RS_EAGER_LIMIT 65536
#define RS_TRAIL_LIMIT 262144
#define RS_ATOMIC_SIZE 4096
#define RS_REMOTE_IOV_LIMIT 4
#define RS_CONNECT_DATA_SIZE 256
#define RS_CONTACT_LIMIT 16

/* The handshake: hello, challenge, proof, verdict. */

struct rs_channel_id {
	uint8_t bytes[16];
};

enum rs_wire_purpose {
	RS_PURPOSE_OPEN = 1,	 /* a new channel, for a holder of the callee's secret */
	RS_PURPOSE_OPEN_SERVICE, /* a new channel, for a caller who knows only host:port */
	RS_PURPOSE_JOIN,	 /* one more path of a channel */
	RS_PURPOSE_CONNECT,	 /* a request to a passive endpoint */
};

/* Every wire version starts both of its first messages so. */
struct rs_wire_greeting {
	uint32_t magic;
	uint16_t oldest;
	uint16_t newest;
	uint64_t features; /* unknown bits are ignored */
	struct rs_identity identity;
	uint8_t nonce[16];
};

struct rs_wire_hello {
	struct rs_wire_greeting greeting;
	struct rs_channel_id channel;
	uint32_t epoch; /* names the path within its channel */
	uint8_t purpose;
	uint8_t stream;
	uint8_t reserved[2];
};

enum rs_wire_verdict {
	RS_VERDICT_WELCOME = 1,
	RS_VERDICT_CROSSED,	/* the callee's own call wins: wait for it */
	RS_VERDICT_REJECTED,	/* by fi_reject() */
	RS_VERDICT_WRONG_KEY,	/* this and those below carry no valid seal */
	RS_VERDICT_NO_CHANNEL,	/* a join of a channel that is no more */
	RS_VERDICT_NOT_OFFERED, /* the callee takes no call for that purpose, or on that link */
};

/* One address of an endpoint. */
struct rs_wire_contact {
	struct rs_ip ip;
	uint32_t megabits; /* 0: unknown */
	uint8_t prefix;
	uint8_t device; /* equal for the addresses of one device */
	uint8_t role;	/* enum rs_rail_role */
	uint8_t links;	/* 1 << rs_link_id for each link that takes calls there */
};

/* A name does not say which links its addresses have. */
#define RS_ANY_LINK UINT8_MAX

/* The proof and the verdict. Contacts follow it, and then connection data. */
struct rs_wire_card {
	uint8_t seal[32]; /* a keyed hash of the handshake so far, and of all that follows */
	struct rs_identity identity;
	struct rs_channel_id yielded; /* a channel that gave way to this one; all zero if none */
	uint32_t rank;		      /* only a hint; all ones if it has none */
	uint16_t port;
	uint16_t data_length;
	uint8_t contact_count;
	uint8_t verdict;
	uint8_t reserved[2];
};

/* Frames. */

/* Goes before each frame on a link that can lose it. */
struct rs_wire_envelope {
	uint32_t sequence;
	uint32_t acknowledged; /* how many frames the sender has received */
};

enum rs_wire_type {
	/* Operations, which the channel hands up. */
	RS_FRAME_MESSAGE = 1,
	RS_FRAME_TAGGED,
	RS_FRAME_WRITE,
	RS_FRAME_READ,
	RS_FRAME_READ_OFFER,
	RS_FRAME_ATOMIC,
	RS_FRAME_ACCEPT, /* connection data follow */
	/* The channel's own. */
	RS_FRAME_PULSE = 32, /* the one frame with no number; detail: pieces landed on its path */
	RS_FRAME_ANSWER,
	RS_FRAME_PULL,
	RS_FRAME_GRANT,
	RS_FRAME_FENCE,
	RS_FRAME_CONTACTS, /* contacts follow; detail: their number */
	RS_FRAME_RETIRE,   /* detail: how many frames the sender has received */
	RS_FRAME_STAY,
	RS_FRAME_CLOSE,
};

struct rs_wire_head {
	uint8_t type;
	uint8_t flags;
	uint16_t context; /* the index of a receive context */
	uint32_t detail;
};

/* The flags of operations. */
#define RS_WIRE_DATA 0x01	/* the data field is for the completion queue */
#define RS_WIRE_OFFER 0x02	/* an offer stands in place of the payload */
#define RS_WIRE_ANSWER 0x04	/* a message is answered on delivery; an id follows its head */
#define RS_WIRE_ON_MATCH 0x08	/* and only once it is matched */
#define RS_WIRE_INVALIDATE 0x10 /* the data field is a window's key */
#define RS_WIRE_COMMIT 0x20
#define RS_WIRE_FENCE 0x40    /* with COMMIT: earlier writes are made durable too */
#define RS_WIRE_IN_ORDER 0x80 /* its bytes land in order */

/* The flags of the channel's own frames. */
#define RS_WIRE_ACKNOWLEDGE_NOW 0x01 /* pulse: send one back; fence: send one back */
#define RS_WIRE_AWAITED 0x01	     /* pull: the offer found its buffer waiting */
#define RS_WIRE_PROBE 0x02	     /* pulse: it is padded, or answers one that was */
#define RS_WIRE_RETIRED 0x04	     /* close: only the channel ends, not the endpoint */
#define RS_WIRE_PARK 0x08	     /* pulse: the sender closes this idle path, and fences it */
#define RS_WIRE_REWIND 0x10	     /* pulse: send again all that is unacknowledged */

/* The sink of pieces that nobody pulled: alone for a trail, with an offer's id for a push. */
#define RS_TRAIL (UINT64_C(1) << 63)

/* A buffer that waits at its owner until the peer fetches it and answers @id. */
struct rs_wire_offer {
	uint64_t id;
	uint64_t length;
	struct rs_exposure exposure;
	uint64_t pushed; /* so many bytes follow at once, in case their place is ready */
};

/* Detail: the length of a payload that trails it in pieces, on a lossless link. */
struct rs_wire_message {
	struct rs_wire_head head;
	uint64_t tag;
	uint64_t data;
};

struct rs_wire_range {
	uint64_t address;
	uint64_t length;
	uint64_t key;
};

/* A write, read or atomic. Its ranges follow, and then its payload or offer. */
struct rs_wire_access {
	struct rs_wire_head head;
	uint64_t id;
	uint64_t data;
	uint8_t range_count;
	uint8_t atomic_kind;
	uint8_t datatype;
	uint8_t operation;
	uint8_t reserved[4];
};

struct rs_wire_read_offer {
	struct rs_wire_head head;
	uint64_t id; /* of the read */
	struct rs_wire_offer offer;
};

/* Ends the transfer @id. Detail: an enum fi_ripstop_cause. What was read follows. */
struct rs_wire_answer {
	struct rs_wire_head head;
	uint64_t id;
};

/* Detail: how many more payloads of about that length may trail their frames. */
struct rs_wire_pull {
	struct rs_wire_head head;
	uint64_t source;
	uint64_t sink;
	uint64_t length;
};

/* Flags: bit N is set if budget N is spent. */
struct rs_wire_grant {
	struct rs_wire_head head;
	uint64_t limits[2];
};

/* The sender has closed the path @epoch. Detail: how many pieces had landed on it. */
struct rs_wire_fence {
	struct rs_wire_head head;
	uint32_t epoch;
	uint32_t reserved;
};

/* A received frame, read from the front. */
struct rs_reader {
	const char *next;
	size_t left;
};

/*
 * Copies out the next @size bytes, or returns false if there are fewer. Only such a copy may be
 * checked and used: in shared memory the peer can change the original.
 */
RS_INLINE bool rs_reader_take(struct rs_reader *reader, void *to, size_t size)
{
	if (rs_unlikely(reader->left < size))
		return false;
	memcpy(to, reader->next, size);
	__asm__ volatile("" ::: "memory");
	reader->next += size;
	reader->left -= size;
	return true;
}

/* For a whole frame: one that is too short for a head is never handed on. */
static inline struct rs_wire_head rs_reader_take_head(struct rs_reader *reader)
{
	struct rs_wire_head head = { 0 };

	rs_reader_take(reader, &head, sizeof(head));
	return head;
}

/* Copies @size bytes into a frame, and returns where the next ones go. */
RS_INLINE char *rs_wire_put(char *to, const void *from, size_t size)
{
	rs_copy(to, from, size);
	return to + size;
}

#endif
