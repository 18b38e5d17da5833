/* absence.c: timing the gap between a long post and the next poll. */
#include "engine/absence.h"

#include "base/clock.h"
#include "base/load.h"
#include "engine/keeper.h"
#include "engine/lock.h"

#define GRACE (50 * RS_MICROSECOND)
/* A program may wait for some of its transfers at once, and overlap the others. */
#define BELIEF 8
#define LONGEST_SILENCE (500 * RS_MILLISECOND)

static void set_alarm(struct rs_absence *absence, uint64_t delay)
{
	atomic_store_explicit(&absence->alarm_set, delay, memory_order_relaxed);
	rs_keeper_set_alarm(absence->keeper, delay);
}

void rs_absence_stop_alarm(struct rs_absence *absence)
{
	if (atomic_load_explicit(&absence->alarm_set, memory_order_relaxed))
		set_alarm(absence, 0);
}

static bool end_gap(struct rs_probe *probe)
{
	struct rs_absence *absence = rs_container_of(probe, struct rs_absence, probe);

	rs_list_remove(&probe->node);
	if (rs_clock_now() - absence->posted_at >= GRACE)
		absence->belief = BELIEF;
	else if (absence->belief)
		absence->belief--;
	rs_absence_stop_alarm(absence);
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
	if (absence->belief && absence->posted_at >= atomic_load_explicit(&absence->silent_until,
									  memory_order_relaxed))
		set_alarm(absence, GRACE);
}

/* Returns for how long. */
static uint64_t fall_silent(struct rs_absence *absence)
{
	absence->silence = rs_min(2 * rs_max(absence->silence, GRACE), LONGEST_SILENCE);
	atomic_store_explicit(&absence->silent_until, rs_clock_now() + absence->silence,
			      memory_order_relaxed);
	return absence->silence;
}

bool rs_absence_confirm(struct rs_absence *absence, struct rs_lock *lock)
{
	bool spare;

	if (!atomic_load_explicit(&absence->alarm_set, memory_order_relaxed))
		return false;
	spare = rs_load_spares_a_core();
	if (spare && !rs_lock_is_busy(lock)) {
		absence->silence /= 2;
		return true;
	}
	rs_keeper_set_alarm(absence->keeper, spare ? GRACE : fall_silent(absence));
	return false;
}
