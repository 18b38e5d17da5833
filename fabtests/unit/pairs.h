/* pairs.h: a shm writer that shares its core, and the other end of each of its pairs. */
#ifndef RS_UNIT_PAIRS_H
#define RS_UNIT_PAIRS_H

#include "clock.h"
#include "unit.h"

#include <sys/mman.h>
#include <unistd.h>

#include "link/shm/reach.h"

#define KIB ((size_t)1024)
#define PEERS 8

static struct rs_agenda agenda;
static struct rs_poller poller;
static const atomic_bool shares_core = true;
static struct rs_shm_bell bell, readers_bell;
static struct rs_shm shm, readers_shm;
static char payload[256 * KIB];
static uint64_t payloads;
/* "2 " is a room event for the third pair. */
static char story[256];

static struct peer {
	struct rs_shm_segment segment;
	struct rs_shm_pair writer, reader;
	char received[sizeof(payload)];
	struct iovec iov;
	struct rs_buffer buffer;
	unsigned int landed;
	int error;
} peers[PEERS];

static struct peer *peer_of(struct rs_path *path)
{
	return path->owner;
}

static void on_frame(struct rs_path *path, const void *frame, size_t length)
{
}

static const struct rs_buffer *on_place(struct rs_path *path, const struct rs_piece *piece)
{
	return &peer_of(path)->buffer;
}

/* Each byte of a payload is the low one of its sink. */
static void on_landed(struct rs_path *path, const struct rs_piece *piece)
{
	struct peer *peer = peer_of(path);

	assert_int_equal(peer->received[0], (char)piece->sink);
	assert_false(memcmp(peer->received, peer->received + 1, piece->length - 1));
	peer->landed++;
}

static void on_room(struct rs_path *path)
{
	append_text(story, "%d ", (int)(peer_of(path) - peers));
}

static void on_broken(struct rs_path *path, int error)
{
	peer_of(path)->error = error;
	rs_shm_pair_of(path)->closed = true;
}

static void join(struct peer *peer)
{
	static const struct rs_path_events events = { .frame = on_frame,
						      .place = on_place,
						      .landed = on_landed,
						      .room = on_room,
						      .broken = on_broken };
	struct rs_shm_pair *writer = &peer->writer, *reader = &peer->reader;
	struct rs_shm_way *ways = peer->segment.ways;

	memset(peer, 0, sizeof(*peer));
	peer->iov = (struct iovec){ peer->received, sizeof(peer->received) };
	peer->buffer = (struct rs_buffer){ .iov = &peer->iov, .count = 1 };
	*writer = (struct rs_shm_pair){
		.path = { .ops = &rs_shm_ops, .events = &events, .owner = peer },
		.owning.due = UINT64_MAX,
		.pid = getpid(),
		.reach_tried = true,
		.reaches = true
	};
	*reader = *writer;
	writer->shm = &shm;
	reader->shm = &readers_shm;
	reader->peer_bell = &bell;
	writer->peer_bell = &readers_bell;
	reader->in = writer->out = &ways[0];
	reader->out = writer->in = &ways[1];
	reader->rings.reader.bytes = writer->rings.writer.bytes = peer->segment.rings[0];
	writer->rings.reader.bytes = peer->segment.rings[1];
	reader->rings.consumed = &ways[0].consumed;
	reader->rings.own_limit = &ways[0].own_limit;
	rs_list_append(readers_shm.groups, &reader->node);
	rs_list_init(&reader->active_node);
	rs_list_init(&writer->active_node);
	rs_list_init(&writer->grown_node);
	rs_list_init(&writer->shelf_node);
	rs_allowance_join(writer);
}

static int open_pairs(void **state)
{
	story[0] = 0;
	bell.feeds = 0;
	rs_agenda_init(&agenda, now);
	poller.spinning = true;
	rs_list_init(&poller.probes);
	shm = (struct rs_shm){ .agenda = &agenda,
			       .poller = &poller,
			       .shares_core = &shares_core,
			       .bell = &bell,
			       .direct = true,
			       .shows_life = true };
	readers_shm = shm;
	readers_shm.bell = &readers_bell;
	rs_list_init(&shm.active);
	rs_list_init(&readers_shm.active);
	for (int i = 0; i < RS_SHM_GROUPS; i++)
		rs_list_init(&readers_shm.groups[i]);
	rs_timer_init(&readers_shm.view_review, rs_view_review);
	rs_allowance_init(&shm);
	rs_shelf_init(&shm.shelf);
	rs_list_init(&shm.closed);
	rs_task_init(&shm.sweep, rs_shm_sweep);
	for (int i = 0; i < PEERS; i++)
		join(&peers[i]);
	return 0;
}

static int close_pairs(void **state)
{
	for (int i = 0; i < PEERS; i++) {
		rs_view_close(&peers[i].reader);
		free(peers[i].reader.fetches);
	}
	rs_shelf_destroy(&shm.shelf);
	return 0;
}

#define pairs_test(test) cmocka_unit_test_setup_teardown(test, open_pairs, close_pairs)

/* Returns whether the reader has mapped it. */
static bool show_shelf(struct peer *peer)
{
	rs_shelf_look(&peer->writer, 1);
	return rs_view_open(&peer->reader);
}

static inline void show_shelf_to_all(void)
{
	for (int i = 0; i < PEERS; i++)
		assert_true(show_shelf(&peers[i]));
}

static inline const struct rs_buffer *make_payload(size_t length)
{
	static struct iovec iov = { payload, sizeof(payload) };
	static const struct rs_buffer buffer = { .iov = &iov, .count = 1 };

	memset(payload, (char)++payloads, length);
	return &buffer;
}

/* Returns how many pieces that was. */
static inline unsigned int read_all(struct peer *peer)
{
	peer->landed = 0;
	rs_shm_drain(&peer->reader);
	peer->writer.blocked = false;
	peer->writer.piece_bytes = 0;
	return peer->landed;
}

#endif
