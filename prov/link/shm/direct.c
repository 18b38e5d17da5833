/* direct.c: copying straight between two processes, on both of their cores. */
#include <stdlib.h>

#include "base/clock.h"
#include "link/shm/reach.h"

#define SMALLEST_PIECE 16384
#define LARGEST_PIECE (UINT64_C(512) << 10)
/* A reader that takes longer is stopped. When it goes on, its receive fails. */
#define READER_PATIENCE RS_SECOND
#define INDEX_BITS 24
#define INDEX_MASK ((UINT64_C(1) << INDEX_BITS) - 1)

#define for_each_slot(slot, mask)                                                            \
	for (unsigned int rest = (mask), slot; rest && ((slot) = __builtin_ctz(rest), true); \
	     rest &= rest - 1)

static uint32_t front_of(uint64_t claims)
{
	return claims & INDEX_MASK;
}

static uint32_t back_of(uint64_t claims)
{
	return claims >> INDEX_BITS & INDEX_MASK;
}

RS_WARM void rs_shm_expose(struct rs_path *path, const struct rs_buffer *buffer,
			   struct rs_exposure *exposure)
{
	struct rs_shm_pair *pair = rs_shm_pair_of(path);
	struct rs_shm *shm = pair->shm;

	if (buffer->count != 1 || !shm->direct)
		return;
	if (!shm->shows_life)
		shm->shows_life = rs_witness_put_up(shm->witness, &shm->bell->life);
	if (rs_unlikely(pair->reader_is_late))
		pair->reader_is_late = atomic_load(&pair->out->reading);
	exposure->words[0] = (uintptr_t)buffer->iov->iov_base;
	exposure->words[1] = atomic_load_explicit(&pair->out->revocations, memory_order_relaxed);
	rs_shelf_note_offer(pair, rs_shm_prefers_a_pull(pair, buffer->iov->iov_len));
	/* This end helps with the copy only while it polls the pair. */
	pair->rings.stirred = true;
	rs_shm_activate(pair);
}

/* Whether the writer is to help with the job in @slot. */
static void set_open(struct rs_shm_pair *pair, unsigned int slot, bool open)
{
	unsigned int mask = atomic_load_explicit(&pair->in->open_jobs, memory_order_relaxed);

	if (open != (bool)(mask & 1U << slot))
		atomic_store_explicit(&pair->in->open_jobs, mask ^ 1U << slot,
				      memory_order_release);
}

/* Of a peer whose bell has come. */
static bool feeds_by_shelf(const struct rs_shm_pair *pair)
{
	return pair->view && atomic_load_explicit(&pair->peer_bell->feeds, memory_order_relaxed);
}

static RS_WARM bool may_fetch(struct rs_shm_pair *pair, const struct rs_fetch *request)
{
	rs_view_open(pair);
	return request->buffer->iov->iov_len >= request->length && rs_reach_is_allowed(pair) &&
	       !(request->optional && feeds_by_shelf(pair));
}

bool rs_shm_fetch(struct rs_path *path, const struct rs_fetch *request, bool alone)
{
	struct rs_shm_pair *pair = rs_shm_pair_of(path);
	unsigned int slot = __builtin_ctz(~pair->fetching);
	uint64_t size = rs_round_up(alone ? request->length : (request->length + 1) / 2, 4096);
	struct rs_shm_fetch *fetch;
	struct rs_shm_job *job;

	if (!may_fetch(pair, request) || slot >= RS_SHM_JOBS)
		return false;
	if (!pair->fetches && !(pair->fetches = calloc(RS_SHM_JOBS, sizeof(*pair->fetches))))
		return false;
	size = rs_min(rs_max(size, SMALLEST_PIECE), LARGEST_PIECE);
	size = rs_max(size, request->length / INDEX_MASK + 1);
	fetch = &pair->fetches[slot];
	*fetch = (struct rs_shm_fetch){
		.request = *request,
		.piece_size = size,
		.count = (request->length + size - 1) / size,
		.serial = ++pair->fetch_serial,
	};
	fetch->own = alone ? fetch->count : (fetch->count + 1) / 2;
	job = &pair->in->jobs[slot];
	atomic_store_explicit(&job->pushed, 0, memory_order_relaxed);
	atomic_store_explicit(&job->push_failed, 0, memory_order_relaxed);
	atomic_store_explicit(&job->source, request->source, memory_order_relaxed);
	atomic_store_explicit(&job->address, (uintptr_t)request->buffer->iov->iov_base,
			      memory_order_relaxed);
	atomic_store_explicit(&job->length, request->length, memory_order_relaxed);
	atomic_store_explicit(&job->piece_size, size, memory_order_relaxed);
	/* The generation fails the claim of a writer that read the slot's last job. */
	atomic_store_explicit(&job->claims,
			      fetch->serial << 2 * INDEX_BITS | (uint64_t)fetch->count
									<< INDEX_BITS,
			      memory_order_release);
	pair->fetching |= 1U << slot;
	/* A writer that took the only piece would copy it after its own, and into a cold cache. */
	set_open(pair, slot, !alone || fetch->count > 1);
	rs_shm_activate(pair);
	return true;
}

