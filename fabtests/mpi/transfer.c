/* transfer.c: sends patterns, and receives and checks them, singly or in batches. */
#include <stdlib.h>

#include "suite.h"

/* A receive offers more room than its message needs, and the rest must stay untouched. */
#define SLACK 24

struct rs_transfer {
	char *buffer;
	bool receiving;
	int peer, tag, size;
	uint64_t seed;
};

void rs_send(int peer, int tag, int size, uint64_t seed)
{
	char *buffer = rs_buffer_filled(size, seed);

	MPI_Send(buffer, size, MPI_BYTE, peer, tag, rs_world.comm);
	rs_buffer_check(buffer, size, seed);
}

void rs_receive(int peer, int tag, int size, uint64_t seed)
{
	char *buffer = rs_buffer_blank(size);
	MPI_Status status;

	MPI_Recv(buffer, size, MPI_BYTE, peer, tag, rs_world.comm, &status);
	rs_expect_status(&status, peer, tag, size);
	rs_buffer_check(buffer, size, seed);
}

void rs_signal(int peer, bool from)
{
	(from ? rs_send : rs_receive)(peer, RS_SIGNAL_TAG, 0, 0);
}

struct rs_batch rs_batch_open(int capacity)
{
	struct rs_batch batch = {
		.requests = calloc(capacity, sizeof(MPI_Request)),
		.transfers = calloc(capacity, sizeof(struct rs_transfer)),
	};

	if (!batch.requests || !batch.transfers)
		rs_fail("no memory for %d requests", capacity);
	return batch;
}

void rs_batch_send(struct rs_batch *batch, int peer, int tag, int size, uint64_t seed)
{
	char *buffer = rs_buffer_filled(size, seed);

	batch->transfers[batch->count] =
		(struct rs_transfer){ buffer, false, peer, tag, size, seed };
	MPI_Isend(buffer, size, MPI_BYTE, peer, tag, rs_world.comm,
		  &batch->requests[batch->count++]);
}

void rs_batch_receive(struct rs_batch *batch, int peer, int tag, int size, uint64_t seed)
{
	char *buffer = rs_buffer_blank(size + SLACK);

	batch->transfers[batch->count] =
		(struct rs_transfer){ buffer, true, peer, tag, size, seed };
	MPI_Irecv(buffer, size + SLACK, MPI_BYTE, peer, tag, rs_world.comm,
		  &batch->requests[batch->count++]);
}

/* Each buffer is checked and wiped as soon as it is handed back, while others are still in use. */
void rs_batch_finish(struct rs_batch *batch)
{
	for (int i = 0; i < batch->count; i++) {
		const struct rs_transfer *transfer = &batch->transfers[i];
		MPI_Status status;

		MPI_Wait(&batch->requests[i], &status);
		if (transfer->receiving)
			rs_expect_status(&status, transfer->peer, transfer->tag, transfer->size);
		rs_buffer_check(transfer->buffer, transfer->size, transfer->seed);
	}
	free(batch->requests);
	free(batch->transfers);
}
