/* traffic.c: rounds of mixed operations, in which every byte and its order are checked. */
#include <err.h>
#include <fcntl.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "carrier.h"

#define MESSAGES 8
#define INCREMENTS 4
#define LARGEST ((size_t)1 << 19)
/* A peer is at most one round ahead, so of four slots there is always one that nobody touches. */
#define SLOTS 4
#define BLANK 0xa5
#define NOTABLE_STALL 0.02
#define GENTLE_PAUSE_US 10000

/* Operations 0 to MESSAGES - 1 are the messages. */
enum {
	WRITE = MESSAGES,
	READ,
	OPERATIONS
};

struct slot {
	uint64_t count;
	unsigned char written[LARGEST], shown[LARGEST];
};

/* Both ends can tell from this alone how long an operation is, and what it holds. */
struct flow {
	uint64_t round;
	int from, to;
};

struct conclusion {
	uint64_t round, last;
};

static const char usage[] =
	"usage: traffic [OPTION...]\n"
	"  --rank N --ranks N   who this is, of how many (not under mpirun)\n"
	"  --gentle             sleep rather than spin, and pause between rounds\n"
	"  --messages           no RMA and no atomics\n"
	"  --connected          MSG endpoints in place of RDM (not under mpirun)\n"
	"  --triggered          end each round by a triggered send (not under mpirun)\n"
	"The ranks share the current folder. Rank 0 keeps its count of rounds and its wall clock\n"
	"in `progress`, and prints `stall END SECONDS` after each round that took long. The job\n"
	"ends when `stop` exists. While `away.N` exists, rank N makes no call to the transport.\n"
	"Exit status: 0 all was right, 1 something was wrong, 3 a peer was lost.\n";

struct rs_traffic rs_traffic = { .ranks = 2, .one_sided = true };

static unsigned char outgoing[OPERATIONS][LARGEST], incoming[OPERATIONS][LARGEST];
/* How much of each incoming buffer has been blank since its last operation completed. */
static size_t blanked[OPERATIONS];
static struct slot *slots;
static uint64_t checked_bytes;
static double longest_stall;