/* Claims up to @most pieces for the reader, and returns how many. Only its own count is trusted. */
static uint32_t claim_front(struct rs_shm_fetch *fetch, struct rs_shm_job *job, uint32_t most)
{
	uint64_t claims = atomic_load(&job->claims);
	uint32_t left, taken;

	do {
		left = back_of(claims) - rs_min(front_of(claims), back_of(claims));
		left = rs_min(left, fetch->count - fetch->pulled);
		taken = rs_min(left, most);
	} while (taken && !atomic_compare_exchange_weak(&job->claims, &claims, claims + taken));
	fetch->pulled += taken;
	fetch->all_claimed = taken == left;
	return taken;
}

static bool pushes_are_over(const struct rs_shm_fetch *fetch, const struct rs_shm_job *job)
{
	return atomic_load_explicit(&job->pushed, memory_order_acquire) >=
	       fetch->count - fetch->pulled;
}

static void free_slot(struct rs_shm_pair *pair, unsigned int slot)
{
	pair->fetches[slot].request.buffer = NULL;
	pair->fetching &= ~(1U << slot);
	set_open(pair, slot, false);
}

static bool report_finished(struct rs_shm_pair *pair)
{
	bool any = false;

	for_each_slot(slot, pair->fetching) {
		struct rs_shm_fetch *fetch = &pair->fetches[slot];
		struct rs_shm_job *job = &pair->in->jobs[slot];
		bool whole;

		if (pair->closed || !fetch->request.buffer || !pushes_are_over(fetch, job))
			continue;
		whole = !fetch->failed && !atomic_load(&job->push_failed);
		free_slot(pair, slot);
		pair->path.events->fetched(&pair->path, fetch->request.sink, whole);
		any = true;
	}
	return any;
}

/*
 * Each end keeps to its own half while any job has some of that left. A buffer that is used again
 * then finds each half in the cache of the core that writes it.
 */
static bool has_own_piece(const struct rs_shm_fetch *fetch)
{
	return fetch->pulled < fetch->own;
}

static bool goes_before(const struct rs_shm_fetch *fetch, const struct rs_shm_fetch *other)
{
	if (has_own_piece(fetch) != has_own_piece(other))
		return has_own_piece(fetch);
	return fetch->serial < other->serial;
}

/* It passes over the slots in @taken. */
static struct rs_shm_fetch *next_fetch(struct rs_shm_pair *pair, unsigned int taken)
{
	struct rs_shm_fetch *next = NULL;

	for_each_slot(slot, pair->fetching & ~taken) {
		struct rs_shm_fetch *fetch = &pair->fetches[slot];

		if (!fetch->all_claimed && (!next || goes_before(fetch, next)))
			next = fetch;
	}
	return next;
}

static void add_pull(struct rs_shm_pair *pair, struct rs_reach_batch *batch,
		     struct rs_shm_fetch *fetch)
{
	unsigned int slot = fetch - pair->fetches;
	uint64_t offset = fetch->pulled * fetch->piece_size;
	const struct rs_fetch *request = &fetch->request;

