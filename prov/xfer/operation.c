/*
 * operation.c: when an operation may start, and how it completes.
 *
 * The target applies frames in order, so an operation that carries its data needs no waiting to
 * keep any order. Only long ones, whose data moves later, hold others back.
 */
#include "xfer/operation.h"

#include "base/log.h"

/* For each kind: the orders that make it wait for long ones. */
static const struct {
	uint64_t after_reads, after_writes, after_sends;
} kinds[] = {
	[RS_REQUEST_MESSAGE] = { FI_ORDER_SAR, FI_ORDER_SAW, FI_ORDER_DATA },
	[RS_REQUEST_TAGGED] = { FI_ORDER_SAR, FI_ORDER_SAW, FI_ORDER_DATA },
	[RS_REQUEST_WRITE] = { FI_ORDER_WAR | FI_ORDER_RMA_WAR, FI_ORDER_WAW | FI_ORDER_RMA_WAW,
			       FI_ORDER_WAS },
	[RS_REQUEST_READ] = { FI_ORDER_RAR | FI_ORDER_RMA_RAR, FI_ORDER_RAW | FI_ORDER_RMA_RAW,
			      FI_ORDER_RAS },
	[RS_REQUEST_ATOMIC] = { FI_ORDER_WAR, FI_ORDER_WAW, FI_ORDER_WAS },
	[RS_REQUEST_FETCH] = { FI_ORDER_RAR | FI_ORDER_WAR, FI_ORDER_RAW | FI_ORDER_WAW,
			       FI_ORDER_RAS | FI_ORDER_WAS },
	[RS_REQUEST_COMPARE] = { FI_ORDER_RAR | FI_ORDER_WAR, FI_ORDER_RAW | FI_ORDER_WAW,
				 FI_ORDER_RAS | FI_ORDER_WAS },
};

static bool is_access(const struct rs_request *request)
{
	return request->kind > RS_REQUEST_TAGGED;
}

static struct rs_counter *own_counter(const struct rs_request *request)
{
	return request->flags & RS_OWN_COUNTER ? request->counter : NULL;
}

static RS_WARM void report(struct rs_sender *sender, const struct rs_request *request,
			   const struct rs_peer *peer, enum fi_ripstop_cause cause)
{
	struct fi_cq_tagged_entry entry = { .op_context = request->context,
					    .flags = rs_request_caps(request->kind) };
	struct rs_counter *counter = rs_sender_counter(sender, entry.flags);

	if (cause && sender->completions) {
		struct rs_failure failure;

		rs_peer_failure(peer, cause, &failure);
		rs_completions_fail(sender->completions, &entry, &failure, 0);
	} else if ((request->flags & FI_COMPLETION) && sender->completions) {
		*rs_completions_push(sender->completions) =
			(struct rs_completion){ .entry = entry, .source = FI_ADDR_NOTAVAIL };
	}
	rs_counter_count(request->flags & RS_OWN_COUNTER ? request->counter : counter, !cause);
}

/* It will report to nobody. */
static void disown(struct rs_operation *operation)
{
	if (operation->sender)
		rs_completions_redeem(operation->sender->completions);
	operation->sender = NULL;
}

static RS_WARM void free_operation(struct rs_operation *operation)
{
	struct rs_counter *counter = own_counter(&operation->request);

	if (counter)
		counter->users--;
	operation->peer->endpoint->unfinished--;
	rs_pool_put(&operation->peer->endpoint->operations, operation);
}

static void complete(struct rs_operation *operation, enum fi_ripstop_cause cause)
{
	struct rs_sender *sender = operation->sender;

	disown(operation);
	if (sender)
		report(sender, &operation->request, operation->peer, cause);
	free_operation(operation);
}

static void update_clear(struct rs_peer *peer)
{
	peer->clear = peer->channel.state == RS_CHANNEL_OPEN && peer->bound &&
		      !peer->channel.retiring && !peer->backlog_count && !peer->long_reads &&
		      !peer->long_writes && !peer->long_sends;
}

static RS_WARM void on_finished(struct rs_transfer *transfer, enum fi_ripstop_cause cause)
{
	struct rs_operation *operation = rs_container_of(transfer, struct rs_operation, transfer);
	struct rs_peer *peer = operation->peer;

	if (transfer->role == RS_TRANSFER_SINK) {
		rs_transfer_answer(&peer->channel, transfer->remote, cause);
		/* A target takes back what it offered only when the key is revoked. */
		if (cause == FI_RIPSTOP_CAUSE_CANCELED)
			cause = FI_RIPSTOP_CAUSE_BAD_KEY;
	}
	rs_list_unlink(&operation->node);
	/* As after an offer: the reply may have come with the answer, and ahead of its receive. */
	if (!cause && transfer->role == RS_TRANSFER_ASKING && !is_access(&operation->request) &&
	    rs_list_empty(&peer->started))
		rs_channel_pause(&peer->channel);
	peer->accesses -= is_access(&operation->request);
	if (operation->long_count)
		--*operation->long_count;
	complete(operation, cause);
	if (peer->backlog_count)
		rs_task_schedule(&peer->endpoint->hub.site->agenda, &peer->resume);
}

