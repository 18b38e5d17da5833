/*
 * observer.h: the owner of one path of a real link, which holds the link to link.h.
 *
 * What a target sends well formed must arrive whole and in order. After the first bytes that are
 * not, anything may arrive, but only within its buffer.
 */
#ifndef FUZZ_OBSERVER_H
#define FUZZ_OBSERVER_H

#include "base/agenda.h"
#include "base/poller.h"
#include "link/link.h"
#include "loan.h"

/* A frame, or a piece if it has a sink. */
struct observer_item {
	struct rs_piece piece;
	uint8_t first; /* its bytes count up from this */
};

struct observer {
	struct rs_poller poller;
	struct rs_agenda agenda;
	uint64_t polls;
	struct rs_path *path; /* NULL before it is adopted, and once it is closed */
};

extern struct observer observer;

void observer_open(void);
void observer_adopt(struct rs_link *link, struct rs_path *path);

/* Chooses the next item, and returns its bytes. A piece has at most @piece_limit of them. */
const uint8_t *observer_expect(struct observer_item *item, size_t frame_limit, size_t piece_limit);
void observer_expect_anything(void);

/* Polls until nothing more happens. */
void observer_poll(void);

/* Something that an owner does: it sends, takes a buffer back, or closes. */
void observer_act(void);

/* Checks that all that was expected has come, and destroys @link. */
void observer_close(struct rs_link *link);

#endif
