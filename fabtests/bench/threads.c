/* threads.c: the message rate of a thread in a domain of its own, alone and beside another such. */
#include <pthread.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_tagged.h>
#include <stdlib.h>
#include <sys/param.h>

#include "domain.h"
#include "measure.h"

static struct fi_info *info;
static _Thread_local struct fid_ep *sender, *receiver;
static _Thread_local fi_addr_t destination;

/* The second thread runs @steps between two waits at @gate, and ends if there are none. */
static pthread_barrier_t gate;
static uint64_t steps;
static double second_took;

static fi_addr_t insert(struct fid_ep *ep)
{
	char name[256];
	size_t length = sizeof(name);
	fi_addr_t address;

	REQUIRE(fi_getname(&ep->fid, name, &length));
	if (fi_av_insert(av, name, 1, &address, 0, NULL) != 1)
		errx(1, "an address was refused");
	return address;
}

static void open_pair(void)
{
	open_domain(info);
	sender = add_endpoint(info);
	receiver = add_endpoint(info);
	insert(sender);
	destination = insert(receiver);
}

static void close_pair(void)
{
	REQUIRE(fi_close(&sender->fid));
	REQUIRE(fi_close(&receiver->fid));
	close_domain();
}

static double alone(size_t size, uint64_t count)
{
	struct fi_context2 contexts[RS_WINDOW];
	uint64_t in[RS_WINDOW];
	double start = rs_measure_now();

	for (; count; count--) {
		for (int i = 0; i < RS_WINDOW; i++)
			POST(1, fi_trecv(receiver, &in[i], size, NULL, FI_ADDR_UNSPEC, 0, 0,
					 &contexts[i]));
		for (int i = 0; i < RS_WINDOW; i++)
			POST(0, fi_tinject(sender, &count, size, destination, 0));
		drain();
		if (in[RS_WINDOW - 1] != count)
			errx(1, "the data arrived damaged");
	}
	return rs_measure_now() - start;
}

static void *run_second(void *unused)
{
	rs_measure_pin(1);
	open_pair();
	for (pthread_barrier_wait(&gate); steps; pthread_barrier_wait(&gate)) {
		second_took = alone(sizeof(uint64_t), steps);
		pthread_barrier_wait(&gate);
	}
	close_pair();
	return NULL;
}

/* The slower of the two counts. */
static double together(size_t size, uint64_t count)
{
	double took;

	steps = count;
	pthread_barrier_wait(&gate);
	took = alone(size, count);
	pthread_barrier_wait(&gate);
	return MAX(took, second_took);
}

static double kept(size_t size, uint64_t count)
{
	double took = alone(size, count);

	return (double)count * took / together(size, count);
}

static uint64_t agree(uint64_t value)
{
	return value;
}

static const struct rs_column columns[] = {
	{ "alone", alone, sizeof(uint64_t), RS_WINDOW, RS_MILLIONS_A_SECOND, .receiver = -1 },
	{ "together", together, sizeof(uint64_t), RS_WINDOW, RS_MILLIONS_A_SECOND, .receiver = -1 },
	{ "kept", kept, sizeof(uint64_t), 1, RS_PERCENT, .receiver = -1 },
	{ 0 },
};

int main(int argc, char **argv)
{
	pthread_t second;

	if (argc < 4)
		errx(2, "usage: %s PROVIDER SECONDS COLUMN...", argv[0]);
	rs_measure_start(0, sizeof(uint64_t), agree);
	info = find_provider(argv[1], FI_TAGGED);
	open_pair();
	if (pthread_barrier_init(&gate, NULL, 2) || pthread_create(&second, NULL, run_second, NULL))
		errx(1, "cannot start a second thread");
	/* The second thread has opened its domain when this returns. */
	together(sizeof(uint64_t), 1);
	for (int i = 3; i < argc; i++) {
		struct rs_column column = rs_measure_find(columns, argv[i]);

		rs_measure_column(&column, strtod(argv[2], NULL));
	}
	steps = 0;
	pthread_barrier_wait(&gate);
	pthread_join(second, NULL);
	close_pair();
	fi_freeinfo(info);
	return 0;
}
