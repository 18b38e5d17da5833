/* connection.c: a connection's life: its progress, its health, and the ways in which it ends. */
#include "link/verbs/connection.h"

#define LAST_WORDS_TIME (10 * RS_MILLISECOND)
/* A call is answered by the peer's process, which may have to set its device up first. */
#define CALL_ALLOWANCE RS_SECOND
#define CALL_STEPS 8
#define HARDWARE_ALLOWANCE (2 * RS_MILLISECOND)
#define SOFTWARE_ALLOWANCE (250 * RS_MILLISECOND)
#define BULK_ALLOWANCE (400 * RS_MILLISECOND)
#define GAP_LIMIT (500 * RS_MILLISECOND)
#define PROBES_PER_GAP 3

static void on_pool_room(struct rs_mr_waiter *waiter)
{
	rs_verbs_attend_soon(rs_container_of(waiter, struct rs_verbs_connection, waiter));
}

struct rs_verbs_connection *rs_verbs_connection_make(struct rs_verbs_link *link)
{
	struct rs_verbs_connection *connection = calloc(1, sizeof(*connection));

	if (!connection)
		return NULL;
	connection->path = (struct rs_path){ .ops = &rs_verbs_ops, .link = &link->link };
	connection->shared = link->shared;
	connection->mtu = IBV_MTU_4096;
	connection->waiter.room = on_pool_room;
	rs_list_init(&connection->waiter.node);
	rs_list_init(&connection->own.posted);
	rs_list_init(&connection->adapter_node);
	rs_list_init(&connection->pending_node);
	rs_list_init(&connection->urgent_node);
	rs_list_init(&connection->closing.node);
	return connection;
}

void rs_verbs_connection_free(struct rs_verbs_connection *connection)
{
	rs_list_remove(&connection->pending_node);
	rs_list_remove(&connection->urgent_node);
	rs_spool_drop(&connection->in, &connection->shared->blocks);
	rs_spool_drop(&connection->out, &connection->shared->blocks);
	free(connection->bulk);
	free(connection);
}

void rs_verbs_fail(struct rs_verbs_connection *connection, int error)
{
	if (connection->error)
		return;
	connection->error = error;
	rs_verbs_attend_soon(connection);
}

void rs_verbs_sever(struct rs_verbs_connection *connection, int error)
{
	rs_verbs_fail(connection, error);
	rs_list_remove(&connection->waiter.node);
	if (connection->qp)
		rs_verbs_destroy_queue_pair(connection);
	if (connection->id)
		rs_verbs_say_farewell(connection);
}

static void shut(struct rs_verbs_connection *connection)
{
	struct rs_verbs_shared *shared = connection->shared;

	connection->state = RS_VERBS_CLOSED;
	rs_verbs_sever(connection, ECONNABORTED);
	rs_verbs_forget_arrivals(connection);
	rs_list_remove(&connection->adapter_node);
	rs_list_remove(&connection->closing.node);
	rs_list_append(&shared->closed_connections, &connection->closing.node);
	rs_task_schedule(shared->agenda, &shared->sweep);
}

/* Returns whether all that it took has been acknowledged, or never will be. */
static bool drain(struct rs_verbs_connection *connection)
{
	rs_verbs_flush(connection);
	if (connection->error)
		return true;
	if (connection->out.block)
		return false;
	if (connection->last_signalled != connection->posted)
		rs_verbs_probe(connection);
	return connection->completed == connection->posted;
}

static uint64_t allowance(const struct rs_verbs_connection *connection)
{
	return connection->adapter && connection->adapter->software ? SOFTWARE_ALLOWANCE
								    : HARDWARE_ALLOWANCE;
}

/* The queue pair has to go before the call returns, so its frames get only a moment. */
static void drain_at_once(struct rs_verbs_connection *connection)
{
	uint64_t deadline = rs_clock_now() + LAST_WORDS_TIME + allowance(connection);

	while (!drain(connection) && rs_clock_now() < deadline)
		rs_verbs_reap(connection->adapter);
}

void rs_verbs_close(struct rs_path *path, bool gently)
{
	struct rs_verbs_connection *connection = rs_verbs_connection_of(path);
	bool exposed = false;

	connection->state = RS_VERBS_DRAINING;
	if (connection->bulk) {
		exposed = rs_verbs_is_in_use(connection, NULL);
		rs_verbs_forget_sink(connection, NULL);
		connection->bulk->leaving.left = 0;
	}
	if (gently && exposed)
		drain_at_once(connection);
	if (!gently || exposed || drain(connection))
		shut(connection);
	else
		rs_closing_add(&rs_verbs_link_of(path->link)->closing, &connection->closing,
			       allowance(connection));
}

void rs_verbs_stop_draining(struct rs_closing_path *closing)
{
	shut(rs_container_of(closing, struct rs_verbs_connection, closing));
}

