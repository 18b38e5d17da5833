/* pair.h: what the files of the shm link share: the link, and the pair of rings of each path. */
#ifndef RS_LINK_SHM_PAIR_H
#define RS_LINK_SHM_PAIR_H

#include <sys/types.h>
#include <sys/un.h>

#include "link/acceptor.h"
#include "link/shm/layout.h"
#include "link/shm/shelf.h"
#include "link/shm/shm.h"

#define RS_SHM_GROUPS 64
/* Two of these fit in the ring that every pair may have. */
#define RS_SHM_SMALL_PIECE 8192
#define RS_SHM_SHELVED_PIECE ((size_t)128 << 10)

struct rs_shm {
	struct rs_link link;
	struct rs_probe probe;
	struct rs_shm_bell *bell;
	struct rs_list active; /* the pairs that each poll looks at */
	unsigned int polls;
	unsigned int polled_count; /* of those, how many the peer need not ring for */
	bool armed;
	struct rs_poller *poller;
	const atomic_bool *shares_core;

	struct rs_agenda *agenda;
	bool barriers;
	bool direct;
	bool told_of_layouts;
	bool shows_life; /* the witness keeps the bell's sign up */
	int bell_fd;
	struct rs_witness *witness;
	uint64_t *guard;
	uint64_t cookie;
	struct rs_acceptor acceptor;
	unsigned int next_group;
	struct rs_list groups[RS_SHM_GROUPS]; /* every pair, by its bit of the bell */
	struct rs_list closed;
	struct rs_task sweep;
	struct rs_identity identity;
	unsigned int ringing;  /* calls that the callee has yet to answer */
	uint64_t dial_at;      /* no call is made before */
	struct rs_timer retry; /* of the setups and wake-ups that are owed */

	/* lobby.c */
	struct rs_list lobby; /* the callers that have sent no setup, oldest first */
	struct rs_timer lobby_review;

	/* pause.c */
	struct rs_list paused;
	struct rs_timer resumption;

	/* allowance.c */
	struct rs_list grown; /* the pairs that may have written beyond their first page */
	uint64_t spent;
	bool wanting; /* a ring was kept from growing since the last review */
	struct rs_timer review;

	/* turns.c */
	uintptr_t last_advised; /* a pair, which may be gone */
	bool advised_to_offer;
	struct rs_routes routes[RS_SHM_SIZE_CLASSES];
	struct rs_shelf shelf;

	/* view.c */
	struct rs_timer view_review;
	uint16_t views_made;

	/* lifeline.c */
	struct rs_list detached; /* the pairs with no socket, in the order of their turns */
	struct rs_timer roll_call;
	int spare; /* a socket that is neither bound nor connected, or -1 */
};

/* The reader's own record of a direct fetch. */
struct rs_shm_fetch {
	struct rs_fetch request; /* its buffer is NULL while the slot is free */
	uint64_t piece_size;
	uint32_t count;	 /* of pieces */
	uint32_t pulled; /* claimed by this end */
	uint64_t serial; /* orders the slots by age */
	uint32_t own;	 /* the first pieces, which this end takes before any others */
	bool all_claimed;
	bool failed;
};

enum rs_shm_phase {
	RS_SHM_USING,
	RS_SHM_SETTLING,
	RS_SHM_TIMING,
};

/* Beside the ways of rs_copy_by(): RS_COPY_WHOLE, with the reader owning only shorter records. */
#define RS_SHM_UNOWNED RS_COPY_WAYS
/* Up to this length its stores cost the reader less than they save, which no writer can time. */
#define RS_SHM_ALWAYS_OWNED RS_LONG_COPY
#define RS_SHM_WAYS (RS_COPY_WAYS + 1)
/* The longest record that is always written with vector stores. */
#define RS_SHM_UNFILLED (RS_COPY_STEP + RS_SHM_APART)

