/* actor.c: posting a script's operations when they are due, and leaving when it says so. */
#include "actor.h"

#include "buffers.h"
#include "checker.h"
#include "connection.h"
#include "xfer/expect.h"

/* The same on each host, so that a call to the loopback address reaches the wrong endpoint. */
#define FIRST_PORT 4000
#define RETRY_DELAY (5 * RS_MILLISECOND)

static struct sim_actor *actor_of(struct sim_party *party)
{
	return rs_container_of(party, struct sim_actor, party);
}

/* If it is not yet time, the actor gets a turn when it is. */
static bool is_due(struct sim_actor *actor, uint64_t time)
{
	if (time > sim_now)
		sim_host_wake_at(actor->host, time);
	return time <= sim_now;
}

static bool can_name(const struct sim_actor *actor, const struct sim_actor *peer)
{
	return actor->partner ? actor->connected : actor->party.entries[peer->host->index].listed;
}

static void keep_directory(struct sim_actor *actor)
{
	for (size_t i = 0; i < sim_setup.host_count; i++) {
		struct sim_party *peer = &sim_script.actors[i].party;

		if (is_due(actor, actor->insert_times[i])) {
			actor->insert_times[i] = RS_NEVER;
			sim_party_insert(&actor->party, peer);
		}
		if (actor->party.entries[i].listed && is_due(actor, actor->remove_times[i])) {
			actor->remove_times[i] = RS_NEVER;
			actor->removed[i] = sim_tick();
			sim_party_remove(&actor->party, peer);
			actor->insert_times[i] = sim_now + sim_scaled(1, sim_script.span);
			sim_host_wake(actor->host);
		}
	}
}

static bool lacks_memory(const struct sim_actor *actor, int result)
{
	return result == -FI_ENOMEM && actor->host->account->starved;
}

static bool post_the_short_way(struct rs_receiver *receiver,
			       const struct rs_receive_request *request,
			       struct sim_receive *receive, uint64_t flags)
{
	const struct rs_plain_receive plain = {
		.tagged = flags & FI_TAGGED,
		.buffer = request->buffer.iov[0].iov_base,
		.length = receive->size,
		.address = request->address,
		.tag = request->tag,
		.ignore = request->ignore,
		.context = receive,
		.flags = flags | (flags & FI_TAGGED ? 0 : FI_MSG),
	};

	return rs_receiver_try_post(receiver, &plain) || rs_receiver_try_match(receiver, &plain);
}

/* Returns false if it is to be tried again. */
static bool post_receive(struct sim_receive *receive)
{
	struct rs_receiver *receiver = receive->actor->party.endpoint.receivers;
	struct rs_receive_request *request = &receive->request;
	uint64_t flags = FI_COMPLETION | (request->kind == RS_REQUEST_TAGGED ? FI_TAGGED : 0);
	int result;

	sim_trace("host %zu posts receive %td of %zu bytes, from %d", receive->actor->host->index,
		  receive - sim_script.receives, receive->size, (int)request->address);
	if (!request->buffer.count)
		sim_buffer_lend(&request->buffer, receive->size, NULL);
	receive->progress = SIM_POSTED;
	receive->posted = sim_tick();
	if (request->buffer.count == 1 && sim_chance(50) &&
	    post_the_short_way(receiver, request, receive, flags))
		result = 0;
	else
		result = rs_receiver_post(receiver, request);
	if (lacks_memory(receive->actor, result)) {
		receive->progress = SIM_PLANNED;
		sim_host_wake_at(receive->actor->host, sim_now + RETRY_DELAY);
		return false;
	}
	sim_check(!result, "a receive is refused: %s", fi_strerror(-result));
	return true;
}

/* A wildcard may have taken a message that was meant for another receive. */
static void sweep(struct sim_actor *actor)
{
	actor->sweep_time = RS_NEVER;
	sim_for_each_operation(message) {
		if (message->to == actor && sim_is_message(message) && !message->receive)
			sim_script_add_receive(message, sim_now, true);
	}
}

static void post_receives(struct sim_actor *actor)
{
	if (is_due(actor, actor->sweep_time))
		sweep(actor);
	sim_for_each_receive(receive) {
		if (receive->actor == actor && receive->progress == SIM_PLANNED &&
		    is_due(actor, receive->time) &&
		    (!receive->source || can_name(actor, receive->source)) &&
		    !post_receive(receive))
			return;
	}
}

static void lend_buffers(struct sim_operation *operation)
{
	struct rs_request *request = &operation->request;

	if (request->payload.count || request->result.count)
		return;
	if (request->kind != RS_REQUEST_READ)
		sim_buffer_lend(&request->payload, operation->length, operation->content);
	if (request->kind == RS_REQUEST_READ || request->kind == RS_REQUEST_FETCH)
		sim_buffer_lend(&request->result, operation->length, NULL);
}

/* Returns false if it is to be tried again. */
static bool post(struct sim_operation *operation)
{
	struct rs_request *request = &operation->request;
	int result;

	if (!can_name(operation->from, operation->to))
		return false;
	lend_buffers(operation);
	sim_trace("host %zu posts operation %zu for host %zu: kind %d, %zu bytes, flags %llx",
		  operation->from->host->index, operation->number, operation->to->host->index,
		  request->kind, operation->length, (unsigned long long)request->flags);
	result = sim_party_post(&operation->from->party, request);
	if (result == -FI_EAGAIN || lacks_memory(operation->from, result))
		return false;
	operation->posted = sim_tick();
	if (result) {
		sim_check_refusal(operation, result);
		operation->progress = SIM_DROPPED;
	} else {
		operation->progress = request->context ? SIM_POSTED : SIM_SUCCEEDED;
	}
	if (result || request->flags & FI_INJECT)
		sim_buffer_take_back(&request->payload);
	return true;
}

