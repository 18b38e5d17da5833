/* stock.c: setting blocks aside, and handing them out. */
#include "base/stock.h"

#include <stdlib.h>

#include "base/log.h"

bool rs_stock_refill_slowly(struct rs_stock *stock)
{
	while (stock->count < RS_STOCK_COUNT &&
	       (stock->blocks[stock->count] = malloc(RS_STOCK_BLOCK)))
		stock->count++;
	return stock->count == RS_STOCK_COUNT;
}

RS_WARM void *rs_stock_allocate(struct rs_stock *stock, size_t size)
{
	void *block = malloc(size);

	if (!block && stock->count && size <= RS_STOCK_BLOCK)
		block = stock->blocks[--stock->count];
	return block;
}

void rs_stock_tell_shortage(struct rs_stock *stock)
{
	if (!stock->told)
		rs_log_user("out of memory: messages from peers wait until some is free; raise the "
			    "job's memory limit, or lower FI_RIPSTOP_UNEXPECTED_DATA");
	stock->told = true;
}

void rs_stock_destroy(struct rs_stock *stock)
{
	while (stock->count)
		free(stock->blocks[--stock->count]);
}
