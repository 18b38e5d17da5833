/* atomic.c: every atomic operation on every datatype, against the formulas of fi_atomic(3). */
#include <complex.h>
#include <sys/mman.h>

#include "rig/rig.h"

#define MAX_ELEMENT sizeof(long double complex)

enum family {
	PLAIN,
	FETCH,
	COMPARE,
	FAMILIES
};
enum number {
	SIGNED,
	UNSIGNED,
	REAL,
	COMPLEX
};

static const struct type {
	size_t size;
	enum number number;
} types[] = {
	[FI_INT8] = { 1, SIGNED },
	[FI_UINT8] = { 1, UNSIGNED },
	[FI_INT16] = { 2, SIGNED },
	[FI_UINT16] = { 2, UNSIGNED },
	[FI_INT32] = { 4, SIGNED },
	[FI_UINT32] = { 4, UNSIGNED },
	[FI_INT64] = { 8, SIGNED },
	[FI_UINT64] = { 8, UNSIGNED },
	[FI_FLOAT] = { sizeof(float), REAL },
	[FI_DOUBLE] = { sizeof(double), REAL },
	[FI_FLOAT_COMPLEX] = { sizeof(float complex), COMPLEX },
	[FI_DOUBLE_COMPLEX] = { sizeof(double complex), COMPLEX },
	[FI_LONG_DOUBLE] = { sizeof(long double), REAL },
	[FI_LONG_DOUBLE_COMPLEX] = { sizeof(long double complex), COMPLEX },
	[FI_INT128] = { 16, SIGNED },
	[FI_UINT128] = { 16, UNSIGNED },
};

/* An element of any type, widened. Only the half that fits the type is set. */
struct value {
	unsigned __int128 bits;
	long double complex number;
};

static long double load_real(const uint8_t *at, size_t size)
{
	if (size == sizeof(float))
		return *(const float *)at;
	return size == sizeof(double) ? *(const double *)at : *(const long double *)at;
}

static void store_real(uint8_t *at, size_t size, long double real)
{
	if (size == sizeof(float))
		*(float *)at = (float)real;
	else if (size == sizeof(double))
		*(double *)at = (double)real;
	else
		*(long double *)at = real;
}

static struct value load(const struct type *type, const uint8_t *array, size_t index)
{
	const uint8_t *at = array + index * type->size;
	size_t half = type->size / 2;
	struct value value = { 0 };

	if (type->number == COMPLEX)
		value.number = load_real(at, half) + load_real(at + half, half) * I;
	else if (type->number == REAL)
		value.number = load_real(at, type->size);
	else
		memcpy(&value.bits, at, type->size);
	return value;
}

static void store(const struct type *type, uint8_t *array, size_t index, struct value value)
{
	size_t part = type->number == COMPLEX ? type->size / 2 : type->size;
	uint8_t *at = array + index * type->size;

	if (type->number < REAL)
		memcpy(at, &value.bits, type->size);
	else
		store_real(at, part, creall(value.number));
	if (type->number == COMPLEX)
		store_real(at + part, part, cimagl(value.number));
}

static bool equal(struct value x, struct value y)
{
	return x.bits == y.bits && x.number == y.number;
}

static bool less(const struct type *type, struct value x, struct value y)
{
	/* With the sign bit turned over, two's complement sorts as unsigned. */
	unsigned __int128 sign = (unsigned __int128)(type->number == SIGNED)
				 << (type->size * 8 - 1) % 128;

	if (type->number == REAL)
		return creall(x.number) < creall(y.number);
	return (x.bits ^ sign) < (y.bits ^ sign);
}

static struct value truth(const struct type *type, bool holds)
{
	return type->number < REAL ? (struct value){ .bits = holds }
				   : (struct value){ .number = holds };
}

static bool replaces(const struct type *type, enum fi_op op, struct value old, struct value operand,
		     struct value compare)
{
	bool same = equal(compare, old), below = less(type, compare, old);
	const bool table[FI_ATOMIC_OP_LAST] = {
		[FI_MIN] = less(type, operand, old),
		[FI_MAX] = less(type, old, operand),
		[FI_ATOMIC_WRITE] = true,
		[FI_CSWAP] = same,
		[FI_CSWAP_NE] = !same,
		[FI_CSWAP_LE] = below || same,
		[FI_CSWAP_LT] = below,
		[FI_CSWAP_GE] = !below,
		[FI_CSWAP_GT] = !below && !same,
	};