struct rs_shm_filling {
	uint32_t left; /* bytes until the next phase */
	uint8_t phase;
	uint8_t way; /* in use */
	uint8_t best;
	bool doubted;		     /* it lost the last trial */
	bool warms;		     /* a trial reads each source before it times the copy */
	uint8_t size_class;	     /* the power of two that a trial times */
	uint32_t costs[RS_SHM_WAYS]; /* nanoseconds for 64 KiB; 0 if unknown */
	uint32_t heard;		     /* the other ring's tail at the last claim */
};

struct rs_shm_owning {
	uint64_t due; /* the head at which the next step is taken */
	enum rs_shm_owning_step {
		RS_SHM_OWNING_DECIDED,
		RS_SHM_TRYING_OWNED,
		RS_SHM_TRYING_UNOWNED,
	} step : 8;
	uint8_t trust;	     /* it is taken to pay, until so many trials in a row say otherwise */
	uint16_t laps;	     /* between trials */
	uint32_t owned_cost; /* nanoseconds */
};

struct rs_shm_pair {
	struct rs_path path;
	struct rs_rings rings;
	struct rs_shm_way *out;
	bool fences; /* this end pays for the barrier that the other cannot make */
	bool blocked;
	bool polled;
	bool closed;
	uint8_t fetching; /* a bit for each slot in use */
	bool fetched_now; /* since it last began to take records */
	struct rs_shm_way *in;
	struct rs_list active_node;

	struct rs_shm *shm;
	struct rs_shm_segment *segment; /* NULL until a caller has sent it */
	struct rs_shm_bell *peer_bell;	/* NULL until the peer has sent it */
	struct rs_shm_setup peer;
	size_t piece_bytes;    /* sent since the last room event */
	uint64_t look_at;      /* 0; or when to look again how far the reader of a full ring is */
	struct rs_list node;   /* in its group, in the lobby, or among the closed */
	struct rs_watch watch; /* its descriptor is -1 once the pair is detached */
	struct rs_list detached_node;
	uint8_t group;
	bool ringing;
	bool owes_setup;
	bool owes_wake_up;
	bool peer_lost;
	uint64_t seated_at; /* in the lobby */
	struct rs_list paused_node;

	struct rs_shm_filling filling;
	struct rs_shm_owning owning;

	/* allowance.c */
	uint8_t idle_reviews;
	struct rs_list grown_node;
	uint64_t extent; /* of the ring that it writes: what lies beyond takes no memory */
	uint64_t reviewed_head;
	uint64_t shrunk_head;

	/* shelf.c */
	struct rs_list shelf_node;
	uint32_t shelf_need; /* while it waits */
	bool shelf_seen;

	/* view.c */
	bool view_tried;
	uint8_t view_reviews; /* until it counts as idle; 0 while it is untouched */
	const char *view;

	bool reader_is_late;	   /* in this end's memory, and has been waited for in vain */
	bool reach_tried, reaches; /* into the peer's memory */
	pid_t pid;		   /* 0 in another PID namespace */
	uint64_t fetch_serial;
	struct rs_shm_fetch *fetches; /* one for each job; freed when the last is done */
};

static inline struct rs_shm *rs_shm_of(struct rs_link *link)
{
	return rs_container_of(link, struct rs_shm, link);
}

static inline struct rs_shm_pair *rs_shm_pair_of(struct rs_path *path)
{
	return rs_container_of(path, struct rs_shm_pair, path);
}

static inline bool rs_shm_shares_core(const struct rs_shm *shm)
{
	return atomic_load_explicit(shm->shares_core, memory_order_relaxed);
}

/* Keeps a store to shared memory ahead of the load that follows it. */
RS_INLINE void rs_shm_order_store_before_load(const struct rs_shm_pair *pair)
{
	if (rs_unlikely(pair->fences))
		atomic_thread_fence(memory_order_seq_cst);
	else
		atomic_signal_fence(memory_order_seq_cst);
}

