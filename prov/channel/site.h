/* site.h: the world as the channels of one engine see it: time, settings and local addresses. */
#ifndef RS_CHANNEL_SITE_H
#define RS_CHANNEL_SITE_H

#include <stdatomic.h>

#include "base/agenda.h"
#include "base/pool.h"
#include "base/settings.h"
#include "base/stock.h"
#include "channel/arrears.h"
#include "device/registry.h"

/* An interface's last failure. */
struct rs_trouble {
	unsigned int device; /* its index; 0 for a free entry */
	uint64_t began;
	uint64_t ended; /* RS_NEVER while it lasts */
	bool told;
};

#define RS_DRAIN_LIMIT 16
#define RS_NO_RANK UINT32_MAX

struct rs_channel;

enum rs_incident {
	RS_INCIDENT_PATH_FAILED,
	RS_INCIDENT_PATHS_BACK,
	RS_INCIDENT_PEER_LOST, /* its channel has ended, for whatever cause */
};

/* How many of the descriptors that the process may have are in use. */
enum rs_crowding {
	RS_ROOMY,
	RS_CROWDED, /* three quarters */
	RS_FULL,    /* seven eighths: the rest are for the program, and for calls that come in */
};

struct rs_site {
	struct rs_agenda agenda;
	struct rs_list hubs;
	const struct rs_local *locals; /* best first */
	size_t local_count;
	/* The exact time, for measuring. The agenda's time may lag by a few milliseconds. */
	uint64_t (*clock)(struct rs_site *site);
	struct rs_pool chunks[3]; /* for replay buffers, smallest first */
	struct rs_stock stock;
	/* Messages may be left in their links for now, since the caller is quick to take them. */
	atomic_bool paces;
	atomic_bool shares_core; /* other threads wait for its processor, so peers may too */
	uint64_t asked_at;	 /* a peer last waited for an answer that takes no receive; or 0 */
	struct rs_arrears arrears;
	struct rs_settings settings;

	/* park.c */
	enum rs_crowding (*crowding)(struct rs_site *site); /* optional */
	struct rs_list
		parkable; /* channels that have lanes between hosts, least lately used first */
	size_t far_paths; /* lanes and calls on rails */
	uint64_t full_at;
	uint64_t spare_at; /* when a call may next go beyond the limit */
	struct rs_task park_task;
	bool told_of_crowding;

	size_t ticking; /* channels that are watched */
	struct rs_ip last_opened_on;
	uint32_t rank; /* as the launcher tells it */
	/* Optional. Any of the last three may be NULL. */
	void (*observe)(struct rs_site *site, enum rs_incident incident,
			const struct rs_device *device, const struct rs_channel *channel,
			const char *why);
	struct rs_trouble troubles[8];
	uint64_t told_until; /* each failure that is told puts it off */
	bool shares_log;     /* with the other sites of its process, which see the same faults */
	char drained[RS_DRAIN_LIMIT][IF_NAMESIZE]; /* empty where an entry is free */
};

void rs_site_init(struct rs_site *site, const struct rs_settings *settings,
		  uint64_t (*clock)(struct rs_site *site));

/* Its hubs are all destroyed. */
void rs_site_destroy(struct rs_site *site);

/*
 * One line for each interface that fails and each that returns, however many peers it has. The
 * path that failed was opened at @born.
 */
void rs_site_tell_failure(struct rs_site *site, const struct rs_device *device, uint64_t born,
			  const char *why);
void rs_site_tell_recovery(struct rs_site *site, const struct rs_device *device);

static inline void rs_site_observe(struct rs_site *site, enum rs_incident incident,
				   const struct rs_device *device, const struct rs_channel *channel,
				   const char *why)
{
	if (site->observe)
		site->observe(site, incident, device, channel, why);
}

static inline bool rs_site_paces(const struct rs_site *site)
{
	return atomic_load_explicit(&site->paces, memory_order_relaxed);
}

static inline void rs_site_note_question(struct rs_site *site)
{
	site->asked_at = site->agenda.now;
}

/* A peer that has waited for an answer is taken to do so again for a second. */
static inline bool rs_site_was_asked_lately(const struct rs_site *site)
{
	return site->asked_at && site->agenda.now < site->asked_at + RS_SECOND;
}

static inline bool rs_site_shares_core(const struct rs_site *site)
{
	return atomic_load_explicit(&site->shares_core, memory_order_relaxed);
}

/* The local address @ip, or NULL. */
const struct rs_local *rs_site_find_local(const struct rs_site *site, const struct rs_ip *ip);

/* Whether @ip is in the subnet of another interface than @device, where the routes may lead. */
bool rs_site_is_ambiguous(const struct rs_site *site, const struct rs_device *device,
			  const struct rs_ip *ip);

/*
 * Moves all traffic off the interface of that name, which need not exist, or lets it return.
 * Returns false if too many are drained.
 */
bool rs_site_drain(struct rs_site *site, const char *interface, bool drained);
bool rs_site_is_drained(const struct rs_site *site, const char *name);

/* Worst last. */
enum rs_drain_state {
	RS_DRAIN_QUIET,	   /* no path uses it, and no parked peer needs it */
	RS_DRAIN_BUSY,	   /* some do, and will be closed */
	RS_DRAIN_ONLY_WAY, /* some peer has no other rail that works or is being tried */
};

enum rs_drain_state rs_site_drain_state(const struct rs_site *site, const char *interface);

/* Tells the channels of a change, once @locals and @local_count show it. */
void rs_site_device_changed(struct rs_site *site, struct rs_device *device,
			    enum rs_device_event event);

#endif
