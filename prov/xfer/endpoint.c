/* endpoint.c: opening, connecting and closing an endpoint. */
#include "xfer/endpoint.h"

#include "xfer/directed.h"
#include "xfer/events.h"
#include "xfer/message.h"
#include "xfer/operation.h"

#define SPARE_OPERATION_BYTES ((size_t)4 << 20)

void rs_receiver_init(struct rs_receiver *receiver, struct rs_endpoint *endpoint,
		      const struct rs_site *site)
{
	*receiver = (struct rs_receiver){ .inbox = &receiver->own_inbox, .endpoint = endpoint };
	rs_list_init(&receiver->sharers);
	rs_inbox_init(&receiver->own_inbox, &site->agenda.now);
}

void rs_receiver_destroy(struct rs_receiver *receiver)
{
	rs_receiver_discard(receiver);
	rs_inbox_destroy(&receiver->own_inbox);
}

void rs_receiver_share(struct rs_receiver *receiver, struct rs_receiver *shared)
{
	receiver->shared = shared;
	receiver->inbox = shared->inbox;
	rs_list_append(&shared->sharers, &receiver->sharers);
}

RS_WARM struct rs_receiver *rs_receiver_reporter(struct rs_receiver *receiver)
{
	struct rs_receiver *shared = receiver->endpoint ? receiver->shared : receiver;

	if (receiver->completions || !shared)
		return receiver;
	if (shared->completions)
		return shared;
	rs_list_for_each(sharer, &shared->sharers, struct rs_receiver, sharers) {
		if (sharer->completions)
			return sharer;
	}
	return receiver;
}

RS_WARM void rs_receiver_promise(struct rs_receiver *receiver)
{
	struct rs_receiver *reporter = rs_receiver_reporter(receiver);

	reporter->promised++;
	rs_completions_promise(reporter->completions);
}

RS_WARM void rs_receiver_redeem(struct rs_receiver *receiver)
{
	struct rs_receiver *reporter = rs_receiver_reporter(receiver);

	if (!reporter->promised)
		return;
	reporter->promised--;
	rs_completions_redeem(reporter->completions);
}

void rs_receiver_set_queue(struct rs_receiver *receiver, struct rs_completions *completions)
{
	rs_receiver_forget_partner(receiver);
	for (; receiver->promised; receiver->promised--)
		rs_completions_redeem(receiver->completions);
	receiver->completions = completions;
}

int rs_endpoint_init(struct rs_endpoint *endpoint, struct rs_site *site,
		     const struct rs_endpoint_attr *attr)
{
	*endpoint = (struct rs_endpoint){
		.index_mask = attr->hub.kind == RS_HUB_CONNECTED ? 0 : UINT64_MAX,
		.receiver_count = rs_max(attr->receiver_count, 1),
		.caps = attr->caps,
		.memory = attr->memory,
		.events = attr->events,
	};
	endpoint->receivers = calloc(endpoint->receiver_count, sizeof(*endpoint->receivers));
	if (!endpoint->receivers)
		return -FI_ENOMEM;
	for (size_t i = 0; i < endpoint->receiver_count; i++)
		rs_receiver_init(&endpoint->receivers[i], endpoint, site);
	rs_pool_init(&endpoint->operations, sizeof(struct rs_operation), SPARE_OPERATION_BYTES);
	rs_list_init(&endpoint->all_peers);
	rs_list_init(&endpoint->strangers);
	rs_table_init(&endpoint->strangers_by_identity);
	rs_list_init(&endpoint->spares);
	rs_hub_init(&endpoint->hub, site, &attr->hub, &rs_events_from_hub);
	return 0;
}

bool rs_endpoint_scrape_together(struct rs_endpoint *endpoint)
{
	for (size_t i = 0; i < endpoint->receiver_count; i++)
		rs_scrap_clear(&endpoint->receivers[i].inbox->large_messages);
	return rs_stock_refill(&endpoint->hub.site->stock);
}

