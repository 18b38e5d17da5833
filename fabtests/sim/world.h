/*
 * world.h: one simulated run: its clock, its chance and its events. The seed decides all of it.
 *
 * RIPSTOP_SIM_TRACE=1 in the environment prints what happens.
 */
#ifndef SIM_WORLD_H
#define SIM_WORLD_H

#include "base/clock.h"
#include "heap.h"

#define SIM_KIB UINT64_C(1024)
#define SIM_MIB (1024 * SIM_KIB)

struct sim_event {
	uint64_t time;
	void (*run)(const struct sim_event *event);
	void *target;
	uint64_t words[3];
	uint64_t order; /* events of one moment run in the order they were made */
};

extern uint64_t sim_now;
extern bool sim_tracing;

/* Runs @story in a new world, and frees all of that. If it fails, says why and returns false. */
bool sim_run(uint64_t seed, void (*story)(void *context), void *context);

_Noreturn void sim_fail(const char *format, ...) RS_PRINTF(1);
#define sim_check(condition, ...) ((condition) ? (void)0 : sim_fail(__VA_ARGS__))

void sim_print(const char *format, ...) RS_PRINTF(1);
#define sim_trace(...) (sim_tracing ? sim_print(__VA_ARGS__) : (void)0)

/* Both last until free() or the end of the run. The first is cleared. */
void *sim_allocate(size_t size);
void *sim_allocate_raw(size_t size);

/* An account that is cleared at the end of the run. */
struct sim_account *sim_open_account(void);

void sim_schedule(struct sim_event event);

/* Runs the events that are due within @duration, and leaves the clock at its end. */
void sim_pass(uint64_t duration);

/* A number that is higher on each call: it orders what happens within one moment. */
uint64_t sim_tick(void);

/* Never draw in two arguments or operands of one expression: compilers differ in their order. */
uint64_t sim_below(uint64_t bound);
bool sim_chance(unsigned int percent);

/* Both include their bounds. The second makes each order of magnitude as likely as any other. */
uint64_t sim_between(uint64_t low, uint64_t high);
uint64_t sim_scaled(uint64_t low, uint64_t high);

#define sim_pick(array) ((array)[sim_below(rs_count_of(array))])

/* The number in the environment variable @name, or @otherwise if it is not set. */
uint64_t sim_setting(const char *name, uint64_t otherwise);

/* Whether RIPSTOP_TEST_LONG is set. */
bool sim_is_long(void);

#endif
