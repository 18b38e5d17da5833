/* verbs.c: the link's side of the connection manager: listening, calling, and their events. */
#include <fcntl.h>
#include <rdma/fi_errno.h>

#include "base/log.h"
#include "base/socket.h"
#include "link/ports.h"
#include "link/verbs/connection.h"

#define BACKLOG 1024
#define RESOLVE_MILLISECONDS 2000
#define EVENTS_PER_POLL 16
#define LISTEN_RETRY (250 * RS_MILLISECOND)

/* Reasons for a rejection, from the InfiniBand specification. RoCE uses the same. */
#define REJECT_NOBODY_LISTENS 8
#define REJECT_BY_PROGRAM 28

static int set_traffic_class(const struct rs_verbs_link *link, struct rdma_cm_id *id)
{
	uint8_t class = link->attr.traffic_class;

	return class ? rs_rdmacm.set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &class,
					    sizeof(class))
		     : 0;
}

static void read_address(const struct sockaddr *address, struct rs_ip *ip)
{
	uint16_t port;

	rs_ip_from_sockaddr(address, sizeof(struct sockaddr_storage), ip, &port);
}

static int dial(struct rs_link *base, const struct rs_call *call, struct rs_path **path)
{
	struct rs_verbs_link *link = rs_verbs_link_of(base);
	bool bound = !rs_ip_is_unspecified(&call->local);
	struct rs_verbs_connection *connection;
	union rs_sockaddr local, remote;
	int error;

	if (bound && !rs_rdma_find_address(link->shared->rdma, &call->local, 0))
		return -FI_ENODEV;
	connection = rs_verbs_connection_make(link);
	if (!connection)
		return -FI_ENOMEM;
	connection->path.local = call->local;
	connection->path.remote = call->remote;
	if (call->small_packets)
		connection->mtu = IBV_MTU_1024;
	rs_ip_to_sockaddr(&call->local, 0, &local);
	rs_ip_to_sockaddr(&call->remote, call->port, &remote);
	if (rs_rdmacm.create_id(link->channel, &connection->id, connection, RDMA_PS_TCP) ||
	    set_traffic_class(link, connection->id) ||
	    rs_rdmacm.resolve_addr(connection->id, bound ? &local.any : NULL, &remote.any,
				   RESOLVE_MILLISECONDS)) {
		error = -errno;
		rs_verbs_close(&connection->path, false);
		return error;
	}
	*path = &connection->path;
	return 0;
}

static void take_call(struct rs_verbs_link *link, struct rdma_cm_id *id,
		      const struct rs_verbs_greeting *greeting)
{
	struct rs_verbs_connection *connection = rs_verbs_connection_make(link);
	int error;

	if (!connection) {
		rs_rdmacm.reject(id, NULL, 0);
		rs_rdmacm.destroy_id(id);
		return;
	}
	connection->id = id;
	id->context = connection;
	read_address(rdma_get_local_addr(id), &connection->path.local);
	read_address(rdma_get_peer_addr(id), &connection->path.remote);
	error = rs_verbs_accept(connection, greeting);
	if (error) {
		rs_log_info("rejected a call over RDMA: %s", strerror(error));
		rs_rdmacm.reject(id, NULL, 0);
		rs_verbs_close(&connection->path, false);
		return;
	}
	link->link.called(&link->link, &connection->path);
}

/* Only the first shows that the peer is gone. A stale connection, say, needs just another call. */
static int error_of_rejection(int reason)
{
	if (reason == REJECT_NOBODY_LISTENS)
		return ECONNREFUSED;
	return reason == REJECT_BY_PROGRAM ? ENOBUFS : ECONNRESET;
}

/* Returns 0 or a positive errno. */
static int step(struct rs_verbs_connection *connection, const struct rdma_cm_event *event,
		const struct rs_verbs_greeting *greeting)
{
	switch (event->event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		read_address(rdma_get_local_addr(event->id), &connection->path.local);
		return rs_rdmacm.resolve_route(event->id, RESOLVE_MILLISECONDS) ? errno : 0;
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		return rs_verbs_request(connection);
	case RDMA_CM_EVENT_CONNECT_RESPONSE:
		return rs_verbs_establish(connection, greeting);
	case RDMA_CM_EVENT_ESTABLISHED:
		connection->connected = true;
		rs_verbs_attend_soon(connection);
		return 0;
	case RDMA_CM_EVENT_ADDR_ERROR:
	case RDMA_CM_EVENT_ROUTE_ERROR:
		return event->status == -ENODEV ? ENODEV : EHOSTUNREACH;
	case RDMA_CM_EVENT_UNREACHABLE:
		return ETIMEDOUT;
	case RDMA_CM_EVENT_REJECTED:
		return error_of_rejection(event->status);
	case RDMA_CM_EVENT_CONNECT_ERROR:
	case RDMA_CM_EVENT_DISCONNECTED:
		return ECONNRESET;
	case RDMA_CM_EVENT_DEVICE_REMOVAL:
		return ENODEV;
	case RDMA_CM_EVENT_ADDR_CHANGE:
		return ENETRESET;
	default:
		return 0;
	}
}

