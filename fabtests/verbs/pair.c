/* pair.c: running the two hosts, and checking what their paths carry. */
#include "pair.h"

#include <sys/mman.h>
#include <unistd.h>

#define MOVE_LIMIT 256
#define GUARD 67
#define BLANK 0xee
#define POLL_LIMIT 100000

struct host hosts[2];
static struct pair *pairs[PAIR_LIMIT];
static size_t pair_count;
static struct move moves[MOVE_LIMIT];
static size_t move_count;
static uint64_t lockable;
/* Frames and sources are cut from it, each at a place of its own. It has no BLANK. */
static uint8_t noise[RS_FRAME_LIMIT + 251];

static const uint8_t *noise_for(size_t number)
{
	return noise + number % 251;
}

static void on_frame(struct rs_path *path, const void *bytes, size_t length)
{
	struct end *end = path->owner;

	assert_true(end->received < end->other->sent);
	assert_int_equal(length, end->other->lengths[end->received % LOG_LIMIT]);
	assert_false(memcmp(bytes, noise_for(end->received++), length));
}

static const struct rs_buffer *on_place(struct rs_path *path, const struct rs_piece *piece)
{
	assert_in_range(piece->sink, 1, move_count);
	return moves[piece->sink - 1].withdrawn ? NULL : &moves[piece->sink - 1].sink;
}

static void on_landed(struct rs_path *path, const struct rs_piece *piece)
{
	struct end *end = path->owner;
	const struct rs_piece *sent = &end->other->pieces[end->pieces_landed++ % LOG_LIMIT];
	struct move *move = &moves[sent->sink - 1];
	uint8_t last[2];

	assert_true(end->pieces_landed <= end->other->pieces_sent);
	assert_int_equal(piece->sink, sent->sink);
	assert_int_equal(piece->offset, sent->offset);
	assert_int_equal(piece->length, sent->length);
	move->landed += piece->length;
	if (move->withdrawn)
		return;
	rs_buffer_read(&move->source, piece->offset + piece->length - 1, &last[0], 1);
	rs_buffer_read(&move->sink, piece->offset + piece->length - 1, &last[1], 1);
	assert_int_equal(last[0], last[1]);
}

static void on_room(struct rs_path *path)
{
	((struct end *)path->owner)->refused = false;
}

static void on_broken(struct rs_path *path, int error)
{
	struct end *end = path->owner;

	assert_true(error > 0);
	end->error = error;
	close_end(end, false);
}

static void adopt(struct end *end, struct rs_path *path)
{
	static const struct rs_path_events events = { .frame = on_frame,
						      .place = on_place,
						      .landed = on_landed,
						      .room = on_room,
						      .broken = on_broken };

	end->path = path;
	path->owner = end;
	path->events = &events;
}

static void on_called(struct rs_link *link, struct rs_path *path)
{
	assert_null(pairs[pair_count - 1]->callee.path);
	adopt(&pairs[pair_count - 1]->callee, path);
}

static void ignore_device(void *context, struct rs_device *device, enum rs_device_event event)
{
}

static void on_registry(struct rs_watch *watch, uint32_t events)
{
	rs_registry_update(rs_container_of(watch, struct host, watch)->registry, ignore_device,
			   NULL);
}

int open_link(struct host *host, struct rs_link_attr attr)
{
	int error = rs_verbs_open(host->shared, &attr, &host->link, &host->port);

	if (error)
		return error;
	host->link->called = on_called;
	return host->link->ops->start(host->link);
}

void close_link(struct host *host)
{
	if (host->link)
		host->link->ops->destroy(host->link);
	host->link = NULL;
}

