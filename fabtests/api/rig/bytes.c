/* bytes.c: guarded buffers and their contents. */
#include "bytes.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define GUARD 64

/* The guards catch what a sanitizer cannot see: a write by the kernel, or by another process. */
struct buffer {
	struct buffer *next;
	size_t size;
	_Alignas(64) uint8_t before[GUARD];
	uint8_t bytes[];
};

static _Thread_local struct buffer *buffers;

/* SplitMix64. */
uint64_t rs_random_next(uint64_t *state)
{
	uint64_t value = *state += 0x9e3779b97f4a7c15;

	value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
	value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
	return value ^ (value >> 31);
}

void *rs_bytes_blank(size_t size)
{
	struct buffer *buffer;

	RS_OK(posix_memalign((void **)&buffer, 64, sizeof(*buffer) + size + GUARD));
	buffer->next = buffers;
	buffer->size = size;
	buffers = buffer;
	memset(buffer->before, RS_BLANK, GUARD);
	return memset(buffer->bytes, RS_BLANK, size + GUARD);
}

void rs_bytes_fill(void *bytes, size_t size, uint64_t seed)
{
	uint64_t state = rs_random_next(&seed), word;
	size_t at;

	for (at = 0; at + sizeof(word) <= size; at += sizeof(word)) {
		word = rs_random_next(&state);
		memcpy((uint8_t *)bytes + at, &word, sizeof(word));
	}
	word = rs_random_next(&state);
	memcpy((uint8_t *)bytes + at, &word, size - at);
}

void *rs_bytes_random(size_t size)
{
	static atomic_uint_fast64_t seed = 1ULL << 48;
	void *bytes = rs_bytes_blank(size);

	rs_bytes_fill(bytes, size, atomic_fetch_add_explicit(&seed, 1, memory_order_relaxed));
	return bytes;
}

void *rs_bytes_copy(const void *bytes, size_t size)
{
	return memcpy(rs_bytes_blank(size), bytes, size);
}

void rs_bytes_expect(const void *bytes, const void *expected, size_t size)
{
	const uint8_t *got = bytes, *wanted = expected;
	size_t first = 0, wrong = 0;

	if (!memcmp(got, wanted, size))
		return;
	for (size_t i = 0; i < size; i++)
		if (got[i] != wanted[i] && !wrong++)
			first = i;
	rs_test_fail("%zu of %zu bytes are wrong: byte %zu is %#x, not %#x", wrong, size, first,
		     got[first], wanted[first]);
}

void rs_bytes_expect_blank(const void *bytes, size_t size)
{
	const uint8_t *got = bytes;
	size_t first = 0;

	if (!size || (got[0] == RS_BLANK && !memcmp(got, got + 1, size - 1)))
		return;
	while (first < size - 1 && got[first] == RS_BLANK)
		first++;
	rs_test_fail("byte %zu of %zu that must stay untouched is %#x", first, size, got[first]);
}

void rs_bytes_cut(struct iovec *pieces, size_t count, void *bytes, size_t size)
{
	for (size_t i = 0; i < count; i++) {
		size_t length = i == count - 1 ? size : size / 3;

		pieces[i] = (struct iovec){ bytes, length };
		bytes = (uint8_t *)bytes + length;
		size -= length;
	}
}

void rs_bytes_scatter(struct iovec *pieces, size_t count, size_t size)
{
	for (size_t i = count; i--;) {
		size_t length = i ? size / 4 : size;

		pieces[i] = (struct iovec){ rs_bytes_blank(length), length };
		size -= length;
	}
}

void *rs_bytes_gather(const struct iovec *pieces, size_t count)
{
	size_t size = 0;
	void *bytes, *end;

	for (size_t i = 0; i < count; i++)
		size += pieces[i].iov_len;
	bytes = end = rs_bytes_blank(size);
	for (size_t i = 0; i < count; i++)
		end = mempcpy(end, pieces[i].iov_base, pieces[i].iov_len);
	return bytes;
}

void rs_bytes_free_all(void)
{
	while (buffers) {
		struct buffer *buffer = buffers;

		rs_bytes_expect_blank(buffer->before, GUARD);
		rs_bytes_expect_blank(buffer->bytes + buffer->size, GUARD);
		buffers = buffer->next;
		free(buffer);
	}
}
