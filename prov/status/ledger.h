/* ledger.h: an engine's traffic in all and by interface, in counts that outlast its peers. */
#ifndef RS_STATUS_LEDGER_H
#define RS_STATUS_LEDGER_H

#include "channel/rail.h"
#include "xfer/peer.h"

struct rs_ledger_interface {
	char name[IF_NAMESIZE];
	uint64_t sent, received;
	uint32_t active, standby, down; /* paths */
};

/* All zero at first. */
struct rs_ledger {
	struct rs_peer_counts all;
	uint64_t shm_sent, shm_received;
	uint64_t failovers, replayed, dead_peers;
	size_t interface_count;
	struct rs_ledger_interface interfaces[64];
};

/* Finds the entry, or adds it. NULL if there is no room. */
struct rs_ledger_interface *rs_ledger_interface(struct rs_ledger *ledger, const char *name);

void rs_ledger_add(struct rs_ledger *ledger, const struct rs_peer *peer);

/* As many paths as a channel can have. */
struct rs_paths {
	size_t count;
	struct rs_path_status items[RS_RAIL_LIMIT];
};

void rs_paths_of(const struct rs_peer *peer, struct rs_paths *paths);

#endif
