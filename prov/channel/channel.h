/* channel.h: all that one endpoint has with one peer. It outlives any path. */
#ifndef RS_CHANNEL_CHANNEL_H
#define RS_CHANNEL_CHANNEL_H

#include "channel/knock.h"
#include "channel/replay.h"

/* New operations wait while so many bytes are unacknowledged. */
#define RS_REPLAY_LIMIT ((size_t)4 << 20)

/*
 * Up to this length, two copies are over before a direct fetch has begun. Beyond it the receiver
 * times both, and asks for trails for each power of two where pieces win.
 */
#define RS_WHOLE_LIMIT 16384
#define RS_ASKED_TRAIL_LIMIT 131072
#define RS_TRAIL_CLASSES 4

/* A ring's reader takes back the two lines that it polls, so what lies there is written last. */
#define RS_POLLED_PAYLOAD (RS_CACHE_LINE + RS_RING_SHORT_FRAME - sizeof(struct rs_wire_message))

_Static_assert(RS_ASKED_TRAIL_LIMIT < RS_WHOLE_LIMIT << RS_TRAIL_CLASSES, "each has a class");

struct rs_lane;

enum rs_channel_state {
	RS_CHANNEL_OPENING, /* frames are kept for the first path */
	RS_CHANNEL_OPEN,
	RS_CHANNEL_CLOSING, /* it lingers for its own frames, and takes no more */
	RS_CHANNEL_ENDED,
};

enum rs_channel_rest {
	RS_AWAKE,
	RS_PARKED, /* its paths were closed on purpose */
	RS_WAKING, /* and are wanted again */
};

struct rs_channel_counts {
	uint64_t failovers; /* paths that broke and were made good */
	uint64_t replayed;  /* frames and pieces that were sent again */
	unsigned int links; /* 1 << rs_link_id for each link that it had a path on */
};

struct rs_channel {
	/* A lossless path, while the channel is open and no frame is queued for it. */
	struct rs_path *in_place;
	struct rs_hub *hub;
	enum rs_channel_state state;
	uint32_t eager_size;
	uint32_t sent, received; /* frames */
	struct rs_credit credits[RS_BUDGET_COUNT];

	struct rs_lane *primary; /* the path for frames; NULL if there is no path */
	struct rs_replay replay;
	struct rs_kept_frame *reserved;
	size_t owed;	 /* bytes that were received and not yet acknowledged */
	bool wants_room; /* something above was told to wait */
	bool watched;	 /* the timer ticks quickly */
	bool missing;	 /* the peer has to send the frames up to @last_missed again */
	bool has_missed; /* one was put back: later ones may come too soon; no push is kept */
	uint32_t last_missed;
	uint64_t rewind_at;

	/* transfer.c and stripe.c */
	struct rs_list transfers;
	struct rs_list outflow;		  /* sources with bytes to cut into pieces */
	uint64_t outflow_bytes;		  /* how many */
	unsigned int sources;		  /* among the transfers */
	uint8_t trails[RS_TRAIL_CLASSES]; /* how many more the peer has asked for */
	struct rs_list orphans;		  /* pieces on paths that the peer has yet to fence */
	struct rs_list resends;		  /* pieces that the fence showed not to have landed */
	struct rs_list undecided; /* sinks that may be fetched directly, waiting their turn */
	unsigned int deciding;	  /* those that have had it, and are under way */
	bool deciding_direct;
	uint8_t push_ban; /* so many more offers must be awaited before one is pushed */

	/* Who the peer is, and how to reach it. */
	struct rs_identity identity;
	uint32_t peer_rank;
	bool takes_long_frames;
	bool identified;
	bool service; /* it was called by host:port */
	bool lead;    /* this end opened it, and adds the further paths */
	bool opened;  /* it has had a path */
	bool proved;  /* a call that would open it got as far as the proof */
	uint8_t purpose;
	uint8_t near_failures; /* of calls on the link for this host */
	uint16_t port;
	size_t contact_count;
	struct rs_wire_contact *contacts;
	uint64_t told_at; /* when a frame last brought them; 0 if none has */
	/* Its addresses at the start, which may outlast later news; once it has ended, its last. */
	struct rs_name first_known;
	struct rs_channel_id id;
	struct rs_channel_id yielded; /* of the call that lost, if two crossed */
	uint8_t key[32];
	uint32_t newest_epoch;
	uint16_t data_length; /* of the data of a connect, and then of its rejection */
	bool rejected;
	uint8_t *data;
	struct rs_list lanes, rails, calls;
	unsigned int lane_count;
	bool planned;	   /* the rails fit the addresses of both ends */
	bool desperate;	   /* and include last resorts */
	uint64_t guess_at; /* no fruitless rail is called before */
	uint64_t near_at;  /* when to call on the link for this host again */

