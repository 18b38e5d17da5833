/* keeper.c: watching for the caller to leave, and serving in its place. */
#include "engine/keeper.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/log.h"
#include "base/thread.h"
#include "engine/deference.h"
#include "engine/engine.h"

#define SHORTEST_PERIOD (2 * RS_MILLISECOND)
#define LONGEST_PERIOD (16 * RS_MILLISECOND)
/*
 * Watching may take one part in so many of a core, as measured over so many periods. The caller
 * loses half as much again, to the timer's interrupt and the switch back, and may lose 1%.
 */
#define WATCH_SHARE 200
#define PERIODS_PER_MEASURE 16
/* In a stream of events, going on is cheaper than sleeping between them. */
#define LINGER_TIME (30 * RS_MICROSECOND)
/* Beside a sleeper, a thread that polls this often in a period does the keeper's work for it. */
#define BUSY_POLLS 64
#define BUSY_PERIODS 8
#define BRISK_GAP (50 * RS_MICROSECOND)

static void ring(struct rs_keeper *keeper)
{
	eventfd_write(keeper->bell, 1);
}

/* Sleeps until the bell rings or @fd is readable. Returns whether it is. */
static bool doze(struct rs_keeper *keeper, int fd, uint64_t time)
{
	struct pollfd fds[] = { { keeper->bell, POLLIN, 0 }, { fd, POLLIN, 0 } };
	struct timespec timeout = rs_clock_timespec(time);
	eventfd_t count;

	if (ppoll(fds, rs_count_of(fds), time == RS_NEVER ? NULL : &timeout, NULL) > 0 &&
	    fds[0].revents)
		eventfd_read(keeper->bell, &count);
	return fds[1].revents;
}

static unsigned int polls_of(struct rs_engine *engine)
{
	return atomic_load_explicit(&engine->polls, memory_order_relaxed);
}

/* Returns how long it may sleep. It @may_nap while nothing has come, and nobody waits for it. */
static uint64_t prepare_to_sleep(struct rs_engine *engine, bool may_nap)
{
	struct rs_keeper *keeper = &engine->keeper;
	uint64_t start = rs_clock_now(), time;

	if (may_nap && rs_napping_goes_on(&keeper->napping, start, keeper->period))
		return keeper->period;
	time = rs_poller_arm(&engine->poller);
	rs_napping_note_arming(&keeper->napping, rs_clock_now() - start);
	return time;
}

static bool is_awaited(const struct rs_engine *engine, bool called)
{
	return called || engine->sleepers || rs_site_was_asked_lately(&engine->site);
}

/* Returns how long it may sleep. */
static uint64_t run_engine(struct rs_engine *engine, uint64_t *active_at, bool called)
{
	struct rs_agenda *agenda = &engine->site.agenda;
	uint64_t time = 0, deadline;
	bool active;

	engine->poller.spinning = false;
	active = rs_engine_look_around(engine);
	active |= rs_poller_probe(&engine->poller);
	rs_engine_settle(engine);
	if (active)
		*active_at = agenda->now;
	/* A sleeper that this has woken may need the processor. */
	if (active || (!engine->sleepers && agenda->now - *active_at < LINGER_TIME))
		goto done;
	time = prepare_to_sleep(engine, !*active_at && !is_awaited(engine, called));
	deadline = rs_agenda_deadline(agenda);
	if (deadline != RS_NEVER)
		time = rs_min(time, deadline - rs_min(deadline, agenda->now));
done:
	engine->poller.spinning = true;
	return time;
}

/* One that was @called has a caller who counts on it. */
static void serve(struct rs_engine *engine, struct rs_deference *deference, bool called)
{
	struct rs_keeper *keeper = &engine->keeper;
	uint64_t active_at = 0, counted_at = 0;

	rs_lock_acquire(&engine->lock);
	atomic_store(&keeper->serving, true);
	keeper->serving_since = rs_clock_now();
	rs_napping_begin(&keeper->napping, keeper->serving_since);
	keeper->polls_seen = polls_of(engine);
	while (atomic_load(&keeper->serving) && !atomic_load(&keeper->stopping)) {
		uint64_t time;
		bool prompt;

		if (polls_of(engine) - keeper->polls_seen > BUSY_POLLS) {
			rs_keeper_relieve(keeper);
			break;
		}
		if (engine->site.agenda.now - counted_at > keeper->period) {
			counted_at = engine->site.agenda.now;
			keeper->polls_seen = polls_of(engine);
		}
		called |= atomic_exchange(&keeper->summoned, false);
		time = run_engine(engine, &active_at, called);
		prompt = is_awaited(engine, called);
		rs_lock_release(&engine->lock);
		rs_deference_set(deference, !prompt);
		if (time)
			doze(keeper, engine->poller.fd, time);
		rs_lock_let_others_in(&engine->lock);
		/* Taking the lock just to find that out would cost the caller its bias. */
		if (!atomic_load(&keeper->serving))
			return;
		rs_lock_acquire(&engine->lock);
	}
	rs_lock_release(&engine->lock);
}

/* A rank is often pinned to one core, which it keeps busy. The kernel keeps to the cpuset. */
static void widen_affinity(void)
{
	cpu_set_t all[8];

	memset(all, 0xff, sizeof(all));
	sched_setaffinity(0, sizeof(all), all);
}

/* One that only ever posts is inside most of the time too, and does need the keeper. */
static bool is_in_one_call(struct rs_engine *engine, unsigned int *periods)
{
	*periods = rs_lock_is_busy(&engine->lock) ? *periods + 1 : 0;
	return *periods % BUSY_PERIODS;
}

/* The nearest multiple, so that one timer interrupt wakes all the keepers that share a core. */
static uint64_t end_of_period(uint64_t now, uint64_t period)
{
	return (now + period + period / 2) / period * period;
}

