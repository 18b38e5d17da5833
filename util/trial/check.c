/* check.c: the caller takes each party through the steps, and the other end judges what arrives. */
#include "trial/check.h"

#include <poll.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "command.h"
#include "human.h"
#include "screen.h"
#include "text.h"
#include "trial/echo.h"
#include "trial/pattern.h"
#include "trial/station.h"

#define ROUND_TRIPS 20
#define AT_ONCE 8
#define SPIN_TIME (50 * RS_MICROSECOND)
#define SLEEP_MS 10

/* A tag is a party's id, and below it the round and the step, or else VERDICT. */
#define ID_SHIFT 24
#define VERDICT (UINT64_C(1) << 23)
#define STEP_BITS 4

enum step {
	CONTACT,
	QUEUED,
	ROUND_TRIP,
	SEND,
	WRITE,
	WRITTEN,
	READ,
	SOUNDING,
	DONE,
};

static const char *const step_names[DONE + 1] = {
	[CONTACT] = "contact", [ROUND_TRIP] = "send", [SEND] = "send",
	[WRITE] = "write",     [WRITTEN] = "write",   [READ] = "read",
};

struct verdict {
	uint64_t offset;     /* of the caller's slot, in the memory of the end that judges */
	uint64_t good_bytes; /* up to the first wrong one */
};

struct party {
	uint64_t id, key, base;
	fi_addr_t address;
	bool calls, admitted;
	uint8_t *slot;
	struct rs_sounding *sounding;
	enum step step;
	unsigned int repeats, round, pending;
	uint64_t began, sounding_began, round_trip;
	struct verdict verdict;
	json_t *result;
};

struct check {
	const struct rs_check_attr *attr;
	struct rs_station station;
	struct rs_echo echo;
	struct party *parties;
	struct rs_sounding *soundings;
	size_t admitted;
};

/* Makes a call, as often as it takes, and gives its status. */
#define POST(check, call)                                                         \
	({                                                                        \
		uint64_t limit = rs_clock_now() + (check)->attr->plan.timeout;    \
		ssize_t posted;                                                   \
		while ((posted = (call)) == -FI_EAGAIN && rs_clock_now() < limit) \
			fi_cq_read((check)->station.cq, NULL, 0);                 \
		posted;                                                           \
	})

static uint64_t tag_of(const struct party *party, unsigned int round, enum step step)
{
	return party->id << ID_SHIFT | (uint64_t)round << STEP_BITS | step;
}

static uint64_t seed_of(uint64_t tag)
{
	return tag % 16777213;
}

static void await_request(struct check *check, struct party *party)
{
	POST(check, fi_trecv(check->station.ep, party->slot, check->attr->plan.size, NULL,
			     FI_ADDR_UNSPEC, party->id << ID_SHIFT, VERDICT - 1, party));
}

/* A failure here shows at the caller, who gets no verdict. */
static void judge(struct check *check, struct party *party, const struct fi_cq_tagged_entry *entry)
{
	struct verdict verdict = { party->slot - check->station.memory, check->attr->plan.size };
	enum step step = entry->tag & ((1 << STEP_BITS) - 1);

	if (step == SEND || step == WRITTEN)
		verdict.good_bytes = rs_pattern_check(
			party->slot, step == SEND ? entry->len : verdict.good_bytes,
			seed_of(entry->tag));
	await_request(check, party);
	POST(check, fi_tinject(check->station.ep, &verdict, sizeof(verdict), party->address,
			       party->id << ID_SHIFT | VERDICT));
}

/* Drops the reference to @error. What is still under way for the party is ignored from now on. */
static void give_up(struct party *party, json_t *error)
{
	if (step_names[party->step]) {
		json_object_set_new(party->result, "step", json_string(step_names[party->step]));
		json_object_set(party->result, "error", error);
		party->step = SOUNDING;
	}
	json_decref(error);
}

static ssize_t ask(struct check *check, struct party *party, size_t size)
{
	struct fid_ep *ep = check->station.ep;

	party->pending = 2;
	return POST(check, fi_trecv(ep, &party->verdict, sizeof(party->verdict), NULL,
				    FI_ADDR_UNSPEC, party->id << ID_SHIFT | VERDICT, 0, party))
		       ?: POST(check, fi_tsend(ep, party->slot, size, NULL, party->address,
					       tag_of(party, party->round, party->step), party));
}

static ssize_t access_slot(struct check *check, struct party *party)
{
	struct iovec local = { party->slot, check->attr->plan.size };
	struct fi_rma_iov remote = { party->base + party->verdict.offset, local.iov_len,
				     party->key };
	struct fi_msg_rma message = { .msg_iov = &local,
				      .iov_count = 1,
				      .addr = party->address,
				      .rma_iov = &remote,
				      .rma_iov_count = 1,
				      .context = party };

	party->pending = 1;
	if (party->step == READ)
		return POST(check, fi_readmsg(check->station.ep, &message, FI_COMPLETION));
	return POST(check,
		    fi_writemsg(check->station.ep, &message, FI_COMPLETION | FI_DELIVERY_COMPLETE));
}

