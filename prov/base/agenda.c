/* agenda.c: the timers form a pairing heap, which needs no memory of its own. */
#include "base/agenda.h"

void rs_agenda_init(struct rs_agenda *agenda, uint64_t now)
{
	*agenda = (struct rs_agenda){ .now = now };
	rs_list_init(&agenda->tasks);
}

void rs_agenda_run_tasks(struct rs_agenda *agenda)
{
	struct rs_task *task;

	while ((task = rs_list_first(&agenda->tasks, struct rs_task, node))) {
		rs_list_remove(&task->node);
		task->run(task);
	}
}

/* Joins two heaps, of which either may be empty. */
static struct rs_timer *meld(struct rs_timer *a, struct rs_timer *b)
{
	struct rs_timer *top, *under;

	if (!a || !b)
		return a ? a : b;
	top = a->deadline <= b->deadline ? a : b;
	under = top == a ? b : a;
	under->sibling = top->child;
	if (under->sibling)
		under->sibling->back = under;
	under->back = top;
	top->child = under;
	return top;
}

/* Joining in pairs, and then the pairs in reverse, is what keeps the heap shallow. */
static struct rs_timer *meld_siblings(struct rs_timer *first)
{
	struct rs_timer *pairs = NULL, *heap = NULL;

	while (first) {
		struct rs_timer *second = first->sibling;
		struct rs_timer *rest = second ? second->sibling : NULL;
		struct rs_timer *pair = meld(first, second);

		pair->sibling = pairs;
		pairs = pair;
		first = rest;
	}
	while (pairs) {
		struct rs_timer *rest = pairs->sibling;

		heap = meld(heap, pairs);
		pairs = rest;
	}
	return heap;
}

static void take_out(struct rs_agenda *agenda, struct rs_timer *timer)
{
	if (timer == agenda->earliest) {
		agenda->earliest = NULL;
	} else {
		if (timer->back->child == timer)
			timer->back->child = timer->sibling;
		else
			timer->back->sibling = timer->sibling;
		if (timer->sibling)
			timer->sibling->back = timer->back;
	}
	agenda->earliest = meld(agenda->earliest, meld_siblings(timer->child));
	timer->child = NULL;
}

void rs_timer_set(struct rs_agenda *agenda, struct rs_timer *timer, uint64_t deadline)
{
	if (timer->deadline != RS_NEVER)
		take_out(agenda, timer);
	timer->deadline = deadline;
	if (deadline != RS_NEVER)
		agenda->earliest = meld(agenda->earliest, timer);
}

void rs_agenda_advance(struct rs_agenda *agenda, uint64_t now)
{
	agenda->now = now;
	rs_agenda_run_tasks(agenda);
	while (rs_agenda_deadline(agenda) <= now) {
		struct rs_timer *timer = agenda->earliest;

		rs_timer_set(agenda, timer, RS_NEVER);
		timer->run(timer);
		rs_agenda_run_tasks(agenda);
	}
}
