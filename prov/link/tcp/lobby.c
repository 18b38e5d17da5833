/* lobby.c: bounding the descriptors that callers hold before they have proved who they are. */
#include <errno.h>

#include "base/socket.h"
#include "link/tcp/stream.h"

#define STRANGER_LIMIT 64
/* Those amid a handshake may have this share of the process's descriptors, and each this long. */
#define CANDIDATE_SHARE 4
#define CANDIDATE_PATIENCE (500 * RS_MILLISECOND)

void rs_tcp_seat(struct rs_tcp_stream *stream, struct rs_tcp_bench *bench)
{
	if (stream->bench) {
		stream->bench->count--;
		rs_list_unlink(&stream->bench_node);
	}
	stream->bench = bench;
	if (!bench)
		return;
	bench->count++;
	rs_list_append(&bench->streams, &stream->bench_node);
	stream->seated_at = stream->tcp->agenda->now;
}

static struct rs_tcp_stream *oldest_on(struct rs_tcp_bench *bench)
{
	return rs_container_of(bench->streams.next, struct rs_tcp_stream, bench_node);
}

static void clear_a_seat(struct rs_tcp_bench *bench)
{
	struct rs_tcp_stream *oldest = oldest_on(bench);
	/* In a storm of true peers, its next frame may only be waiting its turn. */
	int result = rs_tcp_read(oldest);

	if (result < 0 || oldest->bench == bench)
		rs_tcp_break(oldest, result < 0 ? -result : ETIMEDOUT);
}

static bool has_too_many_candidates(const struct rs_tcp *tcp)
{
	return tcp->candidates.count >= STRANGER_LIMIT &&
	       tcp->candidates.count >= rs_socket_limit() / CANDIDATE_SHARE;
}

bool rs_tcp_make_room_for_a_caller(struct rs_tcp *tcp)
{
	while (has_too_many_candidates(tcp)) {
		if (tcp->agenda->now - oldest_on(&tcp->candidates)->seated_at < CANDIDATE_PATIENCE)
			return false;
		clear_a_seat(&tcp->candidates);
	}
	while (tcp->strangers.count >= STRANGER_LIMIT)
		clear_a_seat(&tcp->strangers);
	return true;
}
