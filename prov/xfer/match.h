/*
 * match.h: a queue of items in order of arrival, searched by tag and source in constant time.
 *
 * Most searches are answered by the oldest item, so items are hashed only when a search has to
 * look past it. Patterns with the same shape (mask, and whether they name a source) share a hash
 * table, since an MPI ignores some bits of every tag.
 */
#ifndef RS_XFER_MATCH_H
#define RS_XFER_MATCH_H

#include "base/list.h"
#include "base/table.h"

#define RS_ANY_SOURCE UINT64_MAX
#define RS_VIEW_LIMIT 6

struct rs_pattern {
	uint64_t tag;
	uint64_t ignore;
	uint64_t source; /* or RS_ANY_SOURCE */
};

struct rs_shape;

/* An item's place in the table of one shape. Of the items with one key, the oldest is hashed. */
struct rs_filing {
	struct rs_shape *shape; /* NULL while it is not filed */
	struct rs_table_node node;
	struct rs_list twins;
	uint64_t tag, source;
	void *item;
	bool oldest;
};

/* A receive that waits for a message. */
struct rs_posted {
	struct rs_list node;
	struct rs_pattern pattern;
	uint64_t number; /* given when it is filed */
	bool overtaken;	 /* a search has found the next one */
	struct rs_filing filing;
};

struct rs_posted_queue {
	struct rs_list items; /* those that are filed come first */
	struct rs_list shapes;
	uint64_t last_number;
};

/* A message that waits for a receive. */
struct rs_arrived {
	struct rs_list node;
	uint64_t tag;
	const uint64_t *source;		/* its sender's index, which may change: see below */
	struct rs_view_filing *filings; /* one for each view that has come as far as this */
};

struct rs_arrived_queue {
	struct rs_list items;
	struct rs_shape *views[RS_VIEW_LIMIT]; /* the shapes that it was searched by */
};

RS_INLINE bool rs_pattern_matches(const struct rs_pattern *pattern, uint64_t tag, uint64_t source)
{
	return !((pattern->tag ^ tag) & ~pattern->ignore) &&
	       (pattern->source == source || pattern->source == RS_ANY_SOURCE);
}

void rs_posted_queue_init(struct rs_posted_queue *queue);

/* It is empty. */
void rs_posted_queue_destroy(struct rs_posted_queue *queue);

RS_INLINE void rs_posted_add(struct rs_posted_queue *queue, struct rs_posted *posted)
{
	posted->overtaken = false;
	posted->filing.shape = NULL;
	rs_list_append(&queue->items, &posted->node);
}

void rs_filing_remove(struct rs_filing *filing);

RS_INLINE void rs_posted_remove(struct rs_posted *posted)
{
	rs_list_unlink(&posted->node);
	if (rs_unlikely(posted->filing.shape))
		rs_filing_remove(&posted->filing);
}

struct rs_posted *rs_posted_search(struct rs_posted_queue *queue, uint64_t tag, uint64_t source);

/*
 * Programs leave a receive posted for rare news, and get their other messages past it. Returns
 * whether the newest receive is behind such a one.
 */
RS_INLINE bool rs_posted_has_standing(const struct rs_posted_queue *queue)
{
	const struct rs_list *before = queue->items.previous->previous;

	return before != &queue->items &&
	       rs_container_of(before, struct rs_posted, node)->overtaken;
}

/* The oldest receive of all if it matches, or NULL. */
RS_INLINE struct rs_posted *rs_posted_oldest_if(struct rs_posted_queue *queue, uint64_t tag,
						uint64_t source)
{
	struct rs_posted *oldest = rs_container_of(queue->items.next, struct rs_posted, node);

	return rs_likely(!rs_list_empty(&queue->items) &&
			 rs_pattern_matches(&oldest->pattern, tag, source))
		       ? oldest
		       : NULL;
}

/* The oldest receive that matches, or NULL. */
RS_INLINE struct rs_posted *rs_posted_find(struct rs_posted_queue *queue, uint64_t tag,
					   uint64_t source)
{
	struct rs_posted *oldest = rs_posted_oldest_if(queue, tag, source);

	if (rs_likely(oldest) || rs_list_empty(&queue->items))
		return oldest;
	return rs_posted_search(queue, tag, source);
}

void rs_arrived_queue_init(struct rs_arrived_queue *queue);

/* Drops the hash tables. Call it when a source has changed, and before freeing the queue. */
void rs_arrived_queue_forget(struct rs_arrived_queue *queue);

void rs_arrived_add(struct rs_arrived_queue *queue, struct rs_arrived *arrived);
void rs_arrived_remove(struct rs_arrived_queue *queue, struct rs_arrived *arrived);

/* The oldest message that matches, or NULL. */
struct rs_arrived *rs_arrived_find(struct rs_arrived_queue *queue,
				   const struct rs_pattern *pattern);

#endif
