/* pattern.h: bytes that differ with a seed and with their place, to check what a path carried. */
#ifndef RS_UTIL_TRIAL_PATTERN_H
#define RS_UTIL_TRIAL_PATTERN_H

#include <stddef.h>
#include <stdint.h>

void rs_pattern_fill(uint8_t *bytes, size_t size, uint64_t seed);

/* Returns the place of the first byte that is wrong, or @size. */
size_t rs_pattern_check(const uint8_t *bytes, size_t size, uint64_t seed);

#endif
