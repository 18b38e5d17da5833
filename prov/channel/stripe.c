/* stripe.c: each piece goes to the lane that would finish it first, by its measured rate. */
#include "channel/stripe.h"

#include "channel/pulse.h"
#include "channel/rail.h"
#include "channel/watch.h"

/* A lane holds so much work at most, which bounds what a lane that turns slow can hold up. */
#define WINDOW_TIME (10 * RS_MILLISECOND)
#define PIECE_TIME RS_MILLISECOND
#define SMALLEST_PIECE 32768
#define MEASURE_TIME (50 * RS_MILLISECOND)
#define MEASURE_LIFE RS_SECOND
#define PIECES_PER_RECEIPT 32
/* A transfer lets those behind it have a turn after so many bytes. */
#define TURN_BYTES (UINT64_C(4) << 20)

struct flight {
	struct rs_list node;
	uint64_t source;
	struct rs_piece piece;
	uint32_t epoch;
	uint32_t number; /* among the pieces of its lane */
	uint64_t sent_at;
};

/* In bytes a second; 0 if it has not been measured lately. */
static uint64_t rate_of(const struct rs_lane *lane)
{
	if (!lane->measured_time ||
	    rs_channel_agenda(lane->channel)->now > lane->measured_at + MEASURE_LIFE)
		return 0;
	return (uint64_t)((double)lane->measured_bytes * RS_SECOND / (double)lane->measured_time) +
	       1;
}

bool rs_stripe_is_far_slower(const struct rs_lane *lane, const struct rs_lane *other)
{
	uint64_t rate = rate_of(lane);

	/* A short measurement may tell only the round trip, or that the peer was descheduled. */
	return rate && lane->measured_time >= MEASURE_TIME / 2 &&
	       rate * RS_FAR_SLOWER < rate_of(other);
}

static bool carries(const struct rs_lane *lane)
{
	return lane->confirmed &&
	       rs_lane_standing(lane) == rs_lane_standing(lane->channel->primary);
}

static size_t count_carriers(const struct rs_channel *channel)
{
	size_t count = 0;

	rs_list_for_each(lane, &channel->lanes, struct rs_lane, node)
		count += carries(lane);
	return count;
}

struct rs_path *rs_stripe_only_carrier(const struct rs_channel *channel)
{
	return channel->primary && count_carriers(channel) <= 1 ? channel->primary->path : NULL;
}

static uint64_t bytes_in(uint64_t rate, uint64_t time)
{
	return rate / 1000 * time / RS_MILLISECOND;
}

static double finish_time(const struct rs_lane *lane, uint64_t more)
{
	return (double)(lane->in_flight + more) / (double)rate_of(lane);
}

/* Sets *@size to what the lane should take, out of at most that. NULL: none should now. */
static struct rs_lane *choose_among_many(struct rs_channel *channel, uint64_t *size)
{
	uint64_t pending = rs_max(channel->outflow_bytes, *size), total_rate = 0, best_size = 0;
	struct rs_lane *fastest = NULL, *best = NULL;

	rs_list_for_each(lane, &channel->lanes, struct rs_lane, node) {
		uint64_t rate = rate_of(lane);

		if (!carries(lane))
			continue;
		if (!rate && !lane->full && lane->in_flight < 4 * (uint64_t)SMALLEST_PIECE) {
			*size = rs_min(*size, SMALLEST_PIECE);
			return lane;
		}
		total_rate += rate;
		if (rate && (!fastest || rate > rate_of(fastest)))
			fastest = lane;
	}
	if (!fastest)
		return NULL;
	rs_list_for_each(lane, &channel->lanes, struct rs_lane, node) {
		uint64_t rate = rate_of(lane);
		uint64_t share = (uint64_t)((double)pending * (double)rate / (double)total_rate);
		uint64_t piece = rs_min(bytes_in(rate, PIECE_TIME), share);

		piece = rs_min(*size, rs_max(piece, SMALLEST_PIECE));
		if (!carries(lane) || lane->full || !rate ||
		    rs_stripe_is_far_slower(lane, fastest) ||
		    lane->in_flight > bytes_in(rate, WINDOW_TIME + lane->round_trip) + piece ||
		    finish_time(lane, piece) > finish_time(fastest, pending))
			continue;
		if (!best || finish_time(lane, piece) < finish_time(best, best_size)) {
			best = lane;
			best_size = piece;
		}
	}
	*size = best_size;
	return best;
}

