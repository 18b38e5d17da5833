/* queue_pair.h: breaks this process's RDMA connections behind the provider's back. */
#ifndef RS_RIG_QUEUE_PAIR_H
#define RS_RIG_QUEUE_PAIR_H

#include <stddef.h>

/*
 * Moves the connected queue pairs, but for the first @spared, to the error state, which loses
 * whatever was in flight. Returns how many it moved. It is safe in a signal handler.
 */
size_t rs_queue_pairs_break(size_t spared);

/* How many are connected. */
size_t rs_queue_pairs_count(void);

#endif
