/* perf.c: `ripstop perf`, which measures any provider on each rail. */
#include <stdlib.h>
#include <string.h>

#include "grid.h"
#include "human.h"
#include "libfabric.h"
#include "text.h"
#include "trial/measure.h"
#include "trial/venue.h"
#include "trial/worker.h"

#define SIZE_LIMIT (UINT64_C(1) << 30)

struct session {
	struct rs_meeting *meeting;
	const json_t *request;
	const struct rs_member *members; /* two */
	bool is_ripstop;
	json_t *rails;
	bool failed;
};

static const char *option(const struct session *session, const char *name)
{
	return json_string_value(json_object_get(session->request, name));
}

static void print_end(const json_t *end)
{
	rs_screen_print(RS_TONE_HEADING, "%s", rs_json_get_text(end, "host"));
	if (*rs_json_get_text(end, "interface"))
		rs_screen_print(RS_TONE_HEADING, " %s", rs_json_get_text(end, "interface"));
}

static void print_rail(const json_t *rail, bool first)
{
	const json_t *sizes = json_object_get(rail, "sizes"), *row;
	const char *links = rs_json_get_text(rail, "chosen_links");
	const char *error = rs_json_get_text(rail, "error");
	bool chosen = rs_json_is(rail, "link", "auto");
	struct rs_grid *grid;
	size_t i;

	rs_screen_clear_progress();
	if (!first)
		putchar('\n');
	rs_screen_print(RS_TONE_HEADING, "%s from ", rs_json_get_text(rail, "provider"));
	print_end(json_object_get(rail, "from"));
	rs_screen_print(RS_TONE_HEADING, " to ");
	print_end(json_object_get(rail, "to"));
	rs_screen_line(RS_TONE_HEADING, "%s%s%s", *links ? ", by " : "", links,
		       chosen ? ", as the provider chooses" : "");
	if (json_array_size(sizes)) {
		grid = rs_grid_open(">SIZE|>LATENCY|>MESSAGES/S|>BANDWIDTH");
		json_array_foreach(sizes, i, row) {
			double rate =
				json_number_value(json_object_get(row, "messages_per_second"));
			uint64_t size = rs_json_get_number(row, "size_bytes");

			rs_grid_add(grid, RS_TONE_PLAIN, "%s", rs_human_size(size).text);
			rs_grid_add(grid, RS_TONE_PLAIN, "%s",
				    rs_human_duration(rs_json_get_number(row, "latency_ns")).text);
			rs_grid_add(grid, RS_TONE_PLAIN, "%s", rs_human_count(rate).text);
			rs_grid_add(grid, RS_TONE_PLAIN, "%s",
				    rs_human_bandwidth(rate * (double)size).text);
		}
		rs_grid_print(grid, 2);
	}
	if (*error)
		rs_screen_line(RS_TONE_BAD, "  FAILED: %s", error);
	fflush(stdout);
}

/* @card and @last are the first and last words of this end's worker. */
static void add_rail(struct session *session, const struct rs_route *route, const json_t *card,
		     const json_t *last, json_t *sizes, const char *error)
{
	bool has_link = session->is_ripstop || route->link == RS_LINK_AUTO;
	json_t *rail = json_pack("{ss sO? sO? ss? sO? so so so so}", "provider",
				 json_string_value(json_object_get(card, "provider"))
					 ?: option(session, "provider"),
				 "domain", json_object_get(card, "domain"), "libfabric",
				 json_object_get(card, "libfabric"), "link",
				 has_link ? rs_route_link_name(route) : NULL, "chosen_links",
				 json_object_get(last, "links"), "from",
				 rs_route_describe_end(&session->members[0], route->ends[0]), "to",
				 rs_route_describe_end(&session->members[1], route->ends[1]),
				 "sizes", sizes, "error", rs_json_text(error));

	if (!session->meeting->rank && !rs_json_get_flag(session->request, "json"))
		print_rail(rail, !json_array_size(session->rails));
	json_array_append_new(session->rails, rail);
	session->failed |= error != NULL;
}

/* Returns the errors among both ends' @messages, for the caller to free, or NULL. */
static char *find_errors(const struct session *session, const json_t *messages)
{
	const char *first = rs_json_get_text(json_array_get(messages, 0), "error");
	const char *second = rs_json_get_text(json_array_get(messages, 1), "error");

	if (*second && strcmp(first, second) != 0)
		return rs_text_format("%s%s%s: %s", first, *first ? "; " : "",
				      session->members[1].name, second);
	return *first ? rs_text_format("%s", first) : NULL;
}