void rs_endpoint_set_directory(struct rs_endpoint *endpoint, struct rs_directory *directory)
{
	endpoint->directory = directory;
	endpoint->context_bits = directory->context_bits;
	endpoint->index_mask = UINT64_MAX >> directory->context_bits;
}

static void silence(struct rs_receiver *receiver)
{
	rs_receiver_set_queue(receiver, NULL);
	receiver->receives = receiver->remote_reads = receiver->remote_writes = NULL;
}

static void stop_sharing(struct rs_receiver *receiver)
{
	rs_list_remove(&receiver->sharers);
	if (receiver->shared)
		rs_directed_await_shared(receiver->shared);
	receiver->shared = NULL;
	receiver->inbox = &receiver->own_inbox;
}

void rs_endpoint_close(struct rs_endpoint *endpoint)
{
	endpoint->events = NULL;
	for (size_t i = 0; i < endpoint->receiver_count; i++) {
		silence(&endpoint->receivers[i]);
		rs_receiver_discard(&endpoint->receivers[i]);
	}
	/* A shared receive that one of its messages had taken is reported through the others. */
	rs_list_for_each(peer, &endpoint->all_peers, struct rs_peer, node) {
		rs_operation_silence_all(peer);
		rs_peer_cancel(peer, FI_RIPSTOP_CAUSE_PEER_CLOSED);
	}
	rs_hub_close(&endpoint->hub);
	for (size_t i = 0; i < endpoint->receiver_count; i++) {
		rs_message_drop_all(&endpoint->receivers[i]);
		stop_sharing(&endpoint->receivers[i]);
	}
	endpoint->directory = NULL;
}

void rs_endpoint_destroy(struct rs_endpoint *endpoint)
{
	rs_peer_free_all(endpoint);
	for (size_t i = 0; i < endpoint->receiver_count; i++)
		rs_receiver_destroy(&endpoint->receivers[i]);
	free(endpoint->receivers);
	rs_pool_destroy(&endpoint->operations);
	rs_hub_destroy(&endpoint->hub);
}

int rs_endpoint_connect(struct rs_endpoint *endpoint, const struct rs_name *passive,
			const void *data, size_t length)
{
	struct rs_peer *peer;
	int error = rs_peer_make_only(endpoint, &peer);

	if (!error)
		rs_channel_aim_passive(&peer->channel, passive, data, length);
	return error;
}

int rs_endpoint_accept(struct rs_endpoint *endpoint, const struct rs_invitation *invitation,
		       const void *data, size_t length, struct rs_introduction *acceptor)
{
	static const struct rs_wire_head head = { .type = RS_FRAME_ACCEPT };
	struct rs_peer *peer;
	int error = rs_peer_make_only(endpoint, &peer);

	if (error)
		return error;
	rs_channel_aim_invited(&peer->channel, invitation);
	/* As the channel's first frame, the data gets there whichever end's call goes through. */
	rs_channel_send(&peer->channel, &head, sizeof(head), data,
			rs_min(length, RS_CONNECT_DATA_SIZE));
	rs_introduction_make(acceptor, &endpoint->hub, NULL, 0);
	return 0;
}

size_t rs_endpoint_paths(const struct rs_endpoint *endpoint, struct rs_path_status *paths,
			 size_t limit)
{
	struct rs_survey survey = { .paths = paths, .limit = limit };

	rs_list_for_each(peer, &endpoint->all_peers, struct rs_peer, node) {
		struct rs_path_status known = { .peer = peer->index,
						.sent = peer->counts.sent,
						.received = peer->counts.received };

		rs_survey_channel(&survey, &peer->channel, &known);
	}
	return survey.count;
}

int rs_endpoint_shutdown(struct rs_endpoint *endpoint)
{
	struct rs_peer *peer = rs_peer_at(endpoint, 0);

	if (!peer)
		return -FI_ENOTCONN;
	peer->shut_down = true;
	rs_peer_cancel(peer, FI_RIPSTOP_CAUSE_PEER_REMOVED);
	rs_channel_close(&peer->channel);
	return 0;
}