static bool may_start(const struct rs_operation *operation)
{
	const struct rs_request *request = &operation->request;
	const struct rs_peer *peer = operation->peer;
	uint64_t order = operation->sender->order |
			 (request->flags & RS_INVALIDATE ? FI_ORDER_SAR | FI_ORDER_SAW : 0);

	/* How to send the others depends on the link, which is not known until then. */
	if (!peer->channel.opened && !(request->flags & FI_INJECT))
		return false;
	if ((request->flags & FI_FENCE) && !rs_list_empty(&peer->started))
		return false;
	if (is_access(request) && peer->accesses >= RS_ACCESS_LIMIT)
		return false;
	return !(peer->long_reads && (order & kinds[request->kind].after_reads)) &&
	       !(peer->long_writes && (order & kinds[request->kind].after_writes)) &&
	       !(peer->long_sends && (order & kinds[request->kind].after_sends));
}

/* The operation is in no list. If it returns true, it has been taken care of. */
static RS_WARM bool try_start(struct rs_operation *operation, enum rs_urgency urgency)
{
	enum rs_start start =
		may_start(operation) ? rs_operation_encode(operation, urgency) : RS_START_LATER;
	struct rs_peer *peer = operation->peer;

	if (start == RS_START_DONE) {
		peer->last_sender = operation->sender;
		complete(operation, FI_RIPSTOP_CAUSE_NONE);
	} else if (start == RS_START_WAITING) {
		rs_list_append(&peer->started, &operation->node);
		peer->accesses += is_access(&operation->request);
		if (operation->long_count)
			++*operation->long_count;
	}
	return start != RS_START_LATER;
}

static void leave_backlog(struct rs_operation *operation)
{
	rs_list_unlink(&operation->node);
	operation->peer->backlog_count--;
}

static void warn_if_out_of_headers(struct rs_peer *peer)
{
	const struct rs_credit *headers = &peer->channel.credits[RS_BUDGET_HEADERS];

	if (!headers->refused || peer->endpoint->warned_of_headers)
		return;
	peer->endpoint->warned_of_headers = true;
	rs_log_user("peer %08x holds as many unmatched messages as FI_RIPSTOP_UNEXPECTED_HEADERS "
		    "allows there: sends wait until it posts receives",
		    rs_identity_short(&peer->channel.identity));
}

RS_WARM void rs_operation_resume(struct rs_peer *peer)
{
	struct rs_operation *operation;

	while ((operation = rs_list_first(&peer->backlog, struct rs_operation, node))) {
		leave_backlog(operation);
		if (try_start(operation, RS_SEND_SOON))
			continue;
		rs_list_prepend(&peer->backlog, &operation->node);
		peer->backlog_count++;
		warn_if_out_of_headers(peer);
		break;
	}
	update_clear(peer);
}

static void on_resume(struct rs_task *task)
{
	rs_operation_resume(rs_container_of(task, struct rs_peer, resume));
}

void rs_operation_init_peer(struct rs_peer *peer)
{
	rs_list_init(&peer->backlog);
	rs_list_init(&peer->started);
	rs_task_init(&peer->resume, on_resume);
}

static int refuse(struct rs_sender *sender, const struct rs_request *request, struct rs_peer *peer)
{
	if (peer->shut_down)
		return -FI_ENOTCONN;
	if ((request->flags & FI_INJECT) && !(request->flags & FI_COMPLETION) && !request->context)
		return -rs_cause_error(peer->channel.cause);
	report(sender, request, peer, peer->channel.cause);
	return 0;
}

/*
 * Open MPI 4.1 acknowledges a synchronous send so, amid a batch of completions. Told to try again,
 * it reads more into the same array, and so loses some and handles others twice.
 */
static bool is_acknowledgement(const struct rs_request *request)
{
	return request->kind == RS_REQUEST_TAGGED && !request->payload.length &&
	       !request->context && !(request->flags & (FI_COMPLETION | FI_INJECT));
}

static bool may_wait(const struct rs_operation *operation)
{
	const struct rs_peer *peer = operation->peer;

	if (is_acknowledgement(&operation->request))
		return true;
	/* An inject's buffer is its owner's again when the post returns. */
	return !(operation->request.flags & FI_INJECT) && peer->backlog_count < RS_BACKLOG_LIMIT &&
	       (is_access(&operation->request) ||
		!peer->channel.credits[RS_BUDGET_HEADERS].refused);
}