	return table[op];
}

static struct value apply(const struct type *type, enum fi_op op, struct value old,
			  struct value operand, struct value compare)
{
	bool x = !equal(old, (struct value){ 0 }), y = !equal(operand, (struct value){ 0 });

	switch (op) {
	case FI_SUM:
		return (struct value){ old.bits + operand.bits, old.number + operand.number };
	case FI_PROD:
		return (struct value){ old.bits * operand.bits, old.number * operand.number };
	case FI_LOR:
		return truth(type, x || y);
	case FI_LAND:
		return truth(type, x && y);
	case FI_LXOR:
		return truth(type, x != y);
	case FI_BOR:
		return (struct value){ .bits = old.bits | operand.bits };
	case FI_BAND:
		return (struct value){ .bits = old.bits & operand.bits };
	case FI_BXOR:
		return (struct value){ .bits = old.bits ^ operand.bits };
	case FI_MSWAP:
		return (struct value){ .bits = (operand.bits & compare.bits) |
					       (old.bits & ~compare.bits) };
	default:
		return replaces(type, op, old, operand, compare) ? operand : old;
	}
}

static bool is_defined(enum family family, const struct type *type, enum fi_op op)
{
	bool bitwise = op == FI_BOR || op == FI_BAND || op == FI_BXOR || op == FI_MSWAP;
	bool ordered = op == FI_MIN || op == FI_MAX || (op >= FI_CSWAP_LE && op <= FI_CSWAP_GT);

	if ((family == COMPARE) != (op >= FI_CSWAP) || (family == PLAIN && op == FI_ATOMIC_READ))
		return false;
	return !(bitwise && type->number >= REAL) && !(ordered && type->number == COMPLEX);
}

/* Often zero, often equal to another, and small enough for floating point to be exact. */
static uint8_t *draw_array(const struct type *type, size_t count, uint64_t *state)
{
	uint8_t *array = rs_bytes_blank(count * type->size);

	for (size_t i = 0; i < count; i++) {
		int small = (int)rs_random_below(state, 4) - 1;
		struct value value = { small, small * 1.5L + (int)rs_random_below(state, 2) * I };

		if (!rs_random_below(state, 3))
			rs_bytes_fill(&value.bits, sizeof(value.bits), rs_random_next(state));
		store(type, array, i, value);
	}
	return array;
}

struct call {
	enum family family;
	enum fi_datatype datatype;
	enum fi_op op;
	size_t count;
	uint8_t *operand, *compare, *result;
	struct rs_remote target;
};

static ssize_t post_simple(struct rs_node *node, struct call *it)
{
	uint64_t at = it->target.address, key = it->target.key;

	if (it->family == PLAIN)
		return fi_atomic(node->ep, it->operand, it->count, NULL, node->peer, at, key,
				 it->datatype, it->op, it);
	if (it->family == FETCH)
		return fi_fetch_atomic(node->ep, it->op == FI_ATOMIC_READ ? NULL : it->operand,
				       it->count, NULL, it->result, NULL, node->peer, at, key,
				       it->datatype, it->op, it);
	return fi_compare_atomic(node->ep, it->operand, it->count, NULL, it->compare, NULL,
				 it->result, NULL, node->peer, at, key, it->datatype, it->op, it);
}

/* Each of the lists is cut in two at another place. */
static ssize_t post_lists(struct rs_node *node, struct call *it, bool described)
{
	size_t size = types[it->datatype].size, count = it->count;
	uint64_t at = it->target.address, key = it->target.key;
	struct fi_ioc operand[] = { { it->operand, 1 }, { it->operand + size, count - 1 } };
	struct fi_ioc compare[] = { { it->compare, 2 }, { it->compare + 2 * size, count - 2 } };
	struct fi_ioc result[] = { { it->result, 3 }, { it->result + 3 * size, count - 3 } };
	struct fi_rma_ioc target[] = { { at, 4, key }, { at + 4 * size, count - 4, key } };
	struct fi_msg_atomic message = { operand, NULL,		2,	node->peer, target,
					 2,	  it->datatype, it->op, it,	    0 };
	struct fid_ep *ep = node->ep;

	if (it->family == PLAIN)
		return described ? fi_atomicmsg(ep, &message, 0)
				 : fi_atomicv(ep, operand, NULL, 2, node->peer, at, key,
					      it->datatype, it->op, it);
	if (it->family == FETCH)
		return described ? fi_fetch_atomicmsg(ep, &message, result, NULL, 2, 0)
				 : fi_fetch_atomicv(ep, operand, NULL, 2, result, NULL, 2,
						    node->peer, at, key, it->datatype, it->op, it);
	return described ? fi_compare_atomicmsg(ep, &message, compare, NULL, 2, result, NULL, 2, 0)
			 : fi_compare_atomicv(ep, operand, NULL, 2, compare, NULL, 2, result, NULL,
					      2, node->peer, at, key, it->datatype, it->op, it);
}

