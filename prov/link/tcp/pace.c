/*
 * pace.c: which polls read a busy socket.
 *
 * A read locks the socket, so a packet that arrives meanwhile is left to the reader, with its
 * acknowledgement. And each look takes lines that the kernel needs for that packet.
 */
#include <linux/sock_diag.h>
#include <sys/socket.h>

#include "link/tcp/stream.h"

/* While they come quickly: a caller may have work of its own between them. */
#define POLLS_PER_CLOCK_READ 4
/* In bytes a nanosecond: no one connection brings them so fast. */
#define FASTEST_FILLING 16
/* A piece that no other follows is waited for, and its copy should end soon after it has come. */
#define HASTE_FOR_THE_LAST 3
#define LONGEST_FILLING (32 * RS_MICROSECOND)
#define LARGEST_PACKET 65536
/* Between looks, in nanoseconds: about half of what the kernel takes over a packet. */
#define SHORTEST_GAP 450
/* A glance does not show a reset. So it is only for a caller who spins, and not for long. */
#define LONGEST_GLANCE_GAP (10 * RS_MICROSECOND)
#define POLLS_PER_SURE_READ 1024
/* One that takes longer was interrupted. */
#define LONGEST_LOOK (5 * RS_MICROSECOND)

/* Amid a long piece reads are spaced, though never by more than its rest could take to come. */
static RS_NOINLINE enum rs_tcp_pace pace_a_long_piece(struct rs_tcp_stream *stream)
{
	uint64_t now = rs_clock_now(), filling = stream->landing.left / FASTEST_FILLING;

	if (now < stream->read_at)
		return RS_TCP_LET_FILL;
	if (!stream->piece.followed)
		filling /= HASTE_FOR_THE_LAST;
	stream->read_at = now + rs_min(filling, LONGEST_FILLING);
	return RS_TCP_READ;
}

/* Whether it may hold bytes. No other question takes no lock and ignores the low-water mark. */
static bool glance(int fd)
{
	uint32_t memory[SK_MEMINFO_RMEM_ALLOC + 1];
	socklen_t size = sizeof(memory);

	return getsockopt(fd, SOL_SOCKET, SO_MEMINFO, memory, &size) ||
	       memory[SK_MEMINFO_RMEM_ALLOC];
}

/* A read that follows a glance loses little in a dialogue: the kernel still has the socket. */
static RS_NOINLINE enum rs_tcp_pace pace_by_the_clock(struct rs_tcp_stream *stream, bool in_turn)
{
	uint64_t now = rs_clock_now(), gap = now - stream->looked_at;
	struct rs_tcp *tcp = stream->tcp;

	/* The gap holds the last looks too. The caller's own part must be at least as long. */
	stream->polled_slowly = gap >= rs_max(SHORTEST_GAP, 2 * tcp->look_time);
	if (in_turn ? gap < SHORTEST_GAP : !stream->polled_slowly)
		return RS_TCP_PASS;
	stream->looked_at = now;
	if (!tcp->looking_since)
		tcp->looking_since = now;
	return stream->mark.streaming || gap > LONGEST_GLANCE_GAP || glance(stream->watch.fd)
		       ? RS_TCP_READ
		       : RS_TCP_PASS;
}

enum rs_tcp_pace rs_tcp_pace(struct rs_tcp_stream *stream)
{
	unsigned int idle = stream->idle_polls;
	bool in_turn = !(idle % POLLS_PER_CLOCK_READ);

	if (rs_unlikely(stream->landing.left > LARGEST_PACKET))
		return pace_a_long_piece(stream);
	if (!(idle % POLLS_PER_SURE_READ) || stream->error ||
	    (stream->mark.streaming && idle < POLLS_PER_CLOCK_READ))
		return RS_TCP_READ;
	return in_turn || stream->polled_slowly ? pace_by_the_clock(stream, in_turn) : RS_TCP_PASS;
}

void rs_tcp_end_looking(struct rs_tcp *tcp, bool found)
{
	if (!found)
		tcp->look_time = rs_min(rs_clock_now() - tcp->looking_since, LONGEST_LOOK);
	tcp->looking_since = 0;
}
