/* buffers.c: an arena that is never reused within a run, and a map of what in it is on loan. */
#include "buffers.h"

#include <sanitizer/asan_interface.h>
#include <sodium.h>

#define ARENA_SIZE (64 * SIM_MIB)
#define GRAIN 64
#define BLANK 0xbb
#define TAKEN_BACK 0xee

static _Alignas(GRAIN) uint8_t arena[ARENA_SIZE];
static bool lent[ARENA_SIZE / GRAIN];
static size_t used;
static uint8_t noise[SIM_PAYLOAD_LIMIT + SIM_MIB];

void sim_buffers_reset(void)
{
	static const uint8_t seed[randombytes_SEEDBYTES];
	static bool filled;

	if (!filled)
		randombytes_buf_deterministic(noise, sizeof(noise), seed);
	filled = true;
	ASAN_UNPOISON_MEMORY_REGION(arena, used);
	used = 0;
}

const void *sim_payload(uint64_t number)
{
	return noise + number * 1021 % SIM_MIB;
}

static size_t grain_of(const void *address)
{
	return ((uintptr_t)address - (uintptr_t)arena) / GRAIN;
}

static void mark(const struct iovec *iov, bool is_lent)
{
	memset(&lent[grain_of(iov->iov_base)], is_lent, rs_round_up(iov->iov_len, GRAIN) / GRAIN);
}

static struct iovec lend_stretch(size_t length)
{
	size_t size = rs_round_up(length, GRAIN) + GRAIN;
	struct iovec iov = { arena + used, length };

	sim_check(size <= ARENA_SIZE - used, "the arena is too small for this workload");
	memset(arena + used + length, TAKEN_BACK, size - length);
	ASAN_POISON_MEMORY_REGION(arena + used + length, size - length);
	used += size;
	mark(&iov, true);
	lent[used / GRAIN - 1] = false;
	return iov;
}

void sim_buffer_lend(struct rs_vector *vector, size_t length, const void *content)
{
	size_t done = 0;

	vector->count = length > 8 && sim_chance(25) ? sim_between(2, RS_IOV_LIMIT) : 1;
	vector->length = length;
	for (size_t i = 0; i < vector->count; i++) {
		size_t part = i + 1 < vector->count ? sim_between(0, length - done) : length - done;

		vector->iov[i] = lend_stretch(part);
		if (content)
			memcpy(vector->iov[i].iov_base, (const char *)content + done, part);
		else
			memset(vector->iov[i].iov_base, BLANK, part);
		done += part;
	}
}

static bool is_all(const uint8_t *bytes, size_t length, uint8_t value)
{
	return !length || (bytes[0] == value && !memcmp(bytes, bytes + 1, length - 1));
}

bool sim_buffer_holds(const struct rs_vector *vector, const void *content, size_t length)
{
	const char *next = content;

	for (size_t i = 0; i < vector->count; i++) {
		const uint8_t *bytes = vector->iov[i].iov_base;
		size_t part = rs_min(length, vector->iov[i].iov_len);

		if (memcmp(bytes, next, part) != 0 ||
		    !is_all(bytes + part, vector->iov[i].iov_len - part, BLANK))
			return false;
		next += part;
		length -= part;
	}
	return !length;
}

void sim_buffer_take_back(const struct rs_vector *vector)
{
	for (size_t i = 0; i < vector->count; i++) {
		const struct iovec *iov = &vector->iov[i];

		if (!lent[grain_of(iov->iov_base)])
			continue;
		memset(iov->iov_base, TAKEN_BACK, iov->iov_len);
		ASAN_POISON_MEMORY_REGION(iov->iov_base, iov->iov_len);
		mark(iov, false);
	}
}

/* What lies outside the arena is the provider's own, or is never taken back. */
static bool may_touch(const void *address)
{
	return grain_of(address) >= used / GRAIN || lent[grain_of(address)];
}

void sim_buffer_touch(const struct rs_buffer *buffer, uint64_t offset, size_t length)
{
	struct iovec iov[RS_BUFFER_IOV_LIMIT];
	uint64_t size = 0;
	size_t count;

	sim_check(buffer->count <= RS_BUFFER_IOV_LIMIT, "a link holds a buffer that was freed");
	for (size_t i = 0; i < buffer->count; i++)
		size += buffer->iov[i].iov_len;
	sim_check(offset <= size && length <= size - offset, "a piece lies outside its buffer");
	count = rs_buffer_slice(buffer, offset, length, iov);
	for (size_t i = 0; i < count; i++)
		sim_check(may_touch(iov[i].iov_base),
			  "a link touches a buffer that was handed back");
}

bool sim_buffer_peek(void *to, const void *from, size_t length)
{
	if (may_touch(from))
		memcpy(to, from, length);
	else
		memset(to, TAKEN_BACK, length);
	return may_touch(from);
}

void sim_buffers_check(void)
{
	ASAN_UNPOISON_MEMORY_REGION(arena, used);
	for (size_t grain = 0; grain < used / GRAIN; grain++)
		sim_check(lent[grain] || is_all(arena + grain * GRAIN, GRAIN, TAKEN_BACK),
			  "memory that was not on loan was written to");
}
