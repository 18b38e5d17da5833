/* carrier.h: what the traffic program needs of a transport: libfabric's own API, or an MPI. */
#ifndef RS_FAULT_CARRIER_H
#define RS_FAULT_CARRIER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define RS_RANK_LIMIT 8
/* The most operations that are started between two waits. */
#define RS_OPERATION_LIMIT 64

/* Rank 0 has traffic with every other rank, and those with rank 0 alone. */
struct rs_traffic {
	int rank, ranks;
	bool gentle;	/* sleep rather than spin */
	bool one_sided; /* RMA and atomics too */
	bool connected; /* FI_EP_MSG */
	bool triggered;
};

extern struct rs_traffic rs_traffic;

/* A carrier calls this while it waits. It returns once this rank is not told to be away. */
void rs_traffic_stay_away(void);

/* Settles the rank and their number, and returns @size bytes that peers reach by offset. */
void *rs_carrier_open(size_t size);
void rs_carrier_close(void);

/* Each of these starts an operation. Messages of one kind, tagged or not, match in order. */
void rs_carrier_send(int peer, bool tagged, const void *bytes, size_t size);
void rs_carrier_receive(int peer, bool tagged, void *bytes, size_t room, size_t *size);
void rs_carrier_write(int peer, size_t offset, const void *bytes, size_t size);
void rs_carrier_read(int peer, size_t offset, void *bytes, size_t size);
void rs_carrier_increment(int peer, size_t offset, uint64_t *fetched);

/* Sends a tagged message once all RMA and atomics so far have taken effect at the peer. */
void rs_carrier_conclude(int peer, const void *bytes, size_t size);

/* Waits for all that was started. Returns NULL, or the text of the first error. */
const char *rs_carrier_wait(void);

#endif
