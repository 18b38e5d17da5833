/* collective.c: collectives, which an MPI builds from many messages in flight at once. */
#include "suite.h"

#define MOST_ELEMENTS 100000

/* One block for each rank: block i holds the pattern of @seed + i * @step. */
static char *blocks_filled(int size, uint64_t seed, int step)
{
	char *blocks = rs_buffer_blank(size * rs_world.size);

	for (int i = 0; i < rs_world.size; i++)
		rs_pattern_fill(blocks + i * size, size, seed + i * step);
	return blocks;
}

static void blocks_check(char *blocks, int size, uint64_t seed, int step)
{
	for (int i = 0; i < rs_world.size; i++)
		rs_pattern_check(blocks + i * size, size, seed + i * step);
	rs_buffer_free(blocks);
}

static void broadcast_reaches_all_from_each_root(void)
{
	for (int i = 0; i < RS_KINDS * rs_world.size; i++) {
		int size = 7 * rs_kind_size[i % RS_KINDS], root = i / RS_KINDS;
		char *buffer =
			root == rs_world.rank ? rs_buffer_filled(size, i) : rs_buffer_blank(size);

		MPI_Bcast(buffer, size, MPI_BYTE, root, rs_world.comm);
		rs_buffer_check(buffer, size, i);
	}
}

static void scatter_and_gathers_place_each_block(void)
{
	for (int kind = 0; kind < RS_KINDS; kind++) {
		int size = rs_kind_size[kind], first = kind % rs_world.size,
		    last = (kind + 1) % rs_world.size;
		char *source = blocks_filled(size, kind, 1), *mine = rs_buffer_blank(size);
		char *gathered = rs_buffer_blank(size * rs_world.size);
		char *everywhere = rs_buffer_blank(size * rs_world.size);

		MPI_Scatter(source, size, MPI_BYTE, mine, size, MPI_BYTE, first, rs_world.comm);
		MPI_Gather(mine, size, MPI_BYTE, gathered, size, MPI_BYTE, last, rs_world.comm);
		MPI_Allgather(mine, size, MPI_BYTE, everywhere, size, MPI_BYTE, rs_world.comm);
		rs_buffer_free(source);
		rs_buffer_check(mine, size, kind + rs_world.rank);
		blocks_check(everywhere, size, kind, 1);
		blocks_check(gathered, rs_world.rank == last ? size : 0, kind, 1);
	}
}

static void overlapping_all_to_alls_transpose(void)
{
	char *out[RS_KINDS], *in[RS_KINDS];
	MPI_Request requests[RS_KINDS];

	for (int kind = 0; kind < RS_KINDS; kind++) {
		int size = rs_kind_size[kind];

		out[kind] = blocks_filled(size, kind + rs_world.rank * rs_world.size, 1);
		in[kind] = rs_buffer_blank(size * rs_world.size);
		MPI_Ialltoall(out[kind], size, MPI_BYTE, in[kind], size, MPI_BYTE, rs_world.comm,
			      &requests[kind]);
	}
	for (int kind = RS_KINDS - 1; kind >= 0; kind--) {
		MPI_Wait(&requests[kind], MPI_STATUS_IGNORE);
		rs_buffer_free(out[kind]);
		blocks_check(in[kind], rs_kind_size[kind], kind + rs_world.rank, rs_world.size);
	}
}

static void uneven_all_to_all_transposes(void)
{
	int counts[RS_MOST_RANKS], offsets[RS_MOST_RANKS], room = rs_kind_size[RS_KINDS - 1];

	for (int round = 0; round < RS_KINDS; round++) {
		char *out = blocks_filled(room, rs_world.rank * rs_world.size, 1);
		char *in = rs_buffer_blank(room * rs_world.size);

		for (int peer = 0; peer < rs_world.size; peer++) {
			counts[peer] =
				rs_kind_size[(round + 3 * (peer + rs_world.rank)) % RS_KINDS];
			offsets[peer] = peer * room;
		}
		MPI_Alltoallv(out, counts, offsets, MPI_BYTE, in, counts, offsets, MPI_BYTE,
			      rs_world.comm);
		for (int peer = 0; peer < rs_world.size; peer++)
			rs_pattern_check(in + offsets[peer], counts[peer],
					 peer * rs_world.size + rs_world.rank);
		rs_buffer_free(out);
		rs_buffer_free(in);
	}
}

/* Rank r contributes (r + 1) * (i + 1) at index i. @sums starts at index @first, over @ranks. */
static void check_sums(int64_t *sums, int first, int count, int ranks)
{
	for (int i = 0; i < count; i++) {
		RS_EQUAL(sums[i], (first + i + 1LL) * ranks * (ranks + 1) / 2);
		sums[i] = -1;
	}
}

static void reductions_sum_every_element(void)
{
	static int64_t mine[MOST_ELEMENTS], sums[MOST_ELEMENTS];
	int root = rs_world.size - 1;

	for (int i = 0; i < MOST_ELEMENTS; i++)
		mine[i] = (rs_world.rank + 1LL) * (i + 1);
	for (int count = 1; count <= MOST_ELEMENTS; count *= 10) {
		int share = count / rs_world.size;

		MPI_Allreduce(mine, sums, count, MPI_INT64_T, MPI_SUM, rs_world.comm);
		check_sums(sums, 0, count, rs_world.size);
		MPI_Reduce(mine, sums, count, MPI_INT64_T, MPI_SUM, root, rs_world.comm);
		check_sums(sums, 0, rs_world.rank == root ? count : 0, rs_world.size);
		MPI_Scan(mine, sums, count, MPI_INT64_T, MPI_SUM, rs_world.comm);
		check_sums(sums, 0, count, rs_world.rank + 1);
		MPI_Reduce_scatter_block(mine, sums, share, MPI_INT64_T, MPI_SUM, rs_world.comm);
		check_sums(sums, share * rs_world.rank, share, rs_world.size);
	}
}

static void halves_talk_through_an_intercommunicator(void)
{
	int odd = rs_world.rank % 2, sum, wanted = 0;
	MPI_Comm half, bridge;

	MPI_Comm_split(rs_world.comm, odd, rs_world.rank, &half);
	MPI_Intercomm_create(half, 0, rs_world.comm, !odd, 0, &bridge);
	MPI_Allreduce(&rs_world.rank, &sum, 1, MPI_INT, MPI_SUM, bridge);
	for (int rank = !odd; rank < rs_world.size; rank += 2)
		wanted += rank;
	RS_EQUAL(sum, wanted);
	MPI_Comm_free(&bridge);
	MPI_Comm_free(&half);
}

const struct rs_case rs_collective_cases[] = {
	RS_TOGETHER(broadcast_reaches_all_from_each_root),
	RS_TOGETHER(scatter_and_gathers_place_each_block),
	RS_TOGETHER(overlapping_all_to_alls_transpose),
	RS_TOGETHER(uneven_all_to_all_transposes),
	RS_TOGETHER(reductions_sum_every_element),
	RS_TOGETHER(halves_talk_through_an_intercommunicator),
	{ 0 },
};
