/* directed.c: the channels that receives keep, to the peers that they name. */
#include "xfer/directed.h"

/* A directed receive that has waited so long opens the channel, so that a death ends it. */
#define AWAIT_DELAY RS_SECOND

/* An endpoint that has met the peer is best, and then one that only knows of it. */
static int acquaintance(const struct rs_endpoint *endpoint, fi_addr_t address)
{
	const struct rs_peer *peer = rs_peer_at(endpoint, address);

	return peer ? 1 + peer->channel.opened : 0;
}

/* Of those that share a context, the one that knows @address best. Or NULL. */
static struct rs_endpoint *endpoint_for(const struct rs_receiver *receiver, fi_addr_t address)
{
	struct rs_endpoint *found = NULL;

	if (receiver->endpoint)
		return receiver->endpoint;
	rs_list_for_each(sharer, &receiver->sharers, struct rs_receiver, sharers) {
		struct rs_endpoint *endpoint = sharer->endpoint;

		if (endpoint->hub.started && !endpoint->hub.closing &&
		    (!found || acquaintance(endpoint, address) > acquaintance(found, address)))
			found = endpoint;
	}
	return found;
}

static int await_peer(struct rs_endpoint *endpoint, fi_addr_t address, struct rs_peer **peer)
{
	int error = rs_peer_get(endpoint, address, peer);

	if (!error)
		rs_channel_call(&(*peer)->channel, AWAIT_DELAY);
	return error;
}

RS_WARM int rs_directed_resolve(struct rs_receiver *receiver, fi_addr_t address, uint64_t *source,
				struct rs_peer **peer)
{
	struct rs_endpoint *endpoint = receiver->endpoint;
	bool directed = receiver->directed && address != FI_ADDR_UNSPEC;
	int error;

	*source = directed ? address : RS_ANY_SOURCE;
	*peer = NULL;
	if (endpoint && endpoint->hub.kind == RS_HUB_CONNECTED && !receiver->shared)
		*peer = rs_peer_at(endpoint, 0);
	if (!directed || !(endpoint = endpoint_for(receiver, address)))
		return 0;
	*source &= endpoint->index_mask;
	error = await_peer(endpoint, address, peer);
	/* A shared context has no address vector of its own, and so it refuses no address. */
	if (error && !receiver->endpoint) {
		endpoint->has_orphans = true;
		return 0;
	}
	return error;
}

static bool has_directed(const struct rs_posted_queue *queue, uint64_t source)
{
	rs_list_for_each(posted, &queue->items, struct rs_posted, node) {
		if (posted->pattern.source == source)
			return true;
	}
	return false;
}

bool rs_directed_awaits(const struct rs_peer *peer)
{
	for (size_t i = 0; i < peer->endpoint->receiver_count; i++) {
		const struct rs_inbox *inbox = peer->endpoint->receivers[i].inbox;

		for (size_t kind = 0; kind < rs_count_of(inbox->posted); kind++) {
			if (has_directed(&inbox->posted[kind], peer->index))
				return true;
		}
	}
	return false;
}

void rs_directed_await_successor(const struct rs_peer *peer)
{
	struct rs_peer *successor;

	if (!peer->endpoint->hub.closing && rs_directed_awaits(peer) &&
	    await_peer(peer->endpoint, peer->index, &successor))
		peer->endpoint->has_orphans = true;
}

/* Then it may live, or have closed in order, though this endpoint could not reach it. */
static bool has_met_only_another_sharer(const struct rs_receiver *receiver,
					const struct rs_peer *peer)
{
	const struct rs_endpoint *best =
		receiver->shared ? endpoint_for(receiver->shared, peer->index) : NULL;

	return best && acquaintance(best, peer->index) > acquaintance(peer->endpoint, peer->index);
}

static bool is_listed(const struct rs_endpoint *endpoint, uint64_t index)
{
	struct rs_name name;

	return endpoint->directory && endpoint->directory->name(endpoint->directory, index, &name);
}

/* Peers but the @chosen one may have closed in order, and a call would end their receives. */
static void await_source(struct rs_receive *receive, uint64_t source, uint64_t chosen)
{
	struct rs_endpoint *endpoint = endpoint_for(receive->poster, source);
	struct rs_peer *peer;

	if (!endpoint)
		return;
	if (chosen != RS_ANY_SOURCE && chosen != source)
		endpoint->has_orphans |= !is_listed(endpoint, source);
	else if (await_peer(endpoint, source, &peer))
		endpoint->has_orphans = true;
	else if (rs_peer_is_dead(peer) && !has_met_only_another_sharer(receive->poster, peer))
		rs_receive_fail(receive, peer, peer->channel.cause);
}

static void await_inbox(struct rs_inbox *inbox, uint64_t chosen)
{
	for (size_t kind = 0; kind < rs_count_of(inbox->posted); kind++) {
		rs_list_for_each_safe(posted, &inbox->posted[kind].items, struct rs_posted, node) {
			if (posted->pattern.source != RS_ANY_SOURCE)
				await_source(rs_receive_of(posted), posted->pattern.source, chosen);
		}
	}
}

void rs_directed_await(struct rs_endpoint *endpoint, uint64_t index)
{
	endpoint->has_orphans = false;
	for (size_t i = 0; i < endpoint->receiver_count; i++)
		await_inbox(endpoint->receivers[i].inbox, index);
}

void rs_directed_await_shared(struct rs_receiver *shared)
{
	await_inbox(shared->inbox, RS_ANY_SOURCE);
}

static void fail_in(struct rs_receiver *receiver, struct rs_posted_queue *queue,
		    const struct rs_peer *peer)
{
	bool connected = peer->endpoint->hub.kind == RS_HUB_CONNECTED;

	rs_list_for_each_safe(posted, &queue->items, struct rs_posted, node) {
		if (connected ? !receiver->shared : posted->pattern.source == peer->index)
			rs_receive_fail(rs_receive_of(posted), peer, peer->channel.cause);
	}
}

void rs_directed_fail(struct rs_peer *peer)
{
	for (size_t i = 0; i < peer->endpoint->receiver_count; i++) {
		struct rs_receiver *receiver = &peer->endpoint->receivers[i];

		if (has_met_only_another_sharer(receiver, peer))
			continue;
		for (size_t kind = 0; kind < rs_count_of(receiver->inbox->posted); kind++)
			fail_in(receiver, &receiver->inbox->posted[kind], peer);
	}
}
