/* causes.c: near misses between receives and messages, and who waits for whom. */
#include "watch/causes.h"

#include <stdio.h>

#include "base/clock.h"
#include "text.h"
#include "watch/item.h"

/* What is younger than this is just a job at work. */
#define STUCK_AGE RS_SECOND
#define COMPARED_LIMIT 1024

struct rank {
	const json_t *process;
	struct rs_human name;
	struct rs_item *items;
	size_t count;
	enum {
		UNSEEN,
		ON_TRAIL,
		DONE
	} mark;
};

struct search {
	json_t *findings;
	struct rank *ranks;
	size_t count;
	json_t *by_endpoint; /* the index of the rank that has each */
	struct rank **trail;
};

static RS_PRINTF(4) void add(struct search *search, const struct rank *rank, const char *kind,
			     const char *format, ...)
{
	va_list arguments;
	json_t *text;

	va_start(arguments, format);
	text = rs_json_format_list(format, arguments);
	va_end(arguments);
	json_array_append_new(search->findings,
			      json_pack("{ss sO so}", "kind", kind, "pid",
					json_object_get(rank->process, "pid"), "text", text));
}

static uint64_t absence_of(const struct rank *rank)
{
	return rs_json_get_number(rank->process, "away_ms") * RS_MILLISECOND;
}

/* A rank that computes is not held up by what it has posted. */
static bool holds_up(const struct rank *rank, const struct rs_item *item)
{
	return item->role != RS_ITEM_MESSAGE && item->age >= STUCK_AGE &&
	       absence_of(rank) < STUCK_AGE;
}

/* One that does not answer has told of no endpoint, and is known by its rank among its siblings. */
static struct rank *peer_of(const struct search *search, const struct rank *rank,
			    const struct rs_item *item)
{
	const json_t *index = json_object_get(search->by_endpoint, item->peer_id);

	if (index)
		return &search->ranks[json_integer_value(index)];
	for (struct rank *other = search->ranks; other < search->ranks + search->count; other++) {
		if (!rs_census_has_answered(other->process) &&
		    json_equal(json_object_get(other->process, "parent"),
			       json_object_get(rank->process, "parent")) &&
		    json_equal(json_object_get(other->process, "rank"),
			       json_object_get(item->json, "peer_rank")))
			return other;
	}
	return NULL;
}

static bool compare_receive(struct search *search, const struct rank *rank,
			    const struct rs_item *receive, const struct rs_item *message)
{
	bool same_peer = receive->any_source || !strcmp(receive->peer_id, message->peer_id);
	bool same_tag =
		receive->any_tag ? !message->collective : !strcmp(receive->tag, message->tag);
	bool same_communicator = !strcmp(receive->communicator.text, message->communicator.text);
	const char *name = rank->name.text, *sender = message->peer.text;

	if (same_peer + same_tag + same_communicator != 2)
		return false;
	if (!same_communicator)
		add(search, rank, "communicator_mismatch",
		    "%s waits on communicator %s, but %s sent its message on %s", name,
		    receive->communicator.text, sender, message->communicator.text);
	else if (!same_peer && !receive->collective)
		add(search, rank, "source_mismatch",
		    "%s waits for tag %s from %s, but that tag came from %s", name, receive->tag,
		    receive->peer.text, sender);
	else if (same_peer && receive->collective && message->collective)
		add(search, rank, "collective_mismatch", "%s is in %s, but %s has called %s", name,
		    receive->tag, sender, message->tag);
	else if (same_peer && message->collective)
		add(search, rank, "collective_mismatch",
		    "%s waits for tag %s, but %s has gone on to %s", name, receive->tag, sender,
		    message->tag);
	else if (same_peer && receive->collective && message->awaits_match)
		add(search, rank, "collective_mismatch",
		    "%s is in %s, and has not received tag %s, which %s is still sending", name,
		    receive->tag, message->tag, sender);
	else if (same_peer && !receive->collective)
		add(search, rank, "tag_mismatch", "%s waits for tag %s from %s, but %s sent tag %s",
		    name, receive->tag, receive->peer.text, sender, message->tag);
	else
		return false;
	return true;
}

static bool compare(struct search *search, const struct rank *rank, const struct rs_item *item,
		    const struct rs_item *message)
{
	if (item->role == RS_ITEM_RECEIVE)
		return compare_receive(search, rank, item, message);
	if (!item->awaits_match || !message->awaits_match ||
	    strcmp(item->peer_id, message->peer_id) != 0)
		return false;
	add(search, rank, "both_send",
	    "%s and %s both send before they receive, and a send of %s waits for its receive",
	    rank->name.text, item->peer.text,
	    rs_human_size(rs_json_get_number(message->json, "bytes")).text);
	return true;
}

