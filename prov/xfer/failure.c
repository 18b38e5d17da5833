/* failure.c: what each cause means, and the failures that take no memory. */
#include "xfer/failure.h"

#include <stdlib.h>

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
	CAUSE(NOT_INSERTED, FI_EADDRNOTAVAIL, "the address was not inserted"),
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

struct rs_failure *rs_failure_bare(enum fi_ripstop_cause cause)
{
	return &causes[(size_t)cause < rs_count_of(causes) ? cause : FI_RIPSTOP_CAUSE_NO_MEMORY]
			.bare;
}

bool rs_failure_is_bare(const struct rs_failure *failure)
{
	return failure == rs_failure_bare(failure->cause);
}

void rs_failure_free(struct rs_failure *failure)
{
	if (failure && !rs_failure_is_bare(failure))
		free(failure);
}
