/* model.c: random operations, sizes and keys, against a plain reference. */
#include <inttypes.h>
#include <sys/random.h>

#include "rig/rig.h"

#define MEMORY (512 * RS_KIB)
#define GRANTS 12
#define BATCH 8
#define QUEUE 24

/* A region or a window, as the reference knows it. A closed one keeps its stale key. */
struct grant {
	struct fid_mr *mr;
	struct grant *parent;
	bool valid;
	uint64_t key, access;
	size_t start, size;
};

/* A message that no receive has matched, or a receive that no message has. */
struct waiting {
	uint64_t tag, ignore;
	uint8_t *bytes;
	size_t size;
};

struct queue {
	struct waiting entries[QUEUE];
	size_t count;
};

struct side {
	struct rs_node *node;
	uint8_t *memory, *reference;
	struct grant grants[GRANTS];
	struct queue messages, receives; /* both at this side, as the receiver */
};

struct model {
	uint64_t state;
	struct side sides[2];
	size_t outcomes[FI_RIPSTOP_CAUSE_BAD_BUFFER + 1];
};

static size_t pick(struct model *model, size_t limit)
{
	return rs_random_below(&model->state, limit);
}

/* From 0 to @most, with each order of magnitude as likely as the next. */
static size_t pick_size(struct model *model, size_t most)
{
	size_t size = pick(model, (size_t)2 << pick(model, 19));

	return size % (most + 1);
}

static uint8_t *make_bytes(struct model *model, size_t size)
{
	uint8_t *bytes = malloc(size + 1);

	RS_REQUIRE(bytes);
	rs_bytes_fill(bytes, size, rs_random_next(&model->state));
	return bytes;
}

static struct grant *find_grant(struct side *side, uint64_t key)
{
	for (struct grant *grant = side->grants; grant < side->grants + GRANTS; grant++)
		if (grant->valid && grant->key == key)
			return grant;
	return NULL;
}

static void open_grant(struct model *model, struct side *side, struct grant *grant)
{
	const uint64_t rights[] = { RS_READ_WRITE, RS_READ_WRITE, FI_REMOTE_READ, FI_REMOTE_WRITE };
	struct grant *parent = &side->grants[pick(model, GRANTS)];
	struct grant made = { .valid = true, .access = rights[pick(model, RS_COUNT(rights))] };

	if (parent->mr && parent->valid && !parent->parent) {
		size_t offset = pick(model, parent->size / 2 + 1);

		made.parent = parent;
		made.start = parent->start + offset;
		made.size = 1 + pick(model, parent->size - offset);
		RS_RETURNS(made.access & ~parent->access ? -FI_EACCES : 0,
			   rs_region_extension(side->node)
				   ->window_open(parent->mr, offset, made.size, made.access,
						 &made.mr, NULL));
		if (made.access & ~parent->access)
			return;
		made.key = fi_mr_key(made.mr);
	} else {
		/* Few keys, so that some collide and others come back. */
		made.key = pick(model, 16) << pick(model, 2) * 60;
		made.start = pick(model, MEMORY / 2);
		made.size = 1 + pick(model, MEMORY - made.start);
		RS_RETURNS(find_grant(side, made.key) ? -FI_ENOKEY : 0,
			   fi_mr_reg(side->node->domain, side->memory + made.start, made.size,
				     made.access, 0, made.key, 0, &made.mr, NULL));
		if (find_grant(side, made.key))
			return;
	}
	rs_node_own(side->node, &made.mr->fid);
	*grant = made;
}

static void close_grant(struct side *side, struct grant *grant)
{
	bool busy = false;

	for (size_t i = 0; i < GRANTS; i++)
		busy |= side->grants[i].mr && side->grants[i].parent == grant;
	RS_RETURNS(busy ? -FI_EBUSY : 0, rs_node_release(side->node, &grant->mr->fid));
	if (!busy) {
		grant->mr = NULL;
		grant->valid = false;
	}
}

