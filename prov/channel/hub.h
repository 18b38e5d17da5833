/* hub.h: one endpoint as the network sees it: its identity, its links and its channels. */
#ifndef RS_CHANNEL_HUB_H
#define RS_CHANNEL_HUB_H

#include <rdma/fi_ext_ripstop.h>

#include "base/table.h"
#include "channel/choice.h"
#include "channel/credit.h"
#include "channel/lending.h"
#include "channel/name.h"
#include "channel/site.h"
#include "channel/wire.h"

struct rs_channel;
struct rs_hub;
struct rs_knock;

enum rs_hub_kind {
	RS_HUB_PRIVATE,	  /* opens channels with callers who hold its secret */
	RS_HUB_SERVICE,	  /* and with those who know only its address */
	RS_HUB_CONNECTED, /* has the one channel that a connect or an accept gives it */
	RS_HUB_PASSIVE,	  /* has no channel, and takes requests to connect */
};

struct rs_hub_attr {
	enum rs_hub_kind kind;
	uint8_t seed[32]; /* random: the secret and every nonce come from it */
	struct rs_auth_key auth_key;
};

/* None is raised inside a call from above, but for @opened of a channel to the hub itself. */
struct rs_hub_events {
	/* A caller wants a channel: returns one fresh from rs_channel_init(), or NULL. */
	struct rs_channel *(*make_channel)(struct rs_hub *hub);
	/* The peer's identity and addresses are known, and frames flow. */
	void (*opened)(struct rs_channel *channel);
	/* Whether there is memory for new work, if need be by freeing what is only kept. */
	bool (*has_memory)(struct rs_channel *channel);
	/* The peer's addresses have changed. */
	void (*readdressed)(struct rs_channel *channel);
	/* An operation's frame, once and in order. @reader starts at its head, of type @type. */
	void (*frame)(struct rs_channel *channel, uint8_t type, struct rs_reader reader);
	/* Room or credit may have returned. */
	void (*room)(struct rs_channel *channel);
	/* Whether nothing above waits to use it, so that it may retire. */
	bool (*idle)(struct rs_channel *channel);
	/* The last event. Its transfers have finished, and its memory is the owner's again. */
	void (*ended)(struct rs_channel *channel);
	/* A passive hub's only event: answer it, now or later, as knock.h says. */
	void (*knocked)(struct rs_hub *hub, struct rs_knock *knock);
};

struct rs_hub {
	struct rs_site *site;
	const struct rs_hub_events *events;
	struct rs_budget budgets[RS_BUDGET_COUNT];
	struct rs_table transfers;
	uint64_t last_transfer_id;

	struct rs_list node; /* in the site */
	enum rs_hub_kind kind;
	bool started, closing;
	uint8_t secret[16];
	struct rs_identity identity;
	struct rs_auth_key auth_key;
	uint8_t seed[32];
	uint64_t draws;
	uint64_t peer_timeout; /* from the settings, or rs_hub_set_peer_timeout() */

	struct rs_link *links[RS_LINK_COUNT];
	struct rs_ip bound; /* unspecified, or the one address that it may use */
	uint16_t port;
	uint8_t traffic_class;
	bool rdma_expected;	/* the host has RDMA, and the settings allow it */
	char rdma_trouble[320]; /* why none of it can be used; empty if some can */

	struct rs_list channels;
	size_t channel_count;
	struct rs_table by_id, by_identity;
	struct rs_list callers; /* handshakes that others began, oldest first */
	size_t caller_count;
	struct rs_list knocks;
	size_t redials;	      /* calls under way for channels that have a working path */
	uint64_t quiet_until; /* of the log of callers who were turned away */
	uint64_t junk_quiet_until, version_quiet_until;
	struct rs_lending lending;
	struct rs_choice choice;
};

/*
 * Where ranks take turns on a core, a transfer's time is mostly other ranks' and says nothing.
 * What counts there is turns, and pieces that are pulled take one more than the other ways.
 */
static inline bool rs_hub_cannot_time(const struct rs_hub *hub)
{
	return hub->choice.setting == RS_DIRECT_IF_FASTER && rs_site_shares_core(hub->site);
}

void rs_hub_init(struct rs_hub *hub, struct rs_site *site, const struct rs_hub_attr *attr,
		 const struct rs_hub_events *events);

/*
 * The hub owns @link from now on. Whoever adds one that spans hosts sets @bound and @port, and
 * whoever adds one to a hub that has started starts it.
 */
void rs_hub_add_link(struct rs_hub *hub, struct rs_link *link);

/* Destroys the links of a hub that was never started, so that others can be added. */
void rs_hub_drop_links(struct rs_hub *hub);

/* Starts to take calls. */
int rs_hub_start(struct rs_hub *hub);

/* It holds for the channels that are open too. */
void rs_hub_set_peer_timeout(struct rs_hub *hub, uint64_t timeout);

/* Its name, with its secret and its best addresses. */
void rs_hub_name(const struct rs_hub *hub, struct rs_name *name);

/* Closes every channel in order and takes no new one. Run the engine until rs_hub_closed(). */
void rs_hub_close(struct rs_hub *hub);
bool rs_hub_closed(struct rs_hub *hub);

/* Only once it is closed, or if it was never started. */
void rs_hub_destroy(struct rs_hub *hub);

/* A channel to that endpoint which is not closing, or NULL. */
struct rs_channel *rs_hub_find(struct rs_hub *hub, const struct rs_identity *identity);

/* For the rest of this folder. */
struct rs_channel *rs_hub_find_id(struct rs_hub *hub, const struct rs_channel_id *id);
void rs_hub_draw(struct rs_hub *hub, void *bytes, size_t size);
/* True at most once in each @period, for the kind of line that *@quiet_until is kept for. */
bool rs_hub_may_log(const struct rs_hub *hub, uint64_t *quiet_until, uint64_t period);
bool rs_hub_may_use(const struct rs_hub *hub, const struct rs_local *local);
bool rs_hub_may_carry(const struct rs_hub *hub, const struct rs_link *link);
/* The links that span hosts, may carry data and work on @device, or on some if that is NULL. */
unsigned int rs_hub_far_links(const struct rs_hub *hub, const struct rs_device *device);
bool rs_hub_has_address(const struct rs_hub *hub, const struct rs_ip *ip);
size_t rs_hub_contacts(const struct rs_hub *hub, struct rs_wire_contact contacts[RS_CONTACT_LIMIT]);

#endif
