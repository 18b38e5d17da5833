/* tcp.c: a target: the tcp link's stream, cut at any byte, with junk among frames and pieces. */
#include <unistd.h>

#include "base/socket.h"
#include "link/tcp/stream.h"
#include "observer.h"

#define HANDSHAKE_SIZE 1024

const char fuzz_name[] = "tcp";
const char *const fuzz_goals[] = { "a frame arrives whole", "a piece arrives whole",
				   "bad bytes break the path", NULL };

static int far_end;
static bool admitted;

/* A pair of Unix sockets, since its bytes are there to be read as soon as they are written. */
static int connect_ends(void)
{
	int fd = rs_socket_open(AF_UNIX, SOCK_STREAM), pair[2];

	fuzz_check(fd >= 0 && !socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) &&
			   dup2(pair[0], fd) == fd,
		   "there are no sockets");
	close(pair[0]);
	far_end = pair[1];
	return fd;
}

int __real_clock_gettime(clockid_t clock, struct timespec *time);

/* The link times its reads and its bursts, and an input must always do the same. */
int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
	if (clock != CLOCK_MONOTONIC)
		return __real_clock_gettime(clock, time);
	*time = rs_clock_timespec(RS_SECOND + observer.polls * 12 * RS_MICROSECOND);
	return 0;
}

static void transmit(const void *bytes, size_t length)
{
	for (size_t at = 0; at < length && observer.path;) {
		bool cut = fuzz_rarely();
		ssize_t written =
			send(far_end, (const char *)bytes + at,
			     cut ? 1 + fuzz_number() % (length - at) : length - at, MSG_NOSIGNAL);

		at += written > 0 ? written : 0;
		if (cut || written < 0)
			observer_poll();
		if (cut && fuzz_rarely())
			observer_act();
	}
}

static void send_item(void)
{
	struct observer_item item;
	const uint8_t *bytes = admitted ? observer_expect(&item, RS_FRAME_LIMIT, SIZE_MAX)
					: observer_expect(&item, HANDSHAKE_SIZE, 0);
	struct rs_tcp_piece_head head = { .word = item.piece.length |
						  (item.piece.sink ? RS_TCP_PIECE : 0),
					  .sink = item.piece.sink,
					  .offset = item.piece.offset };

	transmit(&head, item.piece.sink ? sizeof(head) : sizeof(head.word));
	transmit(bytes, item.piece.length);
}

static void send_junk(void)
{
	size_t length;
	void *bytes = fuzz_block(4096, &length);

	observer_expect_anything();
	transmit(bytes, length);
	free(bytes);
}

void fuzz_run(void)
{
	struct rs_link *link;
	uint16_t port;

	observer_open();
	fuzz_check(!rs_tcp_open(&observer.poller, &observer.agenda, &(struct rs_link_attr){ 0 },
				&link, &port),
		   "the link cannot be opened");
	observer_adopt(link, &rs_tcp_stream_make(rs_container_of(link, struct rs_tcp, link),
						 connect_ends())
				      ->path);
	admitted = false;
	while (fuzz_left() && observer.path) {
		uint8_t choice = fuzz_byte() % 16;

		if (choice < 10) {
			send_item();
		} else if (choice < 12) {
			admitted = true;
			link->ops->admit(observer.path);
		} else if (choice == 12) {
			send_junk();
		} else if (choice == 13) {
			observer_act();
		} else if (choice == 14) {
			rs_poller_arm(&observer.poller);
		} else {
			observer_poll();
		}
	}
	observer_close(link);
	close(far_end);
}