static bool on_trigger(struct rs_trigger *trigger)
{
	struct sim_operation *operation = rs_container_of(trigger, struct sim_operation, trigger);
	const struct rs_counter *sends = &operation->from->party.sends;

	sim_check(operation->progress == SIM_ARMED, "operation %zu fires twice", operation->number);
	sim_check(sends->value + sends->errors >= operation->threshold, "operation %zu fires early",
		  operation->number);
	if (!post(operation))
		return false;
	rs_trigger_disarm(trigger);
	sim_host_wake(operation->from->host);
	return true;
}

/* Gives up what it has not posted. */
static void drop_plans(struct sim_actor *actor)
{
	sim_for_each_operation(operation) {
		if (operation->from != actor || operation->progress >= SIM_POSTED)
			continue;
		if (operation->progress == SIM_ARMED)
			rs_trigger_disarm(&operation->trigger);
		operation->progress = SIM_DROPPED;
	}
}

static void close_endpoint(struct sim_actor *actor)
{
	drop_plans(actor);
	sim_party_read_queue(&actor->party);
	sim_party_close(&actor->party);
	sim_for_each_operation(operation) {
		if (operation->from == actor && operation->progress == SIM_POSTED) {
			operation->progress = SIM_DROPPED;
			sim_buffer_take_back(&operation->request.payload);
			sim_buffer_take_back(&operation->request.result);
		}
	}
	sim_for_each_receive(receive) {
		if (receive->actor == actor && receive->progress <= SIM_POSTED) {
			receive->progress = SIM_DROPPED;
			sim_buffer_take_back(&receive->request.buffer);
		}
	}
}

static void leave(struct sim_actor *actor)
{
	actor->left = true;
	if (actor->partner && sim_chance(50)) {
		sim_trace("host %zu shuts its connection down", actor->host->index);
		drop_plans(actor);
		rs_endpoint_shutdown(&actor->party.endpoint);
	} else {
		close_endpoint(actor);
	}
}

/* A send that was refused counts on no counter, so a trigger that waits for it would never fire. */
static bool has_dropped_send(const struct sim_actor *actor)
{
	sim_for_each_operation(operation) {
		if (operation->from == actor && operation->progress == SIM_DROPPED)
			return true;
	}
	return false;
}

static void post_operations(struct sim_actor *actor)
{
	sim_for_each_operation(operation) {
		if (operation->from != actor || operation->progress != SIM_PLANNED)
			continue;
		if (!is_due(actor, operation->time) || !can_name(actor, operation->to))
			return;
		if (operation->threshold && !has_dropped_send(actor)) {
			operation->progress = SIM_ARMED;
			rs_trigger_arm(&operation->trigger, &actor->party.sends,
				       operation->threshold, on_trigger);
		} else if (!post(operation)) {
			sim_host_wake_at(actor->host, sim_now + RETRY_DELAY);
			return;
		} else if (operation->is_last) {
			leave(actor);
			return;
		}
	}
}

static void revoke_keys(struct sim_actor *actor)
{
	sim_for_each_operation(operation) {
		if (operation->to != actor || operation->revoked ||
		    !is_due(actor, operation->revoke_time))
			continue;
		sim_trace("the key of operation %zu is revoked", operation->number);
		operation->revoked = true;
		rs_area_revoke(&actor->host->memory, &operation->area);
		sim_buffer_take_back(&operation->target);
	}
}

static void cancel_receives(struct sim_actor *actor)
{
	sim_for_each_receive(receive) {
		if (receive->actor == actor && receive->progress == SIM_POSTED &&
		    !receive->cancelled)
			receive->cancelled =
				rs_receiver_cancel(actor->party.endpoint.receivers, receive);
	}
}

static void act(struct sim_party *party)
{
	struct sim_actor *actor = actor_of(party);

	if (sim_script.act == SIM_ACT_CANCEL) {
		cancel_receives(actor);
	} else if (is_due(actor, actor->close_time)) {
		close_endpoint(actor);
	} else if (sim_script.act == SIM_ACT_WORK) {
		if (actor->partner &&
		    (actor->lost || (!actor->connected && sim_is_troubled(actor, actor->partner))))
			drop_plans(actor);
		keep_directory(actor);
		revoke_keys(actor);
		post_receives(actor);
		post_operations(actor);
	}
}

static void on_completed(struct sim_party *party, const struct rs_completion *completion)
{
	sim_check_completion(actor_of(party), completion);
}

static void on_connected(struct sim_party *party, const void *data, size_t length)
{
	sim_connection_made(actor_of(party), data, length);
}

static void on_lost(struct sim_party *party, fi_addr_t address, const struct rs_failure *failure,
		    const void *data, size_t length)
{
	struct sim_actor *actor = actor_of(party);

	if (sim_script.by_service)
		sim_script.server_lost_at = sim_now;
	if (actor->partner)
		sim_connection_lost(actor, failure->cause, data, length);
	else
		sim_check_loss(actor,
			       address < sim_setup.host_count ? &sim_script.actors[address] : NULL,
			       failure->cause);
}

void sim_actors_start(void)
{
	static const struct sim_party_events events = { on_completed, act, on_connected, on_lost };
	enum rs_hub_kind kind = sim_script.by_service ? RS_HUB_SERVICE : RS_HUB_PRIVATE;

	sim_for_each_actor(actor) {
		sim_party_open(&actor->party, actor->host, actor->partner ? RS_HUB_CONNECTED : kind,
			       actor->partner ? FIRST_PORT + 1 : FIRST_PORT, &events);
		actor->party.sender.order = actor->order;
	}
	sim_connection_start(FIRST_PORT + 2);
}
