/* service.c: what an MPI offers beside messages, and the choice of a transport could break. */
#include <string.h>

#include "suite.h"

#define BLOCK 100003

static MPI_Comm split_by_host(void)
{
	MPI_Comm host;

	MPI_Comm_split_type(rs_world.comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
	return host;
}

static int count_ranks_on_this_host(void)
{
	static char names[RS_MOST_RANKS][MPI_MAX_PROCESSOR_NAME];
	int length, count = 0;

	MPI_Get_processor_name(names[rs_world.rank], &length);
	MPI_Allgather(MPI_IN_PLACE, 0, MPI_CHAR, names, sizeof(*names), MPI_CHAR, rs_world.comm);
	for (int rank = 0; rank < rs_world.size; rank++)
		count += !strcmp(names[rank], names[rs_world.rank]);
	return count;
}

static void split_type_finds_the_ranks_of_a_host(void)
{
	MPI_Comm host = split_by_host();
	int size;

	MPI_Comm_size(host, &size);
	RS_EQUAL(size, count_ranks_on_this_host());
	MPI_Comm_free(&host);
}

static void shared_window_shows_the_neighbours_stores(void)
{
	int rank, unit, neighbours = count_ranks_on_this_host();
	MPI_Comm host = split_by_host();
	MPI_Win window;
	MPI_Aint size;
	char *memory;

	MPI_Comm_rank(host, &rank);
	MPI_Win_allocate_shared(BLOCK, 1, MPI_INFO_NULL, host, &memory, &window);
	MPI_Win_fence(0, window);
	rs_pattern_fill(memory, BLOCK, rank);
	MPI_Win_fence(0, window);
	for (int other = 0; other < neighbours; other++) {
		MPI_Win_shared_query(window, other, &size, &unit, &memory);
		RS_EQUAL(size, BLOCK);
		rs_pattern_check(memory, BLOCK, other);
	}
	MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
	MPI_Win_free(&window);
	MPI_Comm_free(&host);
}

static void file_returns_what_another_rank_wrote(void)
{
	int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
	char *out = rs_buffer_filled(BLOCK, rs_world.rank), *in = rs_buffer_blank(BLOCK);
	MPI_File file;

	MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
	MPI_File_open(rs_world.comm, "suite.data", mode, MPI_INFO_NULL, &file);
	MPI_File_write_at_all(file, rs_world.rank * BLOCK, out, BLOCK, MPI_BYTE, MPI_STATUS_IGNORE);
	MPI_File_sync(file);
	MPI_Barrier(rs_world.comm);
	MPI_File_sync(file);
	MPI_File_read_at_all(file, rs_world.next * BLOCK, in, BLOCK, MPI_BYTE, MPI_STATUS_IGNORE);
	MPI_File_close(&file);
	rs_buffer_free(out);
	rs_buffer_check(in, BLOCK, rs_world.next);
}

void rs_spawned_child(MPI_Comm parent)
{
	int parents;

	rs_world.comm = parent;
	MPI_Comm_remote_size(parent, &parents);
	for (int rank = 0; rank < parents; rank++) {
		rs_receive(rank, 0, BLOCK, rank);
		rs_send(rank, 0, BLOCK, rank + parents);
	}
	MPI_Comm_disconnect(&parent);
}

static void spawned_process_talks_with_every_rank(void)
{
	MPI_Comm parents = rs_world.comm, child;

	MPI_Comm_spawn(rs_world.program, MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, parents, &child,
		       MPI_ERRCODES_IGNORE);
	rs_world.comm = child;
	rs_send(0, 0, BLOCK, rs_world.rank);
	rs_receive(0, 0, BLOCK, rs_world.rank + rs_world.size);
	rs_world.comm = parents;
	MPI_Comm_disconnect(&child);
}

const struct rs_case rs_service_cases[] = {
	RS_TOGETHER(split_type_finds_the_ranks_of_a_host),
	RS_TOGETHER(shared_window_shows_the_neighbours_stores),
	RS_TOGETHER(file_returns_what_another_rank_wrote),
	RS_TOGETHER(spawned_process_talks_with_every_rank),
	{ 0 },
};
