/* peer.c: the peer table: which channel an address leads to, and which address a channel shows. */
#include "xfer/peer.h"

#include "channel/transfer.h"
#include "xfer/directed.h"
#include "xfer/message.h"
#include "xfer/operation.h"
#include "xfer/report.h"

struct rs_peer *rs_peer_make(struct rs_endpoint *endpoint)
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
	peer = rs_endpoint_has_memory(endpoint, NULL) ? rs_peer_make(endpoint) : NULL;
	if (!peer)
		return -FI_ENOMEM;
	set_index(peer, index);
	bind_peer(peer);
	rs_channel_aim(&peer->channel, &name);
	return 0;
}

RS_WARM int rs_peer_get(struct rs_endpoint *endpoint, fi_addr_t address, struct rs_peer **found)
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
	*made = make_slot(endpoint, 0) ? rs_peer_make(endpoint) : NULL;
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

/* Returns whether messages of its wait. */
static bool recognise(struct rs_peer *peer, uint64_t index, bool by_address)
{
	set_index(peer, index);
	peer->by_address = by_address;
	bind_if_vacant(peer);
	return rs_message_any_from(peer);
}

/* Likewise. One name may have had several channels, whose messages must keep their order. */
static bool recognise_all(struct rs_endpoint *endpoint, uint64_t index, const struct rs_name *name)
{
	struct rs_identity identity;
	struct rs_peer *stranger;
	bool any = false;

	if (rs_name_identity(name, &identity)) {
		while ((stranger = find_stranger(endpoint, &identity)))
			any |= recognise(stranger, index, false);
		return any;
	}
	rs_list_for_each_safe(peer, &endpoint->strangers, struct rs_peer, unbound_node) {
		if (answers_to(peer, name))
			any |= recognise(peer, index, true);
	}
	return any;
}

void rs_endpoint_inserted(struct rs_endpoint *endpoint, uint64_t index, const struct rs_name *name)
{
	if (!rs_list_empty(&endpoint->strangers) && recognise_all(endpoint, index, name))
		rs_message_sources_changed(endpoint, index);
	if (endpoint->has_orphans)
		rs_directed_await(endpoint, index);
}

static void estrange(struct rs_peer *peer)
{
	set_index(peer, FI_ADDR_NOTAVAIL);
	peer->holds++;
	if (rs_message_any_from(peer))
		rs_message_sources_changed(peer->endpoint, FI_ADDR_NOTAVAIL);
	rs_channel_retire(&peer->channel);
	rs_peer_release(peer);
}

void rs_endpoint_removed(struct rs_endpoint *endpoint, uint64_t index)
{
	struct rs_peer *holder = rs_peer_at(endpoint, index);

	endpoint->has_orphans = true;
	if (holder) {
		rs_operation_cancel_all(holder, NULL, FI_RIPSTOP_CAUSE_PEER_REMOVED);
		unbind_peer(holder);
	}
	rs_list_for_each_safe(peer, &endpoint->spares, struct rs_peer, unbound_node) {
		if (peer->index == index)
			estrange(peer);
	}
}

void rs_endpoint_relabeled(struct rs_endpoint *endpoint, uint64_t index)
{
	fi_addr_t shown_as = endpoint->directory->shown_as(endpoint->directory, index);
	struct rs_peer *holder = rs_peer_at(endpoint, index);

	if (holder)
		holder->shown_as = shown_as;
	rs_list_for_each(peer, &endpoint->spares, struct rs_peer, unbound_node) {
		if (peer->index == index)
			peer->shown_as = shown_as;
	}
}

void rs_peer_place_caller(struct rs_peer *peer)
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

bool rs_peer_vacate(struct rs_peer *peer)
{
	if (!peer->bound || !gives_way(peer))
		return false;
	leave_slot(peer);
	peer->holds--;
	return true;
}
