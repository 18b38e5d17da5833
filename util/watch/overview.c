/* overview.c: each process's interfaces, endpoints, peers, paths, pools and latest events. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "grid.h"
#include "text.h"
#include "watch/views.h"

#define PEER_LIMIT 8
#define EVENT_LIMIT 5

static struct rs_human size_in(const json_t *object, const char *key)
{
	return rs_human_size(rs_json_get_number(object, key));
}

static void add_text(struct rs_grid *grid, const json_t *object, const char *key)
{
	rs_grid_add(grid, RS_TONE_PLAIN, "%s", rs_json_get_text(object, key));
}

static void add_number(struct rs_grid *grid, const json_t *object, const char *key)
{
	rs_grid_add(grid, RS_TONE_PLAIN, "%" PRIu64, rs_json_get_number(object, key));
}

static void add_size(struct rs_grid *grid, const json_t *object, const char *key)
{
	rs_grid_add(grid, RS_TONE_PLAIN, "%s", size_in(object, key).text);
}

static void add_state(struct rs_grid *grid, const char *state)
{
	rs_grid_add(grid, rs_words_tone_of(state), "%s", state);
}

static void add_gid(struct rs_grid *grid, const json_t *object)
{
	if (json_object_get(object, "gid"))
		rs_grid_add(grid, RS_TONE_PLAIN, "%s port %" PRIu64 ", GID %s",
			    rs_json_get_text(object, "rdma_device"),
			    rs_json_get_number(object, "rdma_port"),
			    rs_json_get_text(object, "gid"));
	rs_grid_end_row(grid);
}

static bool has_any(const json_t *object, const char *key)
{
	return json_array_size(json_object_get(object, key));
}

static void print_interfaces(const json_t *process)
{
	struct rs_grid *grid = rs_grid_open("INTERFACE|STATE|ADDRESS|>SENT|>RECEIVED|");

	rs_json_each(interface, process, "interfaces") {
		add_text(grid, interface, "name");
		add_state(grid, rs_words_interface_state(interface));
		add_text(grid, interface, "address");
		add_size(grid, interface, "sent_bytes");
		add_size(grid, interface, "received_bytes");
		add_gid(grid, interface);
	}
	rs_grid_print(grid, 2);
}

/* Those in trouble first, then by rank. */
static int compare_peers(const void *first, const void *second)
{
	const json_t *a = *(json_t *const *)first, *b = *(json_t *const *)second;
	const char *key = json_object_get(a, "rank") ? "rank" : "index";
	const char *other_key = json_object_get(b, "rank") ? "rank" : "index";

	if (rs_census_is_troubled(a) != rs_census_is_troubled(b))
		return rs_census_is_troubled(b) - rs_census_is_troubled(a);
	return (rs_json_get_number(a, key) > rs_json_get_number(b, other_key)) -
	       (rs_json_get_number(a, key) < rs_json_get_number(b, other_key));
}

static void add_peer(struct rs_grid *grid, const json_t *peer)
{
	bool starved = rs_json_get_flag(peer, "out_of_credit");
	char *links = NULL;

	rs_json_each(path, peer, "paths") {
		if (rs_json_is(path, "state", "active"))
			rs_items_extend(&links, ',', rs_json_get_text(path, "link"));
	}

	rs_grid_add(grid, RS_TONE_PLAIN, "%s", rs_words_name_peer(peer, "rank", "id").text);
	add_state(grid, rs_json_get_text(peer, "state"));
	rs_grid_add(grid, RS_TONE_PLAIN, "%s", links ?: "");
	add_size(grid, peer, "sent_bytes");
	add_size(grid, peer, "received_bytes");
	add_number(grid, peer, "failovers");
	add_number(grid, peer, "replays");
	add_number(grid, peer, "queued_operations");
	rs_grid_add(grid, starved ? RS_TONE_BAD : RS_TONE_PLAIN, "%s",
		    starved ? "refused" : size_in(peer, "header_credit_bytes").text);
	rs_grid_add(grid, RS_TONE_BAD, "%s", rs_json_get_text(peer, "why"));
	free(links);
}

/* Within a host the one path has nothing to add to its peer's row. The first opens *@table. */
static void add_paths(struct rs_grid **table, const json_t *peer)
{
	rs_json_each(path, peer, "paths") {
		struct rs_grid *grid;

		if (!json_object_get(path, "remote"))
			continue;
		grid = *table =
			*table
				?: rs_grid_open(
					   "PATH TO|STATE|LINK|ON|LOCAL|REMOTE|>SENT|>RECEIVED|");
		rs_grid_add(grid, RS_TONE_PLAIN, "%s", rs_words_name_peer(peer, "rank", "id").text);
		add_state(grid, rs_json_get_text(path, "state"));
		add_text(grid, path, "link");
		add_text(grid, path, "interface");
		add_text(grid, path, "local");
		add_text(grid, path, "remote");
		add_size(grid, path, "sent_bytes");
		add_size(grid, path, "received_bytes");
		add_gid(grid, path);
	}
}

