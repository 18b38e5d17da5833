/* prometheus.c: a census in the text format that a node exporter collects. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "command.h"
#include "text.h"
#include "watch/views.h"

#define DEPTH_LIMIT 4

/* The way from a process down to the objects of a metric, and the labels that each step adds. */
struct step {
	const char *array;
	const char *labels[5][2]; /* a label, and its field */
};

struct metric {
	const struct step *const *steps;
	const char *name; /* a counter's ends in _total */
	const char *field;
	const char *help;
};

static const struct step process_step = {
	"processes",
	{ { "pid", "pid" },
	  { "command", "command" },
	  { "user", "user" },
	  { "rank", "rank" },
	  { "job_id", "job" } },
};
static const struct step totals_step = { .array = "totals" };
static const struct step interface_step = { "interfaces", { { "interface", "name" } } };
static const struct step endpoint_step = { "endpoints", { { "endpoint", "id" } } };
static const struct step pool_step = { "pools", { { "device", "device" }, { "pool", "name" } } };
static const struct step cache_step = { "caches", { { "device", "device" } } };
static const struct step peer_step = { "peers", { { "peer", "id" }, { "peer_rank", "rank" } } };

static const struct step *const processes[] = { &process_step, NULL };
static const struct step *const totals[] = { &process_step, &totals_step, NULL };
static const struct step *const interfaces[] = { &process_step, &interface_step, NULL };
static const struct step *const endpoints[] = { &process_step, &endpoint_step, NULL };
static const struct step *const pools[] = { &process_step, &pool_step, NULL };
static const struct step *const caches[] = { &process_step, &cache_step, NULL };
static const struct step *const peers[] = { &process_step, &endpoint_step, &peer_step, NULL };

static const struct metric metrics[] = {
	{ processes, "process_answering", "state", "Whether the process answered" },
	{ totals, "sent_bytes_total", "sent_bytes", "Payload sent" },
	{ totals, "received_bytes_total", "received_bytes", "Payload received" },
	{ totals, "shm_sent_bytes_total", "shm_sent_bytes", "Payload sent through shared memory" },
	{ totals, "shm_received_bytes_total", "shm_received_bytes",
	  "Payload received through shared memory" },
	{ totals, "messages_total", "messages", "Messages sent" },
	{ totals, "rma_operations_total", "rma", "Reads and writes started" },
	{ totals, "atomic_operations_total", "atomics", "Atomics started" },
	{ totals, "failovers_total", "failovers", "Paths that broke and were made good" },
	{ totals, "replays_total", "replays", "Frames and pieces sent again" },
	{ totals, "dead_peers_total", "dead_peers", "Peers that died or were never reached" },
	{ interfaces, "interface_up", "up", "Whether the interface is up" },
	{ interfaces, "interface_drained", "drained", "Whether the interface is told to drain" },
	{ interfaces, "interface_sent_bytes_total", "sent_bytes", "Bytes sent, with headers" },
	{ interfaces, "interface_received_bytes_total", "received_bytes",
	  "Bytes received, with headers" },
	{ interfaces, "interface_active_paths", "active_paths", "Paths that carry traffic" },
	{ interfaces, "interface_standby_paths", "standby_paths", "Paths that stand by" },
	{ interfaces, "interface_down_paths", "down_paths", "Paths that have failed" },
	{ endpoints, "endpoint_channels", "channels", "Peers with an open or opening channel" },
	{ endpoints, "endpoint_posted_receives", "posted_receives", "Unmatched receives" },
	{ endpoints, "endpoint_unexpected_messages", "unexpected_messages", "Unmatched messages" },
	{ endpoints, "endpoint_unfinished_operations", "unfinished_operations",
	  "Operations that wait to start or for an answer" },
	{ endpoints, "endpoint_header_bytes", "header_bytes",
	  "Use of the budget for unexpected headers" },
	{ endpoints, "endpoint_data_bytes", "data_bytes", "Use of the budget for unexpected data" },
	{ pools, "pool_buffers", "buffers", "Registered buffers" },
	{ pools, "pool_buffers_in_use", "in_use", "Buffers in use" },
	{ pools, "pool_uses_total", "uses", "Buffers taken" },
	{ pools, "pool_reuses_total", "reuses", "Buffers taken that had been used before" },
	{ pools, "pool_exhaustions_total", "exhaustions", "Times that there was no buffer" },
	{ pools, "pool_flushes_total", "flushes", "Times that buffers were deregistered" },
	{ caches, "cache_bytes", "bytes", "The program's memory that is kept registered" },
	{ caches, "cache_hits_total", "hits", "Registrations found in the cache" },
	{ caches, "cache_misses_total", "misses", "Registrations made" },
	{ peers, "peer_open", "state", "Whether a path to the peer works" },
	{ peers, "peer_sent_bytes_total", "sent_bytes", "Payload sent to the peer" },
	{ peers, "peer_received_bytes_total", "received_bytes", "Payload received from the peer" },
	{ peers, "peer_failovers_total", "failovers",
	  "Paths to the peer that broke and were made good" },
	{ peers, "peer_header_credit_bytes", "header_credit_bytes", "Credit for headers" },
};

