/* inbox.c: making and ending match queues. */
#include "xfer/inbox.h"

#include "xfer/message.h"

#define SPARE_BYTES ((size_t)4 << 20)

void rs_inbox_init(struct rs_inbox *inbox, const uint64_t *now)
{
	*inbox = (struct rs_inbox){ .now = now };
	for (size_t kind = 0; kind < rs_count_of(inbox->posted); kind++) {
		rs_posted_queue_init(&inbox->posted[kind]);
		rs_arrived_queue_init(&inbox->arrived[kind]);
	}
	rs_pool_init(&inbox->receives, sizeof(struct rs_receive), SPARE_BYTES);
	rs_pool_init(&inbox->small_messages, sizeof(struct rs_message) + RS_SMALL_PAYLOAD,
		     SPARE_BYTES);
	rs_scrap_init(&inbox->large_messages, SPARE_BYTES);
	rs_list_init(&inbox->claimed);
	rs_list_init(&inbox->fetching);
}

void rs_inbox_destroy(struct rs_inbox *inbox)
{
	for (size_t kind = 0; kind < rs_count_of(inbox->posted); kind++)
		rs_posted_queue_destroy(&inbox->posted[kind]);
	rs_pool_destroy(&inbox->receives);
	rs_pool_destroy(&inbox->small_messages);
	rs_scrap_clear(&inbox->large_messages);
}
