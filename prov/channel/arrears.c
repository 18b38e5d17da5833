/* arrears.c: a list of due copies, oldest first. */
#include "channel/arrears.h"

#include "channel/channel.h"

void rs_arrears_add(struct rs_arrears *arrears, const struct rs_due_copy *copy)
{
	if (arrears->count == RS_ARREARS_LIMIT)
		rs_arrears_settle(arrears);
	arrears->copies[arrears->count++] = *copy;
}

void rs_arrears_settle(struct rs_arrears *arrears)
{
	for (unsigned int i = 0; i < arrears->count; i++) {
		const struct rs_due_copy *copy = &arrears->copies[i];

		if (copy->channel->sent - copy->sequence <= copy->channel->replay.count)
			rs_copy(copy->to, copy->from, copy->length);
	}
	arrears->count = 0;
}
