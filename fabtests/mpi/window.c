/* window.c: one-sided operations, on each kind of window and under each kind of synchronisation. */
#include <stdlib.h>
#include <string.h>

#include "suite.h"

/* A window has a slot for each rank, which holds the largest kind of message and more. */
#define SLOT (304 << 10)
#define ELEMENTS 3000

enum flavour {
	CREATED,
	ALLOCATED,
	DYNAMIC
};
enum epoch {
	FENCE,
	LOCK,
	LOCK_ALL,
	POST_START,
	EPOCHS
};

struct window {
	MPI_Win handle;
	enum flavour flavour;
	enum epoch epoch;
	MPI_Info hints;
	char *memory;
	/* The displacement at which each rank's memory begins. */
	MPI_Aint base[RS_MOST_RANKS];
};

static void open_window(struct window *window)
{
	MPI_Aint size = (MPI_Aint)SLOT * rs_world.size, base = 0;

	if (window->flavour == ALLOCATED) {
		MPI_Win_allocate(size, 1, window->hints, rs_world.comm, &window->memory,
				 &window->handle);
	} else if (!(window->memory = malloc(size))) {
		rs_fail("no memory for a window");
	} else if (window->flavour == CREATED) {
		MPI_Win_create(window->memory, size, 1, window->hints, rs_world.comm,
			       &window->handle);
	} else {
		MPI_Win_create_dynamic(window->hints, rs_world.comm, &window->handle);
		MPI_Win_attach(window->handle, window->memory, size);
		MPI_Get_address(window->memory, &base);
	}
	MPI_Allgather(&base, 1, MPI_AINT, window->base, 1, MPI_AINT, rs_world.comm);
}

static void close_window(struct window *window)
{
	MPI_Barrier(rs_world.comm);
	if (window->flavour == DYNAMIC)
		MPI_Win_detach(window->handle, window->memory);
	MPI_Win_free(&window->handle);
	if (window->flavour != ALLOCATED)
		free(window->memory);
}

/* Opens an epoch in which all may access all. What each stored beforehand is visible in it. */
static void begin(struct window *window)
{
	MPI_Group all;

	MPI_Barrier(rs_world.comm);
	if (window->epoch == FENCE) {
		MPI_Win_fence(MPI_MODE_NOPRECEDE, window->handle);
	} else if (window->epoch == LOCK) {
		for (int peer = 0; peer < rs_world.size; peer++)
			MPI_Win_lock(MPI_LOCK_SHARED, peer, 0, window->handle);
	} else if (window->epoch == LOCK_ALL) {
		MPI_Win_lock_all(0, window->handle);
	} else {
		MPI_Win_get_group(window->handle, &all);
		MPI_Win_post(all, 0, window->handle);
		MPI_Win_start(all, 0, window->handle);
		MPI_Group_free(&all);
	}
}

/* Returns once every rank's operations have taken effect. */
static void end(struct window *window)
{
	if (window->epoch == FENCE) {
		MPI_Win_fence(MPI_MODE_NOSUCCEED, window->handle);
	} else if (window->epoch == LOCK) {
		for (int peer = 0; peer < rs_world.size; peer++)
			MPI_Win_unlock(peer, window->handle);
	} else if (window->epoch == LOCK_ALL) {
		MPI_Win_unlock_all(window->handle);
	} else {
		MPI_Win_complete(window->handle);
		MPI_Win_wait(window->handle);
	}
	MPI_Barrier(rs_world.comm);
}

static void clear(struct window *window)
{
	memset(window->memory, 0, (size_t)SLOT * rs_world.size);
}

/* Each rank writes its slot in every window, and then reads back what its neighbour wrote. */
static void put_and_get(struct window *window, int size)
{
	int mine = rs_world.rank * SLOT + 1, theirs = rs_world.next * SLOT + 1;
	char *buffers[RS_MOST_RANKS] = { 0 };
	const int ranks = rs_world.size;

	clear(window);
	begin(window);
	for (int peer = 0; peer < ranks; peer++) {
		buffers[peer] = rs_buffer_filled(size, size + rs_world.rank * ranks + peer);
		MPI_Put(buffers[peer], size, MPI_BYTE, peer, window->base[peer] + mine, size,
			MPI_BYTE, window->handle);
	}
	end(window);
	for (int peer = 0; peer < ranks; peer++) {
		const char *slot = window->memory + peer * SLOT;

		rs_pattern_check(slot + 1, size, size + peer * ranks + rs_world.rank);
		RS_EQUAL(slot[0] | slot[size + 1], 0);
		rs_buffer_free(buffers[peer]);
		buffers[peer] = rs_buffer_blank(size);
	}
	begin(window);
	for (int peer = 0; peer < ranks; peer++)
		MPI_Get(buffers[peer], size, MPI_BYTE, peer, window->base[peer] + theirs, size,
			MPI_BYTE, window->handle);
	end(window);
	for (int peer = 0; peer < ranks; peer++)
		rs_buffer_check(buffers[peer], size, size + rs_world.next * ranks + peer);
}

static void accumulate(struct window *window)
{
	static int64_t addends[ELEMENTS];
	const int64_t *sums = (const int64_t *)window->memory;
	const double *highest = (const double *)(window->memory + SLOT);
	double offer = rs_world.rank + 0.5;

	for (int i = 0; i < ELEMENTS; i++)
		addends[i] = (rs_world.rank + 1LL) * i;
	clear(window);
	begin(window);
	for (int peer = 0; peer < rs_world.size; peer++) {
		MPI_Accumulate(addends, ELEMENTS, MPI_INT64_T, peer, window->base[peer], ELEMENTS,
			       MPI_INT64_T, MPI_SUM, window->handle);
		MPI_Accumulate(&offer, 1, MPI_DOUBLE, peer, window->base[peer] + SLOT, 1,
			       MPI_DOUBLE, MPI_MAX, window->handle);
	}
	end(window);
	for (int i = 0; i < ELEMENTS; i++)
		RS_EQUAL(sums[i], (int64_t)i * rs_world.size * (rs_world.size + 1) / 2);
	RS_EQUAL(*highest == rs_world.size - 0.5, true);
}