	if (claim_front(fetch, &pair->in->jobs[slot], 1))
		rs_reach_add(batch, slot, (char *)request->buffer->iov->iov_base + offset,
			     request->exposure.words[0] + offset,
			     rs_min(fetch->piece_size, request->length - offset));
}

/* Its buffers were exposed after so many @revocations, or more. */
static RS_WARM bool read_unless_revoked(struct rs_shm_pair *pair, struct rs_reach_batch *batch,
					uint64_t revocations)
{
	uint64_t start = rs_shm_shares_core(pair->shm) ? rs_clock_roughly() : 0;
	bool whole;

	/* A writer that revokes either sees this flag and waits, or is seen by the test below. */
	atomic_store(&pair->in->reading, 1);
	whole = atomic_load(&pair->in->revocations) == revocations && rs_reach_read(pair, batch) &&
		atomic_load(&pair->in->revocations) == revocations;
	atomic_store_explicit(&pair->in->reading, 0, memory_order_release);
	if (start && whole)
		rs_shm_report_fetch(pair, (rs_clock_roughly() - start) / batch->count,
				    batch->bytes / batch->count);
	return whole;
}

/* Offers that have come together had better share their calls, and not hold up one poll. */
RS_WARM bool rs_shm_fetch_now(struct rs_path *path, const struct rs_fetch *request)
{
	struct rs_shm_pair *pair = rs_shm_pair_of(path);
	struct rs_reach_batch batch;

	if (request->length > RS_PIECE_BYTES_PER_POLL || pair->fetching || pair->fetched_now ||
	    !pair->peer_bell)
		return false;
	__builtin_prefetch(&pair->peer_bell->life);
	rs_prefetch_to_write(&pair->in->reading);
	rs_shm_expect_to_write(pair);
	if (!may_fetch(pair, request))
		return false;
	pair->fetched_now = true;
	rs_reach_start(&batch);
	rs_reach_add(&batch, 0, request->buffer->iov->iov_base, request->exposure.words[0],
		     request->length);
	return read_unless_revoked(pair, &batch, request->exposure.words[1]);
}

/* Where the call fails, all of its fetches do, and their payloads come through the ring. */
static void pull_batch(struct rs_shm_pair *pair, struct rs_reach_batch *batch)
{
	uint64_t revocations = UINT64_MAX;
	bool failed;

	for_each_slot(slot, batch->slots)
		revocations = rs_min(revocations, pair->fetches[slot].request.exposure.words[1]);
	failed = !read_unless_revoked(pair, batch, revocations);
	for_each_slot(slot, failed ? batch->slots : 0) {
		pair->fetches[slot].failed = true;
		claim_front(&pair->fetches[slot], &pair->in->jobs[slot], UINT32_MAX);
	}
}

/* Pulls a piece of @fetch, and of those that are next in turn. Returns how many bytes that is. */
static uint64_t pull_from(struct rs_shm_pair *pair, struct rs_shm_fetch *fetch)
{
	bool own = has_own_piece(fetch);
	struct rs_reach_batch batch;

	rs_reach_start(&batch);
	do
		add_pull(pair, &batch, fetch);
	while (rs_reach_has_room(&batch) && (fetch = next_fetch(pair, batch.slots)) &&
	       has_own_piece(fetch) == own);
	if (batch.count)
		pull_batch(pair, &batch);
	return batch.bytes;
}

/*
 * It goes on with one fetch for a whole turn: where ranks outnumber cores, a caller whose poll has
 * brought nothing gives its core away.
 */
bool rs_shm_pull(struct rs_shm_pair *pair)
{
	struct rs_shm_fetch *fetch = next_fetch(pair, 0);
	bool active = fetch;

	for (uint64_t bytes = 0;
	     fetch && fetch == next_fetch(pair, 0) && bytes < RS_PIECE_BYTES_PER_POLL;)
		bytes += pull_from(pair, fetch);
	active |= report_finished(pair);
	if (!pair->fetching) {
		free(pair->fetches);
		pair->fetches = NULL;
	}
	return active;
}