enum form {
	SIMPLE,
	VECTOR,
	DESCRIBED,
	FORMS
};

static void check_call(struct rs_node *a, struct rs_node *b, struct call call, enum form form)
{
	const struct type *type = &types[call.datatype];
	size_t size = call.count * type->size;
	uint64_t state = call.op + 32 * (call.datatype + 32 * call.count);
	uint8_t *old = draw_array(type, call.count, &state);
	struct rs_region region = rs_region_open(b, rs_bytes_copy(old, size), size, RS_READ_WRITE);

	call.operand = draw_array(type, call.count, &state);
	call.compare = draw_array(type, call.count, &state);
	call.result = rs_bytes_blank(size);
	call.target = region.start;
	RS_POST(form == SIMPLE ? post_simple(a, &call) : post_lists(a, &call, form == DESCRIBED));
	assert_int_equal(rs_expect_done(a, &call).entry.flags,
			 FI_ATOMIC | (call.family == PLAIN ? FI_WRITE : FI_READ));
	for (size_t i = 0; i < call.count; i++) {
		_Alignas(MAX_ELEMENT) uint8_t narrowed[MAX_ELEMENT];

		store(type, narrowed, 0,
		      apply(type, call.op, load(type, old, i), load(type, call.operand, i),
			    load(type, call.compare, i)));
		if (!equal(load(type, region.bytes, i), load(type, narrowed, 0)))
			rs_test_fail("element %zu of the target is wrong", i);
		if (call.family != PLAIN && !equal(load(type, call.result, i), load(type, old, i)))
			rs_test_fail("element %zu of the result is wrong", i);
	}
	RS_OK(rs_node_release(b, &region.mr->fid));
}

/* Asks in both ways, which must agree. Returns the largest count, or 0 if it is not offered. */
static size_t count_limit(struct rs_node *node, const struct call *call)
{
	const uint64_t flags[FAMILIES] = { 0, FI_FETCH_ATOMIC, FI_COMPARE_ATOMIC };
	int (*const valid[FAMILIES])(struct fid_ep *, enum fi_datatype, enum fi_op,
				     size_t *) = { fi_atomicvalid, fi_fetch_atomicvalid,
						   fi_compare_atomicvalid };
	int expected =
		is_defined(call->family, &types[call->datatype], call->op) ? 0 : -FI_EOPNOTSUPP;
	struct fi_atomic_attr attr;
	size_t count;

	rs_test_note("family %d, datatype %d, operation %d", call->family, call->datatype,
		     call->op);
	RS_RETURNS(expected, valid[call->family](node->ep, call->datatype, call->op, &count));
	RS_RETURNS(expected, fi_query_atomic(node->domain, call->datatype, call->op, &attr,
					     flags[call->family]));
	if (expected)
		return 0;
	assert_int_equal(attr.size, types[call->datatype].size);
	assert_int_equal(attr.count, count);
	RS_REQUIRE(count > 4);
	return count;
}

static void check_everything(struct rs_node *a, struct rs_node *b)
{
	for (size_t i = 0; i < FAMILIES * RS_COUNT(types) * FI_ATOMIC_OP_LAST; i++) {
		struct call call = { .family = i % FAMILIES,
				     .datatype = i / FAMILIES % RS_COUNT(types),
				     .op = i / FAMILIES / RS_COUNT(types),
				     .count = 1 };
		size_t limit = count_limit(a, &call);

		if (!limit)
			continue;
		check_call(a, b, call, SIMPLE);
		call.count = limit < 64 ? limit : 64;
		for (enum form form = SIMPLE; form < FORMS; form++)
			check_call(a, b, call, form);
	}
}

