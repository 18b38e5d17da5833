/* fabric.c: tagged messages, RMA and atomics between two processes, at libfabric's own API. */
#include <err.h>
#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "domain.h"
#include "measure.h"

#define ROOM (4 << 20)
#define FURTHER_PEERS 8

enum {
	DATA_TAG,
	SIGNAL_TAG
};

/* What a rank tells the other. It fits in one write to a pipe. */
struct card {
	char name[256];
	uint64_t base, key;
};

static struct fid_ep *ep;
static struct fid_mr *region;
static fi_addr_t peer;
static struct card theirs;
static const char *turns;
static struct fi_context2 contexts[RS_WINDOW];

static void post_receive(void *buffer, size_t size, uint64_t tag, int slot)
{
	POST(1, fi_trecv(ep, buffer, size, NULL, FI_ADDR_UNSPEC, tag, 0, &contexts[slot]));
}

static void inject(const void *buffer, size_t size, uint64_t tag)
{
	POST(0, fi_tinject(ep, buffer, size, peer, tag));
}

static void pass(int from, uint64_t *value)
{
	if (rs_measure.rank == from)
		POST(1, fi_tsend(ep, value, sizeof(*value), NULL, peer, SIGNAL_TAG, contexts));
	else
		post_receive(value, sizeof(*value), SIGNAL_TAG, 0);
	drain();
}

/* Rank 1 waits in here, and so serves, while rank 0 runs a one-sided column. */
static uint64_t agree(uint64_t value)
{
	pass(0, &value);
	pass(1, &value);
	return value;
}

static double ping_pong(size_t size, uint64_t count)
{
	double start = rs_measure_now();

	while (count--) {
		if (!rs_measure.rank)
			inject(rs_measure.out, size, DATA_TAG);
		post_receive(rs_measure.in, size, DATA_TAG, 0);
		drain();
		if (rs_measure.rank)
			inject(rs_measure.out, size, DATA_TAG);
	}
	return rs_measure_now() - start;
}

static double stream(size_t size, uint64_t count)
{
	double start = rs_measure_now();

	while (count--) {
		for (int i = 0; i < RS_WINDOW; i++) {
			if (rs_measure.rank)
				post_receive(rs_measure.in, size, DATA_TAG, i);
			else if (size > 8)
				POST(1, fi_tsend(ep, rs_measure.out, size, NULL, peer, DATA_TAG,
						 &contexts[i]));
			else
				inject(rs_measure.out, size, DATA_TAG);
		}
		drain();
		pass(1, &count);
	}
	return rs_measure_now() - start;
}

/* Done means that the data is in the target's memory. */
static void post_put(size_t size, int slot)
{
	struct iovec local = { rs_measure.out, size };
	struct fi_rma_iov remote = { theirs.base + ROOM, size, theirs.key };
	struct fi_msg_rma message = { .msg_iov = &local,
				      .iov_count = 1,
				      .addr = peer,
				      .rma_iov = &remote,
				      .rma_iov_count = 1,
				      .context = &contexts[slot] };

	POST(1, fi_writemsg(ep, &message, FI_COMPLETION | FI_DELIVERY_COMPLETE));
}

static void post_get(size_t size, int slot)
{
	POST(1, fi_read(ep, rs_measure.in, size, NULL, peer, theirs.base, theirs.key,
			&contexts[slot]));
}

/* A small operation is timed alone, for its latency, and large ones in windows. */
static double access_target(void (*post)(size_t size, int slot), size_t size, uint64_t count)
{
	int window = size > 8 ? RS_WINDOW : 1;
	double start = rs_measure_now();

	while (!rs_measure.rank && count--) {
		for (int i = 0; i < window; i++)
			post(size, i);
		drain();
	}
	return rs_measure_now() - start;
}

static double put(size_t size, uint64_t count)
{
	return access_target(post_put, size, count);
}

static double get(size_t size, uint64_t count)
{
	return access_target(post_get, size, count);
}

static double fetch_add(size_t size, uint64_t count)
{
	uint64_t one = 1, first = 0, before = 0;
	double start = rs_measure_now();

	for (uint64_t i = 0; !rs_measure.rank && i < count; i++) {
		POST(1, fi_fetch_atomic(ep, &one, 1, NULL, &before, NULL, peer, theirs.base + ROOM,
					theirs.key, FI_UINT64, FI_SUM, contexts));
		drain();
		first = i ? first : before;
		if (before != first + i)
			errx(1, "fetch-and-add returned a wrong count");
	}
	return rs_measure_now() - start;
}

static const struct rs_column columns[] = {
	{ "taglat8", ping_pong, 8, 2, RS_MICROSECONDS, 1, FI_TAGGED },
	{ "tagrate8", stream, 8, RS_WINDOW, RS_MILLIONS_A_SECOND, 1, FI_TAGGED },
	{ "tagbw1m", stream, 1 << 20, RS_WINDOW, RS_GIGABYTES_A_SECOND, 1, FI_TAGGED },
	{ "put8", put, 8, 1, RS_MICROSECONDS, 1, FI_RMA },
	{ "put1m", put, 1 << 20, RS_WINDOW, RS_GIGABYTES_A_SECOND, 1, FI_RMA },
	{ "get8", get, 8, 1, RS_MICROSECONDS, 0, FI_RMA },
	{ "get1m", get, 1 << 20, RS_WINDOW, RS_GIGABYTES_A_SECOND, 0, FI_RMA },
	{ "fadd8", fetch_add, 8, 1, RS_MICROSECONDS, -1, FI_ATOMIC },
	{ 0 },
};

