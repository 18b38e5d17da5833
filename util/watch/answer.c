/* answer.c: reading lines of any type, and giving each its place. */
#include "watch/answer.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "status/protocol.h"
#include "text.h"

/* A process can have more engines than one, each with its own count of the same thing. */
#define MERGED_LIMIT 256
#define TOGETHER_MS 1000

struct reader {
	json_t *process;
	json_t *endpoints; /* of this answer, by id */
	json_t *endpoint, *peer;
	json_t *earlier_events; /* of its other engines */
};

static void decode(char *text)
{
	const char *from = text;

	for (; *from; text++) {
		if (*from == '%' && isxdigit((unsigned char)from[1]) &&
		    isxdigit((unsigned char)from[2])) {
			*text = (char)strtoul((char[]){ from[1], from[2], '\0' }, NULL, 16);
			from += strlen("%XX");
		} else {
			*text = *from++;
		}
	}
	*text = '\0';
}

/* NULL for a kind of value that this release does not know. */
static json_t *value_of(char *text)
{
	if (*text == '"') {
		decode(text + 1);
		return rs_json_text(text + 1);
	}
	if (rs_items_have("true false", ' ', text))
		return json_boolean(*text == 't');
	return *text && !text[strspn(text, "0123456789")] ? json_integer(strtoll(text, NULL, 10))
							  : NULL;
}