/* Returns whether it was called before the period was over. */
static bool wait_a_period(struct rs_engine *engine)
{
	struct rs_keeper *keeper = &engine->keeper;
	uint64_t now = rs_clock_now(), until = end_of_period(now, keeper->period), count;

	for (; now < until && !atomic_load(&keeper->summoned); now = rs_clock_now()) {
		if (doze(keeper, keeper->alarm, until - now) &&
		    read(keeper->alarm, &count, sizeof(count)) > 0 &&
		    rs_absence_confirm(&engine->absence, &engine->lock))
			return true;
	}
	return atomic_load(&keeper->summoned);
}

/* What the keeper has seen of its own cost, since it last set its period. */
struct gauge {
	uint64_t since, used, process_used;
	uint64_t wake_up; /* what one took, when it last did nothing else */
	long switches;	  /* how often the process has had to give up a processor */
	unsigned int periods;
	bool served;
};

/*
 * What a wake-up costs differs a hundredfold between machines. And a caller who has to share its
 * core often seems away when it is not.
 */
static void adapt_to_the_machine(struct rs_engine *engine, struct gauge *gauge)
{
	struct rs_keeper *keeper = &engine->keeper;
	struct gauge last = *gauge;
	struct rusage usage;

	if (++gauge->periods < PERIODS_PER_MEASURE)
		return;
	getrusage(RUSAGE_SELF, &usage);
	*gauge = (struct gauge){ .since = rs_clock_now(),
				 .used = rs_clock_read(CLOCK_THREAD_CPUTIME_ID),
				 .process_used = rs_clock_read(CLOCK_PROCESS_CPUTIME_ID),
				 .switches = usage.ru_nivcsw,
				 .wake_up = last.wake_up };
	if (!last.since)
		return;
	if (!last.served)
		gauge->wake_up = (gauge->used - last.used) / PERIODS_PER_MEASURE;
	if (rs_crowd_note_share(&engine->crowd, gauge->process_used - last.process_used,
				gauge->switches - last.switches, gauge->since - last.since))
		keeper->period = LONGEST_PERIOD;
	else
		keeper->period = rs_min(rs_max(gauge->wake_up * WATCH_SHARE, SHORTEST_PERIOD),
					LONGEST_PERIOD);
}

/*
 * What lies behind messages that are left in a link waits too: answers, one-sided operations, a
 * close. So that lasts only until the period's end, and only for a caller who is brisk.
 */
static void set_pace(struct rs_engine *engine, bool now, bool later)
{
	atomic_store_explicit(&engine->brisk, later, memory_order_relaxed);
	atomic_store_explicit(&engine->site.paces, now, memory_order_relaxed);
}

static void *keep(void *argument)
{
	struct rs_engine *engine = argument;
	struct rs_keeper *keeper = &engine->keeper;
	struct gauge gauge = { .periods = PERIODS_PER_MEASURE };
	struct rs_deference deference = { 0 };
	unsigned int busy_periods = 0;

	pthread_setname_np(pthread_self(), "ripstop-keeper");
	rs_witness_swear_in(&keeper->witness);
	widen_affinity();
	set_pace(engine, true, true);
	while (!atomic_load(&keeper->stopping)) {
		unsigned int polls = polls_of(engine);
		bool called = wait_a_period(engine);

		if (polls != polls_of(engine))
			busy_periods = 0;
		/* A caller that is inside a long call, or was descheduled there, is not away. */
		if (called ||
		    (polls == polls_of(engine) && !is_in_one_call(engine, &busy_periods))) {
			set_pace(engine, false, false);
			serve(engine, &deference, called);
			rs_deference_set(&deference, false);
			set_pace(engine, true, true);
			gauge.served = true;
		} else {
			set_pace(engine, false,
				 (polls_of(engine) - polls) * BRISK_GAP >= keeper->period);
			atomic_store_explicit(&engine->due, true, memory_order_relaxed);
		}
		adapt_to_the_machine(engine, &gauge);
	}
	return NULL;
}

int rs_keeper_start(struct rs_engine *engine)
{
	struct rs_keeper *keeper = &engine->keeper;
	int error;

	*keeper = (struct rs_keeper){ .bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
				      .period = SHORTEST_PERIOD };
	if (keeper->bell < 0)
		return -errno;
	keeper->alarm = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	if (keeper->alarm < 0) {
		error = errno;
		goto close_bell;
	}
	error = rs_thread_start(&keeper->thread, keep, engine);
	if (!error)
		return 0;
	rs_log_user("cannot start the background thread: %s; raise ulimit -u, ulimit -v or "
		    "the job's limit on tasks",
		    strerror(error));
	close(keeper->alarm);
close_bell:
	close(keeper->bell);
	return -error;
}

void rs_keeper_stop(struct rs_keeper *keeper)
{
	atomic_store(&keeper->stopping, true);
	rs_keeper_summon(keeper);
	pthread_join(keeper->thread, NULL);
	rs_witness_destroy(&keeper->witness);
	close(keeper->alarm);
	close(keeper->bell);
}

void rs_keeper_relieve(struct rs_keeper *keeper)
{
	atomic_store(&keeper->serving, false);
	atomic_store(&keeper->summoned, false);
	ring(keeper);
}

void rs_keeper_summon(struct rs_keeper *keeper)
{
	atomic_store(&keeper->summoned, true);
	ring(keeper);
}

void rs_keeper_set_alarm(struct rs_keeper *keeper, uint64_t delay)
{
	const struct itimerspec time = { .it_value.tv_nsec = (long)delay };

	timerfd_settime(keeper->alarm, 0, &time, NULL);
}
