/* match.c: the hash tables behind the two kinds of match queue. */
#include "xfer/match.h"

#include <stdlib.h>

/* So few are searched faster than they are hashed. */
#define SHORT_QUEUE 8

struct rs_shape {
	struct rs_list node; /* among a posted queue's */
	uint64_t ignore;
	bool directed;
	struct rs_table table;
	struct rs_list *last_filed; /* of a view: the queue's items are filed up to this one */
};

struct rs_view_filing {
	struct rs_filing filing;
	struct rs_view_filing *next;
};

static bool has_shape(const struct rs_pattern *pattern, const struct rs_shape *shape)
{
	return pattern->ignore == shape->ignore &&
	       (pattern->source != RS_ANY_SOURCE) == shape->directed;
}

static struct rs_shape *make_shape(const struct rs_pattern *pattern)
{
	struct rs_shape *shape = malloc(sizeof(*shape));

	if (!shape)
		return NULL;
	shape->ignore = pattern->ignore;
	shape->directed = pattern->source != RS_ANY_SOURCE;
	rs_table_init(&shape->table);
	return shape;
}

static void free_shape(struct rs_shape *shape)
{
	rs_table_destroy(&shape->table);
	free(shape);
}

/* Sets the key that @tag and @source have under @shape, and returns the oldest filing with it. */
static RS_HOT struct rs_filing *look_up(struct rs_shape *shape, uint64_t tag, uint64_t source,
					struct rs_filing *key)
{
	key->tag = tag & ~shape->ignore;
	key->source = shape->directed ? source : 0;
	key->node.hash = rs_hash_pair(key->tag, key->source);
	rs_table_for_each(filing, &shape->table, key->node.hash, struct rs_filing, node) {
		if (filing->tag == key->tag && filing->source == key->source)
			return filing;
	}
	return NULL;
}

static void *find_item(struct rs_shape *shape, uint64_t tag, uint64_t source)
{
	struct rs_filing key;
	struct rs_filing *filing = look_up(shape, tag, source, &key);

	return filing ? filing->item : NULL;
}

static void file(struct rs_shape *shape, struct rs_filing *filing, void *item, uint64_t tag,
		 uint64_t source)
{
	struct rs_filing *oldest = look_up(shape, tag, source, filing);

	filing->shape = shape;
	filing->item = item;
	filing->oldest = !oldest;
	if (oldest) {
		rs_list_append(&oldest->twins, &filing->twins);
	} else {
		rs_list_init(&filing->twins);
		rs_table_insert(&shape->table, &filing->node, filing->node.hash);
	}
}

RS_HOT void rs_filing_remove(struct rs_filing *filing)
{
	if (filing->oldest && rs_list_linked(&filing->twins)) {
		struct rs_filing *heir =
			rs_container_of(filing->twins.next, struct rs_filing, twins);

		rs_table_replace(&filing->shape->table, &filing->node, &heir->node);
		heir->oldest = true;
	} else if (filing->oldest) {
		rs_table_remove(&filing->shape->table, &filing->node);
	}
	rs_list_unlink(&filing->twins);
}

void rs_posted_queue_init(struct rs_posted_queue *queue)
{
	rs_list_init(&queue->items);
	rs_list_init(&queue->shapes);
	queue->last_number = 0;
}

void rs_posted_queue_destroy(struct rs_posted_queue *queue)
{
	rs_list_for_each_safe(shape, &queue->shapes, struct rs_shape, node)
		free_shape(shape);
}

static struct rs_shape *shape_for(struct rs_posted_queue *queue, const struct rs_pattern *pattern)
{
	struct rs_shape *fresh;

	rs_list_for_each(shape, &queue->shapes, struct rs_shape, node) {
		if (has_shape(pattern, shape))
			return shape;
	}
	fresh = make_shape(pattern);
	if (fresh)
		rs_list_append(&queue->shapes, &fresh->node);
	return fresh;
}

static struct rs_posted *posted_at(struct rs_list *node)
{
	return rs_container_of(node, struct rs_posted, node);
}

/* Returns false if memory ran out before all were filed. */
static bool file_posted(struct rs_posted_queue *queue)
{
	struct rs_list *node = queue->items.previous;

	while (node != &queue->items && !posted_at(node)->filing.shape)
		node = node->previous;
	for (node = node->next; node != &queue->items; node = node->next) {
		struct rs_posted *posted = posted_at(node);
		struct rs_shape *shape = shape_for(queue, &posted->pattern);

		if (!shape)
			return false;
		posted->number = ++queue->last_number;
		file(shape, &posted->filing, posted, posted->pattern.tag, posted->pattern.source);
	}
	return true;
}

