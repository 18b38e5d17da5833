/* credit.c: how far each peer's limits may run ahead. */
#include "channel/credit.h"

#include "channel/channel.h"

#define HEADER_FLOOR UINT64_C(32768) /* a sender has this before any grant */
#define WINDOW_LIMIT (UINT64_C(8) << 20)
#define TRIAL_WINDOW UINT64_C(8192)
/* A link holds two long trails, and a grant is sent only when half of a window is used. */
#define TRAILS_PER_WINDOW 4
/* Between hosts each grant costs a packet. This makes them rare among the longest frames. */
#define EARNED_LIMIT (UINT64_C(1) << 20)

/* Payloads need no floor, since a message can always come without its payload. */
static const uint64_t floors[] = { HEADER_FLOOR, 0 };
static const uint64_t largest_charge[] = { RS_HEADER_CHARGE + RS_INJECT_SIZE, RS_EAGER_LIMIT };
/* How many quarters of a budget the shares may tie up. With no room for headers, senders stop. */
static const uint64_t shared_quarters[] = { 2, 3 };

void rs_budget_init(struct rs_budget *budget, uint64_t size)
{
	*budget = (struct rs_budget){ .size = size };
	rs_list_init(&budget->starved);
}

void rs_credit_init(struct rs_channel *channel)
{
	struct rs_credit *headers = &channel->credits[RS_BUDGET_HEADERS];

	headers->available = headers->allowed = headers->granted = HEADER_FLOOR;
	for (int id = 0; id < RS_BUDGET_COUNT; id++)
		rs_list_init(&channel->credits[id].starved);
}

static void promise(struct rs_channel *channel, enum rs_budget_id id, uint64_t left)
{
	struct rs_credit *credit = &channel->credits[id];
	uint64_t promised = left - rs_min(left, floors[id]);

	channel->hub->budgets[id].promised += promised - credit->promised;
	credit->promised = promised;
}

void rs_credit_stop(struct rs_channel *channel)
{
	for (int id = 0; id < RS_BUDGET_COUNT; id++) {
		rs_list_remove(&channel->credits[id].starved);
		promise(channel, id, 0);
	}
}

/* A quarter of the budget is set aside for what all peers may have on its way. */
static bool is_roomy(const struct rs_budget *budget)
{
	return budget->held <= budget->size - budget->size / 4;
}

/*
 * Of many peers, a few mostly send the most. Each earns a quarter of what it has sent, out of the
 * first half of the budget. It takes only part of what is left there, so that others can too.
 */
static uint64_t earned_window(const struct rs_budget *budget, const struct rs_credit *credit,
			      uint64_t taken)
{
	uint64_t left = budget->size / 2 - rs_min(taken, budget->size / 2);

	return rs_min(rs_min(credit->received, left) / 4, EARNED_LIMIT);
}

/* Peers that came when there were few keep their larger shares for as long as they are quiet. */
static uint64_t share_for(const struct rs_channel *channel, enum rs_budget_id id)
{
	const struct rs_budget *budget = &channel->hub->budgets[id];
	uint64_t most = budget->size / 4 * shared_quarters[id];
	uint64_t left = most - rs_min(most, budget->promised - channel->credits[id].promised);

	return rs_min(rs_min(budget->size / 4 / channel->hub->channel_count, left / 2),
		      WINDOW_LIMIT);
}

/* Credit cannot be taken back, so peers that have shown no need get only half of the budget. */
static uint64_t window_for(const struct rs_channel *channel, enum rs_budget_id id)
{
	const struct rs_budget *budget = &channel->hub->budgets[id];
	const struct rs_credit *credit = &channel->credits[id];
	uint64_t taken = budget->held + budget->promised - credit->promised;
	uint64_t least = rs_min(2 * largest_charge[id], budget->size / 4);
	uint64_t window = rs_max(share_for(channel, id), least);
	uint64_t ceiling = credit->received || credit->offered ? budget->size : budget->size / 2;
	uint64_t for_trails = TRAILS_PER_WINDOW * (uint64_t)credit->offered;

	if (id == RS_BUDGET_DATA)
		window = rs_max(window, earned_window(budget, credit, taken));
	if (credit->offered > RS_EAGER_LIMIT && taken + for_trails <= budget->size / 4 * 3)
		window = rs_max(window, for_trails);
	if (ceiling < budget->size && taken + window > budget->size / 3)
		window = rs_min(window, TRIAL_WINDOW);
	return rs_min(window, ceiling - rs_min(ceiling, taken));
}

static uint64_t headroom(const struct rs_channel *channel, enum rs_budget_id id)
{
	uint64_t floor = floors[id] - rs_min(floors[id], channel->credits[id].held);

	return is_roomy(&channel->hub->budgets[id]) ? rs_max(floor, window_for(channel, id))
						    : floor;
}

