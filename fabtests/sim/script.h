/* script.h: what the programs of one seed are to do, and what has become of it. */
#ifndef SIM_SCRIPT_H
#define SIM_SCRIPT_H

#include "party.h"

/* Each has a bit of its own in an atomic's sum, and a spare one that shows a repeat. */
#define SIM_ATOMIC_LIMIT 32
#define SIM_OPERATION_LIMIT 64
#define SIM_RECEIVE_LIMIT (2 * SIM_OPERATION_LIMIT)
#define SIM_ACTOR_LIMIT (SIM_HOST_LIMIT + 2)

/* A tag is a class, which receives select by, under the number of its operation. */
#define SIM_CLASS_BITS 2
#define SIM_CLASS_MASK ((UINT64_C(1) << SIM_CLASS_BITS) - 1)

/* The key of each host's sum. An operation's own region has its number as its key. */
#define SIM_SUM_KEY 1000
#define SIM_BAD_KEY 1001

enum sim_progress {
	SIM_PLANNED,
	SIM_ARMED, /* it waits for its trigger */
	SIM_POSTED,
	SIM_SUCCEEDED,
	SIM_FAILED,
	SIM_DROPPED, /* cancelled, or discarded by a close, or never posted */
};

struct sim_actor;

struct sim_operation {
	size_t number;
	struct sim_actor *from, *to;
	uint64_t time;
	struct rs_request request;
	size_t length;
	const void *content;
	uint64_t threshold; /* if not 0, it waits until so many of its actor's sends have ended */
	struct rs_trigger trigger;
	bool is_last; /* its actor leaves as soon as it is posted */

	/* Of an access. A read that follows a write has no region, and reads what that wrote. */
	struct rs_vector target;
	struct rs_area area;
	struct sim_operation *follows;
	bool followed;
	uint64_t revoke_time;
	uint64_t addend;

	enum sim_progress progress;
	uint64_t posted, ended; /* ticks */
	bool revoked;
	bool landed;   /* a write's bytes were seen in their place */
	bool notified; /* its data reached the target's queue */
	uint64_t fetched;
	const struct sim_receive *receive;
};

struct sim_receive {
	struct sim_actor *actor;
	struct sim_actor *source; /* NULL: any */
	uint64_t time;
	size_t size;
	struct rs_receive_request request;

	enum sim_progress progress;
	uint64_t posted, ended; /* ticks */
	bool cancelled;
};

/* One endpoint's program. The first of them are the hosts' unconnected ones, in their order. */
struct sim_actor {
	struct sim_party party;
	struct sim_host *host;
	struct sim_actor *partner; /* of a connected one */
	uint64_t order;		   /* the FI_ORDER_* bits that it asks for */

	/* By host. */
	uint64_t insert_times[SIM_HOST_LIMIT], remove_times[SIM_HOST_LIMIT];
	uint64_t removed[SIM_HOST_LIMIT]; /* a tick, or 0 */
	bool stranger[SIM_HOST_LIMIT];	  /* it is not listed from the start */

	uint64_t sweep_time; /* then it posts a receive for each message that it still lacks */
	uint64_t close_time;
	bool connected;
	bool lost;
	bool left; /* early, by a close or a shutdown */
};

enum sim_act {
	SIM_ACT_WORK,
	SIM_ACT_CANCEL, /* the receives that are left over */
	SIM_ACT_CLOSE,
};

struct sim_script {
	enum sim_act act;
	uint64_t span;
	bool by_service; /* directories hold addresses and ports, not secrets */
	bool leaves_early;
	uint64_t server_lost_at; /* the next operation for it waits a whole timeout again */
	struct sim_actor actors[SIM_ACTOR_LIMIT];
	size_t actor_count;
	struct sim_operation operations[SIM_OPERATION_LIMIT];
	size_t operation_count;
	struct sim_receive receives[SIM_RECEIVE_LIMIT];
	size_t receive_count;
	uint64_t sums[SIM_HOST_LIMIT];
	struct rs_area sum_areas[SIM_HOST_LIMIT];
};

extern struct sim_script sim_script;

/* NOLINTBEGIN(bugprone-macro-parentheses): @item is declared, not evaluated */
#define sim_for_each(type, item, array, count) \
	for (type *item = sim_script.array; item < sim_script.array + sim_script.count; item++)
/* NOLINTEND(bugprone-macro-parentheses) */
#define sim_for_each_actor(item) sim_for_each(struct sim_actor, item, actors, actor_count)
#define sim_for_each_operation(item) \
	sim_for_each(struct sim_operation, item, operations, operation_count)
#define sim_for_each_receive(item) sim_for_each(struct sim_receive, item, receives, receive_count)

static inline bool sim_is_message(const struct sim_operation *operation)
{
	return operation->request.kind <= RS_REQUEST_TAGGED;
}

/* Fills in sim_setup. */
void sim_script_choose_setup(void);

/* For hosts that have started. It registers their memory, and opens no endpoint. */
void sim_script_write(void);

/* Adds a receive that @message fits, and that selects it unless it is @for_any. */
void sim_script_add_receive(const struct sim_operation *message, uint64_t time, bool for_any);

/* Closes the regions of the hosts that live. */
void sim_script_release(void);

#endif