/* Looks at @most receives. Returns whether that settled it. */
static RS_HOT bool scan_posted(struct rs_posted_queue *queue, uint64_t tag, uint64_t source,
			       size_t most, struct rs_posted **found)
{
	*found = NULL;
	rs_list_for_each(posted, &queue->items, struct rs_posted, node) {
		if (!most--)
			return false;
		if (rs_pattern_matches(&posted->pattern, tag, source)) {
			*found = posted;
			break;
		}
	}
	return true;
}

RS_INLINE struct rs_posted *search_posted(struct rs_posted_queue *queue, uint64_t tag,
					  uint64_t source)
{
	struct rs_posted *best = NULL;

	if (!posted_at(queue->items.next)->filing.shape &&
	    scan_posted(queue, tag, source, SHORT_QUEUE, &best))
		return best;
	if (!file_posted(queue) && scan_posted(queue, tag, source, SIZE_MAX, &best))
		return best;
	rs_list_for_each_safe(shape, &queue->shapes, struct rs_shape, node) {
		struct rs_posted *posted = find_item(shape, tag, source);

		if (posted && (!best || posted->number < best->number))
			best = posted;
		if (!shape->table.count) {
			rs_list_unlink(&shape->node);
			free_shape(shape);
		}
	}
	return best;
}

RS_HOT struct rs_posted *rs_posted_search(struct rs_posted_queue *queue, uint64_t tag,
					  uint64_t source)
{
	struct rs_posted *found = search_posted(queue, tag, source);

	if (found && found->node.previous != &queue->items)
		posted_at(found->node.previous)->overtaken = true;
	return found;
}

void rs_arrived_queue_init(struct rs_arrived_queue *queue)
{
	*queue = (struct rs_arrived_queue){ 0 };
	rs_list_init(&queue->items);
}

static void free_filings(struct rs_arrived *arrived)
{
	while (arrived->filings) {
		struct rs_view_filing *first = arrived->filings;

		arrived->filings = first->next;
		free(first);
	}
}

RS_HOT void rs_arrived_queue_forget(struct rs_arrived_queue *queue)
{
	if (!queue->views[0])
		return;
	rs_list_for_each(arrived, &queue->items, struct rs_arrived, node)
		free_filings(arrived);
	for (size_t i = 0; i < RS_VIEW_LIMIT && queue->views[i]; i++) {
		free_shape(queue->views[i]);
		queue->views[i] = NULL;
	}
}

RS_HOT void rs_arrived_add(struct rs_arrived_queue *queue, struct rs_arrived *arrived)
{
	arrived->filings = NULL;
	rs_list_append(&queue->items, &arrived->node);
}

RS_HOT void rs_arrived_remove(struct rs_arrived_queue *queue, struct rs_arrived *arrived)
{
	for (struct rs_view_filing *link = arrived->filings; link; link = link->next) {
		struct rs_shape *view = link->filing.shape;

		rs_filing_remove(&link->filing);
		if (view->last_filed == &arrived->node)
			view->last_filed = arrived->node.previous;
	}
	free_filings(arrived);
	rs_list_unlink(&arrived->node);
	if (rs_list_empty(&queue->items))
		rs_arrived_queue_forget(queue);
}

/* Returns the view for @pattern, with every message filed; or NULL if there can be none. */
static struct rs_shape *view_for(struct rs_arrived_queue *queue, const struct rs_pattern *pattern)
{
	struct rs_shape *view;
	size_t index = 0;

	while (index < RS_VIEW_LIMIT && queue->views[index] &&
	       !has_shape(pattern, queue->views[index]))
		index++;
	if (index == RS_VIEW_LIMIT)
		return NULL;
	if (!queue->views[index] && (queue->views[index] = make_shape(pattern)))
		queue->views[index]->last_filed = &queue->items;
	view = queue->views[index];
	while (view && view->last_filed->next != &queue->items) {
		struct rs_arrived *arrived =
			rs_container_of(view->last_filed->next, struct rs_arrived, node);
		struct rs_view_filing *link = malloc(sizeof(*link));

		if (!link)
			return NULL;
		link->next = arrived->filings;
		arrived->filings = link;
		file(view, &link->filing, arrived, arrived->tag, *arrived->source);
		view->last_filed = &arrived->node;
	}
	return view;
}

RS_HOT struct rs_arrived *rs_arrived_find(struct rs_arrived_queue *queue,
					  const struct rs_pattern *pattern)
{
	size_t seen = 0;

	rs_list_for_each(arrived, &queue->items, struct rs_arrived, node) {
		struct rs_shape *view;

		if (rs_pattern_matches(pattern, arrived->tag, *arrived->source))
			return arrived;
		if (++seen == SHORT_QUEUE && (view = view_for(queue, pattern)))
			return find_item(view, pattern->tag, pattern->source);
	}
	return NULL;
}
