/* shelf.c: leasing the shelf's slots, and taking turns for them. */
#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "link/shm/pair.h"

/* A reader that takes longer is at work or stopped, and is not to hold the others up. */
#define PATIENCE (4 * RS_MILLISECOND)
/* Readers do not say when they have freed a slot. */
#define NAP (100 * RS_MICROSECOND)
#define REVIEW_PERIOD RS_SECOND

static struct rs_shm *shm_of(struct rs_shelf *shelf)
{
	return rs_container_of(shelf, struct rs_shm, shelf);
}

static bool make(struct rs_shelf *shelf)
{
	shelf->fd = rs_share_make("ripstop-shelf", RS_SHELF_SIZE);
	if (shelf->fd < 0)
		return false;
	if (rs_share_mark(shelf->fd, &shelf->mark))
		shelf->bytes = rs_share_map(shelf->fd, RS_SHELF_SIZE);
	if (!shelf->bytes)
		close(shelf->fd);
	return shelf->bytes;
}

static bool is_seen_by(struct rs_shelf *shelf, struct rs_shm_pair *pair)
{
	if (pair->shelf_seen)
		return true;
	/* If the setup failed here, a reader that lives would pass for lost. */
	if (!pair->peer_bell)
		return false;
	if (!shelf->bytes && (shelf->refused || (shelf->refused = !make(shelf))))
		return false;
	if (!atomic_load_explicit(&pair->out->has_shelf, memory_order_relaxed)) {
		pair->out->shelf = shelf->mark;
		atomic_store_explicit(&pair->out->has_shelf, 1, memory_order_release);
	}
	pair->shelf_seen = atomic_load_explicit(&pair->out->sees_shelf, memory_order_relaxed);
	return pair->shelf_seen;
}

static RS_WARM bool is_over(const struct rs_shelf_lease *lease)
{
	const struct rs_shm_pair *pair = lease->pair;

	return atomic_load_explicit(&pair->out->consumed, memory_order_acquire) >= lease->end ||
	       (pair->closed &&
		(pair->peer_lost || atomic_load(&pair->in->presence) == RS_SHM_CLOSED));
}

static void take_report(const struct rs_shelf_lease *lease)
{
	_Atomic uint16_t *report = &lease->pair->out->read_costs[__builtin_ctz(lease->slots)];

	if (lease->read_cost)
		rs_cost_note(lease->read_cost, atomic_load_explicit(report, memory_order_relaxed));
}

static RS_WARM void reclaim(struct rs_shelf *shelf)
{
	struct rs_shm *shm = shm_of(shelf);

	for (unsigned int i = shelf->lease_count; i--;) {
		struct rs_shelf_lease *lease = &shelf->leases[i];

		if (!is_over(lease))
			continue;
		take_report(lease);
		if (lease->pair->closed)
			rs_task_schedule(shm->agenda, &shm->sweep);
		shelf->taken &= ~lease->slots;
		shelf->overdue &= ~lease->slots;
		shelf->patient_until = 0;
		*lease = shelf->leases[--shelf->lease_count];
	}
}

bool rs_shelf_holds(const struct rs_shm_pair *pair)
{
	const struct rs_shelf *shelf = &pair->shm->shelf;

	for (unsigned int i = 0; i < shelf->lease_count; i++) {
		if (shelf->leases[i].pair == pair)
			return true;
	}
	return false;
}

/* The lowest slots, which are the likeliest to be in a cache. */
static enum rs_shelf_room find(struct rs_shelf *shelf, size_t length)
{
	uint64_t run = (UINT64_C(1) << (length + RS_SHELF_SLOT - 1) / RS_SHELF_SLOT) - 1;

	if (shelf->overdue)
		return RS_SHELF_NONE;
	for (; !(run >> RS_SHELF_SLOTS); run <<= 1) {
		if (!(shelf->taken & run)) {
			shelf->found = run;
			return RS_SHELF_FREE;
		}
	}
	return RS_SHELF_FULL;
}

static bool charge(struct rs_shelf *shelf)
{
	struct rs_shm *shm = shm_of(shelf);

	if (!shelf->charged && (shelf->charged = rs_allowance_take(shm, RS_SHELF_SIZE)))
		rs_timer_hasten(shm->agenda, &shelf->review, REVIEW_PERIOD);
	return shelf->charged;
}

RS_WARM enum rs_shelf_room rs_shelf_look(struct rs_shm_pair *pair, size_t length)
{
	struct rs_shelf *shelf = &pair->shm->shelf;

	if (!is_seen_by(shelf, pair) || !charge(shelf))
		return RS_SHELF_NONE;
	if (!rs_list_empty(&shelf->waiting) && shelf->served != pair)
		return RS_SHELF_FULL;
	reclaim(shelf);
	return find(shelf, length);
}

void rs_shelf_await(struct rs_shm_pair *pair, size_t length)
{
	struct rs_shelf *shelf = &pair->shm->shelf;

	if (rs_list_empty(&shelf->waiting))
		shelf->patient_until = 0;
	pair->shelf_need = length;
	if (!rs_list_linked(&pair->shelf_node))
		rs_list_append(&shelf->waiting, &pair->shelf_node);
	rs_poller_add_probe(pair->shm->poller, &shelf->probe);
}

