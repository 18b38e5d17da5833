/* traffic.c: a message's tag says who sent it and which it is, and so what its bytes must be. */
#include "traffic.h"

#include "gauge.h"

#define ID_SHIFT 48
#define RECEIVES_PER_RANK 8
#define PATIENCE_SECONDS 90
#define PATTERN_STARTS 4093

struct receive {
	struct member *member;
	char *bytes;
};

/* One rank's part. */
struct member {
	struct fid_ep *endpoint;
	size_t rank;
	size_t sent, to_send;
	size_t posted, to_receive;
	uint8_t *seen; /* for each message that it is to receive */
	struct receive receives[RECEIVES_PER_RANK];
};

static char pattern[RS_TRAFFIC_LARGEST + PATTERN_STARTS];

static void make_pattern(void)
{
	static uint64_t state;

	if (state)
		return;
	for (size_t i = 0; i < sizeof(pattern); i++) {
		state = state * 6364136223846793005 + 1442695040888963407;
		pattern[i] = (char)(state >> 56);
	}
}

static const char *bytes_of(uint64_t tag, size_t receiver)
{
	return pattern + (tag + 61 * receiver) % PATTERN_STARTS;
}

static size_t width_of(struct rs_ranks ranks)
{
	return ranks.end - ranks.first;
}

static bool has(struct rs_ranks ranks, size_t rank)
{
	return rank >= ranks.first && rank < ranks.end;
}

static void post_receive(const struct rs_traffic *traffic, struct receive *receive)
{
	struct member *member = receive->member;

	if (member->posted == member->to_receive)
		return;
	member->posted++;
	RS_OK(fi_trecv(member->endpoint, receive->bytes, traffic->size, NULL, FI_ADDR_UNSPEC,
		       (uint64_t)traffic->id << ID_SHIFT, (UINT64_C(1) << ID_SHIFT) - 1, receive));
}

static void take_message(const struct rs_traffic *traffic, const struct fi_cq_tagged_entry *entry)
{
	uint64_t number = entry->tag ^ (uint64_t)traffic->id << ID_SHIFT;
	struct receive *receive = entry->op_context;
	struct member *member = receive->member;

	RS_REQUIRE(number < member->to_receive && !member->seen[number]++);
	RS_REQUIRE(entry->len == traffic->size);
	RS_REQUIRE(!memcmp(receive->bytes, bytes_of(entry->tag, member->rank), entry->len));
	post_receive(traffic, receive);
}

/* Returns false if it has more to send than the provider takes for now. */
static bool send_some(const struct rs_traffic *traffic, struct member *member)
{
	for (; member->sent < member->to_send; member->sent++) {
		size_t turn = member->rank + member->sent / traffic->count;
		size_t to = traffic->to.first + turn % width_of(traffic->to);
		uint64_t tag = (uint64_t)traffic->id << ID_SHIFT |
			       ((member->rank - traffic->from.first) * traffic->count +
				member->sent % traffic->count);
		ssize_t result = fi_tsend(member->endpoint, bytes_of(tag, to), traffic->size, NULL,
					  to, tag, NULL);

		if (result == -FI_EAGAIN)
			return false;
		RS_OK(result);
	}
	return true;
}

static void begin(const struct rs_traffic *traffic, struct member *member)
{
	if (has(traffic->from, member->rank))
		member->to_send = width_of(traffic->to) * traffic->count;
	if (!has(traffic->to, member->rank))
		return;
	member->to_receive = width_of(traffic->from) * traffic->count;
	member->seen = rs_require_memory(member->to_receive, 1);
	for (size_t i = 0; i < RECEIVES_PER_RANK && i < member->to_receive; i++) {
		member->receives[i] =
			(struct receive){ member, rs_require_memory(1, traffic->size) };
		post_receive(traffic, &member->receives[i]);
	}
}

static void await_completions(struct rs_party *party, const struct rs_traffic *traffic,
			      struct member *members, size_t left)
{
	double moved_at = rs_gauge_now();
	bool all_sent = false;

	while (left) {
		struct fi_cq_tagged_entry entries[256];
		size_t count;

		if (!all_sent) {
			all_sent = true;
			for (size_t i = 0; i < width_of(party->ranks); i++)
				all_sent &= send_some(traffic, &members[i]);
		}
		count = rs_party_read(party, entries, rs_count_of(entries), all_sent ? 200 : 10);
		for (size_t i = 0; i < count; i++) {
			if (entries[i].flags & FI_RECV)
				take_message(traffic, &entries[i]);
		}
		left -= count;
		if (count)
			moved_at = rs_gauge_now();
		else if (rs_gauge_now() - moved_at > PATIENCE_SECONDS)
			errx(EXIT_FAILURE, "ranks from %zu: %zu operations of traffic %u hang",
			     party->ranks.first, left, traffic->id);
		if (traffic->meanwhile)
			traffic->meanwhile();
	}
}

size_t rs_traffic_run(struct rs_party *party, const struct rs_traffic *traffic)
{
	size_t count = width_of(party->ranks), sends = 0, receives = 0;
	struct member *members = rs_require_memory(count, sizeof(*members));

	RS_REQUIRE(traffic->size <= RS_TRAFFIC_LARGEST);
	make_pattern();
	for (size_t i = 0; i < count; i++) {
		members[i].endpoint = party->endpoints[i];
		members[i].rank = party->ranks.first + i;
		begin(traffic, &members[i]);
		sends += members[i].to_send;
		receives += members[i].to_receive;
	}
	await_completions(party, traffic, members, sends + receives);
	for (size_t i = 0; i < count; i++) {
		for (size_t slot = 0; slot < RECEIVES_PER_RANK; slot++)
			free(members[i].receives[slot].bytes);
		free(members[i].seen);
	}
	free(members);
	return receives;
}
