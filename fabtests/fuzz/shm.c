/* shm.c: a target: a caller of the shm link that writes its own setup, and its own records. */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/share.h"
#include "link/shm/pair.h"
#include "observer.h"

const char fuzz_name[] = "shm";
const char *const fuzz_goals[] = { "a frame arrives whole",
				   "a piece arrives whole",
				   "bad bytes break the path",
				   "a bad setup is turned away",
				   "the ring wraps",
				   "a piece comes by the shelf",
				   NULL };

static struct rs_shm_segment *segment;
static uint64_t head;
static char *shelf;
static struct rs_share_mark shelf_mark;

/* The peer is in no call, since it is this thread. */
bool __wrap_rs_lifeline_wait(struct rs_shm_pair *pair)
{
	return false;
}

/* *@good is cleared unless the memory is as it should be. */
static int make_memory(size_t size, bool *good)
{
	uint8_t flaw = fuzz_rarely() ? 1 + fuzz_byte() % 3 : 0;
	int fd = flaw == 1   ? memfd_create("unsealed", MFD_CLOEXEC)
		 : flaw == 2 ? dup(observer.poller.fd)
			     : rs_share_make("fuzz", flaw ? size / 2 : size);

	fuzz_check(fd >= 0 && (flaw != 1 || !ftruncate(fd, size)), "there is no memory to share");
	*good &= !flaw;
	return fd;
}

static int call(const struct rs_identity *identity)
{
	struct sockaddr_un address;
	socklen_t length = rs_shm_address(identity, &address);
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	fuzz_check(!connect(fd, (struct sockaddr *)&address, length), "the link takes no call");
	return fd;
}

static void send_setup(int socket)
{
	struct rs_shm_setup setup = { .magic = fuzz_near(RS_SHM_MAGIC), .bit = fuzz_byte() };
	size_t length = rs_min(fuzz_near(sizeof(setup)), sizeof(setup));
	size_t count = fuzz_near(2) % (RS_SHARE_FD_LIMIT + 1);
	bool good = setup.magic == RS_SHM_MAGIC && length == sizeof(setup) && count == 2;
	int fds[2];

	fds[0] = make_memory(sizeof(struct rs_shm_bell), &good);
	fds[1] = make_memory(sizeof(*segment), &good);
	setup.barriers = fuzz_byte();
	rs_share_send(socket, &setup, length, fds, count);
	segment = good ? rs_share_map(fds[1], sizeof(*segment)) : NULL;
	close(fds[0]);
	close(fds[1]);
	observer_poll();
	fuzz_check(good == !!observer.path, "a %s setup is %s", good ? "good" : "bad",
		   good ? "turned away" : "taken");
	fuzz_reach(!good, "a bad setup is turned away");
}

static void ring_and_poll(struct rs_link *link)
{
	rs_shm_of(link)->bell->rung = UINT64_MAX;
	observer_poll();
}

static void publish(uint64_t kind, uint64_t length, uint64_t footprint)
{
	uint64_t at = head;

	head += footprint;
	*rs_ring_word(segment->rings[0], head) = 0;
	*rs_ring_word(segment->rings[0], at) =
		rs_ring_lap(at) << RS_RING_LAP_SHIFT ^ kind << RS_RING_KIND_SHIFT ^ length;
}

/* It is read at once, since the next may take its place. */
static void shelve(struct rs_link *link, const struct observer_item *item, const uint8_t *bytes)
{
	struct rs_shm_shelved shelved = { item->piece.sink, item->piece.offset, item->piece.length,
					  RS_SHELF_SIZE - item->piece.length - item->first / 2 };

	segment->ways[0].shelf = shelf_mark;
	segment->ways[0].has_shelf = 1;
	memcpy(shelf + shelved.place, bytes, shelved.length);
	memcpy((char *)rs_ring_word(segment->rings[0], head) + sizeof(uint64_t), &shelved,
	       sizeof(shelved));
	publish(RS_RING_SHELVED, sizeof(shelved), RS_CACHE_LINE);
	ring_and_poll(link);
	fuzz_reach(observer.path, "a piece comes by the shelf");
}