	/* watch.c */
	struct rs_timer timer;
	uint64_t ticked_at;
	uint64_t age;	      /* time that this process has run since the channel was made */
	uint64_t unreachable; /* of that, how long there has been no sign of the peer */
	uint64_t heartbeat_at;
	uint64_t peak_rate;	/* of any path lately, in bytes a second */
	bool cut_off;		/* it lost its last working path */
	bool awaits_descriptor; /* a call was due at the last tick, and found none */
	bool warned;

	/* park.c */
	enum rs_channel_rest rest;
	struct rs_list parkable_node;

	/* close.c */
	bool unwanted; /* it should retire when it can */
	bool retiring; /* it has asked to, and starts nothing until it hears back */
	bool retired;  /* it closes, or has ended, by agreement: the peer lives on */
	uint64_t retire_at;
	uint64_t closing_since;
	enum fi_ripstop_cause cause; /* why it ended */
	size_t lost; /* messages that were reported sent, and may not have arrived */
	struct rs_task end_task;

	struct rs_channel_counts counts;
	struct rs_list node;
	struct rs_table_node by_id, by_identity;
	bool listed_by_id, listed_by_identity;
};

/* From here on only the ended event lets go of it. */
void rs_channel_init(struct rs_channel *channel, struct rs_hub *hub);

/* Three ways to give it a peer. If one fails, the channel ends. */
void rs_channel_aim(struct rs_channel *channel, const struct rs_name *name);
void rs_channel_aim_passive(struct rs_channel *channel, const struct rs_name *name,
			    const void *data, size_t length);
void rs_channel_aim_invited(struct rs_channel *channel, const struct rs_invitation *invitation);

/* Calls the peer within @delay, unless it is already calling or open. */
void rs_channel_call(struct rs_channel *channel, uint64_t delay);

/* The peer's name, as far as it is known here: it has no secret. */
void rs_channel_peer_name(const struct rs_channel *channel, struct rs_name *name);

/* The addresses at which the peer listens. Returns their number. */
size_t rs_channel_peer_addresses(const struct rs_channel *channel,
				 struct rs_ip ips[RS_CONTACT_LIMIT + 1]);
const struct rs_wire_contact *rs_channel_find_contact(const struct rs_channel *channel,
						      const struct rs_ip *ip);
bool rs_channel_listens_at(const struct rs_channel *channel, const struct rs_ip *ip, uint16_t port);

void *rs_channel_reserve_kept(struct rs_channel *channel, size_t length, bool must);
void rs_channel_commit_kept(struct rs_channel *channel, enum rs_urgency urgency);
void rs_channel_commit_long_kept(struct rs_channel *channel, const void *payload, size_t length,
				 bool stays);

/*
 * Room for a frame of @length bytes, to be filled in and committed before any other call. NULL
 * means that a new operation has to wait for the room event.
 */
RS_INLINE void *rs_channel_try_reserve(struct rs_channel *channel, size_t length)
{
	struct rs_path *path = channel->in_place;
	void *frame = path ? path->ops->reserve(path, length) : NULL;

	return rs_likely(frame) ? frame : rs_channel_reserve_kept(channel, length, false);
}

/* The same for a frame that cannot wait. NULL means that the channel is closing or has ended. */
RS_INLINE void *rs_channel_reserve(struct rs_channel *channel, size_t length)
{
	struct rs_path *path = channel->in_place;
	void *frame = path ? path->ops->reserve(path, length) : NULL;

	return frame ? frame : rs_channel_reserve_kept(channel, length, true);
}

RS_INLINE void rs_channel_commit(struct rs_channel *channel, size_t length, enum rs_urgency urgency)
{
	struct rs_path *path = channel->in_place;

	channel->sent++;
	if (rs_likely(path))
		path->ops->commit(path, length);
	else
		rs_channel_commit_kept(channel, urgency);
}

/*
 * Fills @frame with @head and @payload, and commits it to go now. The payload @stays if it is
 * unchanged until the site's arrears are next settled.
 */
