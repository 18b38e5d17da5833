/* peer.c: the peer table: which channel an address leads to, and which address a channel shows. */
#include "xfer/peer.h"

#include "channel/transfer.h"
#include "xfer/access.h"
#include "xfer/arrival.h"
#include "xfer/message.h"
#include "xfer/operation.h"
#include "xfer/receive.h"
#include "xfer/report.h"

static struct rs_endpoint *endpoint_of(struct rs_hub *hub)
{
	return rs_container_of(hub, struct rs_endpoint, hub);
}

static struct rs_peer *make_peer(struct rs_endpoint *endpoint)
{
	struct rs_peer *peer = malloc(sizeof(*peer));

	if (!peer)
		return NULL;
	*peer = (struct rs_peer){
		.index = FI_ADDR_NOTAVAIL,
		.shown_as = FI_ADDR_NOTAVAIL,
		.endpoint = endpoint,
		.holds = 1,
	};
	rs_channel_init(&peer->channel, &endpoint->hub);
	rs_operation_init_peer(peer);
	rs_list_init(&peer->unbound_node);
	rs_list_append(&endpoint->all_peers, &peer->node);
	return peer;
}

static bool is_reported(const struct rs_peer *peer)
{
	return peer->endpoint->hub.site->settings.report && peer->channel.counts.links;
}

static void unlist(struct rs_peer *peer)
{
	rs_list_remove(&peer->unbound_node);
	if (peer->stranger)
		rs_table_remove(&peer->endpoint->strangers_by_identity, &peer->stranger_node);
	peer->stranger = false;
}

RS_HOT void rs_peer_release(struct rs_peer *peer)
{
	if (--peer->holds)
		return;
	unlist(peer);
	if (is_reported(peer))
		return;
	rs_list_remove(&peer->node);
	free(peer);
}

void rs_peer_free_all(struct rs_endpoint *endpoint)
{
	rs_list_for_each_safe(peer, &endpoint->all_peers, struct rs_peer, node) {
		if (is_reported(peer))
			rs_report_peer(peer);
		free(peer);
	}
	rs_table_destroy(&endpoint->strangers_by_identity);
	free(endpoint->peers);
}

static bool make_slot(struct rs_endpoint *endpoint, uint64_t index)
{
	size_t limit = rs_max(index + 1, endpoint->peer_limit + endpoint->peer_limit / 2);
	struct rs_peer **peers;

	if (index < endpoint->peer_limit)
		return true;
	peers = realloc(endpoint->peers, limit * sizeof(struct rs_peer *));
	if (!peers)
		return false;
	memset(peers + endpoint->peer_limit, 0,
	       (limit - endpoint->peer_limit) * sizeof(struct rs_peer *));
	endpoint->peers = peers;
	endpoint->peer_limit = limit;
	return true;
}

static void set_index(struct rs_peer *peer, uint64_t index)
{
	struct rs_endpoint *endpoint = peer->endpoint;
	struct rs_directory *directory = endpoint->directory;

	peer->index = index;
	peer->shown_as = directory && index != FI_ADDR_NOTAVAIL
				 ? directory->shown_as(directory, index)
				 : FI_ADDR_NOTAVAIL;
	unlist(peer);
	peer->stranger = index == FI_ADDR_NOTAVAIL;
	rs_list_append(peer->stranger ? &endpoint->strangers : &endpoint->spares,
		       &peer->unbound_node);
	if (peer->stranger)
		rs_table_insert(&endpoint->strangers_by_identity, &peer->stranger_node,
				rs_identity_hash(&peer->channel.identity));
}

/* Its slot exists and is empty. */
static void bind_peer(struct rs_peer *peer)
{
	rs_list_remove(&peer->unbound_node);
	peer->endpoint->peers[peer->index] = peer;
	peer->bound = true;
	peer->holds++;
	rs_channel_keep(&peer->channel);
}