/* Returns the worker's last message. */
static json_t *follow(struct rs_worker *worker, const struct rs_measure_attr *attr, json_t *sizes)
{
	for (;;) {
		const json_t *next = json_array_get(attr->sizes, json_array_size(sizes));
		json_t *message;

		if (next)
			rs_screen_progress(
				"Measuring %s on %s (%zu of %zu)",
				rs_human_size(json_integer_value(next)).text,
				attr->station.end ? attr->station.end->interface : "the provider's own choice",
				json_array_size(sizes) + 1, json_array_size(attr->sizes));
		message = rs_worker_hear(worker, RS_WORKER_PATIENCE + attr->timeout + attr->time);
		if (json_object_get(message, "done") || json_object_get(message, "error"))
			return message;
		if (json_object_size(message))
			json_array_append(sizes, message);
		json_decref(message);
	}
}

/* A route that the provider does not offer is left out. */
static void measure(struct session *session, const struct rs_route *route)
{
	unsigned int rank = session->meeting->rank;
	struct rs_measure_attr attr = {
		.station = { .provider = option(session, "provider"),
			     .domain = option(session, "domain"),
			     .link = route->link,
			     .end = route->ends[rank],
			     .caps = FI_TAGGED },
		.sizes = json_object_get(session->request, "sizes"),
		.time = rs_json_get_number(session->request, "time"),
		.timeout = rs_json_get_number(session->request, "timeout"),
		.leads = !rank,
		.shares_host = rs_roster_share_host(&session->members[0], &session->members[1]),
	};
	json_t *cards, *lasts = NULL, *sizes = json_array();
	struct rs_worker worker;
	char *error;

	rs_worker_start(&worker, rs_measure_work, &attr);
	cards = rs_meeting_share(session->meeting, rs_worker_hear(&worker, RS_WORKER_PATIENCE));
	if (json_object_get(json_array_get(cards, 0), "name") &&
	    json_object_get(json_array_get(cards, 1), "name")) {
		rs_stream_send(&worker.stream, json_incref(json_array_get(cards, !rank)));
		lasts = rs_meeting_share(session->meeting, follow(&worker, &attr, sizes));
	}
	rs_worker_stop(&worker, 5 * RS_SECOND);
	error = find_errors(session, lasts ?: cards);
	if (lasts || error)
		add_rail(session, route, json_array_get(cards, 0), json_array_get(lasts, 0),
			 json_incref(sizes), error);
	free(error);
	json_decref(sizes);
	json_decref(lasts);
	json_decref(cards);
}

static bool is_wanted(const struct session *session, const struct rs_route *route)
{
	const char *rail = option(session, "rail");

	if (route->link == RS_LINK_AUTO)
		/* With all its rails together, Ripstop does what no one of them shows. */
		return rail ? !strcmp(rail, "auto")
			    : !json_array_size(session->rails) ||
				       (session->is_ripstop && json_array_size(session->rails) > 1);
	if (!route->ends[0] || (!session->is_ripstop && route->link != RS_LINK_TCP))
		return false;
	return rail ? !strcmp(rail, route->ends[0]->interface)
		    : !rs_roster_share_host(&session->members[0], &session->members[1]);
}

static void measure_routes(struct session *session)
{
	struct rs_route routes[RS_ROUTE_LIMIT];
	size_t count = rs_route_list(&session->members[0], &session->members[1], routes);

	if (session->is_ripstop)
		rs_station_prepare();
	else
		rs_libfabric_load(NULL);
	for (const struct rs_route *route = routes; route < routes + count; route++) {
		char *outage;

		if (!is_wanted(session, route))
			continue;
		outage = rs_route_outage(route, &session->members[0], &session->members[1]);
		if (outage)
			add_rail(session, route, NULL, NULL, json_array(), outage);
		else
			measure(session, route);
		free(outage);
	}
}

