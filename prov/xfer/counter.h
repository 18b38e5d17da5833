/* counter.h: a count of finished operations, and the work that waits for it to get somewhere. */
#ifndef RS_XFER_COUNTER_H
#define RS_XFER_COUNTER_H

#include "base/agenda.h"
#include "xfer/completions.h"

struct rs_counter {
	uint64_t value;
	uint64_t errors;
	struct rs_listener *listener; /* NULL while nobody listens */
	struct rs_list triggers;      /* by threshold, then by age */
	size_t users;		      /* operations and triggers that point at it */
	struct rs_agenda *agenda;
	struct rs_task fire;
	struct rs_timer retry;
};

/* Work that waits for the successes and errors of a counter to add up to a threshold. */
struct rs_trigger {
	struct rs_list node;
	struct rs_counter *counter;
	uint64_t threshold;
	/*
	 * Runs from a task. It calls rs_trigger_disarm() and returns true, or returns false to be
	 * tried again a little later, holding back the triggers behind it.
	 */
	bool (*fire)(struct rs_trigger *trigger);
};

void rs_counter_init(struct rs_counter *counter, struct rs_agenda *agenda);

/* It has no users. */
void rs_counter_destroy(struct rs_counter *counter);

/* Sets @count, which is one of its two. */
void rs_counter_replace(struct rs_counter *counter, uint64_t *count, uint64_t value);

/* Call it after any change of @value or @errors. */
void rs_counter_changed(struct rs_counter *counter);

/* Counts one operation on @counter, which may be NULL. */
static inline void rs_counter_count(struct rs_counter *counter, bool success)
{
	if (rs_likely(!counter))
		return;
	if (success)
		counter->value++;
	else
		counter->errors++;
	rs_counter_changed(counter);
}

void rs_trigger_arm(struct rs_trigger *trigger, struct rs_counter *counter, uint64_t threshold,
		    bool (*fire)(struct rs_trigger *trigger));
void rs_trigger_disarm(struct rs_trigger *trigger);

#endif