RS_INLINE void rs_channel_commit_with(struct rs_channel *channel, void *frame, const void *head,
				      size_t head_length, const void *payload, size_t length,
				      bool stays)
{
	char *to = (char *)frame + head_length;

	if (rs_unlikely(length > RS_POLLED_PAYLOAD) && channel->in_place) {
		/* It is read last, and would miss only when all the rest has come. */
		__builtin_prefetch(payload);
		rs_path_fill(channel->in_place, to + RS_POLLED_PAYLOAD,
			     (const char *)payload + RS_POLLED_PAYLOAD, length - RS_POLLED_PAYLOAD);
		memcpy(frame, head, head_length);
		memcpy(to, payload, RS_POLLED_PAYLOAD);
	} else {
		/* Stores would win the two lines from a ring's reader one after the other. */
		if (head_length + length > RS_RING_SHORT_FRAME && channel->in_place) {
			rs_prefetch_to_write((char *)frame + RS_RING_SHORT_FRAME);
			rs_prefetch_to_write(frame);
		}
		memcpy(frame, head, head_length);
		if (rs_unlikely(length > RS_COPY_STEP)) {
			rs_channel_commit_long_kept(channel, payload, length, stays);
			return;
		}
		rs_copy(to, payload, length);
	}
	rs_channel_commit(channel, head_length + length, RS_SEND_NOW);
}

/* Those of the path in place, or NULL. It may get them only after its first frame. */
RS_INLINE struct rs_rings *rs_channel_rings(const struct rs_channel *channel)
{
	return rs_likely(channel->in_place) ? channel->in_place->rings : NULL;
}

/* When they say so. */
RS_INLINE void rs_channel_wake(struct rs_channel *channel)
{
	channel->in_place->ops->wake(channel->in_place);
}

/* Sends a frame that cannot wait, made of two parts. */
void rs_channel_send(struct rs_channel *channel, const void *head, size_t head_length,
		     const void *tail, size_t tail_length);

/* Counts a received message against a budget, once it is held if it is to be. */
RS_INLINE void rs_channel_charge(struct rs_channel *channel, enum rs_budget_id id, uint64_t charge)
{
	channel->credits[id].received += charge;
	if (rs_unlikely(channel->credits[id].received > channel->credits[id].review_at))
		rs_credit_review(channel);
}

/*
 * While a frame of @length bytes is taken, when there is no memory to act on it and nothing has
 * been done about it: it will come again, and no other before it.
 */
RS_COLD void rs_channel_put_back(struct rs_channel *channel, size_t length);

/* The same for a frame that came through rings, and is to come again at the next poll. */
void rs_channel_leave(struct rs_channel *channel, size_t length);

/* A hint: what follows on the peer's path had best wait for the next poll. */
void rs_channel_pause(struct rs_channel *channel);

/* Closes it in order. Its owner has withdrawn its transfers. */
void rs_channel_close(struct rs_channel *channel);

/* Ends it now; the events follow from a task. */
void rs_channel_end(struct rs_channel *channel, enum fi_ripstop_cause cause);

/* Ends it because the peer sent what no correct peer would. */
RS_COLD void rs_channel_violation(struct rs_channel *channel, const char *what);

/* Lets it end by agreement, at a moment when neither side is using it. */
void rs_channel_retire(struct rs_channel *channel);

/* Takes that back. While it is @retiring, the peer may still agree. */
void rs_channel_keep(struct rs_channel *channel);

static inline struct rs_stock *rs_channel_stock(const struct rs_channel *channel)
{
	return &channel->hub->site->stock;
}

/* For the rest of this folder. Those that return false have ended the channel. */
void rs_channel_transmit(struct rs_channel *channel, enum rs_urgency urgency);
void rs_channel_make_room(struct rs_channel *channel);
void rs_channel_set_id(struct rs_channel *channel, const struct rs_channel_id *id,
		       const uint8_t key[32]);
/* @contacts are from malloc(), and the channel's from now on. */
void rs_channel_adopt_contacts(struct rs_channel *channel, struct rs_wire_contact *contacts,
			       size_t count);
/* What this end tells of itself in a handshake for @channel. */
void rs_channel_introduce(const struct rs_channel *channel, struct rs_introduction *own);
/* Takes in what a handshake told of the peer. */
bool rs_channel_meet(struct rs_channel *channel, const struct rs_introduction *peer);
bool rs_channel_set_data(struct rs_channel *channel, const void *data, size_t length);
void rs_channel_unlist(struct rs_channel *channel);
/* The peer, as rs_name_describe() shows it. */
const char *rs_channel_describe(const struct rs_channel *channel, char text[RS_NAME_TEXT_SIZE]);

static inline struct rs_agenda *rs_channel_agenda(const struct rs_channel *channel)
{
	return &channel->hub->site->agenda;
}

/* The agenda's time is only that of the last look at the clock. */
static inline uint64_t rs_channel_exact_time(const struct rs_channel *channel)
{
	return channel->hub->site->clock(channel->hub->site);
}

#endif