static bool find_near_miss(struct search *search, const struct rank *rank,
			   const struct rs_item *item)
{
	for (size_t i = 0; i < rs_min(rank->count, COMPARED_LIMIT); i++) {
		const struct rs_item *message = &rank->items[i];

		if (message->role == RS_ITEM_MESSAGE && message->age >= STUCK_AGE &&
		    compare(search, rank, item, message))
			return true;
	}
	return false;
}

static bool find_absent_peer(struct search *search, const struct rank *rank,
			     const struct rs_item *item)
{
	const char *state = rs_json_get_text(item->json, "peer_state");
	const struct rank *peer = peer_of(search, rank, item);
	const char *name = rank->name.text, *awaited = item->peer.text;

	if (peer && !rs_census_has_answered(peer->process))
		add(search, rank, "peer_stopped", "%s waits for %s, but %s", name, awaited,
		    rs_json_get_text(peer->process, "why"));
	else if (rs_items_have("closing closed dead", ' ', state))
		add(search, rank, "peer_gone", "%s waits for %s, which has ended", name, awaited);
	else if (!strcmp(state, "unreachable"))
		add(search, rank, "peer_unreachable",
		    "%s waits for %s, to which no path works: see `ripstop status`", name, awaited);
	else if (!strcmp(state, "connecting") && item->age >= 3 * STUCK_AGE)
		add(search, rank, "peer_unreachable",
		    "%s waits for %s, which has never answered: it is stopped, or cannot be "
		    "reached",
		    name, awaited);
	else if (peer && absence_of(peer) >= STUCK_AGE)
		add(search, rank, "peer_away",
		    "%s waits for %s, which has not polled for %s: it computes, or waits for "
		    "something else",
		    name, awaited, rs_human_duration(absence_of(peer)).text);
	else
		return false;
	return true;
}

/* One finding for a rank is enough to start from. Its newest items are the likeliest. */
static void examine(struct search *search, const struct rank *rank)
{
	for (size_t i = rank->count; i-- && rank->count - i <= COMPARED_LIMIT;) {
		const struct rs_item *item = &rank->items[i];

		if (holds_up(rank, item) &&
		    (find_near_miss(search, rank, item) || find_absent_peer(search, rank, item)))
			return;
	}
}

static void tell_of_cycle(struct search *search, const struct rank *first, size_t depth)
{
	char *text = NULL;
	size_t length, start = 0;
	FILE *stream = open_memstream(&text, &length);

	if (!stream)
		return;
	while (search->trail[start] != first)
		start++;
	for (size_t i = start + 1; i < depth; i++)
		fprintf(stream, "%s, which waits for ", search->trail[i]->name.text);
	fclose(stream);
	add(search, first, "cycle", "%s waits for %s%s: a deadlock, unless one can go on",
	    first->name.text, text, depth - start > 1 ? first->name.text : "itself");
	free(text);
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than there are ranks on the host */
static bool find_cycle(struct search *search, struct rank *rank, size_t depth)
{
	bool found = rank->mark == ON_TRAIL;

	if (found)
		tell_of_cycle(search, rank, depth);
	if (rank->mark != UNSEEN)
		return found;
	rank->mark = ON_TRAIL;
	search->trail[depth] = rank;
	for (size_t i = rank->count; i-- && !found;) {
		struct rank *peer = holds_up(rank, &rank->items[i])
					    ? peer_of(search, rank, &rank->items[i])
					    : NULL;

		found = peer && find_cycle(search, peer, depth + 1);
	}
	rank->mark = DONE;
	return found;
}

void rs_causes_find(json_t *census)
{
	size_t room = json_array_size(json_object_get(census, "processes")) + 1;
	struct search search = { .findings = json_array(),
				 .ranks = rs_allocate(room, sizeof(struct rank)),
				 .by_endpoint = json_object(),
				 .trail = rs_allocate(room, sizeof(struct rank *)) };

	rs_json_each(process, census, "processes") {
		struct rank *rank = &search.ranks[search.count++];

		*rank = (struct rank){ .process = process, .name = rs_words_name_process(process) };
		rank->items = rs_item_list(process, &rank->count);
		rs_json_each(endpoint, process, "endpoints")
			json_object_set_new(search.by_endpoint, rs_json_get_text(endpoint, "id"),
					    json_integer(rank - search.ranks));
	}
	for (size_t i = 0; i < search.count; i++)
		examine(&search, &search.ranks[i]);
	for (size_t i = 0; i < search.count; i++)
		find_cycle(&search, &search.ranks[i], 0);
	for (size_t i = 0; i < search.count; i++)
		free(search.ranks[i].items);
	json_object_set_new(census, "findings", search.findings);
	json_decref(search.by_endpoint);
	free(search.trail);
	free(search.ranks);
}