/* The text is UTF-8. The format has no escape for other controls, which a terminal would obey. */
static void put_escaped(FILE *stream, const char *text)
{
	for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
		if (*at == '\n')
			fputs("\\n", stream);
		else if (*at == '\\' || *at == '"')
			fprintf(stream, "\\%c", *at);
		else if (*at < ' ' || *at == 0x7f)
			fprintf(stream, "\\\\x%02x", *at);
		else if (*at == 0xc2 && at[1] && at[1] < 0xa0)
			fprintf(stream, "\\\\xc2\\\\x%02x", *++at);
		else
			fputc(*at, stream);
	}
}

static char *labels_of(const struct step *const *steps, const json_t *const *objects)
{
	const char *comma = "";
	char *text = NULL;
	size_t length;
	FILE *stream = open_memstream(&text, &length);

	if (!stream)
		rs_fail(RS_EXIT_FAILED, "out of memory");
	for (size_t i = 0; steps[i]; i++) {
		for (size_t j = 0; j < rs_count_of(steps[i]->labels) && steps[i]->labels[j][0];
		     j++) {
			const json_t *value = json_object_get(objects[i], steps[i]->labels[j][1]);

			if (!value)
				continue;
			fprintf(stream, "%s%s=\"", comma, steps[i]->labels[j][0]);
			if (json_is_string(value))
				put_escaped(stream, json_string_value(value));
			else
				fprintf(stream, "%lld", (long long)json_integer_value(value));
			fputc('"', stream);
			comma = ",";
		}
	}
	fclose(stream);
	return text;
}

static void print_head(const char *name, const char *help)
{
	printf("# HELP ripstop_%s %s.\n# TYPE ripstop_%s %s\n", name, help, name,
	       strstr(name, "_total") ? "counter" : "gauge");
}

/* A series that came twice would make the exporter drop the whole file, so twins become one. */
static void add_sample(const struct metric *metric, const json_t *const *objects,
		       const json_t *value, json_t *series)
{
	char *labels = labels_of(metric->steps, objects);
	uint64_t twin = rs_json_get_number(series, labels),
		 number = twin + json_integer_value(value);

	if (json_is_string(value))
		number = twin || rs_items_have("running open", ' ', json_string_value(value));
	else if (json_is_boolean(value))
		number = twin || json_is_true(value);
	json_object_set_new(series, labels, json_integer((json_int_t)rs_min(number, INT64_MAX)));
	free(labels);
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than a metric has steps */
static void descend(const struct metric *metric, const json_t *object, const json_t **objects,
		    size_t depth, json_t *series)
{
	const struct step *step = metric->steps[depth];

	if (!step) {
		if (json_object_get(object, metric->field))
			add_sample(metric, objects, json_object_get(object, metric->field), series);
		return;
	}
	objects[depth] = json_object_get(object, step->array);
	if (json_is_object(objects[depth]))
		descend(metric, objects[depth], objects, depth + 1, series);
	rs_json_each(child, object, step->array) {
		objects[depth] = child;
		descend(metric, child, objects, depth + 1, series);
	}
}

void rs_view_prometheus(const json_t *census, bool all)
{
	print_head("processes", "Processes that use Ripstop");
	printf("ripstop_processes %zu\n", json_array_size(json_object_get(census, "processes")));
	print_head("hidden_processes", "Processes of other users, which are left out");
	printf("ripstop_hidden_processes %" PRIu64 "\n",
	       rs_json_get_number(census, "hidden_processes"));
	for (size_t i = 0; i < rs_count_of(metrics); i++) {
		const json_t *objects[DEPTH_LIMIT];
		json_t *series = json_object(), *value;
		const char *labels;

		if (all || metrics[i].steps != peers)
			descend(&metrics[i], census, objects, 0, series);
		if (json_object_size(series))
			print_head(metrics[i].name, metrics[i].help);
		json_object_foreach(series, labels, value)
			printf("ripstop_%s{%s} %lld\n", metrics[i].name, labels,
			       (long long)json_integer_value(value));
		json_decref(series);
	}
}
