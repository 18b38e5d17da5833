/* atomic.c: tests of the atomic operations, against the formulas of fi_atomic(3). */
#include "unit.h"

#include <complex.h>
#include <float.h>
#include <limits.h>
#include <math.h>
#include <pthread.h>
#include <rdma/fi_domain.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/cpu.h"
#include "mem/arithmetic.h"

#define DATATYPES (FI_UINT128 + 1)
#define LARGEST sizeof(long double complex)
#define ROUNDS 20000
#define MOST_ROUNDS 4000000 /* a float must hold the total exactly */
#define CONTENDERS 2

typedef unsigned __int128 bits;

static bool is_complex(unsigned int datatype)
{
	return datatype == FI_FLOAT_COMPLEX || datatype == FI_DOUBLE_COMPLEX ||
	       datatype == FI_LONG_DOUBLE_COMPLEX;
}

static bool is_integer(unsigned int datatype)
{
	return datatype <= FI_UINT64 || datatype >= FI_INT128;
}

static bool has_meaning(unsigned int datatype, unsigned int op)
{
	if (op == FI_BOR || op == FI_BAND || op == FI_BXOR || op == FI_MSWAP)
		return is_integer(datatype);
	if (op == FI_MIN || op == FI_MAX || (op >= FI_CSWAP_LE && op <= FI_CSWAP_GT))
		return !is_complex(datatype);
	return true;
}

static void valid_pairs_are_those_with_a_meaning(void **state)
{
	for (unsigned int datatype = 0; datatype < DATATYPES + 2; datatype++) {
		for (unsigned int op = 0; op < FI_MSWAP + 3; op++) {
			bool known =
				datatype < DATATYPES && op <= FI_MSWAP && has_meaning(datatype, op);

			assert_int_equal(rs_atomic_valid(RS_ATOMIC_PLAIN, datatype, op),
					 known && op < FI_CSWAP && op != FI_ATOMIC_READ);
			assert_int_equal(rs_atomic_valid(RS_ATOMIC_FETCH, datatype, op),
					 known && op < FI_CSWAP);
			assert_int_equal(rs_atomic_valid(RS_ATOMIC_COMPARE, datatype, op),
					 known && op >= FI_CSWAP);
		}
	}
}

static void numbers_out_of_range_are_invalid(void **state)
{
	static const unsigned int numbers[] = { 32, FI_VOID, UINT_MAX };

	for (size_t i = 0; i < rs_count_of(numbers); i++) {
		assert_int_equal(rs_atomic_size(numbers[i]) + rs_atomic_alignment(numbers[i]), 0);
		assert_false(rs_atomic_valid(numbers[i], FI_INT8, FI_SUM) ||
			     rs_atomic_valid(RS_ATOMIC_PLAIN, numbers[i], FI_SUM) ||
			     rs_atomic_valid(RS_ATOMIC_PLAIN, FI_INT8, numbers[i]));
	}
}

/* An element of any datatype, widened: an integer with its sign extended, or else a complex. */
struct number {
	bits whole;
	long double complex value;
};

struct c_type {
	size_t size;
	size_t alignment;
	struct number (*load)(const void *element);
	void (*store)(void *element, struct number number);
};

