/* table.h: a chained hash table whose nodes live inside their items. It grows as it fills. */
#ifndef RS_BASE_TABLE_H
#define RS_BASE_TABLE_H

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/compiler.h"

struct rs_table_node {
	struct rs_table_node *next;
	uint64_t hash;
};

/* It points into itself, so it cannot be moved. */
struct rs_table {
	struct rs_table_node **buckets;
	size_t mask;
	size_t count;
	struct rs_table_node *only_bucket;
};

static inline uint64_t rs_hash_bytes(const void *bytes, size_t length)
{
	return XXH3_64bits(bytes, length);
}

static inline uint64_t rs_hash_word(uint64_t word)
{
	return XXH3_64bits(&word, sizeof(word));
}

static inline uint64_t rs_hash_pair(uint64_t first, uint64_t second)
{
	const uint64_t words[] = { first, second };

	return XXH3_64bits(words, sizeof(words));
}

void rs_table_init(struct rs_table *table);

/* Frees the buckets and leaves the table empty. The items stay their owner's. */
void rs_table_destroy(struct rs_table *table);

void rs_table_grow(struct rs_table *table);

/* Cannot fail: without memory to grow, the chains only get longer. */
static inline void rs_table_insert(struct rs_table *table, struct rs_table_node *node,
				   uint64_t hash)
{
	struct rs_table_node **bucket;

	if (rs_unlikely(table->count++ > table->mask))
		rs_table_grow(table);
	bucket = &table->buckets[hash & table->mask];
	node->hash = hash;
	node->next = *bucket;
	*bucket = node;
}

/* The pointer that leads to @node, which is in the table. */
static inline struct rs_table_node **rs_table_slot(struct rs_table *table,
						   const struct rs_table_node *node)
{
	struct rs_table_node **slot = &table->buckets[node->hash & table->mask];

	while (*slot != node)
		slot = &(*slot)->next;
	return slot;
}

static inline void rs_table_remove(struct rs_table *table, struct rs_table_node *node)
{
	*rs_table_slot(table, node) = node->next;
	table->count--;
}

/* Puts @heir in the place of @node, under the same hash. */
static inline void rs_table_replace(struct rs_table *table, struct rs_table_node *node,
				    struct rs_table_node *heir)
{
	*heir = *node;
	*rs_table_slot(table, node) = heir;
}

static inline void *rs_table_item_(struct rs_table_node *node, uint64_t hash, size_t offset)
{
	while (node && node->hash != hash)
		node = node->next;
	return node ? (char *)node - offset : NULL;
}

/* Visits the items that were inserted under @wanted. The caller compares their keys. */
/* NOLINTBEGIN(bugprone-macro-parentheses): @type and @item are declared, not evaluated */
#define rs_table_for_each(item, table, wanted, type, member)                                 \
	for (type *item = rs_table_item_((table)->buckets[(wanted) & (table)->mask], wanted, \
					 offsetof(type, member));                            \
	     item; item = rs_table_item_(item->member.next, wanted, offsetof(type, member)))
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