static json_t *read_fields(char *line)
{
	json_t *record = json_object();

	while (line) {
		char *text = strsep(&line, " ");
		const char *name = strsep(&text, "=");
		json_t *value = NULL;

		if (text && !name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_")])
			value = value_of(text);
		if (value)
			json_object_set_new(record, name, value);
	}
	return record;
}

static void add_up(json_t *sum, json_t *record)
{
	const char *name;
	json_t *value;

	json_object_foreach(record, name, value) {
		json_t *before = json_object_get(sum, name);

		if (json_is_integer(value) && !rs_items_have("rdma_port buffer_bytes", ' ', name))
			json_object_set_new(sum, name,
					    json_integer((json_int_t)rs_min(
						    rs_json_get_number(sum, name) +
							    rs_json_get_number(record, name),
						    INT64_MAX)));
		else if (!before || json_is_false(value))
			json_object_set(sum, name, value);
	}
}

static bool are_alike(const json_t *a, const json_t *b, const char *name)
{
	return !strcmp(rs_json_get_text(a, name), rs_json_get_text(b, name));
}

static void merge_into(json_t *process, const char *key, json_t *record)
{
	rs_json_each(known, process, key) {
		if (are_alike(known, record, "name") && are_alike(known, record, "device")) {
			add_up(known, record);
			return;
		}
	}
	if (json_array_size(json_object_get(process, key)) < MERGED_LIMIT)
		json_array_append(json_object_get(process, key), record);
}

static void copy(json_t *to, const json_t *from, const char *name)
{
	if (json_object_get(from, name))
		json_object_set(to, name, json_object_get(from, name));
}

static void take_process(json_t *process, const json_t *record)
{
	copy(process, record, "rank");
	copy(process, record, "ranks");
	copy(process, record, "job");
	if (!json_object_get(process, "away_ms") ||
	    rs_json_get_number(record, "away_ms") < rs_json_get_number(process, "away_ms"))
		copy(process, record, "away_ms");
}

/* The process is as far from quiet as the farthest of its engines. */
static void take_drain(json_t *process, const json_t *record)
{
	const char *before = rs_json_get_text(process, "drain");
	const char *state = rs_json_get_text(record, "state");

	if (strcmp(before, "needed") != 0 &&
	    (!*before || !rs_items_have("quiet unchanged", ' ', state)))
		json_object_set_new(process, "drain", rs_json_text(state));
}

bool rs_answer_is_same_event(const json_t *a, const json_t *b)
{
	uint64_t time = rs_json_get_number(a, "unix_ms"), other = rs_json_get_number(b, "unix_ms");
	bool same_peer = json_object_get(a, "peer_rank")
				 ? json_equal(json_object_get(a, "peer_rank"),
					      json_object_get(b, "peer_rank"))
				 : are_alike(a, b, "peer");

	return rs_max(time, other) - rs_min(time, other) < TOGETHER_MS && same_peer &&
	       are_alike(a, b, "kind") && are_alike(a, b, "interface");
}

void rs_answer_insert_event(json_t *events, json_t *event)
{
	size_t place = json_array_size(events);

	while (place && rs_json_get_number(json_array_get(events, place - 1), "unix_ms") >
				rs_json_get_number(event, "unix_ms"))
		place--;
	json_array_insert(events, place, event);
	if (json_array_size(events) > MERGED_LIMIT)
		json_array_remove(events, 0);
}

/* Of what several engines saw, the first sight is kept, so that later answers agree. */
static void take_event(struct reader *reader, json_t *record)
{
	for (size_t i = 0; i < json_array_size(reader->earlier_events); i++) {
		json_t *known = json_array_get(reader->earlier_events, i);

		if (!rs_answer_is_same_event(known, record))
			continue;
		if (rs_json_get_number(record, "unix_ms") < rs_json_get_number(known, "unix_ms"))
			json_object_update(known, record);
		return;
	}
	rs_answer_insert_event(json_object_get(reader->process, "events"), record);
}

/* A line with no parent is dropped: jansson does nothing with a NULL object. */
static void append(json_t *parent, const char *key, json_t *record)
{
	if (parent && !json_is_array(json_object_get(parent, key)))
		json_object_set_new(parent, key, json_array());
	json_array_append(json_object_get(parent, key), record);
}

static void place(struct reader *reader, const char *type, json_t *record, bool pending)
{
	json_t *process = reader->process;

	if (!strcmp(type, "process")) {
		take_process(process, record);
	} else if (!strcmp(type, "totals")) {
		add_up(json_object_get(process, "totals"), record);
	} else if (rs_items_have("interface pool cache", ' ', type)) {
		char *key = rs_text_format("%ss", type);

		merge_into(process, key, record);
		free(key);
	} else if (!strcmp(type, "event")) {
		take_event(reader, record);
	} else if (!strcmp(type, "endpoint")) {
		json_object_set_new(record, pending ? "pending" : "peers", json_array());
		json_object_set(reader->endpoints, rs_json_get_text(record, "id"), record);
		append(process, "endpoints", record);
	} else if (!strcmp(type, "detail")) {
		reader->endpoint =
			json_object_get(reader->endpoints, rs_json_get_text(record, "id"));
		reader->peer = NULL;
	} else if (!strcmp(type, "peer") && reader->endpoint) {
		json_object_set_new(record, "paths", json_array());
		append(reader->endpoint, "peers", record);
		reader->peer = record;
	} else if (!strcmp(type, "path")) {
		append(reader->peer, "paths", record);
	} else if (!strcmp(type, "pending")) {
		append(reader->endpoint, "pending", record);
	} else if (!strcmp(type, "drain")) {
		take_drain(process, record);
	} else if (!strcmp(type, "omission") || rs_json_get_flag(record, "truncated")) {
		json_object_set_new(process, "truncated", json_true());
	}
}

json_t *rs_answer_blank(void)
{
	return json_pack("{sb s{} s[] s[] s[] s[] s[]}", "truncated", false, "totals", "interfaces",
			 "endpoints", "pools", "caches", "events");
}

static char *check_head(json_t *process, char *line)
{
	const char *type = strsep(&line, " ");
	json_t *head = read_fields(line);
	char *why = NULL;

	copy(process, head, "release");
	if (strcmp(type, "answer") != 0)
		why = rs_text_format("its answer makes no sense");
	else if (rs_json_get_number(head, "version") != RS_STATUS_VERSION)
		why = rs_text_format(
			"it runs Ripstop %s, and only that release's command can ask it",
			rs_json_get_text(head, "release"));
	json_decref(head);
	return why;
}

char *rs_answer_merge(json_t *process, char *text, const struct rs_question *question)
{
	struct reader reader = { .process = process,
				 .endpoints = json_object(),
				 .earlier_events = json_copy(json_object_get(process, "events")) };
	bool pending = !strcmp(question->request, "pending");
	char *why = check_head(process, strsep(&text, "\n"));

	while (text && !why) {
		char *line = strsep(&text, "\n");
		const char *type = strsep(&line, " ");
		json_t *record;

		if (question->skips_peers && rs_items_have("peer path", ' ', type))
			continue;
		record = read_fields(line);
		if (!strcmp(type, "refusal"))
			why = rs_text_format("it says that %s", rs_json_get_text(record, "why"));
		place(&reader, type, record, pending);
		json_decref(record);
	}
	json_decref(reader.endpoints);
	json_decref(reader.earlier_events);
	return why;
}