static bool only_primary_has_pieces(const struct rs_channel *channel)
{
	rs_list_for_each(lane, &channel->lanes, struct rs_lane, node) {
		if (lane != channel->primary && lane->in_flight)
			return false;
	}
	return rs_list_empty(&channel->orphans);
}

static struct rs_lane *choose(struct rs_transfer *source, uint64_t *size)
{
	struct rs_channel *channel = source->channel;
	struct rs_lane *primary = channel->primary;
	uint64_t limit = primary->path->ops->piece_size;

	/* Through shared memory two cores can copy at once only if there are several pieces. */
	if (primary->path->ops->lossless && !rs_site_shares_core(channel->hub->site))
		limit = rs_min(limit, rs_max(rs_round_up(source->wanted / 4, 4096), limit / 4));
	*size = rs_min(*size, limit);
	/* A pushed piece must not overtake its offer, so it goes where the frames go. */
	if (count_carriers(channel) > 1 && source->pulled && !source->buffer.in_order)
		return choose_among_many(channel, size);
	if (source->buffer.in_order && !only_primary_has_pieces(channel))
		return NULL;
	/* Frames that wait for room go first. */
	return primary->confirmed && !primary->full && !channel->replay.unsent_count ? primary
										     : NULL;
}

/* The last byte may have gone before a piece is sent again, or with the pieces that are pushed. */
static bool send_piece(struct rs_transfer *source, struct rs_path *path, struct rs_piece *piece)
{
	bool fresh = piece->offset == source->moved && source->pulled;

	piece->lent = fresh && piece->length > 1 && rs_lending_lends(source, path);
	if (fresh && (piece->lent || source->loans))
		piece->length -= piece->offset + piece->length == source->wanted;
	piece->followed = source->channel->outflow_bytes > piece->length + 1ULL &&
			  rs_stripe_only_carrier(source->channel);
	return path->ops->send_piece(path, piece, &source->buffer);
}

/* Returns how many of @length bytes at @offset went, or 0 if none can go now. */
static uint64_t send_some(struct rs_transfer *source, uint64_t offset, uint64_t length)
{
	struct rs_channel *channel = source->channel;
	struct flight *flight = NULL;
	struct rs_piece piece;
	struct rs_lane *lane;

	do {
		uint64_t size = length;

		lane = choose(source, &size);
		if (!lane) {
			free(flight);
			return 0;
		}
		if (!flight && !lane->path->ops->lossless && !(flight = malloc(sizeof(*flight)))) {
			/* The next tick tries again. */
			rs_watch_quicken(channel);
			return 0;
		}
		piece = (struct rs_piece){ .sink = source->remote,
					   .offset = offset,
					   .length = size };
		lane->full = !send_piece(source, lane->path, &piece);
	} while (lane->full);

	if (flight) {
		*flight = (struct flight){
			.source = source->id,
			.piece = piece,
			.epoch = lane->epoch,
			.number = lane->pieces_sent++,
			.sent_at = channel->lane_count > 1 ? rs_channel_exact_time(channel) : 0,
		};
		rs_list_append(&lane->flights, &flight->node);
		source->loans += piece.lent;
		lane->in_flight += piece.length;
		lane->rail->sent += piece.length;
		rs_watch_quicken(channel);
	}
	return piece.length;
}

/* Its bytes have landed, or never will. */
static void end_loan(struct rs_channel *channel, const struct flight *flight)
{
	struct rs_transfer *source =
		flight->piece.lent ? rs_transfer_find(channel, flight->source) : NULL;

	if (!source || --source->loans || rs_list_linked(&source->queue))
		return;
	rs_list_prepend(&channel->outflow, &source->queue);
	channel->outflow_bytes += source->wanted - source->moved;
}

bool rs_stripe_has_loans(const struct rs_lane *lane, const struct rs_transfer *source)
{
	rs_list_for_each(flight, &lane->flights, struct flight, node) {
		if (flight->piece.lent && (!source || flight->source == source->id))
			return true;
	}
	return false;
}

void rs_stripe_recall(const struct rs_transfer *source)
{
	rs_list_for_each(lane, &source->channel->lanes, struct rs_lane, node) {
		if (rs_stripe_has_loans(lane, source))
			lane->path->ops->recall(lane->path);
	}
}

static void free_flight(struct flight *flight)
{
	rs_list_unlink(&flight->node);
	free(flight);
}

