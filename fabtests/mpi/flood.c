/* flood.c: more traffic than a receiver is ready for. */
#include <string.h>
#include <unistd.h>

#include "suite.h"

static void small_messages_flood_a_sleeping_rank(void)
{
	int count = rs_world.thorough ? 200000 : 10000;

	if (!rs_world.rank)
		usleep(100000);
	for (int i = 0; i < count; i++) {
		if (rs_world.rank)
			rs_send(0, i % 7, i % 200, i + rs_world.rank);
		for (int peer = 1; !rs_world.rank && peer < rs_world.size; peer++)
			rs_receive(peer, i % 7, i % 200, i + peer);
	}
}

/*
 * The first receive wants the last message, which lies behind more than the budget for data. If
 * they were injects, they would be more than the budget for headers too.
 */
static void receiver_reaches_past_a_full_unexpected_queue(void)
{
	int size = 2000, count = (64 << 20) / size / (rs_world.size - 1);
	struct rs_batch batch = rs_batch_open(count + 1);

	for (int i = 0; rs_world.rank && i <= count; i++)
		rs_batch_send(&batch, 0, i == count, size, i + rs_world.rank);
	for (int peer = 1; !rs_world.rank && peer < rs_world.size; peer++)
		rs_receive(peer, 1, size, count + peer);
	for (int i = 0; !rs_world.rank && i < count; i++) {
		for (int peer = 1; peer < rs_world.size; peer++)
			rs_receive(peer, 0, size, i + peer);
	}
	rs_batch_finish(&batch);
}

static void deep_queue_matches_in_reverse(int peer, bool sending)
{
	int depth = rs_world.thorough ? 8192 : 2048;
	struct rs_batch batch = rs_batch_open(depth);

	for (int tag = 0; !sending && tag < depth; tag++)
		rs_batch_receive(&batch, peer, tag, 16, tag);
	rs_signal(peer, !sending);
	for (int tag = depth - 1; sending && tag >= 0; tag--)
		rs_batch_send(&batch, peer, tag, 16, tag);
	rs_batch_finish(&batch);
}

/* Their acknowledgements meet a full queue of sends. */
static void thousands_of_synchronous_sends_cross(void)
{
	enum {
		COUNT = 5000,
		WORDS = 1024
	};
	static MPI_Request requests[2 * COUNT];
	static int out[WORDS + COUNT], in[COUNT][WORDS];
	int peer = rs_world.rank ^ 1;

	if (peer == rs_world.size)
		return;
	for (int i = 0; i < WORDS + COUNT; i++)
		out[i] = i;
	for (int i = 0; i < COUNT; i++)
		MPI_Irecv(in[i], WORDS, MPI_INT, peer, 0, MPI_COMM_WORLD, &requests[i]);
	for (int i = 0; i < COUNT; i++)
		MPI_Issend(out + i, WORDS, MPI_INT, peer, 0, MPI_COMM_WORLD, &requests[COUNT + i]);
	MPI_Waitall(2 * COUNT, requests, MPI_STATUSES_IGNORE);
	for (int i = 0; i < COUNT; i++)
		RS_EQUAL(memcmp(in[i], out + i, sizeof(in[i])), 0);
}

static void all_flood_all_with_mixed_sizes(void)
{
	enum {
		BURST = 64
	};

	for (int round = 0; round < (rs_world.thorough ? 100 : 4); round++) {
		struct rs_batch batch = rs_batch_open(2 * BURST * rs_world.size);

		for (int i = 0; i < 2 * BURST * rs_world.size; i++) {
			int peer = i % rs_world.size, message = i / rs_world.size % BURST;
			/* A scatter of sizes, as many below 256 bytes as above. */
			int size = (int)((round * BURST + message + 1) * 2654435761U >>
					 (14 + message % 18));

			if (i < BURST * rs_world.size)
				rs_batch_send(&batch, peer, 0, size, message + rs_world.rank);
			else
				rs_batch_receive(&batch, peer, 0, size, message + peer);
		}
		rs_batch_finish(&batch);
	}
}

const struct rs_case rs_flood_cases[] = {
	RS_TOGETHER(small_messages_flood_a_sleeping_rank),
	RS_TOGETHER(receiver_reaches_past_a_full_unexpected_queue),
	RS_PAIRED(deep_queue_matches_in_reverse),
	RS_TOGETHER(thousands_of_synchronous_sends_cross),
	RS_TOGETHER(all_flood_all_with_mixed_sizes),
	{ 0 },
};