static void change_a_grant(struct model *model, struct side *side)
{
	const struct fi_ripstop_ops_mr *ops = rs_region_extension(side->node);
	struct grant *grant = &side->grants[pick(model, GRANTS)];
	size_t choice = pick(model, 4);

	if (!grant->mr) {
		open_grant(model, side, grant);
	} else if (choice == 0) {
		close_grant(side, grant);
	} else if (choice == 1 && grant->valid) {
		RS_OK(ops->invalidate(grant->mr));
		grant->valid = false;
	} else {
		RS_OK(ops->rekey(grant->mr, &grant->key));
		grant->valid = true;
	}
}

struct access {
	enum {
		READ,
		WRITE,
		INCREMENT
	} kind;
	struct rs_remote remote;
	size_t size;
	uint8_t *bytes, *expected; /* the local buffer, and what it must hold in the end */
	enum fi_ripstop_cause cause;
};

static enum fi_ripstop_cause judge(const struct grant *grant, const struct access *access)
{
	const uint64_t needs[] = { FI_REMOTE_READ, FI_REMOTE_WRITE, RS_READ_WRITE };
	uint64_t address = access->remote.address;

	if (!access->size)
		return FI_RIPSTOP_CAUSE_NONE;
	if (!grant)
		return FI_RIPSTOP_CAUSE_BAD_KEY;
	if (needs[access->kind] & ~grant->access)
		return FI_RIPSTOP_CAUSE_NO_RIGHT;
	if (address > grant->size || access->size > grant->size - address)
		return FI_RIPSTOP_CAUSE_OUT_OF_RANGE;
	if (access->kind == INCREMENT && (grant->start + address) % 8)
		return FI_RIPSTOP_CAUSE_MISALIGNED;
	return FI_RIPSTOP_CAUSE_NONE;
}

static struct access draw_access(struct model *model, struct side *target)
{
	struct grant *aim = &target->grants[pick(model, GRANTS)];
	struct access access = { .kind = pick(model, 3), .remote.key = aim->key };
	size_t twist = pick(model, 24);

	access.size = access.kind == INCREMENT ? 8 : pick_size(model, aim->size);
	if (access.size < aim->size)
		access.remote.address = pick(model, aim->size - access.size + 1);
	if (access.kind == INCREMENT && twist > 4)
		access.remote.address -= (aim->start + access.remote.address) % 8;
	if (twist == 0)
		access.remote.key ^= 1ULL << pick(model, 64);
	else if (twist == 1)
		access.remote.address = aim->size - access.size + pick(model, 2);
	else if (twist == 2)
		access.remote.address = -pick(model, access.size + 1);
	access.bytes = make_bytes(model, access.size);
	access.expected = make_bytes(model, access.size);
	memcpy(access.expected, access.bytes, access.size);
	return access;
}

static void apply_to_reference(struct side *target, struct access *access)
{
	struct grant *grant = find_grant(target, access->remote.key);
	uint8_t *place;

	access->cause = judge(grant, access);
	if (access->cause || !access->size || !grant)
		return;
	place = target->reference + grant->start + access->remote.address;
	if (access->kind == WRITE)
		memcpy(place, access->bytes, access->size);
	else
		memcpy(access->expected, place, access->size);
	if (access->kind == INCREMENT)
		++*(uint64_t *)place;
}

/* All are in flight together; the ordering bits make them act as if one followed the other. */
static void run_accesses(struct model *model, struct rs_node *node, struct side *target)
{
	size_t count = 1 + pick(model, BATCH);
	struct access batch[BATCH];

	for (struct access *access = batch; access < batch + count; access++) {
		*access = draw_access(model, target);
		apply_to_reference(target, access);
		if (access->kind == WRITE)
			rs_write(node, access->bytes, access->size, access->remote, 0);
		else if (access->kind == READ)
			rs_read(node, access->bytes, access->size, access->remote, 0);
		else
			rs_increment(node, (uint64_t *)access->bytes, access->remote);
	}
	for (struct access *access = batch; access < batch + count; access++) {
		rs_expect_error(node, access->bytes, access->cause);
		rs_bytes_expect(access->bytes, access->expected, access->size);
		model->outcomes[access->cause]++;
		free(access->bytes);
		free(access->expected);
	}
	rs_bytes_expect(target->memory, target->reference, MEMORY);
}

