/*
 * library.h: libibverbs and librdmacm, which are loaded when an RDMA device is first found.
 *
 * Call rs_ibv.create_qp() for ibv_create_qp(), and rs_rdmacm.connect() for rdma_connect(). Whoever
 * has an rs_rdma_device may do so. These need no library, and are called by their own names:
 * ibv_post_send, ibv_post_recv, ibv_post_srq_recv, ibv_poll_cq, ibv_req_notify_cq, ibv_alloc_mw,
 * ibv_dealloc_mw, ibv_inc_rkey, rdma_get_local_addr and rdma_get_peer_addr. Any other inline
 * function or macro of their headers may name a symbol that the provider is not linked with.
 *
 * ibv_fork_init() is never called: it would take every registered buffer of the program away from
 * its children.
 */
#ifndef RS_DEVICE_LIBRARY_H
#define RS_DEVICE_LIBRARY_H

#include <errno.h>
#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include "base/compiler.h"

/* clang-format off */
/* Each with the version of its symbol that has today's structures. */
#define RS_IBV_CALLS(call)                \
	call(get_device_list, "1.1")      \
	call(free_device_list, "1.1")     \
	call(get_device_guid, "1.1")      \
	call(open_device, "1.1")          \
	call(close_device, "1.1")         \
	call(query_device, "1.1")         \
	call(query_port, "1.1")           \
	call(get_async_event, "1.1")      \
	call(ack_async_event, "1.1")      \
	call(alloc_pd, "1.1")             \
	call(dealloc_pd, "1.1")           \
	call(reg_mr, "1.1")               \
	call(dereg_mr, "1.1")             \
	call(create_comp_channel, "1.0")  \
	call(destroy_comp_channel, "1.0") \
	call(create_cq, "1.1")            \
	call(destroy_cq, "1.1")           \
	call(get_cq_event, "1.1")         \
	call(ack_cq_events, "1.1")        \
	call(create_srq, "1.1")           \
	call(destroy_srq, "1.1")          \
	call(create_qp, "1.1")            \
	call(modify_qp, "1.1")            \
	call(query_qp, "1.1")             \
	call(destroy_qp, "1.1")           \
	call(event_type_str, "1.1")       \
	call(wc_status_str, "1.1")

/* rdma_create_qp() is left out: it takes only librdmacm's own context. See rdma.h. */
#define RS_RDMACM_CALLS(call)              \
	call(create_event_channel, "1.0")  \
	call(destroy_event_channel, "1.0") \
	call(get_cm_event, "1.0")          \
	call(ack_cm_event, "1.0")          \
	call(create_id, "1.0")             \
	call(destroy_id, "1.0")            \
	call(set_option, "1.0")            \
	call(bind_addr, "1.0")             \
	call(resolve_addr, "1.0")          \
	call(resolve_route, "1.0")         \
	call(listen, "1.0")                \
	call(connect, "1.0")               \
	call(accept, "1.0")                \
	call(reject, "1.0")                \
	call(get_src_port, "1.0")          \
	call(get_devices, "1.0")           \
	call(free_devices, "1.0")          \
	call(init_qp_attr, "1.2")          \
	call(establish, "1.2")

/* clang-format on */

/* NOLINTBEGIN(bugprone-macro-parentheses): @name is declared, not evaluated */
#define RS_IBV_MEMBER(name, version) __typeof__(ibv_##name) *name;
#define RS_RDMACM_MEMBER(name, version) __typeof__(rdma_##name) *name;
/* NOLINTEND(bugprone-macro-parentheses) */

struct rs_ibv_calls {
	RS_IBV_CALLS(RS_IBV_MEMBER)
	__typeof__(_ibv_query_gid_table) *query_gid_table;
};

struct rs_rdmacm_calls {
	RS_RDMACM_CALLS(RS_RDMACM_MEMBER)
};

extern struct rs_ibv_calls rs_ibv;
extern struct rs_rdmacm_calls rs_rdmacm;

/* The negative errno of a call that has failed. Some drivers set none. */
static inline int rs_library_error(void)
{
	return errno ? -errno : -EIO;
}

/* Whether @device is in a @list from ibv_get_device_list(). */
static inline bool rs_library_lists(struct ibv_device *const *list, const struct ibv_device *device)
{
	while (*list && *list != device)
		list++;
	return *list;
}

/* Whether the kernel has an RDMA device. It loads nothing. */
bool rs_library_is_needed(void);

/* Fills both tables, once and for good. Returns NULL, or why it cannot. Any thread may call it. */
const char *rs_library_load(void);

#endif