static void begin(struct check *check, struct party *party, enum step step)
{
	size_t size = check->attr->plan.size;
	ssize_t status = 0;

	party->step = step;
	if (step == SEND || step == WRITE)
		rs_pattern_fill(
			party->slot, size,
			seed_of(tag_of(party, party->round, step == SEND ? SEND : WRITTEN)));
	if (step == READ)
		rs_pattern_fill(party->slot, size, seed_of(tag_of(party, party->round, READ)));
	party->began = rs_clock_now();
	if (step == WRITE || step == READ)
		status = access_slot(check, party);
	else if (step_names[step])
		status = ask(check, party, step == SEND ? size : 0);
	if (status)
		give_up(party, rs_json_text(fi_strerror((int)-status)));
}

static enum step step_after(const struct check *check, struct party *party)
{
	uint64_t took = rs_clock_now() - party->began;

	if (party->step == ROUND_TRIP) {
		party->round_trip = rs_min(party->round_trip ?: took, took);
		if (++party->repeats < ROUND_TRIPS)
			return ROUND_TRIP;
		json_object_set_new(party->result, "rtt", rs_json_known(party->round_trip));
	}
	if (party->step == READ && ++party->round < check->attr->plan.rounds)
		return SEND;
	return party->step + 1;
}

static void complete(struct check *check, struct party *party)
{
	size_t size = check->attr->plan.size, good = party->verdict.good_bytes;

	if (!step_names[party->step] || --party->pending)
		return;
	if (party->step == READ)
		good = rs_pattern_check(party->slot, size,
					seed_of(tag_of(party, party->round, WRITTEN)));
	if (good == size) {
		begin(check, party, step_after(check, party));
		return;
	}
	json_object_set_new(party->result, "corrupt", json_true());
	give_up(party, rs_json_format("byte %zu of %zu arrived wrong", good, size));
}

static bool take_completions(struct check *check)
{
	struct fi_cq_tagged_entry entries[AT_ONCE];
	ssize_t count = fi_cq_read(check->station.cq, entries, rs_count_of(entries));

	for (ssize_t i = 0; i < count; i++) {
		struct party *party = entries[i].op_context;

		if (party->calls)
			complete(check, party);
		else
			judge(check, party, &entries[i]);
	}
	if (count == -FI_EAVAIL) {
		void *party;
		char *error = rs_station_take_error(&check->station, &party);

		if (party)
			give_up(party, rs_json_text(error));
		free(error);
	}
	return count > 0;
}

/*
 * All parties are called at once, so those that do not answer cost one timeout together. Only a few
 * go further at a time, lest they crowd each other out of the buffers.
 */
static void advance(struct check *check, struct party *party, uint64_t now)
{
	uint64_t timeout = check->attr->plan.timeout;
	bool sounds;

	if (party->step == QUEUED && check->admitted < AT_ONCE) {
		check->admitted++;
		party->admitted = true;
		begin(check, party, ROUND_TRIP);
	}
	if (step_names[party->step] && now > party->began + timeout)
		give_up(party, rs_json_format("no answer in %s", rs_human_duration(timeout).text));

	/* A step that stalls is sounded at once, and a healthy party after its steps. */
	if (!party->sounding_began &&
	    (party->step == SOUNDING ||
	     (party->step != QUEUED && now > party->began + timeout / 4))) {
		party->sounding_began = now;
		rs_sounding_start(party->sounding);
	}
	sounds = rs_sounding_advance(party->sounding, &check->echo, now);
	/* A firewall may let no UDP through. */
	if (party->step != SOUNDING ||
	    (sounds && now < party->sounding_began + timeout / (party->sounding->answered ? 1 : 5)))
		return;
	rs_sounding_report(party->sounding, party->result);
	check->admitted -= party->admitted;
	party->step = DONE;
}

static void note_paths(struct check *check)
{
	const char *wanted =
		check->attr->link == RS_LINK_AUTO ? NULL : rs_link_name(check->attr->link);
	size_t count;
	struct fi_ripstop_path *paths = rs_station_paths(&check->station, &count);

	for (size_t i = 0; i < check->attr->party_count; i++) {
		struct party *party = &check->parties[i];
		char *links = party->calls ? rs_station_links(paths, count, party->address) : NULL;

		if (!links)
			continue;
		if (!wanted) {
			json_object_set_new(party->result, "links", rs_json_text(links));
		} else if (strcmp(links, wanted) != 0) {
			json_object_set_new(party->result, "step", json_string("contact"));
			json_object_set_new(party->result, "error",
					    rs_json_format("the data went by %s instead", links));
		}
		free(links);
		for (size_t j = 0; j < count; j++)
			if (paths[j].peer == party->address && paths[j].failovers)
				json_object_set_new(party->result, "failovers",
						    rs_json_known(paths[j].failovers));
	}
	free(paths);
}

