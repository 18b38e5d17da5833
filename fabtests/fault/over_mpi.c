/* over_mpi.c: the traffic's carrier under an MPI, which ends the job itself at any error. */
#include <err.h>
#include <mpi.h>
#include <stdlib.h>
#include <unistd.h>

#include "carrier.h"

#define NAP_US 500

static MPI_Win window;
static void *memory;
static MPI_Request requests[RS_OPERATION_LIMIT];
static size_t *sizes[RS_OPERATION_LIMIT];
static int started;

static MPI_Request *take(size_t *size)
{
	sizes[started] = size;
	return &requests[started++];
}

void *rs_carrier_open(size_t size)
{
	if (rs_traffic.connected || rs_traffic.triggered)
		errx(2, "MPI has no --connected and no --triggered");
	MPI_Init(NULL, NULL);
	MPI_Comm_rank(MPI_COMM_WORLD, &rs_traffic.rank);
	MPI_Comm_size(MPI_COMM_WORLD, &rs_traffic.ranks);
	if (rs_traffic.ranks < 2 || rs_traffic.ranks > RS_RANK_LIMIT)
		errx(2, "it takes 2 to %d ranks", RS_RANK_LIMIT);
	memory = malloc(size);
	if (!memory)
		errx(1, "out of memory");
	if (rs_traffic.one_sided) {
		MPI_Win_create(memory, (MPI_Aint)size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
		MPI_Win_lock_all(MPI_MODE_NOCHECK, window);
	}
	return memory;
}

void rs_carrier_close(void)
{
	if (rs_traffic.one_sided) {
		MPI_Win_unlock_all(window);
		MPI_Win_free(&window);
	}
	MPI_Finalize();
	free(memory);
}

void rs_carrier_send(int peer, bool tagged, const void *bytes, size_t size)
{
	MPI_Isend(bytes, (int)size, MPI_BYTE, peer, tagged, MPI_COMM_WORLD, take(NULL));
}

void rs_carrier_receive(int peer, bool tagged, void *bytes, size_t room, size_t *size)
{
	MPI_Irecv(bytes, (int)room, MPI_BYTE, peer, tagged, MPI_COMM_WORLD, take(size));
}

void rs_carrier_write(int peer, size_t offset, const void *bytes, size_t size)
{
	MPI_Put(bytes, (int)size, MPI_BYTE, peer, (MPI_Aint)offset, (int)size, MPI_BYTE, window);
}

void rs_carrier_read(int peer, size_t offset, void *bytes, size_t size)
{
	MPI_Get(bytes, (int)size, MPI_BYTE, peer, (MPI_Aint)offset, (int)size, MPI_BYTE, window);
}

void rs_carrier_increment(int peer, size_t offset, uint64_t *fetched)
{
	static const uint64_t one = 1;

	MPI_Fetch_and_op(&one, fetched, MPI_UINT64_T, peer, (MPI_Aint)offset, MPI_SUM, window);
}

void rs_carrier_conclude(int peer, const void *bytes, size_t size)
{
	if (rs_traffic.one_sided) {
		MPI_Win_flush(peer, window);
		MPI_Win_sync(window);
	}
	rs_carrier_send(peer, true, bytes, size);
}

const char *rs_carrier_wait(void)
{
	MPI_Status statuses[RS_OPERATION_LIMIT];
	int done, count;

	for (MPI_Testall(started, requests, &done, statuses); !done;
	     MPI_Testall(started, requests, &done, statuses)) {
		if (rs_traffic.gentle) {
			usleep(NAP_US);
			rs_traffic_stay_away();
		}
	}
	for (int i = 0; i < started; i++) {
		if (!sizes[i])
			continue;
		MPI_Get_count(&statuses[i], MPI_BYTE, &count);
		*sizes[i] = count;
	}
	started = 0;
	if (rs_traffic.one_sided)
		MPI_Win_sync(window);
	return NULL;
}
