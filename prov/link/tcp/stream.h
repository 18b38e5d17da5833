/* stream.h: what the files of the tcp link share: the link, and the stream behind each path. */
#ifndef RS_LINK_TCP_STREAM_H
#define RS_LINK_TCP_STREAM_H

#include "link/burst.h"
#include "link/closing.h"
#include "link/tcp/loan.h"
#include "link/tcp/mark.h"
#include "link/tcp/packet.h"
#include "link/tcp/ride.h"
#include "link/tcp/tcp.h"
#include "link/urgent.h"

/* Each frame or piece starts with a word: its length, and above that whether it is a piece. */
#define RS_TCP_PIECE 0x80000000U

struct RS_PACKED rs_tcp_piece_head {
	uint32_t word;
	uint64_t sink;
	uint64_t offset;
	uint16_t origin; /* 0; or if it is lent, 1 more than the offset of its start in a page */
	uint8_t followed;
	/* A write often starts a page of the kernel, as buffers do: see RS_SLOW_DISTANCE. */
	uint8_t reserved[41];
};

/*
 * What a read takes of a piece along with its head is copied twice. So after a piece has come or
 * gone, reads are this short until as many bytes of frames have come.
 */
#define RS_TCP_WARY_READ 4096
#define RS_TCP_BURST_GAP (10 * RS_MICROSECOND)
#define RS_TCP_BLOCK_SIZE (2 * RS_FRAME_LIMIT + 16384)

/* The rest of a piece that is leaving or landing. */
struct rs_tcp_progress {
	const struct rs_buffer *buffer; /* NULL for one that is thrown away */
	uint64_t offset;
	uint32_t left;
	bool lent;   /* leaving: its pages are given to the kernel */
	bool staged; /* landing: it comes through the block */
};

/* Callers that are not admitted, oldest first. */
struct rs_tcp_bench {
	struct rs_list streams;
	size_t count;
};

struct rs_tcp {
	struct rs_link link;
	struct rs_poller *poller;
	struct rs_agenda *agenda;
	struct rs_probe probe;
	struct rs_pool blocks;
	struct rs_lender lender;
	struct rs_list hot;    /* streams that polls read directly, without epoll */
	struct rs_list recent; /* streams that were sent on since the last poll */
	struct rs_urgent urgent;
	size_t hot_count;
	uint64_t looking_since; /* within a poll that has made a timed look, else 0 */
	uint64_t look_time;	/* of the last such poll that found nothing */
	uint64_t sent_at;	/* see burst.h */
	struct rs_ride_habit habit;
	unsigned int answers; /* that could have waited, since the last poll */

	struct rs_closing closing;
	struct rs_list closed;
	struct rs_task sweep;
	struct rs_tcp_bench strangers;	/* have yet to send a whole frame, or were turned away */
	struct rs_tcp_bench candidates; /* are amid a handshake */
	struct rs_list listeners;
	struct rs_link_attr attr;
	uint16_t port;
	bool started;
};

struct rs_tcp_stream {
	struct rs_path path;
	struct rs_tcp *tcp;
	struct rs_watch watch;
	enum {
		RS_TCP_OPEN,
		RS_TCP_DRAINING,
		RS_TCP_CLOSED
	} state;
	bool admitted;
	bool hot;
	bool paused;   /* @in may hold whole records, so it stays hot */
	bool has_lent; /* so the link's pipe gives its descriptors back with it */
	int error;     /* of a write: the next read reports it */
	unsigned int idle_polls;
	uint16_t wary;	 /* what is left of RS_TCP_WARY_READ */
	uint16_t packet; /* see packet.h */
	struct rs_tcp_mark mark;
	bool polled_slowly; /* so the next poll is not passed over */
	bool blocked;	    /* the socket is full */
	bool refused;	    /* the owner waits for the room event */
	struct rs_list hot_node;
	struct rs_closing_path closing; /* its node serves among the closed too */
	struct rs_tcp_bench *bench;	/* or NULL */
	struct rs_list bench_node;
	uint64_t seated_at;

