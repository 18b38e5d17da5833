/* collective.c: the calls of fi_collective(3), which all answer -FI_ENOSYS. */
#include "ofi/collective.h"

#include <rdma/fi_atomic.h>
#include <rdma/fi_collective.h>

/* Defines a slot from the parameters that follow the endpoint. */
#define REFUSE(name, ...)                                   \
	static ssize_t name(struct fid_ep *ep, __VA_ARGS__) \
	{                                                   \
		return -FI_ENOSYS;                          \
	}

#define BUFFERS const void *buffer, size_t count, void *desc, void *result, void *result_desc

REFUSE(no_barrier, fi_addr_t group, void *context)
REFUSE(no_barrier_with_flags, fi_addr_t group, uint64_t flags, void *context)
REFUSE(no_broadcast, void *buffer, size_t count, void *desc, fi_addr_t group, fi_addr_t root,
       enum fi_datatype datatype, uint64_t flags, void *context)
REFUSE(no_exchange, BUFFERS, fi_addr_t group, enum fi_datatype datatype, uint64_t flags,
       void *context)
REFUSE(no_rooted_exchange, BUFFERS, fi_addr_t group, fi_addr_t root, enum fi_datatype datatype,
       uint64_t flags, void *context)
REFUSE(no_reduction, BUFFERS, fi_addr_t group, enum fi_datatype datatype, enum fi_op op,
       uint64_t flags, void *context)
REFUSE(no_rooted_reduction, BUFFERS, fi_addr_t group, fi_addr_t root, enum fi_datatype datatype,
       enum fi_op op, uint64_t flags, void *context)
REFUSE(no_message, const struct fi_msg_collective *msg, struct fi_ioc *results, void **result_desc,
       size_t result_count, uint64_t flags)

struct fi_ops_collective rs_collective_ops = {
	.size = sizeof(struct fi_ops_collective),
	.barrier = no_barrier,
	.broadcast = no_broadcast,
	.alltoall = no_exchange,
	.allreduce = no_reduction,
	.allgather = no_exchange,
	.reduce_scatter = no_reduction,
	.reduce = no_rooted_reduction,
	.scatter = no_rooted_exchange,
	.gather = no_rooted_exchange,
	.msg = no_message,
	.barrier2 = no_barrier_with_flags,
};
