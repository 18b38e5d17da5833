/* manager.c: the mock's connection manager, for queue pairs that their owner moves itself. */
#include <net/if.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "model.h"

/* The room for private data, and the reasons for a rejection, are InfiniBand's. */
#define REQUEST_ROOM 56
#define REPLY_ROOM 196
#define REJECTION_ROOM 148
#define NOBODY_LISTENS 8
#define STALE_CONNECTION 10
#define CONSUMER_REJECTS 28

struct channel {
	struct rdma_event_channel cm;
	struct mock_queue events;
};

struct id {
	struct rdma_cm_id cm;
	struct rs_list node;
	struct mock_device *device, *far_device;
	struct id *peer;
	struct id *listener; /* until its request is taken */
	struct rs_ip ip, far_ip;
	uint16_t port, far_port;
	uint8_t service;       /* the type that is asked for */
	uint8_t traffic_class; /* that of the route, which the callee learns from the request */
	bool listens, routed, connected;
	struct rdma_conn_param heard;
	unsigned int unacknowledged;
};

static struct mock_event *post(struct id *id, enum rdma_cm_event_type type, int status)
{
	struct mock_event *event = mock_queue_add(&((struct channel *)id->cm.channel)->events, id);

	event->cm = (struct rdma_cm_event){ .id = &id->cm, .event = type, .status = status };
	return event;
}

static void attach_data(struct mock_event *event, const void *data, size_t length, size_t room)
{
	if (length)
		memcpy(event->data, data, length);
	event->cm.param.conn.private_data = event->data;
	event->cm.param.conn.private_data_len = room;
}

static struct mock_event *pass_on(struct id *to, enum rdma_cm_event_type type,
				  const struct rdma_conn_param *said, size_t room)
{
	struct mock_event *event = post(to, type, 0);

	to->heard = *said;
	to->heard.responder_resources = said->initiator_depth;
	to->heard.initiator_depth = said->responder_resources;
	event->cm.param.conn = to->heard;
	attach_data(event, said->private_data, said->private_data_len, room);
	return event;
}

static bool is_heard(const struct id *id)
{
	return id->peer && mock_is_reachable(id->device) && mock_is_reachable(id->far_device);
}

static struct rdma_event_channel *create_event_channel(void)
{
	FALLIBLE(NULL);
	struct channel *channel = mock_create(sizeof(*channel));

	mock_queue_open(&channel->events);
	channel->cm.fd = channel->events.fd;
	return &channel->cm;
}

static void destroy_event_channel(struct rdma_event_channel *channel)
{
	LOCKED;

	rs_list_for_each(id, &mock.ids, struct id, node)
		mock_require(id->cm.channel != channel, "a channel was destroyed before its ids");
	mock_queue_close(&((struct channel *)channel)->events);
	mock_destroy(channel);
}

static struct id *new_id(struct rdma_event_channel *channel, void *owner,
			 enum rdma_port_space space)
{
	struct id *id = mock_create(sizeof(*id));

	id->cm = (struct rdma_cm_id){ .channel = channel, .context = owner, .ps = space };
	rs_list_append(&mock.ids, &id->node);
	return id;
}

static int create_id(struct rdma_event_channel *channel, struct rdma_cm_id **id, void *owner,
		     enum rdma_port_space space)
{
	FALLIBLE(-1);

	*id = &new_id(channel, owner, space)->cm;
	return 0;
}

static bool is_up(const char *interface)
{
	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct ifreq request = { 0 };

	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", interface);
	mock_require(!ioctl(fd, SIOCGIFFLAGS, &request), "a device has no interface");
	close(fd);
	return request.ifr_flags & IFF_UP;
}

static void part(struct id *id, const void *data, size_t length)
{
	if (id->connected && id->device->traits.software && !is_up(id->device->traits.interface))
		id->device->deaf = true;
	if (is_heard(id) && id->connected)
		post(id->peer, RDMA_CM_EVENT_DISCONNECTED, 0);
	else if (is_heard(id))
		attach_data(post(id->peer, RDMA_CM_EVENT_REJECTED, CONSUMER_REJECTS), data, length,
			    REJECTION_ROOM);
	if (id->peer)
		id->peer->peer = NULL;
	id->peer = NULL;
}

