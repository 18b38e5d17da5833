/* pair.h: two hosts with a verbs link each on mock devices, and paths that check all traffic. */
#ifndef RS_VERBS_PAIR_H
#define RS_VERBS_PAIR_H

#include "../mock/mock.h"
#include "../unit/unit.h"

#include <errno.h>

#include "device/registry.h"
#include "link/verbs/verbs.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define LOG_LIMIT 4096
#define PAIR_LIMIT 40

struct host {
	struct rs_poller poller;
	struct rs_agenda agenda;
	struct rs_registry *registry;
	struct rs_watch watch;
	struct rs_verbs_shared *shared;
	struct rs_link *link;
	struct mock_traits traits;
	struct mock_device *device;
	struct rs_ip ip;
	uint16_t port;
	bool stopped; /* it is not polled */
};

/* One end of a path. What it receives is checked against the logs of the other. */
struct end {
	struct rs_path *path; /* NULL once it is closed */
	struct end *other;
	int error; /* of the broken event */
	bool refused;
	size_t sent, received, pieces_sent, pieces_landed;
	size_t lengths[LOG_LIMIT];
	struct rs_piece pieces[LOG_LIMIT];
};

struct pair {
	struct end caller, callee;
};

/* A transfer. Its two buffers have guards around each stretch. */
struct move {
	uint64_t id;
	struct end *from;
	size_t length, sent, landed;
	struct iovec source_iov[RS_BUFFER_IOV_LIMIT], sink_iov[RS_BUFFER_IOV_LIMIT];
	struct rs_buffer source, sink;
	bool withdrawn; /* its pieces find no place */
};

/* The two devices of a test. */
struct profile {
	const char *name;
	struct mock_traits first, second;
	size_t lockable; /* `ulimit -l`, and what the devices together register; 0 for no limit */
	bool no_cache;
};

extern struct host hosts[2];

/* cmocka's fixtures. A test's state is its profile, or NULL for two capable devices. */
int set_up(void **state);
int tear_down(void **state);

/* Runs the first @each tests on every profile in turn, and the rest as they are. */
int run_on_profiles(const struct CMUnitTest *tests, size_t count, size_t each);

#define profile_test(test, ...)                                           \
	cmocka_unit_test_prestate_setup_teardown(test, set_up, tear_down, \
						 (&(struct profile){ __VA_ARGS__ }))

/* Opens the link of a host that has none. */
int open_link(struct host *host, struct rs_link_attr attr);
void close_link(struct host *host);

bool poll_host(struct host *host);
/* Polls until nothing happens; and the same after some time has passed. */
void settle(void);
void pass(uint64_t time);

/* From the first host to the second. The call's error is returned in the caller's end. */
struct pair *dial_pair(void);
struct pair *dial_with(struct rs_call call);
void admit_pair(struct pair *pair);
struct pair *connect_pair(void); /* all of that, and it must work */
void close_end(struct end *end, bool gently);

bool try_frame(struct end *end, size_t length, enum rs_urgency urgency);
/* Polls whenever it has to wait. Returns false if the path broke. */
bool send_frames(struct end *end, size_t count, size_t length);

struct move *make_move(struct end *from, size_t length, size_t source_stretches,
		       size_t sink_stretches);
void invite(struct move *move);
/* Sends pieces of @size until the path refuses one. Returns whether all have gone. */
bool push(struct move *move, size_t size);
/* Sends the rest, checks every byte and releases both buffers. Returns false if the path broke. */
bool finish(struct move *move, size_t size);
/* Whether the sink holds nothing of the source. */
bool is_untouched(const struct move *move);

struct rs_path_health health_of(struct end *end);
struct rs_verbs_usage usage_of(const struct host *host);
uint64_t requests(enum ibv_wr_opcode opcode);

#endif