static struct waiting take(struct queue *queue, size_t index)
{
	struct waiting entry = queue->entries[index];

	queue->count--;
	memmove(&queue->entries[index], &queue->entries[index + 1],
		(queue->count - index) * sizeof(entry));
	return entry;
}

/* Returns the index of the oldest entry that goes with @other, or the queue's count. */
static size_t find_match(const struct queue *queue, const struct waiting *other)
{
	size_t i = 0;

	while (i < queue->count &&
	       (queue->entries[i].tag ^ other->tag) & ~(queue->entries[i].ignore | other->ignore))
		i++;
	return i;
}

static void expect_match(struct model *model, struct rs_node *from, struct rs_node *to,
			 struct waiting message, struct waiting receive)
{
	size_t placed = message.size < receive.size ? message.size : receive.size;
	enum fi_ripstop_cause cause = placed < message.size ? FI_RIPSTOP_CAUSE_TRUNCATED : 0;
	struct fi_cq_err_entry entry = rs_expect_error(to, receive.bytes, cause).entry;

	assert_int_equal(entry.tag, message.tag);
	assert_int_equal(entry.len, placed);
	assert_int_equal(entry.olen, message.size - placed);
	rs_bytes_expect(receive.bytes, message.bytes, placed);
	rs_bytes_expect_blank(receive.bytes + placed, receive.size - placed);
	rs_expect_done(from, message.bytes);
	model->outcomes[cause]++;
	free(message.bytes);
	free(receive.bytes);
}

/* With one sender, who matches whom does not depend on when the messages arrive. */
static void post_message_or_receive(struct model *model, struct rs_node *from, struct side *to,
				    bool sending)
{
	const uint64_t levels[] = { 0, 0, FI_DELIVERY_COMPLETE, FI_MATCH_COMPLETE };
	struct queue *own = sending ? &to->messages : &to->receives;
	struct queue *others = sending ? &to->receives : &to->messages;
	struct waiting entry = { .tag = pick(model, 8), .size = pick_size(model, MEMORY) };
	size_t match;

	if (own->count == QUEUE)
		return;
	if (!sending && pick(model, 4))
		entry.size = MEMORY / 4;
	entry.bytes = make_bytes(model, sending ? entry.size : 0);
	if (sending) {
		rs_send(from, entry.bytes, entry.size, entry.tag,
			levels[pick(model, RS_COUNT(levels))]);
	} else {
		entry.ignore = pick(model, 2) ? pick(model, 8) : 0;
		entry.bytes = realloc(entry.bytes, entry.size + 1);
		RS_REQUIRE(entry.bytes);
		memset(entry.bytes, RS_BLANK, entry.size);
		RS_POST(fi_trecv(to->node->ep, entry.bytes, entry.size, NULL,
				 pick(model, 2) ? to->node->peer : FI_ADDR_UNSPEC, entry.tag,
				 entry.ignore, entry.bytes));
	}
	match = find_match(others, &entry);
	if (match == others->count)
		own->entries[own->count++] = entry;
	else if (sending)
		expect_match(model, from, to->node, entry, take(others, match));
	else
		expect_match(model, from, to->node, take(others, match), entry);
}

static void cancel_a_receive(struct model *model, struct side *side)
{
	struct waiting receive = take(&side->receives, pick(model, side->receives.count));

	RS_OK(fi_cancel(&side->node->ep->fid, receive.bytes));
	rs_expect_error(side->node, receive.bytes, FI_RIPSTOP_CAUSE_CANCELED);
	model->outcomes[FI_RIPSTOP_CAUSE_CANCELED]++;
	free(receive.bytes);
}

