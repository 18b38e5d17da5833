/* script.c: choosing a network and a workload. */
#include "script.h"

#include "buffers.h"

struct sim_script sim_script;

static size_t atomic_count;

void sim_script_choose_setup(void)
{
	static const uint64_t megabits[] = { 100, 1000, 1000, 1000, 10000 };
	static const size_t segments[] = { 1448, 4096, 8960 };
	struct rs_settings *settings = &sim_setup.settings;

	sim_setup_reset();
	sim_setup.host_count = sim_chance(70) ? 2 : 3;
	sim_setup.cable_count = sim_between(1, SIM_CABLE_LIMIT);
	for (size_t i = 0; i < sim_setup.cable_count; i++) {
		sim_setup.cables[i].rate = sim_pick(megabits) * SIM_MEGABIT;
		sim_setup.cables[i].latency = sim_scaled(10, 2000) * RS_MICROSECOND;
	}
	sim_setup.layout = sim_below(SIM_LAYOUT_COUNT);
	sim_setup.has_bridge = sim_chance(20);
	sim_setup.has_rdma = sim_chance(30);
	sim_setup.parks = sim_chance(20);
	sim_setup.uncounted = sim_chance(40);
	sim_setup.hides_speed = sim_chance(30);
	sim_setup.segment_size = sim_pick(segments);
	sim_setup.socket_buffer = sim_scaled(4, 64) * SIM_KIB;
	sim_setup.eager_size = sim_scaled(2, 8) * SIM_KIB;
	sim_setup.unanswered_size = sim_chance(50) ? 2 * sim_setup.eager_size : 0;
	sim_setup.piece_size = sim_scaled(2, 8) * SIM_KIB;
	sim_setup.loan_size = sim_chance(70) ? sim_scaled(1, 16) * SIM_KIB : 0;
	sim_setup.push_size = sim_chance(80) ? sim_scaled(2, 64) * SIM_KIB : 0;
	sim_setup.reaction_time = sim_scaled(2, 1000) * RS_MICROSECOND;
	sim_setup.lends_first = sim_chance(70);
	settings->tcp_lend = sim_chance(50) ? RS_DIRECT_ALWAYS : RS_DIRECT_IF_FASTER;
	settings->peer_timeout = sim_between(12, 20) * RS_SECOND;
	if (sim_chance(30))
		settings->unexpected_data = sim_scaled(1, 64) * SIM_KIB;
	if (sim_chance(20))
		settings->unexpected_headers = sim_scaled(1, 64) * SIM_KIB;
	if (sim_chance(10))
		settings->streams = 2;
	if (sim_chance(20))
		*(sim_chance(50) ? &settings->prefer : &settings->standby) =
			(struct rs_interface_filter){ .count = 1, .rules[0].name = "eth1" };
	if (sim_chance(20))
		rs_auth_key_make(&settings->auth_key, "key", 3);
}

static uint64_t some_time(void)
{
	return sim_now + sim_between(0, sim_script.span);
}

static struct sim_actor *add_actor(struct sim_host *host)
{
	struct sim_actor *actor = &sim_script.actors[sim_script.actor_count++];

	*actor = (struct sim_actor){
		.host = host,
		.sweep_time = sim_now + 3 * sim_script.span,
		.close_time = RS_NEVER,
	};
	for (size_t i = 0; i < SIM_HOST_LIMIT; i++) {
		actor->insert_times[i] = RS_NEVER;
		actor->remove_times[i] = RS_NEVER;
	}
	return actor;
}

static void plan_directory(struct sim_actor *actor, bool with_removals)
{
	sim_for_each_host(host) {
		size_t i = host->index;

		if (host == actor->host)
			continue;
		actor->stranger[i] = sim_chance(15);
		actor->insert_times[i] = actor->stranger[i] ? some_time() : sim_now;
		if (with_removals && sim_chance(50))
			actor->remove_times[i] = rs_max(some_time(), actor->insert_times[i]);
	}
}

