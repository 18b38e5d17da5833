/* pattern.c: each byte is a hash of its place and the seed. */
#include "trial/pattern.h"

static uint8_t pattern_at(size_t place, uint64_t seed)
{
	uint64_t word = (place + (seed << 40) + 1) * UINT64_C(0x9e3779b97f4a7c15);

	return ((word ^ (word >> 29)) * UINT64_C(0xbf58476d1ce4e5b9)) >> 56;
}

void rs_pattern_fill(uint8_t *bytes, size_t size, uint64_t seed)
{
	for (size_t i = 0; i < size; i++)
		bytes[i] = pattern_at(i, seed);
}

size_t rs_pattern_check(const uint8_t *bytes, size_t size, uint64_t seed)
{
	size_t i = 0;

	while (i < size && bytes[i] == pattern_at(i, seed))
		i++;
	return i;
}
