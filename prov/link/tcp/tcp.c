/* tcp.c: the link's sockets: listening, calling, and what the kernel knows of each. */
#include <errno.h>
#include <linux/tcp.h>
#include <net/if.h>
#include <rdma/fi_errno.h>

#include "base/log.h"
#include "base/socket.h"
#include "link/acceptor.h"
#include "link/ports.h"
#include "link/tcp/stream.h"

/* Headers before Linux 5.0 lack it. */
#ifndef SO_BINDTOIFINDEX
#define SO_BINDTOIFINDEX 62
#endif

#define SPARE_BLOCK_BYTES ((size_t)4 << 20)
/* A frame waits behind no more than this of pieces that the kernel has yet to send. */
#define UNSENT_LIMIT (1 << 20)
/* It fits the smallest MTU that IPv6 allows. */
#define SMALL_SEGMENT 1200
#define LOAN_SIZE (1 << 20)
#define KEEP_ALIVE_PROBES 3
#define STATE_ESTABLISHED 1
#define STATE_CALLING 2
/* For so many seconds the kernel keeps a caller that has sent nothing, at no cost here. */
#define SILENCE_KEPT_OUT 30

/* Headers before Linux 5.4 lack the peer's window, which lies at a fixed place. */
union socket_facts {
	struct tcp_info info;
	struct {
		uint8_t before[228];
		uint32_t window;
	};
};

struct listener {
	struct rs_acceptor acceptor;
	struct rs_list node;
	struct rs_tcp *tcp;
	unsigned int device; /* 0: any */
};

static struct rs_tcp *tcp_of(struct rs_link *link)
{
	return rs_container_of(link, struct rs_tcp, link);
}

/* An accepted socket inherits these from its listener. None is needed for the link to work. */
static int open_socket(const struct rs_tcp *tcp, int family)
{
	int fd = rs_socket_open(family, SOCK_STREAM);

	if (fd < 0)
		return fd;
	/* A call needs it too: else its port, live or in TIME_WAIT, is lost to FI_RIPSTOP_PORTS. */
	rs_socket_set(fd, SOL_SOCKET, SO_REUSEADDR, 1);
	rs_socket_set(fd, IPPROTO_TCP, TCP_NODELAY, 1);
	rs_socket_set(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, UNSENT_LIMIT);
	if (tcp->attr.traffic_class)
		rs_socket_set(fd, IPPROTO_IP, IP_TOS, tcp->attr.traffic_class);
	if (tcp->attr.traffic_class && family == AF_INET6)
		rs_socket_set(fd, IPPROTO_IPV6, IPV6_TCLASS, tcp->attr.traffic_class);
	return fd;
}

static int bind_to(int fd, const struct rs_ip *ip, uint16_t port)
{
	union rs_sockaddr address;
	socklen_t length = rs_ip_to_sockaddr(ip, port, &address);

	return bind(fd, &address.any, length) ? -errno : 0;
}

static uint16_t read_address(int fd, bool of_peer, struct rs_ip *ip)
{
	union rs_sockaddr address;
	socklen_t length = sizeof(address);
	uint16_t port = 0;

	if (!(of_peer ? getpeername(fd, &address.any, &length)
		      : getsockname(fd, &address.any, &length)))
		rs_ip_from_sockaddr(&address, length, ip, &port);
	return port;
}