RS_WARM int rs_sender_post(struct rs_sender *sender, const struct rs_request *request)
{
	struct rs_operation *operation;
	struct rs_peer *peer;
	int error = rs_endpoint_has_memory(sender->endpoint, sender->completions)
			    ? rs_peer_get(sender->endpoint, request->address, &peer)
			    : -FI_ENOMEM;

	if (error)
		return error;
	if (rs_unlikely(!peer->channel.opened))
		rs_channel_call(&peer->channel, 0);
	if (rs_unlikely(peer->channel.state > RS_CHANNEL_OPEN))
		return refuse(sender, request, peer);
	if (rs_unlikely(peer->channel.retiring))
		return -FI_EAGAIN;
	operation = rs_pool_get(&sender->endpoint->operations);
	if (!operation)
		return -FI_ENOMEM;
	sender->endpoint->unfinished++;
	rs_completions_promise(sender->completions);
	operation->transfer.finished = on_finished;
	operation->peer = peer;
	operation->sender = sender;
	operation->long_count = NULL;
	operation->posted_at = sender->endpoint->hub.site->agenda.now;
	if (is_access(request))
		operation->request = *request;
	else
		memcpy(&operation->request, request, offsetof(struct rs_request, result));
	if (own_counter(request))
		request->counter->users++;

	if (peer->backlog_count || !try_start(operation, RS_SEND_NOW)) {
		warn_if_out_of_headers(peer);
		if (may_wait(operation)) {
			rs_list_append(&peer->backlog, &operation->node);
			peer->backlog_count++;
		} else {
			disown(operation);
			free_operation(operation);
			error = -FI_EAGAIN;
		}
	}
	update_clear(peer);
	return error;
}

void rs_operation_on_read_offer(struct rs_peer *peer, struct rs_reader reader)
{
	struct rs_wire_read_offer frame;
	struct rs_transfer *transfer;

	if (!rs_reader_take(&reader, &frame, sizeof(frame))) {
		rs_channel_violation(&peer->channel, "a short offer");
		return;
	}
	transfer = rs_transfer_find(&peer->channel, frame.id);
	if (!transfer) {
		rs_transfer_answer(&peer->channel, frame.offer.id, FI_RIPSTOP_CAUSE_CANCELED);
	} else if (transfer->role != RS_TRANSFER_ASKING || !transfer->length ||
		   transfer->length != frame.offer.length) {
		rs_channel_violation(&peer->channel, "an offer that does not fit its read");
	} else {
		rs_transfer_withdraw(transfer, FI_RIPSTOP_CAUSE_NONE);
		rs_transfer_fetch(transfer, &peer->channel, &frame.offer, true);
	}
}

static void cancel_backlog(struct rs_peer *peer, const struct rs_sender *only,
			   enum fi_ripstop_cause cause)
{
	rs_list_for_each_safe(operation, &peer->backlog, struct rs_operation, node) {
		if (only && operation->sender != only)
			continue;
		if (only)
			disown(operation);
		leave_backlog(operation);
		complete(operation, cause);
	}
}

void rs_operation_fail_backlog(struct rs_peer *peer, enum fi_ripstop_cause cause)
{
	cancel_backlog(peer, NULL, cause);
}

void rs_operation_cancel_all(struct rs_peer *peer, const struct rs_sender *only,
			     enum fi_ripstop_cause cause)
{
	cancel_backlog(peer, only, cause);
	rs_list_for_each_safe(operation, &peer->started, struct rs_operation, node) {
		if (only && operation->sender != only)
			continue;
		if (only)
			disown(operation);
		rs_transfer_withdraw(&operation->transfer, FI_RIPSTOP_CAUSE_CANCELED);
		on_finished(&operation->transfer, cause);
	}
}

void rs_operation_silence_all(struct rs_peer *peer)
{
	rs_list_for_each(operation, &peer->backlog, struct rs_operation, node)
		disown(operation);
	rs_list_for_each(operation, &peer->started, struct rs_operation, node)
		disown(operation);
	peer->last_sender = NULL;
}

void rs_operation_report_loss(struct rs_peer *peer)
{
	static const struct rs_request lost = { .kind = RS_REQUEST_MESSAGE };

	if (peer->last_sender)
		report(peer->last_sender, &lost, peer, peer->channel.cause);
}

bool rs_sender_cancel(struct rs_sender *sender, void *context)
{
	rs_list_for_each(peer, &sender->endpoint->all_peers, struct rs_peer, node) {
		rs_list_for_each(operation, &peer->backlog, struct rs_operation, node) {
			if (operation->sender != sender || operation->request.context != context)
				continue;
			leave_backlog(operation);
			complete(operation, FI_RIPSTOP_CAUSE_CANCELED);
			rs_task_schedule(&sender->endpoint->hub.site->agenda, &peer->resume);
			return true;
		}
	}
	return false;
}

void rs_sender_discard(struct rs_sender *sender)
{
	rs_list_for_each(peer, &sender->endpoint->all_peers, struct rs_peer, node) {
		rs_operation_cancel_all(peer, sender, FI_RIPSTOP_CAUSE_CANCELED);
		if (peer->last_sender == sender)
			peer->last_sender = NULL;
		rs_operation_resume(peer);
	}
}