RS_TEST(every_operation_on_every_datatype_follows_its_formula)
{
	RS_PAIR(a, b, .caps = FI_ATOMIC);

	check_everything(a, b);
}

RS_TEST_ONCE(every_operation_works_on_ones_own_memory)
{
	struct rs_node *node = RS_NODE(.caps = FI_ATOMIC);

	rs_node_insert(node, node);
	check_everything(node, node);
}

RS_TEST(largest_count_is_taken_and_one_more_is_not)
{
	const enum fi_op ops[FAMILIES] = { FI_SUM, FI_PROD, FI_CSWAP };
	RS_PAIR(a, b, .caps = FI_ATOMIC, .type = FI_EP_MSG);

	for (size_t i = 0; i < FAMILIES * RS_COUNT(types); i++) {
		struct call call = { .family = i % FAMILIES, .datatype = i / FAMILIES };

		call.op = ops[call.family];
		call.count = count_limit(a, &call);
		check_call(a, b, call, SIMPLE);
		call.count++;
		call.operand = call.compare = call.result =
			rs_bytes_blank(call.count * MAX_ELEMENT);
		RS_RETURNS(-FI_EMSGSIZE, post_simple(a, &call));
	}
}

RS_TEST_ONCE(operation_that_has_no_meaning_is_refused)
{
	RS_PAIR(a, b, .caps = FI_ATOMIC);
	struct call call = { PLAIN, FI_DOUBLE, FI_BXOR, 1, .operand = rs_bytes_blank(8) };
	struct fi_atomic_attr attr;
	size_t count;

	RS_RETURNS(-FI_EOPNOTSUPP, post_simple(a, &call));
	RS_REQUIRE(fi_atomicvalid(a->ep, FI_VOID, FI_SUM, &count) < 0);
	RS_REQUIRE(fi_atomicvalid(a->ep, FI_INT32, FI_NOOP, &count) < 0);
	RS_REQUIRE(fi_query_atomic(a->domain, FI_INT32, FI_SUM, &attr,
				   FI_FETCH_ATOMIC | FI_COMPARE_ATOMIC) < 0);
}

RS_TEST(injected_atomics_apply_once_each_and_report_nothing)
{
	RS_PAIR(a, b, .caps = FI_ATOMIC, .order = FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAW);
	struct rs_region region = rs_region_open_blank(b, 8);
	uint64_t expected, before;

	memcpy(&expected, region.bytes, 8);
	/* Sums and products do not commute, so this shows their order too. */
	for (uint64_t operand = 1; operand < 2000; operand += 2) {
		enum fi_op op = operand & 2 ? FI_PROD : FI_SUM;

		RS_POST(fi_inject_atomic(a->ep, &operand, 1, a->peer, 0, region.start.key,
					 FI_UINT64, op));
		expected = op == FI_SUM ? expected + operand : expected * operand;
	}
	rs_increment(a, &before, region.start);
	rs_expect_done(a, &before);
	assert_int_equal(before, expected);
}

