/* fallback.c: finding the reason, at this end, at the peer's, or on the way. */
#include "channel/fallback.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/log.h"
#include "channel/rail.h"

static atomic_bool told;

static unsigned int rdma_links(const struct rs_hub *hub)
{
	unsigned int links = 0;

	for (int id = 0; id < RS_LINK_COUNT; id++)
		links |= (hub->links[id] && hub->links[id]->ops->needs_rdma) << id;
	return links;
}

static bool peer_offers(const struct rs_channel *channel, unsigned int links)
{
	for (size_t i = 0; i < channel->contact_count; i++) {
		if (channel->contacts[i].links & links)
			return true;
	}
	return false;
}

/* One call that gets no answer may mean only that the peer was busy. */
static bool has_failed(const struct rs_rail *rail)
{
	return rail->error && rail->error != EAGAIN && rail->failures > (rail->error == ETIMEDOUT);
}

/* NULL while RDMA may yet work. */
static const char *find_reason(const struct rs_channel *channel, char *text, size_t size)
{
	const char *reason = "no RDMA port here is paired with one of the peer's";
	char address[RS_IP_TEXT_SIZE];

	if (channel->hub->rdma_trouble[0])
		return channel->hub->rdma_trouble;
	if (!peer_offers(channel, rdma_links(channel->hub)))
		return "the peer offers no RDMA";
	rs_list_for_each(rail, &channel->rails, struct rs_rail, node) {
		if (!rail->wanted || !rail->link->ops->needs_rdma)
			continue;
		if (!has_failed(rail))
			return NULL;
		snprintf(text, size, "an RDMA call to %s failed: %s",
			 rs_ip_format(&rail->remote, address), rs_rail_result(rail));
		reason = text;
	}
	return reason;
}

void rs_fallback_review(const struct rs_channel *channel)
{
	const struct rs_rail *rail = channel->primary->rail;
	char text[160], peer[RS_NAME_TEXT_SIZE];
	const char *reason;

	/* The loss of an RDMA path is told as any other, and within a host none is expected. */
	if (!channel->hub->rdma_expected || !rail || channel->state != RS_CHANNEL_OPEN ||
	    (channel->counts.links & rdma_links(channel->hub)) ||
	    rs_hub_has_address(channel->hub, &rail->remote) || atomic_load(&told))
		return;
	reason = find_reason(channel, text, sizeof(text));
	if (!reason || atomic_exchange(&told, true))
		return;
	rs_log_user("this host has RDMA, but peer %s is reached by TCP: %s; `ripstop devices` "
		    "shows each port",
		    rs_channel_describe(channel, peer), reason);
}