static void let_go(struct mock_device *device)
{
	if (device->ids || !device->noticed || !device->managers)
		return;
	mock_close_context(device->managers);
	device->managers = NULL;
}

static void free_id(struct id *id)
{
	mock_require(!id->unacknowledged, "an id has events that are not acknowledged");
	part(id, NULL, 0);
	mock_queue_purge(&((struct channel *)id->cm.channel)->events, id);
	if (id->device) {
		id->device->ids--;
		let_go(id->device);
	}
	rs_list_unlink(&id->node);
	mock_destroy(id);
}

static int destroy_id(struct rdma_cm_id *cm)
{
	LOCKED;

	rs_list_for_each_safe(id, &mock.ids, struct id, node) {
		if (id->listener == (struct id *)cm)
			free_id(id);
	}
	free_id((struct id *)cm);
	return 0;
}

static int get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **taken)
{
	LOCKED;
	struct mock_event *event = mock_queue_take(&((struct channel *)channel)->events);

	if (!event)
		return -1;
	((struct id *)event->cm.id)->listener = NULL;
	((struct id *)(event->cm.listen_id ?: event->cm.id))->unacknowledged++;
	*taken = &event->cm;
	return 0;
}

static int ack_cm_event(struct rdma_cm_event *event)
{
	LOCKED;

	((struct id *)(event->listen_id ?: event->id))->unacknowledged--;
	free(rs_container_of(event, struct mock_event, cm));
	return 0;
}

static struct mock_device *device_at(const struct rs_ip *ip)
{
	rs_list_for_each(device, &mock.devices, struct mock_device, node) {
		if (!device->removed && rs_ip_equal(&device->ip, ip))
			return device;
	}
	return NULL;
}

static void place(struct id *id, const struct rs_ip *ip, uint16_t port)
{
	struct mock_device *device = device_at(ip);

	id->ip = *ip;
	id->port = port;
	rs_ip_to_sockaddr(ip, port, (union rs_sockaddr *)rdma_get_local_addr(&id->cm));
	id->device = device;
	if (!device)
		return;
	if (!device->managers)
		device->managers = mock_open_context(device);
	device->ids++;
	id->cm.verbs = device->managers;
	id->cm.port_num = 1;
	id->cm.route.addr.addr.ibaddr.sgid = device->gid;
}

static void aim(struct id *id, const struct rs_ip *ip, uint16_t port)
{
	id->far_ip = *ip;
	id->far_port = port;
	id->far_device = device_at(ip);
	rs_ip_to_sockaddr(ip, port, (union rs_sockaddr *)rdma_get_peer_addr(&id->cm));
}

static struct id *bound_to(const struct rs_ip *ip, uint16_t port, enum rdma_port_space space)
{
	rs_list_for_each(id, &mock.ids, struct id, node) {
		if (id->port == port && id->cm.ps == space &&
		    (rs_ip_equal(&id->ip, ip) || rs_ip_is_unspecified(&id->ip) ||
		     rs_ip_is_unspecified(ip)))
			return id;
	}
	return NULL;
}

static int bind_addr(struct rdma_cm_id *cm, struct sockaddr *address)
{
	FALLIBLE(-1);
	struct rs_ip ip;
	uint16_t port;

	if (((struct id *)cm)->port ||
	    !rs_ip_from_sockaddr(address, sizeof(union rs_sockaddr), &ip, &port))
		return mock_minus(EINVAL);
	if (!rs_ip_is_unspecified(&ip) && !device_at(&ip))
		return mock_minus(ENODEV);
	if (port && bound_to(&ip, port, cm->ps))
		return mock_minus(EADDRINUSE);
	while (!port || bound_to(&ip, port, cm->ps))
		port = 1024 + ++mock.serial % 60000;
	place((struct id *)cm, &ip, port);
	return 0;
}

