/* payload.c: the sizes, patterns and guarded buffers with which the cases check every byte. */
#include <stdlib.h>
#include <string.h>

#include "suite.h"

#define GUARD 64
#define BLANK 0xa5

/* It lies before a buffer's first guard. */
struct label {
	void *allocation;
	size_t size;
};

const int rs_kind_size[RS_KINDS] = { 0, 8, 100, 1000, 5000, 20000, 70000, 300001 };

const int *rs_sizes(void)
{
	/* A threshold is often a power of two less a header. */
	static const int around[] = { -65, -64, -48, -40, -32, -24, -16, -8, -1, 0, 1 };
	static int sizes[1024];
	int largest = rs_world.thorough ? 4 << 20 : 512 << 10, count = 0;

	for (int size = 0; size < 160; size++)
		sizes[count++] = size;
	for (int power = 256; power <= largest; power *= 2) {
		for (size_t i = 0; i < sizeof(around) / sizeof(*around); i++) {
			if (around[i] >= -1 || power <= (rs_world.thorough ? 256 << 10 : 16 << 10))
				sizes[count++] = power + around[i];
		}
		sizes[count++] = power + power / 2;
	}
	sizes[count++] = 4 * largest + 13;
	sizes[count] = -1;
	return sizes;
}

static uint64_t pattern_word(uint64_t seed, size_t offset)
{
	uint64_t word = (((seed + 1) << 28) + offset / 8) * 0x9e3779b97f4a7c15;

	return word ^ word >> 29;
}

void rs_pattern_fill(void *data, size_t size, uint64_t seed)
{
	size_t offset = 0;
	uint64_t word = pattern_word(seed, 0);

	for (; offset + 8 <= size; offset += 8, word = pattern_word(seed, offset))
		memcpy((char *)data + offset, &word, 8);
	memcpy((char *)data + offset, &word, size - offset);
}

void rs_pattern_check(const void *data, size_t size, uint64_t seed)
{
	for (size_t offset = 0; offset < size; offset += 8) {
		uint64_t wanted = pattern_word(seed, offset), got = wanted;

		if (offset + 8 <= size)
			memcpy(&got, (const char *)data + offset, 8);
		else
			memcpy(&got, (const char *)data + offset, size - offset);
		if (got != wanted)
			rs_fail("offset %zu of %zu bytes (seed %llu) holds %016llx, not %016llx",
				offset, size, (unsigned long long)seed, (unsigned long long)got,
				(unsigned long long)wanted);
	}
}

static void check_blank(const char *buffer, ptrdiff_t from, ptrdiff_t to)
{
	for (ptrdiff_t offset = from; offset < to; offset++) {
		if ((unsigned char)buffer[offset] != BLANK)
			rs_fail("offset %td, outside the message, was written", offset);
	}
}

static struct label read_label(const char *buffer)
{
	struct label label;

	memcpy(&label, buffer - GUARD - sizeof(label), sizeof(label));
	return label;
}

char *rs_buffer_blank(size_t size)
{
	size_t skew = size % 7;
	struct label label = { malloc(skew + sizeof(label) + GUARD + size + GUARD), size };
	char *guard;

	if (!label.allocation)
		rs_fail("no memory for %zu bytes", size);
	guard = mempcpy((char *)label.allocation + skew, &label, sizeof(label));
	memset(guard, BLANK, GUARD + size + GUARD);
	return guard + GUARD;
}

char *rs_buffer_filled(size_t size, uint64_t seed)
{
	char *buffer = rs_buffer_blank(size);

	rs_pattern_fill(buffer, size, seed);
	return buffer;
}

void rs_buffer_free(char *buffer)
{
	struct label label = read_label(buffer);

	check_blank(buffer, -GUARD, 0);
	check_blank(buffer, label.size, label.size + GUARD);
	explicit_bzero(buffer, label.size);
	free(label.allocation);
}

void rs_buffer_check(char *buffer, size_t size, uint64_t seed)
{
	rs_pattern_check(buffer, size, seed);
	check_blank(buffer, size, read_label(buffer).size);
	rs_buffer_free(buffer);
}
