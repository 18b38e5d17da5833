/* survey.c: what state each rail is in. */
#include "channel/survey.h"

#include "channel/rail.h"

static void append(struct rs_survey *survey, const struct rs_path_status *status)
{
	if (survey->count < survey->limit)
		survey->paths[survey->count] = *status;
	survey->count++;
}

static enum rs_path_state state_of(const struct rs_channel *channel, const struct rs_rail *rail)
{
	const struct rs_lane *lane = rail->lane;

	if (!lane && rail->role == RS_RAIL_DRAINED)
		return RS_PATH_DRAINED;
	if (!lane && channel->rest == RS_PARKED)
		return RS_PATH_PARKED;
	if (!lane)
		return rail->authenticated || rail->error || rs_rail_obstacle(rail)
			       ? RS_PATH_DOWN
			       : RS_PATH_CONNECTING;
	if (lane->stalled)
		return RS_PATH_DOWN;
	if (rs_lane_standing(lane) == rs_lane_standing(channel->primary))
		return RS_PATH_ACTIVE;
	return lane->proven ? RS_PATH_STANDBY : RS_PATH_CONNECTING;
}

static void add_rail(struct rs_survey *survey, const struct rs_channel *channel,
		     const struct rs_rail *rail, struct rs_path_status status)
{
	status.link = rail->link->ops->id;
	status.state = state_of(channel, rail);
	if (rail->device)
		memcpy(status.interface, rail->device->name, sizeof(status.interface));
	status.local = rail->local;
	status.remote = rail->remote;
	status.sent = rail->sent;
	status.received = rail->received;
	append(survey, &status);
}

void rs_survey_channel(struct rs_survey *survey, const struct rs_channel *channel,
		       const struct rs_path_status *known)
{
	struct rs_path_status status = *known;

	if (channel->state == RS_CHANNEL_ENDED)
		return;
	status.failovers = channel->counts.failovers;
	status.replayed = channel->counts.replayed;
	if (channel->primary && !channel->primary->rail) {
		status.link = channel->primary->path->ops->id;
		status.state = RS_PATH_ACTIVE;
		append(survey, &status);
		return;
	}
	rs_list_for_each(rail, &channel->rails, struct rs_rail, node)
		add_rail(survey, channel, rail, status);
}
