/* counter.c: telling of a counter's changes, and firing its triggers in order. */
#include "xfer/counter.h"

#define RETRY_DELAY RS_MILLISECOND

static struct rs_trigger *ripe_trigger(struct rs_counter *counter)
{
	struct rs_trigger *first = rs_list_first(&counter->triggers, struct rs_trigger, node);

	return first && first->threshold <= counter->value + counter->errors ? first : NULL;
}

static void fire(struct rs_counter *counter)
{
	struct rs_trigger *trigger;

	while ((trigger = ripe_trigger(counter))) {
		if (!trigger->fire(trigger)) {
			rs_timer_hasten(counter->agenda, &counter->retry, RETRY_DELAY);
			return;
		}
	}
}

static void on_task(struct rs_task *task)
{
	fire(rs_container_of(task, struct rs_counter, fire));
}

static void on_retry(struct rs_timer *timer)
{
	fire(rs_container_of(timer, struct rs_counter, retry));
}

void rs_counter_init(struct rs_counter *counter, struct rs_agenda *agenda)
{
	*counter = (struct rs_counter){ .agenda = agenda };
	rs_list_init(&counter->triggers);
	rs_task_init(&counter->fire, on_task);
	rs_timer_init(&counter->retry, on_retry);
}

void rs_counter_destroy(struct rs_counter *counter)
{
	rs_task_cancel(&counter->fire);
	rs_timer_set(counter->agenda, &counter->retry, RS_NEVER);
}

static void fire_soon_if_ripe(struct rs_counter *counter)
{
	if (ripe_trigger(counter))
		rs_task_schedule(counter->agenda, &counter->fire);
}

void rs_counter_changed(struct rs_counter *counter)
{
	if (counter->listener)
		counter->listener->changed(counter->listener);
	fire_soon_if_ripe(counter);
}

void rs_counter_replace(struct rs_counter *counter, uint64_t *count, uint64_t value)
{
	/* Those that have had to wait are due, even if the count falls. */
	rs_list_for_each(trigger, &counter->triggers, struct rs_trigger, node) {
		if (trigger->threshold > counter->value + counter->errors)
			break;
		trigger->threshold = 0;
	}
	*count = value;
}

void rs_trigger_arm(struct rs_trigger *trigger, struct rs_counter *counter, uint64_t threshold,
		    bool (*fire)(struct rs_trigger *trigger))
{
	struct rs_list *after = counter->triggers.previous;

	*trigger = (struct rs_trigger){ .counter = counter, .threshold = threshold, .fire = fire };
	/* Thresholds mostly rise, so the search starts at the end. */
	while (after != &counter->triggers &&
	       rs_container_of(after, struct rs_trigger, node)->threshold > threshold)
		after = after->previous;
	rs_list_prepend(after, &trigger->node);
	counter->users++;
	fire_soon_if_ripe(counter);
}

void rs_trigger_disarm(struct rs_trigger *trigger)
{
	rs_list_remove(&trigger->node);
	trigger->counter->users--;
}
