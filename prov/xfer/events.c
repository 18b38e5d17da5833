/* events.c: acting on a channel's opening, its frames and its end. */
#include "xfer/events.h"

#include "channel/lane.h"
#include "xfer/access.h"
#include "xfer/arrival.h"
#include "xfer/directed.h"
#include "xfer/message.h"
#include "xfer/operation.h"
#include "xfer/receive.h"

static struct rs_channel *on_make_channel(struct rs_hub *hub)
{
	struct rs_peer *peer = rs_peer_make(rs_container_of(hub, struct rs_endpoint, hub));

	return peer ? &peer->channel : NULL;
}

static void tell_connected(struct rs_endpoint *endpoint, const void *data, size_t length)
{
	if (endpoint->events && endpoint->events->connected)
		endpoint->events->connected(endpoint, data, length);
}

static void on_opened(struct rs_channel *channel)
{
	struct rs_peer *peer = rs_peer_of(channel);

	peer->oneself = channel->primary && channel->primary->path->ops->loops;
	if (peer->endpoint->hub.kind == RS_HUB_CONNECTED && !channel->lead)
		tell_connected(peer->endpoint, NULL, 0);
	else if (!peer->bound && !rs_list_linked(&peer->unbound_node))
		rs_peer_place_caller(peer);
	rs_operation_resume(peer);
}

static bool on_has_memory(struct rs_channel *channel)
{
	return rs_endpoint_has_memory(rs_peer_of(channel)->endpoint, NULL);
}

/* The address by which the directory knows a caller may have been away when it called. */
static void on_readdressed(struct rs_channel *channel)
{
	struct rs_peer *peer = rs_peer_of(channel);

	if (peer->index != FI_ADDR_NOTAVAIL)
		return;
	rs_peer_place_caller(peer);
	if (peer->index != FI_ADDR_NOTAVAIL && rs_message_any_from(peer))
		rs_message_sources_changed(peer->endpoint, peer->index);
}

static RS_NOINLINE void take_other_frame(struct rs_peer *peer, uint8_t type,
					 struct rs_reader reader)
{
	struct rs_channel *channel = &peer->channel;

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
		rs_reader_take_head(&reader);
		if (channel->hub->kind == RS_HUB_CONNECTED && channel->lead)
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
	       !(peer->bound && rs_directed_awaits(peer));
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
		rs_directed_fail(peer);
	tell_lost(peer);
	if (rs_peer_vacate(peer) && channel->retired)
		rs_directed_await_successor(peer);
	rs_peer_release(peer);
}

const struct rs_hub_events rs_events_from_hub = {
	.make_channel = on_make_channel,
	.opened = on_opened,
	.has_memory = on_has_memory,
	.readdressed = on_readdressed,
	.frame = on_frame,
	.room = on_room,
	.idle = on_idle,
	.ended = on_ended,
};