static void plan_actors(void)
{
	bool with_removals = sim_chance(12);
	size_t first = sim_below(sim_setup.host_count);
	struct sim_actor *caller;

	sim_for_each_host(host)
		plan_directory(add_actor(host), with_removals);
	if (!sim_chance(30))
		return;
	caller = add_actor(&sim_hosts[first]);
	caller->partner = add_actor(&sim_hosts[(first + 1) % sim_setup.host_count]);
	caller->partner->partner = caller;
}

/* Sizes at which the protocol changes are the likeliest to go wrong. */
static size_t some_length(void)
{
	const size_t edges[] = { 1,
				 RS_INJECT_SIZE,
				 sim_setup.eager_size,
				 2 * (size_t)sim_setup.eager_size,
				 sim_setup.piece_size,
				 2 * (size_t)sim_setup.piece_size,
				 sim_setup.push_size + 1 };

	if (sim_chance(20)) {
		size_t edge = sim_pick(edges);

		return edge - 1 + sim_below(3);
	}
	if (sim_chance(50))
		return sim_scaled(1, RS_INJECT_SIZE);
	return sim_scaled(RS_INJECT_SIZE, (sim_chance(5) ? 256 : 48) * SIM_KIB);
}

static void open_area(struct sim_host *host, struct rs_area *area, const struct iovec *iov,
		      size_t count, uint64_t key)
{
	sim_host_enter(host);
	sim_check(!rs_region_init(&area->region, iov, count, 0, FI_REMOTE_READ | FI_REMOTE_WRITE) &&
			  !rs_keys_insert(&host->memory.keys, &area->region, key),
		  "a region cannot be opened");
	rs_area_init(area);
}

static void cut_into_ranges(struct rs_request *request, size_t length, uint64_t key)
{
	uint64_t done = 0;

	request->range_count = length > RS_REMOTE_IOV_LIMIT && sim_chance(20)
				       ? sim_between(2, RS_REMOTE_IOV_LIMIT)
				       : 1;
	for (size_t left = request->range_count; left--;) {
		uint64_t part = left ? sim_between(1, length - done - left) : length - done;

		request->ranges[request->range_count - 1 - left] =
			(struct rs_wire_range){ done, part, key };
		done += part;
	}
}

/* An inject has no completion, and no context. */
static void choose_level(struct sim_operation *operation, uint64_t strongest)
{
	const uint64_t levels[] = { 0, FI_INJECT_COMPLETE, FI_TRANSMIT_COMPLETE,
				    FI_DELIVERY_COMPLETE, strongest };
	struct rs_request *request = &operation->request;

	if (operation->length <= RS_INJECT_SIZE && sim_chance(40)) {
		request->flags |= FI_INJECT;
		if (sim_chance(70)) {
			request->flags &= ~FI_COMPLETION;
			request->context = NULL;
			return;
		}
	}
	request->flags |= sim_pick(levels);
}

void sim_script_add_receive(const struct sim_operation *message, uint64_t time, bool for_any)
{
	struct sim_receive *receive = &sim_script.receives[sim_script.receive_count++];
	struct rs_receive_request *request = &receive->request;

	*receive = (struct sim_receive){
		.actor = message->to,
		.time = time,
		.size = message->length,
		.request = { .kind = message->request.kind,
			     .flags = FI_COMPLETION,
			     .address = FI_ADDR_UNSPEC,
			     .context = receive },
	};
	if (sim_chance(20))
		receive->size = some_length();
	if (!for_any && !message->to->partner && sim_chance(60)) {
		receive->source = message->from;
		request->address = message->from->host->index;
	}
	if (request->kind == RS_REQUEST_TAGGED) {
		const uint64_t ignores[] = { 0, ~SIM_CLASS_MASK, ~SIM_CLASS_MASK, ~UINT64_C(1),
					     UINT64_MAX };

		request->ignore = for_any ? UINT64_MAX : sim_pick(ignores);
		request->tag = message->request.tag;
	}
}

