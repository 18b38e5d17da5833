/* table.c: making, growing and freeing a hash table. */
#include "base/table.h"

#include <stdlib.h>

#define FEWEST_BUCKETS 16

void rs_table_init(struct rs_table *table)
{
	*table = (struct rs_table){ .buckets = &table->only_bucket };
}

static void free_buckets(struct rs_table *table)
{
	if (table->buckets != &table->only_bucket)
		free(table->buckets);
}

void rs_table_destroy(struct rs_table *table)
{
	free_buckets(table);
	rs_table_init(table);
}

void rs_table_grow(struct rs_table *table)
{
	size_t size = rs_max(FEWEST_BUCKETS, (table->mask + 1) * 4);
	struct rs_table_node **buckets = calloc(size, sizeof(struct rs_table_node *));

	if (!buckets)
		return;
	for (size_t i = 0; i <= table->mask; i++) {
		struct rs_table_node *next;

		for (struct rs_table_node *node = table->buckets[i]; node; node = next) {
			next = node->next;
			node->next = buckets[node->hash & (size - 1)];
			buckets[node->hash & (size - 1)] = node;
		}
	}
	free_buckets(table);
	table->buckets = buckets;
	table->mask = size - 1;
}
