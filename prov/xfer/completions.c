/* completions.c: growing a completion queue, and its error entries. */
#include "xfer/completions.h"

#include <stdlib.h>

#include "base/log.h"

#define SMALLEST_RING 256

static struct rs_completion *make_ring(size_t size)
{
	return aligned_alloc(RS_CACHE_LINE, size * sizeof(struct rs_completion));
}

int rs_completions_init(struct rs_completions *completions, size_t size)
{
	size_t rounded = SMALLEST_RING;

	while (rounded < size)
		rounded *= 2;
	*completions = (struct rs_completions){ .ring = make_ring(rounded),
						.mask = rounded - 1,
						.limit = rounded / 2 };
	return completions->ring ? 0 : -FI_ENOMEM;
}

void rs_completions_destroy(struct rs_completions *completions)
{
	for (; rs_completions_count(completions); rs_completions_pop(completions))
		rs_failure_free(rs_completions_first(completions)->failure);
	free(completions->ring);
}

/* With no memory the newest two entries give way to one that says so, and one free place. */
static void lose_entries(struct rs_completions *completions)
{
	struct rs_completion *marker;

	rs_failure_free(completions->ring[--completions->tail & completions->mask].failure);
	marker = &completions->ring[(completions->tail - 1) & completions->mask];
	if (marker->failure != rs_failure_bare(FI_RIPSTOP_CAUSE_NO_MEMORY))
		rs_log_user("out of memory for a completion queue: completions are lost; read it "
			    "more often, or raise the job's memory limit");
	rs_failure_free(marker->failure);
	*marker = (struct rs_completion){ .failure = rs_failure_bare(FI_RIPSTOP_CAUSE_NO_MEMORY) };
}

bool rs_completions_grow(struct rs_completions *completions)
{
	size_t count = rs_completions_count(completions), size = 2 * (completions->mask + 1);
	struct rs_completion *ring = make_ring(size);

	if (!ring)
		return false;
	for (size_t i = 0; i < count; i++)
		ring[i] = completions->ring[(completions->head + i) & completions->mask];
	free(completions->ring);
	completions->ring = ring;
	completions->mask = size - 1;
	completions->limit += size / 4;
	completions->head = 0;
	completions->tail = count;
	return true;
}

void rs_completions_force_room(struct rs_completions *completions)
{
	if (!rs_completions_grow(completions) &&
	    rs_completions_count(completions) > completions->mask)
		lose_entries(completions);
}

void rs_completions_fail(struct rs_completions *completions, const struct fi_cq_tagged_entry *entry,
			 const struct rs_failure *failure, size_t overflow)
{
	struct rs_failure *copy = rs_failure_is_bare(failure) ? NULL : malloc(sizeof(*copy));

	if (copy)
		*copy = *failure;
	*rs_completions_push(completions) = (struct rs_completion){
		.entry = *entry,
		.overflow = overflow,
		.failure = copy ? copy : rs_failure_bare(failure->cause),
	};
}
