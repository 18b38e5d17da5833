/* size.c: transfers of every size at which a protocol might change, up to beyond 4 GiB. */
#include <sys/mman.h>

#include "rig/rig.h"

#define TAG 7
#define MARGIN 128

struct sweep {
	struct rs_node *from, *to;
	uint8_t *source, *target;
	struct rs_region region; /* over .target for writes, and over .source for reads */
	/* Moves @size bytes from @source to @target. */
	void (*move)(struct sweep *sweep, uint8_t *source, uint8_t *target, size_t size);
};

static void send_to_posted(struct sweep *sweep, uint8_t *source, uint8_t *target, size_t size)
{
	rs_receive(sweep->to, target, size + MARGIN, TAG);
	rs_send(sweep->from, source, size, TAG, 0);
	assert_int_equal(rs_expect_done(sweep->to, target).entry.len, size);
	rs_expect_done(sweep->from, source);
}

static void send_unexpected(struct sweep *sweep, uint8_t *source, uint8_t *target, size_t size)
{
	rs_send(sweep->from, source, size, TAG, 0);
	assert_int_equal(rs_expect_arrival(sweep->to, TAG).entry.len, size);
	rs_receive(sweep->to, target, size, TAG);
	rs_expect_done(sweep->from, source);
	assert_int_equal(rs_expect_done(sweep->to, target).entry.len, size);
}

static void put(struct sweep *sweep, uint8_t *source, uint8_t *target, size_t size)
{
	rs_write(sweep->from, source, size, rs_region_at(&sweep->region, target - sweep->target),
		 0);
	rs_expect_done(sweep->from, source);
}

static void get(struct sweep *sweep, uint8_t *source, uint8_t *target, size_t size)
{
	rs_read(sweep->from, target, size, rs_region_at(&sweep->region, source - sweep->source), 0);
	rs_expect_done(sweep->from, target);
}

static void connect_sweep(struct sweep *sweep, size_t room)
{
	bool one_sided = sweep->move == put || sweep->move == get;

	rs_node_open_pair(&sweep->from, &sweep->to, RS_OPTIONS(.caps = one_sided ? FI_RMA : 0));
	if (one_sided)
		sweep->region = rs_region_open(sweep->to,
					       sweep->move == put ? sweep->target : sweep->source,
					       room, RS_READ_WRITE);
}

static void try_size(struct sweep *sweep, size_t size)
{
	/* Each size has other alignments, and other bytes than the one before. */
	size_t lead = size % 61;
	uint8_t *source = sweep->source + size % 67, *target = sweep->target + lead;

	rs_test_note("with %zu bytes", size);
	sweep->move(sweep, source, target, size);
	rs_bytes_expect_blank(sweep->target, lead);
	rs_bytes_expect(target, source, size);
	rs_bytes_expect_blank(target + size, MARGIN);
	memset(target, RS_BLANK, size);
}

static void sweep_sizes(struct sweep sweep)
{
	size_t most = rs_test_scale(4 * RS_MIB, 64 * RS_MIB), room = 2 * most;

	sweep.source = rs_bytes_random(room);
	sweep.target = rs_bytes_blank(room);
	connect_sweep(&sweep, room);
	for (size_t size = 0; size <= rs_test_scale(300, 20000); size++)
		try_size(&sweep, size);
	for (size_t power = 512; power <= most; power *= 2) {
		/* A threshold may lie a header's length below the power. */
		size_t reach = power <= rs_test_scale(64 * RS_KIB, RS_MIB) ? 128 : 1;

		for (size_t size = power - reach; size <= power + 1; size++)
			try_size(&sweep, size);
		try_size(&sweep, power + power / 2);
	}
}

RS_TEST_BULK(messages_of_all_sizes_reach_a_posted_receive)
{
	sweep_sizes((struct sweep){ .move = send_to_posted });
}

RS_TEST_BULK(messages_of_all_sizes_wait_for_their_receive)
{
	sweep_sizes((struct sweep){ .move = send_unexpected });
}

RS_TEST_BULK(writes_of_all_sizes_land)
{
	sweep_sizes((struct sweep){ .move = put });
}

RS_TEST_BULK(reads_of_all_sizes_return)
{
	sweep_sizes((struct sweep){ .move = get });
}