static void discard_a_message(struct rs_node *from, struct side *to, uint64_t tag)
{
	size_t match = find_match(&to->messages, &(struct waiting){ .tag = tag });
	struct fi_context context;
	struct waiting message;

	if (match == to->messages.count) {
		rs_peek(to->node, tag, FI_DISCARD, &context);
		rs_expect_error(to->node, &context, FI_RIPSTOP_CAUSE_NO_MESSAGE);
		return;
	}
	message = take(&to->messages, match);
	assert_int_equal(rs_expect_arrival(to->node, tag).entry.len, message.size);
	rs_peek(to->node, tag, FI_DISCARD, &context);
	rs_expect_done(to->node, &context);
	rs_expect_done(from, message.bytes);
	free(message.bytes);
}

static void take_a_step(struct model *model)
{
	size_t turn = pick(model, 2), choice = pick(model, 16);
	struct rs_node *from = model->sides[turn].node;
	struct side *to = &model->sides[!turn];

	if (choice < 4)
		run_accesses(model, from, to);
	else if (choice < 6)
		change_a_grant(model, to);
	else if (choice < 14)
		post_message_or_receive(model, from, to, choice % 2);
	else if (choice == 14)
		discard_a_message(from, to, pick(model, 8));
	else if (to->receives.count)
		cancel_a_receive(model, to);
}

static void settle(struct model *model, struct rs_node *from, struct side *side)
{
	while (side->receives.count)
		cancel_a_receive(model, side);
	while (side->messages.count)
		discard_a_message(from, side, side->messages.entries[0].tag);
}

/* The quick form always takes the same way, and the long form a new one each time. */
static uint64_t choose_seed(void)
{
	const char *text = getenv("RIPSTOP_TEST_SEED");
	uint64_t seed = 1;
	char *end;

	if (text) {
		seed = strtoull(text, &end, 0);
		if (*end || end == text)
			rs_test_fail("RIPSTOP_TEST_SEED is \"%s\", which is no number", text);
	} else if (rs_test_scale(false, true)) {
		RS_RETURNS(sizeof(seed), getrandom(&seed, sizeof(seed), 0));
	}
	fprintf(stderr, "replay with RIPSTOP_TEST_SEED=%" PRIu64 "\n", seed);
	return seed;
}

static void run_model(void)
{
	const enum fi_ripstop_cause reached[] = {
		FI_RIPSTOP_CAUSE_NONE,	       FI_RIPSTOP_CAUSE_TRUNCATED,
		FI_RIPSTOP_CAUSE_CANCELED,     FI_RIPSTOP_CAUSE_BAD_KEY,
		FI_RIPSTOP_CAUSE_OUT_OF_RANGE, FI_RIPSTOP_CAUSE_NO_RIGHT,
		FI_RIPSTOP_CAUSE_MISALIGNED,
	};
	struct model model = { .state = choose_seed() };

	rs_node_open_pair(&model.sides[0].node, &model.sides[1].node,
			  RS_OPTIONS(.caps = RS_ONE_SIDED, .order = FI_ORDER_RAR | FI_ORDER_RAW |
								    FI_ORDER_WAR | FI_ORDER_WAW));
	for (struct side *side = model.sides; side < model.sides + 2; side++) {
		side->memory = rs_bytes_random(MEMORY);
		side->reference = rs_bytes_copy(side->memory, MEMORY);
	}
	for (size_t step = 0; step < rs_test_scale(4000, 200000); step++) {
		rs_test_note("in step %zu", step);
		take_a_step(&model);
	}
	for (size_t i = 0; i < 2; i++)
		settle(&model, model.sides[!i].node, &model.sides[i]);
	for (size_t i = 0; i < RS_COUNT(reached); i++)
		assert_true(model.outcomes[reached[i]] > 0);
}

RS_TEST_BULK(random_operations_agree_with_the_reference)
{
	run_model();
}

RS_TEST(random_operations_agree_when_little_may_arrive_unexpected)
{
	setenv("FI_RIPSTOP_UNEXPECTED_DATA", "16k", 1);
	run_model();
}
