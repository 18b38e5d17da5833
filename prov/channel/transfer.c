/* transfer.c: the life of transfers, from their start to their answer. */
#include "channel/transfer.h"

#include "channel/carriage.h"
#include "channel/lane.h"
#include "channel/stripe.h"
#include "channel/trial.h"

/* Enough to hide the start of one fetch behind another, and few enough to time each. */
#define LONG_DECIDING_LIMIT 3
/* A link fetches several short ones in one go, and the peer needs as many to help with. */
#define SHORT_DECIDING_LIMIT 8
#define SHORT_SINK (UINT64_C(256) << 10)
#define PUSH_BAN 8

/* The peer chooses some ids, and other peers may choose the same. */
static uint64_t hash_of(const struct rs_channel *channel, uint64_t id)
{
	return id + (uintptr_t)channel / sizeof(*channel);
}

/* Ids are never reused, so a late piece or answer finds nothing. */
static uint64_t new_id(struct rs_channel *channel)
{
	return ++channel->hub->last_transfer_id;
}

static void start(struct rs_transfer *transfer, struct rs_channel *channel,
		  enum rs_transfer_role role, uint64_t id)
{
	transfer->channel = channel;
	transfer->role = role;
	transfer->id = id;
	transfer->remote = 0;
	transfer->wanted = 0;
	transfer->moved = 0;
	transfer->loans = 0;
	transfer->lending = RS_LENDING_UNDECIDED;
	transfer->pulled = false;
	transfer->awaited = false;
	transfer->deciding = false;
	transfer->direct = false;
	rs_list_init(&transfer->queue);
	rs_list_append(&channel->transfers, &transfer->node);
	rs_table_insert(&channel->hub->transfers, &transfer->by_id, hash_of(channel, id));
}

RS_WARM struct rs_transfer *rs_transfer_find(struct rs_channel *channel, uint64_t id)
{
	rs_table_for_each(transfer, &channel->hub->transfers, hash_of(channel, id),
			  struct rs_transfer, by_id) {
		if (transfer->channel == channel)
			return transfer;
	}
	return NULL;
}

static struct rs_transfer *find_as(struct rs_channel *channel, uint64_t id,
				   enum rs_transfer_role role)
{
	struct rs_transfer *transfer = rs_transfer_find(channel, id);

	return transfer && transfer->role == role ? transfer : NULL;
}

void rs_transfer_ask(struct rs_transfer *transfer, struct rs_channel *channel)
{
	start(transfer, channel, RS_TRANSFER_ASKING, new_id(channel));
}

/* Behind another source the path is busy anyway, and with several paths a push would upset them. */
static uint32_t push_size(struct rs_transfer *source)
{
	const struct rs_channel *channel = source->channel;
	const struct rs_path *path = rs_stripe_only_carrier(channel);

	if (!path || channel->sources || channel->push_ban)
		return 0;
	/* What is pushed is copied. */
	return path->ops->push_size / (rs_lending_lends(source, path) ? 8 : 1);
}

RS_WARM void rs_transfer_offer(struct rs_transfer *transfer, struct rs_channel *channel,
			       struct rs_wire_offer *offer)
{
	struct rs_path *path = channel->primary ? channel->primary->path : NULL;

	start(transfer, channel, RS_TRANSFER_SOURCE, new_id(channel));
	*offer = (struct rs_wire_offer){ .id = transfer->id, .length = transfer->length };
	if (path && path->ops->expose && !transfer->buffer.in_order)
		path->ops->expose(path, &transfer->buffer, &offer->exposure);
	transfer->direct = offer->exposure.words[0];
	if (!transfer->direct)
		transfer->wanted = offer->pushed = rs_min(transfer->length, push_size(transfer));
	channel->sources++;
}

/* A source sends its bytes up to @wanted, to the sink @remote. */
static RS_WARM void want(struct rs_transfer *source, uint64_t remote, uint64_t wanted)
{
	struct rs_channel *channel = source->channel;

	if (rs_list_linked(&source->queue))
		channel->outflow_bytes -= source->wanted - source->moved;
	rs_list_remove(&source->queue);
	if (remote != source->remote)
		source->moved = 0;
	source->remote = remote;
	source->wanted = wanted;
	if (source->moved >= wanted)
		return;
	rs_list_append(&channel->outflow, &source->queue);
	channel->outflow_bytes += wanted - source->moved;
}

