/* journal.c: a ring of events, in which one fault takes one entry however many peers it hits. */
#include "status/journal.h"

#include <stdio.h>

#define TOGETHER_MS 1000

static bool is_repeated_by(const struct rs_journal_entry *last, const struct rs_journal_entry *next)
{
	return last->count && next->unix_ms - last->unix_ms < TOGETHER_MS &&
	       !strcmp(last->kind, next->kind) && !strcmp(last->interface, next->interface) &&
	       !strcmp(last->why, next->why);
}

void rs_journal_note(struct rs_journal *journal, const char *kind, const char *interface,
		     const struct rs_channel *channel, const char *why)
{
	const size_t size = rs_count_of(journal->entries);
	struct rs_journal_entry *last = &journal->entries[(journal->count + size - 1) % size];
	struct rs_journal_entry entry = {
		.kind = kind,
		.unix_ms = rs_clock_read(CLOCK_REALTIME) / RS_MILLISECOND,
		.count = 1,
		.has_peer = channel && channel->identified,
		.peer = channel ? rs_identity_short(&channel->identity) : 0,
		.peer_rank = channel ? channel->peer_rank : RS_NO_RANK,
	};

	snprintf(entry.interface, sizeof(entry.interface), "%s", interface ?: "");
	snprintf(entry.why, sizeof(entry.why), "%s", why ?: "");
	if (is_repeated_by(last, &entry))
		last->count++;
	else
		journal->entries[journal->count++ % size] = entry;
}

void rs_journal_write(const struct rs_journal *journal, struct rs_records *records)
{
	const size_t size = rs_count_of(journal->entries);

	for (uint64_t i = journal->count - rs_min(journal->count, size); i < journal->count; i++) {
		const struct rs_journal_entry *entry = &journal->entries[i % size];

		rs_record_begin(records, "event");
		rs_record_text(records, "kind", entry->kind);
		rs_record_number(records, "unix_ms", entry->unix_ms);
		rs_record_number(records, "count", entry->count);
		rs_record_text(records, "interface", entry->interface);
		if (entry->has_peer)
			rs_record_bits(records, "peer", entry->peer, 8);
		if (entry->peer_rank != RS_NO_RANK)
			rs_record_number(records, "peer_rank", entry->peer_rank);
		rs_record_text(records, "why", entry->why);
	}
}
