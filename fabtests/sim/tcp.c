/* tcp.c: packets on impaired cables, and a go-back-N protocol over them. */
#include "tcp.h"

#include <errno.h>

#define PACKET_OVERHEAD 66
#define LARGE_PACKET 1000
#define SMALL_SEGMENT 536
#define SLOWDOWN 100
#define LOSS_PERCENT 1
#define LEAST_TIMEOUT (200 * RS_MILLISECOND)
#define LONGEST_TIMEOUT (120 * RS_SECOND)
#define CALL_TIMEOUT RS_SECOND
#define CALL_RETRY_LIMIT 6
#define RETRY_LIMIT 15
#define KEEP_ALIVE_PROBES 3

enum packet_kind {
	CALL,
	DATA,
	ACKNOWLEDGEMENT,
	GAP, /* an acknowledgement of something that came out of order */
	RESET,
};

struct packet {
	enum packet_kind kind;
	uint64_t offset; /* where its data starts, or what it acknowledges */
	uint32_t length; /* of its data, or of the window */
	uint64_t stamp;	 /* when it left, or when that which it answers did */
};

void (*sim_tcp_on_packet)(uint64_t count);
static uint64_t packet_count;
unsigned int sim_tcp_calls;

static void on_packet(const struct sim_event *event);
static void on_alarm(const struct sim_event *event);

void sim_tcp_reset_counts(void)
{
	sim_tcp_on_packet = NULL;
	packet_count = 0;
	sim_tcp_calls = 0;
}

static struct sim_interface *destination_of(const struct sim_socket *socket)
{
	size_t cable = socket->interface->cable;

	if (cable >= sim_setup.cable_count)
		return sim_host_find_address(socket->interface->host, &socket->remote);
	sim_for_each_host(host) {
		struct sim_interface *holder = sim_host_find_address(host, &socket->remote);

		if (holder && sim_setup.joins && !sim_setup.joins(socket->interface, holder))
			continue;
		if (holder &&
		    (sim_setup.layout == SIM_SUBNET_EACH ? holder->cable == cable
							 : holder->cable < sim_setup.cable_count))
			return holder;
	}
	return NULL;
}

static bool is_dropped(const struct sim_impairments *from, const struct sim_impairments *to,
		       size_t size)
{
	return from->drops_outgoing || to->drops_incoming ||
	       (size > LARGE_PACKET && (from->drops_large || to->drops_large)) ||
	       ((from->drops_some || to->drops_some) && sim_chance(LOSS_PERCENT));
}

static void transmit(struct sim_socket *socket, struct packet packet)
{
	static const struct sim_cable loopback = { 40000 * SIM_MEGABIT, 5 * RS_MICROSECOND };
	struct sim_interface *from = socket->interface, *to = destination_of(socket);
	const struct sim_cable *cable =
		from->cable < sim_setup.cable_count ? &sim_setup.cables[from->cable] : &loopback;
	size_t size = PACKET_OVERHEAD + (packet.kind == DATA ? packet.length : 0);
	uint64_t duration = size * 8 * RS_SECOND / cable->rate;

	if (sim_tcp_on_packet)
		sim_tcp_on_packet(++packet_count);
	if (!to || !sim_interface_up(from) || !sim_host_find_address(from->host, &socket->local))
		return;
	if (from->impairments.slow || to->impairments.slow)
		duration *= SLOWDOWN;
	from->busy_until = rs_max(from->busy_until, sim_now) + duration;
	from->bytes_sent += size;
	if (is_dropped(&from->impairments, &to->impairments, size))
		return;
	if (!socket->other->interface)
		socket->other->interface = to;
	socket->last_arrival = rs_max(socket->last_arrival, from->busy_until + cable->latency +
								    from->impairments.delay +
								    to->impairments.delay);
	sim_schedule((struct sim_event){
		.time = socket->last_arrival,
		.run = on_packet,
		.target = socket->other,
		.words = { packet.offset, (uint64_t)packet.kind << 32 | packet.length,
			   packet.stamp },
	});
}

static void acknowledge(struct sim_socket *socket, enum packet_kind kind, uint64_t stamp)
{
	uint64_t window = socket->consumed + sim_setup.socket_buffer - socket->arrived;

	transmit(socket, (struct packet){ kind, socket->arrived, (uint32_t)window, stamp });
}

static void set_deadline(struct sim_socket *socket, uint64_t deadline)
{
	socket->deadline = deadline;
	if (deadline >= socket->alarm)
		return;
	socket->alarm = deadline;
	sim_schedule((struct sim_event){ .time = deadline, .run = on_alarm, .target = socket });
}

