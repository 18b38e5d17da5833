/* point.c: every mode of sending, at every size. */
#include <stdlib.h>
#include <unistd.h>

#include "suite.h"

typedef int send_function(const void *, int, MPI_Datatype, int, int, MPI_Comm);
typedef int start_function(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

static int count_sizes(void)
{
	const int *sizes = rs_sizes();
	int count = 0;

	while (sizes[count] >= 0)
		count++;
	return count;
}

/* Sends each size with @send, or else with @start, to receives that were posted beforehand. */
static void sweep(int peer, bool sending, send_function *send, start_function *start)
{
	const int *sizes = rs_sizes();

	if (!sending) {
		struct rs_batch batch = rs_batch_open(count_sizes());

		for (int i = 0; sizes[i] >= 0; i++)
			rs_batch_receive(&batch, peer, i, sizes[i], i);
		rs_signal(peer, true);
		rs_batch_finish(&batch);
		return;
	}
	rs_signal(peer, false);
	for (int i = 0; sizes[i] >= 0; i++) {
		char *buffer = rs_buffer_filled(sizes[i], i);
		MPI_Request request = MPI_REQUEST_NULL;

		if (send)
			send(buffer, sizes[i], MPI_BYTE, peer, i, rs_world.comm);
		else
			start(buffer, sizes[i], MPI_BYTE, peer, i, rs_world.comm, &request);
		MPI_Wait(&request, MPI_STATUS_IGNORE);
		rs_buffer_check(buffer, sizes[i], i);
	}
}

static void standard_sends_arrive_whole(int peer, bool sending)
{
	sweep(peer, sending, MPI_Send, NULL);
	sweep(peer, sending, NULL, MPI_Isend);
}

static void synchronous_sends_arrive_whole(int peer, bool sending)
{
	sweep(peer, sending, MPI_Ssend, NULL);
	sweep(peer, sending, NULL, MPI_Issend);
}

static void ready_sends_arrive_whole(int peer, bool sending)
{
	sweep(peer, sending, MPI_Rsend, NULL);
	sweep(peer, sending, NULL, MPI_Irsend);
}

static void buffered_sends_arrive_whole(int peer, bool sending)
{
	int room = 0;
	void *space;

	for (const int *size = rs_sizes(); *size >= 0; size++)
		room += 2 * (*size + MPI_BSEND_OVERHEAD + 64);
	MPI_Buffer_attach(malloc(room + 1), room);
	sweep(peer, sending, MPI_Bsend, NULL);
	sweep(peer, sending, NULL, MPI_Ibsend);
	MPI_Buffer_detach(&space, &room);
	free(space);
}

static void unexpected_sends_arrive_whole(int peer, bool sending)
{
	struct rs_batch batch = rs_batch_open(count_sizes());
	const int *sizes = rs_sizes();

	for (int i = 0; sending && sizes[i] >= 0; i++)
		rs_batch_send(&batch, peer, i, sizes[i], i);
	rs_signal(peer, sending);
	for (int i = count_sizes() - 1; !sending && i >= 0; i--)
		rs_receive(peer, i, sizes[i], i);
	rs_batch_finish(&batch);
}

static void synchronous_send_waits_for_its_receive(int peer, bool sending)
{
	char *buffer = rs_buffer_filled(8, 1);
	MPI_Request request = MPI_REQUEST_NULL;
	int done = 0;

	if (sending)
		MPI_Issend(buffer, 8, MPI_BYTE, peer, 0, rs_world.comm, &request);
	/* After a round trip the message is there, and an early acknowledgement would be back. */
	rs_signal(peer, sending);
	rs_signal(peer, !sending);
	if (sending)
		MPI_Test(&request, &done, MPI_STATUS_IGNORE);
	RS_EQUAL(done, 0);
	rs_signal(peer, sending);
	if (!sending)
		rs_receive(peer, 0, 8, 1);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	rs_buffer_free(buffer);
}

static void persistent_requests_carry_new_data(int peer, bool sending)
{
	for (int kind = 0; kind < RS_KINDS; kind++) {
		int size = rs_kind_size[kind];
		char *buffer = rs_buffer_blank(size);
		MPI_Request request;

		if (sending)
			MPI_Send_init(buffer, size, MPI_BYTE, peer, 0, rs_world.comm, &request);
		else
			MPI_Recv_init(buffer, size, MPI_BYTE, peer, 0, rs_world.comm, &request);
		for (int round = 0; round < 4; round++) {
			if (sending)
				rs_pattern_fill(buffer, size, round);
			MPI_Start(&request);
			MPI_Wait(&request, MPI_STATUS_IGNORE);
			rs_pattern_check(buffer, size, round);
		}
		MPI_Request_free(&request);
		rs_buffer_free(buffer);
	}
}

static void crossing_sends_arrive_whole(int peer, bool sending)
{
	for (const int *size = rs_sizes(); *size >= 0; size++) {
		char *buffer = rs_buffer_filled(*size, *size + rs_world.rank);

		MPI_Sendrecv_replace(buffer, *size, MPI_BYTE, peer, 0, peer, 0, rs_world.comm,
				     MPI_STATUS_IGNORE);
		rs_buffer_check(buffer, *size, *size + peer);
	}
}

static void sends_to_oneself_arrive_whole(void)
{
	for (const int *size = rs_sizes(); *size >= 0; size++) {
		struct rs_batch batch = rs_batch_open(4);

		rs_batch_receive(&batch, rs_world.rank, 0, *size, 1);
		rs_batch_send(&batch, rs_world.rank, 0, *size, 1);
		rs_batch_send(&batch, rs_world.rank, 1, *size, 2);
		rs_batch_receive(&batch, rs_world.rank, 1, *size, 2);
		rs_batch_finish(&batch);
	}
}

static void sends_reach_a_rank_that_was_computing(int peer, bool sending)
{
	if (!sending)
		usleep(50000);
	for (int kind = 0; kind < RS_KINDS; kind++)
		(sending ? rs_send : rs_receive)(peer, 0, rs_kind_size[kind], kind);
}

const struct rs_case rs_point_cases[] = {
	RS_PAIRED(standard_sends_arrive_whole),
	RS_PAIRED(synchronous_sends_arrive_whole),
	RS_PAIRED(ready_sends_arrive_whole),
	RS_PAIRED(buffered_sends_arrive_whole),
	RS_PAIRED(unexpected_sends_arrive_whole),
	RS_PAIRED(synchronous_send_waits_for_its_receive),
	RS_PAIRED(persistent_requests_carry_new_data),
	RS_PAIRED(crossing_sends_arrive_whole),
	RS_TOGETHER(sends_to_oneself_arrive_whole),
	RS_PAIRED(sends_reach_a_rank_that_was_computing),
	{ 0 },
};