RS_WARM void rs_transfer_commit_offer(struct rs_transfer *transfer, size_t length,
				      enum rs_urgency urgency)
{
	/* The first piece takes the frame along. */
	rs_channel_commit(transfer->channel, length, transfer->wanted ? RS_SEND_SOON : urgency);
	if (!transfer->wanted)
		return;
	want(transfer, RS_TRAIL | transfer->id, transfer->wanted);
	rs_stripe_pump(transfer->channel);
}

RS_WARM bool rs_transfer_may_trail(struct rs_channel *channel, size_t length)
{
	return length > RS_INJECT_SIZE && length <= RS_TRAIL_LIMIT && channel->primary &&
	       channel->primary->path->ops->lossless && !rs_transfer_find(channel, RS_TRAIL);
}

RS_WARM void rs_transfer_take_trail(struct rs_transfer *transfer, struct rs_channel *channel,
				    uint64_t remote)
{
	start(transfer, channel, RS_TRANSFER_SINK, RS_TRAIL);
	transfer->remote = remote;
	rs_choice_count(&channel->hub->choice, transfer->length);
}

static unsigned int trails_to_ask_for(const struct rs_transfer *sink)
{
	if (!rs_may_ask_for_trails(sink->length))
		return 0;
	return sink->deciding ? rs_choice_spare_pieces(&sink->channel->hub->choice, sink->length,
						       UINT8_MAX)
			      : UINT8_MAX;
}

static void pull(struct rs_transfer *sink)
{
	struct rs_wire_pull frame = {
		.head.type = RS_FRAME_PULL,
		.head.flags = sink->awaited ? RS_WIRE_AWAITED : 0,
		.head.detail = trails_to_ask_for(sink),
		.source = sink->remote,
		.sink = sink->id,
		.length = sink->length,
	};
	struct rs_path *path = rs_stripe_only_carrier(sink->channel);
	void *room;

	sink->direct = false;
	if (path && path->ops->invite)
		path->ops->invite(path, sink->id, &sink->buffer, sink->length);
	room = rs_channel_reserve(sink->channel, sizeof(frame));
	if (!room)
		return;
	memcpy(room, &frame, sizeof(frame));
	/* It must be on its way while the pieces that were pushed are read. */
	rs_channel_commit(sink->channel, sizeof(frame),
			  sink->id & RS_TRAIL ? RS_SEND_NOW : RS_SEND_SOON);
}

static bool fetch_directly(struct rs_transfer *sink)
{
	struct rs_path *path = sink->channel->primary->path;
	struct rs_fetch fetch = {
		.source = sink->remote,
		.exposure = sink->exposure,
		.sink = sink->id,
		.buffer = &sink->buffer,
		.length = sink->length,
		.optional = rs_hub_cannot_time(sink->channel->hub),
	};
	/* A peer that waits for a core, or fetches too, is hardly ever there to take its half. */
	bool alone = sink->channel->sources || rs_site_shares_core(sink->channel->hub->site);

	sink->direct = path->ops->fetch && path->ops->fetch(path, &fetch, alone);
	return sink->direct;
}

/* The two methods never run together, or neither could be timed. */
static RS_WARM void decide(struct rs_channel *channel)
{
	struct rs_hub *hub = channel->hub;
	struct rs_transfer *sink;

	while (channel->primary &&
	       (sink = rs_list_first(&channel->undecided, struct rs_transfer, queue)) &&
	       channel->deciding <
		       (sink->length <= SHORT_SINK ? SHORT_DECIDING_LIMIT : LONG_DECIDING_LIMIT)) {
		bool untimed = rs_hub_cannot_time(hub);
		bool direct = untimed || rs_choice_direct(&hub->choice, sink->length);

		if (channel->deciding && direct != channel->deciding_direct)
			return;
		rs_list_remove(&sink->queue);
		if (direct && !fetch_directly(sink)) {
			pull(sink);
			continue;
		}
		channel->deciding++;
		channel->deciding_direct = direct;
		sink->deciding = true;
		rs_trial_begin(sink, untimed);
		if (!direct)
			pull(sink);
	}
}