static void restart_timer(struct sim_socket *socket)
{
	uint64_t timeout = socket->state == SIM_SOCKET_CALLING
				   ? CALL_TIMEOUT
				   : socket->round_trip + rs_max(LEAST_TIMEOUT, 4 * socket->jitter);

	set_deadline(socket, rs_max(sim_now, socket->interface->busy_until) +
				     rs_min(timeout << socket->retries, LONGEST_TIMEOUT));
}

static void push(struct sim_socket *socket)
{
	uint64_t limit = rs_min(socket->written, socket->window_end);

	if (socket->state != SIM_SOCKET_OPEN)
		return;
	/* After a timeout, one segment tests the way. */
	if (socket->retries)
		limit = rs_min(limit, socket->acknowledged + socket->segment_size);
	while (socket->sent < limit) {
		uint32_t length = (uint32_t)rs_min(limit - socket->sent, socket->segment_size);

		transmit(socket, (struct packet){ DATA, socket->sent, length, sim_now });
		socket->sent += length;
	}
	socket->highest_sent = rs_max(socket->highest_sent, socket->sent);
	if (socket->deadline == RS_NEVER && socket->acknowledged < socket->written)
		restart_timer(socket);
}

static void notify(struct sim_socket *socket)
{
	if (!socket->orphan)
		sim_host_wake(socket->interface->host);
}

static void die(struct sim_socket *socket, int error)
{
	if (socket->state == SIM_SOCKET_DEAD)
		return;
	socket->state = SIM_SOCKET_DEAD;
	socket->error = error;
	socket->deadline = RS_NEVER;
	rs_list_remove(&socket->node);
	notify(socket);
}

static void on_timeout(struct sim_socket *socket)
{
	bool calling = socket->state == SIM_SOCKET_CALLING;

	if (socket->retries == (calling ? CALL_RETRY_LIMIT : RETRY_LIMIT)) {
		if (calling || socket->probes != 0 || socket->highest_sent > socket->acknowledged) {
			die(socket, ETIMEDOUT);
			return;
		}
	} else {
		socket->retries++;
	}
	restart_timer(socket);
	if (calling) {
		transmit(socket, (struct packet){ .kind = CALL, .stamp = sim_now });
	} else if (socket->highest_sent > socket->acknowledged) {
		socket->sent = socket->acknowledged;
		push(socket);
	} else {
		/* The window is shut, or the news that it opened was lost. */
		socket->probes++;
		transmit(socket, (struct packet){ DATA, socket->acknowledged, 0, sim_now });
	}
}

static void on_alarm(const struct sim_event *event)
{
	struct sim_socket *socket = event->target;

	if (socket->alarm != event->time)
		return;
	socket->alarm = RS_NEVER;
	if (socket->deadline > sim_now)
		set_deadline(socket, socket->deadline);
	else
		on_timeout(socket);
}

/* A call that was reset keeps its place too. */
static bool is_full(const struct sim_listener *listener)
{
	size_t count = 0;

	rs_list_for_each(socket, &listener->backlog, struct sim_socket, waiting)
		count++;
	return sim_setup.backlog && count >= sim_setup.backlog;
}

static void on_call(struct sim_socket *socket, const struct packet *packet)
{
	struct sim_host *host = socket->interface->host;

	rs_list_for_each(listener, &host->listeners, struct sim_listener, node) {
		if (socket->state == SIM_SOCKET_UNBORN && listener->port == socket->port) {
			if (is_full(listener))
				return;
			socket->state = SIM_SOCKET_OPEN;
			rs_list_append(&host->sockets, &socket->node);
			rs_list_append(&listener->backlog, &socket->waiting);
			notify(socket);
		}
	}
	if (socket->state == SIM_SOCKET_OPEN)
		acknowledge(socket, ACKNOWLEDGEMENT, packet->stamp);
	else
		transmit(socket, (struct packet){ .kind = RESET });
}

static void on_data(struct sim_socket *socket, const struct packet *packet)
{
	uint64_t end = packet->offset + packet->length;

	if (socket->orphan && rs_min(end, socket->other->end) > socket->arrived) {
		sim_tcp_reset(socket, true);
		return;
	}
	if (packet->offset <= socket->arrived && end > socket->arrived) {
		socket->arrived = end;
		if (socket->discards)
			socket->consumed = end;
		notify(socket);
	}
	acknowledge(socket, packet->offset > socket->arrived ? GAP : ACKNOWLEDGEMENT,
		    packet->stamp);
}