static void open_host(struct host *host, uint64_t cache_bytes)
{
	struct rs_settings settings = { .links = 1U << RS_LINK_VERBS };

	assert_int_equal(rs_poller_open(&host->poller), 0);
	rs_agenda_init(&host->agenda, RS_SECOND);
	assert_int_equal(rs_registry_open(&settings, &host->registry), 0);
	host->watch =
		(struct rs_watch){ .fd = rs_registry_fd(host->registry), .ready = on_registry };
	assert_int_equal(rs_poller_watch(&host->poller, &host->watch, EPOLLIN), 0);
	assert_int_equal(rs_verbs_shared_open(&host->poller, &host->agenda,
					      rs_registry_rdma(host->registry), cache_bytes,
					      &host->shared),
			 0);
	assert_int_equal(open_link(host, (struct rs_link_attr){ .listens = true }), 0);
}

static void plug(struct host *host, struct mock_traits traits, const char *name,
		 const char *address)
{
	traits.name = traits.interface = name;
	traits.address = address;
	*host = (struct host){ .traits = traits, .ip = ip_of(address) };
	host->device = mock_add(&host->traits);
}

void __real_rs_registrar_init(struct rs_registrar *registrar, const struct rs_registrar_ops *ops);

/* The profile sets `ulimit -l`, whatever this process has. */
void __wrap_rs_registrar_init(struct rs_registrar *registrar, const struct rs_registrar_ops *ops)
{
	__real_rs_registrar_init(registrar, ops);
	registrar->limit = lockable ?: UINT64_MAX;
}

static int make_interfaces(void **state)
{
	for (size_t i = 0; i < sizeof(noise); i++)
		noise[i] = random_below(BLANK);
	return !mock_make_interfaces("10.1.0.1", "10.1.0.2");
}

int set_up(void **state)
{
	struct profile profile = *state ? *(struct profile *)*state : (struct profile){ 0 };

	lockable = profile.lockable;
	if (profile.lockable)
		mock_limit_memory(2 * profile.lockable);
	plug(&hosts[0], profile.first, "a0", "10.1.0.1");
	plug(&hosts[1], profile.second, "a1", "10.1.0.2");
	open_host(&hosts[0], profile.no_cache ? 0 : 64 * MIB);
	open_host(&hosts[1], profile.no_cache ? 0 : 64 * MIB);
	return 0;
}

static void free_buffer(const struct rs_buffer *buffer)
{
	for (size_t i = 0; i < buffer->count; i++)
		munmap((char *)buffer->iov[i].iov_base - GUARD, buffer->iov[i].iov_len + 2 * GUARD);
}

/* The mock ends the program if any of its objects is left. */
int tear_down(void **state)
{
	uint64_t not_ready = mock_counts().not_ready;

	for (; pair_count; pair_count--) {
		close_end(&pairs[pair_count - 1]->caller, false);
		close_end(&pairs[pair_count - 1]->callee, false);
		free(pairs[pair_count - 1]);
	}
	for (struct host *host = hosts; host < hosts + 2; host++) {
		close_link(host);
		rs_verbs_shared_close(host->shared);
		assert_false(rs_agenda_has_tasks(&host->agenda) || host->agenda.earliest);
		assert_true(rs_list_empty(&host->poller.probes));
		rs_registry_close(host->registry);
		rs_poller_close(&host->poller);
	}
	for (; move_count; move_count--) {
		free_buffer(&moves[move_count - 1].source);
		free_buffer(&moves[move_count - 1].sink);
	}
	mock_reset();
	assert_int_equal(not_ready, 0);
	return 0;
}