void rs_transfer_fetch(struct rs_transfer *transfer, struct rs_channel *channel,
		       const struct rs_wire_offer *offer, bool awaited)
{
	bool pushed;

	/* Pieces that followed a frame which was put back are gone. */
	awaited &= !channel->has_missed;
	pushed = awaited && offer->pushed && offer->pushed <= transfer->length;
	start(transfer, channel, RS_TRANSFER_SINK, pushed ? RS_TRAIL | offer->id : new_id(channel));
	transfer->remote = offer->id;
	transfer->exposure = offer->exposure;
	transfer->awaited = awaited;
	if (pushed && offer->pushed == transfer->length)
		return;
	if (pushed || !offer->exposure.words[0]) {
		pull(transfer);
		return;
	}
	rs_list_append(&channel->undecided, &transfer->queue);
	decide(channel);
}

/* Where ranks take turns nobody is there to help, and each step would meet cold memory. */
RS_WARM bool rs_transfer_fetch_now(struct rs_channel *channel, const struct rs_wire_offer *offer,
				   const struct rs_buffer *buffer, uint64_t length)
{
	struct rs_path *path = channel->in_place;

	return path && path->ops->fetch_now && offer->exposure.words[0] &&
	       rs_hub_cannot_time(channel->hub) &&
	       path->ops->fetch_now(path, &(struct rs_fetch){ .exposure = offer->exposure,
							      .buffer = buffer,
							      .length = length,
							      .optional = true });
}

static void stop_deciding(struct rs_transfer *sink)
{
	sink->channel->deciding -= sink->deciding;
	sink->deciding = false;
}

/* @revoke: the peer has not said that it is done. */
static RS_WARM void stop(struct rs_transfer *transfer, bool revoke)
{
	struct rs_channel *channel = transfer->channel;

	rs_table_remove(&channel->hub->transfers, &transfer->by_id);
	rs_list_unlink(&transfer->node);
	if (transfer->role == RS_TRANSFER_ASKING)
		return;
	if (transfer->role == RS_TRANSFER_SOURCE) {
		want(transfer, transfer->remote, 0);
		channel->sources--;
		rs_lending_stop(transfer, false);
		if (transfer->loans)
			rs_stripe_recall(transfer);
	}
	rs_list_unlink(&transfer->queue);
	if (channel->primary && channel->primary->path->ops->lossless)
		revoke = revoke && transfer->role == RS_TRANSFER_SOURCE && transfer->direct;
	rs_list_for_each(lane, &channel->lanes, struct rs_lane, node)
		lane->path->ops->release(lane->path, &transfer->buffer, revoke);
	stop_deciding(transfer);
	decide(channel);
}

void rs_transfer_finish(struct rs_transfer *transfer, enum fi_ripstop_cause cause)
{
	stop(transfer, transfer->role == RS_TRANSFER_SINK && cause);
	transfer->finished(transfer, cause);
}

void rs_transfer_withdraw(struct rs_transfer *transfer, enum fi_ripstop_cause cause)
{
	stop(transfer, true);
	if (transfer->remote)
		rs_transfer_answer(transfer->channel, transfer->remote, cause);
}

static RS_WARM void send_answer(struct rs_channel *channel, uint64_t id,
				enum fi_ripstop_cause cause, enum rs_urgency urgency)
{
	struct rs_wire_answer *frame = rs_channel_reserve(channel, sizeof(*frame));

	if (!frame)
		return;
	*frame = (struct rs_wire_answer){ { .type = RS_FRAME_ANSWER, .detail = cause }, id };
	rs_channel_commit(channel, sizeof(*frame), urgency);
}

void rs_transfer_answer(struct rs_channel *channel, uint64_t id, enum fi_ripstop_cause cause)
{
	send_answer(channel, id, cause, RS_SEND_SOON);
}

/* With other transfers under way this is no dialogue, and the caller will poll before it sends. */
RS_WARM void rs_transfer_answer_received(struct rs_channel *channel, uint64_t id,
					 enum fi_ripstop_cause cause)
{
	send_answer(channel, id, cause,
		    !cause && rs_list_empty(&channel->transfers) ? RS_SEND_LATER : RS_SEND_SOON);
}