static void add_push(struct rs_shm_pair *pair, struct rs_reach_batch *batch, unsigned int slot,
		     bool only_own)
{
	struct rs_shm_job *job = &pair->out->jobs[slot];
	uint64_t claims = atomic_load_explicit(&job->claims, memory_order_acquire);
	uint64_t length = atomic_load_explicit(&job->length, memory_order_relaxed);
	uint64_t size = atomic_load_explicit(&job->piece_size, memory_order_relaxed);
	uint64_t address = atomic_load_explicit(&job->address, memory_order_relaxed);
	const struct rs_buffer *buffer;
	uint64_t offset;

	if (front_of(claims) >= back_of(claims) ||
	    __builtin_mul_overflow(back_of(claims) - 1, size, &offset) || offset >= length ||
	    (only_own && offset < length / 2))
		return;
	/* Only a buffer that is on offer to this peer is ever read, whatever the job says. */
	buffer = pair->path.events->source(
		&pair->path, atomic_load_explicit(&job->source, memory_order_relaxed), length);
	if (buffer && atomic_compare_exchange_strong(&job->claims, &claims,
						     claims - (UINT64_C(1) << INDEX_BITS)))
		rs_reach_add(batch, slot, (char *)buffer->iov->iov_base + offset, address + offset,
			     rs_min(size, length - offset));
}

static bool push_any(struct rs_shm_pair *pair, unsigned int open, bool only_own)
{
	struct rs_reach_batch batch;
	bool failed;

	rs_reach_start(&batch);
	for_each_slot(slot, open & ((1U << RS_SHM_JOBS) - 1)) {
		if (rs_reach_has_room(&batch))
			add_push(pair, &batch, slot, only_own);
	}
	if (!batch.count)
		return false;
	failed = !rs_reach_write(pair, &batch);
	for_each_slot(slot, batch.slots) {
		if (failed)
			atomic_store(&pair->out->jobs[slot].push_failed, 1);
		atomic_fetch_add_explicit(&pair->out->jobs[slot].pushed, 1, memory_order_release);
	}
	return true;
}

bool rs_shm_push(struct rs_shm_pair *pair)
{
	unsigned int open = atomic_load_explicit(&pair->out->open_jobs, memory_order_acquire);

	return rs_reach_is_allowed(pair) &&
	       (push_any(pair, open, true) || push_any(pair, open, false));
}

static void cancel(struct rs_shm_pair *pair, unsigned int slot)
{
	struct rs_shm_fetch *fetch = &pair->fetches[slot];
	struct rs_shm_job *job = &pair->in->jobs[slot];

	claim_front(fetch, job, UINT32_MAX);
	while (!pushes_are_over(fetch, job) && rs_lifeline_wait(pair))
		;
	free_slot(pair, slot);
}

/* It voids every exposure on the path; the peer then asks for pieces of those that still stand. */
static void revoke_exposures(struct rs_shm_pair *pair, bool may_give_up)
{
	uint64_t deadline;

	atomic_fetch_add(&pair->out->revocations, 1);
	deadline = pair->reader_is_late ? 0 : rs_clock_now() + READER_PATIENCE;
	while (atomic_load(&pair->out->reading) && (!may_give_up || rs_clock_now() < deadline) &&
	       rs_lifeline_wait(pair))
		;
	pair->reader_is_late = atomic_load(&pair->out->reading);
}

RS_WARM void rs_shm_release(struct rs_path *path, const struct rs_buffer *buffer, bool revoke)
{
	struct rs_shm_pair *pair = rs_shm_pair_of(path);

	for_each_slot(slot, pair->fetching) {
		if (pair->fetches[slot].request.buffer == buffer)
			cancel(pair, slot);
	}
	if (revoke)
		revoke_exposures(pair, buffer->lendable);
}

void rs_shm_release_all(struct rs_shm_pair *pair)
{
	while (pair->fetching)
		cancel(pair, __builtin_ctz(pair->fetching));
	revoke_exposures(pair, true);
}