static void report_failure(struct rs_verbs_connection *connection)
{
	rs_verbs_sever(connection, connection->error);
	/* A peer that closed gently counts on its last frames being delivered. */
	if (connection->arrivals)
		rs_verbs_attend_soon(connection);
	else
		connection->path.events->broken(&connection->path, connection->error);
}

void rs_verbs_attend(struct rs_verbs_connection *connection)
{
	if (connection->state != RS_VERBS_OPEN) {
		if (connection->state == RS_VERBS_DRAINING && drain(connection))
			shut(connection);
		return;
	}
	if (rs_unlikely(connection->error)) {
		report_failure(connection);
		return;
	}
	if (connection->bulk)
		rs_verbs_land(connection);
	rs_verbs_flush(connection);
	if (connection->refused && rs_verbs_is_live(connection)) {
		connection->refused = false;
		connection->path.events->room(&connection->path);
	}
}

/* Nothing but the end of the queue pair stops a request that is posted, here or by the peer. */
void rs_verbs_release(struct rs_path *path, const struct rs_buffer *buffer, bool revoke)
{
	struct rs_verbs_connection *connection = rs_verbs_connection_of(path);
	struct rs_verbs_bulk *bulk = connection->bulk;
	bool busy;

	if (!bulk || !connection->qp)
		return;
	busy = revoke && rs_verbs_is_in_use(connection, buffer);
	busy |= rs_verbs_forget_sink(connection, buffer);
	busy |= bulk->leaving.left && bulk->leaving.buffer == buffer;
	if (busy)
		rs_verbs_sever(connection, ECANCELED);
	else
		rs_verbs_forget_pins(connection, buffer);
}

static bool waits_for_the_peer(const struct rs_verbs_connection *connection)
{
	const struct rs_verbs_bulk *bulk = connection->bulk;

	return connection->out.block || connection->refused ||
	       (bulk && (bulk->departed != bulk->confirmed || bulk->leaving.left));
}

/*
 * A chunk shows progress only when all of it has moved, and a NIC shares its rate among the queue
 * pairs of every process. A path that moves gets no more, as the channel sizes its load by this
 * too.
 */
static uint64_t patience(const struct rs_verbs_connection *connection, bool moved)
{
	const struct rs_verbs_bulk *bulk = connection->bulk;

	if (!moved && bulk && (bulk->read_bytes || bulk->write_bytes) &&
	    !connection->adapter->software)
		return BULK_ALLOWANCE;
	return allowance(connection);
}

/* A path that came through a long silence is given as long again, for a while. */
static void note_progress(struct rs_verbs_connection *connection)
{
	uint64_t now = connection->shared->agenda->now, since = connection->examined.stuck_since;
	uint64_t gap = since ? rs_min(now - since, GAP_LIMIT) : 0;
	uint64_t rate = (connection->delivered - connection->examined.delivered) /
			((now - connection->examined.at) / RS_MILLISECOND + 1);

	connection->examined.per_millisecond = (connection->examined.per_millisecond + rate) / 2;
	connection->examined.at = now;
	connection->examined.delivered = connection->delivered;
	connection->examined.longest_gap = rs_max(gap, connection->examined.longest_gap * 31 / 32);
	connection->examined.stuck_since = 0;
	connection->examined.probes = 0;
}

/*
 * A probe is acknowledged by the peer's device alone. It completes the sends that were not
 * signalled, tests a route on which the peer has stopped reading, and makes the device resend a
 * lost last packet before its timeout.
 */
void rs_verbs_report_health(struct rs_path *path, struct rs_path_health *health)
{
	struct rs_verbs_connection *connection = rs_verbs_connection_of(path);
	bool moved, outstanding, owed;

	if (connection->qp)
		rs_verbs_reap(connection->adapter);
	if (!connection->connected || connection->error) {
		*health =
			(struct rs_path_health){ .connected = connection->connected,
						 .waiting = connection->connected,
						 .delivered = connection->delivered,
						 .round_trip = CALL_ALLOWANCE +
							       CALL_STEPS * allowance(connection) };
		return;
	}
	moved = connection->delivered != connection->examined.delivered;
	outstanding = connection->posted != connection->completed;
	owed = rs_verbs_awaits_completion(connection);
	if (moved)
		note_progress(connection);
	else if (owed && !connection->examined.stuck_since)
		connection->examined.stuck_since = connection->shared->agenda->now;
	if (owed ? !moved && connection->examined.probes++ < PROBES_PER_GAP
		 : (outstanding && !moved) || waits_for_the_peer(connection))
		rs_verbs_probe(connection);
	*health = (struct rs_path_health){
		.connected = true,
		.waiting = owed || (outstanding && !moved),
		.delivered = connection->delivered,
		.round_trip = patience(connection, moved) + connection->examined.longest_gap,
	};
}
