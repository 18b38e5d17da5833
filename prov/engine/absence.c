/* absence.c: timing the gap between a long post and the next poll. */
#include "engine/absence.h"

#include "base/clock.h"
#include "engine/keeper.h"

#define GRACE (50 * RS_MICROSECOND)
/* A program may wait for some of its transfers at once, and overlap the others. */
#define BELIEF 8

static bool end_gap(struct rs_probe *probe)
{
	struct rs_absence *absence = rs_container_of(probe, struct rs_absence, probe);

	rs_list_remove(&probe->node);
	if (rs_clock_now() - absence->posted_at >= GRACE)
		absence->belief = BELIEF;
	else if (absence->belief)
		absence->belief--;
	if (absence->alarm_set)
		rs_keeper_set_alarm(absence->keeper, 0);
	absence->alarm_set = false;
	return false;
}

static uint64_t arm(struct rs_probe *probe)
{
	return RS_NEVER;
}

void rs_absence_init(struct rs_absence *absence, struct rs_poller *poller, struct rs_keeper *keeper)
{
	*absence = (struct rs_absence){ .probe = { .poll = end_gap, .arm = arm },
					.poller = poller,
					.keeper = keeper };
	rs_list_init(&absence->probe.node);
}

void rs_absence_note_post(struct rs_absence *absence)
{
	absence->posted_at = rs_clock_now();
	/* It goes first, so that the gap does not take in the work of the poll that ends it. */
	if (!rs_list_linked(&absence->probe.node))
		rs_list_prepend(&absence->poller->probes, &absence->probe.node);
	if (!absence->belief)
		return;
	rs_keeper_set_alarm(absence->keeper, GRACE);
	absence->alarm_set = true;
}
