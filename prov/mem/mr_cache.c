/* mr_cache.c: finding, keeping and dropping registrations. */
#include "mem/mr_cache.h"

#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>

#include "mem/vigil.h"

/* Entries may overlap. A search goes back from an address until nothing can reach it any more. */
struct rs_mr_slot {
	uintptr_t start;
	uintptr_t reach; /* the furthest end of this entry and all before it */
	struct rs_mr_entry *entry;
};

static struct rs_span span_of(const void *address, size_t length)
{
	return (struct rs_span){ (uintptr_t)address, (uintptr_t)address + length };
}

static uintptr_t end_of(const struct rs_mr_entry *entry)
{
	return (uintptr_t)entry->address + entry->length;
}

/* How many entries start at or before @address. */
static size_t rank_of(const struct rs_mr_cache *cache, uintptr_t address)
{
	size_t low = 0, high = cache->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (cache->slots[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void update_reach(struct rs_mr_cache *cache, size_t from)
{
	for (size_t i = from; i < cache->count; i++)
		cache->slots[i].reach =
			rs_max(i ? cache->slots[i - 1].reach : 0, end_of(cache->slots[i].entry));
}

static struct rs_mr_entry *find(const struct rs_mr_cache *cache, struct rs_span span,
				unsigned int rights)
{
	for (size_t i = rank_of(cache, span.start); i && cache->slots[i - 1].reach >= span.end;
	     i--) {
		struct rs_mr_entry *entry = cache->slots[i - 1].entry;

		if (end_of(entry) >= span.end && entry->rights == rights)
			return entry;
	}
	return NULL;
}

static void destroy(struct rs_mr_cache *cache, struct rs_mr_entry *entry)
{
	rs_registrar_remove(cache->registrar, entry->address, entry->length, &entry->registration);
	rs_list_unlink(&entry->node);
	free(entry);
}

/* It is not found again, and ends with its last holder. */
static void drop(struct rs_mr_cache *cache, struct rs_mr_entry *entry)
{
	size_t i = rank_of(cache, (uintptr_t)entry->address) - 1;

	while (cache->slots[i].entry != entry)
		i--;
	cache->count--;
	memmove(&cache->slots[i], &cache->slots[i + 1], (cache->count - i) * sizeof(*cache->slots));
	update_reach(cache, i);
	cache->bytes -= rs_pages_size(entry->address, entry->length);
	entry->kept = false;
	if (!entry->holders)
		destroy(cache, entry);
}

static void invalidate(struct rs_mr_cache *cache, struct rs_span span)
{
	for (size_t i = rank_of(cache, span.end - 1); i && cache->slots[i - 1].reach > span.start;
	     i--) {
		if (end_of(cache->slots[i - 1].entry) <= span.start)
			continue;
		cache->counts.invalidations++;
		drop(cache, cache->slots[i - 1].entry);
	}
}

/* In a fork's child. The keys are the parent's, and deregistering them would harm it. */
static RS_COLD void disown(struct rs_mr_cache *cache)
{
	rs_list_for_each_safe(entry, &cache->idle, struct rs_mr_entry, node)
		free(entry);
	rs_list_init(&cache->idle);
	rs_list_for_each(entry, &cache->held, struct rs_mr_entry, node)
		entry->kept = false;
	cache->count = 0;
	cache->bytes = 0;
	cache->vigil = NULL;
}

/* Returns whether there was any news. */
static bool catch_up(struct rs_mr_cache *cache)
{
	struct rs_span span;
	bool news = false;

	if (cache->vigil && rs_unlikely(!rs_vigil_is_here(cache->vigil)))
		disown(cache);
	while (cache->vigil && rs_vigil_next(cache->vigil, &cache->cursor, &span)) {
		invalidate(cache, span);
		news = true;
	}
	return news;
}

void rs_mr_cache_tend(struct rs_mr_cache *cache)
{
	catch_up(cache);
}

static bool evict(struct rs_mr_cache *cache)
{
	struct rs_mr_entry *entry = rs_list_first(&cache->idle, struct rs_mr_entry, node);

	if (!entry)
		return false;
	cache->counts.evictions++;
	drop(cache, entry);
	return true;
}

bool rs_mr_cache_shed(struct rs_mr_cache *cache, uint64_t bytes)
{
	uint64_t before = cache->registrar->bytes;

	catch_up(cache);
	while (before - cache->registrar->bytes < bytes && evict(cache))
		;
	return cache->registrar->bytes < before;
}

static bool shed(void *cache, uint64_t bytes)
{
	return rs_mr_cache_shed(cache, bytes);
}

void rs_mr_cache_open(struct rs_mr_cache *cache, struct rs_registrar *registrar, size_t count,
		      uint64_t bytes)
{
	*cache = (struct rs_mr_cache){ .registrar = registrar,
				       .count_limit = count,
				       .byte_limit = rs_min(bytes, registrar->limit / 2) };
	rs_list_init(&cache->idle);
	rs_list_init(&cache->held);
	registrar->shed = shed;
	registrar->cache = cache;
}

void rs_mr_cache_close(struct rs_mr_cache *cache)
{
	catch_up(cache);
	rs_list_move_all(&cache->idle, &cache->held);
	rs_list_for_each_safe(entry, &cache->idle, struct rs_mr_entry, node)
		destroy(cache, entry);
	free(cache->slots);
	if (cache->vigil)
		rs_vigil_release(cache->vigil);
	cache->registrar->shed = NULL;
}

static bool watch(struct rs_mr_cache *cache, const void *address, size_t length)
{
	if (!cache->count_limit || rs_pages_size(address, length) > cache->byte_limit)
		return false;
	if (!cache->vigil)
		cache->vigil = rs_vigil_hold(&cache->cursor);
	if (!cache->vigil)
		return false;
	if (!cache->slots)
		cache->slots = calloc(cache->count_limit, sizeof(*cache->slots));
	return cache->slots && rs_vigil_watch(cache->vigil, span_of(address, length));
}

/* Those that @heir covers would only keep their pages counted twice. */
static void drop_covered(struct rs_mr_cache *cache, const struct rs_mr_entry *heir)
{
	for (size_t i = rank_of(cache, end_of(heir) - 1);
	     i && cache->slots[i - 1].start >= (uintptr_t)heir->address; i--) {
		struct rs_mr_entry *entry = cache->slots[i - 1].entry;

		if (end_of(entry) <= end_of(heir) && entry->rights == heir->rights)
			drop(cache, entry);
	}
}

static void keep(struct rs_mr_cache *cache, struct rs_mr_entry *entry)
{
	uint64_t size = rs_pages_size(entry->address, entry->length);
	size_t i;

	drop_covered(cache, entry);
	while (cache->count == cache->count_limit || cache->bytes + size > cache->byte_limit)
		if (!evict(cache))
			return;
	/* The kernel answers for one mapping at a time, and a heap is often several. */
	entry->checked_length = entry->length;
	if (rs_vigil_check(cache->vigil, span_of(entry->address, entry->length)) !=
	    RS_VIGIL_WATCHED)
		entry->checked_length = 1;
	i = rank_of(cache, (uintptr_t)entry->address);
	memmove(&cache->slots[i + 1], &cache->slots[i], (cache->count - i) * sizeof(*cache->slots));
	cache->slots[i] = (struct rs_mr_slot){ .start = (uintptr_t)entry->address, .entry = entry };
	cache->count++;
	update_reach(cache, i);
	cache->bytes += size;
	entry->kept = true;
}

static RS_NOINLINE int miss(struct rs_mr_cache *cache, const void *address, size_t length,
			    unsigned int rights, struct rs_mr_entry **result)
{
	struct rs_mr_entry *entry = malloc(sizeof(*entry));
	bool watched;
	int error;

	cache->counts.misses++;
	if (!entry)
		return -FI_ENOMEM;
	*entry = (struct rs_mr_entry){
		.address = (uint8_t *)address, .length = length, .rights = rights, .holders = 1
	};
	/* The watch comes first, so that no change goes unseen once the pages are pinned. */
	watched = watch(cache, address, length);
	error = rs_registrar_add(cache->registrar, entry->address, length, rights,
				 &entry->registration);
	if (error) {
		free(entry);
		return error;
	}
	rs_list_append(&cache->held, &entry->node);
	if (watched)
		keep(cache, entry);
	*result = entry;
	return 0;
}

/* An entry that is sure to have the pages that are at @span now. */
static struct rs_mr_entry *find_sound(struct rs_mr_cache *cache, struct rs_span span,
				      unsigned int rights)
{
	struct rs_mr_entry *entry;

	catch_up(cache);
	while ((entry = find(cache, span, rights))) {
		enum rs_vigil_answer answer = rs_vigil_check(
			cache->vigil, span_of(entry->address, entry->checked_length));

		if (rs_unlikely(answer == RS_VIGIL_CHANGING))
			return NULL;
		if (rs_unlikely(answer == RS_VIGIL_UNWATCHED)) {
			cache->counts.invalidations++;
			drop(cache, entry);
		} else if (!catch_up(cache)) {
			break;
		}
	}
	return entry;
}

int rs_mr_cache_get(struct rs_mr_cache *cache, const void *address, size_t length,
		    unsigned int rights, struct rs_mr_entry **result)
{
	struct rs_mr_entry *entry;

	if (rs_unlikely(!length || length > UINTPTR_MAX / 2 ||
			(uintptr_t)address > UINTPTR_MAX - length))
		return -FI_EINVAL;
	entry = find_sound(cache, span_of(address, length), rights);
	if (rs_unlikely(!entry))
		return miss(cache, address, length, rights, result);
	cache->counts.hits++;
	if (!entry->holders++) {
		rs_list_unlink(&entry->node);
		rs_list_append(&cache->held, &entry->node);
	}
	*result = entry;
	return 0;
}

void rs_mr_cache_put(struct rs_mr_cache *cache, struct rs_mr_entry *entry)
{
	if (--entry->holders)
		return;
	if (!entry->kept) {
		destroy(cache, entry);
		return;
	}
	rs_list_unlink(&entry->node);
	rs_list_append(&cache->idle, &entry->node);
}

void rs_mr_cache_spoil(struct rs_mr_cache *cache, struct rs_mr_entry *entry)
{
	if (entry->kept)
		drop(cache, entry);
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): what was freed has left the list */
	rs_mr_cache_put(cache, entry);
}