/* An end that has a message out fetches in another way, also while that one is not taken. */
RS_TEST_BULK(messages_of_all_sizes_cross)
{
	RS_PAIR(a, b);
	size_t most = 2 * RS_MIB;
	uint8_t *from_a = rs_bytes_random(2 * most), *from_b = from_a + most;
	uint8_t *to_a = rs_bytes_blank(most), *to_b = rs_bytes_blank(most);

	rs_exchange(a, b, RS_SMALL);
	for (size_t size = 8 * RS_KIB; size <= most; size += size / 3) {
		for (int late = 0; late < 2; late++) {
			rs_test_note("with %zu bytes, late: %d", size, late);
			rs_receive(a, memset(to_a, RS_BLANK, size), size, TAG);
			if (!late)
				rs_receive(b, memset(to_b, RS_BLANK, size), size, TAG);
			rs_send(a, from_a, size, TAG, 0);
			rs_send(b, from_b, size, TAG, 0);
			rs_expect_message(a, to_a, from_b, size);
			rs_expect_done(b, from_b);
			if (late)
				rs_receive(b, memset(to_b, RS_BLANK, size), size, TAG);
			rs_expect_message(b, to_b, from_a, size);
			rs_expect_done(a, from_a);
		}
	}
}

#define CHUNK (4 * RS_MIB)
#define CHUNK_COUNT 1026
#define HUGE_ROOM (CHUNK_COUNT * CHUNK)

/* Where an offset that is cut to 31 or 32 bits would show. Chunk 1 stands for all others. */
static const size_t own_chunks[] = { 0, 511, 512, 1023, 1024, 1025 };

/* Over 4 GiB of addresses on a few MiB of memory: all but a few chunks are the same one. */
static uint8_t *map_huge(bool random)
{
	uint8_t *start = mmap(NULL, HUGE_ROOM, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int file = memfd_create("rig-huge", 0);
	size_t own = 0;

	RS_REQUIRE(start != MAP_FAILED && file >= 0);
	RS_OK(ftruncate(file, (RS_COUNT(own_chunks) + 1) * CHUNK));
	for (size_t i = 0; i < CHUNK_COUNT; i++) {
		bool is_own = own < RS_COUNT(own_chunks) && i == own_chunks[own];
		uint8_t *chunk = mmap(start + i * CHUNK, CHUNK, PROT_READ | PROT_WRITE,
				      MAP_SHARED | MAP_FIXED | MAP_POPULATE, file,
				      is_own ? (off_t)(++own * CHUNK) : 0);

		RS_REQUIRE(chunk != MAP_FAILED);
		if (random && (is_own || i == 1))
			rs_bytes_fill(chunk, CHUNK, i);
		else if (is_own || i == 1)
			memset(chunk, RS_BLANK, CHUNK);
	}
	close(file);
	return start;
}

static void move_huge(struct sweep sweep)
{
	const size_t short_by = CHUNK / 2 + 3, size = HUGE_ROOM - short_by;

	sweep.source = map_huge(true);
	sweep.target = map_huge(false);
	connect_sweep(&sweep, HUGE_ROOM);
	RS_REQUIRE(sweep.from->info->ep_attr->max_msg_size >= size);
	sweep.move(&sweep, sweep.source, sweep.target, size);
	rs_bytes_expect(sweep.target + CHUNK, sweep.source + CHUNK, CHUNK);
	for (size_t i = 0; i < RS_COUNT(own_chunks); i++) {
		size_t at = own_chunks[i] * CHUNK;

		rs_test_note("in chunk %zu", own_chunks[i]);
		rs_bytes_expect(sweep.target + at, sweep.source + at,
				at + CHUNK > size ? size - at : CHUNK);
	}
	rs_bytes_expect_blank(sweep.target + size, short_by);
	rs_node_finish_all();
	munmap(sweep.source, HUGE_ROOM);
	munmap(sweep.target, HUGE_ROOM);
}

RS_TEST(transfer_beyond_4_gib_arrives_whole)
{
	const struct sweep sweeps[] = { { .move = send_to_posted },
					{ .move = send_unexpected },
					{ .move = put },
					{ .move = get } };

	for (size_t i = 0; i < rs_test_scale(1, RS_COUNT(sweeps)); i++)
		move_huge(sweeps[i]);
}