/* The slot's hold passes to the caller. */
static void leave_slot(struct rs_peer *peer)
{
	peer->endpoint->peers[peer->index] = NULL;
	peer->bound = peer->clear = false;
	rs_list_append(&peer->endpoint->spares, &peer->unbound_node);
}

static void unbind_peer(struct rs_peer *peer)
{
	leave_slot(peer);
	rs_peer_release(peer);
}

/* A live channel takes the place of one that has ended, but of no other. */
static void bind_if_vacant(struct rs_peer *peer)
{
	struct rs_endpoint *endpoint = peer->endpoint;
	struct rs_peer *holder;

	if (peer->channel.state > RS_CHANNEL_OPEN || !make_slot(endpoint, peer->index))
		return;
	holder = endpoint->peers[peer->index];
	if (holder && holder->channel.state > RS_CHANNEL_OPEN)
		unbind_peer(holder);
	if (!endpoint->peers[peer->index])
		bind_peer(peer);
}

/* After these, the next operation may find the same endpoint, or a restarted server. */
static bool gives_way(const struct rs_peer *peer)
{
	return peer->channel.state > RS_CHANNEL_OPEN && peer->endpoint->directory &&
	       (peer->channel.retired || peer->channel.service || peer->by_address);
}

static int open_slot(struct rs_endpoint *endpoint, uint64_t index)
{
	struct rs_directory *directory = endpoint->directory;
	struct rs_peer *peer;
	struct rs_name name;

	if (!directory)
		return -FI_ENOTCONN;
	if (!directory->name(directory, index, &name))
		return -FI_EINVAL;
	if (!make_slot(endpoint, index))
		return -FI_ENOMEM;
	rs_list_for_each(spare, &endpoint->spares, struct rs_peer, unbound_node) {
		if (spare->index == index && spare->channel.state <= RS_CHANNEL_OPEN) {
			bind_peer(spare);
			return 0;
		}
	}
	peer = rs_endpoint_has_memory(endpoint, NULL) ? make_peer(endpoint) : NULL;
	if (!peer)
		return -FI_ENOMEM;
	set_index(peer, index);
	bind_peer(peer);
	rs_channel_aim(&peer->channel, &name);
	return 0;
}

int rs_peer_get(struct rs_endpoint *endpoint, fi_addr_t address, struct rs_peer **found)
{
	struct rs_peer *peer = rs_peer_at(endpoint, address);
	int error = 0;

	if (peer && gives_way(peer)) {
		unbind_peer(peer);
		peer = NULL;
	}
	if (!peer)
		error = open_slot(endpoint, address & endpoint->index_mask);
	*found = rs_peer_at(endpoint, address);
	return error;
}

int rs_peer_make_only(struct rs_endpoint *endpoint, struct rs_peer **made)
{
	if (rs_peer_at(endpoint, 0))
		return -FI_EISCONN;
	*made = make_slot(endpoint, 0) ? make_peer(endpoint) : NULL;
	if (!*made)
		return -FI_ENOMEM;
	set_index(*made, 0);
	bind_peer(*made);
	return 0;
}

void rs_peer_failure(const struct rs_peer *peer, enum fi_ripstop_cause cause,
		     struct rs_failure *failure)
{
	*failure = (struct rs_failure){ .cause = cause };
	rs_channel_peer_name(&peer->channel, &failure->peer);
}

bool rs_peer_is_dead(const struct rs_peer *peer)
{
	enum fi_ripstop_cause cause = peer->channel.cause;

	return peer->channel.state == RS_CHANNEL_ENDED && !peer->channel.retired &&
	       cause != FI_RIPSTOP_CAUSE_PEER_CLOSED && cause != FI_RIPSTOP_CAUSE_PEER_REMOVED;
}

void rs_peer_cancel(struct rs_peer *peer, enum fi_ripstop_cause cause)
{
	struct rs_transfer *transfer;

	peer->clear = false;
	rs_operation_fail_backlog(peer, cause);
	while ((transfer = rs_list_first(&peer->channel.transfers, struct rs_transfer, node))) {
		rs_transfer_withdraw(transfer, FI_RIPSTOP_CAUSE_PEER_CLOSED);
		transfer->finished(transfer, cause);
	}
}

