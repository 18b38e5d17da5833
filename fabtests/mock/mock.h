/*
 * mock.h: made-up RDMA devices, behind libibverbs and librdmacm, that move bytes within a process.
 *
 * A test links $(mock_libraries) with $(mock_flags). Each device has one port, and carries one
 * address that the test has given to a real interface. All devices reach each other. Work is done
 * within the call that makes it possible. What would hang or corrupt a real program (a full
 * completion queue, an event left unacknowledged) aborts this one. Any thread may call.
 */
#ifndef RS_MOCK_MOCK_H
#define RS_MOCK_MOCK_H

#include "device/library.h"

/* A field that is zero gives a capable RoCE device. */
struct mock_traits {
	const char *name, *interface, *address; /* they must last */
	uint64_t guid;
	bool infiniband, iwarp, only_roce_v1;
	bool no_rc, no_srq, no_windows, binds_fail;
	/* As Soft-RoCE, it hears no call once it has sent through an interface that is down. */
	bool software;
	bool clamps_inline; /* as hfi1 and hns, it lowers a request to @max_inline, even to 0 */
	bool always_open;   /* as irdma, its queue pairs have remote rights, whatever is asked */
	bool unannounced;   /* no uevent tells of it, as in a container */
	int max_wr, max_cqe, max_sge, max_inline, max_reads;
	enum ibv_mtu mtu;
};

struct mock_counts {
	uint64_t requests[IBV_WR_SEND_WITH_INV + 1]; /* carried out, by opcode */
	uint64_t not_ready;			     /* requests that met no receive (RNR) */
	size_t registered;			     /* bytes, at present */
	uint64_t open_regions;			     /* ever registered with remote rights */
	size_t live;				     /* objects of every kind, at present */
	unsigned int loads;			     /* calls of the loader */
};

struct mock_device;

/* Moves to a new network namespace, with a cable between the interfaces a0 and a1 (each a /24). */
bool mock_make_interfaces(const char *first_address, const char *second_address);

/* Forgets every device and knob. Nothing may be live. */
void mock_reset(void);
struct mock_counts mock_counts(void);

struct mock_device *mock_add(const struct mock_traits *traits);

/* As with Soft-RoCE, the removal is over only when every context is closed, librdmacm's too. */
void mock_remove(struct mock_device *device);
bool mock_is_released(struct mock_device *device);

/* A device that is broken flushes its queue pairs, and cannot be opened until it is mended. */
void mock_set_broken(struct mock_device *device, bool broken);

/* Requests wait while a port is down, or while its cable is silent, which raises no event. */
void mock_set_port(struct mock_device *device, bool active);
void mock_set_silent(struct mock_device *device, bool silent);

/* Moves each queue pair of @device to the error state, with IBV_EVENT_QP_FATAL. */
void mock_break_queue_pairs(struct mock_device *device);

/* Tells each id on @device that the hardware behind its address has changed, as in a bond. */
void mock_change_address(struct mock_device *device);

/* The next call to @device meets a connection that its kernel remembers, and is rejected. */
void mock_leave_stale_connection(struct mock_device *device);

/* Raises @event, which is of an object of @context or of its port. */
void mock_raise(struct ibv_context *context, const struct ibv_async_event *event);

/* That of the packets which @qp sends. */
uint8_t mock_traffic_class(const struct ibv_qp *qp);

void mock_limit_memory(size_t bytes);

/* One call that can fail does, after @successes others. The second says if it did, and ends it. */
void mock_fail_after(unsigned int successes);
bool mock_stop_failing(void);

#endif