static int conclude(const struct session *session)
{
	const char *rail = option(session, "rail"), *domain = option(session, "domain");

	if (!json_array_size(session->rails))
		rs_fail(RS_EXIT_FAILED,
			"the provider '%s' does not offer tagged messages at both ends%s%s%s%s: "
			"see `fi_info -l`%s",
			option(session, "provider"), rail ? " on a rail from " : "", rail ?: "",
			domain ? " in the domain " : "", domain ?: "",
			rail ? " and `ripstop devices`" : "");
	if (rs_json_get_flag(session->request, "json"))
		rs_json_print(json_pack("{sO}", "rails", session->rails));
	return session->failed ? RS_EXIT_NO : EXIT_SUCCESS;
}

static int work(struct rs_meeting *meeting, const json_t *request)
{
	struct session session = { .meeting = meeting, .request = request, .rails = json_array() };
	int status = EXIT_SUCCESS;
	struct rs_roster roster;

	if (meeting->size != 2) {
		if (!meeting->rank)
			rs_usage_error("perf takes two ranks, not %u", meeting->size);
		return EXIT_SUCCESS;
	}
	rs_roster_open(&roster, meeting, true);
	session.members = roster.members;
	session.is_ripstop = rs_json_is(request, "provider", RS_PROVIDER_NAME);
	measure_routes(&session);
	if (!meeting->rank)
		status = conclude(&session);
	json_decref(session.rails);
	rs_roster_close(&roster);
	return status;
}

static json_t *read_sizes(const char *text)
{
	char *copy = rs_text_format("%s", text);
	json_t *sizes = json_array();

	for (char *rest = copy; rest;) {
		uint64_t size = rs_option_size("a size", strsep(&rest, ","), SIZE_LIMIT);

		json_array_append_new(sizes, json_integer((json_int_t)size));
	}
	free(copy);
	return sizes;
}

static int run(char **arguments)
{
	const char *provider = RS_PROVIDER_NAME, *domain = NULL, *rail = NULL;
	const char *sizes = "8,64,512,4k,32k,256k,1M,4M", *time = "100ms", *timeout = "10s";
	struct rs_venue venue = { 0 };
	bool json = false;
	const struct rs_option options[] = {
		RS_VENUE_OPTIONS(venue),
		{ "provider", 'p', .value = &provider },
		{ "domain", .value = &domain },
		{ "rail", .value = &rail },
		{ "sizes", 's', .value = &sizes },
		{ "time", .value = &time },
		{ "timeout", .value = &timeout },
		{ "json", .flag = &json },
		{ 0 },
	};
	char **operands = rs_options_take(&rs_command_perf, options, arguments);
	struct rs_settings settings;

	if (rs_settings_load(&settings))
		rs_fail(RS_EXIT_FAILED, "nothing is measured until the settings are corrected");
	return rs_venue_run(&venue, "perf", operands,
			    json_pack("{so so so so sI sI sb}", "provider", rs_json_text(provider),
				      "domain", rs_json_text(domain), "rail", rs_json_text(rail),
				      "sizes", read_sizes(sizes), "time",
				      (json_int_t)rs_option_duration("--time", time), "timeout",
				      (json_int_t)rs_option_duration("--timeout", timeout), "json",
				      json),
			    work);
}

const struct rs_command rs_command_perf = {
	.name = "perf",
	.summary = "measure latency, message rate and bandwidth, of any provider",
	.help = "usage: ripstop perf [OPTION...] [HOST]\n"
		"\n"
		"Times tagged messages of each size, on each rail. Latency is half a round "
		"trip.\n" RS_VENUE_HELP
		"  -p, --provider NAME  any of libfabric's providers (default: ripstop)\n"
		"  --domain NAME        one of the provider's domains\n"
		"  --rail INTERFACE     only this rail, or `auto` for the provider's own choice\n"
		"  -s, --sizes LIST     message sizes (default: 8,64,512,4k,32k,256k,1M,4M)\n"
		"  --time TIME          how long to measure each figure (default: 100ms)\n"
		"  --timeout TIME       how long to wait for an answer (default: 10s)\n"
		"  --json               print the report as JSON\n"
		"  -q, --quiet          show no progress\n"
		"\n"
		"Example:\n"
		"  ripstop perf host2\n"
		"  ripstop perf --provider tcp host2\n"
		"\n"
		"Exit code: 0, or 1 if a rail failed, 2 for wrong usage, 125 if nothing could be\n"
		"measured.\n",
	.run = run,
};