/* Whether @peer listens at the address and port of a service's @name. */
static bool answers_to(const struct rs_peer *peer, const struct rs_name *name)
{
	struct rs_ip ips[RS_NAME_ADDRESS_LIMIT];

	return !peer->ended && rs_name_addresses(name, ips) &&
	       rs_channel_listens_at(&peer->channel, &ips[0], name->port);
}

static struct rs_peer *find_stranger(struct rs_endpoint *endpoint,
				     const struct rs_identity *identity)
{
	uint64_t hash = rs_identity_hash(identity);

	rs_table_for_each(peer, &endpoint->strangers_by_identity, hash, struct rs_peer,
			  stranger_node) {
		if (rs_identity_equal(identity, &peer->channel.identity))
			return peer;
	}
	return NULL;
}

static void recognise(struct rs_peer *peer, uint64_t index, bool by_address)
{
	set_index(peer, index);
	peer->by_address = by_address;
	bind_if_vacant(peer);
	rs_message_source_changed(peer);
}

void rs_endpoint_inserted(struct rs_endpoint *endpoint, uint64_t index, const struct rs_name *name)
{
	struct rs_identity identity;
	struct rs_peer *stranger;

	if (rs_list_empty(&endpoint->strangers))
		return;
	if (rs_name_identity(name, &identity)) {
		while ((stranger = find_stranger(endpoint, &identity)))
			recognise(stranger, index, false);
		return;
	}
	rs_list_for_each_safe(peer, &endpoint->strangers, struct rs_peer, unbound_node) {
		if (answers_to(peer, name))
			recognise(peer, index, true);
	}
}

static void estrange(struct rs_peer *peer)
{
	set_index(peer, FI_ADDR_NOTAVAIL);
	rs_message_source_changed(peer);
	rs_channel_retire(&peer->channel);
}

void rs_endpoint_removed(struct rs_endpoint *endpoint, uint64_t index)
{
	struct rs_peer *holder = rs_peer_at(endpoint, index);

	if (holder) {
		rs_operation_cancel_all(holder, NULL, FI_RIPSTOP_CAUSE_PEER_REMOVED);
		unbind_peer(holder);
	}
	rs_list_for_each_safe(peer, &endpoint->spares, struct rs_peer, unbound_node) {
		if (peer->index == index)
			estrange(peer);
	}
}

static struct rs_channel *on_make_channel(struct rs_hub *hub)
{
	struct rs_peer *peer = make_peer(endpoint_of(hub));

	return peer ? &peer->channel : NULL;
}

static void place_caller(struct rs_peer *peer)
{
	struct rs_directory *directory = peer->endpoint->directory;
	const struct rs_channel *channel = &peer->channel;
	uint64_t index = directory->find_identity(directory, &channel->identity);
	struct rs_ip ips[RS_CONTACT_LIMIT + 1];
	size_t count = index == FI_ADDR_NOTAVAIL ? rs_channel_peer_addresses(channel, ips) : 0;

	for (size_t i = 0; i < count && index == FI_ADDR_NOTAVAIL; i++)
		index = directory->find_service(directory, &ips[i], channel->port);
	set_index(peer, index);
	if (index == FI_ADDR_NOTAVAIL)
		return;
	peer->by_address = count;
	bind_if_vacant(peer);
}

static void tell_connected(struct rs_endpoint *endpoint, const void *data, size_t length)
{
	if (endpoint->events && endpoint->events->connected)
		endpoint->events->connected(endpoint, data, length);
}

static void on_opened(struct rs_channel *channel)
{
	struct rs_peer *peer = rs_peer_of(channel);

	if (peer->endpoint->hub.kind == RS_HUB_CONNECTED && !channel->lead)
		tell_connected(peer->endpoint, NULL, 0);
	else if (!peer->bound && !rs_list_linked(&peer->unbound_node))
		place_caller(peer);
	rs_operation_resume(peer);
}

