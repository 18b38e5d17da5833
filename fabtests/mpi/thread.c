/*
 * thread.c: several threads of each rank in MPI at once.
 *
 * It keeps clear of two races in Open MPI, which ripstop(1) describes: the sends block, and the
 * ranks have all met before a thread starts.
 */
#include <pthread.h>
#include <stdatomic.h>

#include "suite.h"

#define THREADS 3
#define MOST_MESSAGES 1200

static MPI_Comm own_comm[THREADS];
static atomic_int receipts[THREADS * MOST_MESSAGES];

static int messages(void)
{
	return rs_world.thorough ? MOST_MESSAGES : 40;
}

/* Each thread's argument is its number. */
static void run_threads(void *(*body)(void *))
{
	pthread_t threads[THREADS];

	for (int step = 0; step < rs_world.size; step++)
		MPI_Sendrecv(NULL, 0, MPI_BYTE, (rs_world.rank + step) % rs_world.size, 0, NULL, 0,
			     MPI_BYTE, (rs_world.rank + rs_world.size - step) % rs_world.size, 0,
			     rs_world.comm, MPI_STATUS_IGNORE);
	for (intptr_t i = 0; i < THREADS; i++)
		RS_EQUAL(pthread_create(&threads[i], NULL, body, (void *)i), 0);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}

static void *exchange(void *number)
{
	int tag = (int)(intptr_t)number;

	for (int i = 0; i < messages(); i++) {
		struct rs_batch batch = rs_batch_open(rs_world.size);
		int size = rs_kind_size[(i + tag) % RS_KINDS],
		    seed = (i * THREADS + tag) * rs_world.size;

		for (int peer = 0; peer < rs_world.size; peer++)
			rs_batch_receive(&batch, peer, tag, size, seed + peer);
		for (int peer = 0; peer < rs_world.size; peer++)
			rs_send(peer, tag, size, seed + rs_world.rank);
		rs_batch_finish(&batch);
	}
	return NULL;
}

static void threads_exchange_under_their_own_tags(void)
{
	run_threads(exchange);
}

static void *compete(void *number)
{
	int largest = rs_kind_size[RS_KINDS - 1];

	for (int i = 0; i < messages(); i++) {
		int tag = i * THREADS + (int)(intptr_t)number;
		char *buffer = rs_buffer_blank(largest);
		MPI_Request request;
		MPI_Status status;

		MPI_Irecv(buffer, largest, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, rs_world.comm,
			  &request);
		rs_send(rs_world.next, tag, rs_kind_size[tag % RS_KINDS], tag);
		MPI_Wait(&request, &status);
		tag = status.MPI_TAG;
		RS_EQUAL(tag >= 0 && tag < THREADS * messages(), true);
		RS_EQUAL(atomic_fetch_add(&receipts[tag], 1), 0);
		rs_buffer_check(buffer, rs_kind_size[tag % RS_KINDS], tag);
	}
	return NULL;
}

static void competing_threads_receive_each_message_once(void)
{
	for (int i = 0; i < THREADS * MOST_MESSAGES; i++)
		receipts[i] = 0;
	run_threads(compete);
}

static void *reduce(void *number)
{
	for (int i = 0; i < messages(); i++) {
		int common = i * THREADS + (int)(intptr_t)number, sum = common + rs_world.rank;

		MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, own_comm[(intptr_t)number]);
		RS_EQUAL(sum, common * rs_world.size + rs_world.size * (rs_world.size - 1) / 2);
	}
	return NULL;
}

static void threads_reduce_on_their_own_communicators(void)
{
	for (int i = 0; i < THREADS; i++)
		MPI_Comm_dup(rs_world.comm, &own_comm[i]);
	run_threads(reduce);
	for (int i = 0; i < THREADS; i++)
		MPI_Comm_free(&own_comm[i]);
}

const struct rs_case rs_thread_cases[] = {
	RS_TOGETHER(threads_exchange_under_their_own_tags),
	RS_TOGETHER(competing_threads_receive_each_message_once),
	RS_TOGETHER(threads_reduce_on_their_own_communicators),
	{ 0 },
};
