/* arithmetic.h: the operations of fi_atomic(3), on local memory. */
#ifndef RS_MEM_ARITHMETIC_H
#define RS_MEM_ARITHMETIC_H

#include "base/compiler.h"

/* The family of calls: fi_atomic(), fi_fetch_atomic() or fi_compare_atomic(). */
enum rs_atomic_kind {
	RS_ATOMIC_PLAIN,
	RS_ATOMIC_FETCH,
	RS_ATOMIC_COMPARE
};

/* Of the C type that an enum fi_datatype names; 0 if @datatype is unknown. */
size_t rs_atomic_size(unsigned int datatype);
size_t rs_atomic_alignment(unsigned int datatype);

/* Whether @op belongs to @kind and has a meaning on @datatype. All three may be any number. */
bool rs_atomic_valid(enum rs_atomic_kind kind, unsigned int datatype, unsigned int op);

/*
 * Applies @op, which is valid for @datatype, to @count elements at @target, and stores what they
 * held in @result unless that is NULL. @operand and @compare are read only if @op uses them. No
 * pointer need be aligned, and @result may be @operand or @compare. Integers wrap around.
 * FI_ATOMIC_READ, and a comparison that fails, write nothing to @target.
 *
 * Each element is updated atomically against all threads. That holds against other processes too
 * if the element is aligned to its size and is at most 8 bytes, or 16 on x86-64 with AVX.
 */
void rs_atomic_apply(unsigned int datatype, unsigned int op, void *target, const void *operand,
		     const void *compare, void *result, size_t count);

#endif