static void plan_message(struct sim_operation *operation)
{
	struct rs_request *request = &operation->request;

	request->kind = sim_chance(70) ? RS_REQUEST_TAGGED : RS_REQUEST_MESSAGE;
	if (request->kind == RS_REQUEST_TAGGED)
		request->tag = operation->number << SIM_CLASS_BITS | sim_below(SIM_CLASS_MASK + 1);
	if (request->kind == RS_REQUEST_MESSAGE || sim_chance(30))
		request->flags |= FI_REMOTE_CQ_DATA;
	choose_level(operation, FI_MATCH_COMPLETE);
	if (sim_chance(90))
		sim_script_add_receive(operation, sim_chance(30) ? sim_now : some_time(), false);
}

/* The write just before it, if this read can be made to see what that wrote. */
static struct sim_operation *write_to_follow(struct sim_operation *read)
{
	struct sim_operation *write = read - 1;

	if (!read->number || write->request.kind != RS_REQUEST_WRITE || !write->length ||
	    write->request.ranges[0].key == SIM_BAD_KEY || write->revoke_time != RS_NEVER)
		return NULL;
	return write;
}

static void follow_write(struct sim_operation *read, struct sim_operation *write)
{
	write->followed = true;
	read->follows = write;
	read->from = write->from;
	read->to = write->to;
	read->time = write->time;
	read->length = write->length;
	read->content = write->content;
	read->request.address = write->request.address;
	if (!(read->from->order & FI_ORDER_RAW))
		read->request.flags |= FI_FENCE;
	cut_into_ranges(&read->request, read->length, write->number);
}

static void plan_access(struct sim_operation *operation, enum rs_request_kind kind)
{
	struct rs_request *request = &operation->request;
	bool answered = kind == RS_REQUEST_READ;
	uint64_t key = operation->number;

	request->kind = kind;
	if (kind == RS_REQUEST_READ && write_to_follow(operation)) {
		follow_write(operation, operation - 1);
		return;
	}
	if (kind == RS_REQUEST_WRITE) {
		choose_level(operation, FI_DELIVERY_COMPLETE);
		answered = request->flags & FI_DELIVERY_COMPLETE;
		if (sim_chance(40))
			request->flags |= FI_REMOTE_CQ_DATA;
	}
	if (answered && operation->length && sim_chance(5))
		key = SIM_BAD_KEY;
	else if (answered && sim_chance(10))
		operation->revoke_time = operation->time + sim_scaled(1, 5000) * RS_MICROSECOND;
	sim_buffer_lend(&operation->target, operation->length,
			kind == RS_REQUEST_READ ? operation->content : NULL);
	open_area(operation->to->host, &operation->area, operation->target.iov,
		  operation->target.count, operation->number);
	cut_into_ranges(request, operation->length, key);
}

static void plan_atomic(struct sim_operation *operation)
{
	struct rs_request *request = &operation->request;

	operation->addend = UINT64_C(1) << 2 * atomic_count++;
	operation->content = &operation->addend;
	operation->length = sizeof(operation->addend);
	request->kind = sim_chance(75) ? RS_REQUEST_FETCH : RS_REQUEST_ATOMIC;
	request->datatype = FI_UINT64;
	request->operation = FI_SUM;
	request->range_count = 1;
	request->ranges[0] = (struct rs_wire_range){ 0, operation->length, SIM_SUM_KEY };
	if (request->kind == RS_REQUEST_ATOMIC)
		choose_level(operation, FI_DELIVERY_COMPLETE);
}

/* It waits only for sends that are posted before it, and that no trigger holds back. */
static void plan_trigger(struct sim_operation *operation)
{
	uint64_t sends = 0;

	if (sim_setup.uncounted || operation->request.flags & FI_INJECT || operation->follows ||
	    operation->request.kind == RS_REQUEST_WRITE)
		return;
	for (const struct sim_operation *other = sim_script.operations; other < operation; other++)
		sends += other->from == operation->from && sim_is_message(other) &&
			 !other->threshold;
	operation->threshold = sim_between(0, sends);
}