static int listen_at(struct rs_verbs_link *link, const struct rs_ip *ip, uint16_t port)
{
	union rs_sockaddr address;
	struct rdma_cm_id *id;
	int one_family = 0, error;

	if (rs_rdmacm.create_id(link->channel, &id, NULL, RDMA_PS_TCP))
		return -errno;
	rs_ip_to_sockaddr(ip, port, &address);
	if ((address.any.sa_family == AF_INET6 &&
	     rs_rdmacm.set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &one_family,
				  sizeof(one_family))) ||
	    set_traffic_class(link, id) || rs_rdmacm.bind_addr(id, &address.any) ||
	    rs_rdmacm.listen(id, BACKLOG)) {
		error = -errno;
		rs_rdmacm.destroy_id(id);
		return error;
	}
	link->listener = id;
	link->port = ntohs(rs_rdmacm.get_src_port(id));
	return 0;
}

/* A listener on every address also hears the devices that are added later. */
static int listen_on(struct rs_verbs_link *link, uint16_t port)
{
	static const uint8_t zeros[4];
	struct rs_ip any = { 0 };
	int error;

	if (!rs_ip_is_unspecified(&link->attr.ip)) {
		if (port && !rs_rdma_find_address(link->shared->rdma, &link->attr.ip, 0))
			return -FI_ENODEV;
		error = listen_at(link, &link->attr.ip, port);
		/* That is the kernel's word for a port that a listener on every address has. */
		return error == -EADDRNOTAVAIL ? -FI_EADDRINUSE : error;
	}
	error = listen_at(link, &any, port);
	if (error == -EAFNOSUPPORT) {
		any = rs_ip_from_v4(zeros);
		error = listen_at(link, &any, port);
	}
	return error == -EADDRNOTAVAIL ? -FI_EADDRINUSE : error;
}

static void listen_again(struct rs_timer *timer)
{
	struct rs_verbs_link *link = rs_container_of(timer, struct rs_verbs_link, listen_timer);

	if (listen_on(link, link->port))
		rs_timer_hasten(link->shared->agenda, timer, LISTEN_RETRY);
}

static int try_port(struct rs_link *base, uint16_t port)
{
	struct rs_verbs_link *link = rs_verbs_link_of(base);

	link->port = port;
	return listen_on(link, port);
}

static int listen_in_range(struct rs_verbs_link *link)
{
	int error = rs_ports_try(link->attr.ports, &link->link, try_port);

	if (error != -FI_ENODEV || !link->port)
		return error;
	rs_timer_hasten(link->shared->agenda, &link->listen_timer, LISTEN_RETRY);
	return 0;
}

static void take_event(struct rs_verbs_link *link, const struct rdma_cm_event *event,
		       const struct rs_verbs_greeting *greeting)
{
	struct rs_verbs_connection *connection = event->id->context;
	int error;

	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST) {
		take_call(link, event->id, greeting);
	} else if (event->id == link->listener) {
		/* The device or the interface that it was bound to has gone. */
		rs_rdmacm.destroy_id(link->listener);
		link->listener = NULL;
		rs_timer_hasten(link->shared->agenda, &link->listen_timer, 0);
	} else if (!connection) {
		if (event->event == RDMA_CM_EVENT_DEVICE_REMOVAL)
			rs_verbs_let_held_go(link, event->id);
	} else if (!connection->error) {
		error = step(connection, event, greeting);
		if (error)
			rs_verbs_fail(connection, error);
	}
}

