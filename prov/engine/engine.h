/* engine.h: what moves a domain's work forward, under one lock, whoever runs it. */
#ifndef RS_ENGINE_ENGINE_H
#define RS_ENGINE_ENGINE_H

#include "base/poller.h"
#include "channel/hub.h"
#include "engine/absence.h"
#include "engine/crowd.h"
#include "engine/keeper.h"
#include "engine/lock.h"
#include "engine/lull.h"
#include "status/status.h"

/* A system call on each poll would slow down the paths that are polled directly. */
#define RS_POLLS_PER_LOOK 1024
#define RS_SHORTCUT_LIMIT 8
/* There a round mostly takes in messages that have come before their receives. */
#define RS_SHORTCUT_LIMIT_IN_A_CROWD 32

struct rs_engine {
	struct rs_lock lock;
	atomic_uint polls; /* by the caller: the keeper watches it move */
	atomic_bool due;   /* the keeper asks the caller to look at the clock and the descriptors */
	atomic_bool brisk; /* it polled often in the last period */
	unsigned int rounds;   /* the polls that took no shortcut */
	int shortcuts;	       /* that may yet be taken before the next round */
	unsigned int sleepers; /* threads that have handed over, and wait to be woken */
	struct rs_crowd crowd;
	struct rs_poller poller;
	struct rs_site site;
	struct rs_keeper keeper;
	struct rs_absence absence;
	struct rs_registry *registry;
	struct rs_watch registry_watch;
	struct rs_verbs_shared *verbs; /* NULL until there is an RDMA device */
	struct rs_pins pins;	       /* as the user wrote them */
	struct rs_status status;
};

/* Starts its keeper too. @serial_callers: the program makes one data call at a time. */
int rs_engine_open(struct rs_engine *engine, const struct rs_settings *settings,
		   bool serial_callers);

/* Without the lock, once its hubs are destroyed. */
void rs_engine_close(struct rs_engine *engine);

/* The lock, for control calls, which any thread may make at any time. It does not nest. */
void rs_engine_lock(struct rs_engine *engine);
void rs_engine_unlock(struct rs_engine *engine);

void rs_engine_enter_slowly(struct rs_engine *engine);

/* The same lock, for data calls: posts, and reads of queues and counters. */
RS_INLINE void rs_engine_enter(struct rs_engine *engine)
{
	if (!rs_lock_try_enter(&engine->lock))
		rs_engine_enter_slowly(engine);
}

RS_INLINE void rs_engine_settle(struct rs_engine *engine)
{
	if (rs_unlikely(rs_agenda_has_tasks(&engine->site.agenda)))
		rs_agenda_run_tasks(&engine->site.agenda);
}

RS_INLINE void rs_engine_leave(struct rs_engine *engine)
{
	rs_engine_settle(engine);
	rs_lock_leave(&engine->lock);
}

/* Under the lock: the caller is about to send @length bytes. */
RS_INLINE void rs_engine_note_send(struct rs_engine *engine, size_t length)
{
	if (rs_unlikely(length >= RS_LONG_TRANSFER))
		rs_absence_stop_alarm(&engine->absence);
}

/* Under the lock: the caller has posted an operation on @length bytes. */
RS_INLINE void rs_engine_note_post(struct rs_engine *engine, size_t length)
{
	if (rs_unlikely(length >= RS_LONG_TRANSFER))
		rs_absence_note_post(&engine->absence);
}

/* Under the lock: runs the descriptors and the timers. Returns whether a descriptor was ready. */
bool rs_engine_look_around(struct rs_engine *engine);

/* After a poll that was @active or not: does that if it is time to, and settles the arrears. */
bool rs_engine_finish_poll(struct rs_engine *engine, bool active);

RS_INLINE void rs_engine_count_poll(struct rs_engine *engine)
{
	atomic_store_explicit(&engine->polls,
			      atomic_load_explicit(&engine->polls, memory_order_relaxed) + 1,
			      memory_order_relaxed);
}