int run_on_profiles(const struct CMUnitTest *tests, size_t count, size_t each)
{
#define TINY .max_wr = 5, .max_cqe = 6, .max_sge = 1, .max_inline = 1, .max_reads = 1
	static struct profile profiles[] = {
		{ .name = "roce" },
		{ "infiniband", .first = { .infiniband = true }, .second = { .infiniband = true } },
		{ "no_srq", .first = { .no_srq = true }, .second = { .no_srq = true } },
		{ "no_windows", .first = { .no_windows = true }, .second = { .no_windows = true } },
		{ "no_inline", .first = { .clamps_inline = true },
		  .second = { .clamps_inline = true, .max_inline = 32 } },
		{ "no_cache", .no_cache = true },
		{ "tiny_limits", .first = { TINY }, .second = { TINY, .no_srq = true } },
		{ "tiny_callee", .first = { .mtu = IBV_MTU_4096 },
		  .second = { TINY, .mtu = IBV_MTU_512 } },
		{ "tiny_caller", .first = { TINY, .mtu = IBV_MTU_512 },
		  .second = { .mtu = IBV_MTU_4096 } },
		{ "64k_lockable", .lockable = 64 * KIB },
	};
	static struct CMUnitTest all[128];
	static char names[rs_count_of(all)][128];
	size_t total = 0;

	for (size_t i = 0; i < count; i++) {
		for (size_t j = 0; j < (i < each ? rs_count_of(profiles) : 1); j++, total++) {
			if (total == rs_count_of(all))
				abort();
			all[total] = tests[i];
			if (i >= each)
				continue;
			snprintf(names[total], sizeof(names[0]), "%s/%s", tests[i].name,
				 profiles[j].name);
			all[total].name = names[total];
			all[total].initial_state = &profiles[j];
		}
	}
	return _cmocka_run_group_tests("verbs", all, total, make_interfaces, NULL);
}

bool poll_host(struct host *host)
{
	bool active;

	if (host->stopped)
		return false;
	active = rs_agenda_has_tasks(&host->agenda);
	active |= rs_poller_check(&host->poller);
	rs_agenda_advance(&host->agenda, host->agenda.now);
	active |= rs_poller_probe(&host->poller);
	rs_agenda_run_tasks(&host->agenda);
	return active;
}

/* It stops where a keeper would sleep, so that a lost wake-up leaves work undone. */
void settle(void)
{
	for (int polls = 0;; polls++) {
		bool active = poll_host(&hosts[0]);

		active |= poll_host(&hosts[1]);
		for (struct host *host = hosts; host < hosts + 2 && !active; host++)
			active = !host->stopped && !rs_poller_arm(&host->poller);
		if (!active)
			return;
		assert_true(polls < POLL_LIMIT);
	}
}

void pass(uint64_t time)
{
	hosts[0].agenda.now += time;
	hosts[1].agenda.now += time;
	settle();
}

struct pair *dial_with(struct rs_call call)
{
	struct pair *pair = calloc(1, sizeof(*pair));
	struct rs_path *path;

	assert_true(pair && pair_count < PAIR_LIMIT);
	pairs[pair_count++] = pair;
	pair->caller.other = &pair->callee;
	pair->callee.other = &pair->caller;
	pair->caller.error = -hosts[0].link->ops->dial(hosts[0].link, &call, &path);
	if (!pair->caller.error)
		adopt(&pair->caller, path);
	return pair;
}

struct pair *dial_pair(void)
{
	return dial_with((struct rs_call){
		.local = hosts[0].ip, .remote = hosts[1].ip, .port = hosts[1].port });
}

void admit_pair(struct pair *pair)
{
	pair->callee.path->ops->admit(pair->callee.path);
	pair->caller.path->ops->admit(pair->caller.path);
	settle();
}

struct pair *connect_pair(void)
{
	struct pair *pair = dial_pair();

	settle();
	assert_int_equal(pair->caller.error, 0);
	assert_non_null(pair->callee.path);
	admit_pair(pair);
	return pair;
}

void close_end(struct end *end, bool gently)
{
	if (end->path)
		end->path->ops->close(end->path, gently);
	end->path = NULL;
}

bool try_frame(struct end *end, size_t length, enum rs_urgency urgency)
{
	end->refused = !end->path->ops->send(end->path, noise_for(end->sent), length, urgency);
	if (!end->refused)
		end->lengths[end->sent++ % LOG_LIMIT] = length;
	return !end->refused;
}

/* Returns whether the path is still there. Then the room event must have come. */
static bool wait_for_room(struct end *end)
{
	settle();
	if (!end->path || !end->other->path)
		return false;
	assert_false(end->refused);
	return true;
}

bool send_frames(struct end *end, size_t count, size_t length)
{
	while (count && end->path) {
		if (end->sent - end->other->received < LOG_LIMIT &&
		    try_frame(end, length, RS_SEND_NOW))
			count--;
		else if (!wait_for_room(end))
			return false;
	}
	if (!wait_for_room(end))
		return false;
	assert_int_equal(end->other->received, end->sent);
	return true;
}