RS_WARM void rs_transfer_on_answer(struct rs_channel *channel, struct rs_reader *reader)
{
	struct rs_wire_answer answer;
	struct rs_transfer *transfer;

	if (!rs_reader_take(reader, &answer, sizeof(answer))) {
		rs_channel_violation(channel, "a short answer");
		return;
	}
	transfer = rs_transfer_find(channel, answer.id);
	if (!transfer)
		return;
	if (!answer.head.detail) {
		bool asking = transfer->role == RS_TRANSFER_ASKING;

		if (transfer->role == RS_TRANSFER_SINK ||
		    reader->left != (asking ? transfer->length : 0)) {
			rs_channel_violation(channel, "an answer that does not fit its question");
			return;
		}
		if (reader->left)
			rs_buffer_write(&transfer->buffer, 0, reader->next, reader->left);
	}
	if (transfer->role == RS_TRANSFER_SOURCE)
		rs_lending_stop(transfer, !answer.head.detail);
	/* A program that waits for its send has yet to post the receive for a reply behind this. */
	if (transfer->role == RS_TRANSFER_SOURCE && channel->sources == 1)
		rs_channel_pause(channel);
	rs_transfer_finish(transfer, answer.head.detail);
}

void rs_transfer_on_pull(struct rs_channel *channel, struct rs_reader *reader)
{
	struct rs_transfer *source;
	struct rs_wire_pull frame;

	if (!rs_reader_take(reader, &frame, sizeof(frame))) {
		rs_channel_violation(channel, "a short pull");
		return;
	}
	source = find_as(channel, frame.source, RS_TRANSFER_SOURCE);
	if (!source) {
		rs_transfer_answer(channel, frame.sink, FI_RIPSTOP_CAUSE_CANCELED);
		return;
	}
	if (source->pulled || !frame.sink || !frame.length || frame.length > source->length) {
		rs_channel_violation(channel, "a pull that does not fit its offer");
		return;
	}
	if (!(frame.head.flags & RS_WIRE_AWAITED)) {
		channel->push_ban = PUSH_BAN;
		/* Its time so far was spent waiting for a receive. */
		rs_lending_stop(source, false);
	} else if (channel->push_ban) {
		channel->push_ban--;
	}
	if (rs_may_ask_for_trails(frame.length))
		*rs_asked_trails(channel, frame.length) = rs_min(frame.head.detail, UINT8_MAX);
	source->pulled = true;
	want(source, frame.sink, frame.length);
	rs_stripe_pump(channel);
}

static RS_WARM void finish_sink(struct rs_transfer *sink)
{
	if (sink->deciding)
		rs_trial_end(sink);
	rs_transfer_finish(sink, FI_RIPSTOP_CAUSE_NONE);
}

static struct rs_transfer *find_pulling(struct rs_channel *channel, uint64_t id)
{
	struct rs_transfer *sink = find_as(channel, id, RS_TRANSFER_SINK);

	return sink && !sink->direct && !rs_list_linked(&sink->queue) ? sink : NULL;
}

RS_WARM const struct rs_buffer *rs_transfer_place(struct rs_path *path,
						  const struct rs_piece *piece)
{
	struct rs_channel *channel = ((struct rs_lane *)path->owner)->channel;
	struct rs_transfer *sink = find_pulling(channel, piece->sink);

	if (!sink)
		return NULL;
	if (piece->offset > sink->length || piece->length > sink->length - piece->offset) {
		rs_channel_violation(channel, "a piece that lies outside its buffer");
		return NULL;
	}
	if (sink->deciding)
		rs_trial_note_piece(sink);
	return &sink->buffer;
}

/* The fence sees to it that each byte lands once, so counting them is enough. */
RS_WARM bool rs_transfer_landed(struct rs_channel *channel, const struct rs_piece *piece)
{
	struct rs_transfer *sink = find_pulling(channel, piece->sink);

	if (!sink)
		return false;
	sink->moved += piece->length;
	if (sink->moved < sink->length)
		return sink->moved == sink->length - 1;
	finish_sink(sink);
	return false;
}

const struct rs_buffer *rs_transfer_source(struct rs_path *path, uint64_t id, uint64_t length)
{
	struct rs_channel *channel = ((struct rs_lane *)path->owner)->channel;
	struct rs_transfer *source = find_as(channel, id, RS_TRANSFER_SOURCE);

	return source && source->direct && length <= source->length ? &source->buffer : NULL;
}

void rs_transfer_fetched(struct rs_path *path, uint64_t id, bool whole)
{
	struct rs_channel *channel = ((struct rs_lane *)path->owner)->channel;
	struct rs_transfer *sink = find_as(channel, id, RS_TRANSFER_SINK);

	if (!sink)
		return;
	if (whole) {
		finish_sink(sink);
		return;
	}
	/* The owner of the buffer knows what became of it. */
	stop_deciding(sink);
	pull(sink);
	decide(channel);
}
