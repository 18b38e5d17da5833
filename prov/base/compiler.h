/* compiler.h: the GNU extensions that the provider relies on, by name. */
#ifndef RS_BASE_COMPILER_H
#define RS_BASE_COMPILER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define RS_CACHE_LINE 64

#define rs_likely(condition) __builtin_expect(!!(condition), 1)
#define rs_unlikely(condition) __builtin_expect(!!(condition), 0)

#define RS_INLINE static inline __attribute__((always_inline))
#define RS_NOINLINE __attribute__((noinline))
/* The linker keeps these together, so that a small message touches few pages of code. */
#define RS_HOT __attribute__((hot))
/* And these, for a long one: where ranks share a core, each turn starts with an empty TLB. */
#define RS_WARM __attribute__((section(".text.sorted.warm")))
#define RS_COLD __attribute__((cold, noinline))
#define RS_PACKED __attribute__((packed))
#define RS_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

#define rs_container_of(pointer, type, member) \
	((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define rs_count_of(array) (sizeof(array) / sizeof((array)[0]))

static inline uint64_t rs_min(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static inline uint64_t rs_max(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

/* @step is a power of two. */
static inline uint64_t rs_round_up(uint64_t value, uint64_t step)
{
	return (value + step - 1) & ~(step - 1);
}

/*
 * Asks for the line at @address, in order to write it. It cannot fault, but where no page is mapped
 * it stalls for a walk of the page tables each time: some 50 ns in a guest.
 */
static inline void rs_prefetch_to_write(const void *address)
{
#if defined(__x86_64__)
	/* Without a flag for it the compiler would fetch the line as shared. */
	__asm__("prefetchw (%0)" : : "r"(address));
#else
	__builtin_prefetch(address, 1);
#endif
}

/* Stores the byte at @address again, which makes its line this core's. Nobody else writes it. */
static inline void rs_own_line(const void *address)
{
	volatile char *byte = (volatile char *)address;

	*byte = *byte;
}

/*
 * Between two looks at a line that another core is about to write. Looks that overlap are all
 * undone by that write, and rs_relax() takes as long as the line does to come.
 */
static inline void rs_finish_loads(void)
{
#if defined(__x86_64__)
	__asm__ volatile("lfence");
#elif defined(__aarch64__)
	__asm__ volatile("isb");
#endif
}

/* Tells the processor that this is a spin loop. */
static inline void rs_relax(void)
{
#if defined(__x86_64__)
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ volatile("yield");
#endif
}

#endif
