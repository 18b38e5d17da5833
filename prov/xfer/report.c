/* report.c: the line's fields. Scripts read them, so a new one goes at the end. */
#include "xfer/report.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/log.h"

void rs_report_peer(const struct rs_peer *peer)
{
	const struct rs_channel *channel = &peer->channel;
	char links[32] = "";

	for (int id = 0; id < RS_LINK_COUNT; id++) {
		size_t used = strlen(links);

		if (channel->counts.links & (1U << id))
			snprintf(links + used, sizeof(links) - used, "%s%s", used ? "," : "",
				 rs_link_name(id));
	}
	rs_log_user("peer %08x: links=%s sent=%" PRIu64 " received=%" PRIu64 " messages=%" PRIu64
		    " rma=%" PRIu64 " atomics=%" PRIu64 " failovers=%" PRIu64,
		    rs_identity_short(&channel->identity), links, peer->counts.sent,
		    peer->counts.received, peer->counts.messages, peer->counts.rma,
		    peer->counts.atomics, channel->counts.failovers);
}