static void measure(struct sim_socket *socket, uint64_t sample)
{
	uint64_t mean = socket->round_trip;

	socket->jitter =
		mean ? (3 * socket->jitter + rs_max(mean, sample) - rs_min(mean, sample)) / 4
		     : sample / 2;
	socket->round_trip = mean ? (7 * mean + sample) / 8 : sample;
}

static void on_acknowledgement(struct sim_socket *socket, const struct packet *packet)
{
	uint64_t window_end = packet->offset + packet->length;

	if (packet->stamp)
		measure(socket, sim_now - packet->stamp);
	if (socket->state == SIM_SOCKET_CALLING || packet->offset > socket->acknowledged ||
	    (window_end > socket->window_end && socket->highest_sent == socket->acknowledged)) {
		socket->state = SIM_SOCKET_OPEN;
		socket->acknowledged = rs_max(socket->acknowledged, packet->offset);
		socket->sent = rs_max(socket->sent, socket->acknowledged);
		socket->retries = 0;
		socket->deadline = RS_NEVER;
		notify(socket);
	}
	socket->probes = 0;
	socket->window_end = rs_max(socket->window_end, window_end);
	if (packet->kind == GAP && socket->rewound_at != socket->acknowledged) {
		socket->rewound_at = socket->acknowledged;
		socket->sent = socket->acknowledged;
	}
	push(socket);
}

static void on_packet(const struct sim_event *event)
{
	struct sim_socket *socket = event->target;
	struct sim_interface *interface =
		sim_host_find_address(socket->interface->host, &socket->local);
	struct packet packet = { event->words[1] >> 32, event->words[0], (uint32_t)event->words[1],
				 event->words[2] };

	if (!interface || !sim_interface_up(interface) ||
	    (socket->bound && interface != socket->interface))
		return;
	if (packet.kind == RESET)
		die(socket, socket->state == SIM_SOCKET_CALLING ? ECONNREFUSED : ECONNRESET);
	else if (socket->state == SIM_SOCKET_DEAD || interface->impairments.refuses)
		transmit(socket, (struct packet){ .kind = RESET });
	else if (packet.kind == CALL)
		on_call(socket, &packet);
	else if (packet.kind != DATA)
		on_acknowledgement(socket, &packet);
	else if (socket->state == SIM_SOCKET_OPEN)
		on_data(socket, &packet);
}

void sim_tcp_listen(struct sim_host *host, struct sim_listener *listener, uint16_t port)
{
	listener->port = port;
	rs_list_init(&listener->backlog);
	rs_list_append(&host->listeners, &listener->node);
}

struct sim_socket *sim_tcp_accept(struct sim_listener *listener)
{
	struct sim_socket *socket = rs_list_first(&listener->backlog, struct sim_socket, waiting);

	if (socket)
		rs_list_remove(&socket->waiting);
	return socket;
}

void sim_tcp_unlisten(struct sim_listener *listener)
{
	struct sim_socket *socket;

	rs_list_remove(&listener->node);
	while ((socket = sim_tcp_accept(listener)))
		sim_tcp_close(socket, true);
}

static struct sim_socket *make_socket(const struct rs_call *call, const struct rs_ip *local,
				      const struct rs_ip *remote)
{
	struct sim_socket *socket = sim_allocate_raw(sizeof(*socket));

	*socket = (struct sim_socket){
		.number = sim_tcp_calls,
		.local = *local,
		.remote = *remote,
		.port = call->port,
		.segment_size = call->small_packets ? SMALL_SEGMENT : sim_setup.segment_size,
		.window_end = sim_setup.socket_buffer,
		.end = RS_NEVER,
		.rewound_at = RS_NEVER,
		.deadline = RS_NEVER,
		.alarm = RS_NEVER,
	};
	rs_list_init(&socket->node);
	rs_list_init(&socket->waiting);
	return socket;
}

static struct sim_interface *route(struct sim_host *host, const struct rs_call *call)
{
	struct sim_interface *by_default = NULL;

	sim_for_each_interface(interface, host) {
		struct rs_subnet subnet = { interface->ip, 120 };

		if (interface->impairments.disabled ||
		    (call->device && interface->device.kind == RS_DEVICE_LOOPBACK))
			continue;
		if (call->device ? call->device == interface->device.index
				 : rs_subnet_contains(&subnet, &call->remote))
			return interface;
		if (!by_default && interface->cable < sim_setup.cable_count)
			by_default = interface;
	}
	return sim_setup.layout == SIM_ROUTED && !call->device ? by_default : NULL;
}