/* Where ranks take turns, all that a frame touches is cold. So the misses overlap. */
RS_INLINE void rs_shm_expect_to_write(const struct rs_shm_pair *pair)
{
	const struct rs_ring_writer *writer = &pair->rings.writer;

	for (int line = 0; line < 3; line++)
		rs_prefetch_to_write(
			rs_ring_word(writer->bytes, writer->head + line * RS_CACHE_LINE));
	__builtin_prefetch(&pair->out->polled);
	__builtin_prefetch(&pair->out->revocations);
}

static inline void rs_shm_show_feeding(struct rs_shm *shm, bool feeds)
{
	if (atomic_load_explicit(&shm->bell->feeds, memory_order_relaxed) != feeds)
		atomic_store_explicit(&shm->bell->feeds, feeds, memory_order_relaxed);
}

/*
 * They differ only in the size of a piece. A path has the second while its ring cannot grow, and
 * the third while its pieces go by the shelf.
 */
extern const struct rs_link_ops rs_shm_ops, rs_shm_frugal_ops, rs_shm_shelving_ops;

/* shm.c */
socklen_t rs_shm_address(const struct rs_identity *identity, struct sockaddr_un *address);

/* meeting.c */
int rs_shm_dial(struct rs_link *link, const struct rs_call *call, struct rs_path **path);
void rs_shm_accepted(struct rs_acceptor *acceptor, int fd);
void rs_shm_close(struct rs_path *path, bool gently);
void rs_shm_sweep(struct rs_task *task);
void rs_shm_retry(struct rs_timer *timer);
void rs_shm_retry_soon(struct rs_shm *shm);

/* lobby.c: a caller is seated in place of its group, and leaves for that with its setup */
void rs_lobby_init(struct rs_shm *shm);
void rs_lobby_destroy(struct rs_shm *shm);
void rs_lobby_seat(struct rs_shm_pair *pair);
void rs_lobby_leave(struct rs_shm_pair *pair);

/* pause.c */
void rs_shm_put_back(struct rs_path *path, size_t length);
void rs_shm_resume(struct rs_timer *timer);

/* allowance.c */
void rs_allowance_init(struct rs_shm *shm);
void rs_allowance_join(struct rs_shm_pair *pair);
void rs_allowance_leave(struct rs_shm_pair *pair);
/* Lets the ring of a busy pair wrap less often. */
void rs_allowance_favour(struct rs_shm_pair *pair);
/* After such a ring has wrapped for a record of @length bytes. */
void rs_allowance_spread(struct rs_shm_pair *pair, size_t length);
/* For memory that is no ring's. */
bool rs_allowance_take(struct rs_shm *shm, uint64_t bytes);
void rs_allowance_return(struct rs_shm *shm, uint64_t bytes);
/* Whether its ring holds two records of @length or is whole, or may grow until it is so. */
bool rs_allowance_covers(struct rs_shm_pair *pair, size_t length);

/* filling.c */
void rs_shm_fill(struct rs_path *path, void *to, const void *from, size_t length);
/* After a record of @length bytes: takes the lines for another while the reader is busy. */
void rs_shm_claim_ahead(struct rs_shm_pair *pair, size_t length);

/* owning.c: the first at the start of a lap, the second when the way of filling changes */
void rs_shm_review_owning(struct rs_shm_pair *pair);
void rs_shm_tell_owning(struct rs_shm_pair *pair);
/* Whether the reader would own even the longest records that were filled in @way. */
bool rs_shm_has_all_owned(const struct rs_shm_pair *pair, uint8_t way);

/* view.c: maps the peer's shelf, once it has told of one. Returns whether it is mapped. */
bool rs_view_open(struct rs_shm_pair *pair);
/* Returns it, or NULL. It may move between two polls. */
const char *rs_view_use(struct rs_shm_pair *pair);
void rs_view_close(struct rs_shm_pair *pair);
void rs_view_review(struct rs_timer *timer);