/* Returns whether all went. */
static bool pump_resends(struct rs_channel *channel)
{
	rs_list_for_each_safe(flight, &channel->resends, struct flight, node) {
		struct rs_transfer *source = rs_transfer_find(channel, flight->source);
		struct rs_piece *piece = &flight->piece;

		while (source && piece->sink == source->remote && piece->length) {
			uint64_t sent = send_some(source, piece->offset, piece->length);

			if (!sent)
				return false;
			piece->offset += sent;
			piece->length -= sent;
			channel->counts.replayed++;
		}
		free_flight(flight);
	}
	return true;
}

void rs_stripe_pump(struct rs_channel *channel)
{
	struct rs_transfer *source;

	if (!channel->primary || !pump_resends(channel))
		return;
	while ((source = rs_list_first(&channel->outflow, struct rs_transfer, queue))) {
		uint64_t before = source->moved;
		uint64_t sent = send_some(source, before, source->wanted - before);

		if (!sent)
			return;
		source->moved += sent;
		channel->outflow_bytes -= sent;
		if (source->moved + !!source->loans == source->wanted) {
			channel->outflow_bytes -= source->wanted - source->moved;
			rs_list_remove(&source->queue);
		} else if (source->moved / TURN_BYTES != before / TURN_BYTES) {
			rs_list_unlink(&source->queue);
			rs_list_append(&channel->outflow, &source->queue);
		}
	}
}

RS_WARM void rs_stripe_landed(struct rs_path *path, const struct rs_piece *piece)
{
	struct rs_lane *lane = path->owner;
	struct rs_channel *channel = lane->channel;

	lane->landed++;
	if (!path->ops->lossless) {
		lane->rail->received += piece->length;
		/* With several lanes the receipts pace the sender and measure each lane. */
		if (channel->lane_count > 1 ||
		    lane->landed - lane->landed_told >= PIECES_PER_RECEIPT)
			rs_pulse_send(lane, 0);
		rs_watch_quicken(channel);
	}
	if (rs_transfer_landed(channel, piece) && lane->landed != lane->landed_told)
		rs_pulse_send(lane, 0);
}

/* Only time in which the lane had work counts, and older measurements fade. */
static void measure(struct rs_lane *lane, uint64_t bytes, uint64_t sent_at)
{
	uint64_t now = rs_channel_exact_time(lane->channel);

	if (!rate_of(lane))
		lane->measured_bytes = lane->measured_time = 0;
	lane->measured_bytes += bytes;
	lane->measured_time += now - rs_max(sent_at, lane->measured_at);
	lane->measured_at = now;
	if (lane->measured_time > MEASURE_TIME) {
		lane->measured_bytes /= 2;
		lane->measured_time /= 2;
	}
}

static bool has_landed(const struct flight *flight, uint32_t landed)
{
	return (int32_t)(landed - flight->number) > 0;
}

void rs_stripe_receipt(struct rs_lane *lane, uint32_t landed)
{
	struct flight *oldest = rs_list_first(&lane->flights, struct flight, node);
	uint64_t sent_at = oldest ? oldest->sent_at : 0, bytes = 0;

	rs_list_for_each_safe(flight, &lane->flights, struct flight, node) {
		if (!has_landed(flight, landed))
			break;
		bytes += flight->piece.length;
		end_loan(lane->channel, flight);
		free_flight(flight);
	}
	lane->in_flight -= bytes;
	if (bytes && sent_at)
		measure(lane, bytes, sent_at);
	rs_stripe_pump(lane->channel);
}

void rs_stripe_orphan(struct rs_lane *lane)
{
	rs_list_move_all(&lane->channel->orphans, &lane->flights);
}

void rs_stripe_fenced(struct rs_channel *channel, uint32_t epoch, uint32_t landed)
{
	struct rs_list lost;

	rs_list_init(&lost);
	rs_list_for_each_safe(flight, &channel->orphans, struct flight, node) {
		if (flight->epoch != epoch)
			continue;
		end_loan(channel, flight);
		if (has_landed(flight, landed)) {
			free_flight(flight);
		} else {
			rs_list_unlink(&flight->node);
			rs_list_append(&lost, &flight->node);
		}
	}
	/* These went out ahead of the resends that still wait, and some bytes must keep order. */
	rs_list_move_all(&lost, &channel->resends);
	rs_list_move_all(&channel->resends, &lost);
	rs_stripe_pump(channel);
}

void rs_stripe_stop(struct rs_channel *channel)
{
	rs_list_move_all(&channel->resends, &channel->orphans);
	rs_list_for_each_safe(flight, &channel->resends, struct flight, node)
		free_flight(flight);
}
