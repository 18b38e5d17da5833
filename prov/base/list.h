/* list.h: a circular, doubly linked list whose nodes live inside their items. */
#ifndef RS_BASE_LIST_H
#define RS_BASE_LIST_H

#include "base/compiler.h"

/* A list's head, or an item's node. A node that is in no list points at itself. */
struct rs_list {
	struct rs_list *next;
	struct rs_list *previous;
};

static inline void rs_list_init(struct rs_list *list)
{
	list->next = list;
	list->previous = list;
}

static inline bool rs_list_empty(const struct rs_list *list)
{
	return list->next == list;
}

static inline bool rs_list_has_several(const struct rs_list *list)
{
	return list->next != list->previous;
}

static inline bool rs_list_linked(const struct rs_list *node)
{
	return node->next != node;
}

/* Puts @node last in @list. Given an item's node as @list, it puts @node before that item. */
static inline void rs_list_append(struct rs_list *list, struct rs_list *node)
{
	node->next = list;
	node->previous = list->previous;
	list->previous->next = node;
	list->previous = node;
}

static inline void rs_list_prepend(struct rs_list *list, struct rs_list *node)
{
	rs_list_append(list->next, node);
}

/* Takes @node out of its list and leaves it stale: for a node that is about to be reused. */
static inline void rs_list_unlink(struct rs_list *node)
{
	node->previous->next = node->next;
	node->next->previous = node->previous;
}

/* Takes @node out of its list, if it is in one. */
static inline void rs_list_remove(struct rs_list *node)
{
	rs_list_unlink(node);
	rs_list_init(node);
}

/* As rs_list_unlink() for the first node of @list, in a way that the analyser can follow. */
static inline void rs_list_unlink_first(struct rs_list *list)
{
	list->next = list->next->next;
	list->next->previous = list;
}

/* Moves all of @from to the end of @to. */
static inline void rs_list_move_all(struct rs_list *to, struct rs_list *from)
{
	if (rs_list_empty(from))
		return;
	from->next->previous = to->previous;
	from->previous->next = to;
	to->previous->next = from->next;
	to->previous = from->previous;
	rs_list_init(from);
}

static inline void *rs_list_item_(const struct rs_list *list, struct rs_list *node, size_t offset)
{
	return node == list ? NULL : (char *)node - offset;
}

/* The first item, or the one after @item; NULL if there is none. */
#define rs_list_first(list, type, member) \
	((type *)rs_list_item_(list, (list)->next, offsetof(type, member)))
#define rs_list_next(list, item, type, member) \
	((type *)rs_list_item_(list, (item)->member.next, offsetof(type, member)))

/* NOLINTBEGIN(bugprone-macro-parentheses): @type and @item are declared, not evaluated */
#define rs_list_for_each(item, list, type, member)                 \
	for (type *item = rs_list_first(list, type, member); item; \
	     item = rs_list_next(list, item, type, member))

/* The body may remove @item, and no other. */
#define rs_list_for_each_safe(item, list, type, member)                            \
	for (type *item = rs_list_first(list, type, member), *item##_next;         \
	     item && (item##_next = rs_list_next(list, item, type, member), true); \
	     item = item##_next)
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