RS_TEST(refused_atomic_names_the_check_and_changes_nothing)
{
	const struct {
		enum family family;
		enum fi_op op;
		uint64_t access, offset, key_error;
		enum fi_ripstop_cause cause;
	} cases[] = {
		{ PLAIN, FI_SUM, RS_READ_WRITE, 4, 0, FI_RIPSTOP_CAUSE_MISALIGNED },
		{ COMPARE, FI_CSWAP_NE, RS_READ_WRITE, 1, 0, FI_RIPSTOP_CAUSE_MISALIGNED },
		{ FETCH, FI_SUM, RS_READ_WRITE, 56, 0, FI_RIPSTOP_CAUSE_OUT_OF_RANGE },
		{ PLAIN, FI_SUM, RS_READ_WRITE, -8, 0, FI_RIPSTOP_CAUSE_OUT_OF_RANGE },
		{ FETCH, FI_SUM, RS_READ_WRITE, 0, 1, FI_RIPSTOP_CAUSE_BAD_KEY },
		{ PLAIN, FI_SUM, FI_REMOTE_READ, 0, 0, FI_RIPSTOP_CAUSE_NO_RIGHT },
		{ FETCH, FI_SUM, FI_REMOTE_READ, 0, 0, FI_RIPSTOP_CAUSE_NO_RIGHT },
		{ FETCH, FI_SUM, FI_REMOTE_WRITE, 0, 0, FI_RIPSTOP_CAUSE_NO_RIGHT },
		{ COMPARE, FI_CSWAP_NE, FI_REMOTE_READ, 0, 0, FI_RIPSTOP_CAUSE_NO_RIGHT },
		{ FETCH, FI_ATOMIC_READ, FI_REMOTE_WRITE, 0, 0, FI_RIPSTOP_CAUSE_NO_RIGHT },
		{ FETCH, FI_ATOMIC_READ, FI_REMOTE_READ, 48, 0, FI_RIPSTOP_CAUSE_NONE },
	};
	RS_PAIR(a, b, .caps = FI_ATOMIC);

	for (size_t i = 0; i < RS_COUNT(cases); i++) {
		uint8_t *old = rs_bytes_random(64), *blank = rs_bytes_blank(16);
		struct rs_region region =
			rs_region_open(b, rs_bytes_copy(old, 64), 64, cases[i].access);
		struct call call = { cases[i].family,	  FI_UINT64,
				     cases[i].op,	  2,
				     rs_bytes_random(16), rs_bytes_random(16),
				     rs_bytes_blank(16),  rs_region_at(&region, cases[i].offset) };

		rs_test_note("in case %zu", i);
		call.target.key += cases[i].key_error;
		RS_POST(post_simple(a, &call));
		rs_expect_error(a, &call, cases[i].cause);
		rs_bytes_expect(region.bytes, old, 64);
		rs_bytes_expect(call.result, cases[i].cause ? blank : old + 48, 16);
	}
}

#define INITIATORS 3
#define TICKETS 2000

/* How often each value was fetched, by any process. */
static uint8_t *tally;

static void draw_tickets(struct rs_node *node, struct rs_remote counter)
{
	uint64_t tickets[20];

	for (size_t drawn = 0; drawn < TICKETS; drawn += RS_COUNT(tickets)) {
		for (size_t i = 0; i < RS_COUNT(tickets); i++)
			rs_increment(node, &tickets[i], counter);
		for (size_t i = 0; i < RS_COUNT(tickets); i++) {
			rs_expect_done(node, &tickets[i]);
			RS_REQUIRE(tickets[i] < INITIATORS * TICKETS);
			__atomic_fetch_add(&tally[tickets[i]], 1, __ATOMIC_RELAXED);
		}
	}
}

static void draw_tickets_from_parent(struct rs_child *parent)
{
	struct rs_node *node = RS_NODE(.caps = FI_ATOMIC);
	struct rs_remote counter;

	rs_child_introduce(parent, node);
	rs_child_hear(parent, &counter, sizeof(counter));
	draw_tickets(node, counter);
}

RS_TEST_ONCE(atomics_from_different_links_and_processes_are_atomic_with_each_other)
{
	uint64_t *counter = memset(rs_bytes_blank(8), 0, 8);
	struct rs_child children[2];
	struct rs_region region;
	struct rs_node *node;

	tally = mmap(NULL, INITIATORS * TICKETS, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
		     -1, 0);
	RS_REQUIRE(tally != MAP_FAILED);
	for (size_t i = 0; i < 2; i++) {
		setenv("FI_RIPSTOP_LINKS", i ? "tcp" : "shm", 1);
		children[i] = rs_child_start(draw_tickets_from_parent);
	}
	unsetenv("FI_RIPSTOP_LINKS");
	node = RS_NODE(.caps = FI_ATOMIC);
	region = rs_region_open(node, counter, 8, RS_READ_WRITE);
	for (size_t i = 0; i < 2; i++)
		rs_child_introduce(&children[i], node);
	for (size_t i = 0; i < 2; i++)
		rs_child_tell(&children[i], &region.start, sizeof(region.start));
	RS_UNTIL(__atomic_load_n(counter, __ATOMIC_RELAXED));
	rs_node_insert(node, node);
	draw_tickets(node, region.start);
	for (size_t i = 0; i < 2; i++)
		rs_child_join(&children[i]);
	assert_int_equal(*counter, INITIATORS * TICKETS);
	assert_null(memchr(tally, 0, INITIATORS * TICKETS));
}
