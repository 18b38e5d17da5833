/* arithmetic.c: each operation written once, over a little arithmetic for each datatype. */
#include "mem/arithmetic.h"

#include <rdma/fi_domain.h>

#include "mem/cell.h"

/* The name, the C type, its family, and a type in which sums and products cannot be undefined. */
#define DATATYPES(X)                                                 \
	X(INT8, int8_t, INTEGER, uint32_t)                           \
	X(UINT8, uint8_t, INTEGER, uint32_t)                         \
	X(INT16, int16_t, INTEGER, uint32_t)                         \
	X(UINT16, uint16_t, INTEGER, uint32_t)                       \
	X(INT32, int32_t, INTEGER, uint32_t)                         \
	X(UINT32, uint32_t, INTEGER, uint32_t)                       \
	X(INT64, int64_t, INTEGER, uint64_t)                         \
	X(UINT64, uint64_t, INTEGER, uint64_t)                       \
	X(INT128, __int128, INTEGER, unsigned __int128)              \
	X(UINT128, unsigned __int128, INTEGER, unsigned __int128)    \
	X(FLOAT, float, REAL, float)                                 \
	X(DOUBLE, double, REAL, double)                              \
	X(LONG_DOUBLE, long double, REAL, long double)               \
	X(FLOAT_COMPLEX, float _Complex, COMPLEX, float _Complex)    \
	X(DOUBLE_COMPLEX, double _Complex, COMPLEX, double _Complex) \
	X(LONG_DOUBLE_COMPLEX, long double _Complex, COMPLEX, long double _Complex)

/* Each family has all the operations of those before it. */
enum family {
	COMPLEX,
	REAL,
	INTEGER
};

/* NOLINTBEGIN(bugprone-macro-parentheses): @type and @wide are declared, not evaluated */
#define MEMBER(name, type, family, wide) type as_##name;

union value {
	unsigned char bytes[sizeof(long double _Complex)];
	DATATYPES(MEMBER)
};

#define LESS_INTEGER(a, b) ((a) < (b))
#define LESS_REAL(a, b) __builtin_isless(a, b)
#define LESS_COMPLEX(a, b) false

#define ARITHMETIC(name, type, family, wide)                                        \
	static inline bool equal_##name(const union value *a, const union value *b) \
	{                                                                           \
		return a->as_##name == b->as_##name;                                \
	}                                                                           \
	static inline bool less_##name(const union value *a, const union value *b)  \
	{                                                                           \
		return LESS_##family(a->as_##name, b->as_##name);                   \
	}                                                                           \
	static inline void add_##name(union value *a, const union value *b)         \
	{                                                                           \
		a->as_##name = (type)((wide)a->as_##name + (wide)b->as_##name);     \
	}                                                                           \
	static inline void multiply_##name(union value *a, const union value *b)    \
	{                                                                           \
		a->as_##name = (type)((wide)a->as_##name * (wide)b->as_##name);     \
	}                                                                           \
	static inline void set_##name(union value *a, bool truth)                   \
	{                                                                           \
		a->as_##name = truth;                                               \
	}
/* NOLINTEND(bugprone-macro-parentheses) */

DATATYPES(ARITHMETIC)

struct datatype {
	size_t size;
	size_t alignment;
	enum family family;
	bool (*equal)(const union value *a, const union value *b);
	bool (*less)(const union value *a, const union value *b);
	void (*add)(union value *a, const union value *b);
	void (*multiply)(union value *a, const union value *b);
	void (*set)(union value *a, bool truth);
};

