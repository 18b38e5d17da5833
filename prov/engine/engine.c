/* engine.c: opening an engine, and passing it between the caller and the keeper. */
#include "engine/engine.h"

#include <errno.h>
#include <poll.h>

#include "base/log.h"
#include "engine/links.h"

/* While messages may come by a descriptor; and how much rarer after a poll that brought some. */
#define POLLS_PER_DATA_LOOK 4
#define ACTIVE_FACTOR 8

static uint64_t read_clock(struct rs_site *site)
{
	return rs_clock_now();
}

static void take_locals(struct rs_engine *engine)
{
	engine->site.locals = rs_registry_locals(engine->registry, &engine->site.local_count);
}

static void on_device(void *context, struct rs_device *device, enum rs_device_event event)
{
	struct rs_engine *engine = context;

	take_locals(engine);
	rs_status_device_changed(&engine->status, device, event);
	rs_site_device_changed(&engine->site, device, event);
}

static void on_registry(struct rs_watch *watch, uint32_t events)
{
	struct rs_engine *engine = rs_container_of(watch, struct rs_engine, registry_watch);

	rs_registry_update(engine->registry, on_device, engine);
	take_locals(engine);
	rs_links_follow_registry(engine);
}

static bool keeper_serves(const struct rs_engine *engine)
{
	return atomic_load_explicit(&engine->keeper.serving, memory_order_relaxed);
}

static void observe(struct rs_site *site, enum rs_incident incident, const struct rs_device *device,
		    const struct rs_channel *channel, const char *why)
{
	rs_status_observe(&rs_container_of(site, struct rs_engine, site)->status, incident, device,
			  channel, why);
}

static uint64_t away_for(const struct rs_status *status)
{
	const struct rs_engine *engine = rs_container_of(status, struct rs_engine, status);

	return keeper_serves(engine) && !engine->sleepers
		       ? rs_clock_now() - engine->keeper.serving_since
		       : 0;
}

static const struct rs_rdma_address *find_rdma(const struct rs_status *status,
					       const struct rs_ip *ip)
{
	const struct rs_engine *engine = rs_container_of(status, struct rs_engine, status);

	return rs_rdma_find_address(rs_registry_rdma(engine->registry), ip, 0);
}

static bool get_usage(const struct rs_status *status, size_t index, struct rs_verbs_usage *usage)
{
	const struct rs_engine *engine = rs_container_of(status, struct rs_engine, status);

	return engine->verbs && rs_verbs_get_usage(engine->verbs, index, usage);
}

static const struct rs_status_ops status_ops = { away_for, find_rdma, get_usage };

static void check_marks(const struct rs_site *site, const struct rs_interface_filter *marks,
			const char *setting)
{
	for (size_t i = 0; i < site->local_count; i++) {
		const struct rs_local *local = &site->locals[i];

		if (rs_interface_filter_allows(marks, local->device->name, &local->subnet.ip))
			return;
	}
	if (marks->count)
		rs_log_user("%s matches no usable address of this host: see `ripstop devices`",
			    setting);
}

static void check_interfaces(const struct rs_site *site)
{
	if (site->settings.iface.count && !site->local_count)
		rs_log_user("FI_RIPSTOP_IFACE allows no address of this host, so no other host can "
			    "be reached");
	check_marks(site, &site->settings.prefer, "FI_RIPSTOP_PREFER");
	check_marks(site, &site->settings.standby, "FI_RIPSTOP_STANDBY");
}

static int explain(int error)
{
	if (error == -EMFILE)
		rs_log_user(
			"cannot open a domain: the process is out of descriptors; raise ulimit -n");
	return error;
}

int rs_engine_open(struct rs_engine *engine, const struct rs_settings *settings,
		   bool serial_callers)
{
	int error;

	memset(engine, 0, sizeof(*engine));
	error = rs_poller_open(&engine->poller);
	if (error)
		return explain(error);
	engine->poller.spinning = true;
	error = rs_registry_open(settings, &engine->registry);
	if (error)
		goto close_poller;
	engine->registry_watch.fd = rs_registry_fd(engine->registry);
	engine->registry_watch.ready = on_registry;
	error = rs_poller_watch(&engine->poller, &engine->registry_watch, EPOLLIN);
	if (error)
		goto close_registry;
	rs_site_init(&engine->site, settings, read_clock);
	engine->site.shares_log = true;
	rs_crowd_init(&engine->crowd, &engine->site.shares_core);
	take_locals(engine);
	engine->pins = settings->paths;
	rs_links_follow_registry(engine);
	check_interfaces(&engine->site);
	rs_status_open(&engine->status, &engine->site, &engine->poller, &status_ops);
	engine->site.observe = observe;
	rs_lock_init(&engine->lock, serial_callers);
	rs_absence_init(&engine->absence, &engine->poller, &engine->keeper);
	error = rs_keeper_start(engine);
	if (!error)
		return 0;

	rs_lock_destroy(&engine->lock);
	rs_status_close(&engine->status);
	rs_links_close(engine);
	rs_site_destroy(&engine->site);
close_registry:
	rs_registry_close(engine->registry);
close_poller:
	rs_poller_close(&engine->poller);
	return explain(error);
}

