/* operation.h: the common operations in short form. The context of each is its buffer. */
#ifndef RS_RIG_OPERATION_H
#define RS_RIG_OPERATION_H

#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>

#include "node.h"

#define RS_ONE_SIDED (FI_RMA | FI_ATOMIC)
#define RS_READ_WRITE (FI_REMOTE_READ | FI_REMOTE_WRITE)

/* Tagged, to node->peer. */
void rs_send(struct rs_node *node, const void *bytes, size_t size, uint64_t tag, uint64_t flags);

/* Tagged, from anybody. */
void rs_receive(struct rs_node *node, void *bytes, size_t size, uint64_t tag);

/* Posts a peek from anybody. @flags may add FI_CLAIM or FI_DISCARD. */
void rs_peek(struct rs_node *node, uint64_t tag, uint64_t flags, struct fi_context *context);

/* Peeks until a message with @tag has arrived, and returns what the peek said. */
struct rs_completion rs_expect_arrival(struct rs_node *node, uint64_t tag);

/* Waits for the receive into @bytes, which must have got exactly @size bytes of @expected. */
struct rs_completion rs_expect_message(struct rs_node *node, void *bytes, const void *expected,
				       size_t size);

/* Receives the next message with @tag, and checks it in the same way. */
struct rs_completion rs_expect_next(struct rs_node *node, uint64_t tag, const void *expected,
				    size_t size);

/* Moves one checked message to from->peer, which is @to. Returns the receive's completion. */
struct rs_completion rs_exchange(struct rs_node *from, struct rs_node *to, size_t size);

/* A place in a peer's memory. */
struct rs_remote {
	uint64_t key;
	uint64_t address;
};

struct rs_region {
	struct fid_mr *mr;
	uint8_t *bytes;
	struct rs_remote start;
};

/* Registers @bytes under a key that no other region has. The node owns the region. */
struct rs_region rs_region_open(struct rs_node *node, void *bytes, size_t size, uint64_t access);

/* The same for a blank buffer that peers may read and write. */
struct rs_region rs_region_open_blank(struct rs_node *node, size_t size);

/* Opens a window, which the node owns. */
struct rs_region rs_region_open_window(struct rs_node *node, const struct rs_region *region,
				       size_t offset, size_t size, uint64_t access);

const struct fi_ripstop_ops_mr *rs_region_extension(struct rs_node *node);

static inline struct rs_remote rs_region_at(const struct rs_region *region, uint64_t offset)
{
	return (struct rs_remote){ region->start.key, region->start.address + offset };
}

void rs_write(struct rs_node *node, const void *bytes, size_t size, struct rs_remote to,
	      uint64_t flags);
void rs_read(struct rs_node *node, void *bytes, size_t size, struct rs_remote from, uint64_t flags);

/* Adds 1 to a 64-bit word, and fetches what it was to @before. */
void rs_increment(struct rs_node *node, uint64_t *before, struct rs_remote word);

/* Writes @size new bytes at @remote, finds them at @memory, and reads them back. */
void rs_expect_access(struct rs_node *node, struct rs_remote remote, const void *memory,
		      size_t size);

/* A write and a read of @size bytes at @remote both end with @cause. */
void rs_expect_refusal(struct rs_node *node, struct rs_remote remote, size_t size,
		       enum fi_ripstop_cause cause);

#endif
