/*
 * health.c: telling a lane that has stalled or turned slow from one whose peer is only busy.
 *
 * A path is judged by what its link reports, never by the peer's answers: the peer's host
 * acknowledges bytes even while the process is descheduled or stopped.
 */
#include "channel/health.h"

#include "channel/role.h"
#include "channel/watch.h"

/* Beyond the 40 ms for which a kernel may put off an acknowledgement. */
#define STALL_TIME (70 * RS_MILLISECOND)
#define LAG_TIME (120 * RS_MILLISECOND)
#define LAG_FACTOR 16
#define FASTER_FACTOR 4
/* With less to carry, a lane's pace says nothing of what it could. */
#define LIGHT_LOAD 16384

static uint64_t rate_of(uint64_t bytes, uint64_t time)
{
	return bytes / (time / RS_MICROSECOND + 1) * 1000000;
}

static uint64_t load_of(const struct rs_lane *lane)
{
	const struct rs_channel *channel = lane->channel;

	return lane->in_flight + (lane == channel->primary ? channel->replay.bytes : 0);
}

/* It moves, but so slowly beside what this channel has done that its load would take long. */
static bool lags(const struct rs_lane *lane)
{
	uint64_t moved = lane->delivered - lane->delivered_before_waiting;

	return moved < rs_min(lane->first_load, load_of(lane)) &&
	       lane->pace < lane->channel->peak_rate / LAG_FACTOR;
}

/* What one tick is the first to see may have begun just before it. */
static uint64_t prolong(uint64_t duration, uint64_t elapsed)
{
	return duration + (duration ? elapsed : rs_min(elapsed, RS_TICK));
}

bool rs_health_examine(struct rs_lane *lane, uint64_t elapsed, bool *lagging)
{
	struct rs_channel *channel = lane->channel;
	struct rs_path_health health;
	uint64_t moved;
	bool overdue;

	lane->path->ops->health(lane->path, &health);
	moved = health.delivered - lane->delivered;
	lane->delivered = health.delivered;
	lane->round_trip = health.round_trip;
	if (elapsed >= RS_TICK / 2)
		channel->peak_rate = rs_max(channel->peak_rate, rate_of(moved, elapsed));

	lane->stuck_for = health.waiting && !moved ? prolong(lane->stuck_for, elapsed) : 0;
	lane->stalled = lane->stuck_for >= STALL_TIME + health.round_trip;
	if (!lane->waiting_for)
		lane->first_load = rs_min(load_of(lane), UINT32_MAX);
	lane->waiting_for = prolong(lane->waiting_for, elapsed);
	if (!health.waiting)
		lane->pace = UINT64_MAX;
	else if (lane->waiting_for >= LAG_TIME / 2)
		lane->pace = rate_of(lane->delivered - lane->delivered_before_waiting,
				     lane->waiting_for);
	overdue = lane->waiting_for >= LAG_TIME + health.round_trip;
	*lagging = health.waiting && overdue && lags(lane);
	if (!health.waiting || overdue) {
		lane->waiting_for = 0;
		lane->delivered_before_waiting = health.delivered;
	}
	return health.waiting;
}

/* A busy network slows all of its paths, and neither a standby nor a worse link would do better. */
static bool would_do_better(const struct rs_lane *other, const struct rs_lane *lane)
{
	return other->proven && !other->stalled &&
	       rs_role_is_about_as_good(other->rail, lane->rail) &&
	       other->path->ops->id <= lane->path->ops->id &&
	       (load_of(other) < LIGHT_LOAD || other->pace / FASTER_FACTOR > lane->pace);
}

bool rs_health_has_better(const struct rs_lane *lane)
{
	rs_list_for_each(other, &lane->channel->lanes, struct rs_lane, node) {
		if (other != lane && would_do_better(other, lane))
			return true;
	}
	return false;
}