void rs_engine_close(struct rs_engine *engine)
{
	rs_keeper_stop(&engine->keeper);
	rs_lock_destroy(&engine->lock);
	rs_status_close(&engine->status);
	rs_links_close(engine);
	rs_site_destroy(&engine->site);
	rs_registry_close(engine->registry);
	rs_poller_close(&engine->poller);
}

void rs_engine_lock(struct rs_engine *engine)
{
	rs_lock_acquire(&engine->lock);
	rs_arrears_settle(&engine->site.arrears);
	engine->site.agenda.now = rs_clock_now();
}

void rs_engine_unlock(struct rs_engine *engine)
{
	bool serves = keeper_serves(engine);

	rs_engine_settle(engine);
	/* It sleeps on what it knew of the timers and the probes. */
	if (serves)
		rs_keeper_summon(&engine->keeper);
	rs_lock_release(&engine->lock);
}

void rs_engine_enter_slowly(struct rs_engine *engine)
{
	rs_lock_enter_slowly(&engine->lock);
	if (!keeper_serves(engine))
		return;
	engine->site.agenda.now = rs_clock_now();
	/* A thread that sleeps on this engine counts on the keeper, whatever others do. */
	if (engine->sleepers)
		rs_keeper_summon(&engine->keeper);
	else
		rs_keeper_relieve(&engine->keeper);
}

bool rs_engine_look_around(struct rs_engine *engine)
{
	bool ready;

	atomic_store_explicit(&engine->due, false, memory_order_relaxed);
	atomic_store_explicit(&engine->site.paces,
			      atomic_load_explicit(&engine->brisk, memory_order_relaxed),
			      memory_order_relaxed);
	engine->site.agenda.now = rs_clock_now();
	/* Descriptors go first: what they bring may make a timeout needless. */
	ready = rs_poller_check(&engine->poller);
	rs_agenda_advance(&engine->site.agenda, engine->site.agenda.now);
	return ready;
}

bool rs_engine_finish_poll(struct rs_engine *engine, bool active)
{
	unsigned int period = engine->poller.data_watches ? POLLS_PER_DATA_LOOK : RS_POLLS_PER_LOOK;

	if (active)
		period *= ACTIVE_FACTOR;
	/* For a caller who works between polls a look costs little, and a missed one much. */
	if (engine->poller.data_watches &&
	    !atomic_load_explicit(&engine->brisk, memory_order_relaxed))
		period = 1;
	if (atomic_load_explicit(&engine->due, memory_order_relaxed) ||
	    !(engine->rounds & (period - 1)))
		active = rs_engine_look_around(engine);
	rs_arrears_settle(&engine->site.arrears);
	return active;
}

bool rs_engine_leave_round(struct rs_engine *engine, struct rs_lull *lull)
{
	if (!rs_lull_leaves_round(lull,
				  atomic_load_explicit(&engine->polls, memory_order_relaxed)) ||
	    !rs_site_paces(&engine->site))
		return false;
	rs_poller_flush(&engine->poller);
	rs_engine_settle(engine);
	return true;
}

void rs_engine_hand_over(struct rs_engine *engine)
{
	/* The polls so far may be this thread's own, which must not send the keeper away. */
	engine->keeper.polls_seen = atomic_load_explicit(&engine->polls, memory_order_relaxed);
	rs_keeper_summon(&engine->keeper);
}

void rs_engine_hand_over_until_woken(struct rs_engine *engine)
{
	engine->sleepers++;
	rs_engine_hand_over(engine);
}

void rs_engine_take_back(struct rs_engine *engine)
{
	if (!--engine->sleepers)
		rs_keeper_relieve(&engine->keeper);
}

void rs_engine_linger(struct rs_engine *engine, struct rs_hub *hub)
{
	struct pollfd events = { .fd = engine->poller.fd, .events = POLLIN };

	for (rs_engine_settle(engine); !rs_hub_closed(hub);) {
		bool active = rs_engine_look_around(engine);

		active |= rs_poller_probe(&engine->poller);
		rs_engine_settle(engine);
		if (active || rs_hub_closed(hub) || !rs_poller_arm(&engine->poller))
			continue;
		/* Another thread may take the event that ends the wait, so it is kept short. */
		rs_engine_unlock(engine);
		poll(&events, 1, 2);
		rs_engine_lock(engine);
	}
}