int sim_tcp_connect(struct sim_host *host, const struct rs_call *call, struct sim_socket **socket)
{
	struct sim_interface *interface = route(host, call);
	bool any_local = rs_ip_is_unspecified(&call->local);
	struct sim_socket *caller;

	if (!any_local && !sim_host_find_address(host, &call->local))
		return -EADDRNOTAVAIL;
	if (!interface)
		return -ENETUNREACH;
	sim_tcp_calls++;
	caller = make_socket(call, any_local ? &interface->ip : &call->local, &call->remote);
	caller->other = make_socket(call, &caller->remote, &caller->local);
	caller->other->other = caller;
	caller->interface = interface;
	caller->bound = call->device;
	caller->state = SIM_SOCKET_CALLING;
	rs_list_append(&host->sockets, &caller->node);
	restart_timer(caller);
	transmit(caller, (struct packet){ .kind = CALL, .stamp = sim_now });
	*socket = caller;
	return 0;
}

size_t sim_tcp_room(const struct sim_socket *socket)
{
	if (socket->state != SIM_SOCKET_OPEN || socket->end != RS_NEVER)
		return 0;
	return sim_setup.socket_buffer - (socket->written - socket->acknowledged);
}

void sim_tcp_write(struct sim_socket *socket, size_t length)
{
	socket->written += length;
	push(socket);
}

size_t sim_tcp_readable(const struct sim_socket *socket)
{
	return rs_min(socket->arrived, socket->other->end) - socket->consumed;
}

void sim_tcp_read(struct sim_socket *socket, size_t length)
{
	bool was_tight = socket->arrived - socket->consumed > sim_setup.socket_buffer / 2;

	socket->consumed += length;
	if (was_tight && socket->state == SIM_SOCKET_OPEN)
		acknowledge(socket, ACKNOWLEDGEMENT, 0);
}

int sim_tcp_error(const struct sim_socket *socket)
{
	return socket->arrived > socket->other->end ? EPIPE : socket->error;
}

void sim_tcp_health(const struct sim_socket *socket, struct rs_path_health *health)
{
	*health = (struct rs_path_health){
		.connected = socket->state == SIM_SOCKET_OPEN,
		/* A full receiver owes nothing, unless it has let a probe go unanswered. */
		.waiting = socket->state != SIM_SOCKET_OPEN ||
			   socket->highest_sent > socket->acknowledged || socket->probes > 1,
		.delivered = socket->acknowledged,
		.round_trip = socket->round_trip + 4 * socket->jitter,
	};
}

static void on_keep_alive(const struct sim_event *event)
{
	struct sim_socket *socket = event->target;
	struct sim_event next = *event;
	bool was_answered = event->words[0] && !socket->probes;

	if (socket->state != SIM_SOCKET_OPEN || socket->orphan)
		return;
	next.words[0] = !was_answered && socket->acknowledged == socket->written;
	if (next.words[0] && socket->probes++ == KEEP_ALIVE_PROBES) {
		die(socket, ETIMEDOUT);
		return;
	}
	if (next.words[0])
		transmit(socket, (struct packet){ DATA, socket->acknowledged, 0, sim_now });
	next.time += next.words[0] ? RS_SECOND : socket->keep_alive;
	sim_schedule(next);
}

void sim_tcp_keep_alive(struct sim_socket *socket, uint64_t period)
{
	if (!socket->keep_alive)
		sim_schedule((struct sim_event){
			.time = sim_now + period, .run = on_keep_alive, .target = socket });
	socket->keep_alive = period;
}

void sim_tcp_shut_down(struct sim_socket *socket)
{
	if (socket->end != RS_NEVER)
		return;
	socket->end = socket->written;
	sim_tcp_write(socket, 1);
}

void sim_tcp_reset(struct sim_socket *socket, bool told)
{
	if (told && socket->state == SIM_SOCKET_OPEN)
		transmit(socket, (struct packet){ .kind = RESET });
	die(socket, ECONNRESET);
}

void sim_tcp_close(struct sim_socket *socket, bool reset)
{
	socket->orphan = true;
	if (reset || socket->state != SIM_SOCKET_OPEN)
		sim_tcp_reset(socket, true);
	else
		sim_tcp_shut_down(socket);
}

void sim_tcp_close_all(struct sim_host *host)
{
	rs_list_for_each_safe(listener, &host->listeners, struct sim_listener, node)
		sim_tcp_unlisten(listener);
	rs_list_for_each_safe(socket, &host->sockets, struct sim_socket, node) {
		if (!socket->orphan)
			sim_tcp_close(socket, socket->arrived > socket->consumed);
	}
}
