/* depth.c: measures one endpoint that holds very many addresses, receives, messages or regions. */
#include <rdma/fi_rma.h>

#include "gauge.h"
#include "party.h"

/* A prime above any depth, so that its multiples visit every place once, out of order. */
#define STRIDE UINT64_C(2654435761)
#define INSERTS_PER_CALL 100
/* Below this, what any address vector costs would be charged to its few addresses. */
#define FEWEST_ADDRESSES 1000

static const char usage[] =
	"usage: depth addresses COUNT\n"
	"       depth receives|messages|regions DEPTH ROUNDS [fresh]\n"
	"A round makes DEPTH of them, and then uses each up, in a scattered order.\n"
	"With `fresh` each round has a new endpoint, which has no spare blocks from the last.";

static struct rs_party party;
static struct fid_ep *endpoint;
static struct rs_name own_name;
static fi_addr_t self;
static uint64_t *words;

static void await_completion(void)
{
	struct fi_cq_tagged_entry entry;

	while (!rs_party_read(&party, &entry, 1, 0))
		;
}

static void send_word(uint64_t word)
{
	ssize_t result;

	while ((result = fi_tinject(endpoint, &word, sizeof(word), self, word)) == -FI_EAGAIN)
		fi_cq_read(party.cq, NULL, 0);
	RS_OK(result);
}

static void post_receive(uint64_t place)
{
	words[place] = UINT64_MAX;
	RS_OK(fi_trecv(endpoint, &words[place], sizeof(*words), NULL, FI_ADDR_UNSPEC, place, 0,
		       NULL));
}

/* The poll takes it in, so that it waits at the receiver. */
static void leave_message(uint64_t place)
{
	send_word(place);
	fi_cq_read(party.cq, NULL, 0);
}

static struct fid_mr **regions;

/* Without the poll, a long run of these would go through the provider's thread. */
static void register_region(uint64_t place)
{
	words[place] = UINT64_MAX;
	RS_OK(fi_mr_reg(party.domain, &words[place], sizeof(*words), FI_REMOTE_WRITE, 0, place, 0,
			&regions[place], NULL));
	fi_cq_read(party.cq, NULL, 0);
}

static void write_region(uint64_t place)
{
	static uint64_t word;

	word = place;
	RS_OK(fi_write(endpoint, &word, sizeof(word), NULL, self, 0, place, NULL));
}

static void close_region(uint64_t place)
{
	RS_OK(fi_close(&regions[place]->fid));
}

static const struct kind {
	const char *name;
	void (*make)(uint64_t place);
	void (*use)(uint64_t place); /* one completion follows */
	void (*finish)(uint64_t place);
} kinds[] = {
	{ "receives", post_receive, send_word, NULL },
	{ "messages", leave_message, post_receive, NULL },
	{ "regions", register_region, write_region, close_region },
};

static void run_round(const struct kind *kind, size_t depth)
{
	for (uint64_t place = 0; place < depth; place++)
		kind->make(place);
	for (uint64_t step = 1; step <= depth; step++) {
		uint64_t place = step * STRIDE % depth;

		kind->use(place);
		await_completion();
		RS_REQUIRE(words[place] == place);
		if (kind->finish)
			kind->finish(place);
	}
}

static void renew_endpoint(void)
{
	rs_party_renew(&party, &own_name);
	endpoint = party.endpoints[0];
	RS_REQUIRE(fi_av_insert(party.av, &own_name, 1, &self, 0, NULL) == 1);
}

static void measure_kind(const struct kind *kind, size_t depth, size_t rounds, bool fresh)
{
	double seconds = 0;

	regions = rs_require_memory(depth, sizeof(struct fid_mr *));
	for (size_t round = 0; round < rounds; round++) {
		double began;

		if (fresh || !round) {
			renew_endpoint();
			run_round(kind, 1);
		}
		began = rs_gauge_now();
		run_round(kind, depth);
		seconds += rs_gauge_now() - began;
	}
	if (rounds)
		rs_gauge_print("nanoseconds", seconds * 1e9 / (double)(depth * rounds));
	free(regions);
}

/* Nobody has these names. The last is the endpoint's own, and is used, to show that it can be. */
static void measure_addresses(size_t count)
{
	struct rs_name *names = rs_require_memory(count, sizeof(*names));
	int64_t descriptors = rs_gauge_descriptors(), heap = rs_gauge_heap();
	double seconds = 0, most = 0;

	for (size_t i = 0; i < count; i++) {
		names[i] = own_name;
		if (i + 1 < count)
			memcpy(names[i].token, &i, sizeof(i));
	}
	for (size_t done = 0; done < count;) {
		size_t batch = rs_min(INSERTS_PER_CALL, count - done);
		double began = rs_gauge_now(), each;

		rs_party_insert(&party, names + done, batch);
		seconds += rs_gauge_now() - began;
		done += batch;
		if (done == count) {
			self = count - 1;
			run_round(&kinds[0], 1);
		}
		each = (double)(rs_gauge_heap() - heap) / (double)done;
		most = done >= FEWEST_ADDRESSES && each > most ? each : most;
	}
	rs_gauge_print("seconds", seconds);
	rs_gauge_print("heap_an_address", (double)(rs_gauge_heap() - heap) / (double)count);
	rs_gauge_print("most_heap_an_address", most);
	rs_gauge_print("descriptors", (double)(rs_gauge_descriptors() - descriptors));
	free(names);
}

int main(int count, char **arguments)
{
	bool addresses = count == 3 && !strcmp(arguments[1], "addresses");
	bool fresh = count == 5 && !strcmp(arguments[4], "fresh");
	const struct kind *kind = NULL;
	size_t depth;

	for (size_t i = 0; i < rs_count_of(kinds) && count == 4 + fresh; i++)
		kind = strcmp(kinds[i].name, arguments[1]) ? kind : &kinds[i];
	depth = kind || addresses ? rs_require_number(arguments[2]) : 0;
	if (!depth)
		errx(2, "%s", usage);
	words = rs_require_memory(depth, sizeof(*words));
	rs_party_open(&party, (struct rs_ranks){ 0, 1 }, &own_name);
	endpoint = party.endpoints[0];
	if (kind)
		measure_kind(kind, depth, rs_require_number(arguments[3]), fresh);
	else
		measure_addresses(depth);
	rs_party_close(&party);
	free(words);
	return EXIT_SUCCESS;
}
