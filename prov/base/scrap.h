/*
 * scrap.h: freed blocks of any size, which go back to the heap only as new ones are needed.
 *
 * When a burst of large blocks is freed, glibc returns their pages to the kernel, and the next
 * burst spends most of its time in page faults. What is kept never adds to the peak of what is in
 * use.
 */
#ifndef RS_BASE_SCRAP_H
#define RS_BASE_SCRAP_H

#include <stddef.h>

struct rs_scrap {
	struct rs_scrap_block *newest;
	size_t room; /* how many more bytes it would keep */
};

void rs_scrap_init(struct rs_scrap *scrap, size_t limit);

/* As malloc(), for at least 16 bytes. The block is for rs_scrap_put() or free(). */
void *rs_scrap_get(struct rs_scrap *scrap, size_t size);
void rs_scrap_put(struct rs_scrap *scrap, void *block, size_t size);

/* Frees all that it keeps. It can still be used. */
void rs_scrap_clear(struct rs_scrap *scrap);

#endif
