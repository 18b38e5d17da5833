/* completions.c: growing a completion queue, its error entries, and what each cause means. */
#include "xfer/completions.h"

#include <stdlib.h>

#include "base/log.h"

static struct {
	int error;
	const char *text;
	struct rs_failure bare; /* stands in for a failure that could not be stored */
} causes[] = {
#define CAUSE(name, error, text) \
	[FI_RIPSTOP_CAUSE_##name] = { error, text, { .cause = FI_RIPSTOP_CAUSE_##name } }
	CAUSE(NONE, FI_SUCCESS, "success"),
	CAUSE(TRUNCATED, FI_ETRUNC, "the message was longer than its receive buffer"),
	CAUSE(CANCELED, FI_ECANCELED, "the operation was canceled"),
	CAUSE(NO_MESSAGE, FI_ENOMSG, "no message matches"),
	CAUSE(UNKNOWN_SOURCE, FI_EADDRNOTAVAIL, "the sender is not in the address vector"),
	CAUSE(PEER_CLOSED, FI_ESHUTDOWN, "the peer closed its endpoint"),
	CAUSE(PEER_DIED, FI_ECONNRESET, "the peer died"),
	CAUSE(PEER_TIMED_OUT, FI_EHOSTUNREACH,
	      "the peer was unreachable for the whole peer timeout"),
	CAUSE(PEER_REFUSED, FI_ECONNREFUSED, "the peer is not there, or refused the connection"),
	CAUSE(PEER_REMOVED, FI_ECANCELED, "the peer was removed or shut down at this end"),
	CAUSE(PROTOCOL, FI_EIO, "the peer broke the wire protocol"),
	CAUSE(BAD_KEY, FI_EKEYREJECTED, "the key is not valid in the target's domain"),
	CAUSE(WRONG_ENDPOINT, FI_EACCES, "the region is bound to another endpoint or auth key"),
	CAUSE(NO_RIGHT, FI_EACCES, "the region does not grant that access right"),
	CAUSE(OUT_OF_RANGE, FI_EACCES, "the access is out of the region's range"),
	CAUSE(MISALIGNED, FI_EINVAL, "the atomic's target is not aligned for its datatype"),
	CAUSE(NOT_DURABLE, FI_EIO, "the data could not be made durable"),
	CAUSE(NO_RECEIVER, FI_EOPNOTSUPP, "the peer has no such capability or receive context"),
	CAUSE(NO_MEMORY, FI_ENOMEM, "out of memory"),
	CAUSE(BAD_BUFFER, FI_EFAULT, "a buffer is not mapped"),
#undef CAUSE
};

/* A newer peer may send a cause that this end does not know. */
int rs_cause_error(enum fi_ripstop_cause cause)
{
	return (size_t)cause < rs_count_of(causes) ? causes[cause].error : FI_EREMOTEIO;
}

const char *rs_cause_text(enum fi_ripstop_cause cause)
{
	return (size_t)cause < rs_count_of(causes) ? causes[cause].text : "an unknown cause";
}

static struct rs_failure *bare(enum fi_ripstop_cause cause)
{
	return &causes[(size_t)cause < rs_count_of(causes) ? cause : FI_RIPSTOP_CAUSE_NO_MEMORY]
			.bare;
}

void rs_failure_free(struct rs_failure *failure)
{
	if (failure && failure != bare(failure->cause))
		free(failure);
}

static struct rs_completion *make_ring(size_t size)
{
	return aligned_alloc(RS_CACHE_LINE, size * sizeof(struct rs_completion));
}

int rs_completions_init(struct rs_completions *completions, size_t size)
{
	size_t rounded = 256;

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
	if (marker->failure != bare(FI_RIPSTOP_CAUSE_NO_MEMORY))
		rs_log_user("out of memory for a completion queue: completions are lost; read it "
			    "more often, or raise the job's memory limit");
	rs_failure_free(marker->failure);
	*marker = (struct rs_completion){ .failure = bare(FI_RIPSTOP_CAUSE_NO_MEMORY) };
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
	completions->limit = size / 2;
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
	struct rs_failure *copy = malloc(sizeof(*copy));

	if (copy)
		*copy = *failure;
	*rs_completions_push(completions) = (struct rs_completion){
		.entry = *entry,
		.overflow = overflow,
		.failure = copy ? copy : bare(failure->cause),
	};
}
