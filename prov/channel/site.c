/* site.c: what all channels of an engine share, and how a change of a device reaches them. */
#include "channel/site.h"

#include <stdatomic.h>

#include "base/log.h"
#include "channel/park.h"
#include "channel/rail.h"

/* With the frame's headers, and the chunk's own. */
#define CHUNK_FOR(payload) ((payload) + RS_FRAME_LIMIT - RS_PAYLOAD_LIMIT + 64)
#define SPARE_CHUNK_BYTES (2 * RS_REPLAY_LIMIT)
/* An idle channel finds out what an outage did to its paths only with its next heartbeat. */
#define AFTERMATH (20 * RS_SECOND)
#define TOLD_AT_ONCE 16
#define TELLING_PERIOD (60 * RS_SECOND)

void rs_site_init(struct rs_site *site, const struct rs_settings *settings,
		  uint64_t (*clock)(struct rs_site *site))
{
	*site = (struct rs_site){ .clock = clock, .settings = *settings, .rank = RS_NO_RANK };
	rs_agenda_init(&site->agenda, clock(site));
	rs_list_init(&site->hubs);
	rs_park_init(site);
	rs_pool_init(&site->chunks[0], RS_STOCK_BLOCK, SPARE_CHUNK_BYTES);
	rs_pool_init(&site->chunks[1], CHUNK_FOR(RS_EAGER_LIMIT), SPARE_CHUNK_BYTES);
	rs_pool_init(&site->chunks[2], CHUNK_FOR(RS_PAYLOAD_LIMIT), SPARE_CHUNK_BYTES);
}

void rs_site_destroy(struct rs_site *site)
{
	rs_task_cancel(&site->park_task);
	rs_stock_destroy(&site->stock);
	for (size_t i = 0; i < rs_count_of(site->chunks); i++)
		rs_pool_destroy(&site->chunks[i]);
}

const struct rs_local *rs_site_find_local(const struct rs_site *site, const struct rs_ip *ip)
{
	for (size_t i = 0; i < site->local_count; i++) {
		if (rs_ip_equal(&site->locals[i].subnet.ip, ip))
			return &site->locals[i];
	}
	return NULL;
}

bool rs_site_is_ambiguous(const struct rs_site *site, const struct rs_device *device,
			  const struct rs_ip *ip)
{
	for (size_t i = 0; i < site->local_count; i++) {
		if (site->locals[i].device != device &&
		    rs_subnet_contains(&site->locals[i].subnet, ip))
			return true;
	}
	return false;
}

static struct rs_trouble *find_trouble(struct rs_site *site, const struct rs_device *device)
{
	for (size_t i = 0; i < rs_count_of(site->troubles); i++) {
		if (site->troubles[i].device == device->index)
			return &site->troubles[i];
	}
	return NULL;
}

static struct rs_trouble *oldest_trouble(struct rs_site *site)
{
	struct rs_trouble *oldest = site->troubles;

	for (size_t i = 1; i < rs_count_of(site->troubles); i++) {
		if (site->troubles[i].ended < oldest->ended)
			oldest = &site->troubles[i];
	}
	return oldest;
}

/* An MPI opens two domains, and the user needs to hear of a fault only once. */
static bool is_news(const struct rs_site *site, const struct rs_device *device, bool failed)
{
	static atomic_uint last_told[64];
	unsigned int news = device->index << 1 | failed;

	return !site->shares_log ||
	       atomic_exchange(&last_told[device->index % rs_count_of(last_told)], news) != news;
}

/* On a network that loses packets, thousands of ranks would fill the job's output. */
static bool may_tell(struct rs_site *site)
{
	uint64_t now = site->agenda.now;

	if (site->told_until >= now + TOLD_AT_ONCE * TELLING_PERIOD)
		return false;
	site->told_until = rs_max(site->told_until, now) + TELLING_PERIOD;
	return true;
}

void rs_site_tell_failure(struct rs_site *site, const struct rs_device *device, uint64_t born,
			  const char *why)
{
	struct rs_trouble *trouble = find_trouble(site, device);
	uint64_t now = site->agenda.now;

	if (!trouble)
		trouble = oldest_trouble(site);
	else if (device->up && born < trouble->began && now - trouble->ended < AFTERMATH)
		return;
	if (trouble->ended == RS_NEVER)
		return;
	*trouble = (struct rs_trouble){ device->index, now, RS_NEVER, may_tell(site) };
	if (trouble->told && is_news(site, device, true))
		rs_log_user(
			"%s: a path failed (%s); its traffic moves or waits while it is redialled",
			device->name, why);
}

void rs_site_tell_recovery(struct rs_site *site, const struct rs_device *device)
{
	struct rs_trouble *trouble = find_trouble(site, device);

	if (!trouble || trouble->ended != RS_NEVER)
		return;
	trouble->ended = site->agenda.now;
	if (trouble->told && is_news(site, device, false))
		rs_log_user("%s: paths work again", device->name);
	rs_site_observe(site, RS_INCIDENT_PATHS_BACK, device, NULL, NULL);
}

void rs_site_device_changed(struct rs_site *site, struct rs_device *device,
			    enum rs_device_event event)
{
	struct rs_trouble *trouble;

	rs_list_for_each(hub, &site->hubs, struct rs_hub, node) {
		rs_list_for_each(channel, &hub->channels, struct rs_channel, node)
			rs_rail_device_changed(channel, device, event);
	}
	if (event == RS_DEVICE_GONE && (trouble = find_trouble(site, device)))
		*trouble = (struct rs_trouble){ 0 };
}
