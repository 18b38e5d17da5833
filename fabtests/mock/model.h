/* model.h: the objects of the mock, and what its files share. */
#ifndef RS_MOCK_MODEL_H
#define RS_MOCK_MODEL_H

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/address.h"
#include "base/list.h"
#include "mock.h"

#define MOCK_SGE_LIMIT 8
#define MOCK_INLINE_LIMIT 512
#define MOCK_REMOTE_RIGHTS (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE)

/* Holds the one lock until the end of the block. */
#define LOCKED __attribute__((cleanup(mock_unlock), unused)) int locked = mock_lock()

/* The start of a call that can fail, which then returns @failure. */
#define FALLIBLE(failure)       \
	LOCKED;                 \
	if (mock_should_fail()) \
	return failure

struct mock_device {
	struct ibv_device ibv;
	struct mock_traits traits;
	struct rs_list node;
	struct rs_ip ip;
	union ibv_gid gid;
	bool removed, broken, down, silent, stale, deaf;
	struct ibv_context *managers; /* librdmacm's context */
	unsigned int ids;
	bool noticed; /* librdmacm knows that it was removed */
};

/* Events behind a descriptor, which is readable while there are any. */
struct mock_queue {
	struct rs_list events;
	int fd;
};

struct mock_event {
	struct rs_list node;
	void *object;
	struct ibv_async_event async;
	struct rdma_cm_event cm;
	uint8_t data[196];
};

struct mock_context {
	struct ibv_context ibv;
	struct rs_list node;
	struct mock_queue events;
	unsigned int users;
};

struct mock_pd {
	struct ibv_pd ibv;
	unsigned int users;
};

/* A region or a window. */
struct mock_key {
	struct ibv_mr mr;
	struct ibv_mw mw;
	struct rs_list node;
	unsigned int access;
	bool is_window;
	unsigned int windows;
	struct mock_key *region; /* of a window that is bound */
	struct mock_qp *qp;
};

struct mock_completion {
	struct rs_list node;
	struct ibv_wc wc;
	struct mock_qp *qp;
	uint64_t retires; /* once it is polled, the send queue is free up to this request */
};

struct mock_cq {
	struct ibv_cq ibv;
	struct rs_list completions;
	int count;
	bool armed;
	unsigned int users;
};

struct mock_work {
	struct rs_list node;
	struct ibv_send_wr wr; /* of a receive, only the id and the list count */
	struct ibv_sge list[MOCK_SGE_LIMIT];
	uint64_t number;
	bool met_no_receive;
	char bytes[MOCK_INLINE_LIMIT];
};

struct mock_receives {
	struct rs_list posted;
	uint32_t count, limit, sge_limit;
};

struct mock_srq {
	struct ibv_srq ibv;
	struct mock_receives receives;
	unsigned int users;
};

struct mock_qp {
	struct ibv_qp ibv;
	struct rs_list node;
	struct ibv_qp_attr attr;
	bool signals_all;
	struct rs_list sends;
	uint64_t posted, retired;
	struct mock_receives receives;
};

struct mock_world {
	struct rs_list devices, contexts, keys, qps, ids;
	struct mock_counts counts;
	size_t memory_limit;
	uint32_t serial;
};

extern struct mock_world mock;

static inline struct mock_device *mock_device_of(const struct ibv_context *context)
{
	return (struct mock_device *)context->device;
}

static inline bool mock_is_reachable(const struct mock_device *device)
{
	return !device->removed && !device->broken && !device->down && !device->silent;
}

/* Each sets errno, and returns what its kind of call does on failure. */
static inline void *mock_null(int error)
{
	errno = error;
	return NULL;
}

static inline int mock_minus(int error)
{
	errno = error;
	return -1;
}

int mock_lock(void);
void mock_unlock(const int *unused);
bool mock_should_fail(void);
void mock_require(bool condition, const char *otherwise);
void *mock_allocate(size_t size);
void *mock_create(size_t size); /* counted as live */
int mock_destroy(void *object);

void mock_queue_open(struct mock_queue *queue);
void mock_queue_close(struct mock_queue *queue);
struct mock_event *mock_queue_add(struct mock_queue *queue, void *object);
struct mock_event *mock_queue_take(struct mock_queue *queue);
void mock_queue_purge(struct mock_queue *queue, const void *object);

struct ibv_context *mock_open_context(struct mock_device *device);
void mock_close_context(struct ibv_context *context);
void mock_forget_events(struct ibv_context *context, const void *object);

void mock_complete(struct ibv_cq *cq, struct mock_qp *qp, struct ibv_wc wc, uint64_t retires);
void mock_unbind(struct mock_key *window);
void mock_drop_works(struct rs_list *works);
int mock_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask);
void mock_fail_qp(struct mock_qp *qp);
void mock_run(void);
void mock_tell_ids(struct mock_device *device, enum rdma_cm_event_type type);

bool __wrap_rs_library_is_needed(void);
void mock_offer_devices(void);
void mock_offer_resources(void);
void mock_offer_manager(void);
void mock_offer_queues(struct ibv_context_ops *ops);
void mock_offer_posting(struct ibv_context_ops *ops);

#endif
