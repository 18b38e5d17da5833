/* directory.h: what an endpoint needs of its address vector, and hears from it. */
#ifndef RS_XFER_DIRECTORY_H
#define RS_XFER_DIRECTORY_H

#include <rdma/fabric.h>

#include "channel/name.h"

struct rs_endpoint;

/* Entries have small, dense indexes. An fi_addr_t is an index, under a receive context's. */
struct rs_directory {
	/* Copies out the name at @index. Returns false if there is none. */
	bool (*name)(struct rs_directory *directory, uint64_t index, struct rs_name *name);
	/* Each returns an index, or FI_ADDR_NOTAVAIL. */
	uint64_t (*find_identity)(struct rs_directory *directory,
				  const struct rs_identity *identity);
	uint64_t (*find_service)(struct rs_directory *directory, const struct rs_ip *ip,
				 uint16_t port);
	/* What completions show as the source for @index: its FI_AV_USER_ID, or itself. */
	fi_addr_t (*shown_as)(struct rs_directory *directory, uint64_t index);
	unsigned int context_bits;
};

/* The directory calls these on each endpoint that uses it, once it has made the change. */
void rs_endpoint_inserted(struct rs_endpoint *endpoint, uint64_t index, const struct rs_name *name);
void rs_endpoint_removed(struct rs_endpoint *endpoint, uint64_t index);
/* What @index is shown as has changed. */
void rs_endpoint_relabeled(struct rs_endpoint *endpoint, uint64_t index);

#endif
