/* scrap.c: a stack of blocks, each of which notes its size. */
#include "base/scrap.h"

#include <stdlib.h>

#include "base/compiler.h"

struct rs_scrap_block {
	struct rs_scrap_block *older;
	size_t size;
};

void rs_scrap_init(struct rs_scrap *scrap, size_t limit)
{
#ifdef __SANITIZE_ADDRESS__
	/* A kept block would hide a use after free. */
	limit = 0;
#endif
	*scrap = (struct rs_scrap){ .room = limit };
}

static struct rs_scrap_block *pop(struct rs_scrap *scrap)
{
	struct rs_scrap_block *block = scrap->newest;

	scrap->newest = block->older;
	scrap->room += block->size;
	return block;
}

RS_HOT void *rs_scrap_get(struct rs_scrap *scrap, size_t size)
{
	size_t before = scrap->room;

	if (scrap->newest && scrap->newest->size == size)
		return pop(scrap);
	while (scrap->newest) {
		free(pop(scrap));
		if (scrap->room - before >= size)
			break;
	}
	return malloc(size);
}

RS_HOT void rs_scrap_put(struct rs_scrap *scrap, void *block, size_t size)
{
	if (size > scrap->room) {
		free(block);
		return;
	}
	*(struct rs_scrap_block *)block = (struct rs_scrap_block){ scrap->newest, size };
	scrap->newest = block;
	scrap->room -= size;
}

void rs_scrap_clear(struct rs_scrap *scrap)
{
	while (scrap->newest)
		free(pop(scrap));
}