static void meet(struct check *check, const json_t *parties, json_t *results)
{
	for (size_t i = 0; i < check->attr->party_count; i++) {
		const json_t *item = json_array_get(parties, i);
		const json_t *card = json_object_get(item, "card");
		struct party *party = &check->parties[i];

		*party = (struct party){
			.id = rs_json_get_number(item, "id"),
			.key = rs_json_get_number(card, "key"),
			.base = rs_json_get_number(card, "base"),
			.calls = card && rs_json_get_flag(item, "calls"),
			.slot = check->station.memory + i * check->attr->plan.size,
			.sounding = &check->soundings[i],
			.step = DONE,
			.result = json_object(),
		};
		json_array_append_new(results, party->result);
		if (!card)
			continue;
		party->address = rs_station_insert(&check->station, card);
		if (check->echo.fd >= 0)
			rs_sounding_init(party->sounding, i, card,
					 rs_json_get_text(item, "address"),
					 rs_json_get_number(item, "mtu"));
		if (party->calls)
			begin(check, party, CONTACT);
		else
			await_request(check, party);
	}
}

/* Spins for as long as a fast answer takes, and then sleeps: many workers share the processors. */
static void serve(struct check *check, uint64_t *last_busy)
{
	struct pollfd readable[] = { { .fd = check->echo.fd, .events = POLLIN },
				     { .fd = check->station.wait_fd, .events = POLLIN } };
	struct fid *queue = &check->station.cq->fid;
	bool busy = take_completions(check);

	busy |= rs_echo_serve(&check->echo, check->soundings, check->attr->party_count);
	if (busy)
		*last_busy = rs_clock_now();
	else if (rs_clock_now() > *last_busy + SPIN_TIME &&
		 !fi_trywait(check->station.fabric, &queue, 1))
		poll(readable, rs_count_of(readable), SLEEP_MS);
}

static void run(struct check *check, struct rs_stream *parent)
{
	uint64_t last_busy = 0, last_told = rs_clock_now();

	for (size_t busy = 1; busy;) {
		uint64_t now = rs_clock_now();
		json_int_t done = 0;

		busy = 0;
		for (size_t i = 0; i < check->attr->party_count; i++) {
			struct party *party = &check->parties[i];

			if (party->step != DONE)
				advance(check, party, now);
			busy += party->step != DONE;
			done += party->step == DONE && party->calls;
		}
		serve(check, &last_busy);
		if (now > last_told + RS_SECOND / 2) {
			rs_stream_send(parent, json_pack("{sI}", "done", done));
			last_told = now;
		}
	}
}

void rs_check_work(struct rs_stream *parent, void *context)
{
	const struct rs_check_attr *attr = context;
	struct rs_station_attr station = {
		.provider = RS_PROVIDER_NAME,
		.link = attr->link,
		.end = attr->end,
		.caps = FI_TAGGED | FI_RMA,
		.sleeps = true,
		.memory_size = attr->party_count * attr->plan.size,
	};
	struct check check = { .attr = attr, .echo.fd = -1 };
	json_t *card, *parties, *results = json_array();

	/* No firewall is in the way, and a narrow range must be left to the trial of a job. */
	if (attr->within_host && attr->link != RS_LINK_AUTO)
		setenv("FI_RIPSTOP_PORTS", "any", 1);
	if (!rs_station_open(&check.station, &station))
		rs_fail(RS_EXIT_FAILED, "libfabric does not offer Ripstop: see `ripstop doctor`");
	if (attr->end)
		rs_echo_open(&check.echo, &attr->end->subnet.ip,
			     attr->shares_subnet ? attr->end->interface : NULL);
	card = rs_station_card(&check.station);
	rs_echo_add_to_card(&check.echo, card);
	rs_stream_send(parent, card);
	parties = rs_stream_receive(parent, RS_NEVER);
	if (!parties)
		return;

	check.parties = rs_allocate(attr->party_count, sizeof(*check.parties));
	check.soundings = rs_allocate(attr->party_count, sizeof(*check.soundings));
	meet(&check, parties, results);
	run(&check, parent);
	note_paths(&check);
	rs_stream_send(parent, json_pack("{so}", "results", results));
	for (uint64_t last_busy = 0;;)
		serve(&check, &last_busy);
}