static int resolve_addr(struct rdma_cm_id *cm, struct sockaddr *from, struct sockaddr *to, int time)
{
	FALLIBLE(-1);
	struct id *id = (struct id *)cm;
	union rs_sockaddr routed;
	struct rs_ip ip;
	uint16_t port;

	if (!rs_ip_from_sockaddr(to, sizeof(union rs_sockaddr), &ip, &port))
		return mock_minus(EINVAL);
	/* Every address is this host's, so the routes choose it as the source too. */
	rs_ip_to_sockaddr(&ip, 0, &routed);
	if (!id->port && bind_addr(cm, from ?: &routed.any))
		return -1;
	if (!id->device)
		return mock_minus(EINVAL);
	aim(id, &ip, port);
	if (id->far_device)
		post(id, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
	else
		post(id, RDMA_CM_EVENT_ADDR_ERROR, -EHOSTUNREACH);
	return 0;
}

static int resolve_route(struct rdma_cm_id *cm, int time)
{
	FALLIBLE(-1);
	struct id *id = (struct id *)cm;

	if (!id->far_device)
		return mock_minus(EINVAL);
	id->routed = true;
	id->traffic_class = id->service;
	post(id, RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
	return 0;
}

static int set_option(struct rdma_cm_id *id, int level, int name, void *value, size_t length)
{
	FALLIBLE(-1);
	bool is_byte = name == RDMA_OPTION_ID_TOS || name == RDMA_OPTION_ID_ACK_TIMEOUT;

	if (length != (is_byte ? 1 : sizeof(int)))
		return mock_minus(EINVAL);
	if (level == RDMA_OPTION_ID && name == RDMA_OPTION_ID_TOS)
		((struct id *)id)->service = *(uint8_t *)value;
	return 0;
}

static int start_listening(struct rdma_cm_id *id, int backlog)
{
	FALLIBLE(-1);

	((struct id *)id)->listens = true;
	return 0;
}

static bool fits(const struct id *id, const struct rdma_conn_param *param, size_t room)
{
	return param->qp_num && param->private_data_len <= room &&
	       (int)rs_max(param->initiator_depth, param->responder_resources) <=
		       id->device->traits.max_reads;
}

static int call(struct rdma_cm_id *cm, struct rdma_conn_param *param)
{
	FALLIBLE(-1);
	struct id *id = (struct id *)cm, *listener, *callee;

	if (!id->routed || !fits(id, param, REQUEST_ROOM))
		return mock_minus(EINVAL);
	if (!mock_is_reachable(id->device) || !mock_is_reachable(id->far_device) ||
	    id->device->deaf || id->far_device->deaf)
		return 0;
	listener = bound_to(&id->far_ip, id->far_port, cm->ps);
	if (!listener || !listener->listens) {
		post(id, RDMA_CM_EVENT_REJECTED, NOBODY_LISTENS);
		return 0;
	}
	if (id->far_device->stale) {
		id->far_device->stale = false;
		post(id, RDMA_CM_EVENT_REJECTED, STALE_CONNECTION);
		return 0;
	}
	callee = new_id(listener->cm.channel, listener->cm.context, cm->ps);
	callee->traffic_class = id->traffic_class;
	place(callee, &id->far_ip, id->far_port);
	aim(callee, &id->ip, id->port);
	callee->listener = listener;
	callee->peer = id;
	id->peer = callee;
	pass_on(callee, RDMA_CM_EVENT_CONNECT_REQUEST, param, REQUEST_ROOM)->cm.listen_id =
		&listener->cm;
	return 0;
}

static int answer(struct rdma_cm_id *cm, struct rdma_conn_param *param)
{
	FALLIBLE(-1);
	struct id *id = (struct id *)cm;

	if (!id->peer || !fits(id, param, REPLY_ROOM))
		return mock_minus(EINVAL);
	if (is_heard(id))
		pass_on(id->peer, RDMA_CM_EVENT_CONNECT_RESPONSE, param, REPLY_ROOM);
	return 0;
}

static int establish(struct rdma_cm_id *cm)
{
	FALLIBLE(-1);
	struct id *id = (struct id *)cm;

	if (!id->peer)
		return mock_minus(EINVAL);
	id->connected = true;
	id->peer->connected = true;
	if (is_heard(id))
		post(id->peer, RDMA_CM_EVENT_ESTABLISHED, 0);
	return 0;
}

static int reject(struct rdma_cm_id *id, const void *data, uint8_t length)
{
	FALLIBLE(-1);

	if (length > REJECTION_ROOM)
		return mock_minus(EINVAL);
	part((struct id *)id, data, length);
	return 0;
}

static int init_qp_attr(struct rdma_cm_id *cm, struct ibv_qp_attr *attr, int *mask)
{
	FALLIBLE(-1);
	const struct id *id = (struct id *)cm;
	const struct mock_device *caller = id->routed ? id->device : id->far_device;
	enum ibv_qp_state state = attr->qp_state;

	if (!caller || (state != IBV_QPS_INIT && !id->heard.qp_num))
		return mock_minus(EINVAL);
	*attr = (struct ibv_qp_attr){
		.qp_state = state,
		.port_num = 1,
		/* The kernel grants nothing before the call is made. */
		.qp_access_flags = (id->heard.qp_num ? IBV_ACCESS_REMOTE_WRITE : 0) |
				   (id->heard.responder_resources ? IBV_ACCESS_REMOTE_READ : 0),
		.path_mtu = caller->traits.mtu,
		.dest_qp_num = id->heard.qp_num,
		.max_dest_rd_atomic = id->heard.responder_resources,
		.max_rd_atomic = id->heard.initiator_depth,
		.ah_attr = { .is_global = !caller->traits.infiniband, .port_num = 1 },
	};
	attr->ah_attr.grh.sgid_index = attr->ah_attr.is_global && !id->device->traits.only_roce_v1;
	attr->ah_attr.grh.traffic_class = id->traffic_class;
	*mask = IBV_QP_STATE;
	if (state == IBV_QPS_INIT)
		*mask |= IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
	else if (state == IBV_QPS_RTR)
		*mask |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
			 IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	else
		*mask |= IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			 IBV_QP_MAX_QP_RD_ATOMIC;
	return 0;
}

static __be16 get_src_port(struct rdma_cm_id *id)
{
	return htons(((struct id *)id)->port);
}

/* Like librdmacm, it notices a removal only while some device is left. It lists none. */
static struct ibv_context **get_devices(int *count)
{
	FALLIBLE(NULL);

	if (!__wrap_rs_library_is_needed())
		return mock_null(ENODEV);
	rs_list_for_each(device, &mock.devices, struct mock_device, node) {
		device->noticed = device->removed;
		let_go(device);
	}
	return mock_create(sizeof(void *));
}

static void free_devices(struct ibv_context **list)
{
	LOCKED;

	mock_destroy(list);
}

void mock_tell_ids(struct mock_device *device, enum rdma_cm_event_type type)
{
	rs_list_for_each(id, &mock.ids, struct id, node) {
		if (id->device == device)
			post(id, type, 0);
	}
}

void mock_change_address(struct mock_device *device)
{
	LOCKED;

	mock_tell_ids(device, RDMA_CM_EVENT_ADDR_CHANGE);
}

void mock_leave_stale_connection(struct mock_device *device)
{
	LOCKED;

	device->stale = true;
}

void mock_offer_manager(void)
{
	rs_rdmacm = (struct rs_rdmacm_calls){
		.create_event_channel = create_event_channel,
		.destroy_event_channel = destroy_event_channel,
		.get_cm_event = get_cm_event,
		.ack_cm_event = ack_cm_event,
		.create_id = create_id,
		.destroy_id = destroy_id,
		.set_option = set_option,
		.bind_addr = bind_addr,
		.resolve_addr = resolve_addr,
		.resolve_route = resolve_route,
		.listen = start_listening,
		.connect = call,
		.accept = answer,
		.reject = reject,
		.get_src_port = get_src_port,
		.get_devices = get_devices,
		.free_devices = free_devices,
		.init_qp_attr = init_qp_attr,
		.establish = establish,
	};
}