static size_t place_of(uint32_t slots)
{
	return RS_SHELF_MARGIN + (size_t)__builtin_ctz(slots) * RS_SHELF_SLOT;
}

RS_WARM void *rs_shelf_found(const struct rs_shelf *shelf)
{
	return shelf->bytes + place_of(shelf->found);
}

RS_WARM void rs_shelf_commit(struct rs_shm_pair *pair, const struct rs_piece *piece,
			     struct rs_cost *read_cost)
{
	struct rs_ring_writer *writer = &pair->rings.writer;
	struct rs_shm_shelved *record = rs_ring_try_reserve(writer, sizeof(*record));
	struct rs_shelf *shelf = &pair->shm->shelf;

	*record = (struct rs_shm_shelved){ piece->sink, piece->offset, piece->length,
					   place_of(shelf->found) };
	rs_ring_commit(writer, RS_RING_SHELVED, sizeof(*record));
	rs_shm_notify(pair);
	shelf->leases[shelf->lease_count++] =
		(struct rs_shelf_lease){ pair, writer->head, read_cost, shelf->found };
	shelf->taken |= shelf->found;
	shelf->used = true;
}

/* A caller who goes to work after its post would keep the peers that pull waiting. */
RS_WARM void rs_shelf_note_offer(struct rs_shm_pair *pair, bool invites)
{
	struct rs_shm *shm = pair->shm;

	rs_shm_show_feeding(shm, false);
	shm->shelf.invites = invites;
	if (invites)
		rs_poller_add_probe(shm->poller, &shm->shelf.probe);
}

static void lose_patience(struct rs_shelf *shelf)
{
	uint64_t now = rs_clock_now();

	shelf->patient_until = shelf->patient_until ?: now + PATIENCE;
	if (now >= shelf->patient_until)
		shelf->overdue = shelf->taken;
}

/* One that takes all the room and wants more goes to the back. */
static bool serve(struct rs_shelf *shelf)
{
	struct rs_shm_pair *pair;
	bool any = false;

	reclaim(shelf);
	lose_patience(shelf);
	for (int turns = RS_SHELF_SLOTS;
	     turns && (pair = rs_list_first(&shelf->waiting, struct rs_shm_pair, shelf_node)) &&
	     find(shelf, pair->shelf_need) != RS_SHELF_FULL;
	     turns--) {
		rs_list_remove(&pair->shelf_node);
		shelf->served = pair;
		pair->piece_bytes = 0;
		pair->path.events->room(&pair->path);
		any = true;
	}
	shelf->served = NULL;
	return any;
}

static bool poll_shelf(struct rs_probe *probe)
{
	struct rs_shelf *shelf = rs_container_of(probe, struct rs_shelf, probe);
	struct rs_shm *shm = shm_of(shelf);
	bool any = !rs_list_empty(&shelf->waiting) && serve(shelf);

	if (shelf->invites && shm->poller->spinning)
		rs_shm_show_feeding(shm, true);
	shelf->invites = false;
	if (rs_list_empty(&shelf->waiting))
		rs_list_remove(&probe->node);
	return any;
}

static uint64_t arm_shelf(struct rs_probe *probe)
{
	return rs_list_empty(&rs_container_of(probe, struct rs_shelf, probe)->waiting) ? RS_NEVER
										       : NAP;
}

/* A closed pair has no socket to tell of a death. */
static void look_for_the_dead(struct rs_shelf *shelf)
{
	for (unsigned int i = 0; i < shelf->lease_count; i++) {
		struct rs_shm_pair *pair = shelf->leases[i].pair;

		if (pair->closed && pair->pid && kill(pair->pid, 0) && errno == ESRCH)
			pair->peer_lost = true;
	}
}

/* An idle shelf gives its memory back. */
static void review(struct rs_timer *timer)
{
	struct rs_shelf *shelf = rs_container_of(timer, struct rs_shelf, review);
	struct rs_shm *shm = shm_of(shelf);

	look_for_the_dead(shelf);
	reclaim(shelf);
	if (shelf->used || shelf->taken) {
		shelf->used = false;
		rs_timer_hasten(shm->agenda, timer, REVIEW_PERIOD);
		return;
	}
	madvise(shelf->bytes, RS_SHELF_SIZE, MADV_REMOVE);
	rs_allowance_return(shm, RS_SHELF_SIZE);
	shelf->charged = false;
}

void rs_shelf_init(struct rs_shelf *shelf)
{
	*shelf = (struct rs_shelf){ .probe = { .poll = poll_shelf, .arm = arm_shelf } };
	rs_list_init(&shelf->waiting);
	rs_list_init(&shelf->probe.node);
	rs_timer_init(&shelf->review, review);
}

void rs_shelf_destroy(struct rs_shelf *shelf)
{
	rs_timer_set(shm_of(shelf)->agenda, &shelf->review, RS_NEVER);
	rs_list_remove(&shelf->probe.node);
	shelf->lease_count = 0;
	if (!shelf->bytes)
		return;
	munmap(shelf->bytes, RS_SHELF_SIZE);
	close(shelf->fd);
}