	struct rs_spool in;
	uint32_t own_size; /* if not 0, @in holds a begun frame in so much memory, and no block */
	struct rs_tcp_progress landing;
	struct rs_piece piece;
	uint64_t read_at;   /* amid a long piece: when polls go on with it */
	uint64_t looked_at; /* see pace.c */

	struct rs_spool out;
	struct rs_tcp_progress leaving;
	uint32_t ahead;		    /* bytes of @out that go before the leaving piece */
	uint32_t piece_bytes;	    /* since the last poll */
	struct rs_tcp_spill *spill; /* the rest of a piece whose buffer was released; or NULL */
	struct rs_burst burst;
	struct rs_ride ride;
	struct rs_list recent_node, urgent_node;
};

static inline struct rs_tcp_stream *rs_tcp_stream_of(struct rs_path *path)
{
	return rs_container_of(path, struct rs_tcp_stream, path);
}

/* stream.c */
extern const struct rs_link_ops rs_tcp_ops;
void rs_tcp_init_polling(struct rs_tcp *tcp);
void rs_tcp_stop_polling(struct rs_tcp *tcp);
struct rs_tcp_stream *rs_tcp_stream_make(struct rs_tcp *tcp, int fd); /* closes @fd if it fails */
void rs_tcp_rewatch(struct rs_tcp_stream *stream);
void rs_tcp_note_segment_size(struct rs_tcp_stream *stream, uint32_t size);
void rs_tcp_fail(struct rs_tcp_stream *stream, int error);
void rs_tcp_recall(struct rs_path *path);
void rs_tcp_close(struct rs_path *path, bool gently);
/* Ends it with the broken event, and so only from a poll. */
void rs_tcp_break(struct rs_tcp_stream *stream, int error);

/* lobby.c: moves a stream to the end of @bench, or off its bench if that is NULL. */
void rs_tcp_seat(struct rs_tcp_stream *stream, struct rs_tcp_bench *bench);
/* It may break the oldest callers' paths. False: the next caller has to wait. */
bool rs_tcp_make_room_for_a_caller(struct rs_tcp *tcp);

/* pace.c: what a poll is to do with a hot stream. */
enum rs_tcp_pace {
	RS_TCP_READ,
	RS_TCP_PASS,
	RS_TCP_LET_FILL, /* the poll does not count as idle */
};

enum rs_tcp_pace rs_tcp_pace(struct rs_tcp_stream *stream);
/* After a poll of them all that has set @looking_since. */
void rs_tcp_end_looking(struct rs_tcp *tcp, bool found);

/* output.c */
bool rs_tcp_send(struct rs_path *path, const void *frame, size_t length, enum rs_urgency urgency);
bool rs_tcp_send_parts(struct rs_path *path, const void *head, size_t head_length, const void *tail,
		       size_t tail_length);
bool rs_tcp_send_piece(struct rs_path *path, const struct rs_piece *piece,
		       const struct rs_buffer *buffer);
void rs_tcp_flush(struct rs_tcp_stream *stream);
void rs_tcp_flush_if_free(struct rs_tcp_stream *stream);
void rs_tcp_spill(struct rs_tcp_stream *stream);
void rs_tcp_drop_output(struct rs_tcp_stream *stream);

static inline bool rs_tcp_has_output(const struct rs_tcp_stream *stream)
{
	return stream->out.block || stream->leaving.left;
}

/* input.c: reads and delivers. Returns 1 if bytes came, 0 if none, or a negative errno. */
int rs_tcp_read(struct rs_tcp_stream *stream);
/* Between reads: gives back the block of a frame that has begun. */
void rs_tcp_shrink_input(struct rs_tcp_stream *stream);
void rs_tcp_drop_input(struct rs_tcp_stream *stream);

#endif