static int connect_socket(int fd, const struct rs_call *call)
{
	union rs_sockaddr address;
	socklen_t length = rs_ip_to_sockaddr(&call->remote, call->port, &address);
	int error;

	if (call->small_packets)
		rs_socket_set(fd, IPPROTO_TCP, TCP_MAXSEG, SMALL_SEGMENT);
	/* Before Linux 5.7 this takes privileges, and the routes then decide. */
	if (call->device)
		rs_socket_set(fd, SOL_SOCKET, SO_BINDTOIFINDEX, (int)call->device);
	if (!rs_ip_is_unspecified(&call->local)) {
		/* The port is then chosen for the pair of addresses, so ports do not run out. */
		rs_socket_set(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
		error = bind_to(fd, &call->local, 0);
		if (error)
			return error;
	}
	if (!connect(fd, &address.any, length) || errno == EINPROGRESS)
		return 0;
	return errno == EAGAIN ? -EADDRNOTAVAIL : -errno;
}

static int dial(struct rs_link *link, const struct rs_call *call, struct rs_path **path)
{
	int fd = open_socket(tcp_of(link), rs_ip_is_v4(&call->remote) ? AF_INET : AF_INET6);
	struct rs_tcp_stream *stream;
	struct rs_ip local = { 0 };
	int error;

	if (fd < 0)
		return fd;
	error = connect_socket(fd, call);
	/* Where nobody listens on a local port, the kernel may connect a socket to itself. */
	if (!error && read_address(fd, false, &local) == call->port &&
	    rs_ip_equal(&local, &call->remote))
		error = -FI_ECONNREFUSED;
	if (error) {
		rs_socket_close(fd);
		return error;
	}
	stream = rs_tcp_stream_make(tcp_of(link), fd);
	if (!stream)
		return -FI_ENOMEM;
	stream->path.local = local;
	stream->path.remote = call->remote;
	*path = &stream->path;
	return 0;
}

static bool make_room(struct rs_acceptor *acceptor)
{
	return rs_tcp_make_room_for_a_caller(
		rs_container_of(acceptor, struct listener, acceptor)->tcp);
}

static void accepted(struct rs_acceptor *acceptor, int fd)
{
	struct rs_tcp *tcp = rs_container_of(acceptor, struct listener, acceptor)->tcp;
	struct rs_tcp_stream *stream = rs_tcp_stream_make(tcp, fd);

	if (!stream)
		return;
	rs_tcp_seat(stream, &tcp->strangers);
	read_address(fd, false, &stream->path.local);
	read_address(fd, true, &stream->path.remote);
	tcp->link.called(&tcp->link, &stream->path);
}

/* Returns a socket that listens on @port, or on any if that is 0. */
static int listen_on(const struct rs_tcp *tcp, uint16_t port, unsigned int device)
{
	static const uint8_t zeros[4];
	struct rs_ip ip = tcp->attr.ip;
	bool everywhere = rs_ip_is_unspecified(&ip);
	int fd = open_socket(tcp, rs_ip_is_v4(&ip) && !everywhere ? AF_INET : AF_INET6);
	int error = 0;

	if (everywhere && fd >= 0) {
		ip = (struct rs_ip){ 0 };
		rs_socket_set(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
	} else if (everywhere) {
		ip = rs_ip_from_v4(zeros);
		fd = open_socket(tcp, AF_INET);
	}
	if (fd < 0)
		return fd;
	rs_socket_set(fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, SILENCE_KEPT_OUT);
	if (device) {
		rs_socket_set(fd, SOL_SOCKET, SO_REUSEPORT, 1);
		error = rs_socket_set(fd, SOL_SOCKET, SO_BINDTOIFINDEX, (int)device);
	}
	if (!error)
		error = bind_to(fd, &ip, port);
	if (!error && listen(fd, INT32_MAX))
		error = -errno;
	if (error)
		rs_socket_close(fd);
	return error ? error : fd;
}

static bool has_lost_its_device(const struct listener *listener)
{
	char name[IF_NAMESIZE];
	socklen_t length = sizeof(name);

	return getsockopt(listener->acceptor.watch.fd, SOL_SOCKET, SO_BINDTODEVICE, name,
			  &length) &&
	       errno == ENODEV;
}

/* Containers' interfaces come and go. The memory is reused, as an event may still point to it. */
static struct listener *take_listener(struct rs_tcp *tcp)
{
	rs_list_for_each(listener, &tcp->listeners, struct listener, node) {
		if (has_lost_its_device(listener)) {
			rs_acceptor_close(&listener->acceptor);
			rs_list_unlink(&listener->node);
			return listener;
		}
	}
	return malloc(sizeof(struct listener));
}

static int add_listener(struct rs_tcp *tcp, uint16_t port, unsigned int device)
{
	int fd = listen_on(tcp, port, device);
	struct listener *listener;
	struct rs_ip ip;

	if (fd < 0)
		return fd;
	listener = take_listener(tcp);
	if (!listener) {
		rs_socket_close(fd);
		return -FI_ENOMEM;
	}
	rs_acceptor_init(&listener->acceptor, fd, tcp->poller, tcp->agenda, accepted);
	listener->acceptor.make_room = make_room;
	listener->tcp = tcp;
	listener->device = device;
	rs_list_append(&tcp->listeners, &listener->node);
	tcp->port = read_address(fd, false, &ip);
	return tcp->started ? rs_acceptor_start(&listener->acceptor) : 0;
}

static int try_port(struct rs_link *link, uint16_t port)
{
	return add_listener(tcp_of(link), port, 0);
}

void rs_tcp_answer_through(struct rs_link *link, unsigned int device)
{
	struct rs_tcp *tcp = tcp_of(link);
	struct listener *first = rs_list_first(&tcp->listeners, struct listener, node);
	int error;

	if (!first)
		return;
	rs_list_for_each(listener, &tcp->listeners, struct listener, node) {
		if (listener->device == device)
			return;
	}
	/* Set only now, so that the port was this link's alone when it took it. */
	rs_socket_set(first->acceptor.watch.fd, SOL_SOCKET, SO_REUSEPORT, 1);
	error = add_listener(tcp, tcp->port, device);
	if (error)
		rs_log_info("cannot listen on interface %u alone: %s", device, strerror(-error));
}

static int start(struct rs_link *link)
{
	struct rs_tcp *tcp = tcp_of(link);
	int error = 0;

	tcp->started = true;
	rs_list_for_each(listener, &tcp->listeners, struct listener, node)
		error = error ? error : rs_acceptor_start(&listener->acceptor);
	return error;
}

static void admit(struct rs_path *path)
{
	rs_tcp_stream_of(path)->admitted = true;
	rs_tcp_seat(rs_tcp_stream_of(path), NULL);
}

static void release(struct rs_path *path, const struct rs_buffer *buffer, bool revoke)
{
	struct rs_tcp_stream *stream = rs_tcp_stream_of(path);

	if (stream->landing.buffer == buffer)
		stream->landing.buffer = NULL;
	if (stream->leaving.buffer == buffer)
		rs_tcp_spill(stream);
}

static bool keep_alive(struct rs_path *path, uint64_t period)
{
	int fd = rs_tcp_stream_of(path)->watch.fd;

	return period >= RS_SECOND &&
	       !rs_socket_set(fd, IPPROTO_TCP, TCP_KEEPIDLE, (int)(period / RS_SECOND)) &&
	       !rs_socket_set(fd, IPPROTO_TCP, TCP_KEEPINTVL, 1) &&
	       !rs_socket_set(fd, IPPROTO_TCP, TCP_KEEPCNT, KEEP_ALIVE_PROBES) &&
	       !rs_socket_set(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
}

/* An ICMP error that comes while the socket is in a system call is noted, and ends nothing. */
static void fail_if_rejected(struct rs_tcp_stream *stream)
{
	int error = 0;
	socklen_t length = sizeof(error);

	if (!getsockopt(stream->watch.fd, SOL_SOCKET, SO_ERROR, &error, &length) && error)
		rs_tcp_fail(stream, error);
}

static void report_health(struct rs_path *path, struct rs_path_health *health)
{
	union socket_facts facts = { .window = 0 };
	const struct tcp_info *info = &facts.info;
	socklen_t length = sizeof(facts);
	bool window_open;

	getsockopt(rs_tcp_stream_of(path)->watch.fd, IPPROTO_TCP, TCP_INFO, &facts, &length);
	if (info->tcpi_state == STATE_CALLING)
		fail_if_rejected(rs_tcp_stream_of(path));
	rs_tcp_note_segment_size(rs_tcp_stream_of(path), info->tcpi_snd_mss);
	/* Before Linux 5.4 the window reads 0, and only unanswered probes tell of a lost route. */
	window_open = facts.window >= 2 * info->tcpi_snd_mss;
	*health = (struct rs_path_health){
		.connected = info->tcpi_state == STATE_ESTABLISHED,
		.waiting = info->tcpi_unacked || (info->tcpi_notsent_bytes && window_open) ||
			   info->tcpi_probes > 1,
		.delivered = info->tcpi_bytes_acked,
		.round_trip = 2 * RS_MICROSECOND * (uint64_t)info->tcpi_rtt,
	};
}

static bool draining(struct rs_link *link)
{
	return rs_closing_is_busy(&tcp_of(link)->closing);
}

static void destroy(struct rs_link *link)
{
	struct rs_tcp *tcp = tcp_of(link);

	rs_list_for_each_safe(listener, &tcp->listeners, struct listener, node) {
		rs_acceptor_close(&listener->acceptor);
		free(listener);
	}
	rs_tcp_stop_polling(tcp);
	rs_pool_destroy(&tcp->blocks);
	free(tcp);
}

const struct rs_link_ops rs_tcp_ops = {
	.id = RS_LINK_TCP,
	.spans_hosts = true,
	.eager_size = 65536,
	.piece_size = 1 << 20,
	.unanswered_size = RS_PAYLOAD_LIMIT,
	.push_size = LOAN_SIZE,
	.start = start,
	.dial = dial,
	.draining = draining,
	.destroy = destroy,
	.admit = admit,
	.send = rs_tcp_send,
	.send_parts = rs_tcp_send_parts,
	.send_piece = rs_tcp_send_piece,
	.release = release,
	.recall = rs_tcp_recall,
	.keep_alive = keep_alive,
	.health = report_health,
	.close = rs_tcp_close,
};

int rs_tcp_open(struct rs_poller *poller, struct rs_agenda *agenda, const struct rs_link_attr *attr,
		struct rs_link **link, uint16_t *port)
{
	struct rs_tcp *tcp = malloc(sizeof(*tcp));
	int error;

	if (!tcp)
		return -FI_ENOMEM;
	*tcp = (struct rs_tcp){
		.link = { .ops = &rs_tcp_ops, .loan_size = attr->lends ? LOAN_SIZE : 0 },
		.poller = poller,
		.agenda = agenda,
		.attr = *attr,
	};
	rs_list_init(&tcp->listeners);
	rs_pool_init(&tcp->blocks, RS_TCP_BLOCK_SIZE, SPARE_BLOCK_BYTES);
	rs_tcp_init_polling(tcp);
	error = attr->listens ? rs_ports_try(attr->ports, &tcp->link, try_port) : 0;
	if (error) {
		destroy(&tcp->link);
		return error;
	}
	*link = &tcp->link;
	*port = tcp->port;
	return 0;
}
