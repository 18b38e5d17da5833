/* cell.h: atomic load and compare-and-swap of up to 32 bytes at any address, without libatomic. */
#ifndef RS_MEM_CELL_H
#define RS_MEM_CELL_H

#include <string.h>

#include "base/compiler.h"
#include "base/cpu.h"

/*
 * Both calls are sequentially consistent, and fold to one instruction for a constant @size of 8 or
 * less at an address aligned to it. Where the processor has no instruction they take a lock, which
 * only this process honours. No pointer need be aligned.
 */
RS_INLINE void rs_cell_load(const void *cell, void *value, size_t size);

/* Stores @desired if @cell equals @expected, bit for bit. If not, returns false and loads it. */
RS_INLINE bool rs_cell_swap(void *cell, void *expected, const void *desired, size_t size);

void rs_cell_load_locked_(const void *cell, void *value, size_t size);
bool rs_cell_swap_locked_(void *cell, void *expected, const void *desired, size_t size);

/* NOLINTBEGIN(bugprone-macro-parentheses): @type is declared, not evaluated */
#define RS_CELL_LOAD_AS(type)                                                      \
	case sizeof(type): {                                                       \
		type word = __atomic_load_n((const type *)cell, __ATOMIC_SEQ_CST); \
		memcpy(value, &word, sizeof(word));                                \
		return;                                                            \
	}

#define RS_CELL_SWAP_AS(type)                                                \
	case sizeof(type): {                                                 \
		type old, new, found;                                        \
		memcpy(&old, expected, sizeof(old));                         \
		memcpy(&new, desired, sizeof(new));                          \
		found = __sync_val_compare_and_swap((type *)cell, old, new); \
		memcpy(expected, &found, sizeof(found));                     \
		return found == old;                                         \
	}
/* NOLINTEND(bugprone-macro-parentheses) */

/* Returns @size if the processor can do the job, and 0 if it cannot. */
RS_INLINE size_t rs_cell_width_(const void *cell, size_t size)
{
	if ((uintptr_t)cell % size)
		return 0;
	/*
	 * CMPXCHG16B writes even when it fails, so it cannot serve as a load. Intel and AMD promise
	 * that MOVDQA is atomic on their processors that have AVX.
	 */
	if (size == 16 && RS_X86_HAS(CMPXCHG16B) && RS_X86_HAS(AVX))
		return size;
	return size <= sizeof(uint64_t) ? size : 0;
}

RS_INLINE void rs_cell_load(const void *cell, void *value, size_t size)
{
	switch (rs_cell_width_(cell, size)) {
		RS_CELL_LOAD_AS(uint8_t)
		RS_CELL_LOAD_AS(uint16_t)
		RS_CELL_LOAD_AS(uint32_t)
		RS_CELL_LOAD_AS(uint64_t)
#ifdef __x86_64__
	case 16: {
		uint64_t pair __attribute__((vector_size(16)));

		__asm__ volatile("movdqa (%1), %0" : "=x"(pair) : "r"(cell) : "memory");
		memcpy(value, &pair, sizeof(pair));
		return;
	}
#endif
	default:
		rs_cell_load_locked_(cell, value, size);
	}
}

RS_INLINE bool rs_cell_swap(void *cell, void *expected, const void *desired, size_t size)
{
	switch (rs_cell_width_(cell, size)) {
		RS_CELL_SWAP_AS(uint8_t)
		RS_CELL_SWAP_AS(uint16_t)
		RS_CELL_SWAP_AS(uint32_t)
		RS_CELL_SWAP_AS(uint64_t)
#ifdef __x86_64__
	case 16: {
		uint64_t old[2], new[2];
		bool swapped;

		memcpy(old, expected, sizeof(old));
		memcpy(new, desired, sizeof(new));
		__asm__ volatile("lock cmpxchg16b (%3)"
				 : "=@ccz"(swapped), "+a"(old[0]), "+d"(old[1])
				 : "r"(cell), "b"(new[0]), "c"(new[1])
				 : "memory");
		memcpy(expected, old, sizeof(old));
		return swapped;
	}
#endif
	default:
		return rs_cell_swap_locked_(cell, expected, desired, size);
	}
}

#endif
