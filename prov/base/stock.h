/*
 * stock.h: memory that is set aside to finish accepted work when malloc() fails.
 *
 * New work is taken on only while the stock is whole, so a shortage turns into waiting.
 */
#ifndef RS_BASE_STOCK_H
#define RS_BASE_STOCK_H

#include "base/compiler.h"

#define RS_STOCK_BLOCK 16384
#define RS_STOCK_COUNT 8

/* It starts all zero. */
struct rs_stock {
	size_t count;
	void *blocks[RS_STOCK_COUNT];
	bool told;
};

bool rs_stock_refill_slowly(struct rs_stock *stock);

/* Returns whether it is whole. */
RS_INLINE bool rs_stock_refill(struct rs_stock *stock)
{
	return rs_likely(stock->count == RS_STOCK_COUNT) || rs_stock_refill_slowly(stock);
}

/* Like malloc(), but fails only once the stock is spent too. The block is for free(). */
void *rs_stock_allocate(struct rs_stock *stock, size_t size);

/* Tells the user, once, that work waits for memory. */
void rs_stock_tell_shortage(struct rs_stock *stock);

void rs_stock_destroy(struct rs_stock *stock);

#endif