static struct rs_buffer make_buffer(struct iovec *iov, size_t length, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		/* Halving gives long and short stretches alike. */
		size_t part = i + 1 < count ? length / 2 : length;
		char *bytes = mmap(NULL, part + 2 * GUARD, PROT_READ | PROT_WRITE,
				   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

		assert_ptr_not_equal(bytes, MAP_FAILED);
		memset(bytes, BLANK, part + 2 * GUARD);
		iov[i] = (struct iovec){ bytes + GUARD, part };
		length -= part;
	}
	return (struct rs_buffer){ .iov = iov, .count = count };
}

struct move *make_move(struct end *from, size_t length, size_t source_stretches,
		       size_t sink_stretches)
{
	struct move *move = &moves[move_count];

	assert_true(move_count < MOVE_LIMIT);
	*move = (struct move){ .id = ++move_count, .from = from, .length = length };
	move->source = make_buffer(move->source_iov, length, source_stretches);
	move->sink = make_buffer(move->sink_iov, length, sink_stretches);
	for (size_t at = 0; at < length; at += RS_FRAME_LIMIT)
		rs_buffer_write(&move->source, at, noise_for(move->id + at / RS_FRAME_LIMIT),
				rs_min(RS_FRAME_LIMIT, length - at));
	return move;
}

void invite(struct move *move)
{
	struct rs_path *path = move->from->other->path;

	if (path)
		path->ops->invite(path, move->id, &move->sink, move->length);
	settle();
}

bool push(struct move *move, size_t size)
{
	struct end *end = move->from;

	while (move->sent < move->length && end->path) {
		struct rs_piece piece = { .sink = move->id,
					  .offset = move->sent,
					  .length = rs_min(size, move->length - move->sent) };

		end->refused = !end->path->ops->send_piece(end->path, &piece, &move->source);
		if (end->refused)
			return false;
		end->pieces[end->pieces_sent++ % LOG_LIMIT] = piece;
		move->sent += piece.length;
	}
	return move->sent == move->length;
}

static bool is_blank(const uint8_t *bytes, size_t length)
{
	return !length || (*bytes == BLANK && !memcmp(bytes, bytes + 1, length - 1));
}

bool finish(struct move *move, size_t size)
{
	static uint8_t part[RS_FRAME_LIMIT];
	struct end *end = move->from;

	for (bool gone = false; !gone;) {
		gone = push(move, size);
		if (!wait_for_room(end))
			return false;
	}
	assert_int_equal(move->landed, move->length);
	for (size_t at = 0; at < move->length; at += sizeof(part)) {
		size_t length = rs_min(sizeof(part), move->length - at);

		rs_buffer_read(&move->sink, at, part, length);
		assert_false(memcmp(part, noise_for(move->id + at / sizeof(part)), length));
	}
	for (const struct iovec *iov = move->sink_iov; iov < move->sink_iov + move->sink.count;
	     iov++)
		assert_true(is_blank((uint8_t *)iov->iov_base - GUARD, GUARD) &&
			    is_blank((uint8_t *)iov->iov_base + iov->iov_len, GUARD));
	end->path->ops->release(end->path, &move->source, false);
	end->path->ops->release(end->other->path, &move->sink, false);
	return wait_for_room(end);
}

bool is_untouched(const struct move *move)
{
	return is_blank(move->sink_iov[0].iov_base, move->sink_iov[0].iov_len);
}

struct rs_path_health health_of(struct end *end)
{
	struct rs_path_health health;

	end->path->ops->health(end->path, &health);
	return health;
}

struct rs_verbs_usage usage_of(const struct host *host)
{
	struct rs_verbs_usage usage;

	assert_true(rs_verbs_get_usage(host->shared, 0, &usage));
	return usage;
}

uint64_t requests(enum ibv_wr_opcode opcode)
{
	return mock_counts().requests[opcode];
}