#define ROW(name, type, family, wide)                                                \
	[FI_##name] = { sizeof(type), _Alignof(type), family,	       equal_##name, \
			less_##name,  add_##name,     multiply_##name, set_##name },

static const struct datatype datatypes[] = { DATATYPES(ROW) };

#define UPDATE (1U << RS_ATOMIC_PLAIN | 1U << RS_ATOMIC_FETCH)
#define FETCH (1U << RS_ATOMIC_FETCH)
#define COMPARE (1U << RS_ATOMIC_COMPARE)

static const struct {
	unsigned int kinds;
	enum family family; /* the first that has it */
} operations[] = {
	[FI_MIN] = { UPDATE, REAL },	       [FI_MAX] = { UPDATE, REAL },
	[FI_SUM] = { UPDATE, COMPLEX },	       [FI_PROD] = { UPDATE, COMPLEX },
	[FI_LOR] = { UPDATE, COMPLEX },	       [FI_LAND] = { UPDATE, COMPLEX },
	[FI_LXOR] = { UPDATE, COMPLEX },       [FI_BOR] = { UPDATE, INTEGER },
	[FI_BAND] = { UPDATE, INTEGER },       [FI_BXOR] = { UPDATE, INTEGER },
	[FI_ATOMIC_READ] = { FETCH, COMPLEX }, [FI_ATOMIC_WRITE] = { UPDATE, COMPLEX },
	[FI_CSWAP] = { COMPARE, COMPLEX },     [FI_CSWAP_NE] = { COMPARE, COMPLEX },
	[FI_CSWAP_LE] = { COMPARE, REAL },     [FI_CSWAP_LT] = { COMPARE, REAL },
	[FI_CSWAP_GE] = { COMPARE, REAL },     [FI_CSWAP_GT] = { COMPARE, REAL },
	[FI_MSWAP] = { COMPARE, INTEGER },
};

size_t rs_atomic_size(unsigned int datatype)
{
	return datatype < rs_count_of(datatypes) ? datatypes[datatype].size : 0;
}

size_t rs_atomic_alignment(unsigned int datatype)
{
	return datatype < rs_count_of(datatypes) ? datatypes[datatype].alignment : 0;
}

bool rs_atomic_valid(enum rs_atomic_kind kind, unsigned int datatype, unsigned int op)
{
	if ((unsigned int)kind > RS_ATOMIC_COMPARE || !rs_atomic_size(datatype) ||
	    op >= rs_count_of(operations))
		return false;
	return (operations[op].kinds & 1U << kind) &&
	       datatypes[datatype].family >= operations[op].family;
}

/* Whether @op writes to an element that holds @old. */
RS_INLINE bool writes(const struct datatype *type, unsigned int op, const union value *old,
		      const union value *operand, const union value *compare)
{
	switch (op) {
	case FI_ATOMIC_READ:
		return false;
	case FI_MIN:
		return type->less(operand, old);
	case FI_MAX:
		return type->less(old, operand);
	case FI_CSWAP:
		return type->equal(compare, old);
	case FI_CSWAP_NE:
		return !type->equal(compare, old);
	case FI_CSWAP_LE:
		return type->less(compare, old) || type->equal(compare, old);
	case FI_CSWAP_LT:
		return type->less(compare, old);
	case FI_CSWAP_GE:
		return type->less(old, compare) || type->equal(compare, old);
	case FI_CSWAP_GT:
		return type->less(old, compare);
	default:
		return true;
	}
}

RS_INLINE bool is_true(const struct datatype *type, const union value *value)
{
	static const union value zero;

	return !type->equal(value, &zero);
}

RS_INLINE unsigned char combine_bits(unsigned int op, unsigned char old, unsigned char operand,
				     unsigned char mask)
{
	switch (op) {
	case FI_BOR:
		return old | operand;
	case FI_BAND:
		return old & operand;
	case FI_BXOR:
		return old ^ operand;
	default:
		return (operand & mask) | (old & ~mask);
	}
}

/* Turns @value into what @op writes in its place. */
RS_INLINE void combine(const struct datatype *type, unsigned int op, union value *value,
		       const union value *operand, const union value *compare)
{
	switch (op) {
	case FI_SUM:
		type->add(value, operand);
		break;
	case FI_PROD:
		type->multiply(value, operand);
		break;
	case FI_LOR:
		type->set(value, is_true(type, value) || is_true(type, operand));
		break;
	case FI_LAND:
		type->set(value, is_true(type, value) && is_true(type, operand));
		break;
	case FI_LXOR:
		type->set(value, is_true(type, value) != is_true(type, operand));
		break;
	case FI_BOR:
	case FI_BAND:
	case FI_BXOR:
	case FI_MSWAP:
		for (size_t i = 0; type->family == INTEGER && i < type->size; i++)
			value->bytes[i] = combine_bits(op, value->bytes[i], operand->bytes[i],
						       compare->bytes[i]);
		break;
	default:
		memcpy(value, operand, type->size);
	}
}

RS_INLINE void apply(const struct datatype *type, unsigned int op, char *target,
		     const char *operands, const char *compares, char *results, size_t count)
{
	const size_t size = type->size;

	for (size_t at = 0; at < count * size; at += size) {
		union value operand = { { 0 } }, compare = { { 0 } }, old, new;

		if (op != FI_ATOMIC_READ)
			memcpy(&operand, operands + at, size);
		if (operations[op].kinds == COMPARE)
			memcpy(&compare, compares + at, size);
		rs_cell_load(target + at, &old, size);
		while (writes(type, op, &old, &operand, &compare)) {
			memcpy(&new, &old, size);
			combine(type, op, &new, &operand, &compare);
			if (rs_cell_swap(target + at, &old, &new, size))
				break;
		}
		if (results)
			memcpy(results + at, &old, size);
	}
}

/* With a constant row, the compiler makes of apply() a loop for that type that calls nothing. */
#define CASE(name, type, family, wide)                                                     \
	case FI_##name:                                                                    \
		apply(&datatypes[FI_##name], op, target, operand, compare, result, count); \
		break;

void rs_atomic_apply(unsigned int datatype, unsigned int op, void *target, const void *operand,
		     const void *compare, void *result, size_t count)
{
	switch (datatype) {
		DATATYPES(CASE)
	}
}
