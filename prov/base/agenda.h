/* agenda.h: work that is put off, to the end of the current call or to a given time. */
#ifndef RS_BASE_AGENDA_H
#define RS_BASE_AGENDA_H

#include "base/clock.h"
#include "base/list.h"

/* Work for the moment when the call stack has unwound, so that it may free anything. */
struct rs_task {
	struct rs_list node;
	void (*run)(struct rs_task *task);
};

struct rs_timer {
	uint64_t deadline; /* RS_NEVER while it is not set */
	void (*run)(struct rs_timer *timer);
	struct rs_timer *child, *sibling, *back;
};

/* It reads no clock: its owner tells it the time. */
struct rs_agenda {
	struct rs_list tasks;
	uint64_t now;
	struct rs_timer *earliest;
};

void rs_agenda_init(struct rs_agenda *agenda, uint64_t now);

/* Runs the tasks, and those that they add. */
void rs_agenda_run_tasks(struct rs_agenda *agenda);

/* Moves the time to @now, and runs the timers that are due and all tasks. */
void rs_agenda_advance(struct rs_agenda *agenda, uint64_t now);

static inline bool rs_agenda_has_tasks(const struct rs_agenda *agenda)
{
	return !rs_list_empty(&agenda->tasks);
}

static inline uint64_t rs_agenda_deadline(const struct rs_agenda *agenda)
{
	return agenda->earliest ? agenda->earliest->deadline : RS_NEVER;
}

static inline void rs_task_init(struct rs_task *task, void (*run)(struct rs_task *task))
{
	rs_list_init(&task->node);
	task->run = run;
}

/* A task that is already waiting keeps its place. */
static inline void rs_task_schedule(struct rs_agenda *agenda, struct rs_task *task)
{
	if (!rs_list_linked(&task->node))
		rs_list_append(&agenda->tasks, &task->node);
}

static inline void rs_task_cancel(struct rs_task *task)
{
	rs_list_remove(&task->node);
}

static inline void rs_timer_init(struct rs_timer *timer, void (*run)(struct rs_timer *timer))
{
	*timer = (struct rs_timer){ .deadline = RS_NEVER, .run = run };
}

/* RS_NEVER stops it. A timer is stopped by the time it runs. */
void rs_timer_set(struct rs_agenda *agenda, struct rs_timer *timer, uint64_t deadline);

/* Makes @timer run within @delay, and no later than it would have. */
static inline void rs_timer_hasten(struct rs_agenda *agenda, struct rs_timer *timer, uint64_t delay)
{
	if (agenda->now + delay < timer->deadline)
		rs_timer_set(agenda, timer, agenda->now + delay);
}

#endif