static void print_peers(const json_t *endpoint, bool all)
{
	size_t count = json_array_size(json_object_get(endpoint, "peers"));
	size_t shown = all ? count : rs_min(count, PEER_LIMIT);
	const json_t **peers = rs_allocate(count + 1, sizeof(json_t *));
	struct rs_grid *grid = rs_grid_open(
		"PEER|STATE|LINK|>SENT|>RECEIVED|>FAILOVERS|>REPLAYS|>QUEUED|>CREDIT|");

	rs_json_each(peer, endpoint, "peers")
		peers[peer_index] = peer;
	qsort(peers, count, sizeof(json_t *), compare_peers);
	for (size_t i = 0; i < shown; i++)
		add_peer(grid, peers[i]);
	rs_grid_print(grid, 4);
	grid = NULL;
	for (size_t i = 0; i < shown; i++)
		add_paths(&grid, peers[i]);
	if (grid)
		rs_grid_print(grid, 4);
	if (shown < count)
		rs_screen_line(RS_TONE_FAINT, "    (%zu more peers: --all)", count - shown);
	free(peers);
}

static void print_endpoint(const json_t *endpoint, bool all)
{

	rs_screen_print(RS_TONE_PLAIN, "  endpoint %s", rs_json_get_text(endpoint, "id"));
	if (!rs_json_is(endpoint, "kind", "private"))
		rs_screen_print(RS_TONE_PLAIN, ", %s", rs_json_get_text(endpoint, "kind"));
	if (json_object_get(endpoint, "port"))
		rs_screen_print(RS_TONE_PLAIN, ", port %" PRIu64,
				rs_json_get_number(endpoint, "port"));
	rs_screen_line(RS_TONE_PLAIN, "%s%s",
		       rs_json_get_flag(endpoint, "closing") ? ", closing" : "",
		       has_any(endpoint, "peers") ? "" : ", no peer");
	if (!has_any(endpoint, "peers") && !rs_json_get_number(endpoint, "posted_receives"))
		return;
	rs_screen_line(RS_TONE_PLAIN,
		       "    posted receives %" PRIu64 ", unexpected messages %" PRIu64
		       " (%s), unfinished operations %" PRIu64 "%s",
		       rs_json_get_number(endpoint, "posted_receives"),
		       rs_json_get_number(endpoint, "unexpected_messages"),
		       rs_human_size(rs_json_get_number(endpoint, "header_bytes") +
				     rs_json_get_number(endpoint, "data_bytes"))
			       .text,
		       rs_json_get_number(endpoint, "unfinished_operations"),
		       rs_json_get_flag(endpoint, "depths_capped") ? ", or more" : "");
	if (has_any(endpoint, "peers"))
		print_peers(endpoint, all);
}

static void print_memory(const json_t *process)
{
	struct rs_grid *grid = rs_grid_open(
		"MR POOL|DEVICE|>SIZE|>BUFFERS|>IN USE|>USES|>REUSES|>EXHAUSTED|>FLUSHES");

	rs_json_each(pool, process, "pools") {
		add_text(grid, pool, "name");
		add_text(grid, pool, "device");
		add_size(grid, pool, "buffer_bytes");
		add_number(grid, pool, "buffers");
		add_number(grid, pool, "in_use");
		add_number(grid, pool, "uses");
		add_number(grid, pool, "reuses");
		add_number(grid, pool, "exhaustions");
		add_number(grid, pool, "flushes");
	}
	rs_grid_print(grid, 2);
	grid = rs_grid_open("MR CACHE OF|>ENTRIES|>SIZE|>HITS|>MISSES|>EVICTIONS|>INVALIDATIONS");
	rs_json_each(cache, process, "caches") {
		add_text(grid, cache, "device");
		add_number(grid, cache, "entries");
		add_size(grid, cache, "bytes");
		add_number(grid, cache, "hits");
		add_number(grid, cache, "misses");
		add_number(grid, cache, "evictions");
		add_number(grid, cache, "invalidations");
	}
	rs_grid_print(grid, 2);
}

static void print_events(const json_t *process, bool all)
{
	size_t count = json_array_size(json_object_get(process, "events"));

	rs_json_each(event, process, "events") {
		enum rs_tone tone;
		char *text;

		if (!all && event_index + EVENT_LIMIT < count)
			continue;
		text = rs_words_describe_event(event, &tone);
		rs_screen_print(RS_TONE_FAINT, "  %s  ", rs_words_time_of(event).text);
		rs_screen_line(tone, "%s", text);
		free(text);
	}
}

void rs_view_overview(const json_t *census, bool all)
{
	rs_json_each(process, census, "processes") {
		if (process_index)
			putchar('\n');
		rs_words_print_process(process);
		if (has_any(process, "interfaces"))
			print_interfaces(process);
		rs_json_each(endpoint, process, "endpoints")
			print_endpoint(endpoint, all);
		if (rs_json_get_flag(process, "truncated"))
			rs_screen_line(RS_TONE_FAINT,
				       "  It has more peers than one answer can hold.");
		if (has_any(process, "pools"))
			print_memory(process);
		print_events(process, all);
	}
	rs_words_print_absences(census);
}