/* NOLINTBEGIN(bugprone-macro-parentheses,bugprone-signed-char-misuse): @type is declared */
#define C_TYPE(name, type, field)                                                      \
	static struct number load_##name(const void *element)                          \
	{                                                                              \
		type held;                                                             \
		memcpy(&held, element, sizeof(held));                                  \
		return (struct number){ .field = held };                               \
	}                                                                              \
	static void store_##name(void *element, struct number number)                  \
	{                                                                              \
		type held = (type)number.field;                                        \
		memcpy(element, &held, sizeof(held));                                  \
	}                                                                              \
	static const struct c_type name = { sizeof(type), _Alignof(type), load_##name, \
					    store_##name }

C_TYPE(i8, int8_t, whole);
C_TYPE(u8, uint8_t, whole);
C_TYPE(i16, int16_t, whole);
C_TYPE(u16, uint16_t, whole);
C_TYPE(i32, int32_t, whole);
C_TYPE(u32, uint32_t, whole);
C_TYPE(i64, int64_t, whole);
C_TYPE(u64, uint64_t, whole);
C_TYPE(i128, __int128, whole);
C_TYPE(u128, bits, whole);
C_TYPE(f, float, value);
C_TYPE(d, double, value);
C_TYPE(ld, long double, value);
C_TYPE(fc, float complex, value);
C_TYPE(dc, double complex, value);
C_TYPE(ldc, long double complex, value);
/* NOLINTEND(bugprone-macro-parentheses,bugprone-signed-char-misuse) */

/* In the order of enum fi_datatype. */
static const struct c_type *const c_types[DATATYPES] = { &i8,  &u8,  &i16,  &u16, &i32, &u32,
							 &i64, &u64, &f,    &d,	  &fc,	&dc,
							 &ld,  &ldc, &i128, &u128 };

static struct number small(int value)
{
	return (struct number){ (bits)value, value };
}

static bool equal(struct number a, struct number b)
{
	return a.whole == b.whole && a.value == b.value;
}

static bool less(unsigned int datatype, struct number a, struct number b)
{
	if (!is_integer(datatype))
		return creall(a.value) < creall(b.value);
	return datatype == FI_UINT128 ? a.whole < b.whole : (__int128)a.whole < (__int128)b.whole;
}

static struct number formula(unsigned int datatype, unsigned int op, struct number addr,
			     struct number buf, struct number compare)
{
	bool addr_true = !equal(addr, small(0)), buf_true = !equal(buf, small(0));
	bool below = less(datatype, compare, addr), above = less(datatype, addr, compare);
	bool same = equal(compare, addr);
	const struct number outcomes[] = {
		[FI_MIN] = less(datatype, buf, addr) ? buf : addr,
		[FI_MAX] = less(datatype, addr, buf) ? buf : addr,
		[FI_SUM] = { addr.whole + buf.whole, addr.value + buf.value },
		[FI_PROD] = { addr.whole * buf.whole,
			      is_complex(datatype) ? addr.value * buf.value
						   : creall(addr.value) * creall(buf.value) },
		[FI_LOR] = small(addr_true || buf_true),
		[FI_LAND] = small(addr_true && buf_true),
		[FI_BOR] = { .whole = addr.whole | buf.whole },
		[FI_BAND] = { .whole = addr.whole & buf.whole },
		[FI_LXOR] = small(addr_true != buf_true),
		[FI_BXOR] = { .whole = addr.whole ^ buf.whole },
		[FI_ATOMIC_READ] = addr,
		[FI_ATOMIC_WRITE] = buf,
		[FI_CSWAP] = same ? buf : addr,
		[FI_CSWAP_NE] = same ? addr : buf,
		[FI_CSWAP_LE] = below || same ? buf : addr,
		[FI_CSWAP_LT] = below ? buf : addr,
		[FI_CSWAP_GE] = above || same ? buf : addr,
		[FI_CSWAP_GT] = above ? buf : addr,
		[FI_MSWAP] = { .whole = (buf.whole & compare.whole) |
					(addr.whole & ~compare.whole) },
	};

	return outcomes[op];
}

#define SAMPLES 7
#define COMBINATIONS (SAMPLES * SAMPLES * SAMPLES)

/* The floating ones are exact in a float, and so are their sums and products. */
static struct number sample(unsigned int datatype, size_t which)
{
	bits top_bit = (bits)1 << (8 * rs_min(c_types[datatype]->size, sizeof(bits)) - 1);
	const struct number samples[SAMPLES] = {
		small(0),
		small(1),
		small(-1),
		{ top_bit, -0.0L },
		{ top_bit - 1, 2.5 - 3 * I },
		{ ~(bits)0 / 3, 4 * I },
		{ 0x1234, is_complex(datatype) ? 2.5 + I : NAN },
	};

	return samples[which % SAMPLES];
}

/* One call, on every combination of samples, with the target @shift bytes off its alignment. */
static void check_against_formula(unsigned int datatype, unsigned int op, size_t shift)
{
	static _Alignas(32) char buffers[5][(COMBINATIONS + 2) * LARGEST];
	char *target = buffers[0] + shift, *before = buffers[1] + shift;
	char *operand = buffers[2] + 1, *compare = buffers[3] + 3, *result = buffers[4] + 5;
	const struct c_type *type = c_types[datatype];
	size_t length = COMBINATIONS * type->size;

	memset(buffers, 0x5a, sizeof(buffers));
	for (size_t i = 0; i < COMBINATIONS; i++) {
		type->store(target + i * type->size, sample(datatype, i));
		type->store(operand + i * type->size, sample(datatype, i / SAMPLES));
		type->store(compare + i * type->size, sample(datatype, i / SAMPLES / SAMPLES));
	}
	memcpy(before, target, length);
	rs_atomic_apply(datatype, op, target, op == FI_ATOMIC_READ ? NULL : operand,
			op >= FI_CSWAP ? compare : NULL, result, COMBINATIONS);
	assert_memory_equal(result, before, length + LARGEST);
	assert_memory_equal(target + length, before + length, LARGEST);
	for (size_t at = 0; at < length; at += type->size) {
		struct number got = type->load(target + at), wanted;
		char narrowed[LARGEST];

		type->store(narrowed, formula(datatype, op, type->load(before + at),
					      type->load(operand + at), type->load(compare + at)));
		wanted = type->load(narrowed);
		if (!equal(got, wanted) &&
		    !(isnan(creall(got.value)) && isnan(creall(wanted.value))))
			fail_msg("datatype %u, op %u, shift %zu: element %zu is wrong", datatype,
				 op, shift, at / type->size);
	}
}

static void every_operation_follows_its_formula_on_every_datatype(void **state)
{
	for (unsigned int datatype = 0; datatype < DATATYPES; datatype++) {
		assert_int_equal(rs_atomic_size(datatype), c_types[datatype]->size);
		assert_int_equal(rs_atomic_alignment(datatype), c_types[datatype]->alignment);
		for (unsigned int op = 0; op <= FI_MSWAP; op++)
			for (size_t shift = 0; shift < 2 && has_meaning(datatype, op); shift++)
				check_against_formula(datatype, op, shift);
	}
}

static void result_may_share_a_buffer_with_the_inputs(void **state)
{
	uint32_t target = 5, operand = 9, both = 5;

	rs_atomic_apply(FI_UINT32, FI_CSWAP, &target, &operand, &both, &both, 1);
	assert_true(target == 9 && both == 5);
	rs_atomic_apply(FI_UINT32, FI_SUM, &target, &both, NULL, &both, 1);
	assert_true(target == 14 && both == 9);
}

static void long_double_is_compared_by_value_and_leaks_nothing_in_its_padding(void **state)
{
	unsigned char target[sizeof(long double)], compare[sizeof(long double)];
	const size_t used = LDBL_MANT_DIG == 64 ? 10 : sizeof(long double);
	const long double one = 1, two = 2;

	memset(target, 0xaa, sizeof(target));
	memset(compare, 0xbb, sizeof(compare));
	memcpy(target, &one, used);
	memcpy(compare, &two, used);
	rs_atomic_apply(FI_LONG_DOUBLE, FI_SUM, target, &one, NULL, NULL, 1);
	for (size_t i = used; i < sizeof(target); i++)
		assert_true(target[i] == 0xaa || target[i] == 0);
	rs_atomic_apply(FI_LONG_DOUBLE, FI_CSWAP, target, &one, compare, NULL, 1);
	assert_memory_equal(target, &one, used);
}

static char *map_page(int protection)
{
	char *page = mmap(NULL, 4096, protection, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	assert_ptr_not_equal(page, MAP_FAILED);
	return page;
}

static void read_and_failed_compare_work_on_read_only_memory(void **state)
{
	char *zeros = map_page(PROT_READ);

	for (unsigned int datatype = 0; datatype < DATATYPES; datatype++) {
		char one[LARGEST], fetched[LARGEST], compared[LARGEST];

		c_types[datatype]->store(one, small(1));
		rs_atomic_apply(datatype, FI_ATOMIC_READ, zeros, NULL, NULL, fetched, 1);
		rs_atomic_apply(datatype, FI_CSWAP, zeros, one, one, compared, 1);
		assert_memory_equal(fetched, zeros, c_types[datatype]->size);
		assert_memory_equal(compared, zeros, c_types[datatype]->size);
	}
}

struct contest {
	unsigned int datatype;
	char *counter;
	atomic_int started;
	atomic_int satisfied;
	atomic_int total;
};

/* Left to the scheduler, work this short tends to stay on one core. */
static void move_to_core(int place)
{
	cpu_set_t allowed, chosen;

	if (sched_getaffinity(0, sizeof(allowed), &allowed))
		return;
	place %= CPU_COUNT(&allowed);
	CPU_ZERO(&chosen);
	for (int core = 0; core < CPU_SETSIZE; core++)
		if (CPU_ISSET(core, &allowed) && !place--)
			CPU_SET(core, &chosen);
	sched_setaffinity(0, sizeof(chosen), &chosen);
}

/* Each goes on until all have done their share, so that they overlap however late one starts. */
static void *count_up(void *argument)
{
	struct contest *contest = argument;
	char one[LARGEST];
	int rounds = 0;

	c_types[contest->datatype]->store(one, small(1));
	move_to_core(contest->started++);
	while (contest->satisfied < CONTENDERS && rounds < MOST_ROUNDS) {
		rs_atomic_apply(contest->datatype, FI_SUM, contest->counter, one, NULL, NULL, 1);
		if (++rounds == ROUNDS)
			contest->satisfied++;
	}
	contest->total += rounds;
	return NULL;
}

static void contend_in_threads(struct contest *contest)
{
	pthread_t threads[CONTENDERS];

	for (int i = 0; i < CONTENDERS; i++)
		assert_int_equal(pthread_create(&threads[i], NULL, count_up, contest), 0);
	for (int i = 0; i < CONTENDERS; i++)
		assert_int_equal(pthread_join(threads[i], NULL), 0);
}

static void contend_in_processes(struct contest *contest)
{
	int status = -1;

	for (int i = 0; i < CONTENDERS; i++) {
		pid_t child = fork();

		assert_true(child >= 0);
		if (!child)
			_exit(count_up(contest) != NULL);
	}
	for (int i = 0; i < CONTENDERS; i++)
		assert_true(wait(&status) > 0 && status == 0);
}

static void assert_no_update_is_lost(void (*contend)(struct contest *), unsigned int datatype,
				     size_t shift)
{
	struct contest *contest = (void *)map_page(PROT_READ | PROT_WRITE);
	const struct c_type *type = c_types[datatype];
	char total[LARGEST];

	contest->datatype = datatype;
	contest->counter = (char *)contest + 1024 + shift;
	contend(contest);
	type->store(total, small(contest->total));
	if (!equal(type->load(contest->counter), type->load(total)))
		fail_msg("datatype %u, shift %zu: an update was lost", datatype, shift);
}

static void threads_lose_no_update_whatever_the_alignment(void **state)
{
	for (unsigned int datatype = 0; datatype < DATATYPES; datatype++)
		for (size_t shift = 0; shift <= 4; shift += 4)
			assert_no_update_is_lost(contend_in_threads, datatype, shift);
}

static void processes_lose_no_update_of_what_the_processor_can_swap(void **state)
{
	size_t widest = RS_X86_HAS(AVX) ? 16 : 8;

	for (unsigned int datatype = 0; datatype < DATATYPES; datatype++)
		if (c_types[datatype]->size <= widest)
			assert_no_update_is_lost(contend_in_processes, datatype, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(valid_pairs_are_those_with_a_meaning),
		cmocka_unit_test(numbers_out_of_range_are_invalid),
		cmocka_unit_test(every_operation_follows_its_formula_on_every_datatype),
		cmocka_unit_test(result_may_share_a_buffer_with_the_inputs),
		cmocka_unit_test(long_double_is_compared_by_value_and_leaks_nothing_in_its_padding),
		cmocka_unit_test(read_and_failed_compare_work_on_read_only_memory),
		cmocka_unit_test(threads_lose_no_update_whatever_the_alignment),
		cmocka_unit_test(processes_lose_no_update_of_what_the_processor_can_swap),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
