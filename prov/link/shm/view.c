/*
 * view.c: a reader's mapping of a peer's shelf.
 *
 * An idle peer is to take little memory, and page tables count. The kernel frees one only with the
 * last mapping that it serves. So each view lies apart, and is mapped anew once it is idle.
 */
#include <sys/mman.h>

#include "link/shm/pair.h"

/* What one table of small pages spans. */
#define SPAN ((uintptr_t)2 << 20)
#define REVIEW_PERIOD (500 * RS_MILLISECOND)
#define IDLE_REVIEWS 2

/* The guard page is far from other mappings. */
static const char *map_view(struct rs_shm_pair *pair)
{
	struct rs_shm *shm = pair->shm;
	struct rs_share_mark mark = pair->in->shelf;
	uintptr_t near = ((uintptr_t)shm->guard / SPAN - 1 - shm->views_made++) * SPAN;

	return rs_share_view(pair->pid, &mark, RS_SHELF_SIZE, near);
}

RS_WARM bool rs_view_open(struct rs_shm_pair *pair)
{
	if (pair->view_tried || !atomic_load_explicit(&pair->in->has_shelf, memory_order_acquire))
		return pair->view;
	pair->view_tried = true;
	pair->view = map_view(pair);
	atomic_store_explicit(&pair->in->sees_shelf, !!pair->view, memory_order_relaxed);
	return pair->view;
}

RS_WARM const char *rs_view_use(struct rs_shm_pair *pair)
{
	if (!pair->view_reviews)
		rs_timer_hasten(pair->shm->agenda, &pair->shm->view_review, REVIEW_PERIOD);
	pair->view_reviews = IDLE_REVIEWS;
	return pair->view;
}

void rs_view_close(struct rs_shm_pair *pair)
{
	if (pair->view)
		munmap((void *)pair->view, RS_SHELF_SIZE);
}

/* The writer counts on a view, so the old one stays if there can be no other. */
static void renew(struct rs_shm_pair *pair)
{
	const char *fresh = pair->view ? map_view(pair) : NULL;

	if (!fresh)
		return;
	rs_view_close(pair);
	pair->view = fresh;
}

void rs_view_review(struct rs_timer *timer)
{
	struct rs_shm *shm = rs_container_of(timer, struct rs_shm, view_review);

	for (int i = 0; i < RS_SHM_GROUPS; i++) {
		rs_list_for_each(pair, &shm->groups[i], struct rs_shm_pair, node) {
			if (pair->view_reviews && !--pair->view_reviews)
				renew(pair);
			if (pair->view_reviews)
				rs_timer_hasten(shm->agenda, timer, REVIEW_PERIOD);
		}
	}
}