static void send_item(struct rs_link *link)
{
	struct observer_item item;
	const uint8_t *bytes = observer_expect(&item, RS_FRAME_LIMIT, link->ops->piece_size);
	struct rs_shm_piece_head piece = { .sink = item.piece.sink, .offset = item.piece.offset };
	size_t before = piece.sink ? sizeof(piece) : 0, length = before + item.piece.length;
	uint64_t rest = RS_RING_SIZE - head % RS_RING_SIZE;
	char *record;

	if (rs_ring_footprint(length) >= rest) {
		ring_and_poll(link);
		publish(RS_RING_WRAP, 0, rest);
		ring_and_poll(link);
		fuzz_reach(observer.path, "the ring wraps");
	}
	if (piece.sink && item.first % 2) {
		shelve(link, &item, bytes);
		return;
	}
	record = (char *)(rs_ring_word(segment->rings[0], head) + 1);
	memcpy(record, &piece, before);
	memcpy(record + before, bytes, item.piece.length);
	publish(piece.sink ? RS_RING_PIECE : RS_RING_FRAME, length, rs_ring_footprint(length));
}

static void send_junk(struct rs_link *link)
{
	uint64_t kind = fuzz_byte() % 16;
	uint64_t length = fuzz_number() % (1 << RS_RING_KIND_SHIFT);

	/* It may claim so much of the ring that the next record falls on one that is unread. */
	ring_and_poll(link);
	observer_expect_anything();
	segment->ways[0].own_limit = UINT32_MAX;
	if (kind == RS_RING_SHELVED) {
		for (int word = 1; word <= 3; word++)
			rs_ring_word(segment->rings[0], head)[word] = fuzz_number();
	}
	publish(kind, length, rs_ring_footprint(length));
}

/* What that means is for the peer to say, in memory that it may lie in. */
static void hang_up(struct rs_link *link, int socket)
{
	ring_and_poll(link);
	observer_expect_anything();
	segment->ways[0].presence = fuzz_near(RS_SHM_DETACHED);
	shutdown(socket, SHUT_RDWR);
	observer_poll();
	rs_agenda_advance(&observer.agenda, observer.agenda.now + fuzz_byte() * RS_SECOND / 16);
}

/* One serves every run. */
static void make_shelf(void)
{
	int fd = rs_share_make("fuzz", RS_SHELF_SIZE);

	shelf = rs_share_map(fd, RS_SHELF_SIZE);
	fuzz_check(shelf && rs_share_mark(fd, &shelf_mark), "there is no shelf");
}

void fuzz_run(void)
{
	struct rs_identity identity = { "fuzzed shm" };
	static const atomic_bool shares_core;
	const struct rs_shm_attr attr = { .poller = &observer.poller,
					  .agenda = &observer.agenda,
					  .identity = &identity,
					  .shares_core = &shares_core };
	pid_t process = getpid();
	struct rs_link *link;
	int socket;

	memcpy(identity.bytes + sizeof(identity) - sizeof(process), &process, sizeof(process));
	if (!shelf)
		make_shelf();
	observer_open();
	fuzz_check(!rs_shm_open(&attr, &link), "the link cannot be opened");
	link->called = observer_adopt;
	link->ops->start(link);
	socket = call(&identity);
	send_setup(socket);
	for (head = 0; fuzz_left() && observer.path;) {
		uint8_t choice = fuzz_byte() % 16;

		if (choice < 10)
			send_item(link);
		else if (choice < 12)
			send_junk(link);
		else if (choice < 14)
			observer_act();
		else if (choice == 14 && fuzz_rarely())
			hang_up(link, socket);
		else
			ring_and_poll(link);
	}
	ring_and_poll(link);
	observer_close(link);
	close(socket);
	if (segment)
		munmap(segment, sizeof(*segment));
}