/* All draw tickets from one counter: none may be drawn twice, and each rank's must rise. */
static void draw_tickets(struct window *window, int owner)
{
	enum {
		DRAWS = 20
	};
	int total = DRAWS * rs_world.size, drawn[DRAWS * RS_MOST_RANKS] = { 0 };
	int64_t one = 1, tickets[DRAWS];

	clear(window);
	begin(window);
	for (int i = 0; i < DRAWS; i++)
		MPI_Fetch_and_op(&one, &tickets[i], MPI_INT64_T, owner, window->base[owner],
				 MPI_SUM, window->handle);
	end(window);
	for (int i = 0; i < DRAWS; i++) {
		RS_EQUAL(tickets[i] > (i ? tickets[i - 1] : -1) && tickets[i] < total, true);
		drawn[tickets[i]]++;
	}
	MPI_Allreduce(MPI_IN_PLACE, drawn, total, MPI_INT, MPI_SUM, rs_world.comm);
	for (int i = 0; i < total; i++)
		RS_EQUAL(drawn[i], 1);
}

/* Ranks try to swap their mark into an empty word: one wins, and the others see the winner's. */
static void elect(struct window *window, int owner, bool owner_stands)
{
	int64_t empty = 0, mark = rs_world.rank + 1, found = -1, winner;
	bool standing = owner_stands || rs_world.rank != owner;

	clear(window);
	begin(window);
	if (standing)
		MPI_Compare_and_swap(&mark, &empty, &found, MPI_INT64_T, owner, window->base[owner],
				     window->handle);
	end(window);
	memcpy(&winner, window->memory, sizeof(winner));
	MPI_Bcast(&winner, 1, MPI_INT64_T, owner, rs_world.comm);
	RS_EQUAL(winner >= 1 && winner <= rs_world.size, true);
	if (standing)
		RS_EQUAL(found, winner == mark ? 0 : winner);
}

/* A read, an increase and a write lose no update under an exclusive lock. */
static void count_under_lock(struct window *window)
{
	enum {
		TURNS = 10
	};
	int64_t count;

	clear(window);
	MPI_Barrier(rs_world.comm);
	for (int turn = 0; turn < TURNS; turn++) {
		MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window->handle);
		MPI_Get(&count, 1, MPI_INT64_T, 0, window->base[0], 1, MPI_INT64_T, window->handle);
		MPI_Win_flush(0, window->handle);
		count++;
		MPI_Put(&count, 1, MPI_INT64_T, 0, window->base[0], 1, MPI_INT64_T, window->handle);
		MPI_Win_unlock(0, window->handle);
	}
	MPI_Barrier(rs_world.comm);
	memcpy(&count, window->memory, sizeof(count));
	RS_EQUAL(count, rs_world.rank ? 0 : TURNS * rs_world.size);
}

static void exercise(enum flavour flavour, MPI_Info hints)
{
	struct window window = { .flavour = flavour, .hints = hints };

	open_window(&window);
	for (window.epoch = FENCE; window.epoch < EPOCHS; window.epoch++) {
		for (int kind = 0; kind < RS_KINDS; kind++)
			put_and_get(&window, rs_kind_size[kind]);
		accumulate(&window);
		draw_tickets(&window, window.epoch % rs_world.size);
		elect(&window, window.epoch % rs_world.size, false);
	}
	window.epoch = LOCK_ALL;
	for (const int *size = rs_sizes(); rs_world.thorough && *size < SLOT - 2; size++)
		put_and_get(&window, *size);
	count_under_lock(&window);
	close_window(&window);
}

static void created_window_serves_every_operation(void)
{
	exercise(CREATED, MPI_INFO_NULL);
}

static void allocated_window_serves_every_operation(void)
{
	exercise(ALLOCATED, MPI_INFO_NULL);
}

static void dynamic_window_serves_every_operation(void)
{
	exercise(DYNAMIC, MPI_INFO_NULL);
}

/* Without these, MPICH and Intel MPI never use a provider's atomic operations. */
static MPI_Info hint_at_network_atomics(void)
{
	MPI_Info hints;

	MPI_Info_create(&hints);
	MPI_Info_set(hints, "disable_shm_accumulate", "true");
	MPI_Info_set(hints, "accumulate_ops", "same_op");
	return hints;
}

static void hinted_window_serves_every_operation(void)
{
	MPI_Info hints = hint_at_network_atomics();

	exercise(CREATED, hints);
	MPI_Info_free(&hints);
}

static void owner_and_others_compete_for_one_word(void)
{
	struct window window = { .flavour = CREATED, .hints = hint_at_network_atomics() };

	open_window(&window);
	for (window.epoch = FENCE; window.epoch < EPOCHS; window.epoch++) {
		draw_tickets(&window, window.epoch % rs_world.size);
		elect(&window, window.epoch % rs_world.size, true);
	}
	close_window(&window);
	MPI_Info_free(&window.hints);
}

const struct rs_case rs_window_cases[] = {
	RS_TOGETHER(created_window_serves_every_operation),
	RS_TOGETHER(allocated_window_serves_every_operation),
	RS_TOGETHER(dynamic_window_serves_every_operation),
	RS_TOGETHER(hinted_window_serves_every_operation),
	RS_TOGETHER(owner_and_others_compete_for_one_word),
	{ 0 },
};