static void plan_operation(struct sim_operation *operation, uint64_t time)
{
	struct sim_actor *from = &sim_script.actors[sim_below(sim_script.actor_count)];
	size_t hosts = sim_setup.host_count;
	size_t target = (from->host->index + sim_between(1, hosts - 1)) % hosts;
	uint64_t draw = sim_below(100);

	*operation = (struct sim_operation){
		.number = (size_t)(operation - sim_script.operations),
		.from = from,
		.to = from->partner ?: &sim_script.actors[target],
		.time = time,
		.length = some_length(),
		.revoke_time = RS_NEVER,
	};
	operation->content = sim_payload(operation->number);
	operation->request = (struct rs_request){
		.flags = FI_COMPLETION | (sim_chance(3) ? FI_FENCE : 0),
		.address = from->partner ? 0 : target,
		.context = operation,
		.data = operation->number,
	};
	if (draw < 15)
		plan_access(operation, RS_REQUEST_WRITE);
	else if (draw < 30)
		plan_access(operation, RS_REQUEST_READ);
	else if (draw < 45 && atomic_count < SIM_ATOMIC_LIMIT)
		plan_atomic(operation);
	else
		plan_message(operation);
	if (sim_chance(10))
		plan_trigger(operation);
}

/* Programs close right after an inject, so that is tried first. */
static void plan_leaving(void)
{
	size_t count = sim_script.operation_count, start = sim_below(count);
	struct sim_operation *last = &sim_script.operations[start];

	for (size_t i = 0; i < count && !(last->request.flags & FI_INJECT); i++)
		last = &sim_script.operations[(start + i) % count];
	last->is_last = true;
	last->threshold = 0;
}

void sim_script_write(void)
{
	static const uint64_t orders[] = { 0, 0, 0, FI_ORDER_RAW | FI_ORDER_WAW | FI_ORDER_SAW,
					   FI_ORDER_STRICT | FI_ORDER_DATA };
	size_t count = sim_scaled(2, SIM_OPERATION_LIMIT);
	uint64_t time = sim_now;

	atomic_count = 0;
	sim_script.act = SIM_ACT_WORK;
	sim_script.server_lost_at = 0;
	sim_script.actor_count = 0;
	sim_script.operation_count = count;
	sim_script.receive_count = 0;
	sim_script.span = sim_scaled(100, 500000) * RS_MICROSECOND;
	sim_script.by_service = sim_chance(12);
	sim_script.leaves_early = sim_chance(15);
	plan_actors();
	sim_for_each_actor(actor)
		actor->order = sim_pick(orders);
	sim_for_each_host(host) {
		struct iovec sum = { &sim_script.sums[host->index], sizeof(uint64_t) };

		sim_script.sums[host->index] = 0;
		open_area(host, &sim_script.sum_areas[host->index], &sum, 1, SIM_SUM_KEY);
	}
	/* Operations come in bursts, and those of the first burst cross. */
	sim_for_each_operation(operation) {
		plan_operation(operation, time);
		if (sim_chance(25))
			time += sim_between(0, 4 * sim_script.span / rs_max(count, 4));
	}
	if (sim_script.leaves_early)
		plan_leaving();
}

static void close_area(struct sim_host *host, struct rs_area *area)
{
	if (host->dead)
		return;
	sim_host_enter(host);
	rs_area_revoke(&host->memory, area);
	rs_region_fini(&area->region);
}

void sim_script_release(void)
{
	sim_for_each_operation(operation) {
		if (operation->target.count)
			close_area(operation->to->host, &operation->area);
	}
	sim_for_each_host(host)
		close_area(host, &sim_script.sum_areas[host->index]);
}
