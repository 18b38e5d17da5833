/* journal.h: an engine's latest faults and recoveries. */
#ifndef RS_STATUS_JOURNAL_H
#define RS_STATUS_JOURNAL_H

#include "channel/channel.h"
#include "status/record.h"

struct rs_journal_entry {
	const char *kind;
	uint64_t unix_ms;
	uint64_t count; /* of those that came together and differ only in their peer */
	bool has_peer;
	uint32_t peer, peer_rank; /* of the first */
	char interface[IF_NAMESIZE];
	char why[96];
};

/* All zero at first. */
struct rs_journal {
	uint64_t count;
	struct rs_journal_entry entries[32];
};

/* @kind is a literal. Any of the last three may be NULL. */
void rs_journal_note(struct rs_journal *journal, const char *kind, const char *interface,
		     const struct rs_channel *channel, const char *why);

/* A line of type "event" for each, the oldest first. */
void rs_journal_write(const struct rs_journal *journal, struct rs_records *records);

#endif