/* The other rank's card arrives on descriptor 3, and ours leaves on 4. */
static void meet_peer(const struct fi_info *info, uint64_t caps)
{
	struct card mine = { 0 };
	size_t length = sizeof(mine.name);

	REQUIRE(fi_getname(&ep->fid, mine.name, &length));
	if (caps & (FI_RMA | FI_ATOMIC)) {
		REQUIRE(fi_mr_reg(domain, rs_measure.out, 2 * ROOM,
				  FI_REMOTE_READ | FI_REMOTE_WRITE, 0, 1, 0, &region, NULL));
		mine.key = fi_mr_key(region);
		if (info->domain_attr->mr_mode & FI_MR_VIRT_ADDR)
			mine.base = (uintptr_t)rs_measure.out;
	}
	if (write(4, &mine, sizeof(mine)) != sizeof(mine) ||
	    read(3, &theirs, sizeof(theirs)) != sizeof(theirs))
		errx(1, "the other rank is not there");
	if (fi_av_insert(av, theirs.name, 1, &peer, 0, NULL) != 1)
		errx(1, "the other rank's address was refused");
}

/* The kernel counts here the memory that is registered with an RDMA device. */
static double pinned_kib(void)
{
	FILE *status = fopen("/proc/self/status", "re");
	char line[256];

	while (status && fgets(line, sizeof(line), status)) {
		if (!strncmp(line, "VmPin:", 6)) {
			fclose(status);
			return strtod(line + 6, NULL);
		}
	}
	errx(1, "/proc/self/status has no VmPin");
}

/* Rank 1 plays further peers, each with an endpoint that sends to rank 0. */
static void measure_pinned(struct fi_info *info)
{
	struct fid_ep *further[FURTHER_PEERS];
	double first;

	agree(0);
	first = pinned_kib();
	for (int i = 0; i < FURTHER_PEERS; i++) {
		if (rs_measure.rank) {
			further[i] = add_endpoint(info);
			POST(1, fi_tsend(further[i], rs_measure.out, 8, NULL, peer, DATA_TAG,
					 contexts));
		} else {
			post_receive(rs_measure.in, 8, DATA_TAG, 0);
		}
		drain();
	}
	if (!rs_measure.rank)
		printf("result pinfirst %g 0\nresult pineach %g 0\n", first,
		       (pinned_kib() - first) / FURTHER_PEERS);
	agree(0);
	for (int i = 0; rs_measure.rank && i < FURTHER_PEERS; i++)
		REQUIRE(fi_close(&further[i]->fid));
	agree(0);
}

/*
 * Under RIPSTOP_BENCH_TURNS, two runs hand a byte to and fro, so that their columns alternate while
 * the machine's speed drifts. Rank 0 takes it from descriptor 5, and passes it on to 6. The run
 * that is "second" sets it going, once it has opened all.
 */
static void relay_turn(int from, int to)
{
	char turn = '\n';

	if (turns && ((from && read(from, &turn, 1) != 1) || (to && write(to, &turn, 1) != 1)))
		errx(1, "the other run or rank is not there");
}

static void take_turn(void)
{
	relay_turn(rs_measure.rank ? 3 : 5, rs_measure.rank ? 0 : 4);
}

static void pass_turn_on(void)
{
	relay_turn(0, rs_measure.rank ? 0 : 6);
}

static void close_endpoint(void)
{
	REQUIRE(fi_close(&ep->fid));
	if (region)
		REQUIRE(fi_close(&region->fid));
	close_domain();
}

int main(int argc, char **argv)
{
	uint64_t caps = FI_TAGGED;
	struct fi_info *info;
	bool pinned;

	if (argc < 5)
		errx(2, "usage: %s RANK PROVIDER SECONDS pinned|COLUMN... 3<FROM-PEER 4>TO-PEER",
		     argv[0]);
	turns = getenv("RIPSTOP_BENCH_TURNS");
	pinned = !strcmp(argv[4], "pinned");
	for (int i = 4 + pinned; i < argc; i++)
		caps |= rs_measure_find(columns, argv[i]).caps;
	rs_measure_start(strcmp(argv[1], "0") != 0, ROOM, agree);
	rs_measure.progress = progress;
	info = find_provider(argv[2], caps);
	open_domain(info);
	ep = add_endpoint(info);
	meet_peer(info, caps);
	if (turns && !strcmp(turns, "second"))
		pass_turn_on();
	if (pinned)
		measure_pinned(info);
	for (int i = 4 + pinned; i < argc; i++) {
		struct rs_column column = rs_measure_find(columns, argv[i]);

		take_turn();
		rs_measure_column(&column, strtod(argv[3], NULL));
		pass_turn_on();
	}
	/* Closing would disturb the other run's last column. */
	take_turn();
	pass_turn_on();
	/* In libfabric 1.17 this one now and then crashes in fi_close(). */
	if (!strcmp(argv[2], "verbs;ofi_rxm"))
		_exit(fflush(stdout));
	close_endpoint();
	fi_freeinfo(info);
	return 0;
}