/* The address by which the directory knows a caller may have been away when it called. */
static void on_readdressed(struct rs_channel *channel)
{
	struct rs_peer *peer = rs_peer_of(channel);

	if (peer->index != FI_ADDR_NOTAVAIL)
		return;
	place_caller(peer);
	if (peer->index != FI_ADDR_NOTAVAIL)
		rs_message_source_changed(peer);
}

static RS_NOINLINE void take_other_frame(struct rs_peer *peer, uint8_t type,
					 struct rs_reader reader)
{
	struct rs_channel *channel = &peer->channel;
	struct rs_wire_head head;

	switch (type) {
	case RS_FRAME_WRITE:
	case RS_FRAME_READ:
	case RS_FRAME_ATOMIC:
		rs_access_serve(peer, type, reader);
		break;
	case RS_FRAME_READ_OFFER:
		rs_operation_on_read_offer(peer, reader);
		break;
	case RS_FRAME_ACCEPT:
		if (channel->hub->kind == RS_HUB_CONNECTED && channel->lead &&
		    rs_reader_take(&reader, &head, sizeof(head)))
			tell_connected(peer->endpoint, reader.next,
				       rs_min(reader.left, RS_CONNECT_DATA_SIZE));
		break;
	default:
		rs_channel_violation(channel, "an operation of an unknown type");
	}
}

static RS_HOT void on_frame(struct rs_channel *channel, uint8_t type, struct rs_reader reader)
{
	if (rs_likely(type == RS_FRAME_TAGGED))
		rs_arrival_take_tagged(rs_peer_of(channel), reader);
	else if (type == RS_FRAME_MESSAGE)
		rs_arrival_take_message(rs_peer_of(channel), reader);
	else
		take_other_frame(rs_peer_of(channel), type, reader);
}

static void on_room(struct rs_channel *channel)
{
	rs_operation_resume(rs_peer_of(channel));
}

static bool on_idle(struct rs_channel *channel)
{
	struct rs_peer *peer = rs_peer_of(channel);

	/* With no channel, a receive that is directed at it would not hear of its death. */
	return !peer->backlog_count && !peer->unanswered &&
	       !(peer->bound && rs_receive_awaits(peer));
}

static void tell_lost(struct rs_peer *peer)
{
	struct rs_endpoint *endpoint = peer->endpoint;
	struct rs_channel *channel = &peer->channel;
	struct rs_failure failure;

	/* A spare's end says nothing of the peer that holds its index. */
	if (!endpoint->events || !endpoint->events->lost || channel->retired || channel->unwanted ||
	    channel->cause == FI_RIPSTOP_CAUSE_PEER_REMOVED || peer->shut_down ||
	    (!peer->bound && peer->index != FI_ADDR_NOTAVAIL))
		return;
	rs_peer_failure(peer, channel->cause, &failure);
	endpoint->events->lost(endpoint, peer->shown_as, &failure, channel->data,
			       channel->rejected ? channel->data_length : 0);
}

static void on_ended(struct rs_channel *channel)
{
	struct rs_peer *peer = rs_peer_of(channel);

	rs_receiver_forget_partner(peer->endpoint->receivers);
	peer->ended = true;
	peer->clear = false;
	rs_task_cancel(&peer->resume);
	rs_operation_fail_backlog(peer, channel->cause);
	if (channel->lost)
		rs_operation_report_loss(peer);
	if (peer->bound && rs_peer_is_dead(peer) && !peer->endpoint->hub.closing)
		rs_receive_fail_directed(peer);
	tell_lost(peer);
	if (peer->bound && gives_way(peer)) {
		leave_slot(peer);
		peer->holds--;
	}
	rs_peer_release(peer);
}

const struct rs_hub_events rs_peer_events = {
	.make_channel = on_make_channel,
	.opened = on_opened,
	.readdressed = on_readdressed,
	.frame = on_frame,
	.room = on_room,
	.idle = on_idle,
	.ended = on_ended,
};
