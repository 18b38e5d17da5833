/* pulse.c: sending pulses and probes, and acting on those that arrive. */
#include "channel/pulse.h"

#include "channel/rail.h"
#include "channel/stripe.h"
#include "channel/watch.h"

/* More than any MTU, so that a route which drops large packets drops this. */
#define PROBE_SIZE 16384
#define PROBE_PATIENCE (100 * RS_MILLISECOND)

struct pulse {
	struct rs_wire_envelope envelope;
	struct rs_wire_head head;
};

static bool send_pulse(struct rs_lane *lane, struct pulse *pulse, size_t length, uint8_t flags)
{
	*pulse = (struct pulse){
		.envelope.acknowledged = lane->channel->received,
		.head = { .type = RS_FRAME_PULSE, .flags = flags, .detail = lane->landed },
	};
	rs_watch_quicken(lane->channel);
	if (!lane->path->ops->send(lane->path, pulse, length, RS_SEND_SOON))
		return false;
	lane->rail->sent += length;
	lane->landed_told = lane->landed;
	lane->channel->owed = 0;
	return true;
}

void rs_pulse_send(struct rs_lane *lane, uint8_t flags)
{
	struct pulse pulse;

	if (lane->path->ops->lossless)
		return;
	flags |= lane->pulse_flags;
	lane->pulse_due = !send_pulse(lane, &pulse, sizeof(pulse), flags);
	lane->pulse_flags = lane->pulse_due ? flags : 0;
}

void rs_pulse_probe(struct rs_lane *lane)
{
	union {
		struct pulse pulse;
		char padding[PROBE_SIZE];
	} probe = { .padding = { 0 } };

	if (send_pulse(lane, &probe.pulse, sizeof(probe), RS_WIRE_PROBE | RS_WIRE_ACKNOWLEDGE_NOW))
		lane->probed_at = rs_channel_agenda(lane->channel)->now | 1;
}

static void take_probe_answer(struct rs_lane *lane)
{
	struct rs_channel *channel = lane->channel;
	uint64_t now = rs_channel_agenda(channel)->now;
	uint64_t patience = PROBE_PATIENCE + 4 * channel->primary->round_trip;

	lane->proven = now <= lane->probed_at + patience || lane == channel->primary;
	lane->probed_at = 0;
	/* The peer may only have been busy, so the first tries come soon. */
	lane->probe_at = now + rs_min(now - lane->born, 4 * RS_SECOND);
	if (!lane->proven)
		return;
	rs_rail_recovered(channel, lane);
	rs_lane_choose_primary(channel);
	rs_lane_spread_frames(channel);
}

void rs_pulse_take(struct rs_lane *lane, struct rs_reader *reader)
{
	struct rs_wire_head head = rs_reader_take_head(reader);

	if (head.flags & RS_WIRE_PARK) {
		rs_lane_on_parking(lane, head.detail);
		return;
	}
	if (head.flags & RS_WIRE_REWIND)
		rs_lane_rewind_frames(lane->channel);
	if (head.flags & RS_WIRE_ACKNOWLEDGE_NOW)
		rs_pulse_send(lane, head.flags & RS_WIRE_PROBE);
	else if ((head.flags & RS_WIRE_PROBE) && lane->probed_at)
		take_probe_answer(lane);
	rs_stripe_receipt(lane, head.detail);
}
