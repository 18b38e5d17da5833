/* pause.c: leaving a ring unread for a moment, when there is no memory for its next frame. */
#include "link/shm/pair.h"

#define PAUSE (2 * RS_MILLISECOND)

/* A paused reader looks here, which costs the others no test. It is never written. */
static alignas(RS_CACHE_LINE) char empty_ring[RS_RING_SIZE];

void rs_shm_put_back(struct rs_path *path, size_t length)
{
	struct rs_shm_pair *pair = rs_shm_pair_of(path);

	rs_ring_step_back(&pair->rings.reader, length);
	if (pair->closed)
		return;
	pair->rings.reader.bytes = empty_ring;
	rs_list_append(&pair->shm->paused, &pair->paused_node);
	rs_timer_hasten(pair->shm->agenda, &pair->shm->resumption, PAUSE);
}

void rs_shm_resume(struct rs_timer *timer)
{
	struct rs_shm *shm = rs_container_of(timer, struct rs_shm, resumption);
	struct rs_shm_pair *pair;
	struct rs_list due;

	rs_list_init(&due);
	rs_list_move_all(&due, &shm->paused);
	while ((pair = rs_list_first(&due, struct rs_shm_pair, paused_node))) {
		rs_list_remove(&pair->paused_node);
		pair->rings.reader.bytes = pair->segment->rings[pair->in - pair->segment->ways];
		rs_shm_activate(pair);
		if (pair->peer_lost)
			rs_shm_lose_peer(pair);
	}
}
