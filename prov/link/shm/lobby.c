/* lobby.c: bounding the callers that have yet to send their setup, in number and in time. */
#include "link/shm/pair.h"

#define STRANGER_LIMIT 64
#define PATIENCE (20 * RS_SECOND)
/* Among many ranks on a core, a true peer may wait so long for its next turn. */
#define PATIENCE_WHEN_FULL (300 * RS_MILLISECOND)

/* Its setup may only be waiting its turn. */
static void give_a_last_chance(struct rs_shm_pair *pair)
{
	pair->watch.ready(&pair->watch, EPOLLIN);
	if (!pair->closed && !pair->peer_bell)
		rs_shm_close(&pair->path, false);
}

static struct rs_shm_pair *oldest_in(const struct rs_shm *shm)
{
	return rs_list_first(&shm->lobby, struct rs_shm_pair, node);
}

static void clear_out(struct rs_timer *timer)
{
	struct rs_shm *shm = rs_container_of(timer, struct rs_shm, lobby_review);
	struct rs_shm_pair *oldest;

	while ((oldest = oldest_in(shm)) && oldest->seated_at + PATIENCE <= shm->agenda->now)
		give_a_last_chance(oldest);
	if (oldest)
		rs_timer_set(shm->agenda, timer, oldest->seated_at + PATIENCE);
}

static bool make_room(struct rs_acceptor *acceptor)
{
	struct rs_shm *shm = rs_container_of(acceptor, struct rs_shm, acceptor);
	size_t count = 0;

	rs_list_for_each(pair, &shm->lobby, struct rs_shm_pair, node)
		count++;
	if (count < STRANGER_LIMIT)
		return true;
	if (oldest_in(shm)->seated_at + PATIENCE_WHEN_FULL > shm->agenda->now)
		return false;
	give_a_last_chance(oldest_in(shm));
	return true;
}

void rs_lobby_init(struct rs_shm *shm)
{
	shm->acceptor.make_room = make_room;
	rs_list_init(&shm->lobby);
	rs_timer_init(&shm->lobby_review, clear_out);
}

void rs_lobby_destroy(struct rs_shm *shm)
{
	rs_list_for_each_safe(pair, &shm->lobby, struct rs_shm_pair, node)
		rs_shm_close(&pair->path, false);
	rs_timer_set(shm->agenda, &shm->lobby_review, RS_NEVER);
}

void rs_lobby_seat(struct rs_shm_pair *pair)
{
	struct rs_shm *shm = pair->shm;

	pair->seated_at = shm->agenda->now;
	rs_list_unlink(&pair->node);
	rs_list_append(&shm->lobby, &pair->node);
	rs_timer_hasten(shm->agenda, &shm->lobby_review, PATIENCE);
}

void rs_lobby_leave(struct rs_shm_pair *pair)
{
	rs_list_unlink(&pair->node);
	rs_list_append(&pair->shm->groups[pair->group], &pair->node);
}