static double seconds_on(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static uint64_t seed_of(struct flow flow, int operation)
{
	uint64_t seed =
		((flow.round * RS_RANK_LIMIT + flow.from) * RS_RANK_LIMIT + flow.to) * OPERATIONS +
		operation + 1;

	for (int i = 0; i < 3; i++)
		seed = (seed ^ seed >> 29) * UINT64_C(0xd1342543de82ef95);
	return seed ^ seed >> 32;
}

/* From nothing, through injected and eager sizes, to several pieces of a rendezvous. */
static size_t size_of(struct flow flow, int operation)
{
	static const size_t limits[] = { 8, 64, 256, 4096, 16384, 65536, LARGEST / 2, LARGEST };
	uint64_t seed = seed_of(flow, operation);

	return (seed >> 3) % limits[seed & 7] + (operation >= MESSAGES);
}

static void fill(unsigned char *bytes, struct flow flow, int operation)
{
	uint64_t word = seed_of(flow, operation), step = word | 1;
	size_t size = size_of(flow, operation), at = 0;

	for (; at + sizeof(word) <= size; at += sizeof(word), word += step)
		memcpy(bytes + at, &word, sizeof(word));
	memcpy(bytes + at, &word, size - at);
}

static void require(bool right, struct flow flow, int operation, const char *what)
{
	if (!right)
		errx(1, "WRONG: round %" PRIu64 " from rank %d to %d, operation %d: %s", flow.round,
		     flow.from, flow.to, operation, what);
}

/* It blanks the bytes, so that a copy which lands after the completion shows. */
static void check(unsigned char *bytes, struct flow flow, int operation)
{
	static unsigned char expected[LARGEST];
	size_t size = size_of(flow, operation);

	fill(expected, flow, operation);
	require(!memcmp(bytes, expected, size), flow, operation, "the bytes differ");
	memset(bytes, BLANK, size);
	checked_bytes += size;
}

static void check_blank(const unsigned char *bytes, size_t size, struct flow flow, int operation)
{
	require(!size || (bytes[0] == BLANK && !memcmp(bytes, bytes + 1, size - 1)), flow,
		operation, "bytes landed after an earlier operation had completed");
}

static void check_incoming(struct flow flow, int operation)
{
	check(incoming[operation], flow, operation);
	blanked[operation] = size_of(flow, operation);
}

static unsigned char *reuse_incoming(struct flow flow, int operation)
{
	check_blank(incoming[operation], blanked[operation], flow, operation);
	blanked[operation] = 0;
	return incoming[operation];
}

/* Where the rank @flow.to keeps what @flow.from does to it. */
static size_t slot_number(struct flow flow)
{
	return flow.from * (size_t)SLOTS + flow.round % SLOTS;
}

static struct flow shifted(struct flow flow, int rounds)
{
	flow.round += rounds;
	return flow;
}

static void show(struct flow in)
{
	fill(slots[slot_number(in)].shown, in, READ);
}

static void start_one_sided(struct flow out, uint64_t *fetched)
{
	size_t slot = slot_number(out) * sizeof(struct slot);

	fill(outgoing[WRITE], out, WRITE);
	rs_carrier_write(out.to, slot + offsetof(struct slot, written), outgoing[WRITE],
			 size_of(out, WRITE));
	rs_carrier_read(out.to, slot + offsetof(struct slot, shown), reuse_incoming(out, READ),
			size_of(out, READ));
	for (int i = 0; i < INCREMENTS; i++)
		rs_carrier_increment(out.to, slot + offsetof(struct slot, count), &fetched[i]);
}

static void check_one_sided(struct flow out, struct flow in, const uint64_t *fetched)
{
	struct slot *slot = &slots[slot_number(in)];
	uint64_t before = in.round / SLOTS * INCREMENTS;
	unsigned int seen = 0;

	check_incoming(out, READ);
	check(slot->written, in, WRITE);
	if (in.round >= 2) {
		struct flow old = shifted(in, -2);

		check_blank(slots[slot_number(old)].written, size_of(old, WRITE), in, WRITE);
	}
	for (int i = 0; i < INCREMENTS; i++)
		seen |= fetched[i] - before < INCREMENTS ? 1U << (fetched[i] - before) : 0;
	require(seen == (1U << INCREMENTS) - 1, out, OPERATIONS, "atomics fetched wrong values");
	require(slot->count == before + INCREMENTS, in, OPERATIONS,
		"an atomic was lost or repeated");
}

/* Every other round posts its receives late, so that messages also arrive unexpected. */
static void start_messages(struct flow out, struct flow in, size_t *sizes)
{
	for (unsigned int step = 0; step < 2; step++) {
		for (int i = 0; i < MESSAGES; i++) {
			if (step == out.round % 2) {
				rs_carrier_receive(out.to, i % 2, reuse_incoming(in, i), LARGEST,
						   &sizes[i]);
				continue;
			}
			fill(outgoing[i], out, i);
			rs_carrier_send(out.to, i % 2, outgoing[i], size_of(out, i));
		}
	}
}

/* Rank 0 passes *@last, and the other rank learns it. Returns NULL, or why the peer is lost. */
static const char *run_round(int peer, uint64_t round, bool *last)
{
	struct flow out = { round, rs_traffic.rank, peer }, in = { round, peer, rs_traffic.rank };
	struct conclusion ours = { round, *last }, theirs;
	size_t sizes[MESSAGES], size;
	uint64_t fetched[INCREMENTS];
	const char *error;

	start_messages(out, in, sizes);
	rs_carrier_receive(peer, true, &theirs, sizeof(theirs), &size);
	if (rs_traffic.one_sided) {
		show(shifted(in, 1));
		start_one_sided(out, fetched);
	}
	rs_traffic_stay_away();
	rs_carrier_conclude(peer, &ours, sizeof(ours));
	error = rs_carrier_wait();
	if (error)
		return error;

	/* A message that is lost, repeated or overtaken puts another in this one's receive. */
	for (int i = 0; i < MESSAGES; i++) {
		require(sizes[i] == size_of(in, i), in, i, "the length differs");
		check_incoming(in, i);
	}
	require(size == sizeof(theirs) && theirs.round == round, in, OPERATIONS,
		"the round ended with another message");
	if (rs_traffic.one_sided)
		check_one_sided(out, in, fetched);
	*last |= theirs.last;
	return NULL;
}

void rs_traffic_stay_away(void)
{
	char name[32];

	snprintf(name, sizeof(name), "away.%d", rs_traffic.rank);
	if (access(name, F_OK))
		return;
	printf("rank %d is away\n", rs_traffic.rank);
	while (!access(name, F_OK))
		usleep(GENTLE_PAUSE_US);
}

static bool is_peer(int rank)
{
	return !rank != !rs_traffic.rank;
}

/* No peer may reach a slot before it is ready. */
static void greet_peers(void)
{
	const char *error;
	size_t size;

	for (int peer = 0; peer < rs_traffic.ranks; peer++) {
		if (!is_peer(peer))
			continue;
		for (int i = 0; i < SLOTS; i++)
			slots[peer * SLOTS + i].count = 0;
		show((struct flow){ 0, peer, rs_traffic.rank });
		rs_carrier_receive(peer, true, incoming[0], LARGEST, &size);
		rs_carrier_send(peer, true, outgoing[0], 0);
		error = rs_carrier_wait();
		if (error)
			errx(3, "cannot greet rank %d: %s", peer, error);
	}
}

static void note_round(int progress, uint64_t rounds, double duration)
{
	double wall = seconds_on(CLOCK_REALTIME);
	char line[64];
	int length = snprintf(line, sizeof(line), "%-12" PRIu64 " %14.0f\n", rounds, wall);

	if (duration > longest_stall)
		longest_stall = duration;
	if (duration >= NOTABLE_STALL)
		printf("stall %.4f %.4f\n", wall, duration);
	if (pwrite(progress, line, length, 0) != length)
		err(1, "cannot write to `progress`");
}

/* Returns how many peers were lost. */
static int run_rounds(void)
{
	int progress = rs_traffic.rank ? -1 : open("progress", O_WRONLY | O_CREAT, 0644);
	int peers = rs_traffic.rank ? 1 : rs_traffic.ranks - 1, losses = 0;
	bool lost[RS_RANK_LIMIT] = { false }, last = false;
	uint64_t round;

	for (round = 0; !last && losses < peers; round++) {
		double start = seconds_on(CLOCK_MONOTONIC);

		last = !rs_traffic.rank && !access("stop", F_OK);
		for (int peer = 0; peer < rs_traffic.ranks; peer++) {
			const char *error =
				is_peer(peer) && !lost[peer] ? run_round(peer, round, &last) : NULL;

			if (!error)
				continue;
			printf("rank %d lost rank %d at %.4f: %s\n", rs_traffic.rank, peer,
			       seconds_on(CLOCK_REALTIME), error);
			lost[peer] = true;
			losses++;
		}
		if (!rs_traffic.rank)
			note_round(progress, round + 1, seconds_on(CLOCK_MONOTONIC) - start);
		if (rs_traffic.gentle)
			usleep(GENTLE_PAUSE_US);
	}
	printf("rank %d checked %" PRIu64 " bytes in %" PRIu64 " rounds, and lost %d peers\n",
	       rs_traffic.rank, checked_bytes, round, losses);
	if (!rs_traffic.rank)
		printf("longest stall: %.0f ms\n", longest_stall * 1000);
	return losses;
}

static int number_of(const char *text)
{
	char *end;
	long number = strtol(text, &end, 10);

	if (end == text || *end || number < 0 || number > RS_RANK_LIMIT)
		errx(2, "'%s' is not a number from 0 to %d", text, RS_RANK_LIMIT);
	return (int)number;
}

static void read_options(int argc, char **argv)
{
	static const struct option options[] = {
		{ "rank", required_argument, NULL, 'r' },
		{ "ranks", required_argument, NULL, 'n' },
		{ "gentle", no_argument, NULL, 'g' },
		{ "messages", no_argument, NULL, 'm' },
		{ "connected", no_argument, NULL, 'c' },
		{ "triggered", no_argument, NULL, 't' },
		{ 0 },
	};
	int option;

	while ((option = getopt_long(argc, argv, "", options, NULL)) != -1 && option != '?') {
		if (option == 'r')
			rs_traffic.rank = number_of(optarg);
		if (option == 'n')
			rs_traffic.ranks = number_of(optarg);
		rs_traffic.gentle |= option == 'g';
		rs_traffic.one_sided &= option != 'm';
		rs_traffic.connected |= option == 'c';
		rs_traffic.triggered |= option == 't';
	}
	if (option == '?' || optind < argc || rs_traffic.ranks < 2 ||
	    rs_traffic.rank >= rs_traffic.ranks) {
		fputs(usage, stderr);
		exit(2);
	}
}

int main(int argc, char **argv)
{
	int losses;

	setlinebuf(stdout);
	read_options(argc, argv);
	slots = rs_carrier_open(sizeof(*slots) * SLOTS * RS_RANK_LIMIT);
	greet_peers();
	losses = run_rounds();
	rs_carrier_close();
	return losses ? 3 : 0;
}
