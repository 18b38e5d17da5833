/* poller.h: where events come from: descriptors in epoll, and memory or sockets polled directly. */
#ifndef RS_BASE_POLLER_H
#define RS_BASE_POLLER_H

#include <sys/epoll.h>

#include "base/list.h"

/*
 * A descriptor. Its memory must outlast the current call of rs_poller_check(), so its owner
 * frees it from a task. After rs_poller_watch() with no events, @ready is not called again.
 */
struct rs_watch {
	int fd;
	uint32_t events;
	void (*ready)(struct rs_watch *watch, uint32_t events);
};

/* Something that is cheap enough to look at on every poll. */
struct rs_probe {
	struct rs_list node;
	/*
	 * Returns whether anything happened. Where looking is dear it may skip a few polls. It may
	 * take itself, and no other, off the list.
	 */
	bool (*poll)(struct rs_probe *probe);
	/* The part of a poll that sends what was gathered. Optional. It stays on the list. */
	void (*flush)(struct rs_probe *probe);
	/*
	 * Makes sure that a descriptor reports whatever happens from now on. Returns for how many
	 * nanoseconds it is safe to sleep: 0 if there is work, RS_NEVER for no limit.
	 */
	uint64_t (*arm)(struct rs_probe *probe);
	bool patient; /* what it finds may wait for a few polls */
};

struct rs_poller {
	struct rs_list probes;
	unsigned int data_watches; /* watches on which messages arrive: they are checked often */
	bool spinning;		   /* whoever polls now will poll again at once */
	int fd;			   /* readable when a watch is ready */
};

int rs_poller_open(struct rs_poller *poller);
void rs_poller_close(struct rs_poller *poller);

/* Sets the level-triggered events of @watch, which starts with none. */
int rs_poller_watch(struct rs_poller *poller, struct rs_watch *watch, uint32_t events);

/* Runs the watches that are ready, without waiting. Returns whether there were any. */
bool rs_poller_check(struct rs_poller *poller);

/* Arms every probe, and returns the shortest of their limits. */
uint64_t rs_poller_arm(struct rs_poller *poller);

static inline bool rs_poller_probe(struct rs_poller *poller)
{
	bool active = false;

	for (struct rs_list *node = poller->probes.next; node != &poller->probes;) {
		struct rs_probe *probe = rs_container_of(node, struct rs_probe, node);

		node = node->next;
		active |= probe->poll(probe);
	}
	return active;
}

static inline void rs_poller_flush(struct rs_poller *poller)
{
	rs_list_for_each(probe, &poller->probes, struct rs_probe, node) {
		if (probe->flush)
			probe->flush(probe);
	}
}

/* For a caller who reads a ring, and so has one probe that is patient. */
static inline bool rs_poller_has_work_in_hand(const struct rs_poller *poller)
{
	if (rs_likely(!rs_list_has_several(&poller->probes)))
		return false;
	rs_list_for_each(probe, &poller->probes, struct rs_probe, node) {
		if (!probe->patient)
			return true;
	}
	return false;
}

static inline void rs_poller_add_probe(struct rs_poller *poller, struct rs_probe *probe)
{
	if (!rs_list_linked(&probe->node))
		rs_list_append(&poller->probes, &probe->node);
}

#endif
