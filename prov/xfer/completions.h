/* completions.h: the entries of a completion queue, in a ring that grows before it must. */
#ifndef RS_XFER_COMPLETIONS_H
#define RS_XFER_COMPLETIONS_H

#include "link/reply.h"
#include "xfer/failure.h"

/* Someone who wants to hear of a change to a queue or a counter. It is told under the lock. */
struct rs_listener {
	void (*changed)(struct rs_listener *listener);
};

struct rs_completion {
	struct fi_cq_tagged_entry entry;
	union {
		fi_addr_t source; /* of a success */
		size_t overflow;  /* of a failure: what a truncated message lost */
	};
	struct rs_failure *failure; /* NULL for a success */
};

struct rs_peer;

struct rs_completions {
	struct rs_completion *ring;
	size_t mask;
	size_t limit; /* half of the ring, less the entries that are promised */
	size_t head, tail;
	struct rs_listener *listener; /* NULL while nobody listens */
	struct rs_peer *partner;      /* whose ring is likeliest to bring a message; or NULL */
	struct rs_reply_watch reply;
};

int rs_completions_init(struct rs_completions *completions, size_t size);
void rs_completions_destroy(struct rs_completions *completions);

static inline size_t rs_completions_count(const struct rs_completions *completions)
{
	return completions->tail - completions->head;
}

/* The oldest entry, of a queue that has one. */
static inline struct rs_completion *rs_completions_first(const struct rs_completions *completions)
{
	return &completions->ring[completions->head & completions->mask];
}

/* Drops the oldest entry. If it is an error, its failure is the caller's to free. */
static inline void rs_completions_pop(struct rs_completions *completions)
{
	completions->head++;
}

/* The other half is for receives that fail together, in case there is no memory to grow it then. */
RS_INLINE bool rs_completions_has_room(const struct rs_completions *completions)
{
	return rs_completions_count(completions) < completions->limit;
}

bool rs_completions_grow(struct rs_completions *completions);

/* Whether new work may be taken on that reports to @completions, which may be NULL. */
RS_INLINE bool rs_completions_make_room(struct rs_completions *completions)
{
	return !completions || rs_likely(rs_completions_has_room(completions)) ||
	       rs_completions_grow(completions);
}

/*
 * Keeps a place for the entry of work that is under way, after room was made for it; and gives the
 * place up before the entry is pushed. @completions may be NULL.
 */
RS_INLINE void rs_completions_promise(struct rs_completions *completions)
{
	if (completions && completions->limit)
		completions->limit--;
}

RS_INLINE void rs_completions_redeem(struct rs_completions *completions)
{
	if (completions && completions->limit <= completions->mask / 2)
		completions->limit++;
}

/* Returns the next entry of a queue that has room, to be filled in before the lock is left. */
RS_INLINE struct rs_completion *rs_completions_append(struct rs_completions *completions)
{
	struct rs_completion *completion =
		&completions->ring[completions->tail++ & completions->mask];

	if (rs_unlikely(completions->listener))
		completions->listener->changed(completions->listener);
	return completion;
}

/* Adds a success to a queue that has room. */
RS_INLINE void rs_completions_add(struct rs_completions *completions,
				  const struct fi_cq_tagged_entry *entry, fi_addr_t source)
{
	*rs_completions_append(completions) =
		(struct rs_completion){ .entry = *entry, .source = source };
}

void rs_completions_force_room(struct rs_completions *completions);

/* As rs_completions_append(), for any queue: one that is full and cannot grow loses entries. */
RS_INLINE struct rs_completion *rs_completions_push(struct rs_completions *completions)
{
	if (rs_unlikely(!rs_completions_has_room(completions)))
		rs_completions_force_room(completions);
	return rs_completions_append(completions);
}

void rs_completions_fail(struct rs_completions *completions, const struct fi_cq_tagged_entry *entry,
			 const struct rs_failure *failure, size_t overflow);

#endif