/* Under the lock: one round of progress. It leaves no task. Returns whether a link had work. */
RS_INLINE bool rs_engine_progress(struct rs_engine *engine)
{
	bool active = rs_poller_probe(&engine->poller);

	rs_engine_count_poll(engine);
	engine->shortcuts = rs_site_shares_core(&engine->site) ? RS_SHORTCUT_LIMIT_IN_A_CROWD
							       : RS_SHORTCUT_LIMIT;
	engine->rounds++;
	if (rs_unlikely(atomic_load_explicit(&engine->due, memory_order_relaxed) ||
			!(engine->rounds % RS_POLLS_PER_LOOK) || engine->poller.data_watches ||
			engine->site.arrears.count))
		active |= rs_engine_finish_poll(engine, active);
	rs_engine_settle(engine);
	return active;
}

RS_INLINE bool rs_engine_owes_a_round(const struct rs_engine *engine)
{
	return engine->shortcuts <= 0;
}

/*
 * Under the lock, in place of a round, for a caller who has entries to read already: messages that
 * it took in now would come before their receives. What was gathered goes, unless the caller
 * @may_send_more. Returns false, with nothing done, after several such in a row, or if an
 * acknowledgement might spare several copies.
 */
RS_INLINE bool rs_engine_try_to_skip_round(struct rs_engine *engine, bool may_send_more)
{
	if (rs_engine_owes_a_round(engine) || engine->site.arrears.count > 1 ||
	    !rs_site_paces(&engine->site))
		return false;
	engine->shortcuts--;
	rs_engine_count_poll(engine);
	if (!may_send_more)
		rs_poller_flush(&engine->poller);
	if (rs_unlikely(engine->site.arrears.count))
		rs_arrears_settle(&engine->site.arrears);
	rs_engine_settle(engine);
	return true;
}

bool rs_engine_leave_round(struct rs_engine *engine, struct rs_lull *lull);

/*
 * Under the lock, in place of a round, for a brisk caller whose queue is empty and in a @lull. What
 * was gathered goes. Where it returns false, the round must follow.
 */
RS_INLINE bool rs_engine_try_to_leave_round(struct rs_engine *engine, struct rs_lull *lull)
{
	return rs_unlikely(rs_lull_note_read(lull)) && rs_engine_leave_round(engine, lull);
}

/*
 * Under the lock: whether reading one ring may stand in for a round of progress. Not for long, and
 * not while a link has work in hand.
 */
RS_INLINE bool rs_engine_allows_shortcut(const struct rs_engine *engine)
{
	return !rs_engine_owes_a_round(engine) && !rs_poller_has_work_in_hand(&engine->poller);
}

RS_INLINE void rs_engine_count_shortcut(struct rs_engine *engine)
{
	engine->shortcuts--;
	rs_engine_count_poll(engine);
	rs_crowd_note_poll(&engine->crowd, true);
}

/*
 * Under the lock, by a thread that is about to sleep: the keeper takes over at once, not after a
 * few milliseconds, and runs the engine until the next data call.
 */
void rs_engine_hand_over(struct rs_engine *engine);

/* The same, and data calls of other threads do not end it. Both are made under the lock. */
void rs_engine_hand_over_until_woken(struct rs_engine *engine);
void rs_engine_take_back(struct rs_engine *engine);

/* Where and how a hub is to listen. */
struct rs_listen {
	struct rs_ip ip; /* unspecified: every address that the settings allow */
	uint16_t port;	 /* 0: any that they allow */
	uint32_t tclass; /* libfabric's */
};

/* Fills in the attributes of a new hub. An empty @auth_key means the one in the settings. */
void rs_engine_hub_attr(struct rs_engine *engine, enum rs_hub_kind kind,
			const struct rs_auth_key *auth_key, struct rs_hub_attr *attr);

/*
 * Under the lock: gives a hub that is not yet started its links, in place of any that it has, so
 * that it has a name. Returns -FI_EADDRINUSE and the like, and then leaves it with no link.
 */
int rs_engine_give_links(struct rs_engine *engine, struct rs_hub *hub,
			 const struct rs_listen *listen);

/* Under rs_engine_lock(), which it lets go of while it waits: returns once rs_hub_closed(). */
void rs_engine_linger(struct rs_engine *engine, struct rs_hub *hub);

#endif