/* lifeline.c */
void rs_lifeline_init(struct rs_shm *shm);
void rs_lifeline_destroy(struct rs_shm *shm);
/* Breaks the path, once all that the peer wrote has been taken. */
void rs_shm_lose_peer(struct rs_shm_pair *pair);
/* After the setup: gives up the socket if descriptors are scarce. */
void rs_lifeline_economise(struct rs_shm_pair *pair);
/* The peer has closed its socket. Returns true, and closes this one, if the path lives on. */
bool rs_lifeline_follow(struct rs_shm_pair *pair);
void rs_lifeline_close(struct rs_shm_pair *pair);
void rs_lifeline_wake(struct rs_shm_pair *pair);
/* Waits a moment. Returns false if the peer has closed its end, and so is in no call. */
bool rs_lifeline_wait(struct rs_shm_pair *pair);

/* writing.c */
void *rs_shm_reserve(struct rs_path *path, size_t length);
void rs_shm_commit(struct rs_path *path, size_t length);
bool rs_shm_send(struct rs_path *path, const void *frame, size_t length, enum rs_urgency urgency);
bool rs_shm_send_piece(struct rs_path *path, const struct rs_piece *piece,
		       const struct rs_buffer *buffer);
/* Writes the piece's record in the room that is reserved for it. */
void rs_shm_write_piece(struct rs_shm_pair *pair, const struct rs_piece *piece,
			const struct rs_buffer *buffer);
bool rs_shm_can_trail(struct rs_path *path, size_t length);
void rs_shm_trail(struct rs_path *path, uint64_t sink, const struct rs_buffer *buffer,
		  size_t length);
size_t rs_shm_tally_unread(struct rs_path *path, bool (*test)(const void *frame));
void rs_shm_send_end(struct rs_shm_pair *pair);
void rs_shm_ring_bell(struct rs_shm_pair *pair);
void rs_shm_wake(struct rs_path *path);
/* Of a pair that is blocked. It had best not be asked the second while the first is true. */
bool rs_shm_leaves_reader_alone(const struct rs_shm_pair *pair);
bool rs_shm_has_room_again(const struct rs_shm_pair *pair);

/* turns.c */
enum rs_trail_advice rs_shm_advise_trail(struct rs_path *path, size_t length);
void rs_shm_trail_whole(struct rs_path *path, uint64_t sink, const struct rs_buffer *buffer,
			size_t length);
/* After RS_SHELF_FREE, with room for the record. */
void rs_shm_shelve(struct rs_shm_pair *pair, const struct rs_piece *piece,
		   const struct rs_buffer *buffer);
/* Whether a payload on offer had best be pulled, and so come by the shelf. */
bool rs_shm_prefers_a_pull(struct rs_shm_pair *pair, size_t length);
/* Tells the writer the @time that it took to fetch a piece. */
void rs_shm_report_fetch(struct rs_shm_pair *pair, uint64_t time, size_t length);

/* reading.c */
void rs_shm_activate(struct rs_shm_pair *pair);
void rs_shm_drain(struct rs_shm_pair *pair);
bool rs_shm_poll(struct rs_probe *probe);
uint64_t rs_shm_arm(struct rs_probe *probe);

/* direct.c */
void rs_shm_expose(struct rs_path *path, const struct rs_buffer *buffer,
		   struct rs_exposure *exposure);
bool rs_shm_fetch(struct rs_path *path, const struct rs_fetch *fetch, bool alone);
bool rs_shm_fetch_now(struct rs_path *path, const struct rs_fetch *fetch);
void rs_shm_release(struct rs_path *path, const struct rs_buffer *buffer, bool revoke);
void rs_shm_release_all(struct rs_shm_pair *pair);
bool rs_shm_pull(struct rs_shm_pair *pair);
bool rs_shm_push(struct rs_shm_pair *pair);

/* After a record. */
RS_INLINE void rs_shm_notify(struct rs_shm_pair *pair)
{
	rs_shm_order_store_before_load(pair);
	if (rs_unlikely(!atomic_load_explicit(&pair->out->polled, memory_order_relaxed)))
		rs_shm_ring_bell(pair);
}

#endif
