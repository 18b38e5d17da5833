/* world.c: the queue of events, the random numbers, and the ways in which a run ends. */
#include "world.h"

#include <inttypes.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/table.h"

#define ACCOUNT_LIMIT 8
/* No real clock starts at 0. */
#define DAWN (1000 * RS_SECOND)
#define EVENTS_PER_MOMENT_LIMIT 100000
#define PROCESSOR_SECONDS_LIMIT 120

uint64_t sim_now;
bool sim_tracing;

static struct {
	uint64_t seed, draws, ticks;
	struct sim_event *events; /* a binary heap, from index 1 */
	size_t event_count, event_room;
	size_t events_this_moment;
	struct sim_account accounts[ACCOUNT_LIMIT]; /* the first is the simulator's own */
	size_t account_count;
	char replay[96];
	jmp_buf escape;
} world;

void __asan_on_error(void);

static void print_line(const char *prefix, const char *format, va_list arguments)
{
	printf("# %11.6f %s", (double)(sim_now - DAWN) / RS_SECOND, prefix);
	vprintf(format, arguments);
	putchar('\n');
	fflush(stdout);
}

#define PRINT_LINE(prefix, format)                     \
	do {                                           \
		va_list arguments;                     \
		va_start(arguments, format);           \
		print_line(prefix, format, arguments); \
		va_end(arguments);                     \
	} while (0)

void sim_print(const char *format, ...)
{
	PRINT_LINE("", format);
}

static void tell_how_to_replay(void)
{
	if (write(STDOUT_FILENO, world.replay, strlen(world.replay)) < 0)
		_exit(EXIT_FAILURE);
}

void sim_fail(const char *format, ...)
{
	PRINT_LINE("FAILED: ", format);
	tell_how_to_replay();
	longjmp(world.escape, 1);
}

void __asan_on_error(void)
{
	tell_how_to_replay();
}

static void on_fatal_signal(int number)
{
	tell_how_to_replay();
	raise(number);
}

/* A crash, or a loop that never ends, names its seed too. */
static void guard_run(void)
{
	static const int signals[] = { SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGVTALRM };
	static bool installed;
	struct sigaction action = { .sa_handler = on_fatal_signal, .sa_flags = SA_RESETHAND };
	struct itimerval limit = { .it_value.tv_sec = PROCESSOR_SECONDS_LIMIT };

	snprintf(world.replay, sizeof(world.replay),
		 "# replay it with RIPSTOP_SIM_SEED=%" PRIu64 " RIPSTOP_SIM_TRACE=1\n", world.seed);
	for (size_t i = 0; i < rs_count_of(signals) && !installed; i++)
		sigaction(signals[i], &action, NULL);
	installed = true;
	setitimer(ITIMER_VIRTUAL, &limit, NULL);
}

struct sim_account *sim_open_account(void)
{
	sim_check(world.account_count < ACCOUNT_LIMIT, "too many accounts");
	sim_account_init(&world.accounts[world.account_count]);
	return &world.accounts[world.account_count++];
}

static bool survives(void (*story)(void *context), void *context)
{
	if (setjmp(world.escape))
		return false;
	story(context);
	return true;
}

bool sim_run(uint64_t seed, void (*story)(void *context), void *context)
{
	bool passed;

	memset(&world, 0, sizeof(world));
	world.seed = seed;
	sim_now = DAWN;
	sim_tracing = sim_setting("RIPSTOP_SIM_TRACE", 0);
	sim_account_switch(sim_open_account());
	guard_run();
	passed = survives(story, context);
	for (size_t i = 0; i < world.account_count; i++)
		sim_account_clear(&world.accounts[i]);
	return passed;
}

void *sim_allocate_raw(size_t size)
{
	return sim_account_allocate(&world.accounts[0], size);
}

void *sim_allocate(size_t size)
{
	return memset(sim_allocate_raw(size), 0, size);
}

static bool is_before(const struct sim_event *a, const struct sim_event *b)
{
	return a->time != b->time ? a->time < b->time : a->order < b->order;
}

static void grow_queue(void)
{
	size_t room = rs_max(256, 2 * world.event_room);
	struct sim_event *events = sim_allocate_raw(room * sizeof(*events));

	if (world.events)
		memcpy(events, world.events, world.event_room * sizeof(*events));
	free(world.events);
	world.events = events;
	world.event_room = room;
}

void sim_schedule(struct sim_event event)
{
	size_t at = ++world.event_count;

	if (at >= world.event_room)
		grow_queue();
	event.time = rs_max(event.time, sim_now);
	event.order = sim_tick();
	for (; at > 1 && is_before(&event, &world.events[at / 2]); at /= 2)
		world.events[at] = world.events[at / 2];
	world.events[at] = event;
}

static struct sim_event take_first(void)
{
	struct sim_event *events = world.events;
	struct sim_event first = events[1], last = events[world.event_count--];
	size_t at = 1;

	for (size_t child = 2; child <= world.event_count; at = child, child *= 2) {
		if (child < world.event_count && is_before(&events[child + 1], &events[child]))
			child++;
		if (!is_before(&events[child], &last))
			break;
		events[at] = events[child];
	}
	events[at] = last;
	return first;
}

/* Runs the next event. Returns false, with the clock at @limit, if none is due by then. */
static bool run_next(uint64_t limit)
{
	struct sim_event event;

	if (!world.event_count || world.events[1].time > limit) {
		sim_now = rs_max(sim_now, limit);
		return false;
	}
	event = take_first();
	world.events_this_moment = event.time == sim_now ? world.events_this_moment + 1 : 0;
	sim_check(world.events_this_moment < EVENTS_PER_MOMENT_LIMIT, "the clock stands still");
	sim_now = event.time;
	event.run(&event);
	return true;
}

void sim_pass(uint64_t duration)
{
	uint64_t limit = sim_now + duration;

	while (run_next(limit))
		continue;
}

uint64_t sim_tick(void)
{
	return ++world.ticks;
}

uint64_t sim_below(uint64_t bound)
{
	return rs_hash_pair(world.seed, world.draws++) % bound;
}

bool sim_chance(unsigned int percent)
{
	return sim_below(100) < percent;
}

uint64_t sim_between(uint64_t low, uint64_t high)
{
	return low + sim_below(high - low + 1);
}

uint64_t sim_scaled(uint64_t low, uint64_t high)
{
	unsigned int halvings =
		(unsigned int)(__builtin_clzll(low | 1) - __builtin_clzll(high | 1));
	uint64_t top = rs_max(low, high >> sim_between(0, halvings));

	return sim_between(rs_max(low, top / 2), top);
}

uint64_t sim_setting(const char *name, uint64_t otherwise)
{
	const char *text = getenv(name);
	uint64_t value;
	char *end;

	if (!text || !*text)
		return otherwise;
	value = strtoull(text, &end, 10);
	if (*end) {
		printf("Bail out! %s=%s is not a number\n", name, text);
		exit(EXIT_FAILURE);
	}
	return value;
}

bool sim_is_long(void)
{
	const char *value = getenv("RIPSTOP_TEST_LONG");

	return value && *value;
}