static void on_events(struct rs_watch *watch, uint32_t events)
{
	struct rs_verbs_link *link = rs_container_of(watch, struct rs_verbs_link, watch);
	struct rdma_cm_event *original;

	for (int i = 0; i < EVENTS_PER_POLL && !rs_rdmacm.get_cm_event(link->channel, &original);
	     i++) {
		const struct rdma_conn_param *parameters = &original->param.conn;
		struct rdma_cm_event event = *original;
		struct rs_verbs_greeting greeting = { 0 };

		if ((event.event == RDMA_CM_EVENT_CONNECT_REQUEST ||
		     event.event == RDMA_CM_EVENT_CONNECT_RESPONSE) &&
		    parameters->private_data_len >= sizeof(greeting))
			memcpy(&greeting, parameters->private_data, sizeof(greeting));
		/* Destroying an id waits until its events are acknowledged. */
		rs_rdmacm.ack_cm_event(original);
		take_event(link, &event, &greeting);
	}
}

static int start(struct rs_link *base)
{
	struct rs_verbs_link *link = rs_verbs_link_of(base);

	return rs_poller_watch(link->shared->poller, &link->watch, EPOLLIN);
}

static bool draining(struct rs_link *link)
{
	return rs_closing_is_busy(&rs_verbs_link_of(link)->closing);
}

static void destroy(struct rs_link *base)
{
	struct rs_verbs_link *link = rs_verbs_link_of(base);
	struct rs_verbs_shared *shared = link->shared;

	rs_closing_destroy(&link->closing);
	rs_verbs_let_held_go(link, NULL);
	rs_timer_set(shared->agenda, &link->held_timer, RS_NEVER);
	rs_timer_set(shared->agenda, &link->listen_timer, RS_NEVER);
	if (link->listener)
		rs_rdmacm.destroy_id(link->listener);
	rs_poller_watch(shared->poller, &link->watch, 0);
	if (link->channel) {
		rs_socket_disown(link->channel->fd);
		rs_rdmacm.destroy_event_channel(link->channel);
	}
	free(link);
}

/* The endpoints of one engine have the same period, so a device has one timer for them. */
static bool keep_alive(struct rs_path *path, uint64_t period)
{
	struct rs_verbs_connection *connection = rs_verbs_connection_of(path);
	struct rs_verbs_adapter *adapter = connection->adapter;

	if (!adapter)
		return false;
	connection->kept_alive = true;
	adapter->keep_alive_period = period;
	rs_timer_hasten(connection->shared->agenda, &adapter->keep_alive_timer, period);
	return true;
}

const struct rs_link_ops rs_verbs_ops = {
	.id = RS_LINK_VERBS,
	.spans_hosts = true,
	.needs_rdma = true,
	.eager_size = 16384,
	.piece_size = RS_VERBS_PIECE_SIZE,
	.start = start,
	.dial = dial,
	.draining = draining,
	.destroy = destroy,
	.admit = rs_verbs_admit,
	.send = rs_verbs_send,
	.send_piece = rs_verbs_send_piece,
	.release = rs_verbs_release,
	.invite = rs_verbs_invite,
	.keep_alive = keep_alive,
	.health = rs_verbs_report_health,
	.close = rs_verbs_close,
};

int rs_verbs_open(struct rs_verbs_shared *shared, const struct rs_link_attr *attr,
		  struct rs_link **made, uint16_t *port)
{
	struct rs_verbs_link *link = malloc(sizeof(*link));
	int error;

	if (!link)
		return -FI_ENOMEM;
	*link = (struct rs_verbs_link){ .link.ops = &rs_verbs_ops,
					.shared = shared,
					.attr = *attr };
	rs_list_init(&link->held);
	rs_timer_init(&link->held_timer, rs_verbs_review_held);
	rs_closing_init(&link->closing, shared->agenda, rs_verbs_stop_draining);
	rs_timer_init(&link->listen_timer, listen_again);
	link->channel = rs_rdmacm.create_event_channel();
	if (!link->channel || fcntl(link->channel->fd, F_SETFL, O_NONBLOCK)) {
		error = errno ? -errno : -FI_ENODEV;
		goto destroy_link;
	}
	link->watch = (struct rs_watch){ .fd = link->channel->fd, .ready = on_events };
	/* A forked child's copy would keep the connections of a dead parent open. */
	error = rs_socket_adopt(link->channel->fd);
	if (!error)
		error = listen_in_range(link);
	if (error)
		goto destroy_link;
	*made = &link->link;
	*port = link->port;
	return 0;

destroy_link:
	destroy(&link->link);
	return error;
}