/* Returns whether the peer has to be told. */
static bool review(struct rs_channel *channel, enum rs_budget_id id)
{
	struct rs_credit *credit = &channel->credits[id];
	uint64_t limit = rs_max(credit->granted, credit->received + headroom(channel, id));
	uint64_t left = limit - credit->received;
	bool starved = left < largest_charge[id];
	bool changed = limit != credit->granted || starved != rs_list_linked(&credit->starved);

	credit->granted = limit;
	promise(channel, id, left);
	/* A sender that is not told that it starves waits for more, so more must come in time. */
	credit->review_at = limit - (starved ? left / 2 : rs_max(left / 2, largest_charge[id]));
	if (!starved)
		rs_list_remove(&credit->starved);
	else if (!rs_list_linked(&credit->starved))
		rs_list_append(&channel->hub->budgets[id].starved, &credit->starved);
	return changed;
}

RS_WARM void rs_credit_review(struct rs_channel *channel)
{
	struct rs_wire_grant grant = { .head.type = RS_FRAME_GRANT };
	bool changed = false;

	if (channel->state != RS_CHANNEL_OPEN)
		return;
	for (int id = 0; id < RS_BUDGET_COUNT; id++) {
		struct rs_credit *credit = &channel->credits[id];

		if (credit->received > credit->granted) {
			rs_channel_violation(channel, "more messages than it had credit for");
			return;
		}
		changed |= review(channel, id);
		grant.limits[id] = credit->granted;
		grant.head.flags |= rs_list_linked(&credit->starved) << id;
	}
	if (changed)
		rs_channel_send(channel, &grant, sizeof(grant), NULL, 0);
}

/* Where ranks take turns on a core, longer payloads may trail than any that goes in a frame. */
static bool was_for_want_of_credit(const struct rs_channel *channel, uint64_t length)
{
	const struct rs_credit *credit = &channel->credits[RS_BUDGET_DATA];

	if (length <= RS_EAGER_LIMIT)
		return rs_list_linked(&credit->starved);
	return length <= RS_TRAIL_LIMIT && channel->in_place && rs_hub_cannot_time(channel->hub) &&
	       credit->granted - credit->received < TRAILS_PER_WINDOW / 2 * length;
}

RS_WARM void rs_credit_note_offer(struct rs_channel *channel, uint64_t length)
{
	struct rs_credit *credit = &channel->credits[RS_BUDGET_DATA];

	if (was_for_want_of_credit(channel, length)) {
		credit->offered = rs_max(credit->offered, length);
		rs_credit_review(channel);
	} else if (length <= RS_PAYLOAD_LIMIT && credit->granted - credit->received < length) {
		/* Offers use no credit, so nothing else would fill up a window that is too low. */
		rs_credit_review(channel);
	}
}

RS_HOT void rs_credit_hold(struct rs_channel *channel, enum rs_budget_id id, uint64_t charge)
{
	channel->credits[id].held += charge;
	channel->hub->budgets[id].held += charge;
}

/*
 * A sender that starves of data still makes offers, which have its credit reviewed. One that
 * starves of headers can do nothing, and promises may have stopped it while the budget was roomy.
 */
static bool is_time_to_refill(const struct rs_budget *budget, enum rs_budget_id id, bool was_roomy)
{
	if (rs_list_empty(&budget->starved) || !is_roomy(budget))
		return false;
	return id == RS_BUDGET_DATA
		       ? !was_roomy
		       : budget->held + budget->promised <= budget->size - budget->size / 16;
}

static void refill_starved(struct rs_budget *budget, enum rs_budget_id id)
{
	rs_list_for_each_safe(credit, &budget->starved, struct rs_credit, starved)
		rs_credit_review(rs_container_of(credit - id, struct rs_channel, credits));
}

RS_HOT void rs_credit_release(struct rs_channel *channel, enum rs_budget_id id, uint64_t charge)
{
	struct rs_budget *budget = &channel->hub->budgets[id];
	struct rs_credit *credit = &channel->credits[id];
	bool was_roomy = is_roomy(budget);

	credit->held -= charge;
	budget->held -= charge;
	if (is_time_to_refill(budget, id, was_roomy))
		refill_starved(budget, id);
	else if (rs_list_linked(&credit->starved) && credit->held <= HEADER_FLOOR / 2)
		rs_credit_review(channel);
}

RS_WARM void rs_credit_on_grant(struct rs_channel *channel, struct rs_reader *reader)
{
	struct rs_wire_grant grant;

	if (!rs_reader_take(reader, &grant, sizeof(grant))) {
		rs_channel_violation(channel, "a short grant");
		return;
	}
	for (int id = 0; id < RS_BUDGET_COUNT; id++) {
		struct rs_credit *credit = &channel->credits[id];

		if (grant.limits[id] > credit->allowed) {
			credit->available += grant.limits[id] - credit->allowed;
			credit->allowed = grant.limits[id];
		}
		credit->refused = grant.head.flags & (1U << id);
	}
	channel->wants_room = true;
	rs_channel_make_room(channel);
}
